//! The traits that every command implements.

use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::database::{Db, StoreError};

pub(crate) trait Command: Serialize + DeserializeOwned {
    /// Its default value is the result for an account that does not exist.
    type Output: Serialize + DeserializeOwned + Default;
    /// Only these commands create an account's database, so a nonexistent id uses no storage.
    const CREATES_DATABASE: bool = false;
    /// If true, deleted data must not remain in the journal or in a transfer's tables, so the command cancels any
    /// transfer.
    const ERASES_DATA: bool = false;
    /// Whether `porthole mcp` and `porthole index` apply it to the data directory instead of their in-memory database.
    const IS_PERSISTENT_LOCALLY: bool = false;
    const TIMEOUT: Duration = Duration::from_secs(10);

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError>;
}

/// The result of saving a row under a name that a user chose.
#[derive(Default, Serialize, Deserialize)]
pub(crate) enum SaveOutcome {
    Saved,
    /// The name is in use, and the command's `allow_replace` is false.
    NameConflict,
    /// A limit is reached, or a precondition of the command does not hold.
    #[default]
    Rejected,
}

pub(crate) trait RegisteredCommand: Command {
    const NAME: &str;
}

pub(crate) trait DirectoryCommand: RegisteredCommand {}

pub(crate) trait AccountCommand: RegisteredCommand {}

pub(crate) trait AccountOrDirectoryCommand: RegisteredCommand {}
