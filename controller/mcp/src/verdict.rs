//! A task as an assistant is told of it: the result's own fields, cut down to those that decide what to do next.

use std::sync::Arc;

use rmcp::model::ContentBlock;
use serde_json::{Value, json};
use tapproof_plan::traffic::Exchange;
use tapproof_protocol::{
    event::{Event, Fact},
    task::{AssertionResult, EvidenceKind, EvidenceRef, StepResult, StepStatus, TaskRecord, TaskResult},
};
use tapproof_screen::doubt::Doubt;
use tapproof_types::{
    error::Error,
    ids::{DeviceId, Digest},
    status::Status,
};

use crate::{
    approval::Question,
    arguments::Arguments,
    call::{Answer, Call, reply, terse},
    common_arguments::{FullRecord, Screenshot},
    follow::Role,
    listing::{Listing, Page},
    picture,
    transcript::transcribe_alone,
};

/// The tools that act answer with the verdict itself, and `get_task` with a record that has it as `result`.
pub(crate) async fn answer(call: &Call<'_>, arguments: &Arguments, record: TaskRecord, role: Role) -> Answer {
    let (FullRecord { full }, Screenshot { include_screenshot }) = (arguments.read()?, arguments.read()?);
    let Some(result) = &record.result else {
        let mut pending = pending(&record);
        if role == Role::Onlooker {
            pending["result"] = Value::Null;
        }
        return Ok(reply(if full { json!(record) } else { pending }, None).into());
    };
    let events = call.server.client.events(&record.task_id).await?;
    let ending = Ending::of(events.iter().take(record.events_judged.unwrap_or(usize::MAX)));
    let picture = if include_screenshot { Some(ending.picture(call, &record).await) } else { None };
    if full {
        return Ok(reply(json!(record), picture).into());
    }
    // The steps have run, so trouble with the screen must not read as if they had not.
    let screen = ending.screen(call, &record, role).await.unwrap_or_else(|error| vec![format!("not shown: {error}")]);
    let mut verdict = verdict(result, &ending, screen);
    if record.planning.is_some() && result.verified {
        let plan = transcribe_alone(&call.server.client, &record.task_id).await;
        verdict["plan"] = plan.map_or_else(|error| format!("not shown: {error}"), |plan| plan.to_yaml()).into();
    }
    if role == Role::Onlooker {
        return Ok(
            reply(json!({ "task_id": record.task_id, "status": record.status, "result": verdict }), picture).into()
        );
    }
    let mut reply = reply(verdict, picture);
    reply.is_error = Some(result.status != Status::Completed);
    Ok(reply.into())
}

pub(crate) fn pending(record: &TaskRecord) -> Value {
    let TaskRecord { task_id, status, waiting_for, .. } = record;
    let poll = "call get_task with this task_id and wait_ms";
    match Question::about(record) {
        Some(Question { risks, steps, .. }) => json!({
            "task_id": task_id, "status": status, "risks": risks, "steps": steps,
            "next": format!(
                "nothing has run; show the person these steps and ask them to run `tapproof approve {task_id}` or \
                 `tapproof deny {task_id}` themselves, then {poll}"
            ),
        }),
        None => terse(json!({ "task_id": task_id, "status": status, "waiting_for": waiting_for, "next": poll })),
    }
}

fn verdict(result: &TaskResult, ending: &Ending<'_>, screen: Vec<String>) -> Value {
    let assertion = |AssertionResult { assertion, passed, checked, observed, message, .. }: &AssertionResult| {
        let (assertion, message) = (assertion.to_string(), (!passed).then_some(message));
        let checked = (!checked).then_some(false);
        terse(
            json!({ "assertion": assertion, "passed": passed, "checked": checked, "observed": observed, "message": message }),
        )
    };
    // What a program did cannot be told from its text, so its logic and requests are listed too.
    let is_news = |step: &&StepResult| {
        step.was_reached()
            && (step.status != StepStatus::Executed || step.action.is_logic_or_http() || !step.log.is_empty())
    };
    let news: Vec<_> = result.steps.iter().filter(is_news).collect();
    let left_out = news.len().saturating_sub(LAST_STEPS);
    let step = |step: &&StepResult| {
        let message = (step.retried || step.action.is_logic_or_http()).then_some(&step.message);
        terse(json!({
            "index": step.index, "path": step.path, "action": step.action.to_string(), "status": step.status,
            "message": message, "log": step.log,
        }))
    };
    let is_telling = |evidence: &&EvidenceRef| match evidence.kind {
        EvidenceKind::Screenshot => ending.picture == Some(&evidence.sha256),
        EvidenceKind::Hierarchy => ending.screen.is_some_and(|(_, digest)| *digest == evidence.sha256),
        EvidenceKind::Response => false,
        EvidenceKind::Picture
        | EvidenceKind::Logs
        | EvidenceKind::Video
        | EvidenceKind::Trace
        | EvidenceKind::Other => true,
    };
    let evidence = result.evidence.iter().filter(is_telling).map(|piece| json!({ "id": piece.id, "kind": piece.kind }));
    let exchange = |made: &Exchange| {
        terse(json!({ "seen": made.to_string(), "body": made.body.as_ref().map(|body| body.digest.short()) }))
    };
    let exchanges: Vec<_> = result.exchanges.iter().rev().take(LAST_EXCHANGES).rev().map(exchange).collect();
    let doubt = |Doubt { kind, message, hint, .. }: &Doubt| json!({ "kind": kind, "message": message, "hint": hint });
    let doubts: Vec<Value> = result.doubts.iter().map(doubt).collect();
    let unsaid = result.limitations.iter().filter(|limitation| !result.summary.contains(*limitation));
    terse(json!({
        "task_id": result.task_id,
        "status": result.status,
        "verified": result.verified,
        "retried": result.retried.then_some(true),
        "summary": result.summary,
        "device_id": result.device_id,
        "node": result.node,
        // Its message is in the summary.
        "error": result.error.as_ref().map(|error| terse(json!({ "code": error.code, "hint": error.hint }))),
        "steps_executed": result.metrics.steps,
        "steps_left_out": (left_out > 0).then_some(left_out),
        "steps": Vec::from_iter(news[left_out..].iter().map(step)),
        "assertions": Vec::from_iter(result.assertions.iter().map(assertion)),
        "exchanges": (!exchanges.is_empty()).then_some(exchanges),
        "captured": (!result.captured.is_empty()).then_some(&result.captured),
        "doubts": (!doubts.is_empty()).then_some(doubts),
        "verdicts": result.verdicts,
        "limitations": Vec::from_iter(unsaid),
        "evidence": Vec::from_iter(evidence),
        "screen": screen,
    }))
}

/// The last that a task saw. Its list of evidence cannot tell, since a screen that comes back is listed once.
#[derive(Default)]
struct Ending<'a> {
    screen: Option<(&'a DeviceId, &'a Digest)>,
    picture: Option<&'a Digest>,
}

impl<'a> Ending<'a> {
    fn of(events: impl Iterator<Item = &'a Event>) -> Self {
        let (mut ending, mut on) = (Self::default(), None);
        for event in events {
            match &event.fact {
                Fact::SegmentStarted { device, .. } => on = Some(&device.id),
                Fact::Observed { screen, .. } => ending.screen = on.zip(Some(&screen.digest)),
                Fact::Evidence { kind: EvidenceKind::Screenshot, blob, .. } => ending.picture = Some(&blob.digest),
                _ => {}
            }
        }
        ending
    }

    async fn screen(&self, call: &Call<'_>, record: &TaskRecord, role: Role) -> Result<Vec<String>, Error> {
        let Some((device, digest)) = self.screen else { return Ok(Vec::new()) };
        let server = call.server;
        let listing =
            Arc::new(Listing::of_stored(&server.client.evidence(&record.task_id, digest.as_str()).await?.bytes)?);
        let placement = record.placements.iter().find(|placement| placement.device.id == *device);
        let name = placement.map(|placement| format!("{}/{device}", placement.node)).unwrap_or_default();
        let before = server.listings.put((call.session.clone(), name), listing.clone());
        // An older task's screen may be from before the last screen read, and is no change from it.
        let view = listing.view(before.as_deref().filter(|_| role == Role::Submitter));
        let page = Page { offset: 0, limit: usize::MAX, bytes: server.settings.verdict_screen_bytes };
        Ok(view.page(page, |_| "observe shows the rest".to_owned()))
    }

    async fn picture(&self, call: &Call<'_>, record: &TaskRecord) -> ContentBlock {
        let content = match self.picture {
            Some(digest) => call.server.client.evidence(&record.task_id, digest.as_str()).await.ok(),
            None => None,
        };
        picture::block(call.server, content.map(|content| content.bytes)).await
    }
}

/// How many requests and steps a reply lists. The whole result has them all.
const LAST_EXCHANGES: usize = 10;
const LAST_STEPS: usize = 30;
