//! What a lane's tasks mean for a case: which request it is about, and how its record stands. No I/O.

use std::collections::BTreeSet;

use tapproof_judge::unapplied;
use tapproof_plan::{
    Action,
    traffic::{Address, Exchange, UrlPattern},
};
use tapproof_protocol::task::{StepStatus, TaskResult};
use tapproof_types::{error::Code, status::Status};

use crate::{
    case::Request,
    ledger::{Gate, Outcome},
};

/// Why a case cannot be run on a lane: a code, and words.
pub(super) type Unsettled = (&'static str, String);

/// The request with its gaps filled from the lane's own unmodified traffic, if exactly one request there fits.
pub(super) fn settle(request: &Request, traffic: &[Exchange]) -> Result<Request, Unsettled> {
    let pattern: UrlPattern = request.pattern().parse().map_err(|why| ("rule_api_required", why))?;
    let is_meant = |exchange: &&Exchange| {
        // A browser's preflight is not the app's request, and only JSON could be meant by a case that names no path.
        let is_preflight = request.method.is_none() && exchange.method == "OPTIONS";
        exchange.fits(&pattern, request.method.as_deref())
            && !is_preflight
            && (request.path.is_some() || exchange.body.is_some())
    };
    let mut fitting: Vec<&Exchange> = traffic.iter().filter(is_meant).collect();
    // What the trigger sent goes before what was sent on the way to the page.
    if fitting.iter().any(|exchange| exchange.step.is_some()) {
        fitting.retain(|exchange| exchange.step.is_some());
    }
    let settled = |exchange: &&Exchange| {
        let address = Address::parse(&exchange.url)?;
        let host = address.origin().split_once("://")?.1.to_owned();
        let seen = Request { method: Some(exchange.method.clone()), host: Some(host), path: Some(address.path.into()) };
        Some(request.or(&seen))
    };
    let candidates: Vec<Request> = fitting.iter().filter_map(settled).collect();
    let names: BTreeSet<String> = candidates.iter().map(Request::to_string).collect();
    match (candidates.into_iter().next(), names.len()) {
        (Some(only), 1) => Ok(only),
        (Some(_), count) => {
            let names = names.into_iter().take(5).collect::<Vec<_>>().join(", ");
            Err((
                "pending_capture_ambiguous",
                format!("{count} requests fit {request}: {names}; say which in the case"),
            ))
        }
        (None, _) => Err(match traffic.iter().rev().find_map(|exchange| exchange.fault.as_ref()) {
            Some(fault) => (fault.kind.as_str(), format!("no request fits {request}, and {}", fault.message)),
            None => ("request_not_seen", format!("the app sent no request that fits {request}, with nothing changed")),
        }),
    }
}

/// How a case's task came out. `anchor_at` is the anchor's step, and the `intercept` is the next.
pub(super) fn weigh(result: &TaskResult, anchor_at: usize, has_criteria: bool) -> (Outcome, Gate, String) {
    let at = anchor_at + 1;
    let unproved = match result.steps.get(at).map(|step| &step.action.action) {
        Some(Action::Intercept(intercept)) => unapplied(at, intercept, &result.exchanges),
        _ => Some("it was not in the plan".to_owned()),
    };
    let page_anchor = has_run(result, anchor_at);
    let gate = |failure: Option<&str>| Gate {
        page_anchor,
        request_count: result.exchanges.iter().filter(|exchange| exchange.step == Some(at)).count(),
        change_applied: unproved.is_none(),
        failure: failure.map(str::to_owned),
    };
    let (code, summary) = (result.error.as_ref().map(|error| error.code), result.summary.clone());
    let invalid = |failure: &str, reason: String| (Outcome::InvalidExecution, gate(Some(failure)), reason);
    let has_ended = matches!(result.status, Status::Completed | Status::Failed);
    match (code, &unproved) {
        (Some(Code::AppCrashed), _) => (Outcome::Failed, gate(Some(Code::AppCrashed.as_str())), summary),
        (Some(code), _) if !has_ended => invalid(code.as_str(), summary),
        _ if !page_anchor => invalid("page_anchor_unverified", format!("the page was not reached: {summary}")),
        (_, Some(_)) if result.steps.iter().any(|step| step.status == StepStatus::Failed) => {
            invalid("trigger_failed", summary)
        }
        (_, Some(why)) => invalid("response_change_unproven", format!("the change was not applied: {why}")),
        (None, None) if has_criteria && result.verified => (Outcome::Verified, gate(None), summary),
        (None, None) if has_criteria => invalid("not_verified", summary),
        (None, None) => {
            (Outcome::PendingReview, gate(None), "the app got the changed response, and did not crash".into())
        }
        // The change may rightly have taken away what a later step looks for.
        (Some(Code::ElementNotFound | Code::ElementAmbiguous | Code::ElementNotReady), None) if !has_criteria => {
            (Outcome::PendingReview, gate(None), format!("the app got the changed response, and then {summary}"))
        }
        (Some(code), None) => (Outcome::Failed, gate(Some(code.as_str())), summary),
    }
}

pub(super) fn has_run(result: &TaskResult, step: usize) -> bool {
    result.steps.get(step).is_some_and(|step| step.status == StepStatus::Executed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(request: &str, traffic: &[&str]) -> String {
        let exchange = |line: &&str| {
            let (method, url) = line.split_once(' ').unwrap();
            Exchange { method: method.to_owned(), url: url.to_owned(), ..Exchange::default() }
        };
        let traffic: Vec<Exchange> = traffic.iter().map(exchange).collect();
        settle(&Request::parse(request).unwrap(), &traffic)
            .map_or_else(|(code, _)| code.to_owned(), |own| own.to_string())
    }

    #[test]
    fn a_gap_is_settled_only_by_a_unique_request_and_get_is_never_guessed() {
        let post = "POST https://a.test/cart?id=1";
        assert_eq!(
            settled("/cart", &[post, post, "OPTIONS https://a.test/cart", "GET https://a.test/x"]),
            "POST a.test/cart"
        );
        assert_eq!(settled("/cart", &[post, "GET https://a.test/cart"]), "pending_capture_ambiguous");
        assert_eq!(settled("POST /cart", &[post, "POST https://b.test:8/cart"]), "pending_capture_ambiguous");
        assert_eq!(settled("b.test/cart", &[post, "PUT https://b.test/cart"]), "PUT b.test/cart");
        assert_eq!(
            settled("/item/*", &["GET http://a.test:81/item/1", "GET http://a.test:81/item/2"]),
            "GET a.test:81/item/*"
        );
        assert_eq!(settled("/cart", &[]), "request_not_seen");
        assert_eq!(settled("GET a.test/cart", &[post]), "request_not_seen");
    }
}
