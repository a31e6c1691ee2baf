//! Pins the formats of site tools, site sessions and the messages that carry them.

#[path = "../../wire/tests/golden/mod.rs"]
mod golden;

use golden::{assert_format, assert_golden, assert_round_trip, read_golden};
use porthole_recipe::{RecipeError, learn};

/// `lesson.json` contains every field and variant of a stored tool, and `learned.json` a site session.
#[test]
fn tools_and_learning_messages_keep_their_format() {
    assert_format::<learn::LearningRequest>("lesson");
    assert_format::<RecipeError>("fault");
    assert_round_trip::<learn::LearningResult>("learned");
}

#[test]
fn error_codes_are_stable() {
    let errors: Vec<RecipeError> = read_golden("fault");
    assert_golden("fault_codes", &errors.iter().map(|error| (error, error.get_code())).collect::<Vec<_>>());
}
