//! Formats timestamps, given in milliseconds since the Unix epoch.

use chrono::{DateTime, SecondsFormat, Utc};

fn to_utc(timestamp_ms: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(timestamp_ms).unwrap_or_default()
}

/// Formats as RFC 3339.
pub(crate) fn format_timestamp(timestamp_ms: i64) -> String {
    to_utc(timestamp_ms).to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// Formats as `2027-01-31 00:00 UTC`.
pub(crate) fn format_date_time(timestamp_ms: i64) -> String {
    to_utc(timestamp_ms).format("%Y-%m-%d %H:%M UTC").to_string()
}

/// Formats as `31 Jan 2027`.
pub(crate) fn format_date(timestamp_ms: i64) -> String {
    to_utc(timestamp_ms).format("%-d %b %Y").to_string()
}
