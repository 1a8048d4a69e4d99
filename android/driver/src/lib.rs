//! Android phones and emulators, driven through the adb server's socket.
//!
//! [`AndroidProvider`] lists and boots devices. An open device is read and touched by one of two paths: `helper`, our
//! own program on the phone, or `stock`, Android's `uiautomator` and `input`. Both give XML that `tree` turns into a
//! screen. Apps, system settings, logs and video go through the phone's shell on either path.

mod adb;
mod apps;
mod avd;
mod capabilities;
mod clipboard;
mod controls;
mod device;
mod driver;
mod emulator;
mod helper;
mod hint;
mod input;
mod install;
mod inventory;
mod keyboard;
mod location;
mod logcat;
mod media;
mod observer;
mod permissions;
mod pool;
mod preparation;
mod profile;
mod provider;
mod proxy;
mod reader;
mod rest;
mod rotation;
mod route;
mod sdk;
mod settings;
mod shell;
mod standing;
mod stock;
mod system;
mod tree;
mod undo;
mod video;
mod windows;

pub use self::{
    provider::AndroidProvider,
    settings::{AndroidSettings, Animations, DrivePath, Typing},
    tree::parse_tree,
};
