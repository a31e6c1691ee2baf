//! What needs a real browser. Both hosts use the same node, so most scenarios run on the binary only.

pub(crate) mod audit;
pub(crate) mod blocking;
pub(crate) mod bot_challenges;
pub(crate) mod browse_secrets;
pub(crate) mod browse_steps;
pub(crate) mod browse_tasks;
pub(crate) mod child_environment;
pub(crate) mod content;
pub(crate) mod documents;
pub(crate) mod export;
pub(crate) mod faults;
pub(crate) mod find;
pub(crate) mod follow_ups;
pub(crate) mod gate_causes;
pub(crate) mod gate_evidence;
pub(crate) mod gate_holds;
pub(crate) mod guard;
pub(crate) mod lifecycle;
pub(crate) mod links;
pub(crate) mod load;
pub(crate) mod main_content;
pub(crate) mod map_links;
pub(crate) mod markdown;
pub(crate) mod network_notes;
pub(crate) mod page_identity;
pub(crate) mod pdf;
pub(crate) mod profile_directory;
pub(crate) mod read_arguments;
pub(crate) mod reading_cases;
pub(crate) mod remote_clients;
pub(crate) mod request_headers;
pub(crate) mod runtime_nodes;
pub(crate) mod runtimes;
pub(crate) mod screenshot;
pub(crate) mod site_calls;
pub(crate) mod site_learning;
pub(crate) mod site_quickstart;
pub(crate) mod site_relearning;
pub(crate) mod site_runs;
pub(crate) mod site_scopes;
pub(crate) mod site_sign_in;
pub(crate) mod sizes;
pub(crate) mod supervision;
pub(crate) mod wait_limits;
pub(crate) mod waiting;
pub(crate) mod warm_sites;
pub(crate) mod webmcp;

pub(crate) const MODULES: &[crate::runner::ListScenariosFn] = &[
    audit::all,
    blocking::all,
    bot_challenges::all,
    browse_secrets::all,
    browse_steps::all,
    browse_tasks::all,
    child_environment::all,
    content::all,
    remote_clients::all,
    documents::all,
    export::all,
    faults::all,
    find::all,
    follow_ups::all,
    gate_causes::all,
    gate_evidence::all,
    gate_holds::all,
    guard::all,
    supervision::all,
    lifecycle::all,
    links::all,
    load::all,
    main_content::all,
    map_links::all,
    markdown::all,
    network_notes::all,
    page_identity::all,
    pdf::all,
    reading_cases::all,
    profile_directory::all,
    read_arguments::all,
    request_headers::all,
    runtime_nodes::all,
    runtimes::all,
    screenshot::all,
    site_calls::all,
    site_learning::all,
    site_quickstart::all,
    site_relearning::all,
    site_runs::all,
    site_scopes::all,
    site_sign_in::all,
    sizes::all,
    wait_limits::all,
    waiting::all,
    warm_sites::all,
    webmcp::all,
];
