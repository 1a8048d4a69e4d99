//! What `[?...]` makes of one member of a list or object.

use std::{
    borrow::Cow,
    cell::{Cell, RefCell},
    collections::HashMap,
    ops::ControlFlow::Continue,
    rc::Rc,
};

use regex::Regex;

use super::{Query, Scope, TooDeep};
use crate::traffic::json::{Json, Kind};

#[derive(Clone, Debug)]
pub(super) enum Test {
    Any(Vec<Test>),
    All(Vec<Test>),
    Not(Box<Test>),
    Equal(Operand, Operand),
    Less(Operand, Operand),
    /// `match` if it is `whole`, else `search`.
    Matches {
        text: Operand,
        pattern: Operand,
        whole: bool,
    },
}

#[derive(Clone, Debug)]
pub(super) enum Operand {
    /// A value as JSON, or empty for no value at all.
    Literal(String),
    /// What is to be known of the places of a query, which starts at `$` or else at `@`.
    Places { from_root: bool, query: Query, wanted: Wanted },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wanted {
    /// The value of a query that names one place, or of the last if a key is repeated.
    Value,
    /// `value()`: it has no value unless there is exactly one.
    OnlyValue,
    Length,
    Count,
}

/// As much of a value as comparing it takes.
#[derive(Clone, PartialEq)]
enum Term {
    Nothing,
    Number(f64),
    Text(Rc<str>),
    Other { fingerprint: u64 },
}

/// What one search has worked out, so that it is not done again for each member.
pub(super) struct Memo<'t> {
    root: Json<'t>,
    /// The cached values of the operands that are the same for every member, by their address.
    terms: RefCell<HashMap<*const Operand, Term>>,
    /// The latest pattern of each operand that gives one.
    patterns: RefCell<HashMap<*const Operand, Pattern>>,
    is_too_deep: Cell<bool>,
}

struct Pattern {
    source: Rc<str>,
    compiled: Option<Regex>,
}

impl Test {
    pub(super) fn holds<'t>(&self, member: Json<'t>, memo: &Memo<'t>) -> bool {
        let term = |operand| memo.term(operand, member);
        match self {
            Self::Any(tests) => tests.iter().any(|test| test.holds(member, memo)),
            Self::All(tests) => tests.iter().all(|test| test.holds(member, memo)),
            Self::Not(test) => !test.holds(member, memo),
            Self::Equal(left, right) => term(left) == term(right),
            Self::Less(left, right) => match (term(left), term(right)) {
                (Term::Number(left), Term::Number(right)) => left < right,
                (Term::Text(left), Term::Text(right)) => left < right,
                _ => false,
            },
            Self::Matches { text, pattern, whole } => {
                let (Term::Text(text), Term::Text(source)) = (term(text), term(pattern)) else { return false };
                let compile = || {
                    let (start, end) = if *whole { (r"\A", r"\z") } else { ("", "") };
                    Pattern {
                        compiled: Regex::new(&format!("(?R){start}(?:{source}){end}")).ok(),
                        source: source.clone(),
                    }
                };
                let mut patterns = memo.patterns.borrow_mut();
                let known = patterns.entry(pattern).or_insert_with(compile);
                if known.source != source {
                    *known = compile();
                }
                known.compiled.as_ref().is_some_and(|regex| regex.is_match(&text))
            }
        }
    }
}

impl<'t> Memo<'t> {
    pub(super) fn new(root: Json<'t>) -> Self {
        Self { root, terms: RefCell::default(), patterns: RefCell::default(), is_too_deep: Cell::new(false) }
    }

    pub(super) fn note_too_deep(&self) {
        self.is_too_deep.set(true);
    }

    pub(super) fn outcome(&self) -> Result<(), TooDeep> {
        if self.is_too_deep.get() { Err(TooDeep) } else { Ok(()) }
    }

    fn term(&self, operand: &Operand, member: Json<'t>) -> Term {
        if let Some(known) = self.terms.borrow().get(&std::ptr::from_ref(operand)) {
            return known.clone();
        }
        let term = match operand {
            Operand::Places { from_root: false, query, wanted } => return self.ask(query, member, *wanted),
            Operand::Places { from_root: true, query, wanted } => self.ask(query, self.root, *wanted),
            Operand::Literal(text) => Json::parse(text).map_or(Term::Nothing, Term::of),
        };
        self.terms.borrow_mut().insert(operand, term.clone());
        term
    }

    fn ask(&self, query: &Query, start: Json<'t>, wanted: Wanted) -> Term {
        let (mut count, mut last) = (0_usize, None);
        query.search_from(start, Scope::All, self, &mut |place| {
            (count, last) = (count + 1, Some(place.value));
            Continue(())
        });
        match (wanted, last) {
            (Wanted::Count, _) => Term::Number(count as f64),
            (_, None) => Term::Nothing,
            (Wanted::OnlyValue, _) if count > 1 => Term::Nothing,
            (Wanted::Value | Wanted::OnlyValue, Some(value)) => Term::of(value),
            (Wanted::Length, Some(value)) => length(value).filter(|_| count == 1).map_or(Term::Nothing, Term::Number),
        }
    }
}

impl Term {
    fn of(value: Json<'_>) -> Self {
        match value.kind() {
            Kind::Number => Self::Number(value.text().parse().unwrap_or_default()),
            Kind::String => Self::Text(value.string().unwrap_or(Cow::Borrowed("")).into()),
            Kind::Object | Kind::Array | Kind::Word => Self::Other { fingerprint: value.fingerprint() },
        }
    }
}

/// What `length()` gives.
pub(super) fn length(value: Json<'_>) -> Option<f64> {
    match value.kind() {
        Kind::String => Some(value.string()?.chars().count() as f64),
        Kind::Object | Kind::Array => Some(value.count() as f64),
        Kind::Number | Kind::Word => None,
    }
}
