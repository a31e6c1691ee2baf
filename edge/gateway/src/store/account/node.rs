//! Commands on the node that an account has registered.

use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::store::{Command, StoreError, database::Db};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredAccountNode {
    pub(crate) url: Url,
    pub(crate) sealed_secret: String,
}

pub(crate) fn read_account_node(db: &Db<'_>) -> Result<Option<StoredAccountNode>, StoreError> {
    db.query_row("SELECT url, sealed_secret FROM own_node", json!([]))
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FindAccountNode {}

impl Command for FindAccountNode {
    type Output = Option<StoredAccountNode>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        read_account_node(db)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SetAccountNode {
    pub(crate) node: Option<StoredAccountNode>,
}

impl Command for SetAccountNode {
    type Output = ();
    const ERASES_DATA: bool = true;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute("DELETE FROM own_node", json!([]))?;
        let Some(StoredAccountNode { url, sealed_secret }) = self.node else { return Ok(()) };
        db.execute("INSERT INTO own_node VALUES (?, ?)", json!([url, sealed_secret]))
    }
}

/// Does nothing if the stored secret no longer equals `old_ciphertext`.
#[derive(Serialize, Deserialize)]
pub(crate) struct ResealAccountNode {
    pub(crate) old_ciphertext: String,
    pub(crate) new_ciphertext: String,
}

impl Command for ResealAccountNode {
    type Output = ();

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        db.execute(
            "UPDATE own_node SET sealed_secret = ? WHERE sealed_secret = ?",
            json!([self.new_ciphertext, self.old_ciphertext]),
        )
    }
}
