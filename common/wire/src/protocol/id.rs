//! The identifier type that the gateway and the nodes share.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name of a run, a profile, a page or a file. It is safe in a path, an address and a reply.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Id(String);

impl Id {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns `{prefix}_{number}`, such as `page_1`.
    pub fn with_number(prefix: &'static str, number: usize) -> Self {
        Self(format!("{prefix}_{number}"))
    }
}

impl FromStr for Id {
    type Err = &'static str;

    fn from_str(input: &str) -> Result<Self, Self::Err> {
        let has_valid_chars =
            input.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
        let id =
            (has_valid_chars && (1..=48).contains(&input.len())).then(|| Self(input.to_ascii_lowercase()));
        id.ok_or("an id is 1 to 48 letters, digits, _ or -")
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(input: String) -> Result<Self, Self::Error> {
        input.parse()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
