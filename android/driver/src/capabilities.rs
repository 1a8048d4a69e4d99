//! What one device can do, given its Android version and the path that drives it.

use tapproof_driver::capability::{of_key, supported_if};
use tapproof_model::{device::Capability, plan::Key};

use crate::{apps::LOCALE_API, system::LOCATION_API, video::UNLIMITED_API};

/// `stock` is why the helper is not in use, if it is not.
pub(crate) fn list(api: u32, stock: Option<&str>) -> Vec<Capability> {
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
    ];
    all.extend(ALWAYS.map(Capability::supported));
    all.extend(Key::ALL.iter().map(of_key));
    all
}

const ALWAYS: [&str; 20] = [
    "screenshot",
    "logs",
    "launch_app",
    "launch_app.clear_state",
    "launch_app.resume",
    "terminate_app",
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
