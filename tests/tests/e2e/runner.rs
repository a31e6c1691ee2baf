//! Turns the modules' scenarios into trials, orders them, and runs them.

use std::{
    process::ExitCode,
    sync::{Arc, LazyLock, Mutex},
    time::{Duration, Instant},
};

use futures::future::LocalBoxFuture;
use libtest_mimic::{Arguments, Completion, Trial};
use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::{
        hosts::{self, Host, HostKind},
        mcp_client::McpClient,
    },
};
use tokio::{
    runtime::Runtime,
    sync::{OnceCell, RwLock},
};

pub(crate) const IN_PROCESS: &[HostKind] = &[HostKind::InProcess];
pub(crate) const BINARY: &[HostKind] = &[HostKind::Binary];
pub(crate) const WORKER: &[HostKind] = &[HostKind::Worker];
pub(crate) const BOTH_HOSTS: &[HostKind] = &HostKind::DEPLOYABLE_KINDS;
pub(crate) const IN_PROCESS_AND_BOTH_HOSTS: &[HostKind] =
    &[HostKind::InProcess, HostKind::Binary, HostKind::Worker];

/// Enough to keep two cores busy. With more, a heavy page can exceed the node's timeout for a stuck script.
const THREAD_COUNT: usize = 4;

/// The input of a scenario: a shared running host, an MCP client connected to it, and an empty mock site.
pub(crate) struct TestContext<'a> {
    pub(crate) host: &'a Host,
    pub(crate) client: &'a McpClient,
    pub(crate) site: &'a MockSite,
}

/// `Err` has the reason why this machine cannot run the scenario.
pub(crate) type ScenarioResult = Result<(), &'static str>;

#[derive(Clone, Copy)]
pub(crate) enum Scenario {
    OnSharedHost(for<'a> fn(TestContext<'a>) -> LocalBoxFuture<'a, ()>),
    /// Starts a dedicated host of the given kind.
    OnOwnHost(fn(HostKind) -> LocalBoxFuture<'static, ()>),
    /// Has no host, or chooses its hosts itself.
    Once(fn() -> LocalBoxFuture<'static, ScenarioResult>),
}

pub(crate) struct ScenarioEntry {
    pub(crate) module: &'static str,
    pub(crate) name: &'static str,
    pub(crate) scenario: Scenario,
    /// Empty for `Scenario::Once`.
    pub(crate) kinds: &'static [HostKind],
    pub(crate) is_slow: bool,
    pub(crate) is_quick: bool,
}

pub(crate) type ListScenariosFn = fn() -> Vec<ScenarioEntry>;

/// Lists a module's scenarios. The compiler reports one that is left out as dead code.
///
/// | List | Signature |
/// |---|---|
/// | `shared(KINDS): [..]` | `async fn(TestContext)` |
/// | `own(KINDS): [..]` | `async fn(HostKind)` |
/// | `once: [..]` | `async fn()` |
/// | `skippable: [..]` | `async fn() -> ScenarioResult` |
///
/// `#[slow]` before a name starts that scenario early. `#[quick]` adds it to `make test-quick`, except on the Worker.
macro_rules! scenarios {
    ($($list:ident $(($kinds:ident))?: $names:tt),* $(,)?) => {
        pub(crate) fn all() -> Vec<crate::runner::ScenarioEntry> {
            let mut entries = Vec::new();
            $(entries.extend(crate::scenarios!(@list $list, crate::scenarios!(@kinds $($kinds)?), $names));)*
            entries
        }
    };
    (@list $list:ident, $kinds:expr, [$($(#[$tag:ident])? $name:ident),* $(,)?]) => {
        [$(crate::runner::ScenarioEntry {
            module: module_path!(),
            name: stringify!($name),
            scenario: crate::scenarios!(@$list $name),
            kinds: $kinds,
            is_slow: crate::scenarios!(@flags $($tag)?).0,
            is_quick: crate::scenarios!(@flags $($tag)?).1,
        }),*]
    };
    (@kinds) => { &[] };
    (@kinds $kinds:ident) => { crate::runner::$kinds };
    (@flags) => { (false, false) };
    (@flags slow) => { (true, false) };
    (@flags quick) => { (false, true) };
    (@shared $name:ident) => { crate::runner::Scenario::OnSharedHost(|stage| Box::pin($name(stage))) };
    (@own $name:ident) => { crate::runner::Scenario::OnOwnHost(|kind| Box::pin($name(kind))) };
    (@once $name:ident) => { crate::runner::Scenario::Once(|| Box::pin(futures::FutureExt::map($name(), Ok))) };
    (@skippable $name:ident) => { crate::runner::Scenario::Once(|| Box::pin($name())) };
}
pub(crate) use scenarios;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
/// One host of each kind, started by the first scenario that needs it.
static SHARED_HOSTS: RwLock<[OnceCell<Host>; 3]> = RwLock::const_new([const { OnceCell::const_new() }; 3]);

async fn start_shared_host(kind: HostKind) -> Host {
    match kind {
        HostKind::Binary => Host::start(kind, hosts::SHARED_NODE_SETTINGS).await,
        HostKind::Worker | HostKind::InProcess => Host::start_gateway(kind, &[]).await,
    }
}

async fn run_scenario(scenario: Scenario, kind: Option<HostKind>) -> ScenarioResult {
    match (scenario, kind) {
        (Scenario::OnSharedHost(scenario), Some(kind)) => {
            let hosts = SHARED_HOSTS.read().await;
            let host = hosts[kind as usize].get_or_init(|| start_shared_host(kind)).await;
            scenario(TestContext {
                host,
                client: &host.connect_mcp_client().await,
                site: &MockSite::start(),
            })
            .await;
        }
        (Scenario::OnOwnHost(scenario), Some(kind)) => scenario(kind).await,
        (Scenario::Once(scenario), None) => return scenario().await,
        _ => panic!("`shared` and `own` lists need host kinds, and the other lists take none"),
    }
    Ok(())
}

type TrialDurations = Arc<Mutex<Vec<(Duration, String)>>>;

fn create_trial(entry: &ScenarioEntry, kind: Option<HostKind>, durations: &TrialDurations) -> Trial {
    let suffix = kind.map_or_default(|kind| format!("@{}", kind.as_str()));
    let name = format!("{}::{}{suffix}", entry.module.trim_start_matches("e2e::"), entry.name);
    let (scenario, durations) = (entry.scenario, Arc::clone(durations));
    Trial::ignorable_test(name.clone(), move || {
        let start = Instant::now();
        let result = RUNTIME.block_on(run_scenario(scenario, kind));
        durations.lock().unwrap().push((start.elapsed(), name));
        Ok(result.map_or_else(Completion::ignored_with, |()| Completion::Completed))
    })
}

fn is_in_quick_suite(entry: &ScenarioEntry, kind: Option<HostKind>) -> bool {
    kind == Some(HostKind::InProcess) || entry.is_quick && kind != Some(HostKind::Worker)
}

/// `E2E_QUICK=1` selects the trials of `make test-quick`. `E2E_SLOWEST=<count>` prints the slowest trials.
pub(crate) fn run_suite(modules: Vec<ListScenariosFn>) -> ExitCode {
    // Slow scenarios start first, so that none runs alone at the end. The modules are then interleaved, so that
    // I/O-bound scenarios run concurrently with CPU-bound ones.
    let mut entries: Vec<_> =
        modules.into_iter().flat_map(|list_scenarios| list_scenarios().into_iter().enumerate()).collect();
    entries.sort_by_key(|(index, entry)| (!entry.is_slow, *index));
    let (is_quick, durations) = (std::env::var_os("E2E_QUICK").is_some(), TrialDurations::default());
    let mut trials = Vec::new();
    for (_, entry) in &entries {
        let kinds = entry.kinds.iter().copied().map(Some).chain(entry.kinds.is_empty().then_some(None));
        let selected_kinds = kinds.filter(|kind| !is_quick || is_in_quick_suite(entry, *kind));
        trials.extend(selected_kinds.map(|kind| create_trial(entry, kind, &durations)));
    }

    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(THREAD_COUNT);
    let conclusion = libtest_mimic::run(&arguments, trials);

    if let Ok(count) = std::env::var("E2E_SLOWEST") {
        let mut durations = durations.lock().unwrap();
        durations.sort();
        for (duration, name) in
            durations.iter().rev().take(count.parse().expect("E2E_SLOWEST must be a non-negative integer"))
        {
            println!("{:6.1} s  {name}", duration.as_secs_f64());
        }
    }
    RUNTIME.block_on(async {
        for host in SHARED_HOSTS.write().await.iter_mut().filter_map(OnceCell::take) {
            host.stop().await;
        }
        hosts::stop_shared_nodes().await;
    });
    conclusion.exit_code()
}
