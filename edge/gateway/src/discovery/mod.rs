//! The two features that need no browser: web search and site maps.

mod html;
mod html_text;
pub(crate) mod map;
pub(crate) mod search;
mod url_key;
