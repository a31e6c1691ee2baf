//! The parts of a page that a user can see or reach, but that are not in its text.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{NoteLabel, NoteUrl};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Omission {
    /// `width` and `height` are those of the largest, in CSS pixels.
    Canvases {
        count: usize,
        width: u32,
        height: u32,
    },
    /// SVG charts and diagrams, of which only the labels are text.
    Diagrams {
        count: usize,
        width: u32,
        height: u32,
    },
    /// Controls that load more content when they are clicked.
    Controls {
        count: usize,
        label: NoteLabel,
    },
    /// Collapsed content that is in the page, with `includeCollapsed: false`.
    CollapsedText {
        char_count: usize,
    },
    /// `total_count` is `None` if the list does not declare it.
    VirtualizedRows {
        read_count: usize,
        total_count: Option<usize>,
    },
    VirtualizedColumns {
        read_count: usize,
        total_count: Option<usize>,
    },
    /// Frames and embedded files. `url` is that of the first.
    Frames {
        count: usize,
        url: NoteUrl,
    },
    /// The site redirected the request to a consent page.
    ConsentRedirect,
    SignInRedirect,
}

pub(super) fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn format_progress(read_count: usize, total_count: Option<usize>, noun: &str) -> String {
    match total_count {
        Some(total_count) => format!("{read_count} of its {} were read", format_count(total_count, noun)),
        None => format!("{} were read, and there are more", format_count(read_count, noun)),
    }
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SCREENSHOT_ADVICE: &str = "Pass format \"screenshot\" to see it.";
        const LIST_ADVICE: &str = "Use the site's own filter, export or API for the rest.";
        match self {
            Self::Canvases { count, width, height } => write!(
                f,
                "The page draws on {} (largest: {width} × {height} px), and what is drawn there is not in the text. \
                 {SCREENSHOT_ADVICE}",
                format_count(*count, "canvas element")
            ),
            Self::Diagrams { count, width, height } => write!(
                f,
                "The page has {} (largest: {width} × {height} px). Labels are in the text, but lines and shapes are \
                 not. {SCREENSHOT_ADVICE}",
                format_count(*count, "SVG diagram")
            ),
            Self::Controls { count, label } => write!(
                f,
                "The page has {} (first: {label}) that would load more content when clicked, and that content is \
                 missing. A browsing tool can click.",
                format_count(*count, "control")
            ),
            Self::CollapsedText { char_count } => write!(
                f,
                "About {char_count} characters in collapsed sections, tabs or slides are left out. \
                 Pass includeCollapsed: true to read them."
            ),
            Self::VirtualizedRows { read_count, total_count } => write!(
                f,
                "A list on this page renders only the rows in view: {}. {LIST_ADVICE}",
                format_progress(*read_count, *total_count, "row")
            ),
            Self::VirtualizedColumns { read_count, total_count } => write!(
                f,
                "A table on this page renders only the columns in view: {}. {LIST_ADVICE}",
                format_progress(*read_count, *total_count, "column")
            ),
            Self::Frames { count, url } => write!(
                f,
                "Could not read {} on the page (first: {url}). Read that URL in a call of its own.",
                format_count(*count, "visible frame")
            ),
            Self::ConsentRedirect => f.write_str(
                "The site redirected to a consent page, so this is not the requested page. \
                 A browsing tool can answer it; otherwise try another source.",
            ),
            Self::SignInRedirect => f.write_str(
                "The site redirected to a sign-in page, so this is not the requested page. Try a public page.",
            ),
        }
    }
}
