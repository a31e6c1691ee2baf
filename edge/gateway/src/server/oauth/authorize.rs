//! Validates an authorization request, and builds its redirect URL.

use url::Url;

use super::{
    clients,
    discovery::{get_resource_permission, has_endpoint_resource, is_limited_to_read},
    response::OAuthError,
};
use crate::{
    auth::{Permission, random},
    context::state::{AppState, Origin},
    server::extract::FormFields,
    store::{
        AccountId, StoreError,
        account::grants::AddGrant,
        directory::oauth_clients::{MarkClientUsed, StoredOAuthClient},
    },
};

const MAX_STATE_BYTES: usize = 4_096;

/// A request whose `redirect` is registered for `client`. Responses go only to that URL.
pub(crate) struct AuthorizationRequest {
    pub(crate) client: StoredOAuthClient,
    pub(crate) redirect: Url,
    /// The raw value, which the client must repeat at the token endpoint.
    redirect_uri: String,
    state: Option<String>,
    origin: Origin,
}

/// The requested scope and PKCE challenge.
pub(crate) struct AuthorizationParams {
    pub(crate) scope: Permission,
    /// If false, the client may be using the read-only connector, regardless of `scope`.
    pub(crate) is_endpoint_known: bool,
    challenge: String,
}

/// The redirect URL that reports an OAuth error to the client.
pub(crate) struct ErrorRedirect(pub(crate) String);

impl AuthorizationRequest {
    /// The inner error is shown to the user, because there is no validated redirect URI to send it to.
    pub(crate) async fn from_fields(
        app_state: &AppState,
        origin: Origin,
        fields: &FormFields,
    ) -> Result<Result<Self, &'static str>, StoreError> {
        let Some(client) =
            clients::find_client(app_state, fields.get("client_id").unwrap_or_default()).await?
        else {
            return Ok(Err(
                "This server does not know the app that sent you here. Remove the connector from the app, and add it again.",
            ));
        };
        let redirect = client
            .resolve_redirect_uri(fields.get("redirect_uri"))
            .and_then(|uri| Some((Url::parse(uri).ok()?, uri.to_owned())));
        let Some((redirect, redirect_uri)) = redirect else {
            return Ok(Err(
                "The app asked for its answer at an address that it has not registered, so nothing was sent.",
            ));
        };
        let state = fields.get("state").filter(|state| state.len() <= MAX_STATE_BYTES).map(str::to_owned);
        Ok(Ok(Self { client, redirect, redirect_uri, state, origin }))
    }

    /// Returns the host of the client's metadata document, if it has one.
    pub(crate) fn get_publisher_host(&self) -> Option<String> {
        Some(clients::parse_document_url(&self.client.id)?.host_str()?.to_owned())
    }

    pub(crate) fn parse_params(&self, fields: &FormFields) -> Result<AuthorizationParams, ErrorRedirect> {
        let check = || {
            let is_repeated = |name| fields.get_all(name).count() > 1;
            if ["client_id", "redirect_uri", "state", "scope", "code_challenge"].into_iter().any(is_repeated)
                || fields.get("state") != self.state.as_deref()
            {
                return Err(OAuthError("invalid_request", "A parameter is repeated, or state is too long."));
            }
            if fields.get("response_type") != Some("code") {
                return Err(OAuthError("unsupported_response_type", "response_type must be code."));
            }
            let challenge = fields.get("code_challenge").filter(|challenge| {
                challenge.len() == 43 && fields.get("code_challenge_method") == Some("S256")
            });
            let challenge =
                challenge.ok_or(OAuthError("invalid_request", "PKCE with the method S256 is required."))?;
            let default_scope = get_resource_permission(&self.origin, fields)?;
            // A client may request every advertised scope even though its endpoint is read-only.
            let is_read_only = is_limited_to_read(&self.origin, fields)?;
            let scope = fields
                .get("scope")
                .filter(|_| !is_read_only)
                .and_then(Permission::parse)
                .unwrap_or(default_scope);
            Ok(AuthorizationParams {
                scope,
                is_endpoint_known: has_endpoint_resource(fields),
                challenge: challenge.to_owned(),
            })
        };
        check().map_err(|OAuthError(error, description)| {
            ErrorRedirect(self.build_redirect_url(&[("error", error), ("error_description", description)]))
        })
    }

    pub(crate) fn deny(&self) -> String {
        self.build_redirect_url(&[("error", "access_denied")])
    }

    pub(crate) async fn approve(
        &self,
        app_state: &AppState,
        account: &AccountId,
        params: AuthorizationParams,
    ) -> Result<String, StoreError> {
        let code = random::generate_account_token(account);
        let grant = AddGrant {
            id: random::generate_id(),
            client_id: self.client.id.clone(),
            client_name: self.client.name.clone(),
            redirect_uri: self.redirect_uri.clone(),
            scope: params.scope.to_string(),
            challenge: params.challenge,
            code_hash: random::hash_secret(&code),
        };
        futures::try_join!(
            app_state.stores.run_on_account(account, grant),
            app_state.stores.run_on_directory(MarkClientUsed { id: self.client.id.clone() })
        )?;
        Ok(self.build_redirect_url(&[("code", &code)]))
    }

    fn build_redirect_url(&self, pairs: &[(&str, &str)]) -> String {
        let mut url = self.redirect.clone();
        let state = self.state.as_deref().map(|state| ("state", state));
        url.query_pairs_mut()
            .extend_pairs(pairs)
            .extend_pairs(state)
            .append_pair("iss", self.origin.as_str());
        url.into()
    }
}
