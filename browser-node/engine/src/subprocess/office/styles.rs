//! Reads the styles that make text a superscript or a subscript, or hide it.

use std::{collections::HashMap, sync::LazyLock};

use quick_xml::events::BytesStart;
use regex::Regex;

use super::{
    marked_text::{SUBSCRIPT_MARKER, SUPERSCRIPT_MARKER},
    xml::{find_elements, get_attribute, get_element_name},
};

/// Ends a cycle of `basedOn` references.
const MAX_INHERITANCE_DEPTH: usize = 16;

static COMMENT_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)/\*.*?\*/").expect("valid pattern"));
static IMPORT_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"@import[^;]*?([^/"'( ;]+\.css)"#).expect("valid pattern"));

/// The properties of a run of text in Office Open XML.
#[derive(Clone, Copy, Default)]
pub(super) struct RunStyle {
    /// The marker that starts the run's text, if it is a superscript or a subscript.
    pub(super) script_marker: Option<char>,
    pub(super) is_hidden: bool,
}

/// The CSS rules of an EPUB chapter that set `vertical-align` to `super` or `sub`.
#[derive(Default)]
pub(super) struct ScriptRules {
    /// By `.class` or `element.class`.
    markers_by_selector: HashMap<String, char>,
}

pub(super) fn is_true(value: &str) -> bool {
    matches!(value, "1" | "true" | "on")
}

/// Maps a vertical offset, such as `30000`, `-33%` or `superscript`, to its marker.
pub(super) fn parse_script_position(position: &str) -> Option<char> {
    let position = position.trim_start_matches('0');
    if position.starts_with("sub") || position.starts_with('-') {
        Some(SUBSCRIPT_MARKER)
    } else {
        (position.starts_with("super") || position.starts_with(|c: char| c.is_ascii_digit()))
            .then_some(SUPERSCRIPT_MARKER)
    }
}

impl RunStyle {
    /// Ignores a `property` other than `vertAlign` and `vanish`.
    pub(super) fn apply_property(&mut self, property: &BytesStart) {
        let get_value = || get_attribute(property, "val");
        match get_element_name(property) {
            "vertAlign" => self.script_marker = get_value().as_deref().and_then(parse_script_position),
            "vanish" => self.is_hidden = get_value().is_none_or(|value| is_true(&value)),
            _ => {}
        }
    }
}

/// Returns the styles of `word/styles.xml` by ID, with their inherited properties.
pub(super) fn parse_word_styles(xml: &str) -> HashMap<String, RunStyle> {
    let definitions: HashMap<_, _> = find_elements(xml, "style")
        .filter(|style| get_attribute(&style.start, "type").is_some_and(|kind| kind == "character"))
        .filter_map(|style| Some((get_attribute(&style.start, "styleId")?, style.inner_xml)))
        .collect();
    let get_parent = |definition: &&str| {
        let reference = find_elements(definition, "basedOn").next()?;
        definitions.get(&get_attribute(&reference.start, "val")?).copied()
    };
    let resolve_style = |definition| {
        let chain: Vec<_> =
            std::iter::successors(Some(definition), get_parent).take(MAX_INHERITANCE_DEPTH).collect();
        let mut style = RunStyle::default();
        for definition in chain.into_iter().rev() {
            for property in
                ["vertAlign", "vanish"].into_iter().filter_map(|name| find_elements(definition, name).next())
            {
                style.apply_property(&property.start);
            }
        }
        style
    };
    definitions.iter().map(|(id, definition)| (id.clone(), resolve_style(*definition))).collect()
}

pub(super) fn get_file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn parse_vertical_align(declarations: &str) -> Option<char> {
    let (_, value) = declarations
        .rsplit(';')
        .filter_map(|declaration| declaration.split_once(':'))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case("vertical-align"))?;
    match value.split('!').next()?.trim().to_ascii_lowercase().as_str() {
        "super" => Some(SUPERSCRIPT_MARKER),
        "sub" => Some(SUBSCRIPT_MARKER),
        _ => None,
    }
}

impl ScriptRules {
    /// Reads the `style` elements of `chapter_xml`, the style sheets that it links, and those that they import.
    pub(super) fn from_chapter(chapter_xml: &str, sheets_by_file_name: &HashMap<String, String>) -> Self {
        let get_sheet = |path: &str| sheets_by_file_name.get(get_file_name(path)).map(String::as_str);
        let linked_sheets = find_elements(chapter_xml, "link")
            .filter_map(|link| get_sheet(&get_attribute(&link.start, "href")?));
        let mut rules = Self::default();
        for css in linked_sheets.chain(find_elements(chapter_xml, "style").map(|style| style.inner_xml)) {
            for imported_css in IMPORT_PATTERN.captures_iter(css).filter_map(|import| get_sheet(&import[1])) {
                rules.add_sheet(imported_css);
            }
            rules.add_sheet(css);
        }
        rules
    }

    /// Keeps only the last compound of each selector, so `p .note` applies to every element of that class.
    fn add_sheet(&mut self, css: &str) {
        for rule in COMMENT_PATTERN.replace_all(css, "").split('}') {
            let Some((selectors, declarations)) = rule.rsplit_once('{') else { continue };
            let Some(marker) = parse_vertical_align(declarations) else { continue };
            let compounds = selectors.split(',').filter_map(|selector| {
                selector.trim().rsplit(|c: char| c.is_whitespace() || "{;>+~[".contains(c)).next()
            });
            self.markers_by_selector.extend(compounds.map(|compound| (compound.to_owned(), marker)));
        }
    }

    pub(super) fn find_marker(&self, element: &BytesStart) -> Option<char> {
        let name = get_element_name(element);
        let find_class_marker = || {
            get_attribute(element, "class")?.split_whitespace().find_map(|class| {
                [name, ""]
                    .iter()
                    .find_map(|name| self.markers_by_selector.get(&format!("{name}.{class}")).copied())
            })
        };
        match name {
            "sup" => Some(SUPERSCRIPT_MARKER),
            "sub" => Some(SUBSCRIPT_MARKER),
            _ => get_attribute(element, "style")
                .as_deref()
                .and_then(parse_vertical_align)
                .or_else(find_class_marker),
        }
    }
}
