//! Extracts the text of Word, Excel, PowerPoint, OpenDocument, EPUB and RTF files with `anydoc`.

mod marked_text;
mod package;
pub(super) mod parse;
mod part_filter;
mod styles;
mod xml;

use porthole_wire::JobError;
use tokio::time::Instant;

pub(crate) use self::parse::OfficeContent;
use super::{FileOptions, ParserProcess, ParserRequest};

/// Returns `None` if `file` is an archive or a compound file of another format.
pub(crate) async fn extract_text(
    file: &[u8],
    options: FileOptions,
    deadline: Instant,
) -> Result<Option<OfficeContent>, JobError> {
    let mut parser = ParserProcess::start(&ParserRequest::Office(options))?;
    parser.exchange(file, deadline).await.unwrap_or(Err(JobError::DocumentTooComplex))
}
