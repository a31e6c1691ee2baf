//! The final report of a task: its status, answer and citations.

use porthole_wire::collapse_whitespace;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    citations, citations::Quote, decision::ModelDecision, error::BrowseError, observation::PageObservation,
    task::BrowseTask, traffic::RequestLog,
};
use crate::context::{error::Error, reply::ReplyBuilder};

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TaskStatus {
    Complete,
    Unverified,
    NeedsConfirmation,
    NeedsLogin,
    NeedsInput,
    Blocked,
    Stuck,
    BudgetExceeded,
    Unavailable,
    #[default]
    Error,
}

#[derive(Default, Serialize)]
pub(crate) struct TaskReport {
    pub(crate) status: TaskStatus,
    pub(crate) next_step: Option<String>,
    answer: String,
    /// A field that no quote shows is null.
    data: Map<String, Value>,
    /// For each field, the numbers of its citations.
    data_citations: Map<String, Value>,
    citations: Vec<Quote>,
    #[serde(rename = "held")]
    pub(crate) held_requests: Vec<String>,
    #[serde(flatten)]
    pub(super) request_log: RequestLog,
    pub(crate) final_url: String,
    pub(super) run_id: String,
    #[serde(rename = "steps")]
    pub(crate) step_count: u32,
    #[serde(rename = "dollars")]
    pub(crate) cost_dollars: Option<f64>,
    #[serde(skip)]
    pub(crate) sign_in: Option<crate::context::secrets::SignIn>,
    /// Whether the task failed on a page outside the caller's scope.
    #[serde(skip)]
    pub(crate) is_out_of_scope: bool,
}

impl TaskReport {
    pub(super) fn from_status(status: TaskStatus, next_step: impl Into<String>) -> Self {
        Self { status, next_step: Some(next_step.into()), ..Self::default() }
    }

    pub(super) fn from_error(error: &BrowseError) -> Self {
        Self {
            is_out_of_scope: matches!(error, BrowseError::Context(Error::OutOfScope(_))),
            ..Self::from_status(TaskStatus::Error, error.to_string())
        }
    }

    /// Adds `quote` to `citations` unless it is already there, and returns its 1-based number.
    pub(super) fn add_citation(&mut self, quote: Quote) -> usize {
        1 + self.citations.iter().position(|citation| *citation == quote).unwrap_or_else(|| {
            self.citations.push(quote);
            self.citations.len() - 1
        })
    }

    /// Verifies the answer in `decision` against the blocks that were in the prompt.
    pub(super) fn from_answer(
        task: &BrowseTask,
        observation: &PageObservation,
        decision: &ModelDecision,
    ) -> Self {
        let (mut report, mut claims, mut is_supported) = (Self::default(), Vec::new(), true);
        let collect_quotes = |blocks: &[String]| {
            let quotes: Vec<_> =
                blocks.iter().take(20).filter_map(|id| Some(task.find_block(observation, id)?.1)).collect();
            let quoted_text =
                quotes.iter().map(|quote| quote.text.to_lowercase()).collect::<Vec<_>>().join("\n");
            (
                task.typed_texts
                    .iter()
                    .fold(quoted_text, |quoted_text, typed_text| quoted_text.replace(typed_text, " ")),
                quotes,
            )
        };
        for claim in decision.answer.iter().take(50) {
            // Brackets are replaced so that the model cannot produce a Markdown link.
            let (text, (quoted_text, quotes)) = (
                collapse_whitespace(&claim.text).replace('[', "(").replace(']', ")"),
                collect_quotes(&claim.blocks),
            );
            let citation_links: Vec<_> =
                if citations::quotes_support_claim(&quoted_text, &text, &task.description) {
                    quotes
                        .into_iter()
                        .map(|quote| (quote.build_text_fragment_url(), report.add_citation(quote)))
                        .map(|(link, number)| format!("[{number}](<{link}>)"))
                        .collect()
                } else {
                    is_supported = false;
                    vec!["[unverified]".to_owned()]
                };
            claims.push(format!("{text} {}", citation_links.join(" ")));
        }
        for field in &task.fields {
            let verified_value =
                decision.fields.iter().filter(|claim| claim.name.eq_ignore_ascii_case(&field.name)).find_map(
                    |claim| {
                        let (quoted_text, quotes) = collect_quotes(&claim.blocks);
                        Some((field.verify_value(&quoted_text, claim.value.as_ref()?)?, quotes))
                    },
                );
            is_supported &= verified_value.is_some();
            let (value, quotes) = verified_value.unwrap_or_default();
            let numbers = quotes.into_iter().map(|quote| report.add_citation(quote)).collect();
            report.data.insert(field.name.clone(), value);
            report.data_citations.insert(field.name.clone(), numbers);
        }
        report.answer = claims.join("\n");
        if is_supported && !report.citations.is_empty() {
            Self { status: TaskStatus::Complete, ..report }
        } else {
            let next_step = "No quote shows what is marked unverified, or a field that is null. Check it yourself before relying on it.";
            Self { status: TaskStatus::Unverified, next_step: Some(next_step.to_owned()), ..report }
        }
    }

    fn list_requests(&self) -> [(&str, &Vec<String>); 3] {
        [
            ("held", &self.held_requests),
            ("sent", &self.request_log.sent_requests),
            ("notSent", &self.request_log.blocked_patterns),
        ]
    }

    /// Whether the gate held, sent or blocked anything that the caller should know of.
    pub(crate) fn has_requests(&self) -> bool {
        self.list_requests().iter().any(|(_, requests)| !requests.is_empty())
    }

    /// Returns the report as the `result` of a site run.
    pub(crate) fn to_run_result(&self) -> Value {
        let mut result =
            json!({ "answer": self.answer, "citations": self.citations, "finalUrl": self.final_url });
        for (name, requests) in self.list_requests().into_iter().filter(|(_, requests)| !requests.is_empty())
        {
            result[name] = json!(requests);
        }
        result
    }

    pub(crate) fn is_error(&self) -> bool {
        matches!(self.status, TaskStatus::Error | TaskStatus::Unavailable)
    }

    pub(crate) fn render_text(&self) -> String {
        let mut content = ReplyBuilder::default();
        let cost = self.cost_dollars.map_or_default(|cost_dollars| format!(", ${cost_dollars:.4}"));
        let status = json!(self.status);
        content.push_trusted_text(&format!(
            "Status: {} ({} steps{cost})\nrunId: {}",
            status.as_str().unwrap_or_default(),
            self.step_count,
            self.run_id
        ));
        self.next_step.iter().for_each(|next| content.push_trusted_text(&format!("Next step: {next}")));
        self.answer.lines().for_each(|claim| content.push_line(claim));
        self.data.iter().for_each(|(name, value)| {
            content.push_line(format_args!("{name} = {value} {}", self.data_citations[name]));
        });
        self.held_requests.iter().for_each(|item| content.push_line(format_args!("Held: {item}")));
        self.request_log.write_to(&mut content);
        for (index, Quote { text, url }) in self.citations.iter().enumerate() {
            content.push_line(format_args!("[{}] \"{text}\" — {url}", index + 1));
        }
        content.push_line(format_args!("Last page: {}", self.final_url));
        content.finish()
    }
}
