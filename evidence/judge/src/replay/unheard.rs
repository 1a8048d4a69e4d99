//! A node runs ahead of what its controller has stored. So a step is skipped only if its segment was read up to the
//! seal, or was never sent; any other may have run.

use tapproof_plan::{
    Section, StepPath,
    cursor::{DeviceName, Next, Runner},
};
use tapproof_protocol::task::StepStatus;

use super::Replay;

/// The steps that a node may have run without the evidence telling of it.
pub(super) struct Unheard {
    from: usize,
    /// Those of one segment on this device. Without it, all of them.
    device: Option<DeviceName>,
}

impl Replay<'_> {
    /// The segment that is open was cut short, or else the next one was sent and nothing came of it.
    pub(super) fn one_unheard_segment(&self) -> Option<Unheard> {
        let device = match (self.cursor.segment(), self.cursor.next()) {
            (_, Next::Stop) => return None,
            (Some(device), _) => device.clone(),
            (None, Next::Step(_, Runner::Device(device))) => device,
            (None, _) => return None,
        };
        Some(Unheard { from: self.first_open_step(), device: Some(device) })
    }

    /// The steps that the open segment has not told of.
    pub(super) fn rest_of_segment(&self) -> Option<Unheard> {
        Some(Unheard { from: self.first_open_step(), device: Some(self.cursor.segment()?.clone()) })
    }

    /// What is unheard where the events end, or where they can no longer be trusted.
    pub(super) fn unheard_at_the_end(&self, is_trusted: bool) -> Option<Unheard> {
        let everything = Some(Unheard { from: self.first_open_step(), device: None });
        let whole = self.segments_begun - usize::from(self.cursor.segment().is_some());
        let sent = match self.record.segments_sent {
            _ if self.record.placements.is_empty() => 0,
            Some(sent) if is_trusted || self.record.controller_events.is_empty() => sent as usize,
            _ if !is_trusted => return everything,
            // A segment is sent once the one before it is sealed, unless that one stopped the task.
            _ => whole + usize::from(self.cursor.segment().is_some() || self.stop.is_none()),
        };
        match sent.saturating_sub(whole) {
            0 => None,
            1 if is_trusted => self.one_unheard_segment(),
            1 => self
                .cursor
                .segment()
                .cloned()
                .map(|device| Unheard { from: self.first_open_step(), device: Some(device) })
                .or(everything),
            _ => everything,
        }
    }

    pub(super) fn mark_unknown(&mut self, Unheard { from, device }: Unheard) {
        let is_teardown = |path: Option<&StepPath>| path.is_some_and(|path| path.section == Section::Teardown);
        let began_in_teardown = self.steps.get(from).is_some_and(|step| is_teardown(step.path.as_ref()));
        for step in self.steps.iter_mut().skip(from) {
            let is_elsewhere = |device: &DeviceName| match step.action.runner() {
                Runner::Device(own) => own != *device,
                Runner::Controller => true,
                Runner::Anyone => false,
            };
            let ends_segment = |device| is_elsewhere(device) || is_teardown(step.path.as_ref()) != began_in_teardown;
            if device.as_ref().is_some_and(ends_segment) {
                return;
            }
            if step.status == StepStatus::Skipped {
                (step.status, step.message) =
                    (StepStatus::Unknown, "the evidence is incomplete, and the node may have run it".to_owned());
            }
        }
    }

    fn first_open_step(&self) -> usize {
        self.step.unwrap_or(self.steps.len())
    }
}
