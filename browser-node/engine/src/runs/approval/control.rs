//! What an action does, and what the browser knows of the control that it uses.

use serde::Deserialize;
use url::Url;

use super::write_words;

/// The result of `describeControl` in `scripts/extract/controls.js`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::runs) struct ControlInfo {
    pub(in crate::runs) label: String,
    pub(in crate::runs) is_checked: bool,
    /// The accessible name and the visible text of a button or link.
    pub(super) command_labels: Vec<String>,
    /// The options that were selected in its form.
    pub(super) option_labels: Vec<String>,
    pub(super) page_url: String,
    pub(super) link_url: Option<Url>,
    /// Where its form is sent.
    pub(super) form_url: Option<Url>,
    /// The origin of the control's frame.
    pub(super) origin: String,
    pub(super) purpose: Option<ControlPurpose>,
    pub(super) page_tokens: Vec<String>,
}

impl ControlInfo {
    /// Whether it is a link to somewhere, as opposed to `href="#"`.
    pub(super) fn has_destination(&self) -> bool {
        self.link_url.as_ref().is_some_and(|url| url.fragment() != Some(""))
    }
}

/// The result of `classifyControl` in `scripts/extract/purpose.js`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ControlPurpose {
    pub(super) kind: PurposeKind,
    #[serde(default)]
    pub(super) search_texts: Vec<String>,
    /// The names of a sign-in form's fields.
    #[serde(default)]
    pub(super) signature: String,
    /// Whether a sign-in form is submitted, as opposed to one of its other buttons being used.
    #[serde(default)]
    pub(super) is_submission: bool,
    #[serde(default)]
    pub(super) has_user_name: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PurposeKind {
    /// Typing in a search box, or submitting one that has no form.
    SearchBox,
    /// Submitting a form or landmark that has nothing but search and filter fields.
    SearchForm,
    Filter,
    Paging,
    /// Searching or filtering with a GET form that also has other uses, such as bulk actions.
    ListForm,
    /// Submitting a form whose one password field holds a secret.
    SignIn,
    /// Submitting the first page of a sign-in, whose one field holds a secret and is declared to be the user name.
    UserName,
    /// Typing in a form that has a button to commit the text.
    Draft,
}

/// The properties of an action that the gate uses to classify its requests.
#[derive(Debug, Default)]
pub(in crate::runs) struct ActionIntent {
    /// The first line of a hold.
    pub(super) description: String,
    pub(super) control: ControlInfo,
    /// Whether the action submits nothing, so that concurrent requests count as background work.
    pub(super) is_passive: bool,
    /// Whether the action's label suggests a write, so that even the GET requests that it causes are held.
    pub(super) has_write_label: bool,
    pub(super) is_tool_call: bool,
}

impl ActionIntent {
    /// Opening a URL, going back, scrolling or hovering.
    pub(in crate::runs) fn new_passive(description: &str) -> Self {
        Self { description: description.to_owned(), is_passive: true, ..Self::default() }
    }

    /// A click, Enter or Space.
    pub(in crate::runs) fn from_activation(control: ControlInfo) -> Self {
        let is_link = control.link_url.is_some();
        Self {
            description: format!("The control \"{}\"", control.label),
            has_write_label: control
                .command_labels
                .iter()
                .any(|label| write_words::is_write_label(label, is_link))
                || control.option_labels.iter().any(|label| write_words::is_write_option(label)),
            control,
            ..Self::default()
        }
    }

    /// `text` is the value that the field is about to get.
    pub(in crate::runs) fn from_fill(mut control: ControlInfo, text: &str) -> Self {
        if let Some(purpose) = &mut control.purpose {
            purpose.search_texts = vec![text.to_owned()];
        }
        Self::from_edit(format!("Typing in \"{}\"", control.label), control)
    }

    /// A key that activates nothing.
    pub(in crate::runs) fn from_key_press(control: ControlInfo, key: &str) -> Self {
        Self::from_edit(format!("The key {key} on \"{}\"", control.label), control)
    }

    fn from_edit(description: String, control: ControlInfo) -> Self {
        Self {
            description,
            is_passive: control.purpose.as_ref().is_some_and(|purpose| purpose.kind == PurposeKind::Draft),
            control,
            ..Self::default()
        }
    }

    pub(in crate::runs) fn from_selection(control: ControlInfo, option: &str) -> Self {
        Self {
            description: format!("The option \"{option}\" of \"{}\"", control.label),
            has_write_label: write_words::is_write_option(option),
            control,
            ..Self::default()
        }
    }

    pub(super) fn from_tool_call(name: &str, arguments: &serde_json::Value) -> Self {
        Self {
            description: format!("The page's tool {name}, with {arguments}"),
            has_write_label: write_words::is_write_label(name, false),
            is_tool_call: true,
            ..Self::default()
        }
    }

    /// Adds an accepted dialog. In any language, a page asks for confirmation before a write.
    pub(super) fn accept_dialog(&mut self, message: &str, is_confirmation: bool) {
        self.description = format!("{}, and accepting the dialog \"{message}\"", self.description);
        self.has_write_label |= is_confirmation || write_words::is_write_label(message, false);
        (self.is_passive, self.control.purpose) = (false, None);
    }
}
