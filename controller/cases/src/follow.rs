//! Follows one task of a run or a sweep to its end.

use tapproof_client::{
    Client,
    api::{TaskState, Update},
};
use tapproof_protocol::task::{TaskRecord, TaskResult};
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
};
use tokio_util::sync::CancellationToken;

/// The task's record, and the result taken out of it. `note` is told of each change in its state.
pub(crate) async fn follow(
    client: &Client,
    task_id: &TaskId,
    cancel: &CancellationToken,
    note: impl Fn(TaskState),
) -> Result<(TaskRecord, TaskResult), Error> {
    let on_update = |update| match update {
        Update::State(state) => note(state),
        Update::Upload(_) | Update::Event(_) | Update::ControllerEvent(_) | Update::Finished(_) => {}
    };
    let mut record = client.follow(task_id, cancel, on_update).await?;
    let result =
        record.result.take().ok_or_else(|| Error::new(Code::Internal, format!("task {task_id} has no result")))?;
    Ok((record, result))
}
