//! Session cookies for the web UI. MCP and the token endpoint never accept them.

use axum::response::AppendHeaders;
use cookie::{Cookie, SameSite, time::Duration};
use http::{HeaderMap, HeaderName, header};

use crate::{
    auth::random,
    context::state::{AppState, Origin},
    store::{
        AccountId, StoreError,
        account::overrides::{CheckSession, EndSession, SESSION_TTL_DAYS, StartSession},
    },
};

const SESSION_COOKIE: &str = "porthole_session";

/// Cookies ignore ports, so over plain HTTP a cookie with path `/` would also be sent to an app's loopback callback.
const HTTP_COOKIE_PATHS: [&str; 5] = ["/dashboard", "/oauth/authorize", "/oidc", "/sign-in", "/sign-out"];

pub(crate) type SetCookie = AppendHeaders<Vec<(HeaderName, String)>>;

/// Over https, the `__Host-` prefix prevents a sibling subdomain from setting the cookie.
fn build_cookie_name(origin: &Origin, name: &str) -> String {
    format!("{}{name}", if origin.is_secure() { "__Host-" } else { "" })
}

/// Uses `SameSite=Lax`, because users navigate to the consent page from their assistant's site.
pub(crate) fn set_cookie(origin: &Origin, name: &str, value: &str, max_age_seconds: i64) -> SetCookie {
    let cookie =
        Cookie::build((build_cookie_name(origin, name), value)).http_only(true).same_site(SameSite::Lax);
    let cookie = cookie.secure(origin.is_secure()).max_age(Duration::seconds(max_age_seconds));
    let paths: &[&str] = if origin.is_secure() { &["/"] } else { &HTTP_COOKIE_PATHS };
    AppendHeaders(
        paths.iter().map(|path| (header::SET_COOKIE, cookie.clone().path(*path).to_string())).collect(),
    )
}

pub(crate) fn get_cookie(origin: &Origin, headers: &HeaderMap, name: &str) -> Option<String> {
    let lines =
        headers.get_all(header::COOKIE).into_iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
    let name = build_cookie_name(origin, name);
    lines
        .flat_map(Cookie::split_parse)
        .flatten()
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().to_owned())
}

fn parse_session_cookie(origin: &Origin, headers: &HeaderMap) -> Option<(AccountId, String)> {
    let secret = get_cookie(origin, headers, SESSION_COOKIE)?;
    Some((random::parse_account_id(&secret)?, random::hash_secret(&secret)))
}

/// `None` if the account is disabled.
pub(crate) async fn start_session(
    state: &AppState,
    origin: &Origin,
    account: &AccountId,
    ends_others: bool,
) -> Result<Option<SetCookie>, StoreError> {
    let secret = random::generate_account_token(account);
    let is_started = state
        .stores
        .run_on_account(
            account,
            StartSession { hash: random::hash_secret(&secret), revokes_other_sessions: ends_others },
        )
        .await?;
    Ok(is_started.then(|| set_cookie(origin, SESSION_COOKIE, &secret, SESSION_TTL_DAYS * 86_400)))
}

pub(crate) async fn get_session_account(
    state: &AppState,
    origin: &Origin,
    headers: &HeaderMap,
) -> Result<Option<AccountId>, StoreError> {
    let Some((account, hash)) = parse_session_cookie(origin, headers) else { return Ok(None) };
    Ok(state.stores.run_on_account(&account, CheckSession { hash }).await?.then_some(account))
}

pub(crate) async fn end_session(
    state: &AppState,
    origin: &Origin,
    headers: &HeaderMap,
) -> Result<SetCookie, StoreError> {
    if let Some((account, hash)) = parse_session_cookie(origin, headers) {
        state.stores.run_on_account(&account, EndSession { hash }).await?;
    }
    Ok(set_cookie(origin, SESSION_COOKIE, "", 0))
}
