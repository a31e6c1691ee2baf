//! `search`: results from the web, the news or images.

use porthole_wire::limits;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{definition::ToolDefinition, error::ToolError, shared};
use crate::{
    context::{arguments::ArgumentError, call::ToolContext, reply::ReplyBuilder},
    discovery::{
        search,
        search::{SearchCategory, SearchHit, SearchQuery, SearchResults, SearchSource, TimeRange},
    },
};

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct SearchArgs {
    /// The search query.
    #[schemars(length(max = 1_000))]
    query: String,
    /// The most results to return from each source.
    #[serde(default = "shared::default_usize::<10>")]
    #[schemars(range(min = 1, max = 100), extend("type" = "number"))]
    limit: usize,
    /// The types of result.
    #[serde(default = "default_sources")]
    sources: Vec<SearchSource>,
    /// Only results from the last day, week, month or year.
    tbs: Option<TimeRange>,
    /// Only results from GitHub, from research publishers, or that are PDFs. With several, any of them.
    categories: Option<Vec<SearchCategory>>,
    /// Language code for results.
    #[serde(default = "default_language")]
    lang: String,
    /// Country code for geo-targeted results.
    country: Option<String>,
    /// City for geo-targeted results, such as "Austin, Texas, United States".
    #[schemars(length(max = 200))]
    location: Option<String>,
    /// Milliseconds for the whole request. Without it: 30 seconds.
    #[schemars(range(max = limits::MAX_TIMEOUT_MS), extend("type" = "number"))]
    timeout: Option<u32>,
}

fn default_sources() -> Vec<SearchSource> {
    vec![SearchSource::Web]
}

fn default_language() -> String {
    "en".to_owned()
}

impl ToolDefinition for SearchArgs {
    const NAME: &str = "search";
    const TITLE: &str = "Search";
    const DESCRIPTION: &str = "Searches the web and returns a list of results, each with a title, URL and short snippet. \
        News results add a date, and image results the image's URL. It does not open the pages.";

    async fn run(self, context: ToolContext) -> Result<String, ToolError> {
        let query = SearchQuery {
            text: porthole_wire::collapse_whitespace(&self.query),
            limit: self.limit,
            time_range: self.tbs,
            categories: self.categories.unwrap_or_default(),
            language: self.lang.parse().map_err(ArgumentError::new)?,
            country: self.country.map(|country| country.parse()).transpose().map_err(ArgumentError::new)?,
            location: self.location.as_deref().map(porthole_wire::collapse_whitespace),
        };
        let timeout_ms = context.resolve_timeout_ms(self.timeout, limits::DEFAULT_TIMEOUT_MS)?;
        let result = search::run_search(
            &context.backends,
            &context.progress,
            &context.caller.state.gateway.providers,
            &query,
            &self.sources,
            timeout_ms,
        )
        .await;
        Ok(format_reply(&result.map_err(ToolError::Search)?, &query.text))
    }
}

fn format_reply(SearchResults { sections, notes }: &SearchResults, query: &str) -> String {
    let mut builder = ReplyBuilder::from_notes(notes);
    let mut providers: Vec<_> = sections.iter().map(|section| section.provider).collect();
    providers.sort_unstable();
    providers.dedup();
    let providers = providers.join(", ");
    let hit_count: usize = sections.iter().map(|section| section.hits.len()).sum();
    if hit_count == 0 {
        builder.push_trusted_text(&format!("No results found for query: \"{query}\"\nProvider: {providers}"));
        return builder.finish();
    }
    for section in sections {
        let title = match section.source {
            SearchSource::Web => "Web",
            SearchSource::News => "News",
            SearchSource::Images => "Image",
        };
        builder.push_line(format_args!("## {title} Results ({})\n", section.hits.len()));
        for (index, hit) in section.hits.iter().enumerate() {
            if index > 0 {
                builder.push_line("---\n");
            }
            write_hit(&mut builder, index + 1, hit, section.source);
        }
    }
    let sources = sections.iter().map(|section| section.source.to_string()).collect::<Vec<_>>().join(", ");
    builder.push_line(format_args!(
        "---\nQuery: {query}\nTotal Results: {hit_count}\nSources: {sources}\nProvider: {providers}\n---"
    ));
    builder.finish()
}

fn write_hit(builder: &mut ReplyBuilder, number: usize, hit: &SearchHit, source: SearchSource) {
    let untitled = "(untitled)".to_owned().into();
    builder.push_optional_field(
        &format!("### {number}."),
        if hit.title.is_empty() { &untitled } else { &hit.title },
    );
    let fields: &[_] = match source {
        SearchSource::Web => &[("URL", &hit.url), ("Description", &hit.description)],
        SearchSource::News => &[("URL", &hit.url), ("Date", &hit.date), ("Description", &hit.description)],
        SearchSource::Images => &[("Image URL", &hit.image_url), ("Source", &hit.url), ("Size", &hit.size)],
    };
    for (name, value) in fields {
        builder.push_optional_field(&format!("**{name}:**"), value);
    }
    builder.push_line("");
}
