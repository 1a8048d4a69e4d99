//! What every driver implements. A driver observes, performs one primitive and says what it supports;
//! finding, waiting, retrying and judging are written once, above it.

pub mod capability;
pub mod conformance;
mod control;
pub mod gaps;
pub mod origins;
pub mod output;
pub mod picture;
mod primitive;
pub mod route;
pub mod shell;
pub mod trust;

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use tapproof_plan::BrowserOptions;
use tapproof_screen::Screen;
use tapproof_types::{
    device::{Capability, DeviceInfo, Diagnosis, LogEntry, Platform},
    error::{Code, Error},
    ids::DeviceId,
};

use self::route::{Listener, ProxyAccess};
pub use self::{
    control::Control,
    primitive::{Primitive, Undelivered, pinch_paths},
};

/// One platform's devices on this host.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Every device, ready or not; one that is not has the remedy in its `note`. The node asks every second or
    /// two, so this is cheap, starts nothing on a device, and is empty where the platform's tools are missing.
    async fn devices(&self) -> Vec<DeviceInfo>;

    /// Makes a device ready to drive. The node keeps the driver warm, and opens another after one reports
    /// `device_unavailable` or `adapter_unavailable`. Dropping a driver ends whatever it started.
    async fn open(&self, device: &DeviceId, progress: &Progress) -> Result<Box<dyn Driver>, Error>;

    /// Starts a stopped emulator or simulator, and returns once it can be driven. It keeps its id.
    async fn boot(&self, device: &DeviceId, _progress: &Progress) -> Result<(), Error> {
        Err(unsupported(format!("{device} cannot be booted")))
    }

    async fn shutdown(&self, device: &DeviceId) -> Result<(), Error> {
        Err(unsupported(format!("{device} cannot be shut down")))
    }

    /// The platform whose devices it can [copy](Self::copy).
    fn copies(&self) -> Option<Platform> {
        None
    }

    /// Copy `number` of an emulator or simulator, which is made if it is not there yet. It has the template's apps and
    /// settings. It is listed like any device, under an id that stays the same, and is not started.
    async fn copy(&self, template: &str, _number: u32, _progress: &Progress) -> Result<DeviceId, Error> {
        Err(unsupported(format!("{template} cannot be copied")))
    }

    /// Makes a [copy](Self::copy) what its template is again, whether or not it is running, and returns once it can be
    /// driven. It keeps its id. No driver is open on it.
    async fn reset(&self, device: &DeviceId, _template: &str, _progress: &Progress) -> Result<(), Error> {
        Err(unsupported(format!("{device} cannot be reset")))
    }

    /// How the device's proxy is set. Asking changes nothing.
    async fn proxy_access(&self, _device: &DeviceId) -> Result<ProxyAccess, Error> {
        Ok(ProxyAccess::Driver)
    }

    async fn doctor(&self) -> Vec<Diagnosis>;
}

/// How much of a long list a read must have.
#[derive(Clone, Debug, PartialEq)]
pub enum Rows {
    /// What is in view, and any other row that has one of these texts. A read that leaves rows out is `partial`.
    With(Vec<String>),
    /// Up to [`MAX_LIST_ELEMENTS`](tapproof_screen::MAX_LIST_ELEMENTS).
    All,
}

/// Takes news of something slow, for the person who is waiting.
pub type Progress = dyn Fn(String) + Send + Sync;

/// Starts a stream of the screen with this longest side. It may be used during any call to its driver.
pub type Mirror = Arc<dyn Fn(u32) -> Box<dyn Frames> + Send + Sync>;

/// Dropping it ends the capture.
#[async_trait]
pub trait Frames: Send {
    /// The screen as a JPEG: at first as it is, and then once it has changed. `None` when only a screenshot can show it.
    async fn next(&mut self) -> Option<Vec<u8>>;
}

/// One device. The node makes one call at a time and may drop any call's future, after which the driver must
/// still answer the next call rightly. Every call has a deadline of its own.
#[async_trait]
pub trait Driver: Send {
    /// See [`Action::needs`](tapproof_plan::Action::needs) for the names.
    fn capabilities(&self) -> Vec<Capability>;

    /// A task begins: wake the screen, and forget earlier crashes, toasts and pending work.
    async fn begin(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// A fresh read, never a cached one. A read that fails while the device is still there is a screen that says
    /// so ([`Screen::unread`]); an error means that the device or the driver is gone.
    async fn observe(&mut self) -> Result<Screen, Error>;

    /// The whole screen as it is now turned, as PNG or JPEG of any scale.
    async fn screenshot(&mut self) -> Result<Vec<u8>, Error>;

    /// [`observe`](Self::observe), for a driver that is quicker when it may leave out rows that are far out of view.
    async fn observe_rows(&mut self, _rows: &Rows) -> Result<Screen, Error> {
        self.observe().await
    }

    /// A read, and a [screenshot](Self::screenshot) that is taken meanwhile, for a driver that can do both at once. The
    /// read is `settled` only if the screen was at rest for the screenshot too.
    async fn observe_with_screenshot(
        &mut self,
        _rows: &Rows,
    ) -> Option<(Result<Screen, Error>, Result<Vec<u8>, Error>)> {
        None
    }

    /// The platform's own stream of the screen, where it has one. Its frames cannot be masked.
    fn mirror(&self) -> Option<Mirror> {
        None
    }

    /// The clipboard's text, which is empty if it holds none. Its capability is `clipboard`.
    async fn clipboard(&mut self) -> Result<String, Error> {
        Err(unsupported("this device's clipboard cannot be read"))
    }

    /// [`screenshot`](Self::screenshot) as PNG, where the device can give that.
    async fn lossless_screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.screenshot().await
    }

    /// Comes after [`begin`](Self::begin), with only such options as the driver has the capabilities for.
    async fn configure(&mut self, _options: BrowserOptions) -> Result<(), Error> {
        Ok(())
    }

    /// With `Some`, a browser serves a flow until the next task begins: its reads have the page's
    /// [DOM](tapproof_screen::dom) with these CSS selectors tried on it, and it scrolls and swipes as Maestro does.
    fn serve_flow(&mut self, _css: Option<Vec<String>>) {}

    /// Whether no app can have stored anything, since none has run.
    fn is_blank(&self) -> bool {
        false
    }

    /// What keeps a person logged in to the app in front. It is a secret.
    async fn save_state(&mut self) -> Result<String, Error> {
        Err(unsupported("this device cannot save an app's state"))
    }

    /// Gives the content of the state that the next launch names.
    fn stage_state(&mut self, _state: &str) {}

    /// Does it once, and never again by itself. Returns when the device has taken it, without waiting for the app.
    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered>;

    /// Refuses a text with a secret in it, if typing it would leave it where others on the device could read it.
    fn check_secret(&self, _text: &str) -> Result<(), Error> {
        Ok(())
    }

    /// Returns when the screen may differ from the last read, or after `at_most`.
    async fn changed(&mut self, at_most: Duration) {
        tokio::time::sleep(at_most.min(Duration::from_millis(50))).await;
    }

    /// The app's newest log entries since [`begin`](Self::begin), oldest first.
    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error>;

    async fn start_video(&mut self) -> Result<(), Error> {
        Err(unsupported("this device cannot record video"))
    }

    /// Ends the recording and writes it to `file` as MP4.
    async fn finish_video(&mut self, _file: &Path) -> Result<(), Error> {
        Err(unsupported("this device cannot record video"))
    }

    /// For [`ProxyAccess::Driver`]: sends the app's traffic to this listener and trusts its CA, or with `None` goes
    /// direct again. `None` comes at the end of every task, so it must cost nothing when no proxy is in use.
    async fn use_proxy(&mut self, listener: Option<&Listener>) -> Result<(), Error> {
        listener.map_or(Ok(()), |_| Err(unsupported("this device cannot use the proxy")))
    }

    /// For a device that is told of a key and not of a CA: the one, as PKCS #8, with which the proxy is to pose as
    /// servers to this device and no other.
    fn proxy_key(&self) -> Option<Vec<u8>> {
        None
    }

    /// Another controller is about to get the device: undo what the last one set (orientation, location,
    /// locale), and leave none of its session in view.
    async fn tidy(&mut self) -> Result<(), Error>;
}

/// Whether the driver lists `observe.focus` as unsupported: its screens show neither the focus nor a keyboard for
/// certain, so there is nothing for typing to wait for.
pub fn hides_focus(driver: &dyn Driver) -> bool {
    driver.capabilities().iter().any(|listed| listed.name == "observe.focus" && !listed.is_usable())
}

pub fn unsupported(message: impl Into<String>) -> Error {
    Error::new(Code::UnsupportedAction, message)
}
