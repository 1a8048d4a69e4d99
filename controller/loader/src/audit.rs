//! What proves nothing on its face, in plans and flows. No device is asked.

mod course;

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use serde::Serialize;
use tapproof_plan::{
    Action, Check, Plan, Step,
    flow::{FlowAction, LOOKUP_MS},
    password,
    script::lexer,
};
use tapproof_types::{device::Platform, words};

pub use self::course::inputs_to_prove;
use self::course::{Course, Stop};
use crate::{maestro::NO_SUCH_KEY, search::Loaded, tree::Node, walk::Reader};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub file: String,
    pub line: usize,
    pub kind: Kind,
    pub message: String,
    pub fix: String,
}

words! {
    Kind {
        NothingChecked = "nothing_checked",
        UncheckedAction = "unchecked_action",
        OptionalCheck = "optional_check",
        RepeatedCheck = "repeated_check",
        ConstantCondition = "constant_condition",
        IgnoredKey = "ignored_key",
        NoEffect = "no_effect",
        AlwaysAbsent = "always_absent",
    }
}

/// Findings so far. Its clones share them.
#[derive(Clone, Debug, Default)]
pub struct Remarks(Arc<Mutex<BTreeSet<Finding>>>);

impl Remarks {
    pub(crate) fn add(&self, place: &str, kind: Kind, message: &str, fix: &str) {
        let (file, line) =
            place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?))).unwrap_or((place, 1));
        // A file that is included has no `./`, whatever the folder was called.
        self.0.lock().insert(Finding {
            file: file.trim_start_matches("./").to_owned(),
            line,
            kind,
            message: message.to_owned(),
            fix: fix.to_owned(),
        });
    }

    /// All that was found in reading these plans with these remarks, and all that their steps show, by file and line.
    /// Where a plan differs by platform, a finding must hold on each that comes to its line.
    pub fn findings(self, plans: &[Loaded]) -> Vec<Finding> {
        let mut all = std::mem::take(&mut *self.0.lock());
        for loaded in plans {
            let file = loaded.source.as_deref().unwrap_or_default();
            let read = |plan| (places(plan), std::mem::take(&mut *inspect(plan, file).0.lock()));
            let readings = Vec::from_iter(loaded.meant().map(read));
            let holds = |own: &&Finding| {
                let place = format!("{}:{}", own.file, own.line);
                let is_it = |other: &Finding| (&other.file, other.line, other.kind) == (&own.file, own.line, own.kind);
                let comes_there =
                    |places: &BTreeSet<&str>| own.kind == Kind::NothingChecked || places.contains(&*place);
                readings.iter().all(|(places, found)| !comes_there(places) || found.iter().any(is_it))
            };
            all.extend(readings.iter().flat_map(|(_, found)| found).filter(holds).cloned());
        }
        let mut all = Vec::from_iter(all);
        all.dedup_by(|a, b| (&a.file, a.line, a.kind) == (&b.file, b.line, b.kind));
        all
    }
}

impl Reader<'_> {
    /// Gives this node's place to those of the steps that have none.
    pub(crate) fn note_place(&self, steps: &mut [Step], node: &Node) {
        for step in steps.iter_mut().filter(|step| self.options.remarks.is_some() && step.place.is_none()) {
            step.place = Some(node.place.file_and_line().into());
        }
    }
}

fn places(plan: &Plan) -> BTreeSet<&str> {
    Course::of(plan).stops.iter().filter_map(|stop| Some(stop.place?.trim_start_matches("./"))).collect()
}

fn inspect(plan: &Plan, file: &str) -> Remarks {
    let (course, found, is_flow) = (Course::of(plan), Remarks::default(), plan.flow.is_some());
    let at = |stop: &Stop<'_>, kind, message: &str, fix: &str| {
        let step = password::hidden(&stop.step.head(), false).to_string();
        found.add(stop.place.unwrap_or(file), kind, &format!("`{step}` {message}"), fix);
    };
    let check = if is_flow { "an assertVisible" } else { "a criterion" };
    let optional = course.stops.iter().enumerate().filter(|(_, stop)| stop.is_check() && stop.step.optional);
    let optional = Vec::from_iter(optional.filter(|&(index, _)| !is_a_wait(&course, index)).map(|(_, stop)| stop));
    for stop in &optional {
        at(stop, Kind::OptionalCheck, "is optional, so it cannot fail", "set `optional: false`");
    }
    // A flow that opens no app is a part of others, which may check what it does.
    let is_whole = !is_flow || course.opens_app();
    if !course.has_check() {
        if optional.is_empty() && is_whole {
            let fix = format!("end it with {check} for what its last action brings about");
            found.add(file, Kind::NothingChecked, "nothing in it is checked", &fix);
        }
    } else if let Some((index, stop)) = course.unchecked_action().filter(|_| is_whole)
        && !course.stops[index..].iter().any(|later| later.is_check() && later.step.optional)
    {
        at(stop, Kind::UncheckedAction, "has no check after it", &format!("add {check} for what it brings about"));
    }
    if let Some(stop) = course.repeated_check().filter(|_| !plan.allow_unchanged) {
        let message = "is followed only by checks that were also made just before it";
        at(stop, Kind::RepeatedCheck, message, "check something that it changes");
    }
    // Where other steps lack a variable too, the flow fails without it, and so must be given it.
    let is_undefined = |stop: &Stop<'_>| {
        stop.step.action.to_string().contains("undefined") && !stop.step.to_string().contains("undefined")
    };
    let is_absence = |stop: &Stop<'_>| stop.step.action.criteria().iter().any(|own| own.check.traits().is_absence);
    let lacks_variables = course
        .stops
        .iter()
        .any(|stop| is_undefined(stop) && !is_absence(stop) && stop.step.action.name() != "launch_app");
    for stop in &course.stops {
        match &stop.step.action {
            Action::Flow(FlowAction::Nothing { why }) if why == NO_SUCH_KEY => {
                at(stop, Kind::NoEffect, "does nothing on iOS", "tap the app's own button");
            }
            Action::Assert { expression } if !is_flow && lexer::references(expression).is_empty() => {
                at(stop, Kind::ConstantCondition, "uses no value", "compare a captured value with what it should be");
            }
            _ => {}
        }
        let criteria = if stop.is_check() { stop.step.action.criteria() } else { &[] };
        let absences = criteria.iter().filter_map(|own| Check::query(&own.check)).filter(|(_, is_visible)| !is_visible);
        for (query, _) in absences {
            if plan.platform == Some(Platform::Web) && !query.states.is_empty() {
                let message = "always holds, since Maestro sees no state of a web page's elements";
                at(stop, Kind::AlwaysAbsent, message, "drop the state, or use a `css` selector such as `:checked`");
            } else if is_undefined(stop) && !lacks_variables {
                let fix = "define the variable under `env`; if it is given at each run, give it here with --var";
                at(stop, Kind::AlwaysAbsent, "has a variable with no value, so it looks for `undefined`", fix);
            }
        }
    }
    found
}

/// Whether an optional check is there to hold up what follows.
fn is_a_wait(course: &Course<'_>, index: usize) -> bool {
    let (step, later) = (course.stops[index].step, &course.stops[index + 1..]);
    let Action::Expect { criteria } = &step.action else { return false };
    let is_aimed_at = |next: &Stop<'_>| {
        let query = next.step.action.of_flow().and_then(FlowAction::query);
        criteria.iter().any(|own| own.check.query().is_some_and(|(own, _)| Some(own) == query))
    };
    let is_an_assertion = step.command.is_some() && step.timeout_ms == Some(LOOKUP_MS);
    let decides_nothing = course.is_checked_after(index) || course.unchecked_action().is_none_or(|(at, _)| at > index);
    later.first().is_some_and(is_aimed_at) || (!is_an_assertion && course.has_check() && decides_nothing)
}
