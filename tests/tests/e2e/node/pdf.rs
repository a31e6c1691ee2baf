//! Tests text extraction from valid, unreadable and malicious PDFs.

use porthole_tests::{
    fixtures::{
        mock_site::{MockResponse, get_unreachable_url},
        pages::{concat_numbered, generate_filler_text},
        pdf::{self, DRAW_IMAGE_OPERATORS},
    },
    harness::hosts,
};
use serde_json::json;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        pdf_is_extracted_by_page_for_every_delivery_method,
        #[quick] long_pdf_is_paginated_and_searchable,
        pages_argument_selects_pages,
        embedded_pdf_is_appended_to_its_page,
        unread_object_is_named_in_a_note,
        link_urls_appear_only_with_include_links,
        sideways_table_is_read_upright,
        exponents_and_drop_caps_keep_their_meaning,
        interleaved_columns_are_reported,
        chromium_generated_pdf_is_extracted,
        unreadable_pdf_returns_specific_error,
        malicious_pdf_does_not_crash_node,
    ],
);

fn build_pdf_response(file: Vec<u8>) -> MockResponse {
    MockResponse::new("application/pdf", file)
}

async fn pdf_is_extracted_by_page_for_every_delivery_method(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let file = pdf::build_pdf([
        pdf::build_text_stream("January\nHigh water at noon."),
        DRAW_IMAGE_OPERATORS.to_owned(),
        pdf::build_text_stream("March\nSpring tides."),
    ]);
    let url = site.serve_response("/tides", build_pdf_response(file.clone()));
    for response in [
        MockResponse::redirect_to("/tides"),
        MockResponse::from_body(file.clone()),
        MockResponse::new("application/octet-stream", file.clone())
            .header("content-disposition", "attachment"),
        MockResponse::new("text/html", file.clone()),
        MockResponse::new("text/html; charset=utf-8", file.clone()),
        MockResponse::new("text/plain", [b"\xef\xbb\xbf\r\n".as_slice(), &file].concat()),
        MockResponse::from_html("<script>location = '/tides'</script>"),
    ] {
        client
            .read_page(&site.serve_response("/", response))
            .await
            .assert_contains_in_order(&[
                "Title: Tide tables",
                "[Page 1 of 3]\nJanuary",
                "High water at noon.",
                "[Page 3 of 3]\nMarch",
                "Spring tides.",
            ])
            .assert_note("1 of the PDF's 3 pages had only images");
    }
    assert_eq!(site.get_request_count("/tides"), 2, "expected one request to /tides per read");
    client
        .read_page_with(&url, json!({ "format": "markdown" }))
        .await
        .assert_contains_in_order(&["[Page 1 of 3]\n#", "January"]);
    client.read_page_with(&url, json!({ "format": "links" })).await.assert_note("not a web page");
    client
        .export_page(&url)
        .await
        .assert_note(&format!("application/pdf file of {},", file.len() / 1000))
        .assert_note("read_page reads its text")
        .assert_contains_in_order(&["Filename: tides\n"])
        .assert_excludes("January");
    client
        .read_page(
            &site.serve_response("/", build_pdf_response("<!doctype html><html><p>Please sign in".into())),
        )
        .await
        .assert_body_eq("Please sign in");
}

async fn long_pdf_is_paginated_and_searchable(TestContext { client, site, .. }: TestContext<'_>) {
    let build_page = |n| {
        let fact = if n == 57 { "The lighthouse was rebuilt in 1874." } else { "" };
        pdf::build_text_stream(&format!(
            "Voyage {n}\n{}{fact}",
            concat_numbered(20, |line| generate_filler_text(n + line, 10) + "\n")
        ))
    };
    let url = site.serve_response("/", build_pdf_response(pdf::build_pdf((1..=60).map(build_page))));
    client
        .read_page(&url)
        .await
        .assert_contains_in_order(&[
            "[Page 1 of 60]",
            "[Truncated: showing the first 50,000",
            "Headings in the rest",
            "Page 60",
        ])
        .assert_no_notes();
    client
        .read_page_with(&url, json!({ "find": "when was the lighthouse rebuilt" }))
        .await
        .assert_contains_in_order(&["[offset=", "Page 57", "in 1874."]);
}

async fn pages_argument_selects_pages(TestContext { client, site, .. }: TestContext<'_>) {
    let file = pdf::build_pdf((1..=205).map(|n| pdf::build_text_stream(&format!("Sheet {n}."))));
    let url = site.serve_response("/", build_pdf_response(file));
    for (pages, expected_numbers) in [
        (json!(3), vec![3]),
        (json!("101 – 102, 1"), vec![1, 101, 102]),
        (json!("204-900"), vec![204, 205]),
        (json!("3-"), (3..=205).collect()),
    ] {
        let expected_pages: Vec<_> =
            expected_numbers.iter().map(|n| format!("[Page {n} of 205]\nSheet {n}.")).collect();
        // With `offset`, a capture of other pages would be used if it matched.
        let reply = client.read_page_with(&url, json!({ "pages": pages, "offset": 1 })).await;
        reply.assert_no_notes().assert_contains_in_order(&[&expected_pages.join("\n\n")[1..]]);
        assert_eq!(reply.text.matches("Sheet").count(), expected_numbers.len());
    }
    for (pages, expected_error) in
        [("1, 206", "last page is 205"), ("5-3", "pages must be"), ("0", "pages must be")]
    {
        client.read_page_with(&url, json!({ "pages": pages })).await.assert_error(expected_error);
    }
    let reply = client.read_page_with(&format!("{url}#page=150"), json!({ "maxChars": 500 })).await;
    assert!(reply.get_body().starts_with("[Page 150 of 205]"), "{}", reply.text);
}

async fn embedded_pdf_is_appended_to_its_page(TestContext { client, site, .. }: TestContext<'_>) {
    let file = pdf::build_pdf(["Berths cost 48 crowns.", "Fuel costs 7."].map(pdf::build_text_stream));
    let file_url = site.serve_response("/tariff", build_pdf_response(file.clone()));
    for element in [
        "<iframe src=/tariff width=600 height=400></iframe>",
        "<embed src=/tariff type=application/pdf width=600 height=400>",
        "<object data=/tariff type=application/pdf width=600 height=400> </object>",
    ] {
        let url = site.serve_page("/", format!("<h1>Notice</h1>{element}"));
        client
            .read_page_with(&url, json!({ "pages": "1" }))
            .await
            .assert_body_eq(&format!(
                "Notice\n\n[Embedded PDF: {file_url}]\n[Page 1 of 2]\nBerths cost 48 crowns."
            ))
            .assert_no_notes();
    }
    let fallback_url = site.serve_page("/", "<object data=/tariff type=application/pdf>No viewer</object>");
    client.read_page(&fallback_url).await.assert_contains_in_order(&["48 crowns", "Fuel costs 7."]);
    let hidden_url = site.serve_page("/", "Notice<iframe src=/tariff hidden></iframe>");
    client.read_page(&hidden_url).await.assert_body_eq("Notice").assert_no_notes();
    for media_type in ["text/html; charset=utf-8", "text/html", "text/plain"] {
        site.serve_response("/tariff", MockResponse::new(media_type, file.clone()));
        client
            .read_page(&site.serve_page("/", "Notice<iframe src=/tariff></iframe>"))
            .await
            .assert_contains_in_order(&["Notice\n\n[Embedded PDF: ", "48 crowns"])
            .assert_excludes("%PDF")
            .assert_no_notes();
    }
    site.serve_response("/tariff", build_pdf_response(b"%PDF-1.4 and so on".to_vec()));
    let damaged_url = site.serve_page("/", "Notice<iframe src=/tariff></iframe>");
    client
        .read_page(&damaged_url)
        .await
        .assert_body_eq("Notice")
        .assert_note(&format!("(first: {file_url})"));
}

async fn unread_object_is_named_in_a_note(TestContext { client, site, .. }: TestContext<'_>) {
    let build_object = |url: &str| format!("<object data='{url}' type=application/pdf>No viewer</object>");
    let file = pdf::build_pdf([pdf::build_text_stream("Berths cost 48 crowns.")]);
    let file_urls =
        ["/a", "/b", "/c", "/d"].map(|path| site.serve_response(path, build_pdf_response(file.clone())));
    for urls in [
        vec![site.serve_response("/denied", MockResponse::from_html("Forbidden").status(403))],
        vec![get_unreachable_url()],
        file_urls.to_vec(),
    ] {
        let html: String = urls.iter().map(|url| build_object(url)).collect();
        client
            .read_page(&site.serve_page("/", html))
            .await
            .assert_note(&format!("1 visible frame on the page (first: {})", urls.last().unwrap()));
    }
    // A URL of another scheme is not requested, so it does not count towards the limit of three files.
    let html = ["httpx:foo", "httpx:bar", "httpx:baz", "/a"].map(build_object).concat();
    client
        .read_page(&site.serve_page("/", html))
        .await
        .assert_contains_in_order(&["48 crowns"])
        .assert_excludes("visible frame");
}

async fn link_urls_appear_only_with_include_links(TestContext { client, site, .. }: TestContext<'_>) {
    let stream = pdf::build_positioned_stream([(72.0, 600.0, 11, "See the tariff")]);
    let url =
        site.serve_response("/", build_pdf_response(pdf::build_linked_pdf(&stream, "https://example.com/")));
    for (format, includes_links, expected_text) in [
        ("markdown", false, "See the tariff"),
        ("markdown", true, "[See the tariff](https://example.com/)"),
        ("text", true, "See the tariff <https://example.com/>"),
    ] {
        client
            .read_page_with(&url, json!({ "format": format, "includeLinks": includes_links }))
            .await
            .assert_body_eq(&format!("[Page 1 of 1]\n{expected_text}"));
    }
}

async fn sideways_table_is_read_upright(TestContext { client, site, .. }: TestContext<'_>) {
    let rows =
        [["Item", "2030", "2031"], ["Berths", "135", "150"], ["Fuel", "44", "47"], ["Pilots", "8", "9"]];
    let runs = [500.0, 482.0, 464.0, 446.0].into_iter().zip(rows).flat_map(|(y, row)| {
        [72.0, 182.0, 292.0].into_iter().zip(row).map(move |(x, text)| (x, y, 11, text))
    });
    let table = pdf::build_positioned_stream(runs);
    for matrix in ["0 1 -1 0 612 0", "0 -1 1 0 0 792", "-1 0 0 -1 612 792"] {
        let url =
            site.serve_response("/", build_pdf_response(pdf::build_pdf([format!("{matrix} cm {table}")])));
        client.read_page_with(&url, json!({ "format": "markdown" })).await.assert_contains_in_order(&[
            "| Item | 2030 | 2031 |",
            "| Berths | 135 | 150 |",
            "| Pilots | 8 | 9 |",
        ]);
    }
    // The height overflows `f32`, so the rotated copy of the page is invalid.
    let media_box = format!("/MediaBox [0 0 612 1{}.0]", "0".repeat(39));
    let file = pdf::assemble_pdf_with_page_entries(
        &[format!("0 1 -1 0 612 0 cm {table}").into()],
        "",
        &media_box,
        None,
    );
    client
        .read_page(&site.serve_response("/", build_pdf_response(file)))
        .await
        .assert_contains_in_order(&["[Page 1 of 1]", "Berths"])
        .assert_note("This PDF is damaged");
}

async fn exponents_and_drop_caps_keep_their_meaning(TestContext { client, site, .. }: TestContext<'_>) {
    let footnote =
        [(72.0, 670.0, 11, "Revenue was 250"), (158.3, 674.0, 7, "1"), (165.5, 670.0, 11, "million.")];
    let power =
        "BT /F 11 Tf 72 700 Td (The tank holds 10) Tj /F 7 Tf 4 Ts (6) Tj /F 11 Tf 0 Ts ( litres.) Tj ET\n";
    let drop_cap = [
        (72.0, 672.0, 48, "T"),
        (104.0, 700.0, 11, "he harbour board met on Monday and"),
        (104.0, 686.0, 11, "agreed that the northern pier must be"),
        (104.0, 672.0, 11, "closed for the whole of the winter so"),
        (72.0, 658.0, 11, "that divers can replace the old piles."),
    ];
    for (stream, expected_fragments) in [
        (power.to_owned(), ["holds 10^6", " litres."]),
        (power.to_owned() + &pdf::build_positioned_stream(footnote), ["10^6 litres.", "250^1 million."]),
        (pdf::build_positioned_stream(drop_cap), ["The harbour board", "must be closed"]),
    ] {
        let url = site.serve_response("/", build_pdf_response(pdf::build_pdf([stream])));
        client.read_page(&url).await.assert_contains_in_order(&expected_fragments).assert_no_notes();
    }
}

async fn interleaved_columns_are_reported(TestContext { client, site, .. }: TestContext<'_>) {
    let build_line = |side, n| format!("the {side} column of the paper goes on in line {n}");
    let sidebar = (0..4_u8).map(|n| (40.0, 670.0 - f32::from(n) * 12.0, 8, format!("Received on day {n}")));
    let body = (0..8_u8).map(|n| (120.0, 700.0 - f32::from(n) * 12.0, 10, build_line("wide", n).repeat(2)));
    let full_width = [
        (40.0, 712.0, 10, build_line("top", 0).repeat(2)),
        (40.0, 604.0, 10, build_line("end", 0).repeat(2)),
    ];
    let file = pdf::build_pdf([pdf::build_positioned_stream(sidebar.chain(body).chain(full_width))]);
    client
        .read_page(&site.serve_response("/", build_pdf_response(file)))
        .await
        .assert_note("(first: page 1), lines from adjacent columns");
}

async fn chromium_generated_pdf_is_extracted(TestContext { client, site, .. }: TestContext<'_>) {
    let temp_directory = tempfile::tempdir().unwrap();
    let html = "<meta charset=utf-8><title>Notice</title><h1>Gezeiten für Köln</h1><p>Маяк в гавани.<p style='break-before:page'>Second sheet.";
    std::fs::write(temp_directory.path().join("page.html"), html).unwrap();
    let mut chromium = hosts::build_isolated_command(
        hosts::write_offline_chrome_wrapper(&temp_directory, &hosts::find_full_chromium()),
        &temp_directory,
        &[],
    );
    chromium.args([
        "--headless",
        "--user-data-dir=profile",
        "--no-pdf-header-footer",
        "--print-to-pdf=page.pdf",
        "page.html",
    ]);
    chromium.output().await.unwrap();
    let url = site.serve_response(
        "/",
        build_pdf_response(std::fs::read(temp_directory.path().join("page.pdf")).unwrap()),
    );
    client
        .read_page(&url)
        .await
        .assert_contains_in_order(&[
            "Title: Notice",
            "Gezeiten für Köln",
            "Маяк в гавани.",
            "[Page 2 of 2]\nSecond sheet.",
        ])
        .assert_no_notes();
}

async fn unreadable_pdf_returns_specific_error(TestContext { client, site, .. }: TestContext<'_>) {
    let key = "ab".repeat(32);
    let encryption_dictionary = format!("<</Filter /Standard /V 1 /R 2 /P -4 /O <{key}> /U <{key}>>>");
    let encrypted_pdf = pdf::assemble_pdf(
        &[b"scrambled".to_vec()],
        "/FlateDecode",
        Some(("/Encrypt", &encryption_dictionary)),
    );
    for (file, expected_error) in [
        (pdf::build_pdf([DRAW_IMAGE_OPERATORS.to_owned()]), "it is probably a scan"),
        (encrypted_pdf, "needs a password"),
        (b"%PDF-1.4 and so on".to_vec(), "the PDF is damaged"),
        (Vec::new(), "the PDF is damaged"),
        ([b"%PDF-1.4\n".to_vec(), vec![0; 33 << 20]].concat(), "larger than 32 MiB"),
    ] {
        client
            .read_page(&site.serve_response("/", build_pdf_response(file)))
            .await
            .assert_error(expected_error);
    }
    let complete_pdf =
        pdf::build_pdf((1..=9).map(|n| pdf::build_text_stream(&format!("Sheet {n}\nIts words."))));
    client
        .read_page(
            &site.serve_response("/", build_pdf_response(complete_pdf[..complete_pdf.len() / 2].to_vec())),
        )
        .await
        .assert_contains_in_order(&["Sheet 1"])
        .assert_note("This PDF is damaged");
}

async fn malicious_pdf_does_not_crash_node(TestContext { client, site, .. }: TestContext<'_>) {
    // A decompression bomb: 8 GB of spaces, deflated twice. Each full flush emits identical bytes, so one `block` is
    // compressed and then repeated.
    let mut compressor = flate2::Compress::new(flate2::Compression::best(), false);
    let mut block = Vec::with_capacity(1 << 16);
    compressor.compress_vec(&vec![b' '; 1 << 22], &mut block, flate2::FlushCompress::Full).unwrap();
    let decompression_bomb =
        pdf::deflate(|writer| writer.write_all(&[&[0x78, 0x9c][..], &block.repeat(2_000)].concat()).unwrap());
    let malicious_pdfs = [
        pdf::assemble_pdf(&[decompression_bomb], "[/FlateDecode /FlateDecode]", None),
        pdf::assemble_pdf(&[], "", Some(("/Deep", &"[".repeat(1_000_000)))),
        pdf::build_pdf(["[".repeat(1_000_000) + " TJ"]),
    ];
    for file in malicious_pdfs {
        let reply = client.read_page(&site.serve_response("/", build_pdf_response(file))).await;
        assert!(
            reply.text.contains("PDF")
                || reply.text.contains("more complex")
                || reply.get_body() == "[Page 1 of 1]",
            "{}",
            reply.text
        );
        client.read_page(&site.serve_page("/", "Still here")).await.assert_body_eq("Still here");
    }
}
