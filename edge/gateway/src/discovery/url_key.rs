//! URL normalization, for detecting URLs of the same page.

use url::{Position, Url};

pub(crate) fn get_bare_host(url: &Url) -> &str {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    host.trim_prefix("www.")
}

/// Returns the fragment if it is a client-side route, which starts with `/` or `!`.
pub(crate) fn get_hash_route(url: &Url) -> Option<&str> {
    url.fragment().filter(|fragment| fragment.starts_with(['/', '!']))
}

/// Builds a key that ignores the scheme, a `www.` prefix, a trailing slash and the file name `index.html`.
pub(crate) fn build_page_key(url: &Url) -> String {
    let (port, query) =
        (&url[Position::AfterHost..Position::AfterPort], &url[Position::AfterPath..Position::AfterQuery]);
    [
        get_bare_host(url),
        port,
        url.path().trim_suffix("/index.html").trim_end_matches('/'),
        query,
        "#",
        get_hash_route(url).unwrap_or_default(),
    ]
    .concat()
}

/// Returns the file extension in lower case.
pub(crate) fn get_extension(url: &Url) -> String {
    url.path().rsplit_once('.').map_or_default(|(_, extension)| extension.to_ascii_lowercase())
}
