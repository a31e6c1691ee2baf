//! Finds stored secrets that were sealed under a master key which the server does not have.

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use crate::{
    context::state::AppState,
    store::{AccountId, StoreError, account::sealed::CountSealedByKey},
};

/// Each account is one subrequest on a Worker, and one open database in the binary.
const ACCOUNT_PAGE_SIZE: usize = 50;

#[derive(Default, Serialize, Deserialize)]
pub struct KeyCheck {
    pub sealed_count: u64,
    /// The number of sealed secrets that no key in `PORTHOLE_MASTER_KEY` can unseal.
    pub unreadable_count: u64,
}

impl KeyCheck {
    #[expect(clippy::needless_pass_by_value, reason = "every paged result merges with this signature")]
    pub fn append_page(&mut self, page: Self) {
        self.sealed_count += page.sealed_count;
        self.unreadable_count += page.unreadable_count;
    }

    /// The message for the operator, if any secret is unreadable.
    pub fn describe_mismatch(&self) -> Option<String> {
        let Self { sealed_count, unreadable_count } = self;
        (*unreadable_count > 0).then(|| {
            format!(
                "{unreadable_count} of {sealed_count} stored secrets were sealed under another master key, and cannot be \
                used. Add that key to the server's PORTHOLE_MASTER_KEY as `current,previous`, or enter them again on the dashboard."
            )
        })
    }
}

/// Checks the accounts that follow `after`, and returns the value of `after` for the next page.
pub(super) async fn check_master_key_page(
    state: &AppState,
    after: Option<AccountId>,
) -> Result<(KeyCheck, Option<AccountId>), StoreError> {
    let (accounts, next_cursor) = state.list_account_page(after, ACCOUNT_PAGE_SIZE).await?;
    let counts = try_join_all(
        accounts.iter().map(|account| state.stores.run_on_account(account, CountSealedByKey {})),
    );
    let mut check = KeyCheck::default();
    for (key_id, sealed_count) in counts.await?.into_iter().flatten() {
        let unreadable_count = if state.settings.keyring.has_key(&key_id) { 0 } else { sealed_count };
        check.append_page(KeyCheck { sealed_count, unreadable_count });
    }
    Ok((check, next_cursor))
}

/// Checks every account.
pub async fn check_master_key(state: &AppState) -> Result<KeyCheck, StoreError> {
    let (mut check, mut cursor) = check_master_key_page(state, None).await?;
    while cursor.is_some() {
        let (page, next_cursor) = check_master_key_page(state, cursor).await?;
        check.append_page(page);
        cursor = next_cursor;
    }
    Ok(check)
}
