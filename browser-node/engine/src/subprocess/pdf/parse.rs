//! Parses a PDF in the subprocess.
//!
//! `unpdf` walks the whole page tree several times for each page and once for each bookmark, which takes quadratic
//! time. It is therefore given subsets of `BATCH_PAGE_COUNT` pages, without bookmarks.

use std::{cell::LazyCell, io, ops::ControlFlow};

use porthole_wire::{JobError, Warning};
use serde::{Deserialize, Serialize};
use unpdf::{
    ErrorKind, ExtractionQuality, Page, PageStreamOptions, ParseEvent, PdfParser,
    parser::{
        backend::{PdfBackend, RawBackend},
        raw::RawDocument,
    },
};

use super::{
    layout::PageLayout,
    objects::ObjectId,
    render::{PdfPage, render_page},
    repair::repair_page,
    subset::{self, Rotation},
};
use crate::subprocess::file::{FileOptions, write_response};

const BATCH_PAGE_COUNT: usize = 50;
/// Viewers accept this many bytes before the `%PDF-` header.
const MAX_HEADER_OFFSET: usize = 1024;

#[derive(Serialize, Deserialize)]
pub(super) enum PdfEvent {
    /// Each entry of `fields` is a form field's name and value.
    Start {
        title: String,
        page_count: u32,
        fields: Vec<(String, String)>,
    },
    Page(PdfPage),
    End(Vec<Warning>),
    Failed(JobError),
}

pub(in crate::subprocess) fn parse_pdf(file: &[u8], options: &FileOptions) -> io::Result<()> {
    let header_offset = file.windows(5).take(MAX_HEADER_OFFSET).position(|window| window == b"%PDF-");
    let result = RawDocument::load(&file[header_offset.unwrap_or(0)..])
        .and_then(|document| write_pages(&document, options));
    write_response(&result.unwrap_or_else(|error| {
        PdfEvent::Failed(match error.kind() {
            ErrorKind::Encrypted | ErrorKind::InvalidPassword => JobError::PdfEncrypted,
            _ => JobError::PdfUnreadable,
        })
    }))
}

/// Returns the last event.
fn write_pages(document: &RawDocument, options: &FileOptions) -> unpdf::Result<PdfEvent> {
    let page_tree = document.scan_page_tree();
    let page_count = page_tree.pages.last_key_value().map_or(0, |(number, _)| *number);
    if page_count == 0 {
        return Ok(PdfEvent::Failed(JobError::PdfUnreadable));
    } else if options.pages.as_ref().is_some_and(|ranges| ranges.starts_after(page_count)) {
        return Ok(PdfEvent::Failed(JobError::PagesOutOfRange { page_count }));
    }
    let summary = RawBackend::load_bytes(&subset::write_summary(document))?;
    let fields =
        summary.acroform_fields().into_iter().map(|field| (field.name.clone(), field.display_value()));
    write_response(&PdfEvent::Start {
        title: summary.metadata().title.unwrap_or_default(),
        page_count,
        fields: fields.filter(|(_, value)| !value.is_empty()).collect(),
    })?;
    let mut is_damaged = page_tree.unresolved_nodes > 0
        || document.declared_page_count().is_some_and(|declared_count| declared_count > page_count)
        || document.xref_reconstructed();
    let mut has_lost_text = false;
    let is_selected = |number: u32| options.pages.as_ref().is_none_or(|ranges| ranges.contains(number));
    let pages: Vec<_> = page_tree.pages.into_iter().filter(|(number, _)| is_selected(*number)).collect();
    for batch in pages.chunks(BATCH_PAGE_COUNT) {
        let (quality, _) = write_batch(document, batch, None, options)?;
        is_damaged |= quality.pages_incomplete || quality.undecodable_content_streams > 0;
        has_lost_text |= quality.suppressed_text_runs > 0;
    }
    let warnings = [is_damaged.then_some(Warning::PdfDamaged), has_lost_text.then_some(Warning::PdfTextLost)];
    Ok(PdfEvent::End(warnings.into_iter().flatten().collect()))
}

/// Sends an event for each of `pages`, which are page numbers with their IDs. Also returns the number of events.
fn write_batch(
    document: &RawDocument,
    pages: &[(u32, ObjectId)],
    rotation: Option<Rotation>,
    options: &FileOptions,
) -> unpdf::Result<(ExtractionQuality, usize)> {
    let page_ids: Vec<_> = pages.iter().map(|(_, id)| *id).collect();
    let file = subset::write_pages(document, &page_ids, rotation);
    // `PdfParser` does not expose its backend, and most pages need no second analysis.
    let backend = LazyCell::new(|| RawBackend::load_bytes(&file).ok());
    let (mut sent_count, mut has_failed_rotation) = (0, false);
    let mut handle_page = |mut page: Page| {
        let subset_number = page.number;
        let (number, page_id) = pages[subset_number as usize - 1];
        let layout = LazyCell::new(|| PageLayout::analyze(backend.as_ref(), subset_number));
        if rotation.is_none()
            && page.rotated_text_runs > page.text_op_count / 4
            && let Some(direction) = layout.find_dominant_rotation()
            && let Some(backend) = &*backend
        {
            let rotation = Rotation { direction, crop_box: backend.crop_box(page_id) };
            if let Ok((_, 1)) = write_batch(document, &[(number, page_id)], Some(rotation), options) {
                return true;
            }
            // The result of the first parse is sent instead.
            has_failed_rotation = true;
        }
        page.number = number;
        let has_joined_columns = repair_page(&mut page, &|| &layout);
        write_response(&PdfEvent::Page(PdfPage { has_joined_columns, ..render_page(page, options) })).is_ok()
    };
    let mut quality = PdfParser::from_bytes(&file)?.for_each_page(PageStreamOptions::default(), |event| {
        if let ParseEvent::PageParsed(page) = event {
            sent_count += usize::from(handle_page(page));
        }
        ControlFlow::Continue(())
    })?;
    quality.pages_incomplete |= has_failed_rotation || sent_count < pages.len();
    Ok((quality, sent_count))
}
