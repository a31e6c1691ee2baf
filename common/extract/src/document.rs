//! A page's visible text, with the elements that `scripts/extract/markers.js` marked in it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

const MARK_START: char = '\u{fdd0}';
const MARK_END: char = '\u{fdd1}';
const MARK_CLOSE: char = '\u{fdd2}';
/// Deeper elements become plain text, which bounds the recursion depth of tree traversals.
const MAX_DEPTH: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum ElementKind {
    #[default]
    Block,
    Cell,
    Code,
    CodeBlock,
    /// The description of the `Term`s before it.
    Definition,
    Emphasis,
    Formula,
    /// An empty element at the target of the URL's fragment.
    Fragment,
    Heading,
    Image,
    Item,
    Link,
    List,
    Quote,
    Row,
    Strong,
    Strikethrough,
    Table,
    /// A term of a description list, or the label of a collapsible section.
    Term,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ElementMark {
    pub(super) kind: ElementKind,
    /// A heading's level or a cell's column.
    pub(super) number: usize,
    /// A URL, a code block's language, or a list item's number or letter. Non-empty for a header cell.
    pub(super) value: String,
    pub(super) layout: Option<Box<ElementLayout>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ElementLayout {
    pub(super) tag: String,
    pub(super) id: String,
    /// The `class`, `itemprop` and `data-testid` attributes.
    pub(super) names: String,
    pub(super) role: String,
    /// Left, top, width and height, in page coordinates.
    pub(super) bounding_box: [f32; 4],
    /// Whether the element stays in the viewport while the page scrolls.
    pub(super) is_floating: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Element {
    pub(super) mark: ElementMark,
    /// The byte range of the element's text, without surrounding whitespace.
    pub(super) range: Range<usize>,
    /// The index after that of the element's last descendant.
    pub(super) subtree_end: usize,
}

/// What a page says about itself outside its text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PageSummary {
    pub title: String,
    pub description: String,
    /// The Open Graph and schema.org types, separated by spaces.
    pub types: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Document {
    pub text: String,
    pub summary: PageSummary,
    /// In document order.
    pub(super) elements: Vec<Element>,
    /// The byte offset of the line that holds the target of the URL's fragment.
    pub(super) fragment_offset: Option<usize>,
}

#[derive(Default)]
pub struct DocumentBuilder {
    document: Document,
    open_elements: Vec<usize>,
    excess_depth: usize,
}

impl DocumentBuilder {
    /// Appends `marked_text` as a new paragraph. Returns the number of text characters appended.
    pub fn push_marked_text(&mut self, mut marked_text: &str) -> usize {
        let mut char_count = 0;
        loop {
            let offset = marked_text.find([MARK_START, MARK_CLOSE]).unwrap_or(marked_text.len());
            let (plain_text, rest) = marked_text.split_at(offset);
            if char_count == 0 && !plain_text.is_empty() && !self.document.text.is_empty() {
                self.push_plain_text("\n\n");
            }
            self.push_plain_text(plain_text);
            char_count += plain_text.chars().count();
            if let Some(rest) = rest.strip_prefix(MARK_CLOSE) {
                self.close_element();
                marked_text = rest;
            } else if let Some((mark, rest)) =
                rest.strip_prefix(MARK_START).and_then(|rest| rest.split_once(MARK_END))
            {
                self.open_element(serde_json::from_str(mark).unwrap_or_default());
                marked_text = rest;
            } else {
                return char_count;
            }
        }
    }

    pub fn push_plain_text(&mut self, plain_text: &str) {
        self.document.text.push_str(plain_text);
    }

    pub fn is_empty(&self) -> bool {
        self.document.text.is_empty()
    }

    pub fn finish(mut self) -> Document {
        while !self.open_elements.is_empty() {
            self.close_element();
        }
        self.document.text.truncate(self.document.text.trim_end().len());
        self.document
    }

    fn open_element(&mut self, mark: ElementMark) {
        if mark.kind == ElementKind::Fragment {
            self.document.fragment_offset =
                Some(self.document.text.rfind('\n').map_or(0, |offset| offset + 1));
        }
        if self.open_elements.len() == MAX_DEPTH {
            self.excess_depth += 1;
        } else {
            let Document { text, elements, .. } = &mut self.document;
            self.open_elements.push(elements.len());
            elements.push(Element { mark, range: text.len()..text.len(), subtree_end: 0 });
        }
    }

    fn close_element(&mut self) {
        if self.excess_depth > 0 {
            self.excess_depth -= 1;
        } else if let Some(index) = self.open_elements.pop() {
            let Document { text, elements, .. } = &mut self.document;
            let (subtree_end, element) = (elements.len(), &mut elements[index]);
            let inner_text = text[element.range.start..].trim_end();
            let end = element.range.start + inner_text.len();
            (element.range, element.subtree_end) = (end - inner_text.trim_start().len()..end, subtree_end);
            if inner_text.is_empty() {
                elements.truncate(index);
            }
        }
    }
}

impl Document {
    pub(super) fn get_element_text(&self, index: usize) -> &str {
        &self.text[self.elements[index].range.clone()]
    }

    /// Returns the indexes of the outermost elements in `index_range`.
    pub(super) fn iter_siblings(&self, index_range: Range<usize>) -> impl Iterator<Item = usize> {
        let check_bounds = move |index: usize| (index < index_range.end).then_some(index);
        std::iter::successors(check_bounds(index_range.start), move |index| {
            check_bounds(self.elements[*index].subtree_end)
        })
    }

    pub(super) fn get_descendant_range(&self, index: usize) -> Range<usize> {
        index + 1..self.elements[index].subtree_end
    }

    pub(super) fn filter_by_kind(&self, kind: ElementKind) -> impl Iterator<Item = &Element> {
        self.elements.iter().filter(move |element| element.mark.kind == kind)
    }

    /// Returns a document with only `selected_ranges`, which must be sorted, disjoint ranges of whole lines.
    pub(super) fn select_ranges(&self, selected_ranges: &[Range<usize>]) -> Self {
        let (mut text, mut starts) = (String::new(), Vec::new());
        for range in selected_ranges {
            text.push_str(if text.is_empty() { "" } else { "\n\n" });
            starts.push(text.len());
            text.push_str(&self.text[range.clone()]);
        }
        let translate_offset = |index: usize, offset: usize| {
            starts[index] + offset.clamp(selected_ranges[index].start, selected_ranges[index].end)
                - selected_ranges[index].start
        };
        let (mut elements, mut new_indexes) = (Vec::new(), Vec::new());
        for element in &self.elements {
            new_indexes.push(elements.len());
            let first = selected_ranges.partition_point(|range| range.end <= element.range.start);
            let end_index = selected_ranges.partition_point(|range| range.start < element.range.end);
            if first < end_index {
                let range = translate_offset(first, element.range.start)
                    ..translate_offset(end_index - 1, element.range.end);
                elements.push(Element { range, ..element.clone() });
            }
        }
        new_indexes.push(elements.len());
        for element in &mut elements {
            element.subtree_end = new_indexes[element.subtree_end];
        }
        let fragment_offset = self.fragment_offset.and_then(|offset| {
            let index = selected_ranges.partition_point(|range| range.end <= offset);
            (index < selected_ranges.len()).then(|| translate_offset(index, offset))
        });
        Self { text, summary: self.summary.clone(), elements, fragment_offset }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Parses `source`, in which `«mark»` opens an element and `¤` closes one.
    pub(crate) fn parse_document(source: &str) -> Document {
        let mut builder = DocumentBuilder::default();
        builder.push_marked_text(
            &source.replace('«', "\u{fdd0}[").replace('»', "]\u{fdd1}").replace('¤', "\u{fdd2}"),
        );
        builder.finish()
    }

    pub(crate) fn build_document_strategy() -> impl Strategy<Value = String> {
        r#"(«"(cell|code|codeBlock|emphasis|heading|image|item|link|list|quote|row|strong|table)",[0-3]»|«|¤|¤|w[a-z]é |\n|\t){0,60}"#
    }

    fn is_well_nested(document: &Document) -> bool {
        document.elements.iter().enumerate().all(|(index, outer)| {
            let mut previous_end = outer.range.start;
            let are_in_order = document.iter_siblings(document.get_descendant_range(index)).all(|child| {
                let range = &document.elements[child].range;
                std::mem::replace(&mut previous_end, range.end) <= range.start
            });
            are_in_order && previous_end <= outer.range.end && !document.get_element_text(index).is_empty()
        })
    }

    proptest! {
        #[test]
        fn elements_are_well_nested_for_any_marks(source in build_document_strategy(), line_mask: u64) {
            let full_document = parse_document(&source);
            let lines = crate::lines::iter_line_ranges(&full_document.text).enumerate();
            let selected_ranges: Vec<_> = lines.filter(|(index, _)| line_mask >> (index % 64) & 1 == 1).map(|(_, line)| line).collect();
            prop_assert!(is_well_nested(&full_document) && is_well_nested(&full_document.select_ranges(&selected_ranges)));
        }
    }
}
