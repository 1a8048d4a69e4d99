//! What one device can do, given its Android version and the path that drives it.

use tapproof_driver::capability::{of_key, supported_if};
use tapproof_plan::Key;
use tapproof_types::device::Capability;

use crate::{apps::LOCALE_API, device::Device, location::LOCATION_API, video::UNLIMITED_API};

/// `stock` is why the helper is not in use, if it is not.
pub(crate) fn list(device: &Device, stock: Option<&str>) -> Vec<Capability> {
    let api = device.profile.api;
    let noted =
        |name: &str, note: Option<&str>| Capability { note: note.map(str::to_owned), ..Capability::supported(name) };
    let on_stock = |name: &str, limit: &str| noted(name, stock.map(|_| limit));
    let path = match stock {
        None => "helper path: the helper passed its self-test on this device".to_owned(),
        Some(why) => format!("stock path (uiautomator, over a second a read, no toasts): {why}"),
    };
    let mut all = vec![
        noted("observe", Some(&path)),
        supported_if("input_text.unicode", stock.is_none(), "needs the helper"),
        on_stock("select", "not sliders, without the helper"),
        on_stock("scroll_to", "a list may coast a little, without the helper"),
        noted("launch_app.args", Some("each is NAME=VALUE, and becomes a string extra of the intent")),
        noted("video", (api < UNLIMITED_API).then_some("the first three minutes, before Android 14")),
        supported_if("tap.times", stock.is_none() || api >= 31, "needs the helper, or Android 12"),
        supported_if("drag", stock.is_none() || api >= 26, "needs the helper, or Android 8"),
        supported_if("pinch", stock.is_none(), "needs the helper"),
        supported_if("launch_app.locale", api >= LOCALE_API, "needs Android 13"),
        supported_if("set_location", api >= LOCATION_API, "needs Android 12"),
        Capability::unsupported("launch_app.env", "Android gives apps no environment; use args"),
        Capability::unsupported("clear_keychain", "an Android app's keys go with its data; use clear_state"),
        supported_if("clipboard", stock.is_none(), "needs the helper"),
        supported_if("set_clipboard", stock.is_none(), "needs the helper"),
        supported_if("set_dark_mode", api >= 26, "needs Android 8"),
        supported_if("open_notifications", api >= 26, "needs Android 8"),
        match device.is_wireless() {
            true => Capability::unsupported("set_airplane_mode", "it would cut adb's own connection; use a cable"),
            false => supported_if("set_airplane_mode", api >= 28, "needs Android 9"),
        },
        supported_if(
            "push_notification",
            device.profile.emulated && device.profile.can_be_root,
            "needs an emulator whose image allows root: one without the Play Store",
        ),
        match device.console {
            Some(_) => noted("biometric", Some("a fingerprint; enrol one in Settings first, with this step's touches")),
            None => Capability::unsupported("biometric", "needs an emulator on this machine"),
        },
    ];
    all.extend(ALWAYS.map(Capability::supported));
    all.extend(Key::ALL.iter().map(|key| match key {
        Key::Action => {
            supported_if("press_key.action", stock.is_none() && api >= 30, "needs the helper and Android 11")
        }
        _ => of_key(key),
    }));
    all
}

const ALWAYS: [&str; 25] = [
    "screenshot",
    "logs",
    "launch_app",
    "launch_app.clear_state",
    "launch_app.resume",
    "launch_app.permissions",
    "launch_app.extras",
    "terminate_app",
    "kill_app",
    "uninstall_app",
    "add_media",
    "install_app",
    "install_app.apk",
    "install_app.splits",
    "open_url",
    "tap",
    "long_press",
    "input_text",
    "press_key",
    "swipe",
    "hide_keyboard",
    "system_dialog",
    "set_permission",
    "set_orientation",
    "intercept",
];

#[cfg(test)]
mod tests {
    use tapproof_config::{Home, Settings};

    use super::*;
    use crate::{adb::Server, profile::Profile, shell::Shell};

    #[test]
    fn airplane_mode_is_refused_where_adb_is_wireless() {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings::load(&Home::at(folder.path()).unwrap(), &[]).unwrap().section("android").unwrap();
        let is_offered = |serial| {
            let shell = Shell::new(Server::Unix(folder.path().join("none")), serial, &settings);
            let device = Device { shell, profile: Profile { api: 34, ..Profile::default() }, user: 0, console: None };
            list(&device, None).iter().any(|it| it.name == "set_airplane_mode" && it.is_usable())
        };
        let serials = ["R5CT", "emulator-5554", "192.0.2.7:5555", "adb-R5CT-x._adb-tls-connect._tcp"];
        assert_eq!(serials.map(is_offered), [true, true, false, false]);
    }
}
