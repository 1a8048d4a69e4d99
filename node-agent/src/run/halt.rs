//! What can stop a segment from outside.

use tapproof_model::error::{Code, Error};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(super) struct Halt {
    pub cancel: CancellationToken,
    pub node_stopping: CancellationToken,
    pub deadline: Instant,
}

impl Halt {
    /// For work that must be done even after a cancel.
    pub(super) fn at(deadline: Instant) -> Self {
        Self { cancel: CancellationToken::new(), node_stopping: CancellationToken::new(), deadline }
    }

    /// The future's output, unless the segment must stop first.
    pub(super) async fn unless<T>(&self, future: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            biased;
            reason = self.reached() => Err(reason),
            output = future => Ok(output),
        }
    }

    async fn reached(&self) -> Error {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Error::new(Code::Cancelled, "the task was cancelled"),
            () = self.node_stopping.cancelled() => Error::new(Code::NodeUnreachable, "the node was stopped"),
            () = tokio::time::sleep_until(self.deadline) => {
                Error::new(Code::Timeout, "the task used up its time").hint("raise `budgets.max_duration_ms`")
            }
        }
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        futures_util::FutureExt::now_or_never(self.reached()).map_or(Ok(()), Err)
    }
}
