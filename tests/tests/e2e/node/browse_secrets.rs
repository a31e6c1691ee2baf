//! Tests the sources of secrets, their redaction and their restriction to one origin.

use std::os::unix::fs::PermissionsExt;

use base64::{Engine, prelude::BASE64_STANDARD};
use porthole_tests::{
    fixtures::{
        mock_site::MockSite,
        model::MockModel,
        tasks::{self, PASSWORD, USERNAME},
    },
    harness::{
        hosts::{self, HostKind},
        mcp_client::{McpClient, ProtocolGeneration},
        rest_client::RestClient,
    },
};
use serde_json::json;
use tempfile::TempDir;

use crate::node::{browse_steps::BrowseSession, browse_tasks::ShopFixture};

crate::scenarios!(
    own(BINARY): [secret_echoed_by_page_is_redacted, secret_cannot_be_truncated_or_sent_cross_origin],
    own(WORKER): [vault_is_isolated_per_account],
    once: [sign_in_uses_bitwarden_credentials],
);

const SIGN_IN_PLAN: &str =
    "autofill textbox = username | autofill password = password | click button | answer points";

async fn secret_echoed_by_page_is_redacted(kind: HostKind) {
    let fixture = ShopFixture::start(kind, &[]).await;
    let echo_script = "const forms = [this.value, encodeURIComponent(this.value), JSON.stringify(this.value), btoa(this.value)].join(' ; ');
        document.title = out.textContent = forms; history.pushState(0, '', '?' + new URLSearchParams({ p: this.value })); alert(forms); fetch('/x', { method: 'PUT', body: forms })";
    let mut session = BrowseSession::open(
        &fixture.client,
        &fixture.site.serve_page("/", format!("<input type=password oninput=\"{echo_script}\"><p id=out>")),
    )
    .await;
    session.last_reply.assert_text_contains("Secrets for autofill: username, password.");
    let mut combined_output = session
        .perform_action("autofill", "password", json!({ "vault": "password" }))
        .await
        .assert_contains_in_order(&["[secret:password]"])
        .text
        .clone();
    combined_output += &session.call_tool("browse_act", json!({ "action": "wait", "ms": 0 })).await.text;
    combined_output += &session
        .call_tool("browse_act", json!({ "action": "wait", "ms": 0 }))
        .await
        .assert_contains_in_order(&["password filled", " ; [secret:password] ; "])
        .text;
    combined_output += &RestClient::from_host(&fixture.host)
        .get(&format!("{}/events", session.get_run_path()))
        .await
        .to_string();
    assert!(
        !combined_output.contains("s3cret")
            && !combined_output.contains(&BASE64_STANDARD.encode(PASSWORD)[..8]),
        "{combined_output}"
    );
    fixture.host.stop().await;
}

async fn secret_cannot_be_truncated_or_sent_cross_origin(kind: HostKind) {
    let (fixture, other_site) = (ShopFixture::start(kind, &[]).await, MockSite::start());
    let html = format!(
        "<input aria-label=Short maxlength=5><form action={}><input type=search name=q></form>",
        other_site.build_url("/find")
    );
    let mut session = BrowseSession::open(&fixture.client, &fixture.site.serve_page("/", html)).await;
    session
        .perform_action("autofill", "textbox", json!({ "vault": "username" }))
        .await
        .assert_error("does not take");
    session
        .perform_action("autofill", "searchbox", json!({ "vault": "password" }))
        .await
        .assert_error("does not take");
    session
        .perform_action("autofill", "searchbox", json!({ "vault": "username" }))
        .await
        .assert_contains_in_order(&["filled"]);
    session
        .call_tool("browse_act", json!({ "action": "press", "key": "Backspace" }))
        .await
        .assert_error("does not take");
    session
        .perform_action("press", "searchbox", json!({ "key": "Enter" }))
        .await
        .assert_text_contains("needs_confirmation")
        .assert_contains_in_order(&["q=[secret:username]"]);
    assert_eq!(other_site.get_request_count("/find"), 0);
    fixture.host.stop().await;
}

async fn vault_is_isolated_per_account(kind: HostKind) {
    let fixture = ShopFixture::start(kind, &[("PORTHOLE_SHARE_HOSTS", "true")]).await;
    let owner = fixture.host.claim_owner_account().await;
    let guest = owner.invite_user("guest@example.com").await;
    let client = McpClient::connect_with_token(
        &guest.create_api_key_with_act_scope().await,
        &format!("{}/mcp", fixture.host.origin),
        ProtocolGeneration::Modern,
    )
    .await;
    let run_task = async |plan| {
        client.call_tool("browse", json!({ "task": plan, "start": fixture.site.build_url("/login") })).await
    };
    let needs_login_reply = run_task("autofill password = password | stop needs_login").await;
    assert!(fixture.model.get_prompts().pop().unwrap().contains("has no secret of that name"));
    let link = needs_login_reply.text.split_once("?link=").unwrap().1.split(' ').next().unwrap();
    let (path, form) =
        ("/dashboard/secrets/request", [("link", link), ("username", USERNAME), ("password", PASSWORD)]);
    owner.post(path, &form).await.assert_contains(400, "another account");
    guest.get(&format!("{path}?link={link}")).await.assert_contains(200, &fixture.site.get_authority());
    assert_eq!(guest.post(path, &form).await.get_redirect_location(), "/dashboard");
    guest.post(path, &form).await.assert_contains(400, "has been used");
    run_task(SIGN_IN_PLAN).await.assert_contains_in_order(&["[secret:username] has 320 points"]);
    guest
        .post("/dashboard/secrets", &[("site", "a.example"), ("name", "pin"), ("value", "12")])
        .await
        .assert_contains(400, "4 to 500 characters");
    guest
        .post(
            "/dashboard/secrets",
            &[("site", &fixture.site.build_url("/login")), ("name", " PIN"), ("value", "1234")],
        )
        .await
        .get_redirect_location();
    guest
        .post("/dashboard/secrets/delete", &[("key", &format!("{} password", fixture.site.build_url("")))])
        .await
        .get_redirect_location();
    assert!(
        !guest.get("/dashboard").await.assert_contains(200, "<strong>pin</strong>").html.contains(USERNAME)
    );
    BrowseSession::open(&client, &fixture.site.build_url("/login"))
        .await
        .last_reply
        .assert_text_contains("Secrets for autofill: pin, username.");
    let grep_output = std::process::Command::new("grep")
        .args(["-rlD", "skip", "--include=*.sqlite*", "--include=*.db*", USERNAME])
        .arg(fixture.host.home_directory.path())
        .output()
        .unwrap();
    assert!(grep_output.stdout.is_empty(), "{grep_output:?}");
    fixture.host.stop().await;
}

/// A shell script mocks `bw` and prints the output format from the Bitwarden CLI manual.
async fn sign_in_uses_bitwarden_credentials() {
    let (home_directory, site, model) = (TempDir::new().unwrap(), MockSite::start(), MockModel::start());
    tasks::serve_shop(&site);
    let uris = json!([{ "match": null, "uri": "androidapp://shop" }, { "match": null, "uri": site.build_url("/login") }]);
    let item = json!({ "object": "item", "name": "Shop", "login": { "uris": uris, "username": USERNAME, "password": PASSWORD, "totp": null } });
    let mock_bw_path = home_directory.path().join("bw");
    std::fs::write(&mock_bw_path, format!("#!/bin/sh\n[ \"$5\" = Shop ] && cat <<'END'\n{item}\nEND\n"))
        .unwrap();
    std::fs::set_permissions(&mock_bw_path, std::fs::Permissions::from_mode(0o755)).unwrap();
    let search_path = format!("{}:{}", home_directory.path().display(), std::env::var("PATH").unwrap());
    for (item_name, expected_text) in
        [("Shop", "320 points"), ("Bank", "names Bank, which bw did not return")]
    {
        let mut command = hosts::build_isolated_command(
            hosts::find_binary(),
            &home_directory,
            &[("PORTHOLE_MODEL_URL", &model.url), ("PORTHOLE_MODEL", "scripted"), ("PATH", &search_path)],
        );
        let output = command
            .args(["browse", SIGN_IN_PLAN, "--start", &site.build_url("/login"), "--bitwarden", item_name])
            .output()
            .await
            .unwrap();
        assert!(
            format!("{output:?}").contains(expected_text) && !format!("{output:?}").contains("s3cret"),
            "{output:?}"
        );
    }
}
