//! Captures a slice of a settled page, or of one element, as a JPEG image.

use porthole_wire::{JobError, Screenshot};
use serde::Deserialize;

use super::{
    dom::{FrameReader, ScreenshotArea},
    options::ReadOptions,
    settle::settler::PageSettler,
    tab::Tab,
};
use crate::cdp::commands::{emulation, page};

/// Keeps a reply under 1 MB, the lowest limit among MCP clients.
const MAX_BASE64_BYTES: usize = 900_000;
/// Tried in order until the image fits in `MAX_BASE64_BYTES`.
const JPEG_QUALITIES: [u8; 3] = [80, 50, 15];

#[derive(Deserialize)]
struct CaptureResponse {
    data: String,
}

pub(super) async fn capture_screenshot(
    tab: &Tab,
    options: &ReadOptions,
    settler: &mut PageSettler<'_>,
) -> Result<Screenshot, JobError> {
    let reader = FrameReader::for_main_frame(tab).await?;
    let offset = (!options.starts_at_fragment).then_some(options.window.offset);
    reader.scroll_to_screenshot_area(options.selector.as_deref(), offset).await?;
    // Scrolling loads images and rows, which can move the area.
    settler.render_after_scroll().await.ok();
    settler.wait_for_media().await;
    let ScreenshotArea { total_height, slice, offset } =
        reader.scroll_to_screenshot_area(options.selector.as_deref(), offset).await?;
    let mut screenshot = Screenshot {
        jpeg_base64: String::new(),
        width: slice.width,
        height: slice.height,
        top: offset,
        total_height,
    };
    if slice.width == 0 || slice.height == 0 {
        return Ok(screenshot);
    }
    for quality in JPEG_QUALITIES {
        let clip = emulation::Viewport {
            x: slice.left,
            y: slice.top,
            width: slice.width,
            height: slice.height,
            scale: 1,
        };
        let response: CaptureResponse =
            tab.session.call(page::CaptureScreenshot { format: "jpeg", quality, clip }).await?;
        screenshot.jpeg_base64 = response.data;
        if screenshot.jpeg_base64.len() <= MAX_BASE64_BYTES {
            break;
        }
    }
    Ok(screenshot)
}
