//! Selects the pages of a site to visit.

use std::sync::LazyLock;

use regex::Regex;
use url::Url;

use super::explore::SiteExplorer;
use crate::{
    InputValues, Procedure, RecipeError, SiteName, SiteToolKind, compile_regex,
    parse::{html, words},
};

const MAX_CRAWLED_PAGES: usize = 12;

/// Returns a key that is equal for URLs whose pages are probably rendered from one template.
fn to_path_pattern(url: &Url) -> String {
    let route = url.fragment().filter(|route| route.starts_with(['/', '!'])).unwrap_or_default();
    let path = format!("{}{route}", url.path());
    let (directory, _) = path.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
    if directory.is_empty() {
        path.replace(char::is_numeric, "")
    } else {
        format!("{}/*", directory.replace(char::is_numeric, ""))
    }
}

impl SiteExplorer<'_, '_> {
    pub(super) async fn visit_page(&mut self, url: &Url) -> Result<(), RecipeError> {
        let page =
            self.learner.run_trial(&Procedure::from_start_url(url.clone()), InputValues::new()).await?;
        let (response, snapshot) = (page.to_response(), &page.trace.snapshot);
        if porthole_wire::is_challenge(response.status, &snapshot.title, &page.page.extract_text()) {
            return Err(RecipeError::Challenge);
        }
        response.check_head()?;
        if self
            .pages
            .first()
            .is_some_and(|first| SiteName::from_url(first.get_url()) != SiteName::from_url(page.get_url()))
        {
            return Err(RecipeError::OffSiteRedirect);
        }
        self.pages
            .extend(self.pages.iter().all(|visited| visited.get_url() != page.get_url()).then_some(page));
        Ok(())
    }

    pub(super) async fn crawl_site(&mut self, focus: &str) {
        static EXCLUDED_PATH: LazyLock<Regex> = LazyLock::new(|| {
            compile_regex(
                r"(?i)(log|sign)[-_]?(in|out|off|up)|password|/(add|new|edit|register|cart|checkout|download|export)(/|$)|\.(pdf|zip|gz|tgz|csv|json|xml|rss|atom|txt|png|jpe?g|gif|svg|mp[34]|db)$",
            )
        });
        static SEARCH_KEYWORD: LazyLock<Regex> =
            LazyLock::new(|| compile_regex(r"(?i)search|such|find|busca|recherch|cerca|поиск|検索|搜索"));
        static PAGINATION_URL: LazyLock<Regex> =
            LazyLock::new(|| compile_regex(r"(?i)[/?&](page|paged|seite|offset|start)[/=]\d"));
        let (start_url, focus) = (self.pages[0].get_url().clone(), words::to_word_set(focus));
        let mut attempted_urls = vec![start_url.clone()];
        while attempted_urls.len() < MAX_CRAWLED_PAGES {
            let has_search_box = self.pages.iter().any(|page| !page.trace.snapshot.search_boxes.is_empty());
            let links = self
                .pages
                .iter()
                .flat_map(|page| &page.trace.snapshot.links)
                .filter(|link| !html::is_next_page_label(&link.text) && !PAGINATION_URL.is_match(&link.href))
                .filter_map(|link| Some((Url::parse(&link.href).ok()?, &*link.text)));
            // Many sites serve these paths without linking to them.
            let default_links = ["/", "/search/", "/search"]
                .into_iter()
                .take(if has_search_box { 1 } else { 3 })
                .filter_map(|path| Some((start_url.join(path).ok()?, "")));
            let rank_link = |(url, text): &(Url, &str)| {
                let path_and_text = format!("{} {text}", url.path());
                let sibling_count = attempted_urls
                    .iter()
                    .filter(|visited| to_path_pattern(visited) == to_path_pattern(url))
                    .count();
                (
                    !words::to_word_set(&path_and_text).is_disjoint(&focus) && sibling_count < 3,
                    !has_search_box && SEARCH_KEYWORD.is_match(&path_and_text),
                    std::cmp::Reverse(sibling_count),
                )
            };
            let candidate_links = links.chain(default_links).map(|(mut url, text)| {
                let route = url.fragment().filter(|route| route.starts_with(['/', '!'])).map(str::to_owned);
                url.set_fragment(route.as_deref());
                (url, text)
            });
            let is_new = |url: &Url| {
                attempted_urls.iter().all(|visited| {
                    (visited.path(), visited.fragment()) != (url.path(), url.fragment())
                        || visited.query().is_none() && url.path() == "/" && url.query().is_some()
                })
            };
            let candidate_links = candidate_links.filter(|(url, _)| {
                url.origin() == start_url.origin()
                    && !attempted_urls.contains(url)
                    && is_new(url)
                    && !EXCLUDED_PATH.is_match(&url[url::Position::BeforePath..url::Position::AfterPath])
            });
            let best =
                candidate_links.map(|link| (rank_link(&link), link.0)).rev().max_by_key(|(rank, _)| *rank);
            let Some((_, next_url)) = best.filter(|((.., sibling_count), _)| sibling_count.0 < 3) else {
                return;
            };
            match self.visit_page(&next_url).await {
                Err(RecipeError::LearningTimeout | RecipeError::Status(429)) => return,
                Err(error) if error.needs_sign_in() => {
                    self.result.skipped.push((SiteToolKind::ReadPage, next_url.clone(), error));
                }
                _ => {}
            }
            attempted_urls.push(next_url);
        }
    }
}
