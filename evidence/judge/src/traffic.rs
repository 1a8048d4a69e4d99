//! What the recorded exchanges prove: the criteria about traffic, and whether an `intercept` was ever applied.

use tapproof_plan::{
    Check, Intercept,
    traffic::{Address, Exchange, FieldChange, Reason, TUNNEL, UrlPattern, subset},
};

use crate::finding::{Finding, Holds};

/// Judges a criterion about traffic, over the requests that were sent before `until_ms`. `None` for any other
/// criterion.
pub(crate) fn examine(check: &Check, exchanges: &[Exchange], until_ms: u64) -> Option<Finding> {
    let (url, method) = check.requests()?;
    let Ok(pattern) = url.parse::<UrlPattern>() else {
        return Some(Finding::new(Holds::Undecided, "its URL cannot be read"));
    };
    let mut named = exchanges.iter().filter(|made| made.requested_ms < until_ms && made.fits(&pattern, method));
    let sent_it = |exchange: &Exchange| match check {
        Check::RequestSeen { request_body: Some(part), .. } => {
            exchange.request_body.as_ref().is_some_and(|body| subset::has(body, part))
        }
        _ => true,
    };
    let meets = |exchange: &&Exchange| match check {
        Check::RequestSeen { status, .. } => sent_it(exchange) && (status.is_none() || exchange.status == *status),
        _ => exchange.is_changed(),
    };
    let (holds, lead, exchange) =
        match (named.clone().find(meets), named.clone().rfind(|own| sent_it(own)).or(named.next_back())) {
            (Some(exchange), _) => (Holds::Yes, "saw", exchange),
            (None, Some(last)) if !sent_it(last) => (Holds::No, "the request's body differs:", last),
            (None, Some(last)) if matches!(check, Check::RequestSeen { .. }) => {
                (Holds::No, "the status differs:", last)
            }
            (None, Some(last)) => (Holds::No, "the response was not changed:", last),
            (None, None) => return Some(Finding::new(Holds::No, unseen(url, exchanges))),
        };
    Some(Finding { observed: Some(exchange.to_string()), ..Finding::new(holds, format!("{lead} {exchange}")) })
}

/// Why the `intercept` of this step does not count as applied, if it does not. Something must have changed, and
/// each of its changes must have altered a field, or else have found there the very value that it writes.
pub fn unapplied(step: usize, intercept: &Intercept, exchanges: &[Exchange]) -> Option<String> {
    let own = || exchanges.iter().filter(|exchange| exchange.step == Some(step) && exchange.method != TUNNEL);
    let Some(last) = own().next_back() else { return Some(unseen(&intercept.url, exchanges)) };
    let changed = || own().filter(|exchange| exchange.is_changed());
    if changed().next().is_none() {
        return Some(format!("it altered nothing in {last}"));
    }
    let is_done = |record: &FieldChange| {
        record.applied || (record.action.writes_value() && record.reason == Some(Reason::Unchanged))
    };
    let records = |index: usize| changed().flat_map(|made| &made.changes).filter(move |record| record.change == index);
    let (index, change) = intercept.changes.iter().enumerate().find(|(index, _)| !records(*index).any(is_done))?;
    Some(records(index).next_back().map_or_else(|| format!("{change} not applied in {last}"), FieldChange::to_string))
}

/// What went wrong on the way, each thing once.
pub(crate) fn faults(exchanges: &[Exchange]) -> Vec<String> {
    let mut faults: Vec<String> = exchanges.iter().filter_map(|made| Some(made.fault.as_ref()?.to_string())).collect();
    faults.sort();
    faults.dedup();
    faults.truncate(5);
    faults
}

fn unseen(url: &str, exchanges: &[Exchange]) -> String {
    let pattern = url.parse::<UrlPattern>().ok();
    let is_its_host = |exchange: &&Exchange| {
        let address = Address::parse(&exchange.url);
        address.zip(pattern.as_ref()).is_some_and(|(address, pattern)| pattern.decrypts(address.host, address.port))
    };
    let broken = exchanges.iter().filter(|exchange| exchange.method == TUNNEL).filter(is_its_host);
    match broken.filter_map(|exchange| exchange.fault.as_ref()).next_back() {
        Some(fault) => format!("no such request was seen ({fault})"),
        None => "no such request was seen".to_owned(),
    }
}
