//! The seam between a device and what drives its screen.

use async_trait::async_trait;
use tapproof_driver::{Primitive, Undelivered};
use tapproof_model::{device::Capability, error::Error, ids::AppId, screen::Screen};

/// A UI back end on one device. Its calls keep the promises of the [`Driver`](tapproof_driver::Driver) calls of the
/// same names. It is given only the steps that Xcode's tools cannot do on that device.
#[async_trait]
pub(crate) trait Ui: Send {
    fn capabilities(&self) -> Vec<Capability>;

    async fn begin(&mut self) -> Result<(), Error>;

    async fn observe(&mut self) -> Result<Screen, Error>;

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error>;

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered>;

    /// Hears of each app that has been launched, by whichever half.
    fn launched(&mut self, _app: &AppId) {}

    /// Whether the app is known to have no process.
    async fn has_ended(&mut self, app: &AppId) -> bool;

    async fn tidy(&mut self) -> Result<(), Error>;
}
