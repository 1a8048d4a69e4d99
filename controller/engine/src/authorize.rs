//! What policy says about a whole task before any device is leased, given what the operator has approved so far.

use std::collections::BTreeSet;

use jiff::Timestamp;
use tapproof_plan::{
    Plan,
    policy::{Denial, Grant, Policy, Risk},
};
use tapproof_protocol::task::{Decision, Ruling, TaskRecord};
use tapproof_types::{
    device::DeviceKind,
    error::{Code, Error},
};

use crate::scheduler::Demand;

/// The name that is recorded for a decision that policy made, and not a person.
pub(crate) const POLICY: &str = "policy";

pub(crate) struct Clearance {
    pub(crate) grant: Grant,
    /// For each of the plan's devices: whether a physical one would need more than has been approved.
    pub(crate) virtual_only: Vec<bool>,
}

impl Clearance {
    /// Restricts the demand to the devices that this clearance covers.
    pub(crate) fn restrict(&self, demand: &Demand) -> Demand {
        let mut demand = demand.clone();
        demand.wants.iter_mut().zip(&self.virtual_only).for_each(|(want, only)| want.virtual_only = *only);
        demand
    }
}

/// Rules on the task and adds that to its record. `kind` is the least that its devices will be.
pub(crate) fn rule(
    policy: &Policy,
    record: &mut TaskRecord,
    kind: DeviceKind,
    now: Timestamp,
) -> Result<Clearance, Denial> {
    if let Some(denial) = record.decisions.iter().find(|past| past.ruling == Ruling::Denied && past.by != POLICY) {
        return Err(Denial::Forbidden(Error::new(Code::PolicyDenied, format!("{} ({})", denial.message, denial.by))));
    }
    let ruled = clear(policy, &record.spec, kind, &approved(record));
    let (ruling, risks, message) = match &ruled {
        Ok(Clearance { virtual_only, .. }) => {
            let message = if virtual_only.contains(&true) { "allowed on a virtual device" } else { "allowed" };
            (Ruling::Allowed, record.spec.all_steps().flat_map(|step| step.risks()).collect(), message.to_owned())
        }
        Err(Denial::NeedsApproval { risks, error }) => (Ruling::NeedsApproval, risks.clone(), error.to_string()),
        Err(Denial::Forbidden(error)) => (Ruling::Denied, BTreeSet::new(), error.to_string()),
    };
    if record.decisions.last().is_none_or(|last| (last.ruling, &last.message) != (ruling, &message)) {
        record.decisions.push(Decision { at: now, ruling, by: POLICY.to_owned(), risks, message });
    }
    ruled
}

pub(crate) fn clear(
    policy: &Policy,
    plan: &Plan,
    kind: DeviceKind,
    approved: &BTreeSet<Risk>,
) -> Result<Clearance, Denial> {
    let grant = policy.authorize(plan, |_| kind, approved)?;
    let is_refused_on_physical = |own: Option<&str>| {
        let kind_of = |name: Option<&str>| if name == own { DeviceKind::Physical } else { kind };
        policy.authorize(plan, kind_of, approved).is_err()
    };
    let virtual_only = plan.device_requests().into_iter().map(|(name, _)| is_refused_on_physical(name)).collect();
    Ok(Clearance { grant, virtual_only })
}

/// Approvals are kept in the task's own record, so none can serve another task.
pub(crate) fn approved(record: &TaskRecord) -> BTreeSet<Risk> {
    let approvals = record.decisions.iter().filter(|decision| decision.ruling == Ruling::Approved);
    approvals.flat_map(|decision| decision.risks.iter().copied()).collect()
}
