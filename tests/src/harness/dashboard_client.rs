//! An HTTP client for the dashboard that stores its session cookie.

use reqwest::{RequestBuilder, header::HeaderMap};
use url::Url;

use crate::harness::mcp_client::create_http_client;

pub const PASSWORD: &str = "correct horse battery";

pub type FormFields<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone)]
pub struct DashboardClient {
    pub origin: String,
    pub cookie: String,
}

pub struct HtmlResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub html: String,
}

impl HtmlResponse {
    pub async fn from_request(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            html: response.text().await.unwrap().replace("<wbr>", ""),
        }
    }

    #[track_caller]
    pub fn assert_contains(&self, status: u16, text: &str) -> &Self {
        assert!(
            self.status == status && self.html.contains(text),
            "expected {status} with {text:?}, got {}:\n{}",
            self.status,
            self.html
        );
        self
    }

    /// Asserts that the status is 303, and returns the `location` header.
    #[track_caller]
    pub fn get_redirect_location(&self) -> &str {
        self.assert_contains(303, "").headers["location"].to_str().unwrap()
    }

    /// Returns the text between the first `start` and the next `end`.
    #[track_caller]
    pub fn extract_between(&self, start: &str, end: &str) -> &str {
        self.assert_contains(200, start).html.split_once(start).unwrap().1.split_once(end).unwrap().0
    }

    /// Returns the one-time secret in the page's `<pre>` element.
    #[track_caller]
    pub fn extract_secret(&self) -> String {
        self.extract_between("<pre>", "</pre>").to_owned()
    }

    /// Returns the value of the first hidden field called `name` after `marker`.
    #[track_caller]
    pub fn extract_hidden_field(&self, marker: &str, name: &str) -> String {
        let rest = self.assert_contains(200, marker).html.split_once(marker).unwrap().1;
        rest.split_once(&format!("name=\"{name}\" value=\"")).unwrap().1.split('"').next().unwrap().to_owned()
    }
}

impl DashboardClient {
    pub fn new_anonymous(origin: &str) -> Self {
        Self { origin: origin.to_owned(), cookie: String::new() }
    }

    /// Sets a password through a claim, invitation or password-reset `link`, and returns the signed-in client.
    pub async fn from_join_link(link: &str, email: &str) -> Self {
        let (origin, token) = link.split_once("/join?pass=").unwrap();
        let mut client = Self::new_anonymous(origin);
        client
            .post_and_store_cookie("/join", &[("pass", token), ("email", email), ("password", PASSWORD)])
            .await
            .get_redirect_location();
        client
    }

    /// Posts `form`, and stores the cookie that the response sets.
    pub async fn post_and_store_cookie(&mut self, path: &str, form: FormFields<'_>) -> HtmlResponse {
        let page = self.post(path, form).await;
        if let Some(cookie) = page.headers.get("set-cookie") {
            cookie.to_str().unwrap().split(';').next().unwrap().clone_into(&mut self.cookie);
        }
        page
    }

    pub async fn sign_in(&mut self, email: &str, password: &str) -> HtmlResponse {
        self.post_and_store_cookie("/sign-in", &[("email", email), ("password", password)]).await
    }

    pub fn build_request(&self, method: reqwest::Method, path: &str) -> RequestBuilder {
        create_http_client()
            .request(method, Url::parse(&self.origin).unwrap().join(path).unwrap())
            .header("cookie", &self.cookie)
    }

    pub async fn get(&self, path: &str) -> HtmlResponse {
        HtmlResponse::from_request(self.build_request(reqwest::Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, form: FormFields<'_>) -> HtmlResponse {
        HtmlResponse::from_request(
            self.build_request(reqwest::Method::POST, path)
                .header("sec-fetch-site", "same-origin")
                .form(form),
        )
        .await
    }

    pub async fn create_invitation(&self) -> String {
        self.post("/dashboard/people/invite", &[("note", "A friend")]).await.extract_secret()
    }

    pub async fn invite_user(&self, email: &str) -> Self {
        Self::from_join_link(&self.create_invitation().await, email).await
    }

    pub async fn create_api_key(&self) -> String {
        self.post("/dashboard/keys", &[("name", "Laptop")]).await.extract_secret()
    }

    pub async fn create_api_key_with_act_scope(&self) -> String {
        self.post("/dashboard/keys", &[("name", "Agent"), ("scope", "act")]).await.extract_secret()
    }

    pub fn get_account_id(&self) -> &str {
        self.cookie.split_once('=').unwrap().1.split('_').next().unwrap()
    }

    /// Submits a username and password to the sign-in link in `sign_in_request`, which is a run or a job.
    pub async fn submit_credentials(
        &self,
        sign_in_request: &serde_json::Value,
        [username, password]: [&str; 2],
    ) -> HtmlResponse {
        let link = sign_in_request["signIn"]["url"]
            .as_str()
            .unwrap_or_else(|| panic!("no link in {sign_in_request}"))
            .split_once("?link=")
            .unwrap()
            .1;
        self.post(
            "/dashboard/secrets/request",
            &[("link", link), ("username", username), ("password", password)],
        )
        .await
    }

    /// Returns a REST client with a new API key that has the `act` scope.
    pub async fn create_rest_client(&self) -> crate::harness::rest_client::RestClient {
        crate::harness::rest_client::RestClient {
            origin: self.origin.clone(),
            token: self.create_api_key_with_act_scope().await,
        }
    }
}
