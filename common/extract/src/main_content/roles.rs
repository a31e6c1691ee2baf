//! The roles of a page's blocks, from their tags, ARIA roles and layout.

use enumset::{EnumSet, EnumSetType};

use super::{
    hashing::iter_name_words,
    tree::{Block, BlockTree},
};
use crate::document::{ElementKind, ElementLayout};

const MAX_SIDE_COLUMN_WIDTH_PX: f32 = 400.0;

#[derive(Debug, EnumSetType)]
pub(super) enum Role {
    Main,
    Article,
    Navigation,
    Header,
    Footer,
    Aside,
    Form,
    Control,
    Section,
    Paragraph,
    Heading,
    Item,
    Table,
    Code,
    Quote,
    Figure,
    Term,
    Definition,
    Details,
    Footnote,
    /// Named as comments or reviews.
    Comments,
    /// A narrow column beside the one that has most of the text.
    SideColumn,
    /// A floating element that is not the page's main container.
    Overlay,
}

pub(super) type RoleSet = EnumSet<Role>;

fn find_semantic_role(layout: &ElementLayout) -> Option<Role> {
    let find_role = |name: &str| {
        Some(match name {
            "main" => Role::Main,
            "article" => Role::Article,
            "nav" | "navigation" | "menubar" | "search" => Role::Navigation,
            "header" | "banner" => Role::Header,
            "footer" | "contentinfo" => Role::Footer,
            "aside" | "complementary" => Role::Aside,
            "form" => Role::Form,
            "button" | "label" | "select" | "textarea" => Role::Control,
            "section" => Role::Section,
            "doc-footnote" | "doc-endnote" | "doc-endnotes" => Role::Footnote,
            "p" => Role::Paragraph,
            "figure" | "figcaption" => Role::Figure,
            "details" => Role::Details,
            _ => return None,
        })
    };
    find_role(&layout.role).or_else(|| find_role(&layout.tag))
}

fn find_structural_role(kind: ElementKind) -> Option<Role> {
    Some(match kind {
        ElementKind::Heading => Role::Heading,
        ElementKind::Item => Role::Item,
        ElementKind::Table => Role::Table,
        ElementKind::CodeBlock => Role::Code,
        ElementKind::Quote => Role::Quote,
        ElementKind::Term => Role::Term,
        ElementKind::Definition => Role::Definition,
        _ => return None,
    })
}

fn has_name(layout: &ElementLayout, keywords: &[&str]) -> bool {
    let mut words = iter_name_words(&layout.id).chain(iter_name_words(&layout.names));
    words.any(|word| keywords.iter().any(|keyword| keyword.eq_ignore_ascii_case(word)))
}

/// A floating element with most of the text is an application's frame, unless it is a dialog.
fn is_overlay(layout: &ElementLayout, has_most_text: bool) -> bool {
    let is_dialog = || {
        layout.tag == "dialog"
            || layout.role.ends_with("dialog")
            || has_name(layout, &["cookie", "cookies", "consent", "gdpr", "modal", "popup", "dialog"])
    };
    layout.is_floating && (!has_most_text || is_dialog())
}

fn is_side_column(narrow: &ElementLayout, wide: &ElementLayout) -> bool {
    let ([left, top, width, height], [wide_left, wide_top, wide_width, wide_height]) =
        (narrow.bounding_box, wide.bounding_box);
    let is_disjoint = left + width <= wide_left + 1.0 || left + 1.0 >= wide_left + wide_width;
    is_disjoint
        && (1.0..MAX_SIDE_COLUMN_WIDTH_PX).contains(&width)
        && width * 2.0 < wide_width
        && top < wide_top + wide_height
        && wide_top < top + height
}

/// Returns the roles of each block, without those of its ancestors.
pub(super) fn compute_own_roles(tree: &BlockTree<'_>) -> Vec<RoleSet> {
    let mut unlinked_offsets = vec![0];
    for line in &tree.lines {
        unlinked_offsets.push(
            unlinked_offsets[unlinked_offsets.len() - 1] + line.range.len().saturating_sub(line.link_bytes),
        );
    }
    let has_most_text = |block: &Block<'_>| {
        2 * (unlinked_offsets[block.lines.end] - unlinked_offsets[block.lines.start])
            > unlinked_offsets[tree.lines.len()]
    };
    let mut largest_children = vec![None; tree.blocks.len()];
    for block in tree.blocks.iter().filter(|block| has_most_text(block)) {
        largest_children[block.parent] = block.get_layout();
    }
    let get_roles = |block: &Block<'_>| {
        let mut roles: RoleSet = find_structural_role(block.get_kind()).into_iter().collect();
        if let Some(layout) = block.get_layout() {
            roles.extend(find_semantic_role(layout));
            let is_beside_text =
                largest_children[block.parent].is_some_and(|wide| is_side_column(layout, wide));
            let conditions = [
                (Role::Overlay, is_overlay(layout, has_most_text(block))),
                (Role::SideColumn, is_beside_text && block.get_kind() != ElementKind::Term),
                (Role::Footnote, !has_most_text(block) && has_name(layout, &["footnotes", "endnotes"])),
                (
                    Role::Comments,
                    !has_most_text(block)
                        && block.lines.len() > 2
                        && has_name(layout, &["comment", "comments", "review", "reviews"]),
                ),
            ];
            roles.extend(conditions.into_iter().filter_map(|(role, is_true)| is_true.then_some(role)));
        }
        if roles.contains(Role::Footnote) { roles - Role::Footer } else { roles }
    };
    let mut roles: Vec<_> = tree.blocks.iter().map(get_roles).collect();
    if let Some(main) = roles.iter().position(|roles| roles.contains(Role::Main)) {
        tree.iter_ancestors(main).for_each(|index| roles[index] -= Role::Overlay | Role::SideColumn);
    }
    roles
}
