//! The HTTP router. Layers run in this order: the `Host` check; `Origin` and CORS for API routes, or the cross-site
//! check for pages; the method; the credential.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    middleware::{from_fn, from_fn_with_state},
    routing::{get, post},
};
use http::{Method, StatusCode, header};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::{
    admin, connect, mcp::streamable_http, middleware, oauth, response::build_json_response, rest, ui,
};
use crate::context::{paths::CONNECTOR_PATH, state::AppState};

/// Each request must have a `BackgroundSpawner` extension.
pub fn router(state: AppState) -> Router {
    let state = Arc::new(state);
    // Mirroring is safe: `require_known_origin` has already rejected other origins, and these routes ignore cookies.
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::WWW_AUTHENTICATE])
        .max_age(Duration::from_hours(2));
    let api_routes = ["/mcp", CONNECTOR_PATH, "/mcp/{scope}", "/api/v1/sites/{host}/mcp"]
        .into_iter()
        .flat_map(|path| [path.to_owned(), format!("{path}/")])
        .fold(oauth::router(), |router, path| router.route(&path, post(streamable_http::handle_request)))
        .merge(rest::router())
        .merge(connect::router())
        .layer(cors)
        .layer(from_fn_with_state(Arc::clone(&state), middleware::require_known_origin));
    ui::build_router()
        .layer(from_fn(middleware::reject_cross_site_forms))
        .merge(api_routes)
        .merge(admin::router())
        .layer(from_fn_with_state(Arc::clone(&state), middleware::require_known_host))
        .route(
            "/healthz",
            get(|| async { build_json_response(StatusCode::OK, r#"{"status":"ok"}"#.to_owned()) }),
        )
        .with_state(state)
}
