//! Pins the REST API's error responses and its OpenAPI document.

use serde_json::{Value, json};

use super::{
    MASTER_KEY,
    golden::{assert_golden, read_golden},
    server::TestServer,
};
use crate::{
    auth::random,
    browse::BrowseError,
    context::{call::ToolContext, error::Error},
    server::error::get_http_status,
    store::{
        account::{
            api_keys::AddKey,
            jobs::{AddJob, StoredJob, StoredJobKind},
        },
        browsing::PauseTask,
        site_tools::SaveTools,
    },
};

/// Returns the status and the error code, from either form of the error body.
async fn get_error(server: &TestServer, route: &str, token: &str, body: &Value) -> (u16, Value) {
    let (status, response) = server.send_request(route, token, body).await;
    (status, response.get("code").unwrap_or(&response["error"]["code"]).clone())
}

async fn insert_job(
    server: &TestServer,
    kind: StoredJobKind,
    id: &str,
    document: &Value,
    result: Option<&str>,
) {
    let job =
        StoredJob { id: id.to_owned(), document: document.to_string(), result: result.map(str::to_owned) };
    server.caller.run_command(AddJob { kind, job, idempotency_key: None }).await.unwrap();
}

/// Removes documentation, which may be reworded. A property with one of these names has an object as its value.
fn remove_descriptions(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, field| {
                !(matches!(key.as_str(), "description" | "summary") && field.is_string())
            });
            fields.values_mut().for_each(remove_descriptions);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_descriptions),
        _ => {}
    }
}

#[tokio::test]
async fn openapi_routes_schemas_and_fields_are_stable() {
    let (_, mut document) = TestServer::new().send_request("GET /openapi.json", MASTER_KEY, &json!({})).await;
    document["info"]["version"].take();
    remove_descriptions(&mut document);
    document.sort_all_objects();
    assert_golden("openapi", &document);
}

/// Each case in the golden file is a route, a body, a status and a code. The cases share one store and run in order.
#[tokio::test]
async fn rejected_requests_keep_their_code_and_status() {
    let server = TestServer::new();
    let entries = read_golden("site_tool");
    let command = SaveTools { account: server.caller.account.clone(), entries, is_shared: false };
    server
        .caller
        .state
        .stores
        .run_on_account_or_directory(Some(&server.caller.account), command)
        .await
        .unwrap();
    let mut run = read_golden::<Value>("site_run")[0].take();
    run["view"]["status"] = json!("succeeded");
    insert_job(&server, StoredJobKind::Call, "lrun_1", &run, None).await;

    let mut actual = Vec::new();
    for (route, body, ..) in read_golden::<Vec<(String, Value, u16, Value)>>("rest_errors") {
        let (status, code) = get_error(&server, &route, MASTER_KEY, &body).await;
        actual.push((route, body, status, code));
    }
    assert_golden("rest_errors", &actual);
}

#[tokio::test]
async fn rejected_credentials_keep_their_code_and_status() {
    let (server, key) = (TestServer::new(), "pk_owner_secret");
    assert_eq!(get_error(&server, "POST /runs", key, &json!({})).await, (401, json!("unauthorized")));
    let command = AddKey {
        hash: random::hash_secret(key),
        name: "key".to_owned(),
        suffix: String::new(),
        scope: "read".to_owned(),
    };
    server.caller.run_command(command).await.unwrap();
    assert_eq!(get_error(&server, "POST /runs", key, &json!({})).await, (403, json!("insufficient_scope")));
}

#[tokio::test]
async fn a_malformed_job_or_result_is_a_storage_error() {
    let (server, malformed) = (TestServer::new(), json!({ "unexpected": true }));
    let mut run = read_golden::<Value>("site_run")[0].take();
    run["view"]["status"] = json!("succeeded");
    insert_job(&server, StoredJobKind::Task, "lrun_1", &malformed, None).await;
    insert_job(&server, StoredJobKind::Index, "idx_1", &malformed, None).await;
    insert_job(&server, StoredJobKind::Call, "lrun_2", &run, Some("{")).await;
    insert_job(&server, StoredJobKind::Call, "lrun_3", &run, Some("{}")).await;
    for route in ["GET /runs/lrun_1", "GET /index/idx_1", "GET /runs/lrun_2"] {
        let actual = get_error(&server, route, MASTER_KEY, &json!({})).await;
        assert_eq!(actual, (503, json!("storage_failed")), "{route}");
    }
    assert_eq!(server.send_request("GET /runs/lrun_3", MASTER_KEY, &json!({})).await.0, 200);
}

#[tokio::test]
async fn the_id_of_another_kind_of_job_is_not_found() {
    let server = TestServer::new();
    insert_job(&server, StoredJobKind::Task, "lrun_1", &read_golden::<Value>("site_run")[0], None).await;
    insert_job(&server, StoredJobKind::Index, "idx_1", &read_golden::<Value>("index_job")[0], None).await;
    for (route, code) in [("POST /runs/idx_1/cancel", "no_such_run"), ("GET /index/lrun_1", "no_such_job")] {
        assert_eq!(get_error(&server, route, MASTER_KEY, &json!({})).await, (404, json!(code)));
    }
}

#[tokio::test]
async fn a_malformed_paused_task_is_a_storage_error() {
    let caller = TestServer::new().caller;
    let command = PauseTask { id: "run_1".to_owned(), document: "{}".to_owned(), expires_at: 1_000 };
    caller.run_command(command).await.unwrap();
    let call = ToolContext::without_progress(caller.clone(), caller.build_backends(), 60_000);
    let result = Box::pin(crate::browse::resume_task(&call, &"run_1".parse().unwrap())).await;
    assert!(matches!(result, Err(BrowseError::Context(Error::Store))));
}

#[tokio::test]
async fn a_scope_name_conflict_keeps_its_code_and_status() {
    let caller = TestServer::new().caller;
    let save_scope = async || {
        crate::site_tools::scopes::save_scope(
            &caller,
            "docs",
            read_golden::<Vec<_>>("site_scope").remove(0),
            false,
        )
        .await
    };
    save_scope().await.unwrap();
    let error = save_scope().await.unwrap_err();
    assert_eq!((get_http_status(&error), error.get_code()), (http::StatusCode::CONFLICT, "scope_exists"));
}
