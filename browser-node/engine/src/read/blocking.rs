//! Decides whether blocking trackers or deferring media may have cost a page some of its text.

use std::sync::LazyLock;

use porthole_wire::{NoteUrl, Warning};
use regex::Regex;

use super::{
    capture::PageCapture,
    heuristics::{compile_regex, is_near_empty},
    network_warnings::collect_main_frame_evidence,
    tab::Tab,
};

/// Matches a mention of an ad blocker. A page that only discusses them is read twice, which loses nothing.
static AD_BLOCKER_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?ix) (?-u:\b)(ad(s|vert(is(ement|ing))?)?[\ -]?block | (content|tracker|tracking|script)[\ -]?blocker | ublock)
        | (allow|enable|unblock)\ (our\ )?ads | werbeblocker | bloqueur\ de\ pub | bloqueador\ de\ (anuncios|anúncios|publicidad)
        | blocco\ (della\ )?pubblicità | блокировщик | 広告ブロ | 广告(拦截|屏蔽) | 광고\ ?차단",
    )
});

/// Returns the warning that `capture` needs if the page cannot be read again without blocking, or `None` if nothing
/// suggests that blocking changed its text.
pub(super) async fn detect_lost_text(tab: &Tab, capture: &PageCapture) -> Option<Warning> {
    let (warning, has_thrown_after_block) = {
        let state = tab.state();
        if state.has_measured_pending_image {
            return Some(Warning::MediaAbandoned(state.deferred_media.count_paused().max(1)));
        }
        let blocked_requests = &state.request_tracker.history.blocked_requests;
        let first_url = NoteUrl::from(blocked_requests.first()?.as_str());
        let warning = Warning::RequestsFailed { count: blocked_requests.len(), first_url, status: None };
        (warning, state.has_thrown_after_block)
    };
    let text = capture.get_visible_text();
    let has_gap = async {
        let evidence = collect_main_frame_evidence(tab).await;
        evidence.shows_activity_indicator
            || (evidence.has_empty_container && (is_near_empty(text) || evidence.has_failed_awaited_script))
    };
    let has_lost_text = capture.appears_incomplete
        || capture.match_count == Some(0)
        || has_thrown_after_block
        || AD_BLOCKER_PATTERN.is_match(text)
        || has_gap.await;
    has_lost_text.then_some(warning)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_to_turn_off_a_blocker_are_recognized() {
        for (text, expected) in [
            ("Please disable your ad blocker to continue.", true),
            ("AdBlock detected!", true),
            ("It looks like you're using an ad-blocker.", true),
            ("Bitte deaktivieren Sie Ihren Werbeblocker.", true),
            ("Désactivez votre bloqueur de publicités", true),
            ("Allow ads on this site", true),
            ("The thread blocks until the read blocker returns.", false),
            ("Put the code in a script block, inside the content block.", false),
        ] {
            assert_eq!(AD_BLOCKER_PATTERN.is_match(text), expected, "{text}");
        }
    }
}
