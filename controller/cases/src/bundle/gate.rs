//! The integrity gate: whether what is on disk bears out the run's records. Any issue bars an overall pass.

use tapproof_protocol::routing::ChangeState;

use crate::ledger::{Folder, Issue, Ledger, Outcome, Record, UNREVIEWED};

pub(super) fn inspect(ledger: &Ledger, folder: &Folder) -> Vec<Issue> {
    let lacks_body =
        |own: &Record| own.hits().filter_map(|hit| hit.body.as_ref()).any(|body| folder.body(&body.digest).is_none());
    let lacks_picture = |own: &Record| match own.screenshot() {
        Some(picture) => folder.picture(picture).is_none(),
        None => own.is_reviewable(),
    };
    // Each platform may have a host of its own, and a name of its own for a field.
    let disagrees = |own: &Record| {
        let mut others = ledger.records.iter().filter(|other| other.case == own.case && other.gate.change_applied);
        own.gate.change_applied
            && others.any(|other| other.request.method != own.request.method || other.request.path != own.request.path)
    };
    let checks: [(&str, &str, Fault<'_>); 7] = [
        ("page_anchor_unverified", "the page was not proved", &|own| !own.gate.page_anchor),
        ("response_change_unproven", "the change was not proved", &|own| !own.gate.change_applied),
        ("proxy_hit_missing", "no changed response is on record", &|own| {
            own.gate.change_applied && own.hits().count() == 0
        }),
        ("modified_response_missing", "a changed response's body is missing or damaged", &lacks_body),
        ("screenshot_missing", "the screenshot is missing or damaged", &lacks_picture),
        ("lanes_disagree", "the lanes settled on different requests", &disagrees),
        (UNREVIEWED, "a review is pending", &|own| matches!(own.status, Outcome::PendingReview | Outcome::NeedsCheck)),
    ];
    let mut issues = Vec::new();
    let mut raise = |code: &str, message: String| issues.push(Issue { code: code.to_owned(), message });
    if ledger.records.iter().all(|record| record.evidence.is_none()) {
        raise("runs_empty", "no case ran on any lane".to_owned());
    }
    for (code, what, is_at_fault) in checks {
        let ids: Vec<&str> = ledger.records.iter().filter(|own| is_at_fault(own)).map(|own| own.id.as_str()).collect();
        if !ids.is_empty() {
            raise(code, format!("{what} for {}", ids.join(", ")));
        }
    }
    match &ledger.left_changed {
        None => {
            raise("proxy_lifecycle_missing", "a node did not say how it left its devices' proxy settings".to_owned())
        }
        Some(devices) => {
            for own in devices.iter().filter(|own| own.state == ChangeState::Stranded) {
                raise("proxy_lifecycle_unverified", format!("{} was not put back: {}", own.device, own.reason));
            }
        }
    }
    issues
}

type Fault<'a> = &'a dyn Fn(&Record) -> bool;
