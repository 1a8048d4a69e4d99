//! Taking and giving back leases, and the holds that outlast a task. `holds.json` lets those outlast the daemon too.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tapproof_config::replace_file_unsynced;
use tapproof_model::{
    device::DeviceInfo,
    error::{Code, Error},
    ids::Epoch,
    protocol::{Reply, Request},
};
use tokio::time::timeout;

use crate::{
    api::{Device, Session},
    channel::{Failure, misanswered},
    clock::{TICK, millis},
    engine::{Core, cannot_write},
    scheduler::{Claim, Hold, Seat},
    want::{DeviceKey, Want},
};

#[derive(Serialize, Deserialize)]
struct SavedHold {
    session: String,
    #[serde(flatten)]
    seat: Seat,
    until: Timestamp,
}

impl Core {
    /// Takes or renews a seat's lease, for `cover` and a margin.
    pub(crate) async fn lease(
        &self,
        seat: &Seat,
        cover: Duration,
        holder: String,
    ) -> Result<(Epoch, DeviceInfo), Failure> {
        let (lease, device, ttl_ms) = (seat.lease.clone(), seat.key.id.clone(), millis(cover + MARGIN));
        match self.ask(&seat.key.node, &Request::Lease { lease, device, ttl_ms, holder }).await {
            Ok(Reply::Leased { epoch, device }) if device.id == seat.key.id => Ok((epoch, device)),
            Ok(_) => Err(Failure::Refused(misanswered(&seat.key.node))),
            Err(Failure::Refused(error)) if error.code == Code::DeviceBusy => {
                self.scheduler().fleet.note_refusal(&seat.key, error.message.clone(), self.now() + TICK);
                Err(Failure::Refused(error))
            }
            Err(failure) => Err(failure),
        }
    }

    /// Tells each node, which also stops a segment that is still running. One that is away is told when it is back.
    pub(crate) async fn give_back(self: &Arc<Self>, seats: impl IntoIterator<Item = Seat>) {
        let give_back = |seat: Seat| {
            let is_near = self.channel(&seat.key.node).is_some();
            let (core, own) = (self.clone(), seat.clone());
            let telling = self.spawn(async move { timeout(RELEASE_PATIENCE, core.tell_release(&own)).await });
            async move {
                let _ = timeout(if is_near { RELEASE_WAIT } else { Duration::ZERO }, telling).await;
                self.scheduler().free(&seat);
            }
        };
        join_all(seats.into_iter().map(give_back).collect::<Vec<_>>()).await;
    }

    async fn tell_release(&self, seat: &Seat) {
        let release = Request::Release { lease: seat.lease.clone() };
        let patience = self.settings.request_timeout;
        while let Err(Failure::Unanswered(_)) = self.await_channel(&seat.key.node).await.ask(&release, patience).await {
            tokio::time::sleep(TICK).await;
        }
    }

    /// The node has ended this lease by itself.
    pub(crate) fn note_released(&self, seat: &Seat) {
        let mut scheduler = self.scheduler();
        scheduler.fleet.note_released(&seat.key);
        scheduler.free(seat);
    }

    pub(crate) fn hold_time(&self, session: Option<&Session>) -> Result<Duration, Error> {
        let (time, max) = (Duration::from_millis(session.map_or(0, |session| session.hold_ms)), self.settings.max_hold);
        let refusal = || format!("a device can be held for at most {max:?} (queue.max_hold)");
        (time <= max).then_some(time).ok_or_else(|| Error::new(Code::InvalidRequest, refusal()))
    }

    /// Holds a device for a session outside any task. One that is in another's use here is left to them.
    pub(crate) async fn hold(self: &Arc<Self>, key: &DeviceKey, session: &Session) -> Result<(), Error> {
        let time = self.hold_time(Some(session))?;
        let hold = Hold { session: session.name.clone(), until: self.now() + time };
        let Some(seat) = self.scheduler().hold(key, hold) else { return Ok(()) };
        self.save_holds().await;
        // A task that is using the device has a lease that covers more than this would.
        if self.scheduler().claim(key).is_some_and(|claim| claim.task.is_some()) {
            return Ok(());
        }
        let Err(failure) = self.lease(&seat, time, session.name.clone()).await else { return Ok(()) };
        self.release(Some(&session.name), Some(&key.to_string())).await;
        Err(failure.into())
    }

    /// Ends the holds of this session and on this device, and lists their devices.
    pub(crate) async fn release(self: &Arc<Self>, session: Option<&str>, device: Option<&str>) -> Vec<Device> {
        let want = device.map(Want::named).unwrap_or_default();
        let ended = self.scheduler().end_holds(|key, _, hold| {
            session.is_none_or(|session| session == hold.session)
                && want.node.as_ref().is_none_or(|node| *node == key.node)
                && want.id.as_ref().is_none_or(|id| id == key.id.as_str())
        });
        let keys: Vec<_> = ended.iter().map(|(seat, _)| seat.key.clone()).collect();
        self.give_back_holds(ended.into_iter().filter_map(|(seat, is_idle)| is_idle.then_some(seat)).collect()).await;
        let scheduler = self.scheduler();
        keys.iter().filter_map(|key| Some(scheduler.fleet.slot(key)?.device.clone())).collect()
    }

    pub(crate) async fn give_back_holds(self: &Arc<Self>, seats: Vec<Seat>) {
        self.give_back(seats).await;
        self.save_holds().await;
    }

    /// Not synced, since a task waits for it. A failure only means that after a restart the holds run out on their
    /// nodes instead.
    pub(crate) async fn save_holds(&self) {
        let _turn = self.saving_holds.lock().await;
        let (now, date) = (self.now(), Timestamp::now());
        let saved = |(key, claim): (&DeviceKey, &Claim)| {
            let Hold { session, until } = claim.hold.clone()?;
            let seat = Seat { key: key.clone(), lease: claim.lease.clone() };
            Some(SavedHold { session, seat, until: date.checked_add(until.saturating_sub(now)).ok()? })
        };
        let holds: Vec<_> = self.scheduler().claims().filter_map(saved).collect();
        let path = self.home.join(FILE);
        let write = move || {
            let replace = || replace_file_unsynced(&path, &serde_json::to_vec(&holds)?);
            replace().map_err(|error| cannot_write(&path, error))
        };
        if let Err(error) = self.blocking(write).await {
            tracing::warn!("{error}");
        }
    }

    pub(crate) async fn restore_holds(&self) {
        let json = tokio::fs::read(self.home.join(FILE)).await.unwrap_or_default();
        for SavedHold { session, seat, until } in serde_json::from_slice::<Vec<_>>(&json).unwrap_or_default() {
            let left = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
            let hold = Some(Hold { session, until: self.now() + left.min(self.settings.max_hold) });
            self.scheduler().restore(seat.key, Claim { lease: seat.lease, task: None, hold });
        }
    }
}

const FILE: &str = "holds.json";
/// Time to save the task and send its segment. A crash in between keeps other controllers waiting until it runs out.
const MARGIN: Duration = Duration::from_secs(20);
/// How long a task's end waits for a node to confirm that its device is free.
const RELEASE_WAIT: Duration = Duration::from_secs(3);
const RELEASE_PATIENCE: Duration = Duration::from_secs(60 * 60);
