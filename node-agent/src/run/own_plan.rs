//! A plan that the node runs for itself, by the same step loop as a task's. It is one of the node's own, so no grant
//! covers it, and what it sees is evidence for nobody.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tapproof_driver::Driver;
use tapproof_judge::History;
use tapproof_plan::{
    Plan,
    cursor::Cursor,
    policy::{Denial, Guard, Policy},
};
use tapproof_protocol::Segment;
use tapproof_screen::{Screen, mask::Masker};
use tapproof_types::{
    error::{Code, Error},
    ids::Epoch,
};
use tokio::time::Instant;

use super::{Run, Setting, StopSignal, TaskState, Tools};
use crate::{device::Device, disk_error, lease::Controller, node::Shared, spool::Spool};

/// Returns the screen on which it ended. Only dropping it, or its own budget, stops it.
pub(crate) async fn own_plan(
    node: &Shared,
    device: &Device,
    driver: &mut dyn Driver,
    plan: Plan,
) -> Result<Screen, Error> {
    let info = device.info();
    let segment = Segment {
        states: Default::default(),
        task_id: "errand".parse().expect("it is an id"),
        number: 0,
        lease: "errand".parse().expect("it is an id"),
        epoch: Epoch(0),
        device: None,
        grant: Policy::default().authorize(&plan, |_| info.kind, &BTreeSet::new()).map_err(Denial::into_error)?,
        budget_ms: plan.budgets.max_duration_ms,
        plan,
        journal: Vec::new(),
        continues: false,
        credentials: Default::default(),
        secrets: Default::default(),
        release: false,
    };
    let scratch = node.builds.scratch().map_err(|error| disk_error("make a scratch folder", error))?;
    let spool = Arc::new(Spool::create(scratch.path(), Controller::nobody(), segment.task_id.clone(), 0)?);
    let deadline = Instant::now() + Duration::from_millis(segment.budget_ms);
    let stop_signal = StopSignal::at(deadline);
    let plan = Arc::new(segment.plan.clone());
    let mut cursor = Cursor::new(plan.clone(), &segment.task_id);
    cursor.begin_segment(&None).map_err(|violation| Error::new(Code::Internal, violation.to_string()))?;
    let mut task = TaskState::new(segment.task_id.clone(), History::new(plan, None, info.platform));
    let (mut masker, mut eye, mut installed) = (Masker::default(), Default::default(), None);
    let tools = Tools { driver, masker: &mut masker, eye: &mut eye, installed: &mut installed };
    let (setting, guard) =
        (Setting { node, device, segment: &segment, spool: &spool }, Guard::new(&segment.grant, &[], info.kind));
    let mut run = Run::new(setting, tools, &mut cursor, &mut task, guard, stop_signal);
    run.steps().await?;
    Ok(Arc::unwrap_or_clone(run.await_reaction().await?.real))
}
