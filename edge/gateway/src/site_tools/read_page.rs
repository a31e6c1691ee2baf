//! Runs a site's `read_page` tool: over HTTP if possible, otherwise in a browser.

use porthole_recipe::{Link, PageText, RecipeError, StaticPageSignatures};
use porthole_wire::{
    Format, JobError, JobKind, LinkLine, PageBody, ReadRequest, TextRange, WebUrl, limits, unwrap_pasted_url,
};
use url::Url;

use super::outcome::ExecutionMode;
use crate::context::call::ToolContext;

pub(crate) async fn read_site_page(
    call: &ToolContext,
    pages: &StaticPageSignatures,
    path: &str,
) -> Result<(PageText, ExecutionMode), RecipeError> {
    let url = pages.resolve_url(&if path.contains("://") { unwrap_pasted_url(path) } else { path.into() })?;
    if let Some(Ok(page)) = pages.fetch_page_text(&call.backends, &url).await.map(|page| page.validate(&url))
    {
        return Ok((page, ExecutionMode::Http));
    }
    Ok((render_page(call, &url).await?.validate(&url)?, ExecutionMode::Rendered))
}

async fn render_page(call: &ToolContext, url: &Url) -> Result<PageText, RecipeError> {
    let web_url = url.as_str().parse::<WebUrl>().or(Err(RecipeError::InputChangesPath))?;
    let window = TextRange { offset: 0, max_chars: limits::MAX_CHUNK_CHARS };
    let read_format = async |format| {
        let task = JobKind::Read(ReadRequest {
            includes_collapsed: true,
            ..ReadRequest::new(web_url.clone(), format, window)
        });
        let page =
            call.backends.open_page(task, limits::DEFAULT_TIMEOUT_MS.min(call.max_timeout_ms), drop).await?;
        match page.body.clone() {
            _ if page.status >= 300 => Err(RecipeError::Status(page.status)),
            PageBody::Chunk(chunk, _) => Ok((page, chunk)),
            _ => Err(JobError::NoPageThere.into()),
        }
    };
    let ((page, text), (_, links)) =
        futures::try_join!(read_format(Format::Text), read_format(Format::Links))?;
    let parse_link = |line: &str| {
        LinkLine::parse(line).map(|link| Link { text: link.text.to_owned(), href: link.url.to_owned() })
    };
    let parsed_links = links
        .text
        .as_untrusted_str()
        .lines()
        .filter(|_| page.media_type.contains("html"))
        .filter_map(parse_link)
        .collect();
    let final_url = page.url.as_untrusted_str().parse().or(Err(RecipeError::OffSiteRedirect))?;
    let mut page_text = PageText::new(
        final_url,
        page.title.as_untrusted_str().to_owned(),
        text.text.as_untrusted_str(),
        parsed_links,
    );
    page_text.truncated |= text.end < text.total_chars || links.end < links.total_chars;
    page_text.notes = page.warnings.iter().map(ToString::to_string).collect();
    Ok(page_text)
}
