//! Checks Porthole's notes against the reference views.

use super::{
    compare::{Difference, Source},
    views::{RegionKind, Views},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NoteClassification {
    /// The reference browser saw the thing that the note names.
    Confirmed,
    /// It is about a host outside the corpus, which neither browser may contact.
    ClosedNetwork,
    /// The reference browser did not see the thing, but the text lacks something.
    Unconfirmed,
    Needless,
}

/// What a note names.
#[derive(Clone, Copy)]
enum Topic {
    RefusedHost,
    Region(RegionKind),
    /// One of `Views::subjects`, which cannot be the reason why visible text is missing.
    Event(&'static str),
    /// One of `Views::subjects`, which can be.
    Content(&'static str),
    Other,
}

/// The first entry whose phrase is in a note gives its topic.
const TOPICS: &[(&str, Topic)] = &[
    ("PORTHOLE_ALLOW_HOSTS", Topic::RefusedHost),
    ("canvas", Topic::Region(RegionKind::Canvas)),
    ("diagram", Topic::Region(RegionKind::Diagram)),
    ("visible frame", Topic::Region(RegionKind::Frame)),
    ("for scripts or data", Topic::Event("failed_request")),
    ("dialog", Topic::Event("dialog")),
    ("live connection", Topic::Event("socket")),
    ("when clicked", Topic::Event("control")),
    ("collapsed", Topic::Event("collapsed")),
    (" in view", Topic::Content("virtualized")),
];

fn get_topic(note: &str) -> Topic {
    TOPICS.iter().find(|(phrase, _)| note.contains(phrase)).map_or(Topic::Other, |(_, topic)| *topic)
}

/// Whether `note` tells the reader that the text of `difference` may be missing.
pub(super) fn explains_difference(note: &str, difference: &Difference) -> bool {
    match get_topic(note) {
        Topic::Event("collapsed" | "control") => difference.source == Source::Collapsed,
        Topic::RefusedHost | Topic::Event(_) => false,
        Topic::Region(kind) => difference.region_kind == Some(kind),
        Topic::Content(_) | Topic::Other => {
            difference.actual.is_none() && difference.source != Source::Collapsed
        }
    }
}

pub(super) fn classify_note(note: &str, views: &Views, differences: &[Difference]) -> NoteClassification {
    let has_subject = |subject: &str| views.subjects.iter().any(|name| name == subject);
    let is_present = match get_topic(note) {
        Topic::RefusedHost if has_subject("external_request") || has_subject("external_frame") => {
            return NoteClassification::ClosedNetwork;
        }
        Topic::Region(RegionKind::Frame) if has_subject("external_frame") => {
            return NoteClassification::ClosedNetwork;
        }
        Topic::Region(kind) => views.regions.iter().any(|region| region.kind == kind),
        Topic::Event("failed_request")
            if !has_subject("failed_request") && has_subject("external_request") =>
        {
            return NoteClassification::ClosedNetwork;
        }
        Topic::Event(subject) | Topic::Content(subject) => has_subject(subject),
        Topic::RefusedHost | Topic::Other => false,
    };
    if is_present {
        NoteClassification::Confirmed
    } else if differences.iter().any(|difference| difference.source <= Source::Ocr) {
        NoteClassification::Unconfirmed
    } else {
        NoteClassification::Needless
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::{
            compare::find_differences,
            views::{Bounds, Line, LineKind, Region},
        },
        *,
    };

    const CANVAS_NOTE: &str = "The page draws on 1 canvas element.";
    const GUARD_NOTE: &str = "The operator can allow a host with PORTHOLE_ALLOW_HOSTS.";

    #[test]
    fn note_is_needless_only_if_its_subject_is_absent() {
        let mut views = Views { subjects: vec!["external_request".to_owned()], ..Views::default() };
        assert_eq!(classify_note(CANVAS_NOTE, &views, &[]), NoteClassification::Needless);
        assert_eq!(classify_note(GUARD_NOTE, &views, &[]), NoteClassification::ClosedNetwork);
        views.regions.push(Region { kind: RegionKind::Canvas, bounds: Bounds::default() });
        assert_eq!(classify_note(CANVAS_NOTE, &views, &[]), NoteClassification::Confirmed);
    }

    #[test]
    fn canvas_note_explains_only_text_on_a_canvas() {
        let build_bounds = |y| Bounds { x: 0.0, y, width: 100.0, height: 20.0 };
        let build_line =
            |text: &str, y| Line { text: text.to_owned(), kind: LineKind::Text, bounds: build_bounds(y) };
        let views = Views {
            ocr_lines: vec![build_line("Revenue", 0.0), build_line("Footer", 500.0)],
            regions: vec![Region { kind: RegionKind::Canvas, bounds: build_bounds(0.0) }],
            ..Views::default()
        };
        let differences = find_differences("Title", &views);
        assert!(explains_difference(CANVAS_NOTE, &differences[0]));
        assert!(!explains_difference(CANVAS_NOTE, &differences[1]));
        assert!(!explains_difference(GUARD_NOTE, &differences[0]));
    }
}
