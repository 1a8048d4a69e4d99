//! Goes through a task's events once, and gathers what each step did and how each wait for criteria came out.

mod step;
mod unheard;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use tapproof_plan::{
    Criterion, Plan,
    cursor::{Cursor, DeviceName, Next, StepRun},
    traffic::Exchange,
};
use tapproof_protocol::{
    event::{Event, Fact, Intent},
    task::{Dismissal, EvidenceKind, EvidenceRef, StepResult, StepStatus, TaskRecord},
};
use tapproof_screen::doubt::Doubt;
use tapproof_types::{
    error::{Code, Error},
    ids::{Blob, DeviceId, Digest},
};

use self::unheard::Unheard;
use crate::{
    Blobs, Screens,
    condition::Condition,
    difference::{Input, Outcome},
    faults::Faults,
    history::{History, ScreenRead},
    timeline::Entry,
    watch::Watch,
};

pub(crate) struct Replay<'r> {
    record: &'r TaskRecord,
    blobs: &'r Blobs<'r>,
    pub plan: Arc<Plan>,
    cursor: Cursor,
    segments_begun: usize,
    devices: BTreeMap<DeviceName, Device>,
    /// The device of the latest segment.
    current: DeviceName,
    step: Option<usize>,
    /// Whether the step under way has reached the device.
    is_sent: bool,
    open_intent: Option<Intent>,
    watch: Option<Watch>,
    condition: Option<Condition>,
    /// What the screen showed of the condition of the step under way.
    decided_by: Option<String>,
    unheard: Option<Unheard>,
    /// What stays unknown if the seal of the segment that has just finished never comes.
    unsealed: Option<Unheard>,
    /// A step was skipped that had no leave to be.
    has_gap: bool,
    /// Every step and every wait for criteria was run to its end.
    pub is_whole: bool,
    /// The last input that is not optional, and the last input of any kind.
    pub input: Option<Input>,
    pub last_input_step: Option<usize>,
    /// Where a planner began: its first step that reached the device.
    outset: Option<Input>,
    /// Some success criterion did not hold there.
    pub differs_from_outset: bool,
    /// Those of the teardown are left out.
    pub outcomes: Vec<Outcome>,
    pub steps: Vec<StepResult>,
    pub evidence: Vec<EvidenceRef>,
    evidence_seen: HashSet<Digest>,
    pub doubts: Vec<Doubt>,
    /// A flow's taps that were a matter of luck, each with its step.
    pub weak_taps: Vec<(usize, String)>,
    pub limitations: Vec<String>,
    pub dismissed: Vec<Dismissal>,
    pub captured: BTreeMap<String, String>,
    pub exchanges: Vec<Exchange>,
    /// How many of them came before the run of reads on which the watch's criteria hold.
    exchanges_before: usize,
    pub retries: u32,
    /// The first reason, by a node's word or by the evidence, why the task could not go on.
    pub stop: Option<Error>,
    /// The first reason why a step of the teardown was not done.
    pub teardown_stop: Option<Error>,
}

struct Device {
    id: DeviceId,
    history: History,
    faults: Faults,
    began_ms: u64,
    /// The teardown has begun to act on it, so what its app does from now on is not held against it.
    is_torn_down: bool,
}

impl<'r> Replay<'r> {
    pub(crate) fn of(
        record: &'r TaskRecord,
        entries: &[Entry<'_>],
        screens: &mut Screens<'_>,
        blobs: &'r Blobs<'r>,
    ) -> Self {
        let plan = Arc::new(record.spec.clone());
        let mut replay = Self {
            record,
            blobs,
            cursor: Cursor::new(plan.clone(), &record.task_id),
            segments_begun: 0,
            devices: BTreeMap::new(),
            current: None,
            step: None,
            is_sent: false,
            open_intent: None,
            watch: None,
            condition: None,
            decided_by: None,
            unheard: None,
            unsealed: None,
            has_gap: false,
            is_whole: false,
            input: None,
            last_input_step: None,
            outset: None,
            differs_from_outset: false,
            outcomes: Vec::new(),
            steps: Vec::new(),
            evidence: Vec::new(),
            evidence_seen: HashSet::new(),
            doubts: Vec::new(),
            weak_taps: Vec::new(),
            limitations: Vec::new(),
            dismissed: Vec::new(),
            captured: BTreeMap::new(),
            exchanges: Vec::new(),
            exchanges_before: 0,
            retries: 0,
            stop: None,
            teardown_stop: None,
            plan,
        };
        let interruptions = interruptions(entries);
        let is_changed = record.plan_digest != record.spec.digest();
        let read = entries.iter().enumerate().try_for_each(|(at, entry)| {
            if is_changed {
                return Err(OF_ANOTHER_PLAN.to_owned());
            }
            if interruptions.contains(&at) {
                replay.interrupt_watch();
            }
            replay.take(entry, screens)
        });
        if let Err(fault) = &read {
            replay.stop =
                Some(Error::new(Code::EvidenceUnavailable, format!("the evidence cannot be trusted: {fault}")));
        }
        replay.end(read.is_ok());
        replay
    }

    /// The events are over. Whatever they did not reach is listed as not run, or as unknown.
    fn end(&mut self, is_trusted: bool) {
        let unsealed = self.unsealed.take().filter(|_| is_trusted);
        let unheard = self.unheard.take().or(unsealed).or_else(|| self.unheard_at_the_end(is_trusted));
        self.interrupt_watch();
        self.break_off(self.cursor.segment().is_some() && self.stop.is_none());
        self.is_whole &= !self.has_gap && self.cursor.next() == Next::Done && self.cursor.segment().is_none();
        while self.cursor.next() != Next::Done {
            self.cursor.stop();
        }
        self.list_new_runs();
        unheard.into_iter().for_each(|unheard| self.mark_unknown(unheard));
        self.weigh_faults();
    }

    fn weigh_faults(&mut self) {
        for (name, device) in &self.devices {
            let outcomes: Vec<&Outcome> = self.outcomes.iter().filter(|outcome| outcome.device == *name).collect();
            let (doubts, notes) = device.faults.weigh(&device.history, &outcomes);
            self.doubts.extend(doubts);
            self.limitations.extend(notes);
        }
    }

    fn take(&mut self, entry: &Entry<'_>, screens: &mut Screens<'_>) -> Result<(), String> {
        let (fact, was_in_teardown) = (&*entry.fact, self.cursor.is_in_teardown());
        self.check_claim(entry)?;
        entry.steer(&mut self.cursor)?;
        self.list_new_runs();
        // What went wrong in the teardown, or after the steps had been given up, has no bearing on what they proved.
        self.is_whole |= !was_in_teardown && self.cursor.is_in_teardown() && !self.cursor.has_stopped();
        let (mut device_id, mut elapsed_ms) = (None, entry.at_ms);
        match (entry.from, self.devices.get_mut(&self.current)) {
            (Some((_, event)), Some(device)) => {
                device.history.values.clone_from(self.cursor.values());
                (device_id, elapsed_ms) = (Some(device.id.clone()), entry.at_ms.saturating_sub(device.began_ms));
                self.take_from_node(event, screens)?;
            }
            (None, Some(device)) if matches!(fact, Fact::Chosen { .. }) => device.history.hear(entry.at_ms, fact),
            _ => {}
        }
        match fact {
            Fact::StepStarted { index, .. } => {
                if let Some(before) = index.checked_sub(1).filter(|&before| self.cursor.runs()[before].was_retried) {
                    self.steps[before].retried = self.steps[before].status == StepStatus::Failed;
                }
                let step = &mut self.steps[*index];
                step.device_id = device_id.filter(|_| step.action.action.needs_device());
                (step.started_ms, self.step, self.is_sent, self.open_intent) = (elapsed_ms, Some(*index), false, None);
                self.start_wait();
            }
            Fact::Evaluated(evaluation) if evaluation.error.is_none() => self.start_wait(),
            Fact::Intent(intent) => self.open_intent = Some(intent.clone()),
            Fact::Receipt { delivery } => self.receive(*delivery)?,
            Fact::Doubt(doubt) if !was_in_teardown => {
                self.doubts.push(Doubt { step: self.step.filter(|_| self.plan.flow.is_some()), ..doubt.clone() });
            }
            Fact::Doubt(Doubt { message, .. }) | Fact::Limitation { message } => self.limitations.push(message.clone()),
            Fact::StepFinished { index, status, message, attempts } => {
                let (step, run) = (&mut self.steps[*index], &self.cursor.runs()[*index]);
                (step.status, step.attempts, step.duration_ms) =
                    (*status, *attempts, elapsed_ms.saturating_sub(step.started_ms));
                let own = run.note.as_ref().filter(|_| *status == StepStatus::Executed);
                step.message = own.unwrap_or(message).clone();
                step.message.extend(self.decided_by.take().map(|why| format!(" ({why})")));
                step.log.clone_from(&run.log);
                self.retries = self.retries.saturating_add(attempts.saturating_sub(1));
                self.finish_step(*index)?;
                let step = &mut self.steps[*index];
                if self.cursor.runs()[*index].was_forgiven && step.status == StepStatus::Failed {
                    (step.status, step.message) =
                        (StepStatus::Skipped, format!("it is optional, and {}", step.message));
                }
            }
            Fact::Verifying {} => {
                let own = self.plan.success_criteria.iter().filter(|criterion| criterion.device == self.current);
                let own: Vec<Criterion> = own.cloned().collect();
                self.watch = self.history().and_then(|history| Some(Watch::new(history.fill(&own).ok()?, history)));
            }
            Fact::SegmentFinished { stop } => {
                self.break_off(true);
                let crash = self.history().and_then(History::crash).map(crate::crashed);
                self.note_stop(crash.or(stop.clone()), was_in_teardown);
            }
            Fact::Stopped { error, is_unheard } => {
                self.interrupt_watch();
                self.break_off(*is_unheard);
                self.note_stop(Some(error.clone()), was_in_teardown);
            }
            _ => {}
        }
        Ok(())
    }

    /// Holds what an entry says against the record and the screens, before the interpreter goes by it.
    fn check_claim(&mut self, entry: &Entry<'_>) -> Result<(), String> {
        match (&*entry.fact, entry.from) {
            (Fact::SegmentStarted { .. }, Some((_, event))) => self.start_segment(event)?,
            (Fact::Captured { name, value }, _) => self.capture(name, value)?,
            (Fact::Decided { holds }, _) => self.decide(*holds)?,
            (Fact::SegmentFinished { .. }, _) => self.unsealed = self.rest_of_segment(),
            (Fact::Sealed { .. }, _) => self.unsealed = None,
            (Fact::Stopped { is_unheard: true, .. }, None) => self.unheard = self.one_unheard_segment(),
            _ => {}
        }
        Ok(())
    }

    fn take_from_node(&mut self, event: &Event, screens: &mut Screens<'_>) -> Result<(), String> {
        let counts = !self.cursor.is_in_teardown() || self.step.is_none();
        let Some(device) = self.devices.get_mut(&self.current) else { return Ok(()) };
        if let Fact::Observed { number, requested_ms, screen: blob } = &event.fact {
            let screen =
                screens(&blob.digest).ok_or_else(|| format!("screen {} is missing or damaged", blob.digest.short()))?;
            let screen = Arc::new(Arc::unwrap_or_clone(screen).sanitized());
            let masked = screen.elements.iter().any(|element| element.masked);
            let (number, requested_ms, digest) = (*number, *requested_ms, blob.digest.clone());
            let read = ScreenRead { number, requested_ms, at_ms: event.at_ms, screen, digest };
            device.history.see(&read);
            self.watch.iter_mut().for_each(|watch| watch.see(&device.history, &read));
            self.condition.iter_mut().for_each(|condition| condition.see(&device.history, &read));
            if self.watch.as_ref().is_some_and(|watch| watch.held_from == read.number) {
                self.exchanges_before = self.exchanges.len();
            }
            if counts && !device.is_torn_down {
                device.faults.see(&device.history, &read);
                self.doubts.extend(read.screen.doubts.iter().filter(|doubt| doubt.kind.outlasts_screen()).cloned());
            }
            self.limitations.extend(read.screen.limitations.iter().cloned());
            self.limitations.extend(read.screen.downloads.iter().map(|own| format!("the app gave the download {own}")));
            if let Some(step) = self.step.filter(|_| !self.is_sent) {
                self.steps[step].observation = Some(blob.digest.short().to_owned());
            }
            self.add_evidence(event, EvidenceKind::Hierarchy, "application/json", blob, masked);
            return Ok(());
        }
        device.is_torn_down |= !counts;
        device.history.hear(event.at_ms, &event.fact);
        self.watch.iter_mut().for_each(|watch| watch.hear(&device.history, &event.fact));
        self.condition.iter_mut().for_each(|condition| condition.hear(&event.fact));
        match &event.fact {
            Fact::Evidence { kind, mime, blob, redacted, after, .. } => {
                self.add_evidence(event, *kind, mime, blob, *redacted);
                for &index in after {
                    self.steps
                        .get_mut(index)
                        .into_iter()
                        .for_each(|step| step.screenshot = Some(blob.digest.short().to_owned()));
                }
            }
            Fact::Compared { criterion, picture } => {
                let content = |digest: &Digest| {
                    (self.blobs)(digest).ok_or_else(|| format!("picture {} is missing or damaged", digest.short()))
                };
                let history = &mut device.history;
                let check = history.checks().nth(*criterion).and_then(|check| history.fill(check).ok());
                let check = check.filter(|_| history.fresh_read().is_some()).ok_or(UNASKED_PICTURE)?;
                let baseline = history.baseline_of(&check).map(|file| content(&file.digest)).transpose()?;
                let comparison =
                    history.compare(&check, &content(picture)?, baseline.as_deref()).ok_or(UNASKED_PICTURE)?;
                history.note_comparison(&comparison);
                self.watch.iter_mut().for_each(|watch| watch.note_comparison(history, &comparison));
            }
            Fact::Exchange(exchange) => {
                if !device.is_torn_down {
                    device.faults.hear(&device.history, exchange);
                }
                let device_id = device.id.clone();
                let is_in_force = |step: &StepResult| {
                    step.action.action.requests().is_some() && step.device_id.as_ref() == Some(&device_id)
                };
                if exchange.step.is_some_and(|step| !self.steps.get(step).is_some_and(is_in_force)) {
                    return Err("a request is said to have met a rule that was not in force".into());
                }
                if let Some(body) = &exchange.body {
                    self.add_evidence(event, EvidenceKind::Response, "application/json", body, true);
                }
                self.exchanges.push(Exchange { device_id: Some(device_id), ..(**exchange).clone() });
            }
            _ => {}
        }
        Ok(())
    }

    fn list_new_runs(&mut self) {
        let new = self.cursor.runs().iter().enumerate().skip(self.steps.len());
        self.steps.extend(new.map(|(index, run)| not_run(index, run)));
    }

    fn note_stop(&mut self, error: Option<Error>, is_in_teardown: bool) {
        let first = if is_in_teardown { &mut self.teardown_stop } else { &mut self.stop };
        *first = first.take().or(error);
    }

    fn start_segment(&mut self, event: &Event) -> Result<(), String> {
        let Fact::SegmentStarted { plan_digest, span, device, epoch } = &event.fact else { return Ok(()) };
        if event.task_id != self.record.task_id || !self.record.is_plan_of(plan_digest, span) {
            return Err(OF_ANOTHER_PLAN.to_owned());
        }
        let placement = self.record.placements.iter().find(|placement| placement.name == span.device);
        if placement.is_none_or(|placement| placement.device.id != device.id || placement.epoch != *epoch) {
            return Err(format!("it is from {}, which this task had not leased", device.id));
        }
        self.segments_begun += usize::from(self.cursor.segment().is_none());
        self.current.clone_from(&span.device);
        self.devices.entry(span.device.clone()).or_insert_with(|| Device {
            id: device.id.clone(),
            history: History::new(self.plan.clone(), span.device.clone(), device.platform),
            faults: Faults::default(),
            began_ms: event.at_ms,
            is_torn_down: false,
        });
        Ok(())
    }

    fn history(&self) -> Option<&History> {
        self.devices.get(&self.current).map(|device| &device.history)
    }

    fn fresh_read(&self) -> Option<&ScreenRead> {
        self.history()?.fresh_read()
    }

    fn add_evidence(&mut self, event: &Event, kind: EvidenceKind, mime: &str, blob: &Blob, redacted: bool) {
        let Some(device) = self.devices.get(&self.current).filter(|_| self.evidence_seen.insert(blob.digest.clone()))
        else {
            return;
        };
        let started: Timestamp = self.record.started_at.unwrap_or(self.record.created_at);
        let elapsed = SignedDuration::from_millis(event.at_ms.saturating_sub(device.began_ms).try_into().unwrap_or(0));
        self.evidence.push(EvidenceRef {
            id: blob.digest.short().to_owned(),
            kind,
            mime: mime.to_owned(),
            uri: format!("tapproof://tasks/{}/evidence/{}", self.record.task_id, blob.digest.short()),
            bytes: blob.bytes,
            sha256: blob.digest.clone(),
            created_at: started.checked_add(elapsed).unwrap_or(started),
            redacted,
            device_id: Some(device.id.clone()),
            step: self.step,
        });
    }
}

/// The places of the events that end a wait from outside: a segment's stop, and the step that it cut short.
fn interruptions(entries: &[Entry<'_>]) -> BTreeSet<usize> {
    let (mut places, mut unfinished_step) = (BTreeSet::new(), None);
    for (at, entry) in entries.iter().enumerate() {
        match &*entry.fact {
            Fact::SegmentStarted { .. } | Fact::Verifying {} => unfinished_step = None,
            Fact::StepFinished { status, .. } => unfinished_step = (*status != StepStatus::Executed).then_some(at),
            Fact::SegmentFinished { stop: Some(stop) } => {
                places.insert(at);
                places.extend(unfinished_step.filter(|_| stop.code != Code::VerificationFailed));
            }
            _ => {}
        }
    }
    places
}

fn not_run(index: usize, run: &StepRun) -> StepResult {
    StepResult {
        index,
        path: run.path.unless_index(index),
        run: run.run,
        action: (*run.shown).clone(),
        retried: false,
        log: Vec::new(),
        status: StepStatus::Skipped,
        message: "the task stopped before it".to_owned(),
        attempts: 0,
        device_id: None,
        started_ms: 0,
        duration_ms: 0,
        observation: None,
        screenshot: None,
        element: None,
        point: None,
        to: None,
        selector: None,
    }
}

const OF_ANOTHER_PLAN: &str = "it is of another task or plan";
const UNASKED_PICTURE: &str = "a picture is said to have been compared, which no criterion and screen bear out";
