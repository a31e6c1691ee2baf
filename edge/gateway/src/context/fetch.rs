//! Plain HTTP, without a browser.

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use cookie_store::{Cookie, CookieDomain, CookieStore};
use encoding_rs::Encoding;
use futures::{StreamExt, TryFutureExt};
use http::{Request, header, response::Parts};
use mime::Mime;
use porthole_wire::{
    AddressFilter, Authority, FetchRequest, HttpError, JobError, WebUrl, detect_encoding,
    has_challenge_header, limits,
};
use url::Url;

use super::backends::Backends;
use crate::platform::io::{ByteStream, Clock, HTTP_READ_TIMEOUT, HTTP_READ_TIMEOUT_MS};

/// The user agent token that matches Porthole in robots.txt.
pub(crate) const ROBOTS_USER_AGENT: &str = "Porthole";
/// Each redirect counts towards a Worker's subrequest limit.
const MAX_REDIRECTS: usize = 8;
const MAX_COOKIES: usize = 100;
const MAX_COOKIE_BYTES: usize = 4_096;

pub(crate) struct WebResponse {
    pub(crate) url: Url,
    head: Parts,
    body: ByteStream,
    clock: Arc<dyn Clock>,
}

/// The cookies that sites have set during one call.
#[derive(Default)]
pub(crate) struct CookieJar(Mutex<CookieStore>);

impl CookieJar {
    fn build_request(&self, url: &Url) -> Request<String> {
        let (store, mut request) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), Request::default());
        let pairs: Vec<_> =
            store.get_request_values(url).map(|(name, value)| format!("{name}={value}")).collect();
        if let Some(value) = pairs.join("; ").parse().ok().filter(|_| !pairs.is_empty()) {
            request.headers_mut().insert(header::COOKIE, value);
        }
        request
    }

    fn store_cookies(&self, response: &WebResponse) {
        for value in response.head.headers.get_all(header::SET_COOKIE) {
            if let Ok(value) = value.to_str() {
                self.store_cookie(value, &response.url);
            }
        }
    }

    /// Applies the `Set-Cookie` header `value` from `url`. A full jar accepts only updates and deletions.
    fn store_cookie(&self, value: &str, url: &Url) {
        let Some(cookie) = parse_cookie(value, url) else { return };
        let mut store = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let domain = String::from(&cookie.domain);
        if cookie.is_expired() {
            store.remove(&domain, &cookie.path, cookie.name());
        } else if store.contains_any(&domain, &cookie.path, cookie.name())
            || store.iter_any().count() < MAX_COOKIES
        {
            _ = store.insert(cookie, url);
        }
    }
}

/// Parses the `Set-Cookie` header `value`. As in RFC 6265, a `Domain` that is a public suffix is rejected, unless it is
/// the host of `url`, which makes the cookie host-only.
fn parse_cookie(value: &str, url: &Url) -> Option<Cookie<'static>> {
    if value.len() > MAX_COOKIE_BYTES {
        return None;
    }
    let mut cookie = Cookie::parse(value, url).ok()?.into_owned();
    if matches!(&cookie.domain, CookieDomain::Suffix(domain) if psl::domain_str(domain).is_none()) {
        cookie.domain = CookieDomain::host_only(url).ok().filter(|_| cookie.domain.host_is_identical(url))?;
    }
    Some(cookie)
}

/// Fetches the untrusted `url`, and checks each redirect against the scope and the network policy.
pub(crate) async fn fetch_url(
    backends: &Backends,
    cookies: &CookieJar,
    mut url: Url,
) -> Result<WebResponse, JobError> {
    for _ in 0..=MAX_REDIRECTS {
        backends.require_in_scope(url.as_str())?;
        let request = cookies.build_request(&url);
        let response = fetch_without_redirects(backends, url, request).await?;
        cookies.store_cookies(&response);
        let location = response
            .get_header("location")
            .filter(|_| porthole_wire::is_redirect_status(response.get_status()));
        match location.map(|location| response.url.join(location)) {
            Some(next) => url = next.map_err(|_| JobError::RefusedScheme)?,
            None => return Ok(response),
        }
    }
    Err(JobError::RedirectLoop)
}

/// Sends a GET or POST, through the account's node if it has one.
pub(crate) async fn fetch_without_redirects(
    backends: &Backends,
    url: Url,
    request: Request<String>,
) -> Result<WebResponse, JobError> {
    let is_valid_url =
        matches!(url.scheme(), "http" | "https") && url.as_str().len() <= limits::MAX_URL_BYTES;
    let target = Authority::from_url(&url).filter(|_| is_valid_url).ok_or(JobError::RefusedScheme)?;
    if let Some(node) = &backends.account_node {
        let web_url = to_request_url(&url).parse::<WebUrl>().or(Err(JobError::RefusedScheme))?;
        let headers = request
            .headers()
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        let fetch = FetchRequest {
            url: web_url,
            headers: headers.collect(),
            body: (request.method() == http::Method::POST).then(|| request.into_body()),
        };
        return WebResponse::receive_with_timeout(
            backends,
            url,
            node.as_ref().map_err(Clone::clone)?.fetch(fetch),
        )
        .await;
    }
    let address_filter =
        backends.network_policy.check_host(&target).map_err(|reason| JobError::Refused { target, reason })?;
    send_request(backends, url, request.map(Into::into), address_filter).await
}

/// Serializes `url` without credentials or fragment.
fn to_request_url(url: &Url) -> String {
    url.origin().ascii_serialization() + &url[url::Position::BeforePath..url::Position::AfterQuery]
}

/// Sends one request to `url` from the gateway, and follows no redirect.
pub(crate) async fn send_request(
    backends: &Backends,
    url: Url,
    mut request: Request<Bytes>,
    address_filter: AddressFilter,
) -> Result<WebResponse, JobError> {
    let target = Authority::from_url(&url).ok_or(JobError::RefusedScheme)?;
    *request.uri_mut() =
        to_request_url(&url).parse().map_err(|_| JobError::Network("its URL is malformed".to_owned()))?;
    request.headers_mut().entry(header::USER_AGENT).or_insert_with(|| backends.user_agent.clone());
    let response_future =
        backends.http.send(request, address_filter).map_err(|error| error.into_job_error(target));
    WebResponse::receive_with_timeout(backends, url, response_future).await
}

impl WebResponse {
    async fn receive_with_timeout(
        backends: &Backends,
        url: Url,
        response_future: impl Future<Output = Result<http::Response<ByteStream>, JobError>>,
    ) -> Result<Self, JobError> {
        let result = backends.clock.timeout(HTTP_READ_TIMEOUT, response_future).await;
        let (head, body) = result.ok_or(JobError::NoAnswer(HTTP_READ_TIMEOUT_MS))??.into_parts();
        Ok(Self { url, head, body, clock: Arc::clone(&backends.clock) })
    }

    pub(crate) fn into_response(self) -> http::Response<ByteStream> {
        http::Response::from_parts(self.head, self.body)
    }

    pub(crate) fn get_status(&self) -> u16 {
        self.head.status.as_u16()
    }

    pub(crate) fn get_header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.head.headers.get(name)?.as_bytes()).ok()
    }

    pub(crate) fn is_challenge(&self) -> bool {
        has_challenge_header(|name| self.get_header(name))
    }

    /// Returns an error for a bot challenge or a non-2xx status.
    pub(crate) fn error_for_status(self) -> Result<Self, JobError> {
        match self.get_status() {
            status if self.is_challenge() => Err(JobError::Challenge(status)),
            200..=299 => Ok(self),
            status => Err(JobError::Status(status)),
        }
    }

    /// Returns the `Content-Type` in lower case and without parameters, which is empty if there is none.
    pub(crate) fn get_media_type(&self) -> String {
        let content_type = self.get_header("content-type").unwrap_or_default();
        content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
    }

    pub(crate) fn get_charset(&self) -> Option<&'static Encoding> {
        let media_type = self.get_header("content-type")?.parse::<Mime>().ok()?;
        porthole_wire::get_declared_encoding(&media_type)
    }

    /// Reads the next body chunk, or `None` at the end.
    pub(crate) async fn read_chunk(&mut self) -> Result<Option<Bytes>, HttpError> {
        self.clock
            .timeout(HTTP_READ_TIMEOUT, self.body.next())
            .await
            .ok_or(HttpError::ConnectionFailed)?
            .transpose()
    }

    /// Reads about `max_bytes` of the body as text, and returns whether the body was complete.
    pub(crate) async fn read_text(&mut self, max_bytes: usize, is_markup: bool) -> (String, bool) {
        let mut bytes = Vec::new();
        let is_complete = loop {
            match self.read_chunk().await {
                Ok(Some(chunk)) if bytes.len() < max_bytes => bytes.extend_from_slice(&chunk),
                last => break matches!(last, Ok(None)),
            }
        };
        (detect_encoding(&bytes, self.get_charset(), is_markup).decode(&bytes).0.into_owned(), is_complete)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_cookie_header(jar: &CookieJar, url: &Url) -> String {
        let request = jar.build_request(url);
        request.headers().get(header::COOKIE).map_or("", |value| value.to_str().unwrap()).to_owned()
    }

    #[test]
    fn cookie_domain_cannot_be_a_public_suffix() {
        for (source_host, domain, target_host, expected_header) in [
            ("a.github.io", "github.io", "b.github.io", ""),
            ("a.github.io", ".GitHub.IO", "b.github.io", ""),
            ("a.co.uk", "co.uk", "b.co.uk", ""),
            ("a.example", "example", "b.example", ""),
            ("github.io", "github.io", "b.github.io", ""),
            ("localhost", "localhost", "localhost", "id=1"),
            ("www.example.co.uk", "example.co.uk", "docs.example.co.uk", "id=1"),
        ] {
            let jar = CookieJar::default();
            let [source_url, target_url] =
                [source_host, target_host].map(|host| Url::parse(&format!("https://{host}/")).unwrap());
            jar.store_cookie(&format!("id=1; Domain={domain}"), &source_url);
            assert_eq!(get_cookie_header(&jar, &target_url), expected_header, "{source_host} {domain}");
        }
    }

    #[test]
    fn full_jar_accepts_updates_and_deletions() {
        let (jar, url) = (CookieJar::default(), Url::parse("https://a.example/").unwrap());
        for index in 0..MAX_COOKIES {
            jar.store_cookie(&format!("c{index}=old"), &url);
        }
        for value in ["rejected=1", "c0=new", "c1=; Max-Age=0", "added=1"] {
            jar.store_cookie(value, &url);
        }
        let header = get_cookie_header(&jar, &url);
        let mut changed_pairs: Vec<_> = header.split("; ").filter(|pair| !pair.ends_with("=old")).collect();
        changed_pairs.sort_unstable();
        assert_eq!(changed_pairs, ["added=1", "c0=new"]);
        assert!(!header.contains("c1="));
    }
}
