//! Finding, booting and stopping devices, with the real adb server and adbd.

use std::sync::Arc;

use parking_lot::Mutex;
use tapproof_driver::Provider;
use tapproof_types::device::DeviceStatus;

use crate::{
    provider,
    rig::{AVD, Rig},
};

async fn status(provider: &dyn Provider) -> DeviceStatus {
    // Unlike a listing, this waits for a device's answers however slow the machine is.
    provider.doctor().await;
    let devices = provider.devices().await;
    assert_eq!(devices.iter().map(|device| device.id.as_str()).collect::<Vec<_>>(), [AVD]);
    devices[0].status
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn the_adb_server_is_started_when_it_is_needed_and_allowed() {
    let rig = Rig::start(&["plug"]);
    let forbidden = provider(rig.settings().into_iter().chain([("start_server", "false".into())]));
    assert!(forbidden.doctor().await[0].remedy.as_ref().unwrap().contains("start-server"));
    assert!(!rig.path("adb.sock").exists());
    let allowed = provider(rig.settings().into_iter().chain([("reconnect_timeout", "60s".into())]));
    allowed.open(&AVD.parse().unwrap(), &|_| ()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Android rig"]
async fn an_avd_keeps_its_id_from_stopped_through_booting_to_stopped() {
    let mut rig = Rig::start(&["serve", "fault booting"]);
    let (provider, avd) = (Arc::new(provider(rig.settings())), AVD.parse().unwrap());
    assert_eq!(status(&*provider).await, DeviceStatus::Stopped);

    let news = Arc::new(Mutex::new(Vec::new()));
    let (booter, told) = (Arc::clone(&provider), Arc::clone(&news));
    let boot = tokio::spawn(async move { booter.boot(&AVD.parse().unwrap(), &move |it| told.lock().push(it)).await });
    rig.wait_until(|phone| phone["calls"].as_array().unwrap().iter().filter(|call| call[0] == "wm").count() > 2);
    assert!(!boot.is_finished(), "adb's `device` is not yet booted");
    assert_eq!(status(&*provider).await, DeviceStatus::Unavailable);
    rig.tell("mend booting");
    boot.await.unwrap().unwrap();
    assert!(news.lock()[0].starts_with("booting Rig_Phone"));
    assert_eq!(status(&*provider).await, DeviceStatus::Ready);
    let device = provider.devices().await.remove(0);
    assert_eq!((device.name.as_str(), device.screen.height), ("Rig Phone (emulator-5554)", 2400));

    provider.shutdown(&avd).await.unwrap();
    assert_eq!(status(&*provider).await, DeviceStatus::Stopped);
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn an_emulator_that_dies_or_never_boots_gives_its_log_and_a_remedy() {
    let mut rig = Rig::start(&["serve", "fault no_acceleration", "fault booting"]);
    let avd = AVD.parse().unwrap();
    let died = provider(rig.settings()).boot(&avd, &|_| ()).await.unwrap_err();
    assert!(died.message.contains("requires hardware acceleration") && died.hint.unwrap().contains("-accel-check"));
    rig.tell("mend no_acceleration");
    let hasty = provider(rig.settings().into_iter().chain([("boot_timeout", "500ms".into())]));
    assert!(hasty.boot(&avd, &|_| ()).await.unwrap_err().message.contains("did not boot within"));
}
