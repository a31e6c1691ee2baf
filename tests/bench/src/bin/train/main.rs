//! Trains the main-content model on a directory of labelled pages, and cross-validates it by host.

mod boosting;
mod capture;
mod examples;
mod labels;
mod linear;

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use porthole_bench::labelled_pages::{LabelledPage, load_pages, print_score_table};
use porthole_extract::{
    Document,
    training::{FeatureWriter, Model, Page, PageTokens},
};
use porthole_tests::get_repository_path;

use crate::examples::{Example, FOLD_COUNT};

/// The forest sees one host in this many without its words, so that it also works in other languages.
const WORDLESS_HOST_PERIOD: u64 = 16;

fn exclude_fold<'a, 'b>(examples: &[&'a Example<'b>], fold: usize) -> Vec<&'a Example<'b>> {
    examples.iter().copied().filter(|example| example.get_fold() != fold).collect()
}

/// The forest learns from linear scores of hosts that the token weights were not fitted to, as it gets when serving.
fn train_model(examples: &[&Example<'_>]) -> Model {
    let (mut rows, mut samples) = (Vec::new(), Vec::new());
    for fold in (0..FOLD_COUNT).filter(|fold| examples.iter().any(|example| example.get_fold() == *fold)) {
        let token_weights = linear::fit_token_weights(&exclude_fold(examples, fold));
        for example in examples.iter().filter(|example| example.get_fold() == fold) {
            let mut tokens = PageTokens::new(&example.page);
            if (example.host >> 8).is_multiple_of(WORDLESS_HOST_PERIOD) {
                tokens.remove_words(&example.page);
            }
            let writer = FeatureWriter::new(&example.page, &tokens, &token_weights);
            for sample in &example.samples {
                writer.write_features(sample.line_index, &mut rows);
                samples.push(sample);
            }
        }
    }
    Model {
        token_weights: linear::fit_token_weights(examples),
        forest: boosting::fit_forest(&rows, &samples),
    }
}

/// Returns the F1 score of the text that `read_page` would return, and the time that its selection took.
fn score_page(model: &Model, page: &LabelledPage, document: &Document) -> (f64, Duration) {
    let started_at = Instant::now();
    let main_content = model.select_main_content(document);
    let elapsed = started_at.elapsed();
    (page.compute_f1_score(&main_content.as_ref().map_or(document, |main| &main.document).text), elapsed)
}

fn cross_validate(pages: &[LabelledPage], documents: &[Document], examples: &[&Example<'_>]) {
    let models: Vec<_> = (0..FOLD_COUNT).map(|fold| train_model(&exclude_fold(examples, fold))).collect();
    let score_example = |index: usize| {
        let (score, elapsed) =
            score_page(&models[examples[index].get_fold()], &pages[index], &documents[index]);
        ([score, pages[index].score_trafilatura()], elapsed)
    };
    let (scores, mut times): (Vec<_>, Vec<_>) = (0..pages.len()).map(score_example).unzip();
    print_score_table(pages, &scores);
    times.sort();
    let [median, slow] = [50, 99].map(|percentile| times[times.len() * percentile / 100]);
    println!("\nSelection takes {median:.1?} on the median page, and {slow:.1?} at the 99th percentile.");
}

fn main() {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let (dataset_directory, cache_directory) = match &*arguments {
        [dataset_directory] => (dataset_directory, None),
        [dataset_directory, cache_directory] => (dataset_directory, Some(&**cache_directory)),
        _ => panic!("usage: make train PAGES=<directory of labelled pages> [CAPTURES=<cache directory>]"),
    };
    let pages = load_pages(dataset_directory);
    let documents = capture::capture_documents(&pages, cache_directory);
    let examples: Vec<_> = pages
        .iter()
        .zip(&documents)
        .map(|(page, document)| Example::new(page, Page::new(document)))
        .collect();
    let examples: Vec<_> = examples.iter().collect();
    let path = get_repository_path("common/extract/model/main_content.bin");
    let bytes = postcard::to_vec(&train_model(&examples)).unwrap();
    fs::write(&path, &bytes).unwrap();
    println!(
        "Wrote {} bytes to {}. Cross-validating in {FOLD_COUNT} folds by host.\n",
        bytes.len(),
        path.display()
    );
    cross_validate(&pages, &documents, &examples);
}
