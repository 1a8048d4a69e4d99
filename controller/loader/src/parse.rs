//! Bytes, YAML, JSON and JSON values into the [tree](super::tree), within the limits on size and nesting.
//! It knows nothing of the plan language.

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
    rc::Rc,
    sync::LazyLock,
};

use regex::{Captures, Regex};
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput};
use serde_json::Value;
use tapproof_types::saved::{self, NotText};

use super::{
    Limits, PlanError,
    tree::{Data, Document, Node, Origin, Pair, PathPart, Place, Read, short},
};

/// What is left of the limits. A plan, its includes and its variables all draw on one.
pub(super) struct Room {
    limits: Limits,
    used: Cell<usize>,
}

impl Room {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, used: Cell::new(0) }
    }

    pub(super) fn take(&self, bytes: usize, place: &Place) -> Read<()> {
        self.used.set(self.used.get().saturating_add(bytes));
        if self.used.get() <= self.limits.plan_bytes {
            return Ok(());
        }
        let cause = format!("the plan is over the limit of {} bytes", self.limits.plan_bytes);
        Err(place
            .error(cause)
            .hint("aliases, includes and variables count each time they are used (limits.plan_bytes)"))
    }

    fn nest(&self, depth: usize, place: &Place) -> Read<()> {
        if depth > self.limits.plan_nesting { Err(self.too_deep(place)) } else { Ok(()) }
    }

    fn too_deep(&self, place: &Place) -> PlanError {
        let cause = format!("the plan is nested deeper than the limit of {}", self.limits.plan_nesting);
        place.error(cause).hint("the setting is limits.plan_nesting")
    }
}

pub(super) fn file(name: &str, bytes: &[u8], room: &Room) -> Read<Node> {
    decode(name, bytes, room).and_then(|decoded| text(Origin::File(name.to_owned()), &decoded, room))
}

/// A flow's documents, of which there is at least one. As in Maestro, the last of two equal keys wins.
pub(super) fn documents(name: &str, bytes: &[u8], room: &Room) -> Read<Vec<Node>> {
    all_documents(Origin::File(name.to_owned()), &decode(name, bytes, room)?, room, true)
}

pub(super) fn is_flow(bytes: &[u8], limits: Limits) -> bool {
    let text = saved::text(bytes).ok().filter(|_| bytes.len() / 2 <= limits.plan_bytes);
    text.is_some_and(|text| super::maestro::is_flow(&text.replace("\r\n", "\n").replace('\r', "\n")))
}

fn decode(name: &str, bytes: &[u8], room: &Room) -> Read<String> {
    let origin = || Origin::File(name.to_owned());
    // UTF-16 takes up to twice the bytes of the text that it holds.
    if bytes.len() / 2 > room.limits.plan_bytes {
        room.take(bytes.len(), &Place::top(origin(), String::new()))?;
    }
    match saved::text(bytes) {
        Ok(decoded) => Ok(decoded),
        Err(NotText { line, column, before, cause }) => {
            let document = Rc::new(Document { origin: origin(), text: before });
            let place = Place { document, position: Some((line, column)), parent: None };
            Err(place.error(format!("the file {cause}")).hint("save it as UTF-8"))
        }
    }
}

pub(super) fn text(origin: Origin, text: &str, room: &Room) -> Read<Node> {
    let mut documents = all_documents(origin, text, room, false)?;
    match documents.get(1) {
        Some(second) => Err(second.error("a second document starts here").hint("a file holds one plan")),
        None => Ok(documents.swap_remove(0)),
    }
}

fn all_documents(origin: Origin, text: &str, room: &Room, is_flow: bool) -> Read<Vec<Node>> {
    let top = Place::top(origin, text.replace("\r\n", "\n").replace('\r', "\n"));
    let text = &top.document.text;
    room.take(text.len(), &top)?;
    let named_json = top.file().is_some_and(|name| name.to_ascii_lowercase().ends_with(".json"));
    let yaml = match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Ok(_) => &json_as_yaml(text),
        Err(error) if named_json => return Err(json_error(&top, &error)),
        Err(_) => text,
    };
    let has_hash = |line: &str| line.split_once(": #").is_some_and(|(_, rest)| rest.starts_with(char::is_alphanumeric));
    let hash_lines = text.lines().zip(1..).filter(|(line, _)| has_hash(line)).map(|(_, number)| number).collect();
    let document = top.document.clone();
    Yaml {
        events: Parser::new_from_str(yaml),
        document,
        room,
        anchors: HashMap::new(),
        hash_lines,
        is_flow,
        weight: 0,
        deepest: 0,
    }
    .documents(&top)
}

pub(super) fn value(origin: Origin, value: &Value, room: &Room) -> Read<Node> {
    convert(value, Place::top(origin, String::new()), 0, room)
}

fn convert(value: &Value, place: Rc<Place>, depth: usize, room: &Room) -> Read<Node> {
    let inner = |way: PathPart, value| {
        room.nest(depth + 1, &place)?;
        room.take(if let PathPart::Key(key) = &way { key.len() + 1 } else { 1 }, &place)?;
        let inside = Place { document: place.document.clone(), position: None, parent: Some((place.clone(), way)) };
        convert(value, Rc::new(inside), depth + 1, room)
    };
    let data = match value {
        Value::Null => Data::Null,
        Value::Bool(_) | Value::Number(_) => Data::Scalar(value.to_string().into(), false),
        Value::String(text) => room.take(text.len(), &place).map(|()| Data::Scalar(text.as_str().into(), true))?,
        Value::Array(items) => Data::List(
            items.iter().enumerate().map(|(index, item)| inner(PathPart::Index(index), item)).collect::<Read<_>>()?,
        ),
        Value::Object(map) => {
            let pairs = map.iter().map(|(key, item)| Ok(inner(PathPart::Key(key.as_str().into()), item)?.under(key)));
            Data::Map(pairs.collect::<Read<_>>()?)
        }
    };
    Ok(Node { place, data })
}

/// JSON is YAML, but for its tabs and for characters that it writes as two surrogates.
fn json_as_yaml(json: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\\\").expect("a valid regex")
    });
    let joined =
        ESCAPE.replace_all(json, |found: &Captures<'_>| match serde_json::from_str(&format!("\"{}\"", &found[0])) {
            Ok(c @ '\u{10000}'..) => format!("\\U{:08x}", u32::from(c)),
            _ => found[0].to_owned(),
        });
    joined.replace('\t', " ")
}

fn json_error(top: &Place, error: &serde_json::Error) -> PlanError {
    let line = top.document.text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let column = line.char_indices().take_while(|(at, _)| *at < error.column()).count().max(1);
    let place = Place { document: top.document.clone(), position: Some((error.line(), column)), parent: None };
    let message = error.to_string();
    place.error(format!("this is not JSON: {}", message.split(" at line ").next().unwrap_or_default()))
}

struct Yaml<'a> {
    events: Parser<'a, StrInput<'a>>,
    document: Rc<Document>,
    room: &'a Room,
    anchors: HashMap<usize, Anchor>,
    /// The lines like `target: #email`, where what was meant as a value would pass for none.
    hash_lines: HashSet<usize>,
    is_flow: bool,
    /// About the bytes that everything read so far would take with its aliases written out.
    weight: usize,
    /// The greatest depth reached inside the value being read.
    deepest: usize,
}

struct Anchor {
    node: Node,
    weight: usize,
    height: usize,
}

impl<'a> Yaml<'a> {
    /// Those that are not empty, or else one that is.
    fn documents(mut self, top: &Rc<Place>) -> Read<Vec<Node>> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
                (Event::StreamEnd, _) if documents.is_empty() => {
                    return Ok(vec![Node { place: top.clone(), data: Data::Null }]);
                }
                (Event::StreamEnd, _) => return Ok(documents),
                event => documents.extend(Some(self.node(event, None, 0)?).filter(|node| !node.is_null())),
            }
        }
    }

    fn next(&mut self) -> Read<(Event<'a>, Marker)> {
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, span.start)),
            Some(Err(error)) => Err(self.syntax_error(&error)),
            None => Ok((Event::StreamEnd, Marker::default())),
        }
    }

    fn place(&self, marker: Marker, parent: Option<(Rc<Place>, PathPart)>) -> Rc<Place> {
        Rc::new(Place { document: self.document.clone(), position: Some((marker.line(), marker.col() + 1)), parent })
    }

    fn node(
        &mut self,
        (event, marker): (Event<'a>, Marker),
        parent: Option<(Rc<Place>, PathPart)>,
        depth: usize,
    ) -> Read<Node> {
        let place = self.place(marker, parent);
        self.room.nest(depth, &place)?;
        let (weight_before, deepest_before) = (self.weight, std::mem::replace(&mut self.deepest, depth));
        self.weight += 1;
        let (data, anchor, tag) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.weight += text.len();
                let quoted = style != ScalarStyle::Plain || tag.is_some();
                let null = !quoted && matches!(&*text, "" | "~" | "null");
                (if null { Data::Null } else { Data::Scalar((*text).into(), quoted) }, anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => (self.list(&place, depth)?, anchor, tag),
            Event::MappingStart(anchor, tag) => (self.map(&place, depth)?, anchor, tag),
            Event::Alias(id) => {
                let anchor =
                    self.anchors.get(&id).ok_or_else(|| place.error("an alias stands inside its own anchor"))?;
                self.room.take(anchor.weight, &place)?;
                self.room.nest(depth + anchor.height, &place)?;
                self.weight += anchor.weight;
                self.deepest = depth + anchor.height;
                (anchor.node.data.clone(), 0, None)
            }
            _ => return Err(place.error("this is not YAML: a value is missing")),
        };
        if tag.is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(place
                .error("YAML tags mean nothing in a plan")
                .hint("put text that starts with `!` in quotes"));
        }
        let node = Node { place, data };
        if anchor != 0 {
            let (weight, height) = (self.weight - weight_before, self.deepest - depth);
            self.anchors.insert(anchor, Anchor { node: node.clone(), weight, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    fn list(&mut self, place: &Rc<Place>, depth: usize) -> Read<Data> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Data::List(items.into())),
                event => {
                    items.push(self.node(event, Some((place.clone(), PathPart::Index(items.len()))), depth + 1)?)
                }
            }
        }
    }

    fn map(&mut self, place: &Rc<Place>, depth: usize) -> Read<Data> {
        let (mut pairs, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let key = match self.next()? {
                (Event::MappingEnd, _) => break,
                event => self.node(event, place.parent.clone(), depth + 1)?,
            };
            let Data::Scalar(name, _) = key.data.clone() else { return Err(key.not("a key")) };
            let is_repeated = !seen.insert(name.clone());
            if is_repeated && !self.is_flow {
                return Err(key.error(format!("`{}` is given twice", short(&name))));
            }
            let event = self.next()?;
            let is_empty = matches!(&event.0, Event::Scalar(text, ScalarStyle::Plain, ..) if text.is_empty());
            if is_empty && !self.is_flow && key.place.position.is_some_and(|(line, _)| self.hash_lines.contains(&line))
            {
                let error = key.error(format!("`{}` has no value, since `#` starts a comment", short(&name)));
                return Err(error.hint("put the text in quotes; an element's id is written {id: name}"));
            }
            let value = self.node(event, Some((place.clone(), PathPart::Key(name.clone()))), depth + 1)?;
            if &*name != "<<" {
                if let Some(earlier) =
                    is_repeated.then(|| pairs.iter().rposition(|pair: &Pair| pair.key == name)).flatten()
                {
                    pairs.remove(earlier);
                }
                pairs.push(Pair { key: name, place: key.place, value });
                continue;
            }
            for map in value.items() {
                merged.extend_from_slice(map.pairs().ok_or_else(|| map.not("a map to merge"))?);
            }
        }
        pairs.extend(merged.into_iter().filter(|pair| seen.insert(pair.key.clone())));
        Ok(Data::Map(pairs.into()))
    }

    fn syntax_error(&self, error: &ScanError) -> PlanError {
        let place = self.place(*error.marker(), None);
        // The parser looks ahead through brackets, so its own bound on them can come before ours.
        if error.info().contains("recursion limit") {
            return self.room.too_deep(&place);
        }
        let line = self.document.text.lines().nth(error.marker().line().saturating_sub(1)).unwrap_or_default();
        let hint = if line.trim_start_matches(' ').starts_with('\t') {
            "indent YAML with spaces, not tabs"
        } else if line.contains("${") {
            "inside { } or [ ], put text that holds ${name} in quotes"
        } else if error.info().contains("escape") {
            "put text that holds a backslash in single quotes"
        } else if self.document.text.contains(":\u{a0}") {
            // That key becomes text which runs on, so the parser stops only on a later line.
            "a colon in this file is followed by a no-break space; retype it as a plain one"
        } else {
            saved::lookalike_hint(line)
                .unwrap_or("check the indentation, and put text in quotes if it holds `: ` or starts with a symbol")
        };
        place.error(format!("this is not YAML: {}", error.info())).hint(hint)
    }
}
