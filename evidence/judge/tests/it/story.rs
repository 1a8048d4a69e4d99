//! Plays the node: writes down a task's events one call at a time, and hands them to the judge.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use serde_json::json;
use tapproof_judge::{Look, Watch, Witness, judge};
use tapproof_model::{
    error::Error,
    event::{Blob, Chain, Delivery, Event, Fact, Intent, Purpose},
    ids::Digest,
    plan::Plan,
    screen::Screen,
    source::{self, NoFiles},
    task::{Placement, StepStatus, TaskRecord, TaskResult},
};

use crate::screens::{APP, Changes};

pub(crate) struct Story {
    pub(crate) record: TaskRecord,
    pub(crate) events: Vec<Event>,
    pub(crate) screens: HashMap<Digest, Arc<Screen>>,
    /// The node's own, of the first device.
    pub(crate) witness: Witness,
    pub(crate) last: Option<Look>,
    pub(crate) now_ms: u64,
    chain: Chain,
    segments: usize,
    looks: u64,
    step: usize,
}

pub(crate) fn plan(yaml: &str) -> Plan {
    let defaults = if yaml.contains("platform:") { String::new() } else { format!("platform: web\napp_id: {APP}\n") };
    source::load("plan.yaml", format!("{defaults}{yaml}").as_bytes(), &Default::default(), &NoFiles).unwrap()
}

/// A plan that taps Save, with these criteria and further keys, up to that tap.
pub(crate) fn tap(before: impl Changes, criteria: &str) -> Story {
    let (criteria, keys) = criteria.split_once('\n').unwrap_or((criteria, ""));
    Story::of(&format!("steps: [tap: Save]\nsuccess_criteria: [{criteria}]\n{keys}")).act(before)
}

/// The whole of such a task, on a screen that is at rest after the tap.
pub(crate) fn judged(before: impl Changes, criteria: &str, after: impl Changes) -> TaskResult {
    tap(before, criteria).settle(after)
}

impl Story {
    pub(crate) fn of(yaml: &str) -> Self {
        Self::planned(plan(yaml))
    }

    pub(crate) fn planned(plan: Plan) -> Self {
        let task_id = "0b7737ce-bf63-480d-b37e-203797de9182".parse().unwrap();
        let mut record = TaskRecord::new(task_id, plan.clone(), Timestamp::UNIX_EPOCH);
        for (name, request) in plan.device_requests() {
            let id = name.unwrap_or("one");
            let device =
                json!({"id": id, "name": id, "platform": request.platform, "kind": "virtual", "status": "ready"});
            let placement = json!({"name": name, "node": "rack", "device": device, "lease": "lease", "epoch": 1});
            record.placements.push(serde_json::from_value::<Placement>(placement).unwrap());
        }
        let Placement { name, device, .. } = &record.placements[0];
        let witness = Witness::new(Arc::new(plan), name.clone(), device.platform);
        let chain = Chain::new(record.task_id.clone(), 0);
        let (events, screens) = Default::default();
        Self { record, events, screens, witness, last: None, now_ms: 1_000, chain, segments: 0, looks: 0, step: 0 }
            .open_segment()
    }

    pub(crate) fn say(mut self, fact: Fact) -> Self {
        self.now_ms += 1;
        self.witness.hear(self.now_ms, &fact);
        self.events.push(self.chain.append(self.now_ms, fact).0);
        self
    }

    pub(crate) fn wait(mut self, millis: u64) -> Self {
        self.now_ms += millis;
        self
    }

    pub(crate) fn look(mut self, screen: impl Changes) -> Self {
        let screen = Arc::new(screen.with(|_| {}));
        let blob = Blob::of(&serde_json::to_vec(&*screen).unwrap());
        self.screens.insert(blob.digest.clone(), screen.clone());
        self.looks += 1;
        let (number, requested_ms, digest) = (self.looks, self.now_ms, blob.digest.clone());
        self.witness.see(self.last.insert(Look { number, requested_ms, at_ms: requested_ms + 1, screen, digest }));
        self.say(Fact::Observed { look: number, requested_ms, screen: blob })
    }

    /// A look that the node did not keep.
    pub(crate) fn blink(mut self) -> Self {
        self.looks += 1;
        self
    }

    /// Two looks, further apart than `stable_ms`.
    pub(crate) fn rest(self, screen: impl Changes) -> Self {
        let screen = screen.with(|_| {});
        self.look(screen.clone())
            .wait(300)
            .look(screen.with(|own| (own.failed_writes, own.errors) = Default::default()))
    }

    pub(crate) fn intend(self, purpose: Purpose) -> Self {
        let action = format!("a {purpose}");
        self.say(Fact::Intent(Intent { purpose, action, element: None, point: None, to: None, selector: None }))
    }

    pub(crate) fn touch(self, purpose: Purpose) -> Self {
        self.intend(purpose).say(Fact::Receipt { delivery: Delivery::Sent })
    }

    pub(crate) fn begin(self) -> Self {
        let index = self.step;
        self.say(Fact::StepStarted { index })
    }

    pub(crate) fn end_as(mut self, status: StepStatus) -> Self {
        self.step += 1;
        let index = self.step - 1;
        self.say(Fact::StepFinished { index, status, message: "done".to_owned(), attempts: 1 })
    }

    pub(crate) fn end(self) -> Self {
        self.end_as(StepStatus::Executed)
    }

    /// The next step acts from this screen.
    pub(crate) fn act(self, from: impl Changes) -> Self {
        self.begin().look(from).touch(Purpose::Step).end()
    }

    /// The next step needs no look.
    pub(crate) fn launch(self) -> Self {
        self.begin().touch(Purpose::Step).end()
    }

    pub(crate) fn expect(self, screen: impl Changes) -> Self {
        self.begin().rest(screen).end()
    }

    pub(crate) fn verifying(self) -> Self {
        self.say(Fact::Verifying {})
    }

    pub(crate) fn settle(self, screen: impl Changes) -> TaskResult {
        self.verifying().rest(screen).finish()
    }

    pub(crate) fn seal(self, stop: Option<Error>) -> Self {
        self.say(Fact::SegmentFinished { stop }).say(Fact::Sealed { key: String::new(), signature: String::new() })
    }

    pub(crate) fn next_segment(self) -> Self {
        self.seal(None).open_segment()
    }

    pub(crate) fn finish(self) -> TaskResult {
        self.seal(None).judge()
    }

    pub(crate) fn judge(&self) -> TaskResult {
        judge(&self.record, &self.events, &mut |digest| self.screens.get(digest).cloned(), Timestamp::UNIX_EPOCH)
    }

    /// The node's own wait for the success criteria.
    pub(crate) fn watch(&self) -> Watch {
        Watch::new(self.record.spec.success_criteria.clone(), &self.witness)
    }

    fn open_segment(mut self) -> Self {
        let span = self.record.spec.spans()[self.segments].clone();
        let placement = self.record.placements.iter().find(|placement| placement.name == span.device).unwrap();
        let (device, epoch) = (Box::new(placement.device.clone()), placement.epoch);
        let plan_digest = self.record.spec.digest_at(span.steps.end);
        self.segments += 1;
        self.say(Fact::SegmentStarted { plan_digest, span, device, epoch })
    }
}

pub(crate) trait Verdict {
    fn is_verified(&self) -> &TaskResult;
    /// It completed with a first doubt of this kind, and its summary says so.
    fn has_doubt(&self, kind: &str, says: &str) -> &TaskResult;
    fn ends(&self, status: &str, says: &str) -> &TaskResult;
    fn fails(&self, says: &str) -> &TaskResult {
        self.ends("failed", says)
    }
    fn notes(&self, says: &str) -> &TaskResult;
}

impl Verdict for TaskResult {
    #[track_caller]
    fn is_verified(&self) -> &TaskResult {
        assert!(self.verified && self.doubts.is_empty() && self.exit_code() == 0, "{}", self.summary);
        self
    }

    #[track_caller]
    fn has_doubt(&self, kind: &str, says: &str) -> &TaskResult {
        assert_eq!(self.doubts.first().map(|doubt| doubt.kind.as_str()), Some(kind), "{}", self.summary);
        self.ends("completed", says)
    }

    #[track_caller]
    fn ends(&self, status: &str, says: &str) -> &TaskResult {
        assert_eq!((self.verified, self.status.as_str()), (false, status), "{}", self.summary);
        assert!(self.summary.contains(says), "{}", self.summary);
        self
    }

    #[track_caller]
    fn notes(&self, says: &str) -> &TaskResult {
        assert!(self.limitations.iter().any(|note| note.contains(says)), "{:?}", self.limitations);
        self
    }
}
