//! Tests the release archive and the deployment script.

use std::os::unix::fs::PermissionsExt;

use porthole_tests::{fixtures::mock_site::MockSite, get_repository_path, harness::hosts};

crate::scenarios!(
    once: [binary_from_release_archive_reads_page, deploy_script_validates_settings_before_upload],
);

async fn binary_from_release_archive_reads_page() {
    let (home, site) = (tempfile::tempdir().unwrap(), MockSite::start());
    let script = r#"archive=$(cd "$1" && infra/dist.sh "$2" "$OLDPWD") && tar -xzf "$archive" && ls porthole-*/docs/tools.md && porthole-*/porthole read "$3""#;
    // The debug binary is large, and the default compression level would take most of this scenario's time.
    let mut shell = hosts::build_isolated_command("sh", &home, &[("GZIP", "-1")]);
    shell
        .args(["-c", script, "sh"])
        .arg(get_repository_path(""))
        .arg(hosts::find_binary())
        .arg(site.serve_page("/", "From the archive"));
    let output = shell.output().await.unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("From the archive"), "{output:?}");
}

/// Uses a mock `wrangler` whose Worker already has a master key. Each case exits before any node is contacted.
async fn deploy_script_validates_settings_before_upload() {
    let home = tempfile::tempdir().unwrap();
    let wrangler = home.path().join("wrangler");
    std::fs::write(
        &wrangler,
        "#!/bin/sh\necho \"$1\" >>asked\necho '[{\"name\":\"PORTHOLE_MASTER_KEY\"}]'\n",
    )
    .unwrap();
    std::fs::set_permissions(&wrangler, std::fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", home.path().display(), std::env::var("PATH").unwrap());
    for (url, nodes, expected_error) in [
        ("", "a.example", "PORTHOLE_PUBLIC_URL: "),
        ("http://mcp.example", "a.example", "PORTHOLE_PUBLIC_URL: "),
        ("mcp.example", "", "PORTHOLE_NODES: "),
        ("mcp.example", "a.example:8080", "PORTHOLE_NODES: "),
        ("mcp.example", "a.example, eu=127.0.0.1:9001", "PORTHOLE_NODES: \"127.0.0.1:9001\""),
        ("https://MCP.example/", "eu = https://a.example,b.example", "The Worker has a master key"),
    ] {
        let settings = [
            ("PORTHOLE_PUBLIC_URL", url),
            ("PORTHOLE_NODES", nodes),
            ("PORTHOLE_MASTER_KEY", ""),
            ("PATH", &path),
        ];
        let output = hosts::build_isolated_command(get_repository_path("infra/deploy.sh"), &home, &settings)
            .arg("false")
            .output()
            .await
            .unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(expected_error),
            "{output:?}"
        );
    }
    assert_eq!(std::fs::read_to_string(home.path().join("asked")).unwrap(), "secret\n");
}
