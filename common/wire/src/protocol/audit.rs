//! The request and the report of a Lighthouse audit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{UntrustedText, Warning, WebUrl};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Audit {
    pub url: WebUrl,
    /// `None` selects those of the stored run that `fingerprint` names, or all of them for a new run.
    pub categories: Option<Vec<Category>>,
    pub device: Device,
    /// If set, the findings are the checks that match it, in full.
    #[serde(rename = "find")]
    pub find_query: Option<String>,
    /// Names an earlier run, which the node uses instead of a new one if it still has it.
    pub fingerprint: Option<u32>,
}

impl Audit {
    /// Returns the categories that a new run audits.
    pub fn get_run_categories(&self) -> &[Category] {
        self.categories.as_deref().unwrap_or(&Category::ALL)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Category {
    Performance,
    Accessibility,
    BestPractices,
    Seo,
}

impl Category {
    pub const ALL: [Self; 4] = [Self::Performance, Self::Accessibility, Self::BestPractices, Self::Seo];

    pub fn display_name(self) -> &'static str {
        match self {
            Self::Performance => "Performance",
            Self::Accessibility => "Accessibility",
            Self::BestPractices => "Best Practices",
            Self::Seo => "SEO",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    #[default]
    Mobile,
    Desktop,
}

/// A performance metric. Each variant serializes to the id of the Lighthouse audit that measures it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    FirstContentfulPaint,
    LargestContentfulPaint,
    TotalBlockingTime,
    CumulativeLayoutShift,
    SpeedIndex,
    ServerResponseTime,
    TotalByteWeight,
}

impl Metric {
    pub const ALL: [Self; 7] = [
        Self::FirstContentfulPaint,
        Self::LargestContentfulPaint,
        Self::TotalBlockingTime,
        Self::CumulativeLayoutShift,
        Self::SpeedIndex,
        Self::ServerResponseTime,
        Self::TotalByteWeight,
    ];

    pub fn display_name(self) -> &'static str {
        match self {
            Self::FirstContentfulPaint => "FCP",
            Self::LargestContentfulPaint => "LCP",
            Self::TotalBlockingTime => "TBT",
            Self::CumulativeLayoutShift => "CLS",
            Self::SpeedIndex => "Speed Index",
            Self::ServerResponseTime => "Initial server response time",
            Self::TotalByteWeight => "Total transfer size",
        }
    }
}

crate::display_as_serialized!(Category, CheckStatus, Device, Metric);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditReport {
    /// The final URL, after redirects.
    pub url: UntrustedText,
    /// Identifies the run, for `Audit::fingerprint`.
    #[serde(default)]
    pub fingerprint: u32,
    /// The categories that the findings cover.
    #[serde(default)]
    pub categories: Vec<Category>,
    /// Scores from 0 to 100. `None` if Lighthouse could not compute one; `warnings` then has the reason.
    pub scores: Vec<(Category, Option<u8>)>,
    /// Lighthouse's display values. They are formatted numbers, so they contain no page-controlled text.
    pub metrics: Vec<(Metric, Option<String>)>,
    pub findings: Vec<Finding>,
    /// The ids of the failed or, with `Audit::find_query`, matching checks that are not in `findings`.
    #[serde(default)]
    pub other_ids: Vec<UntrustedText>,
    /// The words of `Audit::find_query` that no check contains.
    #[serde(default)]
    pub unmatched_words: Vec<UntrustedText>,
    pub warnings: Vec<UntrustedText>,
    pub notes: Vec<Warning>,
}

/// The result of one Lighthouse check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub category: Category,
    /// Lighthouse's id of the check.
    #[serde(default)]
    pub id: UntrustedText,
    pub title: UntrustedText,
    #[serde(default)]
    pub status: CheckStatus,
    /// The metrics that score below 90, and whose elements or URLs the finding names.
    #[serde(default)]
    pub poor_metrics: Vec<Metric>,
    /// The estimated savings from fixing the finding.
    #[serde(rename = "gain")]
    pub estimated_savings: UntrustedText,
    /// The affected elements and resources, with their values.
    #[serde(default)]
    pub detail_lines: Vec<UntrustedText>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStatus {
    #[default]
    Failed,
    Passed,
    /// The check has data, but no score.
    Informative,
    NotApplicable,
    /// Lighthouse does not automate the check.
    Manual,
    Error,
}
