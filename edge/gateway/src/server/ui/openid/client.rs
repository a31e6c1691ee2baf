//! The client of the operator's OpenID Connect provider: the authorization code flow with PKCE and a nonce.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{Request, header};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, jwk::Jwk};
use porthole_wire::AddressFilter;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Url, form_urlencoded::byte_serialize};

use crate::{
    auth::{random, verify_jwt},
    context::{backends::Backends, fetch, settings::server::OpenIdProvider},
    server::extract,
};

/// The values that the callback of one authorization request is verified against.
#[derive(Serialize, Deserialize)]
pub(crate) struct SignInAttempt {
    pub(crate) state: String,
    nonce: String,
    verifier: String,
}

pub(crate) struct Identity {
    /// Prefixed with the issuer, so that a subject of another provider cannot match an existing account.
    pub(crate) subject: String,
    pub(crate) email: String,
}

/// Each error message is the predicate of a sentence that starts with "The sign-in provider".
pub(crate) struct OpenIdClient<'a> {
    backends: &'a Backends,
    provider: &'a OpenIdProvider,
    callback_url: String,
    metadata: Value,
}

async fn fetch_json(
    backends: &Backends,
    url: &Value,
    request: http::request::Builder,
    body: Bytes,
) -> Option<Value> {
    let request = request.header(header::ACCEPT, "application/json").body(body).ok()?;
    let mut response =
        fetch::send_request(backends, url.as_str()?.parse().ok()?, request, AddressFilter::AnyAddress)
            .await
            .ok()?
            .error_for_status()
            .ok()?;
    serde_json::from_str(&response.read_text(1 << 20, false).await.0).ok()
}

impl<'a> OpenIdClient<'a> {
    pub(crate) async fn discover(
        backends: &'a Backends,
        provider: &'a OpenIdProvider,
        callback_url: String,
    ) -> Result<Self, &'static str> {
        let issuer = provider.issuer.as_str().trim_end_matches('/');
        let discovery_url = format!("{issuer}/.well-known/openid-configuration").into();
        let metadata = fetch_json(backends, &discovery_url, Request::builder(), Bytes::new()).await;
        let metadata = metadata.ok_or("could not be reached. The operator can check PORTHOLE_OIDC_ISSUER")?;
        if metadata["issuer"].as_str().map(|declared_issuer| declared_issuer.trim_end_matches('/'))
            != Some(issuer)
        {
            return Err(
                "reports a different issuer. The operator must set PORTHOLE_OIDC_ISSUER to its issuer",
            );
        }
        Ok(Self { backends, provider, callback_url, metadata })
    }

    /// Returns the authorization URL to redirect the user to, and the `SignInAttempt` to verify the callback with.
    pub(crate) fn begin_sign_in(&self) -> Result<(Url, SignInAttempt), &'static str> {
        let attempt = SignInAttempt {
            state: random::generate_token(),
            nonce: random::generate_token(),
            verifier: random::generate_token(),
        };
        let mut url: Url = self.metadata["authorization_endpoint"]
            .as_str()
            .and_then(|url| url.parse().ok())
            .ok_or("has no sign-in page")?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("scope", "openid email"),
            ("client_id", &self.provider.client_id),
            ("redirect_uri", &self.callback_url),
            ("state", &attempt.state),
            ("nonce", &attempt.nonce),
            ("code_challenge", &random::hash_secret(&attempt.verifier)),
            ("code_challenge_method", "S256"),
        ]);
        Ok((url, attempt))
    }

    pub(crate) async fn finish_sign_in(
        &self,
        attempt: &SignInAttempt,
        code: &str,
    ) -> Result<Identity, &'static str> {
        let tokens = self
            .redeem_code(attempt, code)
            .await
            .ok_or("refused the sign-in. The operator can check PORTHOLE_OIDC_CLIENT_SECRET")?;
        let claims = self
            .verify_id_token(tokens["id_token"].as_str().unwrap_or_default(), attempt)
            .await
            .ok_or("gave an ID token that is not valid")?;
        let subject = claims["sub"]
            .as_str()
            .filter(|subject| (1..=255).contains(&subject.len()))
            .ok_or("returned an ID token without a valid sub claim")?;
        let mut email = claims["email"].clone();
        // Many providers omit `email` from the ID token.
        if email.is_null() {
            let request = Request::builder().header(
                header::AUTHORIZATION,
                format!("Bearer {}", tokens["access_token"].as_str().unwrap_or_default()),
            );
            let profile =
                fetch_json(self.backends, &self.metadata["userinfo_endpoint"], request, Bytes::new()).await;
            email = profile.filter(|profile| profile["sub"] == subject).unwrap_or_default()["email"].clone();
        }
        let issuer = self.provider.issuer.as_str().trim_end_matches('/');
        Ok(Identity {
            subject: format!("{issuer} {subject}"),
            email: email.as_str().unwrap_or_default().to_owned(),
        })
    }

    async fn redeem_code(&self, attempt: &SignInAttempt, code: &str) -> Option<Value> {
        let OpenIdProvider { client_id, client_secret, .. } = self.provider;
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.callback_url),
            ("code_verifier", &attempt.verifier),
        ];
        let mut request =
            Request::post("/").header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let methods = self.metadata["token_endpoint_auth_methods_supported"].as_array();
        match client_secret.as_ref().map(porthole_wire::Secret::expose) {
            Some(secret) if methods.is_none_or(|methods| methods.contains(&"client_secret_basic".into())) => {
                let pair = [client_id, secret]
                    .map(|part| byte_serialize(part.as_bytes()).collect::<String>())
                    .join(":");
                request =
                    request.header(header::AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(pair)));
            }
            secret => form.extend(
                secret
                    .map(|secret| ("client_secret", secret))
                    .into_iter()
                    .chain([("client_id", &**client_id)]),
            ),
        }
        fetch_json(
            self.backends,
            &self.metadata["token_endpoint"],
            request,
            extract::encode_form(form).into(),
        )
        .await
    }

    async fn verify_id_token(&self, token: &str, attempt: &SignInAttempt) -> Option<Value> {
        let header = jsonwebtoken::decode_header(token).ok()?;
        let jwks =
            fetch_json(self.backends, &self.metadata["jwks_uri"], Request::builder(), Bytes::new()).await?;
        let candidates = jwks["keys"]
            .as_array()?
            .iter()
            .filter(|key| header.kid.as_deref().is_none_or(|id| key["kid"] == id));
        let keys =
            candidates.take(10).filter_map(|key| DecodingKey::from_jwk(&Jwk::deserialize(key).ok()?).ok());
        let now = self.backends.clock.now_ms();
        let (claims, _) = keys
            .filter(|key| key.family() != AlgorithmFamily::Hmac)
            .find_map(|key| verify_jwt::<Value>(token, &key, header.alg, now))?;
        let client_id = Value::from(&*self.provider.client_id);
        let is_valid_audience = claims["aud"] == client_id
            || (claims["aud"].as_array().is_some_and(|audiences| audiences.contains(&client_id))
                && claims.get("azp").is_none_or(|party| *party == client_id));
        (is_valid_audience && claims["iss"] == self.metadata["issuer"] && claims["nonce"] == *attempt.nonce)
            .then_some(claims)
    }
}
