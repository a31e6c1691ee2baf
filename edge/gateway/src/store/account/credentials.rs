//! Commands that verify a bearer credential.

use serde::{Deserialize, Serialize};

use super::{
    api_keys, grants,
    usage::{BeginCall, QuotaDecision},
};
use crate::store::{Command, StoreError, database::Db};

/// Records the credential's use and returns its scope. Returns `None` if the credential is not valid.
#[derive(Serialize, Deserialize)]
pub(crate) enum CheckCredential {
    Key {
        hash: String,
    },
    /// `scope` is that of the access token.
    Grant {
        id: String,
        scope: String,
    },
}

impl Command for CheckCredential {
    type Output = Option<String>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        match self {
            Self::Key { hash } => api_keys::check_key(db, &hash),
            Self::Grant { id, scope } => Ok(grants::check_grant(db, &id)?.then_some(scope)),
        }
    }
}

/// Applies `credential` and, if that is valid, `call`, in one round trip.
#[derive(Serialize, Deserialize)]
pub(crate) struct CheckCredentialAndBeginCall {
    pub(crate) credential: CheckCredential,
    pub(crate) call: BeginCall,
}

impl Command for CheckCredentialAndBeginCall {
    type Output = Option<(String, QuotaDecision)>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        self.credential.apply(db)?.map(|scope| Ok((scope, self.call.apply(db)?))).transpose()
    }
}
