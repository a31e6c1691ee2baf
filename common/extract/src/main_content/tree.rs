//! A document's lines, and the tree of the elements that contain whole lines.

use std::ops::Range;

use crate::{
    document::{Document, ElementKind, ElementLayout, ElementMark},
    lines::iter_line_ranges,
};

pub(super) struct Line<'a> {
    pub(super) range: Range<usize>,
    /// Without indentation.
    pub(super) text: &'a str,
    /// The index of the innermost block that contains the line.
    pub(super) block: usize,
    pub(super) link_bytes: usize,
    pub(super) link_count: usize,
    /// The URL of the first link.
    pub(super) link_url: &'a str,
    pub(super) strong_bytes: usize,
}

pub(super) struct Block<'a> {
    /// The index in `Document::elements`. `None` for the root.
    pub(super) element: Option<usize>,
    mark: Option<&'a ElementMark>,
    /// The root is its own parent.
    pub(super) parent: usize,
    pub(super) lines: Range<usize>,
}

impl<'a> Block<'a> {
    pub(super) fn get_kind(&self) -> ElementKind {
        self.mark.map_or_default(|mark| mark.kind)
    }

    pub(super) fn get_layout(&self) -> Option<&'a ElementLayout> {
        self.mark?.layout.as_deref()
    }

    pub(super) fn get_heading_level(&self) -> Option<usize> {
        self.mark.filter(|mark| mark.kind == ElementKind::Heading).map(|mark| mark.number)
    }
}

pub(super) struct BlockTree<'a> {
    pub(super) document: &'a Document,
    pub(super) lines: Vec<Line<'a>>,
    /// In document order. The first is the root.
    pub(super) blocks: Vec<Block<'a>>,
}

impl<'a> BlockTree<'a> {
    pub(super) fn new(document: &'a Document) -> Self {
        let create_line = |range: Range<usize>| Line {
            text: document.text[range.clone()].trim_start(),
            range,
            block: 0,
            link_bytes: 0,
            link_count: 0,
            link_url: "",
            strong_bytes: 0,
        };
        let mut lines: Vec<_> = iter_line_ranges(&document.text).map(create_line).collect();
        let mut blocks = vec![Block { element: None, mark: None, parent: 0, lines: 0..lines.len() }];
        for (index, element) in document.elements.iter().enumerate() {
            let (Range { start, end }, mark) = (element.range.clone(), &element.mark);
            let first = lines.partition_point(|line| line.range.end <= start);
            let (mut parent, mut covered_lines) = (0, None::<Range<usize>>);
            for (line_index, line) in
                (first..).zip(&mut lines[first..]).take_while(|(_, line)| line.range.start < end)
            {
                let byte_count = end.min(line.range.end) - start.max(line.range.start);
                if mark.kind == ElementKind::Link {
                    line.link_url = if line.link_count == 0 { &mark.value } else { line.link_url };
                    (line.link_bytes, line.link_count) = (line.link_bytes + byte_count, line.link_count + 1);
                }
                line.strong_bytes += if mark.kind == ElementKind::Strong { byte_count } else { 0 };
                if line.range.end <= end && byte_count >= line.text.len() {
                    parent = std::mem::replace(&mut line.block, blocks.len());
                    covered_lines.get_or_insert(line_index..line_index).end = line_index + 1;
                }
            }
            blocks.extend(covered_lines.map(|lines| Block {
                element: Some(index),
                mark: Some(mark),
                parent,
                lines,
            }));
        }
        Self { document, lines, blocks }
    }

    /// Returns the indexes of `block` and its ancestors, innermost first, without the root.
    pub(super) fn iter_ancestors(&self, block: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(block), |index| Some(self.blocks[*index].parent))
            .take_while(|index| *index > 0)
    }

    /// Returns the index of the innermost block around the line at `line_index` that satisfies `predicate`, or the root's.
    pub(super) fn find_ancestor(&self, line_index: usize, predicate: impl Fn(&Block<'a>) -> bool) -> usize {
        self.iter_ancestors(self.lines[line_index].block)
            .find(|index| predicate(&self.blocks[*index]))
            .unwrap_or(0)
    }
}
