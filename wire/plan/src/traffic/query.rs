//! A JSONPath query, run in one pass over a document's text. It meets each place once, in the order of the text, where
//! RFC 9535 has repeats and an order of its own.

mod filter;
mod parse;

use std::ops::ControlFlow::{self, Break, Continue};

use self::filter::{Memo, Test};
use super::json::{Json, Kind, Member};

#[derive(Clone, Debug, Default)]
pub struct Query {
    segments: Vec<Segment>,
}

#[derive(Clone, Debug)]
struct Segment {
    /// `..`: it selects at any depth.
    descends: bool,
    selectors: Vec<Selector>,
}

#[derive(Clone, Debug)]
enum Selector {
    Name(String),
    All,
    Index(i64),
    Slice { start: Option<i64>, end: Option<i64>, step: i64 },
    Filter(Test),
}

/// Which places a search meets.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    All,
    /// Leaves out any match that lies inside another.
    Outermost,
    /// Those, and the ones that would be there if the keys at the query's end were.
    OutermostOrMissing,
}

pub struct Place<'a, 't> {
    /// The way to `value` from where the search began.
    pub trail: &'a [Member<'t>],
    pub value: Json<'t>,
    /// If there are any, `value` is an object, and the place would be under these keys, the first of which it lacks.
    pub missing: &'a [&'a str],
}

/// The query leads deeper into the document than [`Json::DEEPEST`].
#[derive(Debug, PartialEq)]
pub struct TooDeep;

type Visit<'v, 't> = dyn FnMut(Place<'_, 't>) -> ControlFlow<()> + 'v;

struct Search<'s, 't> {
    segments: &'s [Segment],
    scope: Scope,
    /// The keys that the query ends with, if the scope has a use for them.
    ending: Vec<&'s str>,
    memo: &'s Memo<'t>,
    trail: Vec<Member<'t>>,
    visit: &'s mut Visit<'s, 't>,
}

/// Bit `n` says that the way to a value fits the query's first `n` segments.
type Progress = u128;

impl Query {
    /// Visits its places until a visit breaks off. A missing place comes after the members of its object.
    pub fn search<'t>(
        &self,
        document: Json<'t>,
        scope: Scope,
        mut visit: impl FnMut(Place<'_, 't>) -> ControlFlow<()>,
    ) -> Result<(), TooDeep> {
        let memo = Memo::new(document);
        self.search_from(document, scope, &memo, &mut visit);
        memo.outcome()
    }

    /// Its first segment at any depth, and the rest of it, if that segment is one key.
    pub(super) fn split_at_first_key(&self) -> Option<(Self, Self)> {
        let (first, rest) = self.segments.split_first().filter(|(first, _)| first.key().is_some())?;
        Some((Self { segments: vec![Segment { descends: true, ..first.clone() }] }, Self { segments: rest.to_vec() }))
    }

    pub(super) fn followed_by(&self, rest: &Self) -> Self {
        Self { segments: [&self.segments[..], &rest.segments].concat() }
    }

    fn search_from<'t>(&self, start: Json<'t>, scope: Scope, memo: &Memo<'t>, visit: &mut Visit<'_, 't>) {
        let keys = self.segments.iter().rev().map_while(Segment::key);
        let mut ending: Vec<&str> = keys.filter(|_| scope == Scope::OutermostOrMissing).collect();
        ending.reverse();
        let _ = Search { segments: &self.segments, scope, ending, memo, trail: Vec::new(), visit }.enter(start, 1);
    }
}

impl<'t> Search<'_, 't> {
    /// Gives the value's length.
    fn enter(&mut self, value: Json<'t>, mut progress: Progress) -> ControlFlow<(), usize> {
        let whole: Progress = 1 << self.segments.len();
        if progress & whole != 0 {
            (self.visit)(Place { trail: &self.trail, value, missing: &[] })?;
            progress = if self.scope == Scope::All { progress & !whole } else { 0 };
        }
        if progress == 0 || !matches!(value.kind(), Kind::Object | Kind::Array) {
            return Continue(value.length());
        }
        if self.trail.len() == Json::DEEPEST {
            self.memo.note_too_deep();
            return Break(());
        }
        let (mut count, mut met) = (None, 0);
        let length = value.try_members(|member| {
            let (name, mut below) = (member.name(), 0);
            for at in bits(progress) {
                let segment = &self.segments[at];
                let mut count = || *count.get_or_insert_with(|| value.count() as i64);
                if segment.selectors.iter().any(|own| own.selects(&member, name.as_deref(), &mut count, self.memo)) {
                    below |= 2 << at;
                    met |= 1 << at;
                }
                below |= Progress::from(segment.descends) << at;
            }
            self.trail.push(member);
            let length = self.enter(member.value, below);
            self.trail.pop();
            length
        })?;
        if !self.ending.is_empty() && value.kind() == Kind::Object {
            self.visit_missing(value, progress & !met)?;
        }
        Continue(length)
    }

    fn visit_missing(&mut self, object: Json<'t>, unmet: Progress) -> ControlFlow<()> {
        let ending_starts = self.segments.len() - self.ending.len();
        let rests: Vec<&[&str]> =
            bits(unmet).filter_map(|at| self.ending.get(at.checked_sub(ending_starts)?..)).collect();
        for (index, missing) in rests.iter().enumerate() {
            // A key is made once, for the shortest way that begins with it.
            if rests[index + 1..].iter().all(|shorter| shorter[0] != missing[0]) {
                (self.visit)(Place { trail: &self.trail, value: object, missing })?;
            }
        }
        Continue(())
    }
}

impl Segment {
    /// The one key that it selects, if that is all it does.
    fn key(&self) -> Option<&str> {
        match &self.selectors[..] {
            [Selector::Name(name)] if !self.descends => Some(name),
            _ => None,
        }
    }
}

impl Selector {
    /// `count` gives the number of items, which takes a pass over the list.
    fn selects<'t>(
        &self,
        member: &Member<'t>,
        name: Option<&str>,
        count: &mut impl FnMut() -> i64,
        memo: &Memo<'t>,
    ) -> bool {
        let index = member.index as i64;
        let from_start = |at: i64, count: &mut dyn FnMut() -> i64| if at < 0 { at + count() } else { at };
        match *self {
            Self::Name(ref own) => name == Some(own),
            Self::All => true,
            Self::Filter(ref test) => test.holds(member.value, memo),
            Self::Index(_) | Self::Slice { .. } if name.is_some() => false,
            Self::Index(at) => from_start(at, count) == index,
            Self::Slice { step: 0, .. } => false,
            Self::Slice { start, end, step } => {
                let (start, end) = (start.map(|at| from_start(at, count)), end.map(|at| from_start(at, count)));
                if step > 0 {
                    let first = start.unwrap_or(0).max(0);
                    return index >= first && end.is_none_or(|end| index < end) && (index - first) % step == 0;
                }
                let first = start.unwrap_or(i64::MAX).min(count() - 1);
                index <= first && end.is_none_or(|end| index > end) && (first - index) % step == 0
            }
        }
    }
}

fn bits(mut progress: Progress) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (progress != 0).then(|| progress.trailing_zeros() as usize)?;
        progress &= progress - 1;
        Some(lowest)
    })
}
