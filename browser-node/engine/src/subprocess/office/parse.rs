//! Parses an office file in the subprocess.

use std::{
    io::Cursor,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anydoc::{ConvertError, Format, model::Document};
use porthole_wire::{JobError, Warning};
use serde::{Deserialize, Serialize};

use super::{
    marked_text::write_marked_text,
    package::{PreparedPackage, prepare_package},
};
use crate::subprocess::file::FileOptions;

static LOSS_DETECTOR: LossDetector = LossDetector(AtomicBool::new(false));

#[derive(Serialize, Deserialize)]
pub(crate) struct OfficeContent {
    pub(crate) title: String,
    /// The input of `DocumentBuilder::push_marked_text`.
    pub(crate) marked_text: String,
    pub(crate) warnings: Vec<Warning>,
}

/// `anydoc` reports the parts that it skips only in its log.
struct LossDetector(AtomicBool);

impl log::Log for LossDetector {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("anydoc")
    }

    fn log(&self, record: &log::Record) {
        self.0.fetch_or(
            self.enabled(record.metadata()) && reports_lost_text(&record.args().to_string()),
            Relaxed,
        );
    }

    fn flush(&self) {}
}

/// Matches only the start of `anydoc`'s `message`, because the rest has names from the file.
fn reports_lost_text(message: &str) -> bool {
    const IMAGE_AND_STYLE_PREFIXES: [&str; 5] = [
        "image part ",
        "skipping unresolvable image reference ",
        "numbering instance ",
        "style istdBase cycle ",
        "style inheritance cycle ",
    ];
    let missing_part =
        message.strip_prefix("relationship target ").and_then(|rest| rest.strip_suffix(" is missing"));
    let is_media = missing_part.is_some_and(|name| name.rsplit('/').nth(1) == Some("media"));
    !is_media && !IMAGE_AND_STYLE_PREFIXES.iter().any(|prefix| message.starts_with(prefix))
}

/// Returns the warning for a format that `PartFilter` cannot rewrite.
fn select_format_warning(file: &[u8], format: Format, package: &PreparedPackage) -> Option<Warning> {
    const LOSSY_RTF_CONTROL_WORDS: &str =
        r"(?-u)\\((super|sub|annotation|(header|footer)[lrf]?)[^a-z]|(up|dn)[1-9])";
    match format {
        Format::Doc | Format::Ppt => Some(Warning::DocumentFormatLimited),
        Format::Rtf => regex::bytes::Regex::new(LOSSY_RTF_CONTROL_WORDS)
            .is_ok_and(|pattern| pattern.is_match(file))
            .then_some(Warning::DocumentFormatLimited),
        Format::Excel if package.is_binary_workbook || !file.starts_with(b"PK") => {
            Some(Warning::SpreadsheetFormatLimited)
        }
        _ => None,
    }
}

pub(in crate::subprocess) fn parse_office_file(
    file: &[u8],
    options: &FileOptions,
) -> Result<Option<OfficeContent>, JobError> {
    log::set_logger(&LOSS_DETECTOR).ok();
    log::set_max_level(log::LevelFilter::Warn);
    let Some(format) = Format::from_bytes(file).filter(|format| *format != Format::Pdf) else {
        // An encrypted Office file is a compound file that does not state its format.
        return match anydoc::to_document(file, Format::Docx) {
            Err(error @ (ConvertError::Encrypted | ConvertError::ResourceLimit { .. })) => {
                Err(convert_error(&error))
            }
            _ if file.starts_with(b"PK") && zip::ZipArchive::new(Cursor::new(file)).is_err() => {
                Err(JobError::DocumentDamaged)
            }
            _ => Ok(None),
        };
    };
    let package =
        if file.starts_with(b"PK") { prepare_package(file, format)? } else { PreparedPackage::default() };
    let result = anydoc::to_document(package.archive.as_deref().unwrap_or(file), format);
    let mut document = match result {
        // A template is valid without slides.
        Err(ConvertError::Malformed { detail, .. }) if detail.ends_with("no slide list") => {
            Document::default()
        }
        result => result.map_err(|error| convert_error(&error))?,
    };
    let format_warning = select_format_warning(file, format, &package);
    document.blocks.extend(package.appendix);
    let (marked_text, is_truncated) = write_marked_text(&document, options);
    let warnings = [
        (package.has_unsupported_part || LOSS_DETECTOR.0.load(Relaxed))
            .then_some(Warning::DocumentIncomplete),
        package.has_hidden_cells.then_some(Warning::HiddenCellsIncluded),
        format_warning,
        is_truncated.then_some(Warning::TooLarge),
    ];
    Ok(Some(OfficeContent {
        title: package.title,
        marked_text,
        warnings: warnings.into_iter().flatten().collect(),
    }))
}

fn convert_error(error: &ConvertError) -> JobError {
    match error {
        ConvertError::Encrypted => JobError::DocumentEncrypted,
        ConvertError::ResourceLimit { .. } => JobError::DocumentTooComplex,
        _ => JobError::DocumentDamaged,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_image_and_style_messages_are_exempt() {
        for (message, expected) in [
            ("relationship target word/media/image1.emf is missing", false),
            ("image part Pictures/a.png is missing", false),
            ("relationship target word/charts/chart1.xml is missing", true),
            ("skipping unreadable sheet \"Life cycle image costs\"", true),
        ] {
            assert_eq!(reports_lost_text(message), expected, "{message}");
        }
    }

    #[test]
    fn binary_formats_have_a_warning() {
        let compound_file = b"\xd0\xcf\x11\xe0".as_slice();
        for (format, expected_warning) in [
            (Format::Doc, Warning::DocumentFormatLimited),
            (Format::Ppt, Warning::DocumentFormatLimited),
            (Format::Excel, Warning::SpreadsheetFormatLimited),
        ] {
            assert_eq!(
                select_format_warning(compound_file, format, &PreparedPackage::default()),
                Some(expected_warning)
            );
        }
        let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
        writer.start_file("xl/workbook.bin", zip::write::SimpleFileOptions::default()).unwrap();
        let file = writer.finish().unwrap().into_inner();
        let package = prepare_package(&file, Format::Excel).unwrap();
        assert_eq!(
            select_format_warning(&file, Format::Excel, &package),
            Some(Warning::SpreadsheetFormatLimited)
        );
    }
}
