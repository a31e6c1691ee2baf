//! An in-process gateway with an in-memory store, no node and no network.

use std::sync::Arc;

use axum::{Router, body::Body};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use porthole_wire::{AddressFilter, Job, JobError, JobEvent, settings::SettingsReader};
use serde_json::Value;
use tower_service::Service;

use super::{FixedClock, get_setting};
use crate::{
    auth::{Permission, Principal},
    context::{
        caller::Caller,
        gateway::Gateway,
        settings::{Settings, search::KeylessSearchPolicy, server::ServerSettings},
        state::AppState,
    },
    host::{
        BackgroundSpawner, HttpClient, HttpError, JobExecutor, ResponseFuture, SqliteStore, Store,
        StoreError, Transaction,
    },
    store::AccountId,
};

struct MemoryStore(SqliteStore);

impl Store for MemoryStore {
    fn run(&self, transaction: Transaction) -> BoxFuture<'static, Result<Value, StoreError>> {
        std::future::ready(self.0.run(transaction)).boxed()
    }
}

struct Offline;

impl HttpClient for Offline {
    fn send(&self, _: http::Request<bytes::Bytes>, _: AddressFilter) -> ResponseFuture {
        async { Err(HttpError::ConnectionFailed) }.boxed()
    }
}

impl JobExecutor for Offline {
    fn run_job(&self, _: Job) -> BoxStream<'static, JobEvent> {
        futures::stream::iter([JobEvent::Failed(JobError::NodeUnreachable)]).boxed()
    }
}

pub(crate) struct TestServer {
    router: Router,
    /// The owner, on the same store as `router`.
    pub(crate) caller: Caller,
}

impl TestServer {
    pub(crate) fn new() -> Self {
        let store = Arc::new(MemoryStore(SqliteStore::new(None)));
        let create_state = || {
            let mut reader = SettingsReader::new(&get_setting);
            let settings = Settings::read(&mut reader, KeylessSearchPolicy::Disabled);
            let gateway = Gateway::new(settings, Arc::new(Offline), Arc::new(Offline), Arc::new(FixedClock));
            AppState::new(gateway, ServerSettings::read(&mut reader).unwrap(), store.clone())
        };
        let owner = Principal { account: AccountId::owner(), scope: Permission::Act };
        let caller = Caller::new(&Arc::new(create_state()), owner, BackgroundSpawner(Arc::new(drop)), None);
        Self { router: crate::router(create_state()), caller }
    }

    /// Returns the status and the JSON body. `route` is a method and a path under `/api/v1`, such as `GET /runs`.
    pub(crate) async fn send_request(&self, route: &str, token: &str, body: &Value) -> (u16, Value) {
        let (method, path) = route.split_once(' ').unwrap();
        let request = http::Request::builder()
            .method(method)
            .uri(format!("http://localhost/api/v1{path}"))
            .header("authorization", format!("Bearer {token}"))
            .header("idempotency-key", "key")
            .extension(self.caller.spawner.clone())
            .body(Body::from(body.to_string()));
        let response = self.router.clone().call(request.unwrap()).await.unwrap();
        let status = response.status().as_u16();
        let bytes = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        (status, serde_json::from_slice(&bytes).unwrap())
    }
}
