//! Ctrl-C and SIGTERM, which mean the same: wind up what is under way.

use std::time::Duration;

use tapproof_types::error::{Code, Error};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

/// From the moment this exists, neither signal ends the process by itself.
pub(crate) struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
}

impl Interrupts {
    pub(crate) fn catch() -> Result<Self, Error> {
        let catch =
            |kind| signal(kind).map_err(|error| Error::new(Code::Internal, format!("cannot catch signals: {error}")));
        Ok(Self { interrupt: catch(SignalKind::interrupt())?, terminate: catch(SignalKind::terminate())? })
    }

    pub(crate) async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }

    /// Sees `work` to its end. A first signal fires `cancel`, which the work must heed; a second leaves without it.
    pub(crate) async fn see_through<T>(
        mut self,
        work: impl Future<Output = Result<T, Error>>,
        cancel: &CancellationToken,
        say: impl FnOnce(&str),
    ) -> Result<T, Error> {
        let mut work = std::pin::pin!(work);
        tokio::select! {
            ended = &mut work => return ended,
            () = self.next() => cancel.cancel(),
        }
        say("Cancelling. Interrupt again to exit without waiting for the confirmation.");
        tokio::select! {
            ended = &mut work => return ended,
            () = self.next() => {}
        }
        timeout(LAST_CHANCE, work).await.unwrap_or_else(|_| {
            Err(Error::new(Code::Cancelled, "exited before the cancel was confirmed")
                .hint("`tapproof tasks` shows how it ends"))
        })
    }
}

/// `timeout` signals a command and then its group, so a second signal can come before the cancel has been sent.
const LAST_CHANCE: Duration = Duration::from_millis(500);
