//! Feeds stored evidence to the judge, and checks a stored verdict against it. The store and bundles share this.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use tapproof_model::{
    event::Event,
    ids::Digest,
    screen::Screen,
    task::{TaskRecord, TaskResult},
    verdict::{self, JUDGE_VERSION},
};

/// `blobs` gives a blob's content, if it is there and has its digest.
pub(crate) fn judge(
    record: &TaskRecord,
    events: &[Event],
    blobs: impl FnMut(&Digest) -> Option<Vec<u8>>,
    finished_at: Timestamp,
) -> TaskResult {
    verdict::judge(record, events, &mut screens(blobs), finished_at)
}

/// The result to show for a finished task, or how its record contradicts the evidence.
///
/// Only findings are compared, since wording may improve without a new judge version. The wording shown is the
/// judge's own, so editing it in the record changes nothing.
pub(crate) fn confirm(
    record: &TaskRecord,
    events: &[Event],
    blobs: impl FnMut(&Digest) -> Option<Vec<u8>>,
) -> Result<TaskResult, String> {
    let stored = record.result.as_ref().ok_or("it has no result")?;
    if record.status != stored.status {
        return Err(format!("the task is {}, but its result is {}", record.status, stored.status));
    }
    if record.spec.digest() != record.plan_digest {
        return Err("its plan has changed since it ran".to_owned());
    }
    if stored.judge_version != JUDGE_VERSION {
        let mut result = stored.clone();
        let version = stored.judge_version;
        result.limitations.push(format!("judged by version {version}, so version {JUDGE_VERSION} did not check it"));
        return Ok(result);
    }

    let mut screens = screens(blobs);
    let mut agreeing = |count: usize| {
        let fresh = verdict::judge(record, &events[..count], &mut screens, stored.finished_at);
        difference(stored, &fresh).map_or(Ok(fresh), Err)
    };
    // Evidence that came after the controller gave up on a node is kept, and changes no verdict.
    let may_be_late = if record.stopped.is_some() && !stored.verified { events.len() } else { 0 };
    let mut fresh = agreeing(events.len())
        .or_else(|why| (0..may_be_late).rev().find_map(|count| agreeing(count).ok()).ok_or(why))?;
    let added: Vec<_> = stored.limitations.iter().filter(|own| !fresh.limitations.contains(own)).cloned().collect();
    fresh.limitations.extend(added);
    fresh.metrics = stored.metrics;
    Ok(fresh)
}

pub(crate) fn parse_screen(json: &[u8]) -> Option<Screen> {
    serde_json::from_slice(json).ok().map(Screen::sanitized)
}

fn screens(mut blobs: impl FnMut(&Digest) -> Option<Vec<u8>>) -> impl FnMut(&Digest) -> Option<Arc<Screen>> {
    const KEPT: usize = 64;
    let mut parsed = HashMap::new();
    move |digest| {
        if parsed.len() >= KEPT {
            parsed.clear();
        }
        parsed.entry(digest.clone()).or_insert_with(|| parse_screen(&blobs(digest)?).map(Arc::new)).clone()
    }
}

fn difference(stored: &TaskResult, fresh: &TaskResult) -> Option<String> {
    let (stored, fresh) = (findings(stored), findings(fresh));
    let at = (0..stored.len().max(fresh.len())).find(|&at| stored.get(at) != fresh.get(at))?;
    let [stored, fresh] = [&stored, &fresh].map(|findings| findings.get(at).map_or("nothing more", String::as_str));
    Some(format!("the record says {stored}, where the evidence gives {fresh}"))
}

fn findings(result: &TaskResult) -> Vec<String> {
    let verdict = format!("{} and {}verified", result.status, if result.verified { "" } else { "not " });
    let steps = result.steps.iter().map(|step| format!("step {} {}", step.index.saturating_add(1), step.status));
    let criteria = (1..)
        .zip(&result.assertions)
        .map(|(number, assertion)| format!("criterion {number} {}", if assertion.passed { "met" } else { "not met" }));
    let evidence = result.evidence.iter().map(|evidence| format!("{} {}", evidence.kind, evidence.sha256));
    [verdict].into_iter().chain(steps).chain(criteria).chain(evidence).collect()
}
