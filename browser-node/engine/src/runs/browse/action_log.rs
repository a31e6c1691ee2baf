//! Records the actions of a session in a form that another browser can replay.

use heck::ToSnakeCase;
use porthole_recipe::{BrowserAction, FillValue, InputValues, Locator, Procedure, is_valid_name};
use porthole_wire::{Action, JobError};
use serde_json::{Value, json};
use url::Url;

use super::actions::ActionExecutor;
use crate::runs::pages::PageManager;

const MAX_RECORDED_ACTIONS: usize = 500;

pub(super) struct RecordedAction {
    page_url: Url,
    /// `None` if a secret was typed.
    browser_action: Option<BrowserAction>,
}

#[derive(Default)]
pub(super) struct ActionLog {
    recorded_actions: Vec<RecordedAction>,
}

impl ActionExecutor<'_> {
    /// Only controls in the main frame can be located again on replay.
    pub(super) async fn build_recorded_action(&self, action: &Action) -> Option<RecordedAction> {
        let control = match action {
            Action::Click(control)
            | Action::Fill(control, _)
            | Action::FillSecret(control, _)
            | Action::Select(control, _)
            | Action::Check(control, _) => Some(*control),
            Action::Press(control, key) if key.eq_ignore_ascii_case("enter") => *control,
            _ => return None,
        };
        let (page_url, locator): (Url, Option<Locator>) = serde_json::from_value(
            self.controls
                .main_frame
                .as_ref()?
                .call_script(&[json!("getUrlAndLocator"), json!(control)])
                .await
                .ok()?,
        )
        .ok()?;
        let browser_action = match action {
            Action::FillSecret(..) => None,
            Action::Fill(_, text) => Some(BrowserAction::Fill(locator?, FillValue::Literal(text.clone()))),
            Action::Select(_, option) => Some(BrowserAction::Select(locator?, option.clone())),
            Action::Check(_, should_check) => Some(BrowserAction::Check(locator?, *should_check)),
            Action::Click(_) => Some(BrowserAction::Click(locator?)),
            _ => Some(BrowserAction::Submit),
        };
        Some(RecordedAction { page_url, browser_action })
    }
}

impl ActionLog {
    /// Ignores `recorded_action` once the log has `MAX_RECORDED_ACTIONS` entries.
    pub(super) fn push(&mut self, recorded_action: RecordedAction) {
        if self.recorded_actions.len() < MAX_RECORDED_ACTIONS {
            self.recorded_actions.push(recorded_action);
        }
    }

    /// Builds a procedure from the first form that was filled after any sign-in, or else from the active page's URL.
    pub(super) async fn build_procedure(
        &self,
        pages: &PageManager,
    ) -> Result<Option<(Procedure, InputValues)>, JobError> {
        let last_secret_index =
            self.recorded_actions.iter().rposition(|recorded| recorded.browser_action.is_none());
        let start_index = last_secret_index.map_or(0, |index| {
            index
                + 1
                + self.recorded_actions[index + 1..]
                    .iter()
                    .position(|recorded| {
                        matches!(
                            recorded.browser_action,
                            Some(BrowserAction::Click(_) | BrowserAction::Submit)
                        )
                    })
                    .map_or(0, |submit_index| submit_index + 1)
        });
        let recorded_actions = &self.recorded_actions[start_index..];
        let procedure = if let Some(fill_index) = recorded_actions
            .iter()
            .position(|recorded| matches!(recorded.browser_action, Some(BrowserAction::Fill(..))))
        {
            Some(build_form_procedure(recorded_actions, fill_index))
        } else {
            let active_page = pages.list_pages().await?.into_iter().find(|page| page.active);
            active_page
                .and_then(|page| page.url.as_untrusted_str().parse().ok())
                .map(|url| (Procedure::from_start_url(url), InputValues::new()))
        };
        let has_secret = |procedure: &(Procedure, InputValues)| {
            pages
                .journal
                .redactor()
                .find_secrets(&Value::to_string(&json!(procedure)))
                .any(porthole_wire::SiteSecret::is_sensitive)
        };
        Ok(procedure
            .filter(|procedure| !pages.with_gate(|gate| gate.has_written()) && !has_secret(procedure)))
    }
}

/// Collects the actions on the page of `recorded_actions[fill_index]`, up to the one that submits the input.
fn build_form_procedure(recorded_actions: &[RecordedAction], fill_index: usize) -> (Procedure, InputValues) {
    let page_url = &recorded_actions[fill_index].page_url;
    let first_index = recorded_actions[..fill_index]
        .iter()
        .rposition(|recorded| recorded.page_url != *page_url)
        .map_or(0, |other| other + 1);
    let (mut actions, mut values, mut is_submitted) = (Vec::new(), InputValues::new(), false);
    // Compares only the path, because some pages write the typed text into their URL immediately.
    for browser_action in recorded_actions[first_index..]
        .iter()
        .take_while(|recorded| recorded.page_url.path() == page_url.path())
        .filter_map(|recorded| recorded.browser_action.clone())
    {
        let is_same_field = |other: &BrowserAction| matches!((other, &browser_action), (BrowserAction::Fill(a, _), BrowserAction::Fill(b, _)) if a.selector == b.selector);
        if is_submitted {
            break;
        }
        is_submitted = matches!(browser_action, BrowserAction::Click(_) | BrowserAction::Submit)
            && actions.iter().any(|browser_action| matches!(browser_action, BrowserAction::Fill(..)));
        actions.retain(|other| !is_same_field(other));
        actions.push(browser_action);
    }
    let is_single_field =
        actions.iter().filter(|browser_action| matches!(browser_action, BrowserAction::Fill(..))).count()
            == 1;
    for browser_action in &mut actions {
        if let BrowserAction::Fill(field, input_value) = browser_action {
            let names = [is_single_field.then_some("query"), Some(&field.label), Some(&field.name)]
                .into_iter()
                .flatten()
                .map(ToSnakeCase::to_snake_case);
            let mut names = names.chain([format!("input_{}", values.len() + 1)]);
            let name = names
                .find(|name| {
                    is_valid_name(name) && !values.contains_key(name) && !matches!(&**name, "page" | "cursor")
                })
                .unwrap_or_default();
            values.insert(name.clone(), input_value.resolve_text(&InputValues::new()).to_owned());
            *input_value = FillValue::Input(name);
        }
    }
    (Procedure { actions, ..Procedure::from_start_url(page_url.clone()) }, values)
}
