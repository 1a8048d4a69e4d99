//! A phone that takes time: its keyboard comes and goes late, and its windows slide.

use serde_json::json;
use tapproof_driver::Primitive;
use tapproof_plan::{Key, Launch};
use tapproof_screen::Screen;

use super::{APP, Phone, launch};

fn shows(screen: &Screen, text: &str) -> bool {
    screen.elements.iter().any(|element| element.text.as_deref() == Some(text))
}

/// Takes one read for each decision, as a plan's steps do, and never waits by itself.
async fn log_in(seed: u32) {
    let commands = ["login", &format!("delays {seed}"), "delay read 0"];
    // With an even seed, reads take their time and animations are off, as by default on an emulator.
    let (commands, animations) =
        if seed.is_multiple_of(2) { (&commands[..2], "auto") } else { (&commands[..], "unchanged") };
    let mut phone = Phone::with(commands, &[("path", "helper"), ("animations", animations)]).await;
    phone.act(launch(APP, Launch { clear_state: true, ..Launch::default() })).await;
    phone.tap("home.login").await;
    for (field, text) in [("login.email", "a@b"), ("login.pin", "12")] {
        phone.tap(field).await;
        assert!(phone.screen().await.keyboard.is_some(), "seed {seed}: the keyboard was still to come");
        phone.act(Primitive::Type { text: text.into() }).await;
        if field == "login.email" {
            phone.act(Primitive::HideKeyboard).await;
        } else {
            phone.act(Primitive::Press { key: Key::Enter }).await;
            phone.act(Primitive::HideKeyboard).await;
        }
        assert_eq!(phone.screen().await.keyboard, None, "seed {seed}: the keyboard was still to go");
    }
    phone.tap("login.submit").await;
    assert!(shows(&phone.screen().await, "Welcome, a@b"), "seed {seed}");
    let backs = phone.state("keys").as_array().unwrap().iter().filter(|key| **key == 4).count();
    assert_eq!((backs, phone.state("touches").as_array().unwrap().len()), (1, 4), "seed {seed}");
}

#[test]
#[ignore = "needs the Android rig"]
fn a_login_works_whenever_the_keyboard_comes_and_goes() {
    std::thread::scope(|threads| {
        for seed in 1..=4 {
            threads.spawn(move || tokio::runtime::Runtime::new().unwrap().block_on(log_in(seed)));
        }
    });
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_keyboard_that_never_comes_is_waited_for_once_and_gets_no_back() {
    let mut phone = Phone::with(&["fault hardware_keyboard"], &[("path", "helper")]).await;
    phone.tap("home.settings").await;
    phone.tap("settings.search").await;
    assert_eq!(phone.screen().await.keyboard, None);
    phone.act(Primitive::HideKeyboard).await;
    let reads = phone.calls("windows").len();
    assert_eq!(phone.screen().await.keyboard, None);
    assert_eq!((phone.calls("windows").len() - reads, phone.state("keys")), (1, json!([])));
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_screen_is_settled_only_where_a_lack_of_events_proves_it() {
    let mut phone = Phone::on("helper").await;
    phone.until(|screen| screen.settled).await;
    phone.rig.tell("fault compose");
    assert!(!phone.screen().await.settled);
    phone.rig.tell("mend compose");
    let (screen, picture) = phone.driver.observe_with_screenshot(&tapproof_driver::Rows::All).await.unwrap();
    assert!(shows(&screen.unwrap(), "About"));
    assert_eq!(picture.unwrap(), phone.driver.screenshot().await.unwrap());
    phone.driver.tidy().await.unwrap();

    let Phone { driver, mut rig } = phone;
    drop(driver);
    rig.tell("fault physical");
    let mut phone = Phone::begin(rig, &[("path", "helper"), ("reconnect_timeout", "60s")]).await;
    for _ in 0..3 {
        phone.driver.changed(std::time::Duration::from_millis(500)).await;
        assert!(!phone.screen().await.settled, "a phone keeps its animations, and those make no events");
    }
}
