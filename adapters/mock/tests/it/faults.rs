//! Each fault does what it says, so that a test which relies on one is not passing for nothing.

use serde_json::json;
use tapproof_driver::{Primitive, Provider, Undelivered};
use tapproof_mock::{Fault, MockSettings, OTHER_APP_ID, On};
use tapproof_plan::Launch;
use tapproof_screen::{Read, Screen, Visibility};
use tapproof_types::error::Code;
use tokio::time::{Instant, advance, timeout};

use crate::{Bench, ms, tap_at};

async fn read_with(fault: Fault) -> Screen {
    Bench::faulty("home", fault).await.read().await
}

async fn pay(bench: &mut Bench) -> Result<(), Undelivered> {
    bench.driver.perform(&tap_at(bench.centre("pay.button"))).await
}

#[tokio::test(start_paused = true)]
async fn reads_go_wrong_in_the_ways_asked_for() {
    assert!(read_with(Fault::NoWindows).await.elements.is_empty());
    assert_eq!(read_with(Fault::UnavailableReads).await.read, Read::Unavailable);
    assert!(timeout(ms(60_000), read_with(Fault::HangingReads)).await.is_err());
    let cut = read_with(Fault::CutTree(1)).await;
    assert_eq!((cut.elements.len(), cut.truncated), (1, true));
    assert_eq!(read_with(Fault::HugeTree(5000)).await.elements.len(), 5000);
    assert_eq!(read_with(Fault::FarNode).await.elements.last().unwrap().bounds.y, 3000);
    assert_eq!(read_with(Fault::OtherApp).await.app.unwrap().app_id.as_str(), OTHER_APP_ID);
    assert_eq!(read_with(Fault::PendingWork(ms(1))).await.pending[0].name, "GET /api/demo");
}

#[tokio::test]
async fn the_record_tells_what_the_reply_does_not() {
    for (fault, reply, taps, payments) in [
        (Fault::Ignore("pay.button".into()), "done", 1, 0),
        (Fault::Ignore("pay.back".into()), "done", 1, 1),
        (Fault::Repeat("tap".into()), "done", 1, 2),
        (Fault::LoseReply(On::ANY), "unknown", 1, 1),
        (Fault::Refuse(1, "tap".into()), "try again", 0, 0),
        (Fault::Withhold("tap".into()), "refused", 0, 0),
        (Fault::Unplugged, "refused", 0, 0),
    ] {
        let mut bench = Bench::faulty("pay", fault.clone()).await;
        let seen = match pay(&mut bench).await {
            Ok(()) => "done",
            Err(Undelivered::Unknown(_)) => "unknown",
            Err(Undelivered::NotSent(error)) if error.retryable => "try again",
            Err(Undelivered::NotSent(_)) => "refused",
        };
        let record = (bench.phone.taps_on("pay.button"), bench.phone.payments());
        assert_eq!((seen, record), (reply, (taps, payments)), "{fault:?}");
    }
}

#[tokio::test]
async fn refusals_run_out() {
    let mut bench = Bench::faulty("pay", Fault::Refuse(2, On::ANY)).await;
    assert!(pay(&mut bench).await.is_err() && pay(&mut bench).await.is_err() && pay(&mut bench).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_slow_or_hanging_action_is_done_before_it_is_answered() {
    let (mut bench, start) = (Bench::faulty("pay", Fault::SlowAction(ms(5000), On::ANY)).await, Instant::now());
    pay(&mut bench).await.unwrap();
    assert!(start.elapsed() >= ms(5000));

    let mut bench = Bench::faulty("pay", Fault::HangAction("tap".into())).await;
    let phone = bench.phone.clone();
    let pull_the_cable = async {
        tokio::time::sleep(ms(60_000)).await;
        assert_eq!(phone.payments(), 1);
        phone.unplug();
    };
    assert!(matches!(tokio::join!(pay(&mut bench), pull_the_cable).0, Err(Undelivered::Unknown(_))));
    assert!(bench.provider.devices().await.is_empty());
    assert_eq!(bench.driver.observe().await.unwrap_err().code, Code::DeviceUnavailable);
    phone.plug();
    assert_eq!(bench.read().await.read, Read::Available);
}

#[tokio::test(start_paused = true)]
async fn a_slow_redraw_shows_the_old_screen_for_a_while() {
    let mut bench = Bench::at("pay").await;
    advance(ms(2000)).await;
    bench.phone.misbehave(Fault::SlowRedraw(ms(2000)));
    bench.tap("pay.button").await;
    assert_eq!((bench.phone.payments(), bench.text("pay.count")), (1, "Payments: 0".to_owned()));
    advance(ms(2000)).await;
    assert_eq!(bench.text("pay.count"), "Payments: 1");
}

#[tokio::test(start_paused = true)]
async fn a_tap_aimed_while_the_keyboard_leaves_misses() {
    let mut bench = Bench::faulty("form", Fault::SlowKeyboard(ms(400))).await;
    bench.tap("form.note").await;
    bench.perform(Primitive::HideKeyboard).await;
    let (leaving, early) = (bench.read().await, bench.centre("form.send"));
    assert!(leaving.keyboard.is_some() && !leaving.settled);
    advance(ms(400)).await;
    bench.perform(tap_at(early)).await;
    assert_eq!(bench.phone.taps_on("form.send"), 0);
    bench.tap("form.send").await;
    assert_eq!(bench.text("form.result"), "Note sent");
}

#[tokio::test]
async fn a_field_may_start_full_and_lose_keys() {
    let mut bench = Bench::faulty("home", Fault::Prefill(120)).await;
    bench.phone.misbehave(Fault::DropKeys(7));
    bench.open("settings", Launch::default()).await;
    bench.tap("settings.search").await;
    bench.perform(Primitive::Clear { length: 118 }).await;
    bench.perform(Primitive::Type { text: "123456789".to_owned() }).await;
    assert_eq!(bench.phone.field("settings.search").unwrap(), "ab12345689");
}

#[tokio::test]
async fn a_crash_is_told_once_and_leaves_the_launcher() {
    let mut bench = Bench::faulty("pay", Fault::Crash("pay.button".into())).await;
    bench.tap("pay.button").await;
    assert_eq!(bench.read().await.crashes.len(), 1);
    assert!(bench.read().await.crashes.is_empty());
    assert_eq!((bench.text("launcher.title"), bench.phone.payments()), ("Launcher".to_owned(), 0));
}

#[tokio::test(start_paused = true)]
async fn a_clock_never_rests_and_a_banner_comes_late() {
    let mut bench = Bench::faulty("home", Fault::Clock).await;
    bench.phone.misbehave(Fault::LateBanner(ms(300)));
    let (first, time) = (bench.read().await, bench.text("clock"));
    assert!(!first.settled && bench.find("banner").is_none());
    advance(ms(300)).await;
    assert_ne!(bench.text("clock"), time);
    assert_eq!(bench.find("home.settings").unwrap().visibility, Visibility::Covered);
    bench.tap("home.settings").await;
    bench.tap("banner.accept").await;
    bench.tap("home.settings").await;
    assert_eq!(bench.phone.taps(), ["banner.text", "banner.accept", "home.settings"]);
}

#[tokio::test]
async fn a_big_screenshot_is_of_the_same_screen() {
    let mut bench = Bench::faulty("home", Fault::BigScreenshots).await;
    let picture = image::load_from_memory(&bench.driver.screenshot().await.unwrap()).unwrap();
    assert_eq!((picture.width(), picture.height(), bench.read().await.size.width), (1206, 2622, 390));
}

#[tokio::test]
async fn settings_give_faults_to_one_phone_or_to_all() {
    let faults = ["mock-device-2: unplugged", "unplugged after pay.button"];
    let mut bench = Bench::with(serde_json::from_value(json!({"devices": 3, "faults": faults})).unwrap()).await;
    bench.open("pay", Launch::default()).await;
    assert_eq!(bench.provider.devices().await.len(), 2);
    bench.tap("pay.button").await;
    let left: Vec<String> = bench.provider.devices().await.iter().map(|device| device.id.to_string()).collect();
    assert_eq!(left, ["mock-device-3"]);
    assert!(serde_json::from_value::<MockSettings>(json!({"faults": ["pixel: clock"]})).is_err());
}
