//! Outbound HTTP without a browser. For a caller-supplied URL, the host name is resolved once and only its public IP
//! addresses are dialled.

use std::{
    error::Error,
    net::SocketAddr,
    sync::{Arc, OnceLock},
};

use axum::{body::Bytes, http};
use futures::{StreamExt, stream::BoxStream};
use porthole_wire::{
    AddressFilter, Authority, BlockReason, HttpError, JobError, format_http_user_agent, is_public,
};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{
    contact::OPERATOR_CONTACT,
    egress::{Network, SystemNetwork},
};
use crate::net::upstream_proxy::Proxy;

/// An HTTP client that follows no redirects. Cheap to clone.
#[derive(Clone)]
pub struct OutboundClient {
    network: Arc<dyn Network>,
    proxy: Option<Proxy>,
    /// One pool for each `AddressFilter`, so that no connection is reused under a stricter filter, and one for the
    /// proxy. They are created lazily, because loading the system certificates would slow startup.
    connection_pools: Arc<[OnceLock<reqwest::Result<reqwest::Client>>; 3]>,
}

struct FilteringResolver(Arc<dyn Network>, AddressFilter);

impl Resolve for FilteringResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (network, address_filter) = (Arc::clone(&self.0), self.1);
        Box::pin(async move {
            let mut addresses =
                network.resolve(name.as_str().to_owned()).await.map_err(|_| HttpError::HostNotFound)?;
            addresses.retain(|address| address_filter == AddressFilter::AnyAddress || is_public(*address));
            if addresses.is_empty() {
                Err(HttpError::NotPublic.into())
            } else {
                Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
            }
        })
    }
}

impl OutboundClient {
    pub fn new(proxy: Option<Proxy>) -> Self {
        Self::with_network(Arc::new(SystemNetwork), proxy)
    }

    pub(crate) fn with_network(network: Arc<dyn Network>, proxy: Option<Proxy>) -> Self {
        Self { network, proxy, connection_pools: Arc::default() }
    }

    /// `address_filter` selects which of the host's resolved IP addresses may be dialled.
    pub async fn send(
        self,
        request: http::Request<Bytes>,
        address_filter: AddressFilter,
    ) -> Result<http::Response<BoxStream<'static, Result<Bytes, HttpError>>>, HttpError> {
        let response = self.execute(request, address_filter).await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let mut streaming_response =
            http::Response::new(response.bytes_stream().map(|chunk| chunk.map_err(classify_error)).boxed());
        (*streaming_response.status_mut(), *streaming_response.headers_mut()) = (status, headers);
        Ok(streaming_response)
    }

    /// Sends `request` with Porthole's `User-Agent` if `check_host` allows the host of `url`.
    pub(crate) async fn send_to_site(
        self,
        url: &url::Url,
        mut request: http::Request<Bytes>,
        check_host: impl FnOnce(&Authority) -> Result<AddressFilter, BlockReason>,
    ) -> Result<http::Response<BoxStream<'static, Result<Bytes, HttpError>>>, JobError> {
        let target = Authority::from_url(url).ok_or(JobError::RefusedScheme)?;
        let address_filter =
            check_host(&target).map_err(|reason| JobError::Refused { target: target.clone(), reason })?;
        let user_agent = format_http_user_agent(OPERATOR_CONTACT.get())
            .try_into()
            .expect("a Contact is valid in a header");
        request.headers_mut().insert(http::header::USER_AGENT, user_agent);
        self.send(request, address_filter).await.map_err(|error| error.into_job_error(target))
    }

    /// Sends a protocol upgrade request. Returns the response's status and headers, and the connection if the upgrade
    /// succeeded.
    pub async fn upgrade(
        self,
        request: http::Request<Bytes>,
        address_filter: AddressFilter,
    ) -> Result<(http::StatusCode, http::HeaderMap, Option<impl AsyncRead + AsyncWrite + Unpin>), HttpError>
    {
        let response = self.execute(request, address_filter).await?;
        Ok((response.status(), response.headers().clone(), response.upgrade().await.ok()))
    }

    async fn execute(
        &self,
        request: http::Request<Bytes>,
        address_filter: AddressFilter,
    ) -> Result<reqwest::Response, HttpError> {
        let request = reqwest::Request::try_from(request).map_err(classify_error)?;
        let target = Authority::from_url(request.url()).ok_or(HttpError::ConnectionFailed)?;
        let mut proxy = self.proxy.as_ref();
        if proxy.is_some()
            && !Proxy::should_proxy_host(self.network.resolve_authority(&target), address_filter)
                .await
                .or(Err(HttpError::NotPublic))?
        {
            proxy = None;
        }
        self.get_connection_pool(address_filter, proxy)?.execute(request).await.map_err(classify_error)
    }

    fn get_connection_pool(
        &self,
        address_filter: AddressFilter,
        proxy: Option<&Proxy>,
    ) -> Result<&reqwest::Client, HttpError> {
        let build = || {
            // Ignores proxy environment variables: such a proxy would receive the node secret and resolve host names
            // without the address check.
            let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).no_proxy();
            let resolver = |address_filter| FilteringResolver(Arc::clone(&self.network), address_filter);
            match proxy {
                Some(proxy) => builder
                    .proxy(reqwest::Proxy::all(proxy.url.clone())?)
                    .dns_resolver(resolver(AddressFilter::AnyAddress)),
                None => builder.dns_resolver(resolver(address_filter)),
            }
            .build()
        };
        let pool =
            self.connection_pools[proxy.map_or(address_filter as usize, |_| 2)].get_or_init(build).as_ref();
        pool.inspect_err(|error| tracing::error!("cannot build the HTTP client: {error:?}"))
            .or(Err(HttpError::ConnectionFailed))
    }
}

fn classify_error(error: reqwest::Error) -> HttpError {
    let host = error.url().map(|url| url.authority().to_owned());
    let error = anyhow::Error::from(error.without_url());
    tracing::info!(host, "an outbound request failed: {error:#}");
    let to_http_error = |cause: &(dyn Error + 'static)| {
        cause
            .downcast_ref()
            .copied()
            .or(cause.to_string().contains("certificate").then_some(HttpError::Certificate))
    };
    error.chain().find_map(to_http_error).unwrap_or(HttpError::ConnectionFailed)
}
