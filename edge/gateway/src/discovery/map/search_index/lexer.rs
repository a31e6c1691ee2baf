//! Incrementally tokenizes JSON, or the object literals in a script. Search indexes are often scripts, some with
//! unquoted keys, and can be too large to buffer, so a JSON parser cannot read them.

use std::borrow::Cow;

/// The rest of a longer string is dropped.
const MAX_VALUE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// `{` or `[`.
    Open,
    Close,
    Key(&'a str),
    String(&'a str),
    /// A number, `true`, `false` or `null`.
    Literal(&'a str),
}

#[derive(Default)]
pub(super) struct Lexer {
    depth: usize,
    /// The raw bytes of the string or literal that is being read.
    value: Vec<u8>,
    is_string: bool,
    /// The quote that opened the current string.
    quote: Option<u8>,
    is_escaped: bool,
    /// Whether the literal is itself in a string, as in `JSON.parse('{…}')`.
    is_wrapped: bool,
    is_wrapper_escaped: bool,
}

fn decode_string(raw: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(raw);
    if text.contains('\\') {
        serde_json::from_str(&format!("\"{text}\"")).map_or(text, Cow::Owned)
    } else {
        text
    }
}

impl Lexer {
    pub(super) fn push(&mut self, chunk: &[u8], on_token: &mut impl FnMut(Token<'_>)) {
        for &byte in chunk {
            if self.depth == 0 {
                if matches!(byte, b'{' | b'[') {
                    self.push_byte(byte, on_token);
                } else {
                    self.is_wrapped = byte == b'\'';
                }
            } else if !self.is_wrapped {
                self.push_byte(byte, on_token);
            } else if self.is_wrapper_escaped {
                self.is_wrapper_escaped = false;
                if !matches!(byte, b'\\' | b'\'') {
                    self.push_byte(b'\\', on_token);
                }
                self.push_byte(byte, on_token);
            } else if byte == b'\\' {
                self.is_wrapper_escaped = true;
            } else {
                self.push_byte(byte, on_token);
            }
        }
    }

    fn push_byte(&mut self, byte: u8, on_token: &mut impl FnMut(Token<'_>)) {
        if let Some(quote) = self.quote {
            if byte == quote && !self.is_escaped {
                self.quote = None;
            } else {
                self.is_escaped = byte == b'\\' && !self.is_escaped;
                self.append_to_value(byte);
            }
            return;
        }
        match byte {
            b'"' | b'\'' => (self.quote, self.is_string) = (Some(byte), true),
            b':' => self.end_value(true, on_token),
            b',' => self.end_value(false, on_token),
            b'{' | b'[' => {
                self.end_value(false, on_token);
                self.depth += 1;
                on_token(Token::Open);
            }
            b'}' | b']' => {
                self.end_value(false, on_token);
                self.depth -= 1;
                on_token(Token::Close);
            }
            b' ' | b'\t' | b'\n' | b'\r' => {}
            _ => self.append_to_value(byte),
        }
    }

    fn append_to_value(&mut self, byte: u8) {
        if self.value.len() < MAX_VALUE_BYTES {
            self.value.push(byte);
        }
    }

    fn end_value(&mut self, is_key: bool, on_token: &mut impl FnMut(Token<'_>)) {
        if is_key {
            on_token(Token::Key(&decode_string(&self.value)));
        } else if self.is_string {
            on_token(Token::String(&decode_string(&self.value)));
        } else if !self.value.is_empty() {
            on_token(Token::Literal(str::from_utf8(&self.value).unwrap_or_default()));
        }
        self.value.clear();
        self.is_string = false;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn list_tokens(source: &str, chunk_size: usize) -> Vec<String> {
        let (mut lexer, mut tokens) = (Lexer::default(), Vec::new());
        for chunk in source.as_bytes().chunks(chunk_size) {
            lexer.push(chunk, &mut |token| tokens.push(format!("{token:?}")));
        }
        tokens
    }

    proptest! {
        #[test]
        fn json_and_scripts_give_the_same_tokens(text in r#"[a-c"'\\{}\[\]:, é😀\n]{0,12}"#, chunk_size in 1..20_usize) {
            let expected = [Token::Open, Token::Key("key"), Token::Open, Token::String(&text), Token::Literal("12"), Token::Close, Token::Close];
            let json = serde_json::json!({ "key": [text, 12] }).to_string();
            for source in [
                format!("\u{feff}{json}"),
                format!("Search.setIndex({})", json.replacen("\"key\"", "key", 1)),
                format!("index = JSON.parse('{}');", json.replace('\\', r"\\").replace('\'', r"\'")),
            ] {
                prop_assert_eq!(list_tokens(&source, chunk_size), expected.map(|token| format!("{token:?}")));
            }
        }

        #[test]
        fn no_close_token_is_unmatched(source in r#"[a"'\\{}\[\]:,]{0,40}"#) {
            let tokens = list_tokens(&source, 3);
            let count_tokens = |name: &str| tokens.iter().filter(|token| *token == name).count();
            prop_assert!(count_tokens("Close") <= count_tokens("Open"));
        }
    }
}
