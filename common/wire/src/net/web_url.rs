//! Parses and validates the URLs that a node may open.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::pasted_url::unwrap_pasted_url;
use crate::{is_loopback, limits};

/// An absolute http or https URL without credentials. Its fragment is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct WebUrl(Url);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UrlError {
    #[error("Invalid URL protocol \"{0}:\". Only http and https are supported.")]
    Scheme(String),
    #[error("It is not a web URL ({0}). Pass one such as https://example.com/page.")]
    Malformed(#[from] url::ParseError),
    #[error("It is a path, not a URL. Pass an absolute URL such as https://example.com/page.")]
    Path,
    #[error("It holds a user name or password. Porthole does not sign in: pass the URL without them.")]
    Credentials,
    #[error("It is longer than {} bytes. Pass a shorter URL.", limits::MAX_URL_BYTES)]
    TooLong,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum OriginError {
    #[error(transparent)]
    Url(#[from] UrlError),
    #[error("takes no wildcard; name each origin")]
    Wildcard,
    #[error("takes no path or query; use {origin}")]
    PathOrQuery { origin: String },
}

impl WebUrl {
    pub fn as_url(&self) -> &Url {
        &self.0
    }

    /// Returns the URL without its fragment, which is never sent.
    pub fn as_request_target(&self) -> &str {
        &self.0[..url::Position::AfterQuery]
    }
}

impl FromStr for WebUrl {
    type Err = UrlError;

    fn from_str(input: &str) -> Result<Self, UrlError> {
        let input = &*unwrap_pasted_url(input);
        let url = if has_scheme(input) { Url::parse(input)? } else { parse_with_inferred_scheme(input)? };
        if !matches!(url.scheme(), "http" | "https") {
            Err(UrlError::Scheme(url.scheme().chars().take(40).collect()))
        } else if !url.username().is_empty() || url.password().is_some() {
            Err(UrlError::Credentials)
        } else if url.as_str().len() > limits::MAX_URL_BYTES {
            Err(UrlError::TooLong)
        } else {
            Ok(Self(url))
        }
    }
}

/// Returns whether `input` starts with a scheme. `Url::parse` would read `localhost:3000` as the scheme `localhost`.
fn has_scheme(input: &str) -> bool {
    let authority = input.split(['/', '?', '#']).next().unwrap_or_default();
    !authority.starts_with('[')
        && (!authority.contains('@') || authority.starts_with("mailto:"))
        && authority.split_once(':').is_some_and(|(_, rest)| rest.parse::<u32>().is_err())
}

/// Infers https, except where certificates are rare: loopback hosts, IP literals and non-standard ports.
fn parse_with_inferred_scheme(input: &str) -> Result<Url, UrlError> {
    let input = input.trim_prefix("//");
    if input.starts_with(['/', '.', '~', '\\']) {
        return Err(UrlError::Path);
    }
    let plaintext_url = Url::parse(&format!("http://{input}"))?;
    let secure_url = Url::parse(&format!("https://{input}"))?;
    let is_secure = match (secure_url.port(), plaintext_url.port()) {
        (_, Some(443 | 8443)) => true,
        (Some(_), _) => false,
        (None, _) => {
            secure_url.host().is_some_and(|host| matches!(host, Host::Domain(_)) && !is_loopback(&host))
        }
    };
    Ok(if is_secure { secure_url } else { plaintext_url })
}

impl TryFrom<String> for WebUrl {
    type Error = UrlError;

    fn try_from(input: String) -> Result<Self, UrlError> {
        input.parse()
    }
}

impl fmt::Display for WebUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Parses a URL that has only a scheme, a host and a port. The error message is meant to follow the name of the setting
/// or argument.
pub fn parse_origin(input: &str) -> Result<Url, OriginError> {
    let url = input.parse::<WebUrl>()?.as_url().clone();
    if url.as_str().contains('*') {
        Err(OriginError::Wildcard)
    } else if url.path() == "/" && url.query().is_none() && url.fragment().is_none() {
        Ok(url)
    } else {
        Err(OriginError::PathOrQuery { origin: url.origin().ascii_serialization() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn informal_urls_are_normalized() {
        for (input, expected) in [
            ("example.com", "https://example.com/"),
            ("\u{feff} HTTPS://Example.COM/A b#/x\r\n", "https://example.com/A%20b#/x"),
            ("<https://example.com/a>", "https://example.com/a"),
            ("//example.com/a", "https://example.com/a"),
            ("example.com/go?to=http://b.example", "https://example.com/go?to=http://b.example"),
            ("example.com:443", "https://example.com/"),
            ("example.com:80", "http://example.com/"),
            ("example.com:8080/a", "http://example.com:8080/a"),
            ("localhost", "http://localhost/"),
            ("localhost:3000#top", "http://localhost:3000/#top"),
            ("[::1]:3000", "http://[::1]:3000/"),
            ("bücher.example", "https://xn--bcher-kva.example/"),
            ("http://127.1", "http://127.0.0.1/"),
            ("http://2130706433", "http://127.0.0.1/"),
            ("http://0x7f.1", "http://127.0.0.1/"),
        ] {
            assert_eq!(input.parse::<WebUrl>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn only_http_and_https_are_accepted() {
        for input in [
            "file:///a",
            "FILE:/a",
            "data:text/html,a",
            "view-source:http://a",
            "javascript:a()",
            "chrome://gpu",
        ] {
            std::assert_matches!(input.parse::<WebUrl>(), Err(UrlError::Scheme(_)), "{input}");
        }
        assert_eq!("/etc/hosts".parse::<WebUrl>(), Err(UrlError::Path));
        assert_eq!("https://me:pw@example.com".parse::<WebUrl>(), Err(UrlError::Credentials));
        assert_eq!("me:pw@example.com".parse::<WebUrl>(), Err(UrlError::Credentials));
        std::assert_matches!("two words".parse::<WebUrl>(), Err(UrlError::Malformed(_)));
        assert_eq!(format!("a.example/{}", "a".repeat(20_000)).parse::<WebUrl>(), Err(UrlError::TooLong));
    }

    proptest! {
        #[test]
        fn accepted_url_round_trips(input in "(https?://|file:|//)?[a-cé0-9.:@/\\[\\]#? ]{0,16}") {
            if let Ok(url) = input.parse::<WebUrl>() {
                prop_assert!(url.to_string().starts_with("http"));
                prop_assert_eq!(url.to_string().parse(), Ok(url));
            }
        }
    }
}
