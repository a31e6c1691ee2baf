//! The store on Durable Objects: one for each database.

use futures::{FutureExt, future::BoxFuture};
use porthole_gateway::host::{self, SqlConnection, StoreError, Transaction};
use serde_json::Value;
use worker::{
    DurableObject, Env, Method, Request, RequestInit, Response, SqlStorage, SqlStorageValue, State,
    console_error, durable_object,
    js_sys::{Function, Reflect},
    send::SendFuture,
    wasm_bindgen::{self, JsCast, JsValue, closure::Closure},
};

/// The binding in wrangler.toml.
const STORE_BINDING: &str = "STORE";

pub(crate) struct DurableObjectStore(pub(crate) Env);

impl host::Store for DurableObjectStore {
    fn run(&self, transaction: Transaction) -> BoxFuture<'static, Result<Value, StoreError>> {
        let env = self.0.clone();
        let request_future = async move {
            let mut init = RequestInit::new();
            init.with_method(Method::Post).with_body(Some(serde_json::to_string(&transaction)?.into()));
            let object = env.durable_object(STORE_BINDING)?.get_by_name(&transaction.database)?;
            let response_body = object
                .fetch_with_request(Request::new_with_init("https://store/", &init)?)
                .await?
                .text()
                .await?;
            Ok::<_, worker::Error>(serde_json::from_str::<Value>(&response_body)?)
        };
        SendFuture::new(request_future)
            .map(|result| result.map_err(to_store_error).inspect_err(|error| console_error!("{error}")))
            .boxed()
    }
}

fn to_store_error(error: impl std::fmt::Display) -> StoreError {
    StoreError(error.to_string())
}

#[durable_object(fetch)]
pub struct Store {
    sql: SqlStorage,
    state: JsValue,
}

impl DurableObject for Store {
    fn new(state: State, _: Env) -> Self {
        Self { sql: state.storage().sql(), state: state._inner().into() }
    }

    async fn fetch(&self, mut request: Request) -> worker::Result<Response> {
        let (transaction, sql): (Transaction, _) =
            (serde_json::from_str(&request.text().await?)?, DurableObjectDatabase(self.sql.clone()));
        // Returning `Err` throws a JavaScript exception, which rolls the transaction back.
        let apply = Closure::once_into_js(move || match transaction.apply(&sql) {
            Ok(output) => Ok(JsValue::from(output.to_string())),
            Err(error) => Err(JsValue::from(error.0)),
        });
        // This release of the `worker` crate has no binding for `transactionSync`.
        let storage = Reflect::get(&self.state, &"storage".into())?;
        let transact: Function = Reflect::get(&storage, &"transactionSync".into())?.dyn_into()?;
        Response::ok(transact.call1(&storage, &apply)?.as_string().unwrap_or_default())
    }
}

struct DurableObjectDatabase(SqlStorage);

impl SqlConnection for DurableObjectDatabase {
    fn query(&self, statement: &str, parameters: &[Value]) -> Result<Vec<Vec<Value>>, StoreError> {
        let to_sql_value = |value: &Value| match value {
            Value::String(text) => SqlStorageValue::String(text.clone()),
            other => other.as_i64().map_or(SqlStorageValue::Null, SqlStorageValue::Integer),
        };
        let to_json_value = |value| match value {
            SqlStorageValue::Integer(number) => number.into(),
            SqlStorageValue::String(text) => text.into(),
            _ => Value::Null,
        };
        let cursor = self
            .0
            .exec(statement, parameters.iter().map(to_sql_value).collect::<Vec<_>>())
            .map_err(to_store_error)?;
        cursor
            .raw()
            .map(|row| Ok(row.map_err(to_store_error)?.into_iter().map(to_json_value).collect()))
            .collect()
    }
}
