//! Watches the controllers' queues during a play, for a task that waits while phones that it fits stand idle.

use std::{collections::BTreeMap, time::Duration};

use tapproof_client::api::{EngineStatus, TaskSummary};
use tapproof_types::{device::DeviceStatus, status::Status};
use tokio::time::{Instant, sleep, timeout};

use super::{
    BEAT,
    script::{Kind, Mishap, PHONES, Party, Script},
    world::{Stage, World},
};

/// Returns when a task has been kept waiting for too long.
pub(super) async fn kept_waiting(world: &World, script: &Script) -> String {
    let mut since = BTreeMap::<usize, Instant>::new();
    loop {
        sleep(LOOK_EVERY).await;
        let mut marks = could_run(world, script, Party::Ci).await;
        marks.extend(could_run(world, script, Party::Laptop).await);
        since = marks.into_iter().map(|mark| (mark, since.get(&mark).copied().unwrap_or_else(Instant::now))).collect();
        if let Some((mark, _)) = since.iter().find(|(_, since)| since.elapsed() >= LONGEST_WAIT) {
            return format!("task {mark} waited for {LONGEST_WAIT:?} while phones that it fits were healthy and idle");
        }
    }
}

/// The marks of this controller's queued tasks for which there are idle phones now.
async fn could_run(world: &World, script: &Script, controller: Party) -> Vec<usize> {
    let Some(status) = world.status(controller).filter(|status| status.queued > 0) else { return Vec::new() };
    let listed = timeout(BEAT, world.controller(controller).1.devices()).await.ok().and_then(Result::ok);
    let shown = |phone: usize| {
        listed.iter().flatten().find(|device| device.full_name() == PHONES[phone]).map(|device| device.info.status)
    };
    let statuses = [Party::Ci, Party::Laptop].map(|party| world.status(party));
    let is_idle = |phone: usize| {
        let is_in_the_way = |mishap: &Mishap| mishap.comes_between(controller, phone);
        let stages = script.strikes.iter().zip(&world.stages).filter(|(strike, _)| is_in_the_way(&strike.mishap));
        let is_healthy = stages.map(|(_, stage)| stage.get()).all(|stage| match stage {
            Stage::ToCome => true,
            Stage::UnderWay => false,
            // Getting over a mishap takes time, so the controller is left to say when it has.
            Stage::Over => shown(phone) == Some(DeviceStatus::Ready),
        });
        is_healthy && !statuses.iter().flatten().any(|status| is_running_on(status, phone))
    };
    let is_within_reach = |phone| matches!(shown(phone), Some(DeviceStatus::Ready | DeviceStatus::Busy));

    let mut marks = Vec::new();
    let queued = status.queue.iter().filter(|task| task.status == Status::Queued);
    for mark in queued.filter_map(|task| world.mark_of(&task.task_id)) {
        let job = &script.jobs[mark];
        marks.extend(job.fits(is_idle).then_some(mark));
        // It may keep one phone from later tasks while it waits for a second that is merely busy.
        if job.kind == Kind::Across && job.fits(is_within_reach) {
            break;
        }
    }
    marks
}

fn is_running_on(status: &EngineStatus, phone: usize) -> bool {
    let is_running = |task: &&TaskSummary| matches!(task.status, Status::Running | Status::Verifying);
    let mut leases =
        status.leases.iter().filter(|lease| format!("{}/{}", lease.node, lease.device_id) == PHONES[phone]);
    leases.any(|lease| status.queue.iter().filter(is_running).any(|task| lease.task_id.as_ref() == Some(&task.task_id)))
}

const LOOK_EVERY: Duration = Duration::from_secs(3);
/// A task that is given a dead node's phone waits until the link's silence shows that, which takes up to 12 s.
const LONGEST_WAIT: Duration = Duration::from_secs(18);
