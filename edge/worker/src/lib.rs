//! The gateway's Cloudflare host. Only this crate touches JavaScript values.

mod log;
mod message;
mod platform;
mod store;

use std::{cell::RefCell, sync::Arc};

use axum::{Router, response::IntoResponse};
use http::StatusCode;
use porthole_gateway::{
    AppState, FleetSettings, Gateway, KeylessSearchPolicy, RemoteNodes, ServerSettings, Settings,
    host::{BackgroundSpawner, Tunnel},
};
use porthole_wire::settings::{SettingsError, SettingsReader};
use tower_service::Service;
use tracing::level_filters::LevelFilter;
use worker::{Context, Env, console_error, event, js_sys, send::SendWrapper, wasm_bindgen::JsValue, web_sys};

use crate::{platform::WorkerPlatform, store::DurableObjectStore};

/// Cloudflare's time limit for `waitUntil`.
const WAIT_UNTIL_TIMEOUT_MS: i64 = 30_000;
/// Cloudflare's limit on the simultaneous open connections of one request.
const MAX_OPEN_CONNECTIONS: u32 = 6;

/// A router with the settings that it was built from. An isolate can outlive a change of its vars or
/// secrets, and a replaced token must stop working within a second.
struct CachedRouter {
    settings: Vec<(String, Option<String>)>,
    checked_at_ms: f64,
    router: Router,
}

thread_local! {
    static CACHED_ROUTER: RefCell<Option<CachedRouter>> = const { RefCell::new(None) };
}

#[event(fetch)]
async fn fetch(request: web_sys::Request, env: Env, context: Context) -> worker::Result<web_sys::Response> {
    let router = get_current_router(&env, &request);
    let (mut request, context) = (message::to_http_request(request)?, SendWrapper::new(context));
    request.extensions_mut().insert(BackgroundSpawner(Arc::new(move |future| context.wait_until(future))));
    let response = match router {
        Ok(mut router) => router.call(request).await?,
        Err(errors) => {
            console_error!("{errors}");
            let names = errors.setting_names().collect::<Vec<_>>().join(", ");
            let message =
                format!("Porthole is misconfigured. The Worker's log says what is wrong with {names}.\n");
            (StatusCode::INTERNAL_SERVER_ERROR, message).into_response()
        }
    };
    match response.extensions().get::<Tunnel>().cloned() {
        Some(Tunnel { remote_handshake: remote, .. }) => {
            match platform::upgrade_websocket(remote.map(|(request, _)| request)).await {
                Ok(upgraded) => Ok(upgraded),
                Err(status) => message::to_js_response(Tunnel::build_error_response(status)).await,
            }
        }
        None => message::to_js_response(response).await,
    }
}

fn get_current_router(env: &Env, request: &web_sys::Request) -> Result<Router, SettingsError> {
    CACHED_ROUTER.with_borrow_mut(|cached| {
        let now_ms = js_sys::Date::now();
        if let Some(entry) = cached.as_ref().filter(|entry| now_ms < entry.checked_at_ms + 1000.0) {
            return Ok(entry.router.clone());
        }
        let is_current = |entry: &CachedRouter| {
            entry.settings.iter().all(|(name, value)| read_setting(env, name) == *value)
        };
        let entry = cached.take().filter(is_current).map_or_else(|| build_router(env, request), Ok)?;
        Ok(cached.insert(CachedRouter { checked_at_ms: now_ms, ..entry }).router.clone())
    })
}

fn build_router(env: &Env, request: &web_sys::Request) -> Result<CachedRouter, SettingsError> {
    let accessed_settings = RefCell::new(Vec::new());
    let lookup = |name: &str| {
        let value = read_setting(env, name);
        accessed_settings.borrow_mut().push((name.to_owned(), value.clone()));
        value
    };
    let mut reader = SettingsReader::new(&lookup);
    let settings = Settings::read(&mut reader, KeylessSearchPolicy::Disabled);
    let server_settings = ServerSettings::read(&mut reader);
    reader.require::<String>("PORTHOLE_NODES", "the Worker has no browser of its own");
    let fleet = FleetSettings::read(&mut reader);
    log::init_logging(reader.parse("PORTHOLE_LOG").unwrap_or(LevelFilter::WARN));
    let (mut server_settings, mut fleet) = reader.finish(server_settings.zip(fleet))?;
    server_settings.background_timeout_ms = Some(WAIT_UNTIL_TIMEOUT_MS);
    server_settings.max_open_connections = Some(MAX_OPEN_CONNECTIONS);
    // An isolate runs in one data centre near its callers, so the continent of the request is the default region.
    let get_property = |object: &JsValue, name: &str| js_sys::Reflect::get(object, &name.into()).ok();
    fleet.region =
        fleet.region.or_else(|| get_property(&get_property(request, "cf")?, "continent")?.as_string());
    let platform = Arc::new(WorkerPlatform);
    let nodes = RemoteNodes::new(&fleet, &(platform.clone() as _), platform.clone());
    let gateway = Gateway::new(settings, Arc::new(nodes), platform.clone(), platform);
    let router = porthole_gateway::router(AppState::new(
        gateway,
        server_settings,
        Arc::new(DurableObjectStore(env.clone())),
    ));
    let mut settings = accessed_settings.into_inner();
    settings.sort_unstable();
    settings.dedup();
    Ok(CachedRouter { settings, checked_at_ms: 0.0, router })
}

/// Returns the setting `name` as a string. A var written as `false` or `8` in wrangler.toml arrives as a JSON value,
/// and is converted.
fn read_setting(env: &Env, name: &str) -> Option<String> {
    let value = js_sys::Reflect::get(env, &name.into())
        .ok()
        .filter(|value| !value.is_undefined() && !value.is_null())?;
    value.as_string().or_else(|| Some(js_sys::Array::of1(&value).join(",").into()))
}
