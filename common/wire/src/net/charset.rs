//! Detects the character encoding of a response body.

use std::sync::LazyLock;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;

/// The charset in a `<meta>` tag or an XML declaration.
static CHARSET_DECLARATION_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)(?:<meta\s[^>]*?charset|\A\s*<\?xml\s[^>]*?encoding)\s*=\s*["']?\s*([\w.:-]+)"#)
        .expect("the pattern is valid")
});

/// Uses, in order: the byte order mark, `header_encoding`, the declaration in the markup, and statistical detection.
/// `bytes` may be a prefix of the body that ends inside a character.
pub fn detect_encoding(
    bytes: &[u8],
    header_encoding: Option<&'static Encoding>,
    is_markup: bool,
) -> &'static Encoding {
    let find_declared_encoding = || {
        let captures = CHARSET_DECLARATION_REGEX.captures(bytes).filter(|_| is_markup)?;
        // A declaration that was readable as ASCII cannot be in UTF-16, even if it declares UTF-16.
        Encoding::for_label(&captures[1]).map(Encoding::output_encoding)
    };
    let is_utf8 = || {
        str::from_utf8(bytes).map_or_else(
            |error| error.error_len().is_none() && !bytes[..error.valid_up_to()].is_ascii(),
            |_| true,
        )
    };
    Encoding::for_bom(bytes)
        .map(|(encoding, _)| encoding)
        .or(header_encoding)
        .or_else(find_declared_encoding)
        .or_else(|| is_utf8().then_some(UTF_8))
        .unwrap_or_else(|| {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(bytes, false);
            detector.guess(None, Utf8Detection::Allow)
        })
}
