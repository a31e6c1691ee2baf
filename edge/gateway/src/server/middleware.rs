//! Checks of the `Host` and `Origin` headers, which prevent DNS rebinding and cross-site form posts.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use porthole_wire::is_loopback;
use url::Url;

use super::response::reject_request;
use crate::context::{
    settings::server::ServerSettings,
    state::{AppState, Origin},
};

fn get_header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

/// The port is not compared: proxies and containers change it, and DNS rebinding depends only on the host name.
fn is_server_host(settings: &ServerSettings, url: &Url) -> bool {
    url.host().is_some_and(|host| {
        is_loopback(&host) || settings.public_url.as_ref().and_then(Url::host) == Some(host)
    })
}

/// Also sets the request's `Origin` extension. Loopback has several names, and URLs must use the one that the client
/// sent.
pub(crate) async fn require_known_host(
    State(state): State<Arc<AppState>>,
    mut request: Request,
    next: Next,
) -> Response {
    let host = get_header(&request, "host").or(request.uri().authority().map(http::uri::Authority::as_str));
    let request_url = host.and_then(|host| Url::parse(&format!("http://{host}")).ok());
    let Some(request_url) = request_url.filter(|url| is_server_host(&state.settings, url)) else {
        let message =
            "This server does not accept that Host header. Its operator can set PORTHOLE_PUBLIC_URL to it.";
        return reject_request(StatusCode::FORBIDDEN, message);
    };
    let https_public_url = state.settings.public_url.as_ref().filter(|url| url.scheme() == "https");
    let origin_url = state.settings.get_external_url().or(https_public_url).unwrap_or(&request_url);
    request.extensions_mut().insert(Origin(origin_url.origin().ascii_serialization().into()));
    next.run(request).await
}

/// A hosted server accepts any https origin, because assistants send theirs and these routes ignore cookies.
pub(crate) async fn require_known_origin(
    State(state): State<Arc<AppState>>,
    request: Request,
    next: Next,
) -> Response {
    let settings = &state.settings;
    let is_allowed = |url: Url| {
        is_server_host(settings, &url)
            || settings.allowed_origins.contains(&url.origin())
            || (settings.is_hosted() && url.scheme() == "https")
    };
    if get_header(&request, "origin").is_some_and(|origin| !Url::parse(origin).is_ok_and(is_allowed)) {
        return reject_request(
            StatusCode::FORBIDDEN,
            "This server refuses that Origin. Its operator can add it to PORTHOLE_ALLOW_ORIGINS.",
        );
    }
    next.run(request).await
}

/// Browsers always send `Sec-Fetch-Site` or `Origin` with a form. A client that sends neither is not a browser, so it
/// has no user's cookie.
pub(crate) async fn reject_cross_site_forms(
    Extension(server_origin): Extension<Origin>,
    request: Request,
    next: Next,
) -> Response {
    let is_same_origin = match (get_header(&request, "sec-fetch-site"), get_header(&request, "origin")) {
        (Some(fetch_site), _) => matches!(fetch_site, "same-origin" | "none"),
        (None, origin) => origin.is_none_or(|origin| origin == server_origin.as_str()),
    };
    if request.method().is_safe() || is_same_origin {
        return next.run(request).await;
    }
    (StatusCode::FORBIDDEN, "This form was sent from another site, so nothing was done.\n").into_response()
}
