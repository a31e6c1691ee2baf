//! Backup and restore of stores that do not fit in one request.

use futures::{StreamExt, stream};
use porthole_gateway::admin::MAX_BODY_BYTES;
use porthole_tests::harness::{
    hosts::{Host, HostKind},
    in_process::create_admin_token,
    mcp_client::{McpReply, create_http_client},
    oauth_client::{OAuthClient, get_string_field, post_registration},
};
use serde_json::{Value, json};

use crate::{gateway::accounts::is_text_on_disk, hosts::command_line::run_porthole};

crate::scenarios!(
    own(BOTH_HOSTS): [
        #[slow] directory_over_request_limit_is_backed_up_and_restored,
        backup_pages_come_from_one_snapshot,
        account_deletion_drops_snapshot_of_interrupted_backup,
    ],
    once: [backup_lists_accounts_of_every_inventory_page],
);

/// A backup page of 1 MiB holds about 100 clients from `register_large_clients`.
const TWO_PAGE_CLIENT_COUNT: usize = 110;

/// Registers clients of about 10 kB each, as anyone can without a credential. Returns their ids.
async fn register_large_clients(host: &Host, client_count: usize) -> Vec<String> {
    let redirect_uris = vec![format!("https://app.example/{}", "a".repeat(1_000)); 10];
    let metadata = json!({ "redirect_uris": redirect_uris, "token_endpoint_auth_method": "none" });
    let register_client = async |_| {
        get_string_field(&post_registration(&host.origin, &metadata).await.1, "client_id").to_owned()
    };
    stream::iter(0..client_count).map(register_client).buffered(8).collect().await
}

async fn create_backup(host: &Host) -> Value {
    let path = host.home_directory.path().join("backup.json");
    run_porthole(&["backup", path.to_str().unwrap(), "--url", &host.origin], &[])
        .await
        .assert_text_contains("Backed up");
    std::fs::read_to_string(path).unwrap().parse().unwrap()
}

async fn restore_backup(host: &Host, backup: &Value) -> McpReply {
    let path = host.home_directory.path().join("restore.json");
    std::fs::write(&path, backup.to_string()).unwrap();
    run_porthole(&["restore", "--replace", path.to_str().unwrap(), "--url", &host.origin], &[]).await
}

fn get_directory_rows<'a>(backup: &'a mut Value, table: &str) -> &'a mut Vec<Value> {
    backup["porthole_databases"]["directory"]["tables"][table].as_array_mut().unwrap()
}

async fn directory_over_request_limit_is_backed_up_and_restored(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let owner = host.claim_owner_account().await;
    register_large_clients(&host, 1_700).await;
    owner.create_invitation().await;
    let mut backup = create_backup(&host).await;
    assert!(backup.to_string().len() > MAX_BODY_BYTES);
    assert_eq!(get_directory_rows(&mut backup, "clients").len(), 1_700);

    // A constraint fails only after every page has been staged, and the live tables stay as they were.
    let later_app = OAuthClient::register(&host.origin).await;
    let mut invalid_backup = backup.clone();
    let clients = get_directory_rows(&mut invalid_backup, "clients");
    clients.truncate(300);
    clients.push(clients[0].clone());
    restore_backup(&host, &invalid_backup).await.assert_error("directory was not restored");
    owner.get(&later_app.build_authorize_url(&[])).await.assert_contains(200, "Test app");

    restore_backup(&host, &backup).await.assert_text_contains("Restored 2 databases");
    let is_identical = create_backup(&host).await == backup;
    assert!(is_identical, "the restored store differs from the backup");
    host.stop().await;
}

async fn request_directory_page(host: &Host, cursor: &str) -> reqwest::Response {
    let url =
        url::Url::parse_with_params(&format!("{}/admin/store/directory", host.origin), [("cursor", cursor)]);
    create_http_client().get(url.unwrap()).bearer_auth(create_admin_token()).send().await.unwrap()
}

async fn account_deletion_drops_snapshot_of_interrupted_backup(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let guest = host.claim_owner_account().await.invite_user("guest@example.com").await;
    register_large_clients(&host, TWO_PAGE_CLIENT_COUNT).await;
    let first_page: Value = request_directory_page(&host, "").await.json().await.unwrap();
    assert!(kind == HostKind::Worker || is_text_on_disk(&host, "guest@"));

    guest.post("/dashboard/delete", &[("email", "guest@example.com")]).await.get_redirect_location();
    assert!(kind == HostKind::Worker || !is_text_on_disk(&host, "guest@"));
    let response = request_directory_page(&host, get_string_field(&first_page, "next_cursor")).await;
    assert!(response.text().await.unwrap().contains("a deletion or another backup or restore cancelled it"));
    host.stop().await;
}

async fn backup_pages_come_from_one_snapshot(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let mut expected_ids = register_large_clients(&host, TWO_PAGE_CLIENT_COUNT).await;
    let request_page = async |cursor: &str| request_directory_page(&host, cursor).await;
    let cancelled_page: Value = request_page("").await.json().await.unwrap();
    let first_page: Value = request_page("").await.json().await.unwrap();
    let cancelled_response = request_page(get_string_field(&cancelled_page, "next_cursor")).await;
    assert!(cancelled_response.text().await.unwrap().contains("another backup or restore cancelled it"));

    register_large_clients(&host, 1).await;
    let last_page: Value =
        request_page(get_string_field(&first_page, "next_cursor")).await.json().await.unwrap();
    let rows = [&first_page["content"], &last_page].map(|page| page["tables"]["clients"].as_array().unwrap());
    let mut client_ids: Vec<_> = rows.into_iter().flatten().map(|row| row[0].as_str().unwrap()).collect();
    client_ids.sort_unstable();
    expected_ids.sort_unstable();
    assert_eq!(client_ids, expected_ids);
    let repeated_response = request_page(get_string_field(&first_page, "next_cursor")).await;
    assert_eq!(repeated_response.status(), 503, "the snapshot is dropped after its last page");
    host.stop().await;
}

async fn backup_lists_accounts_of_every_inventory_page() {
    let host = Host::start_gateway(HostKind::Binary, &[]).await;
    let mut backup = create_backup(&host).await;
    let create_account_row =
        |index| json!([format!("{index:016x}"), format!("{index}@example.com"), null, null, 0, 0]);
    // An inventory page lists 1,000 accounts.
    get_directory_rows(&mut backup, "accounts").extend((1..=1_010).map(create_account_row));
    restore_backup(&host, &backup).await.assert_text_contains("Restored");
    assert_eq!(create_backup(&host).await["porthole_databases"].as_object().unwrap().len(), 1_012);
    host.stop().await;
}
