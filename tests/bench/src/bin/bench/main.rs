//! `make bench`: compares Porthole with its peers on the same workloads in one run. docs/performance.md describes the
//! method.
//!
//! Arguments select benchmarks by name. An argument that contains `/` is the directory of labelled pages for `main`,
//! or the manifest of sites for `session`, `load`, `fidelity` and `questions`. The `BINARY` environment variable is the
//! `porthole` binary to run. The exit code is non-zero if a target is missed.

mod audit;
mod browse_step;
mod chart;
mod fidelity;
mod interfaces;
mod large_table;
mod main_content;
mod manifest;
mod overhead;
mod page_text;
mod questions;
mod read_latency;
mod readers;
mod replay;
mod resource_usage;
mod runtime_latency;
mod scaling;
mod session;
mod site_map;
mod task_scores;
mod timing;
mod tool_list;

use std::{env, path::Path, process::ExitCode, time::Instant};

use porthole_tests::harness::{hosts, process::Process};

#[tokio::main]
async fn main() -> ExitCode {
    let (dataset_paths, benchmark_names): (Vec<_>, Vec<_>) =
        env::args().skip(1).partition(|argument| argument.contains('/'));
    let is_selected = |name: &str| {
        benchmark_names.is_empty() || benchmark_names.iter().any(|selected_name| selected_name == name)
    };
    let mut targets = TargetResults::default();
    if let Some(path) = env::var_os("BINARY") {
        hosts::override_binary_path(std::fs::canonicalize(path).expect("BINARY does not exist"));
    }
    let (dataset_directories, manifest_paths): (Vec<_>, Vec<_>) =
        dataset_paths.iter().map(Path::new).partition(|path| path.is_dir());
    let manifest_path = manifest_paths.first().copied();
    for benchmark in [session::Benchmark::Latency, session::Benchmark::Throughput] {
        if is_selected(benchmark.get_name()) {
            Box::pin(session::run_benchmark(&mut targets, benchmark, manifest_path)).await;
        }
    }
    if is_selected("read") {
        read_latency::run_benchmark(&mut targets).await;
    }
    if is_selected("table") {
        large_table::run_benchmark(&mut targets).await;
    }
    if is_selected("overhead") {
        overhead::run_benchmark(&mut targets).await;
    }
    if is_selected("cost") {
        resource_usage::run_benchmark(&mut targets).await;
    }
    if is_selected("sizes") {
        scaling::run_benchmark(&mut targets).await;
    }
    if is_selected("interfaces") {
        Box::pin(interfaces::run_benchmark(&mut targets)).await;
    }
    if is_selected("main") {
        match dataset_directories.first() {
            Some(dataset_directory) => {
                main_content::run_benchmark(&mut targets, dataset_directory).await;
            }
            None => println!("\nMain content is left out. PAGES=<folder> names labelled pages for it."),
        }
    }
    // These two benchmarks download their sites, so they run only when selected explicitly.
    if benchmark_names.iter().any(|name| name == "fidelity") {
        Box::pin(fidelity::run_benchmark(&mut targets, manifest_path)).await;
    }
    if benchmark_names.iter().any(|name| name == "questions") {
        Box::pin(questions::run_benchmark(&mut targets, manifest_path)).await;
    }
    if is_selected("runtime") {
        Box::pin(runtime_latency::run_benchmark(&mut targets)).await;
    }
    if is_selected("step") {
        Box::pin(browse_step::run_benchmark(&mut targets)).await;
    }
    if is_selected("replay") {
        Box::pin(replay::run_benchmark(&mut targets)).await;
    }
    // This benchmark calls a paid model API, so it runs only when selected explicitly.
    if env::args().any(|argument| argument == "tasks") {
        task_scores::run_benchmark(&mut targets).await;
    }
    if is_selected("map") {
        site_map::run_benchmark(&mut targets).await;
    }
    if is_selected("audit") {
        audit::run_benchmark(&mut targets).await;
    }
    if is_selected("edge") {
        tool_list::run_benchmark(&mut targets).await;
    }
    if targets.met_count > 0 && targets.missed_count == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

#[derive(Default)]
struct TargetResults {
    met_count: usize,
    missed_count: usize,
}

impl TargetResults {
    fn record_result(&mut self, is_met: bool, description: &str) {
        *(if is_met { &mut self.met_count } else { &mut self.missed_count }) += 1;
        println!("{}: {description}", if is_met { "Met" } else { "MISSED" });
    }
}

/// Whether the list in the environment variable `variable` contains `name`. An empty or unset list selects every name.
fn is_name_selected(variable: &str, name: &str, valid_names: &[impl AsRef<str>]) -> bool {
    let list = env::var(variable).unwrap_or_default();
    let selected_names: Vec<_> = list.split([',', ' ']).filter(|name| !name.is_empty()).collect();
    let valid_names: Vec<_> = valid_names.iter().map(AsRef::as_ref).collect();
    for name in &selected_names {
        assert!(valid_names.contains(name), "{variable} has {name:?}, which is not one of {valid_names:?}");
    }
    selected_names.is_empty() || selected_names.contains(&name)
}

fn compute_median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

fn print_table_row(cells: impl IntoIterator<Item = impl Into<String>>) {
    println!("| {} |", cells.into_iter().map(Into::into).collect::<Vec<_>>().join(" | "));
}

fn print_table_header(cells: &[&str]) {
    println!();
    print_table_row(cells.iter().copied());
    println!("|{}", "---|".repeat(cells.len()));
}

/// Returns the peak resident set size (`VmHWM`) of `process`, in MiB.
fn read_peak_memory_mib(process: &Process) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id()))
        .expect("memory is measured on Linux");
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}

fn compute_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

async fn measure_ms<T>(future: impl Future<Output = T>) -> (T, f64) {
    let start_time = Instant::now();
    (future.await, start_time.elapsed().as_secs_f64() * 1000.0)
}
