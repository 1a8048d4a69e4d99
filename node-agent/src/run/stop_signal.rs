//! What can stop a segment from outside.

use std::pin::Pin;

use tapproof_types::error::{Code, Error};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(super) struct StopSignal {
    pub cancel: CancellationToken,
    pub node_stopping: CancellationToken,
    pub deadline: Instant,
}

impl StopSignal {
    /// A signal with only a deadline, for work that must be done even after a cancel.
    pub(super) fn at(deadline: Instant) -> Self {
        Self { cancel: CancellationToken::new(), node_stopping: CancellationToken::new(), deadline }
    }

    /// The future's output, unless the segment must stop first.
    ///
    /// Every wait of the step loop ends here. It is boxed because a debug build gives each caller room on the stack for
    /// all the futures that it awaits, and with these inside them, that overflowed a thread's stack.
    pub(super) fn unless<F: Future>(&self, future: F) -> Pin<Box<impl Future<Output = Result<F::Output, Error>>>> {
        let future = Box::pin(future);
        Box::pin(async move {
            tokio::select! {
                biased;
                reason = self.reached() => Err(reason),
                output = future => Ok(output),
            }
        })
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
