//! Learns a site's tools in a gated run.

use std::{sync::Arc, time::Duration};

use axum::http;
use futures::{FutureExt, future::BoxFuture};
use porthole_recipe::{
    RecipeError, ReplayHost, SiteResponse,
    learn::{LearningRequest, LearningResult},
};
use porthole_wire::{EndReason, JobError, SiteSecret, limits};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::{approval::ApprovalGate, browse::ProcedureRunner, run::LiveRun};
use crate::{
    job::Deadline,
    net::{egress::EgressPolicy, http_client::OutboundClient},
};

const REQUEST_TIMEOUT_MS: u32 = 15_000;
/// Time reserved for saving the result before the run reaches its time limit.
const RESULT_SAVE_MARGIN: Duration = Duration::from_secs(10);

/// Sends HTTP requests without a browser, under the run's egress policy.
struct HttpReplayHost {
    client: OutboundClient,
    egress_policy: EgressPolicy,
    expires_at: Instant,
}

impl ReplayHost for HttpReplayHost {
    fn send(&self, request: http::Request<String>) -> BoxFuture<'_, Result<SiteResponse, RecipeError>> {
        let send = async move {
            let url = Url::parse(&request.uri().to_string()).or(Err(JobError::RefusedScheme))?;
            let response = self
                .client
                .clone()
                .send_to_site(&url, request.map(Into::into), |target| self.egress_policy.check_host(target))
                .await?;
            SiteResponse::read(url, response).await
        };
        let request_deadline = Deadline::from_timeout_ms(REQUEST_TIMEOUT_MS).expires_at;
        let timeout_error = if request_deadline < self.expires_at {
            JobError::NoAnswer(REQUEST_TIMEOUT_MS).into()
        } else {
            RecipeError::LearningTimeout
        };
        timeout_at(request_deadline.min(self.expires_at), send)
            .map(|result| result.unwrap_or(Err(timeout_error)))
            .boxed()
    }

    fn now_ms(&self) -> i64 {
        super::record::archive::now_ms()
    }

    fn random_u64(&self) -> u64 {
        getrandom::u64().unwrap_or_default()
    }
}

impl LiveRun {
    pub(super) async fn handle_learn_step(
        self: Arc<Self>,
        request: Value,
        secrets: Vec<SiteSecret>,
        is_detached: bool,
        deadline: Deadline,
    ) -> Result<Value, JobError> {
        let request = serde_json::from_value(request).or(Err(JobError::NodeProtocol))?;
        // Learning repeatedly clears the browser's cookies, so it must not run in a profile.
        if self.profile.is_some() || self.browse_executor.is_none() {
            return Err(JobError::WrongKindOfRun);
        } else if !is_detached {
            return Ok(json!(self.run_learning(request, secrets, deadline.get_wait_deadline()).await));
        }
        let expires_at = self.context.journal.started_at
            + Duration::from_secs(self.options.max_duration_seconds.min(limits::MAX_RUN_SECONDS).into());
        tokio::spawn(async move {
            let _activity_guard = self.context.mark_active();
            if let Some(result) = self
                .context
                .shutdown_token
                .run_until_cancelled(self.run_learning(request, secrets, expires_at - RESULT_SAVE_MARGIN))
                .await
            {
                // The record is stored on disk, so it must not contain the site session.
                self.context.journal.set_learning_result(json!(LearningResult { session: None, ..result }));
                self.context.end(EndReason::Stopped);
            }
        });
        Ok(Value::Null)
    }

    async fn run_learning(
        &self,
        request: LearningRequest,
        secrets: Vec<SiteSecret>,
        expires_at: Instant,
    ) -> LearningResult {
        let Some(browse_executor) = &self.browse_executor else { return LearningResult::default() };
        let replay_host = HttpReplayHost {
            client: OutboundClient::new(self.egress_policy.proxy.clone()),
            egress_policy: self.egress_policy.clone(),
            expires_at,
        };
        let result = Box::pin(request.learn(
            &mut ProcedureRunner::new(&mut *browse_executor.lock().await, secrets, expires_at),
            &replay_host,
        ))
        .await;
        LearningResult {
            blocked_requests: self.context.pages.with_gate(ApprovalGate::take_blocked_patterns),
            ..result
        }
    }
}
