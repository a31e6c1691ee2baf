//! An entry of `PORTHOLE_ALLOW_REQUESTS`: requests that the operator declares to be reads.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Url;
use wildmatch::WildMatch;

/// The pseudo-method of a WebSocket message.
pub const SOCKET_METHOD: &str = "WS";
const SUPPORTED_METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", SOCKET_METHOD, "*"];
const MAX_PATTERN_BYTES: usize = 1_000;

/// `METHOD [SCHEME://]HOST[:PORT]/PATH[?FIELD=VALUE&…]`. A `*` matches any text within one part, so a wildcard in the
/// host cannot match a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestPattern {
    method: String,
    scheme: Option<String>,
    authority: String,
    path: String,
    /// Fields of the query or the body that must have these values. The request may have others.
    fields: Vec<(String, String)>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("\"{entry}\" {reason}. Write a method and a URL, such as \"POST https://example.com/api/search*\"")]
pub struct RequestPatternError {
    entry: String,
    reason: &'static str,
}

impl FromStr for RequestPattern {
    type Err = RequestPatternError;

    fn from_str(entry: &str) -> Result<Self, Self::Err> {
        let build_error = |reason| RequestPatternError { entry: entry.chars().take(100).collect(), reason };
        let [method, url] = entry.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(build_error("does not have exactly two words"));
        };
        let method = method.to_ascii_uppercase();
        let (url, query) = url.split_once('?').unwrap_or((url, ""));
        let (scheme, rest) = url.split_once("://").map_or((None, url), |(scheme, rest)| (Some(scheme), rest));
        let (authority, path) = rest.find('/').map_or((rest, "/"), |index| rest.split_at(index));
        if entry.len() > MAX_PATTERN_BYTES {
            return Err(build_error("is longer than 1000 bytes"));
        } else if !SUPPORTED_METHODS.contains(&&*method) {
            return Err(build_error("does not begin with GET, POST, PUT, PATCH, DELETE, WS or *"));
        } else if authority.is_empty() || authority.contains('@') || !authority.is_ascii() {
            return Err(build_error("has no host in ASCII"));
        }
        // Encodes the path as a browser does.
        let encoded =
            Url::parse(&format!("http://host{path}")).or(Err(build_error("has an invalid path")))?;
        Ok(Self {
            method,
            scheme: scheme.map(str::to_ascii_lowercase),
            authority: authority.to_ascii_lowercase(),
            path: encoded.path().to_owned(),
            fields: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
        })
    }
}

impl RequestPattern {
    /// `fields` are the names and values of the request's query and body.
    pub fn matches(&self, method: &str, url: &Url, fields: &[(&str, &str)]) -> bool {
        let is_match = |pattern: &str, text: &str| WildMatch::new(pattern).matches(text);
        let host = url.host_str().unwrap_or_default();
        let has_authority = url.port().is_none() && is_match(&self.authority, host)
            || url
                .port_or_known_default()
                .is_some_and(|port| is_match(&self.authority, &format!("{host}:{port}")));
        // Servers differ on which of two fields with one name wins, so all of them must match.
        let has_field = |(name, expected): &(String, String)| {
            let mut values = fields.iter().filter(|(field_name, _)| field_name == name).peekable();
            values.peek().is_some() && values.all(|(_, value)| is_match(expected, value))
        };
        is_match(&self.method, method)
            && self.scheme.as_ref().is_none_or(|scheme| is_match(scheme, url.scheme()))
            && has_authority
            && is_match(&self.path, url.path())
            && self.fields.iter().all(has_field)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn is_allowed(pattern: &str, request: &str) -> bool {
        let (method, url) = request.split_once(' ').unwrap();
        let url: Url = url.parse().unwrap();
        let fields: Vec<_> = url.query_pairs().collect();
        let fields: Vec<_> = fields.iter().map(|(name, value)| (&**name, &**value)).collect();
        pattern.parse::<RequestPattern>().unwrap().matches(method, &url, &fields)
    }

    #[test]
    fn url_components_are_matched_independently() {
        for (pattern, request, expected) in [
            ("post  HTTPS://A.example/api/*", "POST https://a.example/api/items?page=2", true),
            ("POST https://a.example/api/*", "PUT https://a.example/api/items", false),
            ("POST https://a.example/api/*", "POST http://a.example/api/items", false),
            ("POST https://a.example/api", "POST https://a.example/api/delete", false),
            ("POST https://a.example", "POST https://a.example/delete", false),
            ("POST a.example/api", "POST https://a.example:8443/api", false),
            ("POST a.example:443/bücher", "POST https://a.example/bücher", true),
            ("* localhost:*/*", "WS ws://localhost:3000/socket", true),
            ("POST *.a.example/*", "POST https://b.example/x.a.example/api", false),
            ("POST a.example/ajax?action=list*", "POST https://a.example/ajax?id=1&action=list_posts", true),
            (
                "POST a.example/ajax?action=list",
                "POST https://a.example/ajax?action=list&action=delete",
                false,
            ),
            ("POST a.example/ajax?action=list", "POST https://a.example/ajax", false),
        ] {
            assert_eq!(is_allowed(pattern, request), expected, "{pattern} against {request}");
        }
    }

    #[test]
    fn an_invalid_entry_is_refused_with_its_cause() {
        for (entry, cause) in [
            ("https://a.example/api", "two words"),
            ("FETCH a.example/", "begin with GET"),
            ("POST /api", "no host"),
        ] {
            assert!(entry.parse::<RequestPattern>().unwrap_err().to_string().contains(cause), "{entry}");
        }
    }

    proptest! {
        #[test]
        fn a_pattern_never_matches_another_host(rest in "[/?#@:\\\\][ -~]{0,30}") {
            let url = "https://b.example/a.example".parse().unwrap();
            let pattern = format!("POST a.example{rest}").parse::<RequestPattern>();
            prop_assert!(!pattern.is_ok_and(|pattern| pattern.matches("POST", &url, &[])));
        }
    }
}
