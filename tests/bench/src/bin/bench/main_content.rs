//! Compares `read_page`'s main content of labelled pages with that of `rs-trafilatura` on their HTML source.

use std::path::Path;

use futures::{StreamExt, stream};
use porthole_bench::labelled_pages::{LabelledPage, load_pages, print_score_table};
use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::hosts::{Host, HostKind},
};
use serde_json::json;

use crate::TargetResults;

pub(crate) async fn run_benchmark(targets: &mut TargetResults, dataset_directory: &Path) {
    let pages = load_pages(dataset_directory);
    let (host, site) = (Host::start(HostKind::Binary, &[]).await, MockSite::start());
    let client = host.connect_mcp_client().await;
    let score_page = async |page: &LabelledPage| {
        let arguments = json!({ "onlyMainContent": true, "maxChars": 200_000 });
        let reply = client.read_page_with(&page.serve_html(&site), arguments).await;
        [page.compute_f1_score(if reply.is_error { "" } else { reply.get_body() }), page.score_trafilatura()]
    };
    let scores: Vec<_> = stream::iter(&pages).map(score_page).buffered(2).collect().await;
    let mean_scores = print_score_table(&pages, &scores);
    println!();
    for (name, [porthole_score, peer_score]) in mean_scores {
        let margin = porthole_score - peer_score;
        targets.record_result(
            margin > 0.0,
            &format!("{name}: Porthole's F1 is {margin:+.3} from rs-trafilatura's (target above)"),
        );
    }
    host.stop().await;
}
