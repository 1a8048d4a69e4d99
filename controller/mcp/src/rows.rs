//! A plan with `data`: one task for each row, and one answer with a line for each.

use serde_json::{Value, json};
use tapproof_client::api::Submission;
use tapproof_protocol::task::TaskRecord;
use tapproof_types::{error::Error, status::Status};
use tokio::time::Instant;

use crate::{
    arguments::Arguments,
    call::{Answer, Call, bad_argument, reply, terse},
    common_arguments::Wait,
    verdict::pending,
};

pub(crate) async fn run(call: &Call<'_>, arguments: &Arguments, rows: Vec<Submission>) -> Answer {
    let (client, settings, count) = (&call.server.client, &call.server.settings, rows.len());
    if count > MOST_ROWS {
        return Err(bad_argument(format!("data: it has {count} rows, and one call takes {MOST_ROWS}"))
            .hint("split it, or run the plan with `tapproof run`"));
    }
    let deadline = call.deadline(arguments.read::<Wait>()?.or(settings.wait, settings));
    let has_key = rows.iter().any(|row| row.idempotency_key.is_some());
    // Once one row has been submitted, an error must not read as if nothing had run.
    let (mut records, mut trouble) = (Vec::new(), None);
    for row in rows {
        match client.submit(row).await {
            Ok(record) => records.push(record),
            Err(error) if records.is_empty() => return Err(error),
            Err(error) => {
                trouble = Some(error);
                break;
            }
        }
    }
    tokio::select! {
        biased;
        () = call.cancelled(has_key) => for record in records.iter_mut().rev() {
            *record = client.cancel(&record.task_id).await?;
        },
        waited = wait_for_all(call, &mut records, deadline) => trouble = trouble.or(waited.err()),
    }

    let results = || records.iter().filter_map(|record| record.result.as_ref());
    let is_error = trouble.is_some() || results().any(|result| result.status != Status::Completed);
    let answer = terse(json!({
        "verified": results().filter(|result| result.verified).count() == count,
        "tasks": Vec::from_iter(records.iter().map(line)),
        "rows_not_submitted": (records.len() < count).then_some(count - records.len()),
        "error": trouble.map(|error| Error { details: None, ..error }),
    }));
    let mut reply = reply(answer, None);
    reply.is_error = Some(is_error);
    Ok(reply.into())
}

/// A task that awaits approval is not waited for: nobody knows of the question until the assistant passes it on.
async fn wait_for_all(call: &Call<'_>, records: &mut [TaskRecord], deadline: Instant) -> Result<(), Error> {
    for record in records.iter_mut().filter(|record| record.status != Status::AwaitingApproval) {
        let left = deadline.saturating_duration_since(Instant::now());
        *record = call.server.client.wait(&record.task_id, Some(left)).await?;
    }
    Ok(())
}

fn line(record: &TaskRecord) -> Value {
    let mut line = match &record.result {
        Some(result) => terse(json!({
            "task_id": result.task_id, "status": result.status, "verified": result.verified,
            "retried": result.retried.then_some(true), "summary": result.summary,
        })),
        None => pending(record),
    };
    line["goal"] = record.spec.goal.as_str().into();
    line
}

const MOST_ROWS: usize = 50;
