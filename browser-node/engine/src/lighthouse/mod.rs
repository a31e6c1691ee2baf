//! The Lighthouse installation that audits use.

pub(crate) mod install;

use std::path::{Path, PathBuf};

use self::install::{InstallError, has_pinned_lock_file, install_packages};

#[derive(Clone, Debug)]
pub struct Lighthouse {
    directory: PathBuf,
}

impl Lighthouse {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the symlink to the Node.js executable used by `install`, which may not be on a server's `PATH`.
    pub(crate) fn get_node_path(&self) -> PathBuf {
        self.directory.join("node")
    }

    /// Returns whether the installation is complete and has the pinned version.
    pub fn is_installed(&self) -> bool {
        self.get_node_path().exists() && has_pinned_lock_file(&self.directory)
    }

    pub fn install(&self) -> Result<(), InstallError> {
        install_packages(&self.directory, &self.get_node_path())
    }
}
