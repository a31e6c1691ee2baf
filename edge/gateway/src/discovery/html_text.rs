//! Tokenizes HTML, and converts fragments of it to plain text.

use std::{convert::Infallible, sync::LazyLock};

use html5gum::{
    Span, Tokenizer,
    emitters::callback::{CallbackEmitter, CallbackEvent},
};
use regex::Regex;

pub(super) fn tokenize_html(html: &str, mut on_event: impl FnMut(CallbackEvent<'_>)) {
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| -> Option<Infallible> {
        on_event(event);
        None
    });
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(html, emitter).for_each(drop);
}

/// Returns the text of `html`, without tags and with its entities decoded.
pub(crate) fn extract_text(html: &str) -> String {
    let mut text = String::new();
    tokenize_html(html, |event| {
        if let CallbackEvent::String { value } = event {
            text.push_str(&String::from_utf8_lossy(value));
        }
    });
    text
}

/// Removes highlighting and decodes entities in `snippet`. Snippets are mostly plain text, so only paired highlighting
/// tags and complete entities change: `<div>`, `Vec<String>` and `?a=1&copy=2` are preserved.
pub(crate) fn strip_snippet_markup(snippet: &str) -> String {
    static MARKUP_PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let tag = "(?:b|i|em|strong|span|mark)";
        [&format!("<{tag}(?: [^<>]*)?>([^<>]*)</{tag}>"), r"&#?\w+;"]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let [highlight, entity] = &*MARKUP_PATTERNS;
    let decode_entity = |captures: &regex::Captures<'_>| extract_text(&captures[0]);
    // Replaces twice, for nested tags.
    entity
        .replace_all(&highlight.replace_all(&highlight.replace_all(snippet, "$1"), "$1"), decode_entity)
        .into_owned()
}
