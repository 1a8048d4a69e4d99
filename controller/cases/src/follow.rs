//! Follows one task of a run or a sweep to its end.

use tapproof_engine::{
    api::{TaskState, Update},
    client::Client,
};
use tapproof_model::{
    error::{Code, Error},
    ids::TaskId,
    task::{TaskRecord, TaskResult},
};
use tokio_util::sync::CancellationToken;

/// The task's record, and the result taken out of it. `cancel` is passed on to the task, which is still waited for.
pub(crate) async fn follow(
    client: &Client,
    task_id: &TaskId,
    cancel: &CancellationToken,
    note: impl Fn(TaskState),
) -> Result<(TaskRecord, TaskResult), Error> {
    let (mut watch, mut is_cancelled) = (client.watch(task_id), false);
    let mut record = loop {
        tokio::select! {
            update = watch.next() => match update? {
                Update::Finished(record) => break *record,
                Update::State(state) => note(state),
                Update::Upload(_) | Update::Event(_) => {}
            },
            () = cancel.cancelled(), if !is_cancelled => {
                is_cancelled = true;
                client.cancel(task_id).await?;
            }
        }
    };
    let result =
        record.result.take().ok_or_else(|| Error::new(Code::Internal, format!("task {task_id} has no result")))?;
    Ok((record, result))
}
