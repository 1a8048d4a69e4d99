//! X11 for windows, pictures and input, and AT-SPI for trees: on a private desktop, or on the owner's own.

mod atspi;
mod display;
mod input;
mod keymap;
mod meaning;
mod private;
mod walk;

use std::{env, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tapproof_driver::{Undelivered, unsupported};
use tapproof_os::child;
use tapproof_plan::Launch;
use tapproof_types::{device::Diagnosis, error::Error, ids::AppId};
use tokio::{process::Command, time::timeout};
use x11rb::{errors::ReplyError, rust_connection::RustConnection};

use self::{atspi::Bus, display::Display, private::Private};
use crate::{
    DesktopSettings,
    desk::{Desk, Frame, Input, Layout, Reading, Unread, Window},
    unavailable,
};

pub(crate) struct System {
    display: Arc<Mutex<Display>>,
    /// Or why there is none.
    bus: Result<Bus, String>,
    place: Place,
    time_limit: Duration,
}

enum Place {
    Private(Box<Private>),
    /// With the name of its display.
    Owners(String),
}

pub(crate) fn check(settings: &DesktopSettings) -> Result<(), Error> {
    if settings.private {
        return private::programs().map(drop);
    }
    if settings.display.is_empty() && env::var_os("WAYLAND_DISPLAY").is_some_and(|name| !name.is_empty()) {
        return Err(wayland());
    }
    display_name(settings).map(drop)
}

fn display_name(settings: &DesktopSettings) -> Result<String, Error> {
    let mut names = std::iter::once(settings.display.clone()).chain(env::var("DISPLAY"));
    names.find(|name| !name.is_empty()).ok_or_else(|| {
        unavailable("there is no X display: DISPLAY is not set")
            .hint("set `desktop.display`, or `desktop.private = true`")
    })
}

fn wayland() -> Error {
    unsupported("a Wayland desktop is unsupported")
        .hint("set `desktop.private = true`, which works beside Wayland, or log in to an X11 session")
}

impl System {
    pub(crate) async fn open(settings: &DesktopSettings) -> Result<Self, Error> {
        let late = || unavailable(format!("the desktop did not answer within {:?}", settings.start_timeout));
        timeout(settings.start_timeout, Self::connect(settings)).await.map_err(|_| late())?
    }

    async fn connect(settings: &DesktopSettings) -> Result<Self, Error> {
        let time_limit = settings.hang_timeout;
        if settings.private {
            let private = Private::start(settings).await?;
            let display = blocking(private.connector()).await?;
            let bus = Bus::connect(Some(private.bus_address()), time_limit).await;
            return Ok(Self {
                display: Arc::new(display.into()),
                bus,
                place: Place::Private(private.into()),
                time_limit,
            });
        }
        let name = display_name(settings)?;
        let place = Place::Owners(name.clone());
        let (display, address) = blocking(move || {
            let (connection, screen) = RustConnection::connect(Some(&name)).map_err(|error| {
                unavailable(format!("cannot open the X display {name}: {error}"))
                    .hint("run the node in the desktop's own session, or set `desktop.private = true`")
            })?;
            let display = Display::new(connection, screen, false)?;
            if display.has_extension("XWAYLAND").map_err(lost)? {
                return Err(wayland());
            }
            let address = display.accessibility_bus().map_err(lost)?;
            Ok((display, address))
        })
        .await?;
        let bus = Bus::connect(address.or(env::var("AT_SPI_BUS_ADDRESS").ok()), time_limit).await;
        Ok(Self { display: Arc::new(display.into()), bus, place, time_limit })
    }

    pub(crate) fn diagnose(&self) -> Vec<Diagnosis> {
        let place = match &self.place {
            Place::Private(_) => "a private X desktop starts".to_owned(),
            Place::Owners(name) => format!("the owner's own X display, {name}"),
        };
        let bus = match &self.bus {
            Ok(_) => Diagnosis::ok("desktop accessibility", "AT-SPI answers"),
            Err(why) => {
                Diagnosis::problem("desktop accessibility", why, "install at-spi2-core; without it apps offer no tree")
            }
        };
        vec![Diagnosis::ok("desktop", place), bus]
    }

    /// The work runs to its end even if the call is dropped, and the next waits for it.
    async fn on_display<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Display) -> Result<T, ReplyError> + Send + 'static,
    ) -> Result<T, Error> {
        let display = Arc::clone(&self.display);
        blocking(move || work(&display.lock()).map_err(lost)).await
    }
}

#[async_trait]
impl Desk for System {
    async fn command(&mut self, program: &Path, app: &AppId, options: &Launch) -> Result<Command, Error> {
        let mut command = match &self.place {
            Place::Private(private) => private.command(program, app, options.clear_state).await?,
            Place::Owners(name) => {
                let mut command = child::command(program);
                command
                    .env("DISPLAY", name)
                    .env_remove("WAYLAND_DISPLAY")
                    .env_remove("NO_AT_BRIDGE")
                    .env_remove("GTK_A11Y");
                command
            }
        };
        // Qt and Chromium offer a tree only when asked to.
        command.env("QT_LINUX_ACCESSIBILITY_ALWAYS_ON", "1").env("ACCESSIBILITY_ENABLED", "1");
        command.env("GDK_BACKEND", "x11").env("QT_QPA_PLATFORM", "xcb");
        Ok(command)
    }

    async fn survey(&mut self) -> Result<Layout, Error> {
        if let Place::Private(private) = &mut self.place {
            private.check()?;
        }
        self.on_display(Display::survey).await
    }

    async fn raise(&mut self, window: &Window, is_new: bool) -> Result<(), Error> {
        let window = window.clone();
        self.on_display(move |display| display.raise(&window, is_new)).await
    }

    async fn read(&mut self, windows: &[Window]) -> Result<Reading, Unread> {
        let bus = self.bus.as_mut().map_err(|why| Unread::NoTree(why.clone()))?;
        let peers = bus.peers_of(windows).await?;
        walk::read(bus, &peers, windows).await
    }

    async fn capture(&mut self) -> Result<Frame, Error> {
        let frame = self.on_display(Display::capture).await?;
        frame.ok_or_else(|| unsupported("only a display with 24-bit colour can be captured"))
    }

    async fn send(&mut self, input: Input, window: &Window) -> Result<(), Undelivered> {
        let (window, time_limit) = (window.id, self.time_limit);
        self.on_display(move |display| input::send(display, input, window, time_limit))
            .await
            .map_err(Undelivered::Unknown)?
    }

    async fn caret_to_end(&mut self, key: &str) {
        if let Ok(bus) = &self.bus {
            bus.caret_to_end(key).await;
        }
    }

    async fn slide(&mut self, key: &str, value: f64) -> Result<(), Undelivered> {
        self.bus.as_ref().map_err(Undelivered::unsupported)?.slide(key, value).await
    }

    async fn wipe(&mut self) -> Result<(), Error> {
        match &self.place {
            Place::Private(private) => private.wipe().await,
            Place::Owners(_) => Ok(()),
        }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(lost)?
}

fn lost(error: impl std::fmt::Display) -> Error {
    unavailable(format!("the X display failed: {error}"))
}
