//! Manages runs: browsers that persist between jobs, each with its own process, egress proxy and permit.

mod approval;
mod browse;
mod context;
mod learning;
mod pages;
mod profile;
mod record;
mod remote;
mod run;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures::future::join_all;
use porthole_wire::{EndReason, Id, JobError, RecordSection, RunOptions, RunRecord, RunStep};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use self::{profile::BrowserProfile, record::archive::RunArchive, run::LiveRun};
use crate::{job::Deadline, lock, net::egress::EgressPolicy, settings::Settings};

const MAX_CONCURRENT_READS: usize = 4;

pub(crate) struct RunManager {
    settings: Settings,
    archive: Arc<RunArchive>,
    /// Closed when the node shuts down.
    run_permits: Arc<Semaphore>,
    /// Limits concurrent reads of records and files, which use memory and do not count against a live run.
    read_permits: Semaphore,
    live_runs: Mutex<HashMap<Id, Arc<LiveRun>>>,
}

impl RunManager {
    pub(crate) fn new(settings: Settings, persists_records: bool) -> Self {
        Self {
            archive: Arc::new(RunArchive::new(&settings, persists_records)),
            run_permits: Arc::new(Semaphore::new(settings.max_runs)),
            read_permits: Semaphore::new(MAX_CONCURRENT_READS),
            live_runs: Mutex::default(),
            settings,
        }
    }

    pub(crate) fn spawn_cleanup_task(&self) {
        tokio::spawn(Arc::clone(&self.archive).run_cleanup_loop());
    }

    pub(crate) fn live_run_count(&self) -> usize {
        lock(&self.live_runs).len()
    }

    pub(crate) fn find_run(&self, id: &Id) -> Option<Arc<LiveRun>> {
        lock(&self.live_runs).get(id).cloned()
    }

    pub(crate) async fn execute_step(
        self: &Arc<Self>,
        id: Id,
        step: RunStep,
        egress_policy: EgressPolicy,
        deadline: Deadline,
    ) -> Result<Value, JobError> {
        let _read_permit = if matches!(step, RunStep::Read(_) | RunStep::File { .. }) {
            self.read_permits.acquire().await.ok()
        } else {
            None
        };
        match step {
            RunStep::Start(options) => self.start_run(id, options, egress_policy).await.map(Value::from),
            RunStep::Status => self.read_record(&id, |record| json!(record.state)).await,
            RunStep::Stop => {
                self.end_runs(|run| run.id == id, EndReason::Stopped).await;
                self.read_record(&id, |record| json!(record.state)).await
            }
            RunStep::Delete { profile } => {
                self.end_runs(
                    |run| run.id == id || profile.is_some() && run.options.profile == profile,
                    EndReason::Stopped,
                )
                .await;
                self.archive.delete_run(&id).await?;
                if let Some(profile) = profile {
                    BrowserProfile::acquire(BrowserProfile::get_directory(&self.settings, &profile))?
                        .delete()
                        .await?;
                }
                Ok(Value::Null)
            }
            RunStep::AwaitEnd => {
                if let Some(run) = self.find_run(&id) {
                    tokio::time::timeout_at(deadline.get_wait_deadline(), run.terminated_token.cancelled())
                        .await
                        .ok();
                }
                Ok(Value::Null)
            }
            RunStep::Read(section) => {
                self.read_record(&id, |record| serialize_section(record, section)).await
            }
            RunStep::File { id: file, offset } => {
                self.archive.read_file_chunk(&id, &file, offset).await.map(Value::from)
            }
            step => match self.find_run(&id) {
                Some(run) => run.execute_step(step, deadline).await,
                None => Err(self
                    .read_record(&id, |record| record.state.termination)
                    .await?
                    .map_or(JobError::RunUnknown, |(reason, _)| JobError::RunEnded(reason))),
            },
        }
    }

    async fn start_run(
        self: &Arc<Self>,
        id: Id,
        options: RunOptions,
        egress_policy: EgressPolicy,
    ) -> Result<bool, JobError> {
        // The gateway starts a profile's next run only after it has marked the previous run as lost.
        self.end_runs(
            |run| options.profile.is_some() && run.options.profile == options.profile,
            EndReason::NodeLost,
        )
        .await;
        let permit = Arc::clone(&self.run_permits).try_acquire_owned().map_err(|_| JobError::RuntimesFull)?;
        let directory = self.archive.create_run_directory(&id)?;
        let run = LiveRun::start(id.clone(), options, egress_policy, &self.settings, directory).await?;
        lock(&self.live_runs).insert(id.clone(), Arc::clone(&run));
        if self.run_permits.is_closed() {
            run.context.end(EndReason::NodeStopped);
        }
        let (runs, has_webmcp) = (Arc::clone(self), run.context.pages.has_webmcp());
        tokio::spawn(async move {
            run.supervise().await;
            lock(&runs.live_runs).remove(&id);
            drop(permit);
            run.terminated_token.cancel();
            runs.archive.clean_up_if_due().await;
        });
        Ok(has_webmcp)
    }

    /// Ends the runs that match `predicate`. Returns after their browsers have exited and their permits are released.
    async fn end_runs(&self, predicate: impl Fn(&LiveRun) -> bool, reason: EndReason) {
        let matching_runs: Vec<_> =
            lock(&self.live_runs).values().filter(|run| predicate(run)).cloned().collect();
        join_all(
            matching_runs
                .iter()
                .inspect(|run| run.context.end(reason))
                .map(|run| run.terminated_token.cancelled()),
        )
        .await;
    }

    async fn read_record<T>(&self, id: &Id, callback: impl FnOnce(&RunRecord) -> T) -> Result<T, JobError> {
        if let Some(run) = self.find_run(id) {
            if !run.context.is_ending() {
                return Ok(run.context.journal.with_record(callback));
            }
            run.terminated_token.cancelled().await;
        }
        Ok(callback(&self.archive.load_record(id).await?))
    }

    pub(crate) async fn shut_down(&self) {
        self.run_permits.close();
        self.end_runs(|_| true, EndReason::NodeStopped).await;
        self.archive.close();
    }
}

fn serialize_section(record: &RunRecord, section: RecordSection) -> Value {
    match section {
        RecordSection::Events => json!(record.events),
        RecordSection::Calls => json!(record.calls),
        RecordSection::Files => json!(record.files),
        RecordSection::Screenshots => json!(record.screenshots),
        RecordSection::LearningResult => record.learning_result.clone(),
    }
}
