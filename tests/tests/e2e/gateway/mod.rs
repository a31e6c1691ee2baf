//! Gateway logic. Most scenarios run in the test process, without a browser.

pub(crate) mod accounts;
pub(crate) mod additional_urls;
pub(crate) mod bad_input;
pub(crate) mod expiry;
pub(crate) mod form_conflicts;
pub(crate) mod limits;
pub(crate) mod listing;
pub(crate) mod map_search;
pub(crate) mod map_sitemaps;
pub(crate) mod oauth;
pub(crate) mod oauth_clients;
pub(crate) mod reference;
pub(crate) mod search;
pub(crate) mod search_keyless;
pub(crate) mod storage_round_trips;

pub(crate) const MODULES: &[crate::runner::ListScenariosFn] = &[
    accounts::all,
    additional_urls::all,
    bad_input::all,
    form_conflicts::all,
    limits::all,
    listing::all,
    map_search::all,
    map_sitemaps::all,
    oauth::all,
    oauth_clients::all,
    expiry::all,
    reference::all,
    search::all,
    search_keyless::all,
    storage_round_trips::all,
];
