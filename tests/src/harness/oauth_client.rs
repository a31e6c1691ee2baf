//! An OAuth client that can also send invalid requests.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded::Serializer};

use crate::harness::{
    dashboard_client::{DashboardClient, FormFields},
    mcp_client::create_http_client,
};

const PKCE_VERIFIER: &str = "a-verifier-of-more-than-forty-three-characters";

#[derive(Clone)]
pub struct OAuthClient {
    pub origin: String,
    pub client_id: String,
    pub redirect_uri: String,
}

/// Returns `defaults` with `overrides` applied. An empty value removes the field.
fn apply_overrides<'a>(defaults: FormFields<'a>, overrides: FormFields<'a>) -> Vec<(&'a str, &'a str)> {
    let retained_fields =
        defaults.iter().filter(|(name, _)| overrides.iter().all(|(other_name, _)| other_name != name));
    retained_fields.chain(overrides).filter(|(_, value)| !value.is_empty()).copied().collect()
}

pub fn get_query_parameter(url: &str, name: &str) -> String {
    Url::parse(url)
        .unwrap()
        .query_pairs()
        .find(|(key, _)| key == name)
        .map_or_default(|(_, value)| value.into())
}

pub async fn post_registration(origin: &str, metadata: &Value) -> (u16, Value) {
    let response =
        create_http_client().post(format!("{origin}/oauth/register")).json(metadata).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

/// Returns the HTTP status of a `tools/list` request to the connector with `credential` as the bearer token.
pub async fn get_connector_status(origin: &str, credential: &str) -> u16 {
    let request_body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    create_http_client()
        .post(format!("{origin}/mcp/connector"))
        .bearer_auth(credential)
        .json(&request_body)
        .send()
        .await
        .unwrap()
        .status()
        .as_u16()
}

pub fn get_string_field<'a>(tokens: &'a Value, name: &str) -> &'a str {
    tokens[name].as_str().unwrap_or_else(|| panic!("no {name} in {tokens}"))
}

impl OAuthClient {
    pub fn new(origin: &str, client_id: &str, redirect_uri: &str) -> Self {
        Self {
            origin: origin.to_owned(),
            client_id: client_id.to_owned(),
            redirect_uri: redirect_uri.to_owned(),
        }
    }

    pub async fn register(origin: &str) -> Self {
        let redirect_uri = "https://app.example/callback";
        let metadata = json!({ "client_name": "Test app", "redirect_uris": [redirect_uri], "token_endpoint_auth_method": "none" });
        Self::new(
            origin,
            get_string_field(&post_registration(origin, &metadata).await.1, "client_id"),
            redirect_uri,
        )
    }

    pub fn build_authorize_url(&self, overrides: FormFields<'_>) -> String {
        let (challenge, resource) = (
            BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(PKCE_VERIFIER)),
            format!("{}/mcp/connector", self.origin),
        );
        let defaults = [
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", &self.redirect_uri),
            ("state", "a state & more"),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            ("resource", &resource),
        ];
        format!(
            "{}/oauth/authorize?{}",
            self.origin,
            Serializer::new(String::new()).extend_pairs(apply_overrides(&defaults, overrides)).finish()
        )
    }

    pub async fn request_authorization_code(
        &self,
        user: &DashboardClient,
        overrides: FormFields<'_>,
    ) -> String {
        get_query_parameter(
            user.post(&self.build_authorize_url(overrides), &[("decision", "allow"), ("act", "yes")])
                .await
                .get_redirect_location(),
            "code",
        )
    }

    pub async fn post_form(&self, path: &str, defaults: FormFields<'_>, overrides: FormFields<'_>) -> Value {
        let defaults = [&[("client_id", &*self.client_id)], defaults].concat();
        let response = create_http_client()
            .post(format!("{}{path}", self.origin))
            .form(&apply_overrides(&defaults, overrides))
            .send()
            .await
            .unwrap();
        assert_eq!(response.headers()["cache-control"], "no-store");
        response.json().await.unwrap()
    }

    pub async fn redeem_code(&self, code: &str, overrides: FormFields<'_>) -> Value {
        let defaults = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.redirect_uri),
            ("code_verifier", PKCE_VERIFIER),
        ];
        self.post_form("/oauth/token", &defaults, overrides).await
    }

    pub async fn obtain_tokens(&self, user: &DashboardClient) -> Value {
        self.redeem_code(&self.request_authorization_code(user, &[]).await, &[]).await
    }

    pub async fn refresh_tokens(&self, tokens: &Value) -> Value {
        self.post_form(
            "/oauth/token",
            &[("grant_type", "refresh_token"), ("refresh_token", get_string_field(tokens, "refresh_token"))],
            &[],
        )
        .await
    }

    pub async fn get_connector_status(&self, tokens: &Value) -> u16 {
        get_connector_status(&self.origin, get_string_field(tokens, "access_token")).await
    }
}
