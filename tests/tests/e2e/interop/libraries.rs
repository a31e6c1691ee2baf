//! Tests `read_page` on pages that real libraries render. The pages are in `tests/pages`.

use std::iter::once;

use porthole_tests::{
    fixtures::{
        libraries::{StreamlitApp, serve_bundle, serve_library_page, serve_mkdocs_site},
        mock_site::MockResponse,
        pdf::{build_pdf, build_text_stream},
    },
    harness::mcp_client::McpReply,
};
use serde_json::json;
use tempfile::TempDir;

use crate::runner::TestContext;

crate::scenarios!(
    shared(BINARY): [
        mathjax_2_formulas_are_tex,
        mathjax_3_formulas_are_tex,
        mathjax_4_formulas_are_tex,
        katex_formulas_are_tex,
        monaco_code_is_complete,
        codemirror_code_is_complete,
        ag_grid_is_a_table_in_screen_order,
        react_virtuoso_chat_is_read_from_its_start,
        react_window_list_is_complete_or_counted,
        pdfjs_text_layers_are_read,
        #[slow] streamlit_data_frame_and_slow_query_are_read,
        bokeh_canvas_is_noted,
        mkdocs_tabs_follow_their_labels,
        reveal_slides_and_fragments_are_read,
        scalar_operations_are_read_or_noted,
        mermaid_labels_are_in_screen_order,
        plotly_labels_are_in_screen_order,
    ],
);

const LAST_PARAGRAPH: &str = "End of the page.";

/// Asserts that `actual` and `expected` have the same lines, and reports the first difference.
#[track_caller]
fn assert_lines_eq(reply: &McpReply, actual: &[&str], expected: &[&str]) {
    let index = actual.iter().zip(expected).take_while(|(left, right)| left == right).count();
    assert!(
        actual == expected,
        "line {index} is {:?}, expected {:?} ({} lines, expected {}), in:\n{}",
        actual.get(index),
        expected.get(index),
        actual.len(),
        expected.len(),
        reply.text.chars().take(1000).collect::<String>()
    );
}

fn list_non_empty_lines(text: &str) -> Vec<&str> {
    text.lines().filter(|line| !line.is_empty()).collect()
}

/// Asserts that the body of `reply` is `expected`, ignoring empty lines.
#[track_caller]
fn assert_body_lines(reply: &McpReply, expected: &str) {
    assert_lines_eq(reply, &list_non_empty_lines(reply.get_body()), &list_non_empty_lines(expected));
}

/// Asserts that the body of `reply` is `expected`, ignoring empty lines, and that `reply` has no note.
#[track_caller]
fn assert_complete_page(reply: &McpReply, expected: &str) {
    assert_body_lines(reply, expected);
    reply.assert_no_notes();
}

/// Asserts that `reply` has exactly one note, which contains `fragment`.
#[track_caller]
fn assert_single_note(reply: &McpReply, fragment: &str) {
    let notes = reply.assert_note(fragment).list_page_notes();
    assert_eq!(notes.len(), 1, "{notes:?}");
}

/// Returns the text of a page that has `content` between `heading` and `LAST_PARAGRAPH`.
fn build_page_text(heading: &str, content: &str) -> String {
    format!("{heading}\n\n{content}\n\n{LAST_PARAGRAPH}")
}

fn join_lines(lines: impl Iterator<Item = String>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}

/// Reads `formulas.html` as text with each of `queries`, and as markdown with the first.
async fn assert_formulas_are_tex(TestContext { client, site, .. }: TestContext<'_>, queries: &[String]) {
    let page_url = serve_library_page(site, "formulas.html");
    for query in queries {
        assert_complete_page(
            &client.read_page(&format!("{page_url}?{query}")).await,
            "Take \\frac{3}{4} of 10^{6} and add \\sqrt{49} to it.\n\\frac{1}{2}\nThat is all.",
        );
    }
    client
        .read_page_with(&format!("{page_url}?{}", queries[0]), json!({ "format": "markdown" }))
        .await
        .assert_contains_in_order(&[
            "\nTake $\\frac{3}{4}$ of $10^{6}$ and add $\\sqrt{49}$ to it.\n",
            "$\\frac{1}{2}$",
            "\nThat is all.",
        ])
        .assert_no_notes();
}

fn list_mathjax_queries(library: &str) -> [String; 4] {
    [("chtml", "tex"), ("chtml", "mathml"), ("svg", "tex"), ("svg", "mathml")]
        .map(|(output, input)| format!("library={library}&output={output}&input={input}"))
}

async fn mathjax_2_formulas_are_tex(context: TestContext<'_>) {
    assert_formulas_are_tex(context, &list_mathjax_queries("mathjax2")).await;
}

async fn mathjax_3_formulas_are_tex(context: TestContext<'_>) {
    assert_formulas_are_tex(context, &list_mathjax_queries("mathjax3")).await;
}

async fn mathjax_4_formulas_are_tex(context: TestContext<'_>) {
    assert_formulas_are_tex(context, &list_mathjax_queries("mathjax4")).await;
}

async fn katex_formulas_are_tex(context: TestContext<'_>) {
    assert_formulas_are_tex(context, &["library=katex&input=tex".to_owned()]).await;
}

/// Returns what `buildSourceCode` in `source_code.js` returns.
fn build_source_code(line_count: usize) -> String {
    join_lines((1..=line_count / 10).map(|index| {
        format!(
            "def search_{index}(items, lo=0):
    hi = len(items) - {index}
    while lo < hi:
        lo += 1
        lo += 1

    total  =  {index}00


    return lo"
        )
    }))
}

/// Asserts that `reply` has exactly the `line_count` lines of the editor, the empty ones included, and no note.
#[track_caller]
fn assert_editor_page(reply: &McpReply, line_count: usize) {
    let expected = build_page_text("Editor", &build_source_code(line_count));
    assert_lines_eq(reply, &Vec::from_iter(reply.get_body().lines()), &Vec::from_iter(expected.lines()));
    reply.assert_no_notes();
}

async fn monaco_code_is_complete(TestContext { client, site, .. }: TestContext<'_>) {
    let url = serve_library_page(site, "monaco.html");
    assert_editor_page(&client.read_page(&url).await, 200);
    client
        .read_page_with(&url, json!({ "format": "markdown" }))
        .await
        .assert_contains_in_order(&["# Editor\n\n```", &format!("\n{}\n```\n", build_source_code(200))])
        .assert_no_notes();
}

async fn codemirror_code_is_complete(TestContext { client, site, .. }: TestContext<'_>) {
    serve_bundle(site, "codemirror.js").await;
    let page_url = serve_library_page(site, "codemirror.html");
    // With `auto`, the document is the scroll container.
    for height in ["400px", "auto"] {
        assert_editor_page(&client.read_page(&format!("{page_url}?height={height}")).await, 300);
    }
}

async fn ag_grid_is_a_table_in_screen_order(TestContext { client, site, .. }: TestContext<'_>) {
    let unpinned_columns = (1..=20).filter(|column| ![5, 10].contains(column));
    let columns: Vec<_> = once(5).chain(unpinned_columns).chain(once(10)).collect();
    let cell_prefixes = once("Column ".to_owned()).chain((1..=60).map(|row| format!("r{row}c")));
    let rows: Vec<Vec<_>> = cell_prefixes
        .map(|prefix| columns.iter().map(|column| format!("{prefix}{column}")).collect())
        .collect();
    let url = serve_library_page(site, "ag_grid.html");

    let text_table = join_lines(rows.iter().map(|cells| cells.join("\t")));
    assert_complete_page(&client.read_page(&url).await, &build_page_text("Grid", &text_table));

    let mut markdown_rows = rows;
    markdown_rows.insert(1, vec!["---".to_owned(); columns.len()]);
    let markdown_table = join_lines(markdown_rows.iter().map(|cells| format!("| {} |", cells.join(" | "))));
    assert_complete_page(
        &client.read_page_with(&url, json!({ "format": "markdown" })).await,
        &build_page_text("# Grid", &markdown_table),
    );
}

async fn react_virtuoso_chat_is_read_from_its_start(TestContext { client, site, .. }: TestContext<'_>) {
    serve_bundle(site, "react_virtuoso.js").await;
    let messages = (0..200).map(|index| match index % 10 {
        4..=6 => "OK".to_owned(),
        _ => format!("Message {index}"),
    });
    assert_complete_page(
        &client.read_page(&serve_library_page(site, "react_virtuoso.html")).await,
        &build_page_text("Chat", &join_lines(messages)),
    );
}

async fn react_window_list_is_complete_or_counted(TestContext { client, site, .. }: TestContext<'_>) {
    serve_bundle(site, "react_window.js").await;
    let page_url = serve_library_page(site, "react_window.html");
    let build_expected_text = |row_count: usize| {
        build_page_text("Orders", &join_lines((1..=row_count).map(|row| format!("Order {row}"))))
    };
    assert_complete_page(
        &client.read_page(&format!("{page_url}?rowCount=300")).await,
        &build_expected_text(300),
    );

    // The rows declare the total in `aria-setsize`.
    let reply =
        client.read_page_with(&format!("{page_url}?rowCount=100000"), json!({ "maxChars": 200_000 })).await;
    let read_count = reply.get_body().matches("Order ").count();
    assert_body_lines(&reply, &build_expected_text(read_count));
    assert_single_note(&reply, &format!(" {read_count} of its 100000 rows were read"));
    assert!(read_count >= 300, "read_count is {read_count}");
}

async fn pdfjs_text_layers_are_read(TestContext { client, site, .. }: TestContext<'_>) {
    // The viewer keeps at most 10 pages rendered.
    let pages: Vec<_> = (1..=12)
        .map(|page| format!("Chapter {page}\nHigh tide is at {page}:15.\nLow tide is at {page}:45."))
        .collect();
    let pdf = build_pdf(pages.iter().map(|page| build_text_stream(page)));
    site.serve_response("/document.pdf", MockResponse::new("application/pdf", pdf));
    assert_complete_page(&client.read_page(&serve_library_page(site, "pdfjs.html")).await, &pages.join("\n"));
}

async fn streamlit_data_frame_and_slow_query_are_read(TestContext { client, .. }: TestContext<'_>) {
    let app = StreamlitApp::start().await;
    assert_complete_page(
        &client.read_page(&format!("{}/?slow=1", app.origin)).await,
        &build_page_text("Harbor traffic", "The query found 42 ships."),
    );
    // The data frame is a canvas whose fallback content is a table.
    assert_complete_page(
        &client.read_page(&app.origin).await,
        &build_page_text("Harbor traffic", "Port\tShips\nBergen\t120\nCadiz\t85\nGdansk\t240"),
    );
}

async fn bokeh_canvas_is_noted(TestContext { client, site, .. }: TestContext<'_>) {
    let reply = client.read_page(&serve_library_page(site, "bokeh.html")).await;
    assert_body_lines(&reply, &build_page_text("Sales", ""));
    assert_single_note(&reply, "canvas");
    reply.assert_note("600 × 400 px").assert_note("\"screenshot\"");
}

async fn mkdocs_tabs_follow_their_labels(TestContext { client, site, .. }: TestContext<'_>) {
    let output_directory = TempDir::new().unwrap();
    let url = serve_mkdocs_site(site, output_directory.path()).await;
    let reply = client.read_page(&url).await;
    // The theme's header precedes the article.
    let article_offset = reply.get_body().find("Choose a platform.").unwrap_or_default();
    assert_lines_eq(
        &reply,
        &list_non_empty_lines(&reply.get_body()[article_offset..]),
        &[
            "Choose a platform.",
            "Linux",
            "Use the Debian package.",
            "apt install harbor",
            "macOS",
            "Use the Homebrew formula.",
            "Windows",
            "Use the MSI installer.",
            "Then restart the shell.",
            "Made with Material for MkDocs",
        ],
    );
    reply.assert_no_notes();

    client
        .read_page_with(&url, json!({ "includeCollapsed": false }))
        .await
        .assert_contains_in_order(&["Linux", "Use the Debian package.", "Then restart the shell."])
        .assert_excludes("Homebrew")
        .assert_excludes("MSI");
}

async fn reveal_slides_and_fragments_are_read(TestContext { client, site, .. }: TestContext<'_>) {
    let slides = [
        "Harbor report\nResults of the year.",
        "Traffic\nShips came from 14 ports.",
        "Cargo\nGrain rose by 8%.",
        "Passengers\nFerries carried 52,000.",
        "Plans\nDredge the channel.\nExtend the pier.",
        "Costs\nThe budget is 3 million.",
        "Risks\nStorms delay the work.",
        "Questions\nWrite to the harbor office.",
    ];
    let url = serve_library_page(site, "reveal.html");
    assert_complete_page(&client.read_page(&url).await, &slides.join("\n"));
    assert_body_lines(&client.read_page_with(&url, json!({ "includeCollapsed": false })).await, slides[0]);
}

async fn scalar_operations_are_read_or_noted(TestContext { client, site, .. }: TestContext<'_>) {
    let descriptions = ["ships", "berths", "crews", "cargoes"].map(|tag| {
        ["get", "post", "put", "delete"].map(|method| format!("Description of {method} on {tag}."))
    });
    let expected: Vec<_> = descriptions.as_flattened().iter().map(String::as_str).collect();
    let reply = client.read_page(&serve_library_page(site, "scalar.html")).await;
    let actual: Vec<_> = reply.get_body().lines().filter(|line| line.starts_with("Description of")).collect();
    if actual.len() >= expected.len() {
        assert_lines_eq(&reply, &actual, &expected);
        reply.assert_no_notes();
    } else {
        // Only the 4 operations of the first tag are rendered without a click.
        assert_lines_eq(&reply, &actual, &expected[..4]);
        assert_single_note(&reply, "would load more content when clicked");
    }
}

/// Asserts that `reply` has `labels` in order, with any whitespace between them, and a note about the diagram.
#[track_caller]
fn assert_diagram_page(reply: &McpReply, heading: &str, labels: &[&str]) {
    let actual_text = Vec::from_iter(reply.get_body().split_whitespace()).join(" ");
    assert_eq!(actual_text, format!("{heading} {} {LAST_PARAGRAPH}", labels.join(" ")));
    assert_single_note(reply, "diagram");
}

async fn mermaid_labels_are_in_screen_order(TestContext { client, site, .. }: TestContext<'_>) {
    assert_diagram_page(
        &client.read_page(&serve_library_page(site, "mermaid.html")).await,
        "Release process",
        &["Build", "passes", "Review", "approved", "Deploy"],
    );
}

async fn plotly_labels_are_in_screen_order(TestContext { client, site, .. }: TestContext<'_>) {
    assert_diagram_page(
        &client.read_page(&serve_library_page(site, "plotly.html")).await,
        "Harvest",
        &["Harvest by fruit", "Apples 30 t", "Pears 20 t", "Plums 10 t", "0 10 20 30", "Tonnes"],
    );
}
