//! What each primitive costs in requests, and a phone that takes its time.

use std::{fs, time::Duration};

use futures_util::future::join_all;
use tapproof_driver::{Control, Driver, Primitive};
use tapproof_plan::Key;
use tapproof_screen::Screen;
use tapproof_types::geometry::Point;

use crate::{APP, Rig, by_id, has, launch, launched, press, state, tap, tap_on};

/// How many requests have gone to the phone, and how many to hdc's server alone, since this was last asked.
fn requests(rig: &Rig) -> (usize, usize) {
    let requests = state(rig, "requests");
    fs::write(rig.path("requests"), "").unwrap();
    (requests.matches("shell").count(), requests.matches("list").count())
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn each_primitive_costs_a_fixed_number_of_requests() {
    let rig = Rig::start(&[]);
    let mut driver = launched(&rig).await;
    requests(&rig);
    driver.observe().await.unwrap();
    assert_eq!(requests(&rig), (1, 0));
    let (screen, picture) = driver.observe_with_screenshot(&tapproof_driver::Rows::All).await.unwrap();
    assert_eq!(requests(&rig), (1, 0));
    assert!(has(&screen.unwrap(), "home.title"));
    assert_eq!(picture.unwrap(), driver.screenshot().await.unwrap());
    assert_eq!(requests(&rig), (1, 0));
    assert_eq!(fs::read_dir(rig.path("tmp")).unwrap().count(), 0, "files were left on the phone");

    tap(&mut *driver, "home.settings").await.unwrap();
    let in_field = tap_on(&mut *driver, "settings.search").await;
    let (app, from, to) = (|| APP.parse().unwrap(), Point { x: 9, y: 900 }, Point { x: 9, y: 500 });
    for (primitive, cost) in [
        (in_field, (1, 1)),
        (Primitive::Type { text: "a".into() }, (1, 1)),
        // Now the cursor has to be moved first, and the text goes in three pieces.
        (Primitive::Type { text: "b".repeat(500) }, (1, 1)),
        (Primitive::Clear { length: 501 }, (1, 1)),
        (Primitive::HideKeyboard, (2, 1)),
        (Primitive::Press { key: Key::Tab }, (1, 1)),
        (Primitive::Swipe { from, to, duration: Duration::ZERO }, (1, 1)),
        (Primitive::Scroll { from, to }, (1, 1)),
        (Primitive::OpenUrl { url: "http://127.0.0.1/".into() }, (1, 1)),
        (Primitive::SetPermission { app: app(), permission: "location".into(), granted: true }, (3, 1)),
        (Primitive::Control(Control::Kill { app: app() }), (4, 2)),
        (launch(APP), (3, 2)),
        (Primitive::Control(Control::OpenNotifications), (3, 1)),
        (Primitive::Terminate { app: app() }, (1, 1)),
        (Primitive::Control(Control::Uninstall { app: app() }), (1, 1)),
    ] {
        driver.observe().await.unwrap();
        requests(&rig);
        driver.perform(&primitive).await.unwrap();
        assert_eq!(requests(&rig), cost, "{}", primitive.step());
    }
}

/// Reads until the element is there and two reads agree on it, as the node does before it taps.
async fn at_rest(driver: &mut dyn Driver, id: &str) -> Screen {
    let mut last = None;
    let wait = async {
        loop {
            let screen = driver.observe().await.unwrap();
            assert_eq!(screen.crashes, []);
            let place = has(&screen, id).then(|| by_id(&screen, id).bounds);
            if place.is_some() && place == std::mem::replace(&mut last, place) {
                return screen;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait).await.unwrap()
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_form_is_filled_in_whenever_the_keyboard_comes_and_goes() {
    let fill_in = async |seed: u32| {
        // A quick read is the one that catches the screen on its way.
        let rig = Rig::start(if seed > 2 { &["instant-programs"] } else { &[] });
        fs::write(rig.path("seed"), seed.to_string()).unwrap();
        let driver = &mut *launched(&rig).await;
        driver.perform(&launch(APP)).await.unwrap();
        for id in ["home.settings", "settings.search"] {
            let screen = at_rest(driver, id).await;
            assert_eq!(screen.doubts, [], "seed {seed}");
            let point = by_id(&screen, id).bounds.centre();
            driver.perform(&Primitive::Tap { point, times: 1, hold: None, key: None }).await.unwrap();
        }
        assert!(driver.observe().await.unwrap().keyboard.is_some(), "seed {seed}: a read came before the keyboard");
        driver.perform(&Primitive::Type { text: "wifi".into() }).await.unwrap();
        press(driver, Key::Action).await;
        driver.perform(&Primitive::HideKeyboard).await.unwrap();
        let screen = driver.observe().await.unwrap();
        assert!(has(&screen, "settings.search"), "seed {seed}: Back left the page");
        assert_eq!((by_id(&screen, "settings.search").value.as_deref(), screen.keyboard), (Some("wifi"), None));
    };
    join_all((1..=6).map(fill_in)).await;
}
