//! Lists every command with its kind of database, and dispatches by command name.

use serde::Deserialize;
use serde_json::Value;

use super::{
    account::{api_keys, credentials, grants, jobs, node, overrides, runtimes, sealed, summary, usage},
    backup, browsing,
    command::{AccountCommand, AccountOrDirectoryCommand, Command, DirectoryCommand, RegisteredCommand},
    database::{Db, StoreError},
    directory::{accounts, oauth_clients},
    site_tools,
};

macro_rules! commands {
    ($($kind:ident: $($module:ident::{$($name:ident),*}),*;)*) => {
        $($($(
            impl RegisteredCommand for $module::$name {
                const NAME: &str = stringify!($name);
            }
            impl $kind for $module::$name {}
        )*)*)*

        #[cfg(test)]
        pub(super) const PERSISTENCE_FLAGS: &[bool] = &[$($($($module::$name::IS_PERSISTENT_LOCALLY,)*)*)*];

        pub(super) fn apply_command(name: &str, command: Value, db: &Db<'_>) -> Result<Value, StoreError> {
            match name {
                $($($(stringify!($name) => Ok(serde_json::to_value($module::$name::deserialize(command)?.apply(db)?)?),)*)*)*
                _ => Err(StoreError(format!("the command {name} is unknown"))),
            }
        }
    };
}

commands! {
    DirectoryCommand:
        accounts::{AddInvite, CheckEnrollmentGrant, ClearLoginAttempts, RecordLoginAttempt, DeleteAccount, DeleteInvite, EnrollAccount, FindAccount, ListAccountsAndInvites},
        backup::{ListAccounts},
        browsing::{ReleaseTaskSlot, AcquireTaskSlot},
        oauth_clients::{FindClient, MarkClientUsed, SaveClient};
    AccountCommand:
        backup::{HasUserData},
        browsing::{AddLoginRequest, DeleteSecret, FindLoginRequest, FindSiteSession, ListSecrets, SaveSiteSession, PauseTask, ResealSecret, SaveSecrets, TakePausedTask},
        credentials::{CheckCredential, CheckCredentialAndBeginCall},
        grants::{AddGrant, DeleteGrant, NarrowGrant, RedeemCode, RotateRefreshToken},
        jobs::{AddJob, ClaimJob, FindJob, ListPendingJobs, SaveJob},
        api_keys::{AddKey, DeleteKey},
        node::{FindAccountNode, ResealAccountNode, SetAccountNode},
        overrides::{CheckSession, EndSession, EraseAccountData, StartSession, UpdateOverrides},
        runtimes::{AddRuntime, BeginRun, DeleteRun, DeleteRuntime, FindRoute, FindRuns, FindRuntimes, UpdateRun},
        sealed::{CountSealedByKey},
        site_tools::{DeleteScope, FindAccountTools, ListScopes, SaveScope, SearchAccountTools, SetToolEnabled},
        summary::{GetAccountSummary},
        usage::{BeginCall, EndCall};
    AccountOrDirectoryCommand: backup::{BackUp, Restore, StageRestore},
        site_tools::{DeleteTool, FindTools, SaveTools, SearchTools};
}
