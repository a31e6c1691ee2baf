//! Recognizes GraphQL operations by parsing them.

use apollo_parser::{Parser, cst::Definition};
use serde_json::Value;

use super::request::GatedRequest;

const MAX_TOKENS: usize = 50_000;
const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    /// A query or a subscription.
    Query,
    Mutation,
}

/// `None` if `document` is not an executable GraphQL document. One mutation makes the whole document a mutation.
fn classify_document(document: &str) -> Option<Operation> {
    let tree = Parser::new(document).token_limit(MAX_TOKENS).recursion_limit(MAX_DEPTH).parse();
    let mut result = None;
    for definition in tree.document().definitions() {
        match definition {
            Definition::OperationDefinition(operation) => {
                let is_mutation =
                    operation.operation_type().is_some_and(|kind| kind.mutation_token().is_some());
                result = result.max(Some(if is_mutation { Operation::Mutation } else { Operation::Query }));
            }
            Definition::FragmentDefinition(_) => {}
            _ => return None,
        }
    }
    result.filter(|operation| *operation == Operation::Mutation || tree.errors().len() == 0)
}

/// A request of GraphQL over HTTP, or a batch of them. An object with other members, such as a saved query, is not one.
fn classify_payload(payload: &Value) -> Option<Operation> {
    if let Value::Array(batch) = payload {
        return batch.iter().map(classify_payload).collect::<Option<Vec<_>>>()?.into_iter().max();
    }
    let is_standard = |key: &String| matches!(&**key, "query" | "operationName" | "variables" | "extensions");
    let operation = classify_document(payload["query"].as_str()?)?;
    (operation == Operation::Mutation || payload.as_object()?.keys().all(is_standard)).then_some(operation)
}

pub(super) fn classify_request(request: &GatedRequest) -> Option<Operation> {
    let in_url = request.url.query_pairs().filter(|(name, _)| name == "query");
    // Servers differ on whether the URL or the body wins. The keyword spares the parser every search for `query`.
    let mut in_url = in_url.filter(|(_, document)| document.contains("mutation") && document.contains('{'));
    if in_url.any(|(_, document)| classify_document(&document) == Some(Operation::Mutation)) {
        return Some(Operation::Mutation);
    }
    let body = request.body.as_deref().filter(|_| request.may_be_read())?;
    match body.parse::<Value>() {
        // GraphQL over WebSocket.
        Ok(message) if matches!(message["type"].as_str(), Some("subscribe" | "start")) => {
            classify_payload(&message["payload"])
        }
        Ok(payload) => classify_payload(&payload),
        Err(_) => classify_document(body).filter(|_| body.contains('{')),
    }
}
