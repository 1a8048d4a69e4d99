//! Android as the node sees it: listing, opening, booting, copying and diagnosing devices.

use std::{io, time::Duration};

use async_trait::async_trait;
use tapproof_driver::{Driver, Progress, Provider, route::ProxyAccess, unsupported};
use tapproof_screen::text::printable;
use tapproof_types::{
    device::{DeviceInfo, DeviceKind, Diagnosis, Platform},
    error::{Code, Error},
    ids::DeviceId,
};
use tokio::time::{Instant, sleep};

use crate::{
    AndroidSettings,
    adb::{self, Server},
    avd::Avd,
    device::Device,
    driver::AndroidDriver,
    emulator::{self, Starting},
    inventory::{Attached, Entry, Inventory},
    pool,
    proxy::GlobalProxy,
    system,
};

pub struct AndroidProvider {
    settings: AndroidSettings,
    /// Or why there is none.
    inventory: Result<Inventory, String>,
}

impl AndroidProvider {
    /// Touches neither the disk nor the network.
    pub fn new(settings: AndroidSettings) -> Self {
        let server = match settings.enabled {
            true => Server::locate(&settings.adb_server, |name| std::env::var(name).ok()),
            false => Err("Android is switched off by android.enabled".to_owned()),
        };
        Self { inventory: server.map(|server| Inventory::new(server, &settings)), settings }
    }

    fn inventory(&self) -> Result<&Inventory, Error> {
        self.inventory.as_ref().map_err(|why| Error::new(Code::DeviceUnavailable, why))
    }

    /// By its id or its serial.
    async fn find(&self, device: &DeviceId) -> Result<Option<Entry>, Error> {
        let inventory = self.inventory()?;
        let entries =
            inventory.list(self.settings.command_timeout).await.map_err(|error| no_server(inventory, &error))?;
        let has_serial = |entry: &Entry| entry.attached.as_ref().is_some_and(|it| it.row.serial == device.as_str());
        Ok(entries.into_iter().find(|entry| entry.info.id == *device || has_serial(entry)))
    }

    async fn attached(&self, device: &DeviceId) -> Result<Option<Attached>, Error> {
        Ok(self.find(device).await?.and_then(|entry| entry.attached))
    }

    async fn diagnose(inventory: &Inventory, entry: &Entry) -> Option<Diagnosis> {
        let (name, attached) = (format!("android {}", entry.info.id), entry.attached.as_ref()?);
        if let Some((what, remedy)) = attached.trouble() {
            return Some(Diagnosis::problem(&name, what, remedy));
        }
        let version = entry.info.os_version.as_deref().unwrap_or_default();
        let detail = printable(&format!("{}, Android {version}", entry.info.name));
        Some(match system::is_locked(&inventory.shell(&attached.row.serial)).await {
            Ok(false) => Diagnosis::ok(&name, detail),
            Ok(true) => Diagnosis::problem(&name, format!("{detail}, locked"), system::UNLOCK),
            Err(error) => Diagnosis::problem(&name, error.message, "plug it in again"),
        })
    }
}

#[async_trait]
impl Provider for AndroidProvider {
    async fn devices(&self) -> Vec<DeviceInfo> {
        let Ok(inventory) = &self.inventory else { return Vec::new() };
        let entries = inventory.list(LISTING_TIMEOUT).await.unwrap_or_else(|_| inventory.with_stopped(Vec::new()));
        entries.into_iter().map(|entry| entry.info).collect()
    }

    async fn open(&self, device: &DeviceId, progress: &Progress) -> Result<Box<dyn Driver>, Error> {
        let give_up = Instant::now() + self.settings.reconnect_timeout;
        loop {
            let attached = self.attached(device).await?;
            let (what, remedy) = match (attached.as_ref().and_then(Attached::trouble), attached) {
                (Some(trouble), _) => trouble,
                (None, Some(Attached { row, profile: Some(profile) })) => {
                    let inventory = self.inventory()?;
                    let (shell, console) = (inventory.shell(&row.serial), inventory.console_port(&row.serial));
                    let device = Device { shell, profile, user: 0, console };
                    return Ok(Box::new(AndroidDriver::open(device, &self.settings, progress).await?));
                }
                (None, _) => ("adb does not list it".to_owned(), "plug it in, or boot it"),
            };
            if Instant::now() >= give_up {
                return Err(Error::new(Code::DeviceUnavailable, format!("cannot use {device}: {what}")).hint(remedy));
            }
            sleep(POLL).await;
        }
    }

    async fn boot(&self, device: &DeviceId, progress: &Progress) -> Result<(), Error> {
        let began = Instant::now();
        let entry = self.find(device).await?.ok_or_else(|| unknown(device))?;
        let mut starting = None;
        if entry.attached.is_none() {
            let sdk = &self.inventory()?.sdk;
            let (program, avd) = sdk.emulator().zip(sdk.avd(device.as_str())).ok_or_else(|| unknown(device))?;
            let spawned = Starting::spawn(&program, &avd, &self.settings.emulator_args);
            let cannot =
                |error| Error::new(Code::DeviceUnavailable, format!("cannot run {}: {error}", program.display()));
            starting = Some(spawned.map_err(cannot)?);
        } else if entry.info.kind == DeviceKind::Physical {
            return Err(unsupported(format!("{device} is a phone; only emulators can be booted")));
        }
        let mut next_news = Duration::ZERO;
        loop {
            let stage = match self.attached(device).await?.map(|attached| attached.trouble()) {
                Some(None) => break,
                Some(Some((what, _))) => what,
                None => "waiting for adb to see it".to_owned(),
            };
            let waited = began.elapsed();
            let exited = starting.as_mut().is_some_and(Starting::has_failed);
            if exited || waited > self.settings.boot_timeout {
                let what = match exited {
                    true => format!("the emulator of {device} exited"),
                    false => format!("{device} did not boot within {:?} ({stage})", self.settings.boot_timeout),
                };
                return Err(starting.map_or_else(|| Error::new(Code::DeviceUnavailable, &what), |it| it.failure(&what)));
            }
            if waited >= next_news {
                progress(format!("booting {device}: {stage} ({} s)", waited.as_secs()));
                next_news = waited + Duration::from_secs(10);
            }
            sleep(POLL).await;
        }
        if let Some(starting) = starting {
            starting.release();
        }
        Ok(())
    }

    async fn shutdown(&self, device: &DeviceId) -> Result<(), Error> {
        let Entry { info, attached } = self.find(device).await?.ok_or_else(|| unknown(device))?;
        if info.kind == DeviceKind::Physical {
            return Err(unsupported(format!("{device} is a phone; only emulators can be shut down")));
        }
        let Some(Attached { row, .. }) = attached else { return Ok(()) };
        let inventory = self.inventory()?;
        // The console saves the snapshot that makes the next boot quick.
        let killed = match inventory.console_port(&row.serial) {
            Some(port) => emulator::console(port, "kill").await.is_ok(),
            None => false,
        };
        if !killed {
            // The device goes away under this command, so only the list can tell whether it worked.
            let _ = inventory.shell(&row.serial).run("reboot -p").await;
        }
        let give_up = Instant::now() + self.settings.boot_timeout;
        while self.attached(device).await?.is_some() {
            if Instant::now() >= give_up {
                return Err(Error::new(Code::DeviceUnavailable, format!("{device} did not shut down")));
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    fn copies(&self) -> Option<Platform> {
        Some(Platform::Android)
    }

    async fn copy(&self, template: &str, number: u32, progress: &Progress) -> Result<DeviceId, Error> {
        let template = pool::template(&self.inventory()?.sdk, template)?;
        let copy = template.numbered(number);
        let unfit = |_| Error::new(Code::InvalidRequest, format!("{} cannot be a device's id", copy.name));
        let id = copy.name.parse().map_err(unfit)?;
        if !(copy.exists() && copy.is_copy_of(&template)) {
            pool::renew(copy, template, Duration::ZERO, progress).await?;
        }
        Ok(id)
    }

    async fn reset(&self, device: &DeviceId, template: &str, progress: &Progress) -> Result<(), Error> {
        let template = pool::template(&self.inventory()?.sdk, template)?;
        let copy = Avd { name: device.to_string(), home: template.home.clone() };
        if !copy.is_copy_of(&template) {
            return Err(Error::new(Code::InvalidRequest, format!("{device} is not a copy of {}", template.name)));
        }
        pool::require_stopped(&template)?;
        if self.attached(device).await?.is_some() {
            self.shutdown(device).await?;
        }
        pool::renew(copy, template, self.settings.boot_timeout, progress).await?;
        self.boot(device, progress).await
    }

    async fn proxy_access(&self, device: &DeviceId) -> Result<ProxyAccess, Error> {
        let gone = || Error::new(Code::DeviceUnavailable, format!("adb does not list {device}"));
        let Attached { row, .. } = self.attached(device).await?.ok_or_else(gone)?;
        let inventory = self.inventory()?;
        let (shell, is_server_here) = (inventory.shell(&row.serial), inventory.server.listen_spec().is_some());
        Ok(ProxyAccess::Commands(Box::new(GlobalProxy { shell, is_server_here })))
    }

    async fn doctor(&self) -> Vec<Diagnosis> {
        let inventory = match &self.inventory {
            Ok(inventory) => inventory,
            Err(why) if self.settings.enabled => {
                return vec![Diagnosis::problem("adb", why, "correct android.adb_server or ADB_SERVER_SOCKET")];
            }
            Err(why) => return vec![Diagnosis::ok("adb", why)],
        };
        let entries = match inventory.list(self.settings.command_timeout).await {
            Ok(entries) => entries,
            Err(error) => {
                let Error { message, hint, .. } = no_server(inventory, &error);
                return vec![Diagnosis::problem("adb", message, hint.unwrap_or_default())];
            }
        };
        let detail = match entries.iter().filter(|entry| entry.attached.is_some()).count() {
            0 => "no device attached (a phone needs USB debugging, in Developer options, and a data cable)".to_owned(),
            count => format!("{count} attached"),
        };
        let emulator = match inventory.sdk.emulator() {
            Some(program) => format!("{}, AVDs: {}", program.display(), inventory.sdk.avds().len()),
            None => "not installed; phones do not need it (`sdkmanager emulator` installs it)".to_owned(),
        };
        let mut checks = vec![
            Diagnosis::ok("adb", format!("server at {}, {detail}", inventory.server)),
            Diagnosis::ok("android emulator", emulator),
        ];
        for entry in &entries {
            checks.extend(Self::diagnose(inventory, entry).await);
        }
        checks
    }
}

fn no_server(inventory: &Inventory, error: &io::Error) -> Error {
    let server = &inventory.server;
    let remedy = match (server.listen_spec(), inventory.sdk.adb()) {
        _ if !adb::is_absent(error) => {
            "run `adb kill-server`; if another program holds that port, set android.adb_server".into()
        }
        (None, _) => "start the adb server on that machine, or correct android.adb_server".to_owned(),
        (Some(spec), Some(adb)) => format!("run `{} -L {spec} start-server`, and see what it says", adb.display()),
        (Some(_), None) => "adb was not found: install it (`brew install android-platform-tools`, `apt install adb`), \
                            or set ANDROID_HOME or android.sdk"
            .to_owned(),
    };
    Error::new(Code::DeviceUnavailable, format!("no adb server answers at {server}: {error}")).hint(remedy)
}

fn unknown(device: &DeviceId) -> Error {
    Error::new(Code::DeviceUnavailable, format!("{device} is neither attached nor an AVD"))
}

/// The longest that a listing waits for any one thing: the server's start, its answer, or a new device's. The first
/// task is refused if the first listing misses its phone, and a starting server may scan USB for three seconds.
const LISTING_TIMEOUT: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(250);
