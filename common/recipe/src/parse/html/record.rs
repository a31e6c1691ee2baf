//! Converts an item's markup to named fields. Names are derived from the current page, so a reordered column keeps its
//! name.

use std::sync::LazyLock;

use heck::ToSnakeCase;
use porthole_wire::list_contains;
use regex::Regex;
use serde_json::{Map, Value};
use url::Url;

use super::{Element, ListItem, Node, normalize_whitespace};
use crate::compile_regex;

const DEFAULT_FIELD_NAME: &str = "text";
const MAX_FIELDS: usize = 200;

struct RecordBuilder<'a> {
    base_url: &'a Url,
    texts: Vec<(String, String)>,
    urls: Vec<(String, String)>,
    /// Whether no heading or link has been selected as the title yet.
    needs_title: bool,
    has_heading: bool,
    unnamed_count: usize,
}

/// The record field to which text is appended.
#[derive(Clone)]
struct TargetField {
    name: String,
    /// Whether the text of all descendants goes into this field, instead of into fields of their own.
    includes_descendants: bool,
}

fn is_heading(element: &Element) -> bool {
    matches!(&*element.tag, "h1" | "h2" | "h3" | "h4" | "h5" | "h6")
}

/// Whether `term` labels a value. A single `dt` without a colon, or one that contains a link, is the record's title
/// instead.
fn is_label(term: &Element, list: &Element) -> bool {
    term.visible_descendants().all(|part| part.tag != "a")
        && (term.extract_text().ends_with(':')
            || list.visible_children().take(4).filter(|other| other.tag == "dt").count() > 1)
}

pub(super) fn to_field_name(text: &str) -> Option<String> {
    Some(text.lines().next().filter(|line| line.len() <= 200)?.to_snake_case())
        .filter(|name| (1..=40).contains(&name.len()))
}

/// Derives a field name from `itemprop`, or from a class that is semantic rather than presentational.
fn derive_name_from_class(element: &Element) -> Option<String> {
    static PRESENTATIONAL_CLASS: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?x) [:\[/] | (?i:highlight|match) | ^(css|sc|jss|js|is|has|Mui|svelte|ng|fa|icon|btn)([-_A-Z]|$) | ^([mp][trblxyse]?|[whd]|text|font|bg|border|flex|grid|gap|space|items|justify|align|
            rounded|shadow|leading|float|pull|col-(xs|sm|md|lg|xl))(-|$) | ^(row|col|container|wrap|wrapper|inner|clearfix|small|muted|bold|block|inline|truncate|left|right|hit|hl|nowrap)$",
        )
    });
    let class = element
        .get_attribute("itemprop")
        .or_else(|| element.stable_classes().find(|class| !PRESENTATIONAL_CLASS.is_match(class)))?;
    let element_name = class.rsplit("__").next()?;
    let prefix = element_name.split_once(['-', '_']).filter(|(prefix, _)| {
        list_contains("card item result product post entry field col search list", prefix)
    });
    to_field_name(prefix.map_or(element_name, |(_, rest)| rest))
}

impl RecordBuilder<'_> {
    fn append_text(&mut self, name: &str, text: &str) {
        let name = if self.texts.len() < MAX_FIELDS
            || self.texts.iter().any(|(existing_name, _)| existing_name == name)
        {
            name
        } else {
            DEFAULT_FIELD_NAME
        };
        match self.texts.iter_mut().find(|(existing_name, _)| existing_name == name) {
            Some((_, field_text)) => field_text.push_str(text),
            None if text.trim().is_empty() => {}
            None => self.texts.push((name.to_owned(), text.to_owned())),
        }
    }

    /// Returns `None` if the text of `element` belongs to `parent_field`. `is_in_prose` is true if `element` has
    /// sibling text.
    fn select_field(
        &mut self,
        element: &Element,
        parent_field: &TargetField,
        is_in_prose: bool,
    ) -> Option<TargetField> {
        let (derived_name, build_field) = (derive_name_from_class(element), |name: &str| {
            Some(TargetField { name: name.to_owned(), includes_descendants: true })
        });
        let is_leaf = element.visible_children().all(Element::is_inline);
        let is_title_link = element.tag == "a"
            && !self.has_heading
            && is_leaf
            && element
                .visible_children()
                .all(|child_element| derive_name_from_class(child_element).is_none())
            && derived_name
                .as_ref()
                .is_none_or(|name| ["title", "name", "link"].iter().any(|word| name.contains(word)));
        if parent_field.includes_descendants {
            None
        } else if matches!(&*element.tag, "s" | "del" | "strike") {
            build_field("struck_out")
        } else if self.needs_title
            && (is_heading(element) || is_title_link)
            && element.extract_text().contains(char::is_alphanumeric)
        {
            self.needs_title = false;
            build_field("title")
        } else if let Some(name) = derived_name {
            Some(TargetField { name, includes_descendants: false })
        } else if is_in_prose && element.is_inline() {
            None
        } else if element.tag == "time" {
            build_field("date")
        } else if element.tag == "p" {
            Some(TargetField { name: "description".to_owned(), includes_descendants: false })
        } else if parent_field.name == DEFAULT_FIELD_NAME
            && is_leaf
            && !element.get_direct_text().trim().is_empty()
            && element.tag != "li"
        {
            self.unnamed_count += 1;
            build_field(&format!("{DEFAULT_FIELD_NAME}_{}", self.unnamed_count))
        } else {
            None
        }
    }

    fn add_url(&mut self, element: &Element, field: &str) {
        let entry = match &*element.tag {
            "a" => {
                element.resolve_url_attribute("href", self.base_url).map(|url| (format!("{field}_url"), url))
            }
            "img" => element
                .resolve_url_attribute("data-src", self.base_url)
                .or_else(|| element.resolve_url_attribute("src", self.base_url))
                .map(|url| ("image".to_owned(), url)),
            _ => None,
        };
        let has_capacity = self.urls.len() < MAX_FIELDS;
        let is_new = |(name, _): &(String, String)| {
            has_capacity && self.urls.iter().all(|(existing_name, _)| existing_name != name)
        };
        let entry = entry.filter(is_new);
        self.urls.extend(entry);
    }

    fn collect_fields(&mut self, element: &Element, field: &TargetField, columns: &[Option<String>]) {
        let (separator, is_prose) =
            (if element.is_inline() { "" } else { "\n" }, !element.get_direct_text().trim().is_empty());
        self.add_url(element, &field.name);
        self.append_text(&field.name, separator);
        let (mut column, mut term) = (0, None);
        // A row of one heading and one cell is a label and its value.
        let is_pair =
            columns.is_empty() && element.visible_children().map(|cell| &*cell.tag).eq(["th", "td"]);
        for child in &element.children {
            let child_element = match child {
                Node::Text(text) => {
                    self.append_text(&field.name, &text.replace('\n', " "));
                    continue;
                }
                Node::Element(child_element) if child_element.is_visible && child_element.tag != "nav" => {
                    child_element
                }
                Node::Element(_) => continue,
            };
            if !field.includes_descendants
                && (child_element.tag == "dt" && is_label(child_element, element)
                    || is_pair && child_element.tag == "th")
                && let Some(name) = to_field_name(&child_element.extract_text())
            {
                term = Some(name);
                continue;
            }
            let heading = columns.get(column).filter(|_| element.tag == "tr").and_then(Clone::clone);
            column += child_element
                .get_attribute("colspan")
                .and_then(|span| span.parse::<u8>().ok())
                .map_or(1, usize::from);
            let labelled_field =
                heading.or(term.clone()).map(|name| TargetField { name, includes_descendants: true });
            let child_field = labelled_field.or_else(|| self.select_field(child_element, field, is_prose));
            if child_field.is_some() {
                self.append_text(&field.name, " ");
            }
            self.collect_fields(child_element, child_field.as_ref().unwrap_or(field), &[]);
            child_field.inspect(|child_field| self.append_text(&child_field.name, "\n"));
        }
        self.append_text(&field.name, separator);
    }
}

impl ListItem<'_> {
    pub(crate) fn to_record(&self, base_url: &Url) -> Value {
        let has_heading =
            self.elements.iter().flat_map(|element| element.visible_descendants()).any(is_heading);
        let mut fields = RecordBuilder {
            base_url,
            texts: Vec::new(),
            urls: Vec::new(),
            needs_title: true,
            has_heading,
            unnamed_count: 0,
        };
        let default_field = TargetField { name: DEFAULT_FIELD_NAME.to_owned(), includes_descendants: false };
        for element in &self.elements {
            let is_leaf = element.visible_children().next().is_none() || is_heading(element);
            let child_field = (is_leaf && (self.elements.len() > 1 || element.tag == "a"))
                .then(|| fields.select_field(element, &default_field, false));
            fields.collect_fields(
                element,
                &child_field.flatten().unwrap_or_else(|| default_field.clone()),
                &self.columns,
            );
        }
        let texts = fields.texts.into_iter().map(|(name, text)| (name, normalize_whitespace(&text)));
        let mut record: Map<_, _> = texts
            .filter(|(_, text)| text.contains(char::is_alphanumeric))
            .map(|(name, text)| (name, text.into()))
            .collect();
        let links = || fields.urls.iter().filter(|(name, _)| name != "image");
        let main_url = links().find(|(name, _)| name == "title_url").or(links().next()).map(|(_, url)| url);
        let other_urls =
            fields.urls.iter().filter(|(_, url)| Some(url) != main_url).map(|(name, url)| (&**name, url));
        for (name, url) in main_url.map(|url| ("url", url)).into_iter().chain(other_urls) {
            record.insert(
                if record.contains_key(name) { format!("{name}_link") } else { name.to_owned() },
                url.clone().into(),
            );
        }
        if record
            .values()
            .filter_map(Value::as_str)
            .flat_map(str::lines)
            .any(|line| list_contains("sponsored promoted advertisement anzeige", &line.to_lowercase()))
        {
            record.insert("sponsored".to_owned(), true.into());
        }
        record.into()
    }
}
