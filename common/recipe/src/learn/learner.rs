//! Runs a procedure with successive inputs, until there are enough trials with results to learn a tool from.

use std::collections::BTreeSet;

use serde_json::Value;
use url::Url;

use super::{
    Browser,
    find_list::{PageDiff, find_list, find_region},
    probe_words,
    trace::Trial,
};
use crate::{
    InputValues, Procedure, Recipe, RecipeError, ReplayHost, SiteResponse, SiteToolKind, Tool, ToolMethod,
    format::{publishing::looks_like_token, shape::RecordShape},
    parse::{
        html::{Element, ListLocator},
        words,
    },
    replay::{
        extractor::{Extraction, Extractor, NoResultsSignature, RecordLocation},
        verify::build_probe_input,
    },
};

const MAX_TRIALS: usize = 14;
/// Two trials with results to compile from, and one held out for verification.
const MIN_TRIALS_WITH_RESULTS: usize = 3;
/// A search that has neither sent its input nor shown results is abandoned after this many trials.
const MAX_TRIALS_WITHOUT_REQUEST: usize = 4;

pub(super) struct Learner<'a> {
    pub(super) browser: &'a mut dyn Browser,
    pub(super) host: &'a dyn ReplayHost,
    /// The first page of the procedure during which `browser` signed in.
    pub(super) sign_in_page: Option<Url>,
}

pub(super) struct LearningPlan {
    pub(super) name: String,
    pub(super) kind: SiteToolKind,
    pub(super) title: String,
    pub(super) procedure: Procedure,
    /// Inputs that a user chose. They are tried first.
    pub(super) user_inputs: Vec<InputValues>,
    /// The name of the main input, and candidate values for it from the site.
    pub(super) candidate_inputs: (String, Vec<String>),
}

/// The browser trials from which a tool is learned.
pub(super) struct Observations {
    /// The trials with results, each with its rendered records. The last is held out from compilation.
    pub(super) hits: Vec<(Trial, Vec<Value>)>,
    pub(super) probe_trial: Option<Trial>,
    pub(super) list: ListLocator,
}

/// Returns the locator of the records in `pages`, each of which is paired with its inputs.
pub(super) fn locate_records(
    kind: SiteToolKind,
    pages: &[(&Element, &InputValues)],
    baseline: Option<(&Element, &InputValues)>,
) -> Option<ListLocator> {
    if kind != SiteToolKind::Detail {
        return find_list(&pages.iter().map(|page| PageDiff::new(*page, baseline)).collect::<Vec<_>>());
    }
    // An id is not a search term, so no input is removed from the text.
    let (no_values, others) = (InputValues::new(), pages.iter().cycle().skip(1));
    find_region(
        &pages
            .iter()
            .zip(others)
            .map(|(page, other)| PageDiff::new((page.0, &no_values), Some((other.0, &no_values))))
            .collect::<Vec<_>>(),
    )
}

impl Trial {
    pub(super) fn as_page_and_values(&self) -> (&Element, &InputValues) {
        (&self.page, &self.values)
    }

    pub(super) fn extract_records(&self, list: &ListLocator) -> Vec<Value> {
        list.find_items(&self.page).iter().map(|item| item.to_record(&self.trace.snapshot.url)).collect()
    }
}

impl Extractor {
    pub(super) fn learn(
        location: RecordLocation,
        hits: &[&SiteResponse],
        probe_responses: &[(&SiteResponse, &InputValues)],
    ) -> Result<Self, RecipeError> {
        let extractions = hits.iter().map(|hit| location.extract(hit, 0)).collect::<Result<Vec<_>, _>>()?;
        let records: Vec<_> =
            extractions.iter().flat_map(|extraction| extraction.records.iter().flatten()).collect();
        let mut status_fields = extractions.first().map_or_default(|first| first.status_fields.clone());
        status_fields.retain(|field| extractions.iter().all(|other| other.status_fields.contains(field)));
        let count_records = |extraction: &Extraction| extraction.records.as_ref().map_or(0, Vec::len);
        let (max_record_count, reports_has_more) = (
            extractions.iter().map(count_records).max().unwrap_or(0),
            extractions.iter().any(|extraction| extraction.has_more == Some(true)),
        );
        Ok(Self {
            shape: RecordShape::from_records(&records),
            status_fields,
            max_record_count,
            reports_has_more,
            is_truncated: false,
            no_results_signature: NoResultsSignature::learn(&location, probe_responses, hits),
            location,
        })
    }
}

impl LearningPlan {
    pub(super) fn build_probe_values(&self, example: &InputValues, probe_index: usize) -> InputValues {
        let mut values = example.clone();
        values.entry(self.candidate_inputs.0.clone()).and_modify(|value| {
            *value = build_probe_input(value, probe_index, self.kind == SiteToolKind::Detail);
        });
        values
    }

    fn build_values_with_word(&self, word: &str) -> InputValues {
        let mut values = self.user_inputs.first().cloned().unwrap_or_default();
        values.insert(self.candidate_inputs.0.clone(), word.to_owned());
        values
    }
}

impl Learner<'_> {
    pub(super) async fn run_trial(
        &mut self,
        procedure: &Procedure,
        values: InputValues,
    ) -> Result<Trial, RecipeError> {
        let trace = self.browser.run_procedure(procedure, &values).await;
        if self.sign_in_page.is_none() && self.browser.get_session().is_some() {
            self.sign_in_page = procedure.build_start_url(&values).ok();
        }
        Trial::from_trace(values, trace?)
    }

    /// Observes a page that takes no input. `baseline` is another page of the site.
    pub(super) async fn observe_list(
        &mut self,
        plan: &LearningPlan,
        baseline: Option<&Element>,
    ) -> Result<Observations, RecipeError> {
        let mut trials = Vec::new();
        for _ in 0..2 {
            trials.push(self.run_trial(&plan.procedure, InputValues::new()).await?);
        }
        trials[0].to_response().check_head()?;
        let list = locate_records(
            SiteToolKind::List,
            &[trials[0].as_page_and_values()],
            baseline.map(|page| (page, &trials[0].values)),
        )
        .ok_or(RecipeError::NoResults)?;
        let hits = trials
            .into_iter()
            .map(|trial| (trial.extract_records(&list), trial))
            .map(|(records, trial)| (trial, records));
        Ok(Observations { hits: hits.collect(), probe_trial: None, list })
    }

    pub(super) async fn observe_inputs(&mut self, plan: &LearningPlan) -> Result<Observations, RecipeError> {
        let site_inputs =
            plan.candidate_inputs.1.iter().map(|word| (plan.build_values_with_word(word), false));
        let mut pending_inputs: Vec<_> =
            plan.user_inputs.iter().map(|values| (values.clone(), true)).chain(site_inputs).collect();
        let probe_trial = self
            .run_trial(
                &plan.procedure,
                plan.build_probe_values(&pending_inputs.first().ok_or(RecipeError::NoResults)?.0, 0),
            )
            .await?;
        let (mut trials, mut result_list): (Vec<Trial>, _) = (Vec::new(), None);
        while trials.len() < MAX_TRIALS {
            // A word that the probe trial also sent cannot be distinguished from the input.
            let is_untried = |values: &InputValues| {
                let is_distinguishable = plan.kind == SiteToolKind::Detail
                    || plan.user_inputs.contains(values)
                    || !probe_trial.has_sent_word(&values[&plan.candidate_inputs.0]);
                is_distinguishable && trials.iter().all(|trial| trial.values != *values)
            };
            let Some((values, is_personal)) =
                pending_inputs.iter().find(|(values, _)| is_untried(values)).cloned()
            else {
                break;
            };
            trials.push(Trial { is_personal, ..self.run_trial(&plan.procedure, values).await? });
            result_list = find_result_list(plan.kind, &trials, &probe_trial);
            let Some((list, hits)) = &result_list else {
                if trials.len() >= MAX_TRIALS_WITHOUT_REQUEST
                    && !trials
                        .iter()
                        .any(|trial| trial.has_sent_word(&trial.values[&plan.candidate_inputs.0]))
                {
                    break;
                }
                continue;
            };
            let records: Vec<_> = hits.iter().map(|hit| trials[*hit].extract_records(list)).collect();
            let has_multiple_records = plan.kind == SiteToolKind::Detail
                || records.iter().any(|records| records.len() > 1)
                || trials.len() >= MAX_TRIALS / 2;
            if hits.len() >= MIN_TRIALS_WITH_RESULTS
                && has_multiple_records
                && records.iter().any(|hit_records| *hit_records != records[0])
                && trials.len() >= plan.user_inputs.len()
            {
                break;
            } else if plan.kind == SiteToolKind::Search && hits.last() == Some(&(trials.len() - 1)) {
                // Words from the search's results are the most likely to match.
                let result_inputs = probe_words::rank_record_words(&records[records.len() - 1])
                    .into_iter()
                    .take(MIN_TRIALS_WITH_RESULTS + 2)
                    .map(|word| (plan.build_values_with_word(&word), is_personal));
                let insert_index = if has_multiple_records {
                    plan.user_inputs.len() + if is_personal { MIN_TRIALS_WITH_RESULTS } else { 0 }
                } else {
                    pending_inputs.len()
                }
                .min(pending_inputs.len());
                pending_inputs.splice(insert_index..insert_index, result_inputs);
            }
        }
        let get_error = || match probe_trial.to_response().check_head() {
            _ if probe_trial.trace.has_blocked_action => RecipeError::WriteBlocked,
            Err(error) if plan.kind != SiteToolKind::Detail => error,
            _ => crate::replay::static_page::detect_login_or_challenge(&probe_trial.to_response())
                .unwrap_or(RecipeError::NoResults),
        };
        let (list, hit_indexes) =
            result_list.filter(|(_, hits)| hits.len() >= MIN_TRIALS_WITH_RESULTS).ok_or_else(get_error)?;
        let mut hits: Vec<_> = trials
            .into_iter()
            .enumerate()
            .filter(|(index, _)| hit_indexes.contains(index))
            .map(|(_, trial)| (trial.extract_records(&list), trial))
            .map(|(records, trial)| (trial, records))
            .collect();
        hits.sort_by_key(|(_, records)| std::cmp::Reverse(records.len()));
        let differing_index =
            hits.iter().position(|(_, records)| *records != hits[0].1).ok_or(RecipeError::IgnoredInput)?;
        hits.swap(1, differing_index);
        Ok(Observations { hits, probe_trial: Some(probe_trial), list })
    }

    /// Builds the tool. It needs the browser if no request chain passes verification.
    pub(super) async fn build_tool(
        &mut self,
        plan: &LearningPlan,
        observations: &Observations,
    ) -> Result<Tool, RecipeError> {
        let pages: Vec<_> = observations.hits.iter().map(|(trial, _)| trial.to_response()).collect();
        let probe_page = observations
            .probe_trial
            .as_ref()
            .map(|probe_trial| (probe_trial.to_response(), &probe_trial.values));
        let probe_responses: Vec<_> =
            probe_page.iter().map(|(record_page, values)| (record_page, *values)).collect();
        let rendered_extractor = Extractor::learn(
            RecordLocation::Html(observations.list.clone()),
            &pages.iter().collect::<Vec<_>>(),
            &probe_responses,
        )?;
        let mut inputs = observations.hits.iter().map(|(trial, _)| &trial.values);
        let site_inputs = observations
            .hits
            .iter()
            .find(|(trial, _)| !trial.is_personal && trial.values.len() <= 1)
            .map(|(trial, _)| &trial.values);
        let has_fixed_text = plan
            .procedure
            .actions
            .iter()
            .any(|action| matches!(action, crate::BrowserAction::Fill(_, crate::FillValue::Literal(_))));
        let mut tool = Tool {
            name: plan.name.clone(),
            kind: plan.kind,
            title: porthole_wire::collapse_whitespace(&plan.title).chars().take(100).collect(),
            example: site_inputs.or(inputs.next()).cloned().unwrap_or_default(),
            requires_sign_in: self.browser.get_session().is_some(),
            sign_in_context: None,
            is_personal: site_inputs.is_none() || has_fixed_text,
            method: ToolMethod::Records(Box::new(Recipe {
                procedure: plan.procedure.clone(),
                rendered_extractor,
                replay: None,
            })),
        };
        if let Some(verified) = self.learn_replay(&tool, plan, observations).await? {
            tool = verified;
        }
        self.classify_access(&mut tool, observations).await;
        Ok(tool)
    }
}

/// Returns the result list, and the indexes of the `trials` that have results in it.
fn find_result_list(
    kind: SiteToolKind,
    trials: &[Trial],
    probe_trial: &Trial,
) -> Option<(ListLocator, Vec<usize>)> {
    // If Enter opens the first result, each input navigates to a different page, whose lists are not search results.
    let get_path = |trial: &Trial| trial.trace.snapshot.url.path().to_owned();
    let other_paths: BTreeSet<_> =
        trials.iter().map(get_path).filter(|trial_path| *trial_path != get_path(probe_trial)).collect();
    let path_lacks_input = !probe_trial.values.values().any(|value| {
        words::to_word_set(value).is_subset(&words::to_word_set(&get_path(probe_trial).replace("%20", " ")))
    });
    let opens_first_result = kind == SiteToolKind::Search
        && other_paths.len() > 1
        && path_lacks_input
        && !looks_like_token(&get_path(probe_trial));
    let is_usable = |trial: &Trial| {
        !(opens_first_result && other_paths.contains(&get_path(trial)))
            && trial.trace.status < 300
            && (kind != SiteToolKind::Detail || trial.page.extract_text() != probe_trial.page.extract_text())
    };
    let pages: Vec<_> =
        trials.iter().filter(|trial| is_usable(trial)).map(Trial::as_page_and_values).collect();
    let list = locate_records(kind, &pages, Some(probe_trial.as_page_and_values()))?;
    let is_hit = |trial: &Trial| {
        is_usable(trial)
            && PageDiff::new(trial.as_page_and_values(), Some(probe_trial.as_page_and_values()))
                .has_results(&list)
    };
    let hits = (0..trials.len()).filter(|index| is_hit(&trials[*index])).collect();
    Some((list, hits))
}
