//! The iOS devices of this host, and how one is booted and opened.

use std::{collections::HashSet, path::PathBuf};

use async_trait::async_trait;
use tapproof_driver::{Driver, Progress, Provider, route::ProxyAccess, unsupported};
use tapproof_types::{
    device::{DeviceInfo, DeviceStatus, Diagnosis, Platform},
    error::{Code, Error},
    ids::DeviceId,
};
use tokio::sync::Mutex;

use crate::{
    IosSettings, doctor,
    driver::{IosDriver, Tools},
    inventory::{Device, Inventory, Kind},
    notes::Notebook,
    phone::Phone,
    pool,
    runner::Runner,
    settings::Backend,
    simulator::{Simulator, crashes::Reports, keychain::Trusted, proxy::MacProxy},
    ui::Ui,
    wda::Wda,
    xcode::announced,
};

pub struct IosProvider {
    pub(crate) inventory: Inventory,
    /// Holds what `setup` built, and a record of each runner.
    pub(crate) state_dir: PathBuf,
    trusted: Trusted,
    /// Held while a copy is made, so that none is made twice.
    pub(crate) cloning: Mutex<()>,
}

impl IosProvider {
    pub fn new(settings: IosSettings, state_dir: PathBuf) -> Self {
        Self { inventory: Inventory::new(settings), state_dir, trusted: Trusted::default(), cloning: Mutex::default() }
    }

    pub(crate) async fn tools(&self, device: &Device) -> Result<Tools, Error> {
        let udid = device.udid.clone();
        Ok(match device.kind {
            Kind::Simulator => {
                Tools::Simulator(self.simulator_of(device).await?, Reports::new(&self.inventory.settings, udid))
            }
            Kind::Phone { is_managed: true } => Tools::Phone(Phone::new(self.inventory.xcode().await?, udid)),
            Kind::Phone { is_managed: false } | Kind::Remote => Tools::None,
        })
    }

    /// Starts the device's UI back end.
    pub(crate) async fn ui(&self, device: &Device, progress: &Progress) -> Result<Box<dyn Ui>, Error> {
        let settings = &self.inventory.settings;
        let wda = match settings.attached().get(&device.info.id) {
            Some(url) => Wda::attach(settings, device, url).await?,
            None if settings.backend == Backend::Runner && device.kind == Kind::Simulator => {
                let xcode = self.inventory.xcode().await?;
                return Ok(Box::new(Runner::start(settings, device, xcode, &self.state_dir, progress).await?));
            }
            None => Wda::start(settings, device, self.inventory.xcode().await?, &self.state_dir, progress).await?,
        };
        Ok(Box::new(wda))
    }

    pub(crate) async fn simulator_of(&self, device: &Device) -> Result<Simulator, Error> {
        if device.kind != Kind::Simulator {
            return Err(unsupported(format!("{} is not a simulator", device.info.id)));
        }
        Ok(Simulator::new(self.inventory.xcode().await?, device.udid.clone(), self.trusted.clone()))
    }

    async fn simulator(&self, id: &DeviceId) -> Result<(Simulator, DeviceInfo), Error> {
        let device = self.inventory.find(id).await?;
        Ok((self.simulator_of(&device).await?, device.info))
    }
}

#[async_trait]
impl Provider for IosProvider {
    async fn devices(&self) -> Vec<DeviceInfo> {
        // While a copy is being reset, two simulators have its id.
        let (all, mut ids) = (self.inventory.devices().await, HashSet::new());
        all.into_iter().map(|device| device.info).filter(|info| ids.insert(info.id.clone())).collect()
    }

    async fn open(&self, id: &DeviceId, progress: &Progress) -> Result<Box<dyn Driver>, Error> {
        let device = self.inventory.find(id).await?;
        ensure_ready(&device.info)?;
        let (tools, mut ui) = (self.tools(&device).await?, self.ui(&device, progress).await?);
        let notebook = Notebook::open(&self.state_dir, &device.udid);
        if let Some(app) = &notebook.read().in_front
            && let Err(error) = ui.resume(app).await
        {
            tracing::warn!(%app, %error, "the app was not brought back");
        }
        let stillness = match &tools {
            Tools::Simulator(simulator, _) if !self.inventory.settings.animations => {
                simulator.reduce_motion(&self.state_dir).await?
            }
            _ => None,
        };
        Ok(Box::new(IosDriver::new(tools, ui, notebook, stillness)))
    }

    async fn boot(&self, id: &DeviceId, progress: &Progress) -> Result<(), Error> {
        let (simulator, info) = self.simulator(id).await?;
        let deadline = self.inventory.settings.boot_timeout;
        let booted = announced(&format!("booting {}", info.name), progress, simulator.boot(deadline)).await;
        let now = ensure_ready(&self.inventory.find(id).await?.info);
        match booted {
            // It can lose a race with another boot, and say so of a simulator that is running.
            Err(error) if now.is_err() || !error.message.contains("current state: Booted") => Err(Error::new(
                Code::DeviceUnavailable,
                format!("{} did not boot: {error}", info.name),
            )
            .hint(format!("try `xcrun simctl erase {}`, which wipes it, or raise `ios.boot_timeout`", simulator.udid))),
            _ => now,
        }
    }

    async fn shutdown(&self, id: &DeviceId) -> Result<(), Error> {
        self.simulator(id).await?.0.shutdown().await?;
        self.inventory.refresh().await;
        Ok(())
    }

    fn copies(&self) -> Option<Platform> {
        Some(Platform::Ios)
    }

    async fn copy(&self, template: &str, number: u32, progress: &Progress) -> Result<DeviceId, Error> {
        pool::copy(self, template, number, progress).await
    }

    async fn reset(&self, id: &DeviceId, template: &str, progress: &Progress) -> Result<(), Error> {
        pool::reset(self, id, template, progress).await?;
        self.boot(id, progress).await
    }

    async fn proxy_access(&self, id: &DeviceId) -> Result<ProxyAccess, Error> {
        Ok(match self.tools(&self.inventory.find(id).await?).await? {
            Tools::Simulator(simulator, _) => ProxyAccess::Commands(Box::new(MacProxy(simulator))),
            Tools::Phone(_) | Tools::None => ProxyAccess::SettingsApp,
        })
    }

    async fn doctor(&self) -> Vec<Diagnosis> {
        doctor::examine(self).await
    }
}

fn ensure_ready(info: &DeviceInfo) -> Result<(), Error> {
    if info.status == DeviceStatus::Ready {
        return Ok(());
    }
    let error = Error::new(Code::DeviceUnavailable, format!("{} ({}) is {}", info.name, info.id, info.status));
    Err(Error { hint: info.note.clone(), ..error })
}
