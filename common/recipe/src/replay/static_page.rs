//! Reads a page without a browser, and detects login and challenge pages.

use std::{collections::BTreeSet, sync::LazyLock};

use porthole_wire::{compute_fingerprint, is_challenge, limits};
use regex::Regex;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    Link, RecipeError, ReplayHost, SiteName, SiteResponse, SiteSession, compile_regex, is_sign_in_url,
    parse::{html, html::Element},
};

const MAX_PAGE_SIGNATURES: usize = 200;
const MAX_LINKS: usize = 2_000;
/// A page with less text than this may be only an error or sign-in notice.
const MAX_NOTICE_BYTES: usize = 600;

/// Signatures of the pages whose HTTP response had the same text as the rendered page.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StaticPageSignatures {
    pub(crate) origin: Url,
    #[serde(rename = "kinds")]
    pub(crate) static_signatures: BTreeSet<u32>,
    /// Signatures for which the HTTP response differed from the rendered page at least once.
    #[serde(rename = "differing")]
    pub(crate) dynamic_signatures: BTreeSet<u32>,
}

#[derive(Serialize)]
pub struct PageText {
    pub url: Url,
    pub title: String,
    pub text: String,
    pub links: Vec<Link>,
    pub truncated: bool,
    /// Warnings from Porthole, not from the site, about content that may be missing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

pub(crate) fn is_error_word(word: &str) -> bool {
    porthole_wire::list_contains(
        "error errors exception failed failure unavailable wrong invalid maintenance denied forbidden expired password captcha exceeded timeout",
        word,
    )
}

/// Returns the error for a `response` without records if it is a bot challenge or a login page.
pub(crate) fn detect_login_or_challenge(response: &SiteResponse) -> Option<RecipeError> {
    let page = html::parse(&response.body).ok()?;
    // `is_challenge` needs an error status as well as the text. The missing records serve as that evidence, so 403 is
    // passed.
    if is_challenge(403, &page.extract_title(), &page.extract_text()) {
        Some(RecipeError::Challenge)
    } else {
        (page.has_password_field() || is_sign_in_url(&response.url)).then_some(RecipeError::SignInRequired)
    }
}

pub(crate) fn classify_unexpected_response(response: &SiteResponse) -> RecipeError {
    detect_login_or_challenge(response).unwrap_or(RecipeError::SchemaChanged)
}

/// Hashes the scripts and styles of `page`. If it has scripts, the directory of `url` is included.
pub(crate) fn compute_page_signature(url: &Url, page: &Element) -> u32 {
    let (mut parts, mut is_scripted) = (BTreeSet::new(), false);
    for element in page.descendants() {
        let is_data = element.get_attribute("type").is_some_and(|media_type| media_type.contains("json"));
        let is_refresh =
            element.get_attribute("http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("refresh"));
        let is_code =
            matches!(&*element.tag, "script" | "iframe" | "frame" | "object" | "embed" | "template")
                && !is_data;
        let is_style = element.tag == "style" || element.get_attribute("rel") == Some("stylesheet");
        if is_code || is_style || is_refresh || element.get_attribute("onload").is_some() {
            is_scripted |= !is_style;
            let attribute_values =
                ["src", "href", "onload"].map(|name| element.get_attribute(name).unwrap_or_default());
            parts.insert(format!(
                "{} {} {}",
                element.tag,
                attribute_values.join(" "),
                element.get_direct_text()
            ));
        }
    }
    let path = url.path().trim_end_matches('/');
    let directory =
        path.rsplit_once('/').map(|(directory, _)| directory).filter(|directory| !directory.is_empty());
    parts.extend(is_scripted.then(|| directory.map_or(path.to_owned(), |directory| format!("{directory}/"))));
    compute_fingerprint(&parts.into_iter().collect::<String>())
}

pub(crate) fn build_get_request(url: &Url) -> Result<http::Request<String>, RecipeError> {
    let request = http::Request::get(&url[..url::Position::AfterQuery])
        .header("accept", crate::format::request::ACCEPT_HTML);
    request
        .header("accept-language", crate::format::request::ACCEPT_LANGUAGE)
        .body(String::new())
        .or(Err(RecipeError::InputChangesPath))
}

impl StaticPageSignatures {
    pub(crate) fn is_empty(&self) -> bool {
        self.static_signatures.is_empty()
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.dynamic_signatures.extend(other.dynamic_signatures.iter().take(MAX_PAGE_SIGNATURES));
        self.static_signatures = (&(&self.static_signatures | &other.static_signatures)
            - &self.dynamic_signatures)
            .into_iter()
            .take(MAX_PAGE_SIGNATURES)
            .collect();
    }

    /// Resolves `path`, which is a path with or without a leading slash, or an absolute URL on this site.
    pub fn resolve_url(&self, path: &str) -> Result<Url, RecipeError> {
        let site_name = SiteName::from_url(&self.origin);
        let path = path
            .strip_prefix(site_name.as_str())
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))
            .unwrap_or(path);
        let url = self.origin.join(path).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.filter(|url| {
            SiteName::from_url(url) == site_name && url.username().is_empty() && url.password().is_none()
        })
        .ok_or(RecipeError::InputOffSite)
    }

    /// Returns `None` if `url` must be rendered in the browser.
    pub async fn fetch_page_text(&self, host: &dyn ReplayHost, url: &Url) -> Option<PageText> {
        if self.is_empty() || url.fragment().is_some() {
            return None;
        }
        let response = SiteSession::default().fetch(host, build_get_request(url).ok()?).await.ok()?;
        response.check_head().ok()?;
        let page = html::parse(&response.body).ok().filter(|_| {
            response.get_header("content-type").is_some_and(|media_type| media_type.contains("html"))
        })?;
        let (base, text) = (page.resolve_base_url(&response.url), page.extract_text());
        // The HTTP text extractor preserves neither the whitespace of `pre` nor the SVG `text` labels.
        let is_prose = page.descendants().all(|element| !matches!(&*element.tag, "pre" | "text"));
        let is_known = is_prose
            && self.static_signatures.contains(&compute_page_signature(&response.url, &page))
            && response.get_header("refresh").is_none();
        is_known.then(|| PageText::new(response.url, page.extract_title(), &text, page.extract_links(&base)))
    }
}

impl PageText {
    pub fn new(url: Url, title: String, text: &str, mut links: Vec<Link>) -> Self {
        let truncated_text: String = text.chars().take(limits::MAX_CHUNK_CHARS).collect();
        let (mut seen_urls, mut remaining_bytes) = (BTreeSet::new(), limits::MAX_CHUNK_CHARS);
        links.retain(|link| seen_urls.insert(link.href.clone()));
        let links_within_budget = links.iter().take(MAX_LINKS).map_while(|link| {
            remaining_bytes = remaining_bytes.checked_sub(link.text.len() + link.href.len())?;
            Some(())
        });
        let (link_count, total_link_count) = (links_within_budget.count(), links.len());
        links.truncate(link_count);
        Self {
            url,
            title,
            truncated: truncated_text.len() < text.len() || link_count < total_link_count,
            text: truncated_text,
            links,
            notes: Vec::new(),
        }
    }

    /// Fails if this is a login, challenge, error or off-site page instead of `requested_url`.
    pub fn validate(self, requested_url: &Url) -> Result<Self, RecipeError> {
        static SIGN_IN: LazyLock<Regex> = LazyLock::new(|| {
            compile_regex(
                r"(?is)(sign|log) ?in.*password|password.*(sign|log) ?in|(sign|log) ?in (to|is|required)",
            )
        });
        static ERROR_PAGE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            compile_regex(
                r"(?im)^\W*(error\b|[45]\d\d\W.{0,40}(error|bad |authori|forbidden|too many|gateway|found|unavailable|denied)|((page )?not found|something went wrong|(internal )?server error|service unavailable|access denied))|\A[45]\d\d$",
            )
        });
        static SIGN_IN_PROMPT: LazyLock<Regex> = LazyLock::new(|| {
            compile_regex(
                r"(?im)\A(sign|log) ?in\b|^(please |you (must|need to) )?(sign|log) ?in (to (continue|view|read|see|access)|(is )?required)",
            )
        });
        let is_notice = self.text.len() < MAX_NOTICE_BYTES;
        let has_form =
            self.text.lines().any(|line| line.len() < 60 && line.to_lowercase().contains("password"));
        let requires_sign_in = self.text.len() < 8 * MAX_NOTICE_BYTES
            && has_form
            && SIGN_IN_PROMPT.is_match(&format!("{}\n{}", self.title, self.text));
        if !is_sign_in_url(requested_url)
            && (is_sign_in_url(&self.url) || requires_sign_in || is_notice && SIGN_IN.is_match(&self.text))
        {
            Err(RecipeError::SignInRequired)
        } else if !crate::format::site::is_same_site(requested_url, &self.url) {
            Err(RecipeError::OffSiteRedirect)
        } else if is_challenge(if is_notice { 403 } else { 200 }, &self.title, &self.text) {
            Err(RecipeError::Challenge)
        } else if self.text.trim().is_empty()
            || is_notice
                && (ERROR_PAGE_PATTERN.is_match(&self.title) || ERROR_PAGE_PATTERN.is_match(&self.text))
        {
            Err(RecipeError::SiteError)
        } else {
            Ok(self)
        }
    }
}
