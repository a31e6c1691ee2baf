//! Selects the findings of the default reply.

use porthole_wire::{Category, CheckStatus, Finding, Metric, UntrustedText};

use super::check::{Check, RowLimits};

const MAX_FINDINGS: usize = 10;
/// For a poor metric's finding. Five rows hold the LCP element and its four phases.
const DIAGNOSIS_LIMITS: RowLimits = RowLimits { max_chars: 420, max_rows: 5, is_brief: true };
const EXAMPLE_LIMITS: RowLimits = RowLimits { max_chars: 160, max_rows: 2, is_brief: true };
/// Lists the failed requests and the uncaught exceptions, which matter more than their weight in the score.
pub(super) const CONSOLE_ERRORS_ID: &str = "errors-in-console";
/// Lists the largest downloads. It is the diagnosis of a poor metric that has no other.
const FALLBACK_DIAGNOSIS_ID: &str = "total-byte-weight";

/// Returns the ids of the checks that name the elements or URLs behind `metric`, the most specific first. Lighthouse's
/// `metricSavings` cannot select them: the LCP element saves nothing, and no check states savings of Speed Index.
pub(super) fn list_diagnosis_ids(metric: Metric) -> &'static [&'static str] {
    match metric {
        Metric::FirstContentfulPaint => &[
            "render-blocking-insight",
            "server-response-time",
            "redirects",
            "font-display-insight",
            "unused-javascript",
            "bootup-time",
        ],
        Metric::LargestContentfulPaint => &["lcp-breakdown-insight"],
        Metric::TotalBlockingTime => &["long-tasks"],
        // `layout-shifts` omits the shifts in the first 500 ms, which the metric counts.
        Metric::CumulativeLayoutShift => &["layout-shifts", "unsized-images"],
        Metric::SpeedIndex => &["bootup-time", "image-delivery-insight"],
        Metric::ServerResponseTime | Metric::TotalByteWeight => &[],
    }
}

fn find_check<'a>(checks: &[&'a Check], id: &str) -> Option<&'a Check> {
    checks.iter().copied().find(|check| check.id == id)
}

/// Returns the check of `metric` if it is a scored metric that failed.
fn find_poor_metric<'a>(checks: &[&'a Check], metric: Metric) -> Option<&'a Check> {
    find_check(checks, &metric.to_string())
        .filter(|check| check.status == CheckStatus::Failed && !check.acronym.is_empty())
}

fn find_diagnosis<'a>(checks: &[&'a Check], metric: Metric) -> Option<&'a Check> {
    let metric_check = find_poor_metric(checks, metric)?;
    // Nothing is visible before the first paint, so its delay is part of Speed Index.
    if metric == Metric::SpeedIndex && find_poor_metric(checks, Metric::FirstContentfulPaint).is_some() {
        return find_diagnosis(checks, Metric::FirstContentfulPaint);
    }
    let get_savings = |check: &Check| check.get_savings(&metric_check.acronym).unwrap_or(0.0);
    list_diagnosis_ids(metric)
        .iter()
        .filter_map(|id| find_check(checks, id))
        .filter(|check| check.status != CheckStatus::Passed && check.count_rows() > 0)
        // `min_by` returns the first of equal elements.
        .min_by(|a, b| get_savings(b).total_cmp(&get_savings(a)))
        .or_else(|| find_check(checks, FALLBACK_DIAGNOSIS_ID))
}

/// Returns the findings, and the ids of the other failed checks. Each poor metric gets a finding first. The categories
/// then alternate, each from its most costly check, because their points are not comparable.
pub(super) fn summarize_checks(checks: &[&Check]) -> (Vec<Finding>, Vec<UntrustedText>) {
    let diagnoses: Vec<_> = Metric::ALL
        .into_iter()
        .filter_map(|metric| Some((metric, find_diagnosis(checks, metric)?)))
        .collect();
    let mut selected: Vec<&Check> = Vec::new();
    let console_errors =
        find_check(checks, CONSOLE_ERRORS_ID).filter(|check| check.status == CheckStatus::Failed);
    for check in diagnoses.iter().map(|(_, check)| *check).chain(console_errors) {
        selected.extend(find_check(&selected, &check.id).is_none().then_some(check));
    }
    let required_count = selected.len();

    let is_candidate = |check: &&Check| {
        check.status == CheckStatus::Failed
            && !check.is_auxiliary
            && find_check(&selected, &check.id).is_none()
    };
    let mut failed: Vec<_> = checks.iter().copied().filter(is_candidate).collect();
    failed.sort_by(|a, b| b.lost_points.total_cmp(&a.lost_points).then(b.count_rows().cmp(&a.count_rows())));
    let mut counts_by_category = [0; Category::ALL.len()];
    let mut ranked = Vec::new();
    for check in &failed {
        let count = &mut counts_by_category[check.category as usize];
        *count += 1;
        ranked.extend((check.lost_points > 0.0).then_some((*count, *check)));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    selected.extend(ranked.into_iter().map(|(_, check)| check).take(MAX_FINDINGS - required_count));
    failed.retain(|check| find_check(&selected, &check.id).is_none());

    let findings = selected.iter().enumerate().map(|(index, check)| Finding {
        poor_metrics: diagnoses
            .iter()
            .filter_map(|(metric, diagnosis)| (diagnosis.id == check.id).then_some(*metric))
            .collect(),
        ..check.to_finding(if index < required_count { DIAGNOSIS_LIMITS } else { EXAMPLE_LIMITS }, |_, _| {
            Some(0)
        })
    });
    let mut findings: Vec<_> = findings.collect();
    findings.sort_by_key(|finding| finding.category as usize);
    (findings, failed.iter().map(|check| check.id.clone().into()).collect())
}
