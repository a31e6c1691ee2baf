//! Recognizes CSRF tokens and nonces in a URL. A site adds one to a GET only if that GET changes something.

use heck::ToSnakeCase;
use porthole_wire::list_contains;
use url::Url;

/// The parameter names of common frameworks that do not say `csrf` or `nonce`.
const CSRF_NAMES: &str =
    "authenticity_token __requestverificationtoken _token requesttoken form_token sectok sesskey form_key";
/// Words that mark a `token` parameter as a cursor or an API credential.
const UNRELATED_QUALIFIERS: &str =
    "page paging next prev previous continuation cursor sync access api id amz";
const MIN_GENERIC_TOKEN_CHARS: usize = 8;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum UrlToken {
    /// The parameter's name marks it as a CSRF token, or the page's forms contain the same value.
    Csrf,
    /// A value named like `token`, which may also be a credential for reading.
    Generic(String),
}

/// `page_tokens` are the tokens in the forms of the current page.
pub(super) fn find_token(url: &Url, page_tokens: &[String]) -> Option<UrlToken> {
    // OpenID Connect's nonce binds an ID token to a browser, and authorizes nothing.
    let is_openid_request = ["response_type", "client_id"]
        .into_iter()
        .all(|expected| url.query_pairs().any(|(name, _)| name == expected));
    let mut generic = None;
    for (name, value) in url.query_pairs().filter(|(_, value)| !value.is_empty()) {
        let (lowercase, snake_case) = (name.to_lowercase(), name.to_snake_case());
        let words = || snake_case.split('_');
        // `annonce` is French for a listing.
        let is_nonce = !is_openid_request && words().any(|word| word.ends_with("nonce") && word != "annonce");
        if is_nonce
            || lowercase.contains("csrf")
            || lowercase.contains("xsrf")
            || list_contains(CSRF_NAMES, &lowercase)
            || lowercase == "security"
                && value.bytes().all(|byte| byte.is_ascii_hexdigit())
                && value.len() >= MIN_GENERIC_TOKEN_CHARS
            || page_tokens.iter().any(|token| *token == name || *token == value)
        {
            return Some(UrlToken::Csrf);
        }
        let is_generic = lowercase.ends_with("token") || lowercase == "auth";
        if is_generic
            && value.len() >= MIN_GENERIC_TOKEN_CHARS
            && !words().any(|word| list_contains(UNRELATED_QUALIFIERS, word.trim_end_matches("token")))
        {
            generic = Some(UrlToken::Generic(value.into_owned()));
        }
    }
    generic
}
