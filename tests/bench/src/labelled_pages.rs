//! A directory of saved pages with their main content, and the scores of extractors on them.
//!
//! The directory contains `html/<id>.html.gz`, and `expected.json` with the keys `"url"`, `"type"` and
//! `"main_content"` for each id.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use porthole_tests::fixtures::mock_site::{MockResponse, MockSite};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct LabelledPage {
    #[serde(skip)]
    pub id: String,
    #[serde(skip)]
    html_path: PathBuf,
    pub url: String,
    #[serde(rename = "type")]
    pub page_type: String,
    pub main_content: String,
}

/// Returns the pages sorted by id.
pub fn load_pages(directory: &Path) -> Vec<LabelledPage> {
    let path = directory.join("expected.json");
    let source = fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let pages: BTreeMap<String, LabelledPage> =
        serde_json::from_slice(&source).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let add_id =
        |(id, page)| LabelledPage { html_path: directory.join(format!("html/{id}.html.gz")), id, ..page };
    pages.into_iter().map(add_id).collect()
}

pub fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

impl LabelledPage {
    fn read_html(&self) -> Vec<u8> {
        let mut html = Vec::new();
        flate2::read::GzDecoder::new(fs::File::open(&self.html_path).unwrap())
            .read_to_end(&mut html)
            .unwrap();
        html
    }

    /// Returns the page's URL on `site`.
    pub fn serve_html(&self, site: &MockSite) -> String {
        let response = MockResponse::new("text/html; charset=utf-8", self.read_html());
        site.serve_response(&format!("/{}/", self.id), response)
    }

    /// Returns the F1 score of `actual` against `main_content`, compared as multisets of lower-case words.
    pub fn compute_f1_score(&self, actual: &str) -> f64 {
        let mut word_counts = HashMap::<String, [u32; 2]>::new();
        for (text_index, text) in [actual, &self.main_content].into_iter().enumerate() {
            split_words(text)
                .for_each(|word| word_counts.entry(word.to_lowercase()).or_default()[text_index] += 1);
        }
        let shared_count: u32 = word_counts.values().map(|[actual, expected]| actual.min(expected)).sum();
        let total_count: u32 = word_counts.values().flatten().sum();
        if total_count == 0 { 1.0 } else { f64::from(2 * shared_count) / f64::from(total_count) }
    }

    /// Returns the score of `rs-trafilatura` on the page's source and URL. A failure or a panic scores as no text.
    pub fn score_trafilatura(&self) -> f64 {
        let options = rs_trafilatura::Options { url: Some(self.url.clone()), ..Default::default() };
        let html = self.read_html();
        let result = std::panic::catch_unwind(|| rs_trafilatura::extract_bytes_with_options(&html, &options));
        self.compute_f1_score(&result.ok().and_then(Result::ok).map_or_default(|result| result.content_text))
    }
}

/// Prints the mean of each page's `[Porthole, rs-trafilatura]` scores, for each page type and for all pages. Returns
/// those rows.
pub fn print_score_table(pages: &[LabelledPage], scores: &[[f64; 2]]) -> BTreeMap<String, [f64; 2]> {
    let mut totals = BTreeMap::<&str, (u32, [f64; 2])>::new();
    for (page, [porthole_score, peer_score]) in pages.iter().zip(scores) {
        for name in ["All pages", &page.page_type] {
            let (page_count, sums) = totals.entry(name).or_default();
            (*page_count, *sums) = (*page_count + 1, [sums[0] + porthole_score, sums[1] + peer_score]);
        }
    }
    println!("| Main-content F1 | Pages | Porthole | rs-trafilatura |\n|---|---|---|---|");
    let print_row = |(name, (page_count, sums)): (&str, (u32, [f64; 2]))| {
        let means = sums.map(|sum| sum / f64::from(page_count));
        println!("| {name} | {page_count} | {:.3} | {:.3} |", means[0], means[1]);
        (name.to_owned(), means)
    };
    totals.into_iter().map(print_row).collect()
}
