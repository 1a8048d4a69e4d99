//! What a device's tools and an app print, where platforms print alike.

use tapproof_model::{
    geometry::{Rect, Size},
    text::printable,
};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// Another program's words, fit for one line of a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(LONGEST_EXCERPT) {
        // The cut falls between words, since half of a secret would not be masked.
        Some((end, _)) => printable(text[..end].rsplit_once(' ').map_or("", |(kept, _)| kept)) + " …",
        None => printable(text),
    }
}

/// The next line with its ending, or the next `longest` bytes of it. Nothing once the stream has ended or failed.
pub async fn next_line(stream: &mut (impl AsyncBufRead + Unpin), longest: u64) -> Option<String> {
    let mut line = Vec::new();
    stream.take(longest).read_until(b'\n', &mut line).await.ok().filter(|&length| length > 0)?;
    Some(String::from_utf8_lossy(&line).into_owned())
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
}
