//! The annotations of each `tools/list` entry, for built-in, site and page tools.

use porthole_wire::limits;
use serde_json::{Value, json};

/// `scope` is the OAuth scope that the tool needs, if it needs one.
pub(crate) fn add_annotations(
    listing: &mut Value,
    is_read_only: bool,
    is_destructive: bool,
    scope: Option<&str>,
) {
    listing["annotations"] = json!({
        "title": listing["title"],
        "readOnlyHint": is_read_only,
        "destructiveHint": is_destructive,
        "idempotentHint": is_read_only,
        "openWorldHint": true,
    });
    // ChatGPT reads `securitySchemes` both at the top level and in `_meta`.
    if let Some(scope) = scope {
        listing["securitySchemes"] = json!([{ "type": "oauth2", "scopes": [scope] }]);
        listing["_meta"]["securitySchemes"] = listing["securitySchemes"].clone();
    }
    // The factor covers clients that count UTF-16 code units, two for an emoji, plus the markers and notes.
    listing["_meta"]["anthropic/maxResultSizeChars"] = (limits::MAX_CHUNK_CHARS * 5 / 2).into();
}
