//! What stands between a step and the app: the system's alerts, the keyboard, and an app that does not turn.

use serde_json::json;
use tapproof_driver::{Primitive, Undelivered};
use tapproof_plan::{Answer, Orientation};
use tapproof_types::error::Code;

use crate::{Bench, assert_has, demo, mac::SIMULATOR, tap};

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_permission_prompt_is_answered_by_its_labels_and_no_other_alert_is() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    let cases: [(&[&str], _, _); 4] = [
        (&["Nicht erlauben", "Erlauben"], 1, 0),
        (&["1度だけ許可", "アプリの使用中は許可", "許可しない"], 1, 2),
        (&["Allow", "Allow in Scheduled Summary", "Don’t Allow"], 0, 2),
        (&["Erlauben", "In geplanter Übersicht erlauben", "Nicht erlauben"], 0, 2),
    ];
    for (buttons, allow, deny) in cases {
        for (answer, button) in [(Answer::Allow, allow), (Answer::Deny, deny)] {
            bench.mac.set(SIMULATOR, json!({ "alert": buttons, "acts": [] }));
            let screen = driver.observe().await.unwrap();
            assert!(screen.permission_prompt && screen.truncated && screen.crashes.is_empty());
            assert_eq!(screen.app.unwrap().app_id, demo());
            driver.perform(&Primitive::AnswerPrompt { answer }).await.unwrap();
            assert_eq!(bench.mac.acts(SIMULATOR), [format!("tap {}", buttons[button])]);
        }
    }
    for buttons in [["Trust", "Don’t Trust"], ["Abbrechen", "Öffnen"], ["Cancel", "OK"]] {
        for answer in [Answer::Allow, Answer::Deny] {
            bench.mac.set(SIMULATOR, json!({ "alert": buttons, "acts": [] }));
            assert!(!driver.observe().await.unwrap().permission_prompt);
            let Err(Undelivered::NotSent(error)) = driver.perform(&Primitive::AnswerPrompt { answer }).await else {
                panic!("{buttons:?} was answered")
            };
            assert_has(&error.message, &[buttons[0]]);
        }
        tap(&mut *driver, buttons[0]).await;
        assert_eq!(bench.mac.acts(SIMULATOR), [format!("tap {}", buttons[0])]);
    }
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_deep_link_gets_past_the_question_that_a_new_simulator_asks() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    for url in ["demo://a", "demo://b"] {
        driver.perform(&Primitive::OpenUrl { url: url.to_owned() }).await.unwrap();
    }
    assert_eq!(bench.mac.acts(SIMULATOR), ["tap Open", "openurl demo://a", "openurl demo://b"]);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn hiding_the_keyboard_never_submits() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    tap(&mut *driver, "Log in").await;
    for (exit, act) in [("bar", "tap Done"), ("key", "tap Hide keyboard"), ("drag", "stroke"), ("", "")] {
        bench.mac.set(SIMULATOR, json!({ "keyboard_exit": exit, "scrolls": exit == "drag" }));
        tap(&mut *driver, "login.password").await;
        driver.observe().await.unwrap();
        bench.mac.set(SIMULATOR, json!({ "acts": [] }));
        let outcome = driver.perform(&Primitive::HideKeyboard).await;
        let (acts, keyboard) = (bench.mac.acts(SIMULATOR), driver.observe().await.unwrap().keyboard);
        match outcome {
            Ok(()) => assert!(keyboard.is_none() && acts.len() == 1 && acts[0].starts_with(act), "{exit}: {acts:?}"),
            Err(Undelivered::NotSent(error)) => assert_eq!((exit, error.code, acts.len()), ("", Code::ActionFailed, 0)),
            Err(unknown) => panic!("{unknown}"),
        }
    }
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_slow_turn_is_waited_for_and_one_that_the_app_refuses_is_taken_back() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    let turn = Primitive::SetOrientation { orientation: Orientation::Landscape };
    bench.mac.set(SIMULATOR, json!({ "faults": ["slow turn"] }));
    driver.perform(&turn).await.unwrap();

    bench.mac.set(SIMULATOR, json!({ "landscape": false, "front": "com.apple.Preferences" }));
    assert!(
        matches!(driver.perform(&turn).await, Err(Undelivered::NotSent(error)) if error.code == Code::ActionFailed)
    );
    assert_eq!(bench.mac.get(SIMULATOR, "landscape"), false);
}
