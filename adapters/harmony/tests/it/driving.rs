//! Reading and acting, above all where the phone's programs fail and exit 0.

use std::{fs, time::Duration};

use tapproof_driver::{
    Primitive, Undelivered,
    conformance::{self, Outcome, Subject},
};
use tapproof_plan::{Answer, BuildKind, Launch};
use tapproof_screen::{Read, Visibility};
use tapproof_types::{
    error::Code,
    geometry::{Point, Rect},
};

use crate::{APP, Rig, by_id, launch, launched, not_sent, open, provider, state, tap, until};

async fn conforms(faults: &[&str]) {
    let rig = Rig::start(faults);
    let checks = conformance::run(&mut *open(&provider(&rig, &[])).await, &Subject::demo(APP.parse().unwrap())).await;
    let others: Vec<_> =
        checks.iter().filter(|check| check.outcome != Outcome::Passed).map(ToString::to_string).collect();
    let skipped = |name| format!("skipped  {name}: `set_orientation` is unsupported");
    assert_eq!(others, ["the_screen_turns", "a_tap_lands_on_a_turned_screen"].map(skipped));
    assert!(!rig.path("collided").exists());
    assert_eq!(fs::read_dir(rig.path("tmp")).unwrap().count(), 0, "files were left on the phone");
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_new_phone_conforms() {
    conforms(&[]).await;
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn an_old_phone_conforms() {
    conforms(&["old", "input-silent"]).await;
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn text_app_ids_and_urls_reach_the_shell_as_data() {
    let rig = Rig::start(&[]);
    let mut driver = launched(&rig).await;
    let words = ["';>ran;'", "\";>ran;\"", "$(>ran)`>ran`${IFS}*\\", "[Fail]error:&>ran#"];
    for word in words {
        not_sent(driver.perform(&launch(word)).await, Code::AppNotFound);
        driver.perform(&Primitive::Terminate { app: word.parse().unwrap() }).await.unwrap();
        driver.perform(&Primitive::OpenUrl { url: format!("http://127.0.0.1/?{word}") }).await.unwrap();
        driver.perform(&Primitive::Type { text: format!("-{word} \n\t{word} ") }).await.unwrap();
    }
    assert_eq!(rig.calls("bm dump -n")[1..], words.map(|word| [word]));
    assert_eq!(rig.calls("aa force-stop")[1..], words.map(|word| [word]));
    assert_eq!(
        Vec::from_iter(rig.calls("aa start -U").iter().map(|call| &*call[0])),
        words.map(|word| format!("http://127.0.0.1/?{word}"))
    );
    assert_eq!(rig.calls("uitest uiInput text"), words.map(|word| [format!("-{word} \n\t{word} ")]));
    assert!(!rig.path("ran").exists());
    not_sent(driver.perform(&Primitive::Type { text: "a\0b".to_owned() }).await, Code::ActionFailed);
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn text_goes_at_the_end_wherever_the_tap_left_the_cursor() {
    let rig = Rig::start(&[]);
    let mut driver = launched(&rig).await;
    tap(&mut *driver, "home.settings").await.unwrap();
    for text in ["x".repeat(40), "end".to_owned()] {
        tap(&mut *driver, "settings.search").await.unwrap();
        driver.observe().await.unwrap();
        driver.perform(&Primitive::Type { text }).await.unwrap();
    }
    for _ in 0..2 {
        driver.perform(&Primitive::HideKeyboard).await.unwrap();
    }
    assert_eq!(by_id(&driver.observe().await.unwrap(), "settings.search").value, Some("x".repeat(40) + "end"));
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn failures_that_exit_0_are_failures() {
    let rig = Rig::start(&[]);
    let mut driver = launched(&rig).await;
    let refusal = not_sent(driver.perform(&Primitive::OpenUrl { url: "none://x".into() }).await, Code::ActionFailed);
    assert!(refusal.message.contains("10104001"), "{refusal}");
    rig.set("input-throws", true);
    assert!(matches!(tap(&mut *driver, "home.about").await, Err(Undelivered::Unknown(_))));
    rig.set("dump-fails", true);
    let screen = driver.observe().await.unwrap();
    assert_eq!(screen.read, Read::Unavailable);
    assert!(screen.read_note.unwrap().contains("Get window nodes failed"));

    let path = rig.path("my \"build\"/app.hap");
    fs::create_dir(path.parent().unwrap()).unwrap();
    let install = Primitive::Install { path: path.clone(), kind: BuildKind::Hap };
    fs::write(&path, "unsigned").unwrap();
    assert!(not_sent(driver.perform(&install).await, Code::ActionFailed).message.contains("no signature file"));
    fs::write(&path, "signed").unwrap();
    driver.perform(&install).await.unwrap();
    assert!(rig.path("installed").exists());
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_secret_is_typed_as_keys_or_refused_and_never_reaches_the_clipboard() {
    let rig = Rig::start(&[]);
    let mut driver = launched(&rig).await;
    tap(&mut *driver, "home.settings").await.unwrap();
    tap(&mut *driver, "settings.search").await.unwrap();
    let token = "eyJ'0.".repeat(80);
    driver.check_secret(&token).unwrap();
    driver.perform(&Primitive::Type { text: token.clone() }).await.unwrap();
    assert_eq!(by_id(&driver.observe().await.unwrap(), "settings.search").value, Some(token));
    assert!(!rig.path("clipboard").exists());
    for pasted in ["pässword", "two\nlines", &"x".repeat(1001)] {
        assert_eq!(driver.check_secret(pasted).unwrap_err().code, Code::UnsupportedAction);
        driver.perform(&Primitive::Type { text: pasted.to_owned() }).await.unwrap();
        assert_eq!(fs::read_to_string(rig.path("clipboard")).unwrap(), pasted);
    }
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_sleeping_phone_is_woken_and_a_locked_one_is_reported() {
    let rig = Rig::start(&["asleep"]);
    let mut driver = launched(&rig).await;
    rig.set("passcode", true);
    assert!(driver.begin().await.unwrap_err().message.contains("is locked"));
    assert!(not_sent(driver.perform(&launch(APP)).await, Code::DeviceUnavailable).message.contains("is locked"));
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn gestures_are_put_in_the_terms_that_the_tools_take() {
    let rig = Rig::start(&[]);
    let mut driver = launched(&rig).await;
    let (corner, far, second) = (Point { x: 0, y: 0 }, Point { x: 0, y: 1000 }, Duration::from_secs(1));
    for primitive in [
        Primitive::Tap { point: corner, times: 1, hold: None, key: None },
        Primitive::Tap { point: far, times: 1, hold: Some(second), key: None },
        Primitive::Swipe { from: corner, to: far, duration: second / 4 },
        Primitive::Drag { from: corner, to: far, duration: second * 10 },
        Primitive::Scroll { from: far, to: corner },
        Primitive::Pinch { area: Rect::new(0, 0, 1000, 1000), scale: 2.0, duration: second },
    ] {
        driver.perform(&primitive).await.unwrap();
    }
    let calls = |start| rig.calls(start).iter().map(|call| call.join(" ")).collect::<Vec<_>>();
    assert_eq!(calls("uitest uiInput"), ["help", "click 1 1", "swipe 1 1 1 1000 4000", "drag 1 1 1 1000 200"]);
    let pinch = "-m 300 500 99 500 700 500 900 500 -k 100 1000";
    assert_eq!(calls("uinput -T"), ["-d 1 1000 -i 1000 -u 1 1000", "-m 1 1000 1 1 -k 250 400", pinch]);
    let too_long = Primitive::Tap { point: far, times: 1, hold: Some(second * 16), key: None };
    not_sent(driver.perform(&too_long).await, Code::UnsupportedAction);
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn permissions_are_answered_and_set_and_an_apps_data_is_cleared() {
    let rig = Rig::start(&["prompt"]);
    let mut driver = launched(&rig).await;
    assert!(driver.observe().await.unwrap().permission_prompt);
    driver.perform(&Primitive::AnswerPrompt { answer: Answer::Deny }).await.unwrap();
    assert!(rig.path("denied").exists());

    let grant =
        |name: &str| Primitive::SetPermission { app: APP.parse().unwrap(), permission: name.into(), granted: true };
    driver.perform(&grant("location")).await.unwrap();
    not_sent(driver.perform(&grant("microphone")).await, Code::ActionFailed);
    assert!(not_sent(driver.perform(&grant("mind")).await, Code::ActionFailed).hint.unwrap().contains("camera"));

    let options = Launch { clear_state: true, ..Launch::default() };
    driver.perform(&Primitive::Launch { app: APP.parse().unwrap(), options }).await.unwrap();
    assert_eq!(rig.calls("bm clean"), [["-n", APP, "-d"], ["-n", APP, "-c"]]);
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_floating_window_that_is_listed_after_the_app_can_be_tapped() {
    let rig = Rig::start(&["popup"]);
    let mut driver = launched(&rig).await;
    let screen = driver.observe().await.unwrap();
    assert_eq!(["undo", "home.about"].map(|id| by_id(&screen, id).visibility), [Visibility::Visible; 2]);
    tap(&mut *driver, "undo").await.unwrap();
    assert!(!rig.path("popup").exists());
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn the_word_help_is_typed_alone_and_as_the_last_piece_of_a_long_text() {
    let rig = Rig::start(&[]);
    let mut driver = launched(&rig).await;
    tap(&mut *driver, "home.settings").await.unwrap();
    tap(&mut *driver, "settings.search").await.unwrap();
    let texts = ["help".to_owned(), "x".repeat(200) + "help"];
    for text in texts.clone() {
        driver.perform(&Primitive::Type { text }).await.unwrap();
    }
    assert_eq!(by_id(&driver.observe().await.unwrap(), "settings.search").value, Some(texts.concat()));
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_refusal_is_known_by_either_versions_usage_text() {
    for faults in [&["input-refused"][..], &["input-refused", "old"]] {
        let rig = Rig::start(faults);
        let refusal = not_sent(tap(&mut *launched(&rig).await, "home.about").await, Code::ActionFailed);
        assert!(refusal.message.ends_with("Invalid parameters."), "{refusal}");
    }
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_web_address_opens_a_page() {
    let rig = Rig::start(&[]);
    let mut driver = launched(&rig).await;
    driver.perform(&Primitive::OpenUrl { url: "http://127.0.0.1/".into() }).await.unwrap();
    by_id(&driver.observe().await.unwrap(), "about.title");
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn the_screen_stays_on_until_the_driver_is_closed() {
    let rig = Rig::start(&[]);
    let driver = launched(&rig).await;
    assert_eq!(state(&rig, "screen-timeout"), "1800000");
    drop(driver);
    until(|| !rig.path("screen-timeout").exists()).await;
}
