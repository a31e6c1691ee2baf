//! `read_page`: returns the rendered content of a page.

use porthole_wire::{Format, PageBody, PageRanges, ReadRequest, limits};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    definition::ToolDefinition,
    error::ToolError,
    page_batch::PageBatch,
    page_reply::{format_reply, read_page, supports_selector},
    shared::{ExcerptRequest, PagingArgs, default_true},
};
use crate::context::{
    arguments::{ArgumentError, parse_url},
    call::ToolContext,
    reply::ReplyImage,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(super) struct ReadPageArgs {
    /// The page to read (http or https).
    url: String,
    /// Up to 9 more pages to read at the same time, with the same arguments. The pages share maxChars, and each counts
    /// as a call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::MAX_PAGES_PER_READ - 1))]
    additional_urls: Vec<String>,
    /// What to return: the visible text; the rendered HTML; one line per link; one line per heading, link, button,
    /// form field and image; the visible text as markdown, with its headings, lists, tables and code; or an image of
    /// one screen, for charts and layouts (offset is then in pixels).
    #[serde(default)]
    format: Format,
    /// Leave out navigation, banners and consent overlays. For text, markdown and links.
    #[serde(default)]
    only_main_content: bool,
    /// Add the address of each link to text or markdown, and of each image to markdown. It can triple the size.
    #[serde(default)]
    include_links: bool,
    /// Also read the content's closed tabs, accordions and slides.
    #[serde(default = "default_true")]
    include_collapsed: bool,
    /// CSS selector that limits the reply to one part of the page. Not available with links or elements.
    #[schemars(length(max = limits::MAX_SELECTOR_CHARS))]
    selector: Option<String>,
    /// Pages of a PDF, such as "3", "3-" or "1, 4-6".
    #[schemars(length(max = limits::MAX_PAGE_RANGES_CHARS))]
    pages: Option<String>,
    /// Wait up to 10 seconds for this CSS selector to appear before reading.
    #[schemars(length(max = limits::MAX_SELECTOR_CHARS))]
    wait_for_selector: Option<String>,
    /// Milliseconds to wait after the page loads before reading. Rarely needed: late content is waited for.
    #[schemars(range(max = limits::MAX_READ_WAIT_MS), extend("type" = "number"))]
    wait_for_timeout: Option<u32>,
    #[serde(flatten)]
    paging: PagingArgs,
}

impl ToolDefinition for ReadPageArgs {
    const NAME: &str = "read_page";
    const CLI_COMMAND: &str = "read";
    const TITLE: &str = "Read Page";
    const DESCRIPTION: &str = "Opens a web page in a real browser, lets its JavaScript finish, and returns what a \
        visitor would see: its text, markdown, HTML, links, elements or a screenshot. It also reads PDF, Office, \
        OpenDocument and EPUB files. Long content comes in parts, and each names the offset of the next; find returns only the passages that match some words. \
        It does not click, type or sign in. A site's next page is faster, but every page starts from a clean slate, \
        without cookies or storage from earlier calls.";

    fn count_calls(arguments: &serde_json::Value) -> u32 {
        let additional_count = arguments["additionalUrls"].as_array().map_or(0, Vec::len);
        u32::try_from(1 + additional_count).unwrap_or(limits::MAX_PAGES_PER_READ)
    }

    async fn run(self, context: ToolContext) -> Result<String, ToolError> {
        self.check_format_options()?;
        self.parse_pages()?;
        let excerpt = self.paging.to_excerpt_request()?;
        self.check_paging_options(&excerpt)?;
        let wait_ms = self.wait_for_timeout.unwrap_or(0);
        let selector_timeout_ms = if self.wait_for_selector.is_some() { limits::MAX_READ_WAIT_MS } else { 0 };
        context.check_duration("waitForTimeout", wait_ms)?;
        let timeout_ms =
            context.resolve_timeout_ms(None, limits::DEFAULT_TIMEOUT_MS + wait_ms + selector_timeout_ms)?;
        if !self.additional_urls.is_empty() {
            let urls = std::iter::once(&self.url).chain(&self.additional_urls);
            let requests: Vec<_> = urls.map(|url| self.build_request(url, excerpt.clone())).collect();
            // The default size of a `find` result is too small to share.
            let is_per_page = excerpt.find_query.is_some() && !self.paging.has_max_chars();
            let total_chars = excerpt.window.max_chars * if is_per_page { requests.len() } else { 1 };
            return PageBatch::new(&context, timeout_ms, total_chars).read_pages(requests).await;
        }
        let request = self.build_request(&self.url, excerpt)?;
        let page =
            read_page(&context.backends, &request, timeout_ms, |stage| context.progress.send_stage(stage))
                .await?;
        let text = format_reply(&page, &request);
        if let PageBody::Screenshot(screenshot) = page.body {
            context
                .image
                .set(ReplyImage { media_type: "image/jpeg", base64_data: screenshot.jpeg_base64 })
                .ok();
        }
        Ok(text)
    }
}

impl ReadPageArgs {
    fn build_request(&self, raw_url: &str, excerpt: ExcerptRequest) -> Result<ReadRequest, ArgumentError> {
        let url = parse_url(raw_url)?;
        Ok(ReadRequest {
            starts_at_fragment: !self.paging.has_offset()
                && url.as_url().fragment().is_some_and(|fragment| !fragment.is_empty()),
            url,
            format: self.format,
            includes_links: self.include_links,
            includes_collapsed: self.include_collapsed,
            only_main_content: self.only_main_content,
            selector: self.selector.clone(),
            pages: self.parse_pages()?,
            wait_for_selector: self.wait_for_selector.clone(),
            wait_ms: self.wait_for_timeout.unwrap_or(0),
            window: excerpt.window,
            find_query: excerpt.find_query,
            follow_up: excerpt.follow_up.filter(|_| self.format != Format::Screenshot),
        })
    }

    fn parse_pages(&self) -> Result<Option<PageRanges>, ArgumentError> {
        let source = self.pages.as_deref().filter(|source| !source.eq_ignore_ascii_case("all"));
        source
            .map(str::parse::<PageRanges>)
            .transpose()
            .map_err(|error| ArgumentError::new(error.to_string()))
    }

    fn check_paging_options(&self, excerpt: &ExcerptRequest) -> Result<(), ArgumentError> {
        let (is_screenshot, is_batch) = (self.format == Format::Screenshot, !self.additional_urls.is_empty());
        let message = if is_screenshot && excerpt.find_query.is_some() {
            r#"find searches text, so it does not work with format "screenshot". Pass selector or offset to choose a part."#
        } else if is_screenshot && excerpt.get_fingerprint().is_some() {
            r#"fingerprint identifies text, so it does not work with format "screenshot". Leave it out."#
        } else if is_batch && is_screenshot {
            r#"additionalUrls does not work with format "screenshot". Make one call for each page."#
        } else if is_batch && excerpt.follow_up.is_some() {
            "offset and fingerprint apply to one page, so they do not work with additionalUrls. Pass that page as url."
        } else {
            return Ok(());
        };
        Err(ArgumentError::new(message))
    }

    fn check_format_options(&self) -> Result<(), ArgumentError> {
        let message = if self.selector.is_some() && !supports_selector(self.format) {
            r#"selector works only with format "text", "markdown", "html" or "screenshot"."#
        } else if self.only_main_content
            && !matches!(self.format, Format::Text | Format::Markdown | Format::Links)
        {
            r#"onlyMainContent works only with format "text", "markdown" or "links"."#
        } else if self.only_main_content && self.selector.is_some() {
            "selector and onlyMainContent each choose a part of the page. Pass only one."
        } else {
            return Ok(());
        };
        Err(ArgumentError::new(message))
    }
}
