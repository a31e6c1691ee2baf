//! Whether a tool that was learned signed in gives the same records to an anonymous visitor.

use std::collections::BTreeMap;

use super::learner::{Learner, Observations};
use crate::{
    SiteSession, SiteToolCall, Tool,
    replay::{sign_in::SignInContext, static_page},
};

const MAX_COMPARED_INPUTS: usize = 6;
const MAX_COMPARED_URLS: usize = 20;

impl Learner<'_> {
    /// Records how the browser signed in, and clears `tool.signs_in` if no compared result depends on the session.
    pub(super) async fn classify_access(&mut self, tool: &mut Tool, observations: &Observations) {
        let Some(mut session) = self.browser.get_session() else { return };
        let page = self.sign_in_page.clone().unwrap_or_else(|| tool.get_start_url().clone());
        let mut probe = None;
        if let Some(replay) = tool.get_replay() {
            let hits = observations.hits.iter().take(MAX_COMPARED_INPUTS);
            let numbered_paging = replay.paging.iter().filter(|paging| paging.cursor.is_none());
            let second_page = numbered_paging
                .map(|paging| SiteToolCall { values: paging.example.clone(), page: Some("2".to_owned()) });
            let calls: Vec<_> = hits
                .map(|(trial, _)| SiteToolCall::for_first_page(&trial.values))
                .chain(second_page)
                .collect();
            tool.requires_sign_in = false;
            for call in calls {
                let (signed_in, anonymous) =
                    tool.replay_signed_in_and_anonymous(self.host, &mut session, &call).await;
                if signed_in.is_err() || signed_in != anonymous {
                    tool.requires_sign_in = true;
                    probe = (!anonymous.is_err_and(|error| error.rejects_session())).then_some(call);
                    break;
                }
            }
        } else {
            tool.requires_sign_in = !self.has_only_public_responses(observations).await;
        }
        tool.sign_in_context = Some(SignInContext { page, probe }.into());
    }

    /// Whether each request that the browser recorded is a GET that gets the same body without a session.
    async fn has_only_public_responses(&mut self, observations: &Observations) -> bool {
        let exchanges: Vec<_> =
            observations.hits.iter().flat_map(|(trial, _)| &trial.trace.exchanges).collect();
        let bodies: BTreeMap<_, _> =
            exchanges.iter().map(|exchange| (&exchange.url, &exchange.response.body)).collect();
        if !(1..=MAX_COMPARED_URLS).contains(&bodies.len())
            || exchanges.iter().any(|exchange| exchange.method != "GET")
        {
            return false;
        }
        for (url, body) in bodies {
            let Ok(request) = static_page::build_get_request(url) else { return false };
            if !SiteSession::default()
                .fetch(self.host, request)
                .await
                .is_ok_and(|response| response.body == *body)
            {
                return false;
            }
        }
        true
    }
}
