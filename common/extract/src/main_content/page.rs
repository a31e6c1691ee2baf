//! Everything about a page that does not depend on the model's weights.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    hashing::{extend_hash, hash_word, iter_words},
    roles::{Role, RoleSet, compute_own_roles},
    tree::{BlockTree, Line},
};
use crate::document::Document;
use crate::numbers::{compute_ratio, to_float};

/// A line with this many bytes outside links is prose.
const MIN_PROSE_BYTES: usize = 80;
/// Shorter words are mostly function words, which say nothing about the topic.
const MIN_TOPIC_WORD_BYTES: usize = 5;

#[derive(Default)]
pub(super) struct LineStatistics {
    /// The index range in `Page::word_hashes`.
    pub(super) words: Range<usize>,
    /// Those of the line's blocks.
    pub(super) roles: RoleSet,
    /// 0 if the line is not a heading.
    pub(super) heading_level: usize,
    /// The lines from the heading above this line to the next heading.
    pub(super) section: Range<usize>,
    pub(super) prose_bytes: usize,
    pub(super) has_price: bool,
    pub(super) capitalized_share: f32,
    pub(super) number_share: f32,
    /// The share of the words that the title has, and the reverse.
    pub(super) title_overlaps: [f32; 2],
    /// The share of the word pairs that the page's description has.
    pub(super) description_overlap: f32,
    /// The share of the long words that other prose lines have.
    pub(super) topic_overlap: f32,
    /// The share of the word triples that earlier lines have.
    pub(super) repeated_share: f32,
    pub(super) earlier_copy_count: usize,
    pub(super) copy_count: usize,
}

pub struct Page<'a> {
    pub(super) tree: BlockTree<'a>,
    /// For each block, without those of its ancestors.
    pub(super) block_roles: Vec<RoleSet>,
    pub(super) statistics: Vec<LineStatistics>,
    pub(super) word_hashes: Vec<u32>,
    /// The index of the line that is most like the page's title.
    pub(super) title_line: usize,
}

fn hash_words(text: &str) -> Vec<u32> {
    iter_words(text).map(hash_word).collect()
}

fn iter_pair_hashes(words: &[u32]) -> impl Iterator<Item = u32> {
    words.array_windows().map(|[first, second]| extend_hash(*first, *second))
}

/// Returns the share of `flags` that are true.
fn compute_share(flags: impl Iterator<Item = bool>) -> f32 {
    let (true_count, total_count) = flags
        .fold((0, 0), |(true_count, total_count), flag| (true_count + usize::from(flag), total_count + 1));
    compute_ratio(to_float(true_count), to_float(total_count))
}

impl<'a> Page<'a> {
    pub fn new(document: &'a Document) -> Self {
        let tree = BlockTree::new(document);
        let block_roles = compute_own_roles(&tree);
        let mut page =
            Self { tree, block_roles, statistics: Vec::new(), word_hashes: Vec::new(), title_line: 0 };
        page.measure_lines();
        page.compare_lines();
        page.find_sections();
        page
    }

    /// Returns the text of each line.
    pub fn iter_lines(&self) -> impl Iterator<Item = &'a str> {
        self.tree.lines.iter().map(|line| line.text)
    }

    pub(super) fn get_words(&self, line_index: usize) -> &[u32] {
        &self.word_hashes[self.statistics[line_index].words.clone()]
    }

    fn measure_lines(&mut self) {
        let mut inherited = vec![(RoleSet::new(), 0); self.tree.blocks.len()];
        for (index, block) in self.tree.blocks.iter().enumerate() {
            let (roles, heading_level) = inherited[block.parent];
            inherited[index] =
                (roles | self.block_roles[index], block.get_heading_level().unwrap_or(heading_level));
        }
        let (mut topic_words, mut prose_line_counts) =
            (Vec::new(), FxHashMap::<u32, (usize, usize)>::default());
        for (index, Line { text, block, link_bytes, .. }) in self.tree.lines.iter().enumerate() {
            let ((roles, heading_level), start) = (inherited[*block], self.word_hashes.len());
            let unlinked_bytes = text.len().saturating_sub(*link_bytes);
            let is_prose = unlinked_bytes >= MIN_PROSE_BYTES && !roles.contains(Role::Overlay);
            let (mut capitalized_count, mut number_count) = (0, 0);
            for word in iter_words(text) {
                let hash = hash_word(word);
                self.word_hashes.push(hash);
                capitalized_count += usize::from(word.starts_with(char::is_uppercase));
                number_count += usize::from(word.as_bytes()[0].is_ascii_digit());
                topic_words.push(word.len() >= MIN_TOPIC_WORD_BYTES || word.len() == 3 && !word.is_ascii());
                if is_prose && topic_words[topic_words.len() - 1] {
                    let (line_count, last_index) = prose_line_counts.entry(hash).or_insert((0, usize::MAX));
                    *line_count += usize::from(std::mem::replace(last_index, index) != index);
                }
            }
            let words = start..self.word_hashes.len();
            self.statistics.push(LineStatistics {
                roles,
                heading_level,
                prose_bytes: if is_prose { unlinked_bytes } else { 0 },
                has_price: number_count > 0
                    && !is_prose
                    && text.contains(['$', '€', '£', '¥', '₹', '₽', '₩']),
                capitalized_share: compute_ratio(to_float(capitalized_count), to_float(words.len())),
                number_share: compute_ratio(to_float(number_count), to_float(words.len())),
                words,
                ..LineStatistics::default()
            });
        }
        for line in &mut self.statistics {
            let own_count = usize::from(line.prose_bytes > 0);
            let is_in_other_line = |index: usize| {
                prose_line_counts.get(&self.word_hashes[index]).is_some_and(|(count, _)| *count > own_count)
            };
            line.topic_overlap =
                compute_share(line.words.clone().filter(|index| topic_words[*index]).map(is_in_other_line));
        }
    }

    fn compare_lines(&mut self) {
        let summary = &self.tree.document.summary;
        let title_words: FxHashSet<_> = hash_words(&summary.title).into_iter().collect();
        let description_pairs: FxHashSet<_> = iter_pair_hashes(&hash_words(&summary.description)).collect();
        let mut copy_counts = FxHashMap::<&str, usize>::default();
        let mut triples =
            FxHashSet::with_capacity_and_hasher(self.word_hashes.len(), rustc_hash::FxBuildHasher);
        for (line, statistics) in self.tree.lines.iter().zip(&mut self.statistics) {
            let words = &self.word_hashes[statistics.words.clone()];
            let title_word_count = to_float(words.iter().filter(|word| title_words.contains(word)).count());
            statistics.title_overlaps = [words.len(), title_words.len()]
                .map(|count| compute_ratio(title_word_count, to_float(count)).min(1.0));
            statistics.description_overlap =
                compute_share(iter_pair_hashes(words).map(|pair| description_pairs.contains(&pair)));
            let triple_hashes =
                words.array_windows::<3>().map(|triple| triple.iter().copied().fold(0, extend_hash));
            statistics.repeated_share = compute_share(triple_hashes.map(|triple| !triples.insert(triple)));
            let copy_count = copy_counts.entry(line.text).or_default();
            statistics.earlier_copy_count = std::mem::replace(copy_count, *copy_count + 1);
        }
        for (line, statistics) in self.tree.lines.iter().zip(&mut self.statistics) {
            statistics.copy_count = copy_counts[line.text];
        }
        let score_title = |line: &LineStatistics| {
            let level_bonus = [0.0, 0.8, 0.3].get(line.heading_level).unwrap_or(&0.1);
            let penalty = if line.roles.is_disjoint(Role::Navigation | Role::Footer | Role::Overlay) {
                0.0
            } else {
                0.5
            };
            line.title_overlaps[0] * line.title_overlaps[1].sqrt() + level_bonus - penalty
        };
        let scores = self.statistics.iter().map(score_title).enumerate().rev();
        self.title_line = scores.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index);
    }

    fn find_sections(&mut self) {
        let mut start = 0;
        for lines in self.statistics.chunk_by_mut(|_, next| next.heading_level == 0) {
            let section = start..start + lines.len();
            start = section.end;
            for line in lines {
                line.section = section.clone();
            }
        }
    }
}
