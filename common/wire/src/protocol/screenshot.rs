//! The result of a read in the `screenshot` format.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

/// The lowest limit on a reply's size among MCP clients.
const MAX_BASE64_BYTES: usize = 1_000_000;
const JPEG_SIGNATURE: [u8; 3] = [0xff, 0xd8, 0xff];

/// A vertical slice of the page or of the selected element. All lengths are in CSS pixels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Screenshot {
    pub jpeg_base64: String,
    pub width: usize,
    pub height: usize,
    /// The distance from the top of the page or element.
    pub top: usize,
    /// The height of the whole page or element.
    pub total_height: usize,
}

impl Screenshot {
    /// Returns whether the slice lies within `total_height`, and `jpeg_base64` is a JPEG file within `MAX_BASE64_BYTES`.
    /// A slice without area has no data.
    pub fn is_valid(&self) -> bool {
        if self.width == 0 || self.height == 0 {
            return self.jpeg_base64.is_empty();
        }
        self.top.checked_add(self.height).is_some_and(|bottom| bottom <= self.total_height)
            && self.jpeg_base64.len() <= MAX_BASE64_BYTES
            && BASE64_STANDARD.decode(&self.jpeg_base64).is_ok_and(|bytes| bytes.starts_with(&JPEG_SIGNATURE))
    }
}
