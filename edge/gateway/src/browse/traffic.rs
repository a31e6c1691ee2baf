//! Lists the requests that the approval gate sent or blocked, for a reply.

use porthole_wire::limits::MAX_LISTED_REQUESTS;
use serde::{Deserialize, Serialize};

use crate::context::reply::ReplyBuilder;

const OVERFLOW_ITEM: &str = "(more that are not listed)";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RequestLog {
    /// Requests that might have written and were sent, each with the reason.
    #[serde(rename = "sent")]
    pub(crate) sent_requests: Vec<String>,
    /// Background requests that were blocked, each as the pattern that would allow it.
    #[serde(rename = "not_sent")]
    pub(crate) blocked_patterns: Vec<String>,
}

fn extend_distinct(list: &mut Vec<String>, items: impl IntoIterator<Item = String>) {
    for item in items {
        if list.len() <= MAX_LISTED_REQUESTS && !list.contains(&item) {
            list.push(if list.len() < MAX_LISTED_REQUESTS { item } else { OVERFLOW_ITEM.to_owned() });
        }
    }
}

impl RequestLog {
    pub(super) fn extend(&mut self, other: Self) {
        extend_distinct(&mut self.sent_requests, other.sent_requests);
        extend_distinct(&mut self.blocked_patterns, other.blocked_patterns);
    }

    pub(super) fn write_to(&self, content: &mut ReplyBuilder) {
        if !self.blocked_patterns.is_empty() {
            content.push_trusted_text(
                "Note: The page's own requests that are listed as \"Not sent\" might write, so they were blocked. If the page \
                 needs one, it lacks that data. The operator can add a line to PORTHOLE_ALLOW_REQUESTS, if nothing that it matches does harm.",
            );
        }
        self.sent_requests.iter().for_each(|request| content.push_line(format_args!("Sent: {request}")));
        self.blocked_patterns
            .iter()
            .for_each(|pattern| content.push_line(format_args!("Not sent: {pattern}")));
    }
}
