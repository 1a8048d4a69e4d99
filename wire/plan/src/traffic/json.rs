//! JSON that is read where it lies. Nothing here builds a tree, which would take up to 50 times the room of its text.

use std::{
    borrow::Cow,
    convert::Infallible,
    hash::{DefaultHasher, Hash, Hasher},
    ops::ControlFlow::{self, Continue},
};

use serde::de::IgnoredAny;
use tapproof_screen::text::shorten;

use super::Part;

/// One value of a document that is known to be sound: its text, and all that follows it.
#[derive(Clone, Copy, Debug)]
pub struct Json<'t>(&'t str);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Object,
    Array,
    String,
    Number,
    /// `true`, `false` or `null`.
    Word,
}

/// A key with its value, or an item.
#[derive(Clone, Copy, Debug)]
pub struct Member<'t> {
    pub index: usize,
    pub key: Option<Json<'t>>,
    pub value: Json<'t>,
}

impl<'t> Json<'t> {
    /// How many lists and objects may lie around a value that is looked at. It bounds every recursion over a document.
    pub const DEEPEST: usize = 127;

    /// `None` if the text is not JSON.
    pub fn parse(text: &'t str) -> Option<Self> {
        serde_json::from_str::<IgnoredAny>(text).ok().map(|_| Self(text.trim_ascii_start()))
    }

    /// Parses a response body, which may begin with a byte order mark.
    pub fn of_body(body: &'t [u8]) -> Option<Self> {
        Self::parse(str::from_utf8(body).ok()?.trim_start_matches('\u{feff}'))
    }

    pub fn kind(self) -> Kind {
        match self.0.as_bytes()[0] {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'"' => Kind::String,
            b't' | b'f' | b'n' => Kind::Word,
            _ => Kind::Number,
        }
    }

    /// Where it starts in the text that its document was parsed from.
    pub fn offset_in(self, document: &str) -> usize {
        document.len() - self.0.len()
    }

    /// The value's length in bytes. Finding it takes a pass over the value.
    pub fn length(self) -> usize {
        let (bytes, mut at, mut depth) = (self.0.as_bytes(), 0, 0_usize);
        if matches!(self.kind(), Kind::Number | Kind::Word) {
            while at < bytes.len() && !matches!(bytes[at], b',' | b']' | b'}' | ..=b' ') {
                at += 1;
            }
            return at;
        }
        loop {
            match bytes[at] {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                b'"' => {
                    at += 1;
                    while bytes[at] != b'"' {
                        at += if bytes[at] == b'\\' { 2 } else { 1 };
                    }
                }
                _ => {}
            }
            at += 1;
            if depth == 0 {
                return at;
            }
        }
    }

    pub fn text(self) -> &'t str {
        &self.0[..self.length()]
    }

    /// What a string says. One with half of a surrogate pair, which Rust cannot hold, keeps its escapes.
    pub fn string(self) -> Option<Cow<'t, str>> {
        let quoted = (self.kind() == Kind::String).then(|| self.text())?;
        let decoded = quoted.contains('\\').then(|| serde_json::from_str(quoted).ok()).flatten();
        Some(decoded.map_or(Cow::Borrowed(&quoted[1..quoted.len() - 1]), Cow::Owned))
    }

    /// Visits the members of an object or list, and gives its length. Each visit gives the length of the member's
    /// value, so that one which has been through the value spares a second pass over it.
    pub fn try_members<B>(self, mut visit: impl FnMut(Member<'t>) -> ControlFlow<B, usize>) -> ControlFlow<B, usize> {
        let (bytes, kind) = (self.0.as_bytes(), self.kind());
        if !matches!(kind, Kind::Object | Kind::Array) {
            return Continue(self.length());
        }
        let next_token = |mut at: usize| {
            while matches!(bytes[at], b',' | b':' | ..=b' ') {
                at += 1;
            }
            at
        };
        let (mut at, mut index) = (next_token(1), 0);
        while !matches!(bytes[at], b']' | b'}') {
            let key = (kind == Kind::Object).then(|| Self(&self.0[at..]));
            if let Some(key) = key {
                at = next_token(at + key.length());
            }
            at = next_token(at + visit(Member { index, key, value: Self(&self.0[at..]) })?);
            index += 1;
        }
        Continue(at + 1)
    }

    /// [`try_members`](Self::try_members), for visits that never break off.
    pub fn members(self, mut visit: impl FnMut(Member<'t>) -> usize) -> usize {
        let Continue(length) = self.try_members::<Infallible>(|member| Continue(visit(member)));
        length
    }

    pub fn count(self) -> usize {
        let mut count = 0;
        self.members(|member| {
            count += 1;
            member.value.length()
        });
        count
    }

    /// Equal for values that an app cannot tell apart: spacing, escapes and the order of keys do not count, `1.0` is
    /// `1`, and of a key that is repeated the last value counts.
    pub fn fingerprint(self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.feed(&mut hasher, 0);
        hasher.finish()
    }

    /// Gives its length.
    fn feed(self, hasher: &mut DefaultHasher, depth: usize) -> usize {
        let kind = self.kind();
        hasher.write_u8(kind as u8);
        match kind {
            Kind::Array if depth < Self::DEEPEST => {
                let length = self.members(|item| item.value.feed(hasher, depth + 1));
                hasher.write_u8(b']');
                length
            }
            Kind::Object if depth < Self::DEEPEST => {
                let (mut sum, mut pairs) = (0_u64, Vec::new());
                let mut add_up = |pairs: &mut Vec<(u64, u64)>| {
                    pairs.reverse();
                    pairs.sort_by_key(|pair| pair.0);
                    pairs.dedup_by_key(|pair| pair.0);
                    sum = pairs.drain(..).fold(sum, |sum, pair| sum.wrapping_add(pair.1));
                };
                let length = self.members(|member| {
                    let mut own = DefaultHasher::new();
                    member.name().hash(&mut own);
                    let key = own.finish();
                    let length = member.value.feed(&mut own, depth + 1);
                    pairs.push((key, own.finish()));
                    if pairs.len() == KEYS_AT_ONCE {
                        add_up(&mut pairs);
                    }
                    length
                });
                add_up(&mut pairs);
                hasher.write_u64(sum);
                length
            }
            Kind::String => {
                self.string().hash(hasher);
                self.length()
            }
            Kind::Number => {
                let digits = self.text();
                let exact = digits.parse::<i128>().or_else(|_| match digits.parse::<f64>().unwrap_or_default() {
                    whole if whole.fract() == 0.0 && whole.abs() < 1e38 => Ok(whole as i128),
                    other => Err(other.to_bits()),
                });
                exact.hash(hasher);
                digits.len()
            }
            Kind::Word | Kind::Array | Kind::Object => {
                let text = self.text();
                text.hash(hasher);
                text.len()
            }
        }
    }
}

impl<'t> Member<'t> {
    pub fn name(&self) -> Option<Cow<'t, str>> {
        self.key?.string()
    }

    /// For the record, which has no room for a key of megabytes.
    pub fn part(&self) -> Part {
        self.name().map_or(Part::Index(self.index), |name| Part::Key(shorten(&name, LONGEST_KEY)))
    }
}

/// The longest key, in characters. No path that a plan gives is longer.
const LONGEST_KEY: usize = 1024;
/// A repeated key is noticed within so many, which keeps an object of millions from needing a table of them.
const KEYS_AT_ONCE: usize = 4096;
