//! State that all calls share, on every transport.

use std::sync::{Arc, OnceLock};

use porthole_wire::{JobOwner, format_http_user_agent};
use serde_json::value::RawValue;

use super::{
    backends::Backends,
    settings::{BrowseSettings, Settings, search::SearchProviders},
};
use crate::{
    nodes::JobExecutor,
    platform::io::{Clock, HttpClient},
};

/// The tools' settings and backends. Cheap to clone.
#[derive(Clone)]
pub struct Gateway {
    pub(crate) backends: Arc<Backends>,
    pub(crate) providers: Arc<SearchProviders>,
    pub(crate) browse: Arc<BrowseSettings>,
    pub(crate) tool_prefix: Arc<str>,
    /// The cached `tools/list` result of each `ToolSet`, which never changes.
    pub(crate) tool_list_cache: Arc<[OnceLock<Box<RawValue>>; 2]>,
}

impl Gateway {
    pub fn new(
        settings: Settings,
        nodes: Arc<dyn JobExecutor>,
        http: Arc<dyn HttpClient>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self {
            backends: Arc::new(Backends {
                network_policy: settings.network_policy,
                job_owner: JobOwner::OPERATOR,
                trace_id: String::new(),
                nodes,
                account_node: None,
                site_scope: None,
                user_agent: format_http_user_agent(settings.contact.as_ref())
                    .try_into()
                    .expect("a Contact is valid in a header"),
                http,
                clock,
            }),
            providers: Arc::new(settings.providers),
            browse: Arc::new(settings.browse),
            tool_prefix: settings.tool_prefix.into(),
            tool_list_cache: Arc::default(),
        }
    }

    /// Describes the configured search providers, for the start-up log.
    pub fn describe_search(&self) -> String {
        self.providers.to_string()
    }

    pub(crate) fn get_clock(&self) -> &Arc<dyn Clock> {
        &self.backends.clock
    }
}
