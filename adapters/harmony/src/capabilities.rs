//! What a phone with these tools can do, and why it cannot do the rest.

use tapproof_driver::capability::{self, noted};
use tapproof_plan::Key;
use tapproof_types::device::{
    Capability,
    Support::{Experimental, Supported},
};

use crate::{input::key_code, profile::Tools};

pub(crate) fn list(tools: Tools) -> Vec<Capability> {
    let given = |has: bool, name: &str, support, note: &str, lacking: &str| match has {
        true => noted(name, support, note),
        false => Capability::unsupported(name, lacking),
    };
    let Tools { types_at_focus, touch, rests, permissions, media, .. } = tools;
    let mut all: Vec<Capability> = ALWAYS.into_iter().map(Capability::supported).collect();
    let keys = Key::ALL.iter().filter(|&&key| key_code(key).is_some() && key != Key::Action);
    all.extend(keys.map(capability::of_key));
    all.extend(EXPERIMENTAL.map(|(name, note)| noted(name, Experimental, note)));
    all.extend(["set_permission", "launch_app.permissions"].map(|name| {
        given(
            permissions,
            name,
            Experimental,
            "a phone may allow it only for debug builds",
            "this phone has no `atm perm`",
        )
    }));
    all.extend([
        match types_at_focus {
            true => noted("input_text", Supported, "text that is long or not ASCII goes through the clipboard"),
            false => noted("input_text", Supported, "this version of uitest taps the field again before it types"),
        },
        noted("select", Supported, "by tapping the picker and then the option; not sliders"),
        noted("launch_app.extras", Supported, "texts, booleans and 32-bit integers"),
        given(touch, "long_press", Supported, "up to 15 s", "this phone has no uinput"),
        given(touch && rests, "pinch", Experimental, "through uinput", "this phone's uinput has one finger"),
        given(media, "add_media", Experimental, "through mediatool", "this phone has no `mediatool send`"),
    ]);
    all.extend(UNSUPPORTED.map(|(name, why)| Capability::unsupported(name, why)));
    all
}

const ALWAYS: [&str; 17] = [
    "observe",
    "screenshot",
    "logs",
    "launch_app",
    "launch_app.clear_state",
    "launch_app.resume",
    "terminate_app",
    "install_app",
    "install_app.hap",
    "uninstall_app",
    "open_url",
    "tap",
    "press_key",
    "swipe",
    "drag",
    "scroll_to",
    "hide_keyboard",
];
const EXPERIMENTAL: [(&str, &str); 5] = [
    ("intercept", "the phone's proxy cannot be read, so its owner must say that it has none"),
    ("system_dialog", "for prompts in Chinese or English"),
    ("kill_app", "a force-stop in the background, which is recorded as the system's own"),
    ("open_notifications", "by a swipe down from the top left"),
    ("press_key.action", "as Enter, which a field of several lines may take as a new line"),
];
const UNSUPPORTED: [(&str, &str); 12] = [
    ("launch_app.args", "an ability has no arguments; use `extras`"),
    ("launch_app.env", "an ability is given no environment; use `extras`"),
    ("set_orientation", "the shell has no documented command that turns the screen"),
    ("set_location", "the shell has no command that sets a location"),
    ("set_dark_mode", "only a system app may change it, and the shell has no command for it"),
    ("set_airplane_mode", "only a system app may change it, and the shell has no command for it"),
    ("set_clipboard", "uitest writes the clipboard only as a part of typing"),
    ("clipboard", "the shell has no command that reads the clipboard"),
    ("clear_keychain", "the shell has no command for the key store"),
    ("push_notification", "the shell has no command that posts a notification"),
    ("biometric", "the shell has no command that presents a finger or a face"),
    ("video", "one command both starts and stops the phone's recorder, and the video would stay in its gallery"),
];
