//! Fake implementations of the gateway's host traits.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream, stream::BoxStream};
use porthole_gateway::{
    CallEvent, Gateway, KeylessSearchPolicy, LocalClient, Settings, ToolReply, ToolSet,
    host::{
        BackgroundSpawner, Clock, HttpClient, HttpError, JobExecutor, ResponseFuture, Store, StoreError,
        Transaction,
    },
};
use porthole_wire::{AddressFilter, Job, JobError, JobEvent, JobStage, settings::SettingsReader};
use serde_json::Value;

pub(crate) struct TokioClock;

impl Clock for TokioClock {
    fn now_ms(&self) -> i64 {
        0
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        tokio::time::sleep(duration).boxed()
    }
}

/// The owner's database is empty, and every other database is unavailable.
pub(crate) struct EmptyStore;

impl Store for EmptyStore {
    fn run(&self, transaction: Transaction) -> BoxFuture<'static, Result<Value, StoreError>> {
        let is_available = transaction.database == "account-owner";
        async move { is_available.then_some(Value::Null).ok_or(StoreError("it is down".to_owned())) }.boxed()
    }
}

struct OfflineHttpClient;

impl HttpClient for OfflineHttpClient {
    fn send(&self, _: http::Request<bytes::Bytes>, _: AddressFilter) -> ResponseFuture {
        async { Err(HttpError::ConnectionFailed) }.boxed()
    }
}

/// Records each job, and fails it after one second.
#[derive(Default)]
pub(crate) struct FailingNode(pub(crate) Mutex<Vec<Job>>);

impl JobExecutor for FailingNode {
    fn run_job(&self, job: Job) -> BoxStream<'static, JobEvent> {
        self.0.lock().unwrap().push(job);
        let failure =
            tokio::time::sleep(Duration::from_secs(1)).map(|()| JobEvent::Failed(JobError::Crashed));
        stream::iter([JobEvent::Progress(JobStage::Opening)]).chain(stream::once(failure)).boxed()
    }
}

pub(crate) fn read_settings<T>(
    values: &[(&str, &str)],
    read_settings: impl FnOnce(&mut SettingsReader<'_>) -> Option<T>,
) -> T {
    let lookup =
        |name: &str| values.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
    let mut reader = SettingsReader::new(&lookup);
    let settings = read_settings(&mut reader);
    reader.finish(settings).unwrap()
}

pub(crate) fn create_gateway_with_nodes(nodes: Arc<dyn JobExecutor>) -> Gateway {
    create_gateway_with_backends(nodes, Arc::new(OfflineHttpClient))
}

pub(crate) fn create_gateway_with_backends(
    nodes: Arc<dyn JobExecutor>,
    http: Arc<dyn HttpClient>,
) -> Gateway {
    Gateway::new(
        read_settings(&[], |reader| Some(Settings::read(reader, KeylessSearchPolicy::Disabled))),
        nodes,
        http,
        Arc::new(TokioClock),
    )
}

pub(crate) fn create_gateway() -> Gateway {
    create_gateway_with_nodes(Arc::new(FailingNode::default()))
}

pub(crate) fn create_local_client(gateway: Gateway) -> LocalClient {
    LocalClient::new(gateway, Arc::new(EmptyStore), BackgroundSpawner(Arc::new(drop)))
}

pub(crate) async fn call_tool(gateway: &Gateway, name: &str, arguments: Value) -> ToolReply {
    let tool = ToolSet::Full.list_tools().iter().find(|tool| tool.name == name).unwrap();
    match create_local_client(gateway.clone()).call_tool(tool, arguments).collect::<Vec<_>>().await.pop() {
        Some(CallEvent::Done(reply)) => reply,
        last_event => panic!("the call ended with {last_event:?}"),
    }
}
