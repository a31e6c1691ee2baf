//! Whether a tool that was learned again is weaker than the stored one, and whether the stored one is obsolete.

use crate::{
    BrowserAction, Recipe, RecipeError, ReplayHost, SiteSession, SiteToolCall, Tool,
    replay::verify::{HttpRecordSource, has_distinct_second_page},
};

/// A capability of the stored tool that a relearned tool lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Regression {
    #[error("needs a sign-in")]
    SignIn,
    #[error("needs the browser for every call")]
    HttpReplay,
    /// `page` and `cursor` are inputs too.
    #[error("lacks an input, such as page or cursor")]
    Inputs,
    #[error("lacks a field of the records")]
    Fields,
    #[error("was learned behind a sign-in, and cannot be published")]
    Publishing,
}

impl Tool {
    /// Returns `None` if this tool has every capability of `stored`.
    pub fn find_regression(&self, stored: &Self) -> Option<Regression> {
        let (recipe, stored_recipe) = self.get_recipe().zip(stored.get_recipe())?;
        let (schema, stored_schema) = (self.build_input_schema(), stored.build_input_schema());
        let mut stored_inputs = stored_schema["properties"].as_object()?.keys();
        // A replay names its fields as the site's data does, so a browser-only tool is compared by the rendered page.
        let shape =
            if stored.needs_browser() { &recipe.rendered_extractor.shape } else { recipe.get_shape() };
        if self.requires_sign_in && !stored.requires_sign_in {
            Some(Regression::SignIn)
        } else if self.needs_browser() && !stored.needs_browser() {
            Some(Regression::HttpReplay)
        } else if stored_inputs.any(|name| schema["properties"].get(name).is_none()) {
            Some(Regression::Inputs)
        } else if !shape.has_required_fields_of(stored_recipe.get_shape()) {
            Some(Regression::Fields)
        } else {
            let is_publishable = !stored.needs_browser() && stored.find_private_reason().is_none();
            (is_publishable && self.is_learned_signed_in()).then_some(Regression::Publishing)
        }
    }

    /// Whether the two tools fill in different controls, or read their records from different elements.
    pub fn has_different_markup(&self, other: &Self) -> bool {
        let get_selectors = |recipe: &Recipe| -> Vec<String> {
            let moves = recipe.procedure.actions.iter();
            moves
                .filter_map(|action| {
                    if let BrowserAction::Fill(field, _) = action {
                        Some(field.selector.clone())
                    } else {
                        None
                    }
                })
                .collect()
        };
        self.get_recipe().zip(other.get_recipe()).is_some_and(|(recipe, other)| {
            recipe.rendered_extractor.location != other.rendered_extractor.location
                || get_selectors(recipe) != get_selectors(other)
        })
    }

    /// Replays the example over HTTP, and then the second page if the tool has paging.
    pub async fn verify_replay(
        &self,
        host: &dyn ReplayHost,
        session: &mut SiteSession,
    ) -> Result<(), RecipeError> {
        let replay = self.get_replay().ok_or(RecipeError::SchemaChanged)?;
        self.fetch_records(host, session, &SiteToolCall::for_first_page(&self.example)).await?;
        let Some(paging) = &replay.paging else { return Ok(()) };
        has_distinct_second_page(&mut HttpRecordSource { replay, host, session }, &paging.example)
            .await?
            .ok_or(RecipeError::NoPaging)
    }

    /// Whether `error`, from `verify_replay`, shows that the site has changed and that `new_tool` should replace this
    /// tool. A transient error never counts. An error that blocking could also cause counts only with
    /// `has_site_changed`.
    pub fn is_obsolete(&self, error: &RecipeError, new_tool: &Self, has_site_changed: bool) -> bool {
        match error {
            RecipeError::SchemaChanged
            | RecipeError::IgnoredInput
            | RecipeError::OffSiteRedirect
            | RecipeError::Status(404 | 405 | 410) => true,
            // The example may only have too few results for a second page now.
            RecipeError::NoPaging => has_site_changed || new_tool.get_paging().is_some(),
            error if error.needs_sign_in() && new_tool.requires_sign_in && !self.requires_sign_in => true,
            error => has_site_changed && !error.is_transient(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::format::shape::RecordShape;

    /// A search with paging whose records have an `id`, and sometimes a `note`, after `edit` has changed its JSON.
    fn build_tool(edit: impl FnOnce(&mut Value)) -> Tool {
        let extractor = json!({
            "place": { "json": "" }, "shape": RecordShape::from_records(&[&json!({ "id": 1, "note": "a" }), &json!({ "id": 2 })]),
            "steady": [], "most": 2, "tells_of_more": false, "is_cut": false,
        });
        let replay =
            json!({ "chain": [], "reading": extractor, "paging": { "chain": [], "size": 2, "example": {} } });
        let procedure = json!({ "start": "https://example.com/", "moves": [] });
        let mut tool = json!({
            "name": "search", "kind": "search", "title": "", "example": { "query": "a" }, "signs_in": false,
            "is_personal": false, "method": { "records": { "procedure": procedure, "shown": extractor, "replay": replay } },
        });
        edit(&mut tool);
        serde_json::from_value(tool).unwrap()
    }

    #[test]
    fn each_removed_capability_is_a_regression_and_adding_it_is_not() {
        let stored = build_tool(|_| {});
        for (pointer, value, expected) in [
            ("/signs_in", json!(true), Regression::SignIn),
            ("/method/records/replay", Value::Null, Regression::HttpReplay),
            ("/method/records/replay/paging", Value::Null, Regression::Inputs),
            ("/example", json!({}), Regression::Inputs),
            (
                "/method/records/replay/reading/shape",
                json!(RecordShape::from_records(&[&json!({ "note": "a" })])),
                Regression::Fields,
            ),
        ] {
            let weaker = build_tool(|tool| *tool.pointer_mut(pointer).unwrap() = value);
            assert_eq!(weaker.find_regression(&stored), Some(expected), "{pointer}");
            assert_eq!(stored.find_regression(&weaker), None, "{pointer}");
        }
    }

    #[test]
    fn a_public_tool_that_was_learned_signed_in_is_not_publishable() {
        let (public, private) = (build_tool(|_| {}), build_tool(|tool| tool["signs_in"] = true.into()));
        let tool =
            build_tool(|tool| tool["sign_in_context"] = json!({ "page": "https://example.com/account" }));
        assert_eq!(tool.find_regression(&public), Some(Regression::Publishing));
        assert!(tool.is_successor_of(&private) && !public.is_successor_of(&private));
        let mut relearned = public;
        assert_eq!(relearned.find_private_reason(), None);
        relearned.inherit_sign_in(&tool);
        assert_eq!(relearned.find_private_reason(), Some("it was learned behind a sign-in"));
    }

    #[test]
    fn an_optional_field_may_be_missing() {
        let shape = json!(RecordShape::from_records(&[&json!({ "id": 1 })]));
        let tool = build_tool(|tool| tool["method"]["records"]["replay"]["reading"]["shape"] = shape);
        assert_eq!(tool.find_regression(&build_tool(|_| {})), None);
    }

    #[test]
    fn an_outage_alone_makes_no_tool_obsolete() {
        let (stored, new_tool) =
            (build_tool(|_| {}), build_tool(|tool| tool["method"]["records"]["replay"] = Value::Null));
        for error in
            [RecipeError::Status(500), RecipeError::Status(503), porthole_wire::JobError::NoAnswer(1).into()]
        {
            assert!(!stored.is_obsolete(&error, &new_tool, true), "{error}");
        }
        for error in [
            RecipeError::Status(403),
            RecipeError::Challenge,
            RecipeError::SiteError,
            RecipeError::SignInRequired,
        ] {
            assert!(
                !stored.is_obsolete(&error, &new_tool, false) && stored.is_obsolete(&error, &new_tool, true),
                "{error}"
            );
        }
        assert!(stored.is_obsolete(&RecipeError::Status(404), &new_tool, false));
        assert!(stored.is_obsolete(
            &RecipeError::SignInRequired,
            &build_tool(|tool| tool["signs_in"] = true.into()),
            false
        ));
    }
}
