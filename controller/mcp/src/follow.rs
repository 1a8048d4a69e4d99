//! Waiting on a task for as long as the caller will: its progress, a question about approval, and a cancel.

use std::time::Duration;

use tapproof_client::{api::Update, in_doubt};
use tapproof_plan::{Plan, StepPath};
use tapproof_protocol::{event::Fact, task::TaskRecord};
use tapproof_screen::text::printable;
use tapproof_types::{error::Error, ids::TaskId, status::Status};
use tokio::time::{Instant, sleep_until};

use crate::{
    approval::Question,
    arguments::Arguments,
    call::{Answer, Call},
    common_arguments::Wait,
    verdict,
};

/// What a call has to do with the task that it waits on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Submitter,
    /// It repeated an idempotency key, so the task is older than the call.
    Repeater,
    /// It only asks after the task, so calling it off leaves the task alone.
    Onlooker,
}

pub(crate) async fn follow(call: &Call<'_>, arguments: &Arguments, record: TaskRecord, role: Role) -> Answer {
    Follower::new(call, arguments, role, true).follow(record).await
}

pub(crate) struct Follower<'a> {
    call: &'a Call<'a>,
    arguments: &'a Arguments,
    role: Role,
    /// The person is asked at most once in a call.
    may_ask: bool,
    told: u32,
}

impl<'a> Follower<'a> {
    pub(crate) fn new(call: &'a Call<'a>, arguments: &'a Arguments, role: Role, may_ask: bool) -> Self {
        Self { call, arguments, role, may_ask, told: 0 }
    }

    pub(crate) async fn follow(mut self, record: TaskRecord) -> Answer {
        let (call, role, task_id) = (self.call, self.role, record.task_id.clone());
        let has_key = record.idempotency_key.is_some();
        let answer = tokio::select! {
            biased;
            () = call.cancelled(has_key) => self.call_off(&task_id).await,
            answer = self.see_through(record) => answer,
        };
        let fate = "was submitted and may have run, but cannot be followed";
        let advice = "do not send it again: get_task tells how it went";
        answer.map_err(|error| if role == Role::Onlooker { error } else { in_doubt(&task_id, fate, advice, error) })
    }

    async fn call_off(&self, task_id: &TaskId) -> Answer {
        let client = &self.call.server.client;
        let record = match self.role {
            Role::Submitter | Role::Repeater => client.cancel(task_id).await?,
            Role::Onlooker => client.task(task_id.as_str()).await?,
        };
        verdict::answer(self.call, self.arguments, record, self.role).await
    }

    async fn see_through(&mut self, mut record: TaskRecord) -> Answer {
        let (call, client) = (self.call, &self.call.server.client);
        let settings = &call.server.settings;
        let default = if self.role == Role::Onlooker { Duration::ZERO } else { settings.wait };
        let wait = self.arguments.read::<Wait>()?.or(default, settings);
        let mut deadline = call.deadline(wait);
        while !record.status.is_final() && Instant::now() < deadline {
            let question = Question::about(&record).filter(|question| self.may_ask && question.can_be_put(call));
            match question {
                Some(question) if Question::needs_second_call(call) => {
                    return Ok(question.hand_over(call, self.arguments, self.role));
                }
                Some(question) => {
                    self.may_ask = false;
                    question.ask(call).await?;
                    // The time that a person takes is not the task's.
                    deadline = Instant::now() + wait;
                    record = client.task(record.task_id.as_str()).await?;
                }
                // Nobody knows of the question until the assistant passes it on.
                None if record.status == Status::AwaitingApproval && self.role == Role::Submitter => break,
                None => record = self.watch(&record, deadline).await?,
            }
        }
        verdict::answer(call, self.arguments, record, self.role).await
    }

    /// The record once the task has ended or has come to need approval, or as it stands at the deadline.
    async fn watch(&mut self, record: &TaskRecord, deadline: Instant) -> Result<TaskRecord, Error> {
        let client = &self.call.server.client;
        let (mut watch, mut status) = (client.watch(&record.task_id), record.status);
        loop {
            let update = tokio::select! {
                update = watch.next() => update?,
                () = sleep_until(deadline) => break,
            };
            match &update {
                Update::Finished(record) => return Ok((**record).clone()),
                Update::State(state) if state.status == Status::AwaitingApproval && state.status != status => break,
                Update::State(state) => status = state.status,
                Update::Upload(_) | Update::Event(_) | Update::ControllerEvent(_) => {}
            }
            if let Some(news) = news(&update, &record.spec) {
                self.told += 1;
                self.call.tell_progress(self.told, printable(&news)).await;
            }
        }
        client.task(record.task_id.as_str()).await
    }
}

fn news(update: &Update, plan: &Plan) -> Option<String> {
    match update {
        Update::State(state) => state.waiting_for.as_ref().map(|what| format!("waiting for {what}")),
        Update::Upload(upload) => {
            Some(format!("sending {} to {}: {} of {} bytes", upload.path, upload.node, upload.sent, upload.total))
        }
        Update::Event(_) | Update::ControllerEvent(_) => match update.fact()?.1 {
            Fact::StepStarted { index, path } => {
                let path = StepPath::or_index(path.as_ref(), *index);
                let count = if plan.is_flat() { format!(" of {}", plan.steps.len()) } else { String::new() };
                plan.step_at(&path, &[]).map(|step| format!("{}{count}: {step}", path.name()))
            }
            Fact::Progress { message } => Some(message.clone()),
            Fact::Verifying {} if !plan.success_criteria.is_empty() => Some("verifying".to_owned()),
            _ => None,
        },
        Update::Finished(_) => None,
    }
}
