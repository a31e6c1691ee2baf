//! Tests the step-by-step `browse_*` tools.

use porthole_tests::{
    fixtures::{model::find_control_ref, tasks},
    harness::{
        mcp_client::{McpClient, McpReply},
        rest_client::RestClient,
    },
};
use serde_json::{Value, json};

use crate::{TestContext, node::browse_tasks::connect_full_endpoint};

crate::scenarios!(
    shared(BINARY): [
        #[quick] snapshot_contains_text_and_controls,
        session_cannot_bypass_approval_gate,
        step_waits_for_delayed_bodies_and_time_sliced_rendering,
        scrolling_skips_no_rows,
        field_value_is_preserved_up_to_length_limit,
    ],
);

pub(crate) struct BrowseSession<'a> {
    client: &'a McpClient,
    id: String,
    pub(crate) last_reply: McpReply,
}

impl<'a> BrowseSession<'a> {
    pub(crate) async fn open(client: &'a McpClient, url: &str) -> Self {
        let last_reply = client.call_tool("browse_open", json!({ "url": url })).await;
        let id = last_reply
            .assert_text_contains("sessionId: ")
            .text
            .lines()
            .next()
            .unwrap()
            .replace("sessionId: ", "");
        Self { client, id, last_reply }
    }

    pub(crate) async fn call_tool(&mut self, tool: &str, mut arguments: Value) -> &McpReply {
        arguments["sessionId"] = self.id.clone().into();
        self.last_reply = self.client.call_tool(tool, arguments).await;
        &self.last_reply
    }

    pub(crate) async fn perform_action(
        &mut self,
        action: &str,
        control_label: &str,
        mut arguments: Value,
    ) -> &McpReply {
        (arguments["action"], arguments["ref"]) =
            (action.into(), find_control_ref(&self.last_reply.text, control_label).into());
        self.call_tool("browse_act", arguments).await
    }

    pub(crate) async fn click_control(&mut self, control_label: &str) -> &McpReply {
        self.perform_action("click", control_label, json!({})).await
    }

    pub(crate) async fn wait_for_text(&mut self, expected_text: &str) {
        for _ in 0..300 {
            if self.last_reply.text.contains(expected_text) {
                break;
            }
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            self.call_tool("browse_snapshot", json!({})).await;
        }
        self.last_reply.assert_text_contains(expected_text);
    }

    pub(crate) async fn close(mut self) {
        self.call_tool("browse_close", json!({})).await.assert_text_contains("closed");
    }

    pub(crate) fn get_run_path(&self) -> String {
        format!("/runs/{}", self.id)
    }
}

async fn snapshot_contains_text_and_controls(TestContext { host, site, .. }: TestContext<'_>) {
    tasks::serve_shop(site);
    let client = connect_full_endpoint(host).await;
    let mut session = BrowseSession::open(&client, &site.build_url("/")).await;
    session.last_reply.assert_contains_in_order(&["# Camera shop\nMotto: follow the light\n[e1 searchbox Products] [e2 button Search]\n[e3 link Warranty] [e4 link Catalogue]"]);
    session
        .perform_action("fill", "searchbox", json!({ "value": "film" }))
        .await
        .assert_contains_in_order(&["[e1 searchbox Products = \"film\"]"]);
    session
        .call_tool("browse_act", json!({ "action": "Open", "value": site.build_url("/returns") }))
        .await
        .assert_contains_in_order(&["Cookies?"]);
    session
        .call_tool("browse_act", json!({ "action": "click", "ref": "@e2" }))
        .await
        .assert_error("not on the page any more");
    session.click_control("button Details").await.assert_error("covers that control");
    session.call_tool("browse_act", json!({ "action": "click" })).await.assert_error("needs a ref");
    session
        .call_tool("browse_act", json!({ "action": "open", "value": site.build_url("/manual") }))
        .await
        .assert_text_contains("offset=")
        .assert_excludes("rewind");
    session
        .call_tool("browse_snapshot", json!({ "offset": 20_000 }))
        .await
        .assert_contains_in_order(&["always rewind"]);
    session.call_tool("browse_close", json!({})).await.assert_text_contains("closed");
    session.call_tool("browse_snapshot", json!({})).await.assert_error("stopped");
}

async fn session_cannot_bypass_approval_gate(TestContext { host, site, .. }: TestContext<'_>) {
    let (client, api) = (connect_full_endpoint(host).await, RestClient::from_host(host));
    let session = BrowseSession::open(&client, &site.serve_page("/", "Hello")).await;
    let runtime_id = api.get(&session.get_run_path()).await["runtimeId"].as_str().unwrap().to_owned();
    assert_eq!(api.get(&format!("/runtimes/{runtime_id}")).await["connection"], Value::Null);
    client
        .call_tool("page_tools", json!({ "runtimeId": runtime_id }))
        .await
        .assert_error("wrong session type");
    session.close().await;
}

async fn step_waits_for_delayed_bodies_and_time_sliced_rendering(
    TestContext { host, site, .. }: TestContext<'_>,
) {
    site.add_route("/late", async || {
        let delay_chunk = async |(delay_ms, text)| {
            tokio::time::sleep(std::time::Duration::from_millis(delay_ms)).await;
            Ok::<_, std::convert::Infallible>(text)
        };
        axum::body::Body::from_stream(futures::StreamExt::then(
            futures::stream::iter([(0, "Arr"), (900, "ived")]),
            delay_chunk,
        ))
    });
    let client = connect_full_endpoint(host).await;
    for script in [
        "fetch('/late').then((answer) => answer.text()).then(show)",
        "const x = new XMLHttpRequest(); x.open('GET', '/late'); x.onload = () => show(x.response); x.send()",
        "const c = new MessageChannel(), end = Date.now() + 400; c.port1.onmessage = () => Date.now() < end ? c.port2.postMessage(0) : show('Arrived'); c.port2.postMessage(0)",
    ] {
        let html = format!(
            "<script>const show = (text) => out.append(text)</script><button onclick=\"{script}\">Go</button><p id=out>"
        );
        let mut session = BrowseSession::open(&client, &site.serve_page("/", html)).await;
        session.click_control("button").await.assert_contains_in_order(&["Arrived"]);
        session.close().await;
    }
}

async fn scrolling_skips_no_rows(TestContext { host, site, .. }: TestContext<'_>) {
    let html = "<div style=height:5000px></div><pre id=rows style=position:fixed;top:0></pre><script>(onscroll = () => \
        rows.textContent = Array.from({ length: 8 }, (_, n) => `Row ${Math.floor(scrollY / 100) + n}.`).join(' '))()</script>";
    let client = connect_full_endpoint(host).await;
    let mut session = BrowseSession::open(&client, &site.serve_page("/", html)).await;
    for row in ["Row 8.", "Row 14."] {
        session.call_tool("browse_act", json!({ "action": "scroll" })).await.assert_contains_in_order(&[row]);
    }
    session.close().await;
}

async fn field_value_is_preserved_up_to_length_limit(TestContext { host, site, .. }: TestContext<'_>) {
    let wiki_text = (0..100)
        .fold(String::new(), |text, number| text + &format!("  * line {number} of a \"wiki\" page\n"));
    let html = format!(
        "<textarea aria-label=Short oninput='out.textContent = this.value.length'>{wiki_text}</textarea><p id=out></p>\
         <textarea aria-label=Long>{}</textarea>",
        "x".repeat(10_001)
    );
    let client = connect_full_endpoint(host).await;
    let mut session = BrowseSession::open(&client, &site.serve_page("/", html)).await;
    session.last_reply.assert_contains_in_order(&[
        format!("Short = {}]", json!(wiki_text)),
        "(cut: the first 10000 of 10001 characters".to_owned(),
    ]);
    for value in ["  indented \n", " "] {
        let expected = format!("Short = {}]\n{}\n", json!(value), value.len());
        session
            .perform_action("fill", "textbox Short", json!({ "value": value }))
            .await
            .assert_contains_in_order(&[expected]);
    }
    session.close().await;
}
