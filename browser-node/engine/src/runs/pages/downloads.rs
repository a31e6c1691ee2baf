//! The files that a run's pages download.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex},
};

use porthole_wire::{Id, RunFile};
use serde_json::{Value, json};

use crate::{
    cdp::{CdpSession, commands::UntypedCommand, events::Download},
    lock,
    runs::record::journal::Journal,
};

const MAX_FILE_NAME_CHARS: usize = 200;
const MAX_DOWNLOADS: usize = 100;
const MAX_TOTAL_DOWNLOAD_BYTES: u64 = 256 << 20;

pub(crate) struct DownloadTracker {
    journal: Arc<Journal>,
    pending_files: Mutex<HashMap<Id, RunFile>>,
}

/// Cancels `download` in every browser context, because Chromium does not report its context and searches only one per
/// command.
fn cancel_download(session: &CdpSession, download: &Download) {
    let (session, guid) = (session.clone(), download.guid.clone());
    session.send_no_wait(UntypedCommand("Browser.cancelDownload", json!({ "guid": guid })));
    tokio::spawn(async move {
        let response: Value =
            session.call(UntypedCommand("Target.getBrowserContexts", json!({}))).await.unwrap_or_default();
        for context in response["browserContextIds"].as_array().into_iter().flatten() {
            session.send_no_wait(UntypedCommand(
                "Browser.cancelDownload",
                json!({ "guid": guid, "browserContextId": context }),
            ));
        }
    });
}

impl DownloadTracker {
    pub(crate) fn new(journal: Arc<Journal>) -> Self {
        Self { journal, pending_files: Mutex::default() }
    }

    /// Returns the parameters of `Browser.setDownloadBehavior`. Files are named by their download GUID, so no page
    /// controls a path.
    pub(crate) fn build_behavior_params(&self) -> Value {
        json!({ "behavior": "allowAndName", "downloadPath": self.journal.files_directory(), "eventsEnabled": true })
    }

    pub(crate) fn on_begin(&self, session: &CdpSession, download: &Download) {
        let name = porthole_wire::UntrustedText::from_single_line(
            &self.journal.redactor().redact(&download.suggested_filename),
            MAX_FILE_NAME_CHARS,
        );
        let mut pending_files = lock(&self.pending_files);
        let is_within_limit =
            self.journal.with_record(|record| record.files.data.len()) + pending_files.len() < MAX_DOWNLOADS;
        if let Some(id) = download.guid.parse::<Id>().ok().filter(|_| is_within_limit) {
            pending_files.insert(id.clone(), RunFile { id, name, size_bytes: 0, elapsed_ms: 0 });
        } else {
            cancel_download(session, download);
            self.journal.record_abandoned_download(name);
        }
    }

    pub(crate) fn on_progress(&self, session: &CdpSession, download: &Download) {
        let Ok(id) = download.guid.parse::<Id>() else { return };
        let mut pending_files = lock(&self.pending_files);
        let Some(mut file) = pending_files.remove(&id) else {
            // The download may have completed before its cancellation took effect.
            if self.journal.with_record(|record| record.files.data.iter().all(|file| file.id != id)) {
                std::fs::remove_file(self.journal.files_directory().join(id.as_str())).ok();
            }
            return;
        };
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it counts bytes")]
        let size_bytes = download.received_bytes as u64;
        (file.size_bytes, file.elapsed_ms) = (size_bytes, self.journal.elapsed_ms());
        let other_pending_bytes = pending_files.values().map(|file| file.size_bytes).sum::<u64>();
        let is_within_limit = self.journal.with_record(|record| record.state.usage.downloaded_bytes)
            + other_pending_bytes
            + size_bytes
            <= MAX_TOTAL_DOWNLOAD_BYTES;
        match &*download.state {
            "inProgress" if is_within_limit => drop(pending_files.insert(id, file)),
            "completed" if is_within_limit => self.journal.add_download(file),
            _ => {
                cancel_download(session, download);
                std::fs::remove_file(self.journal.files_directory().join(id.as_str())).ok();
                self.journal.record_abandoned_download(file.name);
            }
        }
    }

    /// Copies the downloads into `directory` under their suggested names. Never overwrites a file.
    pub(crate) fn copy_to(&self, directory: &Path) {
        for file in self.journal.with_record(|record| record.files.data.clone()) {
            let name = file.name.as_untrusted_str().replace(['/', '\\'], "_");
            let mut names = (1..1_000).map(|number| {
                directory.join(if number == 1 {
                    name.trim_start_matches('.').to_owned()
                } else {
                    format!("{number}-{name}")
                })
            });
            let mut copy = || {
                std::fs::create_dir_all(directory)?;
                let mut copy = names
                    .find_map(|name| std::fs::File::create_new(name).ok())
                    .ok_or(std::io::ErrorKind::PermissionDenied)?;
                std::io::copy(
                    &mut std::fs::File::open(self.journal.files_directory().join(file.id.as_str()))?,
                    &mut copy,
                )
            };
            copy()
                .inspect_err(
                    |error| tracing::error!(%error, "a download could not be copied to PORTHOLE_DOWNLOADS"),
                )
                .ok();
        }
    }

    /// Removes every file that is not in the record. Call it after the browser has exited.
    pub(crate) fn discard_pending_files(&self) {
        lock(&self.pending_files)
            .drain()
            .for_each(|(_, file)| self.journal.record_abandoned_download(file.name));
        for entry in self.journal.files_directory().read_dir().into_iter().flatten().flatten() {
            let matches_entry = |file: &RunFile| entry.file_name() == file.id.as_str();
            if !self.journal.with_record(|record| {
                record.files.data.iter().chain(&record.screenshots.data).any(matches_entry)
            }) {
                std::fs::remove_file(entry.path()).ok();
            }
        }
    }
}
