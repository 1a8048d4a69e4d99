//! Feeds stored evidence to the judge, and checks a stored verdict against it. The store and bundles share this.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use tapproof_protocol::{
    event::{Event, Fact},
    task::{TaskRecord, TaskResult, Verdict, Verdicts},
};
use tapproof_screen::{
    Screen,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::{ids::Digest, status::Status};

/// `blobs` gives a blob's content, if it is there and has its digest.
pub(crate) fn judge(
    record: &TaskRecord,
    events: &[Event],
    blobs: impl FnMut(&Digest) -> Option<Vec<u8>>,
    finished_at: Timestamp,
) -> TaskResult {
    let blobs = RefCell::new(blobs);
    let blob = |digest: &Digest| blobs.borrow_mut()(digest);
    tapproof_judge::judge(record, events, &mut screens(blob), &blob, finished_at)
}

/// The result to show for a finished task, or how its evidence has been altered.
///
/// It is always today's judge's, in that judge's own words, whatever version the record names. If the task was given
/// another verdict, the result has both and is not verified.
pub(crate) fn confirm(
    record: &TaskRecord,
    events: &[Event],
    mut blobs: impl FnMut(&Digest) -> Option<Vec<u8>>,
) -> Result<TaskResult, String> {
    let stored = record.result.as_ref().ok_or("it has no result")?;
    if record.status != stored.status {
        return Err(format!("the task is {}, but its result is {}", record.status, stored.status));
    }
    if record.spec.digest() != record.plan_digest {
        return Err("its plan has changed since it ran".to_owned());
    }
    let judged = events.get(..record.events_judged.unwrap_or(events.len())).ok_or("some of its events are gone")?;
    let mut lost = None;
    let read = |digest: &Digest| {
        let content = blobs(digest);
        lost = lost.take().or(content.is_none().then(|| digest.clone()));
        content
    };
    let mut fresh = judge(record, judged, read, stored.finished_at);
    let current = verdict_of(&fresh);
    // An exported record has been through here before, and has the verdict that it was first given.
    let mut given = stored.verdicts.iter().map(|both| both.stored.clone()).chain([verdict_of(stored)]);
    let other = given.find(|given| (given.status, given.verified) != (current.status, current.verified));
    // A task that ended for want of a screen, or on events of another plan, was stored as just that.
    if let Some(why) = other.as_ref().and_then(|_| unfit_evidence(record, judged, lost)) {
        return Err(why);
    }
    let named: HashSet<&Digest> = judged.iter().filter_map(|event| Some(&event.fact.blob()?.digest)).collect();
    if let Some(gone) = stored.evidence.iter().find(|own| !named.contains(&own.sha256)) {
        return Err(format!("its result lists the {} {}, which its events do not", gone.kind, gone.sha256.short()));
    }
    let added: Vec<_> = stored.limitations.iter().filter(|own| !fresh.limitations.contains(own)).cloned().collect();
    fresh.limitations.extend(added);
    fresh.metrics = stored.metrics;
    Ok(match other {
        Some(stored) => with_both(fresh, Verdicts { stored, current }),
        None => fresh,
    })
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

/// What makes another verdict a matter of altered evidence, and not of another judge.
fn unfit_evidence(record: &TaskRecord, events: &[Event], lost: Option<Digest>) -> Option<String> {
    let is_of_another_plan = |event: &Event| {
        matches!(&event.fact, Fact::SegmentStarted { plan_digest, span, .. }
            if !record.is_plan_of(plan_digest, span))
    };
    if events.iter().any(is_of_another_plan) {
        return Some("its events are of another plan".to_owned());
    }
    lost.map(|screen| format!("screen {} is missing or damaged", screen.short()))
}

fn verdict_of(result: &TaskResult) -> Verdict {
    let &TaskResult { status, verified, judge_version, .. } = result;
    Verdict { status, verified, summary: result.summary.clone(), judge_version }
}

fn with_both(mut result: TaskResult, both: Verdicts) -> TaskResult {
    let word = |verdict: &Verdict| match (verdict.status, verdict.verified) {
        (Status::Completed, true) => "verified".to_owned(),
        (Status::Completed, false) => "not verified".to_owned(),
        (status, true) => format!("{status} and verified"),
        (status, false) => status.to_string(),
    };
    let message = format!(
        "the stored verdict ({}, by judge version {}) is not the one that the evidence gets today ({}, by version {})",
        word(&both.stored),
        both.stored.judge_version,
        word(&both.current),
        both.current.judge_version
    );
    let doubt = Doubt::new(DoubtKind::VerdictDiffers, message);
    result.summary = match result.verified {
        true => format!("completed, but not verified: {doubt}"),
        false => format!("{}; also, {}", result.summary, doubt.message),
    };
    result.doubts.push(doubt);
    TaskResult { verified: false, verdicts: Some(Box::new(both)), ..result }
}
