//! Resolves an OAuth client from its registration, or from the metadata document whose URL is its id.

use std::time::Duration;

use porthole_wire::{Authority, UntrustedText, is_loopback};
use serde_json::Value;
use url::Url;

use crate::{
    context::{fetch, state::AppState},
    store::{
        DAY_MS, MINUTE_MS, StoreError,
        directory::oauth_clients::{FindClient, SaveClient, StoredOAuthClient},
    },
};

const MAX_DOCUMENT_BYTES: usize = 16 << 10;
/// Claude times out the whole request after 10 s.
const DOCUMENT_FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REDIRECT_URIS: usize = 10;
const MAX_URI_BYTES: usize = 1_024;

/// The id, name and redirect URIs of clients whose metadata hosts sometimes block data centre IP addresses.
const FALLBACK_CLIENTS: [(&str, &str, &str); 5] = [
    (
        "https://claude.ai/oauth/mcp-oauth-client-metadata",
        "Claude",
        "https://claude.ai/api/mcp/auth_callback",
    ),
    (
        "https://claude.ai/oauth/claude-code-client-metadata",
        "Claude Code",
        "http://localhost/callback http://127.0.0.1/callback",
    ),
    (
        "https://chatgpt.com/oauth/client.json",
        "ChatGPT",
        "https://chatgpt.com/connector_platform_oauth_redirect",
    ),
    (
        "https://chatgpt.com/oauth/codex/client.json",
        "Codex",
        "http://localhost/callback http://127.0.0.1/callback",
    ),
    (
        "https://vscode.dev/oauth/client-metadata.json",
        "Visual Studio Code",
        "http://127.0.0.1:33418/ https://vscode.dev/redirect",
    ),
];

/// Schemes that a browser handles itself. Any other non-HTTP scheme opens an app, as `cursor:` does.
const BROWSER_SCHEMES: [&str; 14] = [
    "about",
    "blob",
    "chrome",
    "data",
    "file",
    "filesystem",
    "ftp",
    "intent",
    "javascript",
    "mailto",
    "vbscript",
    "view-source",
    "ws",
    "wss",
];

fn is_loopback_http(url: &Url) -> bool {
    url.scheme() == "http" && url.host().is_some_and(|host| is_loopback(&host))
}

/// Whether `redirect` targets the user's machine, where any program can claim the port or scheme.
pub(crate) fn is_local_redirect(redirect: &Url) -> bool {
    redirect.scheme() != "https" || redirect.host().is_some_and(|host| is_loopback(&host))
}

fn is_safe_redirect(raw_uri: &str) -> bool {
    let is_safe = |url: Url| {
        let has_safe_scheme =
            is_loopback_http(&url) || (url.scheme() != "http" && !BROWSER_SCHEMES.contains(&url.scheme()));
        has_safe_scheme && url.fragment().is_none() && url.username().is_empty() && url.password().is_none()
    };
    raw_uri.len() <= MAX_URI_BYTES
        && raw_uri.bytes().all(|byte| byte.is_ascii_graphic())
        && Url::parse(raw_uri).is_ok_and(is_safe)
}

impl StoredOAuthClient {
    /// Parses a registration or a metadata document. Returns `None` unless it has `redirect_uris` and all are safe.
    pub(super) fn from_metadata(id: String, metadata: &Value) -> Option<Self> {
        let uris = metadata["redirect_uris"]
            .as_array()
            .filter(|uris| (1..=MAX_REDIRECT_URIS).contains(&uris.len()))?;
        let uris = uris
            .iter()
            .map(|uri| uri.as_str().filter(|uri| is_safe_redirect(uri)))
            .collect::<Option<Vec<_>>>()?;
        // Bidirectional and zero-width characters could be used to spoof `client_name`.
        let is_invisible_char = |c: char| {
            c.is_control()
                || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        let name = UntrustedText::from_single_line(
            &metadata["client_name"].as_str().unwrap_or_default().replace(is_invisible_char, " "),
            80,
        );
        let name = if name.is_empty() { "An unnamed app" } else { name.as_untrusted_str() };
        Some(Self {
            id,
            name: name.to_owned(),
            redirect_uris: uris.join(" "),
            secret_hash: None,
            cache_expires_at: 0,
        })
    }

    /// Returns `requested` if it is registered, or the only registered URI if `requested` is `None`. Loopback ports are
    /// not compared, because native apps use ephemeral ports.
    pub(super) fn resolve_redirect_uri<'a>(&'a self, requested: Option<&'a str>) -> Option<&'a str> {
        let without_port = |raw_uri: &str| {
            let mut url = Url::parse(raw_uri).ok().filter(is_loopback_http)?;
            url.set_port(None).ok().map(|()| url)
        };
        let requested = requested
            .or((!self.redirect_uris.contains(' ')).then_some(&self.redirect_uris))
            .filter(|requested| is_safe_redirect(requested))?;
        let is_same = |registered: &str| {
            registered == requested
                || without_port(registered)
                    .is_some_and(|registered| Some(registered) == without_port(requested))
        };
        self.redirect_uris.split(' ').any(is_same).then_some(requested)
    }
}

/// Parses an `id` that is a metadata document URL. Plain HTTP is allowed on loopback, subject to the network policy.
pub(super) fn parse_document_url(id: &str) -> Option<Url> {
    let url = Url::parse(id).ok().filter(|url| url.scheme() == "https" || is_loopback_http(url))?;
    (url.as_str() == id && url.path() != "/" && is_safe_redirect(id)).then_some(url)
}

pub(super) async fn find_client(state: &AppState, id: &str) -> Result<Option<StoredOAuthClient>, StoreError> {
    if id.len() > MAX_URI_BYTES {
        return Ok(None);
    }
    let stored = state.stores.run_on_directory(FindClient { id: id.to_owned() }).await?;
    let is_stale = stored.as_ref().is_none_or(|client| client.cache_expires_at <= state.now_ms());
    let Some(url) = parse_document_url(id).filter(|_| is_stale) else { return Ok(stored) };
    if let Some(Some((text, ttl_ms))) =
        state.stores.clock.timeout(DOCUMENT_FETCH_TIMEOUT, fetch_document(state, url)).await
        && let Ok(document) = serde_json::from_str::<Value>(&text)
    {
        // A fetched document supersedes the stored copy, even if it is invalid.
        let Some(client) = parse_client_document(id, &document) else { return Ok(None) };
        let client = StoredOAuthClient { cache_expires_at: state.now_ms() + ttl_ms, ..client };
        state.stores.run_on_directory(SaveClient { client: client.clone() }).await?;
        return Ok(Some(client));
    }
    let fallback = FALLBACK_CLIENTS.iter().find(|(fallback, ..)| *fallback == id).map(|&(_, name, uris)| {
        StoredOAuthClient {
            id: id.to_owned(),
            name: name.to_owned(),
            redirect_uris: uris.to_owned(),
            secret_hash: None,
            cache_expires_at: 0,
        }
    });
    Ok(stored.or(fallback))
}

/// Such a client has no secret, so it must support the `none` method. ChatGPT declares that only in
/// `token_endpoint_auth_methods_supported`.
fn parse_client_document(id: &str, document: &Value) -> Option<StoredOAuthClient> {
    let can_be_public = document["token_endpoint_auth_method"].as_str().is_none_or(|method| method == "none")
        || document["token_endpoint_auth_methods_supported"]
            .as_array()
            .is_some_and(|methods| methods.contains(&"none".into()));
    StoredOAuthClient::from_metadata(id.to_owned(), document)
        .filter(|_| document["client_id"] == id && can_be_public)
}

/// Returns the document and its cache TTL in milliseconds. Anyone can trigger this fetch, so the network policy of
/// non-owner accounts applies.
async fn fetch_document(state: &AppState, url: Url) -> Option<(String, i64)> {
    let backends = state.gateway.backends.with_host_access(state.settings.shares_hosts);
    let address_filter = backends.network_policy.check_host(&Authority::from_url(&url)?).ok()?;
    let request =
        http::Request::builder().header("accept", "application/json").body(bytes::Bytes::new()).ok()?;
    let mut response = fetch::send_request(&backends, url, request, address_filter)
        .await
        .ok()
        .filter(|response| response.get_status() == 200)?;
    let cache_control = response.get_header("cache-control").unwrap_or_default().to_ascii_lowercase();
    let max_age = cache_control
        .split(',')
        .find_map(|directive| directive.trim().strip_prefix("max-age=")?.parse::<u32>().ok());
    let ttl_ms = if cache_control.contains("no-") {
        0
    } else {
        max_age.map_or(60 * MINUTE_MS, |seconds| i64::from(seconds) * 1000)
    };
    let (text, is_complete) = response.read_text(MAX_DOCUMENT_BYTES, false).await;
    (is_complete && text.len() <= MAX_DOCUMENT_BYTES).then_some((text, ttl_ms.min(7 * DAY_MS)))
}
