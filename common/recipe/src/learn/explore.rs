//! Searches a site's pages for tool candidates: search boxes, lists, and the detail pages that a list links to.

use std::collections::{BTreeMap, BTreeSet};

use heck::ToSnakeCase;
use serde_json::Value;
use url::Url;

use super::{
    LearningResult,
    learner::{Learner, LearningPlan, locate_records},
    probe_words,
    trace::Trial,
};
use crate::{
    BrowserAction, FillValue, InputValues, Locator, Procedure, RecipeError, SiteSession, SiteToolKind,
    StaticPageSignatures, Tool, ToolMethod,
    format::tool::is_valid_name,
    parse::{html, words},
    replay::static_page,
};

const MAX_SEARCH_BOXES: usize = 4;
const MAX_LISTS: usize = 2;
const MIN_LIST_ITEMS: usize = 3;

pub(super) struct SiteExplorer<'a, 'b> {
    pub(super) learner: &'a mut Learner<'b>,
    pub(super) result: &'a mut LearningResult,
    /// Maximum number of tools, excluding `read_page`.
    max_tools: usize,
    pub(super) pages: Vec<Trial>,
}

impl Trial {
    fn extract_main_records(&self, baseline: Option<&Self>) -> Vec<Value> {
        locate_records(
            SiteToolKind::List,
            &[self.as_page_and_values()],
            baseline.map(Self::as_page_and_values),
        )
        .map_or_default(|list| self.extract_records(&list))
    }

    pub(super) fn list_candidate_words(&self, baseline: Option<&Self>) -> Vec<String> {
        probe_words::interleave_lists(vec![
            probe_words::rank_record_words(&self.extract_main_records(baseline)),
            probe_words::rank_words(self.page.extract_text().lines()),
        ])
    }

    /// Returns the ids in this page's links that match the URL pattern of `procedure`.
    pub(super) fn extract_ids(&self, procedure: &Procedure) -> Vec<String> {
        let mut ids: Vec<_> =
            self.trace.snapshot.links.iter().filter_map(|link| procedure.extract_id(&link.href)).collect();
        ids.dedup();
        ids
    }

    pub(super) fn get_url(&self) -> &Url {
        &self.trace.snapshot.url
    }
}

/// Returns the prefix and suffix around the URL component that has the most distinct values in `urls`.
fn infer_url_pattern(urls: &[&str]) -> Option<(String, String)> {
    let mut counts: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for url in urls.iter().take(100) {
        let starts = url.match_indices(['/', '=']).map(|(offset, _)| offset + 1).skip(2);
        for (start, rest) in starts.map(|start| (start, &url[start..])) {
            let end = rest.find(['/', '?', '&', '#']).unwrap_or(rest.len());
            let end = [".html", ".htm", ".php"]
                .iter()
                .find_map(|extension| rest[..end].strip_suffix(extension))
                .map_or(end, str::len);
            counts.entry((&url[..start], &rest[end..])).or_default().insert(&rest[..end]);
        }
    }
    let ((prefix, suffix), ids) = counts.into_iter().max_by_key(|(_, ids)| ids.len())?;
    (ids.len() >= MIN_LIST_ITEMS).then(|| (prefix.to_owned(), suffix.to_owned()))
}

impl<'a, 'b> SiteExplorer<'a, 'b> {
    pub(super) fn new(
        learner: &'a mut Learner<'b>,
        result: &'a mut LearningResult,
        max_tools: usize,
    ) -> Self {
        Self { learner, result, max_tools, pages: Vec::new() }
    }

    pub(super) async fn index_site(mut self, url: &Url, focus: &str) -> Result<(), RecipeError> {
        self.visit_page(url).await?;
        self.crawl_site(focus).await;
        self.learn_static_pages().await;
        self.learn_searches().await?;
        let mut lists: Vec<_> = (0..self.pages.len())
            .map(|index| (index, self.pages[index].extract_main_records(self.find_baseline_page(index))))
            .collect();
        let is_list = |records: &[Value]| {
            records.len() >= MIN_LIST_ITEMS
                && records.iter().all(|record| record.as_object().is_some_and(|fields| fields.len() > 1))
        };
        let mut first_records = BTreeSet::new();
        // A list that occurs on most pages is site boilerplate.
        let texts: Vec<_> =
            self.pages.iter().map(|page| words::to_word_set(&page.page.extract_text())).collect();
        let is_boilerplate = |records: &[Value]| {
            let title_words = words::to_word_set(
                &records.iter().filter_map(|record| record["title"].as_str()).collect::<Vec<_>>().join(" "),
            );
            !title_words.is_empty()
                && texts.len() >= 3
                && texts.iter().filter(|text| title_words.is_subset(text)).count() * 2 > texts.len() + 1
        };
        lists.retain(|(_, records)| {
            is_list(records) && !is_boilerplate(records) && first_records.insert(records[0].to_string())
        });
        lists.sort_by_key(|(index, records)| {
            (
                *index > 0,
                std::cmp::Reverse(records.iter().map(|record| record.to_string().len()).sum::<usize>()),
            )
        });
        for (index, _) in lists.into_iter().take(MAX_LISTS) {
            self.learn_list(index).await?;
        }
        Ok(())
    }

    pub(super) async fn learn_procedure(
        mut self,
        mut procedure: Procedure,
        mut examples: Vec<InputValues>,
    ) -> Result<(), RecipeError> {
        self.visit_page(&procedure.start_url).await?;
        self.learn_static_pages().await;
        let Some(main_input) = procedure.find_main_input().map(str::to_owned) else {
            return self.learn_list_from_procedure(0, procedure).await;
        };
        // An input with one value in all `examples` cannot be verified, so it becomes a literal.
        for action in &mut procedure.actions {
            if let BrowserAction::Fill(_, fill_value) = action
                && let FillValue::Input(name) = fill_value.clone()
                && name != main_input
            {
                let mut distinct_values: BTreeSet<_> =
                    examples.iter().filter_map(|values| values.get(&name).cloned()).collect();
                if distinct_values.len() == 1 {
                    *fill_value = FillValue::Literal(distinct_values.pop_first().unwrap_or_default());
                    for values in &mut examples {
                        values.remove(&name);
                    }
                }
            }
        }
        let words = self.pages[0].list_candidate_words(None);
        let plan = LearningPlan {
            name: self.choose_tool_name("search", &procedure.start_url),
            kind: SiteToolKind::Search,
            title: self.pages[0].trace.snapshot.title.clone(),
            procedure,
            user_inputs: examples,
            candidate_inputs: (main_input, words),
        };
        self.learn_search(plan).await
    }

    /// Returns the page that shares the fewest words with the page at `index`, ideally only the site's boilerplate.
    fn find_baseline_page(&self, index: usize) -> Option<&Trial> {
        let page_words = words::to_word_set(&self.pages[index].page.extract_text());
        let others = self.pages.iter().enumerate().filter(|(other, _)| *other != index).map(|(_, page)| page);
        others
            .map(|page| {
                (words::to_word_set(&page.page.extract_text()).intersection(&page_words).count(), page)
            })
            .filter(|(shared_word_count, _)| shared_word_count * 10 < page_words.len() * 9)
            .min_by_key(|(shared_word_count, _)| *shared_word_count)
            .map(|(_, page)| page)
    }

    async fn learn_static_pages(&mut self) {
        let (mut matching_signatures, mut differing_signatures) = (BTreeSet::new(), BTreeSet::new());
        for rendered_trial in &self.pages {
            let response = async {
                SiteSession::default()
                    .fetch(self.learner.host, static_page::build_get_request(rendered_trial.get_url())?)
                    .await
            }
            .await;
            let Some((response, static_page)) =
                response.ok().filter(|response| response.check_head().is_ok()).and_then(|response| {
                    html::parse(&response.body).ok().map(|static_page| (response, static_page))
                })
            else {
                continue;
            };
            let (static_words, rendered_words) = (
                words::to_word_set(&static_page.extract_text()),
                words::to_word_set(&rendered_trial.page.extract_text()),
            );
            let is_same = rendered_words.is_subset(&static_words)
                && (static_words.len() - rendered_words.len()) * 50 <= static_words.len()
                && !rendered_trial.trace.snapshot.markup.contains("<iframe");
            if is_same { &mut matching_signatures } else { &mut differing_signatures }
                .insert(static_page::compute_page_signature(&response.url, &static_page));
        }
        let Ok(origin) = self.pages[0].get_url().join("/") else { return };
        let is_anonymous = self.learner.browser.get_session().is_none();
        let static_signatures = &matching_signatures - &differing_signatures;
        // `dynamic_signatures` is permanent, and a signed-in page can differ from the public one without being dynamic.
        let dynamic_signatures = if is_anonymous { differing_signatures } else { BTreeSet::new() };
        let path = Some(self.pages[0].get_url().path())
            .filter(|path| is_anonymous && !crate::format::publishing::looks_like_token(path))
            .unwrap_or("/");
        self.result.tools.push(Tool {
            name: "read_page".to_owned(),
            kind: SiteToolKind::ReadPage,
            title: if is_anonymous {
                self.pages[0].trace.snapshot.title.chars().take(100).collect()
            } else {
                String::new()
            },
            example: [("path".to_owned(), path.to_owned())].into(),
            requires_sign_in: false,
            sign_in_context: None,
            is_personal: false,
            method: ToolMethod::Page(StaticPageSignatures { origin, static_signatures, dynamic_signatures }),
        });
    }

    /// Returns an unused tool name: `verb` alone for a site's first search, and otherwise `verb` with a path segment of
    /// `url`.
    fn choose_tool_name(&self, verb: &str, url: &Url) -> String {
        let segments = url.path().split('/').chain(url.fragment().unwrap_or_default().split('/'));
        let noun = segments
            .map(|segment| segment.split('.').next().unwrap_or_default().to_snake_case())
            .rfind(|noun| {
                is_valid_name(&format!("{verb}_{noun}_0"))
                    && noun.len() > 1
                    && noun.contains(char::is_alphabetic)
                    && noun != verb
            });
        let qualified_name = noun.map(|noun| format!("{verb}_{noun}"));
        let choices = (verb == "search" || qualified_name.is_none())
            .then(|| verb.to_owned())
            .into_iter()
            .chain(qualified_name.clone());
        let mut choices = choices
            .chain((2..).map(|number| format!("{}_{number}", qualified_name.as_deref().unwrap_or(verb))));
        choices.find(|name| self.result.tools.iter().all(|tool| tool.name != *name)).unwrap_or_default()
    }

    fn has_tool_capacity(&self) -> bool {
        self.result.tools.len() <= self.max_tools
    }

    /// Adds `tool` to the result, or its error to `skipped`. Returns `Err` only for an error that ends all learning.
    fn record_outcome(
        &mut self,
        plan: &LearningPlan,
        tool: Result<Tool, RecipeError>,
    ) -> Result<bool, RecipeError> {
        match tool {
            Ok(tool) => {
                let get_last_request = |tool: &Tool| {
                    tool.get_replay().and_then(|replay| {
                        replay
                            .chain
                            .0
                            .last()
                            .map(|last| (last.path.clone(), last.query.clone(), last.body.clone()))
                    })
                };
                let is_new = get_last_request(&tool).is_none()
                    || self
                        .result
                        .tools
                        .iter()
                        .all(|known| get_last_request(known) != get_last_request(&tool));
                self.result.tools.extend(is_new.then_some(tool));
                Ok(true)
            }
            Err(error @ (RecipeError::LearningTimeout | RecipeError::Status(429))) => Err(error),
            Err(error) => {
                self.result.skipped.push((plan.kind, plan.procedure.start_url.clone(), error));
                Ok(false)
            }
        }
    }

    async fn learn_tool(&mut self, plan: &LearningPlan) -> Result<Tool, RecipeError> {
        let evidence = self.learner.observe_inputs(plan).await?;
        self.learner.build_tool(plan, &evidence).await
    }

    /// Returns each search box with the index of its page, and the button that reveals it, if any.
    async fn find_search_boxes(&mut self) -> Vec<(usize, Option<Locator>, Locator)> {
        let mut search_boxes: Vec<(usize, Option<Locator>, Locator)> = Vec::new();
        for (index, page) in self.pages.iter().enumerate() {
            for field in page.trace.snapshot.search_boxes.iter().take(2) {
                let get_form_key = |locator: &Locator| {
                    (locator.name.clone(), locator.label.clone(), locator.form_action.clone())
                };
                search_boxes.extend(
                    search_boxes
                        .iter()
                        .all(|(.., known)| get_form_key(known) != get_form_key(field))
                        .then(|| (index, None, field.clone())),
                );
            }
        }
        search_boxes.sort_by_key(|(.., field)| !field.is_search);
        if let Some(opener) =
            self.pages[0].trace.snapshot.search_toggle.clone().filter(|_| search_boxes.is_empty())
        {
            let procedure = Procedure {
                actions: vec![BrowserAction::Click(opener.clone())],
                ..Procedure::from_start_url(self.pages[0].get_url().clone())
            };
            let opened = self.learner.run_trial(&procedure, InputValues::new()).await.ok();
            search_boxes.extend(
                opened
                    .and_then(|page| page.trace.snapshot.search_boxes.into_iter().next())
                    .map(|field| (0, Some(opener), field)),
            );
        }
        search_boxes
    }

    async fn learn_searches(&mut self) -> Result<(), RecipeError> {
        let words: Vec<_> = (0..self.pages.len())
            .map(|index| self.pages[index].list_candidate_words(self.find_baseline_page(index)))
            .collect();
        let headings = self.pages.iter().flat_map(|page| {
            page.page
                .visible_descendants()
                .filter(|element| element.tag == "h1")
                .map(html::Element::extract_text)
        });
        let headings = probe_words::rank_words(headings.collect::<Vec<_>>().iter().map(String::as_str));
        let record_words = (0..self.pages.len())
            .flat_map(|index| self.pages[index].extract_main_records(self.find_baseline_page(index)));
        let record_words = probe_words::rank_record_words(&record_words.collect::<Vec<_>>());
        for (index, opener, field) in self.find_search_boxes().await.into_iter().take(MAX_SEARCH_BOXES) {
            let (page, input) = (&self.pages[index], "query".to_owned());
            let page_record_words =
                probe_words::rank_record_words(&page.extract_main_records(self.find_baseline_page(index)));
            let lists = [
                page_record_words,
                record_words.clone(),
                headings.clone(),
                words[index].clone(),
                words[0].clone(),
            ];
            let actions = opener
                .map(BrowserAction::Click)
                .into_iter()
                .chain([BrowserAction::Fill(field, FillValue::Input(input.clone())), BrowserAction::Submit]);
            let plan = LearningPlan {
                name: self.choose_tool_name("search", page.get_url()),
                kind: SiteToolKind::Search,
                title: page.trace.snapshot.title.clone(),
                procedure: Procedure {
                    actions: actions.collect(),
                    ..Procedure::from_start_url(page.get_url().clone())
                },
                user_inputs: Vec::new(),
                candidate_inputs: (input, probe_words::interleave_lists(lists.into())),
            };
            if !self.has_tool_capacity() {
                break;
            }
            self.learn_search(plan).await?;
        }
        Ok(())
    }

    async fn learn_search(&mut self, mut plan: LearningPlan) -> Result<(), RecipeError> {
        let mut tool = self.learn_tool(&plan).await;
        let has_failed = matches!(
            tool,
            Err(RecipeError::NoResults | RecipeError::IgnoredInput | RecipeError::ControlNotFound)
        );
        // With search-as-you-type, the last action may close the results or open the first one, so retry without it.
        if (has_failed || tool.as_ref().is_ok_and(Tool::needs_browser))
            && plan.procedure.actions.pop_if(|last| !matches!(last, BrowserAction::Fill(..))).is_some()
        {
            tool = self
                .learn_tool(&plan)
                .await
                .ok()
                .filter(|fill_only_tool| has_failed || !fill_only_tool.needs_browser())
                .map_or(tool, Ok);
        }
        self.record_outcome(&plan, tool).map(drop)
    }

    async fn learn_list(&mut self, index: usize) -> Result<(), RecipeError> {
        self.learn_list_from_procedure(index, Procedure::from_start_url(self.pages[index].get_url().clone()))
            .await
    }

    async fn learn_list_from_procedure(
        &mut self,
        index: usize,
        procedure: Procedure,
    ) -> Result<(), RecipeError> {
        let (start, title) = (procedure.start_url.clone(), self.pages[index].trace.snapshot.title.clone());
        let plan = LearningPlan {
            name: self.choose_tool_name("list", &start),
            kind: SiteToolKind::List,
            title,
            procedure,
            user_inputs: Vec::new(),
            candidate_inputs: Default::default(),
        };
        if !self.has_tool_capacity() {
            return Ok(());
        }
        let baseline =
            self.find_baseline_page(index).and_then(|page| html::parse(&page.trace.snapshot.markup).ok());
        let evidence = match self.learner.observe_list(&plan, baseline.as_ref()).await {
            Ok(evidence) => evidence,
            Err(error) => return self.record_outcome(&plan, Err(error)).map(drop),
        };
        let tool = self.learner.build_tool(&plan, &evidence).await;
        let urls: Vec<_> = evidence.hits[0].1.iter().filter_map(|record| record["url"].as_str()).collect();
        let url_pattern = infer_url_pattern(&urls)
            .filter(|(prefix, _)| prefix.starts_with(&format!("{}/", start.origin().ascii_serialization())));
        let is_known =
            self.result.tools.iter().any(|tool| {
                tool.get_recipe().is_some_and(|recipe| recipe.procedure.url_pattern == url_pattern)
            });
        if self.record_outcome(&plan, tool)?
            && self.has_tool_capacity()
            && !is_known
            && let Some((prefix, _)) = &url_pattern
        {
            let name = self.choose_tool_name("get", &Url::parse(prefix).unwrap_or(start.clone()));
            let procedure = Procedure { url_pattern, ..Procedure::from_start_url(start) };
            let ids = urls.iter().filter_map(|url| procedure.extract_id(url)).take(5).collect();
            let plan = LearningPlan {
                name,
                kind: SiteToolKind::Detail,
                procedure,
                candidate_inputs: ("id".to_owned(), ids),
                ..plan
            };
            let tool = self.learn_tool(&plan).await;
            self.record_outcome(&plan, tool)?;
        }
        Ok(())
    }
}
