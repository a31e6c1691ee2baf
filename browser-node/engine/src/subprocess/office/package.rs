//! Prepares a ZIP package for `anydoc`, and reads the parts that it ignores.

use std::io::{Cursor, Read, Write};

use anydoc::{
    Format,
    model::{Block, Inline},
};
use porthole_wire::JobError;
use zip::{CompressionMethod, ZipArchive, ZipWriter, result::ZipResult, write::SimpleFileOptions};

use super::{
    part_filter::{PartFilter, format_comment},
    styles::{get_file_name, parse_word_styles},
    xml::{extract_text, find_elements, find_text, get_attribute},
};

/// Maximum total size of the decompressed parts. `anydoc` has its own limits for the parts that are only copied.
const MAX_DECOMPRESSED_BYTES: u64 = 128 << 20;

#[derive(Default)]
pub(super) struct PreparedPackage {
    /// The package with its text parts filtered.
    pub(super) archive: Option<Vec<u8>>,
    pub(super) title: String,
    /// Text from outside the body, to be appended to it.
    pub(super) appendix: Vec<Block>,
    pub(super) has_hidden_cells: bool,
    pub(super) has_unsupported_part: bool,
    /// Set for an `.xlsb` file, whose parts are not XML and so are not filtered.
    pub(super) is_binary_workbook: bool,
}

struct PackageReader<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    names: Vec<String>,
    remaining_bytes: u64,
}

pub(super) fn prepare_package(file: &[u8], format: Format) -> Result<PreparedPackage, JobError> {
    let archive = ZipArchive::new(Cursor::new(file)).map_err(|_| JobError::DocumentDamaged)?;
    let names = archive.file_names().map(|name| name.unwrap_or_default().into_owned()).collect();
    let mut reader = PackageReader { archive, names, remaining_bytes: MAX_DECOMPRESSED_BYTES };
    if reader.has_encrypted_chapter() {
        return Err(JobError::DocumentEncrypted);
    }
    let mut filter = PartFilter::default();
    for comment in find_elements(&reader.read_part("word/comments.xml"), "comment") {
        let text = format_comment(get_attribute(&comment.start, "author"), comment.inner_xml);
        filter.comments.extend(get_attribute(&comment.start, "id").map(|id| (id, text)));
    }
    filter.word_styles = parse_word_styles(&reader.read_part("word/styles.xml"));
    for name in reader.names.clone() {
        if name.rsplit('.').next().is_some_and(|extension| extension.eq_ignore_ascii_case("css")) {
            filter.style_sheets.insert(get_file_name(&name).to_owned(), reader.read_part(&name));
        }
    }
    let is_binary_workbook = reader.names.iter().any(|name| get_file_name(name) == "workbook.bin");
    let (title, appendix) = (reader.read_title(), reader.read_appendix(format));
    let archive = reader.write_filtered_archive(&mut filter, format).ok();
    if reader.remaining_bytes == 0 {
        return Err(JobError::DocumentTooComplex);
    }
    let PartFilter { has_hidden_cells, has_unsupported_part, .. } = filter;
    Ok(PreparedPackage {
        archive,
        title,
        appendix,
        has_hidden_cells,
        has_unsupported_part,
        is_binary_workbook,
    })
}

fn is_text_part(name: &str, format: Format) -> bool {
    let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
    match format {
        Format::Epub => matches!(extension, "xhtml" | "html" | "htm" | "xml"),
        Format::Odt | Format::Ods | Format::Odp => name == "content.xml",
        _ => {
            let prefixes = [
                "word/document",
                "word/footnotes",
                "word/endnotes",
                "ppt/slides/",
                "ppt/notesSlides/",
                "xl/workbook",
                "xl/worksheets/",
                "xl/sharedStrings",
            ];
            extension == "xml" && prefixes.iter().any(|prefix| stem.starts_with(prefix))
        }
    }
}

impl PackageReader<'_> {
    /// Returns an empty string if the part is missing, damaged or not UTF-8, or exceeds `remaining_bytes`.
    fn read_part(&mut self, name: &str) -> String {
        let mut bytes = Vec::new();
        let Ok(part) = self.archive.by_name(name) else { return String::new() };
        let is_read = part.take(self.remaining_bytes).read_to_end(&mut bytes).is_ok();
        self.remaining_bytes -= bytes.len() as u64;
        String::from_utf8(bytes).ok().filter(|_| is_read && self.remaining_bytes > 0).unwrap_or_default()
    }

    fn write_filtered_archive(&mut self, filter: &mut PartFilter, format: Format) -> ZipResult<Vec<u8>> {
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        for (index, name) in self.names.clone().into_iter().enumerate() {
            let xml = if is_text_part(&name, format) { self.read_part(&name) } else { String::new() };
            match filter.filter_part(&xml, format).filter(|xml| !xml.is_empty()) {
                Some(xml) => {
                    writer.start_file(
                        name,
                        SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
                    )?;
                    writer.write_all(xml.as_bytes())?;
                }
                None => writer.raw_copy_file(self.archive.by_index_raw(index)?)?,
            }
        }
        Ok(writer.finish()?.into_inner())
    }

    /// An EPUB without DRM may also list its fonts as encrypted.
    fn has_encrypted_chapter(&mut self) -> bool {
        find_elements(&self.read_part("META-INF/encryption.xml"), "CipherReference")
            .filter_map(|reference| get_attribute(&reference.start, "URI"))
            .any(|name| is_text_part(&name, Format::Epub))
    }

    fn read_title(&mut self) -> String {
        let is_metadata = |name: &&String| {
            matches!(name.as_str(), "docProps/core.xml" | "meta.xml")
                || name.rsplit('.').next() == Some("opf")
        };
        let name = self.names.iter().find(is_metadata).cloned().unwrap_or_default();
        find_text(&self.read_part(&name), "title").unwrap_or_default()
    }

    fn read_appendix(&mut self, format: Format) -> Vec<Block> {
        let (heading, mut lines) = match format {
            Format::Docx | Format::Odt => ("Headers and footers", self.read_page_margins()),
            Format::Excel => ("Comments and text boxes", self.read_sheet_annotations()),
            Format::Pptx => ("Comments", self.read_slide_comments()),
            _ => return Vec::new(),
        };
        let mut unique_lines = std::collections::HashSet::new();
        lines.retain(|line| unique_lines.insert(line.clone()));
        let heading = (!lines.is_empty()).then(|| Block::heading(1, vec![Inline::plain(heading)]));
        heading
            .into_iter()
            .chain(lines.into_iter().map(|line| Block::Paragraph(vec![Inline::plain(line)])))
            .collect()
    }

    /// Leaves out a header or footer that is only a page number.
    fn read_page_margins(&mut self) -> Vec<String> {
        let styles = self.read_part("styles.xml");
        let margins = find_elements(&styles, "header").chain(find_elements(&styles, "footer"));
        let mut lines: Vec<_> = margins.map(|margin| extract_text(margin.inner_xml)).collect();
        for name in self.names.clone() {
            if name.starts_with("word/header") || name.starts_with("word/footer") {
                lines.push(extract_text(&self.read_part(&name)));
            }
        }
        lines.retain(|line| line.contains(char::is_alphabetic));
        lines
    }

    fn read_sheet_annotations(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        for (sheet_name, xml) in self.read_related_parts("xl/workbook.xml", "sheet", &["comments", "drawing"])
        {
            for comment in find_elements(&xml, "comment") {
                let cell = get_attribute(&comment.start, "ref").unwrap_or_default();
                lines.push(format!("{sheet_name}, {cell}: {}", extract_text(comment.inner_xml)));
            }
            let texts = find_elements(&xml, "txBody").map(|text_box| extract_text(text_box.inner_xml));
            lines.extend(texts.filter(|text| !text.is_empty()).map(|text| format!("{sheet_name}: {text}")));
        }
        lines
    }

    fn read_slide_comments(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        for (slide_number, xml) in self.read_related_parts("ppt/presentation.xml", "sldId", &["comments"]) {
            let comments = find_elements(&xml, "cm").map(|comment| extract_text(comment.inner_xml));
            lines.extend(comments.map(|text| format!("Slide {slide_number}: {text}")));
        }
        lines
    }

    /// For each sheet or slide, which is an `element_name` in `main_part`, reads its parts of `relationship_types`.
    /// Returns each with the name of the sheet or the number of the slide.
    fn read_related_parts(
        &mut self,
        main_part: &str,
        element_name: &str,
        relationship_types: &[&str],
    ) -> Vec<(String, String)> {
        let (main_xml, owners, mut parts) =
            (self.read_part(main_part), self.read_relationships(main_part), Vec::new());
        for (index, element) in find_elements(&main_xml, element_name).enumerate() {
            let mut attributes = element.start.attributes().flatten();
            let id = attributes
                .find(|attribute| attribute.key.0.ends_with(":id"))
                .map(|attribute| attribute.value);
            let Some(owner) = owners.iter().find(|owner| Some(owner.id.as_str()) == id.as_deref()) else {
                continue;
            };
            let label = get_attribute(&element.start, "name").unwrap_or_else(|| (index + 1).to_string());
            for relationship in self.read_relationships(&owner.target) {
                if relationship_types.contains(&relationship.kind.as_str()) {
                    parts.push((label.clone(), self.read_part(&relationship.target)));
                }
            }
        }
        parts
    }

    fn read_relationships(&mut self, part_name: &str) -> Vec<Relationship> {
        let (directory, file_name) = part_name.rsplit_once('/').unwrap_or_default();
        let xml = self.read_part(&format!("{directory}/_rels/{file_name}.rels"));
        let relationships = find_elements(&xml, "Relationship").filter_map(|element| {
            let target = url::Url::parse(&format!("part:/{part_name}"))
                .ok()?
                .join(&get_attribute(&element.start, "Target")?)
                .ok()?;
            Some(Relationship {
                id: get_attribute(&element.start, "Id")?,
                kind: get_attribute(&element.start, "Type")?.rsplit('/').next()?.to_owned(),
                target: target.path().trim_start_matches('/').to_owned(),
            })
        });
        relationships.collect()
    }
}

struct Relationship {
    id: String,
    /// The last segment of the type's URI.
    kind: String,
    /// The name of the related part.
    target: String,
}
