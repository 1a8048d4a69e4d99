//! A plan that the node runs for itself, by the same step loop as a task's. It is one of the node's own, so no grant
//! covers it, and what it sees is evidence for nobody.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tapproof_driver::Driver;
use tapproof_judge::Witness;
use tapproof_model::{
    error::Error,
    ids::Epoch,
    mask::Masker,
    plan::{Plan, Span},
    policy::{Denial, Guard, Policy},
    protocol::Segment,
    screen::Screen,
};
use tokio::time::Instant;

use super::{Halt, Run};
use crate::{device::Device, disk_error, lease::Controller, node::Shared, spool::Spool};

/// Returns the screen on which it ended. Only dropping it, or its own budget, stops it.
pub(crate) async fn errand(
    node: &Shared,
    device: &Device,
    driver: &mut dyn Driver,
    plan: Plan,
) -> Result<Screen, Error> {
    let info = device.info();
    let segment = Segment {
        task_id: "errand".parse().expect("it is an id"),
        number: 0,
        lease: "errand".parse().expect("it is an id"),
        epoch: Epoch(0),
        span: Span { device: None, steps: 0..plan.steps.len(), closing: true },
        grant: Policy::default().authorize(&plan, |_| info.kind, &BTreeSet::new()).map_err(Denial::into_error)?,
        budget_ms: plan.budgets.max_duration_ms,
        plan,
        captured: Default::default(),
        secrets: Default::default(),
        release: false,
        stop: None,
    };
    let scratch = node.builds.scratch().map_err(|error| disk_error("make a scratch folder", error))?;
    let spool = Arc::new(Spool::create(scratch.path(), Controller::nobody(), segment.task_id.clone(), 0)?);
    let deadline = Instant::now() + Duration::from_millis(segment.budget_ms);
    let halt = Halt::at(deadline);
    let witness = Witness::new(Arc::new(segment.plan.clone()), None, info.platform);
    let (guard, mut masker, mut installed) = (Guard::new(&segment.grant, &[], info.kind), Masker::default(), None);
    let mut eye = Default::default();
    let mut run = Run::new(
        (node, device),
        (&segment, &spool),
        (guard, halt),
        (driver, &mut masker, &mut eye, &mut installed),
        witness,
    );
    run.steps().await?;
    Ok(Arc::unwrap_or_clone(run.await_reaction().await?.real))
}
