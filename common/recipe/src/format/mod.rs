//! The stored format of a site tool.

pub(crate) mod body;
pub(crate) mod procedure;
pub(crate) mod publishing;
pub(crate) mod regression;
pub(crate) mod request;
mod schema;
pub(crate) mod shape;
pub(crate) mod site;
pub(crate) mod source;
pub(crate) mod template;
pub(crate) mod tool;
