//! Locates the records in a page. The full path from the root is fixed, so a changed page yields no records rather than
//! wrong ones.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Element;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ListLocator {
    /// The path from `body` to the parent of the items.
    pub(crate) path: Vec<PathStep>,
    pub(crate) tag: String,
    pub(crate) class: Option<String>,
    /// Number of following siblings that belong to an item, as a `dd` belongs to its `dt`.
    #[serde(rename = "siblings")]
    pub(crate) sibling_count: usize,
    /// The fingerprint of a first item that is only a header row.
    #[serde(rename = "heading")]
    pub(crate) header_fingerprint: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PathStep {
    /// A tag name, with an optional class or id.
    #[serde(rename = "sign")]
    pub(crate) selector: String,
    /// If set, selects only the sibling at this index among those that match `selector`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "nth")]
    pub(crate) sibling_index: Option<usize>,
}

pub(crate) struct ListItem<'a> {
    pub(crate) elements: Vec<&'a Element>,
    /// The column names, if the item is a table row.
    pub(super) columns: Rc<[Option<String>]>,
}

impl Element {
    pub(crate) fn build_selector(&self) -> String {
        let id = self
            .get_attribute("id")
            .filter(|id| id.len() <= 40 && !id.contains(|c: char| c.is_numeric() || c == ':'));
        match (self.stable_classes().next(), id) {
            _ if self.tag == "body" => self.tag.clone(),
            (Some(class), _) => format!("{}.{class}", self.tag),
            (None, Some(id)) => format!("{}#{id}", self.tag),
            (None, None) => self.tag.clone(),
        }
    }

    fn is_heading_row(&self) -> bool {
        self.tag == "tr"
            && self
                .visible_children()
                .all(|cell| cell.tag == "th" && cell.get_attribute("scope") != Some("row"))
    }

    fn extract_column_names(&self) -> Rc<[Option<String>]> {
        let head = self
            .visible_children()
            .find(|part| part.tag == "thead")
            .and_then(|head| head.visible_children().last());
        let row = head.or_else(|| {
            self.visible_children().flat_map(Self::visible_children).next().filter(|row| row.is_heading_row())
        });
        row.into_iter()
            .flat_map(Self::visible_children)
            .map(|heading| super::record::to_field_name(&heading.extract_text()))
            .collect()
    }
}

impl ListLocator {
    pub(crate) fn matches_item(&self, element: &Element) -> bool {
        element.tag == self.tag
            && self
                .class
                .as_ref()
                .is_none_or(|class| element.stable_classes().any(|element_class| element_class == class))
            && !element.is_heading_row()
    }

    fn find_parents<'a>(&self, page: &'a Element) -> Vec<(&'a Element, Rc<[Option<String>]>)> {
        let mut parents = vec![(page, Rc::default())];
        for PathStep { selector, sibling_index } in &self.path {
            let descend = |(parent, columns): (&'a Element, Rc<[Option<String>]>)| {
                let matching_children = parent
                    .visible_children()
                    .filter(|child| child.build_selector() == *selector)
                    .skip(sibling_index.unwrap_or(0))
                    .take(sibling_index.map_or(usize::MAX, |_| 1));
                matching_children.map(move |child| {
                    (
                        child,
                        if child.tag == "table" { child.extract_column_names() } else { Rc::clone(&columns) },
                    )
                })
            };
            parents = parents.into_iter().flat_map(descend).collect();
        }
        parents
    }

    /// Whether the list's parent exists in `page` and contains no text except header rows.
    pub(crate) fn is_empty_in(&self, page: &Element) -> bool {
        let parents = self.find_parents(page);
        !parents.is_empty()
            && parents
                .iter()
                .flat_map(|(parent, _)| parent.visible_children())
                .all(|child| child.is_heading_row() || child.extract_text().is_empty())
    }

    pub(crate) fn find_items<'a>(&self, page: &'a Element) -> Vec<ListItem<'a>> {
        let mut items = Vec::new();
        for (parent, columns) in self.find_parents(page) {
            let children: Vec<_> = parent.visible_children().collect();
            for (index, first) in children.iter().enumerate().filter(|(_, child)| self.matches_item(child)) {
                let rest = children[index + 1..]
                    .iter()
                    .take(self.sibling_count)
                    .take_while(|next| !self.matches_item(next));
                let item = ListItem {
                    elements: [first].into_iter().chain(rest).copied().collect(),
                    columns: Rc::clone(&columns),
                };
                let text = item.extract_text();
                let is_heading = items.is_empty()
                    && self.header_fingerprint == Some(porthole_wire::compute_fingerprint(&text));
                items.extend((!text.is_empty() && !is_heading && !first.is_pager()).then_some(item));
            }
        }
        items
    }
}

impl ListItem<'_> {
    pub(crate) fn extract_text(&self) -> String {
        self.elements
            .iter()
            .map(|element| element.extract_text())
            .collect::<Vec<_>>()
            .join("\n")
            .trim()
            .to_owned()
    }
}
