//! Tests scopes, per-site MCP endpoints, and the dashboard pages that manage them.

use porthole_tests::{
    fixtures::{
        mock_site::{MockResponse, MockSite},
        model::find_control_ref,
        search_variants::{self, META_TOKEN_VARIANT},
    },
    harness::{
        hosts::{Host, HostKind},
        learned_tools::start_learned_site,
        mcp_client::{McpClient, create_http_client},
        rest_client::{RestClient, build_webmcp_script},
        site_tools::{assert_run_failed, get_verified_titles, list_expected_titles},
    },
};
use serde_json::{Value, json};

crate::scenarios!(
    own(BINARY): [
        scope_restricts_tool_lists_and_calls,
        map_enforces_scope,
        page_tools_enforce_scope,
        site_tools_enforce_scope,
        dashboard_invokes_index_run_and_browse_tools,
    ],
    own(BOTH_HOSTS): [dashboard_manages_tools_and_scopes],
);

const RUN_ONLY_TOOL_NAMES: [&str; 5] =
    ["site_discover", "site_run", "site_inspect", "site_resume", "site_cancel"];

fn build_tool_name(site: &MockSite, name: &str) -> String {
    format!("{}__{name}", site.get_authority().replace(['.', ':'], "_"))
}

async fn scope_restricts_tool_lists_and_calls(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let api = RestClient::from_host(&host);
    let unscoped_client = api.connect_mcp_client("/mcp").await;
    let initial_tool_names = unscoped_client.list_tool_names().await;
    let in_scope_site = start_learned_site(&host, "owner", &META_TOKEN_VARIANT).await;
    let out_of_scope_site = start_learned_site(&host, "owner", &META_TOKEN_VARIANT).await;
    let app = in_scope_site.get_authority();
    assert_eq!(unscoped_client.list_tool_names().await, initial_tool_names);
    let out_of_scope_run = unscoped_client
        .call_tool("site_run", json!({ "capability": build_tool_name(&out_of_scope_site, "search") }))
        .await
        .structured_content;
    api.send_expecting_ok("POST /scopes", json!({ "slug": "Research", "apps": [app], "core": "run_only" }))
        .await;
    let (initial_request_count, input) =
        (out_of_scope_site.get_request_count("/"), json!({ "query": "voyage" }));
    let expected_tool_names: Vec<_> =
        [build_tool_name(&in_scope_site, "read_page"), build_tool_name(&in_scope_site, "search")]
            .into_iter()
            .chain(RUN_ONLY_TOOL_NAMES.map(str::to_owned))
            .collect();
    let scope_and_apps_path = format!("/mcp/research?apps={app},{}", out_of_scope_site.get_authority());
    for path in [
        "/mcp/research",
        "/mcp?scope=research",
        &format!("/mcp?apps={app}"),
        &format!("/mcp/{app}"),
        &format!("/api/v1/sites/{app}/mcp"),
        &scope_and_apps_path,
    ] {
        let scoped_client = api.connect_mcp_client(path).await;
        assert_eq!(scoped_client.list_tool_names().await, expected_tool_names, "{path}");
        assert_eq!(
            get_verified_titles(
                &scoped_client
                    .call_tool(&build_tool_name(&in_scope_site, "search"), input.clone())
                    .await
                    .structured_content,
                "http"
            ),
            list_expected_titles("voyage")
        );
        assert_eq!(
            get_verified_titles(
                &scoped_client
                    .call_tool("site_run", json!({ "task": "search for meadow" }))
                    .await
                    .structured_content,
                "http"
            ),
            list_expected_titles("meadow")
        );
        scoped_client
            .call_tool("site_discover", json!({ "query": "library" }))
            .await
            .assert_contains_in_order(&[&app])
            .assert_excludes(&out_of_scope_site.get_authority());
        scoped_client
            .call_tool(&build_tool_name(&out_of_scope_site, "search"), input.clone())
            .await
            .assert_error("not_in_scope");
        for run_arguments in [
            json!({ "capability": build_tool_name(&out_of_scope_site, "search"), "input": input }),
            json!({ "task": "search for a", "targetUrl": out_of_scope_site.build_url("/") }),
        ] {
            scoped_client.call_tool("site_run", run_arguments).await.assert_error("not_in_scope");
        }
        for name in ["site_inspect", "site_cancel"] {
            scoped_client
                .call_tool(name, json!({ "runId": out_of_scope_run["runId"] }))
                .await
                .assert_error("not_in_scope");
        }
        let call_error = scoped_client
            .try_call_tool("read_page", json!({ "url": in_scope_site.build_url("/") }))
            .await
            .err()
            .unwrap();
        assert!(call_error.to_string().contains("not_in_scope"), "{call_error}");
    }
    assert_builtin_tools_enforce_scope(&api, &in_scope_site, &out_of_scope_site, initial_request_count).await;
    assert_scope_selectors_are_validated(&host, &api, &app).await;
    assert!(
        unscoped_client.try_call_tool("no__such", json!({})).await.is_err(),
        "calling an unknown tool must return a protocol error"
    );
}

async fn assert_builtin_tools_enforce_scope(
    api: &RestClient,
    in_scope_site: &MockSite,
    out_of_scope_site: &MockSite,
    initial_request_count: usize,
) {
    let app = in_scope_site.get_authority();
    let all_tools_client = api.connect_mcp_client(&format!("/mcp?apps={app}&core=all")).await;
    for name in ["read_page", "export", "map", "browse_open", "page_open", "site_index"] {
        all_tools_client
            .call_tool(name, json!({ "url": out_of_scope_site.build_url("/") }))
            .await
            .assert_error("not_in_scope");
    }
    assert_eq!(out_of_scope_site.get_request_count("/"), initial_request_count);
    all_tools_client
        .read_page(
            &in_scope_site
                .serve_response("/away", MockResponse::redirect_to(&out_of_scope_site.build_url("/"))),
        )
        .await
        .assert_error("not_in_scope");
    let open_reply_text = all_tools_client
        .call_tool(
            "browse_open",
            json!({ "url": in_scope_site.serve_page("/door", "<a href=/away>Out</a>") }),
        )
        .await
        .text;
    let click_arguments = json!({ "sessionId": open_reply_text.lines().next().unwrap().replace("sessionId: ", ""), "action": "click", "ref": find_control_ref(&open_reply_text, "link") });
    all_tools_client
        .call_tool("browse_act", click_arguments)
        .await
        .assert_error("not_in_scope")
        .assert_excludes("Staff picks");
}

async fn assert_scope_selectors_are_validated(host: &Host, api: &RestClient, app: &str) {
    api.send_expecting_ok(
        "POST /scopes",
        json!({ "slug": "few", "apps": app, "core": ["discover", "read_page"] }),
    )
    .await;
    assert_eq!(
        api.connect_mcp_client("/mcp/few").await.list_tool_names().await[2..],
        ["read_page", "site_discover"]
    );
    api.assert_rejected("POST /scopes", json!({ "slug": "connector", "apps": [app] }), 400, "not connector")
        .await;
    api.assert_rejected(
        "POST /scopes",
        json!({ "slug": "a", "apps": [app], "core": "some" }),
        400,
        "core must be",
    )
    .await;
    api.send_expecting_ok("DELETE /scopes/few", Value::Null).await;
    for (path, expected_status) in [
        ("/mcp/few", 404),
        ("/mcp/connectors", 404),
        ("/mcp?scope=few", 404),
        ("/mcp?apps=", 400),
        ("/mcp?scope=", 400),
    ] {
        let ping_request = create_http_client()
            .post(format!("{}{path}", host.origin))
            .bearer_auth(&api.token)
            .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" }));
        assert_eq!(ping_request.send().await.unwrap().status(), expected_status, "{path}");
    }
    for path in [format!("/api/v1/sites/{app}/mcp"), format!("/mcp?apps={app}")] {
        let challenge = create_http_client()
            .post(format!("{}{path}", host.origin))
            .send()
            .await
            .unwrap()
            .headers()["www-authenticate"]
            .to_str()
            .unwrap()
            .to_owned();
        let resource_metadata: Value = create_http_client()
            .get(challenge.split('"').nth(1).unwrap())
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap();
        assert_eq!(resource_metadata["resource"], format!("{}{path}", host.origin));
    }
}

async fn connect_scoped_client(host: &Host, site: &MockSite) -> McpClient {
    RestClient::from_host(host)
        .connect_mcp_client(&format!("/mcp?apps={}&core=all", site.get_authority()))
        .await
}

async fn map_enforces_scope(kind: HostKind) {
    let (host, in_scope_site, out_of_scope_site) =
        (Host::start_gateway(kind, &[]).await, MockSite::start(), MockSite::start());
    let client = connect_scoped_client(&host, &in_scope_site).await;
    let external_url =
        out_of_scope_site.serve_page("/", "<title>External</title><a href=/private>Private</a>");
    let redirect_url = in_scope_site.serve_response("/redirect", MockResponse::redirect_to(&external_url));
    in_scope_site
        .serve_response("/sitemap.xml", MockResponse::new("text/plain", in_scope_site.build_url("/listed")));
    for sitemap in ["include", "skip", "only"] {
        client.map_site(&redirect_url, json!({ "sitemap": sitemap })).await.assert_error("not_in_scope");
    }

    in_scope_site.serve_response("/sitemap.xml", MockResponse::from_html("Not found").status(404));
    let sitemap_url = out_of_scope_site.serve_response(
        "/sitemap.txt",
        MockResponse::new("text/plain", in_scope_site.build_url("/unlinked")),
    );
    in_scope_site
        .serve_response("/robots.txt", MockResponse::new("text/plain", format!("Sitemap: {sitemap_url}")));
    in_scope_site.serve_page("/about", "<title>About</title>");
    let start_url = in_scope_site.serve_page("/", "<a href=/redirect>Partner</a> <a href=/about>About</a>");
    let reply = client.map_site(&start_url, json!({})).await;
    reply
        .assert_contains_in_order(&[in_scope_site.build_url("/about")])
        .assert_note("not_in_scope")
        .assert_excludes("/unlinked");

    in_scope_site.serve_response(
        "/robots.txt",
        MockResponse::redirect_to(&out_of_scope_site.build_url("/robots.txt")),
    );
    in_scope_site.serve_response("/", MockResponse::redirect_to(&external_url));
    client.map_site(&start_url, json!({ "sitemap": "only" })).await.assert_error("not_in_scope");
    assert_eq!(
        ["/", "/robots.txt", "/sitemap.txt"].map(|path| out_of_scope_site.get_request_count(path)),
        [0; 3]
    );

    let script_url =
        in_scope_site.serve_page("/script", format!("<script>location = '{external_url}'</script>"));
    client.map_site(&script_url, json!({ "sitemap": "skip" })).await.assert_error("not_in_scope");
}

async fn page_tools_enforce_scope(kind: HostKind) {
    let (host, in_scope_site, out_of_scope_site) =
        (Host::start_gateway(kind, &[]).await, MockSite::start(), MockSite::start());
    let client = connect_scoped_client(&host, &in_scope_site).await;
    let frame_url = out_of_scope_site
        .serve_page("/frame", build_webmcp_script("tool('external', () => 'External result')"));
    let result_url = out_of_scope_site
        .serve_page("/result", r#"<script type="application/ld+json">{"name": "Tripod"}</script>"#);
    let html = format!(
        "<iframe allow=tools src={frame_url}></iframe>{}\
         <form action={result_url} toolname=find tooldescription=Finds toolautosubmit><input name=q><button>Go</button></form>",
        build_webmcp_script("tool('internal', () => 'Internal result')")
    );
    let open_reply =
        client.call_tool("page_open", json!({ "url": in_scope_site.serve_page("/", html) })).await;
    let runtime_id = open_reply.text.lines().next().unwrap().replace("runtimeId: ", "");
    let call_tool = async |name: &str, arguments: Value| {
        client
            .call_tool("page_call", json!({ "runtimeId": runtime_id, "tool": name, "arguments": arguments }))
            .await
    };
    open_reply.assert_contains_in_order(&["- internal"]).assert_excludes("- external");
    call_tool("internal", json!({})).await.assert_contains_in_order(&["Internal result"]);
    call_tool("external", json!({})).await.assert_error("not_in_scope");
    call_tool("find", json!({ "q": "tripod" })).await.assert_error("not_in_scope").assert_excludes("Tripod");

    let browse_reply = client.call_tool("browse_open", json!({ "url": in_scope_site.build_url("/") })).await;
    let session_id = browse_reply.text.lines().next().unwrap().replace("sessionId: ", "");
    let call_tool_via_browse_act = async |name: &str| {
        client
            .call_tool("browse_act", json!({ "sessionId": session_id, "action": "call", "name": name }))
            .await
    };
    browse_reply.assert_contains_in_order(&["- internal"]).assert_excludes("- external");
    call_tool_via_browse_act("external").await.assert_error("not_in_scope");
    call_tool_via_browse_act("internal")
        .await
        .assert_contains_in_order(&["- internal"])
        .assert_excludes("- external");
}

async fn site_tools_enforce_scope(kind: HostKind) {
    let (host, in_scope_site, out_of_scope_site) =
        (Host::start_gateway(kind, &[]).await, MockSite::start(), MockSite::start());
    let client = connect_scoped_client(&host, &in_scope_site).await;
    search_variants::serve_meta_token(&in_scope_site);
    search_variants::serve_meta_token(&out_of_scope_site);
    let job_form = client
        .call_tool("site_index", json!({ "url": in_scope_site.build_url("/"), "maxCapabilities": 1 }))
        .await
        .structured_content;
    RestClient::from_host(&host)
        .poll_until(&format!("/index/{}", job_form["id"].as_str().unwrap()), |job_form| {
            job_form["status"] == "done"
        })
        .await;
    // The HTTP redirect is rejected during HTTP replay, and the script redirect in the browser.
    for redirect in [
        MockResponse::redirect_to(&out_of_scope_site.build_url("/")),
        MockResponse::from_html(format!(
            "<script>location = '{}'</script>",
            out_of_scope_site.build_url("/")
        )),
    ] {
        let url = in_scope_site.serve_response("/", redirect);
        assert_run_failed(
            &client
                .call_tool(&build_tool_name(&in_scope_site, "search"), json!({ "query": "voyage" }))
                .await
                .structured_content,
            "not_in_scope",
        );
        assert_run_failed(
            &client
                .call_tool(&build_tool_name(&in_scope_site, "read_page"), json!({ "path": "/" }))
                .await
                .structured_content,
            "not_in_scope",
        );
        client.call_tool("site_index", json!({ "url": url })).await.assert_error("not_in_scope");
    }
    assert_eq!(out_of_scope_site.get_request_count("/api/lookup"), 0);
}

async fn dashboard_manages_tools_and_scopes(kind: HostKind) {
    let host = Host::start_gateway(kind, &[("PORTHOLE_SHARE_HOSTS", "true")]).await;
    let site = start_learned_site(&host, "owner", &META_TOKEN_VARIANT).await;
    let (api, owner, url, app) = (
        RestClient::from_host(&host),
        host.claim_owner_account().await,
        site.build_url("/"),
        site.get_authority(),
    );
    let guest = owner.invite_user("guest@example.com").await;
    let guest_api = guest.create_rest_client().await;
    let build_change_form = |label| [("site", &*app), ("tool", "search"), ("change", label)];

    owner.get("/dashboard/apps").await.assert_contains(200, "Yours, private");
    owner
        .post("/dashboard/apps/scope", &[("slug", "My Reading"), ("apps", &format!(" {url}, example.com"))])
        .await
        .get_redirect_location();
    owner.get("/dashboard/apps").await.assert_contains(200, &format!("{}/mcp/my-reading", host.origin));

    owner.post("/dashboard/apps/tool", &build_change_form("Switch off")).await.get_redirect_location();
    assert!(
        !api.connect_mcp_client("/mcp/my-reading")
            .await
            .list_tool_names()
            .await
            .contains(&build_tool_name(&site, "search"))
    );
    api.assert_rejected(
        &format!("POST /sites/{app}/call/search"),
        json!({ "query": "a" }),
        404,
        "switched off",
    )
    .await;
    assert_run_failed(
        &api.execute_run(json!({ "task": "search for voyage", "targetUrl": url })).await,
        "no_capability",
    );
    owner.post("/dashboard/apps/tool", &build_change_form("Switch on")).await.get_redirect_location();

    for (label, expected_site_count) in [("Publish", 1), ("Unpublish", 0), ("Publish", 1)] {
        owner.post("/dashboard/apps/tool", &build_change_form(label)).await.get_redirect_location();
        assert_eq!(guest_api.get("/sites").await["total"], expected_site_count, "{label}");
    }
    guest.get("/dashboard/apps?q=library").await.assert_contains(200, "Published by someone else");
    guest
        .post("/dashboard/apps/tool", &build_change_form("Unpublish"))
        .await
        .assert_contains(404, "no such tool");
    guest.post("/dashboard/apps/tool", &build_change_form("Switch off")).await.get_redirect_location();
    assert_eq!(
        (
            &guest_api.get("/sites").await["total"],
            get_verified_titles(&api.search_site(&url, "voyage").await, "http")
        ),
        (&json!(0), list_expected_titles("voyage"))
    );
    owner.post("/dashboard/apps/tool", &build_change_form("Forget")).await.get_redirect_location();
    assert_eq!(api.get("/sites").await["sites"][0]["tools"], 1);
}

async fn dashboard_invokes_index_run_and_browse_tools(kind: HostKind) {
    let (host, site) = (Host::start_gateway(kind, &[]).await, MockSite::start());
    let (owner, url) = (host.claim_owner_account().await, site.build_url("/"));
    let submit_tool_form = async |tool: &str, form: &[(&str, &str)]| {
        let page = owner.post(&format!("/dashboard/try/{tool}"), form).await;
        page.assert_contains(200, "The reply");
        page
    };
    search_variants::serve_meta_token(&site);
    owner.get("/dashboard").await.assert_contains(200, "/dashboard/try/browse_open");
    owner.get("/dashboard/try/site_run").await.assert_contains(200, "Write it as JSON.");
    // The server has no model configured, and approvals are disabled.
    for unavailable_tool in ["browse", "browse_approve"] {
        owner.post(&format!("/dashboard/try/{unavailable_tool}"), &[]).await.assert_contains(404, "");
    }

    let open_page = submit_tool_form("browse_open", &[("url", &url)]).await;
    submit_tool_form("browse_close", &[("sessionId", open_page.extract_between("sessionId: ", "\n"))]).await;

    let index_page = submit_tool_form("site_index", &[("url", &url), ("maxCapabilities", "1")]).await;
    let job_form = [("jobId", index_page.extract_between("jobId: ", "\n"))];
    let poll_job = async {
        while submit_tool_form("site_index_status", &job_form).await.html.contains("still learning") {}
    };
    tokio::time::timeout(std::time::Duration::from_mins(3), poll_job)
        .await
        .expect("the index job must finish within 3 minutes");
    let result_page = submit_tool_form(
        "site_run",
        &[("capability", &build_tool_name(&site, "search")), ("input", r#"{"query": "voyage"}"#)],
    )
    .await;
    result_page
        .assert_contains(200, "Status: succeeded")
        .assert_contains(200, list_expected_titles("voyage")[0]);
    host.stop().await;
}
