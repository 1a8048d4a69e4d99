//! The device controls: each takes effect, is read back, and is undone.

use std::{fs, sync::Arc};

use parking_lot::Mutex;
use serde_json::json;
use tapproof_driver::{Control, Primitive};
use tapproof_plan::{Key, Launch, Notification};
use tapproof_types::{error::Code, ids::AppId};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::{APP, Phone, launch, relay::Relay};
use crate::rig::Rig;

fn app() -> AppId {
    APP.parse().unwrap()
}

impl Phone {
    async fn control(&mut self, control: Control) {
        self.act(Primitive::Control(control)).await;
    }
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn switches_and_the_clipboard_are_read_back_and_put_back() {
    let mut phone = Phone::on("helper").await;
    let (before, text) = (phone.state("switches"), "код '1' $(2)\n3");
    phone.control(Control::SetDarkMode { enabled: true }).await;
    phone.control(Control::SetAirplaneMode { enabled: true }).await;
    phone.control(Control::SetClipboard { text: String::new() }).await;
    phone.control(Control::SetClipboard { text: text.into() }).await;
    phone.tap("home.settings").await;
    phone.tap("settings.search").await;
    phone.act(Primitive::Press { key: Key::Paste }).await;
    assert_eq!(phone.state("fields")["settings.search"], text);
    assert_eq!(phone.driver.clipboard().await.unwrap(), text);
    phone.rig.tell("delay window_slide 500");
    phone.rig.tell("fault night_locked");
    let locked = phone.refusal(Primitive::Control(Control::SetDarkMode { enabled: false })).await;
    assert!(locked.message.ends_with("Night mode: yes"));
    phone.rig.tell("mend night_locked");
    phone.control(Control::OpenNotifications).await;
    let now = phone.state("switches");
    assert_eq!([&now["night"], &now["airplane"], &now["shade"]], ["yes", "enabled", "open"]);
    phone.driver.tidy().await.unwrap();
    assert_eq!(phone.state("clipboard"), "the owner's");
    phone.rig.wait_until(|phone| phone["switches"] == before);

    phone.control(Control::SetClipboard { text: text.into() }).await;
    let Phone { driver, rig } = phone;
    drop(driver);
    let mut phone = Phone::begin(rig, &[("path", "helper"), ("reconnect_timeout", "60s")]).await;
    phone.driver.tidy().await.unwrap();
    assert_eq!(phone.state("clipboard"), "", "a later driver leaves nothing of it");
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_killed_app_keeps_its_place_and_its_push_messages_and_an_uninstalled_one_is_gone() {
    let keys = [("path", "stock"), ("animations", "unchanged")];
    let mut phone = Phone::with(&[], &keys).await;
    phone.tap("home.about").await;
    phone.rig.tell("delay window_slide 500");
    phone.control(Control::Kill { app: app() }).await;
    assert_eq!((phone.state("pid"), phone.screen().await.crashes), (json!(0), vec![]));

    let push = |app: &str, data: serde_json::Value| {
        let (title, data) = (Some("It's here".to_owned()), data.as_object().unwrap().clone());
        let notification = Notification { title, data, ..Notification::default() };
        Primitive::Control(Control::Push { app: app.parse().unwrap(), notification })
    };
    phone.act(push(APP, json!({"order": 7, "tab": "$(id)"}))).await;
    let pushed = phone.state("pushed")[0].take();
    assert_eq!([&pushed["gcm.notification.title"], &pushed["order"], &pushed["tab"]], ["It's here", "7", "$(id)"]);
    assert_eq!(phone.refusal(push(APP, json!({"from": "me"}))).await.code, Code::InvalidRequest);
    assert!(phone.refusal(push("com.example.plain", json!({}))).await.message.contains("no receiver"));
    phone.act(launch(APP, Launch { resume: true, ..Launch::default() })).await;
    assert_eq!(phone.state("screen"), "about");
    phone.act(Primitive::Terminate { app: app() }).await;
    assert!(phone.doubtful(push(APP, json!({}))).await.hint.unwrap().contains("kill_app"));

    phone.rig.tell("fault device_admin");
    assert!(phone.refusal(Primitive::Control(Control::Uninstall { app: app() })).await.message.contains("POLICY"));
    phone.rig.tell("mend device_admin");
    for _ in 0..2 {
        phone.control(Control::Uninstall { app: app() }).await;
    }
    assert_eq!(phone.refusal(launch(APP, Launch::default())).await.code, Code::AppNotFound);
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn media_is_in_the_library_until_the_device_is_tidied() {
    for api in ["api 28", "api 34"] {
        let mut phone = Phone::with(&[api], &[("path", "stock")]).await;
        let [photo, film, notes] = ["it's $(a).PNG", "b.mp4", "c.txt"].map(|name| phone.rig.path(name));
        [&photo, &film, &notes].iter().for_each(|file| fs::write(file, "bytes").unwrap());
        let mixed = Primitive::Control(Control::AddMedia { paths: vec![photo.clone(), notes] });
        assert_eq!((phone.refusal(mixed).await.code, phone.state("library")), (Code::InvalidRequest, json!([])));
        phone.control(Control::AddMedia { paths: vec![photo.clone(), photo, film] }).await;
        let stored = [
            "Pictures/tapproof-media/it_s___a_.PNG",
            "Pictures/tapproof-media/2-it_s___a_.PNG",
            "Movies/tapproof-media/b.mp4",
        ];
        assert_eq!(phone.state("library"), json!(stored.map(|rest| format!("/storage/emulated/0/{rest}"))));
        phone.driver.tidy().await.unwrap();
        assert_eq!((phone.state("library"), phone.state("files")), (json!([]), json!([])));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Android rig"]
async fn a_fingerprint_goes_to_the_emulators_own_console() {
    let console = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let rig = Rig::start(&[&format!("port {}", console.local_addr().unwrap().port() + 1), "serve", "plug"]);
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&heard);
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = console.accept().await {
            let mut command = String::new();
            socket.write_all(b"Android Console: type 'help' for a list of commands\r\nOK\r\n").await.unwrap();
            BufReader::new(&mut socket).read_line(&mut command).await.unwrap();
            log.lock().extend(command.trim().strip_prefix("finger ").map(str::to_owned));
            socket.write_all(b"OK\r\n").await.unwrap();
        }
    });
    let relay = Relay::to(&rig).await;
    let mut phone = Phone::begin(rig, &[("path", "stock"), ("adb_server", &relay.address)]).await;
    for matches in [false, true] {
        phone.control(Control::Biometric { matches }).await;
    }
    assert_eq!(*heard.lock(), ["touch 99", "remove", "touch 1", "remove"]);
}
