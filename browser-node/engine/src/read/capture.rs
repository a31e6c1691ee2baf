//! Reads a page and its visible frames into one text.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use porthole_extract::{Document, DocumentBuilder, PageSummary};
use porthole_wire::{Authority, Format, LinkLine, Omission, PageMetadata, Warning, limits};
use serde::Deserialize;

use super::{
    completeness, dom,
    dom::{
        CollapsedMode, ExtractedItem, ExtractionOptions, FrameContent, FrameMetadata, FrameReader, Segment,
    },
    heuristics,
    network_warnings::{CaptureEvidence, NetworkSnapshot},
    options::ReadOptions,
    tab::{ResponseHead, Tab, parse_browser_url, resembles_file_source},
};
use crate::{
    cdp::{CdpError, CdpSession, commands::network},
    cpu_load::run_with_adjusted_timeout,
};

const MAX_FRAMES: usize = 200;
const FRAME_READ_TIMEOUT: Duration = Duration::from_secs(5);
/// Length of the visible text that is sampled to assess the page when another format or a selector is requested.
const MAX_SAMPLE_CHARS: usize = 100_000;
const SAMPLE_OPTIONS: ExtractionOptions =
    ExtractionOptions { format: Format::Text, detail: None, collapsed: CollapsedMode::Ignore };
/// Maximum number of elements that `find` searches.
const MAX_SEARCHED_ELEMENTS: usize = 200_000;

/// Changes whenever the page's content may have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PageVersion {
    pub(super) document_count: u32,
    pub(super) content_version: u64,
    pub(super) frame_navigation_count: u64,
}

pub(super) struct PageCapture {
    pub(super) version: PageVersion,
    pub(super) head: Option<ResponseHead>,
    pub(super) url: String,
    pub(super) title: String,
    pub(super) metadata: Option<PageMetadata>,
    /// The content in the requested format.
    pub(super) document: Document,
    /// A prefix of the page's visible text. `None` if `document` already holds that text.
    text_sample: Option<String>,
    /// Number of elements that the selector matched. `None` without a selector.
    pub(super) match_count: Option<usize>,
    pub(super) appears_incomplete: bool,
    pub(super) has_password_field: bool,
    /// Whether the page has an element of a known bot challenge.
    pub(super) has_challenge_element: bool,
    /// The frames that may have a virtualized list whose rows have not been collected.
    pub(super) uncollected_frames: Vec<FrameReader>,
    /// The URLs of the frames, `embed` and `object` elements that show a file instead of a page.
    pub(super) embedded_urls: Vec<String>,
    /// One `Omission::Frames` for each frame that `warnings` counts.
    pub(super) unread_frames: Vec<Omission>,
    /// The warnings at the time of the capture.
    pub(super) warnings: Vec<Warning>,
}

impl PageCapture {
    /// Returns the text on which the page heuristics run.
    pub(super) fn get_visible_text(&self) -> &str {
        self.text_sample.as_ref().unwrap_or(&self.document.text)
    }
}

pub(super) struct PageCapturer<'a> {
    tab: &'a Tab,
    closed_root_sessions: &'a HashSet<String>,
    /// By session id, once they have been looked up.
    closed_roots: HashMap<String, dom::ClosedRoots>,
}

/// Accumulates the content of all frames in one format.
struct CaptureBuffer {
    extraction_options: ExtractionOptions,
    content: DocumentBuilder,
    /// In elements for `Format::Elements`, otherwise in characters.
    remaining_budget: usize,
    unique_link_urls: HashSet<String>,
    frame_count: usize,
    omissions: Vec<Omission>,
    embedded_urls: Vec<String>,
    uncollected_frames: Vec<FrameReader>,
    is_truncated: bool,
    shows_spinner: bool,
    ellipsis_code_lines: Vec<String>,
}

impl<'a> PageCapturer<'a> {
    pub(super) fn new(tab: &'a Tab, closed_root_sessions: &'a HashSet<String>) -> Self {
        Self { tab, closed_root_sessions, closed_roots: HashMap::new() }
    }

    pub(super) async fn capture_page(
        mut self,
        options: &ReadOptions,
        version: PageVersion,
    ) -> Result<PageCapture, CdpError> {
        let (head, network_snapshot) = (self.tab.state().head.clone(), NetworkSnapshot::take(self.tab));
        let mut warnings = Vec::new();
        let selector = options.selector.as_deref();
        let (extraction_options, has_element_cap) =
            (options.to_extraction_options(), options.format == Format::Elements && options.find.is_none());
        let remaining_budget = match options.format {
            // One extra element distinguishes a full list from a truncated one.
            _ if has_element_cap => limits::MAX_ELEMENTS + 1,
            Format::Elements => MAX_SEARCHED_ELEMENTS,
            _ => limits::MAX_PAGE_CHARS,
        };
        let (mut buffer, frame_content) =
            self.read_all_frames(extraction_options, selector, remaining_budget).await?;
        let text_sample = if extraction_options.detail.is_some() && selector.is_none() {
            None
        } else {
            Some(self.read_all_frames(SAMPLE_OPTIONS, None, MAX_SAMPLE_CHARS).await?.0.take_document().text)
        };
        if self.tab.state().document_count != version.document_count {
            return Err(CdpError::Rejected("the page kept navigating to other URLs".to_owned()));
        }
        let unread_frames = buffer
            .omissions
            .iter()
            .filter(|omission| matches!(omission, Omission::Frames { .. }))
            .cloned()
            .collect();
        warnings.extend(completeness::merge_omissions(std::mem::take(&mut buffer.omissions), options.format));
        warnings.extend(buffer.is_truncated.then_some(if has_element_cap {
            Warning::ElementsCapped
        } else {
            Warning::TooLarge
        }));
        let mut document = buffer.take_document();
        let appears_incomplete = buffer.is_incomplete(text_sample.as_ref().unwrap_or(&document.text));
        let evidence = CaptureEvidence {
            text: text_sample.as_ref().unwrap_or(&document.text),
            appears_incomplete,
            has_unread_frame: warnings
                .iter()
                .any(|warning| matches!(warning, Warning::Omitted(Omission::Frames { .. }))),
            is_screenshot: options.format == Format::Screenshot,
        };
        warnings.splice(..0, network_snapshot.into_warnings(self.tab, evidence).await);
        let FrameContent {
            url, title, match_count, has_password_field, has_challenge_element, metadata, ..
        } = frame_content;
        let metadata = metadata.map(|FrameMetadata { reported, description, types }| {
            document.summary = PageSummary { title: title.clone(), description, types };
            reported
        });
        let match_count = selector.map(|_| match_count);
        Ok(PageCapture {
            version,
            head,
            url,
            title,
            metadata,
            document,
            text_sample,
            match_count,
            appears_incomplete,
            has_password_field,
            has_challenge_element,
            uncollected_frames: buffer.uncollected_frames,
            embedded_urls: buffer.embedded_urls,
            unread_frames,
            warnings,
        })
    }

    pub(super) async fn detect_incomplete_page(mut self) -> Result<bool, CdpError> {
        let (mut sample, _) = self.read_all_frames(SAMPLE_OPTIONS, None, MAX_SAMPLE_CHARS).await?;
        let text = sample.take_document().text;
        Ok(sample.is_incomplete(&text))
    }

    async fn read_all_frames(
        &mut self,
        extraction_options: ExtractionOptions,
        selector: Option<&str>,
        remaining_budget: usize,
    ) -> Result<(CaptureBuffer, FrameContent), CdpError> {
        let mut buffer = CaptureBuffer::new(extraction_options, remaining_budget);
        let frame_id = self.tab.state().main_frame_id.clone();
        let frame_content =
            self.read_frame(self.tab.session.clone(), frame_id, selector, &mut buffer).await?;
        Ok((buffer, frame_content))
    }

    fn read_frame<'b>(
        &'b mut self,
        session: CdpSession,
        frame_id: String,
        selector: Option<&'b str>,
        buffer: &'b mut CaptureBuffer,
    ) -> BoxFuture<'b, Result<FrameContent, CdpError>> {
        async move {
            let (reader, declares_closed_roots) = futures::join!(
                FrameReader::for_frame(session.clone(), &frame_id),
                declares_closed_roots(self.tab, &session, &frame_id)
            );
            let reader = reader?;
            if declares_closed_roots
                || self.closed_root_sessions.contains(session.id())
                || self.closed_roots.contains_key(session.id())
            {
                reader.register_closed_roots(self.get_closed_roots(&session, &frame_id).await?).await?;
            }
            let mut frame_content =
                reader.read_content(buffer.extraction_options, selector, buffer.remaining_budget).await?;
            if frame_content.url.starts_with("chrome-error:") {
                return Err(CdpError::Rejected("the browser showed an error page".to_owned()));
            }
            if frame_id != self.tab.state().main_frame_id && shows_file_source(&frame_content) {
                self.tab.update_state(|state| state.non_page_frames.insert(frame_id));
                return Err(CdpError::Rejected("the frame shows the source of a file".to_owned()));
            }
            buffer.shows_spinner |= frame_content.shows_spinner;
            buffer.ellipsis_code_lines.append(&mut frame_content.ellipsis_code_lines);
            buffer.omissions.append(&mut frame_content.omissions);
            for url in &frame_content.object_urls {
                self.add_embedded_url(url, buffer);
            }
            buffer.uncollected_frames.extend(frame_content.has_uncollected_list.then(|| reader.clone()));
            for segment in std::mem::take(&mut frame_content.segments) {
                match segment {
                    _ if buffer.remaining_budget == 0 => buffer.is_truncated = true,
                    Segment::Text(text) => buffer.add_text(&text),
                    Segment::ExtractedItem(item) => buffer.add_item(item),
                    Segment::Frame(index) => {
                        if self.read_child_frame(&reader, &session, index, buffer).await.is_none() {
                            let url = reader.get_child_frame_url(index).await?;
                            let frame_id = reader.get_child_frame_id(index).await.ok().flatten();
                            if frame_id.is_none_or(|id| self.tab.state().non_page_frames.contains(&id)) {
                                self.add_embedded_url(&url, buffer);
                            }
                            buffer.omissions.extend(
                                (!url.is_empty() && !self.is_blocked(&url))
                                    .then(|| Omission::Frames { count: 1, url: url.into() }),
                            );
                        }
                    }
                }
            }
            buffer.is_truncated |= frame_content.is_truncated;
            Ok(frame_content)
        }
        .boxed()
    }

    fn is_blocked(&self, url: &str) -> bool {
        let host = url.parse().ok().as_ref().and_then(Authority::from_url);
        host.is_some_and(|host| self.tab.egress_proxy.is_blocked(&host))
    }

    fn add_embedded_url(&self, url: &str, buffer: &mut CaptureBuffer) {
        let urls = &mut buffer.embedded_urls;
        if parse_browser_url(url).is_some()
            && urls.len() < MAX_FRAMES
            && !urls.iter().any(|other| other == url)
            && !self.is_blocked(url)
        {
            urls.push(url.to_owned());
        }
    }

    async fn read_child_frame(
        &mut self,
        parent: &FrameReader,
        session: &CdpSession,
        index: usize,
        buffer: &mut CaptureBuffer,
    ) -> Option<()> {
        buffer.frame_count += 1;
        if buffer.frame_count > MAX_FRAMES {
            return None;
        }
        let frame_id = parent.get_child_frame_id(index).await.ok()??;
        let session = {
            let state = self.tab.state();
            let has_document = state.document_request_ids.contains_key(&frame_id);
            if state.request_tracker.find_pending_navigation(&frame_id).is_some()
                || (!has_document && state.non_page_frames.contains(&frame_id))
            {
                return None;
            }
            state.find_frame_session(&frame_id).unwrap_or_else(|| session.clone())
        };
        let tab = self.tab;
        let result =
            run_with_adjusted_timeout(FRAME_READ_TIMEOUT, self.read_frame(session, frame_id, None, buffer))
                .await;
        tab.update_state(|state| state.has_expired_wait |= result.is_none());
        result?.ok().map(drop)
    }

    async fn get_closed_roots(&mut self, session: &CdpSession, frame_id: &str) -> Result<&[i64], CdpError> {
        if !self.closed_roots.contains_key(session.id()) {
            self.closed_roots.insert(session.id().to_owned(), dom::find_closed_roots(session).await?);
        }
        Ok(self.closed_roots[session.id()].get(frame_id).map_or(&[], Vec::as_slice))
    }
}

/// Detects a file that the browser has rendered as text, because its response declared a wrong media type.
fn shows_file_source(frame_content: &FrameContent) -> bool {
    const MAX_PREFIX_BYTES: usize = 1024;
    let Some(Segment::Text(marked_text)) = frame_content.segments.first() else { return false };
    let mut builder = DocumentBuilder::default();
    builder.push_marked_text(&marked_text[..marked_text.floor_char_boundary(MAX_PREFIX_BYTES)]);
    parse_browser_url(&frame_content.url).is_some() && resembles_file_source(&builder.finish().text)
}

/// Searches the response body, because the HTML parser creates declarative shadow roots without a call that the page
/// script can intercept.
async fn declares_closed_roots(tab: &Tab, session: &CdpSession, frame_id: &str) -> bool {
    #[derive(Deserialize)]
    struct SearchResponse {
        result: Vec<serde::de::IgnoredAny>,
    }
    let Some(request_id) = tab.state().document_request_ids.get(frame_id).cloned() else { return false };
    let search = network::SearchInResponseBody {
        request_id,
        query: r"shadowrootmode\W+(quot;)?closed",
        is_regex: true,
    };
    session.call::<SearchResponse, _>(search).await.is_ok_and(|response| !response.result.is_empty())
}

impl CaptureBuffer {
    fn new(extraction_options: ExtractionOptions, remaining_budget: usize) -> Self {
        Self {
            extraction_options,
            content: DocumentBuilder::default(),
            remaining_budget,
            unique_link_urls: HashSet::new(),
            frame_count: 0,
            omissions: Vec::new(),
            embedded_urls: Vec::new(),
            uncollected_frames: Vec::new(),
            is_truncated: false,
            shows_spinner: false,
            ellipsis_code_lines: Vec::new(),
        }
    }

    fn is_incomplete(&self, text: &str) -> bool {
        let shows_only_files = text.is_empty() && !self.embedded_urls.is_empty();
        self.shows_spinner
            || (!shows_only_files && heuristics::is_incomplete_text(text, &self.ellipsis_code_lines))
    }

    fn take_document(&mut self) -> Document {
        std::mem::take(&mut self.content).finish()
    }

    fn add_text(&mut self, text: &str) {
        if self.extraction_options.format == Format::Html {
            self.content.push_plain_text(text);
        } else {
            self.remaining_budget = self.remaining_budget.saturating_sub(self.content.push_marked_text(text));
        }
    }

    fn add_item(&mut self, ExtractedItem { role, label, url, state }: ExtractedItem) {
        let newline = if self.content.is_empty() { "" } else { "\n" };
        if self.extraction_options.format == Format::Elements {
            self.remaining_budget -= 1;
            self.is_truncated |= self.remaining_budget == 0;
            if self.remaining_budget > 0 {
                let label = if label.is_empty() { label } else { format!(" \"{label}\"") };
                let target = url.map_or_default(|url| format!(" → {url}"));
                let state = if state.is_empty() { state } else { format!(" ({state})") };
                self.content.push_plain_text(&format!("{newline}- {role}{label}{state}{target}"));
            }
        } else if let Some(url) = url.filter(|url| self.unique_link_urls.insert(url.clone())) {
            self.remaining_budget = self.remaining_budget.saturating_sub(label.len() + url.len());
            self.content.push_plain_text(&format!("{newline}{}", LinkLine { text: &label, url: &url }));
        }
    }
}
