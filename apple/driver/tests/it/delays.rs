//! A device that takes its time: slow reads, pages that slide in, a keyboard that comes late and moves the form.

use futures_util::future::join_all;
use tapproof_driver::{Control, Driver, Primitive};
use tapproof_screen::{Element, Screen, Visibility};

use crate::{Bench, demo, find, mac::SIMULATOR, tap_on, with};

/// Reads until the driver says that the screen is at rest with this element in view, and trusts it.
async fn settled(driver: &mut dyn Driver, name: &str, holds: fn(&Element) -> bool) -> Screen {
    for _ in 0..100 {
        let screen = driver.observe_rows(&with(name)).await.unwrap();
        let is_it = |it: &Element| it.identifier.as_deref() == Some(name) && it.visibility == Visibility::Visible;
        if screen.settled && screen.elements.iter().any(|it| is_it(it) && holds(it)) {
            return screen;
        }
    }
    panic!("{name} never came to rest");
}

async fn tap(driver: &mut dyn Driver, name: &str) {
    let screen = settled(driver, name, |_| true).await;
    driver.perform(&tap_on(find(&screen, name))).await.unwrap();
}

async fn log_in(seed: u64) {
    let bench = Bench::with_delays(seed).await;
    let driver = &mut *bench.in_demo(SIMULATOR).await;
    tap(driver, "home.login").await;
    for (field, text) in [("login.user", "ada"), ("login.password", "open-sesame")] {
        tap(driver, field).await;
        assert!(settled(driver, field, |it| it.focused).await.keyboard.is_some(), "seed {seed}");
        driver.perform(&Primitive::Type { text: text.to_owned() }).await.unwrap();
    }
    tap(driver, "login.submit").await;
    let screen = settled(driver, "login.greeting", |_| true).await;
    assert_eq!(find(&screen, "login.greeting").name(), Some("Welcome, ada"), "seed {seed}");
    let taps = ["home.login", "login.user", "login.password", "login.submit"].map(|name| format!("tap {name}"));
    assert_eq!(bench.mac.acts(SIMULATOR), taps, "seed {seed}");

    driver.perform(&Primitive::Control(Control::Kill { app: demo() })).await.unwrap();
    assert_eq!(driver.observe().await.unwrap().crashes, [], "seed {seed}");
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_login_that_trusts_settled_lands_every_tap_once() {
    join_all((1..=6).map(log_in)).await;
}
