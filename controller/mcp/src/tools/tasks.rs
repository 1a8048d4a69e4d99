//! The tools that start, fetch and stop tasks.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tapproof_engine::api::{Session, Submission};
use tapproof_model::{error::Code, task::Status};

use crate::{
    arguments::Arguments,
    call::{Answer, Call, reply, terse},
    follow::{Role, follow},
    plans::Draft,
};

pub(crate) async fn run(call: &Call<'_>, arguments: &Arguments, draft: Draft) -> Answer {
    let (server, began) = (call.server, Timestamp::now());
    let loaded = draft.load(server).await?;
    let session = server.hold_for(&call.session);
    // `approved` stays empty: whatever needs approval waits for a person.
    let submission = Submission {
        builds: loaded.files.builds_of(&loaded.plan),
        plan: loaded.plan,
        secrets: loaded.secrets,
        wait_for_approval: true,
        idempotency_key: arguments.text("idempotency_key").map(str::to_owned),
        caller: call.caller.clone(),
        session: Some(if arguments.flag("release") { Session { hold_ms: 0, ..session } } else { session }),
        ..Submission::default()
    };
    let record = server.client.submit(submission).await?;
    let role = if record.created_at < began { Role::Repeater } else { Role::Submitter };
    follow(call, arguments, record, role).await
}

pub(crate) async fn get(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let record = call.server.client.task(arguments.text("task_id").unwrap_or_default()).await?;
    follow(call, arguments, record, Role::Onlooker).await
}

/// `cancelled` is true only once the task has ended that way, which for a running one takes its node's word.
pub(crate) async fn cancel(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (client, task) = (&call.server.client, arguments.text("task_id").unwrap_or_default());
    let answer = match client.task(task).await {
        Err(unknown) if unknown.code == Code::InvalidRequest => {
            json!({ "task_id": task, "cancelled": false, "summary": unknown.message })
        }
        Err(error) => return Err(error),
        Ok(mut record) => {
            let was_over = record.status.is_final();
            if !was_over {
                client.cancel(&record.task_id).await?;
                record = client.wait(&record.task_id, Some(CONFIRMATION)).await?;
            }
            let cancelled = !was_over && record.status == Status::Cancelled;
            let summary = record.result.map(|result| result.summary);
            json!({ "task_id": record.task_id, "cancelled": cancelled, "status": record.status, "summary": summary })
        }
    };
    Ok(reply(terse(answer), None).into())
}

const CONFIRMATION: Duration = Duration::from_secs(30);
