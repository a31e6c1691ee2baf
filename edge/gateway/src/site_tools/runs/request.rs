//! The request that starts a site run.

use porthole_recipe::SiteName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use crate::context::{arguments::parse_url, error::Error};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Interaction")]
pub(super) enum InteractionMode {
    #[default]
    Interactive,
    Unattended,
    ExternalHandler,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(super) struct Budget {
    /// Fewer steps of browsing than the server allows.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub(super) max_operations: Option<u32>,
}

/// What a run is to do.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Wish")]
pub(crate) struct SiteRunRequest {
    /// The id or the name of the tool to run. Pass this or task.
    #[schemars(length(max = 200))]
    pub(super) capability: Option<String>,
    /// What to find out or do, in words.
    #[schemars(length(max = 4_000))]
    pub(super) task: Option<String>,
    /// The page that the task is about.
    pub(super) target_url: Option<String>,
    /// The tool's arguments.
    pub(super) input: Option<Map<String, Value>>,
    /// With unattended, the run fails where it would wait for an answer.
    #[serde(default)]
    pub(super) interaction_mode: InteractionMode,
    /// The only sites whose tools and pages the run may use.
    pub(super) allowed_destinations: Option<Vec<String>>,
    pub(super) budget: Option<Budget>,
}

impl SiteRunRequest {
    pub(super) fn parse_target_url(&self) -> Result<Option<Url>, Error> {
        let parsed = self.target_url.as_deref().map(parse_url).transpose()?;
        Ok(parsed.map(|url| url.as_url().clone()))
    }

    pub(super) fn parse_site_name(&self) -> Result<Option<SiteName>, Error> {
        Ok(self.parse_target_url()?.as_ref().map(SiteName::from_url))
    }
}
