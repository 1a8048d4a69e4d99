//! WebDriverAgent's two ways of writing a tree.

use std::{collections::HashMap, fmt::Display};

use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};
use serde_json::Value;
use tapproof_driver::gaps::DEEPEST;
use tapproof_types::{
    error::{Code, Error},
    geometry::Rect,
};

use super::{Node, Placeholder};

pub(crate) fn from_file(bytes: &[u8]) -> Result<Vec<Node>, Error> {
    let text = tapproof_types::saved::lossy_text(bytes);
    if !text.trim_start().starts_with('{') {
        return from_xml(&text);
    }
    let json: Value = serde_json::from_str(&text).map_err(unreadable)?;
    match json.get("value").filter(|_| json.get("type").is_none()).unwrap_or(&json) {
        Value::String(xml) => from_xml(xml),
        root => from_json(root),
    }
}

pub(crate) fn from_json(root: &Value) -> Result<Vec<Node>, Error> {
    let (mut nodes, mut waiting) = (Vec::new(), vec![(root, None)]);
    while let Some((json, parent)) = waiting.pop() {
        let text = |key: &str| match &json[key] {
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            Value::Bool(flag) => Some(u8::from(*flag).to_string()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        let kind = text("type").filter(|_| json["rect"].is_object());
        let kind = kind.ok_or_else(|| unreadable("an element has no `type` or `rect`"))?;
        let [x, y, width, height] = SIDES.map(|side| json["rect"][side].as_f64().unwrap_or_default().round() as i32);
        let children = json["children"].as_array().into_iter().flatten();
        waiting.extend(children.rev().map(|child| (child, Some(nodes.len()))));
        nodes.push(Node {
            parent,
            identifier: text("rawIdentifier").or_else(|| text("name").filter(|_| text("name") != text("label"))),
            ..node(&kind, Rect::new(x, y, width, height), text, ["isEnabled", "isVisible", "isFocused"])
        });
    }
    Ok(nodes)
}

fn from_xml(xml: &str) -> Result<Vec<Node>, Error> {
    let mut reader = Reader::from_str(xml);
    // For each open tag, the node that what is inside it belongs to.
    let (mut nodes, mut open) = (Vec::new(), Vec::<Option<usize>>::new());
    loop {
        let parent = open.last().copied().flatten();
        match reader.read_event().map_err(unreadable)? {
            Event::Start(_) if open.len() >= DEEPEST => {
                return Err(unreadable(format_args!("it is over {DEEPEST} levels deep")));
            }
            Event::Start(tag) => {
                let node = xml_node(&tag, parent)?;
                open.push(node.as_ref().map(|_| nodes.len()).or(parent));
                nodes.extend(node);
            }
            Event::Empty(tag) => nodes.extend(xml_node(&tag, parent)?),
            Event::End(_) => drop(open.pop()),
            Event::Eof if !open.is_empty() => return Err(unreadable("it is cut off")),
            Event::Eof if nodes.is_empty() => return Err(unreadable("it has no XCUIElementType element")),
            Event::Eof => break,
            _ => {}
        }
    }
    // A version that writes either of these writes every placeholder.
    if nodes.iter().all(|node| node.placeholder == Placeholder::None && node.traits.is_empty()) {
        nodes.iter_mut().for_each(|node| node.placeholder = Placeholder::Unknown);
    }
    Ok(nodes)
}

/// `None` for a wrapper, such as Appium's `AppiumAUT`.
fn xml_node(tag: &BytesStart<'_>, parent: Option<usize>) -> Result<Option<Node>, Error> {
    let name = String::from_utf8_lossy(tag.name().into_inner());
    if !name.starts_with(PREFIX) {
        return Ok(None);
    }
    let mut attributes = HashMap::new();
    for attribute in tag.attributes() {
        let attribute = attribute.map_err(unreadable)?;
        let value = quick_xml::escape::unescape(&String::from_utf8_lossy(&attribute.value)).map(String::from);
        attributes.insert(attribute.key.into_inner(), value.map_err(unreadable)?);
    }
    let text = |key: &str| attributes.get(key.as_bytes()).filter(|text| !text.is_empty()).cloned();
    let number = |side| text(side).and_then(|text| text.parse::<f64>().ok()).unwrap_or_default().round() as i32;
    let [x, y, width, height] = SIDES.map(number);
    Ok(Some(Node {
        parent,
        // `name` is the identifier, or for want of one the label.
        identifier: text("name").filter(|_| text("name") != text("label")),
        ..node(&name, Rect::new(x, y, width, height), text, ["enabled", "visible", "focused"])
    }))
}

fn node(kind: &str, frame: Rect, text: impl Fn(&str) -> Option<String>, flags: [&str; 3]) -> Node {
    let [enabled, visible, focused] = flags.map(|key| text(key).map(|flag| flag == "1" || flag == "true"));
    Node {
        kind: kind.trim_start_matches(PREFIX).to_owned(),
        label: text("label"),
        value: text("value"),
        placeholder: text("placeholderValue").map_or(Placeholder::None, Placeholder::Is),
        traits: text("traits").unwrap_or_default(),
        frame,
        enabled: enabled.unwrap_or(true),
        visible: visible.unwrap_or(true),
        focused: focused.unwrap_or(false),
        ..Node::default()
    }
}

fn unreadable(why: impl Display) -> Error {
    Error::new(Code::InvalidRequest, format!("this is not a WebDriverAgent tree: {why}"))
}

const PREFIX: &str = "XCUIElementType";
const SIDES: [&str; 4] = ["x", "y", "width", "height"];
