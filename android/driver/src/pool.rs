//! Copies of a template AVD, for a node's pool. Each is an AVD of its own, so they run side by side.

use tapproof_driver::Progress;
use tapproof_types::error::{Code, Error};
use tokio::time::{Duration, Instant, sleep};

use crate::{avd::Avd, sdk::Sdk};

pub(crate) fn template(sdk: &Sdk, name: &str) -> Result<Avd, Error> {
    let missing = || Error::new(Code::DeviceUnavailable, format!("there is no AVD named {name}"));
    sdk.avd(name).ok_or_else(|| missing().hint("`emulator -list-avds` lists them"))
}

/// The disks of a running emulator cannot be copied whole.
pub(crate) fn require_stopped(avd: &Avd) -> Result<(), Error> {
    let Some(pid) = avd.holder() else { return Ok(()) };
    let message = format!("{} is running, as process {pid}, so its disks are in use", avd.name);
    Err(Error::new(Code::DeviceBusy, message).hint(format!("run `tapproof shutdown {}`", avd.name)))
}

/// Makes `copy` what `template` is, waiting up to `timeout` for an emulator that has left adb's list to end.
pub(crate) async fn renew(copy: Avd, template: Avd, timeout: Duration, progress: &Progress) -> Result<(), Error> {
    let give_up = Instant::now() + timeout;
    while copy.holder().is_some() && Instant::now() < give_up {
        sleep(Duration::from_millis(100)).await;
    }
    require_stopped(&copy)?;
    require_stopped(&template)?;
    progress(format!("copying {} to {}", template.name, copy.name));
    let name = template.name.clone();
    let copied = tokio::task::spawn_blocking(move || copy.copy_from(&template)).await;
    copied
        .unwrap_or_else(|ended| Err(ended.into()))
        .map_err(|error| Error::new(Code::DeviceUnavailable, format!("cannot copy {name}: {error}")))
}
