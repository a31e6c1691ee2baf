//! `map`: lists a site's URLs.

use porthole_wire::limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{definition::ToolDefinition, error::ToolError, shared};
use crate::{
    context::{call::ToolContext, reply::ReplyBuilder},
    discovery::{
        map,
        map::{MapRequest, MappedPage, Section, SiteMap},
    },
};

const DEFAULT_LIMIT: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(super) struct MapArgs {
    /// The site to map (http or https). Pages under its path come first.
    url: String,
    /// A question or keywords. Orders the results by relevance, judged by each page's title, headings, text and links.
    #[schemars(length(max = 500))]
    search: Option<String>,
    /// The most URLs to return. If it is left out, a search drops weak matches after the tenth.
    #[schemars(range(min = 1, max = 500), extend("type" = "number", "default" = DEFAULT_LIMIT))]
    limit: Option<usize>,
    /// include uses the sitemap and page links, skip uses page links only, only uses the sitemap only.
    #[serde(default)]
    sitemap: SitemapMode,
    /// Include URLs on the site's subdomains.
    #[serde(default = "shared::default_true")]
    include_subdomains: bool,
    /// Strip query strings from the URLs, so variants of the same page appear once.
    #[serde(default = "shared::default_true")]
    ignore_query_parameters: bool,
    /// Milliseconds for the whole request, after which the list so far is returned. Without it: 30 seconds.
    #[schemars(range(max = limits::MAX_TIMEOUT_MS), extend("type" = "number"))]
    timeout: Option<u32>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum SitemapMode {
    #[default]
    Include,
    Skip,
    Only,
}

porthole_wire::display_as_serialized!(SitemapMode);

impl ToolDefinition for MapArgs {
    const NAME: &str = "map";
    const TITLE: &str = "Map";
    const DESCRIPTION: &str = "Lists the URLs of a website from its sitemaps and the links on its pages, with titles \
        where they are known. It returns no page content. With search, it ranks the whole site and returns the best matches, each with the section that matches.";

    async fn run(self, context: ToolContext) -> Result<String, ToolError> {
        let request = MapRequest {
            url: crate::context::arguments::parse_url(&self.url)?.as_url().clone(),
            search: porthole_wire::collapse_whitespace(&self.search.unwrap_or_default()),
            limit: self.limit.unwrap_or(DEFAULT_LIMIT),
            has_explicit_limit: self.limit.is_some(),
            uses_sitemaps: self.sitemap != SitemapMode::Skip,
            uses_links: self.sitemap != SitemapMode::Only,
            includes_subdomains: self.include_subdomains,
            ignores_queries: self.ignore_query_parameters,
            timeout_ms: context.resolve_timeout_ms(self.timeout, limits::DEFAULT_TIMEOUT_MS)?,
        };
        let result = map::map_site(&context.backends, &context.progress, &request).await;
        Ok(format_reply(&result.map_err(ToolError::Map)?, &request, self.sitemap))
    }
}

fn format_reply(
    SiteMap { base_url: base, pages, warnings: notes }: &SiteMap,
    request: &MapRequest,
    mode: SitemapMode,
) -> String {
    let mut builder = ReplyBuilder::from_notes(notes);
    if pages.is_empty() {
        builder.push_trusted_text(&format!("No URLs found for site: {}", request.url));
        return builder.finish();
    }
    let mut remaining_chars = limits::MAX_CHUNK_CHARS;
    let is_within_budget = |MappedPage { url, title, section, .. }: &&MappedPage| {
        let section_chars = section.as_ref().map_or(0, |Section { heading, fragment }| {
            heading.as_untrusted_str().len() + fragment.as_untrusted_str().len() + 20
        });
        remaining_chars = remaining_chars.saturating_sub(
            url.as_untrusted_str().len() + title.as_untrusted_str().len() + section_chars + 20,
        );
        remaining_chars > 0
    };
    let shown_count = pages.iter().take_while(is_within_budget).count();
    if shown_count < pages.len() {
        builder.prepend_trusted_line(format!(
            "Note: Only {shown_count} of the {} URLs fit in a reply.",
            pages.len()
        ));
    }
    builder.push_line(format_args!("## Site Map Results ({shown_count} URLs)"));
    for (index, MappedPage { url, title, section, is_gone }) in pages[..shown_count].iter().enumerate() {
        builder.push_optional_field(&format!("\n{}.", index + 1), url);
        builder.push_optional_field("   Title:", title);
        if let Some(Section { heading, fragment }) = section {
            let suffix = if fragment.is_empty() {
                String::new()
            } else {
                format!(" (#{})", fragment.as_untrusted_str())
            };
            builder.push_line(format_args!("   Section: {}{suffix}", heading.as_untrusted_str()));
        }
        if *is_gone {
            builder.push_line("   Status: not found");
        }
    }
    builder.push_line("\n---");
    builder.push_field("Base URL", base);
    builder.push_line(format_args!("URLs Found: {shown_count}\nSitemap Mode: {mode}"));
    if !request.search.is_empty() {
        builder.push_line(format_args!("Search Query: {}", request.search));
    }
    builder.push_line("---");
    builder.finish()
}
