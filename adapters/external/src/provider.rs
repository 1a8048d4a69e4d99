//! The adapters that the node's settings name, each of which is one device.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use tapproof_driver::{Driver, Progress, Provider, output::excerpt};
use tapproof_os::child;
use tapproof_types::{
    device::{DeviceInfo, DeviceKind, DeviceStatus, Diagnosis, Platform},
    error::{Code, Error},
    geometry::Size,
    ids::DeviceId,
};
use tokio::process::Command;

use crate::{Adapter, AdapterDriver, ExternalSettings, Identity, settings::AdapterSettings};

/// One provider for each adapter of this platform.
pub fn providers(settings: &ExternalSettings, platform: Platform) -> Result<Vec<Arc<dyn Provider>>, Error> {
    let entries = settings.adapters.iter().filter(|(_, entry)| entry.platform == platform);
    entries.map(|(id, entry)| Ok(Arc::new(ExternalProvider::new(id, entry, settings)?) as Arc<dyn Provider>)).collect()
}

struct ExternalProvider {
    adapter: Adapter,
    program: PathBuf,
    /// What the settings say, and once the adapter has run, what it added. Listing never starts it.
    info: Mutex<DeviceInfo>,
    last_failure: Mutex<Option<Error>>,
}

impl ExternalProvider {
    fn new(id: &DeviceId, entry: &AdapterSettings, settings: &ExternalSettings) -> Result<Self, Error> {
        if entry.command.first().is_none_or(String::is_empty) {
            return Err(Error::new(Code::InvalidRequest, format!("`external.adapters.{id}.command` is empty"))
                .hint(r#"give a program and its arguments: command = ["python3", "/opt/adapter.py"]"#));
        }
        let (platform, kind) = (entry.platform, entry.kind.unwrap_or(DeviceKind::Physical));
        let recipe = entry.clone();
        let adapter = Adapter {
            name: format!("the adapter {id}"),
            command: Arc::new(move || recipe.to_command()),
            identity: Identity { device_id: entry.device_id.clone().unwrap_or_else(|| id.to_string()), platform, kind },
            limits: settings.limits,
            remedy: format!("check `command`, `platform` and `device_id` under [external.adapters.{id}] on its node"),
        };
        let info = DeviceInfo {
            id: id.clone(),
            platform,
            name: id.to_string(),
            kind,
            status: DeviceStatus::Ready,
            model: None,
            os_version: None,
            screen: Size::default(),
            note: None,
            labels: BTreeSet::new(),
            is_spare: false,
        };
        Ok(Self { adapter, program: entry.program(), info: Mutex::new(info), last_failure: Mutex::default() })
    }

    fn program(&self) -> Result<PathBuf, String> {
        let program = &self.program;
        child::find_program([program]).ok_or_else(|| format!("its program, {}, cannot be run", program.display()))
    }
}

#[async_trait]
impl Provider for ExternalProvider {
    async fn devices(&self) -> Vec<DeviceInfo> {
        let mut info = self.info.lock().clone();
        if let Err(why) = self.program() {
            (info.status, info.note) = (DeviceStatus::Unavailable, Some(format!("{why}; {}", self.adapter.remedy)));
        }
        vec![info]
    }

    async fn open(&self, _device: &DeviceId, progress: &Progress) -> Result<Box<dyn Driver>, Error> {
        let started = AdapterDriver::start(self.adapter.clone(), progress).await;
        *self.last_failure.lock() = started.as_ref().err().cloned();
        let (driver, mut info) = (started?, self.info.lock());
        let device = &driver.device;
        (info.name, info.screen) = (excerpt(&device.name), device.screen.into());
        info.model = device.model.as_deref().map(excerpt);
        info.os_version = device.os_version.as_deref().map(excerpt);
        Ok(Box::new(driver))
    }

    async fn doctor(&self) -> Vec<Diagnosis> {
        let name = format!("adapter {}", self.info.lock().id);
        let failure = self.last_failure.lock().as_ref().map(|error| format!("its last start failed: {error}"));
        vec![match self.program().and_then(|program| failure.map_or(Ok(program), Err)) {
            Ok(program) => Diagnosis::ok(&name, program.display().to_string()),
            Err(why) => Diagnosis::problem(&name, why, &self.adapter.remedy),
        }]
    }
}

impl AdapterSettings {
    /// A relative path is taken from `dir`, as a shell that went there would take it.
    fn program(&self) -> PathBuf {
        let program = &self.command[0];
        self.dir.as_ref().filter(|_| program.contains('/')).map_or_else(|| program.into(), |dir| dir.join(program))
    }

    fn to_command(&self) -> Command {
        let mut command = child::command(self.program());
        command.args(&self.command[1..]).envs(&self.env);
        if let Some(dir) = &self.dir {
            command.current_dir(dir);
        }
        command
    }
}
