//! The driver against the stand-in Mac in `apple/rig`, and that Mac against other people's clients.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod controls;
mod delays;
mod devices;
mod dialogs;
mod driving;
#[path = "../../../rig/mac.rs"]
mod mac;
mod peers;
mod pool;
mod reading;
mod runner;
mod xcuitest;

use std::time::Duration;

use serde_json::Value;
use tapproof_apple::{IosProvider, Setup, setup};
use tapproof_config::{Home, Settings};
use tapproof_driver::{Driver, Primitive, Provider, Rows};
use tapproof_plan::Launch;
use tapproof_screen::{Element, Screen};
use tapproof_types::{
    error::Error,
    ids::{AppId, DeviceId},
};

use self::mac::{Mac, TEAM};

struct Bench {
    provider: IosProvider,
    mac: Mac,
}

impl Bench {
    /// A Mac on which nothing has been built.
    fn bare(settings: &[(&str, Value)]) -> Self {
        let mac = Mac::start();
        Self { provider: provider(&mac, settings), mac }
    }

    async fn new(settings: &[(&str, Value)]) -> Self {
        Self::bare(settings).built().await
    }

    async fn with_delays(seed: u64) -> Self {
        let mac = Mac::with_delays(Some(seed));
        Self { provider: provider(&mac, &[]), mac }.built().await
    }

    async fn built(self) -> Self {
        setup(&self.provider, &Setup { team: Some(TEAM.to_owned()), force: false }, &|_| {}).await.unwrap();
        self
    }

    async fn open(&self, device: &str) -> Result<Box<dyn Driver>, Error> {
        self.provider.open(&id(device), &|_| {}).await
    }

    /// A driver whose task has begun and launched the demo app. The device's record starts afresh.
    async fn in_demo(&self, device: &str) -> Box<dyn Driver> {
        let mut driver = self.open(device).await.unwrap();
        driver.begin().await.unwrap();
        driver.perform(&launch(Launch::default())).await.unwrap();
        self.mac.set(device, serde_json::json!({ "acts": [] }));
        driver
    }

    async fn refusal_to_open(&self, device: &str) -> String {
        said(self.open(device).await.err().unwrap())
    }

    /// The command lines that Xcode's tools were given.
    fn calls(&self, containing: &str) -> usize {
        let calls = self.mac.get("xcode", "calls");
        calls.as_array().unwrap().iter().filter(|call| call.as_str().unwrap().contains(containing)).count()
    }
}

fn provider(mac: &Mac, settings: &[(&str, Value)]) -> IosProvider {
    let own = mac.settings().into_iter().filter(|(key, _)| settings.iter().all(|(given, _)| given != key));
    let flags: Vec<_> = own.chain(settings.iter().cloned()).collect();
    let settings = Settings::load(&Home::at(mac.path("home")).unwrap(), &flags).unwrap();
    IosProvider::new(settings.section("ios").unwrap(), mac.path("state"))
}

fn id(device: &str) -> DeviceId {
    device.parse().unwrap()
}

fn demo() -> AppId {
    "dev.tapproof.demo".parse().unwrap()
}

fn launch(options: Launch) -> Primitive {
    Primitive::Launch { app: demo(), options }
}

fn said(error: Error) -> String {
    format!("{}: {} / {}", error.code, error.message, error.hint.unwrap_or_default())
}

#[track_caller]
fn find<'s>(screen: &'s Screen, name: &str) -> &'s Element {
    let is_it = |element: &&Element| element.identifier.as_deref() == Some(name) || element.name() == Some(name);
    screen.elements.iter().find(is_it).unwrap_or_else(|| panic!("no {name} in {screen:?}"))
}

/// Reads the screen, and returns the tap that reaches the element.
async fn aim(driver: &mut dyn Driver, name: &str) -> Primitive {
    tap_on(find(&driver.observe().await.unwrap(), name))
}

fn with(words: &str) -> Rows {
    Rows::With(vec![words.to_owned()])
}

fn tap_on(element: &Element) -> Primitive {
    Primitive::Tap { point: element.touch.unwrap_or(element.bounds.centre()), times: 1, hold: None, key: None }
}

async fn tap(driver: &mut dyn Driver, name: &str) {
    let tap = aim(driver, name).await;
    driver.perform(&tap).await.unwrap();
}

async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..1200 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("gave up waiting until {what}");
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}
