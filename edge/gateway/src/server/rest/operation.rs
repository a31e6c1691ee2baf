//! The declaration of a REST operation, and the argument and response types that operations share.

use std::sync::LazyLock;

use axum::response::Response;
use futures::{FutureExt, future::BoxFuture};
use http::{Method, StatusCode};
use porthole_wire::Id;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    auth::Permission,
    context::{arguments, caller::Caller, error::Error, state::Origin},
    server::response::build_json_response,
};

/// The context of one REST request.
pub(super) struct RestContext {
    pub(super) caller: Caller,
    pub(super) origin: Origin,
    /// The path parameters, in order.
    pub(super) path_params: Vec<String>,
    pub(super) idempotency_key: Option<String>,
}

impl RestContext {
    pub(super) fn parse_path_param<T: std::str::FromStr<Err: std::fmt::Display>>(
        &self,
        index: usize,
    ) -> Result<T, Error> {
        let raw_value = self.path_params.get(index).map_or("", String::as_str);
        raw_value
            .parse()
            .map_err(|message| Error::InvalidRequest(format!("The path is malformed: {message}.")))
    }

    pub(super) fn parse_path_id(&self, index: usize) -> Result<Id, Error> {
        self.parse_path_param(index)
    }
}

pub(super) type Handler =
    Box<dyn Fn(RestContext, Value) -> BoxFuture<'static, Result<Response, Error>> + Send + Sync>;

pub(super) struct Operation {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    /// The schema of the body for a POST, and of the query otherwise.
    pub(super) input_schema: LazyLock<Value>,
    /// Returns `None` for a file download.
    pub(super) output_schema: fn(&mut SchemaGenerator) -> Option<Schema>,
    pub(super) handler: Handler,
    pub(super) may_return_202: bool,
    /// With `None` the credential is optional, but it is still checked if sent.
    pub(super) required_permission: Option<Permission>,
    /// Whether errors use `NestedErrorBody`, as the API that the site tools are compatible with does.
    pub(super) uses_nested_errors: bool,
}

impl Operation {
    pub(super) fn with_permission(self, required_permission: Option<Permission>) -> Self {
        Self { required_permission, ..self }
    }
}

pub(super) trait ResponseBody {
    const MAY_RETURN_202: bool = false;

    fn build_schema(generator: &mut SchemaGenerator) -> Option<Schema>;
    fn into_response(self) -> Response;
}

impl<T: Serialize + JsonSchema> ResponseBody for T {
    fn build_schema(generator: &mut SchemaGenerator) -> Option<Schema> {
        Some(generator.subschema_for::<T>())
    }

    fn into_response(self) -> Response {
        build_json_response(StatusCode::OK, serde_json::to_string(&self).unwrap_or_default())
    }
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "Nothing")]
pub(super) struct NoArgs {}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub(super) struct List<T> {
    pub(super) data: Vec<T>,
}

/// A response with status 202 if the flag says that the work is in progress, and 200 otherwise.
pub(super) struct AsyncResponse<T>(pub(super) T, pub(super) bool);

impl<T: Serialize + JsonSchema> ResponseBody for AsyncResponse<T> {
    const MAY_RETURN_202: bool = true;

    fn build_schema(generator: &mut SchemaGenerator) -> Option<Schema> {
        T::build_schema(generator)
    }

    fn into_response(self) -> Response {
        let mut response = self.0.into_response();
        *response.status_mut() = if self.1 { StatusCode::ACCEPTED } else { StatusCode::OK };
        response
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[schemars(rename = "Waiting")]
pub(super) struct WaitArgs {
    /// How long to wait for it to end, or to need an answer.
    #[schemars(range(max = 50))]
    #[serde(default)]
    pub(super) wait_seconds: u32,
}

pub(super) fn define_operation<I, O, F>(
    method: Method,
    path: &'static str,
    summary: &'static str,
    handle: fn(RestContext, I) -> F,
) -> Operation
where
    I: DeserializeOwned + JsonSchema + 'static,
    O: ResponseBody,
    F: Future<Output = Result<O, Error>> + Send + 'static,
{
    let handler = move |context, input| match serde_json::from_value(input) {
        Ok(input) => handle(context, input).map(|result| result.map(O::into_response)).boxed(),
        Err(error) => {
            std::future::ready(Err(Error::InvalidRequest(format!("Invalid arguments: {error}.")))).boxed()
        }
    };
    Operation {
        method,
        path,
        summary,
        input_schema: LazyLock::new(arguments::build_schema::<I>),
        output_schema: O::build_schema,
        handler: Box::new(handler),
        may_return_202: O::MAY_RETURN_202,
        required_permission: Some(Permission::Act),
        uses_nested_errors: false,
    }
}
