//! Takes secrets, passwords and redacted elements out of what a node sees, before any of it is written or sent.

use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};
use serde_json::Value;

use crate::{
    act::read_back::same_field,
    error::Error,
    geometry::Rect,
    screen::{Element, Role, Screen, Tree, Visibility, lines},
    selector::Selector,
    text::CUT,
};

/// What one device's screens must not show. It outlives a task, since an app goes on showing what was typed.
#[derive(Clone, Default)]
pub struct Masker {
    /// Longest first, so that a secret inside another does not leave the rest of it showing.
    secrets: Vec<Known>,
    /// Fields that a secret was typed into, and which may hold any part of it.
    fields: Vec<(Element, String)>,
    redact: Vec<Selector>,
    /// How many times a secret has been learnt.
    learnt: usize,
}

#[derive(Clone)]
struct Known {
    value: String,
    pattern: Regex,
    /// Finds its start at the end of a text. Few texts are cut, so it is compiled when the first one is.
    opening: OnceLock<Option<Regex>>,
    marker: String,
    /// Higher for one that was learnt later.
    serial: usize,
}

/// What stands in a record for the value of `${name}`.
pub fn marker(name: &str) -> String {
    format!("{OPEN}{name}⟧")
}

impl Masker {
    /// Starts a task. Earlier tasks' secrets lose their names, and are dropped if this plan spells them out.
    pub fn begin(&mut self, plan_text: &str, redact: Vec<Selector>) {
        self.secrets.retain(|known| !known.pattern.is_match(plan_text));
        let mut serials: Vec<usize> = self.secrets.iter().map(|known| known.serial).collect();
        serials.sort_unstable();
        let oldest_kept = serials.iter().rev().nth(REMEMBERED - 1).copied().unwrap_or(0);
        self.secrets.retain(|known| known.serial >= oldest_kept);
        self.fields.drain(..self.fields.len().saturating_sub(REMEMBERED));
        let markers = self.secrets.iter_mut().map(|known| &mut known.marker);
        markers.chain(self.fields.iter_mut().map(|(_, marker)| marker)).for_each(|old| *old = marker("secret"));
        self.redact = redact;
    }

    /// Masks this value from now on. False if it is too long to search for, and so must not be used.
    pub fn learn(&mut self, name: &str, value: &str) -> bool {
        if value.trim().is_empty() {
            return true;
        }
        let Some(pattern) = compile(&pattern(value)) else { return false };
        self.secrets.retain(|known| known.value != value);
        let place = self.secrets.partition_point(|known| known.value.len() > value.len());
        self.learnt += 1;
        let (value, opening) = (value.to_owned(), OnceLock::new());
        self.secrets.insert(place, Known { value, pattern, opening, marker: marker(name), serial: self.learnt });
        true
    }

    /// Masks whatever this field holds from now on.
    pub fn learn_field(&mut self, field: &Element, name: &str) {
        let place = |field: &Element| (field.key.clone(), field.identifier.clone(), field.bounds);
        self.fields.retain(|(known, _)| place(known) != place(field));
        self.fields.push((Element { value: None, ..field.clone() }, marker(name)));
    }

    /// The app was restarted, or the field now holds something else.
    pub fn forget_fields(&mut self, is_gone: impl Fn(&Element) -> bool) {
        self.fields.retain(|(field, _)| !is_gone(field));
    }

    /// Whether something could need masking that a given screen does not show yet.
    pub fn is_watchful(&self) -> bool {
        !self.secrets.is_empty() || !self.redact.is_empty()
    }

    /// Text with each secret replaced by its marker. Markers that are there already stay as they are.
    pub fn scrub(&self, text: &str) -> String {
        self.secrets.iter().fold(self.scrub_cuts(text), |text, known| {
            if !known.pattern.is_match(&text) {
                return text;
            }
            let mut scrubbed = String::new();
            for part in text.split_inclusive('⟧') {
                let (plain, marked) =
                    part.split_at(part.rfind(OPEN).filter(|_| part.ends_with('⟧')).unwrap_or(part.len()));
                scrubbed += &known.pattern.replace_all(plain, regex::NoExpand(&known.marker));
                scrubbed += marked;
            }
            scrubbed
        })
    }

    /// Drivers know no secrets, so one that shortens a text may keep only the start of one.
    fn scrub_cuts(&self, text: &str) -> String {
        let (mut scrubbed, mut rest) = (String::with_capacity(text.len()), text);
        while let Some((kept, after)) = rest.split_once(CUT) {
            let begun = self.secrets.iter().filter_map(|known| Some((known.begins_in(kept)?, &known.marker)));
            match begun.min_by_key(|&(start, _)| start) {
                Some((start, marker)) => scrubbed.extend([&kept[..start], marker.as_str(), CUT]),
                None => scrubbed.extend([kept, CUT]),
            }
            rest = after;
        }
        scrubbed + rest
    }

    /// A driver's error may quote the screen, or what it was once asked to type.
    pub fn scrub_error(&self, mut error: Error) -> Error {
        std::iter::once(&mut error.message).chain(&mut error.hint).for_each(|text| *text = self.scrub(text));
        error.details.iter_mut().for_each(|details| self.scrub_value(details));
        error
    }

    fn scrub_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.scrub(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub_value(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.scrub_value(item)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// The screen as it may be recorded. Its elements keep their places.
    pub fn mask(&self, screen: &Screen) -> Screen {
        let mut masked = screen.clone();
        // An app must not be able to pass its own text off as a marker.
        let clean = |text: &mut String| {
            let plain = if text.contains(OPEN) { text.replace(OPEN, "[") } else { std::mem::take(text) };
            *text = self.scrub(&plain);
            *text != plain
        };
        for element in &mut masked.elements {
            let Element { text, label, caption, value, hint, identifier, .. } = element;
            let changes = [text, label, caption, value, hint, identifier]
                .into_iter()
                .flatten()
                .map(clean)
                .filter(|&changed| changed);
            element.masked = changes.count() > 0;
            if element.role == Role::SecureTextField {
                blank(element, &marker("password"));
            }
        }
        let Screen { app, read_note, pending, failed_writes, errors, toasts, crashes, doubts, limitations, .. } =
            &mut masked;
        let activity = app.iter_mut().filter_map(|app| app.activity.as_mut());
        let details = crashes.iter_mut().map(|crash| &mut crash.detail);
        let details = details.chain(doubts.iter_mut().map(|doubt| &mut doubt.message));
        let pending =
            pending.iter_mut().flat_map(|work| [Some(&mut work.name), work.request.as_mut().map(|own| &mut own.url)]);
        let pending = pending.flatten().chain(failed_writes.iter_mut().map(|write| &mut write.request.url));
        let details = details.chain(errors.iter_mut().map(|error| &mut error.message));
        for text in activity.chain(read_note).chain(pending).chain(toasts).chain(details).chain(limitations) {
            clean(text);
        }

        for (field, marker) in &self.fields {
            if let Some(element) = same_field(field, screen).map(|index| &mut masked.elements[index])
                && !element.masked
            {
                blank(element, marker);
            }
        }
        if self.is_watchful() {
            for (index, marker) in self
                .split_secrets(&masked)
                .into_iter()
                .chain(self.misread_secrets(screen))
                .chain(redacted(screen, &self.redact))
            {
                blank(&mut masked.elements[index], &marker);
            }
        }
        masked
    }

    /// Elements that show a secret only together with their neighbours, as the boxes of a code do.
    fn split_secrets(&self, masked: &Screen) -> Vec<(usize, String)> {
        let tree = Tree::new(masked);
        let rows =
            lines::lines(&tree, |index| !tree.get(index).masked).into_iter().filter(|line| line.elements.len() > 1);
        let shown = |row: lines::Line| {
            let known = self.secrets.iter().find(|known| known.pattern.is_match(&row.text))?;
            Some(row.elements.into_iter().map(|index| (index, known.marker.clone())))
        };
        rows.filter_map(shown).flatten().collect()
    }

    /// Text from pixels that is nearly a secret, which is how a misread secret looks.
    fn misread_secrets(&self, screen: &Screen) -> Vec<(usize, String)> {
        let misread = |(index, element): (usize, &Element)| {
            let text = element.text.as_ref().or(element.caption.as_ref()).filter(|_| element.is_from_pixels())?;
            let is_near = |known: &&Known| known.pattern.split(text).any(|rest| resembles(rest, &known.value));
            Some((index, self.secrets.iter().find(is_near)?.marker.clone()))
        };
        screen.elements.iter().enumerate().filter_map(misread).collect()
    }
}

impl Known {
    /// Where the secret begins, if this text ends with its start.
    fn begins_in(&self, kept: &str) -> Option<usize> {
        // What cannot be searched is hidden whole.
        let Some(opening) = self.opening.get_or_init(|| compile(&opening_pattern(&self.value))) else { return Some(0) };
        let start = opening.find(kept)?.start();
        // Masking the last letters of another word would tell how the secret begins.
        let is_chance = kept[start..].chars().count() < 3 && kept[..start].ends_with(char::is_alphanumeric);
        (!is_chance).then_some(start)
    }
}

/// A screen that was masked already, with what these selectors name masked as well.
pub fn redact_further(masked: &Screen, redact: &[Selector]) -> Screen {
    let mut further = masked.clone();
    for (index, marker) in redacted(masked, redact) {
        blank(&mut further.elements[index], &marker);
    }
    further
}

/// What a plan's `redact` names, with everything inside it and whatever repeats its text around it.
fn redacted(screen: &Screen, redact: &[Selector]) -> Vec<(usize, String)> {
    // What is fading in or out is in the record too, so it must be found.
    let mut drawn = screen.clone();
    drawn.elements.iter_mut().for_each(|element| element.visibility = Visibility::Visible);
    let tree = Tree::new(&drawn);
    let named = redact.iter().flat_map(|selector| [selector.find(&tree), selector.find_fields(&tree)]).flatten();
    let with_echoes = |index: usize| {
        let name = tree.get(index).name();
        let repeats = move |other: &Element| {
            name.is_some_and(|name| other.text.iter().chain(&other.label).any(|text| text.contains(name)))
        };
        let around = drawn.ancestors(index).filter(move |&above| repeats(&screen.elements[above]));
        std::iter::once(index).chain(tree.descendants(index)).chain(around)
    };
    named.flat_map(with_echoes).map(|index| (index, marker("redacted"))).collect()
}

/// The parts of a screenshot to paint over.
pub fn areas(masked: &Screen) -> Vec<Rect> {
    let is_shown = |element: &&Element| element.masked && element.visibility != Visibility::OffScreen;
    // A toast is drawn with no element to say where.
    let toast = masked.toasts.iter().any(|toast| toast.contains(OPEN)).then_some(masked.size.rect());
    // The keyboard's suggestions repeat what is being typed.
    let keys = masked.keyboard.filter(|_| masked.elements.iter().any(|element| element.masked && element.focused));
    masked.elements.iter().filter(is_shown).map(|element| element.bounds).chain(toast).chain(keys).collect()
}

/// Replaces what an element shows. A field keeps its label and hint, which are not the user's.
fn blank(element: &mut Element, marker: &str) {
    let is_field = element.role.is_field();
    let label = element.label.as_mut().filter(|_| !is_field);
    let shown = element
        .text
        .iter_mut()
        .chain(&mut element.value)
        .chain(&mut element.caption)
        .chain(label)
        .filter(|text| !text.is_empty());
    let changes = shown.map(|text| marker.clone_into(text)).count();
    element.masked |= changes > 0 || !is_field;
}

/// Whether the text has the secret, or is a good part of it, with up to one character in three wrong.
fn resembles(text: &str, secret: &str) -> bool {
    let letters = |text: &str| -> Vec<char> { text.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect() };
    let (text, secret) = (letters(text), letters(secret));
    let (part, whole) = if text.len() < secret.len() { (&text, &secret) } else { (&secret, &text) };
    let is_telling = part.len() >= 6 || (part.len() >= 3 && part.len() + 1 >= secret.len());
    is_telling
        && whole.windows(part.len()).any(|run| strsim::generic_levenshtein(&run.to_vec(), part) <= part.len() / 3)
}

fn compile(pattern: &str) -> Option<Regex> {
    RegexBuilder::new(pattern).size_limit(LARGEST_PATTERN).build().ok()
}

/// Matches a secret in any case, however an app spaces it, and as a URL, JSON, HTML or a message would spell it.
fn pattern(value: &str) -> String {
    let (characters, gap) = spelt(value);
    format!("(?i){}", characters.join(&gap))
}

/// Matches as much of the start of a secret as a text ends with, in the same spellings.
fn opening_pattern(value: &str) -> String {
    let (characters, gap) = spelt(value);
    let mut pattern = "(?i)".to_owned();
    for (index, character) in characters.iter().enumerate() {
        let or_the_end = if index == 0 { "" } else { "|$" };
        pattern += &format!("(?:{character}{gap}{or_the_end})");
    }
    pattern + "$"
}

/// A pattern for each character of a secret, and one for what may stand between two of them.
fn spelt(value: &str) -> (Vec<String>, String) {
    let spellings = |c: char| {
        let plain = regex::escape(c.encode_utf8(&mut [0; 4]));
        if c.is_ascii_alphanumeric() {
            return plain;
        }
        let percent: String = c.encode_utf8(&mut [0; 4]).bytes().map(|byte| format!("%(?:25)*{byte:02x}")).collect();
        let json: String = c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u{unit:04x}")).collect();
        let typeset = match c {
            '\'' => "|[‘’]",
            '"' => "|[“”]",
            _ => "",
        };
        let printed = regex::escape(&c.escape_unicode().to_string());
        format!(r"(?:\\*{plain}{typeset}|{percent}|{json}|{printed}|&#?[a-z0-9]{{2,7}};)")
    };
    let is_gap = |c: &char| c.is_whitespace() || *c == '-';
    let kept: Vec<String> = value.chars().filter(|c| !is_gap(c)).map(spellings).collect();
    // Apps punctuate phone and account numbers. A short number would be found in every price and date.
    let is_long_number = kept.len() >= 7 && value.chars().all(|c| c.is_ascii_digit() || c == '+' || is_gap(&c));
    let punctuation = if is_long_number { "()./" } else { "" };
    let gap = format!(r"(?:[\s\-+\u{{ad}}\u{{200b}}-\u{{2015}}{punctuation}]|{ESCAPED_SPACE})*");
    (if kept.is_empty() { vec![regex::escape(value)] } else { kept }, gap)
}

const OPEN: char = '⟦';
/// White space as a URL, JSON or [`printable`](crate::text::printable) spells it.
const ESCAPED_SPACE: &str = r"%(?:25)*(?:20|0[9ad])|\\+(?:[nrt]|u\{(?:[bc]|85|200[ef]|202[89])\})";
/// In bytes, once compiled.
const LARGEST_PATTERN: usize = 32 << 20;
/// How many of the latest secrets and fields of earlier tasks stay masked.
const REMEMBERED: usize = 32;
