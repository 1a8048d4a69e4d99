//! What a read tells, and what reads and actions cost.

use serde_json::json;
use tapproof_driver::{Driver, Primitive, Rows};
use tapproof_plan::{Key, Launch, Orientation};
use tapproof_screen::{Element, Screen, Visibility, doubt::DoubtKind};
use tapproof_types::geometry::Point;

use crate::{Bench, aim, demo, find, launch, mac::SIMULATOR, tap, tap_on, with};

/// The requests to WebDriverAgent, the snapshots and round trips that they took, and the runs of Xcode's tools.
#[derive(Debug, PartialEq)]
struct Cost {
    requests: String,
    snapshots: u64,
    round_trips: u64,
    tools: usize,
}

impl Bench {
    async fn cost<T>(&self, work: impl Future<Output = T>) -> (T, Cost) {
        self.mac.set(SIMULATOR, json!({ "requests": [], "snapshots": 0, "round_trips": 0 }));
        let (tools, outcome) = (self.calls(""), work.await);
        let device = self.mac.set(SIMULATOR, json!({}));
        let routes = device["requests"].as_array().unwrap().iter();
        let requests = Vec::from_iter(routes.map(|route| route.as_str().unwrap().split_once(' ').unwrap().1)).join(" ");
        let [snapshots, round_trips] = ["snapshots", "round_trips"].map(|count| device[count].as_u64().unwrap());
        (outcome, Cost { requests, snapshots, round_trips, tools: self.calls("") - tools })
    }

    /// The demo app on a page of ordinary size, which has been read once.
    async fn in_big_demo(&self) -> Box<dyn Driver> {
        self.mac.set(SIMULATOR, json!({ "padded": true }));
        let mut driver = self.in_demo(SIMULATOR).await;
        driver.observe().await.unwrap();
        driver
    }
}

fn shown(screen: &Screen) -> Vec<&Element> {
    screen.elements.iter().filter(|element| element.visibility == Visibility::Visible).collect()
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_read_takes_few_requests_and_asks_about_few_elements() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_big_demo().await;
    let cost =
        |requests: &str, snapshots, round_trips| Cost { requests: requests.into(), snapshots, round_trips, tools: 0 };

    let (quick, spent) = bench.cost(driver.observe_rows(&with("Settings"))).await;
    assert_eq!(spent, cost("/source /wda/apps/list /elements", 2, 36));
    let (whole, spent) = bench.cost(driver.observe_rows(&Rows::All)).await;
    assert_eq!(spent, cost("/source /wda/apps/list /wda/apps/state /wda/apps/state /wda/apps/state", 1, 94));
    let (quick, whole) = (quick.unwrap(), whole.unwrap());
    assert_eq!((&quick.elements, quick.settled, whole.settled), (&whole.elements, true, false));

    // The focus is asked for only where a field may have it.
    tap(&mut *driver, "Log in").await;
    tap(&mut *driver, "login.user").await;
    let (typing, spent) = bench.cost(driver.observe_rows(&with("Sign in"))).await;
    assert_eq!(spent.requests, "/source /wda/apps/list /elements /element/active");
    assert!(find(&typing.unwrap(), "login.user").focused);
    tap(&mut *driver, "Sign in").await;
    driver.observe().await.unwrap();
    assert_eq!(bench.cost(driver.observe_rows(&with("Sign in"))).await.1.snapshots, 2);

    let (both, spent) = bench.cost(driver.observe_with_screenshot(&with("Sign in"))).await;
    let (screen, picture) = both.unwrap();
    assert!(picture.unwrap().starts_with(b"\x89PNG") && screen.unwrap().app.unwrap().app_id == demo());
    assert_eq!((spent.requests.split(' ').count(), spent.snapshots), (4, 2));
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn each_action_takes_few_requests() {
    let bench = Bench::new(&[]).await;
    bench.mac.set(SIMULATOR, json!({ "keyboard_exit": "bar" }));
    let mut driver = bench.in_demo(SIMULATOR).await;
    tap(&mut *driver, "Settings").await;
    let on_field = aim(&mut *driver, "settings.search").await;
    let element = Box::new(find(&driver.observe().await.unwrap(), "settings.volume").clone());
    let (from, to) = (Point { x: 9, y: 500 }, Point { x: 9, y: 400 });
    let cases = [
        (on_field, "/actions", 1, 0),
        (Primitive::Type { text: "abc".to_owned() }, "/wda/keys", 0, 0),
        (Primitive::Press { key: Key::Delete }, "/wda/keys", 0, 0),
        (Primitive::Clear { length: 2 }, "/element/active /element/:uuid/clear", 2, 0),
        (Primitive::HideKeyboard, "/actions", 1, 0),
        (Primitive::Scroll { from, to }, "/actions", 1, 0),
        (Primitive::Select { element, value: "80%".to_owned() }, "/elements /element/:uuid/value", 2, 0),
        (Primitive::SetOrientation { orientation: Orientation::Landscape }, "/orientation", 0, 0),
        (Primitive::OpenUrl { url: "https://shop.test/".to_owned() }, "", 0, 1),
        (Primitive::Terminate { app: demo() }, "", 0, 1),
        (launch(Launch::default()), "", 0, 1),
    ];
    for (primitive, requests, snapshots, tools) in cases {
        driver.observe().await.unwrap();
        let (outcome, spent) = bench.cost(driver.perform(&primitive)).await;
        assert_eq!((outcome, &*spent.requests, spent.snapshots, spent.tools), (Ok(()), requests, snapshots, tools));
    }

    driver.logs(1).await.unwrap();
    let task = async {
        driver.begin().await.unwrap();
        driver.perform(&launch(Launch::default())).await.unwrap();
        driver.logs(1).await.unwrap()
    };
    assert_eq!(
        bench.cost(task).await.1,
        Cost { requests: "/wda/locked".into(), snapshots: 0, round_trips: 0, tools: 2 }
    );
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn what_is_hidden_is_covered_whatever_words_were_given_and_however_the_search_goes() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_big_demo().await;
    bench.mac.set(SIMULATOR, json!({ "hidden": ["List", "Topic 3"] }));
    let whole = driver.observe().await.unwrap();
    assert_eq!(["List", "icon.3"].map(|name| find(&whole, name).visibility), [Visibility::Covered; 2]);
    for (words, faults) in [("List", json!([])), ("Settings", json!([])), ("List", json!(["bad predicate"]))] {
        bench.mac.set(SIMULATOR, json!({ "faults": faults }));
        assert_eq!(shown(&driver.observe_rows(&with(words)).await.unwrap()), shown(&whole), "{words} {faults}");
    }
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_screen_that_changes_during_a_read_is_read_again_and_is_not_settled() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_big_demo().await;
    bench.mac.set(SIMULATOR, json!({ "later": [1, { "page": "settings" }] }));
    let screen = driver.observe_rows(&with("Nothing")).await.unwrap();
    assert!(!screen.settled && find(&screen, "Dark mode").visibility == Visibility::Visible);
    driver.observe_rows(&with("Nothing")).await.unwrap();
    assert!(driver.observe_rows(&with("Nothing")).await.unwrap().settled);

    // Its tree is never given under the name of the app that took its place.
    bench.mac.set(SIMULATOR, json!({ "later": [1, { "front": "com.apple.Preferences", "page": "home" }] }));
    let screen = driver.observe().await.unwrap();
    find(&screen, "General");
    assert_eq!(screen.app.unwrap().app_id.as_str(), "com.apple.Preferences");
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_screen_that_has_yet_to_answer_a_tap_is_not_given_as_settled_at_once() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    let (idle, tapped) = (aim(&mut *driver, "nw").await, std::time::Instant::now());
    driver.perform(&idle).await.unwrap();
    assert!(driver.observe_rows(&with("List")).await.unwrap().settled);
    assert!(tapped.elapsed().as_millis() >= 500);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn an_icon_in_a_row_can_be_tapped_but_proves_nothing_and_an_id_may_equal_its_label() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_big_demo().await;
    let screen = driver.observe_rows(&with("icon.2")).await.unwrap();
    let icon = find(&screen, "icon.2");
    let doubts = Vec::from_iter(screen.doubts.iter().map(|doubt| (doubt.kind, doubt.area)));
    assert_eq!(
        (icon.visibility, doubts),
        (Visibility::Visible, vec![(DoubtKind::UnknownVisibility, Some(icon.bounds))])
    );

    tap(&mut *driver, "Settings").await;
    let screen = driver.observe_rows(&with("Back")).await.unwrap();
    assert_eq!((find(&screen, "Back").identifier.as_deref(), &screen.doubts[..]), (Some("Back"), &[][..]));
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_sign_in_sheet_of_another_process_is_read_as_the_apps_and_never_activated() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    for guest in ["com.apple.SafariViewService", "com.apple.ContactsUI.LimitedAccessPromptView"] {
        bench.mac.set(SIMULATOR, json!({ "guest": guest, "acts": [] }));
        let screen = driver.observe_rows(&with("Settings")).await.unwrap();
        assert!(screen.truncated && screen.app.as_ref().unwrap().app_id == demo());
        driver.perform(&tap_on(find(&screen, "Continue"))).await.unwrap();
        let screen = driver.observe_rows(&with("Settings")).await.unwrap();
        assert!(!screen.truncated && find(&screen, "Settings").visibility == Visibility::Visible);
        assert_eq!(bench.mac.acts(SIMULATOR), ["tap Continue"]);
    }
}
