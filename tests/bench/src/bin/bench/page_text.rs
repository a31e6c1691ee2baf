//! Joins the parts of a page that `read_page` returns.

use porthole_tests::harness::mcp_client::McpClient;
use porthole_wire::limits;
use serde_json::json;

const MAX_PART_COUNT: usize = 20;

#[derive(Default)]
pub(crate) struct PageText {
    pub(crate) text: String,
    pub(crate) notes: Vec<String>,
}

/// Reads all parts of the page at `url`.
pub(crate) async fn read_whole_page(client: &McpClient, url: &str) -> Result<PageText, String> {
    let (mut page, mut offset) = (PageText::default(), 0);
    for _ in 0..MAX_PART_COUNT {
        let arguments = json!({ "maxChars": limits::MAX_CHUNK_CHARS, "offset": offset });
        let reply = client.read_page_with(url, arguments).await;
        if reply.is_error {
            return Err(reply.text);
        }
        for note in reply.get_notes().lines().filter_map(|line| line.strip_prefix("Note: ")) {
            if !page.notes.iter().any(|known_note| known_note == note) {
                page.notes.push(note.to_owned());
            }
        }
        let body = reply.get_body();
        let Some((text, footer)) = body.rsplit_once("\n[Truncated: showing ") else {
            page.text.push_str(body.rsplit_once("\n[Last part: showing ").map_or(body, |(text, _)| text));
            return Ok(page);
        };
        page.text.extend([text, "\n"]);
        let next_offset = footer.split_once("pass offset=").and_then(|(_, rest)| rest.split_once('.'));
        offset = next_offset.and_then(|(digits, _)| digits.parse::<usize>().ok()).ok_or("no next offset")?;
    }
    Err(format!("the page has more than {MAX_PART_COUNT} parts"))
}
