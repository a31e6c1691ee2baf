//! Runs a call of a learned tool in the browser, and relearns the tool first if necessary.

use futures::{FutureExt, future::BoxFuture};

use super::{
    Browser, LearningResult,
    learner::{Learner, LearningPlan, Observations},
    trace::Trial,
};
use crate::{
    InputValues, Procedure, Recipe, RecipeError, SiteToolCall, SiteToolKind, Tool,
    format::shape::RecordShape,
    parse::words,
    replay::{
        extractor::RecordLocation,
        verify::{RecordPage, RecordSource, fetch_and_verify},
    },
};

impl Learner<'_> {
    /// neither a result nor a tool is stored.
    pub(super) async fn call_tool(
        &mut self,
        old: &Tool,
        call: &SiteToolCall,
        learning_result: &mut LearningResult,
    ) -> Result<(), RecipeError> {
        if old.requires_sign_in && old.get_sign_in_page() != old.get_start_url() {
            self.run_trial(&Procedure::from_start_url(old.get_sign_in_page().clone()), InputValues::new())
                .await?;
        }
        let outcome = self.call_or_relearn(old, call, learning_result).await;
        if old.requires_sign_in && self.browser.get_session().is_none() {
            *learning_result = LearningResult::default();
            return outcome.and(Err(RecipeError::SignInRequired));
        }
        outcome
    }

    /// Stores the result of `call` in `learning_result`, and relearns the tool first if necessary.
    async fn call_or_relearn(
        &mut self,
        old: &Tool,
        call: &SiteToolCall,
        learning_result: &mut LearningResult,
    ) -> Result<(), RecipeError> {
        let recipe = old.get_recipe().ok_or(RecipeError::SchemaChanged)?;
        if recipe.replay.is_none()
            && let Ok(record_page) = self.fetch_in_browser(old, call).await
        {
            learning_result.result = Some(record_page.into());
            return Ok(());
        }
        let main_input = recipe.procedure.find_main_input().unwrap_or_default().to_owned();
        let start_trial = self
            .run_trial(&Procedure::from_start_url(recipe.procedure.start_url.clone()), InputValues::new())
            .await?;
        start_trial.to_response().check_head().map_err(|error| {
            crate::replay::static_page::detect_login_or_challenge(&start_trial.to_response()).unwrap_or(error)
        })?;
        if old.kind == SiteToolKind::List
            && matches!(&recipe.rendered_extractor.location, RecordLocation::Html(list) if list.is_empty_in(&start_trial.page))
            && start_trial.is_error_free()
        {
            learning_result.result = Some(RecordPage::default().into());
            return Ok(());
        }
        let mut words = if old.kind == SiteToolKind::Detail {
            start_trial.extract_ids(&recipe.procedure)
        } else {
            start_trial.list_candidate_words(None)
        };
        words.splice(..0, old.example.get(&main_input).cloned().filter(|_| !old.is_personal));
        let user_inputs =
            [call.values.clone()].into_iter().chain(old.is_personal.then(|| old.example.clone())).collect();
        let plan = LearningPlan {
            name: old.name.clone(),
            kind: old.kind,
            title: old.title.clone(),
            procedure: recipe.procedure.clone(),
            user_inputs,
            candidate_inputs: (main_input, words),
        };
        let observations = if old.kind == SiteToolKind::List {
            self.observe_list(&plan, None).await?
        } else {
            self.observe_inputs(&plan).await?
        };
        if old.kind == SiteToolKind::List && !is_same_list(recipe, &observations) {
            return Err(crate::replay::static_page::classify_unexpected_response(&start_trial.to_response()));
        }
        // The probe input used to return no records. If it now returns some, a list that changes with the input is not
        // the result list.
        if let (RecordLocation::Html(list), Some(probe_trial), Some(false)) = (
            &recipe.rendered_extractor.location,
            &observations.probe_trial,
            recipe.rendered_extractor.no_results_signature.as_ref().map(|signature| signature.has_records),
        ) && old.kind == SiteToolKind::Search
            && [list, &observations.list].iter().any(|list| probe_trial.extract_records(list).len() > 1)
        {
            return Err(RecipeError::IgnoredInput);
        }
        let mut tool = self.build_tool(&plan, &observations).await?;
        tool.is_personal |= old.is_personal;
        tool.inherit_sign_in(old);
        if let Some(request) = recipe.replay.as_ref().and_then(|replay| replay.chain.0.last()) {
            learning_result.has_site_changed = !observations
                .hits
                .iter()
                .any(|(trial, _)| trial.has_sent_request(request, old.get_start_url()));
        } else if tool.find_regression(old).is_some() {
            // The first failure of `old` may have been an outage.
            match self.fetch_in_browser(old, call).await {
                Ok(record_page) => {
                    learning_result.result = Some(record_page.into());
                    return Ok(());
                }
                Err(error) => learning_result.has_site_changed = old.is_obsolete(&error, &tool, false),
            }
        }
        let mut session = self.browser.get_session().unwrap_or_default();
        let record_page = if tool.needs_browser() {
            self.fetch_in_browser(&tool, call).await
        } else {
            tool.fetch_records(self.host, &mut session, call).await
        };
        learning_result.tools.push(tool);
        learning_result.result = Some(record_page?.into());
        Ok(())
    }

    async fn fetch_in_browser(
        &mut self,
        tool: &Tool,
        call: &SiteToolCall,
    ) -> Result<RecordPage, RecipeError> {
        let recipe = tool.get_recipe().filter(|_| call.page.is_none()).ok_or(RecipeError::NoPaging)?;
        fetch_and_verify(
            &mut BrowserRecordSource { browser: self.browser, recipe },
            tool,
            &recipe.rendered_extractor,
            call,
        )
        .await
    }
}

impl Trial {
    /// Whether every request of the page succeeded, and its text shows no error.
    fn is_error_free(&self) -> bool {
        let has_failed = self.trace.exchanges.iter().any(|exchange| {
            exchange.response.check_head().is_err()
                || crate::parse::json::parse(&exchange.response.body)
                    .is_ok_and(|document| crate::parse::json::reports_error(&document, "/"))
        });
        !has_failed
            && !self.trace.has_blocked_request
            && !words::to_word_set(&self.page.extract_text())
                .iter()
                .any(|word| crate::replay::static_page::is_error_word(word) || word == "loading")
    }
}

/// Whether the observed list is the one that `old` reads. A list tool has no input to verify with, so another list on
/// the page could be mistaken for a removed one.
fn is_same_list(old: &Recipe, observations: &Observations) -> bool {
    let (known_fields, new_shape) = (
        old.rendered_extractor.shape.list_field_names(),
        RecordShape::from_records(&observations.hits[0].1.iter().collect::<Vec<_>>()),
    );
    let has_distinctive_field = known_fields.iter().any(|name| {
        !porthole_wire::list_contains("title url description image", name) && !name.starts_with("text")
    });
    old.rendered_extractor.location == RecordLocation::Html(observations.list.clone())
        || has_distinctive_field
            && known_fields.iter().all(|name| new_shape.list_field_names().contains(name))
}

struct BrowserRecordSource<'a> {
    browser: &'a mut dyn Browser,
    recipe: &'a Recipe,
}

impl RecordSource for BrowserRecordSource<'_> {
    fn fetch_page<'a>(
        &'a mut self,
        call: &'a SiteToolCall,
    ) -> BoxFuture<'a, Result<RecordPage, RecipeError>> {
        async move {
            let trial = Trial::from_trace(
                InputValues::new(),
                self.browser.run_procedure(&self.recipe.procedure, &call.values).await?,
            )?;
            let extraction = self.recipe.rendered_extractor.extract_and_validate(
                &trial.to_response(),
                &call.values,
                None,
            )?;
            Ok(RecordPage {
                has_more: self.recipe.rendered_extractor.has_more(&extraction),
                records: extraction.records.unwrap_or_default(),
                next_page: None,
            })
        }
        .boxed()
    }
}
