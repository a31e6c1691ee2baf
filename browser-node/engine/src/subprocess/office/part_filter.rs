//! Rewrites one XML part of a package, so that `anydoc` keeps content that it would drop or misread.

use std::collections::HashMap;

use anydoc::Format;
use quick_xml::{
    escape::escape,
    events::{BytesStart, Event},
};

use super::{
    marked_text::{HIDDEN_SLIDE_MARKER, SCRIPT_END_MARKER, SLIDE_MARKER},
    styles::{RunStyle, ScriptRules, is_true, parse_script_position},
    xml::{XmlCursor, extract_text, find_text, get_attribute, get_element_name, get_local_name},
};

/// The characters of the Symbol font from 0x41 and from 0xa0.
const SYMBOL_LETTERS: &str = "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ";
const SYMBOL_OPERATORS: &str = "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…";

#[derive(Default)]
pub(super) struct PartFilter {
    /// The text of a Word document's comments, by ID.
    pub(super) comments: HashMap<String, String>,
    /// A Word document's character styles, by ID.
    pub(super) word_styles: HashMap<String, RunStyle>,
    /// The CSS of an EPUB, by file name.
    pub(super) style_sheets: HashMap<String, String>,
    pub(super) has_hidden_cells: bool,
    pub(super) has_unsupported_part: bool,
    output: String,
    run_style: RunStyle,
    script_rules: ScriptRules,
    /// Set while a slide's root element is open.
    slide_marker: Option<char>,
    /// The name of the last OpenDocument style that was opened.
    style_name: String,
    script_markers_by_style: HashMap<String, char>,
    /// For each open OpenDocument span or HTML element, whether it is a script.
    open_spans: Vec<bool>,
    paragraph_depth: usize,
    /// The comment of the current OpenDocument cell, which precedes its value in the file.
    cell_comment: Option<String>,
}

pub(super) fn format_comment(author: Option<String>, inner_xml: &str) -> String {
    let author = author.filter(|name| !name.is_empty()).map_or_default(|name| format!(" by {name}"));
    format!(" [Comment{author}: {}]", extract_text(inner_xml))
}

fn decode_symbol(element: &BytesStart) -> Option<char> {
    let code = u32::from_str_radix(&get_attribute(element, "char")?, 16).ok()?;
    match (get_attribute(element, "font")?.as_str(), code as usize & 0xff) {
        ("Symbol", index @ 0xa0..) => SYMBOL_OPERATORS.chars().nth(index - 0xa0),
        ("Symbol", index @ 0x41..) => SYMBOL_LETTERS.chars().nth(index - 0x41),
        ("Symbol", _) => char::from_u32(code & 0xff),
        ("Wingdings", 0x6f | 0x71 | 0x72 | 0xa8) => Some('☐'),
        ("Wingdings", 0x78 | 0xfd | 0xfe) => Some('☒'),
        ("Wingdings", 0xfc) => Some('✓'),
        ("Wingdings", 0xe0 | 0xe8) => Some('→'),
        _ => char::from_u32(code).filter(|_| (0x100..0xe000).contains(&code)),
    }
}

impl PartFilter {
    /// Returns `None` if `xml` is malformed.
    pub(super) fn filter_part(&mut self, xml: &str, format: Format) -> Option<String> {
        let mut cursor = XmlCursor::new(xml);
        (self.output, self.slide_marker) = (String::with_capacity(xml.len()), None);
        self.open_spans.clear();
        if format == Format::Epub {
            self.script_rules = ScriptRules::from_chapter(xml, &self.style_sheets);
        }
        loop {
            let (event, source) = cursor.read_event()?;
            match (&event, format) {
                (Event::Eof, _) => return Some(std::mem::take(&mut self.output)),
                (_, Format::Epub) => self.filter_html_event(&event, source),
                (_, Format::Odt | Format::Ods | Format::Odp) => {
                    self.filter_open_document_event(&event, source, &mut cursor)?;
                }
                (Event::Start(start) | Event::Empty(start), _) => {
                    let is_empty = matches!(event, Event::Empty(_));
                    self.record_properties(start);
                    self.filter_office_element(start, source, is_empty, format, &mut cursor)?;
                }
                _ => self.output.push_str(source),
            }
        }
    }

    fn filter_html_event(&mut self, event: &Event, source: &str) {
        match event {
            Event::Start(start) => {
                // Only the outermost of nested scripts is marked.
                let marker =
                    self.script_rules.find_marker(start).filter(|_| !self.open_spans.contains(&true));
                self.open_spans.push(marker.is_some());
                self.output.push_str(source);
                self.output.extend(marker);
            }
            Event::End(_) => {
                self.output.extend((self.open_spans.pop() == Some(true)).then_some(SCRIPT_END_MARKER));
                self.output.push_str(source);
            }
            _ => self.output.push_str(source),
        }
    }

    fn record_properties(&mut self, element: &BytesStart) {
        match get_element_name(element) {
            "r" | "si" | "is" => self.run_style = RunStyle::default(),
            "rPr" => {
                self.run_style.script_marker =
                    get_attribute(element, "baseline").as_deref().and_then(parse_script_position);
            }
            // The schema puts `rStyle` before the properties that override it.
            "rStyle" => {
                let style = get_attribute(element, "val").and_then(|id| self.word_styles.get(&id));
                self.run_style = style.copied().unwrap_or_default();
            }
            "sld" => {
                let is_shown = get_attribute(element, "show").is_none_or(|value| is_true(&value));
                self.slide_marker = Some(if is_shown { SLIDE_MARKER } else { HIDDEN_SLIDE_MARKER });
            }
            "altChunk" => self.has_unsupported_part = true,
            _ => self.run_style.apply_property(element),
        }
    }

    /// Handles the start tag of an Office Open XML element.
    fn filter_office_element(
        &mut self,
        start: &BytesStart,
        source: &str,
        is_empty: bool,
        format: Format,
        cursor: &mut XmlCursor,
    ) -> Option<()> {
        let mut read_inner_xml = || if is_empty { Some("") } else { cursor.read_inner_xml(start) };
        let is_workbook = format == Format::Excel;
        let text = match get_element_name(start) {
            // `rPrChange` holds the formatting before a tracked change.
            name if name == "rPrChange" || (name == "t" && self.run_style.is_hidden) => {
                return read_inner_xml().map(drop);
            }
            "t" if let Some(marker) = self.run_style.script_marker => {
                format!("{marker}{}{SCRIPT_END_MARKER}", quick_xml::escape::unescape(read_inner_xml()?).ok()?)
            }
            "noBreakHyphen" => read_inner_xml().map(|_| "-".to_owned())?,
            "sym" if format == Format::Docx => {
                read_inner_xml()?;
                decode_symbol(start).unwrap_or(char::REPLACEMENT_CHARACTER).into()
            }
            "ruby" => extract_text(read_inner_xml()?),
            "commentReference" => {
                read_inner_xml()?;
                get_attribute(start, "id").and_then(|id| self.comments.get(&id)).cloned().unwrap_or_default()
            }
            "c" if is_workbook => {
                let inner_xml = read_inner_xml()?;
                self.write_cell(start, source, inner_xml);
                return Some(());
            }
            "sheet" | "row" | "col" if is_workbook && source.contains("hidden") => {
                self.write_unhidden_element(start, is_empty);
                return Some(());
            }
            name => {
                self.output.push_str(source);
                if let Some(marker) = self.slide_marker.take_if(|_| name == "spTree" && !is_empty) {
                    self.output.extend([
                        r#"<sp xmlns="http://schemas.openxmlformats.org/presentationml/2006/main"><txBody>"#,
                        r#"<p xmlns="http://schemas.openxmlformats.org/drawingml/2006/main"><pPr><buNone/></pPr>"#,
                        &format!("<r><t>{marker}</t></r></p></txBody></sp>"),
                    ]);
                }
                return Some(());
            }
        };
        self.write_element(start, "t", "", &text);
        Some(())
    }

    /// Writes an element with the namespace prefix of `sibling`.
    fn write_element(&mut self, sibling: &BytesStart, name: &str, attributes: &str, text: &str) {
        let prefix = sibling.name().0.trim_suffix(get_element_name(sibling));
        self.output.extend(["<", prefix, name, attributes, ">", &escape(text), "</", prefix, name, ">"]);
    }

    /// Writes a formula that has no stored result as its source. Drops an empty cell that has a position, because it
    /// would only count towards `anydoc`'s limit on XML nodes.
    fn write_cell(&mut self, start: &BytesStart, source: &str, inner_xml: &str) {
        let has_formula = inner_xml.contains("<f") || inner_xml.contains(":f");
        let uncalculated_formula = has_formula.then(|| find_text(inner_xml, "f")).flatten().filter(|_| {
            let is_string = get_attribute(start, "t").is_some_and(|cell_type| cell_type == "str");
            find_text(inner_xml, "v").is_none_or(|value| value.is_empty() && !is_string)
        });
        if let Some(formula) = uncalculated_formula {
            let position =
                get_attribute(start, "r").map_or_default(|name| format!(" r=\"{}\"", escape(name)));
            self.output.extend(["<", start.name().0, &position, " t=\"str\">"]);
            self.write_element(start, "v", "", &format!("={formula}"));
        } else if inner_xml.is_empty() && source.contains(" r=") {
            return;
        } else {
            self.output.extend(["<", start, ">", inner_xml]);
        }
        self.output.extend(["</", start.name().0, ">"]);
    }

    /// A sheet whose state is `veryHidden` stays hidden, as no user can open it.
    fn write_unhidden_element(&mut self, start: &BytesStart, is_empty: bool) {
        let is_hidden_sheet = get_attribute(start, "state").is_some_and(|state| state == "hidden");
        self.output.extend(["<", start.name().0]);
        for attribute in start.attributes().flatten() {
            let (key, value) = (attribute.key.0, attribute.value.replace('"', "&quot;"));
            match key {
                "hidden" => self.has_hidden_cells |= is_true(&value),
                "state" if is_hidden_sheet => {}
                "name" if is_hidden_sheet => self.output.extend([" name=\"", &value, " (hidden)\""]),
                _ => self.output.extend([" ", key, "=\"", &value, "\""]),
            }
        }
        self.output.push_str(if is_empty { "/>" } else { ">" });
    }

    fn filter_open_document_event(
        &mut self,
        event: &Event,
        source: &str,
        cursor: &mut XmlCursor,
    ) -> Option<()> {
        const TEXT_NAMESPACE: &str = r#"xmlns="urn:oasis:names:tc:opendocument:xmlns:text:1.0""#;
        let (mut prefix, mut suffix) = (String::new(), String::new());
        match event {
            Event::Start(start) => match get_element_name(start) {
                "annotation" => {
                    let inner_xml = cursor.read_inner_xml(start)?;
                    let comment =
                        escape(format_comment(find_text(inner_xml, "creator"), inner_xml)).into_owned();
                    if self.paragraph_depth > 0 {
                        self.output.push_str(&comment);
                    } else {
                        self.cell_comment = Some(comment);
                    }
                    return Some(());
                }
                "p" | "h" => self.paragraph_depth += 1,
                "style" => self.style_name = get_attribute(start, "name").unwrap_or_default(),
                "span" => {
                    let marker = get_attribute(start, "style-name")
                        .and_then(|name| self.script_markers_by_style.get(&name));
                    suffix.extend(marker);
                    self.open_spans.push(marker.is_some());
                }
                "page" if start.name().0 == "draw:page" => {
                    suffix = format!(
                        "<draw:frame xmlns:p=\"urn:oasis:names:tc:opendocument:xmlns:presentation:1.0\" p:class=\"title\">\
                         <draw:text-box><p {TEXT_NAMESPACE}>{SLIDE_MARKER}</p></draw:text-box></draw:frame>"
                    );
                }
                "table-row" | "table-column" => self.record_visibility(start),
                _ => {}
            },
            Event::Empty(start) if get_element_name(start) == "table-column" => self.record_visibility(start),
            Event::Empty(start) if get_element_name(start) == "text-properties" => {
                if let Some(marker) =
                    get_attribute(start, "text-position").as_deref().and_then(parse_script_position)
                {
                    self.script_markers_by_style.insert(std::mem::take(&mut self.style_name), marker);
                }
            }
            Event::End(end) => match get_local_name(end) {
                "p" | "h" => self.paragraph_depth = self.paragraph_depth.saturating_sub(1),
                "span" if self.open_spans.pop() == Some(true) => prefix.push(SCRIPT_END_MARKER),
                "table-cell" if let Some(comment) = self.cell_comment.take() => {
                    prefix = format!("<p {TEXT_NAMESPACE}>{comment}</p>");
                }
                _ => {}
            },
            _ => {}
        }
        self.output.extend([&prefix, source, &suffix]);
        Some(())
    }

    fn record_visibility(&mut self, row_or_column: &BytesStart) {
        self.has_hidden_cells |=
            get_attribute(row_or_column, "visibility").is_some_and(|value| value != "visible");
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn filter_preserves_well_formedness(
            xml in r#"(<(r|t|c|f|v|p|span|sup|ruby|annotation|spTree|sld|row hidden="1")>|</(r|t|c|f|v|p|span)>|<(vanish|sym|c|vertAlign val="superscript")/>|é|&amp;){0,12}"#,
            format in prop::sample::select(vec![Format::Docx, Format::Excel, Format::Odt, Format::Epub]),
        ) {
            let is_well_formed = |xml: &str| PartFilter::default().filter_part(xml, Format::Epub).is_some();
            let output = PartFilter::default().filter_part(&xml, format);
            prop_assert!(!is_well_formed(&xml) || output.is_none_or(|output| is_well_formed(&output)));
        }
    }
}
