//! CDP message framing on the pipe: each JSON message ends with a NUL byte.

use porthole_wire::replace_lone_surrogates;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// Large enough for the largest capture with every character escaped.
const MAX_MESSAGE_BYTES: u64 = 400 << 20;

/// Returns `None` if the pipe has closed or the message exceeds `MAX_MESSAGE_BYTES`.
pub(super) async fn read_message(pipe: &mut (impl AsyncBufRead + Unpin)) -> Option<String> {
    let mut message = Vec::new();
    pipe.take(MAX_MESSAGE_BYTES).read_until(0, &mut message).await.ok()?;
    message.pop().filter(|last| *last == 0)?;
    replace_lone_surrogates(&mut message);
    Some(
        String::from_utf8(message)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
    )
}
