//! Reads the labelled pages with the node's own code, as `read_page` does with `onlyMainContent`.

use std::{fs, path::Path};

use futures::{StreamExt, stream};
use porthole_bench::labelled_pages::LabelledPage;
use porthole_engine::{Lighthouse, Node, Settings, WarmupPolicy};
use porthole_extract::Document;
use porthole_tests::fixtures::mock_site::{MockSite, get_allowed_hosts};
use porthole_wire::{Format, ReadRequest, TextRange, settings::SettingsReader};

fn create_node(data_directory: &Path) -> Node {
    let lookup = |name: &str| match name {
        "PORTHOLE_PUBLIC_WEB" => Some("false".to_owned()),
        "PORTHOLE_ALLOW_HOSTS" => Some(get_allowed_hosts().to_owned()),
        "PORTHOLE_CHROME" => std::env::var(name).ok(),
        _ => None,
    };
    let lighthouse = Lighthouse::new(data_directory.into());
    let settings = Settings::read(&mut SettingsReader::new(&lookup), lighthouse, data_directory.into());
    let warmup_policy = WarmupPolicy {
        warm_context_count: 0,
        prewarms_audit: false,
        idle_timeout: None,
        persists_records: false,
    };
    Node::new(settings, warmup_policy)
}

/// A page that `read_page` would fail on has an empty document. Documents are cached in `cache_directory`.
#[tokio::main]
pub(crate) async fn capture_documents(
    pages: &[LabelledPage],
    cache_directory: Option<&Path>,
) -> Vec<Document> {
    let data_directory = tempfile::tempdir().unwrap();
    let (node, site) = (create_node(data_directory.path()), MockSite::start());
    let cache_directory = cache_directory.unwrap_or(data_directory.path());
    fs::create_dir_all(cache_directory).unwrap();
    let capture_document = async |page: &LabelledPage| {
        let path = cache_directory.join(format!("{}.json", page.id));
        if let Some(document) = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            return document;
        }
        let url = page.serve_html(&site).parse().unwrap();
        let request = ReadRequest {
            only_main_content: true,
            includes_collapsed: true,
            ..ReadRequest::new(url, Format::Text, TextRange { offset: 0, max_chars: 1 })
        };
        let result = node.read_document(request).await;
        let document: Document = result
            .inspect_err(|error| eprintln!("page {}: {error:?}", page.id))
            .ok()
            .flatten()
            .unwrap_or_default();
        fs::write(path, serde_json::to_vec(&document).unwrap()).unwrap();
        document
    };
    let documents = stream::iter(pages).map(capture_document).buffered(3).collect().await;
    node.shut_down().await;
    documents
}
