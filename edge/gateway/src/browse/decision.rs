//! Parses the JSON response of the model at each step.

use std::sync::LazyLock;

use schemars::{
    JsonSchema, Schema,
    transform::{RecursiveTransform, Transform},
};
use serde::Deserialize;
use serde_json::Value;

use super::ActionRequest;
use crate::context::{arguments, arguments::ArgumentError};

static DECISION_SCHEMA: LazyLock<Value> = LazyLock::new(arguments::build_schema::<ModelDecision>);

/// `DECISION_SCHEMA` without `maxLength`, because llama.cpp ignores a schema that has a large `maxLength`.
pub(super) static RESPONSE_FORMAT_SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let mut schema = Schema::try_from(DECISION_SCHEMA.clone()).unwrap_or_default();
    RecursiveTransform(|schema: &mut Schema| drop(schema.remove("maxLength"))).transform(&mut schema);
    schema
});

#[derive(Deserialize, JsonSchema)]
pub(super) struct ModelDecision {
    #[serde(default)]
    pub(super) keep: Vec<String>,
    pub(super) act: Option<ActionRequest>,
    #[serde(default)]
    pub(super) more: bool,
    #[serde(default)]
    pub(super) answer: Vec<Claim>,
    #[serde(default)]
    pub(super) fields: Vec<FieldClaim>,
    pub(super) stop: Option<StopReason>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Claim {
    #[schemars(length(max = 1_000))]
    pub(super) text: String,
    #[serde(default)]
    pub(super) blocks: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct FieldClaim {
    pub(super) name: String,
    pub(super) value: Option<String>,
    #[serde(default)]
    pub(super) blocks: Vec<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum StopReason {
    NeedsLogin,
    NeedsInput,
    Blocked,
    Stuck,
}

/// Why a completion is not a valid decision. The message is sent to the model.
#[derive(Debug, thiserror::Error)]
pub(super) enum DecisionError {
    #[error("It was not a JSON object.")]
    NotJson,
    #[error(transparent)]
    SchemaMismatch(#[from] ArgumentError),
    #[error(transparent)]
    Deserialization(#[from] serde_json::Error),
    #[error("It had none of act, more, answer and stop.")]
    NoInstruction,
}

impl ModelDecision {
    /// Parses the first JSON object in `completion`, ignoring code fences and other text.
    pub(super) fn parse(completion: &str) -> Result<Self, DecisionError> {
        let completion = completion.rsplit("</think>").next().unwrap_or_default();
        let json = completion.find('{').and_then(|start| {
            serde_json::Deserializer::from_str(&completion[start..]).into_iter::<Value>().next()?.ok()
        });
        let validated = arguments::validate_arguments(&DECISION_SCHEMA, json.ok_or(DecisionError::NotJson)?)?;
        let decision = Self::deserialize(validated)?;
        let has_instruction = decision.act.is_some()
            || decision.more
            || decision.stop.is_some()
            || decision.answer.len() + decision.fields.len() > 0;
        has_instruction.then_some(decision).ok_or(DecisionError::NoInstruction)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn parse_ignores_text_around_json(prefix in "[^{]{0,40}", suffix in "[^<]{0,40}") {
            let decision = ModelDecision::parse(&format!(r#"{prefix}{{"Answer": [{{"text": "A", "blocks": [7]}}], "act": null}}{suffix}"#)).unwrap();
            prop_assert_eq!(&decision.answer[0].blocks, &["7"]);
            prop_assert!(ModelDecision::parse(&prefix).is_err());
        }
    }
}
