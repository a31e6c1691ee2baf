//! Splits a query into the words to search for.

use super::language::{detect_other_stop_words, is_stop_word};
use crate::text::words::list_contains;

const APOSTROPHES: [char; 2] = ['\'', '’'];

pub(super) struct QueryWords {
    /// Lowercase and in order.
    pub(super) words: Vec<String>,
    /// Whether the query is recognized as a language in Latin script other than English.
    pub(super) is_other_language: bool,
}

fn is_cjk(c: char) -> bool {
    ('\u{2e80}'..='\u{9fff}').contains(&c)
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || c.is_ascii_punctuation() || "，。、？！‘’“”«»¿¡–—".contains(c)
}

/// Removes the `'s`, `'re` or `'ll` of `token`, and the whole of a negated auxiliary verb such as `don't`.
fn strip_contraction(token: &str) -> &str {
    match token.trim_end_matches(is_separator).rsplit_once(APOSTROPHES) {
        Some((verb, "t")) if verb.ends_with('n') => "",
        Some((word, "s" | "re" | "ll" | "ve" | "d" | "m")) if !word.is_empty() => word,
        _ => token,
    }
}

/// Returns whether `token` is written as code, in which a stop word is a name: `--from`, `Array.of`, `any()`, `WHERE`.
fn is_code(token: &str, is_query_uppercase: bool) -> bool {
    let token = token.trim_end_matches(['.', '?', '!', ',']);
    token.starts_with(['-', '<', '@', ':'])
        || token.contains(['`', '_', '.'])
        || token.contains("()")
        || (token.starts_with(['"', '\'']) && token.ends_with(['"', '\'']))
        || (!is_query_uppercase && token.len() > 1 && token.bytes().all(|byte| byte.is_ascii_uppercase()))
}

/// Splits the CJK runs of `word` into character bigrams, because those scripts have no spaces between words.
fn split_cjk_bigrams(word: &str) -> Vec<String> {
    let letters: Vec<_> = word.chars().collect();
    let runs = letters.chunk_by(|a, b| is_cjk(*a) == is_cjk(*b));
    runs.flat_map(|run| run.windows(if is_cjk(run[0]) { run.len().min(2) } else { run.len() }))
        .map(String::from_iter)
        .collect()
}

/// Splits the normalized `query`. Stop words are omitted if another word remains.
pub(super) fn split_query(query: &str) -> QueryWords {
    let is_query_uppercase = !query.bytes().any(|byte| byte.is_ascii_lowercase());
    let split_words = |text: &str| -> Vec<_> {
        text.to_ascii_lowercase().split(is_separator).flat_map(split_cjk_bigrams).collect()
    };
    let prose_tokens = query.split_whitespace().filter(|token| !is_code(token, is_query_uppercase));
    let other_stop_words = detect_other_stop_words(&prose_tokens.flat_map(split_words).collect::<Vec<_>>());
    let (mut words, mut has_content_word) = (Vec::new(), false);
    for token in query.split_whitespace() {
        let is_code = is_code(token, is_query_uppercase);
        for word in split_words(strip_contraction(token)) {
            // The `l` of `l'image`, or the `t` of `a-t-il`.
            let is_elided = word.len() == 1
                && !word.starts_with(|c: char| c.is_ascii_digit())
                && (token.contains(APOSTROPHES) || token.contains("-t-"));
            let is_ignored = other_stop_words
                .map_or_else(|| is_stop_word(&word), |list| is_elided || list_contains(list, &word));
            if is_code || !is_ignored {
                has_content_word |= is_code || word.len() > 2;
                words.push(word);
            }
        }
    }
    QueryWords {
        words: if has_content_word { words } else { split_words(query) },
        is_other_language: other_stop_words.is_some(),
    }
}
