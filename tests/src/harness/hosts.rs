//! The hosts under test: the `porthole` binary, the compiled Worker on workerd, and a gateway in the test process.

use std::{fmt::Write, os::unix::fs::PermissionsExt, path::PathBuf, sync::OnceLock};

use reqwest::Method;
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    process::Command,
    sync::{Mutex, OnceCell},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    fixtures::mock_site,
    get_repository_path,
    harness::{
        dashboard_client::DashboardClient,
        in_process,
        mcp_client::{McpClient, ProtocolGeneration},
        process::{Process, Signal},
        rest_client::RestClient,
    },
};

pub const TOKEN: &str = "a-token-for-tests-only";
pub const MASTER_KEY: &str = "a-master-key-that-is-for-tests-only";
pub const NODE_SECRET: &str = "a-node-secret-for-tests-only";

const LOG_FILE_NAME: &str = "porthole.log";

pub type EnvSettings<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostKind {
    Binary,
    Worker,
    /// The gateway's router in the test process, with a scripted node. See the `in_process` module.
    InProcess,
}

impl HostKind {
    /// The hosts that Porthole is deployed on.
    pub const DEPLOYABLE_KINDS: [Self; 2] = [Self::Binary, Self::Worker];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Binary => "binary",
            Self::Worker => "worker",
            Self::InProcess => "in-process",
        }
    }
}

static BINARY_PATH_OVERRIDE: OnceLock<PathBuf> = OnceLock::new();

/// Makes `find_binary` return `path` for the rest of this process.
pub fn override_binary_path(path: PathBuf) {
    BINARY_PATH_OVERRIDE.set(path).expect("the binary path is already overridden");
}

/// Returns the path of the `porthole` binary built with the same Cargo profile as the running test or benchmark.
pub fn find_binary() -> PathBuf {
    if let Some(path) = BINARY_PATH_OVERRIDE.get() {
        return path.clone();
    }
    let current_executable = std::env::current_exe().unwrap();
    let binary_path = current_executable
        .ancestors()
        .map(|directory| directory.join("porthole"))
        .find(|path| path.is_file());
    binary_path.expect("the porthole binary was not found; run `make test` to build it")
}

pub fn find_full_chromium() -> String {
    let programs =
        ["chromium", "google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"];
    programs
        .into_iter()
        .find_map(|program| which::which(program).ok())
        .expect("neither Chromium nor Chrome was found; install one")
        .display()
        .to_string()
}

/// Writes a script that starts `chrome` with only loopback names resolvable, because that browser has no egress proxy.
pub fn write_offline_chrome_wrapper(home_directory: &TempDir, chrome: &str) -> PathBuf {
    write_chrome_wrapper(home_directory, chrome, &[])
}

/// Like `write_offline_chrome_wrapper`, but the names that match `host_patterns` are resolvable too.
pub fn write_chrome_wrapper(home_directory: &TempDir, chrome: &str, host_patterns: &[&str]) -> PathBuf {
    let wrapper = home_directory.path().join("chrome");
    let exclusions = [&["127.0.0.1", "localhost"], host_patterns].concat().join(", EXCLUDE ");
    let flags = format!(
        "--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE {exclusions}' \
        --disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
    );
    let sandbox_flag = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
    std::fs::write(&wrapper, format!("#!/bin/sh\nexec '{chrome}' {flags} {sandbox_flag} \"$@\"\n")).unwrap();
    std::fs::set_permissions(&wrapper, std::fs::Permissions::from_mode(0o755)).unwrap();
    wrapper
}

/// Merges `settings` over the defaults of every process under test, which allow connections only to the mock sites.
pub(super) fn merge_default_settings(settings: EnvSettings<'_>) -> std::collections::BTreeMap<&str, &str> {
    let defaults = [
        ("PORTHOLE_PUBLIC_WEB", "false"),
        ("PORTHOLE_ALLOW_HOSTS", mock_site::get_allowed_hosts()),
        ("PORTHOLE_LISTEN", "127.0.0.1:0"),
        ("PORTHOLE_TOKEN", TOKEN),
        ("PORTHOLE_MASTER_KEY", MASTER_KEY),
        ("PORTHOLE_NODE_SECRET", NODE_SECRET),
    ];
    defaults.into_iter().chain(settings.iter().copied()).collect()
}

/// Builds a command that runs in `home_directory`, stores its files there, and does not inherit the developer's
/// `PORTHOLE_*` settings.
pub fn build_isolated_command(
    program: impl AsRef<std::ffi::OsStr>,
    home_directory: &TempDir,
    settings: EnvSettings<'_>,
) -> Command {
    let mut command = Command::new(program);
    let is_developer_setting =
        |name: &str| name.starts_with("PORTHOLE_") && !matches!(name, "PORTHOLE_CHROME" | "PORTHOLE_LOG");
    for (name, _) in std::env::vars().filter(|(name, _)| is_developer_setting(name)) {
        command.env_remove(name);
    }
    command
        .current_dir(home_directory)
        .env("TMPDIR", home_directory.path())
        .env("PORTHOLE_DATA_DIR", home_directory.path().join("data"));
    if let Ok(log) = std::fs::File::options().append(true).open(home_directory.path().join(LOG_FILE_NAME)) {
        command.stderr(log);
    }
    command.envs(merge_default_settings(settings)).kill_on_drop(true);
    command
}

/// Returns a data directory in which `porthole setup` has installed Lighthouse. It persists between test runs.
pub async fn get_lighthouse_data_directory() -> &'static str {
    static DATA_DIRECTORY: OnceCell<String> = OnceCell::const_new();
    let install = async || {
        let directory = find_binary().with_file_name("test-data").display().to_string();
        let mut setup = build_isolated_command(
            find_binary(),
            &TempDir::new().unwrap(),
            &[("PORTHOLE_DATA_DIR", &directory)],
        );
        let output = setup
            .arg("setup")
            .current_dir(get_repository_path(""))
            .env_remove("TMPDIR")
            .output()
            .await
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        directory
    };
    DATA_DIRECTORY.get_or_init(install).await
}

/// Returns only the Lighthouse subdirectory, for a server, whose data directory must not persist after its test.
pub async fn get_lighthouse_directory() -> String {
    format!("{}/lighthouse", get_lighthouse_data_directory().await)
}

/// Settings for a node that many scenarios use concurrently.
pub const SHARED_NODE_SETTINGS: EnvSettings<'_> =
    &[("PORTHOLE_CONCURRENCY", "16"), ("PORTHOLE_RUNTIMES", "48")];

/// A `porthole node` process that starts on first use, and serves every gateway that has no dedicated node.
struct SharedNode(Mutex<Option<(Process, String, TempDir)>>);

static SHARED_NODE: SharedNode = SharedNode(Mutex::const_new(None));
/// Separate, because a node with Lighthouse keeps another browser and a Node.js process running.
static SHARED_AUDIT_NODE: SharedNode = SharedNode(Mutex::const_new(None));

impl SharedNode {
    async fn get_origin(&self, settings: EnvSettings<'_>) -> String {
        let mut node = self.0.lock().await;
        if node.is_none() {
            let home_directory = TempDir::new().unwrap();
            let (process, origin) =
                start_node(&home_directory, &[SHARED_NODE_SETTINGS, settings].concat()).await;
            *node = Some((process, origin, home_directory));
        }
        node.as_ref().unwrap().1.clone()
    }
}

/// The value of `PORTHOLE_NODES` for a gateway that runs audits.
pub async fn get_audit_node_origin() -> String {
    SHARED_AUDIT_NODE.get_origin(&[("PORTHOLE_LIGHTHOUSE_DIR", &get_lighthouse_directory().await)]).await
}

/// Statics are never dropped, so a program that has called `Host::start_gateway` must call this before it exits.
pub async fn stop_shared_nodes() {
    for node in [&SHARED_NODE, &SHARED_AUDIT_NODE] {
        if let Some((mut process, _, _home_directory)) = node.0.lock().await.take() {
            assert!(
                process.stop_with_signal(Signal::TERM).await,
                "the shared node did not exit successfully on SIGTERM"
            );
        }
    }
}

/// Stops the owner's runtimes when dropped. A page left open on a shared node could send requests to the next mock
/// site on its port.
struct RuntimeGuard(Option<RestClient>);

impl Drop for RuntimeGuard {
    fn drop(&mut self) {
        let Some(api) = self.0.take() else { return };
        let stop_runtimes = async {
            let list: Value =
                api.build_request(Method::GET, "/runtimes").send().await.ok()?.json().await.ok()?;
            for runtime in list["data"].as_array()?.iter().filter(|runtime| runtime["status"] != "stopped") {
                api.build_request(Method::POST, &format!("/runtimes/{}/stop", runtime["id"].as_str()?))
                    .send()
                    .await
                    .ok()?;
            }
            Some(())
        };
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(stop_runtimes));
    }
}

pub struct Host {
    /// Declared first, so that it is dropped while the gateway still runs.
    runtime_guard: RuntimeGuard,
    pub kind: HostKind,
    /// Such as `http://127.0.0.1:40000`.
    pub origin: String,
    /// The process that owns the browser, unless the node is shared or scripted.
    node: Option<Process>,
    /// Where the node listens. Empty for a scripted node.
    pub node_origin: String,
    pub workerd: Option<Process>,
    /// A `porthole serve` whose node is another process.
    server_process: Option<Process>,
    server_task: Option<AbortOnDropHandle<()>>,
    pub home_directory: TempDir,
}

/// Starts `porthole serve` or `porthole node`. Returns the process and its origin.
async fn start_binary(
    home_directory: &TempDir,
    subcommand: &str,
    settings: EnvSettings<'_>,
) -> (Process, String) {
    let mut process =
        Process::start(build_isolated_command(find_binary(), home_directory, settings).arg(subcommand));
    let origin = process.wait_for_output("is serving ").await.trim_end_matches("/mcp/connector").to_owned();
    (process, origin)
}

impl Host {
    /// Starts a gateway with a dedicated node and browser, for a scenario that configures, inspects or kills the node.
    pub async fn start(kind: HostKind, settings: EnvSettings<'_>) -> Self {
        Self::start_in_directory(TempDir::new().unwrap(), kind, settings).await
    }

    /// Starts only a gateway, which is far cheaper. It uses the shared node, unless `settings` has `PORTHOLE_NODES` or
    /// `kind` is `HostKind::InProcess`.
    pub async fn start_gateway(kind: HostKind, settings: EnvSettings<'_>) -> Self {
        Self::start_gateway_in_directory(TempDir::new().unwrap(), kind, settings).await
    }

    /// Like `start`, but the processes append their standard error to `LOG_FILE_NAME` in `home_directory`.
    pub async fn start_with_log_file(kind: HostKind, settings: EnvSettings<'_>) -> Self {
        let home_directory = TempDir::new().unwrap();
        std::fs::write(home_directory.path().join(LOG_FILE_NAME), "").unwrap();
        Self::start_in_directory(home_directory, kind, settings).await
    }

    /// Kills every process of this host, and restarts it with the same `home_directory`.
    pub async fn kill_and_restart(mut self, settings: EnvSettings<'_>) -> Self {
        self.runtime_guard.0 = None;
        let Self { kind, home_directory, node, workerd, server_process, server_task, .. } = self;
        let has_dedicated_node = node.is_some();
        drop(server_task);
        for mut process in [workerd, server_process, node].into_iter().flatten() {
            process.stop_with_signal(Signal::KILL).await;
        }
        if has_dedicated_node {
            Self::start_in_directory(home_directory, kind, settings).await
        } else {
            Self::start_gateway_in_directory(home_directory, kind, settings).await
        }
    }

    fn new(home_directory: TempDir, kind: HostKind) -> Self {
        Self {
            runtime_guard: RuntimeGuard(None),
            kind,
            origin: String::new(),
            node: None,
            node_origin: String::new(),
            workerd: None,
            server_process: None,
            server_task: None,
            home_directory,
        }
    }

    async fn start_in_directory(home_directory: TempDir, kind: HostKind, settings: EnvSettings<'_>) -> Self {
        assert_ne!(kind, HostKind::InProcess, "an in-process host has no node process; use `start_gateway`");
        let subcommand = if kind == HostKind::Binary { "serve" } else { "node" };
        let (node, node_origin) = start_binary(&home_directory, subcommand, settings).await;
        let mut host = Self {
            node: Some(node),
            origin: node_origin.clone(),
            node_origin,
            ..Self::new(home_directory, kind)
        };
        if kind == HostKind::Worker {
            let settings = [&[("PORTHOLE_NODES", &*host.node_origin)], settings].concat();
            let (workerd, origin) = start_workerd(&host.home_directory, &settings).await;
            (host.workerd, host.origin) = (Some(workerd), origin);
        }
        host
    }

    async fn start_gateway_in_directory(
        home_directory: TempDir,
        kind: HostKind,
        settings: EnvSettings<'_>,
    ) -> Self {
        let mut host = Self::new(home_directory, kind);
        if kind == HostKind::InProcess {
            let (task, origin) = in_process::start_server(host.home_directory.path(), settings);
            return Self { server_task: Some(task), origin, ..host };
        }
        host.node_origin = match settings.iter().find(|(name, _)| *name == "PORTHOLE_NODES") {
            Some((_, origin)) => (*origin).to_owned(),
            None => SHARED_NODE.get_origin(&[]).await,
        };
        let settings = [settings, &[("PORTHOLE_NODES", &*host.node_origin)]].concat();
        if kind == HostKind::Binary {
            let (process, origin) = start_binary(&host.home_directory, "serve", &settings).await;
            (host.server_process, host.origin) = (Some(process), origin);
        } else {
            let (workerd, origin) = start_workerd(&host.home_directory, &settings).await;
            (host.workerd, host.origin) = (Some(workerd), origin);
        }
        // With `PORTHOLE_PUBLIC_URL`, the binary prints an origin that must not be dialled.
        host.runtime_guard.0 =
            host.origin.starts_with("http://127.0.0.1:").then(|| RestClient::from_host(&host));
        host
    }

    /// The process that owns the browser.
    pub fn node(&self) -> &Process {
        self.node.as_ref().expect("only a host from `Host::start` has a dedicated node")
    }

    pub fn node_mut(&mut self) -> &mut Process {
        self.node.as_mut().expect("only a host from `Host::start` has a dedicated node")
    }

    /// Returns the link that `porthole claim` prints for this host.
    pub async fn create_claim_link(&self) -> String {
        if self.kind == HostKind::InProcess {
            return in_process::create_claim_link(&self.origin);
        }
        let output = build_isolated_command(
            find_binary(),
            &self.home_directory,
            &[("PORTHOLE_PUBLIC_URL", &self.origin)],
        )
        .arg("claim")
        .output()
        .await
        .unwrap();
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub async fn claim_owner_account(&self) -> DashboardClient {
        DashboardClient::from_join_link(&self.create_claim_link().await, "owner@example.com").await
    }

    pub fn get_connector_url(&self) -> String {
        format!("{}/mcp/connector", self.origin)
    }

    pub async fn connect_mcp_client(&self) -> McpClient {
        McpClient::connect_http(&self.get_connector_url(), ProtocolGeneration::Modern).await
    }

    pub async fn stop(self) {
        drop(self.runtime_guard);
        if let Some(mut process) = self.node.or(self.server_process) {
            assert!(
                process.stop_with_signal(Signal::TERM).await,
                "the process did not exit successfully on SIGTERM"
            );
        }
    }
}

/// Starts a node without a gateway. Returns the process and its origin.
pub async fn start_node(home_directory: &TempDir, settings: EnvSettings<'_>) -> (Process, String) {
    start_binary(home_directory, "node", settings).await
}

/// Returns the path of the workerd executable, not of its npm wrapper, so that the test's child process is workerd
/// itself.
async fn find_workerd_program() -> &'static str {
    static WORKERD_PATH: OnceCell<String> = OnceCell::const_new();
    let resolve_path = async || {
        let mut node = Command::new("node");
        node.args(["--print", "require('workerd').default"]).current_dir(get_repository_path("tests"));
        String::from_utf8(node.output().await.unwrap().stdout).unwrap()
    };
    WORKERD_PATH.get_or_init(resolve_path).await.trim()
}

/// Runs the bundle that would be deployed, with the compatibility settings of `wrangler.toml`.
pub async fn start_workerd(home_directory: &TempDir, settings: EnvSettings<'_>) -> (Process, String) {
    start_workerd_with_entry(home_directory, settings, "export { default, Store } from './index.js'").await
}

/// `entry` is the main module, which can import the bundle as `./index.js`.
pub async fn start_workerd_with_entry(
    home_directory: &TempDir,
    settings: EnvSettings<'_>,
    entry: &str,
) -> (Process, String) {
    std::fs::write(home_directory.path().join("entry.js"), entry).unwrap();
    let wrangler: toml::Table =
        std::fs::read_to_string(get_repository_path("wrangler.toml")).unwrap().parse().unwrap();
    for file in ["index.js", "index_bg.wasm"] {
        let bundle_path = get_repository_path("target/worker-bundle").join(file);
        std::fs::copy(bundle_path, home_directory.path().join(file))
            .expect("cannot copy the Worker bundle; run `make test` to build it");
    }
    std::fs::create_dir_all(home_directory.path().join("objects")).unwrap();
    let mut bindings = String::new();
    for name in merge_default_settings(settings).keys() {
        write!(bindings, r#"(name = "{name}", fromEnvironment = "{name}"),"#).unwrap();
    }
    let config = format!(
        r#"using Workerd = import "/workerd/workerd.capnp";
        const config :Workerd.Config = (
          services = [
            (name = "main", worker = (
              modules = [(name = "entry.js", esModule = embed "entry.js"),
                         (name = "index.js", esModule = embed "index.js"),
                         (name = "index_bg.wasm", wasm = embed "index_bg.wasm")],
              compatibilityDate = {}, compatibilityFlags = {},
              durableObjectNamespaces = [(className = "Store", uniqueKey = "store", enableSql = true)],
              durableObjectStorage = (localDisk = "objects"),
              bindings = [{bindings} (name = "STORE", durableObjectNamespace = "Store")])),
            (name = "objects", disk = (path = "objects", writable = true)),
            (name = "internet", network = (allow = ["local"])),
          ],
          sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "main")]);"#,
        wrangler["compatibility_date"], wrangler["compatibility_flags"]
    );
    std::fs::write(home_directory.path().join("workerd.capnp"), config).unwrap();
    let mut workerd = Process::start(
        build_isolated_command(find_workerd_program().await, home_directory, settings).args([
            "serve",
            "workerd.capnp",
            "--control-fd=1",
        ]),
    );
    let port = workerd.wait_for_output(r#""port":"#).await;
    (workerd, format!("http://127.0.0.1:{}", port.trim_end_matches('}')))
}
