//! What every command for one open device needs to know about it.

use crate::{profile::Profile, shell::Shell};

pub(crate) struct Device {
    pub shell: Shell,
    pub profile: Profile,
    /// The Android user in front when the task began. `pm` would otherwise take the first one.
    pub user: u32,
    /// The port of an emulator's console, if that is on this machine.
    pub console: Option<u16>,
}

impl Device {
    /// Whether adb may reach it over its own network, which airplane mode would cut.
    pub(crate) fn is_wireless(&self) -> bool {
        self.shell.serial.contains(':') || self.shell.serial.contains("._adb")
    }
}
