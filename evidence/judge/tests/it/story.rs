//! Plays the node: writes down a task's events one call at a time, and hands them to the judge.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use serde_json::json;
use tapproof_judge::{History, ScreenRead, Watch, judge};
use tapproof_loader::NoFiles;
use tapproof_plan::{
    HttpAnswer, Plan, Step, StepPath,
    cursor::{Cursor, Evaluation, Next, Runner},
};
use tapproof_protocol::{
    event::{Chain, ControllerEvent, Delivery, Event, Fact, Intent, Purpose, Span},
    task::{Placement, StepStatus, TaskRecord, TaskResult},
};
use tapproof_screen::Screen;
use tapproof_types::{
    error::Error,
    ids::{Blob, Digest},
};

use crate::screens::{APP, Changes};

pub(crate) struct Story {
    pub(crate) record: TaskRecord,
    pub(crate) events: Vec<Event>,
    pub(crate) screens: HashMap<Digest, Arc<Screen>>,
    /// The node's own, of the first device.
    pub(crate) history: History,
    pub(crate) last: Option<ScreenRead>,
    pub(crate) now_ms: u64,
    chain: Chain,
    cursor: Cursor,
    /// What its planner has yet to choose.
    moves: std::vec::IntoIter<Step>,
    reads: u64,
    step: usize,
}

pub(crate) fn plan(yaml: &str) -> Plan {
    let defaults = if yaml.contains("platform:") { String::new() } else { format!("platform: web\napp_id: {APP}\n") };
    tapproof_loader::load("plan.yaml", format!("{defaults}{yaml}").as_bytes(), &Default::default(), &NoFiles).unwrap()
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

    /// The steps after the plan's `given_steps` are a planner's moves.
    pub(crate) fn planned(mut plan: Plan) -> Self {
        let moves = plan.steps.split_off(plan.given().len()).into_iter();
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
        let cursor = Cursor::new(Arc::new(plan.clone()), &record.task_id);
        let history = History::new(Arc::new(plan), name.clone(), device.platform);
        let chain = Chain::new(record.task_id.clone(), 0);
        let (events, screens) = Default::default();
        Self { record, events, screens, history, last: None, now_ms: 1_000, chain, cursor, moves, reads: 0, step: 0 }
            .open_segment()
    }

    pub(crate) fn say(mut self, fact: Fact) -> Self {
        self.now_ms += 1;
        // A lie is for the judge to find.
        let _ = fact.steer(&mut self.cursor);
        self.history.values = self.cursor.values().clone();
        self.history.hear(self.now_ms, &fact);
        self.events.push(self.chain.append(self.now_ms, fact).0);
        self
    }

    pub(crate) fn wait(mut self, millis: u64) -> Self {
        self.now_ms += millis;
        self
    }

    pub(crate) fn read(mut self, screen: impl Changes) -> Self {
        let screen = Arc::new(screen.with(|_| {}));
        let blob = Blob::of(&serde_json::to_vec(&*screen).unwrap());
        self.screens.insert(blob.digest.clone(), screen.clone());
        self.reads += 1;
        let (number, requested_ms, digest) = (self.reads, self.now_ms, blob.digest.clone());
        self.history.see(self.last.insert(ScreenRead {
            number,
            requested_ms,
            at_ms: requested_ms + 1,
            screen,
            digest,
        }));
        self.say(Fact::Observed { number, requested_ms, screen: blob })
    }

    /// A read that the node did not keep.
    pub(crate) fn blink(mut self) -> Self {
        self.reads += 1;
        self
    }

    /// Two screen reads, further apart than `stable_ms`.
    pub(crate) fn rest(self, screen: impl Changes) -> Self {
        let screen = screen.with(|_| {});
        self.read(screen.clone())
            .wait(300)
            .read(screen.with(|own| (own.failed_writes, own.errors) = Default::default()))
    }

    pub(crate) fn intend(self, purpose: Purpose) -> Self {
        let action = format!("a {purpose}");
        self.say(Fact::Intent(Intent {
            purpose,
            action,
            element: None,
            point: None,
            to: None,
            selector: None,
            side_effect: false,
        }))
    }

    pub(crate) fn touch(self, purpose: Purpose) -> Self {
        self.intend(purpose).say(Fact::Receipt { delivery: Delivery::Sent })
    }

    pub(crate) fn begin(self) -> Self {
        let path = match self.cursor.next() {
            Next::Step(path, _) => path,
            _ => StepPath::top(self.step),
        };
        self.begin_at(&path.to_string())
    }

    pub(crate) fn begin_at(self, path: &str) -> Self {
        let index = self.step;
        self.say(Fact::StepStarted { index, path: path.parse::<StepPath>().unwrap().unless_index(index) })
    }

    /// Runs the code that is due, and reports what `lie` makes of its result.
    pub(crate) fn evaluate_as(mut self, lie: impl FnOnce(&mut Evaluation)) -> Self {
        let mut evaluation = self.cursor.evaluate(0);
        lie(&mut evaluation);
        self.say(Fact::Evaluated(Box::new(evaluation)))
    }

    pub(crate) fn evaluate(self) -> Self {
        self.evaluate_as(|_| {})
    }

    /// The next step needs no device.
    pub(crate) fn compute(self) -> Self {
        self.begin().evaluate().end()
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
        self.begin().read(from).touch(Purpose::Step).end()
    }

    /// The next step needs no read.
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
        judge(
            &self.record,
            &self.events,
            &mut |digest| self.screens.get(digest).cloned(),
            &|_| None,
            Timestamp::UNIX_EPOCH,
        )
    }

    /// The node's own wait for the success criteria.
    pub(crate) fn watch(&self) -> Watch {
        Watch::new(self.record.spec.success_criteria.clone(), &self.history)
    }

    /// The controller runs the next step, which is a request that is answered with this body.
    pub(crate) fn http(mut self, body: &str) -> Self {
        let (index, status, message) = (self.step, StepStatus::Executed, String::new());
        self.note(Fact::StepStarted { index, path: None });
        let evaluation = Box::new(self.cursor.evaluate(0));
        let intent = serde_json::from_value(json!({"purpose": "step", "action": "a request"})).unwrap();
        let answer = Box::new(HttpAnswer { status: 200, body: body.to_owned(), ..HttpAnswer::default() });
        for fact in [
            Fact::Evaluated(evaluation),
            Fact::Intent(intent),
            Fact::Receipt { delivery: Delivery::Sent },
            Fact::Answered(answer),
            Fact::StepFinished { index, status, message, attempts: 1 },
        ] {
            self.note(fact);
        }
        self.step += 1;
        self
    }

    fn note(&mut self, fact: Fact) {
        fact.steer(&mut self.cursor).unwrap();
        self.record.controller_events.push(ControllerEvent { after: self.events.len(), at_ms: 0, fact });
    }

    pub(crate) fn open_segment(mut self) -> Self {
        if self.cursor.next() == Next::Move {
            let fact = Fact::Chosen { step: self.moves.next().map(Box::new) };
            self.history.hear(self.now_ms, &fact);
            self.note(fact);
        }
        let device = match self.cursor.next() {
            Next::Step(_, Runner::Device(device)) | Next::Read(device) | Next::Verify(device) => device,
            _ => None,
        };
        let span = Span { device, steps: None };
        let placement = self.record.placements.iter().find(|placement| placement.name == span.device).unwrap();
        let (device, epoch) = (Box::new(placement.device.clone()), placement.epoch);
        let plan_digest = self.record.spec.digest();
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
