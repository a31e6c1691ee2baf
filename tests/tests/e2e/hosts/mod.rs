//! Tests behaviour that can differ between the binary and the Worker, and the commands that operate both.

pub(crate) mod account_node;
pub(crate) mod admin_commands;
pub(crate) mod backup_paging;
pub(crate) mod command_line;
pub(crate) mod fleet;
pub(crate) mod master_key;
pub(crate) mod release;
pub(crate) mod site_replay;
pub(crate) mod site_writes;
pub(crate) mod stored;
pub(crate) mod transport;
pub(crate) mod worker_subrequests;

pub(crate) const MODULES: &[crate::runner::ListScenariosFn] = &[
    backup_paging::all,
    command_line::all,
    fleet::all,
    master_key::all,
    admin_commands::all,
    account_node::all,
    release::all,
    site_replay::all,
    site_writes::all,
    stored::all,
    transport::all,
    worker_subrequests::all,
];
