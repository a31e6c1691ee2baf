//! Tests dashboard forms that are submitted after the stored state has changed.

use porthole_tests::harness::{
    dashboard_client::{DashboardClient, HtmlResponse, PASSWORD},
    hosts::{Host, HostKind},
    rest_client::RestClient,
};
use porthole_wire::PROTOCOL_VERSION;

use crate::hosts::account_node::start_mock_node;

crate::scenarios!(
    own(IN_PROCESS): [
        password_reset_of_disabled_account_ends_sessions,
        stale_limits_form_saves_only_edited_fields,
        duplicate_name_is_replaced_only_on_request,
        stale_attach_form_keeps_attached_node,
        full_vault_accepts_only_replacements,
    ],
);

const LIMITS_PATH: &str = "/dashboard/people/limits";

/// Posts every field of the first limits form on `page`, as a browser does, with `edits` applied.
async fn submit_limits_form(owner: &DashboardClient, page: &HtmlResponse, edits: &[(&str, &str)]) {
    let form = page.extract_between(LIMITS_PATH, "</form>");
    let get_attribute = |tag: &'_ str, name: &str| {
        let value = tag.split_once(&format!(" {name}=\"")).and_then(|(_, rest)| rest.split('"').next());
        value.unwrap_or_default().to_owned()
    };
    let inputs = form.split('<').filter(|tag| tag.starts_with("input "));
    let mut fields: Vec<_> =
        inputs.map(|tag| (get_attribute(tag, "name"), get_attribute(tag, "value"))).collect();
    let selected_option = form.split('<').find(|tag| tag.starts_with("option ") && tag.contains(" selected"));
    fields.push(("disabled".to_owned(), selected_option.map_or_default(|tag| get_attribute(tag, "value"))));
    let fields = fields.iter().map(|(name, value)| (&**name, &**value));
    let unedited_fields = fields.filter(|(name, _)| edits.iter().all(|(edited_name, _)| edited_name != name));
    owner
        .post(LIMITS_PATH, &unedited_fields.chain(edits.iter().copied()).collect::<Vec<_>>())
        .await
        .get_redirect_location();
}

async fn edit_current_limits(owner: &DashboardClient, edits: &[(&str, &str)]) {
    submit_limits_form(owner, &owner.get("/dashboard/people").await, edits).await;
}

async fn password_reset_of_disabled_account_ends_sessions(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let owner = host.claim_owner_account().await;
    let (guest, mut anonymous_client) =
        (owner.invite_user("guest@example.com").await, DashboardClient::new_anonymous(&host.origin));
    edit_current_limits(&owner, &[("disabled", "yes")]).await;
    let link =
        owner.post("/dashboard/people/reset", &[("account", guest.get_account_id())]).await.extract_secret();
    let new_password = "another long password";
    let reset_form = [("pass", link.split_once("pass=").unwrap().1), ("password", new_password)];
    let reset_page = anonymous_client.post_and_store_cookie("/join", &reset_form).await;
    edit_current_limits(&owner, &[("disabled", "")]).await;

    assert_eq!(
        guest.get("/dashboard").await.status,
        303,
        "the password reset must invalidate existing sessions"
    );
    reset_page.assert_contains(200, "sign-in is saved").assert_contains(200, "disabled");
    assert_eq!(anonymous_client.cookie, "");
    anonymous_client.sign_in("guest@example.com", PASSWORD).await.assert_contains(400, "do not match");
    anonymous_client.sign_in("guest@example.com", new_password).await.get_redirect_location();
    host.stop().await;
}

async fn stale_limits_form_saves_only_edited_fields(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let owner = host.claim_owner_account().await;
    let guest = owner.invite_user("guest@example.com").await;
    let page_while_active = owner.get("/dashboard/people").await;
    edit_current_limits(&owner, &[("disabled", "yes"), ("calls", "7")]).await;
    submit_limits_form(&owner, &page_while_active, &[("at_once", "3")]).await;
    let page_while_disabled = owner.get("/dashboard/people").await;
    page_while_disabled
        .assert_contains(200, "(disabled)")
        .assert_contains(200, r#"value="7""#)
        .assert_contains(200, r#"value="3""#);

    edit_current_limits(&owner, &[("disabled", "")]).await;
    submit_limits_form(&owner, &page_while_disabled, &[("calls", "")]).await;
    guest.get("/dashboard").await.assert_contains(200, "0 of 1000");
    host.stop().await;
}

async fn duplicate_name_is_replaced_only_on_request(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let owner = host.claim_owner_account().await;
    let save_scope = async |slug, apps, replace| {
        owner.post("/dashboard/apps/scope", &[("slug", slug), ("apps", apps), ("replace", replace)]).await
    };
    let get_scope_apps =
        async || RestClient::from_host(&host).get("/scopes").await["data"][0]["apps"].to_string();
    save_scope("research", "a.example", "").await.get_redirect_location();
    save_scope("Research", "b.example", "").await.assert_contains(409, "a scope named research exists");
    assert_eq!(get_scope_apps().await, r#"["a.example"]"#);
    save_scope("Research", "b.example", "yes").await.get_redirect_location();
    assert_eq!(get_scope_apps().await, r#"["b.example"]"#);

    let save_secret = async |site, replace| {
        let form = [("site", site), ("name", "password"), ("value", PASSWORD), ("replace", replace)];
        owner.post("/dashboard/secrets", &form).await
    };
    save_secret("https://a.example", "").await.get_redirect_location();
    save_secret("https://b.example", "").await.get_redirect_location();
    save_secret("https://a.example", "").await.assert_contains(409, "has a secret of that name");
    save_secret("https://a.example", "yes").await.get_redirect_location();
    host.stop().await;
}

async fn full_vault_accepts_only_replacements(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let owner = host.claim_owner_account().await;
    let save_secret = async |index: u32, replace| {
        let name = format!("secret_{index}");
        let form =
            [("site", "https://a.example"), ("name", &name), ("value", PASSWORD), ("replace", replace)];
        owner.post("/dashboard/secrets", &form).await
    };
    for index in 0..200 {
        save_secret(index, "").await.get_redirect_location();
    }
    save_secret(200, "yes").await.assert_contains(400, "room for only 200 secrets");
    save_secret(0, "").await.assert_contains(409, "has a secret of that name");
    save_secret(0, "yes").await.get_redirect_location();
    host.stop().await;
}

async fn stale_attach_form_keeps_attached_node(kind: HostKind) {
    let (host, first_node, second_node) = (
        Host::start_gateway(kind, &[]).await,
        start_mock_node(PROTOCOL_VERSION),
        start_mock_node(PROTOCOL_VERSION),
    );
    let owner = host.claim_owner_account().await;
    let attach_node =
        async |url: String| owner.post("/dashboard/node", &[("url", &url), ("secret", "s")]).await;
    attach_node(first_node.build_url("/")).await.get_redirect_location();
    attach_node(second_node.build_url("/"))
        .await
        .assert_contains(400, "Detach that one first")
        .assert_contains(400, &first_node.build_url(""));
    host.stop().await;
}
