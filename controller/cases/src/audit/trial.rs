//! One change that should turn a plan red.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};
use tapproof_plan::{
    Action, Intercept, Plan, Step, StepPath, password,
    traffic::{Address, Exchange, UrlPattern},
};
use tapproof_types::device::Platform;

use super::seen::Seen;
use crate::case::literal;

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Trial {
    InputLeftOut {
        /// Its position in the plan's outline.
        index: usize,
        path: StepPath,
        step: String,
        /// `plan.yaml:12`
        place: Option<Box<str>>,
    },
    WriteRefused {
        method: String,
        url: String,
    },
}

impl Trial {
    pub(super) fn without(index: usize, path: StepPath, step: &Step, place: Option<Box<str>>) -> Self {
        Self::InputLeftOut { index, path, step: password::hidden(step, false).to_string(), place }
    }

    /// One for each different write, apart from those that the plan ignores.
    pub(super) fn refusals(plan: &Plan, writes: &[Exchange]) -> impl Iterator<Item = Self> {
        let ignored = Vec::from_iter(plan.ignore_requests.iter().filter_map(|own| own.parse::<UrlPattern>().ok()));
        let counted = writes.iter().filter(|write| !ignored.iter().any(|pattern| write.fits(pattern, None)));
        let named = BTreeSet::from_iter(counted.filter_map(|write| Some((pattern_of(write)?, write.method.clone()))));
        named.into_iter().map(|(url, method)| Self::WriteRefused { method, url })
    }

    /// The same for a plan in whose outline the input may have `moved`.
    pub(super) fn moved_to(&self, moved: Option<usize>) -> Self {
        let mut trial = self.clone();
        if let (Self::InputLeftOut { index, .. }, Some(moved)) = (&mut trial, moved) {
            *index = moved;
        }
        trial
    }

    /// Changes the plan, and gives a step that must lead it.
    pub(super) fn make(&self, plan: &mut Plan) -> Option<Action> {
        match self {
            Self::InputLeftOut { index, .. } => {
                // The other steps keep their numbers.
                change_step(plan, *index, |step| *step = Action::Wait { duration_ms: 0 }.into());
                None
            }
            Self::WriteRefused { method, url } => {
                let (url, method) = (literal(url), Some(method.clone()));
                Some(Action::Intercept(Intercept { url, method, status: Some(REFUSAL), ..Intercept::default() }))
            }
        }
    }

    /// Why a run that stayed green shows no weakness.
    pub(super) fn why_void(&self, run: &Seen) -> Option<&'static str> {
        let Self::WriteRefused { method, url } = self else { return None };
        let pattern: UrlPattern = url.parse().ok()?;
        let is_refused =
            |own: &Exchange| own.not_forwarded && own.status == Some(REFUSAL) && own.fits(&pattern, Some(method));
        let is_it = |url: &String| Address::parse(url).is_some_and(|address| pattern.matches(&address));
        if !run.result.exchanges.iter().any(is_refused) {
            Some("the app did not send it this time")
        } else if run.result.platform == Some(Platform::Web) && !run.failed_writes.iter().any(is_it) {
            Some("the page sends it in the background, and not for an input")
        } else {
            None
        }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InputLeftOut { path, step, .. } => write!(f, "without {} ({step})", path.name()),
            Self::WriteRefused { method, url } => write!(f, "with {method} {url} refused"),
        }
    }
}

pub(super) fn change_step(plan: &mut Plan, index: usize, change: impl FnOnce(&mut Step)) {
    let (mut at, mut change) = (0, Some(change));
    plan.change_each_step(&mut |step| {
        change.take_if(|_| at == index).into_iter().for_each(|change| change(step));
        at += 1;
    });
}

/// A request's URL without its query, and with `*` for each part of its path that another run may spell otherwise.
pub(super) fn pattern_of(exchange: &Exchange) -> Option<String> {
    let address = Address::parse(&exchange.url)?;
    let is_id = |part: &str| {
        let digits = part.bytes().filter(u8::is_ascii_digit).count();
        (digits > 0 && (digits == part.len() || part.len() >= 8)) || part.contains(['*', '⟦'])
    };
    let parts = Vec::from_iter(address.path.split('/').map(|part| if is_id(part) { "*" } else { part }));
    Some(address.origin() + &parts.join("/"))
}

const REFUSAL: u16 = 500;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_that_differ_only_in_their_ids_are_one_trial() {
        let write =
            |url: &str| Exchange { method: "PUT".into(), url: format!("https://a.test{url}"), ..Exchange::default() };
        let writes = ["/v2/notes/17?draft=1", "/v2/notes/3f2a9c1e-77aa", "/log"].map(write);
        let plan = Plan { ignore_requests: vec!["/log".into()], ..Plan::default() };
        let trials = Vec::from_iter(Trial::refusals(&plan, &writes).map(|trial| trial.to_string()));
        assert_eq!(trials, ["with PUT https://a.test/v2/notes/* refused"]);
    }
}
