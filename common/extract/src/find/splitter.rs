//! Chooses where a passage ends.

const MIN_PASSAGE_BYTES: usize = 70;
const TARGET_PASSAGE_BYTES: usize = 240;
/// A passage grows past `TARGET_PASSAGE_BYTES` only to reach the end of a sentence or a line.
const MAX_PASSAGE_BYTES: usize = 480;
/// A shorter remainder stays in the last passage.
const MIN_REMAINDER_BYTES: usize = 40;

/// In ascending order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Boundary {
    Word,
    /// After a comma, a tag, or a colon that introduces the next lines.
    Clause,
    Line,
    Sentence,
    /// Before a table row, or after a paragraph.
    Block,
}

pub(super) fn is_table_row(line: &str) -> bool {
    line.trim().contains('\t') || line.starts_with("| ")
}

pub(super) fn ends_sentence(text: &str) -> bool {
    text.trim_end_matches([')', '"', '”', '*']).ends_with(['.', '!', '?', '。', '！', '？'])
}

/// Classifies the position between `before` and `after`. `before` does not end with whitespace.
fn classify_boundary(before: &str, after: &str) -> Boundary {
    let next_text = after.trim_start();
    let gap = &after[..after.len() - next_text.len()];
    let is_lowercase_next = next_text.starts_with(char::is_lowercase);
    let Some((leading_gap, indent)) = gap.rsplit_once('\n') else {
        return if (ends_sentence(before) && !is_lowercase_next) || before.ends_with("},") {
            Boundary::Sentence
        } else if before.ends_with([',', ';', '>']) {
            Boundary::Clause
        } else {
            Boundary::Word
        };
    };
    if before.ends_with([':', '：']) {
        Boundary::Clause
    } else if leading_gap.contains('\n')
        || ends_sentence(before)
        || next_text.lines().next().is_some_and(is_table_row)
    {
        Boundary::Block
    } else if is_lowercase_next
        && indent.is_empty()
        && before.ends_with(|c: char| c.is_alphabetic() || c == ',')
    {
        // A sentence of a PDF or a text file continues on the next line.
        Boundary::Clause
    } else {
        Boundary::Line
    }
}

/// Returns the length of the first passage of `text`, which starts and ends with non-whitespace. The first
/// `title_length` bytes stay with the text after them.
pub(super) fn measure_passage(text: &str, title_length: usize) -> usize {
    let bytes = text.as_bytes();
    let scan_end = text.len().saturating_sub(MIN_REMAINDER_BYTES).min(title_length + MAX_PASSAGE_BYTES);
    let mut best: Option<(Boundary, usize)> = None;
    for offset in title_length + MIN_PASSAGE_BYTES / 2..scan_end {
        let length = offset - title_length;
        if let Some((Boundary::Line | Boundary::Sentence, end)) = best
            && length > TARGET_PASSAGE_BYTES
        {
            return end;
        }
        let is_candidate = match (bytes[offset - 1], bytes[offset]) {
            (b' ' | b'\t' | b'\r' | b'\n', _) => false,
            (_, b'\r' | b'\n') | (b'.' | b'!' | b'?' | b',' | b';', b' ') | (b',', b'{') | (b'>', b'<') => {
                true
            }
            (_, b' ' | b'\t') if bytes[offset + 1].is_ascii_whitespace() => true,
            // A thousands separator or a decimal comma.
            (b',', b'0'..=b'9') if bytes[offset - 2].is_ascii_digit() => false,
            (_, b' ' | b'\t') | (b',', _) => length > TARGET_PASSAGE_BYTES,
            // The last bytes of `。`, `！` and `？`.
            (0x81 | 0x82 | 0x9f, _) => text.get(..offset).is_some_and(ends_sentence),
            _ => false,
        };
        if !is_candidate {
            continue;
        }
        let (before, after) = text.split_at(offset);
        let boundary = classify_boundary(before, after);
        let ends_paragraph =
            || ends_sentence(before) && ["\n\n", "\r\n\r\n"].iter().any(|gap| after.starts_with(gap));
        if length < MIN_PASSAGE_BYTES && !ends_paragraph() {
            continue;
        }
        if boundary == Boundary::Block {
            return offset;
        }
        best = best.max(Some((boundary, offset)));
    }
    let is_whole_allowed = text.len() <= scan_end + MIN_REMAINDER_BYTES;
    match best {
        Some((Boundary::Line | Boundary::Sentence, end))
            if text.len() > title_length + TARGET_PASSAGE_BYTES =>
        {
            end
        }
        _ if is_whole_allowed => text.len(),
        Some((_, end)) => end,
        None => text.floor_char_boundary(scan_end),
    }
}
