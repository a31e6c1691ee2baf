//! Validates a value against a page-supplied JSON Schema.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::Instant};

use super::{ParserProcess, ParserRequest};

const MAX_VALIDATION_ERRORS: usize = 10;
/// Limits the concurrent validator processes on the node.
static VALIDATOR_SEMAPHORE: Semaphore = Semaphore::const_new(4);
const VALIDATION_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the validation errors of `value`, or `None` if `schema` is unusable.
pub(crate) async fn validate_value(schema: &Value, value: &Value) -> Option<Vec<String>> {
    // Without these keywords, the cost is bounded by the product of the two sizes. With them, validation may not
    // terminate.
    let (schema_json, value_bytes) = (schema.to_string(), value.to_string().len());
    let is_cheap =
        !["ef\":", "\"pattern", "\"unevaluated"].iter().any(|keyword| schema_json.contains(keyword));
    if is_cheap && schema_json.len() * value_bytes < 4 << 20 {
        return validate_in_process(schema, value);
    }
    let _permit = VALIDATOR_SEMAPHORE.acquire().await;
    let mut parser = ParserProcess::start(&ParserRequest::Validate).ok()?;
    parser
        .exchange(json!([schema, value]).to_string().as_bytes(), Instant::now() + VALIDATION_TIMEOUT)
        .await?
}

/// `jsonschema` is compiled without the features that resolve a `$ref` over HTTP or from a file.
pub(super) fn validate_in_process(schema: &Value, value: &Value) -> Option<Vec<String>> {
    let validator = jsonschema::validator_for(schema).ok()?;
    let messages = validator.iter_errors(value).map(|error| match error.instance_path().as_str() {
        "" => error.to_string(),
        path => format!("{}: {error}", &path[1..]),
    });
    Some(messages.take(MAX_VALIDATION_ERRORS).collect())
}
