//! A text as it is searched for secrets: without case, accents, spacing or escapes, and knowing where each letter stood.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;

#[derive(Default)]
pub(super) struct Letters {
    pub chars: Vec<char>,
    /// The bytes of the text that spell each of them.
    pub spans: Vec<Range<usize>>,
}

impl Letters {
    /// The text as it stands and, where it has escapes, with those decoded. Both are needed, since a secret may
    /// itself hold `%41`, or follow a backslash by chance.
    pub(super) fn readings(text: &str) -> Vec<Self> {
        let plain = Self::read(text, |_| None);
        let decoded = text.contains(['%', '\\', '&']).then(|| Self::read(text, unescape));
        let decoded = decoded.filter(|decoded| decoded.chars != plain.chars);
        std::iter::once(plain).chain(decoded).collect()
    }

    /// Without the punctuation that apps put into phone and account numbers.
    pub(super) fn unpunctuated(&self) -> Self {
        let kept = self.chars.iter().copied().zip(self.spans.iter().cloned()).filter(|(c, _)| !"()./".contains(*c));
        let (chars, spans) = kept.unzip();
        Self { chars, spans }
    }

    fn read(text: &str, unescape: fn(&str) -> Option<(char, &str)>) -> Self {
        let (mut letters, mut rest) = (Self::default(), text);
        while let Some(first) = rest.chars().next() {
            let (c, after) = unescape(rest).unwrap_or((first, &rest[first.len_utf8()..]));
            letters.push(c, text.len() - rest.len()..text.len() - after.len());
            rest = after;
        }
        letters
    }

    fn push(&mut self, c: char, span: Range<usize>) {
        let mut push = |c: char| {
            self.chars.push(c);
            self.spans.push(span.clone());
        };
        match c {
            // Apps add these, a URL has `+` for a space, and each wrapping in JSON adds backslashes.
            '-' | '+' | '\\' | '\u{ad}' | '\u{200b}'..='\u{2015}' | '\u{300}'..='\u{36f}' => {}
            c if c.is_whitespace() => {}
            c if c.is_ascii() => push(c.to_ascii_lowercase()),
            '‘' | '’' => push('\''),
            '“' | '”' => push('"'),
            c => {
                let bare = if c < FIRST_BEYOND_LATIN { std::iter::once(c).nfd().next().unwrap_or(c) } else { c };
                // By way of capitals, so that `ß` meets `SS`.
                bare.to_uppercase().flat_map(char::to_lowercase).for_each(push);
            }
        }
    }
}

/// The character whose escape starts this text, and what follows that.
fn unescape(text: &str) -> Option<(char, &str)> {
    match text.as_bytes().first()? {
        b'%' => (0..=DEEPEST_ESCAPE).rev().find_map(|depth| percent(text, depth)),
        b'\\' => backslash(&text[1..]),
        b'&' => (0..=DEEPEST_ESCAPE).rev().find_map(|depth| entity(without_repeats(&text[1..], "amp;", depth)?)),
        _ => None,
    }
}

/// `%C3%B6`, whose percent signs were themselves escaped `depth` times.
fn percent(mut text: &str, depth: usize) -> Option<(char, &str)> {
    let mut bytes = [0; 4];
    for length in 1..=bytes.len() {
        let (byte, rest) = hex(without_repeats(text.strip_prefix('%')?, "25", depth)?, 2)?;
        (bytes[length - 1], text) = (byte.try_into().ok()?, rest);
        if let Ok(whole) = std::str::from_utf8(&bytes[..length]) {
            return Some((whole.chars().next()?, text));
        }
    }
    None
}

/// What follows the backslash in JSON, JavaScript, Python or Rust.
fn backslash(text: &str) -> Option<(char, &str)> {
    let (kind, rest) = text.split_at_checked(1)?;
    let (code, rest) = match kind {
        "n" | "r" | "t" | "f" | "v" => (u32::from(b' '), rest),
        "x" => hex(rest, 2)?,
        "U" => hex(rest, 8)?,
        "u" if rest.starts_with('{') => {
            let (digits, rest) = up_to(&rest[1..], '}')?;
            (hex(digits, digits.len())?.0, rest)
        }
        "u" => match hex(rest, 4)? {
            (high @ 0xd800..0xdc00, rest) => {
                let (low, rest) = hex(rest.trim_start_matches('\\').strip_prefix('u')?, 4)?;
                (0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff), rest)
            }
            single => single,
        },
        _ => return None,
    };
    Some((char::from_u32(code)?, rest))
}

/// What follows the ampersand in HTML.
fn entity(text: &str) -> Option<(char, &str)> {
    let (name, rest) = up_to(text, ';')?;
    let c = match name.strip_prefix('#') {
        Some(number) => char::from_u32(match number.strip_prefix(['x', 'X']) {
            Some(digits) => hex(digits, digits.len())?.0,
            None => number.parse().ok()?,
        })?,
        // Accents do not count, so `&ouml;` is as good as `o`.
        None if name.get(1..).is_some_and(|accent| ACCENTS.split(' ').any(|known| known == accent)) => {
            name.chars().next()?
        }
        None => ENTITIES.split(' ').find_map(|known| {
            let mut own = known.chars();
            own.next().filter(|_| own.as_str().eq_ignore_ascii_case(name))
        })?,
    };
    Some((c, rest))
}

fn hex(text: &str, digits: usize) -> Option<(u32, &str)> {
    let (number, rest) = text.split_at_checked(digits).filter(|(number, _)| !number.starts_with('+'))?;
    Some((u32::from_str_radix(number, 16).ok()?, rest))
}

/// Looks only a short way, so that a text full of openings takes no longer than any other.
fn up_to(text: &str, end: char) -> Option<(&str, &str)> {
    let (at, _) = text.char_indices().take(LONGEST_NAME + 1).find(|&(_, c)| c == end)?;
    Some((&text[..at], &text[at + 1..]))
}

fn without_repeats<'t>(text: &'t str, prefix: &str, times: usize) -> Option<&'t str> {
    (0..times).try_fold(text, |text, _| text.strip_prefix(prefix))
}

const FIRST_BEYOND_LATIN: char = '\u{250}';
/// How many times over an escape may itself have been escaped.
const DEEPEST_ESCAPE: usize = 3;
const LONGEST_NAME: usize = 8;
const ACCENTS: &str = "acute grave uml circ tilde cedil ring caron";
/// Each is a character, then its name.
const ENTITIES: &str = "&amp <lt >gt \"quot 'apos \u{a0}nbsp !excl #num $dollar %percnt (lpar )rpar *ast +plus ,comma \
    .period /sol :colon ;semi =equals ?quest @commat [lsqb \\bsol ]rsqb ^hat _lowbar `grave {lcub |vert |verbar }rcub \
    ‘lsquo ’rsquo “ldquo ”rdquo –ndash —mdash …hellip ßszlig æaelig œoelig øoslash ðeth þthorn €euro £pound ¥yen ¢cent \
    §sect ©copy ®reg °deg ±plusmn µmicro ¶para ·middot ¡iexcl ¿iquest «laquo »raquo ×times ÷divide ¬not";
