//! Selects the checks and the rows that match the `find` argument.

use std::cmp::Reverse;

use porthole_wire::{CheckStatus, Finding, Metric, SearchTerms, TermScores, UntrustedText};

use super::{
    check::{Check, RowLimits},
    details::{Row, Section},
    summary::{CONSOLE_ERRORS_ID, list_diagnosis_ids},
};

const MAX_FINDINGS: usize = 5;
const MAX_OTHER_IDS: usize = 15;
/// Limit on the rows of all findings together.
const MAX_ROW_CHARS: usize = 8_000;

pub(super) struct CheckMatches {
    pub(super) findings: Vec<Finding>,
    pub(super) other_ids: Vec<UntrustedText>,
    pub(super) unmatched_words: Vec<UntrustedText>,
}

/// The best match of each term in the parts of `check`.
struct CheckScores<'a> {
    check: &'a Check,
    name: TermScores,
    rows: TermScores,
    description: TermScores,
}

impl<'a> CheckScores<'a> {
    fn compute(check: &'a Check, checks: &[&Check], terms: &mut SearchTerms) -> Self {
        // A metric's name also names the check that diagnoses it.
        let metric_id = Metric::ALL
            .into_iter()
            .find(|metric| {
                *metric != Metric::SpeedIndex && list_diagnosis_ids(*metric).first() == Some(&&*check.id)
            })
            .map(|metric| metric.to_string());
        let metric_check = checks.iter().copied().find(|other| Some(&other.id) == metric_id.as_ref());
        let names = [check]
            .into_iter()
            .chain(metric_check)
            .flat_map(|named| [&named.id, &named.title, &named.acronym]);
        // Lighthouse's title for this check does not mention requests.
        let alias = (check.id == CONSOLE_ERRORS_ID).then_some("failed requests and exceptions");
        let row_texts = check.sections.iter().flat_map(|section| {
            [&*section.title].into_iter().chain(section.rows.iter().flat_map(Row::list_texts))
        });
        let descriptions =
            [&*check.description, &*check.summary, &*check.savings_text, check.category.display_name()];
        let scores = Self {
            check,
            name: score_texts(terms, names.map(String::as_str).chain(alias)),
            rows: score_texts(terms, row_texts),
            description: score_texts(terms, descriptions),
        };
        terms.count_document(&std::array::from_fn(|index| {
            scores.name[index].max(scores.rows[index]).max(scores.description[index])
        }));
        scores
    }

    fn compute_relevance(&self, terms: &SearchTerms) -> u32 {
        // Each term counts once, in the most significant part that has it.
        let text_score = 4 * terms.compute_score(&self.name)
            + 2 * terms.compute_score(&exclude_terms(self.rows, &self.name))
            + terms.compute_score(&exclude_terms(exclude_terms(self.description, &self.name), &self.rows));
        let status_weight = match self.check.status {
            CheckStatus::Failed | CheckStatus::Informative if !self.check.is_auxiliary => 10,
            CheckStatus::Failed | CheckStatus::Informative | CheckStatus::Error => 8,
            CheckStatus::Passed => 7,
            CheckStatus::NotApplicable | CheckStatus::Manual => 5,
        };
        text_score * status_weight
    }

    /// Rows that match the terms which the check's name lacks have priority. If the name matches no term and a row
    /// does, rows that match much less than the best one are excluded.
    fn to_finding(&self, terms: &mut SearchTerms, max_chars: usize) -> Finding {
        let mut score_row = |section: &Section, row: &Row| {
            let scores = score_texts(terms, row.list_texts().chain([&*section.title]));
            terms.compute_score(&exclude_terms(scores, &self.name))
        };
        let sections = self.check.sections.iter().filter(|_| self.name == TermScores::default());
        let rows = sections.flat_map(|section| section.rows.iter().map(move |row| (section, row)));
        let min_score = rows.map(|(section, row)| score_row(section, row)).max().unwrap_or(0) / 4 * 3;
        let limits = RowLimits { max_chars, max_rows: usize::MAX, is_brief: false };
        self.check.to_finding(limits, |section, row| {
            Some(score_row(section, row)).filter(|score| *score >= min_score)
        })
    }
}

fn score_texts<'a>(terms: &mut SearchTerms, texts: impl IntoIterator<Item = &'a str>) -> TermScores {
    let mut scores = TermScores::default();
    texts.into_iter().for_each(|text| terms.update_scores(text, false, &mut scores));
    scores
}

/// Returns `scores` without the terms that have a score in `excluded`.
fn exclude_terms(mut scores: TermScores, excluded: &TermScores) -> TermScores {
    scores.iter_mut().zip(excluded).filter(|(_, excluded)| **excluded > 0).for_each(|(score, _)| *score = 0);
    scores
}

/// Returns whether `query` contains the id of `check`. An id without a hyphen is also an ordinary word, so it must be the
/// whole query. A metric's id selects nothing, because the metric's diagnosis is in other checks.
fn is_selected_by_id(check: &Check, query: &str) -> bool {
    let words: Vec<_> =
        query.split(|c: char| !c.is_alphanumeric() && c != '-').filter(|word| !word.is_empty()).collect();
    check.acronym.is_empty()
        && (check.id.contains('-') || words.len() == 1)
        && words.iter().any(|word| word.eq_ignore_ascii_case(&check.id))
}

pub(super) fn search_checks(checks: &[&Check], query: &str) -> CheckMatches {
    let mut terms = SearchTerms::new(query);
    let scores: Vec<_> = checks.iter().map(|check| CheckScores::compute(check, checks, &mut terms)).collect();
    terms.update_weights();
    let has_id = checks.iter().any(|check| is_selected_by_id(check, query));
    let mut matches: Vec<_> = scores
        .iter()
        .filter(|scores| !has_id || is_selected_by_id(scores.check, query))
        .map(|scores| (scores.compute_relevance(&terms), scores))
        .filter(|(relevance, _)| has_id || *relevance > 0)
        .collect();
    matches.sort_by(|a, b| b.1.check.lost_points.total_cmp(&a.1.check.lost_points));
    matches.sort_by_key(|(relevance, _)| Reverse(*relevance));
    let min_relevance = matches.first().filter(|_| !has_id).map_or(0, |(relevance, _)| relevance / 5 * 3);
    let finding_count =
        matches.iter().take(MAX_FINDINGS).take_while(|(relevance, _)| *relevance >= min_relevance).count();

    // In reverse order, so that the best match gets all the characters that the others do not use.
    let (mut findings, mut remaining_chars) = (Vec::new(), MAX_ROW_CHARS);
    for (index, (_, scores)) in matches[..finding_count].iter().enumerate().rev() {
        let finding = scores.to_finding(&mut terms, remaining_chars / (2 * index + 1));
        let char_count =
            finding.detail_lines.iter().map(|line| line.as_untrusted_str().chars().count()).sum();
        remaining_chars = remaining_chars.saturating_sub(char_count);
        findings.insert(0, finding);
    }
    let other_matches = matches[finding_count..].iter().take(MAX_OTHER_IDS);
    CheckMatches {
        findings,
        other_ids: other_matches.map(|(_, scores)| scores.check.id.clone().into()).collect(),
        unmatched_words: terms.list_unmatched_words().into_iter().map(UntrustedText::from).collect(),
    }
}
