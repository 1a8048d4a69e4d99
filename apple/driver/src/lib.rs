//! iOS simulators and USB iPhones.
//!
//! A device has two halves. Xcode's tools manage it (`simulator`, `phone`), and a UI back end reads and touches its
//! screen (`ui`, which `wda` and `runner` implement); `driver` joins the two. Nothing here is specific to macOS: the tools are
//! programs and sockets, so all of it runs on Linux against the stand-ins in `apple/rig`.

mod doctor;
mod driver;
mod inventory;
mod phone;
mod provider;
mod runner;
mod settings;
mod simulator;
mod tree;
mod ui;
mod usbmux;
mod wda;
mod xcode;

pub use self::{
    doctor::repair,
    provider::IosProvider,
    settings::IosSettings,
    tree::parse_tree,
    wda::build::{Setup, setup},
};
