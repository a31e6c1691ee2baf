//! Calling a site tool over HTTP, and verifying its result.

pub(crate) mod call;
pub(crate) mod chain;
pub(crate) mod extractor;
pub(crate) mod response;
pub(crate) mod session;
pub(crate) mod sign_in;
pub(crate) mod static_page;
pub(crate) mod verify;
