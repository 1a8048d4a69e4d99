//! A task's events and its controller's own, in the order in which they happened, each with the step that it belongs to.
//! The judge and every report read a task through this.

use std::borrow::Cow;

use tapproof_plan::cursor::Cursor;
use tapproof_protocol::{
    event::{Event, Fact},
    task::TaskRecord,
};
use tapproof_types::ids::DeviceId;

pub struct Entry<'t> {
    pub fact: Cow<'t, Fact>,
    /// The time on its node's clock. For the controller's own entries, it is the time since the task's start.
    pub at_ms: u64,
    /// The index of the step that it begins, ends or comes during.
    pub step: Option<usize>,
    /// The device of its segment, and the event as that device's node sent it. `None` for the controller's own entries.
    pub from: Option<(&'t DeviceId, &'t Event)>,
}

/// It leaves out what a node said after the controller had given it up and gone on without it.
pub fn timeline<'t>(record: &'t TaskRecord, events: &'t [Event]) -> Vec<Entry<'t>> {
    let (mut entries, mut own) = (Vec::with_capacity(events.len()), record.controller_events.iter().peekable());
    let (mut device, mut step, mut first_format) = (None, None, FirstFormat::of(record));
    let mut add = |fact: Cow<'t, Fact>, at_ms, from| {
        let during = match *fact {
            Fact::StepStarted { index, .. } => Some(*step.insert(index)),
            Fact::StepFinished { .. } | Fact::SegmentFinished { .. } | Fact::Stopped { .. } => step.take(),
            _ => step,
        };
        entries.push(Entry { fact, at_ms, step: during, from });
    };
    'events: for (count, event) in events.iter().enumerate() {
        while let Some(next) = own.next_if(|next| next.after <= count) {
            add(Cow::Borrowed(&next.fact), next.at_ms, None);
            if matches!(next.fact, Fact::Stopped { is_unheard: true, .. }) {
                break 'events;
            }
        }
        if let Fact::SegmentStarted { device: info, .. } = &event.fact {
            device = Some(&info.id);
            first_format.move_before(event).into_iter().for_each(|chosen| add(Cow::Owned(chosen), 0, None));
        }
        let Some(device) = device else { break };
        add(Cow::Borrowed(&event.fact), event.at_ms, Some((device, event)));
    }
    own.for_each(|next| add(Cow::Borrowed(&next.fact), next.at_ms, None));
    first_format.move_left().into_iter().for_each(|chosen| add(Cow::Owned(chosen), 0, None));
    entries
}

impl Entry<'_> {
    /// Tells the interpreter, unless it is not its speaker's to say.
    pub fn steer(&self, cursor: &mut Cursor) -> Result<(), String> {
        match self.from {
            Some(_) => self.fact.steer_from_node(cursor),
            None => self.fact.steer(cursor).map_err(|violation| violation.to_string()),
        }
    }
}

/// Version 0.1.0 added a planner's moves to the stored plan, and named each in the span of its segment.
struct FirstFormat<'t> {
    record: &'t TaskRecord,
    /// The place in the plan of the next move.
    next: usize,
}

impl<'t> FirstFormat<'t> {
    fn of(record: &'t TaskRecord) -> Self {
        Self { record, next: record.spec.given().len() }
    }

    fn move_before(&mut self, event: &Event) -> Option<Fact> {
        let Fact::SegmentStarted { span, .. } = &event.fact else { return None };
        let steps = span.steps.as_ref().filter(|_| self.record.spec.given_steps.is_some() && event.segment > 0)?;
        if steps.is_empty() { Some(Fact::Chosen { step: None }) } else { self.move_left() }
    }

    /// At the end, the move that policy refused, if there was one.
    fn move_left(&mut self) -> Option<Fact> {
        let step = self.record.spec.steps.get(self.next)?;
        self.next += 1;
        Some(Fact::Chosen { step: Some(Box::new(step.clone())) })
    }
}
