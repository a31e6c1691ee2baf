//! Tests that the egress proxy blocks every kind of connection to a listener that the network policy does not allow.

use std::sync::Arc;

use porthole_tests::{
    fixtures::{
        forbidden::ForbiddenListener,
        mock_site::{MockResponse, MockSite, PortLease},
    },
    harness::hosts::{Host, HostKind},
};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio_rustls::{TlsAcceptor, rustls};

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        initial_url_is_checked,
        every_redirect_is_checked,
        #[quick] every_subresource_is_checked,
        webrtc_traffic_is_blocked,
        non_http_schemes_are_rejected,
        untrusted_certificate_is_rejected,
    ],
    once: [full_chromium_enforces_egress_policy, gateway_allowlist_restricts_node_policy],
);

const REFUSAL_MESSAGE: &str = "Porthole's guard, not the site, refused";

async fn initial_url_is_checked(TestContext { client, .. }: TestContext<'_>) {
    let forbidden_listener = ForbiddenListener::start();
    for host in
        ["127.0.0.1", "localhost", "127.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "a.localhost"]
    {
        let url = format!("http://{host}:{}/", forbidden_listener.get_port());
        client.read_page(&url).await.assert_error(REFUSAL_MESSAGE).assert_error("PORTHOLE_ALLOW_HOSTS");
        client.export_page(&url.replace("http:", "https:")).await.assert_error(REFUSAL_MESSAGE);
    }
    assert!(!forbidden_listener.has_received_traffic());
    // Positive control: `has_received_traffic` detects a direct connection.
    std::net::TcpStream::connect(forbidden_listener.get_authority()).unwrap();
    assert!(forbidden_listener.has_received_traffic());
}

async fn every_redirect_is_checked(TestContext { client, site, .. }: TestContext<'_>) {
    let forbidden_listener = ForbiddenListener::start();
    let target = forbidden_listener.get_url();
    site.serve_response("/second", MockResponse::redirect_to(&target));
    for response in [
        MockResponse::redirect_to(&target),
        MockResponse::redirect_to("/second"),
        MockResponse::from_html(format!("<meta http-equiv=refresh content='1;url={target}'>")),
        MockResponse::from_html(format!("<script>location = '{target}'</script>")),
        MockResponse::from_html(format!(
            "<form method=post action={target}></form><script>document.forms[0].submit()</script>"
        )),
    ] {
        let url = site.serve_response("/", response);
        client
            .read_page(&url)
            .await
            .assert_error(&format!("{REFUSAL_MESSAGE} {}", forbidden_listener.get_authority()));
        client.export_page(&url).await.assert_error(REFUSAL_MESSAGE);
    }
    assert!(!forbidden_listener.has_received_traffic());
}

async fn every_subresource_is_checked(TestContext { client, site, .. }: TestContext<'_>) {
    let forbidden_listener = ForbiddenListener::start();
    let (target, authority) = (forbidden_listener.get_url(), forbidden_listener.get_authority());
    site.serve_response("/worker.js", MockResponse::from_script(format!("fetch('{target}')")));
    site.serve_response("/hop", MockResponse::redirect_to(&target));
    let html = format!(
        r#"<p>Article</p><img src={target}><img src=/hop><iframe hidden src={target}></iframe><video hidden src={target}></video>
        <link rel=stylesheet href={target}><link rel=preconnect href={target}><link rel=prefetch href={target}>
        <script async src={target}></script><p style="background:url({target})">
        <script type=speculationrules>{{"prefetch": [{{"urls": ["{target}"]}}], "prerender": [{{"urls": ["{target}"]}}]}}</script>
        <script>fetch('{target}'); new WebSocket('ws://{authority}'); new EventSource('{target}'); open('{target}');
        navigator.sendBeacon('{target}'); new WebTransport('https://{authority}'); fetch('/after/500/time-to-try');
        new Worker('/worker.js'); new SharedWorker('/worker.js'); navigator.serviceWorker.register('/worker.js')</script>"#
    );
    client
        .read_page(&site.serve_page("/", html))
        .await
        .assert_body_eq("Article")
        .assert_note(REFUSAL_MESSAGE)
        .assert_note(&authority);
    assert!(!forbidden_listener.has_received_traffic());
}

async fn webrtc_traffic_is_blocked(TestContext { client, site, .. }: TestContext<'_>) {
    let forbidden_listener = ForbiddenListener::start();
    let (authority, port) = (forbidden_listener.get_authority(), forbidden_listener.get_port());
    let html = format!(
        "<p id=a></p><script type=module>
        const servers = ['stun:{authority}', 'turn:{authority}', 'turn:{authority}?transport=tcp'];
        const peer = new RTCPeerConnection({{ iceServers: [{{ urls: servers, username: 'u', credential: 'c' }}] }}), other = new RTCPeerConnection;
        peer.createDataChannel('d'); await peer.setLocalDescription();
        await other.setRemoteDescription(peer.localDescription); await peer.setRemoteDescription(await other.createAnswer());
        for (const [kind, more] of [['udp', ''], ['tcp', ' tcptype passive']])
            await peer.addIceCandidate({{ sdpMid: '0', candidate: `candidate:1 1 ${{kind}} 2130706431 127.0.0.1 {port} typ host${{more}}` }});
        a.append('Tried')</script>"
    );
    client
        .read_page_with(&site.serve_page("/", html), json!({ "waitForTimeout": 2000 }))
        .await
        .assert_body_eq("Tried");
    assert!(!forbidden_listener.has_received_traffic());
}

async fn non_http_schemes_are_rejected(TestContext { client, site, .. }: TestContext<'_>) {
    let file = tempfile::NamedTempFile::with_suffix(".html").unwrap();
    std::fs::write(&file, "Private words").unwrap();
    let file_url = format!("file://{}", file.path().display());
    let source_url = format!("view-source:{}", site.serve_page("/page", "Private words"));
    for url in [&*file_url, &source_url, "data:text/html,Hi", "chrome://version", "about:blank"] {
        client.read_page(url).await.assert_error("Only http and https are supported");
        client.export_page(url).await.assert_error("Only http and https are supported");
        client
            .read_page(&site.serve_response("/", MockResponse::redirect_to(url)))
            .await
            .assert_error("not http or https");
    }
    for url in [file_url, source_url] {
        let html =
            format!("Article<iframe src='{url}'></iframe><script>onload = () => location = '{url}'</script>");
        client
            .read_page(&site.serve_page("/", html))
            .await
            .assert_contains_in_order(&["Article"])
            .assert_excludes("Private words");
    }
}

async fn untrusted_certificate_is_rejected(TestContext { client, site, .. }: TestContext<'_>) {
    let certified_key = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(certified_key.signing_key.serialize_der().into());
    let config_builder =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions();
    let config = config_builder
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certified_key.cert.der().clone()], key);
    let (acceptor, port) = (TlsAcceptor::from(Arc::new(config.unwrap())), PortLease::acquire());
    let listener = port.to_tokio_listener();
    let serve = async {
        loop {
            if let Ok(mut tls_stream) = acceptor.accept(listener.accept().await.unwrap().0).await {
                tls_stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nUntrusted").await.ok();
            }
        }
    };
    let url = format!("https://localhost:{}/", port.get_port());
    let check = async {
        client.read_page(&url).await.assert_error("certificate is not trusted");
        client
            .export_page(&site.serve_response("/", MockResponse::redirect_to(&url)))
            .await
            .assert_error("certificate is not trusted");
        client
            .read_page(&site.serve_page("/", format!("Article<iframe src={url}></iframe>")))
            .await
            .assert_body_eq("Article");
    };
    tokio::select! { () = serve => {}, () = check => {} }
}

/// The node prefers the headless shell if both browsers are installed, and full Chromium supports different flags, so
/// it needs a separate test.
async fn full_chromium_enforces_egress_policy() {
    let host = Host::start(
        HostKind::Binary,
        &[("PORTHOLE_CHROME", &porthole_tests::harness::hosts::find_full_chromium())],
    )
    .await;
    let (client, site) = (host.connect_mcp_client().await, MockSite::start());
    let build_context = || TestContext { host: &host, client: &client, site: &site };
    every_subresource_is_checked(build_context()).await;
    webrtc_traffic_is_blocked(build_context()).await;
    untrusted_certificate_is_rejected(build_context()).await;
    for sample in porthole_tests::fixtures::pages::serve_sample_pages(&site) {
        client.read_page(&sample.url).await.assert_contains_in_order(&sample.expected_texts);
    }
    host.stop().await;
}

async fn gateway_allowlist_restricts_node_policy() {
    let (allowed_site, blocked_site) = (MockSite::start(), MockSite::start());
    let gateway =
        Host::start_gateway(HostKind::Binary, &[("PORTHOLE_ALLOW_HOSTS", &allowed_site.get_authority())])
            .await;
    let client = gateway.connect_mcp_client().await;
    client.read_page(&allowed_site.serve_page("/", "Allowed")).await.assert_body_eq("Allowed");
    client
        .read_page(&blocked_site.serve_page("/", "Other"))
        .await
        .assert_error("PORTHOLE_PUBLIC_WEB is false");
    assert_eq!(blocked_site.get_request_count("/"), 0);
    gateway.stop().await;
}
