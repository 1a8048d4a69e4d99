//! A task's part in routing. The device is pointed at the proxy before the first step, since an app may read the
//! setting only as it starts and an iPhone must leave the app to be set; the setting is put back as the task ends.

use std::sync::Arc;

use tapproof_driver::{
    Driver,
    route::{self, ProxyAccess},
};
use tapproof_protocol::event::Fact;
use tapproof_proxy::{Listener, Recognition};
use tapproof_types::error::Error;
use tokio::time::timeout;

use super::Run;
use crate::{
    device::Device,
    node::Shared,
    routing::{Change, IPhone, LOOPBACK},
};

impl Run<'_> {
    /// An earlier task may have left the device pointing at a proxy that is gone, and so offline.
    pub(super) async fn mend_route(&mut self) -> Result<(), Error> {
        if self.node.journal.is_overdue(&self.device.info().id) {
            self.stop_signal.unless(release(self.node, self.device, self.driver)).await?;
        }
        // A task across devices that was stopped on another one never came to its end here.
        self.stop_signal.unless(self.driver.use_proxy(None)).await?
    }

    pub(super) async fn route(&mut self) -> Result<Arc<Listener>, Error> {
        let (node, id) = (self.node, self.device.info().id);
        let access = self.stop_signal.unless(self.device.provider.proxy_access(&id)).await??;
        if matches!(access, ProxyAccess::SettingsApp) {
            self.record(Fact::Progress { message: "pointing the phone at the proxy".to_owned() });
        }
        let applied = match change(node, self.device, access, self.driver) {
            Some(mut change) => Some(self.stop_signal.unless(change.apply()).await??),
            None => None,
        };
        if let Some((listener, limitation)) = applied {
            limitation.iter().for_each(|limitation| self.limitation(limitation));
            return Ok(listener);
        }
        let listener = node.proxy.listener(&id, LOOPBACK).await?;
        listener.recognize_by(Recognition::Credentials { key: self.driver.proxy_key() });
        let given = route::Listener {
            address: listener.address(),
            certificate: node.proxy.certificate()?,
            credentials: listener.credentials().to_owned(),
        };
        self.stop_signal.unless(self.driver.use_proxy(Some(&given))).await?.map(|()| listener)
    }

    /// The task is over on this device, however it went, so only `restore_timeout` cuts this short.
    pub(super) async fn end_route(&mut self) {
        let (journal, id) = (&self.node.journal, self.device.info().id);
        let ended = timeout(self.node.lab.settings.device_proxy.restore_timeout, self.driver.use_proxy(None)).await;
        match ended {
            Ok(Ok(())) => {}
            Ok(Err(error)) => self.limitation(&format!("the device still uses the proxy: {error}")),
            Err(_) => self.limitation("the device may still use the proxy: its driver did not answer"),
        }
        if journal.is_in_use(&id) {
            release(self.node, self.device, self.driver).await;
        }
        if let Some(reminder) = journal.reminder(&id) {
            self.limitation(&reminder);
        }
    }
}

async fn release(node: &Shared, device: &Device, driver: &mut dyn Driver) {
    let id = device.info().id;
    match device.provider.proxy_access(&id).await.map(|access| change(node, device, access, driver)) {
        Ok(Some(mut change)) => change.release().await,
        Ok(None) => {}
        Err(error) => node.journal.note_failure(&id, &error.message),
    }
}

/// `None` for a device whose driver sets up the proxy by itself.
fn change<'a>(
    node: &'a Shared,
    device: &'a Device,
    access: ProxyAccess,
    driver: &'a mut dyn Driver,
) -> Option<Change<'a>> {
    match access {
        ProxyAccess::Driver => None,
        ProxyAccess::Commands(setting) => Some(node.change(device.info(), setting, false)),
        ProxyAccess::SettingsApp => Some(node.change(device.info(), Box::new(IPhone::new(node, device, driver)), true)),
    }
}
