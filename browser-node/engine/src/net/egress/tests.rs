//! Tests of the `EgressProxy` with a fake resolver and a dialler that connects only to the test's own listener.

use std::{collections::VecDeque, net::IpAddr};

use futures::future::BoxFuture;
use porthole_wire::HttpError;
use proptest::prelude::*;
use tokio::io::AsyncReadExt;

use super::*;
use crate::net::http_client::OutboundClient;

struct FakeNetwork {
    /// One response for each DNS lookup.
    dns_responses: Mutex<VecDeque<Vec<IpAddr>>>,
    dialled_addresses: Mutex<Vec<String>>,
    listener: TcpListener,
}

impl Network for FakeNetwork {
    fn resolve(&self, _name: String) -> BoxFuture<'_, io::Result<Vec<IpAddr>>> {
        async { lock(&self.dns_responses).pop_front().ok_or(io::ErrorKind::NotFound.into()) }.boxed()
    }

    /// Connections to IPv6 addresses never complete.
    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<TcpStream>> {
        lock(&self.dialled_addresses).push(address.to_string());
        if address.ip().to_canonical().is_ipv6() {
            return std::future::pending().boxed();
        }
        TcpStream::connect(self.listener.local_addr().unwrap()).boxed()
    }
}

struct ProxyFixture {
    egress_proxy: EgressProxy,
    network: Arc<FakeNetwork>,
}

impl ProxyFixture {
    async fn without_policy(dns_responses: &[&str]) -> Self {
        let parse =
            |dns_response: &&str| dns_response.split(' ').map(|address| address.parse().unwrap()).collect();
        let network = Arc::new(FakeNetwork {
            dns_responses: Mutex::new(dns_responses.iter().map(parse).collect()),
            dialled_addresses: Mutex::default(),
            listener: TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap(),
        });
        Self { egress_proxy: EgressProxy::new(network.clone()).unwrap(), network }
    }

    async fn new(public_web: bool, allowed_hosts: &str, dns_responses: &[&str]) -> Self {
        let fixture = Self::without_policy(dns_responses).await;
        fixture.egress_proxy.set_policy(EgressPolicy {
            network_policy: NetworkPolicy {
                allows_public_web: public_web,
                allowed_hosts: allowed_hosts.parse().unwrap(),
            },
            host_allowlist: None,
            proxy: None,
        });
        fixture
    }

    /// The test's listener acts as the upstream proxy.
    async fn with_upstream_proxy(allowed_hosts: &str, dns_responses: &[&str]) -> Self {
        let (fixture, proxy) =
            (Self::without_policy(dns_responses).await, "me:p%40ss@127.0.0.1:3128".parse().ok());
        fixture.egress_proxy.set_policy(EgressPolicy {
            network_policy: NetworkPolicy {
                allows_public_web: true,
                allowed_hosts: allowed_hosts.parse().unwrap(),
            },
            host_allowlist: None,
            proxy,
        });
        fixture
    }

    /// Responds to the listener's next request. Returns the request's head in lower case, and the stream.
    async fn respond_with(&self, response: &str) -> (String, TcpStream) {
        let (mut stream, mut head) = (self.network.listener.accept().await.unwrap().0, String::new());
        while !head.ends_with("\r\n\r\n") {
            head.push(stream.read_u8().await.unwrap().into());
        }
        stream.write_all(response.as_bytes()).await.unwrap();
        (head.to_lowercase(), stream)
    }

    /// Sends an HTTP GET request to `host` on the listener's port.
    async fn fetch_status(&self, host: &str, is_proxied: bool) -> Result<u16, HttpError> {
        let listener_address = self.network.listener.local_addr().unwrap();
        let client = OutboundClient::with_network(
            self.network.clone(),
            is_proxied.then(|| listener_address.to_string().parse().unwrap()),
        );
        let request =
            axum::http::Request::get(format!("http://{host}:{}/", listener_address.port())).body("".into());
        Ok(client.send(request.unwrap(), AddressFilter::PublicAddressesOnly).await?.status().as_u16())
    }

    /// Sends a SOCKS5 CONNECT request for `host`, as Chromium does.
    async fn connect(&self, host: &str) -> Result<TcpStream, JobError> {
        let mut proxy = TcpStream::connect((Ipv4Addr::LOCALHOST, self.egress_proxy.port)).await.unwrap();
        let request = [&[5, 1, 0, 5, 1, 0, 3, host.len().try_into().unwrap()], host.as_bytes(), &[0, 80]];
        proxy.write_all(&request.concat()).await.unwrap();
        let mut reply = [0; 12];
        proxy.read_exact(&mut reply).await.unwrap();
        if reply[2..] == socks::SUCCESS_REPLY {
            return Ok(proxy);
        }
        Err(self.egress_proxy.get_connect_error(&Authority::new(host, 80).unwrap()).unwrap())
    }

    async fn get_refusal(&self, host: &str) -> Option<BlockReason> {
        match self.connect(host).await {
            Err(JobError::Refused { reason, .. }) => Some(reason),
            _ => None,
        }
    }

    fn list_dialled_addresses(&self) -> Vec<String> {
        lock(&self.network.dialled_addresses).clone()
    }
}

#[tokio::test]
async fn relays_bytes_in_both_directions_until_dropped() {
    let fixture = ProxyFixture::new(true, "", &["8.8.8.8"]).await;
    let mut browser = fixture.connect("site.example").await.unwrap();
    let (mut upstream, _) = fixture.network.listener.accept().await.unwrap();
    browser.write_u8(1).await.unwrap();
    upstream.write_u8(2).await.unwrap();
    assert_eq!((upstream.read_u8().await.unwrap(), browser.read_u8().await.unwrap()), (1, 2));
    drop(fixture);
    assert!(upstream.read_u8().await.is_err());
}

#[tokio::test]
async fn dials_only_the_checked_address() {
    let fixture = ProxyFixture::new(true, "", &["8.8.8.8", "10.0.0.1"]).await;
    assert!(fixture.connect("rebinding.example").await.is_ok());
    assert_eq!(fixture.get_refusal("rebinding.example").await, Some(BlockReason::NotPublic));
    assert_eq!(fixture.list_dialled_addresses(), ["8.8.8.8:80"]);
}

#[tokio::test]
async fn skips_private_addresses_in_mixed_dns_response() {
    let fixture = ProxyFixture::new(true, "", &["192.168.0.1 ::ffff:10.0.0.1 ::ffff:8.8.8.8"]).await;
    assert!(fixture.connect("mixed.example").await.is_ok());
    assert_eq!(fixture.list_dialled_addresses(), ["[::ffff:8.8.8.8]:80"]);
}

#[tokio::test]
async fn refusal_message_omits_the_ip_address() {
    let fixture = ProxyFixture::new(true, "", &["10.1.2.3"]).await;
    let message = fixture.connect("inner.example").await.unwrap_err().to_string();
    assert!(message.contains("inner.example:80") && !message.contains("10.1.2.3"), "{message}");
}

#[tokio::test]
async fn failed_lookup_returns_host_not_found() {
    let fixture = ProxyFixture::new(true, "", &[]).await;
    assert!(matches!(fixture.connect("missing.example").await, Err(JobError::HostNotFound(_))));
}

#[tokio::test]
async fn resolves_only_allowed_hosts_when_public_web_is_disabled() {
    let fixture = ProxyFixture::new(false, "wiki.internal:80", &["10.0.0.1"]).await;
    assert_eq!(fixture.get_refusal("site.example").await, Some(BlockReason::PublicWebDisabled));
    assert_eq!(fixture.get_refusal("8.8.8.8").await, Some(BlockReason::PublicWebDisabled));
    assert!(fixture.connect("wiki.internal").await.is_ok());
    assert_eq!(fixture.list_dialled_addresses(), ["10.0.0.1:80"]);
}

#[tokio::test]
async fn refuses_all_connections_without_a_policy() {
    let fixture = ProxyFixture::without_policy(&["8.8.8.8"]).await;
    assert!(
        fixture.get_refusal("site.example").await.is_some() && fixture.list_dialled_addresses().is_empty()
    );
}

#[tokio::test]
async fn falls_back_from_unreachable_address_family() {
    let fixture = ProxyFixture::new(true, "", &["2606:4700::1 2606:4700::2 8.8.8.8"]).await;
    assert!(fixture.connect("site.example").await.is_ok());
    assert_eq!(fixture.list_dialled_addresses()[..2], ["[2606:4700::1]:80", "8.8.8.8:80"]);
}

#[tokio::test]
async fn http_client_dials_no_private_address() {
    let fixture = ProxyFixture::without_policy(&["127.0.0.1", "127.0.0.1"]).await;
    assert_eq!(fixture.fetch_status("inner.example", false).await, Err(HttpError::NotPublic));
    assert_eq!(fixture.fetch_status("inner.example", true).await, Err(HttpError::NotPublic));
    assert_eq!(fixture.fetch_status("missing.example", false).await, Err(HttpError::HostNotFound));
    assert!(fixture.network.listener.accept().now_or_never().is_none());
}

#[tokio::test]
async fn upstream_proxy_works_without_local_dns() {
    let fixture = ProxyFixture::with_upstream_proxy("", &[]).await;
    let (browser, (head, mut upstream)) =
        tokio::join!(fixture.connect("site.example"), fixture.respond_with("HTTP/1.1 200 OK\r\n\r\n"));
    assert!(head.starts_with("connect site.example:80 ") && head.contains("basic bwu6cebzcw=="), "{head}");
    let mut browser = browser.unwrap();
    browser.write_u8(1).await.unwrap();
    assert_eq!(upstream.read_u8().await.unwrap(), 1);
    assert_eq!(fixture.list_dialled_addresses(), ["127.0.0.1:3128"]);

    let (status, (head, _)) = tokio::join!(
        fixture.fetch_status("site.example", true),
        fixture.respond_with("HTTP/1.1 204 OK\r\n\r\n")
    );
    assert!(status == Ok(204) && head.starts_with("get http://site.example:"), "{head}");
}

#[tokio::test]
async fn upstream_proxy_error_omits_the_password() {
    let fixture = ProxyFixture::with_upstream_proxy("", &[]).await;
    let (result, _) =
        tokio::join!(fixture.connect("site.example"), fixture.respond_with("HTTP/1.1 407 No\r\n\r\n"));
    let message = result.unwrap_err().to_string();
    assert!(
        message.starts_with("the outbound proxy did not connect to site.example:80 (HTTP 407)"),
        "{message}"
    );
    assert_eq!(format!("{:?}", "me:secret@a.example:3128".parse::<Proxy>()), "Ok(Proxy(a.example:3128))");
}

#[tokio::test]
async fn private_host_is_not_sent_to_upstream_proxy() {
    let fixture = ProxyFixture::with_upstream_proxy(
        "wiki.internal:80",
        &["10.0.0.1", "8.8.8.8 10.0.0.1", "10.0.0.2", "10.0.0.2"],
    )
    .await;
    for host in ["inner.example", "mixed.example", "10.0.0.1", "localhost"] {
        assert_eq!(fixture.get_refusal(host).await, Some(BlockReason::NotPublic), "{host}");
    }
    assert!(fixture.connect("wiki.internal").await.is_ok());
    assert_eq!(fixture.list_dialled_addresses(), ["10.0.0.2:80"]);
}

proptest! {
    #[test]
    fn rejects_every_notation_of_a_private_address(
        host in r"(0x7f|0177|127|10|2130706433|0|1|8|\.|。|%2e|%31|::|:|ffff|\[|\]|@|/| |localhost|a){1,9}"
    ) {
        let request = [&[5, 1, 0, 5, 1, 0, 3, host.len().try_into().unwrap()], host.as_bytes(), &[0, 80]].concat();
        let parse_result = socks::read_request(&mut tokio::io::join(&request[..], tokio::io::sink())).now_or_never().unwrap();
        let allowed_target = parse_result.ok().filter(|target| NetworkPolicy { allows_public_web: true, allowed_hosts: "".parse().unwrap() }.check_host(target).is_ok());
        // A host name is checked only after resolution, so it must not be an IP literal that a resolver returns
        // unchanged.
        if let Some(target) = allowed_target {
            let literal_address = target.to_string().parse::<SocketAddr>().ok().map(|address| address.ip());
            prop_assert!(target.ip_address().or(literal_address).is_none_or(porthole_wire::is_public), "{}", target);
        }
    }

    #[test]
    fn corrupted_request_parses_only_with_valid_header(index in 0..13_usize, byte: u8, length in 0..=13_usize) {
        let mut request = *b"\x05\x01\x00\x05\x01\x00\x03\x03a.b\x00\x50";
        let is_intact = std::mem::replace(&mut request[index], byte) == byte && length == request.len();
        let mut stream = tokio::io::join(&request[..length], tokio::io::sink());
        let parse_result = socks::read_request(&mut stream).now_or_never().unwrap();
        prop_assert!(parse_result.is_ok() || !is_intact);
        prop_assert!(parse_result.is_err() || (request[0] == 5 && request[3..7] == [5, 1, 0, 3]));
    }
}
