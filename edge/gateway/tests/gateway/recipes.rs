//! Tests untrusted site tools, as an account's node may send them, against arbitrary site responses.

use std::sync::Mutex;

use futures::{FutureExt, future::BoxFuture};
use porthole_recipe::{RecipeError, ReplayHost, SiteResponse, SiteSession, Tool};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::mutation;

/// Loads learned tools, each with the site's responses to its example input.
fn load_samples() -> Vec<Value> {
    serde_json::from_str(include_str!("recipes.json")).unwrap()
}

/// Cycles through its response bodies, and records each request.
struct ScriptedSite(Vec<String>, Mutex<Vec<http::Request<String>>>);

impl ReplayHost for ScriptedSite {
    fn send(&self, request: http::Request<String>) -> BoxFuture<'_, Result<SiteResponse, RecipeError>> {
        let mut requests = self.1.lock().unwrap();
        let response = SiteResponse::from_body(
            &request.uri().to_string().parse().unwrap(),
            self.0[requests.len() % self.0.len()].clone(),
        );
        requests.push(request);
        std::future::ready(Ok(response)).boxed()
    }

    fn now_ms(&self) -> i64 {
        0
    }

    fn random_u64(&self) -> u64 {
        4
    }
}

/// Performs every operation that the gateway performs on a tool. Returns the result, or the error code of the step that
/// failed.
fn run_tool(sample: &Value, page: u64) -> Result<Value, &'static str> {
    let tool = serde_json::from_value::<Tool>(sample["tool"].clone())
        .ok()
        .filter(Tool::is_valid)
        .ok_or("invalid_tool")?;
    let responses = serde_json::from_value::<Vec<String>>(sample["answers"].clone())
        .ok()
        .filter(|bodies| !bodies.is_empty())
        .ok_or("invalid_sample")?;
    let metadata = json!([
        tool.build_input_schema(),
        tool.build_output_schema(),
        tool.build_summary(),
        tool.build_keywords(),
        tool.find_private_reason()
    ]);
    assert_eq!(metadata[0]["type"], "object");
    let mut arguments = json!(tool.example);
    arguments["page"] = page.into();
    let (call, site) = (tool.parse_arguments(&arguments), ScriptedSite(responses, Mutex::default()));
    tool.validate_call(&call).map_err(|error| error.get_code())?;
    let result = tool.fetch_records(&site, &mut SiteSession::default(), &call).now_or_never().unwrap();
    let requests = site.1.into_inner().unwrap();
    assert!(
        requests.len() <= 100
            && requests.iter().all(|request| matches!(request.uri().scheme_str(), Some("http" | "https")))
    );
    result.map(Value::from).map_err(|error| error.get_code())
}

#[test]
fn unmodified_samples_return_records() {
    for sample in load_samples() {
        assert!(run_tool(&sample, 1).unwrap()["records"][0].is_object());
    }
}

#[test]
fn maximum_page_size_does_not_overflow() {
    for mut sample in load_samples() {
        *sample.pointer_mut("/tool/method/records/replay/paging/size").unwrap() = u64::MAX.into();
        // The mock site returns the same response for every page number. The tool detects that only after it has
        // computed the offset of page 100,000 and fetched that page.
        assert_eq!(run_tool(&sample, 100_000), Err("input_ignored"), "{}", sample["tool"]["title"]);
    }
}

fn mutate_last_response() -> impl Strategy<Value = Value> {
    proptest::sample::select(load_samples()).prop_flat_map(|sample| {
        let last_index = sample["answers"].as_array().unwrap().len() - 1;
        mutation::mutate_bytes(vec![sample["answers"][last_index].as_str().unwrap().into()]).prop_map(
            move |body| {
                let mut sample = sample.clone();
                sample["answers"][last_index] = String::from_utf8_lossy(&body).into();
                sample
            },
        )
    })
}

proptest! {
    #[test]
    fn mutated_tool_or_response_returns_records_or_error(
        sample in prop_oneof![mutation::mutate_json(load_samples()), mutate_last_response()],
        page in proptest::sample::select(&[1_u64, 2, 100_000][..]),
    ) {
        if let Ok(result) = run_tool(&sample, page) {
            prop_assert!(result["records"].as_array().unwrap().iter().all(Value::is_object), "{}", result);
        }
    }
}
