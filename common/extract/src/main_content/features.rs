//! The input of the trees: numbers that describe a line, its neighbours, the blocks around it and the page.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{
    hashing::{extend_hash, hash_word, iter_name_words},
    page::Page,
    roles::{Role, RoleSet},
    tokens::{PageTokens, TokenScores, TokenWeights},
    totals::{
        Measure::{
            Bytes, ContentBytes, ContentLines, DescriptionBytes, Headings, Lines, LinkBytes, Prices,
            ProseBytes, RepeatedBytes, TitleBytes, TopicBytes, WordScoreBytes,
        },
        PrefixTotals, Totals,
    },
};
use crate::numbers::{compute_ratio, compute_sigmoid, to_float};

/// The number of successively larger blocks around a line that are described.
const ANCESTOR_COUNT: usize = 4;
/// A block is a card, such as a product or a post, if this many blocks have its path.
const MIN_CARD_COUNT: usize = 3;
const PAGE_TYPES: [&[&str]; 4] = [
    &["article", "blogposting"],
    &["product"],
    &["discussionforumposting", "qapage"],
    &["collectionpage", "itemlist"],
];

pub struct FeatureWriter<'a> {
    page: &'a Page<'a>,
    token_scores: Vec<TokenScores>,
    /// Those of the linear scores.
    probabilities: Vec<f32>,
    prefix_totals: PrefixTotals,
    page_totals: Totals,
    page_features: Vec<f32>,
    /// For each block, a hash of the tags and classes from the root to it.
    paths: Vec<u32>,
    /// For each path, the number of its blocks and the totals of their lines.
    path_totals: FxHashMap<u32, (usize, Totals)>,
    /// For each path, the totals of the lines whose innermost block has it.
    leaf_totals: FxHashMap<u32, Totals>,
    /// The line that has half of the expected content before it.
    center_line: usize,
    /// For each line, the lowest score of a heading between it and `center_line`.
    lowest_heading_scores: Vec<f32>,
    /// For each line, the bytes of the lines that have a higher probability.
    rank_bytes: Vec<f32>,
}

fn compute_distance(from: usize, to: usize) -> f32 {
    to_float(to) - to_float(from)
}

impl<'a> FeatureWriter<'a> {
    pub fn new(page: &'a Page<'a>, tokens: &PageTokens, token_weights: &TokenWeights) -> Self {
        let token_scores = tokens.score_lines(page, token_weights);
        let probabilities: Vec<_> = token_scores.iter().map(|scores| compute_sigmoid(scores.total)).collect();
        let (tree, line_count) = (&page.tree, page.tree.lines.len());
        let get_line_totals =
            |index: usize| Totals::from_line(page, index, probabilities[index], token_scores[index].words);
        let prefix_totals = PrefixTotals::new((0..line_count).map(get_line_totals));
        let page_totals = prefix_totals.sum_lines(0..line_count);
        let (mut paths, mut path_totals) =
            (vec![0; tree.blocks.len()], FxHashMap::<u32, (usize, Totals)>::default());
        for (index, block) in tree.blocks.iter().enumerate() {
            let names = block
                .get_layout()
                .into_iter()
                .flat_map(|layout| [Some(&*layout.tag), iter_name_words(&layout.names).next()]);
            paths[index] =
                names.flatten().map(hash_word).fold(extend_hash(paths[block.parent], 1), extend_hash);
            let (block_count, totals) = path_totals.entry(paths[index]).or_default();
            *block_count += 1;
            *totals += prefix_totals.sum_lines(block.lines.clone());
        }
        let mut leaf_totals = FxHashMap::<u32, Totals>::default();
        for (index, line) in tree.lines.iter().enumerate() {
            *leaf_totals.entry(paths[line.block]).or_default() += prefix_totals.sum_lines(index..index + 1);
        }
        let is_past_center = |index: &usize| {
            prefix_totals.sum_lines(0..index + 1).compute_share(&page_totals, ContentBytes) >= 0.5
        };
        let center_line = (0..line_count).find(is_past_center).unwrap_or(0);
        let mut lowest_heading_scores = vec![0.0_f32; line_count];
        for index in center_line + 1..line_count {
            lowest_heading_scores[index] = lowest_heading_scores[index - 1].min(token_scores[index].heading);
        }
        let (mut ranking, mut rank_bytes) = ((0..line_count).collect::<Vec<_>>(), vec![0.0; line_count]);
        ranking.sort_by(|a, b| probabilities[*b].total_cmp(&probabilities[*a]));
        for [previous, index] in ranking.array_windows() {
            rank_bytes[*index] =
                rank_bytes[*previous] + prefix_totals.sum_lines(*previous..previous + 1).get(Bytes);
        }
        let mut writer = Self {
            page,
            token_scores,
            probabilities,
            prefix_totals,
            page_totals,
            page_features: Vec::new(),
            paths,
            path_totals,
            leaf_totals,
            center_line,
            lowest_heading_scores,
            rank_bytes,
        };
        writer.page_features = writer.describe_page();
        writer
    }

    fn describe_page(&self) -> Vec<f32> {
        let (page, totals) = (self.page, &self.page_totals);
        let types = page.tree.document.summary.types.to_lowercase();
        let mut features = vec![
            totals.get(ProseBytes),
            totals.get(ContentBytes),
            totals.divide(ContentBytes, Bytes),
            totals.divide(Prices, Lines),
        ];
        let title_context = self.prefix_totals.sum_lines(page.title_line..page.title_line + 15);
        features.extend([
            title_context.get(Prices),
            title_context.get(ProseBytes),
            totals.divide(ProseBytes, Bytes),
        ]);
        features.extend(PAGE_TYPES.map(|names| f32::from(names.iter().any(|name| types.contains(name)))));
        features.extend(
            [Role::Main, Role::Article]
                .map(|role| to_float(page.block_roles.iter().filter(|roles| roles.contains(role)).count())),
        );
        let known_word_count: f32 = self.token_scores.iter().map(|scores| scores.known_word_share).sum();
        features.push(f32::from(known_word_count * 4.0 > to_float(self.token_scores.len())));
        features
    }

    /// Appends the features of the line at `index` to `output`. Every line has the same number of them.
    pub fn write_features(&self, index: usize, output: &mut Vec<f32>) {
        output.extend(&self.page_features);
        self.describe_line(index, output);
        self.describe_position(index, output);
        self.describe_neighbors(index, output);
        self.describe_blocks(index, output);
    }

    fn sum_block(&self, block: usize) -> Totals {
        self.prefix_totals.sum_lines(self.page.tree.blocks[block].lines.clone())
    }

    fn describe_briefly(&self, totals: &Totals, output: &mut Vec<f32>) {
        output.extend([
            totals.divide(ContentBytes, Bytes),
            totals.compute_share(&self.page_totals, ContentBytes),
            totals.divide(LinkBytes, Bytes),
            totals.divide(Bytes, Lines),
        ]);
    }

    fn describe_fully(&self, totals: &Totals, output: &mut Vec<f32>) {
        self.describe_briefly(totals, output);
        output.extend([
            totals.get(Lines),
            totals.compute_share(&self.page_totals, ProseBytes),
            totals.divide(ContentLines, Lines),
            totals.divide(TopicBytes, Bytes),
            totals.divide(WordScoreBytes, Bytes),
            totals.divide(RepeatedBytes, Bytes),
            totals.compute_share(&self.page_totals, DescriptionBytes),
            totals.divide(TitleBytes, Bytes),
        ]);
    }

    fn describe_line(&self, index: usize, output: &mut Vec<f32>) {
        let (line, statistics, scores) =
            (&self.page.tree.lines[index], &self.page.statistics[index], &self.token_scores[index]);
        let (bytes, ending) = (to_float(line.text.len()), line.text.trim_end_matches(['"', '”', ')']));
        output.extend([
            self.probabilities[index],
            self.rank_bytes[index],
            compute_ratio(self.rank_bytes[index], self.page_totals.get(ContentBytes)),
            scores.words,
            scores.shape,
            scores.heading,
            self.lowest_heading_scores[index],
            bytes,
            compute_ratio(to_float(line.link_bytes), bytes),
            compute_ratio(to_float(line.strong_bytes), bytes),
            to_float(line.link_count),
            f32::from(ending.ends_with(['.', '!', '?', ':', '。', '！', '？'])),
            f32::from(
                ending.trim_end_matches(']').ends_with('…') || ending.trim_end_matches(']').ends_with("..."),
            ),
            f32::from(statistics.has_price),
            to_float(statistics.heading_level),
            statistics.capitalized_share,
            statistics.number_share,
            statistics.description_overlap,
            statistics.topic_overlap,
            statistics.repeated_share,
            to_float(statistics.earlier_copy_count),
            to_float(statistics.copy_count),
        ]);
        output.extend(scores.blocks);
        output.extend(statistics.title_overlaps);
        output.extend(
            (RoleSet::all() - Role::Overlay).iter().map(|role| f32::from(statistics.roles.contains(role))),
        );
    }

    fn describe_position(&self, index: usize, output: &mut Vec<f32>) {
        let (page, before) = (self.page, self.prefix_totals.sum_lines(0..index));
        output.extend([
            before.compute_share(&self.page_totals, Lines),
            before.compute_share(&self.page_totals, ContentBytes),
            before.compute_share(&self.page_totals, ProseBytes),
            compute_distance(index, page.tree.lines.len()),
        ]);
        for anchor in [page.title_line, self.center_line] {
            let between = self.prefix_totals.sum_lines(index.min(anchor)..index.max(anchor));
            let common_block =
                self.sum_block(page.tree.find_ancestor(index, |block| block.lines.contains(&anchor)));
            output.extend([
                compute_distance(anchor, index),
                between.get(Bytes),
                between.get(Bytes) - between.get(ContentBytes),
                between.divide(ContentLines, Lines),
                common_block.compute_share(&self.page_totals, Bytes),
                common_block.compute_share(&self.page_totals, ContentBytes),
                common_block.divide(ContentBytes, Bytes),
            ]);
        }
    }

    fn describe_neighbors(&self, index: usize, output: &mut Vec<f32>) {
        let sum_lines = |lines: Range<usize>| self.prefix_totals.sum_lines(lines);
        for line_count in [1, 3, 10] {
            for totals in [
                sum_lines(index.saturating_sub(line_count)..index),
                sum_lines(index + 1..index + 1 + line_count),
            ] {
                output.extend([
                    totals.divide(ContentBytes, Bytes),
                    totals.get(Bytes),
                    totals.divide(LinkBytes, Bytes),
                ]);
            }
        }
        let section = self.page.statistics[index].section.clone();
        output.extend([
            compute_distance(section.start, index),
            to_float(self.page.statistics[section.start].heading_level),
        ]);
        self.describe_fully(&sum_lines(section), output);
    }

    fn describe_blocks(&self, index: usize, output: &mut Vec<f32>) {
        let (tree, leaf) = (&self.page.tree, self.page.tree.lines[index].block);
        self.describe_fully(&self.leaf_totals[&self.paths[leaf]], output);
        let mut min_line_count = 2;
        for level in 0..ANCESTOR_COUNT {
            let block = tree.find_ancestor(index, |block| block.lines.len() >= min_line_count);
            let (lines, totals) = (&tree.blocks[block].lines, self.sum_block(block));
            min_line_count = 2 * lines.len();
            if level < 2 {
                self.describe_fully(&totals, output);
                output.push(compute_ratio(to_float(index - lines.start), to_float(lines.len() - 1)));
            } else {
                self.describe_briefly(&totals, output);
            }
        }
        // The largest block around the line that does not reach the center of the content.
        let branch = tree
            .iter_ancestors(leaf)
            .take_while(|block| !tree.blocks[*block].lines.contains(&self.center_line))
            .last();
        self.describe_fully(&branch.map_or_default(|block| self.sum_block(block)), output);
        let is_card = |block: &usize| {
            tree.blocks[*block].lines.len() > 1 && self.path_totals[&self.paths[*block]].0 >= MIN_CARD_COUNT
        };
        let card = tree.iter_ancestors(leaf).find(is_card);
        let (card_count, totals) = card.map_or_default(|block| self.path_totals[&self.paths[block]]);
        self.describe_fully(&totals, output);
        output.extend([
            to_float(card_count),
            compute_ratio(totals.get(Prices), to_float(card_count)),
            compute_ratio(totals.get(Headings), to_float(card_count)),
            card.map_or(-1.0, |block| compute_distance(tree.blocks[block].lines.start, index)),
        ]);
    }
}
