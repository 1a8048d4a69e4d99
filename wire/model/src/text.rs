//! When two pieces of text are the same to a reader, and how untrusted text is shown.

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// The form in which text is compared: NFC, single spaces, plain dashes and quotes, and none of the marks that
/// a reader cannot see or that are icons.
pub fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    let mut push = |c: char| match c {
        c if c.is_whitespace() => {
            if !folded.is_empty() && !folded.ends_with(' ') {
                folded.push(' ');
            }
        }
        '\u{2010}'..='\u{2015}' | '\u{2212}' => folded.push('-'),
        '\u{2018}'..='\u{201b}' | '\u{2bc}' => folded.push('\''),
        '\u{201c}'..='\u{201f}' => folded.push('"'),
        '\u{2026}' => folded.push_str("..."),
        '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' | '\u{fe0e}' | '\u{fe0f}' => {}
        '\u{e000}'..='\u{f8ff}' | '\u{f0000}'.. => {}
        c if is_direction_mark(c) => {}
        c => folded.push(c),
    };
    if text.is_ascii() {
        text.chars().for_each(&mut push);
    } else {
        text.nfc().for_each(&mut push);
    }
    folded.truncate(folded.trim_end().len());
    folded
}

/// [`fold`], in one letter case.
pub fn fold_case(text: &str) -> String {
    let folded = fold(text);
    if folded.is_ascii() {
        return folded.to_ascii_lowercase();
    }
    // By way of capitals, so that `ß` meets `SS` and both sigmas meet.
    folded.to_uppercase().chars().flat_map(char::to_lowercase).collect()
}

/// Whether `needle` stands in `line` as whole words. Both come from [`fold_case`].
pub fn has_words(line: &str, needle: &str) -> bool {
    if needle.is_empty() || !line.contains(needle) {
        return false;
    }
    let words: Vec<usize> = line.split_word_bound_indices().map(|(at, _)| at).chain([line.len()]).collect();
    let clusters: Vec<usize> = line.grapheme_indices(true).map(|(at, _)| at).chain([line.len()]).collect();
    let is_edge = |at: usize| {
        let sides = [line[..at].chars().next_back(), line[at..].chars().next()];
        words.binary_search(&at).is_ok()
            || (sides.into_iter().flatten().any(is_unspaced) && clusters.binary_search(&at).is_ok())
    };
    clusters.iter().any(|&at| line[at..].starts_with(needle) && is_edge(at) && is_edge(at + needle.len()))
}

/// The closest of the `known` words, if one is close enough to be a slip.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_SLIP: usize = 1000;
    let word = (word.len() <= LONGEST_SLIP).then(|| word.to_lowercase())?;
    let scored = known.into_iter().map(|known| (strsim::jaro_winkler(&word, &known.to_lowercase()), known));
    // In a word as short as `tap`, two swapped letters leave a low score.
    let is_slip =
        |(score, known): &(f64, &str)| *score >= 0.8 || (word.len() > 2 && strsim::osa_distance(&word, known) == 1);
    scored.filter(is_slip).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, known)| known)
}

/// Text on one line of a terminal or log: control characters and direction overrides are spelt out.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || is_direction_mark(c) || matches!(c, '\u{2028}' | '\u{2029}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Text that is not masked yet, [cut short](cut_short) if it has more than `longest` characters.
pub fn shorten(text: &str, longest: usize) -> String {
    text.char_indices().nth(longest).map_or_else(|| text.to_owned(), |(end, _)| cut_short(&text[..end]))
}

/// The start of a longer text, with the mark by which a masker knows to look for the start of a secret. The masker
/// could not read half of an escape, so the last word goes too, or of a very long one, what may be escapes at its end.
pub fn cut_short(start: &str) -> String {
    let words = start.rsplit_once(|c: char| c.is_whitespace() || c == ',').map_or("", |(words, _)| words);
    if start.len() - words.len() <= LONGEST_WORD {
        return format!("{words}{CUT}");
    }
    let mut kept = start;
    while let Some(at) = kept.rfind(['%', '\\', '&', '\u{fffd}']).filter(|at| kept.len() - at <= LONGEST_ESCAPE) {
        kept = &kept[..at];
    }
    format!("{kept}{CUT}")
}

/// Both in bytes.
const LONGEST_WORD: usize = 64;
const LONGEST_ESCAPE: usize = 16;

/// It is more than an ellipsis, which apps write too.
pub(crate) const CUT: &str = " …(cut)";

/// Text inside a message: printable, in quotes, and cut if it is long. What may hold a secret must be masked first.
pub fn quote(text: &str) -> String {
    const LONGEST: usize = 120;
    match text.grapheme_indices(true).nth(LONGEST) {
        Some((end, _)) => format!("\"{}…\"", printable(&text[..end])),
        None => format!("\"{}\"", printable(text)),
    }
}

/// Text that stays text in HTML or XML, in an element or a double-quoted attribute.
pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn is_direction_mark(c: char) -> bool {
    matches!(c, '\u{200e}' | '\u{200f}' | '\u{61c}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han, which are written without spaces between words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}'
        | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}')
}
