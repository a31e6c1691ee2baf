//! The API's description, in OpenAPI 3.1.

use http::Method;
use porthole_recipe::SiteName;
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{
    error::{FlatErrorBody, NestedErrorBody},
    operation::Operation,
};
use crate::{
    context::{paths::API_ROOT, state::Origin},
    site_tools::{entry::CatalogEntry, runs::SiteRunView},
};

fn create_generator() -> SchemaGenerator {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    settings.with(|settings| settings.definitions_path = "/components/schemas".into()).into_generator()
}

pub(super) fn build_api_document(origin: &Origin, operations: &[Operation]) -> Value {
    let (mut generator, mut paths) = (create_generator(), json!({}));
    for operation in operations {
        paths[operation.path][operation.method.as_str().to_lowercase()] =
            describe_operation(operation, &mut generator);
    }
    build_document("Porthole", &format!("{origin}{API_ROOT}"), &paths, generator)
}

fn build_responses(content: &Value, uses_nested_errors: bool, generator: &mut SchemaGenerator) -> Value {
    let error_schema = if uses_nested_errors {
        generator.subschema_for::<NestedErrorBody>()
    } else {
        generator.subschema_for::<FlatErrorBody>()
    };
    json!({
        "200": { "description": "Done", "content": content },
        "default": { "description": "Not done", "content": { "application/json": { "schema": error_schema } } },
    })
}

fn build_document(title: &str, server_url: &str, paths: &Value, mut generator: SchemaGenerator) -> Value {
    json!({
        "openapi": "3.1.0",
        "info": { "title": title, "version": env!("CARGO_PKG_VERSION") },
        "servers": [{ "url": server_url }],
        "security": [{ "bearer": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } },
            "schemas": generator.take_definitions(true),
        },
    })
}

fn describe_operation(operation: &Operation, generator: &mut SchemaGenerator) -> Value {
    let as_json = |schema: Value| json!({ "application/json": { "schema": schema } });
    let path_params = operation.path.split('/').filter_map(|part| part.strip_circumfix('{', '}'));
    let mut parameters: Vec<_> = path_params
        .map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }))
        .collect();
    let content = (operation.output_schema)(generator)
        .map_or(json!({ "application/octet-stream": {} }), |schema| as_json(schema.into()));
    let mut description = json!({ "summary": operation.summary, "responses": build_responses(&content, operation.uses_nested_errors, generator) });
    if operation.may_return_202 {
        description["responses"]["202"] = json!({ "description": "Under way", "content": content });
    }
    if operation.required_permission.is_none() {
        description["security"] = json!([{}, { "bearer": [] }]);
    }
    if operation.method == Method::POST {
        description["requestBody"] = json!({ "content": as_json(operation.input_schema.clone()) });
    } else {
        let query_params = operation.input_schema["properties"].as_object().into_iter().flatten();
        parameters.extend(
            query_params.map(|(name, schema)| json!({ "name": name, "in": "query", "schema": schema })),
        );
    }
    description["parameters"] = parameters.into();
    description
}

pub(super) fn build_site_document(origin: &Origin, site: &SiteName, tools: &[CatalogEntry]) -> Value {
    let (mut generator, mut paths) = (create_generator(), Map::new());
    let run_schema = generator.subschema_for::<SiteRunView>();
    for entry in tools {
        let tool = entry.tool();
        let result_schema = json!({ "properties": { "result": { "anyOf": [tool.build_output_schema(), { "type": "null" }] } } });
        let operation = json!({
            "operationId": entry.get_qualified_name(),
            "summary": tool.build_summary(),
            "x-capability-id": entry.get_capability_id(),
            "x-page": { "title": tool.title, "url": tool.get_start_url() },
            "requestBody": { "required": true, "content": { "application/json": { "schema": tool.build_input_schema(), "example": tool.example } } },
            "responses": build_responses(&json!({ "application/json": { "schema": { "allOf": [run_schema, result_schema] } } }), true, &mut generator),
        });
        paths.insert(
            format!("{}/sites/{site}/call/{}", crate::context::paths::API_ROOT, entry.get_qualified_name()),
            json!({ "post": operation }),
        );
    }
    build_document(site.as_str(), origin.as_str(), &paths.into(), generator)
}
