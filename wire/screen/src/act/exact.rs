//! Whether what a control holds is the value that was given to it, however the control chose to write it.

use crate::{
    Element, Role,
    text::{fold_case, has_words},
};

/// Whether typing turned a field's `old` content into `new`. The field may add punctuation and spacing, change case,
/// keep or replace what it had, and write a number another way. It may lose nothing, and add no other letter or digit.
pub fn holds_typed(typed: &str, old: &str, new: &str) -> bool {
    let has_changed = new != old;
    let (typed, old, new) = (squeeze(typed), squeeze(old), squeeze(new));
    if typed.is_empty() {
        return letters(&new) == letters(&old) || letters(&new).is_empty();
    }
    let is_negative = |text: &str| Number::read(text).map(|number| number.is_negative);
    let gained_a_sign = is_negative(&typed) == Some(false) && is_negative(&new) == Some(true) && !old.contains('-');
    // A mark that is added to a number may make another of it: `1250` is not `12.50`.
    let was_empty = !old.contains(|c: char| c.is_alphanumeric() || matches!(c, '-' | '.' | ','));
    let numbers = Number::read(&typed).zip(Number::read(&new)).filter(|_| was_empty);
    let is_other_number = numbers.is_some_and(|(wanted, held)| wanted.value() != held.value());
    has_changed
        && !gained_a_sign
        && ((!is_other_number && is_inserted(&typed, &old, &new)) || is_same_number(&typed, &new))
}

/// Whether a control shows the choice that was asked for; `None` where the two cannot be compared. `shown` is what it
/// holds or says, `earlier` is what it said and was called before, and `others` are the texts that opening it
/// brought up.
pub fn holds_choice(control: &Element, shown: &str, asked: &str, earlier: &str, others: &[&str]) -> Option<bool> {
    let forms = || std::iter::once(shown).chain(control.value_alias.as_deref());
    if forms().any(|form| fold_case(form) == fold_case(asked)) {
        return Some(true);
    }
    match control.role {
        Role::Slider => {
            let answers: Vec<bool> = forms().filter_map(|form| is_same_position(asked, form)).collect();
            (!answers.is_empty()).then(|| answers.contains(&true))
        }
        // A wheel may go on to say where it stands: "March, 3 of 12".
        Role::PickerWheel => Some(fold_case(shown).starts_with(&format!("{}, ", fold_case(asked)))),
        _ if others.is_empty() && control.value.is_some() => Some(false),
        // A drop-down of the app's own may say "Size: Large", but "Extra Large" is another of its options.
        _ => {
            let is_longer = |other: &&&str| has_words(other, asked) && !has_words(asked, other);
            if !has_words(shown, asked) || others.iter().filter(is_longer).any(|other| has_words(shown, other)) {
                return Some(false);
            }
            adds_only_a_caption(shown, asked, earlier).then_some(true)
        }
    }
}

/// Each word beside the choice was there before or leads up to a colon. Any other may undo it, as "Not" does.
fn adds_only_a_caption(shown: &str, asked: &str, earlier: &str) -> bool {
    let (shown, asked) = (fold_case(shown), fold_case(asked));
    let Some((front, back)) = shown.rsplit_once(&asked) else { return false };
    let front = front.rsplit([':', '：']).next().unwrap_or_default();
    let mut words = [front, back].into_iter().flat_map(|part| part.split(|c: char| !c.is_alphanumeric()));
    words.all(|word| word.is_empty() || has_words(earlier, word))
}

/// The letters and digits of a text, in one case.
pub(super) fn letters(text: &str) -> Vec<char> {
    fold_case(text).chars().filter(|c| c.is_alphanumeric()).collect()
}

/// `new` is the start of `old`, then `typed` with punctuation added, then the end of `old`.
fn is_inserted(typed: &str, old: &str, new: &str) -> bool {
    let (wanted, had) = (letters(typed), letters(old));
    let (places, has): (Vec<usize>, Vec<char>) = new.char_indices().filter(|(_, c)| c.is_alphanumeric()).unzip();
    let Some(kept) = has.len().checked_sub(wanted.len()).filter(|&kept| kept <= had.len()) else { return false };
    // Nothing was replaced, so it is typed characters that are missing: `10` and `10` make no `100`.
    if kept > 0 && kept < had.len() && has.starts_with(&had) && !had.iter().all(|&c| c == '0') {
        return false;
    }
    let most_before = has.iter().zip(&had).take_while(|(a, b)| a == b).count();
    // The zero that an emptied field keeps would multiply a number that is typed in front of it.
    let most_after = match had.iter().all(|&c| c == '0') {
        true => 0,
        false => has.iter().rev().zip(had.iter().rev()).take_while(|(a, b)| a == b).count(),
    };
    (kept.saturating_sub(most_after)..=kept.min(most_before)).any(|start| {
        let end = start + wanted.len();
        let from = start.checked_sub(1).map_or(0, |last| places[last] + has[last].len_utf8());
        let mut arrived = new[from..places.get(end).copied().unwrap_or(new.len())].chars();
        has[start..end] == wanted[..] && typed.chars().all(|c| arrived.any(|other| other == c))
    })
}

fn is_same_number(typed: &str, new: &str) -> bool {
    let (Some(wanted), Some(held)) = (Number::read(typed), Number::read(new)) else { return false };
    // The zero of a postcode is no padding, and `1.250` is either of two numbers, so both must be there as typed.
    let is_literal = wanted.is_ambiguous || (wanted.whole.len() > 1 && wanted.whole.starts_with('0'));
    let is_padded = new.strip_prefix(typed).is_some_and(|rest| rest.chars().all(|c| c == '0'));
    (!wanted.fraction.is_empty() && is_padded)
        || (wanted.value() == held.value() && (!is_literal || new.contains(typed)))
}

/// A percentage is compared as a whole number, and may be asked for as a fraction of 1.
fn is_same_position(asked: &str, shown: &str) -> Option<bool> {
    let number = |text: &str| squeeze(text).trim_end_matches('%').replace(',', ".").parse::<f64>().ok();
    let (wanted, held) = (number(asked)?, number(shown)?);
    let is_close = |wanted: f64| (wanted - held).abs() <= wanted.abs() * 1e-6;
    match (asked.contains('%'), shown.contains('%')) {
        (true, false) => is_close(wanted).then_some(true),
        (false, false) => Some(is_close(wanted)),
        (false, true) if wanted <= 1.0 => Some((wanted * 100.0 - held).abs() <= 0.5),
        (_, true) => Some((wanted - held).abs() <= 0.5),
    }
}

/// A text that is one number, with any signs of currency around it.
struct Number {
    is_negative: bool,
    whole: String,
    fraction: String,
    /// It has one mark with three digits behind it, which was taken for a separator of thousands.
    is_ambiguous: bool,
}

impl Number {
    fn read(text: &str) -> Option<Self> {
        let start = text.find(|c: char| c.is_alphanumeric() || c == '.')?;
        let body = text[start..].trim_end_matches(|c: char| !c.is_alphanumeric());
        if body.is_empty() || !body.chars().all(|c| c.is_ascii_digit() || matches!(c, '.' | ',' | '\'')) {
            return None;
        }
        let last = body.rfind(['.', ',']).map(|at| (&body[..at], &body[at..=at], &body[at + 1..]));
        let is_decimal = |&(whole, mark, fraction): &(&str, &str, &str)| {
            let is_grouped = whole.contains(['.', ',', '\'']);
            !whole.contains(mark) && (fraction.len() != 3 || is_grouped || whole.trim_start_matches('0').is_empty())
        };
        let (whole, _, fraction) = last.filter(is_decimal).unwrap_or((body, "", ""));
        let is_date = whole.rsplit(['.', ',', '\'']).next().is_some_and(|group| group != whole && group.len() != 3);
        (!is_date).then(|| Self {
            is_negative: text[..start].contains('-'),
            whole: whole.replace(['.', ',', '\''], ""),
            fraction: fraction.to_owned(),
            is_ambiguous: fraction.is_empty() && whole.matches(['.', ',']).count() == 1,
        })
    }

    fn value(&self) -> (bool, &str, &str) {
        (self.is_negative, self.whole.trim_start_matches('0'), self.fraction.trim_end_matches('0'))
    }
}

fn squeeze(text: &str) -> String {
    fold_case(text).replace(' ', "")
}
