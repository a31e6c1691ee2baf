//! The identifier of an account and of its database.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Part of the account's database name, so it contains only letters and digits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct AccountId(String);

impl AccountId {
    const OWNER: &str = "owner";

    pub(crate) fn owner() -> Self {
        Self(Self::OWNER.to_owned())
    }

    /// The id of an unauthenticated caller, who can read published data.
    pub(crate) fn anonymous() -> Self {
        Self("0".repeat(16))
    }

    pub(crate) fn is_owner(&self) -> bool {
        self.0 == Self::OWNER
    }

    pub(crate) fn to_database_name(&self) -> String {
        format!("account-{self}")
    }

    pub(crate) fn from_database_name(name: &str) -> Option<Self> {
        name.strip_prefix("account-")?.to_owned().try_into().ok()
    }
}

impl TryFrom<String> for AccountId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let is_generated = id.len() == 16 && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        if is_generated || id == Self::OWNER { Ok(Self(id)) } else { Err("not an account id") }
    }
}

impl fmt::Display for AccountId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
