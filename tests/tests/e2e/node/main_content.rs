//! Tests main content extraction (`onlyMainContent`), and the fallbacks when no main content is detected.

use porthole_tests::fixtures::pages::{concat_numbered, generate_filler_text};
use serde_json::{Value, json};

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        #[quick] boilerplate_is_removed_and_article_is_preserved,
        overlays_are_removed_and_fixed_position_app_is_preserved,
        sidebar_is_detected_by_position,
        content_is_not_misclassified_as_boilerplate,
        structure_inside_the_content_is_preserved,
        sections_with_only_tables_are_preserved,
        stated_metadata_is_reported,
        content_that_awaits_a_script_is_revealed,
        collapsed_content_is_expanded,
        end_of_long_text_is_preserved,
        undetected_main_content_returns_full_page_with_warning,
        failed_app_falls_back_to_noscript_content,
    ],
);

fn build_main_content_arguments(format: &str) -> Value {
    json!({ "onlyMainContent": true, "format": format })
}

fn build_paragraphs() -> String {
    concat_numbered(8, |n| format!("<p>Paragraph {n} says that {}</p>", generate_filler_text(n, 50)))
}

fn build_menu() -> String {
    concat_numbered(12, |n| format!("<li><a href=/menu/{n}>Menu entry {n}</a>"))
}

async fn boilerplate_is_removed_and_article_is_preserved(TestContext { client, site, .. }: TestContext<'_>) {
    let html = format!(
        "<header>Site banner<nav><ul>{}</ul></nav></header><main>
        <div class=hero><h1>Lamp review</h1><dl class=facts><dt>Weight<dd>3 kg<dt>Range<dd>12 miles</dl></div>
        <article>{}<table><tr><th>Wick<th>Lit<tr><td>A<td>Yes<tr><td>B<td>Yes</table><pre>trim(the_wick_of_the_lamp, at_dusk)\n}}\ntrim(the_wick_of_the_lamp, at_dusk)</pre>
        <p>See <a href=/chart>the chart</a> for more on that, since {}</article>
        <aside class=related><h2>Related</h2><a href=/other>Another story</a></aside></main><footer>All rights reserved</footer>",
        build_menu(), build_paragraphs(), generate_filler_text(9, 30)
    );
    let url = site.serve_page("/", html);
    let reply = client.read_page_with(&url, build_main_content_arguments("markdown")).await;
    for kind in ["main content only", "navigation", "the header", "the footer", "side columns"] {
        reply.assert_note(kind);
    }
    assert!(!reply.get_notes().contains("overlays"), "{}", reply.get_notes());
    reply.assert_contains_in_order(&[
        "# Lamp review",
        "3 kg",
        "12 miles",
        "Paragraph 1",
        "| B | Yes |",
        "at_dusk)\n}\ntrim(",
        "See the chart",
    ]);
    for boilerplate in ["Site banner", "Menu entry", "Another story", "All rights"] {
        reply.assert_excludes(boilerplate);
    }
    client
        .read_page_with(&url, build_main_content_arguments("links"))
        .await
        .assert_body_eq(&format!("- the chart — {}", site.build_url("/chart")));
    client
        .read_page(&url)
        .await
        .assert_contains_in_order(&["Site banner", "3 kg", "All rights"])
        .assert_no_notes();
}

async fn overlays_are_removed_and_fixed_position_app_is_preserved(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let article = format!("<h1>Story</h1>{}", build_paragraphs());
    let build_consent_text = |paragraph_count| {
        concat_numbered(paragraph_count, |n| {
            format!("<p>We and partner {n} store cookies, as {}", generate_filler_text(n + 20, 50))
        })
    };
    let button = "<button onclick=\"fetch('/clicked')\">Accept</button>";
    let (overlay_style, app_style) =
        ("style='position:fixed;inset:20%;background:white'", "style='position:fixed;inset:0;overflow:auto'");
    for html in [
        format!("<div>{article}<div {overlay_style}>{}{button}</div></div>", build_consent_text(1)),
        format!(
            "<div class=consent {overlay_style}>{}{button}</div><div>{article}</div>",
            build_consent_text(20)
        ),
        format!(
            "<div>{article}</div><dialog id=d>{}{button}</dialog><script>d.showModal()</script>",
            build_consent_text(20)
        ),
        format!(
            "<div {app_style}>{article}</div><div {overlay_style}>{}{button}</div>",
            build_consent_text(2)
        ),
        format!("<div {app_style}>{article}</div>"),
        format!(
            "<div class='app has-nav' {app_style}>{article}</div><p>Outside it, {}",
            generate_filler_text(3, 30)
        ),
    ] {
        let reply =
            client.read_page_with(&site.serve_page("/", html), build_main_content_arguments("text")).await;
        reply
            .assert_contains_in_order(&["Story", "Paragraph 1", "Paragraph 8"])
            .assert_excludes("cookies")
            .assert_excludes("Accept");
    }
    assert_eq!(site.get_request_count("/clicked"), 0);
}

async fn sidebar_is_detected_by_position(TestContext { client, site, .. }: TestContext<'_>) {
    let sidebar =
        "<div style='width:200px;flex:none'><p>Our shop opens at nine and closes at five on weekdays.</div>";
    let url = site.serve_page(
        "/",
        format!("<div style=display:flex><div><h1>Story</h1>{}</div>{sidebar}</div>", build_paragraphs()),
    );
    client
        .read_page_with(&url, build_main_content_arguments("text"))
        .await
        .assert_contains_in_order(&["Story", "Paragraph 8"])
        .assert_excludes("Our shop");
}

async fn content_is_not_misclassified_as_boilerplate(TestContext { client, site, .. }: TestContext<'_>) {
    let build_post = |n| {
        format!(
            "<div class=post><div class=author>Sailor {n}</div><p>Reply {n} says that {}</div>",
            generate_filler_text(n + 30, 50)
        )
    };
    let html = format!(
        "<nav>{}</nav><main><h1>Lake</h1><aside><dl><dt>Depth<dd>310 m</dl></aside><form><p>$39.99, out of stock</p><button>Buy</button></form>
        {}<section id=cookies><h2>Cookies</h2><p>Set it like so:</p><pre>set(cookie)</pre></section><aside>Danger: this deletes all.</aside>
        <h2 id=login>Login</h2><ul><li><a href=/a>Installer</a><li><a href=/b>Source</a></ul>{}</main>",
        build_menu(), build_paragraphs(), concat_numbered(3, build_post)
    );
    let reply =
        client.read_page_with(&site.serve_page("/", html), build_main_content_arguments("text")).await;
    reply
        .assert_contains_in_order(&[
            "310 m",
            "$39.99",
            "Cookies",
            "set(cookie)",
            "Danger",
            "Login",
            "Installer",
            "Source",
            "Sailor 2\n\nReply 2",
        ])
        .assert_excludes("Menu entry");
}

async fn structure_inside_the_content_is_preserved(TestContext { client, site, .. }: TestContext<'_>) {
    let html = format!(
        "<nav>{}</nav><article><h1>Moorings</h1>{}<p>A berth costs 48<sup><a href=#tax>1</a></sup> crowns a night, and {}
        <figure><pre><code>berth: north\nlength: 12</code></pre><figcaption>Listing 1</figcaption></figure>
        <figure><img alt='' src=data:,><figcaption>Photo: the north pier</figcaption></figure>
        <h2>Related fees</h2><table><tr><th>Item<th>Fee<tr><td><a href=/power>Power</a><td>5<tr><td>Water<td>2</table>
        <p>Save the file and restart the service to apply it.
        <div><button aria-expanded=false aria-controls=answer>Cards?</button><div id=answer hidden>Yes.</div></div>
        <details><summary>Dogs?</summary>On a lead.</details>
        <footer><ol><li id=tax>Excluding harbour tax.</ol></footer></article><footer>Imprint</footer>",
        build_menu(), build_paragraphs(), generate_filler_text(9, 30)
    );
    let url = site.serve_page("/", html);
    for format in ["text", "markdown"] {
        let reply = client.read_page_with(&url, build_main_content_arguments(format)).await;
        reply.assert_excludes("Menu entry").assert_excludes("Imprint").assert_contains_in_order(&[
            "Moorings",
            "berth: north\nlength: 12",
            "Listing 1",
            "Photo: the north pier",
            "Related fees",
            "Power",
            "Water",
            "Save the file",
            "Cards?",
            "Yes.",
            "Dogs?",
            "On a lead.",
            "Excluding harbour tax.",
        ]);
    }
}

async fn sections_with_only_tables_are_preserved(TestContext { client, site, .. }: TestContext<'_>) {
    let sections = concat_numbered(6, |n| {
        let rows = concat_numbered(5, |row| {
            format!("<tr><td><code>tool{n}{row}</code><td>list <a href=#r>routes</a>")
        });
        format!(
            "<div><div><h2>5.{n}. Topic {n}</h2></div><div><table><tr><th>command<th>description{rows}</table></div></div>"
        )
    });
    let html = format!(
        "<div><a href=/4>Prev</a> <a href=/6>Next</a></div><div><h1>Chapter 5</h1>{}{sections}</div>",
        build_paragraphs()
    );
    let reply =
        client.read_page_with(&site.serve_page("/", html), build_main_content_arguments("markdown")).await;
    let expected: Vec<_> = (1..=6).flat_map(|n| [format!("Topic {n}"), format!("tool{n}5")]).collect();
    reply.assert_contains_in_order(&expected).assert_excludes("Prev");
}

async fn stated_metadata_is_reported(TestContext { client, site, .. }: TestContext<'_>) {
    let json_ld = json!({ "@graph": [
        { "@type": "Review", "author": "A reader", "datePublished": "2020-01-01" },
        { "@type": "Article", "author": [{ "@id": "#desk" }, "Staff\nwriter"], "datePublished": "2026-03-04" },
        { "@type": "Person", "@id": "#desk", "name": "News desk" },
    ] });
    let build_byline = |n| format!("<p><a rel=author href=/{n}>Writer {n}</a>");
    for (head, expected) in [
        (
            format!("<html lang=en-GB><script type=application/ld+json>{{</script><script type=application/ld+json>{json_ld}</script>"),
            "Author: News desk, Staff writer\nPublished: 2026-03-04\nLanguage: en-GB\n",
        ),
        (
            "<META NAME=Author CONTENT=' The board '><meta property=article:modified_time content=2026-05-06>".to_owned(),
            "Author: The board\nModified: 2026-05-06\n",
        ),
        (build_byline(1), "Author: Writer 1\n"),
        (concat_numbered(3, build_byline), ""),
    ] {
        let url = site.serve_page("/", format!("{head}<h1>Story</h1>{}", build_paragraphs()));
        let reply = client.read_page_with(&url, build_main_content_arguments("text")).await;
        reply.assert_text_contains(&format!("URL: {url}\n{expected}\n"));
    }
}

async fn content_that_awaits_a_script_is_revealed(TestContext { client, site, .. }: TestContext<'_>) {
    for (style, is_revealed) in [
        ("opacity:0;transition:opacity 9s", true),
        ("visibility:hidden", true),
        ("opacity:0;position:fixed", false),
        ("display:none", false),
    ] {
        let html = format!(
            "<nav>{}</nav><div style='{style}'><h1>Story</h1>{}<p style=visibility:hidden>Tooltip</div>",
            build_menu(),
            build_paragraphs()
        );
        let reply = client.read_page(&site.serve_page("/", html)).await;
        assert_eq!(
            reply.assert_excludes("Tooltip").get_body().contains("Paragraph 8"),
            is_revealed,
            "{style}"
        );
    }
}

async fn collapsed_content_is_expanded(TestContext { client, site, .. }: TestContext<'_>) {
    let questions = concat_numbered(3, |n| {
        format!(
            "<details name=faq><summary>Question {n}?</summary><p>Answer {n} is that {}</details>",
            generate_filler_text(n + 10, 50)
        )
    });
    let tab = format!(
        "<div role=tabpanel hidden><p>The second tab says that {}</div>",
        generate_filler_text(15, 50)
    );
    let url = site.serve_page(
        "/",
        format!("<main><h1>Help</h1>{}{questions}{tab}<p hidden>Never shown</main>", build_paragraphs()),
    );
    let reply = client.read_page_with(&url, build_main_content_arguments("text")).await;
    reply
        .assert_contains_in_order(&["Answer 1", "Answer 3", "The second tab"])
        .assert_excludes("Never shown")
        .assert_excludes("folded");
}

async fn end_of_long_text_is_preserved(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page(
        "/",
        concat_numbered(550, |n| format!("<p>{n} {}", generate_filler_text(n, 330)))
            + "<p>So the journey ends.",
    );
    client
        .read_page_with(&url, json!({ "onlyMainContent": true, "find": "journey" }))
        .await
        .assert_contains_in_order(&["the journey ends"]);
}

async fn undetected_main_content_returns_full_page_with_warning(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let url =
        site.serve_page("/", format!("<nav><ul>{}</ul></nav><footer>Open daily</footer>", build_menu()));
    client
        .read_page_with(&url, build_main_content_arguments("text"))
        .await
        .assert_note("this is the whole page")
        .assert_contains_in_order(&["Menu entry 1", "Open daily"]);
}

async fn failed_app_falls_back_to_noscript_content(TestContext { client, site, .. }: TestContext<'_>) {
    let serve_app_shell = |fallback: &str| {
        site.serve_page(
            "/",
            format!("<div id=app></div><script src=/missing.js></script><noscript>{fallback}</noscript>"),
        )
    };
    client
        .read_page(&serve_app_shell(&build_paragraphs()))
        .await
        .assert_contains_in_order(&["Paragraph 1", "Paragraph 8"])
        .assert_note("for browsers without scripts");
    let shell_with_header =
        format!("<h1>Forum</h1><script src=/missing.js></script><noscript>{}</noscript>", build_paragraphs());
    client
        .read_page(&site.serve_page("/", shell_with_header))
        .await
        .assert_contains_in_order(&["Forum", "Paragraph 8"]);
    client
        .read_page(&serve_app_shell("Turn JavaScript on."))
        .await
        .assert_body_eq("(The page has no visible text.)");
}
