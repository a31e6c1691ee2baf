//! Tests the conversion of a page's visible content to Markdown.

use serde_json::json;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        document_structure_is_preserved,
        visual_only_semantics_are_preserved,
        table_columns_are_preserved,
        #[quick] link_urls_are_included_only_when_requested,
        markdown_and_text_formats_extract_same_content,
    ],
);

async fn assert_markdown_cases(TestContext { client, site, .. }: &TestContext<'_>, cases: &[(&str, &str)]) {
    for (html, expected_markdown) in cases {
        client
            .read_page_with(&site.serve_page("/", html), json!({ "format": "markdown" }))
            .await
            .assert_body_eq(expected_markdown);
    }
}

async fn document_structure_is_preserved(context: TestContext<'_>) {
    let cases = [
        (
            "<h1>Big<br>day</h1>Some <b>bold </b><b>and</b> <em>slanted</em>, <s>old</s><h3>Small</h3>",
            "# Big day\n\nSome **bold** **and** *slanted*, ~~old~~\n\n### Small",
        ),
        (
            "<ul><li>One<ol start=9><li>Nine<li hidden>No<li><p>Ten<p>More</ol><li>Two<ul><li>Deep</ul></ul>After",
            "- One\n\n  9. Nine\n  10. Ten\n\n      More\n- Two\n  - Deep\n\nAfter",
        ),
        (
            "<ul><li><input type=checkbox checked disabled> Done<li><input type=checkbox>Open</ul>",
            "- [x] Done\n- [ ] Open",
        ),
        (
            "<blockquote><p>Said<blockquote>Before</blockquote><pre>a\n\nb</pre></blockquote>Me",
            "> Said\n>\n> > Before\n>\n> ```\n> a\n> \n> b\n> ```\n\nMe",
        ),
        (
            "Run <code>a_b `c`</code><pre><code class=language-rust>  let <b>x</b> = *y;\n```\n</code></pre>",
            "Run `` a_b `c` ``\n\n````rust\n  let x = *y;\n```\n````",
        ),
        (
            "<div style='white-space:pre;font-family:monospace'><div>if a:</div><div>    b</div></div>",
            "```\nif a:\n    b\n```",
        ),
        (
            "See<img src=x alt='A [red] boat'><img src=y alt=''><img alt=Hidden hidden>here",
            "See ![A \\[red\\] boat] here",
        ),
        (
            "<p># 1 *star* snake_case 2 * 3 [a](b) &lt;i&gt;<p>1. Not a list",
            "\\# 1 \\*star\\* snake_case 2 * 3 [a\\](b) \\<i>\n\n1\\. Not a list",
        ),
        (
            "<a href=/><span></span>Words after <i class=icon></i>an empty span</a>",
            "Words after an empty span",
        ),
    ];
    assert_markdown_cases(&context, &cases).await;
}

async fn visual_only_semantics_are_preserved(context: TestContext<'_>) {
    let code_style = "style='white-space:pre;font-family:monospace'";
    let line_number_style = "style='user-select:none;font-family:monospace'";
    let cases = [
        (
            "2<sup>n</sup> (a+b)<sup>2</sup> 2<sup>1+n</sup> 101<sub>2</sub> H<sub>2</sub>O 1<sup>st</sup> so<sup>[3]</sup>",
            "2^n (a+b)^2 2^(1+n) 101_2 H2O 1st so[3]",
        ),
        ("<span style=text-decoration:line-through>$50</span> $30", "~~$50~~ $30"),
        (
            "<ol type=a><li>One<li>Two</ol>and<ol type=I start=14><li>Late</ol>",
            "- (a) One\n- (b) Two\n\nand\n\n- (XIV) Late",
        ),
        (
            "Free: <svg role=img width=9 height=9><title>No</title></svg> <span role=img aria-label=Yes></span>",
            "Free: ![No] ![Yes]",
        ),
        (
            &format!(
                "<pre><span {line_number_style}>1</span>if a:\n<span {line_number_style}>2</span>    b</pre>"
            ),
            "```\nif a:\n    b\n```",
        ),
        (
            &format!("<div><div {code_style}>if a:</div><div {code_style}>    b</div></div>"),
            "```\nif a:\n    b\n```",
        ),
        (
            &format!("<table><tr><td>1<td {code_style}>if a:<tr><td>2<td {code_style}>    b</table>"),
            "```\nif a:\n    b\n```",
        ),
    ];
    assert_markdown_cases(&context, &cases).await;
}

async fn table_columns_are_preserved(context: TestContext<'_>) {
    let cases = [
        (
            "<table><caption>Tides</caption><tr><th>Port<th colspan=2>Times<tr><td rowspan=2>A|B<td><td><b>9</b><br>10<tr><td>1<td>2</table>End",
            "Tides\n\n| Port | Times |  |\n| --- | --- | --- |\n| A\\|B |  | **9**<br>10 |\n|  | 1 | 2 |\n\nEnd",
        ),
        ("<table role=presentation><tr><td>a<td><td>c<tr><td><td>b</table>", "a\t\tc\n·\tb"),
        (
            "<table><tr><th>A<th>B<tr><td><td><pre>x\ny</pre></table>",
            "| A | B |\n| --- | --- |\n|  | `x y` |",
        ),
        (
            "<table><tr><th>Tons<td>5<tr><th>Crew<td>9</table>",
            "|  |  |\n| --- | --- |\n| Tons | 5 |\n| Crew | 9 |",
        ),
        (
            "<div role=table><div role=row><div role=columnheader>A</div><div role=columnheader>B</div></div><div role=row><div role=cell></div><div role=cell>2</div></div></div>",
            "| A | B |\n| --- | --- |\n|  | 2 |",
        ),
        (
            "<table><tr><td><h1>Layout</h1><td>Side<tr><td><table><tr><th>A<th>B<tr><td>1<td>2</table></table>",
            "# Layout\n\nSide\n\n| A | B |\n| --- | --- |\n| 1 | 2 |",
        ),
    ];
    assert_markdown_cases(&context, &cases).await;
}

async fn link_urls_are_included_only_when_requested(TestContext { client, site, .. }: TestContext<'_>) {
    let html = "<base href=/docs/>Hi!<a href='a (b)'>One</a> <a href='javascript:x()'>Two</a> <a href=/c><img src=i.png alt=Pic></a>
        <a href=/card><h2>Card</h2><p>Teaser</p></a>";
    let (url, origin) = (site.serve_page("/", html), site.build_url(""));
    let read_page = async |format, include_links| {
        client.read_page_with(&url, json!({ "format": format, "includeLinks": include_links })).await
    };
    read_page("markdown", false).await.assert_body_eq("Hi!One Two ![Pic]\n\n## Card\n\nTeaser");
    read_page("markdown", true).await.assert_body_eq(&format!(
        "Hi\\![One]({origin}/docs/a%20%28b%29) Two [![Pic]({origin}/docs/i.png)]({origin}/c)\n\n## [Card]({origin}/card)\n\nTeaser"
    ));
    read_page("text", true).await.assert_contains_in_order(&[
        format!("Hi!One <{origin}/docs/a%20(b)> Two"),
        format!("Teaser <{origin}/card>"),
    ]);
}

async fn markdown_and_text_formats_extract_same_content(TestContext { client, site, .. }: TestContext<'_>) {
    site.serve_page("/inner", "<h2>Framed</h2><ul><li>Item</ul>");
    let html = format!(
        "<h1 hidden>No</h1><p style='position:absolute;left:-9999px'>No<details><summary>Fold</summary><h2>Inside</h2></details>
        <div><template shadowrootmode=closed><h1>Shadow</h1><slot></slot></template><b>Slotted</b></div>
        <iframe src={}></iframe><p id=late></p><script>setTimeout(() => late.innerHTML = '<i>Late\\ufdd2\\ufdd0[\"heading\"]\\ufdd1</i>', 900)</script>",
        site.build_cross_site_url("/inner")
    );
    let url = site.serve_page("/", html);
    client
        .read_page(&url)
        .await
        .assert_body_eq("Fold\n\nInside\n\nShadow\n\nSlotted\n\nFramed\n\nItem\n\nLate[\"heading\"]");
    let expected_markdown =
        "Fold\n\n## Inside\n\n# Shadow\n\n**Slotted**\n\n## Framed\n\n- Item\n\n*Late[\"heading\"]*";
    client.read_page_with(&url, json!({ "format": "markdown" })).await.assert_body_eq(expected_markdown);
    client
        .read_page_with(&url, json!({ "format": "markdown", "selector": "iframe" }))
        .await
        .assert_body_eq("## Framed\n\n- Item");
}
