//! Parses an action from a client or a model into a wire `Action`.

use porthole_wire::{Action, SiteSecret};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    context::arguments::{ArgumentError, parse_url},
    runtimes::webmcp,
};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ActionKind {
    Click,
    Fill,
    Autofill,
    Select,
    Check,
    Uncheck,
    Press,
    Hover,
    Scroll,
    Wait,
    Open,
    Back,
    Accept,
    Dismiss,
    Call,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ActionRequest {
    /// What to do. autofill types a secret, accept and dismiss answer a dialog, and call runs a tool of the page.
    action: ActionKind,
    /// The control, such as e12, from the latest snapshot.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    control: Option<String>,
    /// The text to fill in, the option to select, the address to open, or the answer to a prompt.
    #[schemars(length(min = 0, max = 10_000))]
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    /// The name of the secret to type.
    #[serde(skip_serializing_if = "Option::is_none")]
    vault: Option<String>,
    /// The key to press, such as Enter.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    /// How long to wait.
    #[schemars(range(min = 0, max = 10_000))]
    #[serde(skip_serializing_if = "Option::is_none")]
    ms: Option<u32>,
    /// The page's tool to call.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// That tool's arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Map<String, Value>>,
}

impl ActionRequest {
    pub(super) fn to_action(&self, secrets: &[SiteSecret]) -> Result<Action, ArgumentError> {
        let parse_ref = |raw_ref: &String| {
            raw_ref.trim_start_matches(['@', '[', 'e', 'E']).trim_end_matches(']').parse::<u32>().ok()
        };
        let control = || {
            self.control
                .as_ref()
                .and_then(parse_ref)
                .ok_or_else(|| ArgumentError::new("This action needs a ref, such as e12."))
        };
        let require_argument = |text: &Option<String>, name| {
            text.clone().ok_or_else(|| ArgumentError::new(format!("This action needs {name}.")))
        };
        let text = self.value.clone().unwrap_or_default();
        Ok(match self.action {
            ActionKind::Click => Action::Click(control()?),
            ActionKind::Fill if self.vault.is_none() => Action::Fill(control()?, text),
            ActionKind::Fill | ActionKind::Autofill => {
                let name = require_argument(&self.vault, "vault, the name of a secret")?;
                let secret = secrets.iter().find(|secret| secret.name.eq_ignore_ascii_case(&name));
                Action::FillSecret(
                    control()?,
                    secret
                        .ok_or_else(|| {
                            ArgumentError::new(
                                "The site that this session began on has no secret of that name.",
                            )
                        })?
                        .clone(),
                )
            }
            ActionKind::Select => Action::Select(control()?, require_argument(&self.value, "a value")?),
            ActionKind::Check => Action::Check(control()?, !text.trim().eq_ignore_ascii_case("false")),
            ActionKind::Uncheck => Action::Check(control()?, false),
            ActionKind::Press => Action::Press(
                self.control.is_some().then(control).transpose()?,
                require_argument(&self.key, "a key")?,
            ),
            ActionKind::Hover => Action::Hover(control()?),
            ActionKind::Scroll => Action::Scroll,
            ActionKind::Wait => Action::Wait { ms: self.ms.unwrap_or(1_000) },
            ActionKind::Open => Action::Open(parse_url(&require_argument(&self.value, "a value, the URL")?)?),
            ActionKind::Back => Action::Back,
            ActionKind::Accept => Action::HandleDialog(Some(text)),
            ActionKind::Dismiss => Action::HandleDialog(None),
            ActionKind::Call => {
                let (name, arguments) = (
                    require_argument(&self.name, "a name")?,
                    Value::from(self.arguments.clone().unwrap_or_default()),
                );
                webmcp::build_call_step(&name, arguments.clone())?;
                Action::CallTool { name, arguments }
            }
        })
    }

    /// Returns the text that this action passes to the page: `value` and the strings in `arguments`.
    pub(super) fn list_typed_texts(&self) -> impl Iterator<Item = &str> {
        self.value
            .as_deref()
            .into_iter()
            .chain(self.arguments.iter().flat_map(|arguments| arguments.values().filter_map(Value::as_str)))
    }

    /// Returns the name of `action` for progress messages, which must not contain typed text.
    pub(super) fn get_action_name(&self) -> String {
        serde_json::json!(self.action).as_str().unwrap_or_default().to_owned()
    }
}
