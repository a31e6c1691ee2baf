//! The settings that list a gateway's remote nodes.

use porthole_wire::{
    Secret, parse_origin,
    settings::{SettingsReader, split_list},
};
use url::Url;

/// Browser nodes in other processes.
#[derive(Clone, Debug)]
pub struct FleetSettings {
    pub(super) nodes: Vec<NodeSettings>,
    pub(super) run_nodes: Vec<NodeSettings>,
    pub(super) secret: Secret,
    /// The gateway's region.
    pub region: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) struct NodeSettings {
    pub(super) url: Url,
    region: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum NodeListError {
    #[error("must list at least one node URL")]
    Empty,
    #[error(transparent)]
    InvalidUrl(porthole_wire::OriginError),
}

impl FleetSettings {
    /// Returns `None` if `PORTHOLE_NODES` is not set.
    pub fn read(settings: &mut SettingsReader<'_>) -> Option<Self> {
        settings.read_string("PORTHOLE_NODES")?;
        let parse_nodes = |list: &str| {
            let nodes = split_list(list).map(NodeSettings::parse).collect::<Result<Vec<_>, _>>()?;
            if nodes.is_empty() { Err(NodeListError::Empty) } else { Ok(nodes) }
        };
        let nodes = settings.parse_with("PORTHOLE_NODES", parse_nodes);
        let run_nodes = settings.parse_with("PORTHOLE_RUNTIME_NODES", parse_nodes).or(nodes.clone());
        let secret = settings.require("PORTHOLE_NODE_SECRET", "every node requires it");
        Some(Self {
            nodes: nodes?,
            run_nodes: run_nodes?,
            secret: secret?,
            region: settings.read_string("PORTHOLE_REGION"),
        })
    }

    pub(super) fn is_same_region(&self, node: &NodeSettings) -> bool {
        self.region
            .as_ref()
            .zip(node.region.as_ref())
            .is_some_and(|(gateway_region, node_region)| gateway_region.eq_ignore_ascii_case(node_region))
    }
}

impl NodeSettings {
    /// `url`, or `region=url`.
    fn parse(entry: &str) -> Result<Self, NodeListError> {
        let region_and_url = entry.split_once('=').filter(|(region, _)| !region.contains(['/', '?', ':']));
        let (region, url) =
            region_and_url.map_or((None, entry), |(region, url)| (Some(region.trim().to_owned()), url));
        Ok(Self { url: parse_origin(url).map_err(NodeListError::InvalidUrl)?, region })
    }
}
