//! Interprets the status and headers of an HTTP response.

use encoding_rs::Encoding;
use mime::Mime;

/// Whether a client follows the `Location` header of a response with `status`.
pub fn is_redirect_status(status: u16) -> bool {
    matches!(status, 301..=303 | 307 | 308)
}

/// Returns the encoding that the `charset` parameter of `content_type` names, if it is a known one.
pub fn get_declared_encoding(content_type: &Mime) -> Option<&'static Encoding> {
    Encoding::for_label(content_type.get_param(mime::CHARSET)?.as_str().as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_five_statuses_redirect() {
        let statuses: Vec<_> = (100..600).filter(|status| is_redirect_status(*status)).collect();
        assert_eq!(statuses, [301, 302, 303, 307, 308]);
    }

    #[test]
    fn charset_parameter_is_case_insensitive_and_may_be_quoted() {
        let get_encoding = |header: &str| get_declared_encoding(&header.parse().unwrap());
        assert_eq!(get_encoding("text/html; CHARSET=\"Shift_JIS\""), Some(encoding_rs::SHIFT_JIS));
        assert_eq!(get_encoding("text/html; charset=unknown"), None);
        assert_eq!(get_encoding("text/html"), None);
    }
}
