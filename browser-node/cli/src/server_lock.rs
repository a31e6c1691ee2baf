//! The lock that keeps a second `porthole serve` out of a data directory.

use std::{
    fs::{File, TryLockError},
    path::Path,
};

use anyhow::{Context, bail};

const LOCK_FILE: &str = "serve.lock";

/// Locks `database_directory` until the returned file is closed or the process exits.
///
/// The lock is exclusive with `has_embedded_node`: the store identifies an embedded node only as "this process", so
/// another server would record its live runs as lost. Servers that use only remote nodes share the lock.
pub(crate) fn acquire_server_lock(
    database_directory: &Path,
    has_embedded_node: bool,
) -> anyhow::Result<File> {
    let path = database_directory.join(LOCK_FILE);
    let describe_error = || format!("PORTHOLE_DATA_DIR: cannot lock {}", path.display());
    let file =
        File::options().read(true).append(true).create(true).open(&path).with_context(describe_error)?;
    match if has_embedded_node { file.try_lock() } else { file.try_lock_shared() } {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!(
            "PORTHOLE_DATA_DIR: another `porthole serve` is using {}. Stop it, or pass another --data-dir.",
            database_directory.display()
        ),
        Err(TryLockError::Error(error)) => Err(error).with_context(describe_error),
    }
}
