//! The complete result of one audit, from which each report is built.

use std::collections::HashSet;

use porthole_wire::{Audit, AuditReport};

use super::{
    check::Check,
    search::{CheckMatches, search_checks},
    summary::summarize_checks,
};

#[derive(Debug)]
pub(super) struct AuditRun {
    /// A report without findings.
    pub(super) overview: AuditReport,
    /// A check that belongs to several categories has an entry for each.
    pub(super) checks: Vec<Check>,
}

impl AuditRun {
    pub(super) fn build_report(&self, audit: &Audit) -> AuditReport {
        let categories = audit.categories.as_ref().unwrap_or(&self.overview.categories);
        let mut unique_ids = HashSet::new();
        let checks: Vec<_> = self
            .checks
            .iter()
            .filter(|check| categories.contains(&check.category) && unique_ids.insert(&check.id))
            .collect();
        let overview = AuditReport { categories: categories.clone(), ..self.overview.clone() };
        if let Some(query) = &audit.find_query {
            let CheckMatches { findings, other_ids, unmatched_words } = search_checks(&checks, query);
            AuditReport { findings, other_ids, unmatched_words, ..overview }
        } else {
            let (findings, other_ids) = summarize_checks(&checks);
            AuditReport { findings, other_ids, ..overview }
        }
    }

    pub(super) fn estimate_heap_bytes(&self) -> usize {
        self.checks.iter().map(Check::estimate_heap_bytes).sum()
    }
}
