//! Loads a second page in the browser, and finds the request parameter that selects the page.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{
    compare::score_agreement,
    compile::{ChainCompiler, PageParameter, SlotValues, list_slot_values},
    learner::{Learner, Observations},
    trace::Trial,
    verify::{contains_rendered_records, find_best_location, list_preludes},
};
use crate::{
    InputValues, Procedure, RecordPage, SiteResponse, SiteToolCall, SiteToolKind, Tool, ToolMethod,
    compile_regex,
    format::{
        source::ValueSource,
        template::{EscapeMode, InputEncoding, TemplatePart},
        tool::{Paging, Replay},
    },
    parse::json,
    replay::extractor::Extractor,
};

/// Infinite scrolling is tried only on a page with at least this many records, unless it has a next-page control.
const MIN_FEED_RECORDS: usize = 5;

/// A trial that has loaded its second page, and the records rendered on that page.
type SecondPageTrial = (Trial, Vec<Value>);

/// Returns each value as a slot name, a prefix and a text. A value that is JSON or a query string is split into its
/// nested values.
fn split_slot_values(slot_values: &SlotValues) -> Vec<(&str, &str, &str)> {
    static NESTED_FIELD: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r#"("[\w-]+"\s*:\s*"?|\b[\w-]+: "?|(?:^|&)[\w-]+=)([^"&,}\s)]+)"#));
    static PAGE_TWO_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^(\D{1,20})(2)\D{0,6}$"));
    let mut leaf_values = Vec::new();
    for (slot_name, value) in slot_values.iter().filter(|(slot_name, _)| !slot_name.starts_with("header")) {
        let nested_values = NESTED_FIELD
            .captures_iter(value)
            .filter(|_| value.contains(['{', '&']))
            .map(|captures| (&**slot_name, captures.extract::<2>().1));
        let previous_count = leaf_values.len();
        leaf_values.extend(nested_values.map(|(slot_name, [prefix, text])| (slot_name, prefix, text)));
        // Such as `page-2.html`.
        let [prefix, text] =
            PAGE_TWO_PATTERN.captures(value).map_or(["", value], |captures| captures.extract().1);
        leaf_values.extend((leaf_values.len() == previous_count).then_some((&**slot_name, prefix, text)));
    }
    leaf_values
}

fn find_cursor_source(response: &SiteResponse, name: &str, value: &str) -> Option<ValueSource> {
    let mut sources = ValueSource::find_sources(value, response);
    sources.retain(|source| match source {
        // A number may occur in `response` by coincidence, so its pointer must look like that of a cursor.
        ValueSource::Json(pointer) => {
            value.parse::<u64>().is_err()
                || ["next", "cursor", "after", "last"]
                    .iter()
                    .any(|word| pointer.to_lowercase().contains(word))
        }
        source => matches!(source, ValueSource::Header(_) | ValueSource::FormField(_)),
    });
    let url_sources = json::parse(&response.body)
        .iter()
        .flat_map(json::list_scalars)
        .filter(|(pointer, _)| pointer.contains("next"))
        .map(|(pointer, _)| ValueSource::Json(pointer))
        .collect::<Vec<_>>();
    let parameters = url_sources
        .into_iter()
        .chain([ValueSource::NextLink])
        .map(|url_source| ValueSource::QueryParameter(Box::new(url_source), name.to_owned()));
    sources
        .into_iter()
        .chain(parameters)
        .find(|source| source.extract_value(response).is_some_and(|extracted| extracted == value))
}

/// Returns the candidate page parameters, the most likely first.
fn find_page_parameters(
    first: &SlotValues,
    second: &SlotValues,
    response: &SiteResponse,
    page_size: u64,
) -> Vec<PageParameter> {
    let (first_page_values, mut candidates) = (split_slot_values(first), Vec::new());
    for (slot_name, prefix, value) in
        split_slot_values(second).into_iter().filter(|leaf_value| !first_page_values.contains(leaf_value))
    {
        let build_parameter = |placeholder, cursor| PageParameter {
            slot_name: slot_name.to_owned(),
            prefix: prefix.to_owned(),
            value: value.to_owned(),
            placeholder,
            cursor,
        };
        let (number, label) = (value.parse::<u64>().ok(), format!("{slot_name} {prefix}").to_lowercase());
        let is_offset = porthole_wire::split_into_words(&label)
            .any(|word| porthole_wire::list_contains("offset start skip from", word));
        let offset = number
            .and_then(|number| number.checked_sub(page_size))
            .filter(|first| *first <= 1)
            .map(|first| build_parameter(TemplatePart::Page { first, step: page_size }, None));
        let escape = match prefix.chars().last() {
            None => EscapeMode::None,
            Some('=') => EscapeMode::Percent,
            Some('"') => EscapeMode::Json,
            Some(_) => EscapeMode::SafeCharactersOnly,
        };
        let cursor = || {
            Some(build_parameter(
                TemplatePart::Cursor(InputEncoding { escape, ..InputEncoding::default() }),
                Some(find_cursor_source(response, slot_name.trim_start_matches("query "), value)?),
            ))
        };
        candidates.extend(match number {
            _ if is_offset && offset.is_some() => offset,
            Some(page @ (1 | 2)) if !is_offset => {
                Some(build_parameter(TemplatePart::Page { first: page - 1, step: 1 }, None))
            }
            _ => cursor().or(offset),
        });
    }
    // A page number takes precedence, because with cursor paging it would stay 2 on every page.
    let is_numbered = candidates
        .iter()
        .any(|page_parameter| page_parameter.value == "2" && page_parameter.cursor.is_none());
    candidates.retain(|page_parameter| !is_numbered || page_parameter.cursor.is_none());
    candidates.sort_by_key(|page_parameter| page_parameter.cursor.is_some());
    candidates
}

fn get_replay_mut(tool: &mut Tool) -> Option<&mut Replay> {
    let ToolMethod::Records(recipe) = &mut tool.method else { return None };
    recipe.replay.as_mut()
}

impl Learner<'_> {
    /// Returns `None` if the browser loads no records beyond the first `page_size`.
    async fn record_second_page(
        &mut self,
        procedure: &Procedure,
        values: &InputValues,
        observations: &Observations,
        page_size: usize,
    ) -> Option<SecondPageTrial> {
        let first = self.run_trial(procedure, values.clone()).await.ok()?;
        let control = first
            .page
            .find_next_control()
            .and_then(|control| control.get_attribute("data-ref")?.parse().ok());
        let second_page_trial =
            Trial::from_trace(values.clone(), self.browser.load_next_page(control).await.ok()?).ok()?;
        // An infinite-scroll feed may already have loaded its second page.
        let mut all_records = first.extract_records(&observations.list);
        let new_records: Vec<_> = second_page_trial
            .extract_records(&observations.list)
            .into_iter()
            .filter(|record| !all_records.contains(record))
            .collect();
        all_records.extend(new_records);
        let second: Vec<_> = all_records.into_iter().skip(page_size).take(page_size).collect();
        (!second.is_empty()).then_some((second_page_trial, second))
    }

    async fn verify_second_page(
        &mut self,
        tool: &Tool,
        (second_page_trial, rendered_records): &SecondPageTrial,
    ) -> Option<usize> {
        let (_, next) = self.replay_page(tool, &second_page_trial.values, &Value::Null).await?.next_page?;
        let second = self.replay_page(tool, &second_page_trial.values, &next).await?;
        if let Some((_, next)) = &second.next_page {
            let third = self.replay_page(tool, &second_page_trial.values, next).await?.records;
            third.iter().all(|record| !second.records.contains(record)).then_some(())?;
        }
        score_agreement(&second.records, rendered_records)
    }

    /// Fetches one page with a new copy of the session, as a real call does.
    async fn replay_page(&mut self, tool: &Tool, values: &InputValues, page: &Value) -> Option<RecordPage> {
        let call = SiteToolCall { values: values.clone(), page: json::scalar_to_string(page) };
        tool.fetch_records(self.host, &mut self.browser.get_session().unwrap_or_default(), &call).await.ok()
    }

    /// Adds paging to `tool` only if the replayed second page matches the browser's in two recordings.
    pub(super) async fn learn_paging(&mut self, tool: &mut Tool, observations: &Observations) -> Option<()> {
        let (procedure, replay) = (tool.get_recipe()?.procedure.clone(), tool.get_replay()?.clone());
        let page_size = replay.extractor.max_record_count;
        let full_pages = list_full_pages(tool, observations, page_size);
        let primary = self
            .record_second_page(&procedure, &full_pages.first()?.0.values, observations, page_size)
            .await?;
        get_replay_mut(tool)?.extractor.is_truncated = true;
        let mut comparison = None;
        for (trial, _) in full_pages.iter().skip(1).take(1).chain(&full_pages[..1]) {
            if comparison.is_none() {
                comparison =
                    self.record_second_page(&procedure, &trial.values, observations, page_size).await;
            }
        }
        let (comparison, exchanges) = (comparison?, &primary.0.trace.exchanges);
        let compiler = ChainCompiler {
            start_url: &procedure.start_url,
            primary_trial: &primary.0,
            comparison_trial: &comparison.0,
            probe_trial: observations.probe_trial.as_ref(),
            page_parameter: None,
        };
        let (first_page_index, first_slots) =
            compiler.find_matching_request(replay.chain.0.last()?, &primary.0)?;
        for last_index in (first_page_index + 1..exchanges.len())
            .filter(|number| contains_rendered_records(&exchanges[*number].response, &primary.1))
            .take(4)
        {
            let response = &exchanges[last_index].response;
            let has_same_format = replay
                .extractor
                .location
                .extract(response, page_size)
                .ok()
                .and_then(|extraction| score_agreement(&extraction.records?, &primary.1))
                .is_some();
            let find_location = || {
                find_best_location(
                    tool.kind,
                    &[(response.clone(), &primary.0.values, &primary.1[..])],
                    None,
                    &observations.list,
                )
            };
            let extractor = if has_same_format {
                None
            } else {
                find_location().and_then(|location| Extractor::learn(location, &[response], &[]).ok())
            };
            let extractor = extractor.map(|extractor| Extractor {
                max_record_count: page_size,
                reports_has_more: false,
                is_truncated: true,
                ..extractor
            });
            let second_slots = primary
                .0
                .build_request_template(last_index, &procedure.start_url)
                .map(list_slot_values)
                .filter(|_| has_same_format || extractor.is_some())
                .unwrap_or_default();
            for page_parameter in find_page_parameters(
                &first_slots,
                &second_slots,
                &exchanges[first_page_index].response,
                page_size as u64,
            )
            .iter()
            .take(3)
            {
                let compiler = ChainCompiler { page_parameter: Some(page_parameter), ..compiler };
                for chain in list_preludes(&primary.0, last_index)
                    .iter()
                    .filter_map(|prelude| compiler.compile_chain(prelude, last_index))
                    .collect::<Vec<_>>()
                {
                    let mut paged_tool = tool.clone();
                    get_replay_mut(&mut paged_tool)?.paging = Some(Paging {
                        chain,
                        extractor: extractor.clone(),
                        cursor: page_parameter.cursor.clone(),
                        page_size,
                        example: primary.0.values.clone(),
                    });
                    if paged_tool.get_replay()?.sends_inputs_on_later_pages(&paged_tool.example)
                        && self.verify_second_page(&paged_tool, &primary).await.is_some()
                        && self.verify_second_page(&paged_tool, &comparison).await.is_some()
                    {
                        *tool = paged_tool;
                        return Some(());
                    }
                }
            }
        }
        None
    }
}

/// Returns the trials that may have a second page, starting with those that have a control for it.
fn list_full_pages<'a>(
    tool: &Tool,
    observations: &'a Observations,
    page_size: usize,
) -> Vec<&'a (Trial, Vec<Value>)> {
    // The inputs are stored with the tool, so a user's inputs are used only if the tool is already personal.
    let is_usable =
        |trial: &Trial| tool.kind != SiteToolKind::Detail && (tool.is_personal || !trial.is_personal);
    let mut full_pages: Vec<_> = observations
        .hits
        .iter()
        .filter(|(trial, rendered_records)| {
            is_usable(trial)
                && rendered_records.len() >= page_size
                && (trial.has_next_control() || page_size >= MIN_FEED_RECORDS)
        })
        .collect();
    full_pages.sort_by_key(|(trial, _)| !trial.has_next_control());
    full_pages
}

impl Replay {
    /// Whether later pages are requested with a cursor or with all `inputs`. Otherwise they would return the results of
    /// the recorded inputs.
    fn sends_inputs_on_later_pages(&self, inputs: &InputValues) -> bool {
        let mut requests: Vec<_> = self.paging.iter().flat_map(|paging| paging.chain.0.clone()).collect();
        let parts: Vec<_> = requests
            .iter_mut()
            .flat_map(|request| request.list_slots_mut())
            .flat_map(|(_, value)| value.0.clone())
            .collect();
        let has_cursor = parts.iter().any(|part| matches!(part, TemplatePart::Cursor(_)));
        has_cursor
            || inputs.keys().all(|name| {
                parts
                    .iter()
                    .any(|part| matches!(part, TemplatePart::Input(input_name, _) if input_name == name))
            })
    }
}
