//! A web page as Maestro sees it: one node for each element in view, whatever its styles say. Flows find their targets in
//! it. A verdict rests on the screen's own elements, to which each node points.

use serde::{Deserialize, Serialize};
use tapproof_types::{defaults::is_default, geometry::Rect};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dom {
    /// Parents before children.
    pub nodes: Vec<DomNode>,
    /// The CSS selectors that were tried on the nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub css: Vec<String>,
    /// The page is idle and has no timer of any length, so nothing but an input can change it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_asleep: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DomNode {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<usize>,
    /// Its own text nodes, or what a field shows.
    #[serde(skip_serializing_if = "is_default")]
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub bounds: Rect,
    /// The places in [`Dom::css`] of the selectors that it matches.
    #[serde(skip_serializing_if = "is_default")]
    pub css: Vec<usize>,
    /// It is an option of the drop-down that has the focus.
    #[serde(skip_serializing_if = "is_default")]
    pub is_option: bool,
    /// The places of the screen's elements that draw it.
    #[serde(skip_serializing_if = "is_default")]
    pub elements: Vec<usize>,
}
