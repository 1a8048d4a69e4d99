//! Copies of a template simulator.

use serde_json::json;
use tapproof_driver::Provider;
use tapproof_types::{device::DeviceStatus, ids::DeviceId};

use crate::{
    Bench, assert_has, id, launch,
    mac::{SIMULATOR, STOPPED},
    said, tap,
};

/// The UDIDs of the simulators that the copy has been.
fn booted(bench: &Bench) -> Vec<String> {
    let calls: Vec<String> = serde_json::from_value(bench.mac.get("xcode", "calls")).unwrap();
    calls.iter().filter_map(|call| Some(call.strip_prefix("xcrun simctl bootstatus ")?.replace(" -b", ""))).collect()
}

async fn status(bench: &Bench, copy: &DeviceId) -> Vec<DeviceStatus> {
    bench.provider.devices().await.iter().filter(|info| info.id == *copy).map(|info| info.status).collect()
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_copy_is_made_once_and_keeps_its_id_when_it_is_made_its_template_again() {
    let bench = Bench::new(&[]).await;
    bench.mac.set(STOPPED, json!({ "keychain": ["the template's"] }));
    let make = async |template, number| bench.provider.copy(template, number, &|_| {}).await.unwrap();
    let (copy, again, second) = tokio::join!(make("iPhone SE", 1), make(STOPPED, 1), make(STOPPED, 2));
    assert!(copy == again && copy != second && bench.calls("simctl clone") == 2);
    assert_eq!(status(&bench, &copy).await, [DeviceStatus::Stopped]);

    for _ in 0..2 {
        bench.provider.reset(&copy, "iPhone SE", &|_| {}).await.unwrap();
        let udid = booted(&bench).pop().unwrap();
        assert_eq!(bench.mac.get(&udid, "keychain"), json!(["the template's"]));
        bench.mac.set(&udid, json!({ "keychain": ["a holder's"] }));
        let mut driver = bench.open(copy.as_str()).await.unwrap();
        driver.perform(&launch(Default::default())).await.unwrap();
        tap(&mut *driver, "Settings").await;
        assert_eq!(bench.mac.acts(&udid), ["launch dev.tapproof.demo", "tap home.settings"]);
    }
    assert_eq!((status(&bench, &copy).await, bench.provider.devices().await.len()), (vec![DeviceStatus::Ready], 5));
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn nothing_is_deleted_for_a_template_that_runs_or_a_device_that_is_no_copy() {
    let bench = Bench::bare(&[]);
    let refusal = async |template| said(bench.provider.copy(template, 1, &|_| {}).await.unwrap_err());
    assert_has(&refusal("iPhone 17").await, &["is running", "simctl shutdown", SIMULATOR]);
    assert_has(&refusal("Lab iPhone").await, &["there is no simulator"]);

    let copy = bench.provider.copy(STOPPED, 1, &|_| {}).await.unwrap();
    for owners in [SIMULATOR, STOPPED] {
        assert_has(&said(bench.provider.reset(&id(owners), STOPPED, &|_| {}).await.unwrap_err()), &["is not a copy"]);
    }
    bench.mac.set(STOPPED, json!({ "booted": true, "name": "iPhone 17" }));
    assert_has(&said(bench.provider.reset(&copy, STOPPED, &|_| {}).await.unwrap_err()), &["is running"]);
    assert_has(&refusal("iPhone 17").await, &["2 simulators", SIMULATOR, STOPPED]);
    assert_eq!(bench.calls("delete") + bench.calls("shutdown"), 0);
}
