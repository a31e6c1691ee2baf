//! The gateway's real router on a loopback socket in the test process, with SQLite files and no browser.
//!
//! This module implements the gateway's host traits, so that scenarios need none of its Rust types.

use std::{
    path::Path,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, UNIX_EPOCH},
};

use axum::{http, serve::ListenerExt};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream, stream::BoxStream};
use porthole_gateway::{
    AppState, Gateway, KeylessSearchPolicy, Keyring, ServerSettings,
    host::{
        BackgroundSpawner, Clock, HttpClient, HttpError, JobExecutor, ResponseFuture, SqliteStore, Store,
        StoreError, Transaction,
    },
};
use porthole_wire::{AddressFilter, Job, JobEvent, settings::SettingsReader};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{runtime::Runtime, task::JoinHandle};
use tokio_util::task::AbortOnDropHandle;

use crate::harness::{
    hosts::{EnvSettings, MASTER_KEY, TOKEN, merge_default_settings},
    mcp_client,
};

/// 2027-01-31 23:00 UTC.
const INITIAL_TIME_MS: i64 = 1_801_436_400_000;

/// Password hashing and SQLite block their thread. On a separate runtime they cannot delay the mock sites.
static GATEWAY_RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_all().build().unwrap()
});

fn get_system_time_ms() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis().try_into().unwrap()
}

fn read_keyring() -> Keyring {
    Keyring::read(&mut SettingsReader::new(&|_| Some(MASTER_KEY.to_owned()))).unwrap()
}

/// Returns a bearer token for the `/admin` routes of any host that has `MASTER_KEY`.
pub fn create_admin_token() -> String {
    read_keyring().sign_admin_token(get_system_time_ms())
}

pub(super) fn create_claim_link(origin: &str) -> String {
    read_keyring().build_claim_link(origin, get_system_time_ms())
}

/// If `settings` has two entries with the same name, the first applies.
pub(super) fn create_app_state<T: Clock + Store + HttpClient + JobExecutor + 'static>(
    services: &Arc<T>,
    settings: EnvSettings<'_>,
) -> AppState {
    let lookup =
        |name: &str| settings.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
    let gateway_settings =
        porthole_gateway::Settings::read(&mut SettingsReader::new(&lookup), KeylessSearchPolicy::Disabled);
    let gateway = Gateway::new(gateway_settings, services.clone(), services.clone(), services.clone());
    AppState::new(gateway, ServerSettings::read(&mut SettingsReader::new(&lookup)).unwrap(), services.clone())
}

/// Returns the listener and its origin.
pub(super) fn bind_loopback() -> (std::net::TcpListener, String) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    (listener, origin)
}

pub(super) fn spawn_server(listener: std::net::TcpListener, state: AppState) -> JoinHandle<()> {
    let spawner = BackgroundSpawner(Arc::new(|task| drop(GATEWAY_RUNTIME.spawn(task))));
    let router = porthole_gateway::router(state).layer(axum::Extension(spawner));
    GATEWAY_RUNTIME.spawn(async {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).await.unwrap();
    })
}

/// Serves a gateway with its databases under `home`. Returns the server's task and its origin.
pub(super) fn start_server(home: &Path, settings: EnvSettings<'_>) -> (AbortOnDropHandle<()>, String) {
    let (listener, origin) = bind_loopback();
    let database_directory = home.join("data/databases");
    std::fs::create_dir_all(&database_directory).unwrap();
    let services = LoopbackServices {
        store: SqliteStore::new(Some(database_directory)),
        client: mcp_client::create_http_client(),
    };
    let settings: Vec<_> =
        merge_default_settings(settings).into_iter().chain([("PORTHOLE_PUBLIC_URL", &*origin)]).collect();
    let server = spawn_server(listener, create_app_state(&Arc::new(services), &settings));
    (AbortOnDropHandle::new(server), origin)
}

/// The system clock, SQLite files, HTTP to loopback addresses, and a scripted node.
struct LoopbackServices {
    store: SqliteStore,
    client: reqwest::Client,
}

fn is_loopback(url: &url::Url) -> bool {
    matches!(url.host_str(), Some("127.0.0.1" | "localhost"))
}

impl Clock for LoopbackServices {
    fn now_ms(&self) -> i64 {
        get_system_time_ms()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        tokio::time::sleep(duration).boxed()
    }
}

impl Store for LoopbackServices {
    fn run(&self, transaction: Transaction) -> BoxFuture<'static, Result<Value, StoreError>> {
        let result = self.store.run(transaction);
        // The yield lets concurrent requests interleave between transactions, as they do on the real hosts.
        tokio::task::yield_now().map(|()| result).boxed()
    }
}

impl HttpClient for LoopbackServices {
    fn send(&self, request: http::Request<Bytes>, address_filter: AddressFilter) -> ResponseFuture {
        let client = self.client.clone();
        async move {
            let request = reqwest::Request::try_from(request).or(Err(HttpError::ConnectionFailed))?;
            if address_filter != AddressFilter::AnyAddress || !is_loopback(request.url()) {
                return Err(HttpError::NotPublic);
            }
            let response = client.execute(request).await.or(Err(HttpError::ConnectionFailed))?;
            let (head, body) = http::Response::from(response).into_parts();
            let body =
                axum::body::Body::new(body).into_data_stream().map_err(|_| HttpError::ConnectionFailed);
            Ok(http::Response::from_parts(head, body.boxed()))
        }
        .boxed()
    }
}

fn parse_event(event: Value) -> JobEvent {
    serde_json::from_value(event).unwrap()
}

/// Executes a `read` job with one GET request: the page's text is the response body without its doctype. It extracts no
/// links, and has no egress proxy and no timeout, so a scenario that tests those needs a real node.
impl JobExecutor for LoopbackServices {
    fn run_job(&self, job: Job) -> BoxStream<'static, JobEvent> {
        let (client, task) = (self.client.clone(), json!(job)["task"].take());
        let url = task["read"]["url"].as_str().and_then(|url| url.parse().ok()).filter(is_loopback);
        let url = url.unwrap_or_else(|| panic!("the scripted node only reads loopback URLs: {task}"));
        let result = async move {
            let Ok(response) = client.get(url.clone()).send().await else {
                let authority = json!({ "host": { "Ipv4": "127.0.0.1" }, "port": url.port() });
                return json!({ "failed": { "connection_refused": authority } });
            };
            let (status, body) = (response.status().as_u16(), response.text().await.unwrap());
            let text = if task["read"]["format"] == "text" {
                body.trim_start_matches("<!doctype html>")
            } else {
                ""
            };
            let length = text.chars().count();
            let part = json!({ "text": text, "start": 0, "end": length, "total": length, "fingerprint": 0 });
            json!({ "done": { "page": {
                "url": url.as_str(), "title": "", "status": status, "media_type": "text/html", "filename": "",
                "body": { "part": [part, { "headings": [], "total": 0 }] }, "notes": [],
            } } })
        };
        stream::iter([json!({ "progress": "opening" })]).chain(result.into_stream()).map(parse_event).boxed()
    }
}

/// Storage that several gateways share, a clock that the test advances, and no network.
pub struct FakeHost {
    now_ms: AtomicI64,
    store: SqliteStore,
    transaction_count: AtomicUsize,
    pub directory: TempDir,
}

impl Clock for FakeHost {
    fn now_ms(&self) -> i64 {
        self.now_ms.fetch_add(1, Relaxed)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        tokio::time::sleep(duration).boxed()
    }
}

impl Store for FakeHost {
    fn run(&self, transaction: Transaction) -> BoxFuture<'static, Result<Value, StoreError>> {
        self.transaction_count.fetch_add(1, Relaxed);
        std::future::ready(self.store.run(transaction)).boxed()
    }
}

/// Every request gets a 404.
impl HttpClient for FakeHost {
    fn send(&self, _: http::Request<Bytes>, _: AddressFilter) -> ResponseFuture {
        let response = http::Response::builder().status(404).body(stream::empty().boxed());
        std::future::ready(response.or(Err(HttpError::ConnectionFailed))).boxed()
    }
}

/// Reports the `opening` stage, and never completes the job.
impl JobExecutor for FakeHost {
    fn run_job(&self, _: Job) -> BoxStream<'static, JobEvent> {
        stream::iter([parse_event(json!({ "progress": "opening" }))]).chain(stream::pending()).boxed()
    }
}

impl FakeHost {
    pub fn new() -> Arc<Self> {
        let directory = TempDir::new().unwrap();
        Arc::new(Self {
            now_ms: INITIAL_TIME_MS.into(),
            store: SqliteStore::new(Some(directory.path().to_owned())),
            transaction_count: 0.into(),
            directory,
        })
    }

    pub fn advance_clock(&self, seconds: i64) {
        self.now_ms.fetch_add(seconds * 1000, Relaxed);
    }

    pub fn transaction_count(&self) -> usize {
        self.transaction_count.load(Relaxed)
    }

    /// Starts one more gateway on the same storage, like another isolate. Returns its origin, and any claim link.
    pub async fn start_gateway(self: &Arc<Self>, settings: EnvSettings<'_>) -> (String, Option<String>) {
        let defaults = [
            ("PORTHOLE_TOKEN", TOKEN),
            ("PORTHOLE_MASTER_KEY", MASTER_KEY),
            ("PORTHOLE_PUBLIC_URL", "http://gateway.example"),
        ];
        let (state, (listener, origin)) =
            (create_app_state(self, &[settings, &defaults].concat()), bind_loopback());
        let claim_link = state.get_claim_link(&origin).await.unwrap();
        spawn_server(listener, state);
        (origin, claim_link)
    }
}
