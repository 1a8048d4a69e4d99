//! The text in a file as an editor, a shell or a spreadsheet saved it. A byte order mark says whether it is UTF-8 or
//! UTF-16, and without one it is UTF-8: nothing is guessed. Line endings are left as they are. Nothing else in the
//! workspace turns a person's file into text.

use encoding_rs::{DecoderResult, Encoding, UTF_8};

/// Refuses what is not text, including a NUL, which parsers take for the end.
pub fn text(bytes: &[u8]) -> Result<String, NotText> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(room.unwrap_or_default());
    let (outcome, _) = decoder.decode_to_string_without_replacement(&bytes[mark..], &mut text, true);
    let mut text = without_marks(text);
    let cause = match text.find('\0') {
        Some(end) => {
            text.truncate(end);
            "is not UTF-8 text: it has a NUL character, as UTF-16 without a byte order mark does"
        }
        None if outcome == DecoderResult::InputEmpty => return Ok(text),
        None if encoding == UTF_8 => "is not UTF-8 text: it may be in a code page such as GBK or Windows-1252",
        None => "is not the UTF-16 text that the byte order mark announces",
    };
    let column = text.chars().rev().take_while(|&c| c != '\n').count() + 1;
    Err(NotText { line: text.matches('\n').count() + 1, column, before: text, cause })
}

/// For what a device wrote, which is read as far as it can be: whatever is unsound becomes U+FFFD.
pub fn lossy_text(bytes: &[u8]) -> String {
    without_marks(UTF_8.decode(bytes).0.into_owned())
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
#[error("line {line} {cause}; save the file as UTF-8")]
pub struct NotText {
    pub line: usize,
    pub column: usize,
    pub before: String,
    /// It follows "the file" or "line 3" in a sentence.
    pub cause: &'static str,
}

/// A file that was converted from another encoding may have a second mark.
fn without_marks(mut text: String) -> String {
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
        let marked = format!("\u{feff}{written}");
        let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for bytes in [written.into(), marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!((text(&bytes).unwrap().as_str(), lossy_text(&bytes).as_str()), (written, written));
        }
    }

    #[test]
    fn no_encoding_is_guessed() {
        for (bytes, cause) in [(&b"a\0b\0"[..], "without a byte order mark"), (b"\xb9\xba\xce\xef", "GBK")] {
            assert!(text(bytes).unwrap_err().to_string().contains(cause));
        }
        assert_eq!(lossy_text(b"a\0b"), "a\0b");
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
