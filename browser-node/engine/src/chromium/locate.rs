//! Finds an installed browser.

use std::path::{Path, PathBuf};

use porthole_wire::JobError;

/// In order of preference. The headless shell uses a fifth of the full browser's CPU time on a small page.
const BROWSER_EXECUTABLES: [&str; 8] = [
    "chromium-headless-shell",
    "chrome-headless-shell",
    "google-chrome-stable",
    "google-chrome",
    "chromium",
    "chromium-browser",
    "chrome",
    "/opt/google/chrome/chrome",
];

const MAC_APP_NAMES: [&str; 2] = ["Google Chrome", "Chromium"];

#[derive(Debug, thiserror::Error)]
#[error(
    "No Chrome or Chromium was found. Install one (Debian: apt install chromium chromium-headless-shell; \
     macOS: brew install --cask google-chrome; elsewhere: Google Chrome), or set PORTHOLE_CHROME to its path."
)]
pub struct ChromeNotFound;

impl From<ChromeNotFound> for JobError {
    fn from(error: ChromeNotFound) -> Self {
        Self::BrowserStart(error.to_string())
    }
}

fn list_installed_browsers() -> impl Iterator<Item = PathBuf> {
    let user_app_directory = std::env::home_dir().map(|home| home.join("Applications"));
    let app_directories = [Some(PathBuf::from("/Applications")), user_app_directory].into_iter().flatten();
    let apps = app_directories.flat_map(|directory| {
        MAC_APP_NAMES.map(|app| directory.join(format!("{app}.app/Contents/MacOS/{app}")))
    });
    BROWSER_EXECUTABLES
        .map(PathBuf::from)
        .into_iter()
        .chain(apps)
        .filter_map(|program| which::which(program).ok())
}

/// Returns the path of the first installed browser.
pub fn find_chrome() -> Result<PathBuf, ChromeNotFound> {
    list_installed_browsers().next().ok_or(ChromeNotFound)
}

pub(crate) fn is_headless_shell(program: &Path) -> bool {
    program
        .file_name()
        .is_some_and(|name| name.to_string_lossy().replace('_', "-").contains("headless-shell"))
}

/// Returns a full browser for audits, because the headless shell scores differently. Falls back to the headless shell.
pub(crate) fn find_full_chrome(configured_path: Option<&Path>) -> Result<PathBuf, ChromeNotFound> {
    let configured_path = configured_path.map(Path::to_owned);
    let full_browser = configured_path
        .clone()
        .into_iter()
        .chain(list_installed_browsers())
        .find(|program| !is_headless_shell(program));
    full_browser.or(configured_path).map_or_else(find_chrome, Ok)
}
