//! The gateway's log, as lines of JSON on the console. Cloudflare indexes their fields, and adds the time.

use std::io;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

struct ConsoleWriter;

impl io::Write for ConsoleWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        worker::console_log!("{}", String::from_utf8_lossy(line).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Only the first call in an isolate counts.
pub(crate) fn init_logging(level: LevelFilter) {
    let json_layer = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .without_time()
        .with_target(false)
        .with_writer(|| ConsoleWriter);
    tracing_subscriber::registry()
        .with(json_layer.with_filter(Targets::new().with_target("porthole", level)))
        .try_init()
        .ok();
}
