//! The driver against the corpus of real dumps, against a scripted adb server, and on the rig in `android/rig`.

mod corpus;
mod devices;
mod phone;
mod pools;
#[path = "../../../rig/rig.rs"]
mod rig;
mod server;

use serde_json::json;
use tapproof_android::AndroidProvider;
use tapproof_config::{Home, Settings};

/// The default settings, with these keys of `[android]` changed.
fn provider(keys: impl IntoIterator<Item = (&'static str, String)>) -> AndroidProvider {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let keys: Vec<_> = keys.into_iter().map(|(key, value)| (format!("android.{key}"), value)).collect();
    let flags: Vec<_> = keys.iter().map(|(key, text)| (key.as_str(), json!(text))).collect();
    let settings = Settings::load(&Home::at(folder.path()).expect("a home"), &flags).expect("sound settings");
    AndroidProvider::new(settings.section("android").expect("an [android] section"))
}
