//! Whether the words of a task name a tool's page. A word that the page does not account for may be an order or a
//! filter, so it prevents the match.

use std::sync::LazyLock;

use porthole_recipe::Tool;
use porthole_wire::{list_contains, split_into_words};
use regex::Regex;

/// Words that change neither which records are requested nor their order.
const NEUTRAL_WORDS: &str = "the all please its their s site website page";
/// Each starts a new phrase, as in "books of the town library".
const PREPOSITIONS: &str = "on in at of from";

/// Whether `word`, in lower case, asks for an order or for a selection by rank.
pub(crate) fn is_ranking_word(word: &str) -> bool {
    list_contains(
        "latest newest oldest earliest recent recently current currently upcoming first last next top best worst most least \
         popular sorted cheaper cheapest highest lowest longest shortest biggest largest smallest nearest",
        word,
    )
}

fn normalize_words(text: &str) -> Vec<String> {
    split_into_words(text).map(normalize_word).collect()
}

/// Converts `word` to lower case and to the singular.
fn normalize_word(word: &str) -> String {
    let word = word.to_lowercase();
    word.strip_suffix('s').filter(|stem| !matches!(*stem, "" | "new" | "u")).unwrap_or(&word).to_owned()
}

/// Splits `text` at punctuation between words and at prepositions, and leaves out the neutral words.
fn split_phrases(text: &str) -> Vec<Vec<String>> {
    let split = |segment: &str| -> Vec<Vec<String>> {
        let words: Vec<_> =
            split_into_words(segment).filter(|word| !list_contains(NEUTRAL_WORDS, word)).collect();
        let phrases =
            words.split(|word| list_contains(PREPOSITIONS, word)).filter(|phrase| !phrase.is_empty());
        phrases.map(|phrase| phrase.iter().copied().map(normalize_word).collect()).collect()
    };
    text.to_lowercase()
        .replace(" - ", "|")
        .split(['|', '–', '—', '·', '•', ':', ',', '(', ')'])
        .flat_map(split)
        .collect()
}

/// The phrases of the part of a task that says which page is meant, such as "me the books of the town library".
pub(crate) fn parse_phrases(text: &str) -> Vec<Vec<String>> {
    static BOILERPLATE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?ix)\b(this|that|current)\ (web\ ?)?(site|page)\b
            | \bfor\ (me|us)\b
            | ^((me|us)\ )?(a|the)\ list\b
            | ^(me|us\ (the|all))\b
            | ^(this|that)(\ on\ |$)",
        )
        .expect("the pattern is valid")
    });
    split_phrases(&BOILERPLATE_PATTERN.replace_all(text, " "))
}

/// The words that name a tool's page. Record fields are excluded: a list with a `year` field is not sorted by it.
pub(crate) struct PageSubject {
    site_words: Vec<String>,
    /// The words of each segment of the page's path and hash route.
    path_segments: Vec<Vec<String>>,
    /// The phrases of the page's title and of the tool's name.
    title_phrases: Vec<Vec<String>>,
    /// The words of the options that the tool selects.
    option_words: Vec<String>,
}

impl From<&Tool> for PageSubject {
    fn from(tool: &Tool) -> Self {
        let (path, route) =
            (tool.get_start_url().path(), tool.get_start_url().fragment().unwrap_or_default());
        let mut subject = Self::new(tool.get_site_name().as_str(), &format!("{path}/{route}"), &tool.title);
        subject.title_phrases.push(normalize_words(&tool.name));
        subject.option_words = tool.get_selected_labels().flat_map(normalize_words).collect();
        subject
    }
}

impl PageSubject {
    fn new(site: &str, path: &str, title: &str) -> Self {
        Self {
            site_words: normalize_words(site),
            path_segments: path
                .split(['/', '.'])
                .map(normalize_words)
                .filter(|words| !words.is_empty())
                .collect(),
            title_phrases: split_phrases(title),
            option_words: Vec::new(),
        }
    }

    /// Whether `word` describes `noun` on this page. "latest" describes "books" in `/latest/books`, `/books/latest`
    /// and "Books - Latest", but not in `/latest-news/books` or "Books and latest news".
    fn has_qualifier(&self, word: &str, noun: &str) -> bool {
        let has_pair = |words: &[String]| words.windows(2).any(|pair| pair == [word, noun]);
        has_pair(&self.path_segments.concat())
            || self
                .path_segments
                .windows(2)
                .any(|pair| pair[0].iter().any(|segment_word| segment_word == noun) && pair[1] == [word])
            || self
                .title_phrases
                .iter()
                .any(|title| has_pair(title) || title.last().is_some_and(|last| last == word))
    }

    /// Whether `phrase` names the site, or else the page has its last word and each other word describes the next.
    pub(crate) fn has_phrase(&self, phrase: &[String]) -> bool {
        let names_site = phrase.iter().all(|word| self.site_words.contains(word))
            && !phrase.iter().all(|word| is_ranking_word(word));
        let has_word =
            |word| self.path_segments.iter().chain(&self.title_phrases).any(|words| words.contains(word));
        names_site
            || phrase.last().is_none_or(has_word)
                && phrase.windows(2).all(|pair| self.has_qualifier(&pair[0], &pair[1]))
    }

    /// Whether each ranking word of `task` is in a selected option, or describes on this page what it does in `task`.
    pub(crate) fn has_task_rankings(&self, task: &str) -> bool {
        split_phrases(task).iter().all(|phrase| {
            phrase.iter().enumerate().filter(|(_, word)| is_ranking_word(word)).all(|(index, word)| {
                // In "which book is the newest", the noun is one of the earlier words.
                let nouns = phrase.get(index + 1..index + 2).unwrap_or(phrase);
                self.option_words.contains(word) || nouns.iter().any(|noun| self.has_qualifier(word, noun))
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_match(text: &str, url: &str, title: &str) -> bool {
        let (site, path) = url.split_once(' ').unwrap();
        parse_phrases(text).iter().all(|phrase| PageSubject::new(site, path, title).has_phrase(phrase))
    }

    #[test]
    fn word_absent_from_page_prevents_match() {
        let matches =
            |text| is_match(text, "example.com /news/books", "Town Library | Books and latest events");
        for text in [
            "all",
            "me the books",
            "a list of books for me",
            "the town library's books",
            "books on example.com",
            "books from this website",
            "the current page",
            "this page",
            "this",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in [
            "the latest books",
            "current books",
            "new books",
            "books by town",
            "books with events",
            "US books",
            "a book",
            "that book",
        ] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn ranking_word_for_other_noun_does_not_match() {
        for (site, path) in [
            ("example.com", "/latest-news/books"),
            ("example.com", "/books/latest-news"),
            ("latest.example", "/books"),
        ] {
            assert!(!is_match("the latest books", &format!("{site} {path}"), ""), "{site}{path}");
            for task in ["list the latest books", "which book is the latest"] {
                assert!(!PageSubject::new(site, path, "").has_task_rankings(task), "{site}{path}: {task}");
            }
        }
        assert!(
            PageSubject::new("example.com", "/latest-books", "")
                .has_task_rankings("which book is the latest")
        );
    }

    #[test]
    fn selected_option_matches_only_its_ranking() {
        let subject = PageSubject {
            option_words: normalize_words("Newest first"),
            ..PageSubject::new("example.com", "/books", "")
        };
        assert!(subject.has_task_rankings("list the newest books"));
        assert!(!subject.has_task_rankings("list the cheapest books"));
    }

    #[test]
    fn ranking_word_in_path_or_title_matches() {
        for (url, title) in [
            ("example.com /books/latest", ""),
            ("example.com /latest/books.html", ""),
            ("example.com /", "Our latest books"),
            ("example.com /", "Books - Latest"),
        ] {
            assert!(is_match("the latest books", url, title), "{url} {title}");
        }
    }
}
