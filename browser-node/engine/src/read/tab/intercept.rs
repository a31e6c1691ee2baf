//! Handles each document response that `Fetch` intercepts: a page is rendered, and any other body is read directly. A
//! URL is therefore requested once, and the browser downloads nothing.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use porthole_wire::{Authority, JobError, detect_encoding, limits};
use serde::Deserialize;
use tokio::time::timeout;
use url::Url;

use super::{
    file_type::PDF_MEDIA_TYPE,
    response::{ContentKind, RawBody, RawResponse, ResponseHead, Truncation},
    state::{LoadTermination, SharedTabState},
};
use crate::{
    cdp::{
        CdpError, CdpSession,
        commands::{
            fetch::{self, ErrorReason, HeaderEntry},
            io,
        },
        events::RequestPausedEvent,
    },
    cpu_load::get_scheduling_delay,
    net::egress::EgressProxy,
};

/// The browser returns only full chunks, so a body must deliver this many bytes within `CHUNK_READ_TIMEOUT`.
const CHUNK_BYTES: i64 = 64 << 10;
const CHUNK_READ_TIMEOUT: Duration = Duration::from_secs(5);
/// Reads are pipelined, so that a large body does not wait for a busy browser once per chunk.
const MAX_PENDING_READS: usize = 16;
/// A binary body without `Content-Length` is reported with an unknown size once it reaches this size.
const MAX_MEASURED_BYTES: usize = 64 << 10;

struct InterceptedResponse {
    tab_state: SharedTabState,
    egress_proxy: Arc<EgressProxy>,
    session: CdpSession,
    paused_event: RequestPausedEvent,
    head: ResponseHead,
    is_main_frame: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReadChunkResponse {
    data: String,
    base64_encoded: bool,
    eof: bool,
}

/// Returns whether `body` ends as a complete PDF or HTML document does.
fn has_end_marker(body: &[u8]) -> bool {
    let body = body.trim_ascii_end();
    body.ends_with(b"%%EOF") || body.last_chunk::<7>().is_some_and(|end| end.eq_ignore_ascii_case(b"</html>"))
}

pub(super) fn handle_paused_response(
    tab_state: SharedTabState,
    egress_proxy: Arc<EgressProxy>,
    session: CdpSession,
    paused_event: RequestPausedEvent,
) {
    let continue_command = fetch::ContinueRequest {
        request_id: paused_event.request_id.clone(),
        intercept_response: None,
        headers: None,
    };
    let Some(status) = paused_event.response_status_code else {
        return session.send_no_wait(continue_command);
    };
    let head = ResponseHead::new(paused_event.request.url.clone(), status, &paused_event.response_headers);
    let (is_main_frame, is_first, content_kind) = {
        let state = tab_state.borrow();
        (
            paused_event.frame_id == state.main_frame_id,
            state.head.is_none(),
            if state.is_fetching_file && paused_event.frame_id == state.main_frame_id {
                None
            } else {
                head.get_declared_kind(state.is_read_job)
            },
        )
    };
    let is_page_with_charset = content_kind == Some(ContentKind::Page)
        && (head.media_type != "text/html"
            || (head.get_charset().is_some() && head.get_document_label().is_none()));
    if let Some(location) = &head.redirect_location {
        // The browser would pass an unknown scheme to the OS, and report only an aborted request.
        if Url::parse(location).is_ok_and(|url| !matches!(url.scheme(), "http" | "https")) {
            if is_main_frame {
                tab_state.update(|state| state.record_error(JobError::RefusedScheme));
            }
            return session.send_no_wait(fetch::FailRequest {
                request_id: paused_event.request_id,
                error_reason: ErrorReason::BlockedByClient,
            });
        }
        session.send_no_wait(continue_command);
    } else if matches!(status, 204 | 205) {
        if is_main_frame && is_first {
            tab_state.update(|state| state.record_error(JobError::EmptyResponse(status)));
        }
        session.send_no_wait(continue_command);
    } else if !is_main_frame && head.media_type == PDF_MEDIA_TYPE {
        abort_file_frame(&tab_state, &session, paused_event);
    } else if is_page_with_charset || (!is_main_frame && content_kind != Some(ContentKind::Page)) {
        if is_main_frame {
            tab_state.update(|state| state.set_pending_head(head));
        } else if !is_page_with_charset {
            tab_state.update(|state| state.non_page_frames.insert(paused_event.frame_id));
        }
        session.send_no_wait(continue_command);
    } else {
        tab_state.update(|state| state.is_reading_body |= is_main_frame);
        let response =
            InterceptedResponse { tab_state, egress_proxy, session, paused_event, head, is_main_frame };
        // The task ends at the latest when the tab closes, which fails its pending commands.
        tokio::spawn(async move {
            let tab_state = response.tab_state.clone();
            if let Err(error) = response.consume_body(content_kind).await
                && is_main_frame
            {
                tab_state.update(|state| state.record_error(error.into()));
            }
        });
    }
}

/// Keeps the browser from showing the file in its own viewer. `Tab::fetch_file` requests it if the frame is visible.
fn abort_file_frame(tab_state: &SharedTabState, session: &CdpSession, paused_event: RequestPausedEvent) {
    tab_state.update(|state| state.non_page_frames.insert(paused_event.frame_id));
    session.send_no_wait(fetch::FailRequest {
        request_id: paused_event.request_id,
        error_reason: ErrorReason::Aborted,
    });
}

impl InterceptedResponse {
    async fn consume_body(mut self, declared_kind: Option<ContentKind>) -> Result<(), CdpError> {
        if declared_kind == Some(ContentKind::Binary) && self.head.content_length.is_some() {
            let size_bytes = self.head.content_length;
            self.finish_as_raw_response(RawBody::Binary, size_bytes, false);
            return Ok(());
        }
        let (mut body, content_kind) = self.read_body(declared_kind).await?;
        if !self.is_main_frame && content_kind != ContentKind::Page {
            abort_file_frame(&self.tab_state, &self.session, self.paused_event);
            return Ok(());
        }
        let is_too_large = body.len() > limits::MAX_BODY_BYTES;
        body.truncate(limits::MAX_BODY_BYTES);
        let measured_size = (!is_too_large && self.head.truncation.is_none()).then_some(body.len() as u64);
        if content_kind == ContentKind::Binary {
            let size_bytes =
                self.head.content_length.or(measured_size.filter(|_| body.len() < MAX_MEASURED_BYTES));
            self.finish_as_raw_response(RawBody::Binary, size_bytes, false);
            return Ok(());
        }
        if matches!(content_kind, ContentKind::Pdf | ContentKind::Office) {
            let size_bytes = self.head.content_length.or(measured_size);
            let is_too_large = is_too_large
                || size_bytes.is_some_and(|size_bytes| size_bytes > limits::MAX_BODY_BYTES as u64);
            let body =
                if content_kind == ContentKind::Pdf { RawBody::Pdf(body) } else { RawBody::Office(body) };
            self.finish_as_raw_response(body, size_bytes, is_too_large);
            return Ok(());
        }
        let is_markup = content_kind == ContentKind::Page || self.head.media_type.ends_with("ml");
        let encoding = detect_encoding(&body, self.head.get_charset(), is_markup);
        if content_kind == ContentKind::Page {
            self.head.truncation = is_too_large.then_some(Truncation::TooLarge).or(self.head.truncation);
            self.fulfill_with_charset(&body, encoding.name());
        } else {
            let size_bytes = self.head.content_length.or(Some(body.len() as u64));
            self.finish_as_raw_response(
                RawBody::Text(encoding.decode(&body).0.into_owned()),
                size_bytes,
                is_too_large,
            );
        }
        Ok(())
    }

    async fn read_body(
        &mut self,
        declared_kind: Option<ContentKind>,
    ) -> Result<(Vec<u8>, ContentKind), CdpError> {
        #[derive(Deserialize)]
        struct BodyStreamResponse {
            stream: String,
        }
        let BodyStreamResponse { stream } = self
            .session
            .call(fetch::TakeResponseBodyAsStream { request_id: self.paused_event.request_id.clone() })
            .await?;
        let host = Url::parse(&self.head.url).ok().as_ref().and_then(Authority::from_url);
        let (mut body, mut content_kind) = (Vec::new(), None);
        let (session, mut pending_reads) = (self.session.clone(), VecDeque::new());
        let start_read = || session.call(io::Read { handle: stream.clone(), size: CHUNK_BYTES });
        let content_kind = loop {
            let read = pending_reads.pop_front().unwrap_or_else(start_read);
            let is_last = self.read_chunk(read, host.as_ref(), &mut body).await?;
            let content_kind = *content_kind.get_or_insert_with(|| self.classify_body(&body, declared_kind));
            if is_last {
                self.head.truncation = self.detect_truncation(&body, host.as_ref());
                break content_kind;
            }
            let should_stop_reading = match content_kind {
                // A binary body is read only to measure its size, and may be an endless stream.
                ContentKind::Binary => self.head.content_length.is_some() || body.len() >= MAX_MEASURED_BYTES,
                ContentKind::Pdf | ContentKind::Office => {
                    self.head.content_length.is_some_and(|length| length > limits::MAX_BODY_BYTES as u64)
                }
                _ => false,
            };
            if should_stop_reading || body.len() > limits::MAX_BODY_BYTES {
                break content_kind;
            }
            // The pipeline grows by one read per chunk, so a small body causes few reads past its end.
            let read_count = (pending_reads.len() + 2).min(MAX_PENDING_READS);
            pending_reads.resize_with(read_count, start_read);
        };
        self.session.send_no_wait(io::Close { handle: stream });
        Ok((body, content_kind))
    }

    fn classify_body(&mut self, body_prefix: &[u8], declared_kind: Option<ContentKind>) -> ContentKind {
        let state = self.tab_state.borrow();
        let document_kind = self.head.detect_document(body_prefix, state.is_read_job);
        match document_kind
            .or(declared_kind)
            .unwrap_or_else(|| self.head.sniff_content_kind(body_prefix, state.is_read_job))
        {
            ContentKind::Page | ContentKind::Text if state.is_fetching_file && self.is_main_frame => {
                ContentKind::Binary
            }
            content_kind => content_kind,
        }
    }

    /// The stream reports EOF for both complete and truncated bodies. A connection can also be closed, by either side,
    /// after the browser has buffered the whole body.
    fn detect_truncation(&self, body: &[u8], host: Option<&Authority>) -> Option<Truncation> {
        let has_timed_out = self.is_main_frame && self.tab_state.borrow().has_body_timed_out;
        let cause = has_timed_out.then_some(Truncation::TimedOut).or(self.head.truncation);
        if let Some(length) = self.head.content_length {
            return ((body.len() as u64) < length).then(|| cause.unwrap_or(Truncation::Interrupted));
        }
        let was_closed_by_site = !self.head.closes_connection
            && host.is_some_and(|host| self.egress_proxy.is_closed_by_peer(host));
        cause.or((was_closed_by_site && !has_end_marker(body)).then_some(Truncation::Interrupted))
    }

    /// Appends one chunk to `body`. Returns whether the stream has ended.
    async fn read_chunk(
        &mut self,
        read: impl Future<Output = Result<ReadChunkResponse, CdpError>>,
        host: Option<&Authority>,
        body: &mut Vec<u8>,
    ) -> Result<bool, CdpError> {
        let mut read = std::pin::pin!(read);
        let chunk =
            if let Ok(chunk) = timeout(CHUNK_READ_TIMEOUT + 2 * get_scheduling_delay(), &mut read).await {
                chunk?
            } else {
                // The browser returns a partial chunk only when the connection closes.
                self.head.truncation = Some(Truncation::Interrupted);
                host.inspect(|host| self.egress_proxy.close_connections(host));
                read.await?
            };
        if chunk.base64_encoded {
            BASE64_STANDARD
                .decode_vec(chunk.data, body)
                .map_err(|error| CdpError::Rejected(error.to_string()))?;
        } else {
            body.extend_from_slice(chunk.data.as_bytes());
        }
        Ok(chunk.eof)
    }

    /// Fulfills the request with `body` and an explicit `charset`, because the browser's detection never selects UTF-8.
    fn fulfill_with_charset(self, body: &[u8], charset: &str) {
        let is_stale = |name: &str| {
            ["content-type", "content-length", "content-encoding", "content-disposition"]
                .iter()
                .any(|stale| name.eq_ignore_ascii_case(stale))
        };
        let retained_headers =
            self.paused_event.response_headers.into_iter().filter(|header| !is_stale(&header.name));
        let headers = retained_headers.map(|header| HeaderEntry { name: header.name, value: header.value });
        let content_type_header =
            HeaderEntry { name: "Content-Type".to_owned(), value: format!("text/html; charset={charset}") };
        let fulfill_command = fetch::FulfillRequest {
            request_id: self.paused_event.request_id,
            response_code: self.head.status,
            response_headers: headers.chain([content_type_header]).collect(),
            body: BASE64_STANDARD.encode(body),
            // The browser has reason phrases only for registered status codes, and rejects other codes without one.
            response_phrase: "OK",
        };
        if self.is_main_frame {
            self.tab_state.update(|state| {
                state.set_pending_head(self.head);
                state.is_reading_body = false;
            });
        }
        self.session.send_no_wait(fulfill_command);
    }

    fn finish_as_raw_response(self, contents: RawBody, size_bytes: Option<u64>, is_too_large: bool) {
        let is_download = !matches!(contents, RawBody::Text(_)) || self.head.is_attachment;
        let raw_response =
            Arc::new(RawResponse { head: self.head, body: contents, size_bytes, is_too_large });
        self.tab_state.update(|state| {
            if is_download && state.head.is_some() {
                state.download = Some(raw_response);
            } else {
                state.termination.get_or_insert(LoadTermination::RawResponse(raw_response));
            }
        });
        self.session.send_no_wait(fetch::FailRequest {
            request_id: self.paused_event.request_id,
            error_reason: ErrorReason::Aborted,
        });
    }
}
