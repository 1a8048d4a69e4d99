//! Field paths: RFC 9535 JSONPath, or dotted paths with no root, which may also name the end of a longer one.

use std::{collections::HashSet, str::FromStr};

use serde_json::Value;
use serde_json_path::{JsonPath, PathElement};

#[derive(Clone, Debug)]
pub struct FieldPath {
    query: JsonPath,
    /// For a rootless path: where its first name occurs at any depth, and the rest of it.
    suffix: Option<(JsonPath, JsonPath)>,
    /// The names that it ends with, and what leads to them.
    ending: Option<(JsonPath, Vec<String>)>,
}

/// One step on the way to a place in a document.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Key(String),
    Index(usize),
}

#[derive(Debug, PartialEq)]
pub enum Found {
    /// In the order that the RFC gives, repeats included. Empty if it leads nowhere.
    Exactly(Vec<Vec<Part>>),
    BySuffix(Vec<Vec<Part>>),
    /// It is the end of several paths, of which these are some.
    Ambiguous(Vec<Vec<Part>>),
}

impl FieldPath {
    pub fn find(&self, document: &Value) -> Found {
        let exact = places(&self.query, document, &[]);
        let Some((anchors, rest)) = self.suffix.as_ref().filter(|_| exact.is_empty()) else {
            return Found::Exactly(exact);
        };
        let below = |anchor: serde_json_path::LocatedNode<'_>| places(rest, anchor.node(), &parts(anchor.location()));
        let mut found: Vec<_> =
            anchors.query_located(document).into_iter().map(below).filter(|found| !found.is_empty()).take(10).collect();
        match found.len() {
            0 => Found::Exactly(Vec::new()),
            1 => Found::BySuffix(found.remove(0)),
            _ => Found::Ambiguous(found.into_iter().map(|mut places| places.swap_remove(0)).collect()),
        }
    }

    /// The places that it names, counting those that would be there if the keys at its end were.
    pub fn find_or_foresee(&self, document: &Value) -> Vec<Vec<Part>> {
        let mut all = places(&self.query, document, &[]);
        if let Some((start, names)) = &self.ending {
            let names = || names.iter().cloned().map(Part::Key);
            all.extend(
                places(start, document, &[]).into_iter().map(|place| place.into_iter().chain(names()).collect()),
            );
        }
        let mut seen = HashSet::new();
        all.retain(|place| seen.insert(place.clone()));
        all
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
        let compile = |segments: &[Segment]| {
            let query: String = std::iter::once("$").chain(segments.iter().map(|part| &*part.query)).collect();
            JsonPath::parse(&query).map_err(|error| error.message().to_owned())
        };
        let (query, segments) = match text.strip_prefix('$') {
            Some(rest) => {
                (JsonPath::parse(text).map_err(|error| error.to_string())?, segments(rest).unwrap_or_default())
            }
            None if text.is_empty() || text.trim() != text => return Err("it is blank at one end".to_owned()),
            None => {
                let segments = segments(text)?;
                (compile(&segments)?, segments)
            }
        };
        let suffix = match segments.split_first() {
            Some((first, rest)) if first.name.is_some() && !text.starts_with('$') => {
                Some((compile(&[Segment { query: format!("..{}", first.query), name: None }])?, compile(rest)?))
            }
            _ => None,
        };
        let (start, names) = segments.split_at(segments.iter().rposition(|s| s.name.is_none()).map_or(0, |at| at + 1));
        let names: Vec<String> = names.iter().filter_map(|segment| segment.name.clone()).collect();
        let ending = compile(start).ok().filter(|_| !names.is_empty()).map(|start| (start, names));
        Ok(Self { query, suffix, ending })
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

struct Segment {
    /// As the RFC writes it.
    query: String,
    /// The one key that it selects, if that is all it does.
    name: Option<String>,
}

fn segments(mut rest: &str) -> Result<Vec<Segment>, String> {
    let mut segments = Vec::new();
    while !rest.is_empty() {
        let descent = if rest.starts_with("..") { ".." } else { "" };
        rest = rest.strip_prefix("..").or(rest.strip_prefix('.')).unwrap_or(rest);
        let end = match rest.starts_with('[') {
            true => brackets(rest).find(|&(_, depth)| depth == 0).ok_or("a `[` is never closed")?.0 + 1,
            false => rest.find(['.', '[']).unwrap_or(rest.len()),
        };
        let (query, name) = match &rest[..end] {
            "" => return Err("a name is missing after a dot".to_owned()),
            "*" | "[]" => ("[*]".to_owned(), None),
            bracketed if bracketed.starts_with('[') => (bracketed.to_owned(), lone_name(bracketed)),
            // `items.0` may be an item or a key.
            number if number.parse::<u32>().is_ok_and(|index| index.to_string() == number) => {
                (format!("['{number}',{number}]"), None)
            }
            name => (format!("[{}]", quoted(name)), Some(name.to_owned())),
        };
        segments.push(Segment { query: format!("{descent}{query}"), name: name.filter(|_| descent.is_empty()) });
        rest = &rest[end..];
    }
    Ok(segments)
}

/// The key of `['key']`.
fn lone_name(bracketed: &str) -> Option<String> {
    let inner = bracketed[1..bracketed.len() - 1].trim();
    match inner.strip_prefix('\'').and_then(|inner| inner.strip_suffix('\'')) {
        Some(name) => (!name.contains(['\'', '\\'])).then(|| name.to_owned()),
        None => serde_json::from_str(inner).ok(),
    }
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

fn places(query: &JsonPath, document: &Value, above: &[Part]) -> Vec<Vec<Part>> {
    query.query_located(document).locations().map(|found| [above, &parts(found)].concat()).collect()
}

fn parts(location: &serde_json_path::NormalizedPath<'_>) -> Vec<Part> {
    let part = |element: &PathElement<'_>| match element {
        PathElement::Name(key) => Part::Key((*key).to_owned()),
        PathElement::Index(index) => Part::Index(*index),
    };
    location.iter().map(part).collect()
}

const LONGEST: usize = 1024;
/// The parser backtracks, so its time multiplies with each level.
const DEEPEST: usize = 6;
