//! Takes a task through its plan: the interpreter says who is to go on, a node or the controller itself.

use std::time::Duration;

use jiff::Timestamp;
use tapproof_plan::{
    cursor::{DeviceName, Next, Runner},
    secret::{Secrets, credentials},
};
use tapproof_protocol::{Segment, event::Fact, task::TaskRecord};
use tapproof_types::error::{Code, Error};
use tokio_util::sync::CancellationToken;

use super::{
    Run,
    follow::{Dispatch, SegmentError},
    lost_secrets, out_of_time,
    progress::Progress,
};
use crate::{clock::millis, options::Mark, want::DeviceKey};

impl Run {
    /// Runs the setup and the steps, and has the success criteria waited for.
    pub(super) async fn run_steps(&mut self) -> Result<(), SegmentError> {
        self.catch_up(false).await?;
        while !self.progress().cursor.is_in_teardown() {
            self.go_on().await?;
        }
        Ok(())
    }

    /// Gathers the evidence of the devices that the task has left waiting, and runs its teardown. `stopped` is the
    /// controller's reason for ending the steps, if it had one. Nothing that goes wrong here is returned: it is on record.
    pub(super) async fn wind_down(&mut self, stopped: Option<&Error>) {
        let has_begun = self.progress.is_some() || !self.live.view.borrow().record.controller_events.is_empty();
        if !has_begun
            || self.options.marks.contains(&Mark::Ended)
            || (self.progress.is_none() && self.catch_up(false).await.is_err())
        {
            return;
        }
        let (has_teardown, was_unsettled) =
            (!self.live.view.borrow().record.spec.teardown.is_empty(), self.is_unsettled);
        let progress = self.progress();
        let tears_down = has_teardown && (progress.has_run || was_unsettled);
        if !tears_down && (was_unsettled || progress.open_devices().is_empty()) {
            return;
        }
        if let Some(error) = stopped {
            self.give_up(error.clone(), false).await;
        }
        self.options.marks.clear();
        (self.cancel, self.deadline) = (CancellationToken::new(), self.deadline.max(self.core.now() + TEARDOWN_TIME));
        for device in self.progress().open_devices() {
            // A node that is away is not waited for.
            let is_there = self.key_of(&device).is_some_and(|key| self.core.channel(&key.node).is_some());
            if is_there || self.may_be_sent {
                let _ = self.run_segment(&device).await;
                self.progress().has_lost_node |= self.is_unsettled;
            }
        }
        while tears_down && self.progress().cursor.next() != Next::Done {
            let (runs, had_lost_node) = (self.progress().cursor.runs().len(), self.progress().has_lost_node);
            let ended = self.go_on().await.map_err(Error::from);
            let progress = self.progress();
            let no_step = || Error::new(Code::Internal, "the node did not run the step");
            let stalled =
                (progress.cursor.runs().len() == runs).then(|| progress.node_stop.clone().unwrap_or_else(no_step));
            if let Some(error) = ended.err().or(stalled) {
                self.give_up(error, had_lost_node).await;
            }
        }
    }

    async fn go_on(&mut self) -> Result<(), SegmentError> {
        if self.progress().cursor.current().is_some() {
            return Ok(self.end_interrupted_step()?);
        }
        match self.progress().cursor.next() {
            Next::Step(_, Runner::Device(device)) | Next::Read(device) | Next::Verify(device) => {
                return self.run_segment(&device).await;
            }
            Next::Step(path, Runner::Controller | Runner::Anyone) => {
                // An earlier daemon would have saved this step before it sent any later segment.
                self.may_be_sent = false;
                self.run_own_step(&path).await?;
            }
            Next::Move => self.follow_planner().await?,
            Next::Stop => return Err(Error::new(Code::Internal, "the controller restarted after a step failed").into()),
            Next::Done => {}
        }
        Ok(())
    }

    /// Puts on record that the steps, or one step of the teardown, cannot go on.
    async fn give_up(&mut self, error: Error, had_lost_node: bool) {
        let (number, mut is_unheard) = (self.progress().segments, false);
        if self.is_unsettled && !had_lost_node {
            // The judge finds a lie among them too.
            let _ = self.catch_up(true).await;
            let progress = self.progress();
            (progress.has_lost_node, is_unheard) = (true, progress.segments_ended <= number);
            if !is_unheard && progress.cursor.is_in_teardown() {
                return;
            }
        }
        let _ = self.note(Fact::Stopped { error, is_unheard });
    }

    async fn run_segment(&mut self, device: &DeviceName) -> Result<(), SegmentError> {
        let TaskRecord { spec: plan, placements, grant, .. } = self.live.record();
        let placement = placements.iter().find(|placement| placement.name == *device);
        let (Some(placement), Some(key), Some(grant)) = (placement, self.key_of(device), grant) else {
            return Err(Error::new(Code::DeviceUnavailable, "the task has no device for it").into());
        };
        if self.progress().has_lost_node {
            return Err(Error::new(Code::NodeUnreachable, "a node was lost, so no more runs on any device").into());
        }
        let (number, (journal, continues)) = (self.progress().segments, self.progress().journal_for(device));
        let (may_be_sent, release) = (std::mem::take(&mut self.may_be_sent), self.hold_time().is_zero());
        if !may_be_sent {
            self.save_progress(device.as_ref().map(|name| (number, name))).await?;
        }
        let is_told = !self.credentials.is_empty() && credentials::reach_devices(&plan);
        let credentials = if is_told { self.credentials.clone() } else { Secrets::default() };
        let states = self.states_for(&plan, device);
        let segment = self.may_send(number, may_be_sent).map(|secrets| Segment {
            task_id: self.task_id.clone(),
            number,
            lease: placement.lease.clone(),
            epoch: placement.epoch,
            plan,
            device: device.clone(),
            grant,
            budget_ms: millis(self.time_left()),
            journal,
            continues,
            credentials,
            secrets,
            states,
            release,
        });
        (self.segments_sent, self.is_unsettled) = (number + 1, true);
        let followed = self.follow(Dispatch { number, key: &key, segment, may_be_sent }).await;
        self.is_unsettled = matches!(followed, Err(SegmentError::GivenUp(_)));
        if let Err(SegmentError::Refused { .. } | SegmentError::Withheld(_)) = followed {
            self.segments_sent = number;
        }
        followed?;
        self.catch_up(false).await?;
        let is_released = release && !self.progress().cursor.needs(device);
        if let Some(at) = self.assignments.iter().position(|assignment| is_released && assignment.key == key) {
            self.core.note_released(&self.assignments.remove(at));
        }
        Ok(self.keep_states(number, &key.node).await?)
    }

    /// The secrets to send with a segment, or why it must not start if it has not already.
    fn may_send(&self, number: u32, may_be_sent: bool) -> Result<Secrets, Error> {
        self.check_marks()?;
        if may_be_sent && number == 0 {
            let message = "the controller restarted before the node had the task; the device was not touched";
            return Err(Error::new(Code::Internal, message).hint("run the plan again"));
        }
        if self.time_left().is_zero() {
            return Err(out_of_time());
        }
        let plan = &self.live.view.borrow().record.spec;
        if self.has_lost_credentials && credentials::reach_devices(plan) {
            return Err(lost_secrets());
        }
        // Any of a planner's secrets may yet be typed.
        if plan.given_steps.is_some() && !self.secrets.is_empty() {
            return Ok(self.secrets.clone());
        }
        let with_value = |name: String| self.secrets.get(&name).map(|value| (name.clone(), value.to_owned()));
        Secrets::needed_on_devices(plan).into_iter().map(with_value).collect::<Option<_>>().ok_or_else(lost_secrets)
    }

    /// Has the interpreter take the stored events up to the last seal, or with `to_the_end`, all of them.
    async fn catch_up(&mut self, to_the_end: bool) -> Result<(), Error> {
        let is_new = self.progress.is_none();
        let taken = self.progress().events;
        let (own, mut events) = {
            let view = self.live.view.borrow();
            (if is_new { view.record.controller_events.clone() } else { Vec::new() }, view.events[taken..].to_vec())
        };
        let has_code = own
            .iter()
            .map(|own| &own.fact)
            .chain(events.iter().map(|event| &event.fact))
            .any(|fact| matches!(fact, Fact::Evaluated(_)));
        let mut take = move |progress: &mut Progress| {
            progress.take_record(&own, &events)?;
            let sealed = events.iter().rposition(|event| matches!(event.fact, Fact::Sealed { .. }));
            events.truncate(if to_the_end { usize::MAX } else { sealed.map_or(0, |last| last + 1) });
            let new = events.get(progress.events - taken..).filter(|_| !progress.has_lost_node);
            progress.take_events(new.unwrap_or_default())
        };
        let taken = if has_code { self.off_the_runtime(take).await } else { take(self.progress()) };
        self.segments_sent = self.segments_sent.max(self.progress().segments);
        self.is_unsettled |= self.progress().has_lost_node;
        taken
    }

    /// Code can run for seconds, which must not hold up other tasks.
    pub(super) async fn off_the_runtime<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Progress) -> T + Send + 'static,
    ) -> T {
        self.progress();
        let mut progress = self.progress.take().expect("it has just been made");
        let done = self.core.blocking(move || Ok((work(&mut progress), progress))).await;
        // Going on without it would begin the plan again.
        let (output, progress) = done.expect("the interpreter does not panic");
        self.progress = Some(progress);
        output
    }

    pub(super) fn progress(&mut self) -> &mut Progress {
        self.progress.get_or_insert_with(|| Box::new(Progress::new(&self.live.view.borrow().record)))
    }

    /// Something that the controller has done. It is saved before anything outside depends on it.
    pub(super) fn note(&mut self, fact: Fact) -> Result<(), Error> {
        let started_at = self.live.view.borrow().record.started_at;
        let at_ms = started_at.and_then(|at| Timestamp::now().duration_since(at).as_millis().try_into().ok());
        self.progress().note(at_ms.unwrap_or(0), fact)
    }

    /// `segment` is the number of the one that is about to be sent, and its device's name if that has one.
    pub(super) async fn save_progress(&mut self, segment: Option<(u32, &String)>) -> Result<(), Error> {
        let unsaved = self.progress().unsaved.clone();
        if unsaved.is_empty() && segment.is_none() {
            return Ok(());
        }
        let add = |record: &mut TaskRecord| {
            record.controller_events.extend(unsaved);
            if let Some((number, name)) = segment {
                record.segment_devices.truncate(number as usize);
                record.segment_devices.push(name.clone());
            }
        };
        self.live.change(&self.core, add).await?;
        self.progress().unsaved.clear();
        Ok(())
    }

    fn key_of(&self, device: &DeviceName) -> Option<DeviceKey> {
        let view = self.live.view.borrow();
        let placement = view.record.placements.iter().find(|placement| placement.name == *device)?;
        Some(DeviceKey { node: placement.node.clone(), id: placement.device.id.clone() })
    }
}

/// A teardown has at least this long, however little is left of the task's own time.
pub(super) const TEARDOWN_TIME: Duration = Duration::from_secs(60);
