//! The values in an account's database that are unusable without their master key.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::store::{Command, StoreError, database::Db};

/// Returns each key id with its number of values. Site sessions are excluded, because a new sign-in replaces them
/// automatically.
#[derive(Serialize, Deserialize)]
pub(crate) struct CountSealedByKey {}

impl Command for CountSealedByKey {
    type Output = Vec<(String, u64)>;

    fn apply(self, db: &Db<'_>) -> Result<Self::Output, StoreError> {
        let query = "SELECT substr(sealed, 1, instr(sealed, '.') - 1), count(*) \
            FROM (SELECT sealed FROM secrets UNION ALL SELECT sealed_secret FROM own_node) GROUP BY 1";
        db.query_rows(query, json!([]))
    }
}
