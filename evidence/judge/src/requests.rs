//! The requests that may explain a task's outcome: those that failed, and those that had no answer when it was decided.
//! They change no verdict.

use tapproof_plan::{Plan, traffic::Exchange};
use tapproof_protocol::event::Fact;
use tapproof_screen::{FailedRequest, Request, WorkKind};

use crate::{Entry, Screens, noise::Noise};

/// `deciding` is the evidence id of the screen on which the task failed. Without one, the last screen counts.
pub(crate) fn troubled(
    plan: &Plan,
    entries: &[Entry<'_>],
    exchanges: &[Exchange],
    deciding: Option<&str>,
    screens: &mut Screens<'_>,
) -> (Vec<FailedRequest>, Vec<String>) {
    let noise = Noise::of(plan, None);
    let is_planned = |url: &str| exchanges.iter().any(|made| made.is_changed() && made.url.starts_with(url));
    let counts = |Request { url, .. }: &Request| !noise.has_url(url) && !is_planned(url);
    let (mut failed, mut last) = (Vec::new(), None);
    for entry in entries {
        let Fact::Observed { screen: blob, .. } = &*entry.fact else { continue };
        let Some(screen) = screens(&blob.digest) else { continue };
        for request in screen.failed_writes.iter().chain(&screen.failed_reads) {
            if failed.len() < MOST_LISTED && counts(&request.request) && !failed.contains(request) {
                failed.push(request.clone());
            }
        }
        if deciding.is_none_or(|id| id == blob.digest.short()) {
            last = Some(screen);
        }
    }
    let going = last.iter().flat_map(|screen| &screen.pending).filter(|work| work.kind == WorkKind::Request);
    let unanswered = going.filter(|work| work.request.as_ref().is_none_or(counts)).take(MOST_LISTED);
    (failed, unanswered.map(|work| work.name.clone()).collect())
}

const MOST_LISTED: usize = 10;
