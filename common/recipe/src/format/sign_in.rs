//! The stored record of how a tool was learned signed in.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::SiteToolCall;

/// How the browser that learned a tool had signed in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SignInContext {
    /// The page that required the sign-in. The tool's own page may require none.
    pub(crate) page: Url,
    /// A call whose records depend on the session, on a site that does not reject anonymous requests.
    pub(crate) probe: Option<SiteToolCall>,
}
