//! Tests reading Word, Excel, PowerPoint, OpenDocument, EPUB and RTF files.

use porthole_tests::fixtures::{
    mock_site::{MockResponse, MockSite},
    office::{
        build_docx, build_epub, build_open_document, build_part, build_relationships, build_word_paragraph,
        build_zip,
    },
    pages::{concat_numbered, generate_filler_text},
};
use serde_json::json;

use crate::TestContext;

crate::scenarios!(
    shared(BINARY): [
        #[quick] document_is_detected_by_content,
        word_document_keeps_its_structure_and_annotations,
        superscript_is_marked_or_reported,
        workbook_includes_every_sheet_and_formula,
        presentation_has_slide_numbers_and_speaker_notes,
        open_document_epub_and_rtf_are_read,
        long_document_is_paginated_and_searchable,
        unreadable_document_returns_specific_error,
    ],
);

const DOCX_MEDIA_TYPE: &str = "application/vnd.openxmlformats-officedocument.wordprocessingml.document";

fn serve_file(site: &MockSite, file: impl Into<Vec<u8>>) -> String {
    site.serve_response("/file", MockResponse::new("application/octet-stream", file))
}

fn build_word_heading(text: &str) -> String {
    format!(r#"<w:p><w:pPr><w:outlineLvl w:val="0"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"#)
}

async fn document_is_detected_by_content(TestContext { client, site, .. }: TestContext<'_>) {
    let file = build_docx(&build_word_paragraph("A berth costs 48 crowns."), []);
    for response in [
        MockResponse::new(DOCX_MEDIA_TYPE, file.clone()),
        MockResponse::from_body(file.clone()),
        MockResponse::new("application/zip", file.clone()).header("content-disposition", "attachment"),
        MockResponse::new("application/pdf", file.clone()),
        MockResponse::new("text/plain", file.clone()),
        MockResponse::new("text/html; charset=utf-8", file.clone()),
    ] {
        let reply = client.read_page(&site.serve_response("/", response)).await;
        reply.assert_body_eq("A berth costs 48 crowns.").assert_no_notes();
    }
    let url = site.serve_response("/tariff.docx", MockResponse::from_body(file));
    client.read_page_with(&url, json!({ "pages": "2" })).await.assert_note("pages applies only to a PDF");
    client.export_page(&url).await.assert_note("read_page reads its text");
    let html_export =
        MockResponse::new("application/vnd.ms-excel", "<html><table><tr><td>Berth<td>48</table>")
            .header("content-disposition", "attachment");
    client.read_page(&site.serve_response("/", html_export)).await.assert_body_eq("Berth\t48");
    let archive = build_zip([("OEBPS/list.txt".to_owned(), "Not a document".to_owned())]);
    client.read_page(&serve_file(site, archive)).await.assert_error("not binary files");
}

async fn word_document_keeps_its_structure_and_annotations(
    TestContext { client, site, .. }: TestContext<'_>,
) {
    let build_cell = |text| format!("<w:tc>{}</w:tc>", build_word_paragraph(text));
    let body_xml = format!(
        r#"{}<w:p><w:r><w:t>Holds 10</w:t></w:r><w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>6</w:t></w:r>
        <w:r><w:t> litres for 10</w:t><w:noBreakHyphen/><w:t>20 days </w:t><w:sym w:font="Symbol" w:char="F0B1"/>
        <w:t>1</w:t><w:footnoteReference w:id="5"/></w:r><w:r><w:commentReference w:id="0"/></w:r></w:p>
        <w:p><w:del><w:r><w:delText>Deleted</w:delText></w:r></w:del><w:ins><w:r><w:t>Inserted </w:t></w:r></w:ins>
        <w:r><w:rPr><w:vanish/></w:rPr><w:t>Hidden</w:t></w:r><w:r><w:rPr><w:strike/></w:rPr><w:t>struck</w:t></w:r></w:p>
        <w:p><w:r><w:pict><w:txbxContent>{}</w:txbxContent></w:pict></w:r></w:p>
        <w:p><w:r><w:ruby><w:rt><w:r><w:t>みなと</w:t></w:r></w:rt><w:rubyBase><w:r><w:t>港</w:t></w:r></w:rubyBase></w:ruby></w:r></w:p>
        <w:tbl><w:tr>{}</w:tr><w:tr>{}</w:tr></w:tbl>"#,
        build_word_heading("Tank"),
        build_word_paragraph("Boxed"),
        ["Item", "2030", "2031"].map(build_cell).concat(),
        ["Fuel", "", "47"].map(build_cell).concat(),
    );
    let footnote = format!(r#"<w:footnote w:id="5">{}</w:footnote>"#, build_word_paragraph("In winter."));
    let comment =
        format!(r#"<w:comment w:id="0" w:author="Ada">{}</w:comment>"#, build_word_paragraph("Sure?"));
    let other_parts = [
        build_part("word/footnotes.xml", "w:footnotes", &footnote),
        build_part("word/comments.xml", "w:comments", &comment),
        build_part("word/header1.xml", "w:hdr", &build_word_paragraph("Draft")),
    ];
    let url = serve_file(site, build_docx(&body_xml, other_parts));
    let paragraphs = "Holds 10^6 litres for 10-20 days ±1[1] [Comment by Ada: Sure?]\n\nInserted ~~struck~~\n\nBoxed\n\n港";
    client.read_page(&url).await.assert_no_notes().assert_body_eq(&format!(
        "Tank\n\n{paragraphs}\n\nItem\t2030\t2031\nFuel\t\t47\n\nHeaders and footers\n\nDraft\n\nFootnotes\n\n[1] In winter."
    ));
    client.read_page_with(&url, json!({ "format": "markdown" })).await.assert_contains_in_order(&[format!(
        "# Tank\n\n{paragraphs}\n\n| Item | 2030 | 2031 |\n| --- | --- | --- |\n| Fuel |  | 47 |"
    )]);
}

async fn superscript_is_marked_or_reported(TestContext { client, site, .. }: TestContext<'_>) {
    let styles = [
        ("Up", r#"<w:rPr><w:vertAlign w:val="superscript"/></w:rPr>"#),
        ("Power", r#"<w:basedOn w:val="Up"/>"#),
        ("Secret", r"<w:rPr><w:vanish/></w:rPr>"),
    ]
    .map(|(id, xml)| format!(r#"<w:style w:type="character" w:styleId="{id}">{xml}</w:style>"#));
    let runs = [
        ("", "10"),
        (r#"<w:rStyle w:val="Power"/>"#, "6"),
        (r#"<w:rStyle w:val="Secret"/>"#, "Hidden"),
        (r#"<w:rStyle w:val="Up"/><w:vertAlign w:val="baseline"/>"#, "/10"),
        (r#"<w:rStyle w:val="Up"/>"#, ".5"),
    ]
    .map(|(properties, text)| format!("<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"));
    let docx = build_docx(
        &format!("<w:p>{}</w:p>", runs.concat()),
        [build_part("word/styles.xml", "w:styles", &styles.concat())],
    );
    client.read_page(&serve_file(site, docx)).await.assert_body_eq("10^6/10^.5");

    let chapter = r#"<link href="css/book.css"/><style>i.low { vertical-align: sub }</style>
        <p>10<span class="small up">6</span>, 10<sup><span class="up">7</span></sup>, 10<i class="low">2</i>,
        10<span style="vertical-align:super">8</span>, 10<span class="other low">9</span></p>"#;
    let style_sheets = [
        ("css/book.css", "@import url('base.css'); /* .other { vertical-align: super } */"),
        (
            "css/base.css",
            "@media all { .note, p > span.up { color: red; Vertical-Align : SUPER !important } }",
        ),
        ("css/unlinked.css", ".other { vertical-align: super }"),
    ];
    let epub = build_epub(chapter, style_sheets.map(|(name, css)| (name.to_owned(), css.to_owned())));
    client.read_page(&serve_file(site, epub)).await.assert_body_eq("Tides\n\n10^6, 10^7, 10_2, 10^8, 109");

    client
        .read_page(&serve_file(site, br"{\rtf1\ansi 10{\super 6}}".to_vec()))
        .await
        .assert_note("superscripts are not marked");
}

async fn workbook_includes_every_sheet_and_formula(TestContext { client, site, .. }: TestContext<'_>) {
    let build_sheet = |name, rows| build_part(name, "worksheet", &format!("<sheetData>{rows}</sheetData>"));
    let sheets =
        r#"<sheets><sheet name="Fees" r:id="r0"/><sheet name="Old" state="hidden" r:id="r1"/></sheets>"#;
    let file = build_zip([
        build_part("xl/workbook.xml", "workbook", sheets),
        build_relationships(
            "xl/_rels/workbook.xml.rels",
            &[("worksheet", "worksheets/a.xml"), ("worksheet", "worksheets/b.xml")],
        ),
        build_part(
            "xl/styles.xml",
            "styleSheet",
            r#"<cellXfs><xf/><xf numFmtId="14"/><xf numFmtId="9"/></cellXfs>"#,
        ),
        build_sheet(
            "xl/worksheets/a.xml",
            r#"<row r="1"><c r="A1" s="1"><v>45292</v></c><c r="B1" s="1"/><c r="C1" s="2"><v>0.25</v></c></row>
            <row r="2" hidden="1"><c r="A2"><f>6*8</f><v>48</v></c><c r="B2"><f>A2+1</f><v/></c></row>"#,
        ),
        build_sheet("xl/worksheets/b.xml", "<row><c><v>7</v></c></row>"),
        build_relationships("xl/worksheets/_rels/a.xml.rels", &[("comments", "../comments1.xml")]),
        build_part(
            "xl/comments1.xml",
            "comments",
            r#"<comment ref="C1"><text><t>With tax</t></text></comment>"#,
        ),
    ]);
    client.read_page(&serve_file(site, file)).await.assert_note("rows or columns that the spreadsheet hides").assert_body_eq(
        "Fees\n\n2024-01-01\t\t25%\n48\t=A2+1\n\nOld (hidden)\n\n7\n\nComments and text boxes\n\nFees, C1: With tax",
    );
}

async fn presentation_has_slide_numbers_and_speaker_notes(TestContext { client, site, .. }: TestContext<'_>) {
    let build_slide = |name, root, placeholder, text| {
        let shape = format!(
            r#"<p:sp><p:nvSpPr><p:nvPr><p:ph type="{placeholder}"/></p:nvPr></p:nvSpPr>
            <p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"#
        );
        build_part(name, root, &format!("<p:cSld><p:spTree>{shape}</p:spTree></p:cSld>"))
    };
    let slide_list = r#"<p:sldIdLst><p:sldId r:id="r1"/><p:sldId r:id="r0"/></p:sldIdLst>"#;
    let file = build_zip([
        build_part("ppt/presentation.xml", "p:presentation", slide_list),
        build_relationships(
            "ppt/_rels/presentation.xml.rels",
            &[("slide", "slides/a.xml"), ("slide", "slides/b.xml")],
        ),
        build_slide("ppt/slides/a.xml", r#"p:sld show="0""#, "body", "Spare"),
        build_slide("ppt/slides/b.xml", "p:sld", "title", "Berths"),
        build_relationships("ppt/slides/_rels/b.xml.rels", &[("notesSlide", "../notesSlides/n.xml")]),
        build_slide("ppt/notesSlides/n.xml", "p:notes", "body", "Pause here."),
    ]);
    client
        .read_page(&serve_file(site, file))
        .await
        .assert_body_eq("Slide 1: Berths\n\nSpeaker notes: Pause here.\n\nSlide 2 (hidden)\n\nSpare");
}

async fn open_document_epub_and_rtf_are_read(TestContext { client, site, .. }: TestContext<'_>) {
    let paragraph = r#"<text:p>10<text:span text:style-name="Up">6</text:span> litres</text:p>"#;
    let row = format!(
        "<table:table><table:table-row><table:table-cell><office:annotation><text:p>Full</text:p></office:annotation>\
         {paragraph}</table:table-cell><table:table-cell><text:p>48</text:p></table:table-cell></table:table-row></table:table>"
    );
    let slide =
        format!("<draw:page><draw:frame><draw:text-box>{paragraph}</draw:text-box></draw:frame></draw:page>");
    let chapter = r#"<p>10<sup>6</sup> litres of H<sub>2</sub>O, <a href="https://example.com/">said</a></p>
        <ol start="3"><li>Fill<ul><li>slowly</li></ul></li><li>Close</li></ol>"#;
    for (file, expected_body) in [
        (build_open_document("text", paragraph), "10^6 litres"),
        (build_open_document("spreadsheet", &row), "10^6 litres [Comment: Full]\t48"),
        (build_open_document("presentation", &slide), "Slide 1\n\n10^6 litres"),
        (br"{\rtf1\ansi Caf\'e9\par Open}".to_vec(), "Café\n\nOpen"),
        (build_epub(chapter, []), "Tides\n\n10^6 litres of H2O, said\n\n3. Fill\n  - slowly\n4. Close"),
    ] {
        client.read_page(&serve_file(site, file)).await.assert_body_eq(expected_body).assert_no_notes();
    }
    client
        .read_page_with(&site.build_url("/file"), json!({ "format": "markdown", "includeLinks": true }))
        .await
        .assert_contains_in_order(&[
            "Title: Tides",
            "[said](https://example.com/)\n\n3. Fill\n   - slowly\n4. Close",
        ]);
}

async fn long_document_is_paginated_and_searchable(TestContext { client, site, .. }: TestContext<'_>) {
    let body_xml = concat_numbered(60, |n| {
        let fact = if n == 57 { " The lighthouse was rebuilt in 1874." } else { "" };
        build_word_heading(&format!("Voyage {n}"))
            + &build_word_paragraph(&(generate_filler_text(n, 200) + fact))
    });
    let url = serve_file(site, build_docx(&body_xml, []));
    client.read_page(&url).await.assert_contains_in_order(&[
        "[Truncated",
        "Headings in the rest",
        "# Voyage 59",
    ]);
    client
        .read_page_with(&url, json!({ "offset": 1, "find": "when was the lighthouse rebuilt" }))
        .await
        .assert_contains_in_order(&["Voyage 57", "in 1874."]);
    assert_eq!(site.get_request_count("/file"), 1);
}

async fn unreadable_document_returns_specific_error(TestContext { client, site, .. }: TestContext<'_>) {
    let valid_file = build_docx(&build_word_paragraph("Still here"), []);
    // The central directory declares that the last part expands to 2 GB.
    let mut oversized_part = build_docx("", [build_part("word/styles.xml", "w:styles", "")]);
    let entry_offset = oversized_part.windows(4).rposition(|window| window == b"PK\x01\x02").unwrap();
    oversized_part[entry_offset + 24..][..4].copy_from_slice(&2_000_000_000_u32.to_le_bytes());
    let encryption =
        ("META-INF/encryption.xml".to_owned(), r#"<CipherReference URI="one.xhtml"/>"#.to_owned());
    for (file, expected_error) in [
        (valid_file[..valid_file.len() / 2].to_vec(), "the document is damaged"),
        (build_epub("", [encryption]), "the document is encrypted"),
        ([valid_file.clone(), vec![0; 33 << 20]].concat(), "larger than 32 MiB"),
        (oversized_part, "expands to more data"),
        (build_docx(&"<w:sdt>".repeat(1_000), []), "more complex"),
    ] {
        client.read_page(&serve_file(site, file)).await.assert_error(expected_error);
        client.read_page(&serve_file(site, valid_file.clone())).await.assert_body_eq("Still here");
    }
    let damaged_notes = ("word/footnotes.xml".to_owned(), "<a <<".to_owned());
    client
        .read_page(&serve_file(site, build_docx(&build_word_paragraph("Body"), [damaged_notes])))
        .await
        .assert_body_eq("Body")
        .assert_note("A part of this document is damaged");
}
