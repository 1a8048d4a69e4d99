//! How a Maestro flow names an element. Its rules are Maestro's: a whole value must match a regex, the first of several
//! matches is taken, and nothing asks whether a person could see it.

mod pattern;
mod view;

use std::fmt;

use serde::{Deserialize, Serialize};
use tapproof_types::{defaults::is_default, words};

pub use self::view::{Node, View};

/// Every key that is set must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_regex: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id_regex: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub css: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub height: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub tolerance: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub traits: Vec<Trait>,
    #[serde(skip_serializing_if = "is_default")]
    pub states: Vec<(State, bool)>,
    #[serde(skip_serializing_if = "is_default")]
    pub relations: Vec<(Relation, Query)>,
    /// A number, which counts from the end if it is negative.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
}

words! {
    Trait {
        Text = "text",
        Square = "square",
        LongText = "long-text",
    }
}

words! {
    State {
        Enabled = "enabled",
        Selected = "selected",
        Checked = "checked",
        Focused = "focused",
    }
}

words! {
    Relation {
        Below = "below",
        Above = "above",
        LeftOf = "leftOf",
        RightOf = "rightOf",
        ContainsChild = "containsChild",
        ContainsDescendants = "containsDescendants",
        ChildOf = "childOf",
    }
}

impl Query {
    /// Its CSS selector and those of the queries inside it.
    pub fn all_css(&self) -> Vec<&str> {
        self.css.as_deref().into_iter().chain(self.relations.iter().flat_map(|(_, inner)| inner.all_css())).collect()
    }

    /// Whether a text such as a toast's, which has no place and no id, is a match.
    pub fn is_met_by(&self, text: &str) -> bool {
        let alone = Self { text_regex: self.text_regex.clone(), ..Self::default() };
        *self == alone && self.text_regex.as_deref().is_some_and(|own| pattern::Whole::new(own).fits_text(text))
    }
}

/// As Maestro describes it: `"Save", id: save, Index: 1`.
impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = |&(state, is_so): &(State, bool)| match (state, is_so) {
            (_, true) => state.to_string(),
            (State::Enabled, false) => "disabled".to_owned(),
            (_, false) => format!("not {state}"),
        };
        let relation = |(relation, inner): &(Relation, Self)| match relation {
            Relation::Below => format!("Below {inner}"),
            Relation::Above => format!("Above {inner}"),
            Relation::LeftOf => format!("Left of {inner}"),
            Relation::RightOf => format!("Right of {inner}"),
            Relation::ContainsChild => format!("Contains child: {inner}"),
            Relation::ContainsDescendants => format!("Contains descendants: [{inner}]"),
            Relation::ChildOf => format!("Child of: {inner}"),
        };
        let mut parts = Vec::from_iter(self.text_regex.as_ref().map(|text| format!("\"{text}\"")));
        parts.extend(self.id_regex.as_ref().map(|id| format!("id: {id}")));
        parts.extend(self.states.iter().map(state).chain(self.relations.iter().map(relation)));
        parts.extend(self.width.map(|width| format!("Width: {width}")));
        parts.extend(self.height.map(|height| format!("Height: {height}")));
        parts.extend((self.tolerance != 0).then(|| format!("Tolerance: {}", self.tolerance)));
        parts.extend(self.traits.iter().map(|own| format!("Has trait: {own}")));
        parts.extend(self.index.as_ref().map(|index| format!("Index: {index}")));
        parts.extend(self.css.as_ref().map(|css| format!("CSS: {css}")));
        f.write_str(&parts.join(", "))
    }
}
