//! Tests search with the providers' default URLs. The gateway runs in the test process, and its HTTP client routes
//! every request to a mock provider on loopback.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream, stream::BoxStream};
use porthole_gateway::{
    CallEvent, Gateway, KeylessSearchPolicy, Settings,
    host::{Clock, HttpClient, JobExecutor, ResponseFuture},
};
use porthole_tests::{
    fixtures::{
        mock_site::MockResponse,
        providers::{MockSearchProvider, PROVIDER_API_KEY, VENDOR_ERROR_TEXT},
    },
    harness::{
        hosts,
        mcp_client::{McpReply, create_http_client},
    },
};
use porthole_wire::{AddressFilter, Job, JobEvent, settings::SettingsReader};
use serde_json::{Value, json};

crate::scenarios!(
    once: [#[quick] keyless_search_fails_over_from_tavily_to_wikipedia, #[quick] disabled_search_sends_no_request],
);

struct FakeSearchBackends {
    tavily: MockSearchProvider,
    wikipedia: MockSearchProvider,
    requested_hosts: Mutex<Vec<String>>,
}

impl HttpClient for FakeSearchBackends {
    fn send(&self, request: axum::http::Request<Bytes>, _: AddressFilter) -> ResponseFuture {
        let (head, body) = request.into_parts();
        let host = head.uri.host().unwrap();
        self.requested_hosts.lock().unwrap().push(host.to_owned());
        let provider = if host.ends_with("wikipedia.org") { &self.wikipedia } else { &self.tavily };
        let url = provider.site.build_url(head.uri.path_and_query().unwrap().as_str());
        let response_future =
            create_http_client().request(head.method, url).headers(head.headers).body(body).send();
        async {
            let (head, body) = axum::http::Response::from(response_future.await.unwrap()).into_parts();
            let body = axum::body::to_bytes(axum::body::Body::new(body), usize::MAX).await.unwrap();
            Ok(axum::http::Response::from_parts(head, stream::iter([Ok(body)]).boxed()))
        }
        .boxed()
    }
}

impl Clock for FakeSearchBackends {
    fn now_ms(&self) -> i64 {
        0
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        tokio::time::sleep(duration).boxed()
    }
}

impl JobExecutor for FakeSearchBackends {
    fn run_job(&self, _: Job) -> BoxStream<'static, JobEvent> {
        panic!("search must not run a job on a node")
    }
}

impl FakeSearchBackends {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            tavily: MockSearchProvider::start_tavily(),
            wikipedia: MockSearchProvider::start_wikipedia(),
            requested_hosts: Mutex::default(),
        })
    }

    fn build_gateway(
        self: &Arc<Self>,
        keyless_policy: KeylessSearchPolicy,
        settings: hosts::EnvSettings<'_>,
    ) -> Gateway {
        let lookup =
            |name: &str| settings.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        Gateway::new(
            Settings::read(&mut SettingsReader::new(&lookup), keyless_policy),
            self.clone(),
            self.clone(),
            self.clone(),
        )
    }
}

async fn call_search_tool(gateway: &Gateway, arguments: Value) -> McpReply {
    let tool =
        porthole_gateway::ToolSet::Connector.list_tools().iter().find(|tool| tool.name == "search").unwrap();
    let Some(CallEvent::Done(reply)) =
        build_local_client(gateway).call_tool(tool, arguments).collect::<Vec<_>>().await.pop()
    else {
        panic!("the last event of the search call is not CallEvent::Done")
    };
    McpReply {
        text: reply.text,
        is_error: reply.is_error,
        block_count: 1,
        structured_content: serde_json::Value::Null,
    }
}

async fn keyless_search_fails_over_from_tavily_to_wikipedia() {
    let backends = FakeSearchBackends::new();
    let gateway = backends
        .build_gateway(KeylessSearchPolicy::EnabledByDefault, &[("PORTHOLE_CONTACT", "help@example.com")]);
    assert!(gateway.describe_search().contains("queries go to Tavily's keyless tier, then Wikipedia"));
    call_search_tool(&gateway, json!({ "query": "boats" }))
        .await
        .assert_contains_in_order(&["Provider: Tavily's keyless tier"])
        .assert_note("a free outside service");

    let quota_error_response = MockResponse::from_json(
        &json!({ "error": { "code": "cap", "message": VENDOR_ERROR_TEXT, "retry_after_seconds": 900 } }),
    );
    backends.tavily.set_next_responses([quota_error_response.clone().status(429), quota_error_response]);
    let reply = call_search_tool(
        &gateway,
        json!({ "query": "boats", "lang": "de", "tbs": "day", "sources": ["web", "news"] }),
    )
    .await;
    reply.assert_contains_in_order(&[
        "**URL:** https://de.wikipedia.org/wiki/Who's_100%25_at_sea%3F\n**Description:** A boat",
        "Provider: Wikipedia",
    ]);
    reply
        .assert_note("Try again in 900 s")
        .assert_note("ignored: tbs")
        .assert_note("Wikipedia has no news search")
        .assert_excludes(VENDOR_ERROR_TEXT);
    assert!(backends.wikipedia.take_requests()[0].get_header("user-agent").ends_with("; +help@example.com)"));
    let mut requested_hosts = backends.requested_hosts.lock().unwrap().clone();
    requested_hosts.sort();
    requested_hosts.dedup();
    assert_eq!(requested_hosts, ["api.tavily.com", "de.wikipedia.org"]);
}

async fn disabled_search_sends_no_request() {
    let (backends, public_web_disabled) = (FakeSearchBackends::new(), ("PORTHOLE_PUBLIC_WEB", "false"));
    for (keyless_policy, settings, expected_error) in [
        (KeylessSearchPolicy::Disabled, &[][..], "no search provider is configured"),
        (
            KeylessSearchPolicy::EnabledByDefault,
            &[("PORTHOLE_KEYLESS_SEARCH", "off")],
            "no search provider is configured",
        ),
        (KeylessSearchPolicy::EnabledByDefault, &[public_web_disabled], "no search provider is configured"),
        (
            KeylessSearchPolicy::EnabledByDefault,
            &[public_web_disabled, ("PORTHOLE_BRAVE_KEY", PROVIDER_API_KEY)],
            "as PORTHOLE_PUBLIC_WEB is false",
        ),
    ] {
        call_search_tool(&backends.build_gateway(keyless_policy, settings), json!({ "query": "boats" }))
            .await
            .assert_error(expected_error);
    }
    assert!(backends.requested_hosts.lock().unwrap().is_empty());
}

fn build_local_client(gateway: &Gateway) -> porthole_gateway::LocalClient {
    let spawner = porthole_gateway::host::BackgroundSpawner(Arc::new(drop));
    porthole_gateway::LocalClient::new(
        gateway.clone(),
        porthole_tests::harness::in_process::FakeHost::new(),
        spawner,
    )
}
