//! The node's proxy as it lasts across tasks: one CA, and one listener for each device that has needed one.
//! Nothing is made, and no port is opened, until a task or an operator asks.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use tapproof_config::Settings;
use tapproof_proxy::{Listener, Proxy, ProxySettings};
use tapproof_types::{error::Error, ids::DeviceId};

use crate::Lending;

#[derive(Clone, Debug, Default)]
pub struct ProxyOptions {
    settings: ProxySettings,
    lent: bool,
}

pub(crate) struct ProxyRuntime {
    options: ProxyOptions,
    dir: PathBuf,
    proxy: Mutex<Option<Proxy>>,
    listeners: Mutex<BTreeMap<DeviceId, Arc<Listener>>>,
}

impl ProxyOptions {
    pub(crate) fn from_settings(settings: &Settings, lending: Lending) -> Result<Self, Error> {
        let mut own: ProxySettings = settings.section("proxy")?;
        own.private_origins.extend(crate::providers::listed_origins(settings)?);
        Ok(Self { settings: own, lent: lending == Lending::ToOthers })
    }
}

impl ProxyRuntime {
    pub(crate) fn new(options: ProxyOptions, dir: PathBuf) -> Self {
        Self { options, dir, proxy: Mutex::default(), listeners: Mutex::default() }
    }

    pub(crate) fn settings(&self) -> &ProxySettings {
        &self.options.settings
    }

    /// What devices must trust, as PEM.
    pub(crate) fn certificate(&self) -> Result<String, Error> {
        Ok(self.proxy()?.certificate().to_owned())
    }

    /// The device's listener, which keeps its port for as long as it is wanted at the same IP address. A new one has
    /// any port if that of `bind` is taken, and serves only this host until a knock shows the device to be elsewhere.
    pub(crate) async fn listener(&self, device: &DeviceId, bind: SocketAddr) -> Result<Arc<Listener>, Error> {
        if let Some(kept) = self.find(device).filter(|kept| kept.address().ip() == bind.ip()) {
            return Ok(kept);
        }
        let proxy = self.proxy()?;
        let listener = Arc::new(match proxy.listen(bind, bind.ip()).await {
            Err(_) => proxy.listen(SocketAddr::new(bind.ip(), 0), bind.ip()).await?,
            Ok(listener) => listener,
        });
        self.listeners.lock().insert(device.clone(), Arc::clone(&listener));
        Ok(listener)
    }

    pub(crate) fn find(&self, device: &DeviceId) -> Option<Arc<Listener>> {
        self.listeners.lock().get(device).cloned()
    }

    pub(crate) fn addresses(&self) -> Vec<(DeviceId, SocketAddr)> {
        self.listeners.lock().iter().map(|(device, listener)| (device.clone(), listener.address())).collect()
    }

    pub(crate) fn close(&self, device: &DeviceId) {
        self.listeners.lock().remove(device);
    }

    fn proxy(&self) -> Result<Proxy, Error> {
        let mut proxy = self.proxy.lock();
        if let Some(open) = &*proxy {
            return Ok(open.clone());
        }
        Ok(proxy.insert(Proxy::open(self.options.settings.clone(), &self.dir, self.options.lent)?).clone())
    }
}
