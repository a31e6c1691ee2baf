//! Scores the position and the form of a passage, given the kind of answer that the query asks for.

use std::sync::LazyLock;

use regex::Regex;

use super::{passages::SplitText, scopes::ScopeKind, splitter::ends_sentence};
use crate::numbers::to_float;

/// The passages under a title say more than it does, and have it in their labels.
const TITLE_ONLY_PENALTY: f32 = 2.5;

#[derive(Clone, Copy)]
pub(super) struct QuestionKind {
    expects_quantity: bool,
    expects_instructions: bool,
}

impl QuestionKind {
    /// `query` is in lowercase and without accents.
    pub(super) fn new(query: &str) -> Self {
        static QUANTITY_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"(?-u)\b(how (many|much|long|big|large|often|old)|largest|default|maximum|minimum|combien|defaut|wie (viele?|lange)|[cq]uant[aeio]s?|hoeveel)\b",
            )
            .expect("QUANTITY_PATTERN is a valid regex")
        });
        static INSTRUCTIONS_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^[^a-z]*(how (do|can|to|should)|comment|wie [a-z]+ (ich|man)|com[eo]|hoe|как) ")
                .expect("INSTRUCTIONS_PATTERN is a valid regex")
        });
        Self {
            expects_quantity: QUANTITY_PATTERN.is_match(query),
            expects_instructions: INSTRUCTIONS_PATTERN.is_match(query),
        }
    }
}

/// A section number or a version such as `3.2` is no quantity, but `1,000` and `64MB` are.
fn has_quantity(text: &str) -> bool {
    let mut tokens = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '.' | '_'));
    tokens.any(|token| {
        token.starts_with(|c: char| c.is_ascii_digit()) && !token.trim_end_matches('.').contains('.')
    })
}

fn has_command_line_option(text: &str) -> bool {
    text.split_ascii_whitespace().any(|token| {
        token.starts_with('-') && token.trim_start_matches('-').starts_with(|c: char| c.is_ascii_alphabetic())
    })
}

/// Returns whether `text` is a menu or a table of contents: short lines that are neither sentences nor code.
fn is_navigation(text: &str) -> bool {
    let lines = || text.lines().filter(|line| !line.trim().is_empty());
    let is_entry = |line: &&str| {
        line.len() < 50
            && !line.contains(['=', ';', '{', '}', '\t', '"', '$'])
            && !line.starts_with(' ')
            && !line.ends_with(['.', ':', ','])
    };
    let line_count = lines().count();
    line_count >= 4 && 5 * lines().filter(is_entry).count() >= 4 * line_count
}

/// Returns whether a line of `text` ends with a colon and introduces the next.
fn has_introduction(text: &str) -> bool {
    text.lines().rev().skip(1).any(|line| line.trim_end().ends_with([':', '：']))
}

pub(super) fn opens_topic(split_text: &SplitText<'_>, index: usize) -> bool {
    let passage = &split_text.passages[index];
    passage.index_in_scope == 0 && split_text.scopes[passage.scope].starts_topic()
}

/// An answer tends to open its section or definition, and to come early.
pub(super) fn compute_position_score(split_text: &SplitText<'_>, index: usize) -> f32 {
    let passage = &split_text.passages[index];
    1.17 * f32::from(opens_topic(split_text, index))
        + 1.03 * f32::from(split_text.scopes[passage.scope].kind == ScopeKind::Definition)
        - TITLE_ONLY_PENALTY * f32::from(passage.is_title_only)
        - 0.61 * to_float(index) / to_float(split_text.passages.len())
}

/// Favours examples, options and settings over prose and navigation.
pub(super) fn compute_form_score(text: &str, question_kind: QuestionKind) -> f32 {
    let mut score = 0.57 * to_float(text.lines().count()).ln() - 0.89 * to_float(text.len() + 50).ln()
        + 0.68 * f32::from(text.contains('='))
        + 0.95 * f32::from(has_command_line_option(text))
        - 0.6 * f32::from(is_navigation(text))
        + 1.64 * f32::from(question_kind.expects_quantity && has_quantity(text));
    if question_kind.expects_instructions {
        let symbol_count = text.bytes().filter(|byte| b"=(){}_".contains(byte)).count();
        score += 0.9 * (to_float(symbol_count) / to_float(text.len())).sqrt()
            + 0.43 * f32::from(has_introduction(text))
            - 0.42 * f32::from(ends_sentence(text));
    }
    score
}
