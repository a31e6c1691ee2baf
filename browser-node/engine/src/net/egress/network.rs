//! DNS resolution and TCP connections for the `EgressProxy`. Tests substitute a fake, so they can use any IP address
//! without connecting to it.

use std::{
    io,
    net::{IpAddr, SocketAddr},
};

use futures::{FutureExt, future::BoxFuture};
use porthole_wire::Authority;
use tokio::net::{TcpStream, lookup_host};

pub(crate) trait Network: Send + Sync {
    fn resolve(&self, name: String) -> BoxFuture<'_, io::Result<Vec<IpAddr>>>;
    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<TcpStream>>;
}

impl dyn Network {
    pub(crate) async fn resolve_authority(&self, target: &Authority) -> io::Result<Vec<IpAddr>> {
        match target.ip_address() {
            Some(address) => Ok(vec![address]),
            None => self.resolve(target.host.to_string()).await,
        }
    }
}

pub(crate) struct SystemNetwork;

impl Network for SystemNetwork {
    fn resolve(&self, name: String) -> BoxFuture<'_, io::Result<Vec<IpAddr>>> {
        async { Ok(lookup_host((name, 0)).await?.map(|socket_address| socket_address.ip()).collect()) }
            .boxed()
    }

    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<TcpStream>> {
        TcpStream::connect(address).boxed()
    }
}
