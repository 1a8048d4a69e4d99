//! How many requests go to the device for each kind of primitive, and for a read.

use std::time::Duration;

use tapproof_driver::{Control, Primitive};
use tapproof_plan::{Key, Launch, Orientation};
use tapproof_types::geometry::Point;
use tokio::net::TcpListener;

use super::{APP, Phone, launch, relay::Relay};
use crate::rig::Rig;

/// A row for each thing done, with its requests.
async fn requests(path: &str) -> String {
    let console = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let rig = Rig::start(&[&format!("port {}", console.local_addr().unwrap().port() + 1), "serve", "plug"]);
    let relay = Relay::to(&rig).await;
    let mut phone = Phone::begin(rig, &[("path", path), ("adb_server", &relay.address)]).await;
    let mut table = String::new();
    let mut row = |name: &str| table += &format!("{name}: {}\n", relay.take());
    relay.take();
    phone.driver.begin().await.unwrap();
    row("begin");
    phone.act(launch(APP, Launch::default())).await;
    row("launch");
    phone.screen().await;
    row("read of a new window");
    let tap = phone.aim("home.settings").await;
    row("read");
    phone.act(tap).await;
    row("tap");
    if phone.driver.observe_with_screenshot(&tapproof_driver::Rows::All).await.is_none() {
        phone.screen().await;
        phone.driver.screenshot().await.unwrap();
    }
    row("read and screenshot");
    phone.tap("settings.search").await;
    relay.take();
    phone.screen().await;
    row("read with a keyboard");
    phone.screen().await;
    row("read again");
    let (from, to, app) = (Point { x: 9, y: 900 }, Point { x: 9, y: 500 }, || APP.parse().unwrap());
    for (name, primitive) in [
        ("type", Primitive::Type { text: "ab".into() }),
        ("clear", Primitive::Clear { length: 2 }),
        ("hide the keyboard", Primitive::HideKeyboard),
        ("key", Primitive::Press { key: Key::Back }),
        ("swipe", Primitive::Swipe { from, to, duration: Duration::from_millis(50) }),
        ("link", Primitive::OpenUrl { url: "tapproof-demo://about".into() }),
        ("permission", Primitive::SetPermission { app: app(), permission: "camera".into(), granted: true }),
        ("orientation", Primitive::SetOrientation { orientation: Orientation::Portrait }),
        ("dark mode", Primitive::Control(Control::SetDarkMode { enabled: true })),
        ("terminate", Primitive::Terminate { app: app() }),
    ] {
        phone.act(primitive).await;
        row(name);
    }
    table
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Android rig"]
async fn the_helper_path_takes_just_these_requests() {
    let expected = "\
begin: shell shell read
launch: shell shell
read of a new window: read shell
read: read
tap: tap
read and screenshot: read
read with a keyboard: read shell
read again: read
type: type
clear: clear
hide the keyboard: shell hide-keyboard
key: key
swipe: stroke
";
    assert_eq!(requests("helper").await, format!("{expected}{ON_BOTH_PATHS}"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Android rig"]
async fn the_stock_path_takes_just_these_requests() {
    let expected = "\
begin: shell shell shell
launch: shell shell
read of a new window: shell
read: shell
tap: shell
read and screenshot: shell shell
read with a keyboard: shell shell
read again: shell
type: shell
clear: shell
hide the keyboard: shell
key: shell
swipe: shell
";
    assert_eq!(requests("stock").await, format!("{expected}{ON_BOTH_PATHS}"));
}

const ON_BOTH_PATHS: &str = "\
link: shell
permission: shell shell
orientation: shell
dark mode: shell
terminate: shell
";
