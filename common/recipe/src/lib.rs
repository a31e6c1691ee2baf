//! Site tools, without I/O: a declarative format, the interpreter that both verifies and runs a tool, and the algorithm
//! that learns a tool from browser traces.

mod error;
mod format;
pub mod learn;
mod parse;
mod replay;

pub use self::{
    error::RecipeError,
    format::{
        procedure::{BrowserAction, FillValue, Locator, Procedure},
        regression::Regression,
        site::{SiteName, is_sign_in_url, is_url_on_sites},
        tool::{Recipe, SiteToolKind, Tool, ToolMethod, is_valid_name},
    },
    parse::{html::Link, words::has_text},
    replay::{
        call::{InputValues, SiteToolCall},
        response::{MAX_RESPONSE_BODY_BYTES, SiteResponse},
        session::{ReplayHost, SiteSession},
        sign_in::SignInContext,
        static_page::{PageText, StaticPageSignatures},
        verify::RecordPage,
    },
};

fn compile_regex(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("the pattern is valid")
}
