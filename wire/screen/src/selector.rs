//! How a plan names an element.

mod find;
mod near;
mod pattern;
mod suggest;

use std::fmt;

use serde::{Deserialize, Serialize};
use tapproof_types::geometry::Point;

pub use self::{
    pattern::{ALL_PATTERNS_BYTES, MOST_PATTERNS, Pattern, regex_fault},
    suggest::{closest_to, suggest_in},
};
use crate::Role;

/// Every key that is set must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selector {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contains: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clickable: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub focused: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selected: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<Box<Selector>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub near: Option<Box<Selector>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub above: Option<Box<Selector>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub below: Option<Box<Selector>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_of: Option<Box<Selector>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub right_of: Option<Box<Selector>>,
    /// Among the matches, from 0. Alone, it is a place in the screen's whole list of elements.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nth: Option<usize>,
    /// From `observe`.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Target {
    /// From 0 to 1000 across the element that `within` names, else across the screen as it is now turned.
    Point {
        point: Point,
        #[serde(skip_serializing_if = "Option::is_none")]
        within: Option<Box<Selector>>,
    },
    Element(Box<Selector>),
}

impl Selector {
    pub fn text(text: &str) -> Self {
        Self { text: Some(text.to_owned()), ..Self::default() }
    }

    pub fn id(id: &str) -> Self {
        Self { id: Some(id.to_owned()), ..Self::default() }
    }

    /// It, or a selector inside it, goes by a `ref`.
    pub fn has_ref(&self) -> bool {
        self.reference.is_some() || self.anchors().any(Self::has_ref)
    }

    /// Texts of which every row that bears on this selector's matches has one. `None` if any row may bear on them.
    pub fn words(&self) -> Option<Vec<&str>> {
        if self.nth.is_some() || self.has_ref() {
            return None;
        }
        let anchors = self.anchors().map(Self::words).collect::<Option<Vec<_>>>()?.concat();
        let own = [&self.id, &self.text, &self.label, &self.contains].into_iter().flatten().next();
        // What is near an anchor is in the anchor's own row.
        let own = if self.near.is_some() { None } else { Some(own?.as_str()) };
        Some(anchors.into_iter().chain(own).collect())
    }

    fn anchors(&self) -> impl Iterator<Item = &Self> {
        let all = [&self.within, &self.near, &self.above, &self.below, &self.left_of, &self.right_of];
        all.into_iter().filter_map(Option::as_deref)
    }
}

impl Target {
    /// The element that it is, or is a point of.
    pub fn selector(&self) -> Option<&Selector> {
        match self {
            Self::Element(selector) => Some(selector),
            Self::Point { within, .. } => within.as_deref(),
        }
    }
}

impl From<Selector> for Target {
    fn from(selector: Selector) -> Self {
        Self::Element(Box::new(selector))
    }
}

// By hand, because an untagged enum would not name the key that it does not know.
impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct At {
            point: Point,
            within: Option<Box<Selector>>,
        }
        let map = serde_json::Value::Object(serde_json::Map::deserialize(deserializer)?);
        match map.get("point") {
            Some(_) => At::deserialize(map).map(|At { point, within }| Self::Point { point, within }),
            None => Selector::deserialize(map).map(Self::from),
        }
        .map_err(serde::de::Error::custom)
    }
}

/// As it would be written in a plan: `"Save"`, or `{role: checkbox, near: "Walk dog"}`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_flow(f, &serde_json::to_value(self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Point { point, within } => {
                write!(f, "point ({}, {})", point.x, point.y)?;
                within.iter().try_for_each(|within| write!(f, " of {within}"))
            }
            Self::Element(selector) => selector.fmt(f),
        }
    }
}

fn write_flow(f: &mut fmt::Formatter<'_>, value: &serde_json::Value) -> fmt::Result {
    let Some(map) = value.as_object() else { return write!(f, "{value}") };
    if let Some(text) = map.get("text").filter(|_| map.len() == 1) {
        return write!(f, "{text}");
    }
    f.write_str("{")?;
    for (place, (key, value)) in map.iter().enumerate() {
        write!(f, "{}{key}: ", if place == 0 { "" } else { ", " })?;
        match value.as_str() {
            Some(word) if key == "role" => f.write_str(word)?,
            _ => write_flow(f, value)?,
        }
    }
    f.write_str("}")
}
