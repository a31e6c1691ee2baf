//! Reads the PDFs that a page shows in a frame, an `embed` or an `object`.

use std::time::Duration;

use porthole_extract::{RenderedText, Section};
use porthole_wire::{JobError, NoteUrl, Omission, Warning, limits};
use tokio::time::Instant;

use super::{
    capture::PageCapture,
    completeness::merge_omissions,
    options::ReadOptions,
    tab::{RawBody, RawResponse, Tab},
};
use crate::subprocess::pdf::{self, PdfContent};

/// Maximum number of embedded files that are requested for one page.
const MAX_EMBEDDED_FILES: usize = 3;
/// Applies to all the files of a page together. A file that exceeds it is named in a warning.
const EMBEDDED_FILES_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct EmbeddedPdf {
    url: String,
    content: PdfContent,
}

/// Replaces the warning about unread frames in `capture` by the warnings of the PDFs that were read.
pub(super) async fn read_embedded_pdfs(
    tab: &Tab,
    capture: &mut PageCapture,
    options: &ReadOptions,
    deadline: Instant,
) -> Result<Vec<EmbeddedPdf>, JobError> {
    let deadline = deadline.min(Instant::now() + EMBEDDED_FILES_TIMEOUT);
    let (mut pdfs, mut unread_frames) = (Vec::new(), std::mem::take(&mut capture.unread_frames));
    for (index, url) in capture.embedded_urls.iter().enumerate() {
        let file = if index < MAX_EMBEDDED_FILES { tab.fetch_file(url, deadline).await } else { None };
        let omission = Omission::Frames { count: 1, url: NoteUrl::from(url.as_str()) };
        match file.as_deref().filter(|file| file.head.status < 400 && !file.is_too_large) {
            Some(RawResponse { body: RawBody::Pdf(bytes), head, .. }) => {
                match pdf::extract_text(bytes, options.to_file_options(), deadline).await {
                    Ok(mut content) => {
                        capture.warnings.append(&mut content.warnings);
                        capture.warnings.extend(head.truncation.map(Warning::from));
                        pdfs.push(EmbeddedPdf { url: url.clone(), content });
                        unread_frames.retain(|frame| *frame != omission);
                        continue;
                    }
                    Err(error @ JobError::PagesOutOfRange { .. }) if capture.embedded_urls.len() == 1 => {
                        return Err(error);
                    }
                    Err(_) => {}
                }
            }
            Some(RawResponse { body: RawBody::Binary, head, .. }) if !has_text(&head.media_type) => continue,
            _ => {}
        }
        // An `object` that is only as large as its fallback content is not yet listed.
        if !unread_frames.contains(&omission) {
            unread_frames.push(omission);
        }
    }
    capture.warnings.retain(|warning| !matches!(warning, Warning::Omitted(Omission::Frames { .. })));
    capture.warnings.extend(merge_omissions(unread_frames, options.format));
    Ok(pdfs)
}

/// `Tab::fetch_file` returns such a response, for example a sign-in page, as `RawBody::Binary`.
fn has_text(media_type: &str) -> bool {
    media_type.starts_with("text/") || media_type.contains("html")
}

impl EmbeddedPdf {
    pub(super) fn append_to(&self, output: &mut RenderedText) {
        const MAX_LABEL_URL_BYTES: usize = limits::MAX_URL_BYTES / 8;
        output.text.push_str(if output.text.is_empty() { "" } else { "\n\n" });
        output.sections.push(Section::new(1, "Embedded PDF", output.text.len()));
        let url = &self.url[..self.url.floor_char_boundary(MAX_LABEL_URL_BYTES)];
        output.text.extend(["[Embedded PDF: ", url, "]\n"]);
        self.content.append_to(output, None);
    }
}
