//! Reads an index that has an object for each page or section, as most site generators write.

use super::{
    entry::{IndexEntry, MAX_LIST_ITEMS, truncate_field},
    lexer::Token,
};
use crate::discovery::map::scoring::{Scorer, has_match, merge_scores};

/// Deeper objects are the nodes of an inverted index.
const MAX_RECORD_DEPTH: usize = 8;
/// A record without a title and with at most this much text is a menu item, whose text is its title.
const MAX_MENU_TEXT_BYTES: usize = 100;

#[derive(Clone, Copy, Default, PartialEq)]
enum Field {
    #[default]
    Other,
    Location,
    Title,
    Text,
    /// A URL, or in mdBook an index in `LocationList`.
    Id,
    LocationList,
}

impl Field {
    fn from_key(key: &str) -> Self {
        match key {
            "location" | "url" | "uri" | "href" | "link" | "path" | "permalink" | "relpermalink" => {
                Self::Location
            }
            "title" | "name" | "section" => Self::Title,
            "text" | "content" | "contents" | "body" | "description" | "summary" | "keywords" | "excerpt" => {
                Self::Text
            }
            "id" => Self::Id,
            "doc_urls" => Self::LocationList,
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
pub(super) struct RecordReader {
    depth: usize,
    /// For each open object or array, its record and the field that is being read.
    open_records: Vec<(IndexEntry, Field)>,
    locations: Vec<String>,
}

impl RecordReader {
    /// Appends a record to `entries` when it ends, if it matches the search.
    pub(super) fn handle_token(
        &mut self,
        token: Token<'_>,
        scorer: &mut Scorer,
        entries: &mut Vec<IndexEntry>,
    ) {
        self.depth += usize::from(token == Token::Open);
        let is_too_deep = self.depth > MAX_RECORD_DEPTH;
        self.depth -= usize::from(token == Token::Close);
        match (token, self.open_records.last_mut()) {
            _ if is_too_deep => {}
            (Token::Open, parent) => {
                let field = parent.map(|(_, field)| *field).filter(|field| *field == Field::LocationList);
                self.open_records.push((IndexEntry::default(), field.unwrap_or_default()));
            }
            (Token::Close, _) => {
                if let Some((mut entry, _)) =
                    self.open_records.pop().filter(|(entry, _)| !entry.location.is_empty())
                {
                    entry.text_scores = merge_scores(&entry.text_scores, &scorer.match_text(&entry.title));
                    scorer.terms.count_document(&entry.text_scores);
                    entries.extend(has_match(&entry.text_scores).then_some(entry));
                }
            }
            (Token::Key(key), Some((_, field))) => *field = Field::from_key(key),
            (Token::String(text), Some((entry, field))) => match field {
                Field::Location => {
                    entry.location = if text.is_empty() { "./".to_owned() } else { truncate_field(text) }
                }
                Field::Title if !text.is_empty() => entry.title = truncate_field(text),
                Field::Text if entry.title.is_empty() && text.len() <= MAX_MENU_TEXT_BYTES => {
                    entry.text_scores = merge_scores(&entry.text_scores, &scorer.match_text(text));
                    text.clone_into(&mut entry.title);
                }
                Field::Text => {
                    entry.text_scores = merge_scores(&entry.text_scores, &scorer.match_text(text));
                    entry.text_bytes += text.len();
                }
                Field::Id if entry.location.is_empty() => {
                    let listed_location =
                        text.parse().ok().and_then(|index: usize| self.locations.get(index));
                    entry.location = match listed_location {
                        Some(location) => location.clone(),
                        None if text.starts_with('/') || text.contains("://") => truncate_field(text),
                        None => String::new(),
                    };
                }
                Field::LocationList if self.locations.len() < MAX_LIST_ITEMS => {
                    self.locations.push(truncate_field(text));
                }
                _ => {}
            },
            _ => {}
        }
    }
}
