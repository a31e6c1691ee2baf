//! Describes a request for the person who decides on it.

use std::fmt::Write;

use porthole_wire::{Redactor, limits};

use super::{
    request::{GatedRequest, RequestField},
    write_words,
};

const MAX_URL_CHARS: usize = 300;
const MAX_NAME_CHARS: usize = 60;
/// The limits on each value that are tried, until all fields fit in one line.
const VALUE_CHAR_LIMITS: [usize; 3] = [200, 60, 20];

/// At most `max_chars` characters of `text`. The end is kept too, because that is where text is appended.
pub(super) fn truncate_middle(text: &str, max_chars: usize) -> String {
    let char_count = text.chars().count();
    if char_count <= max_chars {
        return text.to_owned();
    }
    let (head, tail_count) = (text.chars().take(max_chars * 2 / 3), max_chars / 3);
    head.chain(['…']).chain(text.chars().skip(char_count - tail_count)).collect()
}

fn format_field(RequestField { name, value }: &RequestField, max_value_chars: usize) -> String {
    let truncated = truncate_middle(value, max_value_chars);
    let is_plain = !value.is_empty()
        && !value.contains(|c: char| c.is_whitespace() || c.is_control() || ",\"".contains(c));
    let mut text =
        if name.is_empty() { String::new() } else { format!("{}=", truncate_middle(name, MAX_NAME_CHARS)) };
    text += &if is_plain { truncated.clone() } else { serde_json::json!(truncated).to_string() };
    if truncated != *value {
        write!(text, " ({} characters)", value.chars().count()).ok();
    }
    text
}

/// The method and the URL without its query.
pub(super) fn describe_endpoint(request: &GatedRequest, redactor: &Redactor) -> String {
    format!("{} {}", request.method, truncate_middle(&redactor.redact(request.endpoint()), MAX_URL_CHARS))
}

/// The method, the URL and the decoded fields. Secrets are masked first, because a shortened one would not be found.
pub(super) fn describe_request(request: &GatedRequest, redactor: &Redactor) -> String {
    let mut text = format!(
        "{} {}",
        request.method,
        truncate_middle(&redactor.redact(request.url.as_str()), MAX_URL_CHARS)
    );
    if request.body.is_none() {
        text += ", with a body that is not all text";
    }
    let fields = request.redact_fields(redactor);
    let capacity = limits::MAX_HELD_ITEM_CHARS - text.len().min(2_000) - 100;
    let count_chars =
        |formatted: &[String]| formatted.iter().map(|field| field.chars().count() + 2).sum::<usize>();
    let mut formatted = Vec::new();
    for max_value_chars in VALUE_CHAR_LIMITS {
        formatted = fields.iter().map(|field| format_field(field, max_value_chars)).collect();
        if count_chars(&formatted) <= capacity {
            break;
        }
    }
    // The button that selects the operation is usually first or last, so fields are left out of the middle.
    while count_chars(&formatted) > capacity {
        formatted.remove(formatted.len() / 2);
    }
    if formatted.len() < fields.len() {
        formatted.insert(formatted.len() / 2, format!("({} more fields)", fields.len() - formatted.len()));
    }
    if formatted.is_empty() { text } else { format!("{text} with {}", formatted.join(", ")) }
}

/// The entry of `PORTHOLE_ALLOW_REQUESTS` that matches the request. It names the operation of a shared endpoint.
pub(super) fn suggest_pattern(request: &GatedRequest, redactor: &Redactor) -> String {
    let operations =
        write_words::list_operations(request).filter(|(_, value)| value.len() <= MAX_NAME_CHARS).take(3);
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(operations).finish();
    // A comma separates the setting's entries, and a masked or shortened part could not match.
    let mut endpoint = redactor.replace_secrets(request.endpoint(), |_| "*".to_owned()).replace(',', "*");
    if endpoint.len() > MAX_URL_CHARS {
        endpoint.replace_range(endpoint.floor_char_boundary(MAX_URL_CHARS).., "*");
    }
    let separator = if query.is_empty() { "" } else { "?" };
    format!(
        "{} {endpoint}{separator}{}",
        request.method,
        redactor.replace_secrets(&query, |_| "*".to_owned())
    )
}

#[cfg(test)]
mod tests {
    use porthole_wire::RequestPattern;
    use proptest::prelude::*;

    use super::*;
    use crate::runs::approval::request::RequestKind;

    fn build_post(path: &str, body: &str) -> GatedRequest {
        let url = format!("https://a.example/{path}").parse().unwrap();
        GatedRequest::new("POST", url, RequestKind::Data, body.into(), "application/x-www-form-urlencoded")
    }

    #[test]
    fn the_last_field_is_shown_however_many_come_before_it() {
        let many_fields =
            (0..900).fold(String::new(), |body, index| body + &format!("option_{index}={}&", "x".repeat(90)));
        let text =
            describe_request(&build_post("edit", &(many_fields + "do%5Bsave%5D=")), &Redactor::default());
        assert!(
            text.starts_with("POST https://a.example/edit with option_0=xxx")
                && text.ends_with("do[save]=\"\"")
        );
        assert!(text.contains(" more fields)") && text.contains("(90 characters)"));
        assert!(text.chars().count() <= limits::MAX_HELD_ITEM_CHARS);
    }

    #[test]
    fn a_secret_is_masked_although_decoding_would_alter_it() {
        let mut redactor = Redactor::default();
        for (name, value) in [("password", "Tr0ub+4&dor"), ("username", "admin")] {
            assert!(redactor.add_secret(&porthole_wire::SiteSecret {
                name: name.into(),
                value: value.into(),
                origin: String::new()
            }));
        }
        let request = build_post("admin/ping", "p=Tr0ub+4&dor");
        assert_eq!(
            describe_request(&request, &redactor),
            "POST https://a.example/[secret:username]/ping with p=[secret:password]"
        );
        assert_eq!(suggest_pattern(&request, &redactor), "POST https://a.example/*/ping");
    }

    proptest! {
        #[test]
        fn the_suggested_pattern_matches_its_request(path in "[ -\"$->@-~ä]{0,400}", action in "[a-z_ ,.-]{1,12}") {
            let request = build_post(&path, &format!("id=7&action={action}"));
            let pattern = suggest_pattern(&request, &Redactor::default());
            prop_assert!(!pattern.contains(','));
            let pattern: RequestPattern = pattern.parse().unwrap();
            prop_assert!(pattern.matches("POST", &request.url, &[("id", "7"), ("action", &action)]));
            prop_assert!(!pattern.matches("POST", &request.url, &[("id", "7"), ("action", "DELETE")]));
        }
    }
}
