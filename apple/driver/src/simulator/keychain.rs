//! A simulator's keychain. It outlasts an app's removal, logins and all, and it is also where the proxy's CA goes.

use std::{collections::HashMap, io::Write, sync::Arc};

use parking_lot::{Mutex, MutexGuard};
use tapproof_driver::Undelivered;
use tapproof_types::{error::Error, ids::DeviceId};

use super::Simulator;
use crate::xcode::file_error;

/// For each simulator whose task uses the proxy, the CA that it must go on trusting. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Trusted(Arc<Mutex<HashMap<DeviceId, String>>>);

impl Simulator {
    /// Adds a CA, and adds it again after each reset until [`stop_trusting`](Self::stop_trusting).
    pub(super) async fn trust(&self, certificate: &str) -> Result<(), Error> {
        self.trusted().insert(self.udid.clone(), certificate.to_owned());
        let unwritten = |error| file_error(&std::env::temp_dir(), error);
        let mut file = tempfile::NamedTempFile::with_suffix(".pem").map_err(unwritten)?;
        file.write_all(certificate.as_bytes()).map_err(unwritten)?;
        let added = self.simctl("keychain", ["add-root-cert".as_ref(), file.path().as_os_str()]).await;
        added.map(drop).map_err(Undelivered::into_error)
    }

    pub(crate) fn stop_trusting(&self) {
        self.trusted().remove(&self.udid);
    }

    /// Empties it for every app, since simctl cannot do so for one.
    pub(crate) async fn reset_keychain(&self) -> Result<(), Error> {
        self.simctl("keychain", ["reset"]).await.map_err(Undelivered::into_error)?;
        let Some(certificate) = self.trusted().get(&self.udid).cloned() else { return Ok(()) };
        self.trust(&certificate).await
    }

    fn trusted(&self) -> MutexGuard<'_, HashMap<DeviceId, String>> {
        self.trusted.0.lock()
    }
}
