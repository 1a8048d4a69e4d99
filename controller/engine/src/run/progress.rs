//! Where a task stands in its plan, worked out from what is stored of it. It has no I/O, so a restart finds the same place.

use std::{collections::BTreeMap, sync::Arc};

use tapproof_plan::cursor::{Cursor, DeviceName};
use tapproof_protocol::{
    event::{ControllerEvent, Event, Fact},
    task::{StepStatus, TaskRecord},
};
use tapproof_types::error::{Code, Error};

pub(super) struct Progress {
    pub cursor: Cursor,
    /// The facts that have steered the cursor.
    journal: Vec<Fact>,
    devices: BTreeMap<DeviceName, Stay>,
    /// How many of the nodes' events it has taken.
    pub events: usize,
    /// How many segments those seal.
    pub segments: u32,
    /// How many they end. That is one more if the last was given up before its seal came.
    pub segments_ended: u32,
    /// What the controller has done since the record was last saved.
    pub unsaved: Vec<ControllerEvent>,
    /// Something has run that may have left something to clean up.
    pub has_run: bool,
    /// A segment was given up without its seal, so no other can follow it.
    pub has_lost_node: bool,
    /// Why the last segment was stopped, if it was.
    pub node_stop: Option<Error>,
    /// The size of the HTTP answers that are on record.
    pub answer_bytes: usize,
}

/// A task's stay on one device.
#[derive(Default)]
struct Stay {
    /// How much of the journal its node knows.
    told: usize,
    /// Its logs and video are yet to be gathered.
    is_open: bool,
}

impl Progress {
    pub(super) fn new(record: &TaskRecord) -> Self {
        Self {
            cursor: Cursor::new(Arc::new(record.spec.clone()), &record.task_id),
            journal: Vec::new(),
            devices: BTreeMap::new(),
            events: 0,
            segments: 0,
            segments_ended: 0,
            unsaved: Vec::new(),
            has_run: false,
            has_lost_node: false,
            node_stop: None,
            answer_bytes: 0,
        }
    }

    /// Takes all that an earlier daemon, or an earlier try for a device, had done itself, and the events before that.
    pub(super) fn take_record(&mut self, own: &[ControllerEvent], events: &[Event]) -> Result<(), Error> {
        for ControllerEvent { after, fact, .. } in own {
            self.take_events(events.get(self.events..*after).unwrap_or_default())?;
            self.take_own(fact)?;
        }
        Ok(())
    }

    /// Takes the nodes' next events. After one that goes against the plan, they are only counted.
    pub(super) fn take_events(&mut self, events: &[Event]) -> Result<(), Error> {
        let mut taken = Ok(());
        for Event { fact, segment, .. } in events {
            self.events += 1;
            match fact {
                Fact::SegmentFinished { stop } => (self.segments_ended, self.node_stop) = (segment + 1, stop.clone()),
                Fact::Sealed { .. } => self.segments = segment + 1,
                _ => {}
            }
            taken = taken.and_then(|()| self.take_event(fact));
        }
        taken.map_err(|why| Error::new(Code::EvidenceUnavailable, format!("the evidence cannot be trusted: {why}")))
    }

    /// Something that the controller has just done. `at_ms` is from the task's start.
    pub(super) fn note(&mut self, at_ms: u64, fact: Fact) -> Result<(), Error> {
        self.take_own(&fact)?;
        self.unsaved.push(ControllerEvent { after: self.events, at_ms, fact });
        Ok(())
    }

    /// What a device's node has yet to be told, and whether it has been told anything.
    pub(super) fn journal_for(&self, device: &DeviceName) -> (Vec<Fact>, bool) {
        let told = self.devices.get(device).map(|stay| stay.told);
        (self.journal[told.unwrap_or(0)..].to_vec(), told.is_some())
    }

    /// The devices on which the task has begun, and whose logs and video are yet to be gathered.
    pub(super) fn open_devices(&self) -> Vec<DeviceName> {
        self.devices.iter().filter(|(_, stay)| stay.is_open).map(|(device, _)| device.clone()).collect()
    }

    fn take_event(&mut self, fact: &Fact) -> Result<(), String> {
        let device = self.cursor.segment().cloned();
        fact.steer_from_node(&mut self.cursor)?;
        self.add_to_journal(fact);
        if let (Some(device), Fact::SegmentFinished { .. }) = (device, fact) {
            let is_open = self.cursor.is_to_verify(&device);
            self.devices.insert(device, Stay { told: self.journal.len(), is_open });
        }
        Ok(())
    }

    fn take_own(&mut self, fact: &Fact) -> Result<(), Error> {
        let astray = |why| Error::new(Code::Internal, format!("the controller went against its plan: {why}"));
        fact.steer(&mut self.cursor).map_err(astray)?;
        self.add_to_journal(fact);
        Ok(())
    }

    fn add_to_journal(&mut self, fact: &Fact) {
        match fact {
            Fact::StepFinished { status: StepStatus::Unsupported | StepStatus::Denied, .. } => {}
            Fact::StepFinished { .. } | Fact::Intent(_) | Fact::Verifying {} => self.has_run = true,
            Fact::Stopped { is_unheard: true, .. } => (self.has_run, self.has_lost_node) = (true, true),
            Fact::Answered(answer) => self.answer_bytes += answer.body.len(),
            _ => {}
        }
        self.journal.extend(fact.steers().then(|| fact.clone()));
    }
}
