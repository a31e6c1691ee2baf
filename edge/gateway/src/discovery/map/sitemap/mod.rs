//! Incrementally parses a sitemap, a sitemap index, a feed or a text list, gzipped or not. The format is detected from
//! the content, because file names and content types are often wrong.

pub(super) mod item;
#[cfg(test)]
mod tests;
mod xml;

use std::{io, io::Write};

use encoding_rs::{Decoder, Encoding};
use flate2::write::MultiGzDecoder;
use porthole_wire::detect_encoding;

use self::{
    item::{SitemapError, SitemapItem},
    xml::XmlParser,
};

/// Limit after decompression. The sitemap protocol allows 50 MiB.
const MAX_FILE_BYTES: usize = 64 << 20;
/// Limit for one tag, comment or line.
const MAX_TOKEN_BYTES: usize = 1 << 20;
/// Number of leading bytes from which the charset is detected.
const CHARSET_SNIFF_BYTES: usize = 1024;

/// Calls `F` with each item as soon as it is complete.
pub(super) struct SitemapParser<F: FnMut(SitemapItem<'_>)> {
    /// Also holds the text stage when the file is not gzipped.
    inflater: MultiGzDecoder<TextParser<F>>,
    magic_bytes: Vec<u8>,
}

impl<F: FnMut(SitemapItem<'_>)> SitemapParser<F> {
    pub(super) fn new(charset: Option<&'static Encoding>, on_item: F) -> Self {
        let text = TextParser {
            on_item,
            charset,
            sniff_buffer: Vec::new(),
            decoder: None,
            pending_text: String::new(),
            min_parse_bytes: 0,
            syntax: None,
            byte_count: 0,
            error: None,
        };
        Self { inflater: MultiGzDecoder::new(text), magic_bytes: Vec::new() }
    }

    pub(super) fn push(&mut self, chunk: &[u8]) -> Result<(), SitemapError> {
        let (more_magic, rest) = chunk.split_at(chunk.len().min(2 - self.magic_bytes.len()));
        self.magic_bytes.extend(more_magic);
        if self.magic_bytes.len() < 2 {
            return Ok(());
        }
        let buffered_bytes = if more_magic.is_empty() { &[] } else { &*self.magic_bytes };
        let writer: &mut dyn Write =
            if self.magic_bytes == [0x1f, 0x8b] { &mut self.inflater } else { self.inflater.get_mut() };
        writer.write_all(buffered_bytes).and_then(|()| writer.write_all(rest)).map_err(|_| self.get_error())
    }

    /// Parses the buffered input. `has_ended` is false if the download was interrupted.
    pub(super) fn finish(&mut self, has_ended: bool) -> Result<(), SitemapError> {
        let inflate_result =
            if self.magic_bytes == [0x1f, 0x8b] { self.inflater.try_finish() } else { Ok(()) };
        let is_complete = has_ended && inflate_result.is_ok();
        self.inflater.get_mut().finish(is_complete).and(inflate_result).map_err(|_| self.get_error())
    }

    /// Returns the number of bytes read, after decompression.
    pub(super) fn byte_count(&self) -> usize {
        self.inflater.get_ref().byte_count
    }

    fn get_error(&self) -> SitemapError {
        self.inflater.get_ref().error.unwrap_or(SitemapError::Malformed)
    }
}

enum Syntax {
    Xml(XmlParser),
    /// One URL per line. The flag is whether a URL has been found.
    Lines(bool),
}

struct TextParser<F> {
    on_item: F,
    charset: Option<&'static Encoding>,
    sniff_buffer: Vec<u8>,
    decoder: Option<Decoder>,
    /// Text that has been decoded but not yet parsed.
    pending_text: String,
    /// `pending_text` is parsed again only when it has doubled, so that tiny chunks cannot make the work quadratic.
    min_parse_bytes: usize,
    syntax: Option<Syntax>,
    byte_count: usize,
    error: Option<SitemapError>,
}

impl<F: FnMut(SitemapItem<'_>)> Write for TextParser<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.byte_count += bytes.len();
        self.run_step(|text| {
            if text.byte_count > MAX_FILE_BYTES {
                return Err(SitemapError::TooLarge);
            }
            text.decode(bytes, false);
            if text.pending_text.len() >= text.min_parse_bytes { text.parse() } else { Ok(()) }
        })?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<F: FnMut(SitemapItem<'_>)> TextParser<F> {
    /// Runs `step` unless an earlier one failed. The first error is kept in `error`.
    fn run_step(&mut self, step: impl FnOnce(&mut Self) -> Result<(), SitemapError>) -> io::Result<()> {
        if self.error.is_none() {
            self.error = step(self).err();
        }
        self.error.map_or(Ok(()), |_| Err(io::ErrorKind::InvalidData.into()))
    }

    fn finish(&mut self, is_complete: bool) -> io::Result<()> {
        self.run_step(|text| {
            text.decode(&[], true);
            // A truncated last line would be a wrong URL.
            text.pending_text.extend(is_complete.then_some('\n'));
            text.parse()?;
            match &text.syntax {
                Some(Syntax::Xml(xml)) => xml.finish(),
                None | Some(Syntax::Lines(false)) if is_complete => Err(SitemapError::NotASitemap),
                _ => Ok(()),
            }
        })
    }

    fn decode(&mut self, bytes: &[u8], is_last: bool) {
        if let Some(decoder) = &mut self.decoder {
            self.pending_text.reserve(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
            _ = decoder.decode_to_string(bytes, &mut self.pending_text, is_last);
            return;
        }
        self.sniff_buffer.extend(bytes);
        if is_last || self.sniff_buffer.len() >= CHARSET_SNIFF_BYTES {
            let start = std::mem::take(&mut self.sniff_buffer);
            self.decoder = Some(
                detect_encoding(&start[..start.len().min(CHARSET_SNIFF_BYTES)], self.charset, true)
                    .new_decoder(),
            );
            self.decode(&start, is_last);
        }
    }

    fn parse(&mut self) -> Result<(), SitemapError> {
        // A server's warnings can come before the declaration.
        if self.syntax.is_none()
            && let Some(declaration_offset) =
                self.pending_text.find("<?xml").filter(|offset| *offset < CHARSET_SNIFF_BYTES / 2)
        {
            self.pending_text.drain(..declaration_offset);
        }
        let start = self.pending_text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if self.syntax.is_none() && start.starts_with('<') {
            self.syntax = Some(Syntax::Xml(XmlParser::default()));
        } else if self.syntax.is_none() && start.contains('\n') {
            self.syntax = Some(Syntax::Lines(false));
        }
        let consumed_bytes = match &mut self.syntax {
            Some(Syntax::Xml(xml)) => xml.parse_chunk(&self.pending_text, &mut self.on_item)?,
            Some(Syntax::Lines(has_url)) => parse_lines(&self.pending_text, &mut |item| {
                *has_url = true;
                (self.on_item)(item);
            }),
            None => 0,
        };
        self.pending_text.drain(..consumed_bytes);
        self.min_parse_bytes = 2 * self.pending_text.len();
        if self.pending_text.len() > MAX_TOKEN_BYTES { Err(SitemapError::Malformed) } else { Ok(()) }
    }
}

/// Calls `on_item` for each line that is an absolute URL or an llms.txt link to one. Returns the byte length of the
/// complete lines in `text`.
fn parse_lines(text: &str, on_item: &mut impl FnMut(SitemapItem<'_>)) -> usize {
    let complete_bytes = text.rfind(['\n', '\r']).map_or(0, |end| end + 1);
    for line in text[..complete_bytes].split(['\n', '\r']).map(str::trim) {
        let link = line.strip_prefix("- [").and_then(|rest| rest.split_once("]("));
        let (title, url) = link.map_or(("", line), |(title, rest)| {
            (title, rest.split_once("):").map_or(rest.trim_suffix(')'), |(url, _)| url))
        });
        if url
            .split_once("://")
            .is_some_and(|(scheme, _)| matches!(&*scheme.to_ascii_lowercase(), "http" | "https"))
        {
            on_item(SitemapItem::Page { url, title });
        }
    }
    complete_bytes
}
