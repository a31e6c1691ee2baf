//! Tests that stored data stays usable after the server is killed, and in every later version.

use porthole_tests::{
    get_repository_path,
    harness::{
        dashboard_client::{DashboardClient, PASSWORD},
        hosts::{Host, HostKind, TOKEN},
        in_process::FakeHost,
        mcp_client::{McpClient, ProtocolGeneration},
        oauth_client::{OAuthClient, get_connector_status, get_string_field},
        rest_client::RestClient,
    },
};
use serde_json::Value;

crate::scenarios!(
    own(BOTH_HOSTS): [accounts_keys_and_grants_survive_sigkill],
    once: [#[quick] every_stored_format_loads_without_data_loss, #[quick] newer_store_format_is_rejected_unmodified],
);

async fn accounts_keys_and_grants_survive_sigkill(kind: HostKind) {
    let host = Host::start_gateway(kind, &[]).await;
    let (guest, app) = (
        host.claim_owner_account().await.invite_user("guest@example.com").await,
        OAuthClient::register(&host.origin).await,
    );
    let (revoked_key, tokens) = (guest.create_api_key().await, app.obtain_tokens(&guest).await);
    guest
        .post(
            "/dashboard/keys/revoke",
            &[("id", &guest.get("/dashboard").await.extract_hidden_field("API keys", "id"))],
        )
        .await
        .get_redirect_location();
    let key = guest.create_api_key().await;

    let host = host.kill_and_restart(&[]).await;
    let (app, mut guest) = (
        OAuthClient { origin: host.origin.clone(), ..app },
        DashboardClient { origin: host.origin.clone(), ..guest },
    );
    assert_eq!(
        [
            get_connector_status(&host.origin, &key).await,
            get_connector_status(&host.origin, &revoked_key).await
        ],
        [200, 401]
    );
    assert_eq!(app.get_connector_status(&app.refresh_tokens(&tokens).await).await, 200);
    guest.get("/dashboard").await.assert_contains(200, "Test app");
    guest.sign_in("guest@example.com", PASSWORD).await.get_redirect_location();
    host.stop().await;
}

/// Each directory in `tests/stored` contains the database dumps of one format, and the credentials that were issued
/// (`held.json`).
async fn every_stored_format_loads_without_data_loss() {
    let format_directories: Vec<_> = std::fs::read_dir(get_repository_path("tests/stored"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert_ne!(format_directories, [] as [std::path::PathBuf; 0]);
    for format_directory in format_directories {
        let fake_host = FakeHost::new();
        for dump_path in format_directory
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension().unwrap() == "sql")
        {
            let database = rusqlite::Connection::open(
                fake_host.directory.path().join(dump_path.with_extension("sqlite").file_name().unwrap()),
            );
            database.unwrap().execute_batch(&std::fs::read_to_string(dump_path).unwrap()).unwrap();
        }
        let fixture_values: Value =
            std::fs::read_to_string(format_directory.join("held.json")).unwrap().parse().unwrap();
        let (origin_url, claim_link) = fake_host.start_gateway(&[]).await;
        assert_eq!(
            (claim_link, get_connector_status(&origin_url, get_string_field(&fixture_values, "key")).await),
            (None, 200)
        );
        let app = OAuthClient::new(
            &origin_url,
            get_string_field(&fixture_values, "client_id"),
            "https://app.example/callback",
        );
        assert_eq!(app.get_connector_status(&app.refresh_tokens(&fixture_values).await).await, 200);
        let guest = DashboardClient {
            cookie: get_string_field(&fixture_values, "cookie").to_owned(),
            origin: origin_url.clone(),
        };
        guest
            .get("/dashboard")
            .await
            .assert_contains(200, "Laptop")
            .assert_contains(200, "Test app")
            .assert_contains(200, "map 1")
            .assert_contains(200, " of 7");
        guest
            .get(get_string_field(&fixture_values, "invitation"))
            .await
            .assert_contains(200, "Make your account");
        let mut owner = DashboardClient::new_anonymous(&origin_url);
        owner.sign_in("owner@example.com", PASSWORD).await.get_redirect_location();
        owner.get("/dashboard/people").await.assert_contains(200, "guest@example.com");
        let runtime = &RestClient { origin: origin_url.clone(), token: TOKEN.to_owned() }
            .get("/runtimes")
            .await["data"][0];
        assert_eq!([&runtime["name"], &runtime["endReason"]], ["Shopper", "idle"]);
        if let Some(waiting_run_id) = fixture_values["waiting_run"].as_str() {
            let api = RestClient { origin: origin_url.clone(), token: TOKEN.to_owned() };
            assert_eq!(
                api.get(&format!("/runs/{waiting_run_id}")).await["status"],
                "expired",
                "the stored run must be past its expiry time"
            );
            assert_eq!(
                api.connect_mcp_client("/mcp/reading").await.list_tool_names().await[..3],
                fixture_values["scoped_tools"].as_array().unwrap()[..]
            );
            let sites_response = porthole_tests::harness::mcp_client::create_http_client()
                .get(format!("{origin_url}/api/v1/sites"))
                .send()
                .await
                .unwrap();
            assert_eq!(sites_response.json::<Value>().await.unwrap()["sites"][0]["tools"], 1);
        }
        // This error means that the account's node was contacted, so its secret was unsealed.
        let client = McpClient::connect_http(&format!("{origin_url}/mcp"), ProtocolGeneration::Modern).await;
        client.read_page("a.example").await.assert_error("your own node did not respond as a Porthole node");
    }
}

async fn newer_store_format_is_rejected_unmodified() {
    let fake_host = FakeHost::new();
    let (origin_url, _) = fake_host.start_gateway(&[]).await;
    let directory = rusqlite::Connection::open(fake_host.directory.path().join("directory.sqlite")).unwrap();
    directory.execute("UPDATE format SET version = 999", []).unwrap();
    DashboardClient::new_anonymous(&origin_url)
        .sign_in("a@example.com", PASSWORD)
        .await
        .assert_contains(503, "Storage failed");
    assert_eq!(directory.query_row("SELECT count(*) FROM attempts", [], |row| row.get(0)), Ok(0));
}
