//! Reduce Motion, which is as near as iOS comes to switching animations off from outside an app.

use std::path::Path;

use tapproof_driver::Undelivered;
use tapproof_types::error::Error;
use tokio::process::Child;

use super::Simulator;
use crate::xctest::{Sweep, lock, record_path};

impl Simulator {
    /// Turns it on until what is returned is dropped, or this process ends in any way. `None` if it was on already.
    pub(crate) async fn reduce_motion(&self, state_dir: &Path) -> Result<Option<Child>, Error> {
        // With the lock, the last driver's undoing is over.
        let lock = lock(&record_path(state_dir, &self.udid).with_extension("motion")).await?;
        if self.simctl("spawn", ["defaults", "read", DOMAIN, KEY]).await.is_ok_and(|value| value == "1") {
            return Ok(None);
        }
        let write = |value| ["defaults", "write", DOMAIN, KEY, "-int", value];
        let simctl = [&["spawn", self.udid.as_str()][..], &write("0")].concat();
        let undo = Sweep { simctl: &simctl, folder: Path::new("") }.arm(&self.xcode, lock)?;
        self.simctl("spawn", write("1")).await.map_err(Undelivered::into_error)?;
        Ok(Some(undo))
    }
}

const DOMAIN: &str = "com.apple.Accessibility";
const KEY: &str = "ReduceMotionEnabled";
