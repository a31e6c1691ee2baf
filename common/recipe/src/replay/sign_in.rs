//! What a sign-in changes about a tool's records.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::{RecipeError, ReplayHost, SiteSession, SiteToolCall, Tool};

/// How the browser that learned a tool had signed in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SignInContext {
    /// The page that required the sign-in. The tool's own page may require none.
    pub(crate) page: Url,
    /// A call whose records depend on the session, on a site that does not reject anonymous requests.
    pub(crate) probe: Option<SiteToolCall>,
}

pub(crate) type RecordsResult = Result<Vec<Value>, RecipeError>;

impl Tool {
    /// The page to open for the site to require a sign-in.
    pub fn get_sign_in_page(&self) -> &Url {
        self.sign_in_context.as_ref().map_or(self.get_start_url(), |context| &context.page)
    }

    /// The records of `call` with `session`, and then without a session.
    pub(crate) async fn replay_signed_in_and_anonymous(
        &self,
        host: &dyn ReplayHost,
        session: &mut SiteSession,
        call: &SiteToolCall,
    ) -> (RecordsResult, RecordsResult) {
        let signed_in = self.fetch_records(host, session, call).await.map(|record_page| record_page.records);
        (
            signed_in,
            self.fetch_records(host, &mut SiteSession::default(), call)
                .await
                .map(|record_page| record_page.records),
        )
    }

    fn get_session_probe(&self) -> Option<&SiteToolCall> {
        self.sign_in_context.as_ref()?.probe.as_ref()
    }

    /// Copies the sign-in state of `old` when a call of `old` has relearned this tool. This tool has the title and the
    /// example of `old`, and inputs other than the compared ones may have private records.
    pub(crate) fn inherit_sign_in(&mut self, old: &Self) {
        if !self.requires_sign_in && old.sign_in_context.is_some() {
            self.sign_in_context.clone_from(&old.sign_in_context);
        }
        self.requires_sign_in |= old.requires_sign_in;
    }

    /// Whether `session` may have expired on a site that then returns its public records instead of an error.
    pub async fn is_session_ignored(&self, host: &dyn ReplayHost, session: &mut SiteSession) -> bool {
        let Some(probe) = self.get_session_probe() else { return false };
        let (signed_in, anonymous) = self.replay_signed_in_and_anonymous(host, session, probe).await;
        signed_in.is_err() || signed_in == anonymous
    }

    /// Whether this newly learned tool may replace `stored`. A tool that was learned signed out never replaces one that
    /// signs in, since it may lack the private records.
    pub fn is_successor_of(&self, stored: &Self) -> bool {
        self.has_same_purpose(stored) && (!stored.requires_sign_in || self.is_learned_signed_in())
    }

    pub(crate) fn is_learned_signed_in(&self) -> bool {
        self.requires_sign_in || self.sign_in_context.is_some()
    }
}
