//! Parses HTML, from a server or from a rendered page, into an element tree.

mod list;
mod pager;
mod record;

use std::sync::LazyLock;

use html5ever::tendril::TendrilSink;
use porthole_wire::{collapse_whitespace, list_contains};
use regex::Regex;
use scraper::{ElementRef, Html, HtmlTreeSink};
use serde::{Deserialize, Serialize};
use url::Url;

pub(crate) use self::{
    list::{ListItem, ListLocator, PathStep},
    pager::is_next_page_label,
};
use crate::{RecipeError, compile_regex};

const MAX_NODES: usize = 150_000;
/// Bounds the parse time, which is quadratic in the depth.
const MAX_DEPTH: usize = 256;
const MAX_BASE_URL_BYTES: usize = 2_000;
const MAX_ANCHORS: usize = 10_000;
const PARSER_CHUNK_BYTES: usize = 1 << 10;

pub(crate) struct Element {
    pub(crate) tag: String,
    /// The element's index in document order.
    pub(crate) index: usize,
    attributes: Vec<(String, String)>,
    is_visible: bool,
    pub(crate) children: Vec<Node>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub text: String,
    pub href: String,
}

pub(crate) enum Node {
    Text(String),
    Element(Element),
}

pub(crate) fn parse(markup: &str) -> Result<Element, RecipeError> {
    // The `template` elements of a Turbo Stream contain visible content.
    if markup.trim_start().starts_with("<turbo-stream") {
        return parse(&format!("<body>{}", markup.replace("<template>", "").replace("</template>", "")));
    }
    let mut parser =
        html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), html5ever::ParseOpts::default());
    // The parser drops `tr` elements outside a `table`.
    if markup.trim_start().starts_with("<tr") {
        parser.process("<table>".into());
    }
    let (mut rest, mut node_count) = (markup, 0);
    while !rest.is_empty() {
        let chunk;
        (chunk, rest) = rest.split_at(rest.ceil_char_boundary(PARSER_CHUNK_BYTES));
        parser.process(chunk.into());
        let tree = &parser.tokenizer.sink.sink.0.borrow().tree;
        let mut new_nodes = tree.nodes().rev().take(tree.nodes().len() - node_count);
        node_count = tree.nodes().len();
        if node_count > MAX_NODES || new_nodes.any(|node| node.ancestors().count() > MAX_DEPTH) {
            return Err(RecipeError::TooLarge);
        }
    }
    convert_element(parser.finish().root_element(), &mut TreeSize::default(), 0)
}

#[derive(Default)]
struct TreeSize {
    element_count: usize,
    /// The parser repeats an unclosed tag, with its attributes, in every later paragraph.
    attribute_bytes: usize,
}

fn convert_element(
    source: ElementRef<'_>,
    tree_size: &mut TreeSize,
    depth: usize,
) -> Result<Element, RecipeError> {
    static HIDDEN_STYLE: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden"));
    tree_size.attribute_bytes +=
        source.value().attrs().map(|(name, value)| name.len() + value.len() + 16).sum::<usize>();
    if depth > MAX_DEPTH || tree_size.attribute_bytes > 2 * crate::MAX_RESPONSE_BODY_BYTES {
        return Err(RecipeError::TooLarge);
    }
    let (tag, index) = (source.value().name(), tree_size.element_count);
    tree_size.element_count += 1;
    let mut children = Vec::new();
    for child in source.children() {
        match ElementRef::wrap(child) {
            Some(element) => children.push(Node::Element(convert_element(element, tree_size, depth + 1)?)),
            None => children.extend(child.value().as_text().map(|text| Node::Text(text.to_string()))),
        }
    }
    let is_hidden = matches!(
        tag,
        "head"
            | "script"
            | "style"
            | "template"
            | "noscript"
            | "svg"
            | "select"
            | "textarea"
            | "datalist"
            | "iframe"
    ) || source.attr("hidden").is_some()
        || source.attr("style").is_some_and(|style| HIDDEN_STYLE.is_match(style));
    let attributes =
        source.value().attrs().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    Ok(Element { tag: tag.to_owned(), index, attributes, is_visible: !is_hidden, children })
}

impl Element {
    pub(crate) fn get_attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(attribute_name, _)| attribute_name == name).map(|(_, value)| &**value)
    }

    /// Returns the classes that describe the element's type, without those that encode an id or a state.
    pub(crate) fn stable_classes(&self) -> impl Iterator<Item = &str> {
        let is_state = |class: &str| {
            list_contains(
                "odd even first last active selected current focused hover alt open",
                class.rsplit('-').next().unwrap_or_default(),
            )
        };
        let classes = self.get_attribute("class").unwrap_or_default().split_whitespace();
        classes
            .filter(move |class| class.len() <= 60 && !class.contains(char::is_numeric) && !is_state(class))
    }

    fn child_elements(&self) -> impl DoubleEndedIterator<Item = &Self> {
        self.children
            .iter()
            .filter_map(|child| if let Node::Element(element) = child { Some(element) } else { None })
    }

    pub(crate) fn visible_children(&self) -> impl Iterator<Item = &Self> {
        self.child_elements().filter(|element| element.is_visible)
    }

    /// Returns this element and its descendants, including hidden ones, in document order.
    pub(crate) fn descendants(&self) -> impl Iterator<Item = &Self> {
        self.walk(|_| true)
    }

    pub(crate) fn visible_descendants(&self) -> impl Iterator<Item = &Self> {
        self.walk(|element| element.is_visible)
    }

    fn walk(&self, should_visit: fn(&Self) -> bool) -> impl Iterator<Item = &Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            stack
                .pop()
                .inspect(|next| stack.extend(next.child_elements().rev().filter(|child| should_visit(child))))
        })
    }

    pub(crate) fn is_inline(&self) -> bool {
        matches!(
            &*self.tag,
            "a" | "abbr"
                | "b"
                | "bdi"
                | "cite"
                | "code"
                | "del"
                | "em"
                | "font"
                | "i"
                | "ins"
                | "kbd"
                | "mark"
                | "q"
                | "s"
                | "small"
                | "span"
                | "strong"
                | "sub"
                | "sup"
                | "time"
                | "u"
                | "wbr"
        )
    }

    /// Returns the concatenated text nodes that are direct children of this element.
    pub(crate) fn get_direct_text(&self) -> String {
        self.children
            .iter()
            .filter_map(|child| if let Node::Text(text) = child { Some(&**text) } else { None })
            .collect()
    }

    /// Returns the visible text, with one line for each block element.
    pub(crate) fn extract_text(&self) -> String {
        let mut text = String::new();
        self.append_text(&mut text, false);
        normalize_whitespace(&text)
    }

    fn append_text(&self, text: &mut String, preserves_newlines: bool) {
        let separator = if self.is_inline() {
            ""
        } else if matches!(&*self.tag, "td" | "th" | "button" | "label" | "img" | "input") {
            " "
        } else {
            "\n"
        };
        let preserves_newlines = preserves_newlines || self.tag == "pre";
        let is_menu = self.children.iter().all(|child| matches!(child, Node::Element(_)));
        text.push_str(separator);
        for child in &self.children {
            match child {
                Node::Text(content) if preserves_newlines => text.push_str(content),
                Node::Text(content) => text.push_str(&content.replace('\n', " ")),
                Node::Element(element) if element.is_visible => {
                    // Adjacent links in a menu are separated only by CSS, so a space is inserted.
                    text.extend(
                        (element.tag == "a" && text.ends_with(char::is_alphanumeric) && is_menu)
                            .then_some(' '),
                    );
                    element.append_text(text, preserves_newlines);
                }
                Node::Element(_) => {}
            }
        }
        text.push_str(separator);
    }

    pub(crate) fn extract_title(&self) -> String {
        self.descendants()
            .find(|element| element.tag == "title")
            .map_or_default(|title| collapse_whitespace(&title.get_direct_text()))
    }

    pub(crate) fn resolve_base_url(&self, url: &Url) -> Url {
        let base = self.descendants().take(200).find(|element| element.tag == "base");
        let declared_url = base.and_then(|base| url.join(base.get_attribute("href")?).ok());
        let mut base = declared_url.unwrap_or_else(|| url.clone());
        // The base URL is copied for every link, so its length is bounded.
        if base.as_str().len() > MAX_BASE_URL_BYTES {
            base = url.join("/").unwrap_or(base);
        }
        base
    }

    pub(crate) fn resolve_url_attribute(&self, attribute: &str, base: &Url) -> Option<String> {
        let url = base.join(self.get_attribute(attribute).filter(|value| *value != "#")?).ok()?;
        matches!(url.scheme(), "http" | "https").then(|| url.into())
    }

    pub(crate) fn extract_links(&self, base: &Url) -> Vec<Link> {
        let anchors = self.visible_descendants().filter(|element| element.tag == "a").take(MAX_ANCHORS);
        anchors
            .filter_map(|link| {
                Some(Link {
                    href: link.resolve_url_attribute("href", base)?,
                    text: collapse_whitespace(&link.extract_text()),
                })
            })
            .collect()
    }

    /// Returns the names and values of the form fields and `meta` elements.
    pub(crate) fn extract_form_fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.descendants().filter_map(|field| {
            field.get_attribute("name").zip(field.get_attribute("value").or(field.get_attribute("content")))
        })
    }

    pub(crate) fn extract_json_scripts(&self) -> impl Iterator<Item = String> {
        let is_json = |script: &&Self| {
            script.tag == "script"
                && script.get_attribute("type").is_some_and(|type_attribute| type_attribute.contains("json"))
        };
        self.descendants().filter(is_json).map(Self::get_direct_text)
    }

    pub(crate) fn has_password_field(&self) -> bool {
        self.visible_descendants().any(|field| {
            field.tag == "input"
                && field
                    .get_attribute("type")
                    .is_some_and(|type_attribute| type_attribute.eq_ignore_ascii_case("password"))
        })
    }
}

/// Removes blank lines, and collapses consecutive spaces.
fn normalize_whitespace(text: &str) -> String {
    text.lines().map(collapse_whitespace).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn markup_that_exceeds_the_parser_limits_is_rejected() {
        let unclosed = format!("<p><b title='{}'>x{}", "a".repeat(100_000), "<p>x".repeat(20_000));
        for markup in
            ["<div>".repeat(800_000), format!("{}</body><!---->", "<div>".repeat(202)).repeat(700), unclosed]
        {
            assert_eq!(parse(&markup).err(), Some(RecipeError::TooLarge));
        }
    }

    proptest! {

        #[test]
        fn a_record_contains_all_visible_words_of_its_item(inside in "(</?(p|b|h2|a href=/x|span|div class=note|dl|dd|time|table|td)>|[a-cé] | ){0,30}") {
            let page = parse(&format!("<article>{inside}</article>")).unwrap();
            let article = page.visible_descendants().find(|element| element.tag == "article").unwrap();
            let record = ListItem { elements: vec![article], columns: Vec::new().into() }.to_record(&"https://a.example".parse().unwrap());
            let record_words = crate::parse::words::to_word_set(&crate::parse::words::join_scalars(&record));
            prop_assert!(crate::parse::words::to_word_set(&article.extract_text()).is_subset(&record_words), "{record}");
        }
    }
}
