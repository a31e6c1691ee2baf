//! Says how much of a page is left out, and what kinds of text.

use std::{cmp::Reverse, collections::BTreeMap};

use porthole_wire::{BoilerplateKind, Warning};

use super::{page::Page, roles::Role};

fn classify_line(page: &Page<'_>, index: usize) -> BoilerplateKind {
    let (line, roles) = (&page.tree.lines[index], page.statistics[index].roles);
    // An article has a header and a footer of its own.
    let is_site_level = roles.is_disjoint(Role::Main | Role::Article);
    let conditions = [
        (
            BoilerplateKind::Overlay,
            roles.contains(Role::Overlay) && roles.is_disjoint(Role::Navigation | Role::Header),
        ),
        (BoilerplateKind::Navigation, roles.contains(Role::Navigation)),
        (BoilerplateKind::Header, roles.contains(Role::Header) && is_site_level),
        (BoilerplateKind::Footer, roles.contains(Role::Footer) && is_site_level),
        (BoilerplateKind::SideColumn, !roles.is_disjoint(Role::SideColumn | Role::Aside)),
        (BoilerplateKind::Comments, roles.contains(Role::Comments)),
        (BoilerplateKind::Controls, roles.contains(Role::Control)),
        (BoilerplateKind::Links, line.link_bytes * 2 > line.text.len()),
    ];
    conditions.into_iter().find(|(_, is_true)| *is_true).map_or(BoilerplateKind::OtherText, |(kind, _)| kind)
}

/// Returns `None` if every line is kept.
pub(super) fn describe_omitted_lines(page: &Page<'_>, is_selected: &[bool]) -> Option<Warning> {
    let mut byte_counts = BTreeMap::<BoilerplateKind, usize>::new();
    for (index, line) in page.iter_lines().enumerate().filter(|(index, _)| !is_selected[*index]) {
        *byte_counts.entry(classify_line(page, index)).or_default() += line.len();
    }
    let (omitted_bytes, total_bytes) =
        (byte_counts.values().sum::<usize>(), page.iter_lines().map(str::len).sum());
    let mut omitted_kinds: Vec<_> = byte_counts.keys().copied().collect();
    omitted_kinds.sort_by_key(|kind| Reverse(byte_counts[kind]));
    (omitted_bytes > 0).then(|| Warning::MainContentOnly {
        omitted_percent: (omitted_bytes * 100).div_ceil(total_bytes).min(99),
        omitted_kinds,
    })
}
