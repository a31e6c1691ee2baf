//! Finds a page's records by comparing it with a baseline page that lacks them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use porthole_wire::{compute_fingerprint, list_contains};

use crate::{
    InputValues,
    parse::html::{Element, ListItem, ListLocator, Node, PathStep},
};

const MAX_CANDIDATES: usize = 200;

/// A page, with the number of text bytes in each element that the baseline page lacks at the same tag path.
pub(super) struct PageDiff<'a> {
    page: &'a Element,
    inputs: Vec<String>,
    unique_bytes: BTreeMap<usize, usize>,
}

/// Calls `get_weight` with the hash (tag path and content) and the length of each text node. Returns the total, and
/// stores each element's subtotal in `sums`.
fn sum_text_weights(
    element: &Element,
    path_hash: u32,
    inputs: &[String],
    get_weight: &mut impl FnMut(u32, usize) -> usize,
    sums: &mut BTreeMap<usize, usize>,
) -> usize {
    let path_hash = compute_fingerprint(&format!("{path_hash} {}", element.tag));
    let direct_texts = element.children.iter().filter_map(|child| {
        if let Node::Text(text) = child { Some(porthole_wire::collapse_whitespace(text)) } else { None }
    });
    let mut sum = direct_texts
        .filter(|text| !text.is_empty())
        .map(|text| {
            let without_inputs =
                inputs.iter().fold(text.to_lowercase(), |text, input| text.replace(input, ""));
            get_weight(compute_fingerprint(&format!("{path_hash} {without_inputs}")), text.len())
        })
        .sum();
    for child in element.visible_children().filter(|inner| {
        !list_contains("nav aside", &inner.tag) && inner.get_attribute("role") != Some("navigation")
    }) {
        sum += sum_text_weights(child, path_hash, inputs, get_weight, sums);
    }
    sums.insert(element.index, sum);
    sum
}

impl<'a> PageDiff<'a> {
    pub(super) fn new(
        (page, values): (&'a Element, &InputValues),
        baseline: Option<(&Element, &InputValues)>,
    ) -> Self {
        let lowercase_values =
            |values: &InputValues| values.values().map(|value| value.to_lowercase()).collect::<Vec<_>>();
        let (mut baseline_hashes, mut unique_bytes, inputs) =
            (HashSet::new(), BTreeMap::new(), lowercase_values(values));
        if let Some((other, values)) = baseline {
            sum_text_weights(
                other,
                0,
                &lowercase_values(values),
                &mut |hash, _| usize::from(baseline_hashes.insert(hash)),
                &mut BTreeMap::new(),
            );
        }
        sum_text_weights(
            page,
            0,
            &inputs,
            &mut |hash, bytes| if baseline_hashes.contains(&hash) { 0 } else { bytes },
            &mut unique_bytes,
        );
        Self { page, inputs, unique_bytes }
    }

    fn get_weight(&self, element: &Element) -> usize {
        self.unique_bytes.get(&element.index).copied().unwrap_or(0)
    }

    fn get_item_weight(&self, item: &ListItem<'_>) -> usize {
        item.elements.iter().map(|element| self.get_weight(element)).sum()
    }

    pub(super) fn has_results(&self, list: &ListLocator) -> bool {
        list.find_items(self.page).iter().any(|item| self.get_item_weight(item) > 0)
    }

    /// Adds each group of similar children under `parent` to `candidates`, with its weight.
    fn collect_candidates(
        &self,
        parent: &Element,
        path: &mut Vec<PathStep>,
        candidates: &mut BTreeMap<ListLocator, usize>,
    ) {
        let children: Vec<_> = parent.visible_children().collect();
        let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, child) in children.iter().enumerate() {
            for class in child.stable_classes().take(4).map(Some).chain([None]) {
                groups.entry((&child.tag, class)).or_default().push(index);
            }
        }
        for ((tag, class), members) in groups {
            let gap = members.get(1).map_or(0, |second| second - members[0] - 1);
            let is_regular = gap <= 3 && members.array_windows().all(|[this, next]| next - this - 1 == gap);
            // Rows whose classes alternate are each an item.
            let get_tags = |index: usize| {
                children.get(index).map(|child| {
                    child
                        .visible_descendants()
                        .take(50)
                        .map(|part| &part.tag)
                        .filter(|tag| !list_contains("b em mark strong span", tag))
                        .collect::<BTreeSet<_>>()
                })
            };
            let matches_next_sibling = |first: &usize| {
                get_tags(*first) == get_tags(first + 1)
                    && children.get(first + 1).is_some_and(|next| {
                        next.visible_children().count() == children[*first].visible_children().count()
                    })
            };
            let sibling_count =
                if is_regular && !members.iter().take(3).any(matches_next_sibling) { gap } else { 0 };
            let weight: usize = members
                .iter()
                .flat_map(|first| children.iter().skip(*first).take(sibling_count + 1))
                .map(|child| self.get_weight(child))
                .sum();
            if weight > 0
                && (members.len() > 1 || can_be_single_item(children[members[0]]))
                && !list_contains("td th br b i em strong mark option", tag)
            {
                let indexed_list = ListLocator {
                    path: path.clone(),
                    tag: tag.clone(),
                    class: class.map(str::to_owned),
                    sibling_count,
                    header_fingerprint: None,
                };
                *candidates.entry(remove_sibling_indexes(&indexed_list)).or_default() += weight;
                *candidates.entry(indexed_list).or_default() += weight;
            }
        }
        let mut selector_counts: BTreeMap<String, usize> = BTreeMap::new();
        for child in children {
            let selector = child.build_selector();
            let sibling_index =
                *selector_counts.entry(selector.clone()).and_modify(|count| *count += 1).or_default();
            // Only the first 8 siblings with the same selector are searched, as a sample.
            if self.get_weight(child) > 0 && sibling_index < 8 {
                path.push(PathStep { selector, sibling_index: Some(sibling_index) });
                self.collect_candidates(child, path, candidates);
                path.pop();
            }
        }
    }
}

fn remove_sibling_indexes(list: &ListLocator) -> ListLocator {
    ListLocator {
        path: list.path.iter().map(|step| PathStep { sibling_index: None, ..step.clone() }).collect(),
        ..list.clone()
    }
}

fn can_be_single_item(element: &Element) -> bool {
    list_contains("li tr article", &element.tag)
        || element.get_attribute("role").is_some_and(|role| list_contains("option listitem row", role))
        || element.stable_classes().any(|class| {
            ["result", "item", "card", "hit", "product"].iter().any(|word| class.ends_with(word))
        })
}

/// Returns the fingerprint of a first item that is the same on all `pages`, and contains neither an input nor a link.
fn find_header_fingerprint(list: &ListLocator, pages: &[PageDiff<'_>]) -> Option<u32> {
    let mut texts = Vec::new();
    for page in pages {
        if let [first, _, ..] = &list.find_items(page.page)[..] {
            let text = first.extract_text();
            let has_link = first
                .elements
                .iter()
                .flat_map(|element| element.visible_descendants())
                .any(|part| part.tag == "a");
            (!has_link && !page.inputs.iter().any(|input| text.to_lowercase().contains(input)))
                .then_some(())?;
            texts.push(compute_fingerprint(&text));
        }
    }
    (texts.len() >= 2 && texts.iter().all(|text| *text == texts[0])).then(|| texts[0])
}

/// The metrics by which a candidate list is ranked, over all pages.
struct ListScore {
    list: ListLocator,
    weight: usize,
    item_counts: Vec<usize>,
    /// Number of items that contain a link or an input value.
    standalone_count: usize,
}

impl ListScore {
    fn evaluate(mut list: ListLocator, pages: &[PageDiff<'_>]) -> Option<Self> {
        list.header_fingerprint = find_header_fingerprint(&list, pages);
        let mut score = Self { list, weight: 0, item_counts: Vec::new(), standalone_count: 0 };
        let (
            mut unique_item_count,
            mut similar_pair_count,
            mut pair_count,
            mut bytes,
            mut unrelated_page_count,
        ) = (0, 0, 0, 0, 0);
        for page in pages {
            let items = score.list.find_items(page.page);
            let parts = |item: &ListItem<'_>| {
                item.elements
                    .iter()
                    .flat_map(|element| element.visible_descendants())
                    .filter(|part| !list_contains("b em mark strong", &part.tag))
                    .map(|part| part.tag.clone())
                    .collect::<BTreeSet<_>>()
            };
            let parts: Vec<_> = items.iter().map(parts).collect();
            pair_count += parts.len().saturating_sub(1);
            similar_pair_count += parts
                .windows(2)
                .filter(|pair| 2 * (&pair[0] & &pair[1]).len() > (&pair[0] | &pair[1]).len())
                .count();
            let is_related = |item: &ListItem<'_>| {
                page.inputs
                    .iter()
                    .flat_map(|input| porthole_wire::split_into_words(input))
                    .any(|word| item.extract_text().to_lowercase().contains(word))
            };
            unrelated_page_count += usize::from(
                !page.inputs.is_empty()
                    && items.iter().any(|item| page.get_item_weight(item) > 0)
                    && !items.iter().any(is_related),
            );
            for (item, parts) in items.iter().zip(&parts) {
                let (weight, text) = (page.get_item_weight(item), item.extract_text().to_lowercase());
                (score.weight, unique_item_count) =
                    (score.weight + weight, unique_item_count + usize::from(weight > 0));
                bytes += if weight > 0 { text.len() } else { 0 };
                score.standalone_count +=
                    usize::from(parts.contains("a") || page.inputs.iter().any(|input| text.contains(input)));
            }
            // A line that says "no results" is not counted against a list.
            score.item_counts.push(if items.len() == 1 && page.get_item_weight(&items[0]) == 0 {
                0
            } else {
                items.len()
            });
        }
        // A sidebar may also change with the input, and a wrapper may echo it. The inputs are words from the site, so
        // real results contain them.
        let depends_on_inputs = unrelated_page_count * 2
            <= score.item_counts.iter().filter(|count| **count > 0).count()
            && score.weight * 5 >= bytes;
        let is_prose =
            list_contains("p pre", &score.list.tag) && score.standalone_count * 2 < score.count_items();
        (depends_on_inputs
            && !is_prose
            && unique_item_count * 5 >= score.count_items() * 4
            && similar_pair_count * 5 >= pair_count * 3)
            .then_some(score)
    }

    fn count_items(&self) -> usize {
        self.item_counts.iter().sum()
    }

    fn has_multiple_items(&self) -> bool {
        self.item_counts.iter().any(|count| *count > 1)
    }

    /// Whether the item count changes with the input, which the count of layout regions does not.
    fn has_varying_item_count(&self) -> bool {
        self.item_counts.iter().filter(|count| **count > 0).collect::<BTreeSet<_>>().len() > 1
    }

    /// Whether its items only group those of `inner`, as sections and the rows of a grid do.
    fn is_wrapper_of(&self, inner: &Self) -> bool {
        let factor = inner.count_items() / self.count_items().max(1);
        let is_part = self.has_varying_item_count()
            && self.item_counts.iter().zip(&inner.item_counts).all(|(outer, inner)| outer * factor == *inner);
        inner.list.path.len() > self.list.path.len()
            && inner.count_items() > self.count_items()
            && inner.weight * 10 >= self.weight * 7
            && inner.standalone_count * 10 >= inner.count_items() * 9
            && !is_part
    }
}

pub(super) fn find_list(pages: &[PageDiff<'_>]) -> Option<ListLocator> {
    let mut candidates = BTreeMap::new();
    for page in pages {
        page.collect_candidates(page.page, &mut Vec::new(), &mut candidates);
    }
    let mut candidates: Vec<_> = candidates.into_iter().collect();
    candidates.sort_by_key(|(_, weight)| std::cmp::Reverse(*weight));
    let mut scores: Vec<_> = candidates
        .into_iter()
        .take(MAX_CANDIDATES)
        .filter_map(|(list, _)| ListScore::evaluate(list, pages))
        .collect();
    let max_weight = scores.iter().map(|score| score.weight).max()?;
    scores.retain(|score| score.weight * 2 >= max_weight);
    let has_sibling_index =
        |score: &ListScore| score.list.path.iter().any(|step| step.sibling_index.is_some());
    scores.sort_by_key(|score| {
        let has_low_weight = score.weight * 10 < max_weight * 7;
        (
            !score.has_multiple_items(),
            has_low_weight,
            score.list.path.len(),
            std::cmp::Reverse(score.weight),
            has_sibling_index(score),
            score.list.class.is_none(),
        )
    });
    let best = scores
        .iter()
        .skip(1)
        .fold(scores.first()?, |best, inner| if best.is_wrapper_of(inner) { inner } else { best });
    Some(best.list.clone())
}

/// Returns the smallest element that contains nearly all text that differs between `pages`, as a list of one item.
pub(super) fn find_region(pages: &[PageDiff<'_>]) -> Option<ListLocator> {
    let first = pages.first()?;
    let (mut path, mut regions, mut parent) = (Vec::new(), Vec::new(), first.page);
    while let Some(child) = parent.visible_children().find(|child| {
        first.get_weight(child) > 0 && first.get_weight(child) * 100 >= first.get_weight(first.page) * 97
    }) {
        regions.push(ListLocator {
            path: path.clone(),
            tag: child.tag.clone(),
            class: child.stable_classes().next().filter(|_| child.tag != "body").map(str::to_owned),
            sibling_count: 0,
            header_fingerprint: None,
        });
        let sibling_index = parent
            .visible_children()
            .take_while(|other| other.index != child.index)
            .filter(|other| other.build_selector() == child.build_selector())
            .count();
        path.push(PathStep { selector: child.build_selector(), sibling_index: Some(sibling_index) });
        parent = child;
    }
    let covers_all_pages = |region: &ListLocator| {
        pages.iter().all(|page| matches!(&region.find_items(page.page)[..], [item] if page.get_item_weight(item) * 10 >= page.get_weight(page.page) * 9))
    };
    regions.into_iter().rev().find(covers_all_pages)
}
