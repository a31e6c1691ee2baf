//! The media types of the files that `read_page` parses.

const DOCUMENT_SUBTYPE_PREFIXES: [&str; 13] = [
    "pdf",
    "rtf",
    "epub+zip",
    "msword",
    "vnd.ms-word",
    "vnd.ms-excel",
    "vnd.ms-powerpoint",
    "vnd.openxmlformats-officedocument.wordprocessingml",
    "vnd.openxmlformats-officedocument.spreadsheetml",
    "vnd.openxmlformats-officedocument.presentationml",
    "vnd.oasis.opendocument.text",
    "vnd.oasis.opendocument.spreadsheet",
    "vnd.oasis.opendocument.presentation",
];

pub fn is_document_media_type(media_type: &str) -> bool {
    media_type
        .strip_prefix("application/")
        .is_some_and(|subtype| DOCUMENT_SUBTYPE_PREFIXES.iter().any(|prefix| subtype.starts_with(prefix)))
}
