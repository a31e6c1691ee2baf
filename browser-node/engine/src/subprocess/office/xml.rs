//! Small queries on the XML parts of a package. Names are matched without their namespace prefix.

use quick_xml::{
    Reader,
    escape::unescape,
    events::{BytesStart, Event},
};

/// Elements whose content is not document text.
const NON_TEXT_ELEMENTS: [&str; 14] = [
    "Fallback",
    "align",
    "creator",
    "creator-initials",
    "date",
    "delText",
    "instrText",
    "pctHeight",
    "pctPosHOffset",
    "pctPosVOffset",
    "pctWidth",
    "posOffset",
    "rPh",
    "rt",
];

pub(super) struct XmlElement<'a> {
    pub(super) start: BytesStart<'a>,
    pub(super) inner_xml: &'a str,
}

/// A pull parser that also returns the source of each event.
pub(super) struct XmlCursor<'a> {
    source: &'a str,
    reader: Reader<&'a [u8]>,
}

impl<'a> XmlCursor<'a> {
    pub(super) fn new(source: &'a str) -> Self {
        let source = source.trim_start_matches('\u{feff}');
        Self { source, reader: Reader::from_str(source) }
    }

    fn get_offset(&self) -> usize {
        usize::try_from(self.reader.buffer_position()).unwrap_or(usize::MAX)
    }

    /// Returns `None` if the XML is malformed.
    pub(super) fn read_event(&mut self) -> Option<(Event<'a>, &'a str)> {
        let start_offset = self.get_offset();
        let event = self.reader.read_event().ok()?;
        Some((event, self.source.get(start_offset..self.get_offset())?))
    }

    /// Consumes the element that `start` has just opened.
    pub(super) fn read_inner_xml(&mut self, start: &BytesStart) -> Option<&'a str> {
        let span = self.reader.read_to_end(start.name()).ok()?;
        self.source.get(span.start.try_into().ok()?..span.end.try_into().ok()?)
    }
}

pub(super) fn get_local_name(qualified_name: &str) -> &str {
    qualified_name.rsplit(':').next().unwrap_or_default()
}

pub(super) fn get_element_name<'a>(start: &'a BytesStart) -> &'a str {
    get_local_name(start.name().0)
}

pub(super) fn get_attribute(start: &BytesStart, name: &str) -> Option<String> {
    let attribute = start.attributes().flatten().find(|attribute| get_local_name(attribute.key.0) == name)?;
    Some(unescape(&attribute.value).ok()?.into_owned())
}

/// Returns the outermost elements named `name`.
pub(super) fn find_elements<'a>(xml: &'a str, name: &'a str) -> impl Iterator<Item = XmlElement<'a>> {
    let mut cursor = XmlCursor::new(xml);
    std::iter::from_fn(move || {
        loop {
            match cursor.read_event()?.0 {
                Event::Start(start) if get_element_name(&start) == name => {
                    return Some(XmlElement { inner_xml: cursor.read_inner_xml(&start)?, start });
                }
                Event::Empty(start) if get_element_name(&start) == name => {
                    return Some(XmlElement { start, inner_xml: "" });
                }
                Event::Eof => return None,
                _ => {}
            }
        }
    })
}

/// Returns the text of `xml` on one line.
pub(super) fn extract_text(xml: &str) -> String {
    let (mut cursor, mut text) = (XmlCursor::new(xml), String::new());
    while let Some((event, source)) = cursor.read_event() {
        match event {
            Event::Start(start) if NON_TEXT_ELEMENTS.contains(&get_element_name(&start)) => {
                cursor.read_inner_xml(&start);
            }
            Event::Start(start) | Event::Empty(start)
                if matches!(get_element_name(&start), "p" | "br" | "tab" | "ptab" | "s" | "line-break") =>
            {
                text.push(' ');
            }
            Event::Text(_) | Event::GeneralRef(_) => text.push_str(&unescape(source).unwrap_or_default()),
            Event::Eof => break,
            _ => {}
        }
    }
    porthole_wire::collapse_whitespace(&text)
}

/// Returns the text of the first element named `name`.
pub(super) fn find_text(xml: &str, name: &str) -> Option<String> {
    find_elements(xml, name).next().map(|element| extract_text(element.inner_xml))
}
