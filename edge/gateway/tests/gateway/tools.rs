//! Checks the tool definitions against the `tools/list` snapshot and `docs/tools.md`.

use futures::{StreamExt, stream};
use porthole_gateway::ToolSet;
use serde_json::Value;

use crate::fakes;

#[tokio::test]
async fn tool_list_matches_snapshot() {
    let request = stream::iter([Ok(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#.into())]);
    let response: Value = fakes::create_local_client(fakes::create_gateway())
        .serve_stdio(ToolSet::Full, request)
        .collect::<String>()
        .await
        .parse()
        .unwrap();
    insta::assert_snapshot!("listing", serde_json::to_string_pretty(&response["result"]).unwrap());
}

fn format_allowed_values(property: &Value) -> String {
    let enum_values = property["enum"].as_array().map(|choices| {
        choices.iter().map(|choice| format!("`{}`", choice.as_str().unwrap())).collect::<Vec<_>>().join(", ")
    });
    match (property["type"].as_str(), property.get("maximum")) {
        (None, _) => format_allowed_values(property["anyOf"].as_array().unwrap().last().unwrap()),
        (Some("array"), _) => format!("any of {}", format_allowed_values(&property["items"])),
        (_, Some(maximum)) => format!("{} to {maximum}", property["minimum"]),
        (Some(kind), None) => enum_values.unwrap_or(kind.to_owned()),
    }
}

fn format_argument_rows(schema: &Value, prefix: &str) -> String {
    let format_row = |(name, property): (&String, &Value)| {
        if property.get("properties").is_some() {
            return format_argument_rows(property, &format!("{name}."));
        }
        let is_required =
            schema["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
        let default =
            property.get("default").map(|value| format!("`{}`", value.to_string().trim_matches('"')));
        let default = default.unwrap_or(if is_required { "required" } else { "" }.to_owned());
        let description = property["description"].as_str().unwrap();
        format!("| `{prefix}{name}` | {} | {default} | {description} |\n", format_allowed_values(property))
    };
    schema["properties"].as_object().unwrap().iter().map(format_row).collect()
}

#[test]
fn manual_matches_tool_definitions() {
    let manual = include_str!("../../../../docs/tools.md");
    let format_section = |tool: &porthole_gateway::BuiltinTool| {
        let table = format_argument_rows(&tool.input_schema, "");
        format!(
            "## `{}`\n\n{}\n\n| Argument | Values | Default | Meaning |\n|---|---|---|---|\n{table}\n",
            tool.name, tool.description
        )
    };
    let missing_sections: String = ToolSet::Full
        .list_tools()
        .iter()
        .map(format_section)
        .filter(|section| !manual.contains(section))
        .collect();
    assert!(missing_sections.is_empty(), "docs/tools.md should have:\n\n{missing_sections}");
}
