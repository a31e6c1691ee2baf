//! Nests the sections and definitions of a text, which label its passages.

use std::{collections::HashMap, ops::Range};

use crate::rendered_text::RenderedText;

/// A section of a greater level is a page of a PDF, which starts no topic.
const MAX_HEADING_LEVEL: u8 = 6;
/// A longer term or heading line is split like any other text.
const MAX_TITLE_BYTES: usize = 200;
/// A term that occurs more often is a field name, such as `Returns` or `History`.
const MAX_TOPIC_REPEATS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ScopeKind {
    Root,
    Section {
        level: u8,
    },
    Definition,
    /// A definition whose term names no topic.
    Field,
}

pub(super) struct Scope<'a> {
    pub(super) kind: ScopeKind,
    pub(super) title: &'a str,
    /// The byte range of the heading or the terms.
    pub(super) title_range: Range<usize>,
    /// The index of the enclosing scope, which precedes this one. The root, at index 0, is its own parent.
    pub(super) parent: usize,
    /// Whether no other scope has `title`.
    pub(super) is_title_unique: bool,
}

/// Text that is in one scope and in none of that scope's children.
pub(super) struct Segment {
    pub(super) range: Range<usize>,
    pub(super) scope: usize,
}

impl Scope<'_> {
    pub(super) fn starts_topic(&self) -> bool {
        matches!(self.kind, ScopeKind::Definition | ScopeKind::Section { level: ..=MAX_HEADING_LEVEL })
    }
}

/// Returns the scopes of `rendered`, and segments that cover its text in order.
pub(super) fn build_scopes<'a>(rendered: &'a RenderedText) -> (Vec<Scope<'a>>, Vec<Segment>) {
    let text = &*rendered.text;
    let build_scope = |kind, title: &'a str, start: usize, title_end: Option<usize>| {
        let start = text.floor_char_boundary(start);
        let prefix = &text[start..text.floor_char_boundary(start + MAX_TITLE_BYTES)];
        let title_end = title_end.unwrap_or_else(|| start + prefix.find('\n').unwrap_or(0));
        // A heading's permalink.
        let title = title.trim_end_matches('¶').trim_end_matches(" #").trim_end();
        Scope {
            kind,
            title,
            title_range: start..title_end.min(start + prefix.len()),
            parent: 0,
            is_title_unique: false,
        }
    };
    let sections = rendered.sections.iter().map(|section| {
        let kind = ScopeKind::Section { level: section.level };
        (build_scope(kind, section.title.as_untrusted_str(), section.byte_offset, None), text.len())
    });
    let mut term_counts = HashMap::<_, usize>::new();
    for definition in &rendered.definitions {
        *term_counts.entry(definition.title.as_untrusted_str()).or_default() += 1;
    }
    let definitions = rendered.definitions.iter().map(|definition| {
        let (title, Range { start, end }) = (definition.title.as_untrusted_str(), &definition.range);
        let kind =
            if term_counts[title] > MAX_TOPIC_REPEATS { ScopeKind::Field } else { ScopeKind::Definition };
        (build_scope(kind, title, *start, Some(definition.term_end)), text.floor_char_boundary(*end))
    });
    let mut pending_scopes: Vec<_> = sections.chain(definitions).collect();
    pending_scopes.sort_by_key(|(scope, _)| scope.title_range.start);
    let mut title_counts = HashMap::<_, usize>::new();
    for (scope, _) in &pending_scopes {
        *title_counts.entry(scope.title).or_default() += 1;
    }

    let mut scopes = vec![Scope {
        kind: ScopeKind::Root,
        title: "",
        title_range: 0..0,
        parent: 0,
        is_title_unique: false,
    }];
    // The index and the end offset of each open scope but the root. No scope ends after its parent.
    let mut stack = Vec::<(usize, usize)>::new();
    let (mut segments, mut offset) = (Vec::new(), 0);
    let mut advance_to = |target: usize, stack: &mut Vec<(usize, usize)>| {
        loop {
            while stack.pop_if(|(_, end)| *end <= offset).is_some() {}
            if offset >= target {
                return;
            }
            let (scope, end) = stack.last().map_or((0, target), |(scope, end)| (*scope, target.min(*end)));
            segments.push(Segment { range: offset..end, scope });
            offset = end;
        }
    };
    for (scope, end) in pending_scopes {
        advance_to(scope.title_range.start, &mut stack);
        // A heading inside a definition closes no section outside it.
        let is_closed = |(open_scope, _): &mut (usize, usize)| match (scopes[*open_scope].kind, scope.kind) {
            (ScopeKind::Section { level: open_level }, ScopeKind::Section { level }) => open_level >= level,
            _ => false,
        };
        while stack.pop_if(is_closed).is_some() {}
        let (parent, parent_end) = stack.last().copied().unwrap_or((0, end));
        stack.push((scopes.len(), end.min(parent_end)));
        scopes.push(Scope { parent, is_title_unique: title_counts[scope.title] == 1, ..scope });
    }
    advance_to(text.len(), &mut stack);
    (scopes, segments)
}
