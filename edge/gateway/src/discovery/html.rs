//! Extracts the title, text blocks, links and feeds from HTML without rendering it.

use html5gum::emitters::callback::CallbackEvent;
use porthole_wire::{MAX_CHALLENGE_TEXT_BYTES, is_challenge, is_challenge_element};

use super::html_text::tokenize_html;

const MAX_LINKS: usize = 20_000;
const MAX_BLOCKS: usize = 50_000;
const MAX_FEEDS: usize = 5;
const MAX_ATTRIBUTES: usize = 64;
/// Limit for a title, a heading and a link's text.
const MAX_LABEL_BYTES: usize = 1_000;
/// A longer paragraph is split at its next line break or tag.
const MAX_BLOCK_BYTES: usize = 300;
/// The syntax tree of Markdown can be many times the size of its source.
pub(crate) const MAX_MARKDOWN_BYTES: usize = 512 << 10;
const MAX_FRAGMENT_BYTES: usize = 200;
/// A page with scripts and less text than this is treated as client-rendered.
const MIN_STATIC_TEXT_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum BlockKind {
    #[default]
    Prose,
    Heading,
    /// A `dt` element.
    Term,
    /// A block whose text is mostly that of links to other pages.
    LinkList,
    /// A block in a `nav` or `footer` element.
    Navigation,
}

#[derive(Debug, Default)]
pub(crate) struct TextBlock {
    pub(crate) kind: BlockKind,
    /// Excludes link texts if `kind` is `LinkList`.
    pub(crate) text: String,
    /// The `id` that leads to a heading or a term. Empty if it has none.
    pub(crate) fragment: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum LinkRole {
    #[default]
    Plain,
    /// A frame, or a link whose `rel` is `index` or `contents`.
    Hub,
    /// A version of the page in this language.
    Alternate(String),
}

#[derive(Debug, Default)]
pub(crate) struct HtmlLink {
    pub(crate) href: String,
    pub(crate) text: String,
    pub(crate) role: LinkRole,
    /// The index in `HtmlSummary::blocks` of the block that contains the link.
    pub(crate) block_index: Option<usize>,
}

#[derive(Default)]
pub(crate) struct HtmlSummary {
    pub(crate) title: String,
    /// The text of the first `h1` element.
    pub(crate) main_heading: String,
    /// The primary subtag of the `lang` attribute, in lower case.
    pub(crate) language: String,
    pub(crate) base_url: Option<String>,
    /// The links of the body in document order, then those of `link` elements.
    pub(crate) links: Vec<HtmlLink>,
    /// The meta description, then the body's text.
    pub(crate) blocks: Vec<TextBlock>,
    /// The sitemaps and feeds that the page points to.
    pub(crate) feeds: Vec<String>,
    pub(crate) has_scripts: bool,
    has_challenge_element: bool,
    text_bytes: usize,
}

impl HtmlSummary {
    pub(crate) fn parse(html: &str) -> Self {
        let mut parser = SummaryParser::default();
        parser.parse(html);
        parser.end_block();
        parser.summary.links.append(&mut parser.head_links);
        parser.summary
    }

    pub(crate) fn parse_markdown(markdown: &str) -> Self {
        let (markdown, mut html) =
            (&markdown[..markdown.floor_char_boundary(MAX_MARKDOWN_BYTES)], String::new());
        pulldown_cmark::html::push_html(&mut html, pulldown_cmark::Parser::new(markdown));
        let mut summary = Self::parse(&html);
        summary.title.clone_from(&summary.main_heading);
        summary.has_scripts = false;
        summary
    }

    pub(crate) fn is_challenge(&self, status: u16) -> bool {
        self.text_bytes < MAX_CHALLENGE_TEXT_BYTES
            && (self.has_challenge_element || is_challenge(status, &self.title, ""))
    }

    /// Whether the page's content is probably rendered by its scripts.
    pub(crate) fn is_client_rendered(&self) -> bool {
        self.has_scripts && (!self.has_page_links() || self.text_bytes < MIN_STATIC_TEXT_BYTES)
    }

    /// Whether the body links to another page without scripts.
    pub(crate) fn has_page_links(&self) -> bool {
        self.links.iter().any(|link| link.block_index.is_some() && !link.href.starts_with('#'))
    }
}

fn append_label(label: &mut String, text: &str) {
    label.push_str(&text[..text.floor_char_boundary(MAX_LABEL_BYTES.saturating_sub(label.len()))]);
}

fn get_primary_language(language_tag: &str) -> String {
    language_tag.split(['-', '_']).next().unwrap_or_default().to_ascii_lowercase()
}

#[rustfmt::skip]
fn is_block_element(name: &[u8]) -> bool {
    matches!(
        name,
        [b'h', b'1'..=b'6'] | b"p" | b"div" | b"li" | b"dt" | b"dd" | b"tr" | b"pre" | b"ul" | b"ol" | b"dl" | b"table"
            | b"section" | b"nav" | b"header" | b"footer" | b"main" | b"article" | b"aside" | b"blockquote" | b"summary"
            | b"caption" | b"figcaption" | b"form" | b"option"
    )
}

/// The start tag that is being read. Its buffers are reused for each tag.
#[derive(Default)]
struct StartTag {
    name: Vec<u8>,
    attribute_bytes: Vec<u8>,
    /// The offsets in `attribute_bytes` of each attribute's name, its value and its end.
    attribute_offsets: Vec<[usize; 3]>,
}

impl StartTag {
    fn get_attribute(&self, name: &str) -> Option<&str> {
        let [_, value_start, end] = self
            .attribute_offsets
            .iter()
            .find(|[start, value_start, _]| self.attribute_bytes[*start..*value_start] == *name.as_bytes())?;
        str::from_utf8(&self.attribute_bytes[*value_start..*end]).ok().map(str::trim)
    }

    fn get_value(&self, name: &str) -> &str {
        self.get_attribute(name).unwrap_or_default()
    }

    fn has_relation(&self, relation: &str) -> bool {
        self.get_value("rel").split_ascii_whitespace().any(|token| token.eq_ignore_ascii_case(relation))
    }

    fn get_link_role(&self) -> LinkRole {
        match self.get_attribute("hreflang") {
            Some(language) => LinkRole::Alternate(get_primary_language(language)),
            None if self.has_relation("index") || self.has_relation("contents") => LinkRole::Hub,
            None => LinkRole::Plain,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum TextTarget {
    #[default]
    Body,
    Title,
    /// The content of `noscript`, which the tokenizer returns unparsed.
    Markup,
    Ignored,
}

#[derive(Clone, Copy, PartialEq)]
enum OpenLink {
    SamePage,
    OtherPage,
}

#[derive(Default)]
struct SummaryParser {
    summary: HtmlSummary,
    head_links: Vec<HtmlLink>,
    tag: StartTag,
    text_target: TextTarget,
    open_link: Option<OpenLink>,
    block: TextBlock,
    /// The text of `block` that is outside links to other pages.
    unlinked_text: String,
    /// The latest `id` since the last text, which is the target for a heading that follows.
    pending_fragment: String,
    /// The tag name of the open navigation element, and the number of open elements with that name.
    navigation: Option<(Vec<u8>, usize)>,
    /// The number of open `div` elements inside the current heading.
    heading_div_depth: usize,
    is_in_main_heading: bool,
    is_in_svg: bool,
    is_in_noscript: bool,
}

impl SummaryParser {
    fn parse(&mut self, html: &str) {
        tokenize_html(html, |event| self.handle_event(&event));
    }

    fn handle_event(&mut self, event: &CallbackEvent<'_>) {
        let tag = &mut self.tag;
        match *event {
            CallbackEvent::OpenStartTag { name } => {
                name.clone_into(&mut tag.name);
                tag.attribute_bytes.clear();
                tag.attribute_offsets.clear();
            }
            CallbackEvent::AttributeName { name } if tag.attribute_offsets.len() < MAX_ATTRIBUTES => {
                let start = tag.attribute_bytes.len();
                tag.attribute_bytes.extend_from_slice(name);
                tag.attribute_offsets.push([start, start + name.len(), start + name.len()]);
            }
            CallbackEvent::AttributeValue { value } if tag.attribute_offsets.len() < MAX_ATTRIBUTES => {
                if let Some([.., end]) = tag.attribute_offsets.last_mut() {
                    tag.attribute_bytes.extend_from_slice(value);
                    *end = tag.attribute_bytes.len();
                }
            }
            CallbackEvent::CloseStartTag { .. } => {
                let tag = std::mem::take(tag);
                self.handle_start_tag(&tag);
                self.tag = tag;
            }
            CallbackEvent::EndTag { name } => self.handle_end_tag(name),
            CallbackEvent::String { value } => self.handle_text(str::from_utf8(value).unwrap_or_default()),
            _ => {}
        }
    }

    fn handle_start_tag(&mut self, tag: &StartTag) {
        if self.summary.text_bytes < MAX_CHALLENGE_TEXT_BYTES && !self.is_in_noscript {
            self.summary.has_challenge_element |=
                is_challenge_element(&String::from_utf8_lossy(&tag.name), |name| tag.get_attribute(name));
        }
        self.text_target = match &*tag.name {
            b"title" if !self.is_in_svg => TextTarget::Title,
            b"noscript" if !self.is_in_noscript => TextTarget::Markup,
            b"script" | b"style" | b"noscript" | b"iframe" => TextTarget::Ignored,
            _ => TextTarget::Body,
        };
        self.is_in_svg |= tag.name == b"svg";
        if !self.is_in_noscript {
            self.update_block(tag);
        }
        self.record_references(tag);
    }

    fn update_block(&mut self, tag: &StartTag) {
        let is_in_heading = self.block.kind == BlockKind::Heading;
        match &*tag.name {
            name @ ([b'h', b'1'..=b'6'] | b"dt") => {
                self.end_block();
                self.block.kind = if name == b"dt" { BlockKind::Term } else { BlockKind::Heading };
                self.block.fragment = std::mem::take(&mut self.pending_fragment);
                self.is_in_main_heading = name == b"h1" && self.summary.main_heading.is_empty();
                if tag.get_attribute("id").is_some() {
                    self.block.fragment.clear();
                }
            }
            b"br" if self.block.kind == BlockKind::Prose => self.end_block(),
            // Some generators wrap the text of a heading in a `div`.
            b"div" if is_in_heading => self.heading_div_depth += 1,
            name if is_block_element(name) => self.end_block(),
            b"br" | b"td" | b"th" => self.append_block_text(" "),
            _ => {}
        }
        let anchor_name = || tag.get_attribute("name").filter(|_| tag.name == b"a");
        if let Some(id) =
            tag.get_attribute("id").or_else(anchor_name).filter(|id| id.len() <= MAX_FRAGMENT_BYTES)
        {
            if self.block.kind == BlockKind::Prose {
                id.clone_into(&mut self.pending_fragment);
            } else if self.block.fragment.is_empty() {
                id.clone_into(&mut self.block.fragment);
            }
        }
        match &mut self.navigation {
            // A navigation element that was never closed must not contain the whole page.
            Some(_) if tag.name == b"main" => self.navigation = None,
            Some((name, depth)) => *depth += usize::from(*name == tag.name),
            None if matches!(&*tag.name, b"nav" | b"footer") || tag.get_value("role") == "navigation" => {
                self.navigation = Some((tag.name.clone(), 1));
            }
            None => {}
        }
    }

    /// Records the links, feeds and metadata in `tag`.
    fn record_references(&mut self, tag: &StartTag) {
        match &*tag.name {
            b"a" => {
                self.open_link = None;
                if let Some(href) = tag.get_attribute("href")
                    && self.add_link(href, "", tag.get_link_role())
                {
                    let is_same_page = href.starts_with('#') && !href[1..].starts_with(['/', '!']);
                    self.open_link =
                        Some(if is_same_page { OpenLink::SamePage } else { OpenLink::OtherPage });
                }
            }
            b"area" => _ = self.add_link(tag.get_value("href"), tag.get_value("alt"), LinkRole::Plain),
            b"frame" | b"iframe" => {
                _ = self.add_link(tag.get_value("src"), tag.get_value("title"), LinkRole::Hub);
            }
            b"html" => self.summary.language = get_primary_language(tag.get_value("lang")),
            b"base" if self.summary.base_url.is_none() => {
                self.summary.base_url = tag.get_attribute("href").map(str::to_owned);
            }
            b"script" => {
                self.summary.has_scripts |= !tag.get_value("type").to_ascii_lowercase().contains("json");
            }
            b"link" => self.record_link_element(tag),
            // In `noscript`, the target is usually a page that asks for scripts to be enabled.
            b"meta"
                if tag.get_value("http-equiv").eq_ignore_ascii_case("refresh") && !self.is_in_noscript =>
            {
                let target = tag.get_value("content").split_once('=').map_or("", |(_, url)| url);
                self.add_link(target.trim_matches([' ', '\'', '"']), "", LinkRole::Hub);
            }
            b"meta"
                if tag.get_value("name").eq_ignore_ascii_case("description")
                    && self.summary.blocks.is_empty() =>
            {
                let mut description = TextBlock::default();
                append_label(&mut description.text, tag.get_value("content"));
                self.summary.blocks.push(description);
            }
            b"b" | b"i" | b"em" | b"strong" | b"wbr" => {}
            _ => [" ", tag.get_value("alt"), " "].into_iter().for_each(|text| self.append_link_text(text)),
        }
    }

    fn record_link_element(&mut self, tag: &StartTag) {
        let Some(href) = tag.get_attribute("href") else { return };
        let (media_type, role) = (tag.get_value("type").to_ascii_lowercase(), tag.get_link_role());
        if tag.has_relation("sitemap") || media_type.ends_with("rss+xml") || media_type.ends_with("atom+xml")
        {
            if self.summary.feeds.len() < MAX_FEEDS {
                self.summary.feeds.push(href.to_owned());
            }
        } else if (role != LinkRole::Plain || tag.has_relation("next")) && self.head_links.len() < MAX_LINKS {
            let mut link = HtmlLink { href: href.to_owned(), role, ..HtmlLink::default() };
            append_label(&mut link.text, tag.get_value("title"));
            self.head_links.push(link);
        }
    }

    /// Returns whether the link was added, which it is unless `href` is empty or `MAX_LINKS` is reached.
    fn add_link(&mut self, href: &str, text: &str, role: LinkRole) -> bool {
        self.open_link = None;
        let can_add = !href.is_empty() && self.summary.links.len() < MAX_LINKS;
        if can_add {
            // A link in `noscript` has no block, so that it cannot make a shell appear complete.
            let block_index = (!self.is_in_noscript).then_some(self.summary.blocks.len());
            let mut link = HtmlLink { href: href.to_owned(), text: String::new(), role, block_index };
            append_label(&mut link.text, text);
            self.summary.links.push(link);
        }
        can_add
    }

    fn handle_end_tag(&mut self, name: &[u8]) {
        self.text_target = TextTarget::Body;
        match name {
            b"a" => self.open_link = None,
            b"svg" => self.is_in_svg = false,
            _ if self.is_in_noscript => return,
            b"div" if self.heading_div_depth > 0 => self.heading_div_depth -= 1,
            name if is_block_element(name) => self.end_block(),
            _ => {}
        }
        if let Some((_, depth)) = self.navigation.as_mut().filter(|(open_name, _)| open_name == name) {
            *depth -= 1;
            self.navigation.take_if(|(_, depth)| *depth == 0);
        }
    }

    fn handle_text(&mut self, text: &str) {
        match self.text_target {
            TextTarget::Title => append_label(&mut self.summary.title, text),
            TextTarget::Markup => {
                self.is_in_noscript = true;
                self.text_target = TextTarget::Body;
                self.parse(text);
                self.is_in_noscript = false;
            }
            TextTarget::Ignored => {}
            TextTarget::Body => {
                self.append_link_text(text);
                // A link to the same page without a letter or a digit is a permalink symbol, such as `¶`.
                let is_permalink =
                    self.open_link == Some(OpenLink::SamePage) && !text.contains(char::is_alphanumeric);
                if !is_permalink && !self.is_in_noscript {
                    self.summary.text_bytes += text.trim_ascii().len();
                    self.append_block_text(text);
                }
            }
        }
    }

    fn append_link_text(&mut self, text: &str) {
        if self.open_link.is_some()
            && let Some(link) = self.summary.links.last_mut()
        {
            append_label(&mut link.text, text);
        }
    }

    fn append_block_text(&mut self, text: &str) {
        let is_linked = self.open_link == Some(OpenLink::OtherPage);
        for line in text.split_inclusive('\n') {
            let is_blank = line.trim_ascii().is_empty();
            if is_blank && self.block.text.as_bytes().last().is_none_or(u8::is_ascii_whitespace) {
                continue;
            }
            let line = if is_blank { " " } else { line };
            self.block.text.push_str(line);
            self.unlinked_text.push_str(if is_linked { " " } else { line });
            self.pending_fragment.clear();
            let max_bytes =
                if self.block.kind == BlockKind::Prose { MAX_BLOCK_BYTES } else { MAX_LABEL_BYTES };
            if self.block.text.len() > max_bytes && !is_linked {
                self.end_block();
            }
        }
    }

    fn end_block(&mut self) {
        let mut block = std::mem::take(&mut self.block);
        self.heading_div_depth = 0;
        if std::mem::take(&mut self.is_in_main_heading) {
            append_label(&mut self.summary.main_heading, block.text.trim());
        }
        if block.text.is_empty() {
            // The `id` of an empty heading or term applies to the next one.
            if !block.fragment.is_empty() {
                self.pending_fragment = block.fragment;
            }
            return;
        }
        if self.navigation.is_some() {
            block.kind = BlockKind::Navigation;
        } else if block.kind != BlockKind::Heading && 2 * self.unlinked_text.len() < block.text.len() {
            block.kind = BlockKind::LinkList;
        }
        if matches!(block.kind, BlockKind::LinkList | BlockKind::Navigation) {
            self.unlinked_text.trim().clone_into(&mut block.text);
        }
        self.unlinked_text.clear();
        if self.summary.blocks.len() < MAX_BLOCKS {
            self.summary.blocks.push(block);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn format_blocks(html: &str) -> Vec<String> {
        let format_block =
            |block: &TextBlock| format!("{:?} {} #{}", block.kind, block.text.trim(), block.fragment);
        HtmlSummary::parse(html).blocks.iter().map(format_block).collect()
    }

    #[test]
    fn heading_has_its_own_id_or_the_nearest_one() {
        for (html, expected) in [
            ("<section id=outer><h2 id=own>C#<a href=#own>¶</a></h2>", "Heading C# #own"),
            ("<section id=outer>\n<h2>Tides</h2>", "Heading Tides #outer"),
            ("<a name=before></a><dl><dt>tide()</dt>", "Term tide() #before"),
            ("<h3>Tides<a id=inner href=#inner>#</a></h3>", "Heading Tides #inner"),
            ("<p id=earlier>Text<h2><div>Tides</div></h2>", "Heading Tides #"),
            ("<h2 id=x><div><a href=#x><svg/></a></div><span>Refunds</span></h2>", "Heading Refunds #x"),
            ("<div><h2><div>Unclosed</div></div>Text", "Prose Text #"),
        ] {
            assert_eq!(format_blocks(html).last().unwrap(), expected);
        }
    }

    #[test]
    fn link_lists_and_navigation_exclude_link_texts() {
        let html = "<div role=navigation><div>Menu</div><a href=a>Home</a></div><li><a href=b>Tide tables</a> (new)\
            <p>See the <a href=c>rates</a> for this year.";
        assert_eq!(
            format_blocks(html),
            [
                "Navigation Menu #",
                "Navigation  #",
                "LinkList (new) #",
                "Prose See the rates for this year. #"
            ]
        );
    }

    proptest! {
        #[test]
        fn heading_fragment_is_an_id_in_the_markup(
            html in "(</?(a|h1|dt|nav|p|noscript|svg|title)( id=x| href=#y| href=z)?>|é|¶|\n|&amp;|<){0,40}",
        ) {
            for block in HtmlSummary::parse(&html).blocks {
                prop_assert!(block.fragment.is_empty() || (block.fragment == "x" && html.contains("id=x")));
            }
        }
    }
}
