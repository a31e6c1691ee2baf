//! The operator's outbound HTTP proxy, for a host without direct internet access.

use std::{fmt, io, net::IpAddr, str::FromStr, time::Duration};

use axum::http::{Request, header};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use porthole_wire::{AddressFilter, Authority, BlockReason, JobError, is_public};
use tokio::{net::TcpStream, time::timeout};
use url::Url;

/// Behind a proxy, DNS lookups often get no response.
const DNS_LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Proxy {
    /// May contain a password.
    pub(crate) url: Url,
    pub(crate) authority: Authority,
}

#[derive(Debug, thiserror::Error)]
#[error("must be an HTTP proxy, such as http://user:password@proxy.example.com:3128")]
pub struct InvalidProxyUrl;

impl FromStr for Proxy {
    type Err = InvalidProxyUrl;

    fn from_str(input: &str) -> Result<Self, Self::Err> {
        let scheme = if input.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{input}")).ok().filter(|url| url.scheme() == "http");
        let proxy = url.and_then(|url| Some(Self { authority: Authority::from_url(&url)?, url }));
        proxy.ok_or(InvalidProxyUrl)
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Proxy({})", self.authority)
    }
}

impl Proxy {
    /// Returns whether to connect through the proxy. If `lookup` fails, returns `true` and leaves the address check to
    /// the proxy.
    pub(crate) async fn should_proxy_host(
        lookup: impl Future<Output = io::Result<Vec<IpAddr>>>,
        address_filter: AddressFilter,
    ) -> Result<bool, BlockReason> {
        let addresses =
            timeout(DNS_LOOKUP_TIMEOUT, lookup).await.ok().and_then(Result::ok).unwrap_or_default();
        match (addresses.into_iter().all(is_public), address_filter) {
            (true, _) => Ok(true),
            (false, AddressFilter::AnyAddress) => Ok(false),
            (false, AddressFilter::PublicAddressesOnly) => Err(BlockReason::NotPublic),
        }
    }

    /// Sends an HTTP CONNECT request for `target` on `stream`, and returns the tunnel.
    pub(crate) async fn open_tunnel(
        &self,
        stream: TcpStream,
        target: &Authority,
    ) -> Result<TcpStream, JobError> {
        let address = format!("{}:{}", target.host, target.port);
        let mut request = Request::connect(&address).header(header::HOST, &address);
        if !self.url.username().is_empty() {
            let credentials = format!("{}:{}", self.url.username(), self.url.password().unwrap_or_default());
            let encoded = BASE64_STANDARD.encode(percent_decode_str(&credentials).collect::<Vec<_>>());
            request = request.header(header::PROXY_AUTHORIZATION, format!("Basic {encoded}"));
        }
        let request = request.body(String::new()).map_err(|_| JobError::Unreachable(target.clone()))?;
        let to_unreachable_error = |_| JobError::ProxyUnreachable;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
            .await
            .map_err(to_unreachable_error)?;
        let _connection_task =
            tokio_util::task::AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades()));
        let response = sender.send_request(request).await.map_err(to_unreachable_error)?;
        if !response.status().is_success() {
            return Err(JobError::ProxyDeclined {
                target: target.clone(),
                status: response.status().as_u16(),
            });
        }
        // The read buffer is empty, because in HTTP and TLS the client sends first.
        let upgraded = hyper::upgrade::on(response)
            .await
            .map_err(to_unreachable_error)?
            .downcast::<TokioIo<TcpStream>>();
        upgraded.map(|parts| parts.io.into_inner()).map_err(|_| JobError::ProxyUnreachable)
    }
}
