//! The trait that defines a built-in tool.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::error::ToolError;
use crate::context::call::ToolContext;

/// Declares an arguments struct with a required id field `$id`, followed by `$fields`.
macro_rules! arguments_with {
    ($id:ident: $doc:literal, $name:ident { $($fields:tt)* }) => {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        #[schemars(deny_unknown_fields)]
        pub(crate) struct $name {
            #[doc = $doc]
            $id: porthole_wire::Id,
            $($fields)*
        }
    };
}
pub(super) use arguments_with;

/// All variants except `ReadsWeb` and `ReadsRegistry` require the `act` permission, since a runtime may be signed in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ToolEffect {
    ReadsWeb,
    ReadsRegistry,
    ReadsRuntime,
    ChangesRuntime,
    /// Frees a runtime's resources, so the call is not counted and no limit blocks it.
    ReleasesResources,
    /// May modify data on a site.
    ActsOnSite,
    /// May modify data on a site if `allows_authorize` is set.
    ActsIfAllowed,
}

/// A server feature that must be enabled for a tool to be available.
pub(super) enum RequiredFeature {
    Model,
    Authorization,
}

/// Implemented by a tool's arguments struct, whose doc comments become the argument descriptions that clients see.
pub(super) trait ToolDefinition: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const CLI_COMMAND: &str = Self::NAME;
    const TITLE: &str;
    const DESCRIPTION: &str;
    const EFFECT: ToolEffect = ToolEffect::ReadsWeb;
    const REQUIRED_FEATURES: &[RequiredFeature] = &[];
    /// Whether a call counts against the quota. False if the run or job that it starts is counted instead.
    const IS_COUNTED: bool = !matches!(Self::EFFECT, ToolEffect::ReleasesResources);

    /// Returns how many calls to reserve under the quota for the validated `arguments`.
    fn count_calls(_arguments: &serde_json::Value) -> u32 {
        1
    }

    /// Returns the text of the reply. `context` has slots for its structured content and its image.
    fn run(self, context: ToolContext) -> impl Future<Output = Result<String, ToolError>> + Send;
}
