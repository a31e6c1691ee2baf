//! The requests and the final page that a browser recorded during one procedure.

use encoding_rs::{Encoding, UTF_8};
use serde::Deserialize;
use url::Url;

use crate::{
    InputValues, Link, Locator, RecipeError, SiteResponse, SiteSession,
    format::{
        body::{BodyTemplate, parse_form_fields},
        request::{ACCEPT_HTML, ACCEPT_LANGUAGE, RequestTemplate, is_browser_managed_header},
        template::Template,
    },
    parse::{html, html::Element},
};

pub struct Trace {
    /// Ordered by start time.
    pub exchanges: Vec<Exchange>,
    /// The HTTP status of the main document.
    pub status: u16,
    pub snapshot: PageSnapshot,
    /// The session after the procedure has finished.
    pub session: SiteSession,
    /// Whether the gate blocked a request that an action caused.
    pub has_blocked_action: bool,
    /// Whether the gate blocked any request, so that the page may lack data.
    pub has_blocked_request: bool,
}

/// A request, and its final response after any redirects.
#[derive(Clone)]
pub struct Exchange {
    pub method: String,
    pub url: Url,
    /// Header names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub is_document: bool,
    pub response: SiteResponse,
}

/// The rendered state of a page.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PageSnapshot {
    pub url: Url,
    pub title: String,
    /// The HTML of the visible elements. Each control has a `data-ref` attribute.
    pub markup: String,
    pub charset: String,
    pub links: Vec<Link>,
    /// Ordered with the most likely first.
    pub search_boxes: Vec<Locator>,
    /// A button that may reveal a search box.
    pub search_toggle: Option<Locator>,
}

/// A trace, with its inputs and its parsed page.
pub(super) struct Trial {
    pub(super) values: InputValues,
    pub(super) trace: Trace,
    pub(super) page: Element,
    /// Whether the inputs are a user's, or are derived from the results of a user's inputs.
    pub(super) is_personal: bool,
}

impl Trial {
    pub(super) fn from_trace(values: InputValues, trace: Trace) -> Result<Self, RecipeError> {
        Ok(Self { page: html::parse(&trace.snapshot.markup)?, values, trace, is_personal: false })
    }

    /// Returns the rendered page as an HTTP response.
    pub(super) fn to_response(&self) -> SiteResponse {
        SiteResponse {
            status: self.trace.status,
            ..SiteResponse::from_body(&self.trace.snapshot.url, self.trace.snapshot.markup.clone())
        }
    }

    pub(super) fn has_next_control(&self) -> bool {
        self.page.find_next_control().is_some()
    }

    pub(super) fn has_sent_word(&self, word: &str) -> bool {
        self.trace.exchanges.iter().any(|exchange| {
            format!("{} {}", exchange.url, exchange.body).to_lowercase().contains(&word.to_lowercase())
        })
    }

    /// Whether the page sent a request with the same structure as `request`.
    pub(super) fn has_sent_request(&self, request: &RequestTemplate, start_url: &Url) -> bool {
        (0..self.trace.exchanges.len())
            .filter_map(|exchange_index| self.build_request_template(exchange_index, start_url))
            .any(|sent_request| request.has_same_structure(&sent_request))
    }

    /// Returns the exchange at `exchange_index` as a template without placeholders, or `None` if it cannot be replayed.
    pub(super) fn build_request_template(
        &self,
        exchange_index: usize,
        start_url: &Url,
    ) -> Option<RequestTemplate> {
        let Exchange { method, url, headers, body, is_document, .. } =
            self.trace.exchanges.get(exchange_index)?;
        let content_type =
            headers.iter().find(|(name, _)| name == "content-type").map_or("", |(_, value)| value);
        let charset = Encoding::for_label(self.trace.snapshot.charset.as_bytes())
            .filter(|_| *is_document)
            .map_or(UTF_8, Encoding::output_encoding);
        let body = BodyTemplate::parse(content_type, body, charset)
            .filter(|_| matches!(&**method, "GET" | "POST"))?;
        let is_replayed_header = |name: &str| {
            !is_browser_managed_header(name)
                && name != "referer"
                && (name != "content-type" || !matches!(body, BodyTemplate::Multipart(_)))
        };
        let mut header_templates: Vec<_> = headers
            .iter()
            .filter(|(name, _)| is_replayed_header(name))
            .map(|(name, value)| (name.clone(), Template::from_literal(value)))
            .collect();
        let referer = if url.origin() == start_url.origin() {
            start_url[..url::Position::AfterPath].to_owned()
        } else {
            start_url.join("/").ok()?.into()
        };
        for (name, value) in [
            ("accept", if *is_document { ACCEPT_HTML } else { "*/*" }),
            ("accept-language", ACCEPT_LANGUAGE),
            ("referer", &referer),
        ] {
            if header_templates.iter().all(|(header_name, _)| header_name != name) {
                header_templates.push((name.to_owned(), Template::from_literal(value)));
            }
        }
        let decode_segment = |segment| {
            Template::from_literal(percent_encoding::percent_decode_str(segment).decode_utf8_lossy())
        };
        Some(RequestTemplate {
            exchange_index,
            is_post: method == "POST",
            origin: url.join("/").ok()?,
            path: url.path_segments()?.map(decode_segment).collect(),
            query: parse_form_fields(url.query().unwrap_or_default(), charset),
            headers: header_templates,
            body,
            charset: (charset != UTF_8).then(|| charset.name().to_owned()),
        })
    }
}
