//! Scores how well a URL, a title or a passage matches a search query.

mod language;
mod normalize;
mod query;
mod term;

pub use self::term::{STEM_MATCH_SCORE, WHOLE_WORD_SCORE};
use self::{normalize::normalize_text, query::QueryWords, term::Term};

const MAX_TERMS: usize = 16;
/// Added for a match in a title or in the last path segment, which name the page's topic.
pub const TITLE_MATCH_BONUS: u8 = 2;

/// The score of the best match of each term.
pub type TermScores = [u8; MAX_TERMS];

/// One occurrence of a term in a text.
#[derive(Clone, Copy, Debug)]
pub struct TermMatch {
    /// The index in `TermScores`. Terms are in the order of the query.
    pub term_index: usize,
    /// The byte offset in the normalized text, which approximates that in the original text.
    pub offset: usize,
    /// From 10 for the word itself, through 8 for an inflection, down to 3 for a part of another word.
    pub score: u8,
}

pub struct SearchTerms {
    terms: Vec<Term>,
    /// For each term, the sum of its scores in the counted documents, each capped at `STEM_MATCH_SCORE`.
    score_sums: [u32; MAX_TERMS],
    weights: [u32; MAX_TERMS],
    phrase: String,
    is_other_language: bool,
    document_count: u32,
    normalized: String,
    lowercase: String,
}

impl SearchTerms {
    pub fn new(query: &str) -> Self {
        let mut normalized = String::new();
        let query = normalize_text(query.trim().trim_matches(['"', '“', '”']), &mut normalized);
        let QueryWords { words, is_other_language } = query::split_query(query);
        let mut terms = Vec::<Term>::new();
        for (index, word) in words.iter().enumerate() {
            let term =
                Term::new(word, [words.get(index.wrapping_sub(1)), words.get(index + 1)], is_other_language);
            if terms.iter().all(|other| other.stem != term.stem) {
                terms.push(term);
            }
            if terms.len() == MAX_TERMS {
                break;
            }
        }
        Self {
            terms,
            score_sums: [0; MAX_TERMS],
            weights: [100; MAX_TERMS],
            phrase: query.to_ascii_lowercase(),
            is_other_language,
            document_count: 0,
            normalized,
            lowercase: String::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Returns whether the query is recognized as a language in Latin script other than English.
    pub fn is_other_language(&self) -> bool {
        self.is_other_language
    }

    /// Returns `text` in lowercase and without accents, like the words of the query.
    pub fn to_normalized(&mut self, text: &str) -> String {
        normalize_text(text, &mut self.normalized).to_ascii_lowercase()
    }

    /// Returns the normalized word of each term.
    pub fn iter_words(&self) -> impl ExactSizeIterator<Item = &str> {
        self.terms.iter().map(|term| &*term.word)
    }

    /// Calls `on_match` for each match in `text`, ordered by term and then by offset. Its second argument is the
    /// normalized text from the match on.
    pub fn find_matches(&mut self, text: &str, mut on_match: impl FnMut(TermMatch, &str)) {
        if self.terms.is_empty() || text.is_empty() {
            return;
        }
        let text = normalize_text(text, &mut self.normalized);
        text.clone_into(&mut self.lowercase);
        self.lowercase.make_ascii_lowercase();
        for (term_index, term) in self.terms.iter_mut().enumerate() {
            term.find_matches(text, &self.lowercase, |offset, score| {
                on_match(TermMatch { term_index, offset, score }, &text[offset..]);
            });
        }
    }

    /// Raises each entry of `scores` to the term's best match in `text`, which is a URL path if `is_path` and prose
    /// otherwise.
    pub fn update_scores(&mut self, text: &str, is_path: bool, scores: &mut TermScores) {
        self.find_matches(text, |TermMatch { term_index, score, .. }, rest| {
            let is_title_match = !is_path || !rest.as_bytes()[..rest.len() - 1].contains(&b'/');
            let bonus = if is_title_match { TITLE_MATCH_BONUS } else { 0 };
            scores[term_index] = scores[term_index].max(score + bonus);
        });
    }

    /// Returns whether `text` contains the exact query phrase, including its punctuation.
    pub fn has_phrase(&mut self, text: &str) -> bool {
        normalize_text(text, &mut self.normalized).clone_into(&mut self.lowercase);
        self.lowercase.make_ascii_lowercase();
        self.lowercase.contains(&self.phrase)
    }

    /// Returns the query words that occur in no counted document.
    pub fn list_unmatched_words(&self) -> Vec<String> {
        self.iter_words()
            .zip(self.score_sums)
            .filter(|(_, sum)| *sum == 0)
            .map(|(word, _)| word.to_owned())
            .collect()
    }

    /// Adds a page or a passage to the document frequencies, in which a partial match counts as a fraction. Returns
    /// whether `update_weights` is due.
    pub fn count_document(&mut self, scores: &TermScores) -> bool {
        for (sum, score) in self.score_sums.iter_mut().zip(scores) {
            *sum += u32::from(STEM_MATCH_SCORE.min(*score));
        }
        self.document_count += 1;
        self.document_count.is_power_of_two()
    }

    /// Recomputes `weights` from the inverse document frequency. Earlier scores are not comparable with later ones.
    pub fn update_weights(&mut self) {
        for (weight, sum) in self.weights.iter_mut().zip(self.score_sums).take(self.terms.len()) {
            let frequency = f64::from(sum.div_ceil(STEM_MATCH_SCORE.into()));
            let inverse_frequency = (f64::from(self.document_count) + 1.0) / (frequency + 0.5);
            #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "small and positive")]
            let rounded = (inverse_frequency.ln_1p() * 100.0) as u32;
            *weight = rounded;
        }
    }

    pub fn compute_score(&self, scores: &TermScores) -> u32 {
        self.weights.iter().zip(scores).map(|(weight, score)| weight * u32::from(*score)).sum()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn query_keeps_content_words_and_code() {
        for (query, expected) in [
            ("How do I delete a directory if it doesn't exist?", "delete directory exist"),
            ("What's the keeper’s wage?", "keeper wage"),
            ("Can I use WHERE with Array.from or -i?", "use where array from i"),
            ("HOW DO I INSTALL IT", "install"),
            ("cache caches caching", "cache"),
            ("about us", "about us"),
            (
                "Comment empêcher d’autres sites d'afficher mes images ?",
                "empecher autres sites afficher images",
            ),
            ("Où le serveur écrit-il l'option -s en C ?", "serveur ecrit option s c"),
            ("Wie ändere ich die Größe der Datei?", "andere grosse datei"),
            ("¿Cómo creo el archivo de contraseñas?", "creo archivo contrasenas"),
            ("How do I comment out a die in the man page?", "comment out die man page"),
            ("die casting", "die casting"),
            ("如何安装python", "如何 何安 安装 python"),
        ] {
            assert_eq!(SearchTerms::new(query).iter_words().collect::<Vec<_>>().join(" "), expected);
        }
    }

    #[test]
    fn match_score_depends_on_word_form() {
        for (query, text, expected_score) in [
            ("size", "setMaxSize", 10),
            ("server", "HTTPServer", 10),
            ("javascript", "JavaScript", 10),
            ("file name", "filename", 10),
            ("url", "URLs", 8),
            ("using", "use", 8),
            ("copy", "copied", 8),
            ("deletion", "deletes", 8),
            ("timeout", "time-out", 8),
            ("utf8", "UTF-8", 8),
            ("новый", "новая", 8),
            ("config", "configuration", 6),
            ("Dateien", "Datei", 6),
            ("comment le redémarrer", "redémarrez", 8),
            ("wie kann ich ändern", "Änderung", 8),
            ("directory", "dir", 4),
            ("tree", "rmtree", 3),
            ("format", "for", 0),
            ("car", "career", 0),
            ("12", "123 412", 0),
        ] {
            let mut terms = SearchTerms::new(query);
            let mut scores = vec![0; terms.iter_words().len()];
            terms.find_matches(text, |found, _| scores[found.term_index] = found.score);
            assert!(scores.iter().all(|score| *score == expected_score), "{query} in {text}: {scores:?}");
        }
    }

    proptest! {
        #[test]
        fn every_term_matches_its_own_query(query in "([a-cA-Ceisy12]{1,6}|[ _,.'’-]|ing|é|ß|й|ы|中|ﬁ|😀|%41){0,12}") {
            let (mut terms, mut scores) = (SearchTerms::new(&query), TermScores::default());
            terms.update_scores(&query, true, &mut scores);
            terms.count_document(&scores);
            prop_assert_eq!(terms.list_unmatched_words(), Vec::<String>::new());
        }
    }
}
