//! Telling a crash from an end that a step asked for.

use tapproof_driver::Primitive;
use tapproof_plan::Key;
use tapproof_screen::doubt::DoubtKind;

use crate::{APP, Rig, launch, launched, press, tap};

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_crash_is_told_once_with_its_stack_and_the_dead_process_keeps_its_log() {
    let rig = Rig::start(&["crash-on-click"]);
    let mut driver = launched(&rig).await;
    assert_eq!(driver.observe().await.unwrap().crashes, []);
    tap(&mut *driver, "home.settings").await.unwrap();
    let [crash] = &driver.observe().await.unwrap().crashes[..] else { panic!("the old crash is no news") };
    assert_eq!(crash.app_id.as_str(), APP);
    assert!(crash.detail.starts_with("jscrash: TypeError: Cannot read property") && crash.detail.contains("Home.ets"));
    assert_eq!(driver.observe().await.unwrap().crashes, []);
    let logs = driver.logs(10).await.unwrap();
    let logs: Vec<_> = logs.iter().map(|it| format!("{} {}: {}", it.level, it.tag, it.message)).collect();
    assert_eq!(logs, ["info Demo: showing home", "error Demo: about to throw"]);
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn without_the_fault_log_only_a_process_that_ends_by_itself_is_a_doubt() {
    let rig = Rig::start(&["no-fault-log"]);
    let mut driver = launched(&rig).await;
    for step in [launch(APP), Primitive::Terminate { app: APP.parse().unwrap() }, launch(APP)] {
        assert_eq!(driver.observe().await.unwrap().doubts, []);
        driver.perform(&step).await.unwrap();
    }
    // The second task finds the app in front, and launches nothing.
    for _ in 0..2 {
        rig.set("crash-on-click", true);
        tap(&mut *driver, "home.settings").await.unwrap();
        assert_eq!(driver.observe().await.unwrap().doubts[0].kind, DoubtKind::UnseenCrash);
        driver.perform(&launch(APP)).await.unwrap();
        driver.begin().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn the_read_that_misses_the_process_waits_for_a_late_fault_log() {
    let rig = Rig::start(&["crash-on-click", "late-fault-log"]);
    let mut driver = launched(&rig).await;
    tap(&mut *driver, "home.settings").await.unwrap();
    let screen = driver.observe().await.unwrap();
    assert_eq!((screen.crashes.len(), screen.doubts), (1, vec![]));
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn an_end_with_no_fault_log_is_a_lasting_doubt_unless_back_closed_the_app() {
    let rig = Rig::start(&["back-exits", "exit-on-click"]);
    let mut driver = launched(&rig).await;
    driver.observe().await.unwrap();
    press(&mut *driver, Key::Back).await;
    assert_eq!(driver.observe().await.unwrap().doubts, []);

    // This task finds the app in front, and launches nothing.
    driver.perform(&launch(APP)).await.unwrap();
    driver.begin().await.unwrap();
    tap(&mut *driver, "home.settings").await.unwrap();
    for _ in 0..2 {
        assert_eq!(driver.observe().await.unwrap().doubts[0].kind, DoubtKind::UnseenCrash);
    }
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_process_that_is_slow_to_go_after_a_step_ended_it_is_no_doubt() {
    let rig = Rig::start(&["slow-exit"]);
    let mut driver = launched(&rig).await;
    let camera = |granted| Primitive::SetPermission { app: APP.parse().unwrap(), permission: "camera".into(), granted };
    for step in [camera(true), launch(APP), camera(false)] {
        driver.perform(&step).await.unwrap();
        for _ in 0..4 {
            assert_eq!(driver.observe().await.unwrap().doubts, []);
        }
    }
}
