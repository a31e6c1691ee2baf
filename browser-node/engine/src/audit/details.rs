//! Converts the `details` of a Lighthouse check to rows of text, by their declared types. The format is defined in
//! Lighthouse's `types/lhr/audit-details.d.ts`.

use std::cmp::Reverse;

use porthole_wire::collapse_whitespace;
use serde_json::Value;

/// Maximum number of distinct rows that are kept for one table.
const MAX_TABLE_ROWS: usize = 500;
const MAX_SUB_ROWS: usize = 20;
const MAX_SECTIONS: usize = 200;
pub(super) const MAX_CELL_CHARS: usize = 700;
const MAX_DATA_URL_CHARS: usize = 60;
const MAX_NODE_LABEL_CHARS: usize = 40;
/// The columns with which Lighthouse states a row's cost. It does not sort every table that has one.
const COST_KEYS: [&str; 2] = ["wastedMs", "wastedBytes"];
/// Chromium's error for every connection that the egress proxy does not open, whatever the cause.
const PROXY_ERROR_CODE: &str = "net::ERR_SOCKS_CONNECTION_FAILED";
const PROXY_ERROR_TEXT: &str = "no connection (unreachable, or refused by Porthole's guard)";

/// The rows that share a `title`.
#[derive(Debug, Default)]
pub(super) struct Section {
    /// The column labels, or the reason why the rows' elements fail.
    pub(super) title: String,
    pub(super) rows: Vec<Row>,
    /// The number of rows, including duplicates and those past `MAX_TABLE_ROWS`.
    pub(super) total_row_count: usize,
    /// Whether `title` is the failure reason, so that `Row::sub_rows` hold only related elements.
    pub(super) has_explanation: bool,
}

#[derive(Debug, Default)]
pub(super) struct Row {
    pub(super) cells: Vec<String>,
    pub(super) sub_rows: Vec<Vec<String>>,
    /// The number of other rows with the same cells.
    pub(super) duplicate_count: usize,
    /// Set for a row that names nothing to fix: a passed checklist item, work without a URL, or a request that the
    /// egress proxy did not connect.
    pub(super) is_secondary: bool,
}

impl Section {
    fn from_rows(title: &str, rows: impl IntoIterator<Item = Row>) -> Self {
        let mut section = Self { title: title.to_owned(), ..Self::default() };
        rows.into_iter().for_each(|row| section.push_row(row));
        section
    }

    fn push_row(&mut self, row: Row) {
        self.total_row_count += 1;
        let is_equal = |other: &&mut Row| other.cells == row.cells && other.sub_rows == row.sub_rows;
        if let Some(equal_row) = self.rows.iter_mut().find(is_equal) {
            equal_row.duplicate_count += 1;
        } else if self.rows.len() < MAX_TABLE_ROWS {
            self.rows.push(row);
        }
    }
}

impl Row {
    fn from_cells(cells: impl Into<Vec<String>>) -> Self {
        Self { cells: cells.into(), ..Self::default() }
    }

    pub(super) fn list_texts(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().chain(self.sub_rows.iter().flatten()).map(String::as_str)
    }
}

/// Returns `text` as one line of at most `max_chars` characters, which ends with an ellipsis if it was truncated.
pub(super) fn truncate_line(text: &str, max_chars: usize) -> String {
    let line = collapse_whitespace(text);
    if line.chars().nth(max_chars).is_none() {
        return line;
    }
    line.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect()
}

pub(super) struct DetailsParser {
    /// The origin of the audited page. Its URLs are printed as paths.
    pub(super) page_origin: String,
}

impl DetailsParser {
    /// Returns the sections that have rows.
    pub(super) fn parse_details(&self, details: &Value) -> Vec<Section> {
        let mut sections = match get_str(details, "type") {
            "table" | "opportunity" => self.parse_table(details),
            "list" => list_items(details).flat_map(|item| self.parse_details(item)).collect(),
            "list-section" => {
                let mut sections = self.parse_details(&details["value"]);
                for section in &mut sections {
                    section.title = join_non_empty([get_str(details, "title"), &section.title], ": ");
                }
                sections
            }
            "checklist" => vec![parse_checklist(details)],
            "network-tree" => {
                let mut requests = Vec::new();
                self.collect_requests(&details["chains"], "", &mut requests);
                requests.sort_by(|a, b| b.0.total_cmp(&a.0));
                let rows = requests.into_iter().map(|(_, row)| row);
                vec![Section::from_rows("URL | End Time | Transfer Size | Requested By", rows)]
            }
            "debugdata" => {
                let fields = std::iter::once(details).chain(list_items(details)).flat_map(list_scalar_fields);
                vec![Section::from_rows("", fields.map(|field| Row::from_cells([field])))]
            }
            value_type => {
                let text = Some(self.format_value(details, &Value::Null)).filter(|text| !text.is_empty());
                let title = if value_type == "node" { "Element" } else { "" };
                vec![Section::from_rows(title, text.map(|text| Row::from_cells([text])))]
            }
        };
        sections.retain(|section| !section.rows.is_empty());
        sections
    }

    /// Returns one section for each distinct `explanation` of the rows' elements, the largest first.
    fn parse_table(&self, table: &Value) -> Vec<Section> {
        let headings = table["headings"].as_array().map_or(&[][..], Vec::as_slice);
        let mut items: Vec<_> = list_items(table).collect();
        let has_column = |key: &&str| headings.iter().any(|heading| heading["key"] == *key);
        if let Some(cost_key) = COST_KEYS.into_iter().find(has_column) {
            let get_cost = |item: &Value| item[cost_key].as_f64().unwrap_or(0.0);
            items.sort_by(|a, b| get_cost(b).total_cmp(&get_cost(a)));
        }
        let labels: Vec<_> = headings.iter().map(format_column_label).collect();
        let header = if labels.len() > 1 { labels.join(" | ") } else { String::new() };
        let mut sections: Vec<Section> = Vec::new();
        for (item_index, item) in items.into_iter().enumerate() {
            let explanation =
                headings.iter().find_map(|heading| get_cell(item, heading)["explanation"].as_str());
            let mut title = explanation.map_or_else(|| header.clone(), format_explanation);
            if sections.len() >= MAX_SECTIONS && sections.iter().all(|section| section.title != title) {
                "Other reasons".clone_into(&mut title);
            }
            let index = sections.iter().position(|section| section.title == title).unwrap_or_else(|| {
                sections.push(Section {
                    title,
                    has_explanation: explanation.is_some(),
                    ..Section::default()
                });
                sections.len() - 1
            });
            sections[index].push_row(self.parse_row(item, headings, item_index == 0));
        }
        sections.sort_by_key(|section| Reverse(section.total_row_count));
        sections
    }

    /// The first row is the most costly, so it is not secondary for lack of a URL.
    fn parse_row(&self, item: &Value, headings: &[Value], is_first: bool) -> Row {
        let format_sub_row = |sub_item: &Value| {
            let cells = headings.iter().filter_map(|heading| {
                // A `subItemsHeading` inherits the properties that it does not set.
                let mut sub_heading = heading.as_object()?.clone();
                sub_heading.extend(heading["subItemsHeading"].as_object()?.clone());
                let sub_heading = Value::Object(sub_heading);
                Some(self.format_value(get_cell(sub_item, &sub_heading), &sub_heading))
            });
            cells.filter(|cell| !cell.is_empty()).collect::<Vec<_>>()
        };
        let lacks_url = |heading: &Value| {
            heading["valueType"] == "url"
                && get_cell(item, heading).as_str().is_some_and(|text| !text.contains([':', '/']))
        };
        let mut sub_rows: Vec<_> =
            list_items(&item["subItems"]).map(format_sub_row).filter(|cells| !cells.is_empty()).collect();
        if sub_rows.len() > MAX_SUB_ROWS {
            let omitted_count = sub_rows.drain(MAX_SUB_ROWS..).count();
            sub_rows.push(vec![format!("({omitted_count} more)")]);
        }
        let cells: Vec<_> =
            headings.iter().map(|heading| self.format_value(get_cell(item, heading), heading)).collect();
        let is_secondary = (!is_first && headings.iter().any(lacks_url))
            || cells.iter().any(|cell| cell.contains(PROXY_ERROR_TEXT));
        Row { cells, sub_rows, duplicate_count: 0, is_secondary }
    }

    /// Appends each request in the tree `chains`, with its end time.
    fn collect_requests(&self, chains: &Value, parent_url: &str, requests: &mut Vec<(f64, Row)>) {
        for request in chains.as_object().into_iter().flat_map(|chains| chains.values()) {
            let url = truncate_line(&self.format_url(get_str(request, "url")), MAX_CELL_CHARS);
            let [end_ms, size_bytes] =
                ["navStartToEndTime", "transferSize"].map(|key| request[key].as_f64().unwrap_or(0.0));
            self.collect_requests(&request["children"], &url, requests);
            let cells = [url, format!("{end_ms:.0} ms"), format_bytes(size_bytes), parent_url.to_owned()];
            requests.push((end_ms, Row::from_cells(cells)));
        }
    }

    /// The `type` of an object overrides the `valueType` of its `heading`.
    fn format_value(&self, value: &Value, heading: &Value) -> String {
        let text = match (value, get_str(value, "type")) {
            (Value::String(url), _) if matches!(get_str(heading, "valueType"), "url" | "thumbnail") => {
                self.format_url(url)
            }
            (Value::String(text), _) => text.replace(PROXY_ERROR_CODE, PROXY_ERROR_TEXT),
            (Value::Number(number), _) => format_quantity(number.as_f64().unwrap_or(0.0), heading),
            (Value::Bool(flag), _) => flag.to_string(),
            (_, "node") => format_node(value),
            (_, "source-location") => self.format_source_location(value),
            (_, "url") => self.format_url(get_str(value, "value")),
            (_, "link") => join_non_empty([get_str(value, "text"), get_str(value, "url")], " "),
            (_, "baseline-status") => get_str(value, "displayString").to_owned(),
            (Value::Object(_), _) => self.format_value(&value["value"], value),
            _ => String::new(),
        };
        truncate_line(&text, MAX_CELL_CHARS)
    }

    fn format_url(&self, url: &str) -> String {
        match url.strip_prefix(&self.page_origin) {
            Some(path) if path.starts_with('/') && !path.starts_with("//") => path.to_owned(),
            _ if url.starts_with("data:") => truncate_line(url, MAX_DATA_URL_CHARS),
            _ => url.to_owned(),
        }
    }

    /// Lighthouse counts lines and columns from 0, and editors count them from 1. A failed request has position 0:0.
    fn format_source_location(&self, location: &Value) -> String {
        let format_position = |file: &str, position: &Value| match ["line", "column"]
            .map(|key| position[key].as_u64().unwrap_or(0))
        {
            [0, 0] => file.to_owned(),
            [line, column] => format!("{file}:{}:{}", line.saturating_add(1), column.saturating_add(1)),
        };
        let original = &location["original"];
        let original_position =
            original["file"].as_str().map_or_default(|file| format!("({})", format_position(file, original)));
        let position = format_position(&self.format_url(get_str(location, "url")), location);
        join_non_empty([get_str(location, "functionName"), &position, &original_position], " ")
    }
}

fn get_str<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

fn get_cell<'a>(item: &'a Value, heading: &Value) -> &'a Value {
    &item[get_str(heading, "key")]
}

fn list_items(details: &Value) -> impl Iterator<Item = &Value> {
    details["items"].as_array().into_iter().flatten()
}

pub(super) fn join_non_empty<'a>(parts: impl IntoIterator<Item = &'a str>, separator: &str) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

/// Returns `key: value` for each string, number and boolean of the `debugdata` object.
pub(super) fn list_scalar_fields(debug_data: &Value) -> impl Iterator<Item = String> {
    debug_data.as_object().into_iter().flatten().filter_map(|(key, value)| {
        let text = match value {
            Value::String(text) if key != "type" => truncate_line(text, MAX_CELL_CHARS),
            Value::Number(number) => format_number(number.as_f64()?, 3),
            Value::Bool(flag) => flag.to_string(),
            _ => return None,
        };
        Some(format!("{key}: {text}"))
    })
}

fn parse_checklist(checklist: &Value) -> Section {
    let items = checklist["items"].as_object().into_iter().flat_map(|items| items.values());
    let rows = items.map(|item| {
        let has_passed = item["value"] == true;
        let text = format!("{}: {}", if has_passed { "Passed" } else { "Failed" }, get_str(item, "label"));
        Row { is_secondary: has_passed, ..Row::from_cells([truncate_line(&text, MAX_CELL_CHARS)]) }
    });
    Section::from_rows("", rows)
}

fn format_column_label(heading: &Value) -> &str {
    match get_str(heading, "label") {
        "" if heading["valueType"] == "node" => "Element",
        label => label,
    }
}

/// axe-core indents each reason under a line such as "Fix any of the following:", which is omitted.
fn format_explanation(explanation: &str) -> String {
    let reasons: Vec<_> =
        explanation.lines().filter(|line| line.starts_with(' ')).map(str::trim_start).collect();
    truncate_line(
        &if reasons.is_empty() { explanation.to_owned() } else { reasons.join("; ") },
        MAX_CELL_CHARS,
    )
}

/// The snippet is last, because it is the longest part and truncation removes the end.
fn format_node(node: &Value) -> String {
    let (selector, label) = (get_str(node, "selector"), get_str(node, "nodeLabel").trim());
    let label = if label.is_empty() || label == selector {
        String::new()
    } else {
        format!("\"{}\"", truncate_line(label, MAX_NODE_LABEL_CHARS))
    };
    join_non_empty([selector, &label, get_str(node, "snippet")], " ")
}

fn format_quantity(number: f64, heading: &Value) -> String {
    match get_str(heading, "valueType") {
        "bytes" => format_bytes(number),
        "ms" | "timespanMs" if heading["displayUnit"] == "duration" => {
            let units = [(86_400_000.0, "d"), (3_600_000.0, "h"), (60_000.0, "min")];
            let (unit_ms, unit) =
                units.into_iter().find(|(unit_ms, _)| number >= *unit_ms).unwrap_or((1000.0, "s"));
            format!("{} {unit}", format_number(number / unit_ms, 1))
        }
        "ms" | "timespanMs" => format!("{} ms", format_number(number, usize::from(number.abs() < 10.0))),
        _ => format_number(number, 3),
    }
}

fn format_bytes(byte_count: f64) -> String {
    if byte_count < 1024.0 {
        format!("{byte_count:.0} B")
    } else {
        format!("{} KiB", format_number(byte_count / 1024.0, usize::from(byte_count < 10_240.0)))
    }
}

/// Rounds `number` to `max_decimals`, without trailing zeros.
pub(super) fn format_number(number: f64, max_decimals: usize) -> String {
    let text = format!("{number:.max_decimals$}");
    if max_decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}
