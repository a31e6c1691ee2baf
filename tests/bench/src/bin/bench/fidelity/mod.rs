//! Compares the text of `read_page` on real sites with two independent views of each page.
//!
//! Environment variables: `SITES` lists the names of the sites to compare, and `OUTPUT_DIRECTORY`
//! is where the details are written.

mod compare;
mod corpus;
mod notes;
mod report;
mod tokens;
mod views;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use porthole_tests::{
    get_repository_path,
    harness::{
        hosts::{build_isolated_command, find_binary},
        mcp_client::{McpClient, ProtocolGeneration},
        process::{Process, Signal},
    },
};
use tempfile::TempDir;

use self::{corpus::ServedSite, report::PageResult};
use crate::{
    TargetResults,
    page_text::{PageText, read_whole_page},
};

async fn compare_page(
    client: &McpClient,
    site: &ServedSite,
    site_name: &str,
    page: &str,
    output_directory: &Path,
) -> Result<PageResult, String> {
    let view_directory = site.get_view_directory(page);
    let views = views::load_views(&view_directory).await?;
    let PageText { text, notes } = read_whole_page(client, &site.build_url(page)).await?;
    let text_path = output_directory.join(format!("{site_name}/{}.txt", page.replace(['/', '?', '#'], "_")));
    fs::create_dir_all(text_path.parent().unwrap()).unwrap();
    fs::write(&text_path, &text).unwrap();
    let differences = compare::find_differences(&text, &views);
    let attach_classification = |note: String| {
        let classification = notes::classify_note(&note, &views, &differences);
        (note, classification)
    };
    Ok(PageResult {
        site_name: site_name.to_owned(),
        page: page.to_owned(),
        screenshot_path: view_directory.join("screenshot.png"),
        text_path,
        notes: notes.into_iter().map(attach_classification).collect(),
        differences,
    })
}

/// Without `manifest_path`, the repository's corpus is used.
pub(crate) async fn run_benchmark(targets: &mut TargetResults, manifest_path: Option<&Path>) {
    let default_manifest_path = get_repository_path("tests/bench/fidelity.toml");
    let sites = corpus::load_manifest(manifest_path.unwrap_or(&default_manifest_path));
    let output_directory =
        env::var_os("OUTPUT_DIRECTORY").map_or_else(|| get_repository_path("target/fidelity"), PathBuf::from);
    fs::create_dir_all(&output_directory).unwrap();
    let details_path = output_directory.join("details.md");

    let home_directory = TempDir::new().unwrap();
    let mut server = Process::start(build_isolated_command(find_binary(), &home_directory, &[]).arg("serve"));
    let endpoint_url = server.wait_for_output("is serving ").await;
    let client = McpClient::connect_http(&endpoint_url, ProtocolGeneration::Modern).await;

    let (mut results, mut details, mut error_count) = (Vec::new(), String::new(), 0);
    for (site_name, site) in &sites {
        let served_site = ServedSite::start(site_name, site).await;
        let locate_page = |page: &String| (served_site.build_url(page), served_site.get_view_directory(page));
        views::capture_missing_views(&site.pages.iter().map(locate_page).collect::<Vec<_>>()).await;
        for page in &site.pages {
            match compare_page(&client, &served_site, site_name, page, &output_directory).await {
                Ok(result) => {
                    details.push_str(&result.format_details());
                    results.push(result);
                }
                Err(error) => {
                    eprintln!("{site_name} {page}: {error}");
                    details.extend(["## ", site_name, " ", page, "\n\n- Error: ", &error, "\n\n"]);
                    error_count += 1;
                }
            }
        }
        fs::write(&details_path, &details).unwrap();
    }
    client.close().await;
    server.stop_with_signal(Signal::TERM).await;
    report::print_summary(targets, &results);
    targets.record_result(error_count == 0, &format!("{error_count} pages could not be compared (target 0)"));
    println!("Details: {}", details_path.display());
}
