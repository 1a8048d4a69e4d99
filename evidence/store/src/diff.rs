//! Where one run left another, and what had changed on screen by then: identifiers renamed or lost, and text.

use std::{collections::HashSet, fmt};

use serde::{Deserialize, Serialize};
use tapproof_protocol::task::TaskResult;
use tapproof_screen::{
    Element, Screen, Visibility,
    text::{nearest, printable, quote},
};
use tapproof_types::ids::TaskId;

use crate::{
    Store, StoreError,
    report::{Outcome, standing},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    /// The run that passed, if only one did; otherwise the first one given.
    pub baseline: Run,
    pub other: Run,
    pub same_plan: bool,
    /// `None` if every step and criterion came out alike.
    pub parted: Option<Divergence>,
    /// How the screens differed, up to and including that point. Each change is told once, where it first shows.
    pub screens: Vec<ScreenDiff>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub task_id: TaskId,
    pub outcome: Outcome,
    pub goal: String,
}

/// The first step or criterion that came out differently, and what each run had there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Divergence {
    pub place: String,
    pub baseline: String,
    pub other: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScreenDiff {
    pub place: String,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Change {
    App { from: String, to: String },
    IdRenamed { from: String, to: String, element: String },
    IdLost { id: String, element: String },
    IdAdded { id: String, element: String },
    TextLost { text: String },
    TextAdded { text: String },
}

/// A step or a success criterion of one run.
struct Moment<'a> {
    place: String,
    what: String,
    came_out: &'static str,
    message: &'a str,
    observation: Option<&'a str>,
}

/// Changes shown per screen in text; the JSON has them all.
const SHOWN: usize = 20;

pub fn diff(store: &Store, first: &TaskId, second: &TaskId) -> Result<Diff, StoreError> {
    let mut records = [store.checked(first)?, store.checked(second)?];
    records.sort_by_key(|record| !Outcome::of(record).passed());
    let [ours, theirs] = records.each_ref().map(|record| record.result.as_ref().map(moments).unwrap_or_default());
    let screen = |side: usize, moment: &Moment<'_>| store.screen(records[side].result.as_ref()?, moment.observation?);
    let (mut parted, mut screens, mut told) = (None, Vec::new(), HashSet::new());
    for at in 0..ours.len().max(theirs.len()) {
        let (our, their) = (ours.get(at), theirs.get(at));
        let place = our.or(their).map(|moment| moment.place.clone()).unwrap_or_default();
        if let Some((before, after)) = our.and_then(|own| screen(0, own)).zip(their.and_then(|own| screen(1, own))) {
            let changes: Vec<_> = changes(&before, &after).into_iter().filter(|own| told.insert(own.clone())).collect();
            screens.extend((!changes.is_empty()).then(|| ScreenDiff { place: place.clone(), changes }));
        }
        if our.map(|own| (&own.what, own.came_out)) != their.map(|own| (&own.what, own.came_out)) {
            let [baseline, other] = [our, their].map(|own| own.map_or("nothing".to_owned(), Moment::to_string));
            parted = Some(Divergence { place, baseline, other });
            break;
        }
    }
    let same_plan = records[0].spec.version() == records[1].spec.version();
    let [baseline, other] =
        records.map(|record| Run { outcome: Outcome::of(&record), task_id: record.task_id, goal: record.spec.goal });
    Ok(Diff { baseline, other, same_plan, parted, screens })
}

fn moments(result: &TaskResult) -> Vec<Moment<'_>> {
    let steps = result.steps.iter().map(|step| Moment {
        place: step.name(),
        what: step.action.to_string(),
        came_out: step.status.as_str(),
        message: &step.message,
        observation: step.observation.as_deref(),
    });
    let criteria = (1..).zip(result.assertions.iter().filter(|own| own.step.is_none())).map(|(number, own)| Moment {
        place: format!("criterion {number}"),
        what: own.assertion.to_string(),
        came_out: standing(own),
        message: &own.message,
        observation: own.observation.as_deref(),
    });
    steps.chain(criteria).collect()
}

fn changes(before: &Screen, after: &Screen) -> Vec<Change> {
    let mut changes = Vec::new();
    let [from, to] = [before, after].map(|screen| screen.app.as_ref().map_or("nothing", |app| app.app_id.as_str()));
    if from != to {
        changes.push(Change::App { from: from.to_owned(), to: to.to_owned() });
    }

    let mut lost = only_in(before, after, |element| element.identifier.as_deref());
    let mut added = only_in(after, before, |element| element.identifier.as_deref());
    // The surest sign first, so that a weaker one cannot take an element's true successor.
    let signs: [fn(&Keyed<'_>, &Keyed<'_>) -> bool; 3] = [
        |(_, old), (_, new)| old.name() == new.name() && old.bounds == new.bounds,
        |(_, old), (_, new)| old.name().is_some() && old.name() == new.name(),
        |(from, old), (to, new)| old.bounds == new.bounds && nearest(own_part(from), [own_part(to)]).is_some(),
    ];
    for sign in signs {
        lost.retain(|old| {
            let Some(at) = added.iter().position(|new| old.1.role == new.1.role && sign(old, new)) else { return true };
            let (from, to) = (old.0.to_owned(), added.remove(at).0.to_owned());
            changes.push(Change::IdRenamed { from, to, element: describe(old.1) });
            false
        });
    }
    changes.extend(lost.iter().map(|&(id, own)| Change::IdLost { id: id.to_owned(), element: describe(own) }));
    changes.extend(added.iter().map(|&(id, own)| Change::IdAdded { id: id.to_owned(), element: describe(own) }));

    changes.extend(only_in(before, after, seen).iter().map(|&(text, _)| Change::TextLost { text: text.to_owned() }));
    changes.extend(only_in(after, before, seen).iter().map(|&(text, _)| Change::TextAdded { text: text.to_owned() }));
    changes
}

type Keyed<'a> = (&'a str, &'a Element);

/// The first element with each key that the other screen lacks.
fn only_in<'a>(screen: &'a Screen, other: &'a Screen, key: fn(&Element) -> Option<&str>) -> Vec<Keyed<'a>> {
    let mut known: HashSet<&str> = other.elements.iter().filter_map(key).collect();
    screen.elements.iter().filter_map(|own| Some((key(own)?, own))).filter(|(key, _)| known.insert(key)).collect()
}

fn seen(element: &Element) -> Option<&str> {
    element.name().filter(|_| element.visibility == Visibility::Visible)
}

/// Without Android's `package:id/`, which makes any two ids look alike.
fn own_part(id: &str) -> &str {
    id.rsplit_once(":id/").map_or(id, |(_, own)| own)
}

fn describe(element: &Element) -> String {
    element.name().map_or(element.role.to_string(), |name| format!("{} {}", element.role, quote(name)))
}

impl fmt::Display for Moment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.what, self.came_out)?;
        self.message.lines().take(1).try_for_each(|line| write!(f, ": {line}"))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::App { from, to } => write!(f, "app in front  {} -> {}", quote(from), quote(to)),
            Self::IdRenamed { from, to, element } => {
                write!(f, "id renamed  {} -> {} ({element})", quote(from), quote(to))
            }
            Self::IdLost { id, element } => write!(f, "id lost     {} ({element})", quote(id)),
            Self::IdAdded { id, element } => write!(f, "id added    {} ({element})", quote(id)),
            Self::TextLost { text } => write!(f, "text lost   {}", quote(text)),
            Self::TextAdded { text } => write!(f, "text added  {}", quote(text)),
        }
    }
}

/// For a terminal.
impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, run) in [("baseline", &self.baseline), ("other", &self.other)] {
            writeln!(f, "{name:8}  {}  {}: {}", run.task_id, run.outcome.label(), printable(&run.goal))?;
        }
        if !self.same_plan {
            writeln!(f, "The two ran different plans.")?;
        }
        match &self.parted {
            Some(Divergence { place, baseline, other }) => {
                writeln!(f, "\nThey part at {place}:")?;
                writeln!(f, "  baseline  {}\n  other     {}", printable(baseline), printable(other))?;
            }
            None => writeln!(f, "\nEvery step and criterion came out alike.")?,
        }
        for ScreenDiff { place, changes } in &self.screens {
            writeln!(f, "\nThe screen at {place}:")?;
            changes.iter().take(SHOWN).try_for_each(|change| writeln!(f, "  {change}"))?;
            if changes.len() > SHOWN {
                writeln!(f, "  and {} more", changes.len() - SHOWN)?;
            }
        }
        Ok(())
    }
}
