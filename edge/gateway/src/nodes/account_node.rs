//! A node that an account registered. It handles all site requests of that account, and of no other.

use bytes::Bytes;
use futures::{StreamExt, stream, stream::BoxStream};
use porthole_wire::{
    FETCH_PATH, FetchHead, FetchRequest, Job, JobError, JobEvent, JobOwner, MAX_FETCH_HEAD_BYTES,
};

use super::{
    JobExecutor,
    client::{NODE_IDLE_TIMEOUT, NodeClient},
    sanitize,
};
use crate::platform::{io, io::ByteStream};

#[derive(Clone)]
pub(crate) struct AccountNode(pub(crate) NodeClient);

impl AccountNode {
    pub(crate) async fn check_health(&self) -> Result<(), JobError> {
        self.0.check_health().await.map_err(sanitize::sanitize_failure)
    }

    /// Sends `request` through the node, without following redirects.
    pub(crate) async fn fetch(&self, request: FetchRequest) -> Result<http::Response<ByteStream>, JobError> {
        let fetch = async {
            let mut body =
                self.0.post(FETCH_PATH, &request, io::HTTP_READ_TIMEOUT + NODE_IDLE_TIMEOUT).await?;
            let (line, rest) = read_first_line(&mut body).await.ok_or(JobError::NodeProtocol)?;
            let head: Result<FetchHead, JobError> =
                serde_json::from_slice(&line).or(Err(JobError::NodeProtocol))?;
            let FetchHead { status, headers } = head?;
            let head = http::Response::builder().status(status);
            let head = headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
            let rest = stream::iter((!rest.is_empty()).then_some(Ok(rest)));
            head.body(rest.chain(body).boxed()).or(Err(JobError::NodeProtocol))
        };
        fetch.await.map_err(sanitize::sanitize_failure)
    }
}

/// Returns the first line of `body`, and the rest of the chunk that ended it.
async fn read_first_line(body: &mut ByteStream) -> Option<(Vec<u8>, Bytes)> {
    let mut line = Vec::new();
    while line.len() <= MAX_FETCH_HEAD_BYTES {
        let chunk = body.next().await?.ok()?;
        let end = memchr::memchr(b'\n', &chunk);
        line.extend_from_slice(&chunk[..end.unwrap_or(chunk.len())]);
        if let Some(end) = end {
            return Some((line, chunk.slice(end + 1..)));
        }
    }
    None
}

impl JobExecutor for AccountNode {
    fn run_job(&self, job: Job) -> BoxStream<'static, JobEvent> {
        // The node's settings define its network policy, so the operator's host allowlist is not sent to it.
        // The account is, because several accounts may attach one node and must not share its captures.
        let owner = JobOwner { account: job.owner.account.clone(), ..JobOwner::OPERATOR };
        let (task, job) = (job.kind.clone(), Job { owner, host_allowlist: None, ..job });
        self.0.run_job(job).map(move |event| sanitize::sanitize_event(event, &task)).boxed()
    }
}
