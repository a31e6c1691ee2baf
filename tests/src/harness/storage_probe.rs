//! In-process gateways on one store, which log their storage commands and jobs, and whose commands a test can block.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::http;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream, stream::BoxStream};
use porthole_gateway::host::{
    Clock, HttpClient, HttpError, JobExecutor, ResponseFuture, SqliteStore, Store, StoreError, Transaction,
};
use porthole_wire::{AddressFilter, Job, JobEvent};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    hosts::{EnvSettings, MASTER_KEY, TOKEN},
    in_process::{bind_loopback, create_app_state, spawn_server},
};

/// The log entry of a job. Every other entry is the name of a storage command.
pub const JOB_ENTRY: &str = "job";

pub struct StorageProbe {
    now_ms: AtomicI64,
    store: Arc<SqliteStore>,
    log: Arc<Mutex<Vec<String>>>,
    blocked_commands: watch::Sender<&'static [&'static str]>,
}

impl StorageProbe {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            now_ms: 1_800_000_000_000.into(),
            store: SqliteStore::new(None).into(),
            log: Arc::default(),
            blocked_commands: watch::Sender::new(&[]),
        })
    }

    /// Starts one more gateway, like another isolate. Returns its origin, and any claim link.
    pub async fn start_gateway(self: &Arc<Self>, settings: EnvSettings<'_>) -> (String, Option<String>) {
        let (listener, origin) = bind_loopback();
        let defaults = [
            ("PORTHOLE_TOKEN", TOKEN),
            ("PORTHOLE_MASTER_KEY", MASTER_KEY),
            ("PORTHOLE_PUBLIC_URL", &origin),
        ];
        let state = create_app_state(self, &[settings, &defaults].concat());
        let claim_link = state.get_claim_link(&origin).await.unwrap();
        spawn_server(listener, state);
        (origin, claim_link)
    }

    pub fn advance_clock(&self, seconds: i64) {
        self.now_ms.fetch_add(seconds * 1000, Relaxed);
    }

    /// Delays the commands in `names` until the next call of this function.
    pub fn block_commands(&self, names: &'static [&'static str]) {
        self.blocked_commands.send_replace(names);
    }

    /// Returns the jobs that started and the commands that were applied since the previous call.
    pub fn take_log(&self) -> Vec<String> {
        std::mem::take(&mut self.log.lock().unwrap())
    }

    pub fn has_logged(&self, entry: &str) -> bool {
        self.log.lock().unwrap().iter().any(|logged| logged == entry)
    }
}

impl Clock for StorageProbe {
    fn now_ms(&self) -> i64 {
        self.now_ms.fetch_add(1, Relaxed)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        tokio::time::sleep(duration).boxed()
    }
}

impl Store for StorageProbe {
    fn run(&self, transaction: Transaction) -> BoxFuture<'static, Result<Value, StoreError>> {
        let name = json!(transaction)["name"].as_str().unwrap().to_owned();
        let (store, log) = (Arc::clone(&self.store), Arc::clone(&self.log));
        let mut blocked_commands = self.blocked_commands.subscribe();
        async move {
            blocked_commands.wait_for(|names| !names.contains(&&*name)).await.unwrap();
            let result = store.run(transaction);
            log.lock().unwrap().push(name);
            result
        }
        .boxed()
    }
}

impl HttpClient for StorageProbe {
    fn send(&self, _: http::Request<Bytes>, _: AddressFilter) -> ResponseFuture {
        std::future::ready(Err(HttpError::ConnectionFailed)).boxed()
    }
}

/// Returns an empty page, or crashes if the URL's path is `/crash`.
impl JobExecutor for StorageProbe {
    fn run_job(&self, job: Job) -> BoxStream<'static, JobEvent> {
        self.log.lock().unwrap().push(JOB_ENTRY.to_owned());
        let url = job.kind.get_page_url().unwrap().as_url();
        let part = json!({ "text": "", "start": 0, "end": 0, "total": 0, "fingerprint": 0 });
        let event = if url.path() == "/crash" {
            json!({ "failed": "crashed" })
        } else {
            json!({ "done": { "page": {
                "url": url.as_str(), "title": "", "status": 200, "media_type": "text/html", "filename": "",
                "body": { "part": [part, { "headings": [], "total": 0 }] }, "notes": [],
            } } })
        };
        stream::iter([serde_json::from_value(event).unwrap()]).boxed()
    }
}
