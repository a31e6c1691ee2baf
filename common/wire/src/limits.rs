//! Limits that are visible to callers, and that the gateway and the nodes must agree on.

use std::time::Duration;

pub const MAX_URL_BYTES: usize = 16_384;
/// Maximum length of a CSS selector.
pub const MAX_SELECTOR_CHARS: usize = 2_000;
/// Maximum length of the `pages` argument.
pub const MAX_PAGE_RANGES_CHARS: usize = 200;
/// Default number of page characters in one reply.
pub const DEFAULT_CHUNK_CHARS: usize = 50_000;
/// Default number of page characters in a reply to `find`. It keeps the whole reply at about 3,000 characters.
pub const DEFAULT_FIND_RESULT_CHARS: usize = 2_500;
/// Maximum length of the `find` argument.
pub const MAX_FIND_QUERY_CHARS: usize = 300;
/// Maximum number of page characters in one reply.
pub const MAX_CHUNK_CHARS: usize = 200_000;
/// Maximum number of headings in the outlines of one reply.
pub const MAX_OUTLINE_HEADINGS: usize = 40;
/// Maximum number of pages in one `read_page` call.
pub const MAX_PAGES_PER_READ: u32 = 10;
/// How long a node stores a page's text for follow-ups.
pub const CAPTURE_TTL: Duration = Duration::from_mins(5);
/// Maximum number of characters extracted from one page, over all its chunks.
pub const MAX_PAGE_CHARS: usize = 25_000_000;
/// Maximum size of a response body that is not rendered.
pub const MAX_BODY_BYTES: usize = 32 << 20;
/// Maximum number of lines in the `elements` format.
pub const MAX_ELEMENTS: usize = 500;
/// Maximum time that `read_page` waits for `waitForSelector` or `waitForTimeout`.
pub const MAX_READ_WAIT_MS: u32 = 10_000;
/// Default timeout of a job, excluding the waits that the caller requests.
pub const DEFAULT_TIMEOUT_MS: u32 = 30_000;
/// Maximum timeout of any job.
pub const MAX_TIMEOUT_MS: u32 = 120_000;
/// Maximum size of one serialized job.
pub const MAX_JOB_BYTES: usize = 256 << 10;
/// Maximum total size of the events of one job.
pub const MAX_EVENT_STREAM_BYTES: usize = 4 << 20;
/// Maximum total size of the events of one run step, which may include a screenshot.
pub const MAX_STEP_STREAM_BYTES: usize = 16 << 20;
/// Maximum size of a page tool's arguments or of a WebDriver command. After JSON escaping they still fit in
/// `MAX_JOB_BYTES`.
pub const MAX_STEP_BYTES: usize = 100 << 10;
/// Maximum number of open pages in one run.
pub const MAX_RUN_PAGES: usize = 32;
/// Maximum number of WebMCP tools that are stored for one page.
pub const MAX_PAGE_TOOLS: usize = 128;
pub const MAX_TOOL_DESCRIPTION_CHARS: usize = 2_000;
pub const MAX_TOOL_SCHEMA_BYTES: usize = 16 << 10;
/// Maximum number of requests that one reply lists as held, as sent or as blocked.
pub const MAX_LISTED_REQUESTS: usize = 20;
/// Maximum length of the description of one held request.
pub const MAX_HELD_ITEM_CHARS: usize = 6_000;
pub const MAX_RUN_SECONDS: u32 = 86_400;
/// Interval between keep-alives on every stream. workerd detects a disconnected client only on a write, so this is also
/// the latency of cancellation.
pub const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(1);

/// Returns an upper bound on the number of values in `json`. A parsed value uses far more memory than its text.
pub fn estimate_json_value_count(json: &str) -> usize {
    memchr::memchr3_iter(b',', b'[', b'{', json.as_bytes()).count() + 1
}
