//! Accounts for the content that a capture leaves out. `scripts/extract/omissions.js` finds it in each frame.

use std::sync::LazyLock;

use porthole_wire::{Format, Omission, Warning};
use regex::Regex;
use url::Url;

use super::heuristics::compile_regex;

/// A longer page has content of its own beside a consent banner or a sign-in form.
const MAX_INTERSTITIAL_BYTES: usize = 3_000;
/// Each virtualized list has a warning with its own counts, until there are this many warnings.
const MAX_WARNINGS_WITH_LISTS: usize = 6;

static CONSENT_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i)cookie|consent|einwillig|zustimm|toestemming|consens|samtyck|zgod|соглас|同意|동의")
});

/// Matches the path of a localized home page, such as `/en/` or `/pt-BR`.
static LOCALE_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"\A/[a-z]{2}([-_][A-Za-z]{2})?/?\z"));

/// Merges the `omissions` of all frames into one warning of each kind, and drops those that `format` does not have.
pub(super) fn merge_omissions(omissions: Vec<Omission>, format: Format) -> impl Iterator<Item = Warning> {
    let mut merged_omissions = Vec::<Omission>::new();
    for omission in omissions.into_iter().filter(|omission| is_missing_from(omission, format)) {
        let is_same_kind =
            |other: &&mut Omission| std::mem::discriminant(*other) == std::mem::discriminant(&omission);
        let is_list =
            matches!(omission, Omission::VirtualizedRows { .. } | Omission::VirtualizedColumns { .. });
        let is_further_list = is_list
            && merged_omissions.len() < MAX_WARNINGS_WITH_LISTS
            && !merged_omissions.contains(&omission);
        match merged_omissions.iter_mut().find(is_same_kind).filter(|_| !is_further_list) {
            Some(merged) => merge_into(merged, &omission),
            None => merged_omissions.push(omission),
        }
    }
    merged_omissions.into_iter().map(Warning::Omitted)
}

fn is_missing_from(omission: &Omission, format: Format) -> bool {
    match omission {
        Omission::Canvases { .. } | Omission::Diagrams { .. } => {
            matches!(format, Format::Text | Format::Markdown)
        }
        Omission::Controls { .. } => matches!(format, Format::Text | Format::Markdown | Format::Links),
        _ => format != Format::Screenshot,
    }
}

fn merge_into(merged: &mut Omission, other: &Omission) {
    use Omission::{Canvases, CollapsedText, Controls, Diagrams, Frames};
    match (merged, other) {
        (
            Canvases { count, width, height },
            Canvases { count: other_count, width: other_width, height: other_height },
        )
        | (
            Diagrams { count, width, height },
            Diagrams { count: other_count, width: other_width, height: other_height },
        ) => {
            *count += other_count;
            if other_width.saturating_mul(*other_height) > width.saturating_mul(*height) {
                (*width, *height) = (*other_width, *other_height);
            }
        }
        (Controls { count, .. }, Controls { count: other_count, .. })
        | (Frames { count, .. }, Frames { count: other_count, .. })
        | (CollapsedText { char_count: count }, CollapsedText { char_count: other_count }) => {
            *count += other_count;
        }
        _ => {}
    }
}

/// Detects a redirect from `requested_url` to a short page that asks for consent or a password.
pub(super) fn detect_interstitial(
    requested_url: &str,
    final_url: &str,
    text: &str,
    has_password_field: bool,
) -> Option<Omission> {
    let (requested_url, final_url) = (Url::parse(requested_url).ok()?, Url::parse(final_url).ok()?);
    let get_last_segment = |url: &Url| {
        let segment = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_lowercase();
        if LOCALE_PATTERN.is_match(url.path()) { String::new() } else { segment }
    };
    let get_host = |url: &Url| url.host_str().map(|host| host.trim_start_matches("www.").to_owned());
    // A redirect that only adds a language prefix, a slash or `www.` leads to the requested page.
    let is_same_page = get_last_segment(&requested_url) == get_last_segment(&final_url)
        && get_host(&requested_url) == get_host(&final_url);
    if is_same_page || text.len() > MAX_INTERSTITIAL_BYTES {
        return None;
    }
    if has_password_field {
        return Some(Omission::SignInRedirect);
    }
    // Most of a consent page is about consent. An ordinary page has a banner or a footer link at most.
    let consent_bytes: usize = text.lines().filter(|line| CONSENT_PATTERN.is_match(line)).map(str::len).sum();
    let has_return_url = final_url.query_pairs().any(|(_, value)| value.ends_with(requested_url.path()));
    (consent_bytes * 2 > text.len()
        || (consent_bytes > 0 && (has_return_url || CONSENT_PATTERN.is_match(final_url.as_str()))))
    .then_some(Omission::ConsentRedirect)
}
