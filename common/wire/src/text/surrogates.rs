//! Repairs JSON that a page script produced.

/// Replaces each escaped lone surrogate in `json` with U+FFFD. JavaScript strings can contain them, but `serde_json`
/// rejects them.
pub fn replace_lone_surrogates(json: &mut [u8]) {
    let parse_code_unit = |json: &[u8], index: usize| {
        let digits = json
            .get(index..index + 6)?
            .strip_prefix(b"\\u")
            .filter(|digits| matches!(digits[0], b'd' | b'D'))?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut index = 0;
    while let Some(distance) = json.get(index..).and_then(|rest| rest.iter().position(|byte| *byte == b'\\'))
    {
        index += distance;
        index += match parse_code_unit(json, index) {
            Some(0xd800..=0xdbff) if matches!(parse_code_unit(json, index + 6), Some(0xdc00..=0xdfff)) => 12,
            Some(0xd800..=0xdfff) => {
                json[index..index + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ => 2,
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn result_matches_lossy_utf16_decoding(
            units in prop::collection::vec(prop::sample::select(&[0x5c_u16, 0x75, 0x64, 0x38, 0xd83d, 0xde00, 0xd55c][..]), 0..12)
        ) {
            let escape = |unit: &u16| match char::from_u32((*unit).into()).filter(char::is_ascii) {
                Some(c) => c.escape_default().to_string(),
                None => format!("\\u{unit:04x}"),
            };
            let mut json = format!("\"{}\"", units.iter().map(escape).collect::<String>()).into_bytes();
            replace_lone_surrogates(&mut json);
            prop_assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), String::from_utf16_lossy(&units));
        }
    }
}
