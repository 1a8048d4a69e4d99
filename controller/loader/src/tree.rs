//! A document as a tree in which every value knows where it stood and every scalar is still the text that was
//! written. What a scalar means is up to the field that holds it.

use std::rc::Rc;

use tapproof_screen::text::{printable, quote};
use tapproof_types::url_password::{hide_passwords, star_passwords};

use super::error::{Fault, PlanError};

pub(super) type Read<T> = Result<T, PlanError>;

/// Cheap to clone, so an alias costs no memory.
#[derive(Clone)]
pub(super) struct Node {
    pub place: Rc<Place>,
    pub data: Data,
}

#[derive(Clone)]
pub(super) enum Data {
    Null,
    /// With whether it was written as text beyond doubt, which matters only inside JSON.
    Scalar(Rc<str>, bool),
    List(Rc<[Node]>),
    Map(Rc<[Pair]>),
}

#[derive(Clone)]
pub(super) struct Pair {
    pub key: Rc<str>,
    /// Where the key stands.
    pub place: Rc<Place>,
    pub value: Node,
}

pub(super) struct Place {
    pub document: Rc<Document>,
    /// Line and column, from 1.
    pub position: Option<(usize, usize)>,
    /// The list or map around it, and the way in from there.
    pub parent: Option<(Rc<Place>, PathPart)>,
}

#[derive(Clone)]
pub(super) enum PathPart {
    Key(Rc<str>),
    Index(usize),
}

pub(super) struct Document {
    pub origin: Origin,
    pub text: String,
}

pub(super) enum Origin {
    File(String),
    Flag(&'static str),
    Value,
}

impl Node {
    pub(super) fn error(&self, cause: impl Into<String>) -> PlanError {
        self.place.error(cause)
    }

    /// The error for a value of the wrong shape.
    pub(super) fn not(&self, wanted: &str) -> PlanError {
        let error = |found: &str| self.error(format!("expected {wanted}, found {found}"));
        match &self.data {
            Data::Null => error("nothing").hint("put text in quotes if it is `null` or starts with `#`"),
            Data::Scalar(text, _) => error(&quote(text)),
            Data::List(_) => error("a list"),
            Data::Map(_) => error("a map"),
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Data::Scalar(text, _) = &self.data { Some(text) } else { None }
    }

    pub(super) fn pairs(&self) -> Option<&[Pair]> {
        if let Data::Map(pairs) = &self.data { Some(pairs) } else { None }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.pairs()?.iter().find(|pair| same_word(&pair.key, key)).map(|pair| &pair.value)
    }

    /// A list's items. One value stands for a list of one.
    pub(super) fn items(&self) -> &[Self] {
        match &self.data {
            Data::Null => &[],
            Data::List(items) => items,
            Data::Scalar(..) | Data::Map(_) => std::slice::from_ref(self),
        }
    }

    /// A map that stands where this value does.
    pub(super) fn with_pairs(&self, pairs: impl IntoIterator<Item = Pair>) -> Self {
        Self { place: self.place.clone(), data: Data::Map(pairs.into_iter().collect()) }
    }

    /// This value under a key that nobody wrote.
    pub(super) fn under(&self, key: &str) -> Pair {
        Pair { key: key.into(), place: self.place.clone(), value: self.clone() }
    }
}

impl Place {
    pub(super) fn top(origin: Origin, text: String) -> Rc<Self> {
        Rc::new(Self { document: Rc::new(Document { origin, text }), position: None, parent: None })
    }

    /// The file from which the paths written here start.
    pub(super) fn file(&self) -> Option<&str> {
        if let Origin::File(name) = &self.document.origin { Some(name) } else { None }
    }

    /// `plan.yaml:12`, or for a plan that came as JSON, `steps[2].tap`.
    pub(super) fn file_and_line(&self) -> String {
        self.file().zip(self.position).map_or_else(|| self.path(), |(file, (line, _))| format!("{file}:{line}"))
    }

    pub(super) fn error(&self, cause: impl Into<String>) -> PlanError {
        let file = match &self.document.origin {
            Origin::File(name) => Some(name.clone()),
            Origin::Flag(flag) => Some((*flag).to_owned()),
            Origin::Value => None,
        };
        let (line, column) = self.position.unzip();
        let (source_line, caret) = self.excerpt().unzip();
        let (path, cause, caret) = (self.path(), hide_passwords(&cause.into()).into_owned(), caret.unwrap_or(0));
        PlanError(Box::new(Fault { file, line, column, path, cause, source_line, caret, ..Fault::default() }))
    }

    fn path(&self) -> String {
        match &self.parent {
            None => String::new(),
            Some((parent, PathPart::Index(index))) => format!("{}[{index}]", parent.path()),
            Some((parent, PathPart::Key(key))) if parent.parent.is_none() => short(key),
            Some((parent, PathPart::Key(key))) => format!("{}.{}", parent.path(), short(key)),
        }
    }

    /// The line around this place, and how many of its characters come first. JSON is often one long line.
    fn excerpt(&self) -> Option<(String, usize)> {
        const AROUND: usize = 70;
        let (line, column) = self.position?;
        let line = star_passwords(self.document.text.lines().nth(line.checked_sub(1)?)?);
        let part = |from: usize, count: usize| {
            printable(&line.chars().skip(from).take(count).collect::<String>().replace('\t', " "))
        };
        let at = column.saturating_sub(1);
        let before = part(at.saturating_sub(AROUND), at.min(AROUND));
        Some((format!("{before}{}", part(at, AROUND)), before.chars().count()))
    }
}

/// Letter case and the joints between words do not count: `launchApp` and `Launch-App` are `launch_app`.
pub(super) fn same_word(written: &str, known: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = u8> {
        word.bytes().filter(|byte| !matches!(byte, b'_' | b'-' | b' ')).map(|byte| byte.to_ascii_lowercase())
    }
    letters(written).eq(letters(known))
}

/// A written word, cut to a length that fits a message.
pub(super) fn short(word: &str) -> String {
    word.char_indices().nth(60).map_or_else(|| word.to_owned(), |(end, _)| format!("{}…", &word[..end]))
}
