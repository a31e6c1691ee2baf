//! A bearer credential.

use std::{fmt, str::FromStr};

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// A credential that never appears in `Debug` output and is compared in constant time.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    /// A shorter secret could be brute-forced by anyone who can reach the port.
    const MIN_STRONG_CHARS: usize = 16;

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Returns an error message if the secret is shorter than `MIN_STRONG_CHARS`, and so must not protect a
    /// network-facing port.
    pub fn find_strength_error(&self) -> Option<String> {
        (self.0.len() < Self::MIN_STRONG_CHARS).then(|| {
            format!("must have at least {} characters to serve beyond this machine", Self::MIN_STRONG_CHARS)
        })
    }

    pub fn matches(&self, candidate: &str) -> bool {
        // Comparing digests hides the length too.
        Sha256::digest(candidate).ct_eq(&Sha256::digest(&self.0)).into()
    }

    /// Whether the value of an `Authorization` header carries this credential.
    pub fn matches_bearer_header(&self, authorization: &[u8]) -> bool {
        parse_authorization("bearer", authorization).is_some_and(|candidate| self.matches(candidate))
    }
}

/// Returns the credential in the `Authorization` header value `authorization`, if its scheme is `scheme`.
pub fn parse_authorization<'a>(scheme: &str, authorization: &'a [u8]) -> Option<&'a str> {
    let (actual_scheme, credential) = str::from_utf8(authorization).ok()?.trim().split_once(' ')?;
    actual_scheme.eq_ignore_ascii_case(scheme).then(|| credential.trim())
}

impl FromStr for Secret {
    type Err = &'static str;

    fn from_str(input: &str) -> Result<Self, Self::Err> {
        if !input.is_empty() && input.bytes().all(|byte| byte.is_ascii_graphic()) {
            Ok(Self(input.to_owned()))
        } else {
            Err("must be printable ASCII without spaces")
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_token_under_the_bearer_scheme_matches() {
        let secret: Secret = "s3cret".parse().unwrap();
        for header in ["Bearer s3cret", "bearer  s3cret "] {
            assert!(secret.matches_bearer_header(header.as_bytes()), "{header}");
        }
        for header in
            ["", "Bearer ", "s3cret", "Basic  s3cret", "Bearer s3cre", "Bearer s3crets", "Bearer S3CRET"]
        {
            assert!(!secret.matches_bearer_header(header.as_bytes()), "{header}");
        }
    }
}
