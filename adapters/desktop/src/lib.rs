//! Desktop apps, through the accessibility tree and real input.
//!
//! One driver holds the rules: which apps may run, whose window is in front, and where input may go. Beneath it a
//! `Desk` is one windowing system: X11 with AT-SPI, or macOS.

mod apps;
mod desk;
mod driver;
#[cfg(not(target_os = "macos"))]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod tree;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use async_trait::async_trait;
use serde::Deserialize;
use tapproof_driver::{Driver, Progress, Provider};
use tapproof_types::{
    device::{DeviceInfo, DeviceKind, DeviceStatus, Diagnosis, Platform},
    error::{Code, Error},
    geometry::Size,
    ids::{AppId, DeviceId},
};

use self::driver::DesktopDriver;
#[cfg(not(target_os = "macos"))]
use self::linux as system;
#[cfg(target_os = "macos")]
use self::macos as system;

/// The `[desktop]` section of the settings.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DesktopSettings {
    pub enabled: bool,
    /// A desktop of its own for each device, rather than the one that the node's owner sits at.
    pub private: bool,
    /// The command behind each name that a plan may use.
    pub apps: BTreeMap<AppId, Vec<String>>,
    pub devices: u8,
    pub screen: Size,
    pub scale: u8,
    /// Empty for an empty home.
    pub seed_home: PathBuf,
    /// Empty to follow `DISPLAY`.
    pub display: String,
    #[serde(with = "humantime_serde")]
    pub start_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub hang_timeout: Duration,
}

impl Default for DesktopSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            private: true,
            apps: BTreeMap::new(),
            devices: 1,
            screen: Size { width: 1280, height: 800 },
            scale: 1,
            seed_home: PathBuf::new(),
            display: String::new(),
            start_timeout: Duration::from_secs(30),
            hang_timeout: Duration::from_secs(10),
        }
    }
}

impl DesktopSettings {
    /// The size of a private desktop, in pixels.
    fn pixels(&self) -> Size {
        let scaled = |side: i32| side.saturating_mul(self.scale.into());
        Size { width: scaled(self.screen.width), height: scaled(self.screen.height) }
    }
}

/// The desktops of this host, `desktop-1` and up. There are none until the settings enable them.
pub struct DesktopProvider {
    settings: DesktopSettings,
}

impl DesktopProvider {
    pub fn new(settings: DesktopSettings) -> Self {
        Self { settings }
    }

    fn ids(&self) -> impl Iterator<Item = DeviceId> {
        let count = if self.settings.private { self.settings.devices } else { 1 };
        (1..=count).filter(|_| self.settings.enabled).filter_map(|number| format!("desktop-{number}").parse().ok())
    }

    /// Whether a desktop could be opened, as far as can be told without starting anything.
    fn check(&self) -> Result<(), Error> {
        let Size { width, height } = self.settings.pixels();
        if self.settings.private && ![width, height].iter().all(|side| (100..=8192).contains(side)) {
            return Err(unavailable(format!("`desktop.screen` times `desktop.scale` is {width}x{height}"))
                .hint("set them so that each side is between 100 and 8192"));
        }
        system::check(&self.settings)
    }
}

#[async_trait]
impl Provider for DesktopProvider {
    async fn devices(&self) -> Vec<DeviceInfo> {
        let private = self.settings.private;
        let device = |id| {
            let note =
                self.check().err().map(|error| format!("{error}; {}", error.hint.as_deref().unwrap_or_default()));
            DeviceInfo {
                id,
                platform: Platform::Desktop,
                name: if private { "Private desktop" } else { "The owner's desktop" }.to_owned(),
                kind: if private { DeviceKind::Virtual } else { DeviceKind::Physical },
                status: if note.is_none() { DeviceStatus::Ready } else { DeviceStatus::Unavailable },
                model: None,
                os_version: None,
                screen: if private { self.settings.pixels() } else { Size::default() },
                note,
                labels: Default::default(),
                is_spare: false,
            }
        };
        self.ids().map(device).collect()
    }

    async fn open(&self, device: &DeviceId, _progress: &Progress) -> Result<Box<dyn Driver>, Error> {
        if !self.ids().any(|id| id == *device) {
            return Err(unavailable(format!("there is no desktop {device}")).hint("see `[desktop]` in the settings"));
        }
        self.check()?;
        let desk = system::System::open(&self.settings).await?;
        Ok(Box::new(DesktopDriver::new(Box::new(desk), self.settings.clone())))
    }

    async fn doctor(&self) -> Vec<Diagnosis> {
        if !self.settings.enabled {
            return Vec::new();
        }
        let opened = async {
            self.check()?;
            system::System::open(&self.settings).await
        };
        let mut found = match opened.await {
            Ok(system) => system.diagnose(),
            Err(error) => vec![problem("desktop", error)],
        };
        if self.settings.apps.is_empty() {
            let remedy = "name some under [desktop], as in apps = { calc = [\"galculator\"] }";
            found.push(Diagnosis::problem("desktop apps", "there is no app that a plan could launch", remedy));
        }
        found.extend(self.settings.apps.keys().map(|app| {
            let name = format!("desktop app {app}");
            match apps::command_line(&self.settings, app) {
                Ok((program, _)) => Diagnosis::ok(&name, program.display().to_string()),
                Err(error) => problem(&name, error),
            }
        }));
        found
    }
}

fn unavailable(message: impl Into<String>) -> Error {
    Error::new(Code::DeviceUnavailable, message)
}

fn problem(name: &str, error: Error) -> Diagnosis {
    Diagnosis::problem(name, error.message, error.hint.unwrap_or_else(|| "see docs/desktop.md".to_owned()))
}
