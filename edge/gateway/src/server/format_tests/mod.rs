//! Pins stored documents, tokens and error codes. A private type is pinned in its own module's `format_tests`.

#[cfg(feature = "sqlite")]
mod rest;
#[cfg(feature = "sqlite")]
pub(crate) mod server;

#[path = "../../../../../common/wire/tests/golden/mod.rs"]
pub(crate) mod golden;

use std::time::Duration;

use futures::{FutureExt, future::BoxFuture};
use porthole_wire::{JobError, settings::SettingsReader};
use serde_json::{Map, json};

use self::golden::{assert_format, assert_golden, assert_round_trip, read_golden};
use super::{admin, error::get_http_status};
use crate::{
    auth::{Keyring, TokenPurpose},
    context::error::Error,
    host::Clock,
    nodes::account_registry::AccountNodeRegistry,
    store,
};

const MASTER_KEY: &str = "0123456789abcdef0123456789abcdef";

/// The time is always 0, but `sleep` does elapse.
pub(crate) struct FixedClock;

impl Clock for FixedClock {
    fn now_ms(&self) -> i64 {
        0
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        tokio::time::sleep(duration).boxed()
    }
}

fn get_setting(name: &str) -> Option<String> {
    matches!(name, "PORTHOLE_TOKEN" | "PORTHOLE_MASTER_KEY").then(|| MASTER_KEY.to_owned())
}

fn create_keyring() -> Keyring {
    Keyring::read(&mut SettingsReader::new(&get_setting)).unwrap()
}

#[test]
fn stored_documents_keep_their_format() {
    assert_format::<crate::browse::BrowseTask>("paused_task");
    assert_format::<crate::store::account::jobs::StoredJobKind>("job_kind");
    assert_format::<crate::store::account::runtimes::BrowserRun>("browser_run");
    assert_format::<crate::store::account::runtimes::Runtime>("runtime");
    assert_format::<crate::store::site_tools::SiteScope>("site_scope");
    assert_round_trip::<crate::store::site_tools::SiteToolEntry>("site_tool");
}

#[test]
fn stored_runtime_names_and_id_prefixes_are_stable() {
    assert_eq!(
        [
            crate::store::account::runtimes::BROWSE_RUNTIME_NAME,
            crate::store::account::runtimes::LEARN_RUNTIME_NAME
        ],
        ["browse", "learn"]
    );
    assert_eq!(
        [crate::site_tools::runs::RUN_ID_PREFIX, crate::server::bearer::API_KEY_PREFIX],
        ["lrun", "pk_"]
    );
}

#[test]
fn admin_messages_keep_their_format() {
    assert_format::<crate::store::backup::DatabaseDump>("database_dump");
    assert_format::<crate::store::backup::BackupCursor>("backup_cursor");
    assert_format::<admin::Inventory>("inventory");
    assert_format::<admin::Page<u8>>("admin_page");
    assert_format::<super::key_check::KeyCheck>("key_check");
    assert_round_trip::<admin::NodeCheck>("node_check");
}

#[test]
fn token_claims_keep_their_format() {
    assert_format::<crate::server::bearer::AccessClaims>("access_claims");
    assert_format::<crate::store::directory::accounts::EnrollmentGrant>("enrollment_grant");
}

#[test]
fn derived_tokens_are_stable() {
    let keyring = create_keyring();
    let sign_token = |purpose| keyring.sign(purpose, &json!({}), 1_000);
    let subject = crate::runtimes::urls::format_token_subject(&"run_1".parse().unwrap(), "cdp");
    let actual = json!({
        "access": sign_token(TokenPurpose::Access),
        "refresh": sign_token(TokenPurpose::Refresh),
        "link": sign_token(TokenPurpose::EnrollmentLink),
        "visit": sign_token(TokenPurpose::OpenIdState),
        "admin": sign_token(TokenPurpose::Admin),
        "claim_link": keyring.build_claim_link("https://example.com", 0),
        "url_token": keyring.derive_url_token(&subject),
    });
    assert_golden("tokens", &actual);
}

#[test]
fn a_previously_sealed_node_secret_unseals() {
    let node = crate::store::account::node::StoredAccountNode {
        url: "https://example.com".parse().unwrap(),
        sealed_secret: "85ff4fea.AAECAwQFBgcICQoLDA0ODxAREhMUFRYXKK52wBQl9HVqeuS5wAS6jRgmWRJ7YKI3yyhc"
            .to_owned(),
    };
    let (secret, _) =
        AccountNodeRegistry::new(create_keyring()).unseal_secret(&store::AccountId::owner(), &node).unwrap();
    assert_eq!(secret.expose(), "node-secret");
}

#[test]
fn node_failures_keep_their_code_and_status() {
    let statuses = read_golden::<Vec<JobError>>("../../../../common/wire/tests/golden/failure")
        .into_iter()
        .map(|failure| {
            let error = Error::from(failure);
            (error.get_code().to_owned(), get_http_status(&error).as_u16().into())
        });
    assert_golden("failure_statuses", &statuses.collect::<Map<_, _>>());
}

#[test]
fn gateway_errors_keep_their_code_and_status() {
    for (error, expected) in [
        (Error::InvalidRequest(String::new()), (400, "invalid_request")),
        (Error::LimitReached(String::new()), (429, "limit_reached")),
        (Error::QuotaExceeded(String::new()), (402, "quota_exceeded")),
        (Error::UnknownArgument(String::new(), Vec::new()), (422, "unknown_argument")),
        (Error::NoSuchRuntime, (404, "no_such_runtime")),
        (Error::NoSuchRun, (404, "no_such_run")),
        (Error::NotRunning, (409, "not_running")),
        (Error::StartInProgress, (409, "starting")),
        (Error::ProfileNodeUnavailable, (409, "profile_elsewhere")),
        (Error::ProfileEraseFailed(JobError::Busy), (502, "profile_remains")),
        (Error::InvalidInput(String::new()), (422, "invalid_input")),
        (Error::NoSuchJob, (404, "no_such_job")),
        (Error::NoSuchScope, (404, "no_such_scope")),
        (Error::NoSuchSite(String::new()), (404, "no_such_site")),
        (Error::NoSuchSiteTool(String::new()), (404, "no_capability")),
        (Error::OutOfScope(Vec::new()), (403, "not_in_scope")),
        (Error::NotPublishable(""), (422, "not_publishable")),
        (Error::IdempotencyConflict, (409, "idempotency_conflict")),
        (Error::StaleRevision(""), (409, "stale_revision")),
        (Error::Store, (503, "storage_failed")),
    ] {
        assert_eq!((get_http_status(&error).as_u16(), error.get_code()), expected);
    }
}
