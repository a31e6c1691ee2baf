//! Routes a task to a tool by rules, without a model. A task is routed only if the tool's result is what it requests.

use std::sync::LazyLock;

use porthole_recipe::{InputValues, SiteName, SiteToolKind, Tool};
use porthole_wire::{collapse_whitespace, list_contains, split_into_words};
use regex::{Regex, RegexBuilder};
use serde_json::{Map, Value, json};
use url::Url;

use super::{
    catalog::Catalog,
    entry::CatalogEntry,
    repository::ToolRepository,
    subject::{PageSubject, is_ranking_word, parse_phrases},
};
use crate::{
    auth::Permission,
    context::{caller::Caller, error::Error, secrets::SecretStore},
    store::{DAY_MS, site_tools::TaskPattern},
};

/// Maximum number of saved task patterns for each tool.
const MAX_TASK_PATTERNS: usize = 10;
const MAX_TASK_CHARS: usize = 300;

pub(crate) enum TaskRoute {
    /// The tool, the known part of its input, and the reason for the choice.
    Matched(Box<CatalogEntry>, Map<String, Value>, &'static str),
    Ambiguous(Vec<CatalogEntry>, Map<String, Value>),
    /// No tool matches. Has the candidate tools.
    Unmatched(Vec<CatalogEntry>),
}

fn compile_regex(source: &str) -> Option<Regex> {
    RegexBuilder::new(source).case_insensitive(true).size_limit(1 << 20).build().ok()
}

fn normalize_task(task: &str) -> String {
    collapse_whitespace(&task.replace(['“', '”'], "\"").replace('’', "'"))
        .trim_end_matches(['.', '?', '!'])
        .to_owned()
}

/// Returns `raw_input` as a search query, or `None` if it has a filter, a ranking or a further request.
fn parse_search_input(raw_input: &str) -> Option<&str> {
    const FILTER_WORDS: &str = "and then but or that which who with without under over below above than only not if by in on from to how what \
        my out when where why whether";
    let quoted = ['"', '\'']
        .into_iter()
        .find_map(|quote| raw_input.strip_circumfix(quote, quote).filter(|inner| !inner.contains(quote)));
    let is_plain = raw_input.split(' ').count() <= 5
        && !raw_input.contains([',', ';', '"'])
        && !raw_input
            .to_lowercase()
            .split(' ')
            .any(|word| list_contains(FILTER_WORDS, word) || is_ranking_word(word));
    quoted.or(is_plain.then_some(raw_input))
}

/// Whether `task` only reads. "Buy a kettle" may have ended at "sold out" without a write, but must never be routed to
/// a tool.
fn is_read_only_task(task: &str) -> bool {
    static INTENT_PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let read_pattern = r"^(please )?(what|which|who|when|where|how|is|are|does|do|list|show|get|find|search|look|read|tell|give|check)\b";
        let write_pattern = r"\b(buy|purchase|pay|reserve|borrow|send|submit|delete|remove|cancel|subscribe|add|change|(and|then) (order|book|post))\b";
        Some([compile_regex(read_pattern)?, compile_regex(write_pattern)?])
    });
    INTENT_PATTERNS.as_ref().is_some_and(|[read_pattern, write_pattern]| {
        read_pattern.is_match(task) && !write_pattern.is_match(task)
    })
}

/// Whether the page that answers `task` may change over time.
fn is_time_dependent(task: &str) -> bool {
    let relative_time = r"\b(now|today|tonight|tomorrow|yesterday|this (week|month|year)\w*)\b";
    split_into_words(&task.to_lowercase()).any(is_ranking_word)
        || compile_regex(relative_time).is_none_or(|time| time.is_match(task))
}

/// Whether `task` asks for an order or a selection, such as "the latest", that the records of `tool` do not have.
fn drops_ranking(tool: &Tool, task: &str) -> bool {
    tool.get_recipe().is_some() && !PageSubject::from(tool).has_task_rankings(task)
}

impl TaskPattern {
    fn extract_inputs(&self, task: &str, target: Option<&Url>, now: i64) -> Option<Map<String, Value>> {
        let is_applicable = self.expires_at_ms.is_none_or(|expires_at| now < expires_at)
            && (target.is_none() || target == self.target_url.as_ref());
        let pattern = is_applicable.then(|| compile_regex(&self.pattern))??;
        let captures = pattern.captures(task)?;
        let captured_inputs = pattern
            .capture_names()
            .flatten()
            .map(|name| Some((name.to_owned(), parse_search_input(&captures[name])?.into())));
        captured_inputs
            .chain(self.fixed_inputs.iter().map(|(name, value)| Some((name.clone(), json!(value)))))
            .collect()
    }
}

/// Saves a pattern that routes later tasks to `entry` if they differ from `task` only in `inputs`.
pub(crate) async fn save_task_pattern(
    caller: &Caller,
    entry: CatalogEntry,
    task: &str,
    target: Option<Url>,
    inputs: &InputValues,
) -> Result<(), Error> {
    let (mut source, mut fixed_inputs) = (regex::escape(&normalize_task(task)), InputValues::new());
    for (name, value) in inputs {
        let value_pattern =
            compile_regex(&format!(r#""{0}"|'{0}'|\b{0}\b"#, regex::escape(&regex::escape(value))));
        match value_pattern.filter(|value_pattern| {
            value_pattern.find_iter(&source).count() == 1 && entry.tool().kind == SiteToolKind::Search
        }) {
            Some(value_pattern) => {
                source =
                    value_pattern.replace(&source, regex::NoExpand(&format!("(?P<{name}>.+?)"))).into_owned();
            }
            None => drop(fixed_inputs.insert(name.clone(), value.clone())),
        }
    }
    let is_target = |raw_url: &str| target.as_ref().is_some_and(|url| url.as_str() == raw_url);
    let is_model_choice = fixed_inputs.values().any(|value| !is_target(value))
        || entry.tool().kind == SiteToolKind::List && !is_target(entry.tool().get_start_url().as_str());
    // A task that consists only of its input would match every other task.
    if task.chars().count() > MAX_TASK_CHARS
        || is_model_choice && is_time_dependent(task)
        || !is_read_only_task(task)
        || source.starts_with("(?P<") && source.ends_with(".+?)")
    {
        return Ok(());
    }
    let task_pattern = TaskPattern {
        pattern: format!("^{source}$"),
        fixed_inputs,
        target_url: target,
        expires_at_ms: is_model_choice.then(|| caller.state.now_ms() + DAY_MS),
    };
    // `entry` may have been learned again since it was read, and must not overwrite the newer version.
    let Some(mut stored_entry) = ToolRepository::new(caller).find_private_entry(&entry.get_key()).await?
    else {
        return Ok(());
    };
    stored_entry.task_patterns.retain(|saved_pattern| {
        (&saved_pattern.pattern, &saved_pattern.target_url)
            != (&task_pattern.pattern, &task_pattern.target_url)
    });
    stored_entry.task_patterns.insert(0, task_pattern);
    stored_entry.task_patterns.truncate(MAX_TASK_PATTERNS);
    ToolRepository::new(caller).save_entries(vec![stored_entry]).await
}

/// Returns the tools of the site of `target`, else of the sites that `task` names, else of up to 20 sites of the
/// scope or the account.
async fn list_candidate_tools(
    caller: &Caller,
    task: &str,
    target: Option<&Url>,
) -> Result<Vec<CatalogEntry>, Error> {
    let catalog = Catalog::new(caller);
    let sites: Vec<_> = if let Some(url) = target {
        vec![SiteName::from_url(url)]
    } else {
        let all_sites = catalog.search_sites("").await?;
        let named_sites: Vec<_> = task
            .split(' ')
            .filter_map(|word| word.trim_matches(['"', '\'', ',', '(', ')']).parse::<SiteName>().ok())
            .collect();
        let is_any_named = all_sites.iter().any(|(site, _)| named_sites.contains(site));
        // Another account's tool is never chosen for a task that does not name its site.
        let is_candidate = |(site, summaries): &(SiteName, Vec<crate::store::site_tools::ToolSummary>)| {
            if is_any_named {
                named_sites.contains(site)
            } else {
                caller.site_scope.is_some()
                    || summaries.iter().any(|summary| summary.account == caller.account)
            }
        };
        all_sites.into_iter().filter(is_candidate).map(|(site, _)| site).take(20).collect()
    };
    let tools =
        futures::future::try_join_all(sites.iter().map(|site| catalog.list_site_tools(site))).await?.concat();
    select_sign_in_variants(caller, tools).await
}

/// Where a page has a public tool and one that signs in, keeps the latter only if this caller has a sign-in.
async fn select_sign_in_variants(
    caller: &Caller,
    tools: Vec<CatalogEntry>,
) -> Result<Vec<CatalogEntry>, Error> {
    let mut excluded = Vec::new();
    for private in tools.iter().filter(|entry| entry.tool().requires_sign_in) {
        let is_variant = |other: &&CatalogEntry| {
            !other.tool().requires_sign_in && other.tool().has_same_purpose(private.tool())
        };
        let Some(public) = tools.iter().find(is_variant) else { continue };
        let origin = private.tool().get_start_url().origin().ascii_serialization();
        let has_sign_in = caller.scope == Permission::Act
            && !SecretStore::new(caller).find_secrets(&origin, None).await?.is_empty();
        excluded.push(if has_sign_in { public } else { private }.get_key());
    }
    Ok(tools.into_iter().filter(|entry| !excluded.contains(&entry.get_key())).collect())
}

/// Returns the tool kind that `task` requests, the words that identify the page, and the search input.
fn parse_task(task: &str) -> Option<(SiteToolKind, String, Option<&str>)> {
    static TASK_GRAMMAR: LazyLock<Vec<(SiteToolKind, Regex)>> = LazyLock::new(|| {
        let forms = [
            (
                SiteToolKind::Search,
                r"(?:search|look|query)(?: (?P<which>.*?))?? for (?P<input>.+?)(?: (?:on|in|at) (?P<where>[^\x22']+))?",
            ),
            (
                SiteToolKind::Search,
                r"(?:search|find|look up) (?:(?P<which>.*?) (?:about|named|called|matching|mentioning) )?(?P<input>.+?)(?: (?:on|in|at) (?P<where>[^\x22']+))?",
            ),
            (SiteToolKind::Search, r"search|find|look up"),
            (SiteToolKind::ReadPage, r"(?:read|open|fetch)(?: (?P<which>.*))?"),
            (SiteToolKind::List, r"(?:list|show|get)(?: (?P<which>.*))?"),
        ];
        forms
            .into_iter()
            .filter_map(|(kind, form)| Some((kind, compile_regex(&format!("^(?:please )?(?:{form})$"))?)))
            .collect()
    });
    let (kind, captures) =
        TASK_GRAMMAR.iter().find_map(|(kind, form)| Some((*kind, form.captures(task)?)))?;
    let part = |name| captures.name(name).map(|part| part.as_str());
    Some((kind, [part("which"), part("where")].map(Option::unwrap_or_default).join(" on "), part("input")))
}

pub(crate) async fn route_task(
    caller: &Caller,
    task: &str,
    target: Option<&Url>,
    mut input: Map<String, Value>,
) -> Result<TaskRoute, Error> {
    let (task, has_input) = (normalize_task(task), !input.is_empty());
    let tools = list_candidate_tools(caller, &task, target).await?;
    let mut pattern_matches = tools.iter().filter_map(|entry| {
        let mut tasks = entry
            .entry
            .task_patterns
            .iter()
            .filter(|saved_pattern| !drops_ranking(entry.tool(), &saved_pattern.pattern));
        Some((
            entry,
            tasks.find_map(|saved_pattern| {
                saved_pattern.extract_inputs(&task, target, caller.state.now_ms())
            })?,
        ))
    });
    if let (Some((entry, mut inputs)), None) = (pattern_matches.next(), pattern_matches.next()) {
        inputs.append(&mut input);
        return Ok(TaskRoute::Matched(
            entry.clone().into(),
            inputs,
            "This tool has answered such a task before.",
        ));
    }
    let Some((kind, subject_text, raw_input)) = parse_task(&task) else {
        return Ok(TaskRoute::Unmatched(tools));
    };
    // In "search the shop", or if `input` is set, the words identify the page and are not a search query.
    let search_input =
        raw_input.filter(|raw_input| !has_input && !raw_input.to_lowercase().starts_with("the "));
    let phrases = parse_phrases(&format!(
        "{subject_text} on {}",
        raw_input.filter(|_| search_input.is_none()).unwrap_or_default()
    ));
    let is_target_page = |entry: &CatalogEntry| {
        target.is_some_and(|url| {
            url.as_str().trim_end_matches('/') == entry.tool().get_start_url().as_str().trim_end_matches('/')
        })
    };
    let is_match = |entry: &&CatalogEntry| {
        let allows_any_page = target.is_none_or(|url| {
            url.path() == "/" && url.query().is_none() && url.fragment().is_none_or(|route| route == "/")
        }) && (kind == SiteToolKind::Search || !phrases.is_empty());
        let is_page_match = if kind == SiteToolKind::ReadPage {
            target.is_some()
        } else {
            allows_any_page || is_target_page(entry)
        };
        entry.tool().kind == kind
            && !entry.tool().has_fixed_choices()
            && is_page_match
            && phrases.iter().all(|phrase| PageSubject::from(entry.tool()).has_phrase(phrase))
    };
    let mut matching_tools: Vec<_> = tools.iter().filter(is_match).cloned().collect();
    if matching_tools.iter().any(is_target_page) {
        matching_tools.retain(is_target_page);
    }
    let (Some(first), search_input) = (matching_tools.first(), search_input.map(parse_search_input)) else {
        return Ok(TaskRoute::Unmatched(tools));
    };
    match (search_input, first.tool().example.keys().next()) {
        (Some(None), _) => return Ok(TaskRoute::Unmatched(tools)),
        (Some(Some(text)), Some(name))
            if matching_tools.iter().all(|entry| entry.tool().example.keys().eq([name])) =>
        {
            drop(input.insert(name.clone(), text.into()));
        }
        (_, Some(name)) if kind == SiteToolKind::ReadPage && !has_input => {
            drop(input.insert(name.clone(), json!(target)));
        }
        _ => {}
    }
    Ok(if matching_tools.len() == 1 {
        TaskRoute::Matched(
            matching_tools.remove(0).into(),
            input,
            "The task asks for just what this tool does.",
        )
    } else {
        TaskRoute::Ambiguous(matching_tools, input)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writing_task_is_not_read_only() {
        assert!(is_read_only_task("Which book is the newest?"));
        assert!(
            !is_read_only_task("kettle, please")
                && !is_read_only_task("buy a kettle")
                && !is_read_only_task("find a kettle and order it")
        );
    }

    #[test]
    fn only_simple_query_becomes_search_input() {
        let extract_input = |task| parse_task(task).and_then(|(_, _, input)| parse_search_input(input?));
        for task in [
            "search for red kettles",
            "Search the shop for red kettles",
            "find red kettles on shop.example",
            "look up \"red kettles\"",
            "find items named 'red kettles'",
        ] {
            assert_eq!(extract_input(task), Some("red kettles"), "{task}");
        }
        assert_eq!(extract_input("search for \"war and peace\""), Some("war and peace"));
        for task in [
            "search for kettles and buy one",
            "find kettles under 20 dollars",
            "find the cheapest kettle",
            "buy a kettle",
            "find my orders",
            "find popular kettles",
        ] {
            assert_eq!(extract_input(task), None, "{task}");
        }
    }
}
