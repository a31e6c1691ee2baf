//! Recognizes a PDF or an office file by its first bytes.

pub(crate) const PDF_MEDIA_TYPE: &str = "application/pdf";
const COMPOUND_FILE_SIGNATURE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
/// The offset of the first entry's name in a ZIP archive.
const FIRST_NAME_OFFSET: usize = 30;
/// How the name of the first entry starts in Office, OpenDocument and EPUB packages. Other archives are not downloaded.
const PACKAGE_ENTRY_PREFIXES: [&str; 15] = [
    "[Content_Types].xml",
    "_rels/",
    "customXml/",
    "docProps/",
    "word/",
    "xl/",
    "ppt/",
    "mimetype",
    "content.xml",
    "meta.xml",
    "styles.xml",
    "Configurations2/",
    "META-INF/container.xml",
    "META-INF/manifest.xml",
    "OEBPS/",
];

/// Allows the white space or byte order mark that a server script may print before the file.
pub(super) fn is_pdf(body_prefix: &[u8]) -> bool {
    body_prefix.trim_prefix(b"\xef\xbb\xbf").trim_ascii_start().starts_with(b"%PDF-")
}

pub(super) fn is_rtf(body_prefix: &[u8]) -> bool {
    body_prefix.starts_with(br"{\rtf")
}

/// `is_labelled` is whether the response's media type or filename is that of a document.
pub(super) fn is_office_container(body_prefix: &[u8], is_labelled: bool) -> bool {
    let first_name = body_prefix.get(FIRST_NAME_OFFSET..).unwrap_or_default();
    let is_package_entry =
        PACKAGE_ENTRY_PREFIXES.iter().any(|prefix| first_name.starts_with(prefix.as_bytes()));
    body_prefix.starts_with(COMPOUND_FILE_SIGNATURE)
        || (body_prefix.starts_with(b"PK\x03\x04") && (is_labelled || is_package_entry))
}

/// Returns whether a page's visible `text` may be such a file, which the browser has parsed as HTML.
pub(crate) fn resembles_file_source(text: &str) -> bool {
    let start = &text[..text.floor_char_boundary(200)];
    is_pdf(start.as_bytes())
        || is_rtf(start.as_bytes())
        || (start.starts_with("PK") && PACKAGE_ENTRY_PREFIXES.iter().any(|prefix| start.contains(prefix)))
        // The signature of a compound file, decoded as UTF-8.
        || (start.starts_with("\u{fffd}\u{fffd}") && start.chars().take(4).any(|c| c == '\u{871}'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compound_file_is_distinguished_from_misdecoded_text() {
        assert!(resembles_file_source(&String::from_utf8_lossy(COMPOUND_FILE_SIGNATURE)));
        assert!(!resembles_file_source(&String::from_utf8_lossy(b"\xcc\xe0\xff\xea in Windows-1251")));
    }
}
