//! Warnings that a result may be incomplete, with the messages that the caller sees.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::omission::format_count;
use crate::{Authority, BoilerplateKind, NoteUrl, Omission, WaitUntil, limits};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Warning {
    RequestsAbandoned {
        count: usize,
        first_url: NoteUrl,
    },
    RequestsFailed {
        count: usize,
        first_url: NoteUrl,
        /// The HTTP status of `first_url`, or `None` if it failed without an error status.
        status: Option<u16>,
    },
    MediaAbandoned(usize),
    RequestsRefused {
        #[serde(rename = "hosts")]
        host_count: usize,
        #[serde(rename = "first")]
        first_host: Authority,
    },
    LiveConnection,
    SharedWorker,
    NeverSettled,
    /// A wait timed out while the node was short of CPU time.
    Overloaded,
    StillLoading,
    StillGrowing,
    #[serde(rename = "endless_feed")]
    InfiniteScroll,
    Omitted(Omission),
    /// The reply starts at the target of the URL's fragment, which is at this `offset`.
    StartsAtFragment(usize),
    /// The reply comes from a stored capture.
    FromCapture {
        age_ms: u32,
    },
    #[serde(rename = "replaced_later")]
    ContentReplacedAfterLoad,
    ScriptStopped,
    DialogsDismissed(usize),
    DownloadSkipped,
    NavigationFailed,
    SelectorMatchedMore(usize),
    ElementsCapped,
    TooLarge,
    #[serde(rename = "body_cut")]
    BodyTruncated,
    /// The job's deadline passed while the response was being read.
    BodyTimedOut,
    #[serde(rename = "wait_missed")]
    WaitTimedOut(WaitUntil),
    NotAPage,
    MainContentOnly {
        #[serde(rename = "left_out_percent")]
        omitted_percent: usize,
        /// The largest first.
        #[serde(rename = "left_out")]
        omitted_kinds: Vec<BoilerplateKind>,
    },
    MainContentUnclear,
    #[serde(rename = "scriptless_version")]
    NoscriptFallback,
    LinesFiltered {
        #[serde(rename = "kept")]
        matched_count: usize,
        #[serde(rename = "of")]
        total_count: usize,
    },
    PdfPagesWithoutText {
        #[serde(rename = "pages")]
        page_count: usize,
        #[serde(rename = "of")]
        total_count: usize,
    },
    PdfPagesUnread {
        /// The number of the last page that was read.
        #[serde(rename = "read")]
        read_count: usize,
        #[serde(rename = "of")]
        total_count: usize,
    },
    PdfTextLost,
    PdfDamaged,
    PdfColumnsJoined {
        first_page: u32,
        page_count: usize,
    },
    PdfWordsReversed {
        first_page: u32,
        page_count: usize,
    },
    PagesIgnored,
    DocumentIncomplete,
    HiddenCellsIncluded,
    /// The file is a `.doc`, `.ppt` or `.rtf` file.
    DocumentFormatLimited,
    /// The file is an `.xls` or `.xlsb` file.
    SpreadsheetFormatLimited,
    SharedMachine,
    HeadlessShell,
}

impl fmt::Display for Warning {
    #[expect(clippy::too_many_lines, reason = "one message per variant")]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = match self {
            Self::RequestsAbandoned { count, first_url } => &format!(
                "Gave up waiting for {} that had not finished (first: {first_url}), so content may be missing. \
                 Pass waitForTimeout to wait longer.",
                format_count(*count, "request")
            ),
            Self::RequestsFailed { count, first_url, status } => &format!(
                "{} for scripts or data failed (first: {} from {first_url}), so content may be missing. {}",
                format_count(*count, "request"),
                status.map_or("no usable response".to_owned(), |status| format!("HTTP {status}")),
                match status {
                    Some(401 | 403) => "It may need a sign-in.",
                    Some(404 | 410) => "Try another page.",
                    _ => "Try again later.",
                }
            ),
            Self::MediaAbandoned(count) => &format!(
                "Did not wait for {} still loading, so content may be missing. Pass waitForTimeout to wait longer.",
                format_count(*count, "image or media file")
            ),
            Self::RequestsRefused { host_count, first_host } => &format!(
                "Porthole's guard, not the site, refused this page's requests to {} (first: {first_host}), so content \
                 from there is missing. The operator can allow a host with PORTHOLE_ALLOW_HOSTS.",
                format_count(*host_count, "host")
            ),
            Self::LiveConnection => {
                "The page keeps a live connection open; what it receives later is not included. \
                 Pass waitForTimeout to wait longer."
            }
            Self::SharedWorker => {
                "The page uses a shared worker, whose work cannot be followed, so content that it supplies late \
                 may be missing. Pass waitForTimeout to wait longer."
            }
            Self::NeverSettled => "The page never settled. This is what it showed when time ran out.",
            Self::Overloaded => {
                "Porthole's browser node was overloaded, so a wait may have ended too early. \
                 Try again later, or with fewer calls at once."
            }
            Self::BodyTimedOut => {
                "Time ran out before the whole response had been read, so the end may be missing."
            }
            Self::StillLoading => {
                "The page still looks as if it is loading, so content may be missing. \
                 Pass waitForTimeout to wait longer."
            }
            Self::StillGrowing => "The page was still adding text when it was read, so there may be more.",
            Self::InfiniteScroll => {
                "The page kept loading more as it was scrolled. Scrolling stopped at its limit, so there may be more."
            }
            Self::Omitted(omission) => return omission.fmt(f),
            Self::StartsAtFragment(offset) => &format!(
                "The page is too long for one reply, which starts at the URL's #fragment (offset {offset}). \
                 Pass offset=0 for the start of the page."
            ),
            Self::FromCapture { age_ms } => {
                &format!("This is from the page as it was read {} s ago.", age_ms / 1000)
            }
            Self::ContentReplacedAfterLoad => {
                "The page replaces some of this content after it loads. \
                 Pass waitForTimeout to read what follows."
            }
            Self::ScriptStopped => {
                "A script on the page never finished and was stopped, so content may be missing."
            }
            Self::DialogsDismissed(count) => {
                &format!("Dismissed {} that the page opened.", format_count(*count, "dialog"))
            }
            Self::DownloadSkipped => "The page started a download, which was not fetched.",
            Self::NavigationFailed => {
                "The page later tried to navigate to another URL, which did not load. This is what it showed before."
            }
            Self::SelectorMatchedMore(count) => &format!(
                "The selector matches {count} elements and only one is shown. Select their common parent to get them all."
            ),
            Self::ElementsCapped => &format!(
                "Only the first {} elements are listed, so the list may be incomplete. Format \"links\" has no such limit.",
                limits::MAX_ELEMENTS
            ),
            Self::TooLarge => {
                "The content is larger than Porthole reads from one URL, so its end is missing."
            }
            Self::BodyTruncated => "The site did not finish sending its response, so the end may be missing.",
            Self::WaitTimedOut(wait) => {
                &format!("The page did not reach \"{wait}\" in time. This is what had loaded by then.")
            }
            Self::MainContentOnly { omitted_percent, omitted_kinds } => &format!(
                "This is the main content only. {omitted_percent}% of the page's text is left out ({}); \
                 pass onlyMainContent: false for all of it.",
                omitted_kinds.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
            ),
            Self::MainContentUnclear => {
                "The main content could not be told from the rest, so this is the whole page."
            }
            Self::LinesFiltered { matched_count, total_count } => &format!(
                "find keeps {matched_count} of {}, best match first.",
                format_count(*total_count, "line")
            ),
            Self::PdfPagesWithoutText { page_count, total_count } => &format!(
                "{page_count} of the PDF's {} had only images. Porthole does not read text in images.",
                format_count(*total_count, "page")
            ),
            Self::PdfPagesUnread { read_count, total_count } => &format!(
                "Reading stopped after page {read_count} of the PDF's {}, at the limit of time, size or memory. \
                 Pass pages to read later ones.",
                format_count(*total_count, "page")
            ),
            Self::PdfColumnsJoined { first_page, page_count } => &format!(
                "On {} of the PDF (first: page {first_page}), lines from adjacent columns may be joined.",
                format_count(*page_count, "page")
            ),
            Self::PdfWordsReversed { first_page, page_count } => &format!(
                "On {} of the PDF (first: page {first_page}), some right-to-left words have their letters or vowel \
                 marks out of order.",
                format_count(*page_count, "page")
            ),
            Self::PagesIgnored => "pages applies only to a PDF, so it was ignored.",
            Self::DocumentIncomplete => {
                "A part of this document is damaged or in an unsupported format, so content may be missing."
            }
            Self::HiddenCellsIncluded => "This includes rows or columns that the spreadsheet hides.",
            Self::DocumentFormatLimited => {
                "In this file format, comments, headers and footers may be left out, and superscripts are not marked: \
                 10^6 reads as 106."
            }
            Self::SpreadsheetFormatLimited => {
                "In this file format, hidden sheets, hidden or filtered rows and columns, and comments are left out, \
                 and superscripts are not marked."
            }
            Self::NoscriptFallback => {
                "The page's scripts showed nothing, so this is its version for browsers without scripts."
            }
            Self::PdfTextLost => "Some characters in this PDF have no readable encoding, and are left out.",
            Self::PdfDamaged => "This PDF is damaged, so parts of it may be missing.",
            Self::SharedMachine => {
                "Other pages were being read on the same machine, so timings may be slower than usual."
            }
            Self::HeadlessShell => {
                "This machine has only Chromium's headless shell, which can score differently from Chrome."
            }
            Self::NotAPage => {
                "This URL is not a web page, so its text is shown whatever the format, selector or onlyMainContent."
            }
        };
        f.write_str(message)
    }
}
