//! One approval stands for all the tasks of a run or a sweep.

use std::collections::BTreeSet;

use tapproof_model::{
    error::{Code, Error},
    policy::Risk,
    task::{Ruling, TaskRecord},
};

/// An answer at an MCP client is about the steps that it was shown, and so cannot stand for more tasks.
pub(crate) fn approved_by_the_operator(record: &TaskRecord) -> Result<BTreeSet<Risk>, Error> {
    let approvals = || record.decisions.iter().filter(|decision| decision.ruling == Ruling::Approved);
    if approvals().any(|decision| decision.by != "operator") {
        return Err(Error::new(Code::PolicyDenied, "only the operator can approve a whole run or sweep")
            .hint("run it again, and answer with `tapproof approve` or in the console"));
    }
    Ok(approvals().flat_map(|decision| decision.risks.iter().copied()).collect())
}
