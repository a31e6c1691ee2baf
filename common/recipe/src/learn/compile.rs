//! Compiles a request chain from two recordings. A value that differs between them is an input, or comes from a
//! response, a cookie or storage.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::LazyLock,
};

use regex::{Regex, RegexBuilder};
use url::Url;

use super::trace::Trial;
use crate::{
    SiteResponse, compile_regex,
    format::{
        publishing::is_credential,
        request::RequestTemplate,
        source::ValueSource,
        template::{EscapeMode, InputEncoding, LetterCase, Template, TemplatePart},
    },
    replay::{
        chain::{MAX_CHAIN_REQUESTS, RequestChain},
        verify::PROBE_INPUTS,
    },
};

/// The values of a request, each with its slot name.
pub(super) type SlotValues = Vec<(String, String)>;

pub(super) struct ChainCompiler<'a> {
    pub(super) start_url: &'a Url,
    pub(super) primary_trial: &'a Trial,
    pub(super) comparison_trial: &'a Trial,
    pub(super) probe_trial: Option<&'a Trial>,
    pub(super) page_parameter: Option<&'a PageParameter>,
}

/// The part of a request that selects a page after the first.
pub(super) struct PageParameter {
    pub(super) slot_name: String,
    /// The text before `value` in the slot, if `value` is only a part of the slot's text.
    pub(super) prefix: String,
    pub(super) value: String,
    pub(super) placeholder: TemplatePart,
    pub(super) cursor: Option<ValueSource>,
}

impl PageParameter {
    fn insert_placeholder(&self, template: Template) -> Template {
        let split = |part| match &part {
            TemplatePart::Text(text) => text.split_once(&format!("{}{}", self.prefix, self.value)).map_or(
                vec![part.clone()],
                |(before, after)| {
                    vec![
                        TemplatePart::Text(format!("{before}{}", self.prefix)),
                        self.placeholder.clone(),
                        TemplatePart::Text(after.to_owned()),
                    ]
                },
            ),
            _ => vec![part],
        };
        Template(if self.prefix.is_empty() {
            vec![self.placeholder.clone()]
        } else {
            template.0.into_iter().flat_map(split).collect()
        })
    }
}

pub(super) fn list_slot_values(mut request: RequestTemplate) -> SlotValues {
    request
        .list_slots_mut()
        .into_iter()
        .map(|(slot_name, value)| (slot_name, value.list_literals().collect()))
        .collect()
}

/// Looks up `slot_name`. A repeated name, as in `tag=a&tag=b`, is disambiguated by `position`.
fn find_slot_value<'a>(slot_values: &'a SlotValues, position: usize, slot_name: &str) -> Option<&'a str> {
    let positional_match = slot_values.get(position).filter(|(name, _)| name == slot_name);
    positional_match
        .or_else(|| slot_values.iter().find(|(name, _)| name == slot_name))
        .map(|(_, value)| &**value)
}

impl ChainCompiler<'_> {
    /// Compiles the chain that ends with the exchange `last_index`. The exchanges in `prelude` are sent only for their
    /// cookies.
    pub(super) fn compile_chain(&self, prelude: &[usize], last_index: usize) -> Option<RequestChain> {
        let (mut pending_indexes, mut requests) = ([prelude, &[last_index]].concat(), BTreeMap::new());
        while let Some(exchange_index) = pending_indexes.pop() {
            if let Entry::Vacant(entry) = requests.entry(exchange_index) {
                let mut request = self.compile_request(exchange_index, exchange_index == last_index)?;
                let parts = request.list_slots_mut().into_iter().flat_map(|(_, value)| value.0.clone());
                pending_indexes.extend(parts.filter_map(|part| {
                    if let TemplatePart::ResponseValue(source_index, _) = part {
                        Some(source_index)
                    } else {
                        None
                    }
                }));
                entry.insert(request);
            }
        }
        (requests.len() <= MAX_CHAIN_REQUESTS).then(|| RequestChain(requests.into_values().collect()))
    }

    /// Returns the index and the slot values of the request in `trial` that is most similar to `request`.
    pub(super) fn find_matching_request(
        &self,
        request: &RequestTemplate,
        trial: &Trial,
    ) -> Option<(usize, SlotValues)> {
        let slot_values = list_slot_values(request.clone());
        let has_same_endpoint = |candidate: &RequestTemplate| {
            (candidate.is_post, &candidate.origin, candidate.path.len())
                == (request.is_post, &request.origin, request.path.len())
        };
        let candidates = (0..trial.trace.exchanges.len())
            .filter_map(|exchange_index| trial.build_request_template(exchange_index, self.start_url))
            .filter(has_same_endpoint);
        candidates.map(|candidate| (candidate.exchange_index, list_slot_values(candidate))).max_by_key(
            |(exchange_index, candidate)| {
                let equal_value_count = slot_values.iter().filter(|pair| candidate.contains(pair)).count();
                let equal_name_count = slot_values
                    .iter()
                    .filter(|(slot_name, _)| {
                        candidate.iter().any(|(candidate_name, _)| candidate_name == slot_name)
                    })
                    .count();
                (
                    2 * (equal_value_count + equal_name_count)
                        + usize::from(candidate.len() == slot_values.len()),
                    std::cmp::Reverse(exchange_index.abs_diff(request.exchange_index)),
                )
            },
        )
    }

    fn compile_request(&self, exchange_index: usize, is_last: bool) -> Option<RequestTemplate> {
        let mut request = self.primary_trial.build_request_template(exchange_index, self.start_url)?;
        let (comparison_index, comparison_slots) =
            self.find_matching_request(&request, self.comparison_trial)?;
        let probe_slots = self
            .probe_trial
            .and_then(|probe_trial| self.find_matching_request(&request, probe_trial))
            .unwrap_or_default()
            .1;
        for (position, (slot_name, slot)) in request.list_slots_mut().into_iter().enumerate() {
            let primary_value: String = slot.list_literals().collect();
            let comparison_value =
                find_slot_value(&comparison_slots, position, &slot_name).unwrap_or(&primary_value);
            let may_be_input = primary_value != comparison_value
                || self.primary_trial.values == self.comparison_trial.values;
            let input_template = self
                .parameterize_inputs(&primary_value, find_slot_value(&probe_slots, position, &slot_name))
                .filter(|_| may_be_input);
            if let Some(page_parameter) =
                self.page_parameter.filter(|page_parameter| is_last && page_parameter.slot_name == slot_name)
            {
                *slot = page_parameter.insert_placeholder(input_template.unwrap_or_else(|| slot.clone()));
            } else if let Some(template) = input_template {
                *slot = template;
            } else if primary_value != comparison_value || is_credential(&slot_name, &primary_value) {
                let traced_template = self.trace_value_source(
                    (&primary_value, exchange_index),
                    (comparison_value, comparison_index),
                );
                *slot = if primary_value == comparison_value {
                    traced_template.unwrap_or_else(|| slot.clone())
                } else {
                    traced_template.or_else(|| build_generated_template(&slot_name, &primary_value))?
                };
            }
        }
        request.headers.retain(|(_, value)| !value.has_caller_input());
        Some(request)
    }

    /// Returns `None` if `value` contains no input. `probe_value` is the value of the same slot in `probe_trial`.
    fn parameterize_inputs(&self, value: &str, probe_value: Option<&str>) -> Option<Template> {
        let input_patterns = self
            .primary_trial
            .values
            .values()
            .map(|input| format!("({})", regex::escape(input).replace(' ', "(?: |\\+|%20|-|_)")));
        let inputs = RegexBuilder::new(&input_patterns.collect::<Vec<_>>().join("|"))
            .case_insensitive(true)
            .build()
            .ok()
            .filter(|_| !self.primary_trial.values.is_empty())?;
        let (mut parts, mut copied_offset) = (Vec::new(), 0);
        for captures in inputs.captures_iter(value) {
            let (input_match, name) = (
                captures.get(0)?,
                self.primary_trial
                    .values
                    .keys()
                    .nth(captures.iter().skip(1).position(|group| group.is_some())?)?,
            );
            let (before, after) = (&value[..input_match.start()], &value[input_match.end()..]);
            let is_inside_word = before.ends_with(char::is_alphanumeric) && !before.ends_with("%22")
                || after.starts_with(char::is_alphanumeric);
            if !is_inside_word {
                parts.extend([
                    TemplatePart::Text(value[copied_offset..input_match.start()].to_owned()),
                    TemplatePart::Input(name.clone(), infer_encoding(before, after, probe_value)),
                ]);
                copied_offset = input_match.end();
            }
        }
        parts.push(TemplatePart::Text(value[copied_offset..].to_owned()));
        parts.retain(|part| *part != TemplatePart::Text(String::new()));
        (copied_offset > 0).then_some(Template(parts))
    }

    /// Each argument is a value with the index of the request that sent it. A single source must yield both values.
    fn trace_value_source(
        &self,
        (primary_value, exchange_index): (&str, usize),
        (comparison_value, comparison_index): (&str, usize),
    ) -> Option<Template> {
        // A common prefix, such as `Bearer `.
        let prefix = primary_value
            .find(' ')
            .map(|space| &primary_value[..=space])
            .filter(|prefix| comparison_value.starts_with(prefix));
        [Some(""), prefix].into_iter().flatten().find_map(|prefix| {
            let placeholder = self.find_placeholder(
                (&primary_value[prefix.len()..], exchange_index),
                (&comparison_value[prefix.len()..], comparison_index),
            )?;
            Some(Template(
                [TemplatePart::Text(prefix.to_owned())]
                    .into_iter()
                    .filter(|_| !prefix.is_empty())
                    .chain([placeholder])
                    .collect(),
            ))
        })
    }

    fn find_placeholder(
        &self,
        (primary_value, exchange_index): (&str, usize),
        (comparison_value, comparison_index): (&str, usize),
    ) -> Option<TemplatePart> {
        let (sessions, earlier_exchanges) = (
            [&self.primary_trial.trace.session, &self.comparison_trial.trace.session],
            &self.comparison_trial.trace.exchanges[..comparison_index],
        );
        let from_response = (0..exchange_index).rev().find_map(|source_index| {
            let sources = ValueSource::find_sources(
                primary_value,
                &self.primary_trial.trace.exchanges[source_index].response,
            )
            .into_iter();
            let mut sources = sources.filter(|source| {
                earlier_exchanges.iter().any(|exchange| {
                    source
                        .extract_value(&exchange.response)
                        .is_some_and(|extracted| extracted == comparison_value)
                })
            });
            sources
                .next()
                .filter(|_| self.primary_trial.build_request_template(source_index, self.start_url).is_some())
                .map(|source| TemplatePart::ResponseValue(source_index, source))
        });
        let from_cookie = || {
            let matches_both_values = |name: &&str| {
                sessions.map(|session| session.get_cookie(name))
                    == [primary_value, comparison_value].map(|value| Some(value.to_owned()))
            };
            sessions[0]
                .list_cookie_names()
                .find(matches_both_values)
                .map(|name| TemplatePart::Cookie(name.to_owned()))
        };
        let from_storage = || {
            sessions[0].storage.iter().find_map(|(key, text)| {
                Some(TemplatePart::StorageValue(
                    key.clone(),
                    ValueSource::find_sources(
                        primary_value,
                        &SiteResponse::from_body(self.start_url, text.clone()),
                    )
                    .into_iter()
                    .next()?,
                ))
            })
        };
        from_response.or_else(from_cookie).or_else(from_storage)
    }
}

/// Builds the template of a value that the page generated. The recorded `value` is never stored, because it may be a
/// token.
fn build_generated_template(slot_name: &str, value: &str) -> Option<Template> {
    let is_timestamp = value.starts_with('1')
        && matches!(value.len(), 10 | 13)
        && value.bytes().all(|byte| byte.is_ascii_digit());
    let random_pattern = value.chars().map(|c| {
        if c.is_ascii_digit() && value.parse::<f64>().is_ok() {
            '1'
        } else if c.is_alphanumeric() {
            'x'
        } else {
            c
        }
    });
    let part = if is_timestamp {
        TemplatePart::Timestamp { is_in_ms: value.len() == 13 }
    } else {
        TemplatePart::Random(random_pattern.collect())
    };
    let part = if value.starts_with(|c: char| c.is_ascii_alphabetic())
        && super::is_jsonp_callback_parameter(slot_name.trim_start_matches("query "))
    {
        TemplatePart::Text("callback".to_owned())
    } else {
        part
    };
    (!slot_name.starts_with("path")).then(|| Template(vec![part]))
}

fn infer_encoding(before: &str, after: &str, probe_value: Option<&str>) -> InputEncoding {
    static PROBE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(&format!("(?i)({})(.*?){}", &PROBE_INPUTS[0][..5], &PROBE_INPUTS[0][6..]))
    });
    static QUERY_PARAMETER_PREFIX: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"(^|[?&])[\w.\[\]-]+=$"));
    let is_quoted = before.replace("\\\"", "").matches('"').count() % 2 == 1;
    let escape = match () {
        () if before.is_empty() && after.is_empty() => EscapeMode::None,
        () if is_quoted
            && before.ends_with('"')
            && after.starts_with('"')
            && before.contains(['{', '['])
            && !before.ends_with("\\\"") =>
        {
            EscapeMode::Json
        }
        () if QUERY_PARAMETER_PREFIX.is_match(before) && (after.is_empty() || after.starts_with('&')) => {
            EscapeMode::Percent
        }
        () if [before, after].iter().all(|side| side.chars().all(|c| "*%".contains(c))) => EscapeMode::None,
        () => EscapeMode::SafeCharactersOnly,
    };
    let Some(captures) = probe_value.and_then(|probe_value| PROBE_PATTERN.captures(probe_value)) else {
        return InputEncoding { escape, ..InputEncoding::default() };
    };
    let case = if captures[1] == captures[1].to_lowercase() {
        LetterCase::Lower
    } else if captures[1] == captures[1].to_uppercase() {
        LetterCase::Upper
    } else {
        LetterCase::Unchanged
    };
    // The page's script and its HTTP library both percent-encoded the input.
    let escape =
        if escape == EscapeMode::None && &captures[2] == "%20" { EscapeMode::Percent } else { escape };
    InputEncoding {
        escape,
        case,
        space_replacement: captures[2]
            .parse()
            .ok()
            .filter(|replacement| *replacement != ' ' && escape != EscapeMode::Percent),
    }
}
