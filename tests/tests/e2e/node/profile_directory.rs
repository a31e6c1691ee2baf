//! `--profile` on an existing directory that the user also opens in Chromium.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use axum::http::HeaderMap;
use porthole_tests::{
    fixtures::{
        mock_site::{MockResponse, MockSite},
        model::MockModel,
    },
    harness::{
        hosts::{self, Host, HostKind},
        mcp_client::McpReply,
        process::{Process, Signal},
    },
    wait_until,
};
use tempfile::TempDir;

use crate::hosts::command_line::run_porthole;

crate::scenarios!(
    once: [
        stored_cookies_and_databases_are_not_world_readable,
        cookie_changes_made_in_chromium_persist,
        profile_locked_by_running_chromium_is_rejected,
        undecryptable_cookies_are_restored,
        cookies_missing_from_newer_database_are_restored,
        failed_launch_does_not_make_stale_database_newer,
    ],
);

struct ProfileFixture {
    temp_directory: TempDir,
    profile_directory: PathBuf,
    site: MockSite,
    model: MockModel,
}

fn create_world_readable_directory(path: &Path) {
    fs::create_dir_all(path).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

/// Whether another user can read a file at or below `path` that contains `text`.
fn is_world_readable(path: &Path, text: &str) -> bool {
    let metadata = path.symlink_metadata().unwrap();
    let mode = metadata.permissions().mode();
    if metadata.is_dir() {
        mode & 0o001 != 0
            && path.read_dir().unwrap().any(|entry| is_world_readable(&entry.unwrap().path(), text))
    } else {
        metadata.is_file()
            && mode & 0o004 != 0
            && String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text)
    }
}

impl ProfileFixture {
    fn new() -> Self {
        let (temp_directory, site) = (TempDir::new().unwrap(), MockSite::start());
        let profile_directory = temp_directory.path().join("profile");
        create_world_readable_directory(&profile_directory);
        site.add_route("/cookies", async |headers: HeaderMap| {
            let header = headers.get("cookie").map_or("", |value| value.to_str().unwrap());
            let mut cookies: Vec<_> = header.split("; ").collect();
            cookies.sort_unstable();
            MockResponse::from_html(format!("<p>Cookies {} end", cookies.join(" ")))
        });
        Self { temp_directory, profile_directory, site, model: MockModel::start() }
    }

    fn serve_cookies(&self, cookies: &[&str]) -> String {
        let page = MockResponse::from_html("<p>Cookies set");
        self.site.serve_response(
            "/set",
            cookies.iter().fold(page, |page, cookie| page.header("set-cookie", cookie)),
        )
    }

    async fn run_browse_command(&self, url: &str) -> McpReply {
        self.browse_with_settings(url, &[]).await
    }

    async fn browse_with_settings(&self, url: &str, settings: hosts::EnvSettings<'_>) -> McpReply {
        let arguments = [
            "browse",
            "answer Cookies",
            "--start",
            url,
            "--profile",
            self.profile_directory.to_str().unwrap(),
        ];
        run_porthole(&arguments, &self.model.build_settings(settings)).await
    }

    fn find_cookie_database(&self) -> PathBuf {
        let paths =
            ["Default/Cookies", "Default/Network/Cookies"].map(|path| self.profile_directory.join(path));
        paths.into_iter().find(|path| path.exists()).unwrap()
    }

    /// Opens `first_url` in one run and sets the `member` cookie in a second run. Returns the cookie database as it was
    /// between the two runs.
    async fn sign_in_on_second_run(&self, first_url: &str) -> Vec<u8> {
        self.run_browse_command(first_url).await.assert_text_contains("Status: complete");
        let stale_database = fs::read(self.find_cookie_database()).unwrap();
        self.run_browse_command(&self.serve_cookies(&["member=1; Max-Age=9999"]))
            .await
            .assert_text_contains("Status: complete");
        stale_database
    }

    fn create_chromium_command(&self) -> tokio::process::Command {
        let program = hosts::write_offline_chrome_wrapper(&self.temp_directory, &hosts::find_full_chromium());
        let mut command = hosts::build_isolated_command(program, &self.temp_directory, &[]);
        command.args(["--headless", "--password-store=basic", "--use-mock-keychain"]);
        command
            .arg(format!("--user-data-dir={}", self.profile_directory.display()))
            .stderr(std::process::Stdio::null());
        command
    }
}

async fn stored_cookies_and_databases_are_not_world_readable() {
    let fixture = ProfileFixture::new();
    let url = fixture.serve_cookies(&["member=a-secret-cookie; Max-Age=9999"]);
    fixture.run_browse_command(&url).await.assert_text_contains("Status: complete");
    assert!(
        fs::read_to_string(fixture.profile_directory.join("porthole-cookies.json"))
            .unwrap()
            .contains("a-secret-cookie")
    );
    assert!(!is_world_readable(&fixture.profile_directory, "a-secret-cookie"));

    let data_directory = fixture.temp_directory.path().join("data");
    create_world_readable_directory(&data_directory.join("databases"));
    let host =
        Host::start(HostKind::Binary, &[("PORTHOLE_DATA_DIR", data_directory.to_str().unwrap())]).await;
    host.claim_owner_account().await;
    assert!(!is_world_readable(&data_directory, "$argon2id$"));
    host.stop().await;
}

async fn cookie_changes_made_in_chromium_persist() {
    let fixture = ProfileFixture::new();
    let first_cookies = ["kept=1; Max-Age=9999", "removed=1; Max-Age=9999", "session=1", "user=anonymous"];
    fixture
        .run_browse_command(&fixture.serve_cookies(&first_cookies))
        .await
        .assert_text_contains("Status: complete");
    let url =
        fixture.serve_cookies(&["added=2; Max-Age=9999", "removed=; Max-Age=0", "user=member; Max-Age=9999"]);
    assert!(
        fixture.create_chromium_command().args(["--dump-dom", &url]).output().await.unwrap().status.success()
    );
    for _ in 0..2 {
        fixture
            .run_browse_command(&fixture.site.build_url("/cookies"))
            .await
            .assert_text_contains("Cookies added=2 kept=1 session=1 user=member end");
    }
}

async fn undecryptable_cookies_are_restored() {
    let fixture = ProfileFixture::new();
    fixture
        .run_browse_command(&fixture.serve_cookies(&["member=1; Max-Age=9999"]))
        .await
        .assert_text_contains("Status: complete");
    let path = fixture.find_cookie_database();
    let mut database = fs::read(&path).unwrap();
    // A browser with a system keyring writes values with the prefix `v11`.
    let offsets: Vec<_> =
        (0..database.len()).filter(|&offset| database[offset..].starts_with(b"v10")).collect();
    assert_ne!(offsets.len(), 0, "the database has no encrypted cookie value");
    for offset in offsets {
        database[offset + 2] = b'1';
    }
    fs::write(path, database).unwrap();
    for _ in 0..2 {
        fixture
            .run_browse_command(&fixture.site.build_url("/cookies"))
            .await
            .assert_text_contains("Cookies member=1 end");
    }
}

/// `cp -r` does not keep modification times, so it can make a stale database the newer file.
async fn cookies_missing_from_newer_database_are_restored() {
    let fixture = ProfileFixture::new();
    fixture.serve_cookies(&["other=1; Max-Age=9999"]);
    let stale_database = fixture.sign_in_on_second_run(&fixture.site.build_cross_site_url("/set")).await;
    fs::write(fixture.find_cookie_database(), stale_database).unwrap();
    fixture
        .run_browse_command(&fixture.site.build_url("/cookies"))
        .await
        .assert_text_contains("Cookies member=1 end");
}

async fn failed_launch_does_not_make_stale_database_newer() {
    let fixture = ProfileFixture::new();
    let stale_database =
        fixture.sign_in_on_second_run(&fixture.serve_cookies(&["visitor=1; Max-Age=9999"])).await;
    // The state after a crash: the last cookie is only in the JSON file.
    let database_path = fixture.find_cookie_database();
    fs::write(&database_path, stale_database).unwrap();
    fs::File::open(&database_path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();

    let failing_browser = fixture.temp_directory.path().join("failing-browser");
    fs::write(&failing_browser, format!("#!/bin/sh\ntouch '{}'\nexit 1\n", database_path.display())).unwrap();
    fs::set_permissions(&failing_browser, Permissions::from_mode(0o755)).unwrap();
    let url = fixture.site.build_url("/cookies");
    fixture.browse_with_settings(&url, &[("PORTHOLE_CHROME", failing_browser.to_str().unwrap())]).await;
    assert!(database_path.metadata().unwrap().modified().unwrap() > SystemTime::UNIX_EPOCH);

    fixture.run_browse_command(&url).await.assert_text_contains("Cookies member=1 visitor=1 end");
}

async fn profile_locked_by_running_chromium_is_rejected() {
    let fixture = ProfileFixture::new();
    let (url, lock_path) =
        (fixture.site.build_url("/cookies"), fixture.profile_directory.join("SingletonLock"));
    let mut chromium =
        Process::start(fixture.create_chromium_command().arg(fixture.site.build_url("/never")));
    wait_until("Chromium has locked the profile", || lock_path.is_symlink()).await;
    fixture.run_browse_command(&url).await.assert_error("another process is using this profile");
    assert!(lock_path.is_symlink());

    chromium.stop_with_signal(Signal::KILL).await;
    assert!(lock_path.is_symlink(), "a killed browser leaves a stale lock");
    fixture.run_browse_command(&url).await.assert_text_contains("Status: complete");
}
