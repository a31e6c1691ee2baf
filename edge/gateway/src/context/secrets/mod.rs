//! The site secrets available to an account: its stored secrets, which are sealed at rest, and for the owner those in
//! the server's settings.

#[cfg(test)]
mod format_tests;

use porthole_recipe::{SiteName, SiteSession};
use porthole_wire::SiteSecret;

use super::caller::Caller;
use crate::{
    auth::random,
    store::{
        AccountId, MINUTE_MS, SaveOutcome, StoreError,
        browsing::{
            AddLoginRequest, FindSiteSession, ListSecrets, ResealSecret, SaveSecrets, SaveSiteSession,
            SealedSecret,
        },
    },
};

const SIGN_IN_LINK_TTL_MS: i64 = 15 * MINUTE_MS;
pub(crate) const SIGN_IN_LINK_PATH: &str = "/dashboard/secrets/request";

/// Not a valid secret name, so it cannot collide with one.
const SESSION_SECRET_NAME: &str = "(session)";
const MAX_SESSION_BYTES: usize = 64 << 10;

#[derive(Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SignIn {
    /// It works once, and only for someone who is signed in to this account.
    url: Option<String>,
    request_id: Option<String>,
    origin: String,
    pub(crate) message: String,
}

/// Binds a sealed secret to `account`, `origin` and `name`.
fn build_secret_context(account: &AccountId, origin: &str, name: &str) -> String {
    format!("secret {account} {origin} {name}")
}

/// Binds a sealed session to the `site_secrets` that it was created with.
fn build_session_context(account: &AccountId, origin: &str, site_secrets: &[SiteSecret]) -> String {
    build_secret_context(
        account,
        origin,
        &format!(
            "{SESSION_SECRET_NAME} {}",
            random::hash_secret(&serde_json::json!(site_secrets).to_string())
        ),
    )
}

/// A caller's site secrets and saved site sessions.
pub(crate) struct SecretStore<'a> {
    caller: &'a Caller,
}

impl<'a> SecretStore<'a> {
    pub(crate) fn new(caller: &'a Caller) -> Self {
        Self { caller }
    }

    /// Saves only if the account is below its secret limit and `link_token`, if given, is unused.
    pub(crate) async fn save_secrets(
        &self,
        site_secrets: Vec<SiteSecret>,
        link_token: Option<&str>,
        allow_replace: bool,
    ) -> Result<SaveOutcome, StoreError> {
        let seal = |SiteSecret { name, value, origin }| SealedSecret {
            value: self
                .caller
                .state
                .settings
                .keyring
                .seal(&build_secret_context(&self.caller.account, &origin, &name), &value),
            origin,
            name,
        };
        self.caller
            .run_command(SaveSecrets {
                secrets: site_secrets.into_iter().map(seal).collect(),
                login_request_hash: link_token.map(random::hash_secret),
                allow_replace,
            })
            .await
    }

    /// Returns the secrets for `origin`, or else for its likely redirect target: the https origin, with or without
    /// `www.`.
    pub(crate) async fn find_secrets(
        &self,
        origin: &str,
        item: Option<&str>,
    ) -> Result<Vec<SiteSecret>, StoreError> {
        let stored_secrets = self.caller.run_command(ListSecrets {}).await?;
        let parse_site = |origin: &str| origin.parse::<SiteName>().ok();
        let known_origins = self
            .caller
            .state
            .gateway
            .browse
            .secrets
            .iter()
            .filter(|_| self.caller.account.is_owner())
            .map(|(_, secret)| &*secret.origin)
            .chain(stored_secrets.iter().map(|secret| &*secret.origin));
        let matching_origins = known_origins.filter(|candidate| {
            *candidate == origin
                || candidate.starts_with("https:") && parse_site(candidate) == parse_site(origin)
        });
        let Some(origin) = matching_origins.max_by_key(|candidate| *candidate == origin).map(str::to_owned)
        else {
            return Ok(Vec::new());
        };
        self.unseal_secrets(&origin, item, stored_secrets).await
    }

    /// The server's secrets come first, so they take precedence over stored secrets of the same name.
    async fn unseal_secrets(
        &self,
        origin: &str,
        item: Option<&str>,
        stored_secrets: Vec<SealedSecret>,
    ) -> Result<Vec<SiteSecret>, StoreError> {
        let is_available = |required_item: Option<&str>| {
            self.caller.account.is_owner()
                && required_item.is_none_or(|required_item| {
                    item.is_some_and(|item| required_item.eq_ignore_ascii_case(item))
                })
        };
        let server_secrets =
            self.caller.state.gateway.browse.secrets.iter().filter(|(required_item, secret)| {
                is_available(required_item.as_deref()) && secret.origin == origin
            });
        let (mut site_secrets, keyring): (Vec<_>, _) =
            (server_secrets.map(|(_, secret)| secret.clone()).collect(), &self.caller.state.settings.keyring);
        for SealedSecret { origin, name, value: old } in
            stored_secrets.into_iter().filter(|secret| secret.origin == origin)
        {
            let context = build_secret_context(&self.caller.account, &origin, &name);
            let Some(value) = keyring.unseal(&context, &old) else { continue };
            if !keyring.is_sealed_by_current_key(&old) {
                self.caller
                    .run_command(ResealSecret {
                        old_ciphertext: old,
                        new_ciphertext: keyring.seal(&context, &value),
                    })
                    .await?;
            }
            site_secrets.push(SiteSecret { name, value, origin });
        }
        Ok(site_secrets)
    }

    /// Returns instructions for the user to provide credentials for `origin` without exposing them to a model.
    pub(crate) async fn request_sign_in(&self, origin: &str) -> Result<SignIn, StoreError> {
        let Some(server_origin) = &self.caller.origin else {
            let message =
                format!("Restart the server with --secret NAME=ENV_VAR@{origin}, or with --bitwarden.");
            return Ok(SignIn { url: None, request_id: None, origin: origin.to_owned(), message });
        };
        let link_token = random::generate_token();
        let (hash, url) = (
            random::hash_secret(&link_token),
            format!("{server_origin}{SIGN_IN_LINK_PATH}?link={link_token}"),
        );
        self.caller
            .run_command(AddLoginRequest {
                hash: hash.clone(),
                origin: origin.to_owned(),
                expires_at: self.caller.state.now_ms() + SIGN_IN_LINK_TTL_MS,
            })
            .await?;
        Ok(SignIn {
            message: format!(
                "Ask the user to enter the sign-in at {url} within 15 minutes, and then begin again on a page of {origin}."
            ),
            url: Some(url),
            request_id: Some(hash[..12].to_owned()),
            origin: origin.to_owned(),
        })
    }

    /// Loads the account's saved cookies and storage for `origin`.
    pub(crate) async fn load_site_session(
        &self,
        origin: &str,
        site_secrets: &[SiteSecret],
    ) -> Result<Option<SiteSession>, StoreError> {
        let sealed = self.caller.run_command(FindSiteSession { origin: origin.to_owned() }).await?;
        let context = build_session_context(&self.caller.account, origin, site_secrets);
        let json = sealed.and_then(|sealed| self.caller.state.settings.keyring.unseal(&context, &sealed));
        json.map(|json| crate::store::parse_document("site session", &json)).transpose()
    }

    pub(crate) async fn save_site_session(
        &self,
        origin: &str,
        site_secrets: &[SiteSecret],
        session: &SiteSession,
    ) -> Result<(), StoreError> {
        let json = serde_json::json!(session).to_string();
        if json.len() > MAX_SESSION_BYTES {
            return Ok(());
        }
        let sealed = self
            .caller
            .state
            .settings
            .keyring
            .seal(&build_session_context(&self.caller.account, origin, site_secrets), &json);
        self.caller.run_command(SaveSiteSession { origin: origin.to_owned(), sealed_session: sealed }).await
    }
}
