//! Measures how often `map` ranks the page that answers a natural question, and how often `find` returns the answer.
//!
//! The `SITES` environment variable lists the names of the sites to run. `tests/bench/questions/tuning.toml` describes
//! the fields of a manifest.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use flate2::read::GzDecoder;
use porthole_tests::{
    compress_gzip,
    fixtures::mock_site::{MockResponse, MockSite},
    get_repository_path,
    harness::{
        hosts::{Host, HostKind},
        mcp_client::{CONTENT_START_MARKER, McpClient, McpReply},
    },
};
use serde::Deserialize;
use serde_json::json;
use tower_http::services::ServeDir;

use crate::{
    TargetResults, compute_median, is_name_selected, manifest, measure_ms, print_table_header,
    print_table_row,
};

const MIN_TOP_FIVE_PERCENT: usize = 85;
const MIN_ANSWERED_PERCENT: usize = 90;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Site {
    /// The arguments of `infra/unpack-site.sh`.
    packages: Vec<String>,
    /// The directory to serve, relative to the unpacked packages.
    #[serde(default)]
    root: PathBuf,
    /// The URL path that `start` and `Question::pages` are relative to.
    #[serde(default)]
    base_path: String,
    /// The URL that stands for `base_path` in the site's `sitemap.xml.gz`.
    public_url: Option<String>,
    /// The page that `map` is called with.
    start: String,
    questions: Vec<Question>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Question {
    #[serde(rename = "question")]
    text: String,
    /// Every page that answers the question. `find` runs on the first.
    pages: Vec<String>,
    /// Alternative strings, any of which shows that a reply has the answer.
    answers: Vec<String>,
}

struct CallMetrics {
    char_count: f64,
    duration_ms: f64,
}

impl CallMetrics {
    fn new(reply: &McpReply, duration_ms: f64) -> Self {
        Self { char_count: u32::try_from(reply.text.chars().count()).unwrap().into(), duration_ms }
    }
}

struct QuestionResult<'a> {
    site_name: &'a str,
    question: &'a Question,
    /// The 1-based position of the first of `Question::pages` to appear in the reply of `map`.
    rank: Option<usize>,
    is_answered: bool,
    map: CallMetrics,
    find: CallMetrics,
}

impl QuestionResult<'_> {
    fn is_in_top_five(&self) -> bool {
        self.rank.is_some_and(|rank| rank <= 5)
    }
}

/// Serves `site` on its own port until the result is dropped.
async fn serve_site(site_name: &str, site: &Site) -> MockSite {
    let root_directory = manifest::unpack_packages(site_name, &site.packages).await.join(&site.root);
    let (server, base_path) = (MockSite::start(), &site.base_path);
    let base_directory = root_directory.join(base_path.trim_start_matches('/'));
    for page in site.questions.iter().flat_map(|question| &question.pages) {
        assert!(base_directory.join(page).exists(), "{site_name} has no page {page}");
    }
    server.add_route("/*", axum::routing::any_service(ServeDir::new(root_directory)));
    if let Some(public_url) = &site.public_url {
        let file =
            File::open(base_directory.join("sitemap.xml.gz")).expect("`public_url` needs sitemap.xml.gz");
        let sitemap = io::read_to_string(GzDecoder::new(file))
            .unwrap()
            .replace(public_url, &server.build_url(&format!("{base_path}/")));
        server.serve_response(
            &format!("{base_path}/sitemap.xml.gz"),
            MockResponse::new("application/gzip", compress_gzip(sitemap.clone())),
        );
        server.serve_response(
            &format!("{base_path}/sitemap.xml"),
            MockResponse::new("application/xml", sitemap),
        );
    }
    server
}

/// Removes the fragment, `index.html` and the trailing slash, which do not change the page that `url` refers to.
fn normalize_url(url: &str) -> &str {
    let url = url.split_once('#').map_or(url, |(url, _)| url);
    url.strip_suffix("/index.html").unwrap_or(url).trim_end_matches('/')
}

fn normalize_text(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect()
}

/// Whether `reply` has content from the site. An error or an empty result counts as a miss.
fn has_content(reply: &McpReply) -> bool {
    if reply.is_error {
        eprintln!("error: {}", reply.text);
    }
    !reply.is_error && reply.text.contains(CONTENT_START_MARKER)
}

async fn run_site<'a>(client: &McpClient, site_name: &'a str, site: &'a Site) -> Vec<QuestionResult<'a>> {
    let server = serve_site(site_name, site).await;
    let build_url = |page: &String| server.build_url(&format!("{}/{page}", site.base_path));
    let (start_url, mut results) = (build_url(&site.start), Vec::new());
    for question in &site.questions {
        let expected_urls: Vec<_> = question.pages.iter().map(build_url).collect();
        let is_expected = |url: &str| {
            expected_urls.iter().any(|expected_url| normalize_url(expected_url) == normalize_url(url))
        };
        let (map_reply, map_ms) =
            measure_ms(client.map_site(&start_url, json!({ "search": question.text }))).await;
        let (find_reply, find_ms) =
            measure_ms(client.read_page_with(&expected_urls[0], json!({ "find": question.text }))).await;
        let urls = if has_content(&map_reply) { map_reply.list_urls() } else { Vec::new() };
        let passages =
            normalize_text(if has_content(&find_reply) { find_reply.get_marked_content() } else { "" });
        results.push(QuestionResult {
            site_name,
            question,
            rank: urls.into_iter().position(is_expected).map(|index| index + 1),
            is_answered: question.answers.iter().any(|answer| passages.contains(&normalize_text(answer))),
            map: CallMetrics::new(&map_reply, map_ms),
            find: CallMetrics::new(&find_reply, find_ms),
        });
    }
    results
}

fn print_summary_row<'a>(label: &str, results: &[QuestionResult<'a>]) {
    let format_count = |predicate: fn(&QuestionResult<'a>) -> bool| {
        let count = results.iter().filter(|result| predicate(result)).count();
        format!("{count} ({}%)", 100 * count / results.len())
    };
    let format_median = |get_value: fn(&QuestionResult) -> f64| {
        format!("{:.0}", compute_median(&results.iter().map(get_value).collect::<Vec<_>>()))
    };
    print_table_row([
        label.to_owned(),
        results.len().to_string(),
        format_count(|result| result.rank == Some(1)),
        format_count(QuestionResult::is_in_top_five),
        format_count(|result| result.is_answered),
        format_median(|result| result.map.char_count),
        format_median(|result| result.find.char_count),
        format_median(|result| result.map.duration_ms),
        format_median(|result| result.find.duration_ms),
    ]);
}

fn print_misses(results: &[QuestionResult]) {
    println!();
    for result in results {
        let (site_name, Question { text, pages, answers }) = (result.site_name, result.question);
        if !result.is_in_top_five() {
            let position = result.rank.map_or_else(|| "not listed".to_owned(), |rank| format!("rank {rank}"));
            println!("- `map`, {site_name}: {text:?} expected one of {pages:?}: {position}");
        }
        if !result.is_answered {
            println!("- `find`, {site_name}: {text:?} on {} expected one of {answers:?}", pages[0]);
        }
    }
    println!();
}

async fn run_manifest(
    targets: &mut TargetResults,
    client: &McpClient,
    manifest_name: &str,
    sites: &BTreeMap<String, Site>,
) {
    print_table_header(&[
        manifest_name,
        "Questions",
        "First",
        "Top five",
        "Answered",
        "Median `map` characters",
        "Median `find` characters",
        "Median `map` ms",
        "Median `find` ms",
    ]);
    let mut results = Vec::new();
    for (site_name, site) in sites {
        let site_results = run_site(client, site_name, site).await;
        print_summary_row(site_name, &site_results);
        results.extend(site_results);
    }
    print_summary_row("Total", &results);
    print_misses(&results);
    let total_count = results.len();
    let top_five_count = results.iter().filter(|result| result.is_in_top_five()).count();
    let answered_count = results.iter().filter(|result| result.is_answered).count();
    for (subject, count, min_percent) in [
        ("`map` has the page in its top five", top_five_count, MIN_TOP_FIVE_PERCENT),
        ("`find` returns the answer", answered_count, MIN_ANSWERED_PERCENT),
    ] {
        targets.record_result(
            100 * count >= min_percent * total_count,
            &format!(
                "{manifest_name}: {subject} for {count} of {total_count} questions (target {min_percent}%)"
            ),
        );
    }
}

fn list_default_manifests() -> Vec<PathBuf> {
    let entries = fs::read_dir(get_repository_path("tests/bench/questions")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort();
    paths
}

/// Without `manifest_path`, every manifest in `tests/bench/questions` is run, and each must meet the targets.
pub(crate) async fn run_benchmark(targets: &mut TargetResults, manifest_path: Option<&Path>) {
    let paths = manifest_path.map_or_else(list_default_manifests, |path| vec![path.to_owned()]);
    let manifests: Vec<BTreeMap<String, Site>> =
        paths.iter().map(|path| manifest::parse_sites(path)).collect();
    let site_names: Vec<_> = manifests.iter().flat_map(BTreeMap::keys).cloned().collect();
    let host = Host::start(HostKind::Binary, &[]).await;
    let client = host.connect_mcp_client().await;
    for (path, mut sites) in paths.iter().zip(manifests) {
        sites.retain(|name, _| is_name_selected("SITES", name, &site_names));
        if !sites.is_empty() {
            run_manifest(targets, &client, &path.file_stem().unwrap().to_string_lossy(), &sites).await;
        }
    }
    client.close().await;
    host.stop().await;
}
