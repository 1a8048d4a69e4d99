//! What is asked of the lab in one play, and what goes wrong meanwhile. It is data, and does nothing itself.

use std::{fmt, time::Duration};

use fastrand::Rng;
use serde_json::{Value, json};
use tapproof_link::sim::Conditions;
use tapproof_mock::{APP_ID, Fault, OMNIPILOT_APP_ID, On};

use super::BEAT;
use crate::programs::post;

pub(super) struct Script {
    pub(super) seed: u64,
    pub(super) network: Conditions,
    /// Each one's place here is the mark that all of its actions carry.
    pub(super) jobs: Vec<Job>,
    pub(super) strikes: Vec<Strike>,
}

/// `Ci` uses both nodes, which dial it. `Laptop` dials `Rack`, whose owner lends it only the first phone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Party {
    Ci,
    Laptop,
    Rack,
    Mac,
}

/// One task, and what its caller does.
#[derive(Debug)]
pub(super) struct Job {
    pub(super) kind: Kind,
    pub(super) by: Party,
    pub(super) device: Option<&'static str>,
    pub(super) delay: Duration,
    pub(super) waits_for_nodes: bool,
    pub(super) cancel_after: Option<Duration>,
}

/// Every plan takes each of its phones down [`ROUTE`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Pay,
    /// Two phones, of which the second finds its way by what the first read.
    Across,
    /// It gets there by a branch, a loop and a `retry`, and makes each of [`REQUESTS`] on the way.
    Program,
    /// Its criterion never holds.
    Mistaken,
    Approved,
    /// Its last tap needs an approval that nobody gives.
    Unapproved,
    /// The controller allows its app, and the nodes' owners do not.
    Forbidden,
}

#[derive(Debug)]
pub(super) struct Strike {
    pub(super) mishap: Mishap,
    /// It comes after this many calls to the phones, and then the delay.
    pub(super) calls: usize,
    pub(super) delay: Duration,
    pub(super) lasts: Duration,
}

#[derive(Debug)]
pub(super) enum Mishap {
    Kill(Party),
    /// A node is stopped in good order.
    Stop(Party),
    Cut(Party, Party),
    Loss(f64),
    /// `Mac` gets another address.
    Move,
    FullDisk(Party),
    /// A disk is full until no task can get any further. With `true`, its party is then restarted before it has room.
    StaysFull(Party, bool),
    /// Every task on a node fails at once, before its first step.
    FailFast(Party),
    /// `Ci` is away until its nodes dial it only rarely, and once it is back it stays out of their reach for this long.
    SlowRedial(Duration),
    /// By its place in [`PHONES`].
    Phone(usize, Fault),
}

impl Script {
    pub(super) fn from_seed(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let network = Conditions {
            delay: millis(random, 60),
            jitter: millis(random, 20),
            loss: pick(random, &[0.0, 0.0, 0.01, 0.05]),
            bytes_per_second: None,
        };
        let jobs: Vec<_> = (0..random.usize(2..=5)).map(|_| Job::random(random)).collect();
        let strikes = (0..random.usize(1..=4)).map(|_| Strike::random(random, jobs.len())).collect();
        Self { seed, network, jobs, strikes }
    }

    /// Nothing goes wrong but these.
    pub(super) fn calm(jobs: Vec<Job>, strikes: impl Into<Vec<Strike>>) -> Self {
        Self { seed: 0, network: Conditions { delay: BEAT, ..Conditions::default() }, jobs, strikes: strikes.into() }
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  {:?}", self.network)?;
        self.jobs.iter().enumerate().try_for_each(|(mark, job)| writeln!(f, "  task {mark}: {job:?}"))?;
        self.strikes.iter().try_for_each(|strike| writeln!(f, "  {strike:?}"))
    }
}

impl Job {
    pub(super) fn new(kind: Kind, by: Party, device: Option<&'static str>) -> Self {
        Self { kind, by, device, delay: Duration::ZERO, waits_for_nodes: true, cancel_after: None }
    }

    fn random(random: &mut Rng) -> Self {
        use Kind::{Across, Approved, Forbidden, Mistaken, Pay, Program, Unapproved};
        let kinds = [Pay, Pay, Pay, Program, Program, Across, Across, Mistaken, Approved, Unapproved, Forbidden];
        let kind = pick(random, &kinds);
        let by = if kind == Across { Party::Ci } else { pick(random, &[Party::Ci, Party::Laptop]) };
        let device = if by == Party::Ci { pick(random, &PHONES) } else { PHONES[0] };
        Self {
            delay: millis(random, 1500),
            waits_for_nodes: random.bool(),
            cancel_after: (random.u8(..6) == 0).then(|| millis(random, 800)),
            ..Self::new(kind, by, random.bool().then_some(device))
        }
    }

    /// Whether it could run on just the phones, by their places in [`PHONES`], that `is_there` picks.
    pub(super) fn fits(&self, is_there: impl Fn(usize) -> bool) -> bool {
        let lent = if self.by == Party::Ci { PHONES.len() } else { 1 };
        let phones: Vec<_> = (0..lent).filter(|&phone| is_there(phone)).map(|phone| PHONES[phone]).collect();
        phones.len() >= self.phones() && self.device.is_none_or(|named| phones.contains(&named))
    }

    pub(super) fn phones(&self) -> usize {
        if self.kind == Kind::Across { 2 } else { 1 }
    }

    /// The mark is the launch's argument, and one less than the milliseconds for which each tap is held.
    pub(super) fn plan(&self, mark: usize) -> Value {
        let tap = |target: Value| json!({"type": "tap", "target": target, "duration_ms": mark + 1});
        let launch = json!({"type": "launch_app", "args": [mark.to_string()]});
        let [more, checkout, mut pay] = [1, 2, 3].map(|step| tap(json!({"id": ROUTE[step]})));
        if matches!(self.kind, Kind::Approved | Kind::Unapproved) {
            pay["risk"] = json!("external_side_effect");
        }
        let payments = if self.kind == Kind::Mistaken { 2 } else { 1 };
        let paid = json!({"type": "text_present", "text": format!("Payments: {payments}")});
        let mut plan = json!({
            "platform": "mock",
            "app_id": if self.kind == Kind::Forbidden { OMNIPILOT_APP_ID } else { APP_ID },
            "evidence": "final",
            "stable_ms": 0,
            "timeout_ms": 1000,
            "budgets": {"max_duration_ms": 60_000},
        });
        let mut first = &mut plan;
        if self.kind == Kind::Across {
            let on = |device: &str, parts: &[&Value]| {
                let mut parts: Vec<Value> = parts.iter().map(|&part| part.clone()).collect();
                parts.iter_mut().for_each(|part| part["device"] = json!(device));
                parts
            };
            let read = json!({"type": "capture", "target": {"id": "pay.title"}, "as": "page"});
            let steps = [
                on("alice", &[&launch, &more, &checkout, &read]),
                on("bob", &[&launch, &more, &tap(json!({"text": "${page}"})), &pay]),
                on("alice", &[&pay]),
            ];
            plan["steps"] = json!(steps.concat());
            plan["success_criteria"] = json!([on("alice", &[&paid]), on("bob", &[&paid])].concat());
            plan["devices"] = json!({"alice": {"platform": "mock"}, "bob": {"platform": "mock"}});
            first = &mut plan["devices"]["alice"];
        } else if self.kind == Kind::Program {
            let [seed, order, clean] = REQUESTS.map(|name| post(&format!("/{mark}/{name}")));
            first["steps"] = json!([
                launch,
                {"if": {"when": [paid], "then": [pay], "else": [more]}},
                {"repeat": {"each": ["pay"], "as": "page", "steps": [tap(json!({"id": "${'more.' + page}"})), order]}},
                {"retry": {"steps": [pay]}},
            ]);
            (first["setup"], first["teardown"], first["success_criteria"]) =
                (json!([seed]), json!([clean]), json!([paid]));
        } else {
            (first["steps"], first["success_criteria"]) = (json!([launch, more, checkout, pay]), json!([paid]));
        }
        if let Some(device) = self.device {
            first["device_id"] = json!(device);
        }
        plan
    }
}

impl Mishap {
    /// Whether it can keep this controller from the phone at this place in [`PHONES`].
    pub(super) fn comes_between(&self, controller: Party, phone: usize) -> bool {
        // One controller's trouble can leave its lease on the phone that both use.
        let concerns = |troubled: Party| troubled == controller || phone == 0;
        match *self {
            Self::Kill(party)
            | Self::Stop(party)
            | Self::FullDisk(party)
            | Self::StaysFull(party, _)
            | Self::FailFast(party) => match party {
                Party::Ci | Party::Laptop => concerns(party),
                Party::Rack | Party::Mac => party == node_of(phone),
            },
            Self::SlowRedial(_) => concerns(Party::Ci),
            Self::Cut(troubled, node) => concerns(troubled) && node == node_of(phone),
            Self::Loss(_) => true,
            Self::Move => node_of(phone) == Party::Mac,
            Self::Phone(place, _) => place == phone,
        }
    }
}

fn node_of(phone: usize) -> Party {
    if PHONES[phone].starts_with("rack/") { Party::Rack } else { Party::Mac }
}

impl Strike {
    /// From the start, for this many seconds.
    pub(super) fn new(mishap: Mishap, seconds: u64) -> Self {
        Self { mishap, calls: 0, delay: Duration::ZERO, lasts: Duration::from_secs(seconds) }
    }

    fn random(random: &mut Rng, jobs: usize) -> Self {
        use Party::{Ci, Laptop, Mac, Rack};
        let (party, phone) = (pick(random, &[Ci, Ci, Laptop, Rack, Rack, Mac]), random.usize(..PHONES.len()));
        let (controller, node) = pick(random, &LINKS);
        let faults = [
            Fault::Unplugged,
            Fault::Unplugged,
            Fault::LoseReply(On::ANY),
            Fault::HangAction(On::ANY),
            Fault::SlowAction(Duration::from_secs(25), "pay.button".into()),
            Fault::Refuse(1, On::ANY),
            Fault::Ignore("pay.button".into()),
        ];
        let mishap = match random.u8(..20) {
            0..5 => Mishap::Kill(party),
            5 => Mishap::Stop(node),
            6..9 => Mishap::Cut(controller, node),
            9 => Mishap::Loss(0.3),
            10 => Mishap::Move,
            11..13 => Mishap::FullDisk(party),
            13..15 => Mishap::StaysFull(party, random.bool()),
            15 => Mishap::FailFast(node),
            16 => {
                let (mishap, lasts) = (Mishap::SlowRedial(millis(random, 5_000)), millis(random, 45_000));
                return Self { mishap, calls: 0, delay: millis(random, 1_000), lasts: BEAT + lasts };
            }
            _ => Mishap::Phone(phone, pick(random, &faults)),
        };
        // Shorter than a link's timeout, longer than that, and longer than the controller's.
        let longest = pick(random, &[300, 3_000, 15_000, 45_000]);
        let lasts = BEAT + millis(random, longest);
        Self { mishap, calls: random.usize(..jobs * 10), delay: millis(random, 100), lasts }
    }
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn millis(random: &mut Rng, most: u64) -> Duration {
    Duration::from_millis(random.u64(..=most))
}

pub(super) const PHONES: [&str; 3] = ["rack/mock-device-1", "rack/mock-device-2", "mac/mock-device-1"];
pub(super) const LINKS: [(Party, Party); 3] =
    [(Party::Ci, Party::Rack), (Party::Ci, Party::Mac), (Party::Laptop, Party::Rack)];
/// The launch, and what each tap hits.
pub(super) const ROUTE: [&str; 4] = ["launch_app", "home.more", "more.pay", "pay.button"];
/// The last is the teardown.
pub(super) const REQUESTS: [&str; 3] = ["seed", "order", "clean"];
