//! What a device's tools and an app print, where platforms print alike.

use tapproof_screen::text::{cut_short, printable, shorten};
use tapproof_types::geometry::{Rect, Size};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// Another program's words, fit for one line of a message.
pub fn excerpt(text: &str) -> String {
    printable(&shorten(text.trim(), LONGEST_EXCERPT))
}

/// The next line with its ending, or the next `longest` bytes of it. `None` once the stream has ended or failed.
pub async fn next_line(stream: &mut (impl AsyncBufRead + Unpin), longest: u64) -> Option<String> {
    let mut line = Vec::new();
    stream.take(longest).read_until(b'\n', &mut line).await.ok().filter(|&length| length > 0)?;
    Some(String::from_utf8_lossy(&line).into_owned())
}

/// The next line, cut short if it has more than `longest` bytes. A log must not have it in pieces, since a secret that
/// lay across two would be masked in neither.
pub async fn next_log_line(stream: &mut (impl AsyncBufRead + Unpin), longest: u64) -> Option<String> {
    let line = next_line(stream, longest).await?;
    let (mut has_ended, mut is_cut) = (line.ends_with('\n'), false);
    while !has_ended {
        let Some(rest) = next_line(stream, longest).await else { break };
        has_ended = rest.ends_with('\n');
        is_cut |= !rest.trim().is_empty();
    }
    Some(if is_cut { cut_short(&line) } else { line })
}

/// `[0,63][1080,2400]`: left, top, right and bottom.
pub fn parse_bounds(text: &str) -> Option<Rect> {
    let mut edges = text.split(['[', ']', ',']).filter(|edge| !edge.is_empty()).map(|edge| edge.trim().parse().ok());
    Some(Rect::from_edges(edges.next()??, edges.next()??, edges.next()??, edges.next()??))
}

/// `1080x2400`.
pub fn parse_size(text: &str) -> Option<Size> {
    let (width, height) = text.split_once('x')?;
    Some(Size { width: width.parse().ok()?, height: height.parse().ok()? })
}

/// The level of a log entry, by the letter that logcat and hilog give it.
pub fn log_level(letter: &str) -> &'static str {
    match letter {
        "V" | "D" => "debug",
        "I" => "info",
        "W" => "warn",
        _ => "error",
    }
}

const LONGEST_EXCERPT: usize = 500;

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_line_without_end_comes_in_pieces_and_bad_bytes_stop_nothing() {
        let (mut stream, mut lines) = (&b"\xff\nabcdef"[..], Vec::new());
        while let Some(line) = next_line(&mut stream, 4).await {
            lines.push(line);
        }
        assert_eq!(lines, ["\u{fffd}\n", "abcd", "ef"]);
    }

    #[tokio::test]
    async fn a_long_line_of_a_log_is_cut_short_and_its_rest_is_skipped() {
        let (mut stream, mut lines) = (&b"one two three four five\nsix\nseven"[..], Vec::new());
        while let Some(line) = next_log_line(&mut stream, 9).await {
            lines.push(line);
        }
        assert_eq!(lines, ["one two …(cut)", "six\n", "seven"]);
    }

    #[test]
    fn the_first_words_of_a_secret_are_masked_in_an_excerpt() {
        let (secret, mut masker) = ("correct horse battery staple", tapproof_screen::mask::Masker::default());
        assert!(masker.learn("secret.WORDS", secret));
        let lead = "x".repeat(LONGEST_EXCERPT - 18);
        assert_eq!(masker.scrub(&excerpt(&format!("{lead} {secret}"))), format!("{lead} ⟦secret.WORDS⟧ …(cut)"));
    }
}
