//! One approval stands for all the tasks of a run or a sweep.

use std::collections::BTreeSet;

use tapproof_plan::policy::Risk;
use tapproof_protocol::task::{Decision, Ruling};
use tapproof_types::error::{Code, Error};

/// An answer at an MCP client is about the steps that it was shown, and so cannot stand for more tasks.
pub(crate) fn approved_by_the_operator(decisions: &[Decision]) -> Result<BTreeSet<Risk>, Error> {
    let approvals = || decisions.iter().filter(|decision| decision.ruling == Ruling::Approved);
    if approvals().any(|decision| decision.by != "operator") {
        return Err(Error::new(Code::PolicyDenied, "only the operator can approve a whole run or sweep")
            .hint("run it again, and answer with `tapproof approve` or in the console"));
    }
    Ok(approvals().flat_map(|decision| decision.risks.iter().copied()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_operators_approval_stands_for_more_tasks() {
        let approved = |ruling, by: &str| {
            let (at, risks) = (jiff::Timestamp::UNIX_EPOCH, BTreeSet::from([Risk::Privileged]));
            let decision = Decision { at, ruling, by: by.to_owned(), risks, message: String::new() };
            approved_by_the_operator(&[decision]).map_err(|error| error.code)
        };
        assert_eq!(approved(Ruling::Approved, "operator"), Ok(BTreeSet::from([Risk::Privileged])));
        assert_eq!(approved(Ruling::Allowed, "policy"), Ok(BTreeSet::new()));
        assert_eq!(approved(Ruling::Approved, "elicitation"), Err(Code::PolicyDenied));
    }
}
