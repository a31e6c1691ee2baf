//! `performance`: a Lighthouse audit.

use porthole_wire::{
    Audit, AuditReport, Category, Device, Finding, JobError, JobKind, JobOutcome, UntrustedText, limits,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    definition::ToolDefinition,
    error::ToolError,
    shared::{parse_find_query, parse_fingerprint},
};
use crate::context::{arguments::ArgumentError, call::ToolContext, reply::ReplyBuilder};

const PWA_REMOVED_MESSAGE: &str =
    "Lighthouse dropped its PWA category in version 12, so there is no such score.";

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct PerformanceArgs {
    /// The page to audit (http or https).
    url: String,
    /// The categories to audit. Without it, all of them. pwa is accepted, but Lighthouse no longer scores it.
    categories: Option<Vec<RequestedCategory>>,
    /// The device to emulate.
    #[serde(default)]
    device: Device,
    /// Words or check ids. Returns the matching checks in full, passed ones too.
    #[schemars(length(max = limits::MAX_FIND_QUERY_CHARS))]
    find: Option<String>,
    /// From a reply of the last 5 minutes: find then uses that run.
    #[schemars(length(max = 64))]
    fingerprint: Option<String>,
    /// Milliseconds for the whole request. Without it: 120 seconds.
    #[schemars(range(max = limits::MAX_TIMEOUT_MS), extend("type" = "number"))]
    timeout: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum RequestedCategory {
    Performance,
    Accessibility,
    BestPractices,
    Seo,
    Pwa,
}

impl RequestedCategory {
    fn to_scored_category(self) -> Option<Category> {
        match self {
            Self::Performance => Some(Category::Performance),
            Self::Accessibility => Some(Category::Accessibility),
            Self::BestPractices => Some(Category::BestPractices),
            Self::Seo => Some(Category::Seo),
            Self::Pwa => None,
        }
    }
}

impl ToolDefinition for PerformanceArgs {
    const NAME: &str = "performance";
    const CLI_COMMAND: &str = "audit";
    const TITLE: &str = "Lighthouse Performance Audit";
    const DESCRIPTION: &str = "Runs a Lighthouse audit on a page and returns its category scores, its lab metrics, and \
        the few findings that would help most. An audit takes from a few seconds to a minute, depending on the page.";

    async fn run(self, context: ToolContext) -> Result<String, ToolError> {
        let url = crate::context::arguments::parse_url(&self.url)?;
        let categories: Option<Vec<_>> = self.categories.as_ref().map(|requested| {
            requested.iter().copied().filter_map(RequestedCategory::to_scored_category).collect()
        });
        if categories.as_ref().is_some_and(Vec::is_empty) {
            return Err(ArgumentError::new(format!(
                "{PWA_REMOVED_MESSAGE} Pass other categories, or leave them out for all."
            ))
            .into());
        }
        if self.fingerprint.is_some() && self.find.is_none() {
            return Err(ArgumentError::new(
                "fingerprint works only with find. Leave it out for a new audit.",
            )
            .into());
        }
        let audit = Audit {
            url,
            categories,
            device: self.device,
            fingerprint: self.fingerprint.as_deref().map(parse_fingerprint).transpose()?,
            find_query: self.find.as_deref().map(parse_find_query).transpose()?,
        };
        let timeout_ms = context.resolve_timeout_ms(self.timeout, limits::MAX_TIMEOUT_MS)?;
        let error = match context
            .backends
            .run_job(JobKind::Audit(audit.clone()), timeout_ms, |stage| context.progress.send_stage(stage))
            .await
        {
            Ok(JobOutcome::Audit(report)) => {
                return Ok(format_reply(&report, &audit, self.categories.as_deref()));
            }
            Ok(_) => JobError::NodeProtocol,
            Err(error) => error,
        };
        Err(ToolError::Audit { url: audit.url.to_string(), source: error })
    }
}

fn format_reply(report: &AuditReport, audit: &Audit, requested: Option<&[RequestedCategory]>) -> String {
    let mut builder = ReplyBuilder::from_notes(&report.notes);
    if requested.is_some_and(|requested| requested.contains(&RequestedCategory::Pwa)) {
        builder.prepend_trusted_line(format!("Note: {PWA_REMOVED_MESSAGE}"));
    }
    if let Some(fingerprint) = audit.fingerprint.filter(|fingerprint| *fingerprint != report.fingerprint) {
        builder.push_note(format_args!(
            "The run with fingerprint {fingerprint:08x} has expired, is on another node or had other arguments. The \
             page was audited again, so values may differ."
        ));
    }
    let mut lines = Vec::from_iter((!report.scores.is_empty()).then(|| "## Lighthouse Scores".to_owned()));
    lines.extend(report.scores.iter().map(|(category, score)| match score {
        Some(score) => format!("- {}: {score}/100", category.display_name()),
        None => format!("- {}: N/A (not available; the warnings below say why)", category.display_name()),
    }));
    if !report.metrics.is_empty() {
        lines.push("\n## Lighthouse Lab Metrics".to_owned());
        lines.extend(report.metrics.iter().map(|(metric, value)| {
            let value = value
                .as_deref()
                .map(|value| porthole_wire::collapse_whitespace(value).chars().take(40).collect());
            format!("- {}: {}", metric.display_name(), value.unwrap_or("Unavailable".to_owned()))
        }));
        lines.push(
            "\nINP is not measured by this navigation audit; TBT is a responsiveness proxy.".to_owned(),
        );
    }
    let categories = report.categories.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    lines.push(format!("\n---\nURL: {}\nCategories: {categories}\nDevice: {}\n---", audit.url, audit.device));
    builder.push_trusted_text(lines.join("\n").trim_start());

    if report.url != UntrustedText::from(audit.url.to_string()) {
        builder.push_field("Final URL", &report.url);
    }
    if !report.warnings.is_empty() {
        builder.push_line("## Lighthouse Warnings");
        report.warnings.iter().for_each(|warning| builder.push_optional_field("-", warning));
    }
    push_findings(&mut builder, report, audit.find_query.is_some());
    builder.finish()
}

fn push_findings(builder: &mut ReplyBuilder, report: &AuditReport, has_query: bool) {
    if !report.findings.is_empty() {
        builder.push_line(if has_query { "## Matching Checks" } else { "## What Would Help Most" });
    } else if has_query {
        builder.push_line("No check has any of these words.");
    }
    for finding in &report.findings {
        builder.push_line(format_finding_heading(finding, has_query));
        builder.push_optional_field("  Gain:", &finding.estimated_savings);
        finding.detail_lines.iter().for_each(|line| builder.push_optional_field(" ", line));
    }
    let join_texts = |texts: &[UntrustedText]| {
        UntrustedText::from(texts.iter().map(UntrustedText::as_untrusted_str).collect::<Vec<_>>().join(", "))
    };
    let other_ids_label = if has_query { "Weaker matches:" } else { "Also failed:" };
    builder.push_optional_field(other_ids_label, &join_texts(&report.other_ids));
    if !report.findings.is_empty() {
        builder.push_optional_field("Not found:", &join_texts(&report.unmatched_words));
    }
    builder.push_line(format_args!(
        "[For a check's full detail, pass its id or other words as find, with fingerprint={:08x}.]",
        report.fingerprint
    ));
}

fn format_finding_heading(finding: &Finding, has_query: bool) -> String {
    let Finding { category, id, title, status, poor_metrics, .. } = finding;
    let metric_names: Vec<_> = poor_metrics.iter().map(|metric| metric.display_name()).collect();
    let qualifier = match &*metric_names {
        _ if has_query => format!(" ({status})"),
        [] => String::new(),
        _ => format!(" ({})", metric_names.join(", ")),
    };
    format!(
        "- {}{qualifier}: {} [{}]",
        category.display_name(),
        title.as_untrusted_str(),
        id.as_untrusted_str()
    )
}
