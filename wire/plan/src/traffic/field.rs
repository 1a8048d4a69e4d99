//! Field paths: RFC 9535 JSONPath, or dotted paths with no root, which may also name the end of a longer one.

use std::{
    ops::ControlFlow::{Break, Continue},
    str::FromStr,
};

use serde_json::Value;

use super::{
    json::{Json, Member},
    query::{Query, Scope, TooDeep},
};

#[derive(Clone, Debug)]
pub struct FieldPath {
    query: Query,
    is_rootless: bool,
}

/// One step on the way to a place in a document.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Key(String),
    Index(usize),
}

/// What a path comes to in one document.
#[derive(Debug)]
pub enum Found {
    /// The path to use, which may match nothing.
    Exactly(Query),
    BySuffix(Query),
    /// The field is the end of several paths, of which these are some.
    Ambiguous(Vec<Vec<Part>>),
}

impl FieldPath {
    /// The path as it is written, and never as the end of a longer one.
    pub fn query(&self) -> &Query {
        &self.query
    }

    pub fn resolve(&self, document: Json<'_>) -> Result<Found, TooDeep> {
        let exactly = || Found::Exactly(self.query.clone());
        let Some((anchors, rest)) = self.query.split_at_first_key().filter(|_| self.is_rootless) else {
            return Ok(exactly());
        };
        if first_place(&self.query, document)?.is_some() {
            return Ok(exactly());
        }
        let (mut found, mut searched) = (Vec::new(), Ok(()));
        anchors.search(document, Scope::All, |anchor| {
            let below = first_place(&rest, anchor.value);
            searched = below.map(|below| found.extend(below.map(|below| [parts(anchor.trail), below].concat())));
            if searched.is_ok() && found.len() < MOST_CANDIDATES { Continue(()) } else { Break(()) }
        })?;
        searched.map(|()| match found.len() {
            0 => exactly(),
            1 => Found::BySuffix(anchors.followed_by(&rest)),
            _ => Found::Ambiguous(found),
        })
    }

    /// Every place that it names, or if it is ambiguous, some that it could mean.
    pub fn places(&self, document: &Value) -> Vec<Vec<Part>> {
        let (text, mut places) = (document.to_string(), Vec::new());
        let Some(document) = Json::parse(&text) else { return places };
        // What is too deep to search could not have been parsed into a value.
        let _ = self.resolve(document).and_then(|found| match found {
            Found::Exactly(query) | Found::BySuffix(query) => query.search(document, Scope::All, |place| {
                places.push(parts(place.trail));
                Continue(())
            }),
            Found::Ambiguous(some) => {
                places = some;
                Ok(())
            }
        });
        places
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("it is longer than {LONGEST} bytes"));
        }
        if nesting(text) > DEEPEST {
            return Err(format!("its brackets are nested deeper than {DEEPEST}"));
        }
        let is_rootless = !text.starts_with('$');
        let query = match is_rootless {
            false => Query::parse(text, |error| error.to_string())?,
            true if text.is_empty() || text.trim() != text => return Err("it is blank at one end".to_owned()),
            true => Query::parse(&rooted(text)?, |error| error.message().to_owned())?,
        };
        Ok(Self { query, is_rootless })
    }
}

/// The JSONPath of exactly this place: `$.items[0]['unit price']`.
pub fn spell(place: &[Part]) -> String {
    let is_plain = |key: &str| {
        key.starts_with(|c: char| !c.is_ascii_digit()) && key.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    let spelt = place.iter().map(|part| match part {
        Part::Index(index) => format!("[{index}]"),
        Part::Key(key) if is_plain(key) => format!(".{key}"),
        Part::Key(key) => format!("[{}]", quoted(key)),
    });
    std::iter::once("$".to_owned()).chain(spelt).collect()
}

/// A rootless path as the RFC writes it.
fn rooted(mut rest: &str) -> Result<String, String> {
    let mut query = "$".to_owned();
    while !rest.is_empty() {
        query += if rest.starts_with("..") { ".." } else { "" };
        rest = rest.strip_prefix("..").or(rest.strip_prefix('.')).unwrap_or(rest);
        let end = match rest.starts_with('[') {
            true => brackets(rest).find(|&(_, depth)| depth == 0).ok_or("a `[` is never closed")?.0 + 1,
            false => rest.find(['.', '[']).unwrap_or(rest.len()),
        };
        query += &match &rest[..end] {
            "" => return Err("a name is missing after a dot".to_owned()),
            "*" | "[]" => "[*]".to_owned(),
            bracketed if bracketed.starts_with('[') => bracketed.to_owned(),
            // `items.0` may be an item or a key.
            number if number.parse::<u32>().is_ok_and(|index| index.to_string() == number) => {
                format!("['{number}',{number}]")
            }
            name => format!("[{}]", quoted(name)),
        };
        rest = &rest[end..];
    }
    Ok(query)
}

/// Each bracket that is not in quotes: where it is, and how many are open after it.
fn brackets(text: &str) -> impl Iterator<Item = (usize, usize)> {
    let (mut depth, mut quote, mut escaped) = (0_usize, None, false);
    text.char_indices().filter_map(move |(at, c)| {
        match (quote, c) {
            _ if std::mem::take(&mut escaped) => {}
            (Some(_), '\\') => escaped = true,
            (Some(open), _) => quote = quote.filter(|_| c != open),
            (None, '\'' | '"') if depth > 0 => quote = Some(c),
            (None, '[' | '(' | ']' | ')') => {
                depth = if matches!(c, '[' | '(') { depth + 1 } else { depth.saturating_sub(1) };
                return Some((at, depth));
            }
            (None, _) => {}
        }
        None
    })
}

fn nesting(text: &str) -> usize {
    brackets(text).map(|(_, depth)| depth).max().unwrap_or(0)
}

fn quoted(key: &str) -> String {
    let escape = |c: char| match c {
        '\'' | '\\' => format!("\\{c}"),
        c if c < ' ' => format!("\\u{:04X}", u32::from(c)),
        c => c.to_string(),
    };
    format!("'{}'", key.chars().map(escape).collect::<String>())
}

fn first_place(query: &Query, start: Json<'_>) -> Result<Option<Vec<Part>>, TooDeep> {
    let mut first = None;
    query.search(start, Scope::All, |place| {
        first = Some(parts(place.trail));
        Break(())
    })?;
    Ok(first)
}

fn parts(trail: &[Member<'_>]) -> Vec<Part> {
    trail.iter().map(Member::part).collect()
}

const MOST_CANDIDATES: usize = 10;
const LONGEST: usize = 1024;
/// The parser backtracks, so its time multiplies with each level.
const DEEPEST: usize = 6;
