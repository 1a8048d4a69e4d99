//! What a device's tools and an app print, where platforms print alike.

use tapproof_model::text::printable;

/// Another program's words, fit for one line of a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(LONGEST_EXCERPT) {
        // The cut falls between words, since half of a secret would not be masked.
        Some((end, _)) => printable(text[..end].rsplit_once(' ').map_or("", |(kept, _)| kept)) + " …",
        None => printable(text),
    }
}

const LONGEST_EXCERPT: usize = 500;
