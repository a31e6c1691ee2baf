//! Parses robots.txt (RFC 9309) for its sitemaps and its allow and disallow rules. The existing crate is not used,
//! because it parses the whole file again for each URL, and panics on some pages that sites serve instead of the file.

use percent_encoding::{CONTROLS, utf8_percent_encode};
use porthole_wire::JobError;
use url::{Position, Url};

use crate::context::{
    backends::Backends,
    fetch::{self, CookieJar},
};

/// The size that RFC 9309 requires a crawler to parse.
const MAX_FILE_BYTES: usize = 512 << 10;
const MAX_RULES: usize = 2_000;

#[derive(Default)]
pub(super) struct RobotsTxt {
    /// Each pattern, and whether it is an `Allow` rule.
    rules: Vec<(String, bool)>,
    pub(super) sitemaps: Vec<Url>,
    /// The request for robots.txt got HTTP 401 or 403, so the site blocks Porthole.
    pub(super) is_access_denied: bool,
}

/// Fetches the robots.txt of `site_url`, and returns it with its URL after redirects. A missing file allows everything.
pub(super) async fn fetch_robots_txt(
    services: &Backends,
    cookies: &CookieJar,
    site_url: &Url,
) -> Result<(RobotsTxt, Url), JobError> {
    let mut response = fetch::fetch_url(
        services,
        cookies,
        site_url.join("/robots.txt").unwrap_or_else(|_| site_url.clone()),
    )
    .await?;
    let robots = match response.get_status() {
        200 => RobotsTxt::parse(&response.read_text(MAX_FILE_BYTES, false).await.0, &response.url),
        status @ (429 | 500..) => return Err(JobError::Status(status)),
        status => RobotsTxt { is_access_denied: matches!(status, 401 | 403), ..RobotsTxt::default() },
    };
    Ok((robots, response.url))
}

impl RobotsTxt {
    pub(super) fn parse(text: &str, base: &Url) -> Self {
        let mut sitemaps = Vec::new();
        let (mut porthole_rules, mut wildcard_rules) = (None::<Vec<_>>, Vec::new());
        let (mut is_porthole_group, mut is_wildcard_group, mut is_in_agent_lines) = (false, false, false);
        for line in text.split(['\n', '\r']).filter_map(|line| line.split('#').next()) {
            let Some((key, value)) = line.split_once(':') else { continue };
            let value = value.split_whitespace().next().unwrap_or_default();
            match &*key.trim().to_ascii_lowercase() {
                "sitemap" | "site-map" if !value.is_empty() => sitemaps.extend(base.join(value)),
                // A line that has only a URL is treated as a sitemap.
                "http" | "https" => sitemaps.extend(Url::parse(line.trim())),
                "user-agent" => {
                    let is_porthole_agent = value
                        .split('/')
                        .next()
                        .is_some_and(|agent| agent.eq_ignore_ascii_case(fetch::ROBOTS_USER_AGENT));
                    (is_porthole_group, is_wildcard_group) = (
                        is_in_agent_lines && is_porthole_group || is_porthole_agent,
                        is_in_agent_lines && is_wildcard_group || value == "*",
                    );
                    is_in_agent_lines = true;
                    if is_porthole_agent {
                        porthole_rules.get_or_insert_default();
                    }
                }
                key @ ("allow" | "disallow") => {
                    is_in_agent_lines = false;
                    let rule = (!value.is_empty())
                        .then(|| (utf8_percent_encode(value, CONTROLS).to_string(), key == "allow"));
                    match &mut porthole_rules {
                        Some(rules) if is_porthole_group => rules.extend(rule),
                        _ => wildcard_rules.extend(rule.filter(|_| is_wildcard_group)),
                    }
                }
                _ => {}
            }
        }
        let mut rules = porthole_rules.unwrap_or(wildcard_rules);
        rules.truncate(MAX_RULES);
        Self { rules, sitemaps, is_access_denied: false }
    }

    /// Whether `url` may be fetched. The longest matching rule applies.
    pub(super) fn is_allowed(&self, url: &Url) -> bool {
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let matching_rules = self.rules.iter().filter(|(pattern, _)| matches_pattern(pattern, path));
        matching_rules
            .max_by_key(|(pattern, is_allow_rule)| (pattern.len(), *is_allow_rule))
            .is_none_or(|(_, is_allow_rule)| *is_allow_rule)
    }
}

/// Whether `path` matches `pattern`, in which `*` matches any text and a trailing `$` anchors the end.
fn matches_pattern(pattern: &str, path: &str) -> bool {
    let (mut literals, is_anchored) = (pattern.trim_end_matches('$').split('*'), pattern.ends_with('$'));
    let Some(rest) = literals.next().and_then(|start| path.strip_prefix(start)) else { return false };
    let last = if is_anchored { literals.next_back() } else { None };
    let rest = literals.try_fold(rest, |rest, literal| Some(rest.split_once(literal)?.1));
    rest.is_some_and(|rest| !is_anchored || last.map_or(rest.is_empty(), |last| rest.ends_with(last)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse_robots_txt(text: &str) -> RobotsTxt {
        RobotsTxt::parse(text, &"http://a.example/robots.txt".parse().unwrap())
    }

    #[test]
    fn sitemap_lines_parse_in_any_format() {
        let robots = parse_robots_txt(
            "SITEMAP : /One.xml # first\r# Sitemap: /no\r\nsitemap:\nhttp://b.example/two\nSitemap:three",
        );
        let sitemap_urls: Vec<_> = robots.sitemaps.iter().map(Url::as_str).collect();
        assert_eq!(
            sitemap_urls,
            ["http://a.example/One.xml", "http://b.example/two", "http://a.example/three"]
        );
    }

    #[test]
    fn longest_matching_rule_applies() {
        let robots = parse_robots_txt(
            "User-agent: other\nDisallow: /\nUser-agent: *\nUser-agent: third\nDisallow: /a\nAllow: /a/open\nDisallow: /*.pdf$\nDisallow: /é*?s=",
        );
        for (path, is_allowed) in [
            ("/", true),
            ("/ab", false),
            ("/a/open", true),
            ("/b/c.pdf", false),
            ("/c.pdf.html", true),
            ("/é/b?s=1", false),
        ] {
            assert_eq!(
                robots.is_allowed(&format!("http://a.example{path}").parse().unwrap()),
                is_allowed,
                "{path}"
            );
        }
    }

    proptest! {
        #[test]
        fn porthole_group_overrides_wildcard_group(noise in "(Allow: |Disallow:|Sitemap: |[/*$%é中a#:\r\n ]){0,24}") {
            let robots = parse_robots_txt(&format!("User-agent: *\nAllow: /\n{noise}\nUser-agent: porthole\nDisallow: /private\n"));
            prop_assert!(!robots.is_allowed(&"http://a.example/private/é".parse().unwrap()));
            prop_assert!(robots.is_allowed(&"http://a.example/public".parse().unwrap()));
        }
    }
}
