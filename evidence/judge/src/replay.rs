//! Goes through a task's events once, and gathers what each step did and how each wait for criteria came out.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use crate::{
    Screens, claims,
    difference::{Before, Input, Outcome, Place},
    faults::Faults,
    watch::Watch,
    witness::{Look, Witness},
};
use tapproof_model::{
    doubt::{Doubt, DoubtKind},
    error::{Code, Error},
    event::{Blob, Delivery, Event, Fact, Intent, Purpose},
    ids::{DeviceId, Digest},
    plan::{Action, Criterion, Plan, Span},
    task::{Dismissal, EvidenceKind, EvidenceRef, StepResult, StepStatus, TaskRecord},
    traffic::Exchange,
};

pub(crate) struct Replay<'r> {
    record: &'r TaskRecord,
    plan: Arc<Plan>,
    /// The segments still to come.
    spans: std::vec::IntoIter<Span>,
    segment_open: bool,
    devices: BTreeMap<Option<String>, Device>,
    /// The device of the segment under way.
    current: Option<String>,
    step: Option<usize>,
    /// The steps that have reached the device.
    sent: Vec<bool>,
    open_intent: Option<Intent>,
    watch: Option<Watch>,
    /// The last input that is not optional, and the last input of any kind.
    pub input: Option<Input>,
    pub last_input_step: Option<usize>,
    /// Where a planner began: its first step that reached the device.
    outset: Option<Input>,
    /// Some success criterion did not hold there.
    pub differs_from_outset: bool,
    pub outcomes: Vec<Outcome>,
    pub steps: Vec<StepResult>,
    pub evidence: Vec<EvidenceRef>,
    evidence_seen: std::collections::HashSet<Digest>,
    pub doubts: Vec<Doubt>,
    pub limitations: Vec<String>,
    pub dismissed: Vec<Dismissal>,
    pub captured: BTreeMap<String, String>,
    pub exchanges: Vec<Exchange>,
    /// How many of them came before the run of looks on which the watch's criteria hold.
    exchanges_before: usize,
    pub retries: u32,
    /// The first reason, by a node's word or by the evidence, why the task could not go on.
    pub stop: Option<Error>,
}

struct Device {
    id: DeviceId,
    witness: Witness,
    faults: Faults,
    began_ms: u64,
}

impl<'r> Replay<'r> {
    pub(crate) fn of(record: &'r TaskRecord, events: &[Event], screens: &mut Screens<'_>) -> Self {
        let plan = Arc::new(record.spec.clone());
        let mut replay = Self {
            record,
            spans: plan.spans().into_iter(),
            segment_open: false,
            devices: BTreeMap::new(),
            current: None,
            step: None,
            sent: vec![false; plan.steps.len()],
            open_intent: None,
            watch: None,
            input: None,
            last_input_step: None,
            outset: None,
            differs_from_outset: false,
            outcomes: Vec::new(),
            steps: plan.steps.iter().enumerate().map(|(index, step)| not_run(index, step.clone())).collect(),
            evidence: Vec::new(),
            evidence_seen: Default::default(),
            doubts: Vec::new(),
            limitations: Vec::new(),
            dismissed: Vec::new(),
            captured: BTreeMap::new(),
            exchanges: Vec::new(),
            exchanges_before: 0,
            retries: 0,
            stop: None,
            plan,
        };
        let interruptions = interruptions(events);
        let read = events.iter().enumerate().try_for_each(|(at, event)| {
            if interruptions.contains(&at) {
                replay.interrupt_watch();
            }
            replay.take(event, screens)
        });
        if let Err(fault) = &read {
            replay.stop =
                Some(Error::new(Code::EvidenceUnavailable, format!("the evidence cannot be trusted: {fault}")));
        }
        let interrupted = replay.step;
        replay.interrupt_watch();
        replay.break_off();
        let is_sealed = events.last().is_none_or(|last| matches!(last.fact, Fact::Sealed { .. }));
        replay.doubt_the_unheard(interrupted, read.is_ok(), is_sealed);
        replay.weigh_faults();
        replay
    }

    fn weigh_faults(&mut self) {
        for (name, device) in &self.devices {
            let outcomes: Vec<&Outcome> = self.outcomes.iter().filter(|outcome| outcome.device == *name).collect();
            let (doubts, notes) = device.faults.weigh(&device.witness, &outcomes);
            self.doubts.extend(doubts);
            self.limitations.extend(notes);
        }
    }

    /// Every segment was run to its end.
    pub(crate) fn is_whole(&self) -> bool {
        self.spans.len() == 0 && !self.segment_open
    }

    fn take(&mut self, event: &Event, screens: &mut Screens<'_>) -> Result<(), String> {
        match &event.fact {
            Fact::SegmentStarted { .. } => self.start_segment(event)?,
            Fact::Captured { name, value } => self.capture(name, value)?,
            _ => {}
        }
        let device = self.devices.get_mut(&self.current).ok_or("it does not begin with a segment's start")?;
        if let Fact::Observed { look, requested_ms, screen: blob } = &event.fact {
            let screen =
                screens(&blob.digest).ok_or_else(|| format!("screen {} is missing or damaged", blob.digest.short()))?;
            let screen = Arc::new(Arc::unwrap_or_clone(screen).sanitized());
            let masked = screen.elements.iter().any(|element| element.masked);
            let look = Look {
                number: *look,
                requested_ms: *requested_ms,
                at_ms: event.at_ms,
                screen,
                digest: blob.digest.clone(),
            };
            device.witness.see(&look);
            device.faults.see(&device.witness, &look);
            self.watch.iter_mut().for_each(|watch| watch.see(&device.witness, &look));
            if self.watch.as_ref().is_some_and(|watch| watch.held_from == look.number) {
                self.exchanges_before = self.exchanges.len();
            }
            self.doubts.extend(look.screen.doubts.iter().filter(|doubt| doubt.kind.outlasts_screen()).cloned());
            self.limitations.extend(look.screen.limitations.iter().cloned());
            if let Some(step) = self.step.filter(|&step| !self.sent[step]) {
                self.steps[step].observation = Some(blob.digest.short().to_owned());
            }
            self.add_evidence(event, EvidenceKind::Hierarchy, "application/json", blob, masked);
            return Ok(());
        }
        device.witness.hear(event.at_ms, &event.fact);
        self.watch.iter_mut().for_each(|watch| watch.hear(&device.witness, &event.fact));
        if let Fact::Exchange(exchange) = &event.fact {
            device.faults.hear(&device.witness, exchange);
        }
        let (device_id, elapsed_ms) = (device.id.clone(), event.at_ms.saturating_sub(device.began_ms));

        match &event.fact {
            Fact::StepStarted { index } => {
                let step = self
                    .steps
                    .get_mut(*index)
                    .filter(|step| step.action.device == self.current && step.device_id.is_none());
                let step = step.ok_or("a step is not the plan's, or ran twice")?;
                (step.device_id, step.started_ms, self.step) = (Some(device_id), elapsed_ms, Some(*index));
                if let Action::Expect { criteria } = step.action.action.clone() {
                    self.start_watch(criteria);
                }
            }
            Fact::Intent(intent) => self.open_intent = Some(intent.clone()),
            Fact::Receipt { delivery } => self.receive(*delivery)?,
            Fact::Evidence { kind, mime, blob, redacted, after, .. } => {
                self.add_evidence(event, *kind, mime, blob, *redacted);
                for step in self.steps.iter_mut().filter(|step| after.contains(&step.index)) {
                    step.screenshot = Some(blob.digest.short().to_owned());
                }
            }
            Fact::Exchange(exchange) => {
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
            Fact::Doubt(doubt) => self.doubts.push(doubt.clone()),
            Fact::Limitation { message } => self.limitations.push(message.clone()),
            Fact::StepFinished { index, status, message, attempts } => {
                self.step.filter(|step| step == index).ok_or("a step ends that never began")?;
                let step = &mut self.steps[*index];
                (step.status, step.attempts, step.duration_ms) =
                    (*status, *attempts, elapsed_ms.saturating_sub(step.started_ms));
                step.message.clone_from(message);
                self.retries = self.retries.saturating_add(attempts.saturating_sub(1));
                self.finish_step(*index)?;
            }
            Fact::Verifying {} => {
                let own = self.plan.success_criteria.iter().filter(|criterion| criterion.device == self.current);
                self.start_watch(own.cloned().collect());
            }
            Fact::SegmentFinished { stop } => {
                self.break_off();
                self.segment_open = false;
                let crash = self.witness().and_then(Witness::crash).map(crate::crashed);
                self.stop = self.stop.take().or(crash).or(stop.clone());
            }
            _ => {}
        }
        Ok(())
    }

    fn start_segment(&mut self, event: &Event) -> Result<(), String> {
        let Fact::SegmentStarted { plan_digest, span, device, epoch } = &event.fact else { return Ok(()) };
        if event.task_id != self.record.task_id || *plan_digest != self.plan.digest_at(span.steps.end) {
            return Err("it is of another task or plan".into());
        }
        if self.segment_open || self.spans.as_slice().first() != Some(span) {
            return Err("its segments are not the plan's".into());
        }
        let placement = self.record.placements.iter().find(|placement| placement.name == span.device);
        if placement.is_none_or(|placement| placement.device.id != device.id || placement.epoch != *epoch) {
            return Err(format!("it is from {}, which this task had not leased", device.id));
        }
        self.segment_open = self.spans.next().is_some();
        self.current.clone_from(&span.device);
        let witness = || Witness::new(self.plan.clone(), span.device.clone(), device.platform);
        let entry = self.devices.entry(span.device.clone());
        let device = entry.or_insert_with(|| Device {
            id: device.id.clone(),
            witness: witness(),
            faults: Faults::default(),
            began_ms: event.at_ms,
        });
        device.witness.captured.clone_from(&self.captured);
        Ok(())
    }

    fn witness(&self) -> Option<&Witness> {
        self.devices.get(&self.current).map(|device| &device.witness)
    }

    fn fresh_look(&self) -> Option<&Look> {
        self.witness()?.fresh_look()
    }

    fn start_watch(&mut self, criteria: Vec<Criterion>) {
        // Criteria that use a value which was never captured get no watch, and so are never met.
        self.watch = self.witness().and_then(|witness| Some(Watch::new(witness.fill(&criteria).ok()?, witness)));
    }

    fn capture(&mut self, name: &str, value: &str) -> Result<(), String> {
        let (step, look) = (self.step.map(|step| &self.plan.steps[step].action), self.fresh_look());
        let shown = self.witness().zip(step.zip(look));
        if !shown.is_some_and(|(witness, (step, look))| claims::shows_capture(witness, step, look, name, value)) {
            return Err(format!("the value that it captured as {name} is not what its screen shows"));
        }
        self.captured.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    fn receive(&mut self, delivery: Delivery) -> Result<(), String> {
        let intent = self.open_intent.take().ok_or("a receipt has no intent")?;
        match delivery {
            Delivery::NotSent => return Ok(()),
            Delivery::Unknown => self.open_intent = Some(intent.clone()),
            Delivery::Sent => {}
        }
        if intent.purpose == Purpose::Dismiss {
            self.dismissed.push(Dismissal { step: self.step, action: intent.action.clone() });
        }
        let Some(index) = self.step.filter(|_| intent.purpose == Purpose::Step) else {
            self.input.iter_mut().for_each(|input| input.note_other_touch(&self.current));
            return Ok(());
        };
        if std::mem::replace(&mut self.sent[index], true) {
            return Ok(());
        }
        if let Some(witness) = self.witness().filter(|_| self.outset.is_none() && self.plan.is_chosen(index)) {
            let (typed, at_ms) = (witness.typed.clone(), witness.acted_ms);
            let before = witness.last.clone().map(|look| (None, Before { look, typed, at_ms }));
            self.outset = Some(Input::new(index, before.into_iter().collect()));
        }
        let step = &mut self.steps[index];
        (step.element, step.point, step.to, step.selector) = (intent.element, intent.point, intent.to, intent.selector);
        if step.action.action.is_input() {
            self.last_input_step = Some(index);
        }
        if step.action.action.is_input() && !step.action.optional {
            let before = self.devices.iter().filter_map(|(name, device)| {
                let witness = &device.witness;
                let acted = *name == self.current;
                let look = if acted { witness.before_action.clone()? } else { witness.last.clone()? };
                let at_ms = if acted { witness.acted_ms } else { look.at_ms };
                Some((name.clone(), Before { look, typed: witness.typed.clone(), at_ms }))
            });
            self.input = Some(Input::new(index, before.collect()));
        } else {
            self.input.iter_mut().for_each(|input| input.note_other_touch(&self.current));
        }
        Ok(())
    }

    /// Holds the node's word for a step against the evidence.
    fn finish_step(&mut self, index: usize) -> Result<(), String> {
        let failure = self.end_watch();
        let step = &mut self.steps[index];
        self.step = None;
        if self.open_intent.is_some() {
            step.status = StepStatus::Unknown;
        }
        if step.status == StepStatus::Skipped {
            return self.check_skip(index, failure.is_some());
        }
        if step.status != StepStatus::Executed {
            return Ok(());
        }
        if step.action.action.is_input() && !self.sent[index] && !matches!(step.action.action, Action::Select { .. }) {
            return Err(format!("step {} is said to have run, and has no receipt", index + 1));
        }
        if let (Action::Expect { .. }, Some(failure)) = (&step.action.action, failure) {
            (step.status, step.message) = (StepStatus::Failed, failure.message.clone());
            self.stop.get_or_insert(failure);
        }
        Ok(())
    }

    /// An optional step may be skipped only for want of what it waits for, and no step once it has touched the device.
    fn check_skip(&mut self, index: usize, is_unmet: bool) -> Result<(), String> {
        let step = &self.plan.steps[index];
        let lie = |why: &str| Err(format!("step {} is said to have been skipped, and {why}", index + 1));
        if self.sent[index] {
            return lie("reached the device");
        }
        match (&step.action, self.witness().zip(self.fresh_look())) {
            _ if !step.optional => {}
            (Action::Expect { .. }, Some(_)) if is_unmet => {}
            (Action::Expect { .. }, Some(_)) => return lie("its criteria were met"),
            (action, Some((witness, look))) if claims::shows_absence(witness, action, look) => {}
            _ => {
                let message = format!("step {} ({step}) was skipped, and no screen shows its target absent", index + 1);
                self.doubts.push(Doubt::new(DoubtKind::UnprovedSkip, message));
            }
        }
        Ok(())
    }

    /// Closes the wait for criteria that is under way, and says why they were not met.
    fn end_watch(&mut self) -> Option<Error> {
        let (Some(watch), Some(device)) = (self.watch.take(), self.devices.get(&self.current)) else {
            return Some(Error::new(Code::VerificationFailed, "its criteria were never looked for"));
        };
        let (name, step, exchanges_before) = (&self.current, self.step, self.exchanges_before);
        let place = Place { name, device: &device.id, step, exchanges_before };
        let since = |input| Outcome::of(&watch, &device.witness, input, place);
        let outcome = since(self.input.as_ref());
        self.differs_from_outset |= self.outset.is_some() && since(self.outset.as_ref()).differs();
        let failure = outcome.failure.clone();
        self.outcomes.push(outcome);
        failure
    }

    /// The events end, or a segment does, perhaps in the middle of a step.
    fn break_off(&mut self) {
        self.end_watch();
        let Some(step) = self.step.take() else { return };
        let (status, message) =
            match (self.open_intent.is_some(), self.sent[step], self.segment_open && self.stop.is_none()) {
                (true, ..) => (StepStatus::Unknown, "it was interrupted, and may have reached the device"),
                (_, true, _) => (StepStatus::Unknown, "it reached the device, and was then interrupted"),
                (.., true) if self.steps[step].action.action.is_input() => {
                    (StepStatus::Unknown, "nothing more was heard of it")
                }
                _ => (StepStatus::Skipped, "it was interrupted before it touched the device"),
            };
        (self.steps[step].status, self.steps[step].message) = (status, message.to_owned());
    }

    /// Criteria that were holding when the task was stopped had no time to last, which is not the app's doing.
    fn interrupt_watch(&mut self) {
        let is_holding = |watch: &Watch| matches!(watch.standing(), crate::Standing::Holding { .. });
        if !self.watch.as_ref().is_some_and(is_holding) {
            return;
        }
        self.end_watch();
        let message = format!("it held, but the task was stopped before it had held for {} ms", self.plan.stable_ms);
        for assertion in self.outcomes.last_mut().into_iter().flat_map(|outcome| &mut outcome.assertions) {
            assertion.message.clone_from(&message);
        }
    }

    /// A node runs ahead of what its controller has stored. So a step is skipped only if its segment was read up to
    /// the seal, or was never sent. `interrupted` is the step that was under way where the reading ended.
    fn doubt_the_unheard(&mut self, interrupted: Option<usize>, is_trusted: bool, is_sealed: bool) {
        let spans = self.plan.spans();
        let begun = spans.len() - self.spans.len();
        let whole = if is_trusted && is_sealed { begun } else { begun.saturating_sub(1) };
        let sent = match self.record.segments_sent {
            Some(sent) => sent as usize,
            None if self.record.placements.is_empty() => 0,
            None if !is_trusted => spans.len(),
            // A segment is sent once the one before it is sealed, unless that one stopped the task.
            None => whole + usize::from(!is_sealed || self.stop.is_none()),
        };
        for index in spans.iter().take(sent).skip(whole).flat_map(|span| span.steps.clone()) {
            let step = &mut self.steps[index];
            if step.status == StepStatus::Skipped && (step.device_id.is_none() || interrupted == Some(index)) {
                (step.status, step.message) =
                    (StepStatus::Unknown, "the evidence is incomplete, and the node may have run it".to_owned());
            }
        }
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
fn interruptions(events: &[Event]) -> BTreeSet<usize> {
    let (mut places, mut unfinished_step) = (BTreeSet::new(), None);
    for (at, event) in events.iter().enumerate() {
        match &event.fact {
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

fn not_run(index: usize, action: tapproof_model::plan::Step) -> StepResult {
    StepResult {
        index,
        action,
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
