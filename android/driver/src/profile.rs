//! What a device says about itself: who it is, which Android it runs, and whether it has finished starting.

use tapproof_driver::output::parse_size;
use tapproof_types::{
    error::{Code, Error},
    geometry::Size,
};

use crate::shell::Shell;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Profile {
    pub api: u32,
    pub release: Option<String>,
    pub model: Option<String>,
    pub avd: Option<String>,
    pub hardware_serial: Option<String>,
    pub emulated: bool,
    /// It has `su`, as the emulator's images without the Play Store do.
    pub can_be_root: bool,
    pub booted: bool,
    /// Unturned, and as overridden by `wm size`.
    pub size: Size,
}

/// Android 7 brought the shell protocol that keeps exit statuses.
pub(crate) const OLDEST_API: u32 = 24;

/// Prints what [`Profile::parse`] needs to tell one device from another.
pub(crate) const PROPERTIES: &str =
    "getprop | grep -E 'build.version|product.model|serialno|debuggable|qemu|boot_completed|bootanim'";

impl Profile {
    pub(crate) async fn read(shell: &Shell) -> Result<Self, Error> {
        let services = "for name in activity package window; do service check $name; done";
        Ok(Self::parse(&shell.query(&format!("{PROPERTIES}; {services}; wm size")).await?.text()))
    }

    pub(crate) fn parse(text: &str) -> Self {
        let after = |start: &str| text.lines().find_map(|line| line.trim().strip_prefix(start));
        let property = |name: &str| {
            let value = after(&format!("[{name}]: ["))?.strip_suffix(']')?;
            (!value.is_empty()).then(|| value.to_owned())
        };
        let of_qemu = |rest: &str| {
            property(&format!("ro.boot.qemu{rest}")).or_else(|| property(&format!("ro.kernel.qemu{rest}")))
        };
        Self {
            api: property("ro.build.version.sdk").and_then(|api| api.parse().ok()).unwrap_or(0),
            release: property("ro.build.version.release"),
            model: property("ro.product.model"),
            avd: of_qemu(".avd_name"),
            hardware_serial: property("ro.serialno"),
            emulated: of_qemu("").as_deref() == Some("1"),
            can_be_root: property("ro.debuggable").as_deref() == Some("1"),
            booted: property("sys.boot_completed").as_deref() == Some("1")
                && property("init.svc.bootanim").as_deref() != Some("running")
                && !text.contains(": not found\n"),
            size: after("Override size: ")
                .or_else(|| after("Physical size: "))
                .and_then(parse_size)
                .unwrap_or_default(),
        }
    }

    /// A serial is only an address: the next emulator to start gets the port that the last one left.
    pub(crate) fn confirm(&self, now: &Self, shell: &Shell) -> Result<(), Error> {
        if (&self.avd, &self.hardware_serial) == (&now.avd, &now.hardware_serial) {
            return Ok(());
        }
        Err(Error::new(Code::DeviceUnavailable, format!("{} is now another device", shell.serial)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_has_booted_only_when_every_sign_agrees() {
        let booted = |rest: &str| Profile::parse(&format!("[sys.boot_completed]: [1]\n{rest}")).booted;
        assert!(booted("[init.svc.bootanim]: [stopped]\nService window: found\n"));
        assert!(!booted("[init.svc.bootanim]: [running]\n"));
        assert!(!booted("Service package: not found\n"));
        assert!(!Profile::parse("[sys.boot_completed]: []\n").booted);
    }

    #[test]
    fn an_overridden_size_is_the_one_that_taps_use() {
        let profile = Profile::parse("Physical size: 1440x3120\nOverride size: 1080x2340\n");
        assert_eq!(profile.size, Size { width: 1080, height: 2340 });
    }
}
