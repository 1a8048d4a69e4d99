//! Apps, permissions, logs and video.

use std::fs;

use serde_json::json;
use tapproof_driver::Primitive;
use tapproof_plan::{Answer, BuildKind, Launch};
use tapproof_types::{error::Code, ids::Digest};

use super::{APP, BOTH_PATHS, Phone, launch};

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn app_ids_links_and_options_reach_the_shell_as_data() {
    let mut phone = Phone::on("stock").await;
    let odd = "x';>/data/a;$(>/data/b)`>/data/c`\"*";
    let (app, url) = (odd.parse().unwrap(), format!("tapproof-demo://about?a=1&b= {odd}"));
    assert_eq!(phone.refusal(launch(odd, Launch::default())).await.code, Code::AppNotFound);
    phone.act(Primitive::Terminate { app: odd.parse().unwrap() }).await;
    phone.refusal(Primitive::SetPermission { app, permission: format!("a.{odd}"), granted: true }).await;
    phone.act(Primitive::OpenUrl { url: url.clone() }).await;
    phone
        .act(launch(APP, Launch { args: vec![format!("{odd}={odd}")], locale: Some(odd.into()), ..Launch::default() }))
        .await;
    phone.driver.logs(1).await.unwrap();
    assert_eq!(phone.state("switches")["locale"], odd);
    phone.driver.tidy().await.unwrap();

    let am = phone.calls("am");
    let ends = |end: &[&str]| am.iter().any(|call| call.iter().rev().take(end.len()).eq(end.iter().rev()));
    assert!(ends(&["force-stop", odd]) && ends(&["-d", &url]), "{am:?}");
    assert!(ends(&["dev.tapproof.demo/.Demo$Activity", "--es", odd, odd]), "{am:?}");
    assert!(phone.calls("dumpsys").contains(&vec!["package".into(), odd.into()]));
    assert_eq!((phone.state("files"), &phone.state("switches")["locale"]), (json!([]), &json!("de")));
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn failures_that_exit_with_zero_are_failures() {
    let mut phone = Phone::on("stock").await;
    let link = phone.refusal(Primitive::OpenUrl { url: "nobody://home".into() }).await;
    assert!(link.message.contains("unable to resolve Intent"));
    let undeclared =
        Primitive::SetPermission { app: APP.parse().unwrap(), permission: "microphone".into(), granted: true };
    assert!(phone.refusal(undeclared).await.message.contains("does not declare"));
    phone.rig.tell("fault activity_missing");
    assert!(phone.refusal(launch(APP, Launch::default())).await.message.contains("does not exist"));
    phone.rig.tell("fault install_fails");
    let apk = phone.rig.path("old.apk");
    fs::write(&apk, "PK").unwrap();
    let install = phone.refusal(Primitive::Install { path: apk, kind: BuildKind::Apk }).await;
    assert!(install.message.contains("INSTALL_FAILED_DEPRECATED_SDK_VERSION"));
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn an_apk_or_a_set_of_splits_arrives_byte_for_byte() {
    let mut phone = Phone::on("stock").await;
    let folder = phone.rig.path("splits");
    fs::create_dir(&folder).unwrap();
    let base: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
    for (name, bytes) in [("base.apk", &base[..]), ("config it's.APK", b"split"), ("toc.pb", b"no")] {
        fs::write(folder.join(name), bytes).unwrap();
    }
    phone.act(Primitive::Install { path: folder.join("base.apk"), kind: BuildKind::Apk }).await;
    phone.act(Primitive::Install { path: folder, kind: BuildKind::Splits }).await;
    assert_eq!(phone.state("installed"), json!([[Digest::of(&base)], [Digest::of(&base), Digest::of(b"split")]]));
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_prompt_in_any_language_is_answered_and_the_app_stays_in_front() {
    for path in BOTH_PATHS {
        let mut phone = Phone::on(path).await;
        for (answer, granted) in [(Answer::Deny, false), (Answer::Allow, true)] {
            phone.tap("home.camera").await;
            let screen = phone.screen().await;
            assert!(screen.permission_prompt && screen.app.unwrap().app_id.as_str() == APP);
            phone.act(Primitive::AnswerPrompt { answer }).await;
            assert!(!phone.screen().await.permission_prompt);
            assert_eq!(phone.state("granted")["android.permission.CAMERA"], granted);
        }
        assert_eq!(phone.refusal(Primitive::AnswerPrompt { answer: Answer::Allow }).await.code, Code::ElementNotFound);
        phone
            .act(Primitive::SetPermission { app: APP.parse().unwrap(), permission: "camera".into(), granted: false })
            .await;
        assert_eq!(phone.state("granted")["android.permission.CAMERA"], false);
    }
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_location_reaches_an_app_that_starts_later_until_a_later_driver_tidies() {
    let mut phone = Phone::on("stock").await;
    phone.act(Primitive::Terminate { app: APP.parse().unwrap() }).await;
    phone.act(Primitive::SetLocation { latitude: 51.5, longitude: -0.12 }).await;
    phone.rig.tell("unplug");
    phone.rig.tell("plug");
    phone.act(launch(APP, Launch::default())).await;
    phone.screen().await;
    phone.rig.wait_until(|phone| phone["fix"] == "51.5,-0.12");
    super::open(&phone.rig, &[("path", "stock")]).await.unwrap().tidy().await.unwrap();
    assert!(phone.calls("cmd").iter().any(|call| call.join(" ") == "location providers remove-test-provider fused"));
    assert_eq!((phone.state("files"), &phone.state("switches")["location"]), (json!([]), &json!("false")));
    assert_eq!(phone.state("settings")["android:mock_location"], "default");
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_crash_comes_once_with_its_stack_and_the_log_is_the_apps_alone() {
    let mut phone = Phone::on("stock").await;
    phone.tap("home.crash").await;
    let crash = phone.until(|screen| !screen.crashes.is_empty()).await.crashes.remove(0);
    assert_eq!(crash.app_id.as_str(), APP);
    assert!(crash.detail.starts_with("java.lang.IllegalStateException") && crash.detail.ends_with("java:70)"));
    let tags: Vec<String> = phone.driver.logs(100).await.unwrap().into_iter().map(|entry| entry.tag).collect();
    assert_eq!(tags, ["Demo", "AndroidRuntime", "AndroidRuntime", "AndroidRuntime", "AndroidRuntime"]);
    phone.rig.tell("unplug");
    phone.rig.tell("plug");
    assert!(phone.screen().await.crashes.is_empty());
    phone.driver.begin().await.unwrap();
    assert!(phone.screen().await.crashes.is_empty() && phone.driver.logs(100).await.unwrap().is_empty());
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_video_is_fetched_only_once_it_has_its_index() {
    let mut phone = Phone::on("stock").await;
    let file = phone.rig.path("video.mp4");
    phone.driver.start_video().await.unwrap();
    phone.driver.finish_video(&file).await.unwrap();
    assert_eq!(fs::read_to_string(file).unwrap(), "ftyp\nmoov\n");
    assert!(!phone.state("files").to_string().contains("video"));
    phone.rig.tell("fault no_encoder");
    assert!(phone.driver.start_video().await.unwrap_err().message.contains("Encoder failed"));
}
