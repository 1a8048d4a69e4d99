//! What kind of value each key of the language takes, for a caller that must tell JSON written as text from text.

use super::{
    tree::same_word,
    vocabulary::{AT_POINT, BUDGETS, CHANGE, CRITERIA, Field, Kind, PLAN, POINT, SELECTOR, STEPS, Term, VIEWPORT},
};

/// Where a key has several meanings, the first of these that one of them has is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// Text, or a value whose type is the user's own choice.
    Text,
    /// A list or map of the user's own texts, or one such text.
    Texts,
    /// A list or map in the language, or a text that is short for one.
    Short,
    /// Only a list or a map.
    Nested,
    /// A number, true or false.
    Scalar,
}

impl Shape {
    pub fn of_key(key: &str) -> Option<Self> {
        let terms = || STEPS.iter().chain(CRITERIA);
        let named = terms().filter(|term| same_word(key, term.name));
        let of_terms = named.map(|term| match term.main().map(|main| main.kind) {
            Some(Kind::Assignments) => Self::Texts,
            Some(_) => Self::Short,
            None => Self::Nested,
        });
        let records = [PLAN, BUDGETS, SELECTOR, CHANGE, POINT, AT_POINT, VIEWPORT].into_iter().flatten();
        let is_called = |field: &&Field| same_word(key, field.name) || field.aliases.iter().any(|a| same_word(key, a));
        let fields = terms().flat_map(Term::fields).chain(records).filter(is_called);
        of_terms.chain(fields.map(|field| Self::of_kind(field.kind))).min()
    }

    fn of_kind(kind: Kind) -> Self {
        match kind {
            Kind::Flag | Kind::Count | Kind::Whole(..) | Kind::Number(..) | Kind::Millis(_) => Self::Scalar,
            Kind::Word(_)
            | Kind::Literal
            | Kind::Name
            | Kind::Text
            | Kind::AnyText
            | Kind::Typed
            | Kind::Regex
            | Kind::Url
            | Kind::UrlPattern
            | Kind::PagePattern
            | Kind::Digest
            | Kind::FieldPath
            | Kind::Json
            | Kind::Expression
            | Kind::Code
            | Kind::Locale
            | Kind::Chord => Self::Text,
            Kind::Labels
            | Kind::Env
            | Kind::Permissions
            | Kind::Extras
            | Kind::Payload
            | Kind::Vars
            | Kind::Assignments
            | Kind::Items
            | Kind::Rows => Self::Texts,
            Kind::List(item) if Self::of_kind(*item) == Self::Text => Self::Texts,
            Kind::List(item) => Self::of_kind(*item),
            Kind::App
            | Kind::Build
            | Kind::Files
            | Kind::Viewport
            | Kind::Condition
            | Kind::Selector
            | Kind::Target => Self::Short,
            Kind::Change | Kind::Record(_) | Kind::Criteria | Kind::Steps | Kind::Devices => Self::Nested,
        }
    }
}
