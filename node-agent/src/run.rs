//! The step loop: runs one segment beside its device, and writes down everything that it does and sees.
//!
//! This file has the order of things. `program` follows the interpreter, `read` reads the screen, `act` waits for a target,
//! `touch` does one thing once, and `verify` and `decide` wait for criteria; `steps` and the rest say what each step means.

mod act;
mod approach;
mod begin;
mod capture_value;
mod compare;
mod controls;
mod decide;
mod dismiss;
mod evidence;
mod files;
mod flow;
mod gestures;
mod motion;
mod mouse;
mod own_plan;
mod program;
mod read;
mod route;
mod rows;
mod scan;
mod screenshot;
mod scroll;
mod segment;
mod select;
mod state;
mod steps;
mod stop_signal;
mod touch;
mod traffic;
mod typing;

mod verify;

use std::{sync::Arc, time::Duration};

use tapproof_driver::Driver;
use tapproof_judge::crashed;
use tapproof_plan::{
    cursor::{Cursor, Next, Runner},
    policy::Guard,
    secret::credentials,
    template,
};
use tapproof_protocol::{Segment, event::Fact};
use tapproof_screen::{doubt::Doubt, mask::Masker};
use tapproof_types::{
    error::{Code, Error},
    ids::Digest,
};
use tapproof_vision::Eye;
use tokio::time::Instant;

pub(crate) use self::{own_plan::own_plan, segment::segment, state::TaskState};
use self::{
    state::{ScreenState, StepState},
    stop_signal::StopSignal,
};
use crate::{device::Device, node::Shared, spool::Spool};

/// One running segment. It only borrows its state, except for what is in `screen` and `step`.
struct Run<'a> {
    node: &'a Shared,
    device: &'a Device,
    segment: &'a Segment,
    spool: &'a Arc<Spool>,
    guard: Guard<'a>,
    stop_signal: StopSignal,
    // These outlast the task.
    driver: &'a mut dyn Driver,
    masker: &'a mut Masker,
    eye: &'a mut Eye,
    installed: &'a mut Option<Digest>,
    // These outlast the segment.
    cursor: &'a mut Cursor,
    task: &'a mut TaskState,
    screen: ScreenState,
    step: StepState,
}

/// Where a segment runs, and where its events go.
#[derive(Clone, Copy)]
struct Setting<'a> {
    node: &'a Shared,
    device: &'a Device,
    segment: &'a Segment,
    spool: &'a Arc<Spool>,
}

/// What a device's session lends to a segment.
struct Tools<'a> {
    driver: &'a mut dyn Driver,
    masker: &'a mut Masker,
    eye: &'a mut Eye,
    installed: &'a mut Option<Digest>,
}

/// How a step ended without stopping the task.
enum Ended {
    Done(String),
    /// The step was optional and what it waited for is absent, or a planner chose it and it could not be done.
    Skipped(String),
}

impl<'a> Run<'a> {
    fn new(
        setting: Setting<'a>,
        tools: Tools<'a>,
        cursor: &'a mut Cursor,
        task: &'a mut TaskState,
        guard: Guard<'a>,
        stop_signal: StopSignal,
    ) -> Self {
        let (Setting { node, device, segment, spool }, Tools { driver, masker, eye, installed }) = (setting, tools);
        task.history.values.clone_from(cursor.values());
        let (screen, step) = (ScreenState::default(), StepState::default());
        Self {
            node,
            device,
            segment,
            spool,
            guard,
            stop_signal,
            driver,
            masker,
            eye,
            installed,
            cursor,
            task,
            screen,
            step,
        }
    }

    async fn run(&mut self, is_first: bool) -> Result<(), Error> {
        let began = if is_first { self.begin().await } else { Ok(()) };
        if let Err(error) = began.and_then(|()| self.segment.secrets.mask_with(self.masker, &self.segment.plan)) {
            self.close().await;
            return Err(error);
        }
        for (name, value) in self.segment.credentials.iter().filter(|(_, value)| credentials::is_searched(value)) {
            self.masker.learn(&format!("secret.{name}"), value);
        }
        // The task has stopped on another device, or in the controller.
        if self.cursor.is_in_teardown() && !self.task.is_closed {
            self.screen.pending_screenshot.get_or_insert_default();
            self.gather_evidence(None).await;
            self.close().await;
        }
        let runs_before = self.cursor.runs().len();
        let mut ended = self.steps().await;
        let is_verifying = self.cursor.next() == Next::Verify(self.segment.device.clone());
        self.step = StepState::waiting(self.segment.plan.timeout_ms);
        if ended.is_ok() && is_verifying {
            ended = self.await_success().await;
        } else if ended.is_ok() && !(self.task.is_closed && self.cursor.runs().len() == runs_before) {
            ended = self.hand_over().await;
        }
        if ended.is_err() || is_verifying {
            self.gather_evidence(ended.as_ref().err()).await;
            self.close().await;
        }
        // The last reads are on record too, and may be the first to show a crash.
        ended.and_then(|()| self.task.history.crash().map_or(Ok(()), |crash| Err(crashed(crash))))
    }

    /// The task goes on elsewhere, from a read of this device for the record.
    async fn hand_over(&mut self) -> Result<(), Error> {
        self.await_reaction().await?;
        match self.cursor.next() {
            // A request must find the server as the app's writes leave it, and a cleaning up must be seen through.
            Next::Step(_, Runner::Controller) | Next::Done => {
                self.await_writes(Instant::now() + self.step.timeout).await?
            }
            Next::Read(_) if self.segment.plan.given_steps.is_some() => self.await_rest().await?,
            Next::Step(..) | Next::Read(_) | Next::Move | Next::Verify(_) | Next::Stop => {}
        }
        self.current().await?;
        self.keep()?;
        self.take_pending_screenshot().await.map(drop)
    }

    /// The task is over on this device, but for its teardown.
    async fn close(&mut self) {
        self.end_traffic();
        self.end_route().await;
        self.task.is_closed = true;
    }

    /// Every event goes to the spool, and to the node's own interpreter and judge alike.
    fn record(&mut self, fact: Fact) {
        let at_ms = self.node.now_ms();
        // Each action is recorded before it is made, and so this is before any secret is typed.
        self.device.note_use(Some(self.driver), self.masker);
        // The controller's judge refuses it too, and says why.
        if let Err(violation) = fact.steer(self.cursor) {
            tracing::error!("the node went against its plan: {violation}");
            self.cursor.fail();
        }
        self.task.history.values.clone_from(self.cursor.values());
        self.task.history.hear(at_ms, &fact);
        self.step.watch.iter_mut().for_each(|watch| watch.hear(&self.task.history, &fact));
        self.step.condition.iter_mut().for_each(|condition| condition.hear(&fact));
        self.spool.append(at_ms, fact);
    }

    fn doubt(&mut self, doubt: Doubt) {
        self.record(Fact::Doubt(Doubt { message: self.masker.scrub(&doubt.message), ..doubt }));
    }

    fn limitation(&mut self, message: &str) {
        self.record(Fact::Limitation { message: self.masker.scrub(message) });
    }
}

fn unfilled(error: template::TemplateError) -> Error {
    let is_unset = matches!(error, template::TemplateError::Unset(_));
    let error = Error::new(Code::InvalidRequest, error.to_string());
    if is_unset { error.hint("it is null, or the step that sets it has not run") } else { error }
}

const LONGEST_BUDGET: Duration = Duration::from_secs(24 * 3600);
