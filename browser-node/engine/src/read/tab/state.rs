//! The current state of a tab.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use porthole_wire::{JobError, WaitUntil};
use tokio::sync::watch;

use super::{
    cache::CacheIndex,
    media::DeferredMedia,
    requests::RequestTracker,
    response::{RawResponse, ResponseHead, Truncation},
};
use crate::cdp::{CdpSession, ExecutionContext, events::Exception};

const MAX_EXCEPTIONS: usize = 100;
const MAX_EXCEPTION_CHARS: usize = 200;

/// How a visit can end without a rendered page.
#[derive(Clone)]
pub(crate) enum LoadTermination {
    RawResponse(Arc<RawResponse>),
    Failed(JobError),
}

/// The page, an out-of-process frame or a worker.
pub(crate) struct TabTarget {
    pub(crate) session: CdpSession,
    /// For a page or a frame, also the id of that frame.
    pub(crate) id: String,
}

/// A global in which the page's own scripts run.
#[derive(Clone)]
pub(crate) struct Realm {
    pub(crate) context: ExecutionContext,
    /// Empty in a worker.
    pub(crate) frame_id: String,
    pub(super) origin: String,
}

#[derive(Default)]
pub(crate) struct TabState {
    pub(crate) main_frame_id: String,
    /// By session id.
    pub(crate) targets: HashMap<String, TabTarget>,
    pub(crate) realms: Vec<Realm>,
    /// How many workers the main frame's document and its frames have started.
    pub(crate) worker_count: u64,
    /// The value of `worker_count` when `pending_head` was set.
    pub(super) previous_worker_count: u64,
    pub(crate) request_tracker: RequestTracker,

    /// `true` for a read, which renders an SVG image, and `false` for an export, which returns it as text.
    pub(crate) is_read_job: bool,
    /// The response that the main frame is about to commit.
    pub(super) pending_head: Option<ResponseHead>,
    /// The response of the main frame's current document.
    pub(crate) head: Option<ResponseHead>,
    /// Number of documents that the main frame has committed.
    pub(crate) document_count: u32,
    /// The lifecycle events that the main frame's document has fired.
    pub(crate) milestones: HashSet<WaitUntil>,
    /// Maps a frame ID to the request ID of its document.
    pub(crate) document_request_ids: HashMap<String, String>,
    /// Why the end of the main frame's response is missing.
    pub(crate) truncation: Option<Truncation>,
    /// Whether the job's deadline ended the reading of the main frame's intercepted body.
    pub(super) has_body_timed_out: bool,
    /// Whether the main frame's intercepted body is being read, before it is rendered.
    pub(super) is_reading_body: bool,
    /// Whether the main frame navigates only to download a file, which must not replace the page.
    pub(super) is_fetching_file: bool,
    /// Number of documents that all frames have committed.
    pub(crate) frame_navigation_count: u64,
    /// IDs of the frames whose response is not a page, which the browser may not render.
    pub(crate) non_page_frames: HashSet<String>,

    pub(crate) dialog_count: usize,
    pub(crate) was_script_terminated: bool,
    /// Whether a wait timed out that has no warning of its own, or whose warning has other causes too.
    pub(crate) has_expired_wait: bool,
    pub(crate) has_shared_worker: bool,
    /// A download to which an already rendered page tried to navigate.
    pub(crate) download: Option<Arc<RawResponse>>,
    pub(crate) termination: Option<LoadTermination>,

    pub(crate) deferred_media: DeferredMedia,
    /// Whether a script has read the size of a deferred image after the load event.
    pub(crate) has_measured_pending_image: bool,
    /// Whether blocking trackers, deferring media or reusing the tab may have changed the result.
    pub(crate) may_have_lost_text: bool,
    /// The messages of the uncaught exceptions of this visit.
    pub(crate) exceptions: HashSet<String>,
    /// Whether an exception that is not in `unrelated_exceptions` followed a blocked request.
    pub(crate) has_thrown_after_block: bool,

    /// The messages of the exceptions that the site also throws without blocking. Kept between visits.
    pub(super) unrelated_exceptions: HashSet<String>,
    pub(super) earlier_visit_count: u32,
    pub(super) cache_index: CacheIndex,
    /// The session ID and origin of each document of this visit, which together determine its storage.
    pub(super) visited_origins: HashSet<(String, String)>,
    /// Whether a service worker or a shared worker has started.
    pub(super) has_persistent_worker: bool,
    /// Whether a document wrote to its session storage after the reset had cleared it.
    pub(super) has_late_storage_write: bool,
}

impl TabState {
    /// Discards everything that describes the last visit.
    pub(super) fn start_next_visit(&mut self) {
        let previous = std::mem::take(self);
        *self = Self {
            main_frame_id: previous.main_frame_id,
            targets: previous.targets,
            realms: previous.realms,
            unrelated_exceptions: previous.unrelated_exceptions,
            earlier_visit_count: previous.earlier_visit_count + 1,
            cache_index: previous.cache_index,
            ..Self::default()
        };
    }

    /// Returns the session of an out-of-process frame, or `None` for a frame that shares its parent's session.
    pub(crate) fn find_frame_session(&self, frame_id: &str) -> Option<CdpSession> {
        self.targets.values().find(|target| target.id == frame_id).map(|target| target.session.clone())
    }

    /// Returns whether the site has started to send the main frame's response.
    pub(crate) fn has_response(&self) -> bool {
        self.is_reading_body || self.pending_head.is_some() || self.head.is_some()
    }

    /// `exceptions` were thrown while nothing had been blocked.
    pub(crate) fn add_unrelated_exceptions(&mut self, exceptions: impl IntoIterator<Item = String>) {
        let capacity = MAX_EXCEPTIONS.saturating_sub(self.unrelated_exceptions.len());
        self.unrelated_exceptions.extend(exceptions.into_iter().take(capacity));
    }

    pub(super) fn record_exception(&mut self, exception: &Exception) {
        let first_line = exception.description.as_deref().and_then(|text| text.lines().next());
        let message: String = first_line.unwrap_or_default().chars().take(MAX_EXCEPTION_CHARS).collect();
        self.request_tracker.exception_count += 1;
        if self.request_tracker.history.blocked_requests.is_empty() {
            self.add_unrelated_exceptions([message.clone()]);
        } else {
            self.has_thrown_after_block |= !self.unrelated_exceptions.contains(&message);
        }
        if self.exceptions.len() < MAX_EXCEPTIONS {
            self.exceptions.insert(message);
        }
    }

    pub(super) fn set_pending_head(&mut self, head: ResponseHead) {
        (self.pending_head, self.previous_worker_count) = (Some(head), self.worker_count);
    }

    pub(super) fn record_error(&mut self, error: JobError) {
        self.termination.get_or_insert(LoadTermination::Failed(error));
    }
}

/// A handle to a `TabState` that notifies subscribers of each update.
#[derive(Clone)]
pub(super) struct SharedTabState(watch::Sender<TabState>);

impl SharedTabState {
    pub(super) fn new(main_frame_id: String) -> Self {
        Self(watch::Sender::new(TabState { main_frame_id, ..TabState::default() }))
    }

    pub(super) fn borrow(&self) -> watch::Ref<'_, TabState> {
        self.0.borrow()
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<TabState> {
        self.0.subscribe()
    }

    pub(super) fn update<T>(&self, mutate: impl FnOnce(&mut TabState) -> T) -> T {
        let mut result = None;
        self.0.send_modify(|state| result = Some(mutate(state)));
        result.expect("send_modify calls its argument")
    }

    /// Like `update`, but notifies subscribers only if `mutate` returns `true`.
    pub(super) fn update_if_modified(&self, mutate: impl FnOnce(&mut TabState) -> bool) {
        self.0.send_if_modified(mutate);
    }
}
