//! Parses the XML formats: `urlset`, `sitemapindex`, RSS and Atom. Namespaces are ignored, because sites often declare
//! them incorrectly, and a DTD is never processed.

use porthole_wire::settings::trim_input;
use quick_xml::{
    Reader,
    escape::{resolve_predefined_entity, unescape},
    events::{BytesRef, BytesStart, Event},
};

use super::item::{SitemapError, SitemapItem};
use crate::discovery::map::crawl_scope::MAX_URL_BYTES;

/// Limit for all the `hreflang` URLs of one record.
const MAX_ALTERNATE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
enum RecordField {
    Url,
    /// An RSS item's `guid`, which is often its URL.
    Guid,
    Title,
}

/// One `url`, `sitemap`, `item` or `entry`.
#[derive(Clone, Copy)]
struct OpenRecord {
    depth: usize,
    is_sitemap: bool,
}

#[derive(Default)]
pub(super) struct XmlParser {
    has_root: bool,
    depth: usize,
    record: Option<OpenRecord>,
    /// The field whose text is being collected, and its depth.
    field: Option<(RecordField, usize)>,
    field_texts: [String; 3],
    /// The record's `hreflang` versions, one on each line: the primary language subtag, a space and the URL.
    alternate_urls: String,
}

/// Strips a leading element that `map` does not use. These are most of a sitemap's markup, and this is faster than
/// reading their events.
fn strip_unused_element(xml: &[u8]) -> Option<&[u8]> {
    const TAGS: [[&[u8]; 2]; 3] =
        [[b"<lastmod>", b"</lastmod>"], [b"<changefreq>", b"</changefreq>"], [b"<priority>", b"</priority>"]];
    TAGS.iter().find_map(|[start_tag, end_tag]| {
        let content = xml.trim_ascii_start().strip_prefix(*start_tag)?;
        content[memchr::memchr(b'<', content)?..].strip_prefix(*end_tag)
    })
}

impl XmlParser {
    /// Parses the complete markup in `text`, calls `on_item` for each item, and returns the number of bytes consumed.
    pub(super) fn parse_chunk(
        &mut self,
        text: &str,
        on_item: &mut impl FnMut(SitemapItem<'_>),
    ) -> Result<usize, SitemapError> {
        let complete_text = &text[..text.rfind('>').map_or(0, |end| end + 1)];
        // The parser would skip a byte order mark without counting its bytes.
        let without_bom = complete_text.trim_start_matches('\u{feff}');
        let mut reader = Reader::from_str(without_bom);
        let config = reader.config_mut();
        (config.check_end_names, config.allow_unmatched_ends, config.allow_dangling_amp) =
            (false, true, true);
        config.expand_empty_elements = true;
        loop {
            let consumed_bytes = complete_text.len() - reader.get_ref().len();
            match reader.read_event() {
                Ok(Event::Start(tag)) => self.handle_start_tag(&tag)?,
                Ok(Event::End(_)) => {
                    self.handle_end_tag(on_item);
                    while self.field.is_none()
                        && let Some(rest) = strip_unused_element(reader.get_ref())
                    {
                        *reader.get_mut() = rest;
                    }
                }
                Ok(Event::Text(text)) => self.append_text(&text),
                Ok(Event::CData(text)) => self.append_text(&text),
                Ok(Event::GeneralRef(reference)) => self.append_reference(&reference),
                // An error means incomplete markup. If later chunks do not complete it, the file is `Malformed`.
                Ok(Event::Eof) | Err(_) => return Ok(consumed_bytes),
                Ok(_) => {}
            }
        }
    }

    pub(super) fn finish(&self) -> Result<(), SitemapError> {
        match (self.has_root, self.depth) {
            (false, _) => Err(SitemapError::NotASitemap),
            (true, 0) => Ok(()),
            (true, _) => Err(SitemapError::Malformed),
        }
    }

    fn handle_start_tag(&mut self, tag: &BytesStart<'_>) -> Result<(), SitemapError> {
        let name = tag.local_name().into_inner();
        self.depth += 1;
        if !self.has_root {
            self.has_root = matches!(name, "urlset" | "sitemapindex" | "rss" | "RDF" | "feed");
            return self.has_root.ok_or(SitemapError::NotASitemap);
        }
        let Some(record) = self.record else {
            if matches!(name, "url" | "sitemap" | "item" | "entry") {
                self.record = Some(OpenRecord { depth: self.depth, is_sitemap: name == "sitemap" });
                self.field_texts.iter_mut().for_each(String::clear);
            }
            return Ok(());
        };
        // Deeper elements contain the URLs of images and videos.
        let is_child = self.depth == record.depth + 1;
        let field = match name {
            "loc" if is_child => RecordField::Url,
            "link" if is_child && !tag.attributes_raw().contains("href") => RecordField::Url,
            "link" if is_child && tag.name().prefix().is_none() => {
                self.read_atom_link(tag);
                return Ok(());
            }
            "link" if is_child => {
                self.read_alternate_link(tag);
                return Ok(());
            }
            "guid" if is_child => RecordField::Guid,
            "title" if is_child || tag.name().into_inner() == "news:title" => RecordField::Title,
            _ => return Ok(()),
        };
        if self.field_texts[field as usize].is_empty() {
            self.field = Some((field, self.depth));
        }
        Ok(())
    }

    fn read_atom_link(&mut self, tag: &BytesStart<'_>) {
        let get_attribute = |name| Some(tag.try_get_attribute(name).ok()??.value);
        let location = &mut self.field_texts[RecordField::Url as usize];
        if let Some(href) = get_attribute("href")
            .filter(|_| location.is_empty() && get_attribute("rel").is_none_or(|rel| rel == "alternate"))
        {
            location.push_str(&unescape(&href).unwrap_or_else(|_| href.clone()));
        }
    }

    fn read_alternate_link(&mut self, tag: &BytesStart<'_>) {
        if let Ok(Some(href)) = tag.try_get_attribute("href")
            && let Ok(Some(language_tag)) = tag.try_get_attribute("hreflang")
            && href.value.len() <= MAX_URL_BYTES
            && self.alternate_urls.len() < MAX_ALTERNATE_BYTES
        {
            let language = language_tag.value.trim().split(|c: char| !c.is_ascii_alphabetic()).next();
            let url = unescape(&href.value).unwrap_or_else(|_| href.value.clone());
            self.alternate_urls.extend([language.unwrap_or_default(), " ", trim_input(&url), "\n"]);
        }
    }

    fn handle_end_tag(&mut self, on_item: &mut impl FnMut(SitemapItem<'_>)) {
        self.field.take_if(|(_, depth)| *depth == self.depth);
        if let Some(record) = self.record.take_if(|record| record.depth == self.depth) {
            let [location, guid, title] = self.field_texts.each_ref().map(|text| trim_input(text));
            let url = if location.is_empty() && guid.starts_with("http") { guid } else { location };
            if (1..=MAX_URL_BYTES).contains(&url.len()) {
                on_item(if record.is_sitemap {
                    SitemapItem::Sitemap(url)
                } else {
                    SitemapItem::Page { url, title }
                });
            }
            if !self.alternate_urls.is_empty() {
                for (language, alternate_url) in
                    self.alternate_urls.lines().filter_map(|line| line.split_once(' '))
                {
                    if !alternate_url.is_empty() && alternate_url != url {
                        on_item(SitemapItem::Alternate { url: alternate_url, language });
                    }
                }
                self.alternate_urls.clear();
            }
        }
        self.depth = self.depth.saturating_sub(1);
    }

    fn append_text(&mut self, text: &str) {
        if let Some(field_text) = self.field.map(|(field, _)| &mut self.field_texts[field as usize])
            && field_text.len() <= 2 * MAX_URL_BYTES
        {
            field_text.push_str(if field_text.is_empty() { text.trim_start() } else { text });
        }
    }

    /// Appends the resolved `reference`. An entity that the file itself defines is appended unexpanded.
    fn append_reference(&mut self, reference: &BytesRef<'_>) {
        match (resolve_predefined_entity(reference), reference.resolve_char_ref()) {
            (Some(text), _) => self.append_text(text),
            (_, Ok(Some(character))) => self.append_text(character.encode_utf8(&mut [0; 4])),
            _ => self.append_text(&format!("&{};", &**reference)),
        }
    }
}
