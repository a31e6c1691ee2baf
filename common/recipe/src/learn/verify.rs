//! Verifies each request whose response may contain the records, with the same interpreter that later runs the tool.

use serde_json::Value;

use super::{
    compare::score_agreement,
    compile::ChainCompiler,
    learner::{Learner, LearningPlan, Observations, locate_records},
    trace::Trial,
};
use crate::{
    InputValues, RecipeError, SiteResponse, SiteToolCall, SiteToolKind, Tool, ToolMethod,
    format::{site::is_same_site, tool::Replay},
    parse::{html, json, words},
    replay::{
        chain::RequestChain,
        extractor::{Extractor, RecordLocation},
    },
};

const MAX_CANDIDATE_REQUESTS: usize = 5;

/// Whether `response` contains at least 20% of the words of `rendered_records`.
pub(super) fn contains_rendered_records(response: &SiteResponse, rendered_records: &[Value]) -> bool {
    let text = json::parse(&response.body)
        .map_or_else(|_| response.body.clone(), |document| words::join_scalars(&document));
    let (response_words, expected_words) = (
        words::to_word_set(&text),
        words::to_word_set(&rendered_records.iter().take(20).map(words::join_scalars).collect::<String>()),
    );
    response_words.intersection(&expected_words).count() * 5 >= expected_words.len()
}

/// Returns the sets of earlier exchanges that may set the cookies which the request at `last_index` needs, the smallest
/// first.
pub(super) fn list_preludes(trial: &Trial, last_index: usize) -> Vec<Vec<usize>> {
    let exchanges = &trial.trace.exchanges;
    let earlier_indexes = (0..last_index)
        .filter(|exchange_index| is_same_site(&exchanges[*exchange_index].url, &exchanges[last_index].url));
    let mut preludes =
        vec![Vec::new(), earlier_indexes.clone().take(1).collect(), earlier_indexes.take(4).collect()];
    preludes.dedup();
    preludes
}

/// A response, its inputs, and the records that the browser rendered for those inputs.
pub(super) type ResponseSample<'a> = (SiteResponse, &'a InputValues, &'a [Value]);

fn score_location(location: &RecordLocation, samples: &[ResponseSample<'_>]) -> Option<usize> {
    samples
        .iter()
        .map(|(response, _, rendered_records)| {
            score_agreement(&location.extract(response, 0).ok()?.records?, rendered_records)
        })
        .sum()
}

/// Returns the location in the responses of `samples` that best matches the rendered records.
pub(super) fn find_best_location(
    kind: SiteToolKind,
    samples: &[ResponseSample<'_>],
    probe_page: Option<(&SiteResponse, &InputValues)>,
    rendered_list: &html::ListLocator,
) -> Option<RecordLocation> {
    let locations = list_candidate_locations(kind, samples, probe_page, rendered_list).into_iter().rev();
    locations
        .filter_map(|location| Some((score_location(&location, samples)?, location)))
        .max_by_key(|(score, _)| *score)
        .map(|(_, location)| location)
}

fn list_candidate_locations(
    kind: SiteToolKind,
    samples: &[ResponseSample<'_>],
    probe_page: Option<(&SiteResponse, &InputValues)>,
    rendered_list: &html::ListLocator,
) -> Vec<RecordLocation> {
    let list_pointers = |document: &Value| {
        let may_contain_records = |(_, value): &(String, &Value)| {
            value.is_array() || kind == SiteToolKind::Detail && value.is_object()
        };
        json::list_descendants(document)
            .into_iter()
            .filter(may_contain_records)
            .map(|(pointer, _)| pointer)
            .take(60)
            .collect::<Vec<_>>()
    };
    let locate_list = |get_markup: &dyn Fn(&SiteResponse) -> Option<String>| {
        let parse = |response| html::parse(&get_markup(response)?).ok();
        let (trees, baseline) = (
            samples.iter().map(|(response, ..)| parse(response)).collect::<Option<Vec<_>>>()?,
            probe_page.and_then(|(response, _)| parse(response)),
        );
        let pages: Vec<_> = trees.iter().zip(samples).map(|(tree, (_, values, _))| (tree, *values)).collect();
        locate_records(kind, &pages, baseline.as_ref().zip(probe_page.map(|(_, values)| values)))
    };
    let first = &samples[0].0.body;
    let Ok(document) = json::parse(first) else {
        let scripts: Vec<_> =
            html::parse(first).iter().flat_map(html::Element::extract_json_scripts).take(5).collect();
        let embedded =
            scripts.iter().enumerate().filter_map(|(index, script)| Some((index, json::parse(script).ok()?)));
        let embedded = embedded.flat_map(|(index, document)| {
            list_pointers(&document)
                .into_iter()
                .map(move |pointer| RecordLocation::JsonInHtml(index, pointer))
        });
        return [rendered_list.clone()]
            .into_iter()
            .chain(locate_list(&|response| Some(response.body.clone())))
            .map(RecordLocation::Html)
            .chain(embedded)
            .collect();
    };
    let fragments = json::list_scalars(&document)
        .into_iter()
        .filter(|(_, text)| {
            text.contains("</")
                && contains_rendered_records(
                    &SiteResponse::from_body(&samples[0].0.url, text.clone()),
                    samples[0].2,
                )
        })
        .take(3);
    let fragments = fragments.filter_map(|(pointer, _)| {
        let list = locate_list(&|response| {
            json::scalar_to_string(json::parse(&response.body).ok()?.pointer(&pointer)?)
        })?;
        Some(RecordLocation::HtmlInJson(pointer, list))
    });
    let is_keyed = |value: &Value| {
        kind != SiteToolKind::Detail
            && value
                .as_object()
                .is_some_and(|fields| fields.len() > 1 && fields.values().all(Value::is_object))
    };
    let keyed = json::list_descendants(&document)
        .into_iter()
        .filter(|(_, value)| is_keyed(value))
        .take(10)
        .map(|(pointer, _)| RecordLocation::KeyedJson(pointer));
    fragments.chain(list_pointers(&document).into_iter().map(RecordLocation::Json)).chain(keyed).collect()
}

impl Learner<'_> {
    /// Returns `tool` with an HTTP replay, or `None` if no request chain reproduces the rendered records.
    pub(super) async fn learn_replay(
        &mut self,
        tool: &Tool,
        plan: &LearningPlan,
        observations: &Observations,
    ) -> Result<Option<Tool>, RecipeError> {
        let ((primary_trial, rendered_records), (comparison_trial, _)) =
            (&observations.hits[0], &observations.hits[1]);
        let compiler = ChainCompiler {
            start_url: &plan.procedure.start_url,
            primary_trial,
            comparison_trial,
            probe_trial: observations.probe_trial.as_ref(),
            page_parameter: None,
        };
        let candidate_indexes = (0..primary_trial.trace.exchanges.len()).rev().filter(|exchange_index| {
            contains_rendered_records(
                &primary_trial.trace.exchanges[*exchange_index].response,
                rendered_records,
            )
        });
        let mut best: Option<(usize, Tool)> = None;
        for last_index in candidate_indexes.take(MAX_CANDIDATE_REQUESTS).collect::<Vec<_>>() {
            for chain in list_preludes(primary_trial, last_index)
                .iter()
                .filter_map(|prelude| compiler.compile_chain(prelude, last_index))
                .collect::<Vec<_>>()
            {
                match self.verify_chain(tool, plan, observations, chain).await {
                    Ok((score, verified_tool)) => {
                        best = best
                            .filter(|(best_score, _)| *best_score >= score)
                            .or(Some((score, verified_tool)));
                        break;
                    }
                    Err(error @ (RecipeError::LearningTimeout | RecipeError::Status(429))) => {
                        return Err(error);
                    }
                    Err(_) => {}
                }
            }
        }
        let Some((_, mut tool)) = best else { return Ok(None) };
        self.learn_paging(&mut tool, observations).await;
        // A signed-in browser's token must not be stored with a tool.
        Ok((!(tool.requires_sign_in && tool.sends_fixed_credential())).then_some(tool))
    }

    async fn run_chain(
        &mut self,
        chain: &RequestChain,
        values: &InputValues,
    ) -> Result<Option<SiteResponse>, RecipeError> {
        chain
            .run(
                self.host,
                &mut self.browser.get_session().unwrap_or_default(),
                &SiteToolCall::for_first_page(values),
            )
            .await
    }

    /// Returns the agreement score of `chain`, and `tool` with `chain` as its replay.
    async fn verify_chain(
        &mut self,
        tool: &Tool,
        plan: &LearningPlan,
        observations: &Observations,
        chain: RequestChain,
    ) -> Result<(usize, Tool), RecipeError> {
        let mut samples = Vec::new();
        for (trial, rendered_records) in observations.hits.iter().take(6) {
            let response = self
                .run_chain(&chain, &trial.values)
                .await?
                .filter(|response| contains_rendered_records(response, rendered_records))
                .ok_or(RecipeError::SchemaChanged)?;
            response.check_head()?;
            samples.push((response, &trial.values, &rendered_records[..]));
        }
        let mut probe_pages = Vec::new();
        for values in (0..2)
            .filter(|_| observations.probe_trial.is_some())
            .map(|index| plan.build_probe_values(&tool.example, index))
        {
            probe_pages.extend(self.run_chain(&chain, &values).await?.map(|response| (response, values)));
        }
        let (probe_responses, training_samples) = (
            probe_pages.iter().map(|(response, values)| (response, values)).collect::<Vec<_>>(),
            &samples[..2],
        );
        let location = find_best_location(
            plan.kind,
            training_samples,
            probe_responses.first().copied(),
            &observations.list,
        )
        .ok_or(RecipeError::SchemaChanged)?;
        let score = score_location(&location, &samples).ok_or(RecipeError::SchemaChanged)?;
        let mut extractor = Extractor::learn(
            location,
            &samples.iter().map(|(response, ..)| response).collect::<Vec<_>>(),
            &probe_responses,
        )?;
        extractor.is_truncated = observations.hits.iter().any(|(trial, rendered_records)| {
            trial.has_next_control() && rendered_records.len() >= extractor.max_record_count
                || rendered_records.len() >= extractor.max_record_count + 2
        });
        let mut tool = tool.clone();
        if let ToolMethod::Records(recipe) = &mut tool.method {
            recipe.replay = Some(Replay { chain, extractor, paging: None });
        }
        let mut session = self.browser.get_session().unwrap_or_default();
        let (held_out_trial, rendered_records) = &observations.hits[observations.hits.len() - 1];
        score_agreement(
            &tool
                .fetch_records(self.host, &mut session, &SiteToolCall::for_first_page(&held_out_trial.values))
                .await?
                .records,
            rendered_records,
        )
        .ok_or(RecipeError::SchemaChanged)?;
        if let Some(probe_trial) = observations.probe_trial.as_ref().filter(|probe_trial| {
            probe_trial.trace.status < 300
                && probe_trial.extract_records(&observations.list).len() <= 1
                && plan.kind == SiteToolKind::Search
        }) {
            let probe_records = tool
                .fetch_records(self.host, &mut session, &SiteToolCall::for_first_page(&probe_trial.values))
                .await?
                .records;
            if !probe_records.is_empty()
                && score_agreement(&probe_records, &probe_trial.extract_records(&observations.list)).is_none()
            {
                return Err(RecipeError::IgnoredInput);
            }
        }
        Ok((score, tool))
    }
}
