//! Tests a store whose secrets were sealed under another master key.

use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::{
        dashboard_client::{DashboardClient, PASSWORD},
        hosts::{self, EnvSettings, Host, HostKind, MASTER_KEY},
        mcp_client::create_http_client,
    },
};

crate::scenarios!(
    own(BOTH_HOSTS): [missing_master_key_is_reported],
);

const OTHER_MASTER_KEY: &str = "another-master-key-for-tests-only";
const MISMATCH_MESSAGE: &str = "2 of 2 stored secrets were sealed under another master key";

/// Runs a command on the data directory of `host`. Returns whether it succeeded, and all its output.
async fn run_command(host: &Host, arguments: &[&str], settings: EnvSettings<'_>) -> (bool, String) {
    let mut command = hosts::build_isolated_command(hosts::find_binary(), &host.home_directory, settings);
    let output = command.args(arguments).output().await.unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

async fn save_secret(dashboard: &DashboardClient, name: &str) {
    let form = [("site", "https://shop.example"), ("name", name), ("value", PASSWORD)];
    dashboard.post("/dashboard/secrets", &form).await.get_redirect_location();
}

async fn missing_master_key_is_reported(kind: HostKind) {
    let (host, site) = (Host::start_with_log_file(kind, &[]).await, MockSite::start());
    let (owner, page_url) = (host.claim_owner_account().await, site.serve_page("/", "Checked"));
    save_secret(&owner, "password").await;
    save_secret(&owner.invite_user("guest@example.com").await, "password").await;
    assert!(run_command(&host, &["backup", "backup.json", "--url", &host.origin], &[]).await.0);
    let run_remote_doctor = async |host: &Host| {
        run_command(host, &["doctor", "--url", &host.origin, "--page", &page_url], &[]).await
    };
    let read_log =
        |host: &Host| std::fs::read_to_string(host.home_directory.path().join("porthole.log")).unwrap();

    let host =
        host.kill_and_restart(&[("PORTHOLE_MASTER_KEY", &format!("{OTHER_MASTER_KEY},{MASTER_KEY}"))]).await;
    assert!(!read_log(&host).contains("master key"));
    let (is_success, output) = run_remote_doctor(&host).await;
    assert!(is_success, "{output}");

    let other_key_settings = [("PORTHOLE_MASTER_KEY", OTHER_MASTER_KEY)];
    let host = host.kill_and_restart(&other_key_settings).await;
    let (is_success, output) = run_remote_doctor(&host).await;
    assert!(!is_success && output.contains(MISMATCH_MESSAGE), "{output}");
    if kind == HostKind::Binary {
        assert!(read_log(&host).contains(MISMATCH_MESSAGE));
        let (_, output) = run_command(&host, &["doctor"], &other_key_settings).await;
        assert!(output.contains(&format!("FAILED   stored secrets: {MISMATCH_MESSAGE}")), "{output}");
    }
    let (is_success, output) = run_command(
        &host,
        &["restore", "--replace", "backup.json", "--url", &host.origin],
        &other_key_settings,
    )
    .await;
    assert!(is_success && output.contains(MISMATCH_MESSAGE), "{output}");
    let owner = DashboardClient { origin: host.origin.clone(), ..owner };
    owner.get("/dashboard").await.assert_contains(200, "sealed under another master key");

    save_secret(&owner, "username").await;
    let (is_success, output) = run_remote_doctor(&host).await;
    assert!(is_success && output.contains("warning  stored secrets: 2 of 3"), "{output}");
    assert_eq!(
        create_http_client().get(format!("{}/admin/key-check", host.origin)).send().await.unwrap().status(),
        401
    );
    host.stop().await;
}
