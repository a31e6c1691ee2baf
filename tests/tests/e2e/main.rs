//! The end-to-end suite. Each module lists its scenarios, and the hosts that they run on, with [`scenarios!`].
//!
//! `cargo test --test e2e -- node::waiting` runs one module, and `-- @worker` every trial on the Worker.

mod gateway;
mod hosts;
mod interop;
mod node;
mod runner;

use std::process::ExitCode;

pub(crate) use runner::{TestContext, scenarios};

fn main() -> ExitCode {
    runner::run_suite([gateway::MODULES, hosts::MODULES, interop::MODULES, node::MODULES].concat())
}
