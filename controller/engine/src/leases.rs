//! Taking and releasing leases, and the reservations that outlast a task. `holds.json` keeps those across restarts.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tapproof_client::api::{Device, Session};
use tapproof_os::files::{Durability, replace_file};
use tapproof_protocol::{Reply, Request};
use tapproof_types::{
    device::DeviceInfo,
    error::{Code, Error},
    ids::Epoch,
};
use tokio::time::timeout;

use crate::{
    channel::{Failure, misanswered},
    clock::{Moment, TICK, millis},
    engine::{Core, cannot_write},
    scheduler::{Assignment, Claim, Reservation},
    want::{DeviceKey, Want},
};

#[derive(Serialize, Deserialize)]
struct SavedReservation {
    session: String,
    #[serde(flatten)]
    assignment: Assignment,
    until: Timestamp,
}

pub(crate) struct Granted {
    epoch: Epoch,
    device: DeviceInfo,
    cover: Duration,
    asked_at: Moment,
}

impl Core {
    /// The lease that a hold has lately renewed for at least this long, over the link that there is now. A task of one
    /// segment can go by it and save a round trip, since the node starts its time afresh when that segment ends.
    pub(crate) fn held_lease(&self, assignment: &Assignment, cover: Duration) -> Option<(Epoch, DeviceInfo)> {
        let (channel, now) = (self.channel(&assignment.key.node)?, self.now());
        let granted = channel.granted.lock();
        let own = granted.get(&assignment.lease).filter(|own| own.cover >= cover && now < own.asked_at + FRESH)?;
        Some((own.epoch, own.device.clone()))
    }

    /// Takes or renews a device's lease, for `cover` and a margin.
    pub(crate) async fn lease(
        &self,
        assignment: &Assignment,
        cover: Duration,
        holder: String,
    ) -> Result<(Epoch, DeviceInfo), Failure> {
        let (lease, device, ttl_ms) = (assignment.lease.clone(), assignment.key.id.clone(), millis(cover + MARGIN));
        match self.ask(&assignment.key.node, &Request::Lease { lease, device, ttl_ms, holder }).await {
            Ok(Reply::Leased { epoch, device }) if device.id == assignment.key.id => Ok((epoch, device)),
            Ok(_) => Err(Failure::Refused(misanswered(&assignment.key.node))),
            Err(Failure::Refused(error)) if error.code == Code::DeviceBusy => {
                self.scheduler().fleet.note_refusal(&assignment.key, error.message.clone(), self.now() + TICK);
                Err(Failure::Refused(error))
            }
            Err(failure) => Err(failure),
        }
    }

    /// Releases the leases on their nodes, which also stops a segment that is still running. A disconnected node is
    /// told when it is back.
    pub(crate) async fn give_back(self: &Arc<Self>, assignments: impl IntoIterator<Item = Assignment>) {
        let give_back = |assignment: Assignment| {
            let is_near = self.channel(&assignment.key.node).is_some();
            let (core, own) = (self.clone(), assignment.clone());
            let telling = self.spawn(async move { timeout(RELEASE_TIMEOUT, core.tell_release(&own)).await });
            async move {
                let _ = timeout(if is_near { RELEASE_WAIT } else { Duration::ZERO }, telling).await;
                self.scheduler().free(&assignment);
            }
        };
        join_all(assignments.into_iter().map(give_back).collect::<Vec<_>>()).await;
    }

    async fn tell_release(&self, assignment: &Assignment) {
        let release = Request::Release { lease: assignment.lease.clone() };
        let time_limit = self.settings.request_timeout;
        while let Err(Failure::Unanswered(_)) =
            self.await_channel(&assignment.key.node).await.ask(&release, time_limit).await
        {
            tokio::time::sleep(TICK).await;
        }
    }

    /// The node has ended this lease by itself.
    pub(crate) fn note_released(&self, assignment: &Assignment) {
        let mut scheduler = self.scheduler();
        scheduler.fleet.note_released(&assignment.key);
        scheduler.free(assignment);
    }

    pub(crate) fn hold_time(&self, session: Option<&Session>) -> Result<Duration, Error> {
        let (time, max) = (Duration::from_millis(session.map_or(0, |session| session.hold_ms)), self.settings.max_hold);
        let refusal = || format!("a device can be held for at most {max:?} (queue.max_hold)");
        (time <= max).then_some(time).ok_or_else(|| Error::new(Code::InvalidRequest, refusal()))
    }

    /// Reserves a device for a session, outside any task. A device that another user of this controller has is left to
    /// them.
    pub(crate) async fn hold(self: &Arc<Self>, key: &DeviceKey, session: &Session) -> Result<(), Error> {
        let time = self.hold_time(Some(session))?;
        let hold = Reservation { session: session.name.clone(), until: self.now() + time };
        let Some(assignment) = self.scheduler().hold(key, hold) else { return Ok(()) };
        self.save_holds().await;
        // A task that is using the device has a lease that covers more than this would.
        if self.scheduler().claim(key).is_some_and(|claim| claim.task.is_some()) {
            return Ok(());
        }
        let (channel, asked_at) = (self.channel(&key.node), self.now());
        let failure = match self.lease(&assignment, time, session.name.clone()).await {
            Ok((epoch, device)) => {
                if let Some(mut granted) = channel.as_ref().map(|channel| channel.granted.lock()) {
                    granted.retain(|_, own| asked_at < own.asked_at + FRESH);
                    granted.insert(assignment.lease, Granted { epoch, device, cover: time, asked_at });
                }
                return Ok(());
            }
            Err(failure) => failure,
        };
        self.release(Some(&session.name), Some(&key.to_string())).await;
        Err(failure.into())
    }

    /// Ends the reservations of this session and on this device, and lists their devices.
    pub(crate) async fn release(self: &Arc<Self>, session: Option<&str>, device: Option<&str>) -> Vec<Device> {
        let want = device.map(Want::named).unwrap_or_default();
        let ended = self.scheduler().end_holds(|key, _, hold| {
            session.is_none_or(|session| session == hold.session)
                && want.node.as_ref().is_none_or(|node| *node == key.node)
                && want.id.as_ref().is_none_or(|id| id == key.id.as_str())
        });
        let keys: Vec<_> = ended.iter().map(|(assignment, _)| assignment.key.clone()).collect();
        self.give_back_holds(
            ended.into_iter().filter_map(|(assignment, is_idle)| is_idle.then_some(assignment)).collect(),
        )
        .await;
        let scheduler = self.scheduler();
        keys.iter().filter_map(|key| Some(scheduler.fleet.slot(key)?.device.clone())).collect()
    }

    pub(crate) async fn give_back_holds(self: &Arc<Self>, assignments: Vec<Assignment>) {
        self.give_back(assignments).await;
        self.save_holds().await;
    }

    /// The file is not synced, since a task waits for this write. A failure only means that after a restart the
    /// reservations run out on their nodes instead.
    pub(crate) async fn save_holds(&self) {
        let _turn = self.saving_holds.lock().await;
        let (now, date) = (self.now(), Timestamp::now());
        let saved = |(key, claim): (&DeviceKey, &Claim)| {
            let Reservation { session, until } = claim.hold.clone()?;
            let assignment = Assignment { key: key.clone(), lease: claim.lease.clone() };
            Some(SavedReservation { session, assignment, until: date.checked_add(until.saturating_sub(now)).ok()? })
        };
        let holds: Vec<_> = self.scheduler().claims().filter_map(saved).collect();
        let path = self.home.join(FILE);
        let write = move || {
            let replace = || replace_file(&path, &serde_json::to_vec(&holds)?, Durability::Unsynced);
            replace().map_err(|error| cannot_write(&path, error))
        };
        if let Err(error) = self.blocking(write).await {
            tracing::warn!("{error}");
        }
    }

    pub(crate) async fn restore_holds(&self) {
        let json = tokio::fs::read(self.home.join(FILE)).await.unwrap_or_default();
        for SavedReservation { session, assignment, until } in
            serde_json::from_slice::<Vec<_>>(&json).unwrap_or_default()
        {
            let left = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
            let hold = Some(Reservation { session, until: self.now() + left.min(self.settings.max_hold) });
            self.scheduler().restore(assignment.key, Claim { lease: assignment.lease, task: None, hold });
        }
    }
}

const FILE: &str = "holds.json";
/// Time to save the task and send its segment. A crash in between keeps other controllers waiting until it runs out.
const MARGIN: Duration = Duration::from_secs(20);
/// Less than the margin.
const FRESH: Duration = Duration::from_secs(15);
/// How long a task's end waits for a node to confirm that its device is free.
const RELEASE_WAIT: Duration = Duration::from_secs(3);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(60 * 60);
