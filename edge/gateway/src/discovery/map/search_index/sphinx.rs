//! Reads the `searchindex.js` of Sphinx, which maps each word stem and each heading to the numbers of its documents.

use porthole_wire::TermScores;

use super::{
    entry::{IndexEntry, MAX_LIST_ITEMS, truncate_field},
    lexer::Token,
};
use crate::discovery::map::scoring::{Scorer, has_match, merge_scores};

/// The approximate length of a page's text for each of its distinct words.
const BYTES_PER_DISTINCT_WORD: usize = 20;

#[derive(Clone, Copy, Default, PartialEq)]
enum Table {
    #[default]
    Other,
    Names,
    Titles,
    /// From a stem to a document number, or to a list of them.
    Words,
    /// From a heading or an index entry to a list of `[document number, anchor]`.
    Headings,
}

struct Heading {
    document_index: usize,
    text: String,
    anchor: String,
    scores: TermScores,
}

#[derive(Default)]
pub(super) struct SphinxReader {
    /// Appended to a document's name to give its URL: `.html` or `/`.
    url_suffix: &'static str,
    depth: usize,
    table: Table,
    /// The position in the innermost list.
    item_index: usize,
    key: String,
    key_scores: TermScores,
    documents: Vec<IndexEntry>,
    headings: Vec<Heading>,
}

impl SphinxReader {
    pub(super) fn new(url_suffix: &'static str) -> Self {
        Self { url_suffix, ..Self::default() }
    }

    pub(super) fn handle_token(&mut self, token: Token<'_>, scorer: &mut Scorer) {
        match token {
            Token::Open => (self.depth, self.item_index) = (self.depth + 1, 0),
            Token::Close => self.depth -= 1,
            Token::Key(key) if self.depth == 1 => {
                self.table = match key {
                    "docnames" => Table::Names,
                    "titles" => Table::Titles,
                    "terms" | "titleterms" => Table::Words,
                    "alltitles" | "indexentries" => Table::Headings,
                    _ => Table::Other,
                };
            }
            Token::Key(key) if self.table != Table::Other => {
                self.key_scores = scorer.match_text(key);
                if has_match(&self.key_scores) {
                    self.key = truncate_field(key);
                }
            }
            Token::Key(_) => {}
            Token::String(text) => {
                self.handle_string(text);
                self.item_index += 1;
            }
            Token::Literal(text) => {
                if let Ok(document_index) = text.parse() {
                    self.handle_document_number(document_index);
                }
                self.item_index += 1;
            }
        }
    }

    fn get_document(&mut self, index: usize) -> Option<&mut IndexEntry> {
        if (self.documents.len()..MAX_LIST_ITEMS).contains(&index) {
            self.documents.resize_with(index + 1, IndexEntry::default);
        }
        self.documents.get_mut(index)
    }

    fn is_in_matching_heading(&self) -> bool {
        self.table == Table::Headings && has_match(&self.key_scores) && self.headings.len() < MAX_LIST_ITEMS
    }

    fn handle_string(&mut self, text: &str) {
        let (table, url_suffix) = (self.table, self.url_suffix);
        if self.is_in_matching_heading() {
            if let Some(heading) = self.headings.last_mut() {
                heading.anchor = truncate_field(text);
            }
        } else if matches!(table, Table::Names | Table::Titles)
            && let Some(document) = self.get_document(self.item_index)
        {
            if table == Table::Titles {
                document.title = truncate_field(text);
            } else if url_suffix == "/" && text.rsplit('/').next() == Some("index") {
                document.location = format!("./{}", truncate_field(text.trim_suffix("index")));
            } else {
                document.location = format!("./{}{url_suffix}", truncate_field(text));
            }
        }
    }

    fn handle_document_number(&mut self, document_index: usize) {
        let scores = self.key_scores;
        if self.is_in_matching_heading() && self.item_index == 0 {
            self.headings.push(Heading {
                document_index,
                text: self.key.clone(),
                anchor: String::new(),
                scores,
            });
        } else if self.table == Table::Words
            && let Some(document) = self.get_document(document_index)
        {
            document.text_bytes += BYTES_PER_DISTINCT_WORD;
            if has_match(&scores) {
                document.text_scores = merge_scores(&document.text_scores, &scores);
            }
        }
    }

    /// Returns the documents that match the search, and the best heading of each.
    pub(super) fn finish(mut self, scorer: &mut Scorer) -> Vec<IndexEntry> {
        for document in &self.documents {
            scorer.terms.count_document(&document.text_scores);
        }
        scorer.update_weights();
        self.headings.retain(|heading| !heading.anchor.is_empty());
        self.headings.sort_by_key(|heading| {
            (heading.document_index, std::cmp::Reverse(scorer.terms.compute_score(&heading.scores)))
        });
        self.headings.dedup_by_key(|heading| heading.document_index);
        let to_entry = |heading: Heading| {
            let document =
                self.documents.get(heading.document_index).filter(|entry| !entry.location.is_empty())?;
            let location = format!("{}#{}", document.location, heading.anchor);
            Some(IndexEntry { location, title: heading.text, ..IndexEntry::default() })
        };
        let heading_entries: Vec<_> = self.headings.into_iter().filter_map(to_entry).collect();
        self.documents.retain(|document| !document.location.is_empty() && has_match(&document.text_scores));
        self.documents.extend(heading_entries);
        self.documents
    }
}
