//! Feeds stored evidence to the judge, and checks a stored verdict against it. The store and bundles share this.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use tapproof_model::{
    event::Event,
    ids::Digest,
    screen::Screen,
    task::{TaskRecord, TaskResult},
};

/// `blobs` gives a blob's content, if it is there and has its digest.
pub(crate) fn judge(
    record: &TaskRecord,
    events: &[Event],
    blobs: impl FnMut(&Digest) -> Option<Vec<u8>>,
    finished_at: Timestamp,
) -> TaskResult {
    tapproof_judge::judge(record, events, &mut screens(blobs), finished_at)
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
    let judged = events.get(..record.events_judged.unwrap_or(events.len())).ok_or("some of its events are gone")?;
    let mut fresh = judge(record, judged, blobs, stored.finished_at);
    if let Some(why) = difference(stored, &fresh) {
        return Err(why);
    }
    let added: Vec<_> = stored.limitations.iter().filter(|own| !fresh.limitations.contains(own)).cloned().collect();
    fresh.limitations.extend(added);
    fresh.metrics = stored.metrics;
    Ok(fresh)
}

pub(crate) fn parse_screen(json: &[u8]) -> Option<Screen> {
    let mut screen = serde_json::from_slice::<Screen>(json).ok()?.sanitized();
    screen.elements.shrink_to_fit();
    Some(screen)
}

/// Parses each screen once, while that takes a bounded amount of memory.
fn screens(mut blobs: impl FnMut(&Digest) -> Option<Vec<u8>>) -> impl FnMut(&Digest) -> Option<Arc<Screen>> {
    const KEPT_BYTES: usize = 32 << 20;
    let (mut parsed, mut bytes) = (HashMap::new(), 0);
    move |digest| {
        if bytes > KEPT_BYTES {
            (parsed, bytes) = (HashMap::new(), 0);
        }
        let parse = || parse_screen(&blobs(digest).inspect(|json| bytes += json.len())?).map(Arc::new);
        parsed.entry(digest.clone()).or_insert_with(parse).clone()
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
