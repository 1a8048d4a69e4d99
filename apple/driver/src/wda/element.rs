//! An element as a search returns it. The session asks for its attributes with it, which saves a snapshot for each.

use serde_json::Value;
use tapproof_types::geometry::Rect;

use super::Wda;
use crate::tree::Node;

pub(super) struct Found {
    pub handle: String,
    pub node: Node,
}

impl Found {
    pub(super) fn read(json: &Value) -> Option<Self> {
        let text = |key: &str| json[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let node = Node {
            kind: text("type")?.trim_start_matches("XCUIElementType").to_owned(),
            identifier: text("attribute/name"),
            label: text("label"),
            value: text("attribute/value"),
            frame: rect(&json["rect"]),
            visible: json["displayed"] == true || json["displayed"] == 1,
            ..Node::default()
        };
        Some(Self { handle: text("ELEMENT").or_else(|| text("element-6066-11e4-a52e-4f735466cecf"))?, node })
    }
}

impl Wda {
    /// The element that has the keyboard.
    pub(super) async fn active_element(&mut self) -> Option<Found> {
        Found::read(&self.session.get("/element/active").await.ok()?)
    }
}

pub(super) fn rect(json: &Value) -> Rect {
    let length = |key: &str| json[key].as_f64().unwrap_or_default().round() as i32;
    Rect::new(length("x"), length("y"), length("width"), length("height"))
}

/// The session's `elementResponseAttributes`.
pub(super) const ATTRIBUTES: &str = "type,label,rect,displayed,attribute/name,attribute/value";
