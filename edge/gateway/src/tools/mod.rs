//! The built-in tools. Each has one `ToolDefinition`, from which its listing, argument validation, CLI command and
//! reference page are derived.

mod browse;
pub(crate) mod builtin;
mod definition;
mod error;
mod export;
mod map;
mod page_batch;
mod page_reply;
mod performance;
mod read_page;
pub(crate) mod registry;
mod runtime_pages;
mod search;
mod shared;
pub(crate) mod site_tools;
