//! Installs the pinned Lighthouse version in a dedicated directory.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

const PACKAGE_JSON: &str = include_str!("../../scripts/audit/package.json");
const PACKAGE_LOCK_JSON: &str = include_str!("../../scripts/audit/package-lock.json");
const MIN_NODE_VERSION: u32 = 26;

/// Each message is for the operator.
#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error(
        "Node.js {MIN_NODE_VERSION} or later is needed for audits. Install it from https://nodejs.org, then run `porthole setup` again."
    )]
    NodeNotFound,
    #[error("PORTHOLE_DATA_DIR: cannot write {}: {cause}", directory.display())]
    WriteFailed { directory: PathBuf, cause: io::Error },
    #[error("npm could not install Lighthouse. Its own message is above.")]
    NpmFailed,
    #[error("npm could not be run ({0}). It comes with Node.js.")]
    NpmSpawnFailed(io::Error),
}

/// Returns whether the lock file in `directory` equals `PACKAGE_LOCK_JSON`.
pub(super) fn has_pinned_lock_file(directory: &Path) -> bool {
    fs::read_to_string(directory.join("package-lock.json")).is_ok_and(|lock| lock == PACKAGE_LOCK_JSON)
}

/// Runs `npm ci` in `directory`, then creates `node_symlink`, which marks the installation as complete.
pub(super) fn install_packages(directory: &Path, node_symlink: &Path) -> Result<(), InstallError> {
    let node_path = find_supported_node().ok_or(InstallError::NodeNotFound)?;
    let build_write_error = |cause| InstallError::WriteFailed { directory: directory.to_owned(), cause };
    fs::create_dir_all(directory).map_err(build_write_error)?;
    fs::remove_file(node_symlink).ok();
    for (name, content) in [("package.json", PACKAGE_JSON), ("package-lock.json", PACKAGE_LOCK_JSON)] {
        fs::write(directory.join(name), content).map_err(build_write_error)?;
    }
    let mut npm = Command::new("npm");
    npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"])
        .current_dir(directory);
    if !npm.stdout(io::stderr()).status().map_err(InstallError::NpmSpawnFailed)?.success() {
        return Err(InstallError::NpmFailed);
    }
    std::os::unix::fs::symlink(node_path, node_symlink).map_err(build_write_error)
}

/// Returns `process.execPath` of a Node.js of at least `MIN_NODE_VERSION`, because the `node` on `PATH` may be a
/// version manager's shim.
fn find_supported_node() -> Option<PathBuf> {
    let output = Command::new("node")
        .args(["--print", "process.versions.node + ' ' + process.execPath"])
        .output()
        .ok()?;
    let (version, path) = str::from_utf8(&output.stdout).ok()?.trim().split_once(' ')?;
    (version.split('.').next()?.parse::<u32>().ok()? >= MIN_NODE_VERSION).then(|| path.into())
}
