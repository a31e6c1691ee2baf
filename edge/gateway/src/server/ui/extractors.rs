//! Extractors for anonymous, signed-in and owner requests.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    response::{IntoResponse, Response},
};
use http::{Method, StatusCode, request::Parts};

use super::{layout::PageError, redirect::redirect_to};
use crate::{
    auth::{Permission, Principal},
    context::{
        caller::Caller,
        state::{AppState, Origin},
    },
    host::BackgroundSpawner,
    server::{extract, session_cookie},
    store::AccountId,
};

/// Extractor for any page request. `account` is `None` without a session.
pub(super) struct PageContext {
    pub(super) state: Arc<AppState>,
    pub(super) origin: Origin,
    pub(super) account: Option<AccountId>,
}

/// Extractor that requires a session, and otherwise redirects to the sign-in page.
pub(super) struct SignedInContext {
    pub(super) state: Arc<AppState>,
    pub(super) origin: Origin,
    pub(super) account: AccountId,
    pub(super) spawner: BackgroundSpawner,
}

pub(super) struct OwnerContext(pub(super) SignedInContext);

impl SignedInContext {
    /// `account` is the signed-in account, or one that the owner manages.
    pub(super) fn create_caller(&self, account: &AccountId) -> Caller {
        let principal = Principal { account: account.clone(), scope: Permission::Act };
        Caller::new(&self.state, principal, self.spawner.clone(), Some(self.origin.clone()))
    }
}

impl FromRequestParts<Arc<AppState>> for PageContext {
    type Rejection = PageError;

    async fn from_request_parts(request: &mut Parts, state: &Arc<AppState>) -> Result<Self, PageError> {
        let origin = request.extensions.get::<Origin>().cloned().ok_or_else(PageError::not_found)?;
        let account = session_cookie::get_session_account(state, &origin, &request.headers).await?;
        Ok(Self { state: Arc::clone(state), origin, account })
    }
}

impl FromRequestParts<Arc<AppState>> for SignedInContext {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, state: &Arc<AppState>) -> Result<Self, Response> {
        let PageContext { state, origin, account } =
            PageContext::from_request_parts(request, state).await.map_err(IntoResponse::into_response)?;
        let next = request
            .uri
            .path_and_query()
            .filter(|_| request.method == Method::GET)
            .map_or("", |path_and_query| path_and_query.as_str());
        let account = account
            .ok_or_else(|| redirect_to(&format!("/sign-in?{}", extract::encode_form([("next", next)]))))?;
        let spawner =
            request.extensions.get().cloned().ok_or_else(|| PageError::not_found().into_response())?;
        Ok(Self { state, origin, account, spawner })
    }
}

impl FromRequestParts<Arc<AppState>> for OwnerContext {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, state: &Arc<AppState>) -> Result<Self, Response> {
        let context = SignedInContext::from_request_parts(request, state).await?;
        let create_forbidden_response = || {
            PageError::new(StatusCode::FORBIDDEN, "Only the owner of this server can manage its accounts.")
                .into_response()
        };
        if context.account.is_owner() { Ok(Self(context)) } else { Err(create_forbidden_response()) }
    }
}
