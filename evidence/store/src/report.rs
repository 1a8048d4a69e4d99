//! Finished tasks, for people and for CI. Each format takes a suite, of which one task is the smallest, and all of
//! them read the verdict, its reason and its place from a [`Line`], so they cannot disagree.
//!
//! Give them records from [`Store::checked`](crate::Store::checked).

mod album;
mod attempts;
mod cause;
mod html;
mod junit;
mod line;
mod markdown;
pub mod view;

use tapproof_plan::StepPath;
use tapproof_protocol::task::{AssertionResult, StepResult, TaskRecord};
use tapproof_screen::doubt::Doubt;

pub use self::{
    attempts::EarlierInputs,
    cause::{Blame, Cause, shared_causes},
    html::{MEDIA, VIEWER_CSS, VIEWER_JS, content_policy, html, html_without_tasks, merged_html},
    junit::junit,
    line::{Entry, Line, Outcome, tally},
    markdown::{markdown, text as markdown_text},
};

/// `40 ms`, `2.5 s`, `3 min 20 s`
pub fn duration(ms: u64) -> String {
    match ms {
        ..1_000 => format!("{ms} ms"),
        1_000..60_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => format!("{} min {} s", ms / 60_000, ms % 60_000 / 1000),
    }
}

/// The verdict's reason, or what an unfinished task is doing.
fn summary(record: &TaskRecord) -> &str {
    let own = record.result.as_ref().map(|result| result.summary.as_str());
    own.or(record.waiting_for.as_deref()).unwrap_or(record.status.as_str())
}

fn steps(record: &TaskRecord) -> &[StepResult] {
    record.result.as_ref().map_or(&[], |result| &result.steps)
}

/// The number of the step run with this index, as in `3` or `2.1`.
fn step_number(record: &TaskRecord, index: usize) -> String {
    StepPath::or_index(steps(record).get(index).and_then(|step| step.path.as_ref()), index).to_string()
}

/// `executed`, or for a failure that a `retry` followed, `failed, and retried`.
pub fn step_standing(step: &StepResult) -> String {
    format!("{}{}", step.status, if step.retried { ", and retried" } else { "" })
}

fn assertions(record: &TaskRecord) -> &[AssertionResult] {
    record.result.as_ref().map_or(&[], |result| &result.assertions)
}

fn doubts(record: &TaskRecord) -> &[Doubt] {
    record.result.as_ref().map_or(&[], |result| &result.doubts)
}

/// Those that the summary does not already give, hint and all.
fn untold_doubts(record: &TaskRecord) -> impl Iterator<Item = &Doubt> {
    doubts(record).iter().filter(|doubt| !summary(record).contains(&doubt.to_string()))
}

fn limitations(record: &TaskRecord) -> &[String] {
    record.result.as_ref().map_or(&[], |result| &result.limitations)
}

fn hint(record: &TaskRecord) -> Option<&str> {
    record.result.as_ref()?.error.as_ref()?.hint.as_deref()
}

/// The error's own words, where the summary does not already have them.
fn detail(record: &TaskRecord) -> Option<&str> {
    let message = record.result.as_ref()?.error.as_ref()?.message.as_str();
    (!summary(record).contains(message)).then_some(message)
}

/// How a criterion came out, in the words of every view.
pub fn standing(assertion: &AssertionResult) -> &'static str {
    match (assertion.checked, assertion.passed) {
        (false, _) => "not checked",
        (true, true) => "met",
        (true, false) => "not met",
    }
}

fn duration_ms(record: &TaskRecord) -> u64 {
    record.result.as_ref().map_or(0, |result| result.metrics.duration_ms)
}

/// `NODE/ID` of each device that it had.
fn devices(record: &TaskRecord) -> String {
    let names = record.placements.iter().map(|placement| format!("{}/{}", placement.node, placement.device.id));
    names.collect::<Vec<_>>().join(", ")
}

/// From the first task's start to the last one's end, since tasks run side by side.
pub fn wall_ms<'l>(lines: impl Iterator<Item = &'l Line> + Clone) -> u64 {
    let spans = lines.filter_map(|line| line.span);
    let (start, end) = (spans.clone().map(|(start, _)| start).min(), spans.map(|(_, end)| end).max());
    start.zip(end).map_or(0, |(start, end)| end.duration_since(start).as_millis().max(0) as u64)
}
