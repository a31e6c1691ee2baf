//! The result of a learning job.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::{RecipeError, SiteSession, SiteToolKind, Tool};

#[derive(Default, Serialize, Deserialize)]
pub struct LearningResult {
    pub tools: Vec<Tool>,
    /// The kind, URL and error of each candidate that did not become a tool.
    pub skipped: Vec<(SiteToolKind, Url, RecipeError)>,
    pub result: Option<Value>,
    pub session: Option<SiteSession>,
    #[serde(rename = "fault")]
    pub error: Option<RecipeError>,
    /// The origin of the last sign-in page that the browser loaded.
    #[serde(rename = "wall")]
    pub login_origin: Option<Url>,
    /// After `LearningRequest::CallTool`: whether the browser has shown that the site no longer works as the old tool
    /// expects.
    #[serde(default)]
    pub has_site_changed: bool,
    /// The requests that the gate blocked, each as the pattern that would allow it.
    #[serde(default)]
    #[serde(rename = "not_sent")]
    pub blocked_requests: Vec<String>,
}
