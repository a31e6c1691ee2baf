//! MCP over stdio: one JSON message per line, with concurrent calls.

use std::{io, task::Poll};

use futures::{Stream, StreamExt, stream, stream::BoxStream};

use super::{
    MAX_MESSAGE_BYTES, RpcError, dispatch, jsonrpc::RpcId, methods::McpServer, response::DispatchResult,
};

const MAX_CONCURRENT_CALLS: usize = 256;

pub(crate) fn serve_stdio(
    server: McpServer,
    mut input: impl Stream<Item = io::Result<bytes::Bytes>> + Unpin,
) -> impl Stream<Item = String> {
    let mut lines = LineBuffer::default();
    let mut calls: Vec<(Option<RpcId>, BoxStream<'static, String>)> = Vec::new();
    let mut input_ended = false;
    stream::poll_fn(move |cx| {
        loop {
            while let Some(line) = lines.pop_line() {
                let result = match line {
                    Line::Complete(line) if line.trim_ascii().is_empty() => continue,
                    Line::Complete(line) => dispatch(&server, &line, None),
                    Line::TooLong => {
                        reject_request(None, &format!("Send at most {MAX_MESSAGE_BYTES} bytes a line."))
                    }
                };
                match result {
                    DispatchResult::Accepted => {}
                    DispatchResult::Cancel(id) => calls.retain(|(call, _)| call.as_ref() != Some(&id)),
                    DispatchResult::Ready(_, message) => return Poll::Ready(Some(message)),
                    DispatchResult::Stream(id, _) if calls.len() >= MAX_CONCURRENT_CALLS => {
                        let message =
                            format!("{MAX_CONCURRENT_CALLS} calls are running already. Wait for one to end.");
                        return Poll::Ready(Some(
                            RpcError::invalid_request(&message).to_message(id.as_ref()),
                        ));
                    }
                    DispatchResult::Pending(result) => {
                        calls.push((None, stream::once(result).map(|(_, message)| message).boxed()));
                    }
                    DispatchResult::Stream(id, messages) => calls.push((id, messages)),
                }
            }
            if input_ended {
                break;
            }
            match input.poll_next_unpin(cx) {
                Poll::Ready(Some(Ok(chunk))) => lines.push(&chunk),
                Poll::Ready(_) => {
                    input_ended = true;
                    lines.push(b"\n");
                }
                Poll::Pending => break,
            }
        }
        let mut index = 0;
        while let Some((_, messages)) = calls.get_mut(index) {
            match messages.poll_next_unpin(cx) {
                Poll::Ready(Some(message)) => return Poll::Ready(Some(message)),
                Poll::Ready(None) => drop(calls.remove(index)),
                Poll::Pending => index += 1,
            }
        }
        if input_ended && calls.is_empty() { Poll::Ready(None) } else { Poll::Pending }
    })
}

fn reject_request(id: Option<&RpcId>, message: &str) -> DispatchResult {
    DispatchResult::from_error(id, &RpcError::invalid_request(message))
}

enum Line {
    Complete(Vec<u8>),
    TooLong,
}

/// Splits input into lines. A line over `MAX_MESSAGE_BYTES` is discarded as it arrives, and later lines are unaffected.
#[derive(Default)]
struct LineBuffer {
    complete_lines: std::collections::VecDeque<Line>,
    partial_line: Vec<u8>,
}

impl LineBuffer {
    fn push(&mut self, chunk: &[u8]) {
        for segment in chunk.split_inclusive(|byte| *byte == b'\n') {
            if self.partial_line.len() <= MAX_MESSAGE_BYTES {
                self.partial_line.extend_from_slice(segment);
            }
            if segment.ends_with(b"\n") {
                let line = std::mem::take(&mut self.partial_line);
                self.complete_lines.push_back(if line.len() > MAX_MESSAGE_BYTES {
                    Line::TooLong
                } else {
                    Line::Complete(line)
                });
            }
        }
    }

    fn pop_line(&mut self) -> Option<Line> {
        self.complete_lines.pop_front()
    }
}
