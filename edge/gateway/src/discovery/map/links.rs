//! Groups the links of one page by their target, and scores them against a search.

use std::collections::HashMap;

use porthole_wire::TermScores;

use super::scoring::{LinkEvidence, Scorer, Section, merge_scores};
use crate::discovery::html::{BlockKind, HtmlLink, HtmlSummary, LinkRole};

/// Parts of the file names that generators give to an index or a table of contents.
const HUB_NAME_PARTS: [&str; 4] = ["index", "contents", "toc", "sitemap"];

/// A shorter block after a link is a badge or a date, and the description follows it.
const MIN_DESCRIPTION_BYTES: usize = 20;

/// All the links from one page to another.
pub(super) struct LinkGroup<'a> {
    /// Has no fragment, unless that is a hash route.
    pub(super) href: &'a str,
    /// The first text of a link to the whole page, or else the first text of any link.
    pub(super) title: &'a str,
    is_title_of_section: bool,
    pub(super) evidence: LinkEvidence,
}

/// Splits `href` into the page and the fragment that names a position in it.
pub(super) fn split_fragment(href: &str) -> (&str, &str) {
    href.split_once('#').filter(|(_, fragment)| !fragment.starts_with(['/', '!'])).unwrap_or((href, ""))
}

fn has_hub_name(href: &str) -> bool {
    let file_name = href.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let stem = file_name.split(['.', '?']).next().unwrap_or_default();
    // `index.html` is the default page of any directory, and `protocol` only contains `toc`.
    stem == "all"
        || (stem != "index"
            && stem.split(['-', '_']).any(|word| HUB_NAME_PARTS.iter().any(|part| word.ends_with(part))))
}

/// Returns the scores of the text around `link`: its block, and the description that follows a block of links.
fn get_context_scores(page: &HtmlSummary, block_scores: &[TermScores], link: &HtmlLink) -> TermScores {
    let Some(index) = link.block_index else { return TermScores::default() };
    let mut blocks = page.blocks.iter().skip(index).zip(block_scores.iter().skip(index));
    let Some((block, mut scores)) = blocks.next().map(|(block, scores)| (block, *scores)) else {
        return TermScores::default();
    };
    if matches!(block.kind, BlockKind::LinkList | BlockKind::Heading) {
        for (block, block_scores) in blocks.take(2).take_while(|(block, _)| block.kind == BlockKind::Prose) {
            scores = merge_scores(&scores, block_scores);
            if block.text.len() >= MIN_DESCRIPTION_BYTES {
                break;
            }
        }
    }
    scores
}

/// Returns a group for each target of the links in `page`, in the order of their first links. `block_scores` has the
/// scores of `page.blocks`, and `site_language` is the language of the start page.
pub(super) fn group_links<'a>(
    page: &'a HtmlSummary,
    block_scores: &[TermScores],
    site_language: &str,
    scorer: &mut Scorer,
) -> Vec<LinkGroup<'a>> {
    let (mut groups, mut group_indexes) = (Vec::new(), HashMap::new());
    for link in &page.links {
        let ((href, fragment), text) = (split_fragment(&link.href), link.text.trim());
        if href.is_empty() {
            continue;
        }
        let index = *group_indexes.entry(href).or_insert_with(|| {
            let evidence = LinkEvidence { is_hub: has_hub_name(href), ..LinkEvidence::default() };
            groups.push(LinkGroup { href, title: "", is_title_of_section: false, evidence });
            groups.len() - 1
        });
        let group = &mut groups[index];
        if !text.is_empty() && (group.title.is_empty() || (group.is_title_of_section && fragment.is_empty()))
        {
            (group.title, group.is_title_of_section) = (text, !fragment.is_empty());
        }
        let (evidence, text_scores) = (&mut group.evidence, scorer.match_text(text));
        if scorer.keep_best(&mut evidence.text, &text_scores) {
            evidence.section = (!fragment.is_empty()).then(|| Section::new(text, fragment));
        }
        scorer.keep_best(
            &mut evidence.context,
            &merge_scores(&text_scores, &get_context_scores(page, block_scores, link)),
        );
        match &link.role {
            LinkRole::Alternate(language) if language != site_language => evidence.is_translation = true,
            role => (evidence.inlink_count, evidence.is_hub) = (1, evidence.is_hub || *role == LinkRole::Hub),
        }
    }
    groups
}
