//! Hosts the gateway on tokio, with an embedded browser node unless remote nodes are configured.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream, stream::BoxStream};
use porthole_engine::{Node, OutboundClient, WarmupPolicy};
use porthole_gateway::{
    FleetSettings, Gateway, KeylessSearchPolicy, LocalClient, RemoteNodes,
    host::{BackgroundSpawner, Clock, HttpClient, JobExecutor, ResponseFuture},
};
use porthole_wire::{AddressFilter, Job, JobEvent, settings::SettingsReader};
use tokio_util::task::TaskTracker;

use crate::{options, store::LocalStore};

/// The settings from which a `Host` is built.
pub(crate) struct HostConfig {
    gateway_settings: porthole_gateway::Settings,
    pub(crate) node_settings: porthole_engine::Settings,
    pub(crate) fleet: Option<FleetSettings>,
    pub(crate) database_directory: PathBuf,
    client: OutboundClient,
}

pub(crate) struct Host {
    pub(crate) gateway: Gateway,
    pub(crate) embedded_node: Option<Node>,
    pub(crate) client: OutboundClient,
    database_directory: PathBuf,
    /// Tasks that continue after their request has been answered.
    background_tasks: TaskTracker,
}

impl HostConfig {
    pub(crate) fn read(settings: &mut SettingsReader<'_>) -> Self {
        options::start_logging(settings);
        let mut gateway = porthole_gateway::Settings::read(settings, KeylessSearchPolicy::EnabledByDefault);
        crate::bitwarden::add_logins(&mut gateway, settings);
        let node = options::read_node_settings(settings);
        Self {
            gateway_settings: gateway,
            client: OutboundClient::new(node.proxy.clone()),
            node_settings: node,
            database_directory: options::resolve_data_directory(settings).join("databases"),
            fleet: if settings.read_bool("PORTHOLE_LOCAL") == Some(true) {
                None
            } else {
                FleetSettings::read(settings)
            },
        }
    }

    pub(crate) fn build_remote_nodes(&self) -> Option<RemoteNodes> {
        let http: Arc<dyn HttpClient> = Arc::new(OutboundHttpClient(self.client.clone()));
        Some(RemoteNodes::new(self.fleet.as_ref()?, &http, Arc::new(TokioClock)))
    }

    pub(crate) fn build_host(self, warmup_policy: WarmupPolicy) -> Host {
        let (nodes, embedded_node): (Arc<dyn JobExecutor>, _) =
            if let Some(remote) = self.build_remote_nodes() {
                (Arc::new(remote), None)
            } else {
                let node = Node::new(self.node_settings, warmup_policy);
                (Arc::new(EmbeddedExecutor(node.clone())), Some(node))
            };
        Host {
            gateway: Gateway::new(
                self.gateway_settings,
                nodes,
                Arc::new(OutboundHttpClient(self.client.clone())),
                Arc::new(TokioClock),
            ),
            embedded_node,
            client: self.client,
            database_directory: self.database_directory,
            background_tasks: TaskTracker::new(),
        }
    }
}

impl Host {
    pub(crate) fn create_background_spawner(&self) -> BackgroundSpawner {
        let background_tasks = self.background_tasks.clone();
        BackgroundSpawner(Arc::new(move |work| drop(background_tasks.spawn(work))))
    }

    pub(crate) fn create_local_client(&self) -> LocalClient {
        LocalClient::new(
            self.gateway.clone(),
            Arc::new(LocalStore::new(self.database_directory.clone())),
            self.create_background_spawner(),
        )
    }

    pub(crate) async fn shut_down(self) {
        if let Some(node) = self.embedded_node {
            node.shut_down().await;
        }
        self.background_tasks.close();
        // A site run may take minutes, and the next server resumes it.
        tokio::time::timeout(Duration::from_secs(10), self.background_tasks.wait()).await.ok();
    }
}

struct TokioClock;

pub(crate) fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis().try_into().unwrap_or(i64::MAX))
}

impl Clock for TokioClock {
    fn now_ms(&self) -> i64 {
        now_ms()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        tokio::time::sleep(duration).boxed()
    }

    fn run_blocking(&self, task: &mut dyn FnMut()) {
        tokio::task::block_in_place(task);
    }
}

struct OutboundHttpClient(OutboundClient);

impl HttpClient for OutboundHttpClient {
    fn send(&self, request: http::Request<bytes::Bytes>, admission: AddressFilter) -> ResponseFuture {
        self.0.clone().send(request, admission).boxed()
    }
}

struct EmbeddedExecutor(Node);

impl JobExecutor for EmbeddedExecutor {
    fn run_job(&self, job: Job) -> BoxStream<'static, JobEvent> {
        self.0.submit(job).unwrap_or_else(|failure| stream::iter([JobEvent::Failed(failure)]).boxed())
    }
}
