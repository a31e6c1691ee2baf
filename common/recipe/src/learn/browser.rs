//! The browser that a node provides to the learner.

use futures::future::BoxFuture;
use url::Url;

use super::Trace;
use crate::{InputValues, Procedure, RecipeError, SiteSession};

/// A browser whose write requests are blocked.
pub trait Browser: Send {
    /// Runs `procedure` in a new page, with a new session unless the browser has signed in. Signs in if the site
    /// requires it and secrets are available.
    fn run_procedure<'a>(
        &'a mut self,
        procedure: &'a Procedure,
        values: &'a InputValues,
    ) -> BoxFuture<'a, Result<Trace, RecipeError>>;
    /// Clicks the element whose ref is `control` after the last procedure, or scrolls if it is `None`. The trace
    /// includes the requests of that procedure.
    fn load_next_page(&mut self, control: Option<u32>) -> BoxFuture<'_, Result<Trace, RecipeError>>;
    /// Returns `None` unless the browser has signed in.
    fn get_session(&self) -> Option<SiteSession>;
    /// Returns the URL of the last sign-in page that the browser loaded.
    fn get_login_url(&self) -> Option<Url>;
}
