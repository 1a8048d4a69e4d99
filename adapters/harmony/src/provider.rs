//! The phones that hdc's server knows of, and what is wrong when there are none.

use std::{collections::BTreeMap, io, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::join_all;
use tapproof_driver::{Driver, Progress, Provider, route::ProxyAccess, unsupported};
use tapproof_types::{
    device::{DeviceInfo, DeviceKind, DeviceStatus, Diagnosis, Platform},
    error::{Code, Error},
    ids::DeviceId,
};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::{
    HarmonySettings,
    driver::HarmonyDriver,
    hdc::{Hdc, Target},
    phone::{Phone, brief},
    profile::Profile,
    proxy::WifiProxy,
};

pub struct HarmonyProvider {
    settings: HarmonySettings,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    hdc: Option<Hdc>,
    /// When hdc was last looked for in vain, and when its server last failed.
    searched: Option<Instant>,
    failed: Option<Instant>,
    phones: BTreeMap<String, Known>,
}

struct Known {
    phone: Arc<Phone>,
    /// Read anew each time that the key connects, since another phone may have taken the address.
    profile: Option<Profile>,
}

impl HarmonyProvider {
    pub fn new(settings: HarmonySettings) -> Self {
        Self { settings, state: Mutex::default() }
    }

    fn known<'s>(&self, state: &'s mut State, hdc: &Hdc, key: &str) -> &'s mut Known {
        let phone = || Arc::new(Phone::new(hdc.clone(), key.to_owned(), self.settings.clone()));
        state.phones.entry(key.to_owned()).or_insert_with(|| Known { phone: phone(), profile: None })
    }

    async fn phone(&self, hdc: &Hdc, key: &str) -> Arc<Phone> {
        self.known(&mut *self.state.lock().await, hdc, key).phone.clone()
    }

    fn find_hdc(&self) -> Result<Hdc, Error> {
        let missing = match self.settings.hdc.as_str() {
            _ if !self.settings.enabled => "`harmony.enabled` is false".to_owned(),
            _ if let Some(hdc) = Hdc::find(&self.settings) => return Ok(hdc),
            "" => "hdc is not on PATH, in an SDK or in DevEco Studio".to_owned(),
            named => format!("`harmony.hdc` is {named:?}, which is not a program"),
        };
        Err(Error::new(Code::AdapterUnavailable, missing).hint(INSTALL))
    }

    async fn examine(&self, hdc: &Hdc, target: &Target) -> Diagnosis {
        let name = format!("harmony {}", target.key);
        if !target.is_connected() {
            return Diagnosis::problem(&name, target.state.to_lowercase(), target.remedy());
        }
        let opened = HarmonyDriver::open(self.phone(hdc, &target.key).await).await;
        match opened {
            Ok(driver) => Diagnosis::ok(&name, driver.summary()),
            Err(error) => Diagnosis::problem(&name, &error.message, error.hint.unwrap_or_default()),
        }
    }
}

#[async_trait]
impl Provider for HarmonyProvider {
    async fn devices(&self) -> Vec<DeviceInfo> {
        let is_recent = |when: Option<Instant>| when.is_some_and(|when| when.elapsed() < RETRY);
        let mut state = self.state.lock().await;
        if state.hdc.is_none() && !is_recent(state.searched) {
            (state.hdc, state.searched) = (self.find_hdc().ok(), Some(Instant::now()));
        }
        let Some(hdc) = state.hdc.clone().filter(|_| !is_recent(state.failed)) else { return Vec::new() };
        let Ok(targets) = targets(&hdc).await else {
            (state.hdc, state.failed) = (None, Some(Instant::now()));
            state.phones.values_mut().for_each(|known| known.profile = None);
            return Vec::new();
        };
        // A phone that a driver still holds keeps its queue.
        state.phones.retain(|key, known| {
            let is_connected = targets.iter().any(|target| target.key == *key && target.is_connected());
            known.profile.take_if(|_| !is_connected);
            is_connected || Arc::strong_count(&known.phone) > 1
        });
        for target in targets.iter().filter(|target| target.is_connected()) {
            self.known(&mut state, &hdc, &target.key);
        }
        let is_connected = |key: &str| targets.iter().any(|target| target.key == key && target.is_connected());
        let unread =
            state.phones.values_mut().filter(|known| known.profile.is_none() && is_connected(&known.phone.key));
        join_all(unread.map(async |known| {
            known.profile = timeout(PROFILE_WAIT, Profile::read(&known.phone)).await.ok().and_then(Result::ok);
        }))
        .await;
        let profile = |target: &Target| state.phones.get(&target.key)?.profile.as_ref();
        targets.iter().filter_map(|target| describe(target, profile(target))).collect()
    }

    async fn open(&self, device: &DeviceId, _progress: &Progress) -> Result<Box<dyn Driver>, Error> {
        let phone = self.phone(&self.find_hdc()?, device.as_str()).await;
        Ok(Box::new(HarmonyDriver::open(phone).await?))
    }

    async fn shutdown(&self, device: &DeviceId) -> Result<(), Error> {
        Err(unsupported(format!("{device} cannot be shut down")).hint("stop an emulator in DevEco Studio"))
    }

    async fn proxy_access(&self, device: &DeviceId) -> Result<ProxyAccess, Error> {
        Ok(ProxyAccess::Commands(Box::new(WifiProxy(self.phone(&self.find_hdc()?, device.as_str()).await))))
    }

    async fn doctor(&self) -> Vec<Diagnosis> {
        let hdc = match self.find_hdc() {
            Ok(hdc) => hdc,
            Err(error) if !self.settings.enabled => return vec![Diagnosis::ok("hdc", error.message)],
            Err(error) => return vec![Diagnosis::problem("hdc", error.message, INSTALL)],
        };
        let program = hdc.program.display();
        let said = hdc.run(&["-v"], Path::new("/"), self.settings.command_timeout).await;
        let said = said.unwrap_or_else(|error| error.to_string());
        if !said.contains("Ver:") {
            let remedy = "hdc needs the libusb_shared library that is beside it in the SDK, so run it from there";
            return vec![Diagnosis::problem("hdc", format!("{program} does not run: {}", brief(&said)), remedy)];
        }
        let mut checks = vec![Diagnosis::ok("hdc", format!("{program}, {}", brief(&said)))];
        match targets(&hdc).await {
            Ok(targets) if targets.is_empty() => {
                checks.push(Diagnosis::problem("harmony", "no phone is connected", CONNECT))
            }
            Ok(targets) => checks.extend(join_all(targets.iter().map(|target| self.examine(&hdc, target))).await),
            Err(error) => checks.push(Diagnosis::problem(
                "hdc server",
                format!("port {}: {error}", hdc.port),
                "run `hdc kill`; if another program has that port, set `harmony.server_port`",
            )),
        }
        checks
    }
}

/// Starts the server if nothing listens for it.
async fn targets(hdc: &Hdc) -> io::Result<Vec<Target>> {
    match hdc.targets().await {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => hdc.start_server().await,
        listed => listed,
    }
}

fn describe(target: &Target, profile: Option<&Profile>) -> Option<DeviceInfo> {
    let note = match profile {
        _ if !target.is_connected() => Some(format!("{}: {}", target.state.to_lowercase(), target.remedy())),
        None => Some("it is connected, and its shell has not answered yet".to_owned()),
        Some(_) => None,
    };
    Some(DeviceInfo {
        id: target.key.parse().ok()?,
        platform: Platform::Harmony,
        name: profile.and_then(|profile| profile.name.clone()).unwrap_or_else(|| target.key.clone()),
        kind: profile.map_or(DeviceKind::Physical, Profile::kind),
        status: if note.is_none() { DeviceStatus::Ready } else { DeviceStatus::Unavailable },
        model: profile.and_then(|profile| profile.model.clone()),
        os_version: profile.and_then(|profile| profile.os_version.clone()),
        screen: profile.map(|profile| profile.screen).unwrap_or_default(),
        note,
        labels: Default::default(),
        is_spare: false,
    })
}

const INSTALL: &str = "for HarmonyOS phones, install DevEco Studio or its command-line tools, or set `harmony.hdc`";
const CONNECT: &str = "turn on USB debugging under Settings, System, Developer options, and plug the phone in; \
                       on Linux your user needs a udev rule for it";
/// How long a search for hdc, or a server that would not answer, is not tried again.
const RETRY: Duration = Duration::from_secs(10);
const PROFILE_WAIT: Duration = Duration::from_secs(5);
