//! The state of a browsing task.

use std::collections::BTreeMap;

use porthole_wire::Action;
use serde::{Deserialize, Serialize};

use super::{
    OutputField,
    citations::Quote,
    observation::{PageObservation, strip_annotations},
    traffic::RequestLog,
};
use crate::context::settings::TaskBudget;

const MAX_SAVED_QUOTE_BYTES: usize = 20_000;

/// The state that is stored when a task pauses, and from which it resumes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BrowseTask {
    #[serde(rename = "wording")]
    pub(crate) description: String,
    pub(super) fields: Vec<OutputField>,
    #[serde(rename = "ceilings")]
    pub(crate) budget: TaskBudget,
    pub(super) is_authorized: bool,
    #[serde(rename = "bitwarden")]
    pub(super) bitwarden_item: Option<String>,
    #[serde(rename = "steps")]
    pub(crate) step_count: u32,
    #[serde(rename = "spent_ms")]
    pub(super) elapsed_ms: i64,
    #[serde(rename = "spent_dollars")]
    pub(super) cost_dollars: f64,
    pub(super) history: Vec<String>,
    /// A hash of each action with the page that it was taken on.
    #[serde(rename = "tried")]
    pub(super) action_hashes: Vec<String>,
    /// The sentences that the model has typed. They do not count as evidence when a page repeats them.
    #[serde(rename = "typed")]
    pub(super) typed_texts: Vec<String>,
    #[serde(rename = "kept")]
    pub(super) saved_quotes: BTreeMap<usize, Quote>,
    /// The id of the current page's first line. No id is used twice.
    pub(super) first_block: usize,
    #[serde(rename = "hold")]
    pub(super) hold_id: u64,
    /// The requests of all steps.
    #[serde(default)]
    #[serde(rename = "traffic")]
    pub(super) request_log: RequestLog,
}

impl BrowseTask {
    pub(crate) fn new(
        description: String,
        fields: Vec<OutputField>,
        budget: TaskBudget,
        is_authorized: bool,
        bitwarden_item: Option<String>,
    ) -> Self {
        Self {
            description,
            fields,
            budget,
            is_authorized,
            bitwarden_item,
            step_count: 0,
            elapsed_ms: 0,
            cost_dollars: 0.0,
            history: Vec::new(),
            action_hashes: Vec::new(),
            typed_texts: Vec::new(),
            saved_quotes: BTreeMap::new(),
            first_block: 1,
            hold_id: 0,
            request_log: RequestLog::default(),
        }
    }

    /// Returns the action that approves the pending write `hold_id`.
    pub(crate) fn build_approval_action(&self) -> Action {
        Action::Approve(self.hold_id)
    }

    /// Resolves `block_id` to a quote, if the block is in the current prompt.
    pub(super) fn find_block(&self, observation: &PageObservation, block_id: &str) -> Option<(usize, Quote)> {
        let id: usize = block_id.trim_start_matches(['b', 'B']).parse().ok()?;
        let find_on_page = || {
            Some(Quote {
                text: strip_annotations(observation.lines.get(id.checked_sub(self.first_block)?)?),
                url: observation.url.clone(),
            })
        };
        Some((
            id,
            self.saved_quotes
                .get(&id)
                .cloned()
                .or_else(find_on_page)
                .filter(|quote| !quote.text.is_empty())?,
        ))
    }

    /// Adds `block_ids` to `saved_quotes`, and evicts the oldest quotes beyond `MAX_SAVED_QUOTE_BYTES`.
    pub(super) fn save_quotes(&mut self, observation: &PageObservation, block_ids: &[String]) {
        for block_id in block_ids {
            let new_quote = self
                .find_block(observation, block_id)
                .filter(|(_, quote)| !self.saved_quotes.values().any(|saved_quote| saved_quote == quote));
            self.saved_quotes.extend(new_quote);
        }
        while self.saved_quotes.values().map(|quote| quote.text.len() + quote.url.len()).sum::<usize>()
            > MAX_SAVED_QUOTE_BYTES
        {
            self.saved_quotes.pop_first();
        }
    }
}
