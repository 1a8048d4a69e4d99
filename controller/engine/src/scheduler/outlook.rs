//! What a waiting task is waiting for, and whether waiting can help at all.

use tapproof_screen::text::{printable, quote};
use tapproof_types::{
    device::DeviceStatus,
    error::{Code, Error},
};

use super::{Claim, Demand, Scheduler};
use crate::{
    fleet::{Presence, Slot, listing},
    want::{DeviceKey, Want, share_out},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Outlook {
    /// The task has only just joined its queue.
    Next,
    /// What the task waits for, worded so that it does not change with every task that finishes ahead.
    Wait(String),
    /// A device that the task names must be started first.
    Boot(DeviceKey),
    /// The task could run if it were allowed on a physical device.
    OnlyPhysical,
    /// No known device can meet the demand, but these paired nodes have yet to reconnect since the daemon started.
    Reconnecting { nodes: String, absence: Error },
    /// No known device can meet the demand.
    Never(Error),
}

impl Scheduler {
    pub(crate) fn outlook(&self, demand: &Demand) -> Outlook {
        let wants = &demand.wants;
        let Some(unmet) = self.first_unmet(wants) else {
            return Outlook::Wait(wants.iter().map(|want| self.wait_for(want)).collect::<Vec<_>>().join(" and "));
        };
        let is_named_and_stopped = |key: &DeviceKey, slot: &Slot| {
            (slot.presence, slot.device.info.status) == (Presence::Connected, DeviceStatus::Stopped)
                && wants.iter().any(|want| want.id.is_some() && want.accepts(key, &slot.device))
        };
        if let Some((key, _)) = self.fleet.slots().find(|(key, slot)| is_named_and_stopped(key, slot)) {
            return Outlook::Boot(key.clone());
        }
        let relaxed: Vec<_> = wants.iter().map(|want| Want { virtual_only: false, ..want.clone() }).collect();
        if self.first_unmet(&relaxed).is_none() {
            return Outlook::OnlyPhysical;
        }
        let absence = if self.candidates(unmet).next().is_none() {
            self.fleet.explain_absence(unmet)
        } else {
            let message = format!("the plan needs {} devices at once, and no {unmet} is left over", wants.len());
            let message = message + &self.fleet.absent_nodes();
            Error::new(Code::DeviceUnavailable, message).hint("`tapproof devices` lists what there is")
        };
        let may_have_it = |node: &&str| wants.iter().any(|want| want.node.as_ref().is_none_or(|own| own == node));
        let awaited: Vec<_> = self.fleet.awaited().filter(may_have_it).map(|node| format!("node {node}")).collect();
        if awaited.is_empty() {
            return Outlook::Never(absence);
        }
        Outlook::Reconnecting { nodes: listing(awaited.into_iter()), absence }
    }

    /// Whether waiting would get this demand its devices.
    pub(crate) fn could_meet(&self, demand: &Demand) -> bool {
        self.first_unmet(&demand.wants).is_none()
    }

    /// The answer for a task that will not wait: who has each device that it could use.
    pub(crate) fn explain_busy(&self, demand: &Demand) -> Error {
        let mut slots: Vec<_> = demand.wants.iter().flat_map(|want| self.candidates(want)).collect();
        slots.sort_by_key(|(key, _)| *key);
        slots.dedup_by_key(|(key, _)| *key);
        let is_lost = |slot: &Slot| matches!(slot.presence, Presence::Lost { .. });
        let code = if slots.iter().all(|(_, slot)| is_lost(slot)) { Code::NodeUnreachable } else { Code::DeviceBusy };
        let holders = slots.iter().map(|(key, slot)| {
            let holder = self.holder(key, slot).unwrap_or_else(|| "kept for a task that needs several".to_owned());
            format!("{} is {holder}", printable(&key.to_string()))
        });
        Error::new(code, listing(holders)).hint("without --no-wait the task waits for its turn")
    }

    /// Who has a device, as the end of a sentence that starts "it is".
    pub(crate) fn holder(&self, key: &DeviceKey, slot: &Slot) -> Option<String> {
        match self.claim(key) {
            _ if matches!(slot.presence, Presence::Lost { .. }) => Some("on a node that is out of reach".to_owned()),
            Some(Claim { hold: Some(hold), .. }) => Some(format!("held by {}", quote(&hold.session))),
            Some(Claim { task: Some(task_id), .. }) => Some(format!("running task {task_id}")),
            Some(_) => Some("being released".to_owned()),
            None if slot.is_ready() => None,
            None => Some(slot.note().map_or_else(|| "busy".to_owned(), |note| format!("busy ({note})"))),
        }
    }

    pub(crate) fn candidates<'a>(&'a self, want: &Want) -> impl Iterator<Item = (&'a DeviceKey, &'a Slot)> {
        self.fleet.slots().filter(|(key, slot)| slot.could_work() && want.accepts(key, &slot.device))
    }

    /// A want that would be left without a device even if all of them were free.
    fn first_unmet<'a>(&self, wants: &'a [Want]) -> Option<&'a Want> {
        let enough = |want| self.candidates(want).map(|(key, _)| key).take(wants.len()).collect();
        let chosen = share_out(&wants.iter().map(enough).collect::<Vec<_>>());
        wants.iter().zip(chosen).find_map(|(want, key)| key.is_none().then_some(want))
    }

    fn wait_for(&self, want: &Want) -> String {
        let mut candidates = self.candidates(want);
        let (Some((key, slot)), None) = (candidates.next(), candidates.next()) else { return format!("a free {want}") };
        let name = printable(&key.to_string());
        let is_passing =
            slot.presence == Presence::Connected && self.claim(key).is_some_and(|claim| claim.hold.is_none());
        match self.holder(key, slot).filter(|_| !is_passing) {
            Some(holder) => format!("{name}, which is {holder}"),
            None => format!("{name}, which has earlier tasks"),
        }
    }
}
