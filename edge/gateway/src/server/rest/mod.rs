//! The REST API. Each operation is declared once, and its route, validation and OpenAPI description derive from that.

mod browser_runs;
mod error;
mod openapi;
mod operation;
mod runtimes;
mod scopes;
mod site_runs;
mod site_tools;

use std::sync::{Arc, LazyLock};

use axum::{
    Extension, Router,
    extract::{RawPathParams, Request, State},
    response::Response,
    routing::{MethodFilter, any, get, on},
};
use http::{Method, StatusCode, header};
use porthole_wire::{parse_authorization, settings::trim_input};
use serde_json::Value;

use self::{
    error::{RestError, build_error_response},
    operation::{Operation, RestContext},
};
use super::{
    bearer::authenticate_bearer,
    extract::{FormFields, MAX_FORM_BYTES, read_body},
    response::build_json_response,
};
use crate::{
    auth::{Permission, Principal},
    context::{
        arguments,
        arguments::ArgumentError,
        caller::Caller,
        error::Error,
        paths::API_ROOT,
        state::{AppState, Origin},
    },
    host::BackgroundSpawner,
    store::AccountId,
};

static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    let site_operations =
        [site_tools::list_operations(), site_runs::list_operations(), scopes::list_operations()]
            .into_iter()
            .flatten();
    let site_operations =
        site_operations.map(|operation| Operation { uses_nested_errors: true, ..operation });
    runtimes::list_operations()
        .into_iter()
        .chain(browser_runs::list_operations())
        .chain(site_operations)
        .collect()
});

pub(crate) fn router() -> Router<Arc<AppState>> {
    let serve_openapi = async |Extension(origin): Extension<Origin>| {
        build_json_response(StatusCode::OK, openapi::build_api_document(&origin, &OPERATIONS).to_string())
    };
    let serve_not_found = async || {
        build_error_response(
            RestError::Rejected {
                status: StatusCode::NOT_FOUND,
                code: "not_found",
                message: format!("Nothing is at this path. {API_ROOT}/openapi.json lists them."),
            },
            false,
        )
    };
    let router = Router::new()
        .route(&format!("{API_ROOT}/openapi.json"), get(serve_openapi))
        .route(&format!("{API_ROOT}/{{*rest}}"), any(serve_not_found));
    OPERATIONS.iter().fold(router, |router, operation| {
        let method = MethodFilter::try_from(operation.method.clone())
            .expect("every operation uses a standard HTTP method");
        let handle = async move |State(state), extensions, path_params: RawPathParams, request| {
            let path_params: Vec<_> = path_params.iter().map(|(_, value)| value.to_owned()).collect();
            let is_nested = operation.uses_nested_errors
                || path_params
                    .first()
                    .is_some_and(|id| id.starts_with(crate::site_tools::runs::RUN_ID_PREFIX));
            let mut response = serve_operation(operation, state, extensions, path_params, request)
                .await
                .unwrap_or_else(|error| build_error_response(error, is_nested));
            response
                .headers_mut()
                .insert(header::CACHE_CONTROL, header::HeaderValue::from_static("no-store"));
            response
        };
        router.route(&format!("{API_ROOT}{}", operation.path), on(method, handle))
    })
}

async fn serve_operation(
    operation: &Operation,
    state: Arc<AppState>,
    (Extension(origin), Extension(spawner)): (Extension<Origin>, Extension<BackgroundSpawner>),
    path_params: Vec<String>,
    request: Request,
) -> Result<Response, RestError> {
    let (head, body) = request.into_parts();
    let principal = match head.headers.get(header::AUTHORIZATION) {
        None if operation.required_permission.is_none() => {
            Some(Principal { account: AccountId::anonymous(), scope: Permission::Read })
        }
        authorization => authenticate_bearer(
            &state,
            &origin,
            authorization
                .and_then(|value| parse_authorization("bearer", value.as_bytes()))
                .unwrap_or_default(),
        )
        .await
        .map_err(Error::from)?,
    };
    let build_error =
        |status, code, message: &str| RestError::Rejected { status, code, message: message.to_owned() };
    let principal = principal.ok_or_else(|| {
        build_error(
            StatusCode::UNAUTHORIZED,
            "unauthorized",
            "Send the header Authorization: Bearer <an API key or an access token>.",
        )
    })?;
    if operation.required_permission == Some(Permission::Act) && principal.scope != Permission::Act {
        return Err(build_error(
            StatusCode::FORBIDDEN,
            "insufficient_scope",
            "This credential may only read. This needs one that may also act.",
        ));
    }
    let input = if head.method == Method::POST {
        let body = read_body(&state, body, MAX_FORM_BYTES)
            .await
            .map_err(|(status, message)| build_error(status, "invalid_request", &message))?;
        match trim_input(&String::from_utf8_lossy(&body)) {
            "" => Ok(serde_json::json!({})),
            json => json
                .parse::<Value>()
                .ok()
                .filter(Value::is_object)
                .ok_or_else(|| ArgumentError::new("The body must be a JSON object.")),
        }
    } else {
        Ok(FormFields::parse(head.uri.query().unwrap_or_default().as_bytes()).0.into_iter().collect())
    };
    let input = input
        .and_then(|input| arguments::validate_arguments(&operation.input_schema, input))
        .map_err(Error::from)?;
    let idempotency_key = head
        .headers
        .get("idempotency-key")
        .map(|key| String::from_utf8_lossy(key.as_bytes()).trim().to_owned());
    let caller = Caller::new(&state, principal, spawner, Some(origin.clone()));
    Ok((operation.handler)(RestContext { caller, origin, path_params, idempotency_key }, input).await?)
}
