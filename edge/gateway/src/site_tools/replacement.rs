//! Decides whether a tool that was learned again may replace the stored one.

use std::time::Duration;

use porthole_recipe::{RecipeError, Regression, SiteSession, Tool};
use porthole_wire::JobError;

use crate::{
    context::{backends::Backends, caller::Caller, secrets::SecretStore},
    store::{
        StoreError,
        account::{jobs::JOB_LEASE_TTL_MS, node::FindAccountNode},
        site_tools::SiteToolEntry,
    },
};

/// Timeout for the replay of a stored tool in an index job, which must end within the job's lease.
pub(crate) const JOB_VERIFY_TIMEOUT_MS: u32 = 4_000;
/// Timeout for the replay of a stored tool during a tool call.
pub(crate) const CALL_VERIFY_TIMEOUT_MS: u32 = 15_000;
const _: () = assert!((JOB_VERIFY_TIMEOUT_MS as i64) < JOB_LEASE_TTL_MS);

/// Returns the regression of `new` against `stored`, or `None` if there is none or `stored` is obsolete.
/// `has_site_changed` is the browser's evidence that `stored` is obsolete.
pub(crate) async fn find_blocking_regression(
    caller: &Caller,
    stored: &SiteToolEntry,
    new: &Tool,
    has_site_changed: bool,
    timeout_ms: u32,
) -> Result<Option<Regression>, StoreError> {
    let Some(regression) = new.find_regression(&stored.tool) else { return Ok(None) };
    let is_obsolete = if !stored.tool.needs_browser() {
        let error = verify_replay(caller, stored, timeout_ms).await?.err();
        error.is_some_and(|error| stored.tool.is_obsolete(&error, new, has_site_changed))
    } else if regression == Regression::SignIn {
        // The browser signs in wherever the site requires it, except for a tool derived from a published one.
        stored.is_derived_from_public
    } else {
        has_site_changed
    };
    Ok((!is_obsolete).then_some(regression))
}

/// Replays `entry` as a call does: from the account's node if one is registered, and with the saved session.
pub(crate) async fn verify_replay(
    caller: &Caller,
    entry: &SiteToolEntry,
    timeout_ms: u32,
) -> Result<Result<(), RecipeError>, StoreError> {
    let account_node = caller
        .run_command(FindAccountNode {})
        .await?
        .map(|registration| caller.connect_account_node(registration));
    let (backends, mut session) =
        (Backends { account_node, ..caller.build_backends() }, SiteSession::default());
    if entry.tool.requires_sign_in && !entry.is_derived_from_public {
        let origin = entry.tool.get_start_url().origin().ascii_serialization();
        match SecretStore::new(caller)
            .load_site_session(&origin, &SecretStore::new(caller).find_secrets(&origin, None).await?)
            .await?
        {
            Some(saved) => session = saved,
            None => return Ok(Err(RecipeError::SignInRequired)),
        }
    }
    let timeout = Duration::from_millis(timeout_ms.into());
    let result = backends.clock.timeout(timeout, entry.tool.verify_replay(&backends, &mut session)).await;
    Ok(result.unwrap_or(Err(JobError::NoAnswer(timeout_ms).into())))
}
