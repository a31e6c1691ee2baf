//! Provides the recipe interpreter with HTTP, a clock and random numbers from the caller's `Backends`.

use futures::{FutureExt, future::BoxFuture};
use porthole_recipe::{RecipeError, ReplayHost, SiteResponse};
use porthole_wire::JobError;
use url::Url;

use crate::{
    context::{backends::Backends, fetch},
    platform::{io::HTTP_READ_TIMEOUT, random::generate_u64},
};

impl ReplayHost for Backends {
    fn send(&self, request: http::Request<String>) -> BoxFuture<'_, Result<SiteResponse, RecipeError>> {
        async move {
            let url = Url::parse(&request.uri().to_string()).or(Err(JobError::RefusedScheme))?;
            let response = fetch::fetch_without_redirects(self, url.clone(), request).await?.into_response();
            self.clock
                .timeout(HTTP_READ_TIMEOUT, SiteResponse::read(url, response))
                .await
                .ok_or(JobError::BrokenOff)?
        }
        .boxed()
    }

    fn is_in_scope(&self, url: &Url) -> bool {
        self.require_in_scope(url.as_str()).is_ok()
    }

    fn now_ms(&self) -> i64 {
        self.clock.now_ms()
    }

    fn random_u64(&self) -> u64 {
        generate_u64()
    }
}
