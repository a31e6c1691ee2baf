//! Keeps the main frame's requests for images, fonts and media paused, unless the page reports that its text needs
//! them (see `scripts/instrument/media.js`). A paused image keeps the layout of one that is still loading, and fires no
//! error handler.

use std::collections::HashSet;

use crate::cdp::{CdpSession, commands::fetch::ContinueRequest};

/// The CDP resource types that can be deferred.
pub(super) const MEDIA_KINDS: [&str; 3] = ["Image", "Font", "Media"];
/// Past either limit, all media are loaded. Paused requests count towards the renderer's limit on open requests.
const MAX_PAUSED_REQUESTS: usize = 500;
const MAX_REQUIRED_URL_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct DeferredMedia {
    pub(crate) is_enabled: bool,
    /// Each URL, with the command that resumes its request.
    paused_requests: Vec<(String, ContinueRequest)>,
    required_urls: HashSet<String>,
    required_url_bytes: usize,
}

impl DeferredMedia {
    pub(crate) fn count_paused(&self) -> usize {
        self.paused_requests.len()
    }

    /// Sends `command`, which resumes the request for `url`, now or once `url` is required.
    pub(super) fn defer_request(&mut self, session: &CdpSession, url: String, command: ContinueRequest) {
        if !self.is_enabled || self.required_urls.contains(&url) {
            return session.send_no_wait(command);
        }
        self.paused_requests.push((url, command));
        if self.paused_requests.len() > MAX_PAUSED_REQUESTS {
            self.resume_all(session);
        }
    }

    pub(crate) fn require_urls(&mut self, session: &CdpSession, urls: Vec<String>) {
        self.required_url_bytes += urls.iter().map(String::len).sum::<usize>();
        if self.required_url_bytes > MAX_REQUIRED_URL_BYTES {
            return self.resume_all(session);
        }
        self.required_urls.extend(urls);
        for (_, command) in self.paused_requests.extract_if(.., |(url, _)| self.required_urls.contains(url)) {
            session.send_no_wait(command);
        }
    }

    pub(crate) fn resume_all(&mut self, session: &CdpSession) {
        self.is_enabled = false;
        for (_, command) in self.paused_requests.drain(..) {
            session.send_no_wait(command);
        }
    }

    /// Returns the URLs of the paused requests, which the browser cancels with their document.
    pub(super) fn discard_paused(&mut self) -> impl Iterator<Item = String> {
        self.paused_requests.drain(..).map(|(url, _)| url)
    }
}
