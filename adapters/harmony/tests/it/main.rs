//! The driver against the stand-in hdc, whose phone runs the real mksh.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod controls;
mod crashes;
mod devices;
mod driving;
#[path = "../../rig/rig.rs"]
mod rig;
mod timing;

use std::time::Duration;

use serde_json::Value;
use tapproof_driver::{Driver, Primitive, Provider, Undelivered};
use tapproof_harmony::HarmonyProvider;
use tapproof_plan::{Key, Launch};
use tapproof_screen::{Element, Screen};
use tapproof_types::error::{Code, Error};

use self::rig::{APP, KEY, Rig};

fn provider(rig: &Rig, changes: &[(&str, Value)]) -> HarmonyProvider {
    let mut settings = rig.settings();
    changes.iter().for_each(|(key, value)| settings[key] = value.clone());
    HarmonyProvider::new(serde_json::from_value(settings).unwrap())
}

async fn open(provider: &HarmonyProvider) -> Box<dyn Driver> {
    provider.open(&KEY.parse().unwrap(), &|_| {}).await.unwrap()
}

/// A driver in a task that has launched the demo app.
async fn launched(rig: &Rig) -> Box<dyn Driver> {
    let mut driver = open(&provider(rig, &[])).await;
    driver.begin().await.unwrap();
    driver.perform(&launch(APP)).await.unwrap();
    driver
}

fn launch(app: &str) -> Primitive {
    Primitive::Launch { app: app.parse().unwrap(), options: Launch::default() }
}

fn by_id<'s>(screen: &'s Screen, id: &str) -> &'s Element {
    screen.elements.iter().find(|element| element.identifier.as_deref() == Some(id)).unwrap()
}

async fn tap_on(driver: &mut dyn Driver, id: &str) -> Primitive {
    let point = by_id(&driver.observe().await.unwrap(), id).bounds.centre();
    Primitive::Tap { point, times: 1, hold: None, key: None }
}

async fn tap(driver: &mut dyn Driver, id: &str) -> Result<(), Undelivered> {
    let tap = tap_on(driver, id).await;
    driver.perform(&tap).await
}

async fn press(driver: &mut dyn Driver, key: Key) {
    driver.perform(&Primitive::Press { key }).await.unwrap();
}

fn has(screen: &Screen, id: &str) -> bool {
    screen.elements.iter().any(|element| element.identifier.as_deref() == Some(id))
}

/// One of the files in which the rig keeps the phone's state.
fn state(rig: &Rig, name: &str) -> String {
    std::fs::read_to_string(rig.path(name)).unwrap_or_default()
}

#[track_caller]
fn not_sent(outcome: Result<(), Undelivered>, code: Code) -> Error {
    match outcome {
        Err(Undelivered::NotSent(error)) if error.code == code => error,
        other => panic!("wanted {code}, and got {other:?}"),
    }
}

async fn until(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait).await.unwrap();
}
