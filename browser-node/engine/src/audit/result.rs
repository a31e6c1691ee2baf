//! Converts Lighthouse's JSON result to an `AuditRun`.

use std::collections::{BTreeMap, HashMap};

use porthole_wire::{
    Audit, AuditReport, Category, CheckStatus, JobError, Metric, UntrustedText, compute_fingerprint, limits,
};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{
    check::Check,
    details::{
        DetailsParser, MAX_CELL_CHARS, format_number, join_non_empty, list_scalar_fields, truncate_line,
    },
    run::AuditRun,
};

const MAX_WARNINGS: usize = 8;
/// Lighthouse's threshold for a passed check.
const MIN_PASSING_SCORE: f64 = 0.9;
/// The share of a poor metric that is assumed for a failed check which relates to it but states no savings.
const MIN_SAVINGS_SHARE: f64 = 0.05;
/// Its savings apply to a later visit, so a fix changes none of the measured metrics.
const CACHE_CHECK_ID: &str = "cache-insight";
/// Caveats for the checks whose figures would otherwise appear to contradict the metrics.
const REMARKS_BY_ID: [(&str, &str); 2] = [
    ("lcp-breakdown-insight", "Times as observed; the LCP metric also has simulated throttling"),
    (CACHE_CHECK_ID, "For repeat visits only"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LighthouseResult {
    pub(super) main_document_url: String,
    final_displayed_url: String,
    fetch_time: String,
    runtime_error: Option<RuntimeError>,
    run_warnings: Vec<String>,
    categories: HashMap<String, CategoryResult>,
    audits: HashMap<String, CheckResult>,
}

#[derive(Deserialize)]
struct RuntimeError {
    code: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CategoryResult {
    score: Option<f64>,
    audit_refs: Vec<AuditReference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AuditReference {
    id: String,
    weight: f64,
    group: String,
    acronym: String,
}

/// One entry of Lighthouse's `audits` map.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CheckResult {
    title: String,
    description: String,
    score: Option<f64>,
    score_display_mode: String,
    numeric_value: Option<f64>,
    display_value: Option<String>,
    explanation: Option<String>,
    warnings: Value,
    error_message: Option<String>,
    /// In milliseconds, except for CLS.
    metric_savings: BTreeMap<String, Option<f64>>,
    details: Value,
}

impl LighthouseResult {
    pub(super) fn into_run(self, audit: &Audit) -> Result<AuditRun, JobError> {
        if let Some(RuntimeError { code }) = self.runtime_error {
            return Err(match &*code {
                "NO_FCP" => JobError::NoPaint,
                "NOT_HTML" => JobError::NotHtml,
                "PAGE_HUNG" | "PROTOCOL_TIMEOUT" => JobError::Unresponsive,
                "TARGET_CRASHED" => JobError::Crashed,
                _ => JobError::Lighthouse(code.chars().take(40).collect()),
            });
        }
        let categories = audit.get_run_categories();
        let requested_categories =
            || categories.iter().map(|category| (*category, self.categories.get(&category.to_string())));
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a score is from 0 to 1")]
        let scores = requested_categories().map(|(category, category_result)| {
            (
                category,
                category_result
                    .and_then(|category_result| Some((category_result.score? * 100.0).round() as u8)),
            )
        });
        let metrics = Metric::ALL.into_iter().filter(|_| categories.contains(&Category::Performance));
        let metrics = metrics.map(|metric| {
            (metric, self.audits.get(&metric.to_string()).and_then(|check| check.display_value.clone()))
        });
        let errors = requested_categories()
            .filter_map(|(category, category_result)| self.explain_missing_score(category, category_result?));
        let page_origin = Url::parse(&self.final_displayed_url)
            .map_or("null".to_owned(), |url| url.origin().ascii_serialization());
        let parser = DetailsParser { page_origin };
        let mut checks: Vec<Check> = Vec::new();
        for (category, category_result) in requested_categories() {
            let Some(category_result) = category_result else { continue };
            for (reference, result) in self.list_checks(category_result) {
                let lost_points = self.estimate_lost_points(category_result, reference, result);
                checks.push(result.to_check(category, reference, lost_points, &parser));
            }
        }
        let overview = AuditReport {
            url: UntrustedText::from_single_line(&self.final_displayed_url, limits::MAX_URL_BYTES),
            fingerprint: compute_fingerprint(&format!("{} {}", self.fetch_time, self.final_displayed_url)),
            categories: categories.to_vec(),
            scores: scores.collect(),
            metrics: metrics.collect(),
            warnings: errors
                .chain(self.run_warnings.iter().cloned())
                .take(MAX_WARNINGS)
                .map(|text| UntrustedText::from_single_line(&text, 500))
                .collect(),
            ..AuditReport::default()
        };
        Ok(AuditRun { overview, checks })
    }

    fn list_checks<'a>(
        &'a self,
        category_result: &'a CategoryResult,
    ) -> impl Iterator<Item = (&'a AuditReference, &'a CheckResult)> {
        category_result
            .audit_refs
            .iter()
            .filter_map(|reference| Some((reference, self.audits.get(&reference.id)?)))
    }

    fn explain_missing_score(&self, category: Category, category_result: &CategoryResult) -> Option<String> {
        let failed_check = self
            .list_checks(category_result)
            .find(|(reference, check)| reference.weight > 0.0 && check.error_message.is_some());
        let reason = failed_check.map_or("none of its checks apply".to_owned(), |(_, check)| {
            format!(
                "\"{}\" could not be measured: {}",
                check.title,
                check.error_message.as_deref().unwrap_or_default()
            )
        });
        category_result
            .score
            .is_none()
            .then(|| format!("{} has no score, because {reason}", category.display_name()))
    }

    /// A check with a weight loses its share of the score. Any other check is assigned the points that each metric
    /// loses, in proportion to the part of the metric that it would save.
    fn estimate_lost_points(
        &self,
        category_result: &CategoryResult,
        reference: &AuditReference,
        result: &CheckResult,
    ) -> f64 {
        let total_weight: f64 = category_result.audit_refs.iter().map(|reference| reference.weight).sum();
        let compute_points = |reference: &AuditReference, result: &CheckResult| {
            (1.0 - result.score.unwrap_or(1.0)) * reference.weight / total_weight * 100.0
        };
        if reference.weight > 0.0 {
            return compute_points(reference, result);
        }
        let metrics = self.list_checks(category_result).filter(|(metric, _)| metric.weight > 0.0);
        let points = metrics.filter_map(|(metric, metric_result)| {
            let savings = result.metric_savings.get(&metric.acronym).copied()??;
            let min_share =
                if metric_result.get_status() == CheckStatus::Failed { MIN_SAVINGS_SHARE } else { 0.0 };
            let share = savings / metric_result.numeric_value.filter(|value| *value > 0.0)?;
            let max_share = if reference.id == CACHE_CHECK_ID { min_share } else { 1.0 };
            Some(share.clamp(min_share, max_share) * compute_points(metric, metric_result))
        });
        points.sum()
    }
}

impl CheckResult {
    fn get_status(&self) -> CheckStatus {
        match (&*self.score_display_mode, self.score) {
            ("informative", _) => CheckStatus::Informative,
            ("manual", _) => CheckStatus::Manual,
            ("error", _) => CheckStatus::Error,
            (_, None) => CheckStatus::NotApplicable,
            (_, Some(score)) if score < MIN_PASSING_SCORE => CheckStatus::Failed,
            _ => CheckStatus::Passed,
        }
    }

    fn to_check(
        &self,
        category: Category,
        reference: &AuditReference,
        lost_points: f64,
        parser: &DetailsParser,
    ) -> Check {
        let status = self.get_status();
        let metric_savings: Vec<_> = self
            .metric_savings
            .iter()
            .filter_map(|(metric, savings)| Some((metric.clone(), (*savings)?)))
            .collect();
        let savings_text = match status {
            CheckStatus::Failed if reference.weight > 0.0 && lost_points < 1.5 => "about 1 point".to_owned(),
            CheckStatus::Failed if reference.weight > 0.0 => format!("about {lost_points:.0} points"),
            CheckStatus::Failed | CheckStatus::Informative => format_metric_savings(&metric_savings),
            _ => String::new(),
        };
        // A display value in milliseconds repeats `savings_text`.
        let display_value = self
            .display_value
            .as_deref()
            .filter(|value| !value.ends_with("ms") || savings_text.is_empty() || reference.weight > 0.0);
        let remark =
            REMARKS_BY_ID.iter().find(|(id, _)| *id == reference.id && status != CheckStatus::Passed);
        let summary_parts = [display_value, self.explanation.as_deref(), self.error_message.as_deref()]
            .into_iter()
            .chain(self.warnings.as_array().into_iter().flatten().map(Value::as_str))
            .chain([remark.map(|(_, remark)| *remark)]);
        let debug_fields = list_scalar_fields(&self.details["debugData"]).collect::<Vec<_>>().join(", ");
        Check {
            id: reference.id.clone(),
            category,
            title: truncate_line(&self.title, MAX_CELL_CHARS),
            status,
            acronym: reference.acronym.clone(),
            // The `hidden` group duplicates other checks. Of the two on layout shifts, only the hidden one states savings.
            is_auxiliary: match &*reference.id {
                "layout-shifts" => false,
                "cls-culprits-insight" => true,
                _ => matches!(&*reference.group, "metrics" | "hidden"),
            },
            lost_points,
            metric_savings,
            savings_text,
            summary: truncate_line(&join_non_empty(summary_parts.flatten(), ". "), MAX_CELL_CHARS),
            description: truncate_line(
                &join_non_empty([&*self.description, &debug_fields], " "),
                MAX_CELL_CHARS,
            ),
            sections: parser.parse_details(&self.details),
        }
    }
}

fn format_metric_savings(metric_savings: &[(String, f64)]) -> String {
    let parts = metric_savings.iter().filter(|(_, savings)| *savings > 0.0).map(|(metric, savings)| {
        format!("{}{} less {metric}", format_number(*savings, 3), if metric == "CLS" { "" } else { " ms" })
    });
    parts.reduce(|text, part| format!("{text}, {part}")).map_or_default(|text| format!("about {text}"))
}
