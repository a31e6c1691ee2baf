//! Stores the record of each run in a directory, until `record_ttl` expires.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use porthole_wire::{EndReason, Id, JobError, RunRecord};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use walkdir::WalkDir;

use crate::{chromium::ScratchDirectory, lock, settings::Settings};

pub(crate) const RECORD_FILE_NAME: &str = "record.json";
pub(crate) const FILES_DIRECTORY_NAME: &str = "files";
/// Above this total size, the oldest records are evicted before `record_ttl` expires.
const MAX_ARCHIVE_BYTES: u64 = 5 << 30;
const FILE_CHUNK_BYTES: u64 = 2 << 20;
/// A live run saves its record more often than this, so an older record belongs to a run that has ended.
const MAX_LIVE_RECORD_AGE: Duration = Duration::from_mins(1);
const CLEANUP_INTERVAL: Duration = Duration::from_mins(10);

pub(crate) struct RunArchive {
    /// `None` if records are deleted when this process exits.
    persistent_directory: Option<PathBuf>,
    temp_directory: Mutex<Option<ScratchDirectory>>,
    record_ttl: Duration,
    last_cleanup_time: Mutex<Option<SystemTime>>,
}

pub(crate) fn report_disk_error(error: impl std::fmt::Display) -> JobError {
    tracing::error!(%error, "cannot write to the data directory");
    JobError::NodeDisk
}

pub(crate) fn create_private_directory(directory: &Path) -> Result<(), JobError> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(report_disk_error)
}

pub(crate) async fn remove_directory(directory: &Path) -> Result<(), JobError> {
    match tokio::fs::remove_dir_all(directory).await {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(report_disk_error(error)),
        _ => Ok(()),
    }
}

/// Replaces `file` atomically. The new file has mode 0600, whatever the umask and the mode of its directory.
pub(crate) async fn write_atomically(file: &Path, content: Vec<u8>) {
    let file = file.to_owned();
    let write = move || {
        let mut temporary_file = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
        temporary_file.write_all(&content)?;
        io::Result::Ok(temporary_file.persist(file)?)
    };
    tokio::task::spawn_blocking(write)
        .await
        .map_err(io::Error::other)
        .flatten()
        .map_err(report_disk_error)
        .ok();
}

/// Returns the total size of the files under `directory`, in bytes. Symbolic links are not followed.
pub(crate) fn compute_directory_size(directory: &Path) -> u64 {
    let entries = WalkDir::new(directory).min_depth(1).into_iter().flatten();
    entries
        .flat_map(|entry| entry.metadata())
        .filter(|metadata| !metadata.is_dir())
        .map(|metadata| metadata.len())
        .sum()
}

pub(crate) fn now_ms() -> i64 {
    to_unix_ms(SystemTime::now())
}

fn to_unix_ms(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .map_or(0, |elapsed| elapsed.as_millis().try_into().unwrap_or(i64::MAX))
}

pub(crate) fn build_termination(reason: EndReason) -> (EndReason, i64) {
    (reason, now_ms())
}

impl RunArchive {
    pub(crate) fn new(settings: &Settings, is_persistent: bool) -> Self {
        Self {
            persistent_directory: is_persistent.then(|| settings.data_directory.join("runs")),
            temp_directory: Mutex::default(),
            record_ttl: settings.record_ttl,
            last_cleanup_time: Mutex::default(),
        }
    }

    fn get_root_directory(&self) -> Option<PathBuf> {
        self.persistent_directory
            .clone()
            .or_else(|| Some(lock(&self.temp_directory).as_ref()?.path().join("runs")))
    }

    fn get_run_directory(&self, run_id: &Id) -> Result<PathBuf, JobError> {
        Ok(self.get_root_directory().ok_or(JobError::RunUnknown)?.join(run_id.as_str()))
    }

    pub(crate) fn create_run_directory(&self, run_id: &Id) -> Result<PathBuf, JobError> {
        if let (None, temp_directory @ None) = (&self.persistent_directory, &mut *lock(&self.temp_directory))
        {
            *temp_directory = Some(ScratchDirectory::create().map_err(report_disk_error)?);
        }
        let directory = self.get_run_directory(run_id)?;
        create_private_directory(&directory.join(FILES_DIRECTORY_NAME)).map(|()| directory)
    }

    pub(crate) fn close(&self) {
        *lock(&self.temp_directory) = None;
    }

    /// Loads the record of a run that is not live. A record without `termination` means that the node died during the
    /// run.
    pub(crate) async fn load_record(&self, run_id: &Id) -> Result<RunRecord, JobError> {
        let file = self.get_run_directory(run_id)?.join(RECORD_FILE_NAME);
        let bytes = tokio::fs::read(&file).await.map_err(|_| JobError::RunUnknown)?;
        let mut record: RunRecord = serde_json::from_slice(&bytes).map_err(|_| JobError::RunUnknown)?;
        let saved_at =
            fs::metadata(file).and_then(|metadata| metadata.modified()).map_or_else(|_| now_ms(), to_unix_ms);
        record.state.termination.get_or_insert((EndReason::NodeLost, saved_at));
        Ok(record)
    }

    pub(crate) async fn read_file_chunk(
        &self,
        run_id: &Id,
        file: &Id,
        offset: u64,
    ) -> Result<String, JobError> {
        let path = self.get_run_directory(run_id)?.join(FILES_DIRECTORY_NAME).join(file.as_str());
        let read = async {
            let (mut file, mut chunk) = (tokio::fs::File::open(path).await?, Vec::new());
            file.seek(io::SeekFrom::Start(offset)).await?;
            file.take(FILE_CHUNK_BYTES).read_to_end(&mut chunk).await.map(|_| chunk)
        };
        read.await.map(|chunk| BASE64_STANDARD.encode(chunk)).map_err(|_| JobError::NoSuchFile)
    }

    pub(crate) async fn delete_run(&self, run_id: &Id) -> Result<(), JobError> {
        if let Ok(directory) = self.get_run_directory(run_id) {
            remove_directory(&directory).await
        } else {
            Ok(())
        }
    }

    pub(crate) async fn run_cleanup_loop(self: Arc<Self>) {
        loop {
            self.clean_up_if_due().await;
            tokio::time::sleep(CLEANUP_INTERVAL).await;
        }
    }

    /// Evicts records at most once a minute, because that reads the metadata of every file.
    pub(crate) async fn clean_up_if_due(&self) {
        let is_due = |last: SystemTime| last.elapsed().is_ok_and(|age| age > MAX_LIVE_RECORD_AGE);
        let (Some(root), true) =
            (self.get_root_directory(), lock(&self.last_cleanup_time).is_none_or(is_due))
        else {
            return;
        };
        *lock(&self.last_cleanup_time) = Some(SystemTime::now());
        let record_ttl = self.record_ttl;
        tokio::task::spawn_blocking(move || evict_records(&root, record_ttl, MAX_ARCHIVE_BYTES)).await.ok();
    }
}

fn evict_records(root: &Path, record_ttl: Duration, max_bytes: u64) {
    let get_age_and_path = |entry: fs::DirEntry| {
        Some((entry.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default(), entry.path()))
    };
    let mut directories: Vec<_> =
        root.read_dir().into_iter().flatten().flatten().filter_map(get_age_and_path).collect();
    directories.sort_unstable();
    let mut bytes = 0;
    for (age, directory) in directories {
        bytes += compute_directory_size(&directory);
        if age > record_ttl || (age > MAX_LIVE_RECORD_AGE && bytes > max_bytes) {
            fs::remove_dir_all(directory).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directory_size_includes_subdirectories_and_does_not_follow_symlinks() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("child")).unwrap();
        fs::write(root.path().join("child/file"), [0; 100]).unwrap();
        std::os::unix::fs::symlink("child", root.path().join("link")).unwrap();
        assert_eq!(compute_directory_size(root.path()), 100 + "child".len() as u64);
        assert_eq!(compute_directory_size(&root.path().join("missing")), 0);
    }

    #[test]
    fn records_are_evicted_by_ttl_then_oldest_first() {
        let root = tempfile::tempdir().unwrap();
        for minutes in [0, 10, 20, 90] {
            let directory = root.path().join(minutes.to_string());
            fs::create_dir(&directory).unwrap();
            fs::write(directory.join(RECORD_FILE_NAME), [0; 100]).unwrap();
            fs::File::open(directory)
                .unwrap()
                .set_modified(SystemTime::now() - Duration::from_mins(minutes))
                .unwrap();
        }
        for (max_bytes, expected_bytes) in [(1_000, 300), (250, 200), (0, 100)] {
            evict_records(root.path(), Duration::from_hours(1), max_bytes);
            assert_eq!(compute_directory_size(root.path()), expected_bytes);
        }
        assert!(root.path().join("0").exists());
    }
}
