//! Interoperability tests with third-party clients, servers and applications, and the soak test.

pub(crate) mod applications;
pub(crate) mod clients;
pub(crate) mod libraries;
pub(crate) mod searx;
pub(crate) mod sign_in_browser;
pub(crate) mod soak;

pub(crate) const MODULES: &[crate::runner::ListScenariosFn] =
    &[applications::all, clients::all, libraries::all, searx::all, sign_in_browser::all, soak::all];
