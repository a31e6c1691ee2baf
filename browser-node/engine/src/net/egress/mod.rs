//! The egress proxy, or guard, through which all traffic of a browser context passes.
//!
//! It uses SOCKS5, so the browser sends a host name and then uses HTTP and TLS end to end. The proxy resolves the name
//! once, checks the IP addresses and dials exactly those. This covers redirects, subresources, sockets and DNS
//! rebinding.

mod network;
mod socks;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures::{FutureExt, future::select_ok};
use porthole_wire::{AddressFilter, Authority, BlockReason, HostList, JobError, NetworkPolicy, is_public};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::broadcast,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::network::{Network, SystemNetwork};
use crate::{
    lock,
    net::{blocker::TrackerBlocker, upstream_proxy::Proxy},
};

/// Above Chromium's own connection limit, WebSocket connections included.
const MAX_CONNECTIONS: usize = 512;
const MAX_RECORDED_HOSTS: usize = 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_CONNECT_ATTEMPTS: u32 = 8;
/// Delay between the connection attempts to consecutive IP addresses.
const CONNECT_ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// Refuses all connections until `set_policy` is called. Dropping it closes all its connections.
pub(crate) struct EgressProxy {
    port: u16,
    state: Arc<EgressProxyState>,
    _server_task: AbortOnDropHandle<()>,
}

/// Allows a host if `network_policy` allows it and `host_allowlist`, when set, contains it.
#[derive(Clone)]
pub(crate) struct EgressPolicy {
    pub(crate) network_policy: NetworkPolicy,
    pub(crate) host_allowlist: Option<HostList>,
    pub(crate) proxy: Option<Proxy>,
}

impl EgressPolicy {
    pub(crate) fn check_host(&self, target: &Authority) -> Result<AddressFilter, BlockReason> {
        let address_filter = self.network_policy.check_host(target)?;
        let is_listed = self.host_allowlist.as_ref().is_none_or(|hosts| hosts.contains(target));
        is_listed.then_some(address_filter).ok_or(BlockReason::PublicWebDisabled)
    }
}

struct EgressProxyState {
    network: Arc<dyn Network>,
    policy: OnceLock<EgressPolicy>,
    blocker: Mutex<Option<TrackerBlocker>>,
    /// The browser reports only a generic proxy error, so the cause is recorded here for each host.
    outcomes: Mutex<HashMap<Authority, ConnectionOutcome>>,
    close_sender: broadcast::Sender<Authority>,
}

/// The outcome of the last connection to one host.
enum ConnectionOutcome {
    Failed(JobError),
    ClosedByPeer,
}

impl EgressProxy {
    pub(crate) fn with_system_network() -> io::Result<Self> {
        Self::new(Arc::new(SystemNetwork))
    }

    fn new(network: Arc<dyn Network>) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let state = Arc::new(EgressProxyState {
            network,
            policy: OnceLock::new(),
            blocker: Mutex::default(),
            outcomes: Mutex::default(),
            close_sender: broadcast::Sender::new(64),
        });
        let server_task =
            tokio::spawn(accept_connections(TcpListener::from_std(listener)?, Arc::clone(&state)));
        Ok(Self { port, state, _server_task: AbortOnDropHandle::new(server_task) })
    }

    pub(crate) fn proxy_url(&self) -> String {
        format!("socks5://127.0.0.1:{}", self.port)
    }

    pub(crate) fn set_policy(&self, policy: EgressPolicy) {
        self.state.policy.set(policy).ok();
    }

    pub(crate) fn set_blocker(&self, blocker: Option<TrackerBlocker>) {
        *lock(&self.state.blocker) = blocker;
    }

    /// Stops the blocker from blocking any host of the site of `host`.
    pub(crate) fn exempt_site(&self, host: &Authority) {
        if let Some(blocker) = &mut *lock(&self.state.blocker) {
            blocker.exempt_site(host);
        }
    }

    pub(crate) fn is_blocked(&self, target: &Authority) -> bool {
        self.state.is_blocked(target)
    }

    /// Forgets the outcomes of earlier connections.
    pub(crate) fn clear_outcomes(&self) {
        lock(&self.state.outcomes).clear();
    }

    /// Returns the error of the last connection to `target`, if it was refused or failed.
    pub(crate) fn get_connect_error(&self, target: &Authority) -> Option<JobError> {
        match lock(&self.state.outcomes).get(target)? {
            ConnectionOutcome::Failed(error) => Some(error.clone()),
            ConnectionOutcome::ClosedByPeer => None,
        }
    }

    /// Returns the hosts that the policy refused, sorted by name.
    pub(crate) fn list_refused_hosts(&self) -> Vec<Authority> {
        let outcomes = lock(&self.state.outcomes);
        let refused_entries = outcomes
            .iter()
            .filter(|(_, outcome)| matches!(outcome, ConnectionOutcome::Failed(JobError::Refused { .. })));
        let mut hosts: Vec<_> = refused_entries.map(|(host, _)| host.clone()).collect();
        hosts.sort_by_key(Authority::to_string);
        hosts
    }

    /// Returns whether `target` has closed a connection since the last successful connect.
    pub(crate) fn is_closed_by_peer(&self, target: &Authority) -> bool {
        matches!(lock(&self.state.outcomes).get(target), Some(ConnectionOutcome::ClosedByPeer))
    }

    /// Closes the open connections to `target`, which makes the browser abort their requests.
    pub(crate) fn close_connections(&self, target: &Authority) {
        self.state.close_sender.send(target.clone()).ok();
    }
}

async fn accept_connections(listener: TcpListener, state: Arc<EgressProxyState>) {
    let mut tunnels = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if tunnels.len() < MAX_CONNECTIONS => match accepted {
                Ok((browser, _)) => drop(tunnels.spawn(Arc::clone(&state).handle_connection(browser))),
                // The likely cause is file descriptor exhaustion, so an immediate retry would busy-loop.
                Err(error) => {
                    tracing::warn!(%error, "the egress proxy cannot accept a connection");
                    sleep(Duration::from_millis(50)).await;
                }
            },
            Some(_) = tunnels.join_next() => {}
        }
    }
}

impl EgressProxyState {
    fn is_blocked(&self, target: &Authority) -> bool {
        lock(&self.blocker).as_ref().is_some_and(|blocker| blocker.is_blocked(target))
    }

    async fn handle_connection(self: Arc<Self>, mut browser: TcpStream) -> io::Result<()> {
        browser.set_nodelay(true)?;
        let target = timeout(CONNECT_TIMEOUT, socks::read_request(&mut browser)).await??;
        if self.is_blocked(&target) {
            return browser.write_all(&socks::NOT_ALLOWED_REPLY).await;
        }
        let mut close_receiver = self.close_sender.subscribe();
        let close_signal =
            async { while close_receiver.recv().await.ok().is_none_or(|host| host != target) {} };
        tokio::select! {
            relayed = self.relay_traffic(browser, &target) => relayed,
            () = close_signal => Ok(()),
        }
    }

    async fn relay_traffic(&self, mut browser: TcpStream, target: &Authority) -> io::Result<()> {
        let connected = timeout(CONNECT_TIMEOUT, self.connect(target)).await;
        let mut upstream = match connected.unwrap_or_else(|_| Err(JobError::Unreachable(target.clone()))) {
            Ok(upstream) => upstream,
            Err(error) => {
                self.record_outcome(target, ConnectionOutcome::Failed(error));
                return browser.write_all(&socks::NOT_ALLOWED_REPLY).await;
            }
        };
        lock(&self.outcomes).remove(target);
        upstream.set_nodelay(true)?;
        browser.write_all(&socks::SUCCESS_REPLY).await?;
        let (mut from_browser, mut to_browser) = browser.split();
        let (upstream_reader, mut upstream_writer) = upstream.split();
        let mut upstream_reader = tokio::io::BufReader::with_capacity(1 << 16, upstream_reader);
        let download = async {
            tokio::io::copy_buf(&mut upstream_reader, &mut to_browser).await.ok();
            self.record_outcome(target, ConnectionOutcome::ClosedByPeer);
        };
        let upload = async {
            // A server may respond and close without reading the whole request. The response must still be relayed.
            if tokio::io::copy(&mut from_browser, &mut upstream_writer).await.is_err() {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! { () = download => {}, () = upload => {} }
        Ok(())
    }

    async fn connect(&self, target: &Authority) -> Result<TcpStream, JobError> {
        let to_refusal_error = |reason| JobError::Refused { target: target.clone(), reason };
        let policy = self.policy.get().ok_or_else(|| to_refusal_error(BlockReason::PublicWebDisabled))?;
        let address_filter = policy.check_host(target).map_err(to_refusal_error)?;
        if let Some(proxy) = &policy.proxy
            && Proxy::should_proxy_host(self.network.resolve_authority(target), address_filter)
                .await
                .map_err(to_refusal_error)?
        {
            let to_proxy = self.connect_directly(&proxy.authority, AddressFilter::AnyAddress).await;
            return proxy.open_tunnel(to_proxy.map_err(|_| JobError::ProxyUnreachable)?, target).await;
        }
        self.connect_directly(target, address_filter).await
    }

    async fn connect_directly(
        &self,
        target: &Authority,
        address_filter: AddressFilter,
    ) -> Result<TcpStream, JobError> {
        let mut addresses = self.network.resolve_authority(target).await.unwrap_or_default();
        if addresses.is_empty() {
            return Err(JobError::HostNotFound(target.clone()));
        }
        addresses.retain(|address| address_filter == AddressFilter::AnyAddress || is_public(*address));
        if addresses.is_empty() {
            return Err(JobError::Refused { target: target.clone(), reason: BlockReason::NotPublic });
        }
        self.race_connections(addresses, target.port).await.map_err(|error| match error.kind() {
            io::ErrorKind::ConnectionRefused => JobError::ConnectionRefused(target.clone()),
            _ => JobError::Unreachable(target.clone()),
        })
    }

    /// Each attempt starts when the previous one has failed, or after `CONNECT_ATTEMPT_DELAY`.
    async fn race_connections(
        &self,
        mut addresses: Vec<std::net::IpAddr>,
        port: u16,
    ) -> io::Result<TcpStream> {
        // The second attempt uses the other address family, because a host often has no working route for one family.
        if let Some(other) = addresses.iter().position(|address| address.is_ipv4() != addresses[0].is_ipv4())
        {
            addresses.swap(1, other);
        }
        let failure_counter = tokio::sync::watch::Sender::new(0);
        let attempts = (0..MAX_CONNECT_ATTEMPTS).zip(addresses).map(|(attempt_index, address)| {
            let failure_counter = &failure_counter;
            async move {
                timeout(
                    CONNECT_ATTEMPT_DELAY * attempt_index,
                    failure_counter.subscribe().wait_for(|failure_count| *failure_count >= attempt_index),
                )
                .await
                .ok();
                let dialled = self.network.dial(SocketAddr::new(address, port)).await;
                dialled.inspect_err(|_| failure_counter.send_modify(|failure_count| *failure_count += 1))
            }
            .boxed()
        });
        Ok(select_ok(attempts).await?.0)
    }

    fn record_outcome(&self, target: &Authority, outcome: ConnectionOutcome) {
        let mut outcomes = lock(&self.outcomes);
        if outcomes.len() < MAX_RECORDED_HOSTS {
            outcomes.insert(target.clone(), outcome);
        }
    }
}
