//! A concurrency limit with a bounded queue, shared fairly between accounts.
//!
//! A free slot goes to the account with the fewest running jobs, and ties go to the least recently served. Only the
//! owner can use every slot. When the queue is full, the newest job of the account with the most queued jobs is
//! evicted. While the CPU is saturated, free slots are filled gradually, because one more job would only slow the rest.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use porthole_wire::JobError;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use crate::lock;

/// A throttled queue still starts jobs at this interval, because the running ones may be waiting for the network.
const THROTTLED_START_INTERVAL: Duration = Duration::from_secs(1);
const THROTTLE_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Delays jobs beyond the first `min_concurrency` while `is_saturated` returns `true`.
#[derive(Clone, Copy)]
pub(crate) struct Throttle {
    pub(crate) min_concurrency: usize,
    pub(crate) is_saturated: fn() -> bool,
}

/// `None` is the owner.
type AccountKey = Option<String>;

struct QueueEntry {
    id: u64,
    account: AccountKey,
    /// The value of `start_count` when the account last started a job, or 0 if it has started none since it was last
    /// idle.
    last_start_sequence: u64,
    /// `Some` while the job is queued. Dropping the sender rejects the job.
    start_sender: Option<oneshot::Sender<()>>,
}

struct QueueState {
    concurrency: usize,
    max_queued: usize,
    /// Oldest first.
    entries: Vec<QueueEntry>,
    last_id: u64,
    start_count: u64,
    last_started_at: Instant,
    throttle: Option<Throttle>,
}

#[derive(Clone)]
pub(crate) struct FairQueue(Arc<Mutex<QueueState>>);

/// Dropping it releases the job's slot or removes the job from the queue.
pub(crate) struct QueueTicket {
    queue: FairQueue,
    id: u64,
    start_receiver: oneshot::Receiver<()>,
    pub(crate) is_queued: bool,
}

impl QueueState {
    /// Counts each account's running jobs, or its queued jobs if `are_running` is false.
    fn count_jobs_by_account(&self, are_running: bool) -> std::collections::HashMap<&AccountKey, usize> {
        let mut counts = std::collections::HashMap::new();
        for job in self.entries.iter().filter(|job| job.start_sender.is_none() == are_running) {
            *counts.entry(&job.account).or_default() += 1;
        }
        counts
    }

    /// Returns `false` if the queue is over `max_queued`, so that no job is rejected while a slot is free.
    fn is_throttled(&self) -> bool {
        let queued_count = self.entries.iter().filter(|job| job.start_sender.is_some()).count();
        self.throttle.is_some_and(|throttle| {
            self.entries.len() - queued_count >= throttle.min_concurrency
                && queued_count <= self.max_queued
                && self.last_started_at.elapsed() < THROTTLED_START_INTERVAL
                && (throttle.is_saturated)()
        })
    }

    fn start_next(&mut self) {
        if self.is_throttled() {
            return;
        }
        let running = self.count_jobs_by_account(true);
        let count_running = |job: &QueueEntry| running.get(&job.account).copied().unwrap_or(0);
        let may_start = |job: &QueueEntry| {
            job.start_sender.is_some()
                && (job.account.is_none() || count_running(job) < (self.concurrency - 1).max(1))
        };
        let next = self
            .entries
            .iter()
            .enumerate()
            .filter(|(_, job)| may_start(job))
            .min_by_key(|(_, job)| (count_running(job), job.last_start_sequence));
        if let Some((index, _)) = next.filter(|_| running.values().sum::<usize>() < self.concurrency) {
            self.entries[index].start_sender.take().map(|start_sender| start_sender.send(()));
            self.start_count += 1;
            self.last_started_at = Instant::now();
            let started_account = self.entries[index].account.clone();
            self.entries
                .iter_mut()
                .filter(|job| job.account == started_account)
                .for_each(|job| job.last_start_sequence = self.start_count);
        }
    }

    fn evict_excess_job(&mut self) {
        let waiting = self.count_jobs_by_account(false);
        let eviction_candidate = self
            .entries
            .iter()
            .enumerate()
            .filter(|(_, job)| job.start_sender.is_some())
            .max_by_key(|(_, job)| waiting[&job.account]);
        if let Some((index, _)) =
            eviction_candidate.filter(|_| waiting.values().sum::<usize>() > self.max_queued)
        {
            self.entries.remove(index);
        }
    }
}

impl FairQueue {
    pub(crate) fn new(concurrency: usize, max_queued: usize) -> Self {
        Self(Arc::new(Mutex::new(QueueState {
            concurrency,
            max_queued,
            entries: Vec::new(),
            last_id: 0,
            start_count: 0,
            last_started_at: Instant::now(),
            throttle: None,
        })))
    }

    pub(crate) fn with_throttle(self, throttle: Throttle) -> Self {
        lock(&self.0).throttle = Some(throttle);
        self
    }

    pub(crate) fn enqueue(&self, account: AccountKey, may_queue: bool) -> Result<QueueTicket, JobError> {
        let mut state = lock(&self.0);
        state.last_id += 1;
        let (id, (start_sender, start_receiver)) = (state.last_id, oneshot::channel());
        let last_start_sequence =
            state.entries.iter().find(|job| job.account == account).map_or(0, |job| job.last_start_sequence);
        state.entries.push(QueueEntry { id, account, last_start_sequence, start_sender: Some(start_sender) });
        state.start_next();
        state.entries.pop_if(|job| job.start_sender.is_some() && !may_queue);
        state.evict_excess_job();
        let is_queued =
            state.entries.last().filter(|job| job.id == id).ok_or(JobError::Busy)?.start_sender.is_some();
        Ok(QueueTicket { queue: self.clone(), id, start_receiver, is_queued })
    }

    /// Returns the numbers of running and queued jobs.
    pub(crate) fn count_jobs(&self) -> [usize; 2] {
        let state = lock(&self.0);
        [true, false].map(|are_running| state.count_jobs_by_account(are_running).values().sum())
    }

    pub(crate) fn is_idle(&self) -> bool {
        lock(&self.0).entries.is_empty()
    }
}

impl QueueTicket {
    /// Like `wait_for_slot`, and also fills the slots that the `Throttle` has left free.
    pub(crate) async fn wait_for_admission(&mut self) -> Result<(), JobError> {
        loop {
            if let Ok(result) = timeout(THROTTLE_POLL_INTERVAL, self.wait_for_slot()).await {
                return result;
            }
            let mut state = lock(&self.queue.0);
            // Only the oldest queued job polls, which keeps a long queue cheap.
            if state
                .entries
                .iter()
                .find(|job| job.start_sender.is_some())
                .is_some_and(|job| job.id == self.id)
            {
                state.start_next();
            }
        }
    }

    async fn wait_for_slot(&mut self) -> Result<(), JobError> {
        (&mut self.start_receiver).await.map_err(|_| JobError::Busy)
    }
}

impl Drop for QueueTicket {
    fn drop(&mut self) {
        let mut state = lock(&self.queue.0);
        state.entries.retain(|job| job.id != self.id);
        state.start_next();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn enqueue_job(queue: &FairQueue, account: &str) -> Result<QueueTicket, JobError> {
        queue.enqueue(Some(account.to_owned()), true)
    }

    #[test]
    fn one_account_cannot_starve_another() {
        let queue = FairQueue::new(3, 4);
        let mut busy_account_tickets: Vec<_> =
            (0..9).filter_map(|_| enqueue_job(&queue, "flood").ok()).collect();
        assert_eq!(
            busy_account_tickets.iter().map(|ticket| ticket.is_queued).collect::<Vec<_>>(),
            [false, false, true, true, true, true]
        );
        let first = enqueue_job(&queue, "a").unwrap();
        assert!(!first.is_queued, "one slot is reserved for other accounts");
        let mut second = enqueue_job(&queue, "b").unwrap();
        assert_eq!(
            busy_account_tickets[5].wait_for_slot().now_or_never(),
            Some(Err(JobError::Busy)),
            "the newest queued job of the busiest account is evicted"
        );
        busy_account_tickets.remove(0);
        assert_eq!(
            second.wait_for_slot().now_or_never(),
            Some(Ok(())),
            "the account with the fewest running jobs starts first"
        );
        assert_eq!(busy_account_tickets[1].wait_for_slot().now_or_never(), None);
    }

    #[test]
    fn accounts_alternate_on_a_single_slot() {
        let queue = FairQueue::new(1, 8);
        let [running, mut next, mut other_account_ticket] =
            ["a", "a", "b"].map(|account| enqueue_job(&queue, account).unwrap());
        drop(running);
        assert_eq!(
            [next.wait_for_slot().now_or_never(), other_account_ticket.wait_for_slot().now_or_never()],
            [None, Some(Ok(()))]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn saturated_queue_fills_free_slots_gradually() {
        let throttle = Throttle { min_concurrency: 2, is_saturated: || true };
        let (queue, started_at) = (FairQueue::new(8, 8).with_throttle(throttle), Instant::now());
        let mut tickets = [(); 4].map(|()| queue.enqueue(None, true).unwrap());
        let mut start_seconds = Vec::new();
        for ticket in &mut tickets {
            ticket.wait_for_admission().await.unwrap();
            start_seconds.push(started_at.elapsed().as_secs());
        }
        assert_eq!(start_seconds, [0, 0, 1, 2]);
    }

    #[test]
    fn owner_can_use_every_slot() {
        let queue = FairQueue::new(2, 0);
        let tickets = [(); 3].map(|()| queue.enqueue(None, true));
        assert_eq!(tickets.each_ref().map(Result::is_ok), [true, true, false]);
        drop(tickets);
        assert!(queue.is_idle());
    }
}
