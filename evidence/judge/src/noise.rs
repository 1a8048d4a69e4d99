//! What a plan accepts by name: its `ignore_requests` and `ignore_errors`, and the failures that it makes or expects.

use tapproof_plan::{
    Action, Check, Criterion, Plan, StepPath, template,
    traffic::{Address, UrlPattern},
};
use tapproof_screen::{FailedRequest, Request, RequestFailure, Screen, text::fold_case};

pub(crate) struct Noise {
    requests: Vec<UrlPattern>,
    errors: Vec<String>,
    expected: Vec<Expected>,
}

/// A failure that an `intercept` makes, or that `request_seen` asserts.
struct Expected {
    url: UrlPattern,
    method: Option<String>,
    /// The HTTP status, or `None` for a broken connection.
    status: Option<u16>,
    /// The step that has yet to run for it to count, since its branch may never be taken.
    awaits: Option<StepPath>,
}

impl Noise {
    pub(crate) fn of(plan: &Plan, device: Option<&str>) -> Self {
        // A value that is captured later may be anything.
        let fill = |text: &String| template::fill(text, |_| Some("*".to_owned())).ok();
        let pattern = |text: &String| fill(text)?.parse::<UrlPattern>().ok();
        let expect = |url: &String, method: &Option<String>, status, awaits: Option<&StepPath>| {
            Some(Expected { url: pattern(url)?, method: method.clone(), status, awaits: awaits.cloned() })
        };
        let asserted = |criteria: &[Criterion], awaits: Option<&StepPath>| -> Vec<Expected> {
            let leaves = criteria.iter().flat_map(|criterion| criterion.check.leaves());
            let expected = leaves.filter_map(|check| match check {
                Check::RequestSeen { url, method, status: status @ Some(_), .. } => {
                    expect(url, method, *status, awaits)
                }
                _ => None,
            });
            expected.collect()
        };
        let closing = plan.success_criteria.iter().filter(|criterion| criterion.device.as_deref() == device);
        let mut expected = asserted(&closing.cloned().collect::<Vec<_>>(), None);
        for (path, step) in plan.outline().iter().filter(|(_, step)| step.device.as_deref() == device) {
            match &step.action {
                Action::Intercept(rule) if rule.drop || rule.status.is_some() => {
                    expected.extend(expect(&rule.url, &rule.method, rule.status.filter(|_| !rule.drop), Some(path)));
                }
                action => expected.extend(asserted(action.criteria(), Some(path))),
            }
        }
        Self {
            requests: plan.ignore_requests.iter().filter_map(pattern).collect(),
            errors: plan.ignore_errors.iter().filter_map(fill).map(|text| fold_case(&text)).collect(),
            expected,
        }
    }

    /// Starts to expect the failures that were waiting for this step, which has now begun.
    pub(crate) fn expect_those_of(&mut self, step: &StepPath) {
        self.expected.iter_mut().for_each(|expected| drop(expected.awaits.take_if(|own| own == step)));
    }

    pub(crate) fn has_url(&self, url: &str) -> bool {
        self.requests.iter().any(|pattern| fits(pattern, url))
    }

    pub(crate) fn has_error(&self, message: &str) -> bool {
        let message = fold_case(message);
        self.errors.iter().any(|known| message.contains(known))
    }

    pub(crate) fn has_write(&self, FailedRequest { request, failure, .. }: &FailedRequest) -> bool {
        let is_it = |expected: &Expected| {
            let is_that_failure = match failure {
                RequestFailure::Status(status) => expected.status == Some(*status),
                RequestFailure::Network(_) => expected.status.is_none(),
                RequestFailure::Aborted => false,
            };
            is_that_failure
                && expected.awaits.is_none()
                && expected.method.as_ref().is_none_or(|method| *method == request.method)
                && fits(&expected.url, &request.url)
        };
        self.has_url(&request.url) || self.expected.iter().any(is_it)
    }

    /// Adds to each request's URL as much of its query as the plan's patterns need to tell whether it is theirs.
    pub(crate) fn spell_queries(&self, screen: &mut Screen) {
        let pending = screen.pending.iter_mut().filter_map(|work| work.request.as_mut());
        for Request { url, query, .. } in pending.chain(screen.failed_writes.iter_mut().map(|write| &mut write.request))
        {
            let patterns = self.requests.iter().chain(self.expected.iter().map(|expected| &expected.url));
            let named = UrlPattern::named_part(patterns, &std::mem::take(query));
            if !named.is_empty() {
                url.extend(["?", &named]);
            }
        }
    }
}

fn fits(pattern: &UrlPattern, url: &str) -> bool {
    Address::parse(url).is_some_and(|address| pattern.matches(&address))
}
