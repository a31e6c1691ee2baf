//! What the PDF parser and the office parser share.

use std::io::{self, Write};

use porthole_wire::PageRanges;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FileOptions {
    pub(crate) as_markdown: bool,
    pub(crate) includes_links: bool,
    /// Applies only to a PDF.
    pub(crate) pages: Option<PageRanges>,
}

/// Sends one response from the subprocess to the node.
pub(super) fn write_response(response: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(response)?)
}
