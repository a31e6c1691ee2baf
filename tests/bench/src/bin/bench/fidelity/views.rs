//! The two reference views of a page: Chromium's accessibility tree, and OCR of a screenshot.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use porthole_tests::{get_repository_path, harness::hosts::find_full_chromium};
use serde::Deserialize;
use tokio::{process::Command, time::timeout};

/// Screenshot pixels per CSS pixel. Tesseract misreads small text at 1.
const SCREENSHOT_SCALE: f64 = 1.5;
const MAX_SCREENSHOT_HEIGHT_PX: u32 = 2400;
const OCR_TIMEOUT: Duration = Duration::from_secs(300);
/// Out of 100. Icons and misread words mostly score lower.
const MIN_OCR_CONFIDENCE: f64 = 85.0;

/// In CSS pixels from the top left corner of the page.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(super) struct Bounds {
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) width: f64,
    pub(super) height: f64,
}

impl Bounds {
    pub(super) fn intersects(&self, other: &Self) -> bool {
        self.x <= other.x + other.width
            && other.x <= self.x + self.width
            && self.y <= other.y + other.height
            && other.y <= self.y + self.height
    }

    pub(super) fn contains_center_of(&self, other: &Self) -> bool {
        (self.x..=self.x + self.width).contains(&(other.x + other.width / 2.0))
            && (self.y..=self.y + self.height).contains(&(other.y + other.height / 2.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum LineKind {
    Text,
    /// The accessible name of an icon.
    Name,
    Formula,
    /// Text in a closed tab, accordion or slide. It comes from the DOM, since the tree lacks it.
    Collapsed,
    /// Text that only a screen reader gets, or a line number in a gutter.
    Hidden,
}

#[derive(Debug, Deserialize)]
pub(super) struct Line {
    pub(super) text: String,
    pub(super) kind: LineKind,
    pub(super) bounds: Bounds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RegionKind {
    Image,
    Canvas,
    Diagram,
    Formula,
    Frame,
    Field,
    Gutter,
}

#[derive(Debug, Deserialize)]
pub(super) struct Region {
    pub(super) kind: RegionKind,
    pub(super) bounds: Bounds,
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct Views {
    #[serde(rename = "lines")]
    pub(super) tree_lines: Vec<Line>,
    #[serde(skip)]
    pub(super) ocr_lines: Vec<Line>,
    pub(super) regions: Vec<Region>,
    /// What the reference browser observed that a note may be about, such as `failed_request`.
    pub(super) subjects: Vec<String>,
}

/// Captures each of `pages`, a URL and its view directory, that is not in the cache. The client prints its own errors.
pub(super) async fn capture_missing_views(pages: &[(String, PathBuf)]) {
    let missing_pages: Vec<_> =
        pages.iter().filter(|(_, directory)| !directory.join("view.json").exists()).collect();
    if missing_pages.is_empty() {
        return;
    }
    let browser = std::env::var_os("PORTHOLE_CHROME").map(PathBuf::from);
    let browser = browser.or_else(|| which::which("chromium-headless-shell").ok());
    let mut command = Command::new("node");
    command
        .arg(get_repository_path("tests/clients/page-views.js"))
        .args([SCREENSHOT_SCALE.to_string(), MAX_SCREENSHOT_HEIGHT_PX.to_string()])
        .env("BROWSER", browser.unwrap_or_else(|| find_full_chromium().into()));
    for (url, directory) in missing_pages {
        command.arg(url).arg(directory);
    }
    command.status().await.expect("could not start node");
}

/// Loads the views in `directory`, and runs OCR unless its output is there too.
pub(super) async fn load_views(directory: &Path) -> Result<Views, String> {
    let json =
        fs::read(directory.join("view.json")).map_err(|error| format!("no reference view: {error}"))?;
    let mut views: Views = serde_json::from_slice(&json).map_err(|error| format!("view.json: {error}"))?;
    let tsv_path = directory.join("ocr.tsv");
    if !tsv_path.exists() {
        let mut command = Command::new("tesseract");
        // Page segmentation mode 11 finds sparse text, which the default mode skips in cards and tables.
        command.arg(directory.join("screenshot.png")).args(["-", "--psm", "11", "--dpi", "144", "tsv"]);
        let output = timeout(OCR_TIMEOUT, command.env("OMP_THREAD_LIMIT", "1").kill_on_drop(true).output())
            .await
            .map_err(|_| format!("tesseract timed out after {OCR_TIMEOUT:?}"))?
            .map_err(|error| format!("could not start tesseract: {error}"))?;
        if !output.status.success() {
            return Err(format!("tesseract failed: {}", String::from_utf8_lossy(&output.stderr)));
        }
        fs::write(&tsv_path, output.stdout).unwrap();
    }
    views.ocr_lines = parse_ocr_lines(&fs::read_to_string(tsv_path).unwrap());
    Ok(views)
}

/// Groups the words of Tesseract's TSV output into lines. A wide gap or a word of low confidence ends a line.
fn parse_ocr_lines(tsv: &str) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    let mut is_line_open = false;
    for row in tsv.lines() {
        let fields: Vec<_> = row.split('\t').collect();
        let ["5", .., x, y, width, height, confidence, word] = fields[..] else {
            is_line_open = false;
            continue;
        };
        if confidence.parse::<f64>().unwrap() < MIN_OCR_CONFIDENCE {
            is_line_open = false;
            continue;
        }
        let [x, y, width, height] =
            [x, y, width, height].map(|field| field.parse::<f64>().unwrap() / SCREENSHOT_SCALE);
        match lines.last_mut() {
            Some(Line { text, bounds, .. })
                if is_line_open && x - bounds.x - bounds.width < 1.5 * bounds.height.max(height) =>
            {
                text.extend([" ", word]);
                bounds.width = x + width - bounds.x;
            }
            _ => lines.push(Line {
                text: word.to_owned(),
                kind: LineKind::Text,
                bounds: Bounds { x, y, width, height },
            }),
        }
        is_line_open = true;
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ocr_line_ends_at_a_gap_and_skips_low_confidence_words() {
        let rows = [(0, 30, "@"), (50, 96, "Free"), (100, 96, "plan"), (600, 96, "$49")]
            .map(|(x, confidence, word)| format!("5\t1\t1\t1\t1\t1\t{x}\t0\t40\t20\t{confidence}\t{word}"));
        let texts: Vec<_> = parse_ocr_lines(&rows.join("\n")).into_iter().map(|line| line.text).collect();
        assert_eq!(texts, ["Free plan", "$49"]);
    }
}
