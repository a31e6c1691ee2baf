//! External CDP and WebDriver clients of a run.

pub(crate) mod cdp_filter;
pub(crate) mod cdp_proxy;
pub(crate) mod webdriver;
