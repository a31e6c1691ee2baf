//! Runs this executable again in Linux namespaces that have only loopback and their own `/etc/hosts`, so that pages can
//! use real host names without contacting those hosts.

use std::{env, ffi::OsStr, fs, path::Path};

use tempfile::NamedTempFile;
use tokio::process::Command;

const MARKER_VARIABLE: &str = "BENCH_IN_NAMESPACE";
/// The PID namespace ends every browser and daemon when the benchmark exits.
const UNSHARE_FLAGS: &str = "--user --map-root-user --mount --net --pid --kill-child --mount-proc";
/// `$0` is the hosts file. The shell remains as process 1, to reap orphans.
const SETUP_SCRIPT: &str =
    r#"PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && mount --bind "$0" /etc/hosts && "$@"; exit $?"#;

pub(super) fn is_current_process_inside() -> bool {
    if env::var_os(MARKER_VARIABLE).is_none() {
        return false;
    }
    let route_table = fs::read_to_string("/proc/net/route").unwrap();
    assert!(route_table.lines().count() <= 1, "{MARKER_VARIABLE} is set outside the benchmark's namespace");
    true
}

fn build_command(hosts_path: &Path) -> Command {
    let mut command = Command::new("unshare");
    command.args(UNSHARE_FLAGS.split(' ')).args(["sh", "-c", SETUP_SCRIPT]).arg(hosts_path);
    command.env(MARKER_VARIABLE, "1").kill_on_drop(true);
    command
}

/// Returns whether the executable exited successfully. Each of `host_names` resolves to loopback for it.
pub(super) async fn run_current_executable(host_names: &[String], arguments: &[&OsStr]) -> bool {
    let hosts_file = NamedTempFile::new().unwrap();
    fs::write(&hosts_file, format!("127.0.0.1 localhost\n127.0.0.1 {}\n", host_names.join("\n127.0.0.1 ")))
        .unwrap();
    let probe_result = build_command(hosts_file.path()).arg("true").output().await;
    let error = match probe_result {
        Ok(output) => {
            (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
        }
        Err(error) => Some(format!("unshare: {error}")),
    };
    if let Some(error) = error {
        eprintln!(
            "This benchmark needs Linux, `ip` from iproute2, and permission to run `unshare {UNSHARE_FLAGS}`: {error}"
        );
        return false;
    }
    let mut command = build_command(hosts_file.path());
    command.arg(env::current_exe().unwrap()).args(arguments).status().await.unwrap().success()
}
