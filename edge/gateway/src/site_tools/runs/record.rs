//! The stored document of a site run.

use porthole_recipe::{InputValues, SiteName};
use porthole_wire::Id;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{SiteRunRequest, state::SiteRunView};
use crate::{
    browse::BrowseTask,
    context::{caller::Caller, error::Error},
    runtimes::generate_prefixed_id,
    store::account::jobs::{FindJob, StoredJob},
};

pub(crate) const RUN_ID_PREFIX: &str = "lrun";

/// The stage from which a run resumes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RunStage {
    Routing,
    Browsing {
        session: Id,
        task: Box<BrowseTask>,
        write: Option<WriteState>,
    },
    /// From this stage on the run has its answer, and no error fails it.
    Answered {
        session: Id,
    },
    Learning {
        job: Id,
        inputs: InputValues,
    },
    #[serde(rename = "over")]
    Finished,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum WriteState {
    Approved,
    /// Stored before the write is sent. A request that finds this state cannot know whether it was sent, and must not
    /// send it.
    Sending,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SiteRun {
    /// Its `result` is stored in a separate column.
    pub(super) view: SiteRunView,
    #[serde(rename = "wish")]
    pub(super) request: SiteRunRequest,
    /// Hash of the original `request`, which detects the reuse of an idempotency key.
    pub(super) fingerprint: String,
    /// The sites that the run is restricted to.
    #[serde(rename = "apps")]
    pub(super) allowed_sites: Option<Vec<SiteName>>,
    pub(super) stage: RunStage,
    /// How many times the run was found abandoned since it last made progress.
    #[serde(rename = "takeovers")]
    pub(super) recovery_count: u32,
}

impl SiteRun {
    pub(super) fn new(
        caller: &Caller,
        request: SiteRunRequest,
        allowed_sites: Option<Vec<SiteName>>,
    ) -> Self {
        let fingerprint = crate::auth::random::hash_secret(&json!(request).to_string());
        Self {
            view: SiteRunView::new(generate_prefixed_id(RUN_ID_PREFIX), caller.state.now_ms()),
            request,
            fingerprint,
            allowed_sites,
            stage: RunStage::Routing,
            recovery_count: 0,
        }
    }

    pub(super) fn build_row(&mut self) -> StoredJob {
        let result = self.view.result.take();
        let job = StoredJob {
            id: self.view.run_id.to_string(),
            document: json!(self).to_string(),
            result: result.as_ref().map(Value::to_string),
        };
        self.view.result = result;
        job
    }

    /// Parses the run in `job`. A scoped `caller` may access it only if all of its `allowed_sites` are in scope.
    pub(super) fn from_job(caller: &Caller, job: &StoredJob) -> Result<Self, Error> {
        let mut run: Self = crate::store::parse_document("site run", &job.document)?;
        run.view.restore_result(job.result.as_deref())?;
        let is_visible = caller.site_scope.is_none()
            || run.allowed_sites.as_ref().is_some_and(|allowed_sites| {
                allowed_sites.iter().all(|site_name| caller.is_in_scope(site_name))
            });
        if is_visible { Ok(run) } else { Err(caller.build_out_of_scope_error()) }
    }

    pub(super) async fn find(caller: &Caller, id: &Id) -> Result<Self, Error> {
        // Index jobs are in the same table, with a different document type.
        if !id.as_str().starts_with(RUN_ID_PREFIX) {
            return Err(Error::NoSuchRun);
        }
        Self::from_job(caller, &caller.run_command(FindJob(id.to_string())).await?.ok_or(Error::NoSuchRun)?)
    }
}
