//! Selects the lines of a page that are its main content.
//!
//! A trained model gives each line a probability, and the lines that raise the expected F1 score are kept. Rules add
//! what the training pages cannot teach: layout, and the structure that a reader needs.

mod features;
mod forest;
mod hashing;
mod model;
mod omission;
mod page;
mod protection;
mod roles;
mod selection;
mod tokens;
mod totals;
mod tree;

use std::sync::LazyLock;

use porthole_wire::Warning;

use self::{model::Model, page::Page};
use crate::document::Document;

/// What the trainer needs.
pub mod training {
    pub use super::{
        features::FeatureWriter,
        forest::{Forest, TreeNode},
        model::Model,
        page::Page,
        tokens::{PageTokens, TokenWeights},
    };
    pub use crate::numbers::compute_sigmoid;
}

pub struct MainContent {
    pub document: Document,
    /// Says what is left out, if anything is.
    pub warning: Option<Warning>,
}

/// Returns `None` if the main content cannot be identified.
pub fn extract_main_content(document: &Document) -> Option<MainContent> {
    static MODEL: LazyLock<Model> = LazyLock::new(|| {
        postcard::from_bytes(include_bytes!("../../model/main_content.bin"))
            .expect("`make train` wrote the model")
    });
    MODEL.select_main_content(document)
}

impl Model {
    /// Returns `None` if the main content cannot be identified.
    pub fn select_main_content(&self, document: &Document) -> Option<MainContent> {
        let page = Page::new(document);
        let probabilities = selection::apply_layout(&page, self.predict_probabilities(&page));
        let mut is_selected = selection::select_lines(&page, &probabilities)?;
        protection::restore_lines(&page, &probabilities, &mut is_selected);
        let lines: Vec<_> = page.tree.lines.iter().zip(&is_selected).collect();
        let selected_runs = lines.chunk_by(|(_, a), (_, b)| a == b).filter(|run| *run[0].1);
        let ranges: Vec<_> =
            selected_runs.map(|run| run[0].0.range.start..run[run.len() - 1].0.range.end).collect();
        Some(MainContent {
            document: document.select_ranges(&ranges),
            warning: omission::describe_omitted_lines(&page, &is_selected),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::extract_main_content;
    use crate::document::tests::{build_document_strategy, parse_document};

    const PARAGRAPH: &str =
        "\nThe board met on Monday, and agreed that the northern pier must close for the whole winter.\n";

    proptest! {
        #[test]
        fn main_content_is_a_subsequence_of_whole_lines(before in build_document_strategy(), after in build_document_strategy()) {
            let document = parse_document(&format!("{before}{PARAGRAPH}{after}"));
            if let Some(main) = extract_main_content(&document) {
                let list_lines = |text: &str| text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect::<Vec<_>>();
                let (all_lines, selected_lines) = (list_lines(&document.text), list_lines(&main.document.text));
                let mut remaining_lines = all_lines.iter();
                prop_assert!(!selected_lines.is_empty() && selected_lines.iter().all(|selected| remaining_lines.any(|line| line == selected)));
                prop_assert_eq!(main.warning.is_some(), selected_lines.len() < all_lines.len());
            }
        }
    }
}
