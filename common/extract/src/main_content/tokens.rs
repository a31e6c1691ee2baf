//! The first stage of the model: a linear score of each line from the hashed names of its elements and from its words.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{
    hashing::{extend_hash, hash_word, iter_name_words, iter_words},
    page::Page,
};
use crate::numbers::to_float;

/// The words of a line after these have no tokens.
const MAX_LINE_WORDS: usize = 40;
const MAX_HEADING_WORDS: usize = 12;

/// Keeps the hashes of the same word apart.
#[derive(Clone, Copy)]
enum TokenKind {
    Tag = 1,
    NameWord,
    Name,
    Word,
    FirstWords,
    HeadingWord,
    UrlWord,
    Shape,
}

fn create_token(kind: TokenKind, hash: u32) -> u32 {
    extend_hash(hash, kind as u32)
}

/// The weight of each token, in log-odds.
pub type TokenWeights = FxHashMap<u32, f32>;

/// Tokens whose weights are summed and multiplied by `scale`.
pub struct TokenBag {
    /// The index range in `PageTokens::tokens`.
    pub range: Range<usize>,
    pub scale: f32,
}

pub struct PageTokens {
    pub tokens: Vec<u32>,
    /// One for each block, then `LINE_BAG_COUNT` for each line.
    pub bags: Vec<TokenBag>,
}

/// The bags of a line: its words, its shape and link, and its words as a heading of the lines below.
const LINE_BAG_COUNT: usize = 3;

/// The parts of a line's linear score.
#[derive(Clone, Copy, Default)]
pub(super) struct TokenScores {
    pub(super) total: f32,
    pub(super) words: f32,
    pub(super) shape: f32,
    pub(super) heading: f32,
    /// The share of the line's words that have a weight. It is low in a language that the model has not seen.
    pub(super) known_word_share: f32,
    /// The sum, the minimum and the maximum over the line's blocks, and the sum over those with only this line.
    pub(super) blocks: [f32; 4],
}

impl PageTokens {
    pub fn new(page: &Page<'_>) -> Self {
        let mut this = Self { tokens: Vec::new(), bags: Vec::new() };
        for block in &page.tree.blocks {
            // The names of a wrapper of the whole page say nothing about any line.
            if let Some(layout) =
                block.get_layout().filter(|_| block.lines.len() * 10 < page.tree.lines.len() * 9)
            {
                let tags =
                    [&layout.tag, &layout.role].into_iter().filter(|name| !name.is_empty() && *name != "div");
                this.add_tokens(TokenKind::Tag, tags.map(|name| hash_word(name)));
                for names in [&layout.id, &layout.names] {
                    this.add_tokens(TokenKind::NameWord, iter_name_words(names).map(hash_word));
                    this.add_tokens(TokenKind::Name, names.split_ascii_whitespace().map(hash_word));
                }
            }
            this.finish_bag();
        }
        for (index, (line, statistics)) in page.tree.lines.iter().zip(&page.statistics).enumerate() {
            let words = page.get_words(index);
            this.add_tokens(TokenKind::Word, words.iter().copied().take(MAX_LINE_WORDS));
            let prefixes = [1, 2, 3].into_iter().filter_map(|length| words.get(..length));
            this.add_tokens(
                TokenKind::FirstWords,
                prefixes.map(|prefix| prefix.iter().copied().fold(0, extend_hash)),
            );
            this.finish_bag();
            let shape = [
                line.text.len().ilog2(),
                u32::from(line.link_bytes * 2 > line.text.len()),
                u32::from(statistics.heading_level > 0),
            ];
            let ending = line.text.chars().next_back().filter(|c| !c.is_alphanumeric()).map_or(0, u32::from);
            let context = [u32::from(index < page.title_line), u32::from(statistics.earlier_copy_count > 0)];
            this.add_tokens(
                TokenKind::Shape,
                [
                    shape.into_iter().fold(1, extend_hash),
                    extend_hash(2, ending),
                    context.into_iter().fold(3, extend_hash),
                ]
                .into_iter(),
            );
            // The host is left out, because the training pages were not served from their own.
            let path = line
                .link_url
                .splitn(4, '/')
                .nth(3)
                .filter(|_| statistics.prose_bytes == 0)
                .unwrap_or_default();
            this.add_tokens(
                TokenKind::UrlWord,
                iter_words(path).filter(|word| !word.starts_with(char::is_numeric)).take(2).map(hash_word),
            );
            this.finish_bag();
            let heading_word_count = if statistics.heading_level > 0 { MAX_HEADING_WORDS } else { 0 };
            this.add_tokens(TokenKind::HeadingWord, words.iter().copied().take(heading_word_count));
            this.finish_bag();
        }
        this
    }

    fn add_tokens(&mut self, kind: TokenKind, hashes: impl Iterator<Item = u32>) {
        self.tokens.extend(hashes.map(|hash| create_token(kind, hash)));
    }

    fn finish_bag(&mut self) {
        let range = self.bags.last().map_or(0, |bag| bag.range.end)..self.tokens.len();
        self.bags.push(TokenBag { scale: to_float(range.len().max(1)).sqrt().recip(), range });
    }

    /// Returns the indexes of the bags of the line's words, its shape and its section's heading.
    fn get_line_bags(page: &Page<'_>, line_index: usize) -> [usize; LINE_BAG_COUNT] {
        let get_first_bag = |line_index: usize| page.tree.blocks.len() + LINE_BAG_COUNT * line_index;
        [
            get_first_bag(line_index),
            get_first_bag(line_index) + 1,
            get_first_bag(page.statistics[line_index].section.start) + 2,
        ]
    }

    /// Returns the indexes of the bags whose scores add up to that of the line.
    pub fn iter_bag_indexes(page: &Page<'_>, line_index: usize) -> impl Iterator<Item = usize> {
        page.tree
            .iter_ancestors(page.tree.lines[line_index].block)
            .chain(Self::get_line_bags(page, line_index))
    }

    /// Removes the words of the text, which makes the page look like one in a language that the model has not seen.
    pub fn remove_words(&mut self, page: &Page<'_>) {
        for [words, _, heading] in self.bags[page.tree.blocks.len()..].as_chunks_mut().0 {
            self.tokens[words.range.clone()].fill(0);
            self.tokens[heading.range.clone()].fill(0);
        }
    }

    pub(super) fn score_lines(&self, page: &Page<'_>, weights: &TokenWeights) -> Vec<TokenScores> {
        let score_bag = |bag: &TokenBag| {
            let known_weights = self.tokens[bag.range.clone()].iter().filter_map(|token| weights.get(token));
            let (sum, known_count) =
                known_weights.fold((0.0, 0.0), |(sum, count), weight| (sum + weight, count + 1.0));
            (sum * bag.scale, known_count * bag.scale * bag.scale)
        };
        let bag_scores: Vec<(f32, f32)> = self.bags.iter().map(score_bag).collect();
        let mut block_scores = vec![[0.0_f32; 4]; page.tree.blocks.len()];
        for (index, block) in page.tree.blocks.iter().enumerate() {
            let ([sum, min, max, line_sum], score) = (block_scores[block.parent], bag_scores[index].0);
            block_scores[index] = [
                sum + score,
                min.min(score),
                max.max(score),
                if block.lines.len() == 1 { line_sum + score } else { 0.0 },
            ];
        }
        let score_line = |index: usize| {
            let [(words, known_word_share), (shape, _), (heading, _)] =
                Self::get_line_bags(page, index).map(|bag| bag_scores[bag]);
            let blocks = block_scores[page.tree.lines[index].block];
            TokenScores {
                total: words + shape + heading + blocks[0],
                words,
                shape,
                heading,
                known_word_share,
                blocks,
            }
        };
        (0..page.tree.lines.len()).map(score_line).collect()
    }
}
