//! Tests which environment variables the node's child processes inherit.

use std::{os::unix::fs::PermissionsExt, path::Path};

use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::{
        hosts::{self, Host, HostKind},
        mcp_client::create_http_client,
        rest_client::RestClient,
    },
};
use serde_json::json;

crate::scenarios!(
    once: [child_processes_inherit_only_allowlisted_variables],
);

/// Writes a script at `wrapper` that saves its environment in `<wrapper>.env` and then runs `program`.
fn write_recording_wrapper(wrapper: &Path, program: &Path) -> String {
    let script =
        format!("#!/bin/sh\nenv >>'{}.env'\nexec '{}' \"$@\"\n", wrapper.display(), program.display());
    std::fs::write(wrapper, script).unwrap();
    std::fs::set_permissions(wrapper, std::fs::Permissions::from_mode(0o755)).unwrap();
    wrapper.display().to_string()
}

async fn child_processes_inherit_only_allowlisted_variables() {
    let (directory, site, lighthouse) =
        (tempfile::tempdir().unwrap(), MockSite::start(), hosts::get_lighthouse_directory().await);
    let (wrappers, lighthouse) = (directory.path(), Path::new(&lighthouse));
    for name in ["node_modules", "package.json", "package-lock.json"] {
        std::os::unix::fs::symlink(lighthouse.join(name), wrappers.join(name)).unwrap();
    }
    write_recording_wrapper(&wrappers.join("node"), &lighthouse.join("node"));
    let chromium = write_recording_wrapper(&wrappers.join("chromium"), hosts::find_full_chromium().as_ref());
    let chromedriver = write_recording_wrapper(&wrappers.join("chromedriver"), "chromedriver".as_ref());
    let settings = [
        ("PORTHOLE_CHROME", &*chromium),
        ("PORTHOLE_CHROMEDRIVER", &chromedriver),
        ("PORTHOLE_LIGHTHOUSE_DIR", wrappers.to_str().unwrap()),
        ("PORTHOLE_SECRET", "password=SHOP_PASSWORD@https://shop.example"),
        ("SHOP_PASSWORD", "a-shop-password"),
        ("BW_SESSION", "a-vault-session"),
        ("UNRELATED_API_KEY", "an-unrelated-key"),
        ("TZ", "Asia/Tokyo"),
    ];
    let host = Host::start(HostKind::Binary, &settings).await;
    let audit_arguments = json!({ "url": site.serve_page("/", "Audited"), "categories": ["seo"] });
    host.connect_mcp_client()
        .await
        .call_tool("performance", audit_arguments)
        .await
        .assert_text_contains("SEO");
    let runtime = RestClient::from_host(&host).create_runtime(json!({})).await;
    let session = create_http_client()
        .post(format!("{}/session", runtime.get_connection_url("webDriverUrl")))
        .body("{}")
        .send()
        .await;
    assert_eq!(session.unwrap().status(), 200);

    for program in ["chromium", "chromedriver", "node"] {
        let environment = std::fs::read_to_string(wrappers.join(format!("{program}.env"))).unwrap();
        let is_inherited =
            |name: &&str| environment.lines().any(|line| line.starts_with(&format!("{name}=")));
        let inherited_names: Vec<_> = settings.iter().map(|(name, _)| *name).filter(is_inherited).collect();
        assert_eq!(inherited_names, ["TZ"], "{program}");
    }
    host.stop().await;
}
