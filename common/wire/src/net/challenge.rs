//! Detects bot challenge pages from their headers, markup, title and text.

use std::sync::LazyLock;

use regex::Regex;

/// A page with this much text or more is never a challenge.
pub const MAX_CHALLENGE_TEXT_BYTES: usize = 1_500;
/// Follows the code of a network error that CDNs cause on purpose.
pub const BOT_REFUSAL_HINT: &str =
    "; the site may refuse automated browsers, and then only another source helps";

/// Defines both forms of one list of `tag[attribute *= substring]` marks.
macro_rules! define_challenge_marks {
    ($($tag:ident[$attribute:ident *= $substring:literal]),* $(,)?) => {
        /// A CSS selector for the elements of vendors' challenge pages. It applies only to a page with less text than
        /// `MAX_CHALLENGE_TEXT_BYTES`.
        pub const CHALLENGE_SELECTOR: &str =
            concat!($(",", stringify!($tag), "[", stringify!($attribute), "*='", $substring, "']"),*).split_at(1).1;
        const CHALLENGE_MARKS: &[(&str, &str, &str)] = &[$((stringify!($tag), stringify!($attribute), $substring)),*];
    };
}

// Sensor scripts and captcha widgets are not listed, because ordinary pages have them too.
define_challenge_marks! {
    // Akamai
    div[id *= "sec-if-cpt-container"],
    iframe[id *= "sec-cpt-if"],
    meta[content *= "bm-verify="],
    // Amazon
    form[action *= "/errors/validateCaptcha"],
    form[action *= "/errors_page/validateCaptcha"],
    // Anubis
    script[id *= "anubis_challenge"],
    // Cloudflare
    script[src *= "/orchestrate/chl_page/"],
    // DataDome
    iframe[src *= ".captcha-delivery.com/"],
    script[src *= ".captcha-delivery.com/"],
    // Imperva
    iframe[src *= "/_Incapsula_Resource?"],
    // PerimeterX
    div[class *= "px-captcha-container"],
    div[id *= "px-captcha"],
    iframe[id *= "px-captcha-modal"],
}

static CHALLENGE_TITLE_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i)\A(just a moment|attention required|checking your browser|pardon our interruption|robot or human|ddos-guard|human verification|are you a (ro)?bot|making sure you.re not a bot|access to this page has been denied|vercel security checkpoint|client challenge|robot check|sucuri website firewall - access denied)\W*(\| cloudflare)?\z",
    )
});
static CHALLENGE_TEXT_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i)verify(ing)? (that )?you are (a )?human|not a (ro)?bot|captcha|unusual traffic|enable javascript and cookies|press (&|and) hold",
    )
});
/// Matches vendors' own sentences, which identify a challenge at any status.
static VENDOR_TEXT_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?m)^\W*(Request unsuccessful\. Incapsula incident ID|A required part of this site couldn.t load\.|Sorry, we just need to make sure you.re not a robot\.|Press & Hold to confirm you are\s+a human)",
    )
});

fn compile_regex(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

const CHALLENGE_HEADERS: [(&str, &str); 4] = [
    ("cf-mitigated", "challenge"),
    ("x-vercel-mitigated", "challenge"),
    ("x-amzn-waf-action", "challenge"),
    ("x-amzn-waf-action", "captcha"),
];

/// Returns whether a response has one of `CHALLENGE_HEADERS`. `get_header` returns a header's value by name.
pub fn has_challenge_header<'a>(get_header: impl Fn(&str) -> Option<&'a str>) -> bool {
    CHALLENGE_HEADERS
        .iter()
        .any(|(name, value)| get_header(name).is_some_and(|actual| actual.trim().eq_ignore_ascii_case(value)))
}

/// Returns whether an element matches `CHALLENGE_SELECTOR`, for callers without a DOM. `get_attribute` returns an
/// attribute's value by name.
pub fn is_challenge_element<V: AsRef<str>>(
    tag_name: &str,
    get_attribute: impl Fn(&str) -> Option<V>,
) -> bool {
    CHALLENGE_MARKS.iter().any(|&(tag, attribute, substring)| {
        tag == tag_name && get_attribute(attribute).is_some_and(|value| value.as_ref().contains(substring))
    })
}

/// Returns whether a page is a bot challenge. The checks on `status` and on the length of `text` exclude articles about
/// challenges.
pub fn is_challenge(status: u16, title: &str, text: &str) -> bool {
    let is_blocking_status = matches!(status, 202 | 401 | 403 | 405 | 429 | 503);
    text.len() < MAX_CHALLENGE_TEXT_BYTES
        && (CHALLENGE_TITLE_REGEX.is_match(title.trim())
            || VENDOR_TEXT_REGEX.is_match(text)
            || (is_blocking_status && CHALLENGE_TEXT_REGEX.is_match(text)))
}
