//! Passwords, hashed with Argon2id at its recommended cost: 19 MiB and two passes.

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};

pub(crate) const PASSWORD_LENGTH_RANGE: std::ops::RangeInclusive<usize> = 10..=200;

/// The messages are shown to the user.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PasswordError {
    #[error("A password has {} to {} characters.", PASSWORD_LENGTH_RANGE.start(), PASSWORD_LENGTH_RANGE.end())]
    InvalidLength,
    #[error("The password could not be hashed. Try again.")]
    HashFailed,
}

pub(crate) fn hash_password(password: &str) -> Result<String, PasswordError> {
    if !PASSWORD_LENGTH_RANGE.contains(&password.chars().count()) {
        return Err(PasswordError::InvalidLength);
    }
    let hashed = Argon2::default().hash_password(password.as_bytes());
    hashed.map(|hashed| hashed.to_string()).map_err(|_| PasswordError::HashFailed)
}

/// Takes the same time when `stored_hash` is `None`, so that timing does not reveal which accounts exist.
pub(crate) fn verify_password(password: &str, stored_hash: Option<&str>) -> bool {
    let Some(stored_hash) = stored_hash.and_then(|stored_hash| PasswordHash::new(stored_hash).ok()) else {
        drop(hash_password("in place of a password"));
        return false;
    };
    Argon2::default().verify_password(password.as_bytes(), &stored_hash).is_ok()
}
