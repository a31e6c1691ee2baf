//! Parsers for HTML, JSON and words.

pub(crate) mod html;
pub(crate) mod json;
pub(crate) mod words;
