//! Runs the cases in `tests/pages/reading`. Each file starts with HTML that all its cases share. A case is:
//!
//! ```text
//! === name
//! HTML
//! --- {"arguments": "of read_page"}
//! Note: a part of each expected note, if any
//! The expected body
//! ```
//!
//! The last three parts may repeat.

use porthole_tests::get_repository_path;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        inline_notation_reads_as_displayed,
        icons_have_names_or_placeholders,
        tables_and_code_keep_their_layout,
        rows_of_a_long_table_keep_their_differences,
        collapsed_content_follows_its_label,
        missing_content_is_collected_or_noted,
    ],
);

async fn run_cases(TestContext { client, site, .. }: TestContext<'_>, file_name: &str) {
    let source = std::fs::read_to_string(get_repository_path("tests/pages/reading").join(file_name)).unwrap();
    let source = source.replace("{origin}", &site.build_url(""));
    let (shared_html, cases) = source.split_once("\n=== ").unwrap();
    let mut failures = Vec::new();
    for case in cases.split("\n=== ") {
        let (head, expectations) = case.split_once("\n--- ").unwrap();
        let (name, html) = head.split_once('\n').unwrap();
        let url = site.serve_page("/", format!("{shared_html}{html}"));
        for expectation in expectations.split("\n--- ") {
            let (arguments, expected) = expectation.trim_end().split_once('\n').unwrap();
            let (expected_notes, expected_lines): (Vec<_>, Vec<_>) =
                expected.lines().partition(|line| line.starts_with("Note: "));
            let reply = client.read_page_with(&url, serde_json::from_str(arguments).unwrap()).await;
            let notes = reply.list_page_notes();
            let has_expected_notes = notes.len() == expected_notes.len()
                && expected_notes
                    .iter()
                    .all(|note| notes.concat().contains(note.trim_start_matches("Note: ")));
            if !has_expected_notes || reply.get_body() != expected_lines.join("\n") {
                failures.push(format!("{name} {arguments}\nexpected:\n{expected}\nactual:\n{}", reply.text));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

async fn inline_notation_reads_as_displayed(context: TestContext<'_>) {
    run_cases(context, "inline.txt").await;
}

async fn icons_have_names_or_placeholders(context: TestContext<'_>) {
    run_cases(context, "icons.txt").await;
}

async fn tables_and_code_keep_their_layout(context: TestContext<'_>) {
    run_cases(context, "tables.txt").await;
}

async fn rows_of_a_long_table_keep_their_differences(TestContext { client, site, .. }: TestContext<'_>) {
    let (mut html, mut expected_lines) = (String::new(), Vec::new());
    for row in 1..=300 {
        let (cell_html, expected_text) = match row {
            210 | 220 => ("<td class=sold>$5", "~~$5~~"),
            230 | 231 => ("<td>$5<span style=opacity:0>hidden</span>", "$5"),
            240 | 241 => ("<td>10<sup>3</sup>", "10^3"),
            250 => ("<td>$5", "$5 each"),
            260 => ("<td>\n  $5\n  net ", "$5 net"),
            _ => ("<td>$5", "$5"),
        };
        html.extend([format!("<tr><td><a href=/items/{row}>Item {row}</a>"), cell_html.to_owned()]);
        expected_lines.extend((row != 270).then(|| format!("Item {row}\t{expected_text}")));
    }
    let style =
        ".sold { text-decoration: line-through } tr:nth-child(250) td + td::after { content: ' each' }
        tr:nth-child(270) { opacity: 0 }";
    let url = site.serve_page("/", format!("<style>{style}</style><table>{html}</table>"));
    client.read_page(&url).await.assert_body_eq(&expected_lines.join("\n"));
}

async fn collapsed_content_follows_its_label(context: TestContext<'_>) {
    run_cases(context, "collapsed.txt").await;
}

async fn missing_content_is_collected_or_noted(context: TestContext<'_>) {
    run_cases(context, "completeness.txt").await;
}
