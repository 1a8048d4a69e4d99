//! Takes secrets, passwords and redacted elements out of what a node sees, before any of it is written or sent.

mod index;
mod known;
mod letters;
mod texts;

use std::{collections::BTreeSet, ops::Range, sync::LazyLock};

use regex::Regex;
use serde_json::Value;
use tapproof_types::{error::Error, geometry::Rect, ids::AppId, url_password};

pub use self::known::MOST_SECRETS;
use self::{
    known::{Found, Kind, Known},
    texts::Texts,
};
use crate::{Element, Role, Screen, Tree, Visibility, act::read_back::same_field, lines, selector::Selector};

/// What one device's screens must not show. It outlives a task, since an app goes on showing what was typed.
#[derive(Clone, Default)]
pub struct Masker {
    known: Known,
    /// Fields that a secret was typed into, and which may hold any part of it.
    fields: Vec<(Element, String)>,
    redact: Vec<Selector>,
    /// The apps that a secret was typed into.
    apps: BTreeSet<AppId>,
}

/// What stands in a record for the value of `${name}`.
pub fn marker(name: &str) -> String {
    format!("{OPEN}{name}⟧")
}

/// What stands in a record for the value of `${secret.NAME}`.
pub fn secret_marker(name: &str) -> String {
    marker(&format!("secret.{name}"))
}

/// The place of each [`secret_marker`] in a text, and its `NAME`.
pub fn secret_markers(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"⟦secret\.([^⟦⟧]*)⟧").expect("a valid regex"));
    MARKER.captures_iter(text).filter_map(|found| Some((found.get(0)?.range(), found.get(1)?.as_str())))
}

impl Masker {
    /// Starts a task. Earlier tasks' secrets lose their names, and stay masked whatever its plan says.
    pub fn begin(&mut self, redact: Vec<Selector>) {
        self.known.begin();
        self.fields.drain(..self.fields.len().saturating_sub(LATEST));
        self.fields.iter_mut().for_each(|(_, old)| *old = marker("secret"));
        self.redact = redact;
    }

    /// Masks this value from now on. False if it is too long to search for, and so must not be used.
    pub fn learn(&mut self, name: &str, value: &str) -> bool {
        self.learn_as(Kind::Lasting, name, value)
    }

    /// The same for a one-time code, which takes no lasting secret's place.
    pub fn learn_code(&mut self, name: &str, code: &str) {
        self.learn_as(Kind::OneTimeCode, name, code);
    }

    /// The same for a secret that a plan uses only as the password of a URL.
    pub fn learn_url_password(&mut self, name: &str, value: &str) -> bool {
        self.learn_as(Kind::UrlPassword, name, value)
    }

    /// The password in a URL is often a word such as `admin`. Until [`Self::end_plan`], one that the plan's own `words`
    /// have too is masked only in URLs and encodings: the record has the word anyway, and criteria must find it.
    pub fn excuse(&mut self, words: impl FnOnce() -> String) {
        if self.known.latest_first().any(|secret| secret.kind == Kind::UrlPassword) {
            self.known.excuse(&words());
        }
    }

    pub fn end_plan(&mut self) {
        self.known.excuse("");
    }

    fn learn_as(&mut self, kind: Kind, name: &str, value: &str) -> bool {
        let fits = value.len() <= LONGEST_SECRET;
        if fits && !value.trim().is_empty() {
            self.known.learn(name, value, kind);
        }
        fits
    }

    /// A secret is being typed into this app, which may go on showing it.
    pub fn learn_app(&mut self, app: &AppId) {
        self.apps.insert(app.clone());
    }

    /// The apps to stop before this masker is dropped.
    pub fn apps_with_secrets(&self) -> &BTreeSet<AppId> {
        &self.apps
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
        !self.known.is_empty() || !self.redact.is_empty()
    }

    /// Whether it knows a secret other than the password in a URL, which no page is given to show.
    pub fn knows_typed_secrets(&self) -> bool {
        self.known.latest_first().any(|secret| secret.kind != Kind::UrlPassword)
    }

    /// Text with each secret, and the password of any URL, replaced by a marker. Markers that are there already stay.
    pub fn scrub(&self, text: &str) -> String {
        replace(text, self.find(text))
    }

    /// Masks what shows only when these texts are read one after another, as a secret that is split over lines does.
    /// It gives the places of the texts that it changed.
    pub fn scrub_across(&self, texts: &mut [&mut String]) -> Vec<usize> {
        if self.known.is_empty() {
            return Vec::new();
        }
        let joined = String::from_iter(texts.iter().flat_map(|text| [text.as_str(), "\n"]));
        let mut found = self.find(&joined);
        // A short secret could be put together by chance.
        found.retain(|Found { range, .. }| range.len() >= index::RUN && joined[range.clone()].contains('\n'));
        let (mut changed, mut start) = (Vec::new(), 0);
        for (place, text) in texts.iter_mut().enumerate() {
            let end = start + text.len();
            let later = &found[found.partition_point(|found| found.range.end <= start)..];
            let parts = later.iter().take_while(|found| found.range.start < end).map(|Found { range, marker }| Found {
                range: range.start.max(start) - start..range.end.min(end) - start,
                marker,
            });
            let parts: Vec<Found<'_>> = parts.filter(|part| !part.range.is_empty()).collect();
            if !parts.is_empty() {
                **text = replace(text, parts);
                changed.push(place);
            }
            start = end + 1;
        }
        changed
    }

    fn find(&self, text: &str) -> Vec<Found<'_>> {
        let in_part = |part: Range<usize>| {
            self.known.find(&text[part.clone()]).into_iter().map(move |Found { range, marker }| Found {
                range: part.start + range.start..part.start + range.end,
                marker,
            })
        };
        between_markers(text).flat_map(in_part).collect()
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
        let Texts { mut by_element, others } = Texts::of(&mut masked);
        let mut is_changed = vec![false; screen.elements.len()];
        // An app must not be able to pass its own text off as a marker.
        let disarm = |text: &mut String| {
            if text.contains(OPEN) {
                *text = text.replace(OPEN, "[");
            }
        };
        by_element.iter_mut().flatten().for_each(|text| disarm(text));
        let (places, mut firsts): (Vec<usize>, Vec<&mut String>) = (by_element.iter_mut().enumerate())
            .filter_map(|(index, texts)| Some((index, &mut **texts.iter_mut().find(|text| !text.is_empty())?)))
            .unzip();
        self.scrub_across(&mut firsts).into_iter().for_each(|place| is_changed[places[place]] = true);
        for (texts, is_changed) in by_element.into_iter().zip(&mut is_changed) {
            for text in texts {
                let found = self.find(text);
                if !found.is_empty() {
                    (*text, *is_changed) = (replace(text, found), true);
                }
            }
        }
        for text in others {
            disarm(text);
            *text = self.scrub(text);
        }
        for (element, is_changed) in masked.elements.iter_mut().zip(is_changed) {
            element.masked = is_changed;
            if element.role == Role::SecureTextField {
                blank(element, &marker("password"));
            }
        }

        for (field, marker) in &self.fields {
            let Some(index) = same_field(field, screen) else { continue };
            // Where only a run of the secret was found, what stands around it may be the rest.
            let value = screen.elements[index].value.as_deref().unwrap_or_default();
            let is_in_part = self.find(value).into_iter().any(|found| !self.known.is_whole(&value[found.range]));
            if is_in_part || !masked.elements[index].masked {
                blank(&mut masked.elements[index], marker);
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
        let nodes = masked.dom.iter_mut().flat_map(|dom| &mut dom.nodes);
        self.scrub_across(
            &mut nodes.map(|node| &mut node.text).filter(|text| !text.trim().is_empty()).collect::<Vec<_>>(),
        );
        mask_dom(&mut masked, !self.redact.is_empty());
        masked
    }

    /// Elements that show a secret only together with their neighbours, as the boxes of a code do.
    fn split_secrets(&self, masked: &Screen) -> Vec<(usize, String)> {
        let tree = Tree::new(masked);
        let rows =
            lines::lines(&tree, |index| !tree.get(index).masked).into_iter().filter(|line| line.elements.len() > 1);
        let shown = |row: lines::Line| {
            let marker = self.find(&row.text).first()?.marker;
            Some(row.elements.into_iter().map(move |index| (index, marker.to_owned())))
        };
        rows.filter_map(shown).flatten().collect()
    }

    /// Text from pixels that is nearly one of the latest secrets, which is how a misread secret looks.
    fn misread_secrets(&self, screen: &Screen) -> Vec<(usize, String)> {
        let misread = |(index, element): (usize, &Element)| {
            let text = element.text.as_ref().or(element.caption.as_ref()).filter(|_| element.is_from_pixels())?;
            let rest = self.scrub(&text.replace(OPEN, "["));
            let mut typed = self.known.latest_first().filter(|secret| secret.kind != Kind::UrlPassword).take(LATEST);
            let near = typed.find(|secret| between_markers(&rest).any(|part| resembles(&rest[part], &secret.value)))?;
            Some((index, near.marker.clone()))
        };
        screen.elements.iter().enumerate().filter_map(misread).collect()
    }
}

/// Whether a masked screen showed a URL with a password that is no known secret.
pub fn hides_url_password(masked: &Screen) -> bool {
    let elements = masked.elements.iter().filter(|element| element.masked);
    let texts = elements.flat_map(|own| [&own.text, &own.label, &own.value, &own.hint, &own.identifier]).flatten();
    texts.chain(&masked.toasts).any(|text| text.contains(url_password::MARKER))
}

fn between_markers(text: &str) -> impl Iterator<Item = Range<usize>> {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"⟦(?:(?:secret|totp)(?:\.[A-Za-z0-9_]+)?|password|url_password|redacted)⟧").expect("a valid regex")
    });
    let markers = text.contains(OPEN).then(|| MARKER.find_iter(text)).into_iter().flatten().map(|found| found.range());
    let end = std::iter::once(text.len()..text.len());
    markers.chain(end).scan(0, |done, marker| Some(std::mem::replace(done, marker.end)..marker.start))
}

fn replace(text: &str, found: Vec<Found<'_>>) -> String {
    let (mut replaced, mut done) = (String::with_capacity(text.len()), 0);
    for Found { range, marker } in found {
        replaced.extend([&text[done..range.start], marker]);
        done = range.end;
    }
    replaced + &text[done..]
}

/// A screen that was masked already, with what these selectors name masked as well.
pub fn redact_further(masked: &Screen, redact: &[Selector]) -> Screen {
    let mut further = masked.clone();
    for (index, marker) in redacted(masked, redact) {
        blank(&mut further.elements[index], &marker);
    }
    mask_dom(&mut further, !redact.is_empty());
    further
}

/// A node of the DOM may say no more than the masked elements that draw it. No selector can name one that nothing draws,
/// so where there is something to redact, such a node says nothing.
fn mask_dom(Screen { dom, elements, .. }: &mut Screen, redacts: bool) {
    let redacted = marker("redacted");
    for node in dom.iter_mut().flat_map(|dom| &mut dom.nodes) {
        let hiding = node.elements.iter().filter_map(|&index| elements.get(index)).find(|own| own.masked);
        if hiding.is_none() && !(redacts && node.elements.is_empty()) {
            continue;
        }
        let shown = hiding
            .into_iter()
            .flat_map(|own| [&own.value, &own.text, &own.hint, &own.label, &own.identifier])
            .flatten();
        let is_hidden = |text: &str| {
            let has = |own: &String| own == text || between_markers(own).any(|part| own[part].contains(text));
            !text.is_empty() && !shown.clone().any(has)
        };
        let stand_in = shown.clone().find(|own| own.contains(OPEN)).unwrap_or(&redacted);
        if is_hidden(node.text.trim()) {
            node.text.clone_from(stand_in);
        }
        // A node's id may be its label or its title.
        node.id.take_if(|id| *stand_in == redacted && is_hidden(id));
    }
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
    // What is mostly out of view counts as off the screen, and part of it may be drawn all the same.
    let area = |(index, element): (usize, &Element)| match element.visibility {
        _ if !element.masked => None,
        Visibility::OffScreen => Some(masked.clipped_bounds(index)).filter(|part| !part.is_empty()),
        _ => Some(element.bounds),
    };
    // A toast is drawn with no element to say where.
    let toast = masked.toasts.iter().any(|toast| toast.contains(OPEN)).then_some(masked.size.rect());
    // The keyboard's suggestions repeat what is being typed.
    let keys = masked.keyboard.filter(|_| masked.elements.iter().any(|element| element.masked && element.focused));
    masked.elements.iter().enumerate().filter_map(area).chain(toast).chain(keys).collect()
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
    element.options.clear();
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

const OPEN: char = '⟦';
/// In bytes.
pub const LONGEST_SECRET: usize = 64 << 10;
/// How many fields of earlier tasks stay masked, and how many secrets a text from pixels is compared with.
const LATEST: usize = 32;
