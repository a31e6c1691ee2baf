//! Maps an account's site to the same node in every gateway process.

use porthole_wire::{Job, compute_fingerprint};
use url::Url;

/// Returns the hash of the account and the registrable domain of a read or an export. The jobs of other kinds gain
/// nothing from affinity, and have no key.
pub(super) fn compute_affinity_key(job: &Job) -> Option<u32> {
    let url = job.kind.get_page_url()?.as_url();
    let site = url.domain().and_then(psl::domain_str).or(url.host_str())?;
    Some(compute_fingerprint(&format!("{} {site}", job.owner.account.as_deref().unwrap_or_default())))
}

/// Returns the node's rank in rendezvous hashing, so that adding or removing a node moves only that node's keys.
pub(super) fn compute_node_rank(affinity_key: u32, node_origin: &Url) -> u32 {
    compute_fingerprint(&format!("{affinity_key} {node_origin}"))
}
