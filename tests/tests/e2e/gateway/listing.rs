//! Tests that the listing metadata meets each app directory's length limits and matches the connector's tools.

use porthole_gateway::{CONNECTOR_PATH, ToolSet};
use porthole_tests::get_repository_path;
use serde_json::Value;

crate::scenarios!(
    once: [#[quick] listing_metadata_meets_directory_limits],
);

#[track_caller]
fn assert_length_in_range(text: &Value, max_chars: usize) {
    let char_count = text.as_str().unwrap().chars().count();
    assert!(
        (1..=max_chars).contains(&char_count),
        "expected 1 to {max_chars} characters, got {char_count}: {text}"
    );
}

async fn listing_metadata_meets_directory_limits() {
    let read_listing_file =
        |name| std::fs::read_to_string(get_repository_path("infra/listing").join(name)).unwrap();
    let server: Value = read_listing_file("server.json").parse().unwrap();
    assert_length_in_range(&server["name"], 200);
    assert_length_in_range(&server["description"], 100);
    assert_eq!(server["version"], env!("CARGO_PKG_VERSION"));
    assert!(server["remotes"][0]["url"].as_str().unwrap().ends_with(CONNECTOR_PATH));

    let listing: Value = toml::from_str(&read_listing_file("listing.toml")).unwrap();
    for (field, max_chars) in [("name", 30), ("subtitle", 30), ("one_liner", 200), ("description", 2_000)] {
        assert_length_in_range(&listing[field], max_chars);
    }
    let get_array = |name: &str| listing[name].as_array().unwrap();
    assert_eq!(["prompts", "positive", "negative"].map(|name| get_array(name).len()), [3, 5, 3]);
    for prompt in get_array("prompts") {
        assert_length_in_range(prompt, 128);
    }
    for (tool, case) in ToolSet::Connector.list_tools().iter().zip(get_array("positive")) {
        assert_eq!(case["tool"], tool.name);
        for argument in case["arguments"].as_object().unwrap().keys() {
            assert!(
                tool.input_schema["properties"].get(argument).is_some(),
                "the input schema of {} has no property {argument}",
                tool.name
            );
        }
    }
}
