//! The path by which a device is read and touched: the helper, or Android's stock programs.

use std::time::Duration;

use tapproof_driver::{Progress, Undelivered, unsupported};
use tapproof_types::error::{Code, Error};
use tokio::time::{sleep, timeout};

use crate::{DrivePath, device::Device, helper::Helper, input::Input, keyboard, profile::Profile, shell::Shell, stock};

pub(crate) enum Route {
    /// `None` between one helper's end and the next one's start.
    Helper(Option<Helper>),
    Stock {
        why: String,
        /// The node's owner asked for it.
        is_chosen: bool,
    },
}

impl Route {
    pub(crate) async fn choose(shell: &Shell, path: DrivePath, progress: &Progress) -> Result<Self, Error> {
        if path == DrivePath::Stock {
            return Ok(Self::Stock { why: "android.path is \"stock\"".to_owned(), is_chosen: true });
        }
        progress(format!("starting the helper on {}", shell.serial));
        match Helper::start(shell).await {
            Ok(helper) => Ok(Self::Helper(Some(helper))),
            Err(error)
                if path == DrivePath::Auto && !matches!(error.code, Code::DeviceUnavailable | Code::DeviceBusy) =>
            {
                progress(format!("falling back to uiautomator: {error}"));
                Ok(Self::Stock { why: error.message, is_chosen: false })
            }
            Err(error) => Err(error),
        }
    }

    /// Why the helper is not in use, if it is not.
    pub(crate) fn why_stock(&self) -> Option<&str> {
        match self {
            Self::Helper(_) => None,
            Self::Stock { why, .. } => Some(why),
        }
    }

    /// The helper, started again if it has ended; `None` on the stock path.
    pub(crate) async fn helper(&mut self, device: &Device) -> Result<Option<&mut Helper>, Error> {
        let Self::Helper(helper) = self else { return Ok(None) };
        if !helper.as_ref().is_some_and(Helper::is_alive) {
            *helper = None;
            device.profile.confirm(&Profile::read(&device.shell).await?, &device.shell)?;
            *helper = Some(Helper::start(&device.shell).await?);
        }
        Ok(helper.as_mut())
    }

    /// For what only the helper can do.
    pub(crate) async fn helper_for(&mut self, device: &Device, what: &str) -> Result<&mut Helper, Error> {
        self.helper(device).await?.ok_or_else(|| unsupported(format!("{what} needs the helper")))
    }

    pub(crate) async fn send(&mut self, device: &Device, input: Input<'_>) -> Result<(), Undelivered> {
        let Some(helper) = self.helper(device).await.map_err(Undelivered::NotSent)? else {
            return stock::send(&device.shell, device.profile.api, &input).await;
        };
        // The helper sees only the keyboard's window, which is still there while Back already goes to the app.
        if matches!(input, Input::HideKeyboard)
            && keyboard::is_wanted(&device.shell).await.map_err(Undelivered::NotSent)? == Some(false)
        {
            return Ok(());
        }
        helper.send(&input).await
    }

    pub(crate) async fn screenshot(&mut self, device: &Device) -> Result<Vec<u8>, Error> {
        if let Some(helper) = self.helper(device).await?
            && let Ok(image) = helper.screenshot().await
        {
            return Ok(image);
        }
        stock::screenshot(&device.shell).await
    }

    pub(crate) async fn changed(&mut self, at_most: Duration) {
        match self {
            Self::Helper(Some(helper)) => {
                // A screen that makes events without end is not read without end.
                let _ = tokio::join!(timeout(at_most, helper.changed()), sleep(at_most.min(FRAME)));
            }
            Self::Helper(None) | Self::Stock { .. } => sleep(at_most.min(FRAME)).await,
        }
    }
}

const FRAME: Duration = Duration::from_millis(16);
