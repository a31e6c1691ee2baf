//! Random values, and the hashes by which they are stored.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

use crate::{
    platform::random::{generate_bytes, generate_u64},
    store::AccountId,
};

/// Generates 256 random bits as URL-safe Base64.
pub(crate) fn generate_token() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(generate_bytes::<32>())
}

pub(crate) fn generate_id() -> String {
    format!("{:016x}", generate_u64())
}

pub(crate) fn generate_account_id() -> AccountId {
    generate_id().try_into().expect("16 hex digits are a valid account id")
}

/// SHA-256 as URL-safe Base64, which is also PKCE's S256. Suitable for random secrets, never for passwords.
pub(crate) fn hash_secret(secret: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(secret))
}

/// Generates a secret prefixed with `account`, which identifies the database to query.
pub(crate) fn generate_account_token(account: &AccountId) -> String {
    format!("{account}_{}", generate_token())
}

pub(crate) fn parse_account_id(secret: &str) -> Option<AccountId> {
    secret.split_once('_')?.0.to_owned().try_into().ok()
}

/// A run id contains its account id, because a run's connection URLs have no other credential.
pub(crate) fn parse_run_account_id(run_id: &porthole_wire::Id) -> Option<AccountId> {
    parse_account_id(run_id.as_str().strip_prefix("run_")?)
}
