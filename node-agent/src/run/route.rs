//! A task's use of the proxy begins here: [`Run::approach`] says where the device's listener must be, and
//! [`Run::route`] points the device at it. Both come before the first step, since an app may read the setting only as
//! it starts, and an iPhone must leave the app to be set. The setting is put back when the task ends.

use tapproof_driver::{
    route::{Listener, ProxyAccess},
    unsupported,
};
use tapproof_model::error::Error;

use super::Run;
use crate::routing::Approach;

impl Run<'_> {
    /// Changes no setting.
    pub(super) async fn approach(&mut self) -> Result<Approach, Error> {
        match self.halt.unless(self.device.provider.proxy_access(&self.device.info().id)).await?? {
            ProxyAccess::Driver => Ok(Approach::LOOPBACK),
            ProxyAccess::Commands(_) | ProxyAccess::SettingsApp => Err(unsupported("this device cannot use the proxy")),
        }
    }

    pub(super) async fn route(&mut self, listener: &Listener) -> Result<(), Error> {
        self.halt.unless(self.driver.use_proxy(Some(listener))).await?
    }

    /// The task is over on this device, however it went.
    pub(super) async fn end_route(&mut self) {
        if let Err(error) = self.driver.use_proxy(None).await {
            self.limitation(&format!("the device still uses the proxy: {error}"));
        }
    }
}
