//! Chromium as a phone or a desktop: a private browser with a touch screen or a mouse, driven over a pipe.

mod browser;
mod cdp;
mod driver;
mod fence;
mod gesture;
mod keys;
mod load_error;
mod navigate;
mod page;
mod pending;
mod prompt;
mod read;
mod saved_state;
mod state;

use std::{path::PathBuf, time::Duration};
use tapproof_plan::Viewport;

use async_trait::async_trait;
use serde::Deserialize;
use tapproof_driver::{Driver, Progress, Provider};
use tapproof_types::{
    device::{DeviceInfo, DeviceKind, DeviceStatus, Diagnosis, Platform},
    error::{Code, Error},
    ids::DeviceId,
};

use self::driver::{Recipe, WebDriver};

/// The `[web]` section of the settings.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebSettings {
    /// Empty to look in the usual places.
    pub browser: PathBuf,
    pub devices: u8,
    /// How many there are besides, for suites.
    #[serde(skip)]
    pub spares: u8,
    /// Held upright.
    pub viewport: Viewport,
    pub private_origins: Vec<String>,
    /// Those of `[proxy]`.
    #[serde(skip)]
    pub extra_roots: Vec<PathBuf>,
    #[serde(with = "humantime_serde")]
    pub load_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub hang_timeout: Duration,
}

impl Default for WebSettings {
    fn default() -> Self {
        Self {
            browser: PathBuf::new(),
            devices: 1,
            spares: 0,
            viewport: Viewport { width: 390, height: 844, mouse: false },
            extra_roots: Vec::new(),
            private_origins: Vec::new(),
            load_timeout: Duration::from_secs(30),
            hang_timeout: Duration::from_secs(8),
        }
    }
}

/// The browsers of this host, `web-1` and up. Each is a process of its own, started when it is opened.
pub struct WebProvider {
    settings: WebSettings,
    scratch_dir: PathBuf,
    lent: bool,
}

impl WebProvider {
    /// Profiles go in `scratch_dir`. A `lent` browser reaches only the private origins that the settings list.
    pub fn new(settings: WebSettings, scratch_dir: PathBuf, lent: bool) -> Self {
        Self { settings, scratch_dir, lent }
    }

    fn ids(&self) -> impl Iterator<Item = DeviceId> {
        (1..=self.settings.devices.saturating_add(self.settings.spares))
            .filter_map(|number| format!("web-{number}").parse().ok())
    }

    async fn start(&self) -> Result<WebDriver, Error> {
        let (settings, scratch_dir) = (self.settings.clone(), self.scratch_dir.clone());
        WebDriver::start(&Recipe {
            programs: self.programs()?,
            settings,
            scratch_dir,
            lent: self.lent,
            is_shown: false,
        })
        .await
    }

    /// The browsers to try, if the settings allow starting one.
    fn programs(&self) -> Result<Vec<PathBuf>, Error> {
        let Viewport { width, height, .. } = self.settings.viewport;
        if ![width, height].iter().all(|side| Viewport::SIDES.contains(side)) {
            let error = Error::new(Code::DeviceUnavailable, format!("`web.viewport` is {width}x{height}"));
            return Err(error.hint("set each side between 100 and 8192"));
        }
        browser::find(&self.settings.browser)
    }
}

#[async_trait]
impl Provider for WebProvider {
    async fn devices(&self) -> Vec<DeviceInfo> {
        let note = self.programs().err().map(|error| format!("{error}; {}", error.hint.as_deref().unwrap_or_default()));
        let device = |(index, id): (usize, DeviceId)| DeviceInfo {
            id,
            platform: Platform::Web,
            name: "Chromium".to_owned(),
            kind: DeviceKind::Virtual,
            status: if note.is_none() { DeviceStatus::Ready } else { DeviceStatus::Unavailable },
            model: None,
            os_version: None,
            screen: self.settings.viewport.size(),
            note: note.clone(),
            labels: Default::default(),
            is_spare: index >= self.settings.devices.into(),
        };
        self.ids().enumerate().map(device).collect()
    }

    async fn open(&self, device: &DeviceId, _progress: &Progress) -> Result<Box<dyn Driver>, Error> {
        if !self.ids().any(|id| id == *device) {
            let error = Error::new(Code::DeviceUnavailable, format!("there is no browser {device}"));
            return Err(error.hint("`web.devices` sets how many there are"));
        }
        Ok(Box::new(self.start().await?))
    }

    async fn doctor(&self) -> Vec<Diagnosis> {
        if self.ids().next().is_none() {
            return Vec::new();
        }
        // Only starting it shows whether its sandbox works for this user.
        vec![match self.start().await {
            Ok(driver) => Diagnosis::ok("browser", driver.describe()),
            Err(error) => {
                Diagnosis::problem("browser", error.message, error.hint.as_deref().unwrap_or(browser::REMEDY))
            }
        }]
    }
}
