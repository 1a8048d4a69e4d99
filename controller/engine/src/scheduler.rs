//! Who gets which device next. It decides, and does no I/O: taking the lease is up to the task that it tells.
//!
//! Tasks that want the same thing share one queue (a *line*), so a pass costs the same for ten waiting tasks as for ten
//! thousand. Lines are served by the age of their first task.

mod outlook;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BinaryHeap};

use serde::{Deserialize, Serialize};
use tapproof_types::ids::{LeaseId, TaskId};
use tokio::sync::{oneshot, watch};

pub(crate) use self::outlook::Outlook;
use crate::{
    clock::Moment,
    fleet::{Fleet, Presence, Slot},
    want::{DeviceKey, Want, share_out},
};

#[derive(Default)]
pub(crate) struct Scheduler {
    pub(crate) fleet: Fleet,
    /// These are kept apart from the fleet, since a device stays ours while its node is disconnected.
    claims: BTreeMap<DeviceKey, Claim>,
    lines: BTreeMap<Demand, Line>,
}

/// All that a task needs at once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Demand {
    pub(crate) wants: Vec<Want>,
    pub(crate) session: Option<String>,
}

/// This controller's use of a device: by a task, by a session's reservation, or both.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Claim {
    pub(crate) lease: LeaseId,
    pub(crate) task: Option<TaskId>,
    pub(crate) hold: Option<Reservation>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reservation {
    pub(crate) session: String,
    /// When the reservation expires. It does not expire while a task is using the device.
    pub(crate) until: Moment,
}

/// A device that has been reserved, and the lease under which to take it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub(crate) key: DeviceKey,
    pub(crate) lease: LeaseId,
}

/// A task's place in a line.
pub(crate) struct Ticket {
    /// One device for each want, in their order.
    pub(crate) assignments: oneshot::Receiver<Vec<Assignment>>,
    pub(crate) outlook: watch::Receiver<Outlook>,
}

struct Line {
    /// The waiting tasks, in order of submission.
    waiters: BTreeMap<u64, Waiter>,
    outlook: watch::Sender<Outlook>,
}

struct Waiter {
    task_id: TaskId,
    /// Whether the session keeps the devices reserved after the task.
    holds: bool,
    assignments: oneshot::Sender<Vec<Assignment>>,
}

impl Scheduler {
    /// A task that comes back with its old `order` keeps its place.
    pub(crate) fn enqueue(&mut self, demand: &Demand, order: u64, task_id: TaskId, holds: bool) -> Ticket {
        let (sender, assignments) = oneshot::channel();
        let new_line = || Line { waiters: BTreeMap::new(), outlook: watch::Sender::new(Outlook::Next) };
        let line = self.lines.entry(demand.clone()).or_insert_with(new_line);
        line.waiters.insert(order, Waiter { task_id, holds, assignments: sender });
        let outlook = line.outlook.subscribe();
        // A line that already has a reason to wait gains no device by growing.
        if !matches!(*outlook.borrow(), Outlook::Wait(_)) || line.waiters.len() == 1 {
            self.dispatch();
            self.publish_outlook(demand);
        }
        Ticket { assignments, outlook }
    }

    /// After this the ticket gets no devices, though it may have got them just before.
    pub(crate) fn withdraw(&mut self, demand: &Demand, order: u64) {
        let Some(line) = self.lines.get_mut(demand) else { return };
        line.waiters.remove(&order);
        if line.waiters.is_empty() {
            self.lines.remove(demand);
            self.dispatch();
        }
    }

    /// Hands out every device that a waiting task can use.
    pub(crate) fn dispatch(&mut self) {
        let Self { fleet, claims, lines } = self;
        if lines.is_empty() {
            return;
        }
        let is_idle = |key: &DeviceKey, slot: &Slot| match claims.get(key) {
            Some(claim) => claim.task.is_none() && slot.presence == Presence::Connected && slot.could_work(),
            None => slot.is_ready(),
        };
        let mut idle: Vec<_> = fleet.slots().filter(|(key, slot)| is_idle(key, slot)).collect();
        if idle.is_empty() {
            return;
        }
        let mut entries: Vec<_> = lines.iter_mut().collect();
        let age = |line: &Line| line.waiters.keys().next().map(|&order| std::cmp::Reverse(order));
        let mut turns: BinaryHeap<_> =
            entries.iter().enumerate().filter_map(|(at, (_, line))| Some((age(line)?, at))).collect();
        while let Some((_, at)) = turns.pop().filter(|_| !idle.is_empty()) {
            let (demand, line) = &mut entries[at];
            let chosen = choose(demand, &idle, fleet, claims);
            let whole: Option<Vec<&DeviceKey>> = chosen.iter().copied().collect();
            // A task that needs several devices keeps those it could have, or later tasks would starve it.
            if whole.is_some() || (chosen.iter().any(Option::is_some) && is_within_reach(demand, fleet)) {
                idle.retain(|(key, _)| !chosen.contains(&Some(key)));
            }
            let Some(keys) = whole else { continue };
            let Some((_, waiter)) = line.waiters.pop_first() else { continue };
            let hold = demand
                .session
                .clone()
                .filter(|_| waiter.holds)
                .map(|session| Reservation { session, until: Moment::ZERO });
            let assignments = keys.into_iter().map(|key| {
                let lease = claims.remove(key).map_or_else(new_lease, |claim| claim.lease);
                let claim = Claim { lease: lease.clone(), task: Some(waiter.task_id.clone()), hold: hold.clone() };
                claims.insert(key.clone(), claim);
                Assignment { key: key.clone(), lease }
            });
            // A task withdraws before it drops its ticket, unless the whole engine is stopping.
            let _ = waiter.assignments.send(assignments.collect());
            turns.extend(age(line).map(|age| (age, at)));
        }
        lines.retain(|_, line| !line.waiters.is_empty());
    }

    /// Advances the time. Returns the reservations that have expired, whose leases must be released.
    pub(crate) fn tick(&mut self, now: Moment, lost_before: Moment) -> Vec<Assignment> {
        self.fleet.expire(now, lost_before);
        let ended = self.end_holds(|_, claim, hold| claim.task.is_none() && hold.until <= now);
        self.refresh();
        ended.into_iter().map(|(assignment, _)| assignment).collect()
    }

    /// Dispatches, and tells those who still wait how things stand.
    pub(crate) fn refresh(&mut self) {
        self.dispatch();
        self.lines.keys().for_each(|demand| self.publish_outlook(demand));
    }

    /// Ends these reservations. Each is returned with whether its device is idle; a task that is using one will release
    /// it.
    pub(crate) fn end_holds(
        &mut self,
        ends: impl Fn(&DeviceKey, &Claim, &Reservation) -> bool,
    ) -> Vec<(Assignment, bool)> {
        let mut ended = Vec::new();
        for (key, claim) in &mut self.claims {
            if claim.hold.as_ref().is_some_and(|hold| ends(key, claim, hold)) {
                claim.hold = None;
                ended.push((Assignment { key: key.clone(), lease: claim.lease.clone() }, claim.task.is_none()));
            }
        }
        ended
    }

    /// Reserves a device for a session, or renews that reservation. `None` if the device is someone else's.
    pub(crate) fn hold(&mut self, key: &DeviceKey, hold: Reservation) -> Option<Assignment> {
        let lease = match self.claims.get_mut(key) {
            Some(claim) if claim.is_held_by(Some(&hold.session)) => {
                claim.hold = Some(hold);
                claim.lease.clone()
            }
            None if self.fleet.slot(key)?.is_ready() => {
                let lease = new_lease();
                self.claims.insert(key.clone(), Claim { lease: lease.clone(), task: None, hold: Some(hold) });
                lease
            }
            Some(_) | None => return None,
        };
        Some(Assignment { key: key.clone(), lease })
    }

    /// Ends a task's use of a device, and returns whether its session keeps the device reserved.
    pub(crate) fn pass_to_hold(&mut self, assignment: &Assignment, until: Moment) -> bool {
        let claim = self.claims.get_mut(&assignment.key).filter(|claim| claim.lease == assignment.lease);
        let Some(Claim { task, hold: Some(hold), .. }) = claim else { return false };
        (*task, hold.until) = (None, until);
        self.dispatch();
        true
    }

    /// Frees a device whose lease is over, or was never granted.
    pub(crate) fn free(&mut self, assignment: &Assignment) {
        if self.claims.get(&assignment.key).is_some_and(|claim| claim.lease == assignment.lease) {
            self.claims.remove(&assignment.key);
            self.dispatch();
        }
    }

    /// Restores a claim from before a restart.
    pub(crate) fn restore(&mut self, key: DeviceKey, claim: Claim) {
        self.claims.insert(key, claim);
    }

    pub(crate) fn claim(&self, key: &DeviceKey) -> Option<&Claim> {
        self.claims.get(key)
    }

    pub(crate) fn claims(&self) -> impl Iterator<Item = (&DeviceKey, &Claim)> {
        self.claims.iter()
    }

    /// The known devices that a session holds.
    pub(crate) fn held_by(&self, session: Option<&str>) -> impl Iterator<Item = (&DeviceKey, &Slot)> {
        held_by(session, &self.fleet, &self.claims)
    }

    fn publish_outlook(&self, demand: &Demand) {
        let Some(line) = self.lines.get(demand) else { return };
        let outlook = self.outlook(demand);
        if *line.outlook.borrow() != outlook {
            line.outlook.send_replace(outlook);
        }
    }
}

impl Claim {
    pub(crate) fn is_held_by(&self, session: Option<&str>) -> bool {
        self.hold.as_ref().is_some_and(|hold| Some(hold.session.as_str()) == session)
    }
}

/// The idle devices that a demand would take now, one for each want that can be met.
fn choose<'a>(
    demand: &Demand,
    idle: &[(&'a DeviceKey, &'a Slot)],
    fleet: &Fleet,
    claims: &BTreeMap<DeviceKey, Claim>,
) -> Vec<Option<&'a DeviceKey>> {
    let held: Vec<_> = held_by(demand.session.as_deref(), fleet, claims).collect();
    let candidates = |want: &Want| {
        let fitting = || idle.iter().filter(|(key, slot)| want.accepts(key, &slot.device)).map(|(key, _)| *key);
        let own = fitting().filter(|key| held.iter().any(|(held, _)| held == key));
        // A session's next task belongs on the screen that its last one left, even if it must wait for that.
        let has_own = held.iter().any(|(key, slot)| slot.could_work() && want.accepts(key, &slot.device));
        let others = if has_own && demand.wants.len() == 1 { 0 } else { demand.wants.len() };
        let own: Vec<_> = if held.is_empty() { Vec::new() } else { own.collect() };
        own.into_iter().chain(fitting().filter(|key| !claims.contains_key(key)).take(others)).collect()
    };
    share_out(&demand.wants.iter().map(candidates).collect::<Vec<_>>())
}

/// Whether connected nodes have all that a demand needs. If not, keeping devices for it would only leave them idle.
fn is_within_reach(demand: &Demand, fleet: &Fleet) -> bool {
    let candidates = |want: &Want| {
        let working = fleet.slots().filter(|(_, slot)| slot.presence == Presence::Connected && slot.could_work());
        let fitting = working.filter(|(key, slot)| want.accepts(key, &slot.device));
        fitting.map(|(key, _)| key).take(demand.wants.len()).collect()
    };
    share_out(&demand.wants.iter().map(candidates).collect::<Vec<_>>()).iter().all(Option::is_some)
}

fn held_by<'a>(
    session: Option<&str>,
    fleet: &'a Fleet,
    claims: &'a BTreeMap<DeviceKey, Claim>,
) -> impl Iterator<Item = (&'a DeviceKey, &'a Slot)> {
    let held = claims.iter().take_while(move |_| session.is_some()).filter(move |(_, claim)| claim.is_held_by(session));
    held.filter_map(|(key, _)| Some((key, fleet.slot(key)?)))
}

fn new_lease() -> LeaseId {
    uuid::Uuid::new_v4().to_string().parse().expect("a UUID is a lease id")
}
