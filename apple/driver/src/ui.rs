//! The seam between a device and what drives its screen.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tapproof_driver::{Primitive, Rows, Undelivered, unsupported};
use tapproof_screen::Screen;
use tapproof_types::{device::Capability, error::Error, ids::AppId};
use tokio::time::{Instant, sleep};

use crate::alert::Alert;

/// A UI back end on one device. Its calls keep the promises of the [`Driver`](tapproof_driver::Driver) calls of the
/// same names. It is given only the steps that Xcode's tools cannot do on that device.
#[async_trait]
pub(crate) trait Ui: Send {
    fn capabilities(&self) -> Vec<Capability>;

    async fn begin(&mut self) -> Result<(), Error>;

    async fn observe(&mut self, rows: Option<&Rows>) -> Result<Screen, Error>;

    /// A screenshot that can be taken while the back end reads, if it can do both at once.
    fn screenshot_beside(&self) -> Option<BoxFuture<'static, Result<Vec<u8>, Error>>> {
        None
    }

    /// The system alert of the last read.
    fn alert(&self) -> Option<&Alert>;

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error>;

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered>;

    /// Hears of each app that has been launched, by whichever half.
    fn launched(&mut self, _app: &AppId) {}

    /// Brings back the app that was in front before the back end started, if that sent it away.
    async fn resume(&mut self, _app: &AppId) -> Result<(), Error> {
        Ok(())
    }

    /// `None` if the back end cannot ask.
    async fn state(&mut self, _app: &AppId) -> Option<AppState> {
        None
    }

    /// Whether the app is known to have no process.
    async fn has_ended(&mut self, app: &AppId) -> bool {
        self.state(app).await == Some(AppState::Ended)
    }

    async fn is_dark(&mut self) -> Result<bool, Error> {
        Err(unsupported("this device does not tell its appearance"))
    }

    async fn tidy(&mut self) -> Result<(), Error>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AppState {
    Ended,
    Behind,
    InFront,
}

/// Whether something comes to hold in time. It is asked once more when the time is up, however slow the asking.
pub(crate) async fn eventually<T: Send>(
    subject: &mut T,
    within: Duration,
    holds: impl Fn(&mut T) -> BoxFuture<'_, bool> + Send,
) -> bool {
    let deadline = Instant::now() + within;
    loop {
        let is_last = Instant::now() >= deadline;
        let it_holds = holds(subject).await;
        if it_holds || is_last {
            return it_holds;
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// The home screen, which also shows the system's alerts.
pub(crate) const SPRINGBOARD: &str = "com.apple.springboard";
