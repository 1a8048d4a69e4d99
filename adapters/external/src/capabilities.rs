//! What an adapter says that it can do, in the node's terms.

use std::collections::BTreeMap;

use tapproof_driver::{capability, output::excerpt, unsupported};
use tapproof_plan::Key;
use tapproof_types::{
    device::{Capability, DeviceKind, Platform, Support},
    error::Error,
};

use crate::{Identity, message::InitializeResult};

pub(crate) struct Capabilities(BTreeMap<String, Capability>);

impl Capabilities {
    pub(crate) fn new(hello: &InitializeResult, identity: &Identity) -> Self {
        let mut all = Self(BTreeMap::new());
        for listed in hello.capabilities.iter().take(MOST) {
            let support = match listed.support.parse() {
                Ok(Support::SimulatorOnly) if identity.kind == DeviceKind::Virtual => Support::Supported,
                support => support.unwrap_or(Support::Unsupported),
            };
            all.set(Capability { name: listed.name.clone(), support, note: listed.note.as_deref().map(excerpt) });
        }
        // OmniPilot's adapters list `press_key` alone, and have its keys.
        if all.has("press_key") && !all.0.keys().any(|name| name.starts_with("press_key.")) {
            let keys = if identity.platform == Platform::Ios { &USUAL_KEYS[..3] } else { &USUAL_KEYS };
            keys.iter().for_each(|key| all.set(capability::of_key(key)));
        }
        if !all.0.contains_key("observe.focus") {
            all.set(Capability::unsupported("observe.focus", "the adapter does not say which field has the focus"));
        }
        if hello.limits.supports_screenshot == Some(false) {
            all.set(Capability::unsupported("screenshot", "the adapter takes no screenshots"));
        }
        if hello.limits.supports_hierarchy == Some(false) {
            all.set(Capability::unsupported("observe", "the adapter reads no elements"));
        }
        all.set(Capability::unsupported("video", "the adapter protocol carries no video"));
        for name in ["tap.button", "hover", "scroll", "press_key.keyboard"] {
            if all.has(name) {
                all.set(Capability::unsupported(name, "the adapter protocol has no mouse and no chords"));
            }
        }
        for name in CONTROLS.split(' ') {
            if all.has(name) {
                all.set(Capability::unsupported(name, "the adapter protocol has no device controls"));
            }
        }
        all
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(Capability::is_usable)
    }

    pub(crate) fn require(&self, name: &str) -> Result<(), Error> {
        if self.has(name) { Ok(()) } else { Err(unsupported(format!("the adapter does not offer `{name}`"))) }
    }

    pub(crate) fn list(&self) -> Vec<Capability> {
        self.0.values().cloned().collect()
    }

    fn set(&mut self, capability: Capability) {
        if capability.name.len() <= LONGEST_NAME {
            self.0.insert(capability.name.clone(), capability);
        }
    }
}

/// iOS has the first three.
const USUAL_KEYS: [Key; 8] =
    [Key::Home, Key::Enter, Key::Delete, Key::Back, Key::AppSwitch, Key::VolumeUp, Key::VolumeDown, Key::Power];
const CONTROLS: &str = "launch_app.permissions launch_app.extras uninstall_app kill_app clear_keychain clipboard \
    set_clipboard set_dark_mode set_airplane_mode add_media push_notification open_notifications biometric";
const MOST: usize = 256;
const LONGEST_NAME: usize = 64;
