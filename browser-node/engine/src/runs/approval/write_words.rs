//! English words that suggest a write. A match can only add a hold: nothing is sent because a word is present.

use heck::ToSnakeCase;
use porthole_wire::list_contains;

use super::request::GatedRequest;

/// Verbs that are rarely anything else, in a label or in a URL.
const DESTRUCTIVE_VERBS: &str = "buy purchase pay delete remove erase destroy trash cancel unsubscribe deactivate revoke send transfer withdraw";
/// These count only at the start of a label.
const COMMAND_VERBS: &str = "reserve donate bid subscribe submit publish invite discard confirm approve";
/// These also begin titles, so on a link they count only in a label of one or two words.
const VERBS_OR_NOUNS: &str = "order book post reply share";
const OBJECT_NOUNS: &str =
    "all now id item items account user order message post comment file product cart subscription money";
const SIGN_OUT_WORDS: &str = "logout logoff signout log_out sign_out";
/// Parameters whose value selects what an endpoint does.
const OPERATION_FIELDS: &str = "action act do op cmd method task call func route controller operationName";
const TOGGLING_OPERATIONS: &str = "activate enable disable approve unapprove publish unpublish";
const MODIFYING_WORDS: &str = "save create add new insert update edit change reset set register signup subscribe checkout settings preferences";
const ACCOUNT_CHANGE_WORDS: &str =
    "register registration signup sign_up join reset forgot recover lostpassword change save close settings";

fn split_words(text: &str) -> Vec<String> {
    text.to_snake_case().split('_').filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn contains_any(list: &str, text: &str) -> bool {
    let words = split_words(text);
    words.iter().any(|word| list_contains(list, word))
        || words.windows(2).any(|pair| list_contains(list, &pair.join("_")))
}

/// Whether a control's label, or a page tool's name, reads as buying, sending or deleting.
pub(super) fn is_write_label(label: &str, is_link: bool) -> bool {
    let words = split_words(label);
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["cancel" | "submit"]
        | ["submit", "search" | "query"]
        | ["order", "by" | "history" | "status" | "details", ..] => false,
        // A link with a count, such as "Trash (2)", is a filter.
        [_, count] if is_link && count.parse::<u32>().is_ok() && label.ends_with(')') => false,
        ["place" | "complete" | "finish", ..] if contains_any("order purchase payment booking", label) => {
            true
        }
        [first, ..] if list_contains(DESTRUCTIVE_VERBS, first) || list_contains(COMMAND_VERBS, first) => true,
        [first, ..] if list_contains(VERBS_OR_NOUNS, first) && (!is_link || words.len() <= 2) => true,
        _ => is_write_option(label),
    }
}

/// Returns whether the `label` of a selected option suggests a write. In a longer label, the verb is more likely a
/// topic.
pub(super) fn is_write_option(label: &str) -> bool {
    split_words(label).len() <= 4 && contains_any(DESTRUCTIVE_VERBS, label)
}

/// The value that selects the operation of a shared endpoint, with its field name.
pub(super) fn list_operations(request: &GatedRequest) -> impl Iterator<Item = (&str, &str)> {
    let fields = request.fields.iter().map(|field| (&*field.name, &*field.value));
    fields
        .filter(|(name, _)| list_contains(OPERATION_FIELDS, name.trim_matches(|c: char| !c.is_alphabetic())))
}

/// The last path segment that is not an id.
fn get_last_segment(request: &GatedRequest) -> &str {
    let mut segments = request.url.path().rsplit('/');
    segments
        .find(|segment| !segment.is_empty() && !segment.contains(|c: char| c.is_ascii_digit()))
        .unwrap_or("")
}

/// Whether merely opening the URL may write, as `/items/7/delete` and `?action=remove` may. `/buy/houses` is a list.
pub(super) fn is_write_url(request: &GatedRequest) -> bool {
    let is_command = |text: &str| match &split_words(text.split('.').next().unwrap_or_default())[..] {
        words if list_contains(SIGN_OUT_WORDS, &words.join("_")) => true,
        [verb] => list_contains(DESTRUCTIVE_VERBS, verb),
        [verb, object] => list_contains(DESTRUCTIVE_VERBS, verb) && list_contains(OBJECT_NOUNS, object),
        _ => false,
    };
    is_command(get_last_segment(request))
        || request.url.query_pairs().any(|(name, _)| is_command(&name))
        || list_operations(request)
            .any(|(_, value)| is_command(value) || list_contains(TOGGLING_OPERATIONS, value))
}

fn has_operation_word(list: &str, request: &GatedRequest) -> bool {
    contains_any(list, get_last_segment(request))
        || list_operations(request).any(|(_, operation)| contains_any(list, operation))
}

fn has_destructive_word(request: &GatedRequest) -> bool {
    has_operation_word(DESTRUCTIVE_VERBS, request)
        || request.fields.iter().any(|field| {
            // Payment and transfer forms are named by their path. In a filter these words are nouns.
            contains_any("delete remove erase destroy", &field.name)
        })
}

/// Whether the words of a request contradict the evidence that it searches, filters or pages.
pub(super) fn contradicts_query(request: &GatedRequest) -> bool {
    // A GET form's path is that of the list, which may be named like `edit.php`.
    let has_modifying_path =
        !request.has_safe_method() && contains_any(MODIFYING_WORDS, get_last_segment(request));
    has_destructive_word(request)
        || has_modifying_path
        || list_operations(request).any(|(_, operation)| contains_any(MODIFYING_WORDS, operation))
        || request.fields.iter().any(|field| split_words(&field.name).iter().any(|word| word == "save"))
}

/// Whether the words of a request contradict the evidence that it signs in.
pub(super) fn contradicts_sign_in(request: &GatedRequest) -> bool {
    has_destructive_word(request) || has_operation_word(ACCOUNT_CHANGE_WORDS, request)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_reads_as_a_write_only_if_it_is_a_command() {
        let commands = [
            "Buy now",
            "DELETE",
            "Place your order",
            "Yes, delete it",
            "sendMessage",
            "Cancel my plan",
            "🗑 Remove",
        ];
        for label in commands {
            assert!(is_write_label(label, true), "{label}");
        }
        for label in [
            "Search",
            "Cancel",
            "Order history",
            "Your orders",
            "How to delete a branch in Git",
            "Sender",
            "Next",
            "",
        ] {
            assert!(!is_write_label(label, false), "{label}");
        }
        assert!(is_write_label("Book this room", false) && !is_write_label("Book of the month", true));
        assert!(is_write_label("Trash (2)", false) && !is_write_label("Trash (2)", true));
    }
}
