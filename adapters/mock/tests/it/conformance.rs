//! The mock passes the drivers' suite, and the suite notices when it should not.

use std::time::Duration;

use async_trait::async_trait;
use tapproof_driver::{
    Driver, Primitive, Provider, Undelivered,
    conformance::{self, Check, Outcome, Subject, Transcript},
};
use tapproof_mock::{APP_ID, Fault, MockProvider, MockSettings};
use tapproof_screen::Screen;
use tapproof_types::{
    device::{Capability, LogEntry},
    error::Error,
};

use crate::{Bench, ms};

fn demo() -> Subject {
    Subject { timeout: ms(1000), ..Subject::demo(APP_ID.parse().unwrap()) }
}

async fn check(faults: &[Fault], subject: Subject) -> (Vec<Check>, Bench) {
    let mut bench = Bench::with(MockSettings::default()).await;
    faults.iter().for_each(|fault| bench.phone.misbehave(fault.clone()));
    (conformance::run(&mut *bench.driver, &subject).await, bench)
}

fn failures(checks: &[Check]) -> Vec<&str> {
    checks.iter().filter(|check| check.failed()).map(|check| check.name.as_str()).collect()
}

#[tokio::test(start_paused = true)]
async fn the_mock_passes_every_check_even_when_it_is_slow() {
    let slow = [Fault::SlowRedraw(ms(500)), Fault::SlowKeyboard(ms(400)), Fault::SlowAction(ms(2000), "tap".into())];
    for faults in [&[][..], &slow] {
        let (checks, _) = check(faults, demo()).await;
        assert!(checks.iter().all(|check| check.outcome == Outcome::Passed), "{checks:#?}");
    }
}

#[tokio::test(start_paused = true)]
async fn any_other_app_is_never_touched_and_what_is_unsupported_is_skipped() {
    let (checks, bench) = check(&[Fault::Withhold("logs".into())], Subject::any(demo().app)).await;
    assert_eq!((failures(&checks), bench.phone.taps()), (vec![], vec![]));
    let logs = checks.iter().find(|check| check.name.starts_with("logs")).unwrap();
    let wanted = r#"{"name":"logs_keep_to_their_limit","outcome":"skipped","why":"`logs` is unsupported"}"#;
    assert_eq!(serde_json::to_string(logs).unwrap(), wanted);
}

#[tokio::test(start_paused = true)]
async fn a_misbehaving_phone_fails_the_check_that_it_breaks() {
    for (fault, broken) in [
        ("withhold launch_app", "a_task_begins"),
        ("no_windows", "launch_brings_the_app_to_the_front"),
        ("other_app", "launch_brings_the_app_to_the_front"),
        ("hanging_reads", "the_tree_is_sound"),
        ("no_screenshots", "a_screenshot_has_the_screens_shape"),
        ("ignore on terminate_app", "terminate_removes_the_app_from_reads"),
        ("ignore on launch_app", "an_unknown_app_is_not_found"),
        ("repeat on settings.dark_mode", "a_tap_happens_once"),
        ("ignore on settings.dark_mode", "a_tap_happens_once"),
        ("ignore on press_key", "back_returns"),
        ("drop_keys 7", "unicode_reads_back"),
        ("repeat on input_text", "shell_characters_read_back"),
        ("ignore on hide_keyboard", "hiding_the_keyboard_does_not_go_back"),
        ("ignore on set_orientation", "the_screen_turns"),
    ] {
        let (checks, _) = check(&[fault.parse().unwrap()], demo()).await;
        assert!(failures(&checks).contains(&broken), "{fault} broke only {:?}", failures(&checks));
    }
}

#[tokio::test(start_paused = true)]
async fn a_careless_driver_fails_the_checks_that_it_breaks() {
    let inner = Bench::with(MockSettings::default()).await.driver;
    let checks = conformance::run(&mut Careless { inner, reply_is_owed: false, first_picture: None }, &demo()).await;
    for broken in [
        "the_tree_is_sound",
        "a_dropped_call_does_not_confuse_the_next",
        "logs_keep_to_their_limit",
        "what_is_not_listed_is_unsupported",
        "screenshots_are_fresh",
        "clear_empties_a_long_field",
    ] {
        assert!(failures(&checks).contains(&broken), "{broken} is not among {:?}", failures(&checks));
    }
}

async fn record(faults: &[&str], subject: Subject) -> (Vec<Check>, String) {
    let mut bench = Bench::with(MockSettings::default()).await;
    faults.iter().for_each(|fault| bench.phone.misbehave(fault.parse().unwrap()));
    let device = MockProvider::new(MockSettings::default()).devices().await.remove(0);
    let (checks, transcript) = conformance::record(&mut *bench.driver, &subject, &device, &str::to_owned).await;
    (checks, serde_json::to_string(&transcript).unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_transcript_fails_just_the_checks_that_its_phone_did() {
    for faults in [
        &[][..],
        &["slow_redraw 500ms", "slow_keyboard 400ms"],
        &["other_app"],
        &["hanging_reads"],
        &["no_screenshots"],
        &["ignore on terminate_app"],
        &["repeat on settings.dark_mode", "drop_keys 7"],
        &["ignore on set_orientation", "withhold logs"],
    ] {
        let (checks, json) = record(faults, demo()).await;
        let replayed = conformance::replay(&Transcript::parse(&json).unwrap()).await;
        assert_eq!(failures(&replayed), failures(&checks), "{faults:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_transcript_keeps_what_the_suite_typed_and_no_other_text() {
    let (checks, json) = record(&["drop_keys 7", "ignore on settings.dark_mode"], demo()).await;
    assert!(format!("{checks:?}").contains("Dark mode"));
    assert!(json.contains(r#""value":"012345789"#), "what the field lost is the bug");
    for private in ["Dark mode", "About", "mock-device-1", "launcher"] {
        assert!(!json.contains(private), "{private}");
    }
    let (_, json) = record(&[], Subject::any(demo().app)).await;
    assert!(!json.contains("home.settings"));
}

/// The mistakes that are a driver's own, and no phone's.
struct Careless {
    inner: Box<dyn Driver>,
    reply_is_owed: bool,
    first_picture: Option<Vec<u8>>,
}

#[async_trait]
impl Driver for Careless {
    fn capabilities(&self) -> Vec<Capability> {
        self.inner.capabilities()
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        self.reply_is_owed = true;
        tokio::time::sleep(Duration::from_millis(10)).await;
        self.reply_is_owed = false;
        let mut screen = self.inner.observe().await?;
        screen.elements.iter_mut().for_each(|element| element.parent = Some(1));
        Ok(screen)
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        if std::mem::take(&mut self.reply_is_owed) {
            return Ok(b"<hierarchy/>".to_vec());
        }
        let picture = self.inner.screenshot().await?;
        Ok(self.first_picture.get_or_insert(picture).clone())
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        match primitive {
            Primitive::Clear { .. } => self.inner.perform(&Primitive::Clear { length: 50 }).await,
            Primitive::Press { .. } => self.inner.perform(primitive).await.or(Ok(())),
            _ => self.inner.perform(primitive).await,
        }
    }

    async fn logs(&mut self, _limit: usize) -> Result<Vec<LogEntry>, Error> {
        self.inner.logs(usize::MAX).await
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.inner.tidy().await
    }
}
