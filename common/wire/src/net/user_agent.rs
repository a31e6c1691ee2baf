//! How Porthole identifies itself and its operator to sites.

use std::{fmt, str::FromStr};

use crate::{WebUrl, settings::SettingsReader};

const PRODUCT_TOKEN: &str = concat!("Porthole/", env!("CARGO_PKG_VERSION"));
const MAX_CONTACT_BYTES: usize = 200;

/// The operator's email address or URL. It has only characters that are valid in a comment of an HTTP header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contact(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be an email address in ASCII or a URL, of at most {MAX_CONTACT_BYTES} bytes")]
pub struct InvalidContact;

impl Contact {
    pub fn from_settings(settings: &mut SettingsReader<'_>) -> Option<Self> {
        settings.parse("PORTHOLE_CONTACT")
    }
}

impl FromStr for Contact {
    type Err = InvalidContact;

    fn from_str(input: &str) -> Result<Self, InvalidContact> {
        let contact = match input.trim_prefix("mailto:") {
            email if email.contains('@') && !email.contains('/') => email.to_owned(),
            _ if input.contains(char::is_control) => return Err(InvalidContact),
            _ => input
                .parse::<WebUrl>()
                .or(Err(InvalidContact))?
                .to_string()
                .replace('(', "%28")
                .replace(')', "%29"),
        };
        let is_comment_text =
            contact.bytes().all(|byte| byte.is_ascii_graphic() && !br#"()<>"\"#.contains(&byte));
        (is_comment_text && contact.len() <= MAX_CONTACT_BYTES).then_some(Self(contact)).ok_or(InvalidContact)
    }
}

impl fmt::Display for Contact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Returns the `User-Agent` of a request that is sent without a browser.
pub fn format_http_user_agent(contact: Option<&Contact>) -> String {
    let contact_suffix = contact.map_or_default(|contact| format!("; +{contact}"));
    format!("Mozilla/5.0 (compatible; {PRODUCT_TOKEN}{contact_suffix})")
}

/// Appends Porthole's product token and `contact` to `default_user_agent`, the browser's own.
pub fn format_browser_user_agent(default_user_agent: &str, contact: Option<&Contact>) -> String {
    let contact_suffix = contact.map_or_default(|contact| format!(" (+{contact})"));
    format!("{default_user_agent} {PRODUCT_TOKEN}{contact_suffix}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contact_is_normalized() {
        for (input, expected) in [
            ("mailto:ops@a.example", "ops@a.example"),
            ("a.example/bot", "https://a.example/bot"),
            ("https://bücher.example/@me/a (b)", "https://xn--bcher-kva.example/@me/a%20%28b%29"),
        ] {
            assert_eq!(input.parse::<Contact>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn contact_that_would_break_a_header_is_rejected() {
        let long_email = format!("{}@a.example", "a".repeat(MAX_CONTACT_BYTES));
        for input in [
            "a@a.example\r\nCookie: b",
            "a.example/\nb",
            "a)@a.example",
            "é@a.example",
            "two words",
            &long_email,
        ] {
            assert_eq!(input.parse::<Contact>(), Err(InvalidContact), "{input}");
        }
    }
}
