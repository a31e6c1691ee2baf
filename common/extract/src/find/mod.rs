//! Finds the passages, or the lines of a list, that best match a query.

mod context;
mod embedding;
mod feedback;
mod form;
mod lexical;
mod passages;
mod ranking;
mod scopes;
mod selection;
mod semantic;
mod splitter;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::cmp::Reverse;

use porthole_wire::{PassageMatches, SearchTerms, TermScores, TextRange};

use self::passages::SplitText;
use crate::indexed_text::IndexedText;

pub(super) fn find_best_passages(
    indexed_text: &IndexedText,
    query: &str,
    window: TextRange,
) -> PassageMatches {
    let split_text = SplitText::new(&indexed_text.rendered, indexed_text.to_byte_offset(window.offset));
    let mut terms = SearchTerms::new(query);
    let ranking = ranking::rank_passages(&split_text, query, &mut terms);
    let passages = selection::select_passages(indexed_text, &split_text, &ranking.indexes, window.max_chars);
    PassageMatches {
        match_count: ranking.match_count.max(passages.len()),
        passages,
        unmatched_words: terms.list_unmatched_words().into_iter().map(Into::into).collect(),
        total_chars: indexed_text.total_chars,
        fingerprint: indexed_text.fingerprint(),
    }
}

/// Returns the lines of `list` that match any term of `query`, best first.
pub(super) fn find_best_lines<'a>(list: &'a str, query: &str) -> Vec<&'a str> {
    let mut terms = SearchTerms::new(query);
    let mut matching_lines = Vec::new();
    for line in list.lines() {
        let mut matches = TermScores::default();
        terms.update_scores(line, false, &mut matches);
        terms.count_document(&matches);
        matching_lines.extend((matches != TermScores::default()).then_some((matches, line)));
    }
    terms.update_weights();
    matching_lines.sort_by_cached_key(|(matches, _)| Reverse(terms.compute_score(matches)));
    matching_lines.into_iter().map(|(_, line)| line).collect()
}
