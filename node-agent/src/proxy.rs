//! The node's proxy as it lasts across tasks: one CA, and one listener for each device that has needed one.
//! Nothing is made, and no port is opened, until a task or an operator asks.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use tapproof_config::Settings;
use tapproof_model::{error::Error, ids::DeviceId};
use tapproof_proxy::{Listener, Proxy, ProxySettings};

use crate::{Lending, lock, routing::Approach};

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

    /// The device's listener. It keeps its port for as long as the device is approached by the same address.
    pub(crate) async fn listener(&self, device: &DeviceId, approach: Approach) -> Result<Arc<Listener>, Error> {
        let kept = lock(&self.listeners).get(device).filter(|kept| kept.address().ip() == approach.bind).cloned();
        let listener = match kept {
            Some(kept) => kept,
            None => Arc::new(self.proxy()?.listen(SocketAddr::new(approach.bind, 0), approach.peer).await?),
        };
        listener.serve_only(approach.peer);
        lock(&self.listeners).insert(device.clone(), Arc::clone(&listener));
        Ok(listener)
    }

    fn proxy(&self) -> Result<Proxy, Error> {
        let mut proxy = lock(&self.proxy);
        if let Some(open) = &*proxy {
            return Ok(open.clone());
        }
        Ok(proxy.insert(Proxy::open(self.options.settings.clone(), &self.dir, self.options.lent)?).clone())
    }
}
