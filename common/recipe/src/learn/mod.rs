//! Learns a tool: runs one procedure in a browser with different inputs, finds the request whose response contains the
//! records, and keeps it only if it returns the browser's records for a new input.

mod anonymous;
mod browser;
mod browser_call;
mod compare;
mod compile;
mod crawl;
mod explore;
mod find_list;
mod learner;
mod paging;
mod probe_words;
mod result;
mod scoped;
mod trace;
mod verify;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::{
    browser::Browser,
    result::LearningResult,
    trace::{Exchange, PageSnapshot, Trace},
};
use self::{explore::SiteExplorer, learner::Learner, scoped::ScopedBrowser};
use crate::{InputValues, Procedure, ReplayHost, SiteName, SiteToolCall, Tool};

/// Whether a query parameter called `name` marks a script URL as JSONP.
pub fn is_jsonp_callback_parameter(name: &str) -> bool {
    ["callback", "jsonp", "wrf"].iter().any(|word| name.to_lowercase().contains(word)) || name == "cb"
}

/// A learning job for a node.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LearningRequest {
    /// Learns the tools of a whole site.
    #[serde(rename = "index")]
    IndexSite {
        url: Url,
        focus: String,
        #[serde(rename = "most")]
        max_tools: usize,
    },
    /// Learns a tool from a procedure that a user has just performed.
    #[serde(rename = "repeat")]
    LearnProcedure {
        procedure: Procedure,
        examples: Vec<InputValues>,
    },
    /// Runs a call that failed over HTTP or needs the browser.
    #[serde(rename = "answer")]
    CallTool {
        tool: Box<Tool>,
        call: SiteToolCall,
    },
    SignIn(Url),
    /// Runs `request`, using only pages on `sites`.
    Scoped {
        #[serde(rename = "lesson")]
        request: Box<Self>,
        sites: Vec<SiteName>,
    },
}

impl LearningRequest {
    /// Returns a boxed future, because this function and `learn` are mutually recursive.
    fn learn_scoped<'a>(
        self,
        mut browser: ScopedBrowser<'a>,
        host: &'a dyn ReplayHost,
    ) -> BoxFuture<'a, LearningResult> {
        Box::pin(async move { self.learn(&mut browser, host).await })
    }

    pub async fn learn(self, browser: &mut dyn Browser, host: &dyn ReplayHost) -> LearningResult {
        let (mut learner, mut learning_result) =
            (Learner { browser, host, sign_in_page: None }, LearningResult::default());
        let user_query = match &self {
            Self::IndexSite { url, .. }
            | Self::LearnProcedure { procedure: Procedure { start_url: url, .. }, .. } => {
                url.query().map(str::to_owned)
            }
            Self::CallTool { .. } | Self::SignIn(_) | Self::Scoped { .. } => None,
        };
        let outcome = match self {
            Self::IndexSite { url, focus, max_tools } => {
                SiteExplorer::new(&mut learner, &mut learning_result, max_tools)
                    .index_site(&url, &focus)
                    .await
            }
            Self::LearnProcedure { procedure, examples } => {
                SiteExplorer::new(&mut learner, &mut learning_result, 3)
                    .learn_procedure(procedure, examples)
                    .await
            }
            Self::CallTool { tool, call } => learner.call_tool(&tool, &call, &mut learning_result).await,
            Self::SignIn(url) => learner
                .browser
                .run_procedure(&Procedure::from_start_url(url), &InputValues::new())
                .await
                .map(drop),
            Self::Scoped { request, mut sites } => {
                // The scope includes the sites to which the tool was learned to send requests.
                if let Self::CallTool { tool, .. } = &*request {
                    sites.extend(tool.list_requests().map(|request| SiteName::from_url(&request.origin)));
                }
                return request.learn_scoped(ScopedBrowser { browser: learner.browser, sites }, host).await;
            }
        };
        learning_result.tools.retain(Tool::is_valid);
        // The query string of a URL that a user chose may contain personal data.
        for tool in &mut learning_result.tools {
            tool.is_personal |= user_query.is_some() && tool.get_start_url().query() == user_query.as_deref();
        }
        LearningResult {
            error: outcome.err(),
            session: learner.browser.get_session(),
            login_origin: learner.browser.get_login_url().and_then(|page| page.join("/").ok()),
            ..learning_result
        }
    }
}

impl Procedure {
    pub fn from_start_url(start_url: Url) -> Self {
        Self { start_url, url_pattern: None, actions: Vec::new() }
    }
}
