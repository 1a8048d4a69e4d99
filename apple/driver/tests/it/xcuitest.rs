//! The second back end, our own XCUITest runner, against an `xcodebuild` that serves its protocol.

use serde_json::json;
use tapproof_apple::{Setup, setup};
use tapproof_driver::{
    Primitive, Provider, Undelivered,
    conformance::{self, Outcome, Subject},
};
use tapproof_plan::Answer;
use tapproof_screen::Read;

use crate::{Bench, aim, assert_has, demo, eventually, find, mac::SIMULATOR, said};

fn bare() -> Bench {
    Bench::bare(&[("ios.backend", json!("runner"))])
}

async fn built() -> Bench {
    let bench = bare();
    setup(&bench.provider, &Setup::default(), &|_| {}).await.unwrap();
    bench
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn it_conforms() {
    let bench = built().await;
    let checks = conformance::run(&mut *bench.open(SIMULATOR).await.unwrap(), &Subject::demo(demo())).await;
    let others: Vec<_> = checks.iter().filter(|check| check.outcome != Outcome::Passed).collect();
    assert!(others.iter().all(|check| !check.failed()), "{others:#?}");
    let skipped = Vec::from_iter(others.iter().map(|check| &*check.name));
    assert_eq!(skipped, ["back_returns", "hiding_the_keyboard_does_not_go_back"]);
    assert_eq!(bench.calls("WebDriverAgent"), 0);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn setup_builds_it_once_and_a_run_never_does() {
    let bench = bare();
    let is_built = || async { bench.provider.doctor().await.iter().any(|it| it.ok && it.name.starts_with("runner")) };
    assert_has(&bench.refusal_to_open(SIMULATOR).await, &["runner is not built", "setup ios"]);
    assert!(!is_built().await);
    for _ in 0..2 {
        setup(&bench.provider, &Setup::default(), &|_| {}).await.unwrap();
    }
    bench.open(SIMULATOR).await.unwrap();
    assert!(is_built().await && bench.mac.path("state/xcuitest/source/runner/UITests/UIDriver.swift").is_file());
    assert_eq!((bench.calls("xcodegen"), bench.calls("build-for-testing")), (1, 1));
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn another_simulators_runner_is_refused() {
    let bench = built().await;
    bench.mac.set(SIMULATOR, json!({ "faults": ["port answered by another"] }));
    assert_has(&bench.refusal_to_open(SIMULATOR).await, &[r#"drives the device "another""#, SIMULATOR]);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_tap_that_kills_it_is_unknown_and_the_next_task_has_a_new_one() {
    let bench = built().await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    let tap = aim(&mut *driver, "home.settings").await;
    bench.mac.set(SIMULATOR, json!({ "faults": ["runner dies"] }));
    let Err(Undelivered::Unknown(error)) = driver.perform(&tap).await else { panic!("its outcome was known") };
    assert_has(&said(error), &["the runner on iPhone 17 closed its connection"]);
    driver.begin().await.unwrap();
    find(&driver.observe().await.unwrap(), "settings.dark_mode");
    assert_eq!(bench.mac.acts(SIMULATOR), ["tap home.settings"]);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_permission_prompt_is_seen_and_answered() {
    let bench = built().await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    bench.mac.set(SIMULATOR, json!({ "alert": ["Nicht erlauben", "Erlauben"] }));
    assert!(driver.observe().await.unwrap().permission_prompt);
    driver.perform(&Primitive::AnswerPrompt { answer: Answer::Allow }).await.unwrap();
    assert_eq!(bench.mac.acts(SIMULATOR), ["tap Erlauben"]);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn an_app_that_dies_is_a_crash_and_what_is_left_proves_nothing() {
    let bench = built().await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    assert_eq!(driver.observe().await.unwrap().app.unwrap().app_id, demo());
    bench.mac.set(SIMULATOR, json!({ "running": [], "front": "com.apple.Preferences" }));
    let screen = driver.observe().await.unwrap();
    assert_eq!((screen.read, screen.app, screen.crashes[0].app_id.clone()), (Read::Empty, None, demo()));
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn neither_it_nor_its_logs_are_left_behind() {
    let bench = built().await;
    let driver = bench.in_demo(SIMULATOR).await;
    let logs = bench.mac.path(&format!("state/runners/{SIMULATOR}.results"));
    assert!(logs.is_dir());
    drop(driver);
    eventually("its logs are deleted", || !logs.exists()).await;
    assert_eq!(bench.calls("dev.tapproof.runner.xctrunner"), 1);
}
