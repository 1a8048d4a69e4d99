//! When two pieces of text are the same to a reader, and how untrusted text is shown.

mod numbers;

use tapproof_types::url_password::CUT;
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use self::numbers::{Bond, Numbers};

/// The form in which text is compared: NFC, single spaces, plain dashes and quotes, and none of the marks that
/// a reader cannot see or that are icons.
pub fn fold(text: &str) -> String {
    let folded = fold_but_numbers(text);
    if folded.is_ascii() { folded } else { folded.chars().map(plain).collect() }
}

/// [`fold`], in one letter case.
pub fn fold_case(text: &str) -> String {
    lower_case(&fold(text))
}

/// Whether `needle` stands in `line` as whole words, in any case. A number is one word, with its sign and separators.
pub fn has_words(line: &str, needle: &str) -> bool {
    find_words(line, needle, Bond::None)
}

/// [`has_words`], also where a number reads both ways, as `($5.00)` does. An absence must not rest on one reading.
pub fn may_have_words(line: &str, needle: &str) -> bool {
    find_words(line, needle, Bond::Likely)
}

fn find_words(line: &str, needle: &str, may_break: Bond) -> bool {
    let needle = fold_case(needle);
    if needle.is_empty() || !fold_case(line).contains(&needle) {
        return false;
    }
    let line = lower_case(&fold_but_numbers(line));
    let words: Vec<usize> = line.split_word_bound_indices().map(|(at, _)| at).chain([line.len()]).collect();
    let clusters: Vec<usize> = line.grapheme_indices(true).map(|(at, _)| at).chain([line.len()]).collect();
    let numbers = Numbers::of(&line);
    let is_edge = |at: usize| {
        let sides = [line[..at].chars().next_back(), line[at..].chars().next()];
        words.binary_search(&at).is_ok()
            || (sides.into_iter().flatten().any(is_unspaced) && clusters.binary_search(&at).is_ok())
    };
    clusters.iter().any(|&start| {
        let mut rest = line[start..].chars();
        let is_there = needle.chars().all(|c| rest.next().map(plain) == Some(c));
        let end = line.len() - rest.as_str().len();
        is_there && is_edge(start) && is_edge(end) && numbers.broken_by(start..end) <= may_break
    })
}

/// [`fold`], but for the two characters that tell where a number begins and ends.
fn fold_but_numbers(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    let mut push = |c: char| match c {
        c if c.is_whitespace() => {
            let is_tight = matches!(c, TIGHT_SPACE | '\u{2007}'..='\u{200a}' | '\u{202f}');
            let follows_space = folded.ends_with([' ', TIGHT_SPACE]);
            if follows_space {
                folded.pop();
            }
            if !folded.is_empty() {
                folded.push(if is_tight && !follows_space { TIGHT_SPACE } else { ' ' });
            }
        }
        '\u{2010}'..='\u{2015}' => folded.push('-'),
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

fn plain(c: char) -> char {
    match c {
        MINUS => '-',
        TIGHT_SPACE => ' ',
        c => c,
    }
}

fn lower_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // By way of capitals, so that `ß` meets `SS` and both sigmas meet.
    text.to_uppercase().chars().flat_map(char::to_lowercase).collect()
}

const MINUS: char = '\u{2212}';
/// It stands for every space that is narrow or does not break, which is what parts the groups of a number.
const TIGHT_SPACE: char = '\u{a0}';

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
