//! The text in a file as an editor, a shell or a spreadsheet saved it: UTF-8 or UTF-16, with or without a byte order
//! mark. Line endings are left as they are. Nothing else in the workspace turns a person's file into text.

/// Refuses what is not text, including a NUL, which parsers take for the end.
pub fn text(bytes: &[u8]) -> Result<String, NotText> {
    let mut text = decode(bytes, '\0');
    let Some(end) = text.find('\0') else { return Ok(text) };
    text.truncate(end);
    let column = text.chars().rev().take_while(|&c| c != '\n').count() + 1;
    Err(NotText { line: text.matches('\n').count() + 1, column, before: text })
}

/// For what a device wrote, which is read as far as it can be: whatever is unsound becomes U+FFFD.
pub fn lossy_text(bytes: &[u8]) -> String {
    decode(bytes, char::REPLACEMENT_CHARACTER)
}

/// For a line with a syntax error: what to do about a character that a web page, a word processor or an input method
/// put in place of the plain one.
pub fn lookalike_hint(line: &str) -> Option<&'static str> {
    line.chars().find_map(|c| match c {
        '\u{a0}' | '\u{202f}' | '\u{3000}' => Some("this line has a no-break or wide space; retype it as a plain one"),
        '\u{2018}' | '\u{2019}' | '\u{201c}' | '\u{201d}' => {
            Some("this line has curly quotes; retype them as plain ones")
        }
        '：' | '，' | '＝' => Some("this line has full-width punctuation; retype it in ASCII"),
        _ => line.starts_with("```").then_some("remove the Markdown fence around the text"),
    })
}

/// Where the first thing that is not text stands, counted from 1.
#[derive(Debug, thiserror::Error)]
#[error("line {line} is not UTF-8 or UTF-16 text; save the file as UTF-8")]
pub struct NotText {
    pub line: usize,
    pub column: usize,
    pub(crate) before: String,
}

fn decode(bytes: &[u8], unsound: char) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (units, odd) = bytes.as_chunks();
        let chars = char::decode_utf16(units.iter().copied().map(unit)).map(|c| c.unwrap_or(unsound));
        chars.chain(odd.iter().map(|_| unsound)).collect()
    };
    let mut text: String = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(u16::from_be_bytes),
        _ => bytes.utf8_chunks().fold(String::with_capacity(bytes.len()), |mut text, run| {
            text.push_str(run.valid());
            text.extend(run.invalid().first().map(|_| unsound));
            text
        }),
    };
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    text
}

/// A token or key without the breaks, quotes and invisible marks that pasting adds.
pub fn unpasted(pasted: &str) -> String {
    pasted.replace(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '"' | '\'' | '`'), "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let written = "Zoë\r\n感👍";
        for saved in [written.to_owned(), format!("\u{feff}{written}")] {
            let utf16 = |bytes: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
            for bytes in [saved.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                assert_eq!((text(&bytes).unwrap().as_str(), lossy_text(&bytes).as_str()), (written, written));
            }
        }
    }

    #[test]
    fn what_is_not_text_is_refused_at_its_place_or_replaced() {
        for bytes in [&b"a\ncaf\xe9!"[..], b"\xff\xfea\0\n\0c\0a\0f\0\0\xd8!\0"] {
            let error = text(bytes).unwrap_err();
            assert_eq!((error.line, error.column), (2, 4));
            assert_eq!(lossy_text(bytes), "a\ncaf\u{fffd}!");
        }
    }
}
