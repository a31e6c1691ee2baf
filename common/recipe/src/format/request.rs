//! The template of one request in a chain. Its method, origin, field names and path segment count are fixed, so an
//! input cannot change its structure.

use std::collections::BTreeSet;

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    body,
    body::{BodyTemplate, FieldTemplates},
    template,
    template::{Template, TemplatePart},
};
use crate::RecipeError;

pub(crate) const ACCEPT_HTML: &str = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8";
pub(crate) const ACCEPT_LANGUAGE: &str = "en-US,en;q=0.9";
/// Bounds the work per request, because resolving one placeholder may parse a whole response.
const MAX_PLACEHOLDERS: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RequestTemplate {
    /// The index in the recorded trace, by which later requests refer to this one.
    #[serde(rename = "number")]
    pub(crate) exchange_index: usize,
    pub(crate) is_post: bool,
    pub(crate) origin: Url,
    pub(crate) path: Vec<Template>,
    pub(crate) query: FieldTemplates,
    pub(crate) headers: FieldTemplates,
    pub(crate) body: BodyTemplate,
    /// The charset of a form that is not submitted in UTF-8.
    pub(crate) charset: Option<String>,
}

/// Whether the header `name` is set by the connection or the browser, not by the page.
pub(crate) fn is_browser_managed_header(name: &str) -> bool {
    ["sec-", "proxy-", "if-", "cf-", "x-forwarded-"].iter().any(|prefix| name.starts_with(prefix))
        || porthole_wire::list_contains(
            "host cookie user-agent content-length accept-encoding connection upgrade upgrade-insecure-requests \
             transfer-encoding te expect cache-control pragma traceparent tracestate sentry-trace baggage",
            name,
        )
}

fn render_fields<'a, E>(
    fields: &'a [(String, Template)],
    resolve: &impl Fn(&TemplatePart) -> Result<String, E>,
) -> Result<Vec<(&'a str, String)>, E> {
    fields.iter().map(|(name, value)| Ok((&**name, value.render(resolve)?))).collect()
}

impl RequestTemplate {
    /// Returns each value template with its slot name, such as `path 0` or `query q`.
    pub(crate) fn list_slots_mut(&mut self) -> Vec<(String, &mut Template)> {
        let path = self.path.iter_mut().enumerate().map(|(index, value)| (format!("path {index}"), value));
        let named_slots = [
            ("query", &mut self.query[..]),
            ("header", &mut self.headers[..]),
            ("body", self.body.fields_mut()),
        ];
        let named_slots = named_slots.into_iter().flat_map(|(part, fields)| {
            fields.iter_mut().map(move |(name, value)| (format!("{part} {name}"), value))
        });
        path.chain(named_slots).collect()
    }

    /// Whether `sent` has the same method, origin and fixed path segments, and at least this request's parameters,
    /// headers and fields.
    pub(crate) fn has_same_structure(&self, sent: &Self) -> bool {
        let get_names = |request: &Self| {
            request.clone().list_slots_mut().into_iter().map(|(name, _)| name).collect::<BTreeSet<_>>()
        };
        let has_placeholder =
            |segment: &Template| segment.0.iter().any(|part| !matches!(part, TemplatePart::Text(_)));
        (self.is_post, &self.origin, self.path.len()) == (sent.is_post, &sent.origin, sent.path.len())
            && get_names(self).is_subset(&get_names(sent))
            && self
                .path
                .iter()
                .zip(&sent.path)
                .all(|(segment, other)| segment == other || has_placeholder(segment))
    }

    pub(crate) fn is_valid(&self) -> bool {
        let parts = self
            .clone()
            .list_slots_mut()
            .into_iter()
            .flat_map(|(_, value)| value.0.clone())
            .collect::<Vec<_>>();
        matches!(self.origin.scheme(), "http" | "https")
            && parts.iter().filter(|part| !matches!(part, TemplatePart::Text(_))).count() <= MAX_PLACEHOLDERS
            && (self.is_post || self.body == BodyTemplate::None)
            && self.headers.iter().all(|(name, value)| {
                !is_browser_managed_header(&name.to_ascii_lowercase()) && !value.has_caller_input()
            })
    }

    pub(crate) fn build<E: From<RecipeError>>(
        &self,
        resolve: &impl Fn(&TemplatePart) -> Result<String, E>,
        boundary: &str,
    ) -> Result<http::Request<String>, E> {
        let charset =
            self.charset.as_ref().and_then(|label| Encoding::for_label(label.as_bytes())).unwrap_or(UTF_8);
        let mut url = self.origin.origin().ascii_serialization();
        for segment in &self.path {
            url.extend(["/", &template::encode_path_segment(&segment.render(resolve)?)?]);
        }
        if !self.query.is_empty() {
            url.extend(["?", &body::encode_form_fields(&render_fields(&self.query, resolve)?, charset)]);
        }
        let mut request = http::Request::builder().method(if self.is_post { "POST" } else { "GET" }).uri(url);
        for (name, value) in render_fields(&self.headers, resolve)? {
            request = request.header(name, value);
        }
        if matches!(self.body, BodyTemplate::Multipart(_)) {
            request = request.header("content-type", format!("multipart/form-data; boundary={boundary}"));
        }
        let body = self.body.serialize(render_fields(self.body.fields(), resolve)?, charset, boundary);
        Ok(request.body(body).or(Err(RecipeError::SchemaChanged))?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::format::template::{EscapeMode, InputEncoding};

    #[test]
    fn an_additional_parameter_does_not_change_the_structure() {
        let build_request = |path: &[&str], names: &[&str]| RequestTemplate {
            exchange_index: 0,
            is_post: false,
            origin: "https://a.example".parse().unwrap(),
            path: path.iter().map(|segment| Template::from_literal(*segment)).collect(),
            query: names.iter().map(|name| ((*name).to_owned(), Template::from_literal("1"))).collect(),
            headers: Vec::new(),
            body: BodyTemplate::None,
            charset: None,
        };
        let stored = build_request(&["find"], &["q"]);
        assert!(stored.has_same_structure(&build_request(&["find"], &["q", "utm_source"])));
        assert!(!stored.has_same_structure(&build_request(&["find"], &["text"])));
        assert!(!stored.has_same_structure(&build_request(&["find", "v2"], &["q"])));
    }

    proptest! {

        #[test]
        fn an_input_cannot_escape_its_slot(input in r#"([./\\?#&=@:"%{} \r\n]|\.\.|%2e|é|a){1,8}"#) {
            let build_placeholder = |escape| TemplatePart::Input("q".into(), InputEncoding { escape, ..InputEncoding::default() });
            let quoted = Template(vec![TemplatePart::Text("{\"q\":\"".into()), build_placeholder(EscapeMode::Json), TemplatePart::Text("\"}".into())]);
            let request = RequestTemplate {
                exchange_index: 0,
                is_post: true,
                origin: "https://a.example".parse().unwrap(),
                path: vec![Template::from_literal("find"), Template(vec![build_placeholder(EscapeMode::None)]), Template::from_literal("all")],
                query: vec![("variables".into(), quoted)],
                headers: Vec::new(),
                body: BodyTemplate::Json(json!({ "q": "" }), vec![("/q".into(), Template(vec![build_placeholder(EscapeMode::None)]))]),
                charset: None,
            };
            let resolve = |part: &TemplatePart| if let TemplatePart::Input(_, encoding) = part { encoding.encode(&input) } else { unreachable!() };
            match request.build(&resolve, "") {
                Err(error) => prop_assert!(error == RecipeError::InputChangesPath && input.contains('.')),
                Ok(http_request) => {
                    let url = Url::parse(&http_request.uri().to_string()).unwrap();
                    let (segments, query): (Vec<_>, Vec<_>) = (url.path_segments().unwrap().collect(), url.query_pairs().collect());
                    prop_assert_eq!((url.host_str(), segments.len(), segments[0], segments[2], query.len()), (Some("a.example"), 3, "find", "all", 1));
                    prop_assert_eq!(query[0].1.parse::<Value>().unwrap(), json!({ "q": input }));
                    prop_assert_eq!(http_request.body().parse::<Value>().unwrap(), json!({ "q": input }));
                }
            }
        }
    }
}
