//! Tests the `screenshot` format of `read_page`.

use base64::{Engine, prelude::BASE64_STANDARD};
use porthole_tests::{
    fixtures::mock_site::{MockResponse, MockSite},
    harness::{
        hosts::{self, Host, HostKind, TOKEN},
        mcp_client::create_http_client,
    },
};
use rmcp::{
    ClientLifecycleMode, ClientServiceExt, RoleClient,
    model::{CallToolRequestParams, ProtocolVersion},
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Value, json};

use crate::{TestContext, hosts::command_line::run_porthole};

crate::scenarios!(
    shared(BOTH_HOSTS): [image_block_is_sent_in_each_protocol_generation],
    shared(BINARY): [
        offset_selector_and_fragment_choose_the_slice,
        invalid_screenshot_arguments_are_rejected,
        stdio_and_command_line_return_the_image,
    ],
    own(BINARY): [dashboard_form_shows_the_image],
);

/// 2,000 pixels high: a red screen, a green screen, and half a blue screen.
const STRIPED_PAGE: &str = "<!doctype html><title>Stripes</title><body style='margin:0'>
    <div style='height:800px;background:#f00'></div><div id=second style='height:800px;background:#0f0'></div>
    <div style='height:400px;background:#00f'><div id=chart style='width:300px;height:100px;background:#ff0'></div></div>
    <p hidden id=hidden>Hidden</p>";

type RawClient = RunningService<RoleClient, ()>;

async fn connect_http(host: &Host, mode: ClientLifecycleMode) -> RawClient {
    let config = StreamableHttpClientTransportConfig::with_uri(host.get_connector_url()).auth_header(TOKEN);
    let transport = StreamableHttpClientTransport::with_client(create_http_client(), config);
    ().serve_with_lifecycle(transport, mode).await.unwrap()
}

/// Returns the text block and the decoded image block of the reply.
async fn take_screenshot(client: &RawClient, mut arguments: Value) -> (String, Vec<u8>) {
    arguments["format"] = "screenshot".into();
    let mut request = CallToolRequestParams::new("read_page");
    request.arguments = arguments.as_object().cloned();
    let content = client.call_tool(request).await.unwrap().content;
    let [text, image] = &content[..] else { panic!("expected two blocks, got {content:?}") };
    let image = image.as_image().unwrap();
    assert_eq!(image.mime_type, "image/jpeg");
    (text.as_text().unwrap().text.clone(), BASE64_STANDARD.decode(&image.data).unwrap())
}

/// Decodes `jpeg` in the browser, and asserts its size and the color of its center, such as "1280x800 #f00".
async fn assert_image(context: &TestContext<'_>, jpeg: Vec<u8>, expected: &str) {
    context.site.serve_response("/image.jpg", MockResponse::new("image/jpeg", jpeg));
    let decoder_page = "<body><script type=module>
        const image = await createImageBitmap(await (await fetch('/image.jpg')).blob());
        const canvas = new OffscreenCanvas(1, 1).getContext('2d');
        canvas.drawImage(image, -image.width / 2, -image.height / 2);
        const digits = [...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)].map(value => Math.round(value / 17).toString(16));
        document.body.append(`${image.width}x${image.height} #${digits.join('')}`)</script>";
    let url = context.site.serve_page("/decoder", decoder_page);
    context.client.read_page_with(&url, json!({ "waitForTimeout": 300 })).await.assert_body_eq(expected);
}

async fn image_block_is_sent_in_each_protocol_generation(context: TestContext<'_>) {
    let url = context.site.serve_page("/", STRIPED_PAGE);
    let modern_mode =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    for mode in [modern_mode, ClientLifecycleMode::Initialize] {
        let (text, jpeg) =
            take_screenshot(&connect_http(context.host, mode).await, json!({ "url": url })).await;
        let expected = format!(
            "Title: Stripes\nURL: {url}\n\n[The image (1280 x 800) shows pixels 0 to 800 of the page's height of 2,000. \
             It is page content too. For the next part, pass offset=800.]\n"
        );
        assert!(text.contains(&expected) && !text.contains("Note:"), "{text}");
        assert_image(&context, jpeg, "1280x800 #f00").await;
    }
}

async fn offset_selector_and_fragment_choose_the_slice(context: TestContext<'_>) {
    let url = context.site.serve_page("/", STRIPED_PAGE);
    let client = connect_http(context.host, ClientLifecycleMode::Initialize).await;
    for (arguments, expected_text, expected_image) in [
        (json!({ "url": url, "offset": 800 }), "pass offset=1600.]", "1280x800 #0f0"),
        (
            json!({ "url": url, "offset": 1600 }),
            "1,600 to 2,000 of the page's height of 2,000. It is page content too.]",
            "1280x400 #00f",
        ),
        (json!({ "url": url, "selector": "#chart" }), "the element's full height", "300x100 #ff0"),
        (
            json!({ "url": url, "selector": "#chart", "offset": 60 }),
            "60 to 100 of the element's",
            "300x40 #ff0",
        ),
        (json!({ "url": format!("{url}#second") }), "pixels 800 to 1,600", "1280x800 #0f0"),
        (json!({ "url": format!("{url}#second"), "offset": 0 }), "pixels 0 to 800", "1280x800 #f00"),
    ] {
        let (text, jpeg) = take_screenshot(&client, arguments).await;
        assert!(text.contains(expected_text), "expected {expected_text}, got {text}");
        assert_image(&context, jpeg, expected_image).await;
    }
}

async fn invalid_screenshot_arguments_are_rejected(TestContext { client, site, .. }: TestContext<'_>) {
    let url = site.serve_page("/", STRIPED_PAGE);
    for (mut arguments, expected) in [
        (json!({ "find": "chart" }), "find searches text"),
        (json!({ "onlyMainContent": true }), "onlyMainContent works only with"),
        (json!({ "offset": 2000 }), "offset 2000 is past the end: the content is 2,000 pixels high"),
        (json!({ "selector": "#chart", "offset": 500 }), "the content is 100 pixels high"),
        (json!({ "selector": "#hidden" }), "has no visible area"),
    ] {
        arguments["format"] = "screenshot".into();
        assert_eq!(client.read_page_with(&url, arguments).await.assert_error(expected).block_count, 1);
    }
}

async fn stdio_and_command_line_return_the_image(context: TestContext<'_>) {
    let (url, home) = (context.site.serve_page("/", STRIPED_PAGE), tempfile::tempdir().unwrap());
    let build_command = || hosts::build_isolated_command(hosts::find_binary(), &home, &[]);
    let mut command = build_command();
    command.arg("mcp");
    let (transport, _) =
        TokioChildProcess::builder(command).stderr(std::process::Stdio::null()).spawn().unwrap();
    let client = ().serve_with_lifecycle(transport, ClientLifecycleMode::Initialize).await.unwrap();
    let (_, jpeg) = take_screenshot(&client, json!({ "url": url, "selector": "#chart" })).await;
    client.cancel().await.unwrap();
    assert_image(&context, jpeg.clone(), "300x100 #ff0").await;

    let arguments = ["read", &url, "--format", "screenshot", "--selector", "#chart"];
    let output = build_command().args(arguments).output().await.unwrap();
    assert!(output.stdout == jpeg && String::from_utf8_lossy(&output.stderr).contains("Title: Stripes"));
    let output_path = home.path().join("chart.jpg");
    run_porthole(&[&arguments[..], &["--output", output_path.to_str().unwrap()]].concat(), &[])
        .await
        .assert_contains_in_order(&["Title: Stripes", "300 x 100"]);
    assert_eq!(std::fs::read(output_path).unwrap(), jpeg);
}

async fn dashboard_form_shows_the_image(kind: HostKind) {
    let (host, site) = (Host::start(kind, &[]).await, MockSite::start());
    let form = [("url", &*site.serve_page("/", STRIPED_PAGE)), ("format", "screenshot")];
    host.claim_owner_account()
        .await
        .post("/dashboard/try/read_page", &form)
        .await
        .assert_contains(200, r#"src="data:image/jpeg;base64,/9j/"#);
    host.stop().await;
}
