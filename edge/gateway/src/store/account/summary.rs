//! The command that reads an account's data for the dashboard.

use serde::{Deserialize, Serialize};

use super::{api_keys, grants, node, overrides::AccountOverrides, usage};
use crate::store::{Command, StoreError, database::Db};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct AccountSummary {
    #[serde(rename = "standing")]
    pub(crate) overrides: AccountOverrides,
    pub(crate) keys: Vec<api_keys::ApiKey>,
    pub(crate) grants: Vec<grants::Grant>,
    pub(crate) usage: Vec<usage::DailyUsage>,
    #[serde(rename = "own_node")]
    pub(crate) account_node: Option<node::StoredAccountNode>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GetAccountSummary {}

impl Command for GetAccountSummary {
    type Output = AccountSummary;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        Ok(AccountSummary {
            overrides: AccountOverrides::read(db)?,
            keys: api_keys::list_keys(db)?,
            grants: grants::list_grants(db)?,
            usage: usage::list_usage(db)?,
            account_node: node::read_account_node(db)?,
        })
    }
}
