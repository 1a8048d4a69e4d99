//! Android phones and emulators, driven through the adb server's socket.
//!
//! [`AndroidProvider`] lists and boots devices. An open device is read and touched by one of two paths: `helper`, our
//! own program on the phone, or `stock`, Android's `uiautomator` and `input`. Both give XML that `tree` turns into a
//! screen. Apps, system settings, logs and video go through the phone's shell on either path.

mod adb;
mod apps;
mod capabilities;
mod driver;
mod emulator;
mod helper;
mod input;
mod inventory;
mod logcat;
mod profile;
mod provider;
mod proxy;
mod sdk;
mod settings;
mod shell;
mod stock;
mod system;
mod tree;
mod video;
mod windows;

pub use self::{
    provider::AndroidProvider,
    settings::{AndroidSettings, DrivePath},
    tree::parse_tree,
};
