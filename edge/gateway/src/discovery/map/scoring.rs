//! Scores pages against a search: by the links to a page before it is opened, and by its text afterwards.
//!
//! Each signal is stored as `TermScores`, because the terms' weights change as more of the site is read. A signal's
//! coverage is the share of the query's weight that it matches, from 0 to 1.

use std::array;

use porthole_wire::{
    STEM_MATCH_SCORE, SearchTerms, TITLE_MATCH_BONUS, TermMatch, TermScores, UntrustedText, WHOLE_WORD_SCORE,
};

use crate::discovery::html::{BlockKind, HtmlSummary, TextBlock};

const MAX_HEADING_CHARS: usize = 120;
/// The score that `SearchTerms::update_scores` gives to the exact word in a title.
const FULL_MATCH_SCORE: u8 = WHOLE_WORD_SCORE + TITLE_MATCH_BONUS;
/// The lowest score of a match of the same word, as opposed to a prefix or a substring.
const INFLECTION_SCORE: u8 = STEM_MATCH_SCORE + TITLE_MATCH_BONUS;
/// The most bytes between two terms that form a phrase, which leaves room for an ending and a stop word.
const MAX_PHRASE_GAP_BYTES: usize = 8;
/// In the choice of a section, a heading of this length counts half.
const HALF_SCORE_LABEL_BYTES: f64 = 150.0;
const MAX_BLOCK_MATCHES: usize = 1_000;
/// `ContentScores::frequency` is multiplied by this, to keep its precision in a `u8`.
const FREQUENCY_SCALE: f64 = 20.0;
/// Pages at this many links from the start page, or more, get no priority for their depth.
pub(super) const MAX_DEPTH: u8 = 4;

// The parameters of BM25, in which the frequency of a term is the number of blocks that have it.
const BM25_K1: f64 = 3.0;
const BM25_B: f64 = 0.55;
const TYPICAL_TEXT_BYTES: f64 = 4_500.0;

// The weights in the priority of a page that is not yet opened. Its label and link context together have weight 1.
const PRIORITY_PER_DEPTH: f64 = 0.04;
const PRIORITY_PER_LOG_INLINKS: f64 = 0.015;
const PRIORITY_OF_HUB: f64 = 0.14;
const PRIORITY_OF_REFERRER: f64 = 0.05;
const PRIORITY_OF_INDEXED_TEXT: f64 = 1.0;
const TRANSLATION_PRIORITY_FACTOR: f64 = 0.4;

// The weights in the relevance of a page.
const TITLE_WEIGHT: f64 = 0.55;
const LABEL_WEIGHT: f64 = 0.3;
const CONTEXT_WEIGHT: f64 = 0.25;
const HEADING_WEIGHT: f64 = 0.2;
const PASSAGE_WEIGHT: f64 = 0.3;
const FREQUENCY_WEIGHT: f64 = 1.4;
const PHRASE_WEIGHT: f64 = 0.2;
const INLINK_FACTOR: f64 = 0.06;
/// A page whose text is unknown is assumed to be about its label.
const UNVERIFIED_LABEL_WEIGHT: f64 = 1.5;
/// The relevance of a page whose label has half of the query's weight.
const MIN_STRONG_RELEVANCE: f64 = 0.75;

pub(super) fn merge_scores(first: &TermScores, second: &TermScores) -> TermScores {
    array::from_fn(|index| first[index].max(second[index]))
}

pub(super) fn has_match(scores: &TermScores) -> bool {
    *scores != TermScores::default()
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn round_to_u32(value: f64) -> u32 {
    value.round() as u32
}

fn round_to_u8(value: f64) -> u8 {
    round_to_u32(value).try_into().unwrap_or(u8::MAX)
}

fn to_f64(count: usize) -> f64 {
    u32::try_from(count).unwrap_or(u32::MAX).into()
}

/// Returns `byte_count` as a multiple of the length of a typical page's text.
fn compute_relative_length(byte_count: usize) -> f64 {
    to_f64(byte_count) / TYPICAL_TEXT_BYTES
}

/// Lowers the `scores` of an indexed text of `byte_count` bytes, because a long text has more words by chance.
pub(super) fn discount_by_length(scores: &TermScores, byte_count: usize) -> TermScores {
    let divisor = 1.0 + 0.25 * compute_relative_length(byte_count).ln_1p();
    scores.map(|score| round_to_u8(f64::from(score) / divisor))
}

/// The part of a page that matches the search best.
#[derive(Clone)]
pub(crate) struct Section {
    pub(crate) heading: UntrustedText,
    /// Empty if no `id` leads to the heading.
    pub(crate) fragment: UntrustedText,
}

impl Section {
    pub(super) fn new(heading: &str, fragment: &str) -> Self {
        Self {
            heading: UntrustedText::from_single_line(heading, MAX_HEADING_CHARS),
            fragment: UntrustedText::from_single_line(fragment, 2 * MAX_HEADING_CHARS),
        }
    }
}

/// What the links to a page, and a search index, say about it.
#[derive(Clone, Default)]
pub(super) struct LinkEvidence {
    /// The best single link text. Link texts are never merged, because a long page has links with every word.
    pub(super) text: TermScores,
    /// The best link text together with the text around it.
    pub(super) context: TermScores,
    /// The best title of a page that links here.
    pub(super) referrer: TermScores,
    /// The page's text, as the site's search index has it.
    pub(super) indexed_text: TermScores,
    /// The target of the link that `text` is from, if that has a fragment.
    pub(super) section: Option<Section>,
    /// The number of pages that link here.
    pub(super) inlink_count: u16,
    /// `MAX_DEPTH` minus the number of links from the start page.
    pub(super) shallowness: u8,
    /// Whether the page is probably a table of contents or an index.
    pub(super) is_hub: bool,
    /// Whether the page is another page's version in a language that is not the start page's.
    pub(super) is_translation: bool,
}

/// How the text of an opened page matches.
#[derive(Clone, Default)]
pub(super) struct ContentScores {
    /// The path, the title and the main heading.
    pub(super) title: TermScores,
    heading: TermScores,
    /// For the best block, the sum of its own scores, those with its heading, and those with the blocks before it.
    passage: TermScores,
    frequency: TermScores,
    /// The terms that occur next to a term that is adjacent in the query.
    phrase: TermScores,
    pub(super) section: Option<Section>,
}

pub(super) struct Scorer {
    pub(super) terms: SearchTerms,
    /// Whether a search index has given the text of pages, to which a hub would add nothing.
    pub(super) has_indexed_text: bool,
    word_lengths: Vec<usize>,
    /// The score of a text that has every term.
    full_score: f64,
    block_matches: Vec<TermMatch>,
}

impl Scorer {
    pub(super) fn new(query: &str) -> Self {
        let terms = SearchTerms::new(query);
        let word_lengths = terms.iter_words().map(str::len).collect();
        let mut scorer =
            Self { terms, has_indexed_text: false, word_lengths, full_score: 0.0, block_matches: Vec::new() };
        scorer.update_weights();
        scorer
    }

    pub(super) fn update_weights(&mut self) {
        self.terms.update_weights();
        let full_match =
            array::from_fn(|index| if index < self.word_lengths.len() { FULL_MATCH_SCORE } else { 0 });
        self.full_score = self.terms.compute_score(&full_match).max(1).into();
    }

    pub(super) fn match_text(&mut self, text: &str) -> TermScores {
        let mut scores = TermScores::default();
        self.terms.update_scores(text, false, &mut scores);
        scores
    }

    fn compute_coverage(&self, scores: &TermScores) -> f64 {
        f64::from(self.terms.compute_score(scores)) / self.full_score
    }

    /// Replaces `best` with `candidate` if that scores higher, and returns whether it did.
    pub(super) fn keep_best(&self, best: &mut TermScores, candidate: &TermScores) -> bool {
        let is_better =
            has_match(candidate) && self.terms.compute_score(candidate) > self.terms.compute_score(best);
        if is_better {
            *best = *candidate;
        }
        is_better
    }

    pub(super) fn merge_evidence(&self, evidence: &mut LinkEvidence, other: LinkEvidence) {
        if self.keep_best(&mut evidence.text, &other.text) {
            evidence.section = other.section;
        }
        self.keep_best(&mut evidence.context, &other.context);
        self.keep_best(&mut evidence.referrer, &other.referrer);
        self.keep_best(&mut evidence.indexed_text, &other.indexed_text);
        evidence.inlink_count = evidence.inlink_count.saturating_add(other.inlink_count);
        evidence.shallowness = evidence.shallowness.max(other.shallowness);
        evidence.is_hub |= other.is_hub;
        evidence.is_translation |= other.is_translation;
    }

    /// Scores the text of `page`, whose path and title have `title` as scores, and counts each block in the terms'
    /// weights. Also returns the scores of each block.
    pub(super) fn score_content(
        &mut self,
        page: &HtmlSummary,
        title: &TermScores,
    ) -> (ContentScores, Vec<TermScores>) {
        let title = merge_scores(title, &self.match_text(&page.main_heading));
        let mut content = ContentScores { title, ..ContentScores::default() };
        let (mut score_sums, mut text_bytes) = ([0_u32; size_of::<TermScores>()], 0);
        let mut block_scores = Vec::with_capacity(page.blocks.len());
        for block in &page.blocks {
            if block.kind == BlockKind::Navigation || block.text.is_empty() {
                block_scores.push(TermScores::default());
                continue;
            }
            let scores = self.match_block(block, &mut content.phrase);
            self.terms.count_document(&scores.map(|score| score.saturating_sub(TITLE_MATCH_BONUS)));
            for (sum, score) in score_sums.iter_mut().zip(scores) {
                *sum += u32::from(score.min(INFLECTION_SCORE)).pow(2);
            }
            text_bytes += block.text.len();
            block_scores.push(scores);
        }
        self.update_weights();
        let half_saturation = BM25_K1 * (1.0 - BM25_B + BM25_B * compute_relative_length(text_bytes));
        content.frequency = score_sums.map(|sum| {
            let frequency = f64::from(sum) / f64::from(INFLECTION_SCORE).powi(2);
            round_to_u8(
                FREQUENCY_SCALE * f64::from(FULL_MATCH_SCORE) * frequency / (frequency + half_saturation),
            )
        });
        self.find_best_passage(page, &block_scores, &mut content);
        (content, block_scores)
    }

    /// Returns the scores of `block`, and raises `phrase` for the terms that form a phrase in it.
    fn match_block(&mut self, block: &TextBlock, phrase: &mut TermScores) -> TermScores {
        let mut scores = TermScores::default();
        self.block_matches.clear();
        self.terms.find_matches(&block.text, |found, _| {
            let score = found.score + TITLE_MATCH_BONUS;
            scores[found.term_index] = scores[found.term_index].max(score);
            if score >= INFLECTION_SCORE && self.block_matches.len() < MAX_BLOCK_MATCHES {
                self.block_matches.push(found);
            }
        });
        self.block_matches.sort_unstable_by_key(|found| found.offset);
        for [first, second] in self.block_matches.array_windows() {
            if first.term_index.abs_diff(second.term_index) == 1
                && second.offset - first.offset <= self.word_lengths[first.term_index] + MAX_PHRASE_GAP_BYTES
            {
                (phrase[first.term_index], phrase[second.term_index]) = (FULL_MATCH_SCORE, FULL_MATCH_SCORE);
            }
        }
        scores
    }

    /// Sets `heading`, `passage` and `section` of `content`.
    fn find_best_passage(
        &self,
        page: &HtmlSummary,
        block_scores: &[TermScores],
        content: &mut ContentScores,
    ) {
        // The block indexes of the latest heading, and of the latest heading or term.
        let (mut heading_index, mut label_index) = (None, None);
        let (mut previous_scores, mut best_score, mut best_indexes) =
            ([TermScores::default(); 2], 0.0, (None, None));
        let get_scores = |index: Option<usize>| index.map_or_default(|index| block_scores[index]);
        // Of two labels with the same terms, the shorter is more likely to be about them.
        let score_label = |index: Option<usize>| {
            let label_bytes = index.map_or(0, |index| page.blocks[index].text.trim().len());
            self.compute_coverage(&get_scores(index)) / (1.0 + to_f64(label_bytes) / HALF_SCORE_LABEL_BYTES)
        };
        for (index, (block, scores)) in page.blocks.iter().zip(block_scores).enumerate() {
            if matches!(block.kind, BlockKind::Heading | BlockKind::Term) {
                heading_index = if block.kind == BlockKind::Heading { Some(index) } else { heading_index };
                // Consecutive terms share one definition, which the best of them labels.
                let follows_term = index > 0 && page.blocks[index - 1].kind == BlockKind::Term;
                if !(follows_term && block.kind == BlockKind::Term)
                    || score_label(Some(index)) > score_label(label_index)
                {
                    label_index = Some(index);
                }
                previous_scores = Default::default();
                self.keep_best(&mut content.heading, scores);
            }
            if has_match(scores) {
                let with_label =
                    merge_scores(&merge_scores(scores, &get_scores(label_index)), &content.title);
                let with_context = previous_scores
                    .iter()
                    .fold(merge_scores(&with_label, &get_scores(heading_index)), |all, next| {
                        merge_scores(&all, next)
                    });
                let passage = array::from_fn(|term| scores[term] + with_label[term] + with_context[term]);
                self.keep_best(&mut content.passage, &passage);
                let score = self.compute_coverage(&passage) + score_label(label_index);
                if score > best_score {
                    (best_score, best_indexes) = (score, (heading_index, label_index));
                }
            }
            previous_scores = [previous_scores[1], *scores];
        }
        let (heading, label) = (
            best_indexes.0.map(|index| &page.blocks[index]),
            best_indexes.1.map(|index| &page.blocks[index]),
        );
        content.section = label.filter(|label| label.text.trim() != page.main_heading).map(|label| {
            // A term without an `id` is reached through the heading above it.
            let target = heading.filter(|_| label.fragment.is_empty()).unwrap_or(label);
            Section::new(&label.text, &target.fragment)
        });
    }

    /// Returns how soon to open a page whose path and title have `title` as scores. Without any `links`, it equals
    /// `SearchTerms::compute_score` of `title`.
    pub(super) fn compute_priority(&self, title: &TermScores, links: &LinkEvidence) -> u32 {
        let label_coverage = self.compute_coverage(&merge_scores(title, &links.text));
        let context_coverage = self.compute_coverage(&merge_scores(title, &links.context));
        let priority = label_coverage.midpoint(context_coverage.max(label_coverage))
            + PRIORITY_OF_INDEXED_TEXT * self.compute_coverage(&links.indexed_text)
            + PRIORITY_OF_REFERRER * self.compute_coverage(&links.referrer)
            + PRIORITY_PER_LOG_INLINKS * f64::from(links.inlink_count).ln_1p()
            + PRIORITY_PER_DEPTH * f64::from(links.shallowness)
            + if links.is_hub && !self.has_indexed_text { PRIORITY_OF_HUB } else { 0.0 };
        round_to_u32(
            self.full_score * priority * if links.is_translation { TRANSLATION_PRIORITY_FACTOR } else { 1.0 },
        )
    }

    /// Returns how well a page answers the search, which is 0 if nothing of it matches.
    pub(super) fn compute_relevance(
        &self,
        title: &TermScores,
        links: &LinkEvidence,
        content: Option<&ContentScores>,
    ) -> u32 {
        let label_coverage = self.compute_coverage(&merge_scores(title, &links.text));
        let content_relevance = match content {
            Some(content) => {
                TITLE_WEIGHT * self.compute_coverage(&content.title)
                    + HEADING_WEIGHT * self.compute_coverage(&content.heading)
                    + PASSAGE_WEIGHT * self.compute_coverage(&content.passage)
                    + FREQUENCY_WEIGHT * self.compute_coverage(&content.frequency) / FREQUENCY_SCALE
                    + PHRASE_WEIGHT * self.compute_coverage(&content.phrase)
            }
            None => 2.0 * PASSAGE_WEIGHT * self.compute_coverage(&links.indexed_text),
        };
        let relevance = content_relevance
            + LABEL_WEIGHT * label_coverage
            + CONTEXT_WEIGHT * self.compute_coverage(&merge_scores(title, &links.context));
        let popularity = 1.0 + INLINK_FACTOR * f64::from(links.inlink_count).ln_1p();
        round_to_u32(self.full_score * popularity * relevance.max(UNVERIFIED_LABEL_WEIGHT * label_coverage))
    }

    pub(super) fn has_every_term(&self, scores: &TermScores) -> bool {
        scores[..self.word_lengths.len()].iter().all(|score| *score >= INFLECTION_SCORE - TITLE_MATCH_BONUS)
    }

    /// Returns whether a page with `relevance` has enough of the query to be a likely answer.
    pub(super) fn is_strong(&self, relevance: u32) -> bool {
        f64::from(relevance) >= MIN_STRONG_RELEVANCE * self.full_score
    }
}
