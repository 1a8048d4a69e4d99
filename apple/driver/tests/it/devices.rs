//! Finding, booting and preparing devices.

use serde_json::json;
use tapproof_apple::{Setup, require_build, setup};
use tapproof_driver::Provider;
use tapproof_types::device::{DeviceInfo, DeviceStatus};

use crate::{
    Bench, assert_has, id,
    mac::{PHONE, SIMULATOR, STOPPED, TEAM},
    provider, said,
};

async fn listed(bench: &Bench, device: &str) -> DeviceInfo {
    bench.provider.devices().await.into_iter().find(|info| info.id == id(device)).unwrap()
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn the_list_is_kept_and_a_host_without_the_tools_runs_nothing() {
    let bench = Bench::bare(&[("ios.list_interval", json!("1h"))]);
    let without = [("ios.xcrun", json!(bench.mac.path("none"))), ("ios.usbmuxd", json!(bench.mac.path("none")))];
    assert_eq!(provider(&bench.mac, &without).devices().await, []);
    assert_eq!(provider(&bench.mac, &[("ios.enabled", json!(false))]).devices().await, []);
    assert_eq!(bench.calls(""), 0);

    for _ in 0..3 {
        assert_eq!(bench.provider.devices().await.len(), 3);
    }
    assert_eq!((bench.calls("simctl list"), bench.calls("devicectl list")), (1, 1));
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_phone_that_cannot_be_driven_is_listed_with_its_remedy_in_both_layouts() {
    let bench = Bench::bare(&[("ios.list_interval", json!("0s"))]);
    for json_version in [2, 5] {
        bench.mac.set("xcode", json!({ "json_version": json_version }));
        let phone = listed(&bench, PHONE).await;
        assert_eq!((phone.status, &*phone.name), (DeviceStatus::Ready, "Lab iPhone"));
        assert_eq!(phone.os_version.as_deref(), Some("26.5"));
        for (field, bad, remedy) in
            [("locked", true, "unlock it"), ("paired", false, "tap Trust"), ("developer_mode", false, "Developer Mode")]
        {
            bench.mac.set(PHONE, json!({ field: bad }));
            let phone = listed(&bench, PHONE).await;
            assert_eq!(phone.status, DeviceStatus::Unavailable);
            assert_has(&phone.note.unwrap(), &[remedy]);
            bench.mac.set(PHONE, json!({ field: !bad }));
        }
    }
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn xcode_is_found_while_the_command_line_tools_are_selected() {
    let bench = Bench::bare(&[("ios.list_interval", json!("0s"))]);
    bench.mac.set("xcode", json!({ "selected": "/Library/Developer/CommandLineTools" }));
    assert_has(&bench.provider.doctor().await[0].detail, &["no Xcode is selected"]);
    assert_eq!(bench.calls("xcrun"), 0);

    std::fs::create_dir_all(bench.mac.path("Applications/Xcode_26.5.app/Contents/Developer")).unwrap();
    assert_eq!(listed(&bench, SIMULATOR).await.status, DeviceStatus::Ready);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn boot_believes_the_list_and_shutdown_can_be_repeated() {
    let (bench, stopped) = (Bench::bare(&[("ios.list_interval", json!("1h"))]), id(STOPPED));
    bench.mac.set(STOPPED, json!({ "faults": ["stuck boot"] }));
    assert_has(&said(bench.provider.boot(&stopped, &|_| {}).await.unwrap_err()), &["is stopped"]);
    bench.provider.boot(&stopped, &|_| {}).await.unwrap();
    assert_eq!(listed(&bench, STOPPED).await.status, DeviceStatus::Ready);
    for _ in 0..2 {
        bench.provider.shutdown(&stopped).await.unwrap();
        assert_eq!(listed(&bench, STOPPED).await.status, DeviceStatus::Stopped);
    }
    assert_has(&said(bench.provider.shutdown(&id(PHONE)).await.unwrap_err()), &["unsupported_action"]);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn only_setup_builds_and_it_builds_once() {
    let bench = Bench::bare(&[]);
    assert_has(&bench.refusal_to_open(SIMULATOR).await, &["is not built", "`tapproof setup ios`"]);
    assert_has(&said(require_build(&bench.provider).unwrap_err()), &["setup ios"]);
    for _ in 0..2 {
        setup(&bench.provider, &Setup::default(), &|_| {}).await.unwrap();
    }
    require_build(&bench.provider).unwrap();
    assert_has(&bench.refusal_to_open(PHONE).await, &["not built for phones", "--team"]);
    assert_eq!((bench.calls("build-for-testing"), bench.calls("-allowProvisioningUpdates")), (1, 0));

    let sign =
        async |team: &str| setup(&bench.provider, &Setup { team: Some(team.into()), force: false }, &|_| {}).await;
    assert_has(&said(sign("my team").await.unwrap_err()), &["not a team id"]);
    assert_has(&said(sign("NOACCOUNT0").await.unwrap_err()), &["No Account for Team", "Settings > Accounts"]);
    sign(TEAM).await.unwrap();
    let builds = bench.calls("build-for-testing");
    bench.open(PHONE).await.unwrap();
    assert_eq!(bench.calls("build-for-testing"), builds);
    assert!(bench.provider.doctor().await.iter().all(|check| check.ok));
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn an_archive_that_is_not_the_pinned_one_is_not_built() {
    let bench = Bench::bare(&[]);
    std::fs::write(bench.mac.path("other.tgz"), "other").unwrap();
    let provider = provider(&bench.mac, &[("ios.wda_source", json!(bench.mac.path("other.tgz")))]);
    assert_has(&said(setup(&provider, &Setup::default(), &|_| {}).await.unwrap_err()), &["its SHA-256 is"]);
    assert_eq!(bench.calls("build-for-testing"), 0);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_build_without_the_patch_is_neither_run_nor_made_and_a_checkout_is_left_alone() {
    let bench = Bench::bare(&[]);
    let server = bench.mac.path("wda/WebDriverAgentLib/Routing/FBWebServer.m");
    setup(&bench.provider, &Setup::default(), &|_| {}).await.unwrap();
    let source = std::fs::read_to_string(&server).unwrap();
    assert_has(&source, &["[self initScreenshotsBroadcaster];"]);

    let version = std::fs::read_dir(bench.mac.path("state")).unwrap().next().unwrap().unwrap().path();
    let record = version.join("simulators/built.json");
    std::fs::write(&record, std::fs::read_to_string(&record).unwrap().replace("deleted_lines", "other")).unwrap();
    assert_has(&bench.refusal_to_open(SIMULATOR).await, &["is not built", "setup ios"]);

    std::fs::write(&server, source.replace("initScreenshots", "startScreenshots")).unwrap();
    assert_has(&said(setup(&bench.provider, &Setup::default(), &|_| {}).await.unwrap_err()), &["cannot be patched"]);
    assert_eq!(bench.calls("build-for-testing"), 1);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn the_tools_are_asked_again_only_on_a_sign_of_change_or_after_long() {
    let bench = Bench::bare(&[("ios.list_interval", json!("1h"))]);
    let after_hours = async |hours: u64| {
        tokio::time::pause();
        tokio::time::advance(std::time::Duration::from_secs(hours * 3600)).await;
        tokio::time::resume();
        (listed(&bench, STOPPED).await.status, bench.calls("simctl list"), bench.calls("devicectl list"))
    };
    for (hours, listings) in [(0, 1), (1, 2), (1, 2), (1, 2), (12, 3)] {
        assert_eq!(after_hours(hours).await, (DeviceStatus::Stopped, listings, listings));
    }
    bench.mac.set(STOPPED, json!({ "booted": true }));
    assert_eq!(after_hours(1).await, (DeviceStatus::Ready, 4, 4));
    bench.mac.set(PHONE, json!({ "plugged": false }));
    assert_eq!(after_hours(1).await, (DeviceStatus::Ready, 5, 4));
}
