//! Dashboard section with an account's call counts and a daily chart.

use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::{
    context::state::AppState,
    platform::time::{format_date, format_date_time},
    store::{
        AccountId, DAY_MS,
        account::{summary::AccountSummary, usage::DailyUsage},
    },
};

const CHART_DAY_COUNT: i64 = 30;

fn count_calls(usage: &[DailyUsage], days: &std::ops::Range<i64>) -> u64 {
    usage
        .iter()
        .filter(|daily_usage| days.contains(&daily_usage.day))
        .map(|daily_usage| u64::from(daily_usage.call_count))
        .sum()
}

/// Formats the call count of the current period, such as "12 of 1000".
pub(super) fn format_period_usage(state: &AppState, account: &AccountId, summary: &AccountSummary) -> String {
    let limits = state.settings.limits.with_overrides(&summary.overrides);
    let call_count = count_calls(&summary.usage, &limits.period.get_day_range(state.now_ms()));
    if account.is_owner() { call_count.to_string() } else { format!("{call_count} of {}", limits.max_calls) }
}

pub(super) fn get_period_label(state: &AppState) -> &'static str {
    match state.settings.limits.period {
        crate::store::account::usage::QuotaPeriod::Day => "today",
        crate::store::account::usage::QuotaPeriod::Month => "this month",
    }
}

pub(super) fn render_section(state: &AppState, account: &AccountId, summary: &AccountSummary) -> Markup {
    let (limits, today) = (state.settings.limits.with_overrides(&summary.overrides), state.now_ms() / DAY_MS);
    let days = today + 1 - CHART_DAY_COUNT..today + 1;
    let counts: Vec<_> =
        days.clone().map(|day| (day, count_calls(&summary.usage, &(day..day + 1)))).collect();
    let max_daily_count = counts.iter().map(|(_, count)| *count).max().unwrap_or(0);
    let mut counts_by_tool = BTreeMap::<_, u64>::new();
    for daily_usage in summary.usage.iter().filter(|daily_usage| days.contains(&daily_usage.day)) {
        *counts_by_tool.entry(&daily_usage.tool).or_default() += u64::from(daily_usage.call_count);
    }
    let counts_by_tool =
        counts_by_tool.iter().map(|(tool, count)| format!("{tool} {count}")).collect::<Vec<_>>().join(" · ");
    let total = count_calls(&summary.usage, &days);
    html! {
        section.card {
            h2 { "Usage" }
            dl.figures {
                div { dt { "Calls " (get_period_label(state)) } dd { (format_period_usage(state, account, summary)) } }
                div { dt { "Last " (CHART_DAY_COUNT) " days" } dd { (total) } }
                @if !account.is_owner() {
                    div { dt { "At once" } dd { (limits.max_concurrent_calls) } }
                    div { dt { "Longest run" } dd { (limits.max_run_seconds) " s" } }
                }
            }
            figure {
                svg role="img" aria-label={ "Calls on each of the last " (CHART_DAY_COUNT) " days: " (total) " in all, and at most " (max_daily_count) " on one day" }
                    viewBox={ "0 0 " (CHART_DAY_COUNT * 10) " 100" } preserveAspectRatio="none" {
                    @for (day, count) in counts.iter().filter(|(_, count)| *count > 0) {
                        @let height = (count * 100).div_ceil(max_daily_count).max(2);
                        rect x=((day - days.start) * 10 + 1) y=(100 - height) width="8" height=(height) { title { (format_date(day * DAY_MS)) ": " (count) } }
                    }
                }
                figcaption { span { (format_date(days.start * DAY_MS)) } span { "Busiest day: " (max_daily_count) } span { "Today" } }
            }
            p {
                small {
                    @if !counts_by_tool.is_empty() { (counts_by_tool) ". " }
                    "Failed calls are not counted. "
                    @if account.is_owner() { "The owner has no limits." } @else { "The count resets at " (format_date_time(limits.period.get_day_range(state.now_ms()).end * DAY_MS)) "." }
                }
            }
        }
    }
}
