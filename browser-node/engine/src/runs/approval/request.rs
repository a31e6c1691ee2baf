//! A paused request or socket message, with its fields decoded.

use std::convert::Infallible;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::FutureExt;
use porthole_wire::{Redactor, SOCKET_METHOD, split_into_words};
use serde_json::Value;
use url::Url;

const MAX_FIELDS: usize = 1_000;
const MAX_JSON_PATH_BYTES: usize = 200;
/// A larger body is not decoded, and is therefore no evidence of a read.
const MAX_DECODED_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RequestKind {
    /// The document of a page's main frame.
    Navigation,
    /// The document of any other frame.
    Frame,
    /// `fetch` or `XMLHttpRequest`.
    Data,
    /// `sendBeacon`, a link's `ping` or a CSP report.
    Beacon,
    /// A style sheet, a font, media, or an image or script whose file extension says so.
    StaticFile,
    SocketMessage,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct RequestField {
    /// For JSON, the path with dots.
    pub(super) name: String,
    pub(super) value: String,
}

#[derive(Clone, Debug)]
pub(super) struct GatedRequest {
    pub(super) method: String,
    pub(super) url: Url,
    pub(super) kind: RequestKind,
    /// `None` if there is a body that the browser does not have as text.
    pub(super) body: Option<String>,
    /// The fields of the query, followed by those of the body.
    pub(super) fields: Vec<RequestField>,
    content_type: String,
    pub(super) authorization: String,
    /// Whether it fetches a link ahead of a click, which has the effect of the click.
    pub(super) is_prefetch: bool,
    /// Whether a header or a `_method` field asks the server to treat it as another method.
    pub(super) overrides_method: bool,
}

/// The body of a CDP `Network.Request`. `None` if the browser does not have it as text.
pub(in crate::runs) fn read_body(request: &Value) -> Option<String> {
    let (bytes, is_complete) = read_body_bytes(request);
    String::from_utf8(bytes).ok().filter(|_| is_complete)
}

/// Also returns whether the bytes are complete. The browser leaves out files and streams.
fn read_body_bytes(request: &Value) -> (Vec<u8>, bool) {
    let Some(entries) = request["postDataEntries"].as_array() else {
        return (Vec::new(), request["hasPostData"] != true);
    };
    let chunks: Vec<_> =
        entries.iter().filter_map(|entry| BASE64_STANDARD.decode(entry["bytes"].as_str()?).ok()).collect();
    (chunks.concat(), chunks.len() == entries.len())
}

fn flatten_json(path: &str, value: &Value, fields: &mut Vec<RequestField>) {
    let prefix = &path[..path.floor_char_boundary(MAX_JSON_PATH_BYTES)];
    let join = |key: &str| if prefix.is_empty() { key.to_owned() } else { format!("{prefix}.{key}") };
    match value {
        _ if fields.len() >= MAX_FIELDS => {}
        Value::Object(members) if !members.is_empty() => {
            members
                .iter()
                .take(MAX_FIELDS)
                .for_each(|(key, member)| flatten_json(&join(key), member, fields));
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate().take(MAX_FIELDS) {
                flatten_json(&join(&index.to_string()), item, fields);
            }
        }
        Value::String(text) => fields.push(RequestField { name: path.to_owned(), value: text.clone() }),
        _ if path.is_empty() => {}
        _ => fields.push(RequestField { name: path.to_owned(), value: value.to_string() }),
    }
}

fn decode_form(encoded: &[u8]) -> impl Iterator<Item = RequestField> {
    url::form_urlencoded::parse(encoded).into_owned().map(|(name, value)| RequestField { name, value })
}

fn decode_multipart(body: Vec<u8>, boundary: String) -> Vec<RequestField> {
    let mut multipart = multer::Multipart::new(futures::stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let mut fields = Vec::new();
    let decode = async {
        while let Ok(Some(part)) = multipart.next_field().await {
            let name = part.name().unwrap_or_default().to_owned();
            let value = match part.file_name() {
                Some("") => String::new(),
                Some(file_name) => format!("(file {file_name})"),
                None => part.text().await.unwrap_or_default(),
            };
            fields.push(RequestField { name, value });
        }
    };
    // The stream is in memory, so the future never waits.
    decode.now_or_never();
    fields
}

fn decode_body(body: Vec<u8>, content_type: &str) -> Vec<RequestField> {
    if let Ok(boundary) = multer::parse_boundary(content_type) {
        return decode_multipart(body, boundary);
    }
    let mut fields = Vec::new();
    // Scripts often send JSON and forms as text/plain, so the content decides.
    match (serde_json::from_slice(&body), String::from_utf8(body)) {
        (Ok(json @ (Value::Object(_) | Value::Array(_) | Value::String(_))), _) => {
            flatten_json("", &json, &mut fields);
        }
        (_, Ok(text))
            if text.contains('=') && (content_type.contains("urlencoded") || !text.contains(' ')) =>
        {
            fields.extend(decode_form(text.as_bytes()));
        }
        (_, Ok(text)) if !text.is_empty() => fields.push(RequestField { name: String::new(), value: text }),
        _ => {}
    }
    fields
}

fn classify_resource(resource_type: &str, url: &Url, is_main_frame: bool) -> RequestKind {
    let has_static_extension = || {
        mime_guess::from_path(url.path())
            .first()
            .is_some_and(|media_type| media_type.type_() == "image" || media_type.subtype() == "javascript")
    };
    match resource_type {
        "Document" if is_main_frame => RequestKind::Navigation,
        "Document" => RequestKind::Frame,
        "XHR" | "Fetch" => RequestKind::Data,
        "Ping" | "CSPViolationReport" => RequestKind::Beacon,
        "Stylesheet" | "Font" | "Media" | "TextTrack" | "Manifest" => RequestKind::StaticFile,
        _ if has_static_extension() => RequestKind::StaticFile,
        _ => RequestKind::Other,
    }
}

impl GatedRequest {
    /// `request` is a CDP `Network.Request`. Returns `None` if its URL does not parse.
    pub(super) fn from_cdp(request: &Value, resource_type: &str, is_main_frame: bool) -> Option<Self> {
        let get_header = |name: &str| {
            let mut headers = request["headers"].as_object().into_iter().flatten();
            headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).and_then(|(_, value)| value.as_str())
        };
        let url: Url = request["url"].as_str()?.parse().ok()?;
        let kind = match classify_resource(resource_type, &url, is_main_frame) {
            // A service worker forwards a navigation as a fetch, with the header that only navigations have.
            RequestKind::Data if get_header("upgrade-insecure-requests").is_some() => RequestKind::Navigation,
            kind => kind,
        };
        let (bytes, is_complete) = read_body_bytes(request);
        let content_type = get_header("content-type").unwrap_or_default();
        let mut parsed = Self::new(request["method"].as_str()?, url, kind, bytes, content_type);
        parsed.body = parsed.body.filter(|_| is_complete);
        get_header("authorization").unwrap_or_default().clone_into(&mut parsed.authorization);
        parsed.is_prefetch = ["purpose", "sec-purpose", "x-sec-purpose"]
            .into_iter()
            .any(|name| get_header(name).is_some_and(|purpose| purpose.contains("prefetch")));
        parsed.overrides_method |= ["x-http-method-override", "x-http-method", "x-method-override"]
            .into_iter()
            .any(|name| get_header(name).is_some_and(|method| !method.eq_ignore_ascii_case("GET")));
        Some(parsed)
    }

    /// `text` is `None` for a binary message.
    pub(super) fn from_message(url: Url, text: Option<String>) -> Self {
        let is_text = text.is_some();
        let message =
            Self::new(SOCKET_METHOD, url, RequestKind::SocketMessage, text.unwrap_or_default().into(), "");
        Self { body: message.body.filter(|_| is_text), ..message }
    }

    pub(super) fn new(method: &str, url: Url, kind: RequestKind, body: Vec<u8>, content_type: &str) -> Self {
        let mut fields: Vec<_> = decode_form(url.query().unwrap_or_default().as_bytes()).collect();
        let text = str::from_utf8(&body).ok().map(str::to_owned);
        if body.len() <= MAX_DECODED_BYTES {
            fields.extend(decode_body(body, content_type));
        }
        fields.truncate(MAX_FIELDS);
        Self {
            method: method.to_ascii_uppercase(),
            overrides_method: fields
                .iter()
                .any(|field| field.name == "_method" && !field.value.eq_ignore_ascii_case("GET")),
            url,
            kind,
            body: text,
            fields,
            content_type: content_type.to_owned(),
            authorization: String::new(),
            is_prefetch: false,
        }
    }

    /// Returns the fields with secrets redacted. Redaction also runs before decoding, which can alter a secret that was
    /// not encoded.
    pub(super) fn redact_fields(&self, redactor: &Redactor) -> Vec<RequestField> {
        let mut url = self.url.clone();
        url.set_query(self.url.query().map(|query| redactor.redact(query)).as_deref());
        let decode = |body: &String| {
            Self::new(&self.method, url, self.kind, redactor.redact(body).into(), &self.content_type).fields
        };
        let fields = self.body.as_ref().map_or_else(|| self.fields.clone(), decode);
        fields
            .iter()
            .map(|field| RequestField {
                name: redactor.redact(&field.name),
                value: redactor.redact(&field.value),
            })
            .collect()
    }

    /// Whether HTTP defines its method as safe.
    pub(super) fn has_safe_method(&self) -> bool {
        matches!(&*self.method, "GET" | "HEAD" | "OPTIONS" | "QUERY" | "SEARCH" | "PROPFIND" | "REPORT")
            && !self.overrides_method
    }

    /// Whether it is of a form in which sites also send reads: a POST or a socket message, decoded in full.
    pub(super) fn may_be_read(&self) -> bool {
        matches!(&*self.method, "POST" | SOCKET_METHOD)
            && !self.overrides_method
            && self.fields.len() < MAX_FIELDS
            && self.body.as_ref().is_some_and(|body| body.len() <= MAX_DECODED_BYTES)
    }

    pub(super) fn is_document(&self) -> bool {
        matches!(self.kind, RequestKind::Navigation | RequestKind::Frame)
    }

    /// A socket has the origin of the HTTP URL that opened it.
    pub(super) fn origin(&self) -> String {
        let origin = self.url.origin().ascii_serialization();
        origin.strip_prefix("ws").map_or(origin.clone(), |rest| format!("http{rest}"))
    }

    /// The URL without its query.
    pub(super) fn endpoint(&self) -> &str {
        &self.url[..url::Position::AfterPath]
    }

    /// Returns whether the words of `text` occur consecutively in a field's value, ignoring case and percent-encoding.
    pub(super) fn contains_text(&self, text: &str) -> bool {
        let split_words =
            |text: &str| split_into_words(&text.to_lowercase()).map(str::to_owned).collect::<Vec<_>>();
        let expected = split_words(text);
        let contains_words =
            |value: &str| split_words(value).windows(expected.len()).any(|run| run == expected);
        !expected.is_empty()
            && self.fields.iter().any(|field| {
                contains_words(&field.value)
                    || contains_words(&percent_encoding::percent_decode_str(&field.value).decode_utf8_lossy())
            })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn decode_fields(body: impl Into<Vec<u8>>, content_type: &str) -> Vec<(String, String)> {
        let url = "https://a.example/".parse().unwrap();
        let request = GatedRequest::new("POST", url, RequestKind::Data, body.into(), content_type);
        request.fields.into_iter().map(|field| (field.name, field.value)).collect()
    }

    proptest! {
        #[test]
        fn every_encoding_gives_the_same_fields(name in "[a-z\\[\\]]{1,8}", value in "[ -,.-~äß😀\n]{0,40}") {
            let expected = vec![(name.clone(), value.clone())];
            let form = url::form_urlencoded::Serializer::new(String::new()).append_pair(&name, &value).finish();
            let multipart = format!("--B\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n--B--\r\n");
            prop_assert_eq!(&decode_fields(form, "text/plain"), &expected);
            prop_assert_eq!(&decode_fields(json!({ &name: value }).to_string(), "text/plain"), &expected);
            prop_assert_eq!(&decode_fields(multipart, "multipart/form-data; boundary=B"), &expected);
        }

        #[test]
        fn a_malformed_multipart_body_gives_no_fields(body in proptest::collection::vec(any::<u8>(), 0..200)) {
            prop_assert_eq!(decode_fields(body, "multipart/form-data; boundary=Boundary"), []);
        }
    }

    #[test]
    fn a_body_with_a_missing_file_is_no_evidence() {
        let entries = json!([{ "bytes": BASE64_STANDARD.encode("q=kettle") }, {}]);
        let paused = json!({ "url": "https://a.example/", "method": "POST", "postDataEntries": entries });
        assert!(!GatedRequest::from_cdp(&paused, "XHR", false).unwrap().may_be_read());
    }
}
