//! Ctrl-C and SIGTERM, which mean the same: wind up what is under way.

use tapproof_model::error::{Code, Error};
use tokio::signal::unix::{Signal, SignalKind, signal};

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
}
