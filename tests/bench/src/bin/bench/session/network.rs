//! The modelled network: one HTTP/1.1 server on port 80 of the namespace, for every site and tracker.

use std::{
    collections::HashMap,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    extract::{ConnectInfo, Request, connect_info::Connected},
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
    serve::IncomingStream,
};
use porthole_tests::fixtures::mock_site::MockResponse;
use tokio::{
    net::TcpListener,
    time::{Instant, sleep, sleep_until},
};
use tower_http::services::ServeDir;

use super::sites::Site;

const RESPONSE_DELAY: Duration = Duration::from_millis(40);
/// The time after `accept` at which a connection can carry its first request.
const HANDSHAKE_DELAY: Duration = Duration::from_millis(80);
const STATIC_CACHE_CONTROL: &str = "max-age=600";

pub(super) const WARM_UP_HOST: &str = "warm-up.test";
pub(super) const WARM_UP_TEXT: &str = "The browser has started.";

/// None is on Chromium's HSTS preload list, which would upgrade its requests to HTTPS.
pub(super) const TRACKER_HOSTS: [&str; 6] = [
    "www.googletagmanager.com",
    "securepubads.g.doubleclick.net",
    "c.amazon-adsystem.com",
    "sb.scorecardresearch.com",
    "static.chartbeat.com",
    "cdn.taboola.com",
];
/// The duration of each tracker's configuration request.
const TRACKER_CONFIG_DELAYS_MS: [u64; TRACKER_HOSTS.len()] = [300, 400, 500, 600, 700, 800];
const TRACKER_REPORT_INTERVAL_MS: u64 = 2000;

/// The URL contains the page's host name, as a vendor's contains a customer id, so sites share no cache entry.
fn render_script_loader(tracker_host: &str, path: &str) -> String {
    format!(
        "document.head.append(Object.assign(document.createElement('script'), \
        {{ src: '//{tracker_host}{path}?id=' + location.hostname }}));"
    )
}

pub(super) fn render_tracker_tags() -> String {
    TRACKER_HOSTS.map(|host| format!("<script>{}</script>", render_script_loader(host, "/tag.js"))).concat()
}

pub(super) fn list_host_names(sites: &[Site], round_count: usize) -> Vec<String> {
    let site_hosts = sites.iter().flat_map(|site| (0..round_count).map(|index| site.build_host_name(index)));
    TRACKER_HOSTS.into_iter().chain([WARM_UP_HOST]).map(str::to_owned).chain(site_hosts).collect()
}

async fn serve_tracker_request(tracker_index: usize, path: &str) -> Response {
    let host = TRACKER_HOSTS[tracker_index];
    let build_script =
        |source: String| MockResponse::from_script(source).header("cache-control", STATIC_CACHE_CONTROL);
    let response = match path {
        "/tag.js" => build_script(render_script_loader(host, "/library.js")),
        "/library.js" => build_script(format!(
            "fetch('//{host}/config').then(response => response.json());
            setInterval(() => navigator.sendBeacon('//{host}/collect'), {TRACKER_REPORT_INTERVAL_MS});"
        )),
        "/config" => {
            sleep(
                Duration::from_millis(TRACKER_CONFIG_DELAYS_MS[tracker_index]).saturating_sub(RESPONSE_DELAY),
            )
            .await;
            MockResponse::new("application/json", "{}").header("cache-control", "no-store")
        }
        _ => MockResponse::from_body("").status(204),
    };
    response.header("access-control-allow-origin", "*").into_response()
}

/// `ServeDir` sends the validators, and responds to conditional requests with 304.
async fn serve_site_request(mut files: ServeDir<ServeDir>, request: Request) -> Response {
    let is_document = Path::new(request.uri().path()).extension().is_none_or(|extension| extension == "html");
    let Ok(mut response) = files.try_call(request).await else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let cache_control = if is_document { "no-cache" } else { STATIC_CACHE_CONTROL };
    if !response.status().is_client_error() {
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static(cache_control));
    }
    response.into_response()
}

#[derive(Clone)]
struct Connection {
    handshake_end: Instant,
}

impl Connected<IncomingStream<'_, TcpListener>> for Connection {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        stream.io().set_nodelay(true).ok();
        Self { handshake_end: Instant::now() + HANDSHAKE_DELAY }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct RequestCounts {
    pub(super) site: usize,
    pub(super) tracker: usize,
}

#[derive(Default)]
struct ServerState {
    files_by_host: HashMap<String, ServeDir<ServeDir>>,
    site_request_count: AtomicUsize,
    tracker_request_count: AtomicUsize,
}

async fn serve_request(state: Arc<ServerState>, connection: Connection, request: Request) -> Response {
    let host = request.headers().get(header::HOST).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let host = host.trim_end_matches(":80");
    let tracker_index = TRACKER_HOSTS.iter().position(|&tracker_host| tracker_host == host);
    let (files, is_warm_up) = (state.files_by_host.get(host).cloned(), host == WARM_UP_HOST);
    let counter =
        if tracker_index.is_some() { &state.tracker_request_count } else { &state.site_request_count };
    counter.fetch_add(1, Ordering::Relaxed);
    // The response is built during the delay, so the server's own speed is not measured.
    let response_time = connection.handshake_end.max(Instant::now()) + RESPONSE_DELAY;
    let response = match (files, tracker_index) {
        (Some(files), _) => serve_site_request(files, request).await,
        (None, Some(tracker_index)) => {
            let path = request.uri().path().to_owned();
            sleep_until(response_time).await;
            serve_tracker_request(tracker_index, &path).await
        }
        _ if is_warm_up => MockResponse::from_html(format!("<p>{WARM_UP_TEXT}")).into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    };
    sleep_until(response_time).await;
    response
}

/// The server runs until the process exits.
pub(super) struct Network(Arc<ServerState>);

impl Network {
    pub(super) async fn start(sites: &[Site], round_count: usize) -> Self {
        let mut state = ServerState::default();
        for site in sites {
            let files = ServeDir::new(&site.overlay_directory).fallback(ServeDir::new(&site.root_directory));
            state
                .files_by_host
                .extend((0..round_count).map(|index| (site.build_host_name(index), files.clone())));
        }
        let state = Arc::new(state);
        let handler_state = Arc::clone(&state);
        let app = Router::new().fallback(
            move |ConnectInfo(connection): ConnectInfo<Connection>, request: Request| {
                serve_request(handler_state, connection, request)
            },
        );
        let listener = TcpListener::bind("127.0.0.1:80").await.unwrap();
        let service = app.into_make_service_with_connect_info::<Connection>();
        tokio::spawn(async { axum::serve(listener, service).await.unwrap() });
        Self(state)
    }

    /// Returns the number of requests since the previous call.
    pub(super) fn take_request_counts(&self) -> RequestCounts {
        RequestCounts {
            site: self.0.site_request_count.swap(0, Ordering::Relaxed),
            tracker: self.0.tracker_request_count.swap(0, Ordering::Relaxed),
        }
    }
}
