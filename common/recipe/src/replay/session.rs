//! An HTTP client session for one site: its cookies, storage and redirect handling.

use std::collections::BTreeMap;

use cookie_store::{Cookie, CookieStore};
use futures::future::BoxFuture;
use porthole_wire::JobError;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    RecipeError, SiteName, SiteResponse,
    format::site::{is_same_site, is_sign_in_url},
};

const MAX_REDIRECTS: usize = 6;

/// The HTTP client, clock and random number generator that the interpreter uses.
pub trait ReplayHost: Send + Sync {
    /// Sends `request` without following redirects, under the caller's network policy.
    fn send(&self, request: http::Request<String>) -> BoxFuture<'_, Result<SiteResponse, RecipeError>>;
    /// Whether a redirect may lead to the site of `url`.
    fn is_in_scope(&self, _url: &Url) -> bool {
        true
    }
    fn now_ms(&self) -> i64;
    fn random_u64(&self) -> u64;
}

/// The cookies and web storage that identify a visitor to a site. They are never stored in a tool.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SiteSession {
    cookies: Vec<Cookie<'static>>,
    pub storage: BTreeMap<String, String>,
}

impl SiteSession {
    fn build_cookie_jar(&self) -> CookieStore {
        CookieStore::from_cookies(self.cookies.iter().cloned().map(Ok::<_, ()>), false).unwrap_or_default()
    }

    /// `headers` are the values of the `Set-Cookie` headers from `response_url`.
    pub fn add_cookies<'a>(&mut self, response_url: &Url, headers: impl Iterator<Item = &'a str>) {
        let mut jar = self.build_cookie_jar();
        headers.take(100).for_each(|header| _ = jar.parse(header, response_url));
        self.cookies = jar.iter_unexpired().take(200).cloned().collect();
    }

    /// Returns a hash that changes whenever a cookie's value changes.
    pub fn compute_fingerprint(&self) -> u32 {
        self.cookies
            .iter()
            .fold(0, |hash, cookie| hash ^ porthole_wire::compute_fingerprint(&cookie.stripped().to_string()))
    }

    pub(crate) fn get_request_cookies(&self, url: &Url) -> Vec<(String, String)> {
        self.build_cookie_jar()
            .get_request_values(url)
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect()
    }

    /// Returns the percent-decoded value of the cookie `name`, as a page's script would send it.
    pub(crate) fn get_cookie(&self, name: &str) -> Option<String> {
        let value = self.cookies.iter().find(|cookie| cookie.name() == name)?.value();
        Some(percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned())
    }

    pub(crate) fn list_cookie_names(&self) -> impl Iterator<Item = &str> {
        self.cookies.iter().map(|cookie| cookie.name())
    }

    /// Sends `request` and follows redirects as a browser does, but only within the requested site.
    pub(crate) async fn fetch(
        &mut self,
        host: &dyn ReplayHost,
        mut request: http::Request<String>,
    ) -> Result<SiteResponse, RecipeError> {
        let initial_url = Url::parse(&request.uri().to_string()).or(Err(RecipeError::InputChangesPath))?;
        let mut url = initial_url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let (mut outgoing_request, cookies) = (request.clone(), self.get_request_cookies(&url));
            let cookies: Vec<_> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
            if let Some(value) = cookies.join("; ").parse().ok().filter(|_| !cookies.is_empty()) {
                outgoing_request.headers_mut().insert(http::header::COOKIE, value);
            }
            let response = host.send(outgoing_request).await?;
            self.add_cookies(
                &url,
                response.headers.iter().filter(|(name, _)| name == "set-cookie").map(|(_, value)| &**value),
            );
            let Some(location) = response
                .get_header("location")
                .filter(|_| porthole_wire::is_redirect_status(response.status))
            else {
                return Ok(response);
            };
            let next_url = url.join(location).or(Err(RecipeError::OffSiteRedirect))?;
            let redirect_error = if SiteName::from_url(&initial_url) != SiteName::from_url(&next_url)
                && !host.is_in_scope(&next_url)
            {
                Some(JobError::NotInScope.into())
            } else {
                let is_downgrade = url.scheme() == "https" && next_url.scheme() != "https";
                (is_downgrade || !is_same_site(&initial_url, &next_url))
                    .then_some(RecipeError::OffSiteRedirect)
            };
            if let Some(redirect_error) = redirect_error {
                return Err(if is_sign_in_url(&next_url) {
                    RecipeError::SignInRequired
                } else {
                    redirect_error
                });
            }
            if response.status <= 303 {
                (*request.method_mut(), *request.body_mut()) = (http::Method::GET, String::new());
                request.headers_mut().remove(http::header::CONTENT_TYPE);
            }
            if next_url.origin() != url.origin() {
                request.headers_mut().remove(http::header::AUTHORIZATION);
            }
            *request.uri_mut() =
                next_url[..url::Position::AfterQuery].parse().or(Err(RecipeError::OffSiteRedirect))?;
            url = next_url;
        }
        Err(JobError::RedirectLoop.into())
    }
}
