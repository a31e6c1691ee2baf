//! Lists the lines of the reference views that Porthole's text lacks or has changed.

use std::cmp::Reverse;

use super::{
    tokens::{Alignment, TokenIndex, is_number, normalize_text, split_tokens},
    views::{Bounds, Line, LineKind, RegionKind, Views},
};

/// The views that have the line, from the strongest evidence to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Both,
    Tree,
    /// Text in a closed tab, accordion or slide.
    Collapsed,
    Ocr,
    /// The accessible name of an icon. Many are decorative, so this is listed but not counted.
    IconName,
    /// OCR of a raster image or a logo. Porthole does not read those, so this is listed but not counted.
    Image,
}

#[derive(Debug)]
pub(super) struct Difference {
    pub(super) source: Source,
    pub(super) expected: String,
    /// The normalized text that is most like `expected`. `None` if the line is missing altogether.
    pub(super) actual: Option<String>,
    pub(super) missing_tokens: Vec<String>,
    pub(super) bounds: Bounds,
    pub(super) region_kind: Option<RegionKind>,
}

impl Difference {
    fn new(
        source: Source,
        line: &Line,
        actual: Option<&str>,
        missing_tokens: &[&str],
        views: &Views,
    ) -> Self {
        Self {
            source,
            expected: line.text.trim().to_owned(),
            actual: actual.map(str::to_owned),
            missing_tokens: missing_tokens.iter().map(ToString::to_string).collect(),
            bounds: line.bounds,
            region_kind: find_region_kind(views, &line.bounds),
        }
    }

    pub(super) fn has_number(&self) -> bool {
        self.missing_tokens.iter().any(|token| is_number(token))
    }
}

/// Returns the kind of the smallest region around `bounds`.
fn find_region_kind(views: &Views, bounds: &Bounds) -> Option<RegionKind> {
    let compute_area = |bounds: &Bounds| bounds.width * bounds.height;
    let regions = views.regions.iter().filter(|region| region.bounds.contains_center_of(bounds));
    regions
        .min_by(|a, b| compute_area(&a.bounds).total_cmp(&compute_area(&b.bounds)))
        .map(|region| region.kind)
}

/// Returns the numbers in `text` that have a decimal or thousands separator, which tokens ignore.
fn list_separated_numbers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_digit() && c != '.' && c != ',')
        .map(|number| number.trim_matches(['.', ',']))
        .filter(|number| number.contains(['.', ',']))
}

fn is_mostly_matched(alignment: &Alignment) -> bool {
    alignment.matched_indexes.len() >= alignment.unmatched_tokens.len()
}

fn compare_tree(text: &str, views: &Views) -> Vec<Difference> {
    let mut index = TokenIndex::new(text);
    // Slide decks keep hidden copies of their slides, for thumbnails and animations.
    let mut unique_texts = std::collections::HashSet::new();
    let visible_lines = views.tree_lines.iter().filter(|line| {
        let is_copy = !unique_texts.insert(line.text.trim()) && line.kind == LineKind::Collapsed;
        line.kind != LineKind::Hidden && !is_copy
    });
    let normalized_lines: Vec<_> = visible_lines.map(|line| (line, normalize_text(&line.text))).collect();
    let mut lines: Vec<_> =
        normalized_lines.iter().map(|(line, text)| (*line, text, split_tokens(text))).collect();
    // Whole cells and long lines are matched first, so that a short line cannot consume a part of them.
    lines.sort_by_key(|(line, _, tokens)| (line.kind != LineKind::Text, Reverse(tokens.len())));
    let mut cell_matches = Vec::new();
    for (_, _, tokens) in &lines {
        cell_matches.push(index.find_sequence(tokens, true).inspect(|indexes| index.consume_tokens(indexes)));
    }
    let mut differences = Vec::new();
    for ((line, normalized_line, tokens), cell_match) in lines.into_iter().zip(cell_matches) {
        let alignment = cell_match.map_or_else(
            || index.align_line(&tokens),
            |matched_indexes| Alignment { matched_indexes, unmatched_tokens: Vec::new() },
        );
        let is_found = is_mostly_matched(&alignment);
        if is_found {
            index.consume_tokens(&alignment.matched_indexes);
        }
        let excerpt = index.get_excerpt(&alignment.matched_indexes, 3);
        let concatenated_excerpt = split_tokens(excerpt).concat();
        let mut missing_tokens = alignment.unmatched_tokens;
        missing_tokens.retain(|token| {
            let is_word = token.starts_with(char::is_alphabetic);
            let is_respaced = is_word
                && (index.has_respaced_word(token)
                    || concatenated_excerpt.contains(token)
                        && concatenated_excerpt.contains(&tokens.concat()));
            // The view puts a space before a hyphen that follows raised text, which then looks like a minus sign.
            let is_hyphen =
                *token == "-" && excerpt.matches('-').count() >= normalized_line.matches('-').count();
            // TeX spells a formula's letters and operators differently, but not its digits.
            is_number(token) || !is_respaced && !is_hyphen && line.kind != LineKind::Formula
        });
        if missing_tokens.is_empty() {
            missing_tokens
                .extend(list_separated_numbers(normalized_line).filter(|number| !excerpt.contains(number)));
        }
        if !missing_tokens.is_empty() {
            let actual = is_found.then_some(excerpt);
            let source = match line.kind {
                LineKind::Collapsed => Source::Collapsed,
                LineKind::Name => Source::IconName,
                _ => Source::Tree,
            };
            differences.push(Difference::new(source, line, actual, &missing_tokens, views));
        }
    }
    differences
}

fn compare_ocr(text: &str, views: &Views) -> Vec<Difference> {
    let index = TokenIndex::new(text);
    let mut differences = Vec::new();
    for line in &views.ocr_lines {
        let source = match find_region_kind(views, &line.bounds) {
            Some(RegionKind::Formula | RegionKind::Gutter) => continue,
            Some(RegionKind::Image) => Source::Image,
            _ => Source::Ocr,
        };
        let normalized_line = normalize_text(&line.text);
        let tokens = split_tokens(&normalized_line);
        let alignment = index.align_line(&tokens);
        let excerpt = index.get_excerpt(&alignment.matched_indexes, alignment.unmatched_tokens.len() + 3);
        let excerpt_tokens = split_tokens(excerpt);
        let concatenated_excerpt = excerpt_tokens.concat();
        let actual = is_mostly_matched(&alignment).then_some(excerpt);
        let mut missing_tokens = alignment.unmatched_tokens;
        // OCR reads icons as single digits and short words, and joins a raised number to the one before it.
        missing_tokens.retain(|token| {
            if is_number(token) {
                return token.len() > 1 && !excerpt_tokens.windows(2).any(|pair| pair.concat() == *token);
            }
            token.chars().count() > 3
                && !concatenated_excerpt.contains(token)
                && !index.has_respaced_word(token)
                && !index.has_similar_word(token)
        });
        if !missing_tokens.is_empty() {
            differences.push(Difference::new(source, line, actual, &missing_tokens, views));
        }
    }
    differences
}

/// Returns the tokens of those of `lines` that intersect `bounds`, concatenated.
fn concatenate_tokens_at(lines: &[Line], bounds: &Bounds) -> String {
    let lines = lines.iter().filter(|line| line.kind != LineKind::Hidden && line.bounds.intersects(bounds));
    lines.map(|line| split_tokens(&normalize_text(&line.text)).concat()).collect()
}

/// Returns the differences between `views` and Porthole's `text`: by `Source`, then those with numbers first.
pub(super) fn find_differences(text: &str, views: &Views) -> Vec<Difference> {
    let text = normalize_text(text);
    let mut differences = compare_tree(&text, views);
    for difference in differences.iter_mut().filter(|difference| difference.source == Source::Tree) {
        let ocr_text = concatenate_tokens_at(&views.ocr_lines, &difference.bounds);
        if difference.missing_tokens.iter().any(|token| ocr_text.contains(&token.replace(['.', ','], ""))) {
            difference.source = Source::Both;
        }
    }
    // Where the tree has the same text, it is exact: the difference is either listed already, or OCR noise.
    differences.extend(compare_ocr(&text, views).into_iter().filter(|difference| {
        let tree_text = concatenate_tokens_at(&views.tree_lines, &difference.bounds);
        // OCR has only its English model, so it misreads other scripts.
        let is_latin = !tree_text.contains(|c: char| c.is_alphabetic() && c >= '\u{400}');
        is_latin && !difference.missing_tokens.iter().all(|token| tree_text.contains(token))
    }));
    differences.sort_by(|a, b| {
        (a.source, !a.has_number()).cmp(&(b.source, !b.has_number())).then(a.bounds.y.total_cmp(&b.bounds.y))
    });
    differences
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_lines(texts: &[&str]) -> Vec<Line> {
        let build_line =
            |text: &&str| Line { text: (*text).to_owned(), kind: LineKind::Text, bounds: Bounds::default() };
        texts.iter().map(build_line).collect()
    }

    fn compare_lines(text: &str, tree_texts: &[&str], ocr_texts: &[&str]) -> Vec<(Source, String)> {
        let views = Views {
            tree_lines: build_lines(tree_texts),
            ocr_lines: build_lines(ocr_texts),
            ..Views::default()
        };
        let differences = find_differences(text, &views).into_iter();
        differences.map(|difference| (difference.source, difference.missing_tokens.join(" "))).collect()
    }

    #[test]
    fn detects_a_price_without_its_decimal_point() {
        let lines = ["Pro plan $24.95 a month"];
        for (tree_texts, ocr_texts, source) in
            [(&lines[..], &lines[..], Source::Both), (&lines, &[], Source::Tree), (&[], &lines, Source::Ocr)]
        {
            assert_eq!(
                compare_lines("Pro plan $2495 a month", tree_texts, ocr_texts),
                [(source, "24 95".into())]
            );
            assert_eq!(compare_lines(lines[0], tree_texts, ocr_texts), []);
        }
    }

    #[test]
    fn detects_changed_numbers() {
        for (text, line, missing_tokens) in [
            ("$2495", "$24⁹⁵", "24 95"),
            ("$24 95", "$24.95", "24.95"),
            ("34 cup", "¾ cup", "3 4"),
            ("Change: 5%", "Change: −5%", "-"),
            ("bisect(a, lo=)", "bisect(a, lo=0)", "0"),
        ] {
            assert_eq!(compare_lines(text, &[line], &[]), [(Source::Tree, missing_tokens.into())], "{line}");
        }
    }

    #[test]
    fn detects_a_dropped_line_whose_words_are_elsewhere() {
        let lines = ["Returns are free for members", "Returns are free", "In stock", "In stock"];
        assert_eq!(
            compare_lines("Returns are free for members\nIn stock", &lines, &[]),
            [(Source::Tree, "returns are free".into()), (Source::Tree, "in stock".into())]
        );
    }

    #[test]
    fn ranks_lines_that_both_views_have_first() {
        assert_eq!(
            compare_lines("Title", &["Title", "Footer", "Sold out"], &["Legend", "Sold out"]),
            [
                (Source::Both, "sold out".into()),
                (Source::Tree, "footer".into()),
                (Source::Ocr, "legend".into())
            ]
        );
    }

    #[test]
    fn tolerates_case_white_space_icon_names_and_ocr_noise() {
        let text = "Sign\u{a0}up [icon: arrow] today\nOnce upon a modern time\n$24.95";
        let tree_texts = ["SIGN UP TODAY", "O nce upon a modern time", "$24 95"];
        assert_eq!(compare_lines(text, &tree_texts, &["Q Signup today", "upon a modcrn time", "$2495"]), []);
    }

    #[test]
    fn ignores_hidden_text_and_compares_only_the_digits_of_formulas() {
        let mut views =
            Views { tree_lines: build_lines(&["Skip to content", "3 4 × π"]), ..Views::default() };
        (views.tree_lines[0].kind, views.tree_lines[1].kind) = (LineKind::Hidden, LineKind::Formula);
        assert!(find_differences(r"$\frac{3}{4} \times \pi$", &views).is_empty());
        assert_eq!(find_differences("34 × π", &views)[0].missing_tokens, ["3", "4"]);
    }
}
