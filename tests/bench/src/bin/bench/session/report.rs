//! The tables, the chart and the targets of the session latencies.

use super::{
    CallResult,
    network::RequestCounts,
    sites::{PAGE_COUNT, Site},
};
use crate::{
    TargetResults, chart, print_table_header, print_table_row,
    readers::ServerKind,
    timing::{Timing, compute_speedup},
};

const MIN_FOLLOW_UP_SPEEDUP: f64 = 20.0;

#[derive(Clone, Copy)]
enum Measure {
    FirstPage,
    NextPage,
    LastPage,
    FollowUp,
    WholeSession,
}

impl Measure {
    fn get_label(self) -> &'static str {
        match self {
            Self::FirstPage => "first page",
            Self::NextPage => "next page",
            Self::LastPage => "last page",
            Self::FollowUp => "follow-up",
            Self::WholeSession => "whole session",
        }
    }
}

pub(super) struct ReaderResults {
    server: ServerKind,
    /// Indexed by site, round and call.
    timings: Vec<Vec<Vec<Timing>>>,
    /// The sums over the first round.
    request_counts: RequestCounts,
}

impl ReaderResults {
    pub(super) fn new(server: ServerKind, site_count: usize) -> Self {
        Self { server, timings: vec![Vec::new(); site_count], request_counts: RequestCounts::default() }
    }

    pub(super) fn add_session(
        &mut self,
        site_index: usize,
        calls: &[CallResult],
        request_counts: RequestCounts,
    ) {
        if self.timings[site_index].is_empty() {
            self.request_counts.site += request_counts.site;
            self.request_counts.tracker += request_counts.tracker;
        }
        self.timings[site_index].push(calls.iter().map(CallResult::to_timing).collect());
    }

    /// Returns the medians over the rounds: one for each next page, or else a single one.
    fn list_site_medians(&self, site_index: usize, measure: Measure) -> Vec<Timing> {
        let sessions = &self.timings[site_index];
        let call_indices = match measure {
            Measure::FirstPage => 0..1,
            Measure::NextPage => 1..PAGE_COUNT,
            Measure::LastPage => PAGE_COUNT - 1..PAGE_COUNT,
            Measure::FollowUp => PAGE_COUNT..PAGE_COUNT + 1,
            Measure::WholeSession => {
                let totals: Vec<_> = sessions.iter().map(|calls| Timing::from_steps(calls)).collect();
                return vec![Timing::from_runs(&totals)];
            }
        };
        call_indices
            .map(|index| Timing::from_runs(&sessions.iter().map(|calls| calls[index]).collect::<Vec<_>>()))
            .collect()
    }

    fn summarize_site(&self, site_index: usize, measure: Measure) -> Timing {
        Timing::from_runs(&self.list_site_medians(site_index, measure))
    }

    fn list_medians(&self, measure: Measure) -> impl Iterator<Item = Timing> {
        (0..self.timings.len()).flat_map(move |site_index| self.list_site_medians(site_index, measure))
    }

    fn compute_speedup_over(&self, baseline: &Self, measure: Measure) -> f64 {
        compute_speedup(self.list_medians(measure).zip(baseline.list_medians(measure)))
    }

    /// Returns the number of complete replies, and of all replies.
    fn count_replies(&self) -> (usize, usize) {
        let timings = || self.timings.iter().flatten().flatten();
        (timings().filter(|timing| timing.is_complete).count(), timings().count())
    }
}

fn list_reader_names(results: &[ReaderResults]) -> Vec<&'static str> {
    results.iter().map(|reader| reader.server.get_display_name()).collect()
}

pub(super) fn render_chart(sites: &[Site], results: &[ReaderResults]) -> String {
    let mut rows = Vec::new();
    for measure in [Measure::FirstPage, Measure::NextPage] {
        for (site_index, site) in sites.iter().enumerate() {
            let timings = results.iter().map(|reader| reader.summarize_site(site_index, measure)).collect();
            rows.push((format!("{}, {}", site.name, measure.get_label()), timings));
        }
    }
    chart::render_svg(&list_reader_names(results), &rows)
}

pub(super) fn print_tables(sites: &[Site], results: &[ReaderResults]) {
    let print_header = |title: &str| print_table_header(&[vec![title], list_reader_names(results)].concat());
    let print_row = |title: &str, format_cell: &dyn Fn(&ReaderResults) -> String| {
        print_table_row([title.to_owned()].into_iter().chain(results.iter().map(format_cell)));
    };
    let call_measures = [Measure::FirstPage, Measure::NextPage, Measure::FollowUp];
    for measures in [&call_measures[..], &[Measure::WholeSession]] {
        let labels: Vec<_> = measures.iter().map(|measure| measure.get_label()).collect();
        print_header(&format!("ms: {}", labels.join(" / ")));
        for (site_index, site) in sites.iter().enumerate() {
            print_row(&site.name, &|reader| {
                let timings =
                    measures.iter().map(|&measure| reader.summarize_site(site_index, measure).to_string());
                timings.collect::<Vec<_>>().join(" / ")
            });
        }
    }
    print_header("Summary");
    print_row("Rounds", &|reader| reader.timings[0].len().to_string());
    print_row("Complete replies", &|reader| {
        let (complete_count, total_count) = reader.count_replies();
        format!("{complete_count} of {total_count}")
    });
    print_row("Requests in a round: sites / trackers", &|reader| {
        format!("{} / {}", reader.request_counts.site, reader.request_counts.tracker)
    });
    for measure in call_measures.into_iter().chain([Measure::WholeSession]) {
        print_row(&format!("Time to the first column's, {}", measure.get_label()), &|reader| {
            let ratio = results[0].compute_speedup_over(reader, measure);
            if ratio.is_nan() { "✗".to_owned() } else { format!("{ratio:.2}") }
        });
    }
}

pub(super) fn check_targets(targets: &mut TargetResults, results: &[ReaderResults]) {
    let is_devtools: fn(ServerKind) -> bool = |server| server == ServerKind::DevTools;
    let fastest_peer: (_, fn(ServerKind) -> bool) =
        ("the fastest Chromium peer, ", ServerKind::is_chromium_peer);
    let peer_targets = [
        (Measure::NextPage, fastest_peer, 1.5),
        (Measure::FirstPage, fastest_peer, 1.2),
        (Measure::NextPage, ("", is_devtools), 2.5),
        (Measure::FirstPage, ("", is_devtools), 1.8),
        (Measure::WholeSession, fastest_peer, 2.0),
    ];
    for porthole in results.iter().filter(|reader| reader.server.get_host_kind().is_some()) {
        let (name, (complete_count, total_count)) =
            (porthole.server.get_display_name(), porthole.count_replies());
        targets.record_result(
            complete_count == total_count,
            &format!("{name}: {complete_count} of {total_count} replies are complete (target all)"),
        );
        for (measure, (peer_description, is_baseline), min_speedup) in peer_targets {
            let peers = results.iter().filter(|peer| is_baseline(peer.server));
            let lowest_speedup = peers
                .map(|peer| (porthole.compute_speedup_over(peer, measure), peer.server.get_display_name()))
                .filter(|(speedup, _)| !speedup.is_nan())
                .min_by(|first, second| first.0.total_cmp(&second.0));
            let label = measure.get_label();
            match lowest_speedup {
                Some((speedup, peer_name)) => targets.record_result(
                    speedup >= min_speedup,
                    &format!(
                        "{name}, {label}: {speedup:.2}x as fast as {peer_description}{peer_name} (target {min_speedup}x)"
                    ),
                ),
                None => println!("Not measured: {name}, {label} (target {min_speedup}x): no complete reply to compare"),
            }
        }
        let [last_page_speedup, first_page_speedup] =
            [Measure::LastPage, Measure::FirstPage].map(|baseline| {
                compute_speedup(porthole.list_medians(Measure::FollowUp).zip(porthole.list_medians(baseline)))
            });
        targets.record_result(
            last_page_speedup >= MIN_FOLLOW_UP_SPEEDUP,
            &format!(
                "{name}, follow-up: {last_page_speedup:.1}x as fast as the first read of its page \
                (target {MIN_FOLLOW_UP_SPEEDUP}x), and {first_page_speedup:.1}x as fast as the site's first page"
            ),
        );
    }
}
