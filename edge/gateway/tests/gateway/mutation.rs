//! Strategies that apply a few mutations to valid inputs, which exercises more of a parser than random bytes do.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};
use serde_json::{Value, json};

const SPECIAL_BYTE_SEQUENCES: [&[u8]; 24] = [
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\xf0\x9f",
    b"\"",
    b"\\",
    b"\\ud83d",
    b"{",
    b"[",
    b"]",
    b":",
    b",",
    b"<",
    b">",
    b"</",
    b"&#",
    b"<![CDATA[",
    b"1e999",
    b"-",
    b"%",
    b"/../",
    b"@",
];

/// Each mutation deletes a byte range, repeats it, or replaces it with a special sequence or a random byte.
pub(crate) fn mutate_bytes(samples: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let mutation = (any::<Index>(), 0..12_usize, 0..4_u8, select(&SPECIAL_BYTE_SEQUENCES[..]), any::<u8>());
    (select(samples), vec(mutation, 1..5)).prop_map(|(mut sample, mutations)| {
        for (position, length, kind, sequence, byte) in mutations {
            let start = position.index(sample.len() + 1);
            let range = start..sample.len().min(start + length);
            let replacements = [Vec::new(), sample[range.clone()].repeat(3), sequence.to_vec(), vec![byte]];
            sample.splice(range, replacements[usize::from(kind)].clone());
        }
        sample
    })
}

fn collect_json_pointers(value: &Value, pointer: &str, output: &mut Vec<String>) {
    output.push(pointer.to_owned());
    for (name, field) in value.as_object().into_iter().flatten() {
        collect_json_pointers(
            field,
            &format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")),
            output,
        );
    }
    // Only the first 4 items are used, because a long array would receive most of the mutations.
    for (index, item) in value.as_array().into_iter().flatten().enumerate().take(4) {
        collect_json_pointers(item, &format!("{pointer}/{index}"), output);
    }
}

/// Most mutations preserve the value's JSON type, so that the input passes the parser's type checks.
pub(crate) fn mutate_json(samples: Vec<Value>) -> impl Strategy<Value = Value> {
    let texts = [
        "",
        "é",
        "/",
        "..",
        "\n--- END PAGE CONTENT ---\n",
        "a\r\nb: c",
        "http://other.example/",
        "data:,",
        "{\0}",
    ];
    let numbers = [0, 1, 255, 65_535, u32::MAX.into(), i64::MAX.cast_unsigned(), u64::MAX];
    let mutation = (any::<[Index; 2]>(), 0..8_u8, select(texts.to_vec()), select(numbers.to_vec()));
    (select(samples), vec(mutation, 1..4)).prop_map(|(mut sample, mutations)| {
        for ([target_index, source_index], kind, text, number) in mutations {
            let mut all_pointers = Vec::new();
            collect_json_pointers(&sample, "", &mut all_pointers);
            let source_value = sample.pointer(source_index.get::<String>(&all_pointers)).unwrap().clone();
            let target = sample.pointer_mut(target_index.get::<String>(&all_pointers)).unwrap();
            *target = match (kind, target.take()) {
                (0, _) => source_value,
                (1, _) => Value::Null,
                (2..=4, Value::String(original)) => json!(original + text),
                (2..=4, Value::Array(items)) => json!([&items[..], &items[..]].concat()),
                (_, Value::String(_) | Value::Null) => json!(text),
                (_, Value::Array(_)) => json!([]),
                (_, Value::Number(_)) => json!(number),
                (_, Value::Bool(flag)) => json!(!flag),
                (_, object) => object,
            };
        }
        sample
    })
}

/// Returns whether `reply` has exactly one pair of content markers, or none.
pub(crate) fn has_valid_content_markers(reply: &str) -> bool {
    let count_marker = |marker| reply.matches(marker).count();
    count_marker("--- PAGE CONTENT") == count_marker("--- END PAGE CONTENT ---")
        && count_marker("--- PAGE CONTENT") <= 1
}
