//! Builds the result of a visit, with a warning for each condition that may have caused missing content.

use std::sync::Arc;

use porthole_extract::{
    Document, DocumentBuilder, IndexedText, RenderedText, build_excerpt, build_list_excerpt,
    extract_main_content, render_document, render_links,
};
use porthole_wire::{
    Format, JobError, MAX_CHALLENGE_TEXT_BYTES, PageBody, PageContent, Screenshot, TextRange, UntrustedText,
    Warning, is_document_media_type, limits,
};
use tokio::time::Instant;
use url::Url;

use super::{
    capture::PageCapture,
    completeness::detect_interstitial,
    embedded::{EmbeddedPdf, read_embedded_pdfs},
    options::ReadOptions,
    tab::{RawBody, RawResponse, ResponseHead, Tab, Truncation, resembles_file_source},
};
use crate::{
    job::{Deadline, millis_to_duration},
    subprocess::{office, pdf},
};

const MAX_TITLE_CHARS: usize = 500;

/// Everything that a visit read. A reply contains one excerpt of it.
pub(crate) struct VisitOutput {
    /// The metadata and the warnings. If `text` is set, `body` is a placeholder for the excerpt.
    pub(super) page: PageContent,
    /// `None` for a screenshot or a binary file.
    pub(super) text: Option<IndexedText>,
    /// Whether `text` has one item on each line.
    pub(super) is_list: bool,
    /// Set instead of `text` if `ReadOptions::keeps_document` is.
    pub(crate) document: Option<Document>,
}

impl VisitOutput {
    fn without_text(page: PageContent) -> Self {
        Self { page, text: None, is_list: false, document: None }
    }

    /// Returns the page with the excerpt that `options` selects.
    pub(crate) async fn build_page(self: Arc<Self>, options: &ReadOptions) -> Result<PageContent, JobError> {
        run_blocking(options, move |options| {
            let (mut page, find) = (self.page.clone(), options.find.as_deref());
            let Some(text) = &self.text else { return page };
            page.body = if self.is_list {
                build_list_excerpt(text, options.window, find, &mut page.warnings)
            } else {
                let fragment_start = (options.starts_at_fragment && find.is_none())
                    .then(|| text.find_fragment_start(options.window.max_chars))
                    .flatten();
                page.warnings.extend(fragment_start.map(Warning::StartsAtFragment));
                let offset = fragment_start.unwrap_or(options.window.offset);
                build_excerpt(text, TextRange { offset, ..options.window }, find)
            };
            page
        })
        .await
    }
}

#[derive(Default)]
struct FileText {
    title: String,
    rendered_text: RenderedText,
    warnings: Vec<Warning>,
}

#[derive(Clone, Copy)]
pub(super) struct ResultBuilder<'a> {
    pub(super) tab: &'a Tab,
    pub(super) options: &'a ReadOptions,
    pub(super) deadline: Deadline,
}

impl ResultBuilder<'_> {
    pub(super) async fn build_from_capture(
        self,
        mut capture: PageCapture,
        mut warnings: Vec<Warning>,
        screenshot: Option<Screenshot>,
    ) -> Result<VisitOutput, JobError> {
        let head = capture.head.take().ok_or(JobError::BrowserLost)?;
        let is_blank = capture.get_visible_text().trim().is_empty();
        let (download, was_script_terminated) = {
            let state = self.tab.state();
            (state.download.clone(), state.was_script_terminated)
        };
        if let Some(download) = download {
            if is_blank {
                return self.build_from_raw_response(download).await;
            }
            warnings.push(Warning::DownloadSkipped);
        }
        if resembles_file_source(capture.get_visible_text())
            && let Some(file) = self.tab.fetch_file(&capture.url, self.get_parser_deadline()).await
            && (!matches!(file.body, RawBody::Binary) || is_document_media_type(&file.head.media_type))
        {
            return self.build_from_raw_response(file).await;
        }
        if is_blank && was_script_terminated && !self.options.is_export {
            return Err(JobError::Unresponsive);
        }
        if capture.has_challenge_element && capture.get_visible_text().len() < MAX_CHALLENGE_TEXT_BYTES {
            return Err(JobError::Challenge(head.status));
        }
        validate_response(&head, &capture.title, capture.get_visible_text(), self.options)?;
        match capture.match_count {
            Some(0) => return Err(JobError::SelectorNotFound),
            Some(match_count @ 2..) => warnings.push(Warning::SelectorMatchedMore(match_count)),
            _ => {}
        }
        if !is_blank && capture.appears_incomplete && !warnings.contains(&Warning::InfiniteScroll) {
            warnings.push(Warning::StillLoading);
        }
        if was_script_terminated && !capture.warnings.contains(&Warning::ScriptStopped) {
            warnings.push(Warning::ScriptStopped);
        }
        let interstitial = detect_interstitial(
            &self.options.url.to_string(),
            &capture.url,
            capture.get_visible_text(),
            capture.has_password_field,
        );
        warnings.extend(interstitial.map(Warning::Omitted));
        let pdfs = if self.options.is_text_format() && !capture.embedded_urls.is_empty() {
            read_embedded_pdfs(self.tab, &mut capture, self.options, self.get_parser_deadline()).await?
        } else {
            Vec::new()
        };
        warnings.append(&mut capture.warnings);
        warnings.extend((self.options.pages.is_some() && pdfs.is_empty()).then_some(Warning::PagesIgnored));
        let page = PageContent {
            title: UntrustedText::from_single_line(&capture.title, MAX_TITLE_CHARS),
            metadata: capture.metadata,
            warnings,
            ..build_empty_page(&head, &capture.url)
        };
        if let Some(screenshot) = screenshot {
            return Ok(VisitOutput::without_text(PageContent {
                body: PageBody::Screenshot(screenshot),
                ..page
            }));
        }
        if self.options.keeps_document {
            return Ok(VisitOutput { document: Some(capture.document), ..VisitOutput::without_text(page) });
        }
        run_blocking(self.options, move |options| render_output(page, capture.document, &pdfs, options)).await
    }

    pub(super) async fn build_from_raw_response(
        self,
        file: Arc<RawResponse>,
    ) -> Result<VisitOutput, JobError> {
        let (options, is_truncated) = (self.options, file.head.truncation.is_some());
        let truncation_error = match file.head.truncation {
            Some(Truncation::TimedOut) => JobError::Deadline(self.deadline.timeout_ms),
            _ => JobError::BrokenOff,
        };
        let text = if let RawBody::Text(text) = &file.body { text } else { "(binary)" };
        validate_response(&file.head, "", text, options)?;
        let ignores_arguments = !options.is_export
            && (!options.is_text_format() || options.selector.is_some() || options.only_main_content);
        let mut page =
            PageContent { size_bytes: file.size_bytes, ..build_empty_page(&file.head, &file.head.url) };
        if let Some(filename) = file.head.get_filename() {
            page.filename = UntrustedText::from_single_line(&filename, MAX_TITLE_CHARS);
        }
        let file_text = match self.extract_file_text(&file).await {
            Ok(Some(file_text)) => file_text,
            Ok(None) => return Ok(VisitOutput::without_text(page)),
            Err(_) if is_truncated && !file.is_too_large => return Err(truncation_error),
            Err(error) => return Err(error),
        };
        (page.title, page.warnings) =
            (UntrustedText::from_single_line(&file_text.title, MAX_TITLE_CHARS), file_text.warnings);
        page.warnings.extend(file.head.truncation.map(Warning::from));
        let warnings = [
            (file.is_too_large, Warning::TooLarge),
            (ignores_arguments, Warning::NotAPage),
            (options.pages.is_some() && !matches!(file.body, RawBody::Pdf(_)), Warning::PagesIgnored),
        ];
        page.warnings
            .extend(warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)));
        run_blocking(options, move |_| VisitOutput {
            text: Some(file_text.rendered_text.into()),
            ..VisitOutput::without_text(page)
        })
        .await
    }

    /// Returns `None` for a binary file of a format that has no parser.
    async fn extract_file_text(self, file: &RawResponse) -> Result<Option<FileText>, JobError> {
        let (file_options, deadline) = (self.options.to_file_options(), self.get_parser_deadline());
        let mut file_text = FileText::default();
        match &file.body {
            RawBody::Binary => return Ok(None),
            RawBody::Pdf(_) if file.is_too_large => return Err(JobError::PdfTooLarge),
            RawBody::Office(_) if file.is_too_large => return Err(JobError::DocumentTooLarge),
            RawBody::Pdf(bytes) => {
                let pdf = pdf::extract_text(bytes, file_options, deadline).await?;
                let fragment = self.options.url.as_url().fragment().unwrap_or_default();
                let fragment_page =
                    fragment.split('&').find_map(|item| item.strip_prefix("page=")?.parse().ok());
                pdf.append_to(&mut file_text.rendered_text, fragment_page);
                (file_text.title, file_text.warnings) = (pdf.title, pdf.warnings);
            }
            RawBody::Office(bytes) => {
                let format = if file_options.as_markdown { Format::Markdown } else { Format::Text };
                let Some(content) = office::extract_text(bytes, file_options, deadline).await? else {
                    return file
                        .head
                        .get_document_label()
                        .map_or(Ok(None), |_| Err(JobError::DocumentDamaged));
                };
                (file_text.title, file_text.warnings) = (content.title, content.warnings);
                file_text.rendered_text = run_blocking(self.options, move |options| {
                    let mut builder = DocumentBuilder::default();
                    builder.push_marked_text(&content.marked_text);
                    render_document(builder.finish(), format, options.includes_links)
                })
                .await?;
            }
            RawBody::Text(text) if text.is_empty() && file.head.truncation.is_some() => {
                return Err(JobError::BrokenOff);
            }
            RawBody::Text(text) if is_markdown(&file.head) => {
                file_text.rendered_text = RenderedText::from_markdown(text.clone());
            }
            RawBody::Text(text) => file_text.rendered_text = RenderedText::from_plain_text(text.clone()),
        }
        Ok(Some(file_text))
    }

    /// Reserves 5% of the job's timeout for building the response.
    fn get_parser_deadline(self) -> Instant {
        self.deadline.expires_at - millis_to_duration(self.deadline.timeout_ms / 20)
    }
}

/// Runs `work` on a blocking thread, because processing a large text would delay other jobs' events.
async fn run_blocking<T: Send + 'static>(
    options: &ReadOptions,
    work: impl FnOnce(&ReadOptions) -> T + Send + 'static,
) -> Result<T, JobError> {
    let options = options.clone();
    let join_result = tokio::task::spawn_blocking(move || work(&options)).await;
    join_result.map_err(|_| JobError::Browser("the page's text could not be formatted".to_owned()))
}

fn render_output(
    mut page: PageContent,
    mut document: Document,
    pdfs: &[EmbeddedPdf],
    options: &ReadOptions,
) -> VisitOutput {
    if options.only_main_content && !document.text.is_empty() {
        if let Some(main) = extract_main_content(&document) {
            page.warnings.extend(main.warning);
            document = main.document;
        } else {
            page.warnings.push(Warning::MainContentUnclear);
        }
    }
    let mut rendered_text = if options.format == Format::Links && options.only_main_content {
        RenderedText::from_plain_text(render_links(&document))
    } else {
        render_document(document, options.format, options.includes_links)
    };
    for pdf in pdfs {
        pdf.append_to(&mut rendered_text);
    }
    VisitOutput {
        page: PageContent { size_bytes: Some(rendered_text.text.len() as u64), ..page },
        text: Some(rendered_text.into()),
        is_list: matches!(options.format, Format::Links | Format::Elements),
        document: None,
    }
}

/// Also checks the URL's extension, because code hosts serve Markdown as `text/plain`.
fn is_markdown(head: &ResponseHead) -> bool {
    let type_by_extension =
        mime_guess::from_path(head.url.split(['?', '#']).next().unwrap_or_default()).first_raw();
    [Some(&*head.media_type), type_by_extension].into_iter().flatten().any(|kind| kind.ends_with("markdown"))
}

fn validate_response(
    head: &ResponseHead,
    title: &str,
    text: &str,
    options: &ReadOptions,
) -> Result<(), JobError> {
    // Only HTML is checked for challenge text: an API error may mention a captcha, and the caller needs that response.
    let is_page = head.media_type.contains("html");
    if head.has_challenge_header || (is_page && porthole_wire::is_challenge(head.status, title, text)) {
        Err(JobError::Challenge(head.status))
    } else if head.status < 400 || options.is_export || !text.trim().is_empty() {
        Ok(())
    } else if head.status == 401 {
        Err(JobError::SignIn(head.status))
    } else {
        Err(JobError::EmptyResponse(head.status))
    }
}

fn build_empty_page(head: &ResponseHead, url: &str) -> PageContent {
    let host = || Some(Url::parse(url).ok()?.host_str()?.to_owned());
    PageContent {
        url: UntrustedText::from_single_line(url, limits::MAX_URL_BYTES),
        title: UntrustedText::default(),
        metadata: None,
        status: head.status,
        media_type: head.media_type.clone(),
        filename: UntrustedText::from_single_line(
            &head.filename.clone().or_else(host).unwrap_or_default(),
            MAX_TITLE_CHARS,
        ),
        size_bytes: None,
        body: PageBody::Binary,
        warnings: Vec::new(),
    }
}
