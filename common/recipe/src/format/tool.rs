//! A learned tool. This is a stored format: a field that is added needs a default.

use serde::{Deserialize, Serialize};
use url::Url;

use super::{request::RequestTemplate, source::ValueSource};
use crate::{
    BrowserAction, FillValue, InputValues, Procedure, SignInContext, SiteName, StaticPageSignatures,
    replay::{chain::RequestChain, extractor::Extractor},
};

const MAX_TOOL_BYTES: usize = 32 << 10;
pub(crate) const MAX_INPUTS: usize = 6;
pub(crate) const MAX_INPUT_CHARS: usize = 500;
pub(crate) const MAX_ACTIONS: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tool {
    /// Unique on its site.
    pub name: String,
    pub kind: SiteToolKind,
    /// The title of the start page. It is untrusted text from the site.
    pub title: String,
    /// The inputs with which the tool was verified.
    pub example: InputValues,
    /// Whether its records depend on a sign-in.
    #[serde(rename = "signs_in")]
    pub requires_sign_in: bool,
    /// Set if the tool was learned signed in, even without `requires_sign_in`: its title, page and example may be
    /// private.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sign_in_context: Option<Box<SignInContext>>,
    /// Whether the tool contains text that a user typed.
    pub is_personal: bool,
    pub method: ToolMethod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SiteToolKind {
    Search,
    List,
    Detail,
    ReadPage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolMethod {
    Page(StaticPageSignatures),
    Records(Box<Recipe>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub procedure: Procedure,
    /// Extracts the records from the page that the browser renders after `procedure`.
    #[serde(rename = "shown")]
    pub(crate) rendered_extractor: Extractor,
    /// `None` if no request chain reproduced the rendered records.
    pub(crate) replay: Option<Replay>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Replay {
    pub(crate) chain: RequestChain,
    #[serde(rename = "reading")]
    pub(crate) extractor: Extractor,
    pub(crate) paging: Option<Paging>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Paging {
    /// The requests for every page after the first.
    pub(crate) chain: RequestChain,
    /// The extractor for later pages, if their format differs from that of the first page.
    #[serde(rename = "reading")]
    pub(crate) extractor: Option<Extractor>,
    /// The location of the next page's cursor in a response. With `None`, pages are numbered.
    pub(crate) cursor: Option<ValueSource>,
    #[serde(rename = "size")]
    pub(crate) page_size: usize,
    /// Inputs that have a second page.
    pub(crate) example: InputValues,
}

/// Whether `name` is valid as the name of a tool or of an input.
pub fn is_valid_name(name: &str) -> bool {
    name.len() <= 24
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

impl Tool {
    pub fn get_start_url(&self) -> &Url {
        match &self.method {
            ToolMethod::Page(pages) => &pages.origin,
            ToolMethod::Records(recipe) => &recipe.procedure.start_url,
        }
    }

    pub fn get_site_name(&self) -> SiteName {
        SiteName::from_url(self.get_start_url())
    }

    pub fn get_recipe(&self) -> Option<&Recipe> {
        match &self.method {
            ToolMethod::Page(_) => None,
            ToolMethod::Records(recipe) => Some(recipe),
        }
    }

    pub(crate) fn get_replay(&self) -> Option<&Replay> {
        self.get_recipe()?.replay.as_ref()
    }

    pub fn needs_browser(&self) -> bool {
        match &self.method {
            ToolMethod::Page(pages) => pages.is_empty(),
            ToolMethod::Records(recipe) => recipe.replay.is_none(),
        }
    }

    /// Whether the procedure selects an option, sets a checkbox or types text that is not one of the tool's inputs.
    pub fn has_fixed_choices(&self) -> bool {
        let mut actions = self.get_recipe().into_iter().flat_map(|recipe| &recipe.procedure.actions);
        actions.any(|action| {
            matches!(
                action,
                BrowserAction::Fill(_, FillValue::Literal(_))
                    | BrowserAction::Select(..)
                    | BrowserAction::Check(..)
            )
        })
    }

    /// The labels of the options that it selects, and of the boxes that it checks.
    pub fn get_selected_labels(&self) -> impl Iterator<Item = &str> {
        self.get_recipe().into_iter().flat_map(|recipe| &recipe.procedure.actions).filter_map(|action| {
            match action {
                BrowserAction::Select(_, label) => Some(label.as_str()),
                BrowserAction::Check(field, true) => Some(field.label.as_str()),
                _ => None,
            }
        })
    }

    pub(crate) fn list_requests(&self) -> impl Iterator<Item = &RequestTemplate> {
        self.get_replay().into_iter().flat_map(Replay::list_chains).flat_map(|chain| &chain.0)
    }

    pub fn has_same_purpose(&self, other: &Self) -> bool {
        let get_purpose = |tool: &Self| {
            let choices =
                tool.get_recipe().into_iter().flat_map(|recipe| &recipe.procedure.actions).filter_map(
                    |action| match action {
                        BrowserAction::Fill(field, FillValue::Input(name)) => {
                            Some(format!("{name} {} {}", field.name, field.label))
                        }
                        BrowserAction::Fill(_, FillValue::Literal(text)) | BrowserAction::Select(_, text) => {
                            Some(text.clone())
                        }
                        BrowserAction::Check(field, _) => Some(field.label.clone()),
                        BrowserAction::Click(_) | BrowserAction::Submit => None,
                    },
                );
            let page = tool.get_recipe().map(|recipe| {
                recipe
                    .procedure
                    .url_pattern
                    .clone()
                    .unwrap_or((tool.get_start_url().to_string(), String::new()))
            });
            (tool.kind, page, choices.collect::<Vec<_>>())
        };
        get_purpose(self) == get_purpose(other)
    }

    /// Merges the page signatures of `old`, so that learning one page does not discard those of other pages.
    pub fn merge_page_signatures(&mut self, old: &Self) {
        if let (ToolMethod::Page(pages), ToolMethod::Page(old_pages)) = (&mut self.method, &old.method) {
            pages.merge(old_pages);
            // A signed-in browser records no title.
            if self.title.is_empty() {
                self.title.clone_from(&old.title);
            }
        }
    }

    /// Validates a tool before it is stored, because a node that an account registered can return arbitrary data.
    pub fn is_valid(&self) -> bool {
        let is_within_bounds = |recipe: &Recipe| {
            recipe.procedure.actions.len() <= MAX_ACTIONS
                && recipe.procedure.find_main_input().map_or(self.kind == SiteToolKind::List, |main_input| {
                    self.example.contains_key(main_input)
                })
                && recipe.rendered_extractor.shape.is_valid()
                && recipe.replay.iter().all(|replay| {
                    replay.extractor.shape.is_valid()
                        && replay
                            .paging
                            .iter()
                            .flat_map(|paging| &paging.extractor)
                            .all(|later_extractor| later_extractor.shape.is_valid())
                        && replay.list_chains().all(RequestChain::is_valid)
                })
        };
        is_valid_name(&self.name)
            && matches!(self.get_start_url().scheme(), "http" | "https")
            && self.get_site_name().as_str().parse() == Ok(self.get_site_name())
            && self.example.len() <= MAX_INPUTS
            && self
                .example
                .iter()
                .all(|(name, value)| is_valid_name(name) && value.len() <= 2 * MAX_INPUT_CHARS)
            && (self.kind == SiteToolKind::ReadPage) == self.get_recipe().is_none()
            && self.title.chars().count() <= 200
            && self.get_recipe().is_none_or(is_within_bounds)
            && serde_json::to_string(self).is_ok_and(|json| json.len() <= MAX_TOOL_BYTES)
    }
}

impl Replay {
    fn list_chains(&self) -> impl Iterator<Item = &RequestChain> {
        [&self.chain].into_iter().chain(self.paging.iter().map(|paging| &paging.chain))
    }
}
