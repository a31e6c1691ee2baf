//! Builds a tool's description and JSON schemas, and converts its arguments to a `SiteToolCall`.

use serde_json::{Map, Value, json};

use super::{
    template::TemplatePart,
    tool::{MAX_INPUT_CHARS, Paging},
};
use crate::{RecipeError, SiteToolCall, SiteToolKind, Tool, ToolMethod};

const MAX_CURSOR_CHARS: usize = 2_000;

impl Tool {
    /// Returns a description that contains no text from the site.
    pub fn build_summary(&self) -> String {
        let site = self.get_site_name();
        match self.kind {
            SiteToolKind::Search if self.has_fixed_choices() => format!(
                "Search {site} with the options that were chosen when it was learned, and get the results as records."
            ),
            SiteToolKind::Search => format!("Search {site}, and get the results as records."),
            SiteToolKind::List => format!("List the records on a page of {site}."),
            SiteToolKind::Detail => format!("Get one record of {site} by its id or address."),
            SiteToolKind::ReadPage => format!("Read a page of {site}: its title, text and links."),
        }
    }

    /// Returns the text that tool search matches against.
    pub fn build_keywords(&self) -> String {
        let fields =
            self.get_recipe().map_or_default(|recipe| recipe.get_shape().list_field_names().join(" "));
        let purpose = match self.kind {
            SiteToolKind::Search => "search find look up query",
            SiteToolKind::List => "list latest all",
            SiteToolKind::Detail => "get detail",
            SiteToolKind::ReadPage => "read page",
        };
        format!(
            "{} {} {} {} {purpose} {fields}",
            self.get_site_name(),
            self.name,
            self.title,
            self.get_start_url().path()
        )
    }

    pub(crate) fn get_paging(&self) -> Option<&Paging> {
        self.get_replay()?.paging.as_ref()
    }

    pub fn build_input_schema(&self) -> Value {
        let description = match self.kind {
            SiteToolKind::ReadPage => "The page's path on this site, such as /about.",
            SiteToolKind::Detail => "The part of its address that names the record, or the whole address.",
            _ => "What to type into this field.",
        };
        let input = json!({ "type": "string", "maxLength": MAX_INPUT_CHARS, "description": description });
        let mut properties: Map<_, _> =
            self.example.keys().map(|name| (name.clone(), input.clone())).collect();
        properties.extend(self.get_paging().map(|paging| match paging.cursor {
            Some(_) => ("cursor".to_owned(), json!({ "type": "string", "maxLength": MAX_CURSOR_CHARS, "description": "The nextCursor of the page before." })),
            None => ("page".to_owned(), json!({ "type": "integer", "minimum": 1, "maximum": 100_000, "description": "Without it, the first." })),
        }));
        json!({
            "type": "object",
            "properties": properties,
            "required": self.example.keys().collect::<Vec<_>>(),
            "additionalProperties": false,
            "examples": [self.example],
        })
    }

    pub fn build_output_schema(&self) -> Value {
        let (text, flag) = (json!({ "type": "string" }), json!({ "type": "boolean" }));
        let Some(recipe) = self.get_recipe() else {
            let links = json!({ "type": "array", "items": { "type": "object", "properties": { "text": text, "href": text } } });
            let properties = json!({ "url": text, "title": text, "text": text, "links": links, "truncated": flag, "notes": { "type": "array", "items": text } });
            return json!({ "type": "object", "properties": properties, "required": ["title", "text", "links"] });
        };
        let mut properties = json!({ "records": { "type": "array", "items": recipe.get_shape().to_json_schema() }, "hasMore": { "type": ["boolean", "null"], "description": "Null if the site does not say." }, "truncated": flag, "recordsLeftOut": { "type": "integer" } });
        match self.get_paging().map(|paging| &paging.cursor) {
            Some(Some(_)) => properties["nextCursor"] = text,
            Some(None) => properties["nextPage"] = json!({ "type": "integer" }),
            None => {}
        }
        json!({ "type": "object", "properties": properties, "required": ["records", "hasMore"] })
    }

    /// Rejects an input that could escape its slot in a request, before any request is sent.
    pub fn validate_call(&self, call: &SiteToolCall) -> Result<(), RecipeError> {
        if call.values.values().any(String::is_empty) {
            return Err(RecipeError::InputEmpty);
        }
        let resolve = |part: &TemplatePart| match part {
            TemplatePart::Input(name, encoding) => {
                encoding.encode(call.values.get(name).map_or("", String::as_str))
            }
            TemplatePart::Cursor(encoding) => encoding.encode(call.page.as_deref().unwrap_or("0")),
            _ => Ok("0".to_owned()),
        };
        self.list_requests().try_for_each(|request| request.build(&resolve, "").map(drop))?;
        match &self.method {
            ToolMethod::Page(pages) => {
                pages.resolve_url(call.values.get("path").map_or("/", String::as_str)).map(drop)
            }
            ToolMethod::Records(recipe) => recipe.procedure.build_start_url(&call.values).map(drop),
        }
    }

    /// `arguments` must already be validated against the input schema.
    pub fn parse_arguments(&self, arguments: &Value) -> SiteToolCall {
        let value = |name: &String| {
            let raw_value = arguments[name].as_str().unwrap_or_default();
            let id = self.get_recipe().and_then(|recipe| recipe.procedure.extract_id(raw_value));
            (name.clone(), id.unwrap_or_else(|| porthole_wire::collapse_whitespace(raw_value)))
        };
        let page_number = arguments["page"].as_u64().filter(|page| *page > 1).map(|page| page.to_string());
        let page = page_number.or(arguments["cursor"].as_str().map(str::to_owned));
        SiteToolCall {
            values: self.example.keys().map(value).collect(),
            page: page.filter(|_| self.get_paging().is_some()),
        }
    }
}

impl crate::Recipe {
    pub(crate) fn get_shape(&self) -> &super::shape::RecordShape {
        &self.replay.as_ref().map_or(&self.rendered_extractor, |replay| &replay.extractor).shape
    }
}
