//! Heuristics on a page's text: whether it is nearly empty, or still loading.

use std::sync::LazyLock;

use regex::Regex;

/// A page with less text than this is a notice, such as "You will be redirected", and not content.
const MIN_CONTENT_CHARS: usize = 500;
pub(super) const MAX_PLACEHOLDER_CHARS: usize = 200;

const LOADING_KEYWORDS: &str = "loading|fetching|processing|connecting|initiali[sz]ing|please wait|one moment|chargement|cargando|\
    carregando|caricamento|laden|lädt|wird geladen|загрузка|加载中|正在加载|読み込み中|로딩";

pub(super) fn compile_regex(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// Matches a loading keyword followed by an ellipsis. `LOADING_KEYWORD_PATTERN` matches the keyword alone, on a nearly
/// empty page.
static LOADING_ELLIPSIS_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(&format!(r"(?i)\A\W*({LOADING_KEYWORDS}).{{0,40}}(\.\.\.|…)\z")));
static LOADING_KEYWORD_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(&format!(r"(?i)\A\W*({LOADING_KEYWORDS})\W*\z")));

pub(super) fn is_near_empty(text: &str) -> bool {
    text.len() < MIN_CONTENT_CHARS
}

pub(super) fn is_incomplete_text(text: &str, ellipsis_code_lines: &[String]) -> bool {
    let is_small = text.len() < MAX_PLACEHOLDER_CHARS;
    let ends_with_ellipsis = |line: &str| line.len() < 100 && (line.ends_with("...") || line.ends_with('…'));
    text.trim().is_empty()
        || text.lines().map(str::trim).any(|line| {
            (ends_with_ellipsis(line)
                && LOADING_ELLIPSIS_PATTERN.is_match(line)
                && ellipsis_code_lines.iter().all(|quoted| quoted.trim() != line))
                || (is_small && line.len() < 30 && LOADING_KEYWORD_PATTERN.is_match(line))
        })
}
