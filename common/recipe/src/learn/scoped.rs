//! A browser whose pages must stay on the sites of a scope.

use futures::{FutureExt, future::BoxFuture};
use porthole_wire::JobError;
use url::Url;

use super::{Browser, Trace};
use crate::{InputValues, Procedure, RecipeError, SiteName, SiteSession, is_url_on_sites};

/// Fails with `JobError::NotInScope` if `browser` ends on a page that is not on one of `sites`.
pub(super) struct ScopedBrowser<'a> {
    pub(super) browser: &'a mut dyn Browser,
    pub(super) sites: Vec<SiteName>,
}

fn require_in_scope(trace: Trace, sites: &[SiteName]) -> Result<Trace, RecipeError> {
    if is_url_on_sites(trace.snapshot.url.as_str(), sites) {
        Ok(trace)
    } else {
        Err(JobError::NotInScope.into())
    }
}

impl Browser for ScopedBrowser<'_> {
    fn run_procedure<'a>(
        &'a mut self,
        procedure: &'a Procedure,
        values: &'a InputValues,
    ) -> BoxFuture<'a, Result<Trace, RecipeError>> {
        async move { require_in_scope(self.browser.run_procedure(procedure, values).await?, &self.sites) }
            .boxed()
    }

    fn load_next_page(&mut self, control: Option<u32>) -> BoxFuture<'_, Result<Trace, RecipeError>> {
        async move { require_in_scope(self.browser.load_next_page(control).await?, &self.sites) }.boxed()
    }

    fn get_session(&self) -> Option<SiteSession> {
        self.browser.get_session()
    }

    fn get_login_url(&self) -> Option<Url> {
        self.browser.get_login_url()
    }
}
