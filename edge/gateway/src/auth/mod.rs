//! Credential primitives: keys, passwords, random secrets and permissions.

pub(crate) mod cache;
mod keyring;
pub(crate) mod password;
pub(crate) mod random;

use std::fmt;

pub use self::keyring::Keyring;
pub(crate) use self::keyring::{TokenPurpose, verify_jwt};
use crate::store::{AccountId, account::grants::READ_ONLY_SCOPE};

/// An OAuth scope. Every credential has `Read`; tools that act on sites require `Act`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Permission {
    Read,
    Act,
}

impl Permission {
    /// Parses the space-separated `scopes`, ignoring unknown ones, which some clients request.
    pub(crate) fn parse(scopes: &str) -> Option<Self> {
        let has_scope = |name| scopes.split(' ').any(|scope| scope == name);
        has_scope("act").then_some(Self::Act).or(has_scope("read").then_some(Self::Read))
    }

    pub(crate) fn parse_or_read(scopes: &str) -> Self {
        Self::parse(scopes).unwrap_or(Self::Read)
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Act { "read act" } else { READ_ONLY_SCOPE })
    }
}

#[derive(Clone)]
pub(crate) struct Principal {
    pub(crate) account: AccountId,
    pub(crate) scope: Permission,
}
