//! The owner's own Mac: the window server's list of windows, the accessibility API for trees, and `CGEvent` for input.
//! It is written from Apple's documentation and type-checked, and has never run.

mod ffi;
mod input;
mod walk;

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use core_foundation::{base::CFType, boolean::CFBoolean, number::CFNumber, string::CFString};
use core_graphics::{access::ScreenCaptureAccess, display::CGDisplay};
use parking_lot::Mutex;
use tapproof_driver::{Undelivered, unsupported};
use tapproof_os::child;
use tapproof_plan::Launch;
use tapproof_types::{
    device::Diagnosis,
    error::{Code, Error},
    geometry::{Rect, Size},
    ids::AppId,
};
use tokio::process::Command;

use self::ffi::{Accessible, Record};
use crate::{
    DesktopSettings,
    desk::{Desk, Frame, Input, Layout, Reading, Unread, Window, WindowKind},
    problem, unavailable,
};

pub(crate) struct System {
    /// Held by whichever gesture is under way, even one whose call was dropped.
    hand: Arc<Mutex<()>>,
}

pub(crate) fn check(settings: &DesktopSettings) -> Result<(), Error> {
    if settings.private {
        return Err(unsupported("macOS has no private desktops")
            .hint("set `desktop.private = false` to let tasks use this Mac's own mouse and keyboard"));
    }
    match (ffi::is_trusted(), ScreenCaptureAccess.preflight()) {
        (true, _) => Ok(()),
        (false, true) => Err(lacks("Accessibility")),
        (false, false) => Err(lacks("Accessibility and Screen Recording")),
    }
}

fn check_recording() -> Result<(), Error> {
    if ScreenCaptureAccess.preflight() { Ok(()) } else { Err(lacks("Screen Recording")) }
}

fn lacks(permission: &str) -> Error {
    Error::new(Code::PermissionDenied, format!("macOS has not granted {permission}")).hint(format!(
        "in System Settings > Privacy & Security, allow {permission} for the program that starts tapproof, such as \
         your terminal, and start it again"
    ))
}

impl System {
    pub(crate) async fn open(settings: &DesktopSettings) -> Result<Self, Error> {
        ffi::set_timeout(settings.hang_timeout);
        Ok(Self { hand: Default::default() })
    }

    pub(crate) fn diagnose(&self) -> Vec<Diagnosis> {
        let recording = match check_recording() {
            Ok(()) => Diagnosis::ok("desktop screenshots", "Screen Recording is granted"),
            Err(error) => problem("desktop screenshots", error),
        };
        vec![Diagnosis::ok("desktop", "the owner's own Mac; Accessibility is granted"), recording]
    }
}

#[async_trait]
impl Desk for System {
    async fn command(&mut self, program: &Path, _app: &AppId, _options: &Launch) -> Result<Command, Error> {
        Ok(child::command(program))
    }

    async fn survey(&mut self) -> Result<Layout, Error> {
        blocking(survey).await?
    }

    async fn raise(&mut self, window: &Window, _is_new: bool) -> Result<(), Error> {
        let Some(process) = window.process else { return Ok(()) };
        // An app that is still starting may refuse, and the next read says what is in front.
        blocking(move || _ = Accessible::application(process).set("AXFrontmost", &CFBoolean::true_value())).await
    }

    async fn read(&mut self, windows: &[Window]) -> Result<Reading, Unread> {
        let windows = windows.to_vec();
        blocking(move || walk::read(&windows)).await.map_err(|error| Unread::Failed(error.message))?
    }

    async fn capture(&mut self) -> Result<Frame, Error> {
        check_recording()?;
        let failed = |why: String| Error::new(Code::EvidenceUnavailable, format!("screencapture failed: {why}"));
        let folder = tempfile::tempdir().map_err(|error| failed(error.to_string()))?;
        let file = folder.path().join("screen.png");
        let mut command = child::command("/usr/sbin/screencapture");
        command.args(["-x", "-m", "-t", "png"]).arg(&file);
        let done = child::run(command, Duration::from_secs(20)).await.map_err(|error| failed(error.to_string()))?;
        let picture =
            blocking(move || image::open(file)).await?.map_err(|error| failed(format!("{error} {}", done.stderr)))?;
        let (width, height, mut bytes) = (picture.width(), picture.height(), picture.into_rgba8().into_raw());
        bytes.as_chunks_mut::<4>().0.iter_mut().for_each(|pixel| pixel.swap(0, 2));
        Ok(Frame { bytes, width, height })
    }

    async fn send(&mut self, input: Input, window: &Window) -> Result<(), Undelivered> {
        let (hand, process) = (Arc::clone(&self.hand), window.process);
        let work = move || {
            let _turn = hand.lock();
            input::send(input, process)
        };
        blocking(work).await.map_err(Undelivered::Unknown)?
    }

    async fn caret_to_end(&mut self, key: &str) {
        let key = key.to_owned();
        let place = move || {
            let field = walk::find(&key)?;
            let length = field.get::<CFNumber>("AXNumberOfCharacters")?.to_i64()?;
            field.set("AXSelectedTextRange", &ffi::caret_at(length.try_into().ok()?)?).ok()
        };
        // A field that refuses takes the text where its caret is, and reading back tells how that went.
        let _ = blocking(place).await;
    }

    async fn slide(&mut self, key: &str, value: f64) -> Result<(), Undelivered> {
        let key = key.to_owned();
        let set = move || walk::find(&key).map(|slider| slider.set("AXValue", &CFNumber::from(value)));
        match blocking(set).await.map_err(Undelivered::Unknown)? {
            Some(Ok(())) => Ok(()),
            Some(Err(code)) => Err(Undelivered::Unknown(Error::new(
                Code::ActionFailed,
                format!("setting the slider gave AXError {code}"),
            ))),
            None => Err(Undelivered::NotSent(Error::new(Code::StaleObservation, "the slider has gone"))),
        }
    }

    async fn wipe(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// The main display, in points.
fn survey() -> Result<Layout, Error> {
    let whole = CGDisplay::main().bounds().size;
    let size = Size { width: whole.width as i32, height: whole.height as i32 };
    let listed = ffi::windows()
        .ok_or_else(|| unavailable("there is no window server").hint("run the node in a login session"))?;
    let mut windows: Vec<Window> = listed.iter().rev().filter_map(|record| window(record, size)).collect();
    let focused = Accessible::system().element("AXFocusedApplication").and_then(|app| app.process());
    let has_it =
        |window: &&mut Window| focused.is_some() && window.process == focused && window.kind == WindowKind::Ordinary;
    if let Some(window) = windows.iter_mut().rfind(has_it) {
        window.has_keyboard = true;
    }
    Ok(Layout { size, windows })
}

fn window(record: &Record, screen: Size) -> Option<Window> {
    let field = |record: &Record, name: &str| record.find(CFString::new(name)).map(|value| CFType::clone(&value));
    let number = |record: &Record, name: &str| field(record, name)?.downcast::<CFNumber>()?.to_f64();
    let place = ffi::record(&field(record, "kCGWindowBounds")?)?;
    let [x, y, width, height] =
        ["X", "Y", "Width", "Height"].map(|side| number(&place, side).unwrap_or_default() as i32);
    let (bounds, level) = (Rect::new(x, y, width, height), number(record, "kCGWindowLayer")? as i32);
    // The Dock and Notification Centre each keep a clear window over the whole screen.
    let is_clear = number(record, "kCGWindowAlpha") == Some(0.0)
        || ((DOCK_LEVEL..=STATUS_LEVEL).contains(&level) && bounds == screen.rect());
    if is_clear || level >= CURSOR_LEVEL {
        return None;
    }
    let kind = match level {
        ..DOCK_LEVEL => WindowKind::Ordinary,
        DOCK_LEVEL..=MENU_LEVEL => WindowKind::Popup,
        _ => WindowKind::Tooltip,
    };
    let title =
        field(record, "kCGWindowName").and_then(|name| name.downcast::<CFString>()).map(|name| name.to_string());
    Some(Window {
        id: number(record, "kCGWindowNumber")? as u32,
        process: number(record, "kCGWindowOwnerPID").map(|process| process as u32),
        kind,
        title: title.unwrap_or_default(),
        bounds,
        frame: bounds,
        has_keyboard: false,
    })
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| unavailable(error.to_string()))
}

// From `CGWindowLevel.h`.
const DOCK_LEVEL: i32 = 20;
const STATUS_LEVEL: i32 = 25;
const MENU_LEVEL: i32 = 101;
const CURSOR_LEVEL: i32 = i32::MAX - 17;
