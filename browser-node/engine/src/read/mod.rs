//! `read_page` and `export`.

mod blocking;
mod capture;
mod capture_cache;
mod capture_choice;
mod completeness;
mod dom;
mod embedded;
mod heuristics;
mod network_warnings;
mod options;
mod overload;
pub(crate) mod pool;
mod request_relevance;
mod result;
mod runner;
mod screenshot;
mod settle;
mod tab;
mod visit;
mod warm_sites;

pub(crate) use self::{
    capture_cache::{CaptureCache, CaptureOwner, StoredCapture},
    options::ReadOptions,
    runner::run_visit,
};
