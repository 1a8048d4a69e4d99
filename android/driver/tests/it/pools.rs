//! Copies of a template AVD, on the rig's stand-in for the emulator.

use std::{fs, os::unix::fs::MetadataExt};

use tapproof_driver::{Control, Primitive, Provider};
use tapproof_types::{device::DeviceStatus, error::Code};

use crate::{
    provider,
    rig::{APP, AVD, Rig},
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Android rig"]
async fn a_copy_has_disks_of_its_own_and_is_its_template_again_after_a_reset() {
    let mut rig = Rig::start(&["serve"]);
    let provider = provider(rig.settings().into_iter().chain([("path", "stock".into())]));
    let copy = provider.copy(AVD, 1, &|_| ()).await.unwrap();
    let listed = provider.devices().await;
    assert_eq!((listed[1].id.as_str(), listed[1].status), ("Rig_Phone_tapproof_1", DeviceStatus::Stopped));
    let folder = rig.path("avd/Rig_Phone_tapproof_1.avd");
    let disk = fs::metadata(folder.join("userdata-qemu.img")).unwrap();
    assert!(disk.len() == 64 << 20 && disk.blocks() < 1000, "its holes are kept");
    assert!(["snapshots", "multiinstance.lock", "hardware-qemu.ini"].iter().all(|name| !folder.join(name).exists()));

    provider.reset(&copy, AVD, &|_| ()).await.unwrap();
    let uninstall = Primitive::Control(Control::Uninstall { app: APP.parse().unwrap() });
    provider.open(&copy, &|_| ()).await.unwrap().perform(&uninstall).await.unwrap();
    assert_eq!(provider.copy(AVD, 1, &|_| ()).await.unwrap(), copy, "one that is there is left as it is");
    assert_eq!(rig.tell("state")["has_app"], false);
    provider.reset(&copy, AVD, &|_| ()).await.unwrap();
    let state = rig.tell("state");
    assert_eq!((state["avd"].as_str(), state["has_app"].as_bool()), (Some(copy.as_str()), Some(true)));
    provider.open(&copy, &|_| ()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_running_template_is_not_copied_and_only_a_copy_is_ever_overwritten() {
    let rig = Rig::start(&["serve"]);
    let provider = provider(rig.settings());
    assert!(provider.copy("Other", 1, &|_| ()).await.unwrap_err().message.contains("no AVD named Other"));
    assert!(provider.reset(&AVD.parse().unwrap(), AVD, &|_| ()).await.unwrap_err().message.contains("not a copy"));
    let theirs = rig.path("avd/Rig_Phone_tapproof_2.avd");
    fs::create_dir(&theirs).unwrap();
    fs::write(theirs.join("disk"), "").unwrap();
    assert!(provider.copy(AVD, 2, &|_| ()).await.unwrap_err().message.contains("is there already"));
    assert!(theirs.join("disk").exists());

    let lock = rig.path("avd/Rig_Phone.avd/hardware-qemu.ini.lock");
    fs::write(&lock, format!("{}\0", std::process::id())).unwrap();
    assert_eq!(provider.copy(AVD, 1, &|_| ()).await.unwrap_err().code, Code::DeviceBusy);
    fs::write(&lock, i32::MAX.to_string()).unwrap();
    provider.copy(AVD, 1, &|_| ()).await.expect("the lock of an emulator that was killed counts for nothing");
}
