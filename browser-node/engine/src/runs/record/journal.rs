//! A live run's record, and its copy on disk.

use std::{
    path::PathBuf,
    sync::{Mutex, MutexGuard},
};

use porthole_wire::{
    BoundedList, EndReason, Id, PageCall, Redactor, RunEvent, RunEventKind, RunFile, RunRecord,
    UntrustedText, Usage,
};
use tokio::time::Instant;

use super::{
    archive,
    archive::{FILES_DIRECTORY_NAME, RECORD_FILE_NAME},
};
use crate::lock;

const MAX_EVENTS: usize = 5_000;
const MAX_CALLS: usize = 1_000;
const MAX_SCREENSHOTS: usize = 600;
/// Maximum length of a recorded URL, message, tool arguments or tool result.
const MAX_ENTRY_CHARS: usize = 500;

pub(crate) struct Journal {
    directory: PathBuf,
    pub(crate) started_at: Instant,
    record: Mutex<RunRecord>,
    /// Redacts the secrets that have been typed in this run.
    redactor: Mutex<Redactor>,
}

fn push_entry<T>(entries: &mut BoundedList<T>, max_count: usize, entry: T) {
    if entries.data.len() < max_count {
        entries.data.push(entry);
    } else {
        entries.dropped += 1;
    }
}

impl Journal {
    pub(crate) fn new(directory: PathBuf) -> Self {
        let journal = Self {
            directory,
            started_at: Instant::now(),
            record: Mutex::default(),
            redactor: Mutex::default(),
        };
        journal.record_event(RunEventKind::RunStarted);
        journal
    }

    pub(crate) fn redactor(&self) -> MutexGuard<'_, Redactor> {
        lock(&self.redactor)
    }

    /// Redacts `text` and truncates it to `MAX_ENTRY_CHARS`.
    pub(crate) fn sanitize_text(&self, text: &str) -> UntrustedText {
        UntrustedText::from_truncated(&self.redactor().redact(text), MAX_ENTRY_CHARS)
    }

    pub(crate) fn files_directory(&self) -> PathBuf {
        self.directory.join(FILES_DIRECTORY_NAME)
    }

    pub(crate) fn elapsed_ms(&self) -> u64 {
        self.started_at.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
    }

    pub(crate) fn with_record<T>(&self, callback: impl FnOnce(&RunRecord) -> T) -> T {
        let mut record = lock(&self.record);
        record.state.usage.seconds = self.elapsed_ms().div_ceil(1000);
        callback(&record)
    }

    pub(crate) fn update_usage(&self, update: impl FnOnce(&mut Usage)) {
        update(&mut lock(&self.record).state.usage);
    }

    pub(crate) fn record_event(&self, kind: RunEventKind) {
        // One extra slot is reserved for `RunEnded`.
        let max_count = MAX_EVENTS + usize::from(matches!(kind, RunEventKind::RunEnded { .. }));
        push_entry(
            &mut lock(&self.record).events,
            max_count,
            RunEvent { elapsed_ms: self.elapsed_ms(), kind },
        );
    }

    pub(crate) fn set_learning_result(&self, result: serde_json::Value) {
        lock(&self.record).learning_result = result;
    }

    pub(crate) fn add_call(&self, call: PageCall) {
        self.record_event(RunEventKind::ToolCalled { name: call.name.clone(), outcome: call.outcome });
        self.update_usage(|usage| usage.page_calls += 1);
        push_entry(&mut lock(&self.record).calls, MAX_CALLS, call);
    }

    pub(crate) fn add_download(&self, file: RunFile) {
        self.record_event(RunEventKind::DownloadFinished {
            file_id: file.id.clone(),
            name: file.name.clone(),
        });
        self.update_usage(|usage| usage.downloaded_bytes += file.size_bytes);
        lock(&self.record).files.data.push(file);
    }

    pub(crate) fn record_abandoned_download(&self, name: UntrustedText) {
        self.record_event(RunEventKind::DownloadAbandoned { name });
        lock(&self.record).files.dropped += 1;
    }

    pub(crate) async fn add_screenshot(&self, jpeg: Vec<u8>) {
        let number = lock(&self.record).screenshots.data.len() + 1;
        let id = Id::with_number("screenshot", number);
        let (name, size_bytes) = (format!("{id}.jpg").into(), jpeg.len() as u64);
        if number <= MAX_SCREENSHOTS {
            archive::write_atomically(&self.files_directory().join(id.as_str()), jpeg).await;
        }
        push_entry(
            &mut lock(&self.record).screenshots,
            MAX_SCREENSHOTS,
            RunFile { id, name, size_bytes, elapsed_ms: self.elapsed_ms() },
        );
    }

    pub(crate) async fn save(&self) {
        let json = self.with_record(|record| serde_json::to_vec(record).unwrap_or_default());
        archive::write_atomically(&self.directory.join(RECORD_FILE_NAME), json).await;
    }

    pub(crate) async fn close(&self, reason: EndReason) {
        self.record_event(RunEventKind::RunEnded { reason });
        lock(&self.record).state.termination = Some(archive::build_termination(reason));
        self.save().await;
    }
}
