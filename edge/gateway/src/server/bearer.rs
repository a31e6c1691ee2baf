//! Resolves a bearer credential to a `Principal`.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    auth::{Permission, Principal, TokenPurpose, random},
    context::state::{AppState, Origin},
    store::{AccountId, StoreError, account::credentials::CheckCredential},
};

pub(crate) const API_KEY_PREFIX: &str = "pk_";

#[derive(Serialize, Deserialize)]
pub(crate) struct AccessClaims {
    pub(crate) iss: String,
    pub(crate) aud: String,
    pub(crate) sub: AccountId,
    pub(crate) client_id: String,
    pub(crate) scope: String,
    pub(crate) grant: String,
    pub(crate) jti: String,
}

pub(crate) async fn authenticate_bearer(
    state: &AppState,
    origin: &Origin,
    credential: &str,
) -> Result<Option<Principal>, StoreError> {
    let run_check = |account, command| async move { state.stores.run_on_account(&account, command).await };
    authenticate_bearer_with(state, origin, credential, run_check).await
}

/// `run_check` applies a `CheckCredential` to an account's database. It is called only if `credential` is not cached.
pub(crate) async fn authenticate_bearer_with<F: Future<Output = Result<Option<String>, StoreError>>>(
    state: &AppState,
    origin: &Origin,
    credential: &str,
    run_check: impl FnOnce(AccountId, CheckCredential) -> F,
) -> Result<Option<Principal>, StoreError> {
    if state.settings.token.matches(credential) {
        return Ok(Some(Principal { account: AccountId::owner(), scope: Permission::Act }));
    }
    let hash = Sha256::new()
        .chain_update(origin.as_str())
        .chain_update(" ")
        .chain_update(credential)
        .finalize()
        .into();
    let verify = async {
        let Some((account, command, expires_at)) = parse_credential(state, origin, credential) else {
            return Ok(None);
        };
        let scope = run_check(account.clone(), command).await?;
        Ok(scope.map(|scope| (Principal { account, scope: Permission::parse_or_read(&scope) }, expires_at)))
    };
    state.credential_cache.get_or_fetch(hash, state.now_ms(), verify).await
}

/// Returns the credential's account, the command that verifies it, and its expiry time.
fn parse_credential(
    state: &AppState,
    origin: &Origin,
    credential: &str,
) -> Option<(AccountId, CheckCredential, i64)> {
    if let Some(account) = credential.strip_prefix(API_KEY_PREFIX).and_then(random::parse_account_id) {
        return Some((account, CheckCredential::Key { hash: random::hash_secret(credential) }, i64::MAX));
    }
    let (claims, expires_at) =
        state.settings.keyring.verify::<AccessClaims>(TokenPurpose::Access, credential, state.now_ms())?;
    (claims.iss == origin.as_str() && claims.aud == origin.to_audience()).then_some((
        claims.sub,
        CheckCredential::Grant { id: claims.grant, scope: claims.scope },
        expires_at,
    ))
}
