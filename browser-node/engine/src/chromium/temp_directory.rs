//! The temporary directory that holds one launch's profile and temporary files.

use std::{fs, fs::File, io, path::Path, time::Duration};

use tempfile::TempDir;

const DIRECTORY_PREFIX: &str = "porthole-browser-";
const LOCK_FILE_NAME: &str = "owner.lock";

/// Each launch creates one, so a stale profile lock cannot block a launch.
pub(crate) struct ScratchDirectory {
    directory: TempDir,
    /// The OS releases this lock when the process exits, which marks the directory as stale.
    _lock: File,
}

impl ScratchDirectory {
    pub(crate) fn create() -> io::Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        remove_stale_directories();
        let directory = tempfile::Builder::new()
            .prefix(DIRECTORY_PREFIX)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()?;
        // The file is locked before it is renamed to `LOCK_FILE_NAME`, so another node never finds it unlocked.
        let lock = tempfile::NamedTempFile::new_in(&directory)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(directory.path().join(LOCK_FILE_NAME))?, directory })
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Whether `path` is inside the scratch directory of any launch, past or present.
    pub(crate) fn is_scratch_path(path: &Path) -> bool {
        path.iter().any(|component| component.as_encoded_bytes().starts_with(DIRECTORY_PREFIX.as_bytes()))
    }

    /// Retries the removal, because killed processes can keep writing briefly.
    pub(crate) async fn remove(self) {
        for _ in 0..20 {
            if fs::remove_dir_all(self.path()).is_ok() {
                return;
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }
}

fn remove_stale_directories() {
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let has_prefix = entry.file_name().as_encoded_bytes().starts_with(DIRECTORY_PREFIX.as_bytes());
        if has_prefix
            && File::open(entry.path().join(LOCK_FILE_NAME)).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}
