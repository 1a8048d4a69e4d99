//! iOS simulators and USB iPhones.
//!
//! A device has two halves. Xcode's tools manage it (`simulator`, `phone`), and a UI back end reads and touches its
//! screen (`ui`, which `wda` and `runner` implement); `driver` joins the two. Nothing here is specific to macOS: the tools are
//! programs and sockets, so all of it runs on Linux against the stand-ins in `apple/rig`.

mod alert;
mod apps;
mod doctor;
mod driver;
mod inventory;
mod notes;
mod phone;
mod pool;
mod provider;
mod runner;
mod settings;
mod simulator;
mod tree;
mod ui;
mod usbmux;
mod wda;
mod xcode;
mod xctest;

pub use self::{
    doctor::repair,
    provider::IosProvider,
    settings::IosSettings,
    tree::parse_tree,
    wda::build::{Setup, require_build, setup},
};

/// The captures whose names start so, by name.
#[cfg(test)]
fn corpus(prefix: &str) -> std::collections::BTreeMap<String, String> {
    let root = std::env::var("TAPPROOF_CORPUS").expect("TAPPROOF_CORPUS names the corpus");
    let files = std::fs::read_dir(format!("{root}/apple-and-harmony/apple")).unwrap().map(Result::unwrap);
    let named =
        files.map(|file| (file.file_name().into_string().unwrap(), std::fs::read_to_string(file.path()).unwrap()));
    let found: std::collections::BTreeMap<_, _> = named.filter(|(name, _)| name.starts_with(prefix)).collect();
    assert!(!found.is_empty(), "the corpus has no {prefix}");
    found
}
