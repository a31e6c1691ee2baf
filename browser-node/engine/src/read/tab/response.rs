//! Parses a document response's headers and classifies its content.

use encoding_rs::Encoding;
use mime::Mime;
use porthole_wire::{Warning, has_challenge_header, is_document_media_type};

use super::file_type::{self, PDF_MEDIA_TYPE};
use crate::cdp::events::Header;

/// `application/*` subtypes that are text but have no `+json` or `+xml` suffix.
const TEXT_SUBTYPES: [&str; 17] = [
    "json",
    "json5",
    "jsonl",
    "ndjson",
    "json-seq",
    "xml",
    "xml-dtd",
    "javascript",
    "ecmascript",
    "typescript",
    "yaml",
    "toml",
    "csv",
    "sql",
    "graphql",
    "sh",
    "www-form-urlencoded",
];

#[derive(Clone, Debug)]
pub(crate) struct ResponseHead {
    pub(crate) url: String,
    pub(crate) status: u16,
    pub(super) redirect_location: Option<String>,
    pub(crate) refresh: Option<String>,
    /// `None` if `Content-Type` is missing, invalid or a wildcard.
    pub(super) declared_type: Option<Mime>,
    pub(crate) media_type: String,
    pub(crate) filename: Option<String>,
    pub(super) is_attachment: bool,
    /// `None` if `Content-Length` is missing or the body is compressed.
    pub(super) content_length: Option<u64>,
    pub(crate) has_challenge_header: bool,
    /// Whether the response has `Connection: close`.
    pub(super) closes_connection: bool,
    pub(crate) truncation: Option<Truncation>,
}

/// Why the end of a response is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Truncation {
    /// The site closed the connection, or stopped sending.
    Interrupted,
    /// The job's deadline passed.
    TimedOut,
    TooLarge,
}

impl From<Truncation> for Warning {
    fn from(truncation: Truncation) -> Self {
        match truncation {
            Truncation::Interrupted => Self::BodyTruncated,
            Truncation::TimedOut => Self::BodyTimedOut,
            Truncation::TooLarge => Self::TooLarge,
        }
    }
}

/// A response that is not rendered.
#[derive(Debug)]
pub(crate) struct RawResponse {
    pub(crate) head: ResponseHead,
    pub(crate) body: RawBody,
    pub(crate) size_bytes: Option<u64>,
    pub(crate) is_too_large: bool,
}

#[derive(Debug)]
pub(crate) enum RawBody {
    Text(String),
    Pdf(Vec<u8>),
    /// A Word, Excel, PowerPoint, OpenDocument, EPUB or RTF file, or a container that may be one.
    Office(Vec<u8>),
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ContentKind {
    Page,
    Text,
    Pdf,
    Office,
    Binary,
}

impl ResponseHead {
    pub(super) fn new(url: String, status: u16, headers: &[Header]) -> Self {
        let header = |name: &str| {
            headers
                .iter()
                .rfind(|header| header.name.eq_ignore_ascii_case(name))
                .map(|header| header.value.trim())
        };
        let header_equals =
            |name, value: &str| header(name).is_some_and(|actual| actual.eq_ignore_ascii_case(value));
        // Malformed parameters are common, so the media type is parsed again without them.
        let declared_type = header("content-type")
            .and_then(|value| {
                value
                    .parse::<Mime>()
                    .or_else(|_| value.split([';', ',', ' ']).next().unwrap_or("").parse())
                    .ok()
            })
            .filter(|declared| {
                declared.essence_str().len() <= 100 && !matches!(declared.subtype().as_str(), "*" | "unknown")
            });
        let disposition = header("content-disposition").map(content_disposition::parse_content_disposition);
        let is_compressed =
            header("content-encoding").is_some() && !header_equals("content-encoding", "identity");
        Self {
            url,
            status,
            redirect_location: header("location")
                .filter(|_| porthole_wire::is_redirect_status(status))
                .map(str::to_owned),
            media_type: declared_type
                .as_ref()
                .map_or("application/octet-stream", Mime::essence_str)
                .to_owned(),
            declared_type,
            refresh: header("refresh").map(str::to_owned),
            filename: disposition
                .as_ref()
                .and_then(content_disposition::ParsedContentDisposition::filename_full),
            is_attachment: header("content-disposition")
                .is_some_and(|value| value.to_ascii_lowercase().starts_with("attachment")),
            content_length: header("content-length")
                .and_then(|length| length.parse().ok())
                .filter(|_| !is_compressed),
            has_challenge_header: has_challenge_header(header),
            closes_connection: header_equals("connection", "close"),
            truncation: None,
        }
    }

    pub(super) fn get_charset(&self) -> Option<&'static Encoding> {
        porthole_wire::get_declared_encoding(self.declared_type.as_ref()?)
    }

    /// Returns `None` if the body must be sniffed. Unless `is_read_job`, an SVG is `Text` and a PDF is `Binary`.
    pub(super) fn get_declared_kind(&self, is_read_job: bool) -> Option<ContentKind> {
        let declared = self.declared_type.as_ref()?;
        let subtype = declared.subtype().as_str();
        let is_page = matches!(declared.essence_str(), "text/html" | "application/xhtml+xml")
            || (is_read_job && declared.essence_str() == "image/svg+xml");
        let is_text = declared.type_() == mime::TEXT
            || declared.suffix().is_some_and(|suffix| TEXT_SUBTYPES.contains(&suffix.as_str()))
            || TEXT_SUBTYPES.contains(&subtype.trim_prefix("x-"));
        if is_page && !self.is_attachment {
            Some(ContentKind::Page)
        } else if is_text {
            Some(ContentKind::Text)
        } else if subtype == "pdf" && is_read_job {
            None
        } else if subtype == "pdf"
            || matches!(declared.type_().as_str(), "image" | "audio" | "video" | "font")
        {
            Some(ContentKind::Binary)
        } else {
            None
        }
    }

    /// Returns the name that `Content-Disposition` gives, or else the last segment of the URL's path.
    pub(crate) fn get_filename(&self) -> Option<String> {
        self.filename.clone().or_else(|| {
            let url = url::Url::parse(&self.url).ok()?;
            let segment = url.path_segments()?.next_back().filter(|segment| !segment.is_empty())?;
            Some(percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned())
        })
    }

    /// Returns the media type of a document, if the response declares one or its filename implies one.
    pub(crate) fn get_document_label(&self) -> Option<&str> {
        let type_by_extension = self.get_filename().and_then(|name| mime_guess::from_path(name).first_raw());
        [Some(&*self.media_type), type_by_extension]
            .into_iter()
            .flatten()
            .find(|kind| is_document_media_type(kind))
    }

    /// Recognizes a document by `body_prefix`, whatever its declared type, and corrects `media_type`.
    pub(super) fn detect_document(&mut self, body_prefix: &[u8], is_read_job: bool) -> Option<ContentKind> {
        let label = self.get_document_label();
        let (content_kind, media_type) = if file_type::is_pdf(body_prefix) {
            (ContentKind::Pdf, PDF_MEDIA_TYPE)
        } else if is_read_job && file_type::is_rtf(body_prefix) {
            (ContentKind::Office, "application/rtf")
        } else if file_type::is_office_container(body_prefix, label.is_some()) {
            let detected_type = infer::get(body_prefix).map(|file_type| file_type.mime_type());
            let office_label = label.filter(|kind| *kind != PDF_MEDIA_TYPE);
            (ContentKind::Office, office_label.or(detected_type).unwrap_or("application/octet-stream"))
        } else {
            return None;
        };
        self.media_type = media_type.to_owned();
        Some(if is_read_job { content_kind } else { ContentKind::Binary })
    }

    /// Classifies a body that `detect_document` has not recognized, and replaces a missing or generic `media_type`.
    pub(super) fn sniff_content_kind(&mut self, body_prefix: &[u8], is_read_job: bool) -> ContentKind {
        let detected_type = infer::get(body_prefix).map(|file_type| file_type.mime_type());
        let (is_untyped, is_labelled_pdf) = (self.declared_type.is_none(), self.media_type == PDF_MEDIA_TYPE);
        let is_labelled_document = is_read_job && is_document_media_type(&self.media_type);
        let (content_kind, media_type) = match detected_type {
            // A server may send a sign-in page, or a table exported as HTML, with the media type of a document.
            Some("text/html") if (is_untyped && !self.is_attachment) || is_labelled_document => {
                "text/html".clone_into(&mut self.media_type);
                return ContentKind::Page;
            }
            _ if is_labelled_pdf => return if is_read_job { ContentKind::Pdf } else { ContentKind::Binary },
            _ if !content_inspector::inspect(body_prefix).is_binary() => {
                (ContentKind::Text, is_untyped.then_some("text/plain"))
            }
            None if is_labelled_document => (ContentKind::Office, None),
            _ => (ContentKind::Binary, detected_type),
        };
        if let Some(media_type) = media_type.filter(|_| self.media_type.ends_with("/octet-stream")) {
            media_type.clone_into(&mut self.media_type);
        }
        content_kind
    }
}
