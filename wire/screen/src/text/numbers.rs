//! Where the numbers of a line begin and end, so that a match takes each one whole: sign, groups and decimals.
//! Unicode's word rules already keep `1,250.50` and `1'250` together; this adds what they leave out.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{MINUS, TIGHT_SPACE, is_unspaced};

/// How sure it is that two neighbouring characters belong to one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Bond {
    None,
    /// It reads both ways, as `($5.00)` does: a debt in a ledger, an aside anywhere else.
    Likely,
    Sure,
}

pub(super) struct Numbers {
    /// For each byte offset of the line.
    bonds: Vec<Bond>,
    /// The offsets of dashes that stand before a digit and are no sign, as in `10-50`.
    hyphens: Vec<usize>,
}

impl Numbers {
    /// `line` is in lower case, with single spaces, and still has its [`MINUS`] and [`TIGHT_SPACE`].
    pub(super) fn of(line: &str) -> Self {
        let mut numbers = Self { bonds: vec![Bond::None; line.len() + 1], hyphens: Vec::new() };
        numbers.find_signs(line);
        numbers.find_groups(line);
        for fraction in FRACTION.captures_iter(line).filter_map(|found| found.get(1)) {
            numbers.bind(fraction.range(), Bond::Sure);
        }
        for debt in DEBT.captures_iter(line).filter_map(|found| found.get(1).or(found.get(0))) {
            numbers.bind(debt.range(), Bond::Likely);
        }
        numbers
    }

    /// The strongest bond that taking just this part of the line would break.
    pub(super) fn broken_by(&self, part: Range<usize>) -> Bond {
        let makes_a_sign = part.len() > 1 && self.hyphens.binary_search(&part.start).is_ok();
        if makes_a_sign { Bond::Sure } else { self.bonds[part.start].max(self.bonds[part.end]) }
    }

    fn bind(&mut self, number: Range<usize>, bond: Bond) {
        self.bonds[number.start + 1..number.end].iter_mut().for_each(|own| *own = bond.max(*own));
    }

    fn find_signs(&mut self, line: &str) {
        for found in SIGNED.find_iter(line) {
            let (before, mut signed) = (&line[..found.start()], found.as_str().chars());
            let is_minus = signed.next() == Some(MINUS);
            match signed.next() {
                // A bullet, or a dash between two things.
                Some(' ') if !is_minus => {}
                Some(' ' | TIGHT_SPACE) if ends_in_number(before.trim_end()) => {}
                Some(' ' | TIGHT_SPACE) => self.bind(found.range(), Bond::Likely),
                _ if ends_in_number(before) || (!is_minus && ends_in_word(before)) => self.hyphens.push(found.start()),
                _ => self.bind(found.range(), Bond::Sure),
            }
        }
    }

    fn find_groups(&mut self, line: &str) {
        let runs: Vec<_> = DIGITS.find_iter(line).collect();
        let digits = |run: &str| run.chars().take_while(|c| c.is_numeric()).count();
        // The space before a run that could be the next three digits of the run before.
        let separator = |index: usize| {
            let (left, right) = (runs.get(index.checked_sub(1)?)?, runs.get(index)?);
            let fits = left.as_str().chars().all(char::is_numeric)
                && digits(left.as_str()) <= 3
                && digits(right.as_str()) == 3;
            line[left.end()..right.start()].parse::<char>().ok().filter(|space| fits && space.is_whitespace())
        };
        for index in 1..runs.len() {
            let Some(space) = separator(index) else { continue };
            let (left, right) = (runs[index - 1], runs[index]);
            // An ordinary space also parts two numbers, as in "Room 5 250 guests", so it takes a further sign.
            let looks_grouped = right.as_str().starts_with('0')
                || right.as_str().chars().count() > 3
                || [index - 1, index + 1].into_iter().any(|other| separator(other) == Some(' '))
                || line[..left.start()].trim_end().ends_with(is_currency)
                || line[right.end()..].trim_start().starts_with(is_currency);
            match space {
                TIGHT_SPACE => self.bind(left.start()..right.end(), Bond::Sure),
                _ if looks_grouped => self.bind(left.start()..right.end(), Bond::Likely),
                _ => {}
            }
        }
    }
}

/// In a number, with or without a unit of one character: `10`, `10%`, `5月`.
fn ends_in_number(text: &str) -> bool {
    let is_unit = |c: char| matches!(c, '%' | '°' | ')' | '"' | '\'' | '.') || is_currency(c) || is_unspaced(c);
    text.strip_suffix(is_unit).unwrap_or(text).ends_with(char::is_numeric)
}

/// In a word that a hyphen could carry on, as in `ORD-900`. A currency's code is none: Switzerland writes `CHF-50`.
fn ends_in_word(text: &str) -> bool {
    let is_letter = |c: char| c.is_alphabetic() && !is_unspaced(c);
    let word = &text[text.trim_end_matches(is_letter).len()..];
    !word.is_empty() && !CODES.split('|').any(|code| code == word)
}

fn is_currency(c: char) -> bool {
    matches!(c, '$' | '\u{a2}'..='\u{a5}' | '\u{e3f}' | '\u{20a0}'..='\u{20cf}' | '\u{ffe0}' | '\u{ffe1}' | '\u{ffe5}')
}

fn pattern(source: &str) -> Regex {
    let source = source.replace("CURRENCY", &format!(r"(?:[a-z]{{0,3}}\p{{Sc}}|{CODES})"));
    Regex::new(&source).expect("the pattern is fixed")
}

const CODES: &str = "chf|eur|gbp|usd|kr";

static DIGITS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d+(?:[.,'\u{66b}\u{66c}]\d+)*"));
static SIGNED: LazyLock<Regex> = LazyLock::new(|| pattern(r"[-\u{2212}\u{fe63}\u{ff0d}]\s?(?:CURRENCY\s?)?\.?\d"));
/// `.5`, but not the `5` of `No.5` or `...5`.
static FRACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[\s(\p{Sc}])(\.\d)"));
/// A negative amount as accountants write it: in brackets, with a currency or cents, or with the sign behind.
static DEBT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) \( CURRENCY \s? \d [\d.,'\s]* \)
             | \( \d [\d.,'\s]* (?: [.,]\d\d | CURRENCY ) \)
             | \p{Sc} \s? \( \d [\d.,'\s]* \)
             | ( \d [-\u{2212}] ) (?: \s | $ )",
    )
});
