//! Live screens, taking over and recording, as the console's page asks for them over its socket.

use std::{
    net::TcpStream,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use super::{Console, HOST, asking};
use crate::harness::{Dialer, Lab, Running, Site, browser_turn, endless, eventually, items, passing, plan, text};

pub(crate) struct Page<'a> {
    lab: &'a Lab,
    socket: WebSocket<TcpStream>,
    device: String,
    orders: usize,
}

impl<'a> Page<'a> {
    fn open(lab: &'a Lab, console: &Console, link: &str, device: &str) -> Self {
        let url = text(&console.ready[link]).replace("http:", "ws:").replace("/?", "/api/socket?");
        let stream = TcpStream::connect(text(&console.ready["listening"])).unwrap();
        Self { lab, socket: tungstenite::client(url, stream).unwrap().0, device: device.to_owned(), orders: 0 }
    }

    fn send(&mut self, message: Value) {
        self.socket.send(Message::text(message.to_string())).unwrap();
    }

    #[track_caller]
    fn hear(&mut self, kind: &str, mut fits: impl FnMut(&Value) -> bool) -> Value {
        let (deadline, mut last) = (Instant::now() + Duration::from_secs(60), Value::Null);
        while Instant::now() < deadline {
            let Message::Text(heard) = self.socket.read().unwrap() else { continue };
            let mut heard: Value = serde_json::from_str(&heard).unwrap();
            if let Some(device) = heard["frame"]["device"].as_str() {
                self.send(json!({ "seen": device }));
            }
            if let Some(own) = heard.get_mut(kind) {
                last = own.take();
                if fits(&last) {
                    return last;
                }
            }
        }
        panic!("no such {kind} came; the last was {:.2000}", last.to_string());
    }

    fn watch(&mut self) {
        self.send(json!({"watch": {"devices": [self.device], "is_large": true}}));
    }

    #[track_caller]
    fn sees_a_picture(&mut self) -> Value {
        self.hear("frame", |frame| frame["jpeg"].as_str().is_some_and(|jpeg| jpeg.starts_with("/9j/")))["jpeg"].take()
    }

    /// Returns the pictures that came first.
    #[track_caller]
    fn is_told(&mut self, why: &str) -> Vec<Value> {
        let mut pictures = Vec::new();
        self.hear("frame", |frame| {
            pictures.extend(frame["jpeg"].is_string().then(|| frame["jpeg"].clone()));
            frame["why"].as_str().is_some_and(|own| own.contains(why))
        });
        pictures
    }

    /// What the page shows once the order has been carried out.
    #[track_caller]
    fn order(&mut self, order: Value) -> Value {
        self.send(json!({ "order": order }));
        self.orders += 1;
        let orders = self.orders;
        self.hear("takeover", |shown| shown["done"] == orders)
    }

    #[track_caller]
    fn obeys(&mut self, order: Value) -> Value {
        let shown = self.order(order);
        assert!(shown["said"].is_null(), "{shown:#}");
        shown
    }

    fn take(&mut self) -> Value {
        self.order(json!({"take": {"device": self.device}}))
    }

    #[track_caller]
    fn step(&mut self, step: &str) -> Value {
        self.obeys(json!({"do": {"step": step, "is_risky": false}}))
    }

    /// The middle of the element with this id or text, as a pointer would give it.
    #[track_caller]
    fn point_of(&self, name: &str) -> Value {
        eventually(name, || {
            let seen = self.lab.json(&["observe", "-d", &self.device]);
            let is_it =
                |own: &&Value| own["identifier"].as_str().is_some_and(|id| id.ends_with(name)) || own["text"] == name;
            let bounds = &items(&seen["elements"]).iter().find(is_it)?["bounds"];
            let middle = |start: &str, side: &str| {
                let number = |value: &Value| value.as_i64().unwrap();
                (number(&bounds[start]) + number(&bounds[side]) / 2) * 1000 / number(&seen["screen"][side])
            };
            Some(json!({"x": middle("x", "width"), "y": middle("y", "height")}))
        })
    }

    #[track_caller]
    fn click(&mut self, name: &str) -> Value {
        self.step(&json!({"tap": {"target": {"point": self.point_of(name)}}}).to_string())
    }

    fn type_keys(&mut self, keys: &str) {
        keys.split_inclusive(['r', '@']).for_each(|part| drop(self.obeys(json!({"type": {"text": part}}))));
    }

    /// Takes the check that is offered for a text.
    #[track_caller]
    fn check(&mut self, shows: &str) {
        let offer = |shown: &Value| items(&shown["offers"]).iter().find(|own| text(own).contains(shows)).cloned();
        let mut shown = self.obeys(json!({"flush": {}}));
        if offer(&shown).is_none() {
            shown = self.hear("takeover", |shown| offer(shown).is_some());
        }
        self.step(text(&offer(&shown).unwrap()));
    }

    #[track_caller]
    fn save(&mut self) -> String {
        let said = self.order(json!({"save": {"name": "made.yaml", "goal": "Made by hand"}}))["said"].take();
        assert_eq!(said["state"], "verified", "{said:#}\n{}", self.lab.read("made.yaml"));
        self.obeys(json!({"release": {}}));
        self.lab.read("made.yaml")
    }
}

fn remote(node: &Lab, flags: &[&str]) -> (Lab, Running) {
    let lab = Lab::new().with("mock.devices", json!(0));
    let agent = lab.pair(node, "rack", Dialer::Controller, flags);
    (lab, agent)
}

/// Turns on dark mode in the demo app by clicking, saves that, and runs the file as it is.
pub(crate) fn record_dark_mode(lab: &Lab, device: &str, app: &str) -> String {
    let console = Console::open(lab, &[]);
    let mut page = Page::open(lab, &console, "url", device);
    page.take();
    page.step(&format!("launch_app: {{app_id: {app}, clear_state: true}}"));
    page.watch();
    let home = page.sees_a_picture();
    page.click("Settings");
    page.click("Dark mode");
    page.check("Dark mode is On");
    page.watch();
    page.hear("frame", |frame| frame["jpeg"].is_string() && frame["jpeg"] != home);
    let saved = page.save();
    lab.run(&["run", "made.yaml"]).exits(0);
    saved
}

#[test]
fn clicks_on_a_remote_phone_become_a_plan_that_verifies_unedited() {
    let node = Lab::new();
    let (lab, _agent) = remote(&node, &["--platform", "mock"]);
    let wanted = "goal: Made by hand\nplatform: mock\napp_id: dev.tapproof.demo\nsteps:\n  - launch_app: {clear_state: true}\n  \
        - tap: {id: home.settings}\n  - tap: {id: settings.dark_mode}\nsuccess_criteria:\n  - text_present: Dark mode is On\n";
    assert_eq!(record_dark_mode(&lab, "rack/mock-device-1", "dev.tapproof.demo"), wanted);
    let taps = node.acts("mock-device-1").into_iter().filter(|act| act.starts_with("tap"));
    assert_eq!(taps.count(), 3 * 2, "by hand, replayed and run");
}

#[test]
fn steps_are_edited_removed_and_replayed_and_no_file_of_anothers_is_written_over() {
    let lab = Lab::new();
    let console = Console::open(&lab, &[]);
    let mut page = Page::open(&lab, &console, "url", "local/mock-device-1");
    page.take();
    page.step("launch_app: dev.tapproof.demo");
    let point = page.point_of("home.about");
    eventually("its selector", || {
        page.send(json!({ "hover": point }));
        (page.hear("hover", |_| true)["target"] == "{id: \"home.about\"}").then_some(())
    });
    page.click("home.about");
    page.step("press_key: back");
    let edited = page.obeys(json!({"edit": {"index": 1, "text": "tap: Settings"}}));
    assert_eq!(edited["steps"], json!(["launch_app", "tap: Settings", "press_key: back"]));
    assert!(text(&page.order(json!({"edit": {"index": 1, "text": "tpa"}}))["said"]["text"]).contains("tpa"));
    assert_eq!(items(&page.obeys(json!({"edit": {"index": 2, "text": ""}}))["steps"]).len(), 2);
    assert_eq!(page.order(json!({"replay": {"count": 2}}))["said"]["state"], "not_verified");
    assert_eq!(lab.acts("mock-device-1").last().unwrap(), "tap home.settings");

    lab.write("mine.yaml", "mine");
    for (name, why) in [("mine.yaml", "there already"), ("../up.yaml", "no folder"), (".profile", "such as")] {
        assert!(text(&page.order(json!({"save": {"name": name, "goal": ""}}))["said"]["text"]).contains(why));
    }
    assert_eq!(lab.read("mine.yaml"), "mine");
    let save = json!({"save": {"name": "made.yaml", "goal": ""}});
    page.order(save.clone());
    page.obeys(json!({"clear": {}}));
    page.step("[launch_app: dev.tapproof.demo, tap: About]");
    assert!(
        text(&page.order(save)["said"]["text"]).contains("there already") && lab.read("made.yaml").contains("Settings")
    );

    let upload = console.ask("POST /api/builds/app.apk", &[HOST, super::BEARER, "Content-Length: 0"]);
    let path = upload.split_once("\r\n\r\n").unwrap().1;
    std::fs::write(serde_json::from_str::<String>(path).unwrap(), "code").unwrap();
    assert_eq!(items(&page.step(&format!("install_app: {path}"))["steps"]).len(), 2);
    assert!(lab.acts("mock-device-1").last().unwrap().starts_with("install_app"));
}

#[test]
fn a_move_that_policy_stops_is_made_only_once_it_is_approved() {
    let lab = Lab::new().with("policy.risky_labels", json!(["Settings"]));
    let console = Console::open(&lab, &[]);
    let mut page = Page::open(&lab, &console, "url", "local/mock-device-1");
    page.take();
    page.step("launch_app: dev.tapproof.demo");
    let tap = json!({"tap": {"target": {"point": page.point_of("home.settings")}}}).to_string();
    let refused = page.order(json!({"do": {"step": tap, "is_risky": false}}));
    let (risky, back) = (
        json!({"do": {"step": refused["said"]["refused"], "is_risky": true}}),
        json!({"do": {"step": "press_key: back", "is_risky": false}}),
    );
    let ask = |page: &mut Page<'_>| {
        [&risky, &back].into_iter().for_each(|order| page.send(json!({ "order": order })));
        page.orders += 2;
        lab.await_task("awaiting_approval")
    };
    ask(&mut page);
    let kept = page.order(json!({"release": {}}))["yaml"].take();
    assert_eq!((items(&refused["steps"]).len(), lab.acts("mock-device-1").len()), (1, 1));
    assert_eq!(lab.tasks()[0]["status"], "cancelled");

    page.obeys(json!({"take": {"device": page.device, "plan": kept}}));
    lab.json(&["approve", &ask(&mut page)]);
    let orders = page.orders;
    let made = page.hear("takeover", |shown| shown["done"] == orders);
    assert_eq!(made["steps"], json!(["launch_app", "tap: {target: {id: home.settings}, risk: external_side_effect}"]));
}

#[test]
fn one_person_holds_a_device_until_their_page_closes() {
    let lab = Lab::new().with("mock.devices", json!(1));
    let console = Console::open(&lab, &[]);
    let [mut first, mut second] = [(); 2].map(|()| Page::open(&lab, &console, "url", "local/mock-device-1"));
    assert_eq!(first.take()["device"], "local/mock-device-1");
    assert!(text(&second.take()["said"]["text"]).contains("console"));
    let refused = second.order(json!({"do": {"step": "launch_app: dev.tapproof.demo", "is_risky": false}}));
    assert_eq!((text(&refused["said"]["text"]), lab.acts("mock-device-1").len()), ("take the device first", 0));
    lab.write("plan.yaml", &passing());
    assert!(lab.run(&["run", "plan.yaml", "--no-wait"]).mentions("console"));
    drop(first);
    second.hear("now", |now| items(&now["status"]["leases"]).is_empty() && !items(&now["latest"]).is_empty());
    assert_eq!(second.take()["device"], "local/mock-device-1");
}

#[test]
fn a_read_only_link_sees_changes_nothing_and_outlasts_its_console() {
    let lab = Lab::new();
    let token = |console: &Console| text(&console.ready["read_only_url"]).split('=').nth(1).unwrap().to_owned();
    let bearer = format!("Authorization: Bearer {}", token(&Console::open(&lab, &[])));
    let (console, (_run, task)) = (Console::open(&lab, &[]), asking(&lab));
    let access = console.ask("GET /api/access", &[HOST, &bearer]);
    assert!(access.contains("\"reader\"") && !access.contains(text(&console.ready["token"])), "{access}");
    let orders = ["approve", "deny", "cancel"].map(|order| format!("tasks/{task}/{order}"));
    for path in orders.iter().map(String::as_str).chain(["suites/latest/cancel", "builds/a.apk", "runs/a/reviews"]) {
        assert_eq!(&console.ask(&format!("POST /api/{path}"), &[HOST, &bearer])[9..12], "403", "{path}");
    }
    let mut page = Page::open(&lab, &console, "read_only_url", "local/mock-device-1");
    page.send(json!({"order": {"take": {"device": page.device}}}));
    page.hear("refusal", |_| true);
    page.watch();
    page.sees_a_picture();
    let now = console.json("GET /api/now");
    assert_eq!((&now["status"]["leases"], &now["status"]["awaiting_approval"]), (&json!([]), &json!(1)));
}

#[test]
fn a_viewer_sees_nothing_of_another_controllers_and_nothing_once_it_is_revoked() {
    let node = Lab::new().with("mock.devices", json!(1));
    let ((lab, _agent), other) = (remote(&node, &["--platform", "mock"]), Lab::new().with("mock.devices", json!(0)));
    let invite = Running::start(&mut node.agent_command(&["invite", "--name", "other"])).finish().exits(0);
    other.json(&["join", invite.stdout.trim(), "--name", "rack"]);
    let console = Console::open(&lab, &[]);
    let mut page = Page::open(&lab, &console, "url", "rack/mock-device-1");
    page.watch();
    let idle = page.sees_a_picture();

    other.write("plan.yaml", &endless());
    other.json(&["run", "plan.yaml", "--detach"]);
    let mut seen = page.is_told("held by other");
    eventually("its launch", || node.acts("mock-device-1").pop());
    other.run(&["suite", "cancel", "latest"]).exits(0);
    seen.extend(page.is_told("another controller used it last"));
    assert!(seen.iter().all(|picture| *picture == idle));

    lab.write("plan.yaml", &passing());
    lab.run(&["run", "plan.yaml"]).exits(0);
    page.sees_a_picture();
    let peers = Running::start(&mut node.agent_command(&["controllers", "--json"])).finish().json();
    let name = items(&peers["controllers"]).iter().map(|own| text(&own["name"])).find(|name| *name != "other").unwrap();
    Running::start(&mut node.agent_command(&["revoke", name])).finish().exits(0);
    page.is_told("not connected");
}

#[test]
fn a_running_task_is_seen_and_an_app_that_policy_hides_is_not() {
    let node = Lab::new().with("mock.devices", json!(1));
    let lab = Lab::new().with("mock.devices", json!(0)).with("policy.allowed_apps", json!(["dev.tapproof.demo"]));
    let (_agent, console) = (lab.pair(&node, "rack", Dialer::Node, &["--platform", "mock"]), Console::open(&lab, &[]));
    let mut page = Page::open(&lab, &console, "url", "rack/mock-device-1");
    page.watch();
    assert!(page.is_told("policy does not allow").is_empty());
    lab.write("plan.yaml", &plan(&["tap: Settings", "tap: Dark mode", "wait: 280000"], "Settings"));
    lab.json(&["run", "plan.yaml", "--detach"]);
    page.sees_a_picture();
    lab.await_task("running");
}

#[test]
#[ignore = "needs Chromium"]
fn a_login_and_a_checkout_in_a_remote_browser_are_recorded_and_the_broken_shop_fails_them() {
    let (_turn, shop) =
        (browser_turn(), std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/examples/shop"));
    let site = Site::serve(Some(shop.clone()));
    let node = Lab::new()
        .with("web.devices", json!(1))
        .with("web.private_origins", json!(["http://127.0.0.1:*", "http://localhost:*"]));
    let (lab, _agent) = remote(&node, &["--platform", "web"]);
    let console = Console::open(&lab, &[]);
    let mut page = Page::open(&lab, &console, "url", "rack/web-1");
    page.watch();
    page.is_told("no page is open");
    page.take();
    page.step(&format!("launch_app: {{app_id: '{}/login.html', clear_state: true}}", site.origin()));
    page.click("email");
    page.type_keys("ann@shop.test");
    page.click("password");
    page.type_keys("correct horse");
    page.click("Sign in");
    page.check("authenticator");
    page.step(&format!("open_url: {}/checkout.html", site.origin()));
    page.check("Total");
    let choices = page.click("size")["choices"].take();
    page.step(text(&choices[2]));
    page.click("pay");
    page.click("Confirm payment");
    page.check("Order placed for $29.00");
    page.watch();
    page.sees_a_picture();
    let saved = page.save();
    assert!(saved.contains("${secret.PASSWORD}") && saved.contains("ann@shop.test"), "{saved}");
    let kept = lab.files("").into_values().chain(node.files("home/agent").into_values());
    assert!(kept.into_iter().all(|bytes| !String::from_utf8_lossy(&bytes).contains("horse")));

    let run =
        || Running::start(lab.command(&["run", "made.yaml"]).env("TAPPROOF_SECRET_PASSWORD", "correct horse")).finish();
    run().exits(0);
    let checkout = std::fs::read_to_string(shop.join("checkout.html")).unwrap();
    site.put("/checkout.html", checkout.replace("!broken", "broken"));
    run().exits(1).says("Order placed");
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_is_streamed_during_a_task_and_no_frame_has_a_secret() {
    let (_turn, site, lab) = (browser_turn(), Site::serve(None), Lab::new().with("web.devices", json!(1)));
    // Once a secret is typed, the page is far harder to compress for as long as the secret is not painted over.
    let html = "<meta name=viewport content='width=device-width'><input id=pin style='height:40px' oninput='big.textContent = value.repeat(900)'>\
        <p id=big style='height:700px;overflow:hidden;overflow-wrap:anywhere'></p><p id=n></p>\
        <script>let i = 0; setInterval(() => n.textContent = i++, 30)</script>";
    site.put("/", html.to_owned());
    let console = Console::open(&lab, &[]);
    let mut page = Page::open(&lab, &console, "url", "local/web-1");
    page.watch();
    page.is_told("no page is open");
    lab.write(
        "wait.yaml",
        &format!("{{app_id: '{}', evidence: final, steps: [launch_app, wait: 280000]}}", site.origin()),
    );
    lab.json(&["run", "wait.yaml", "--detach"]);
    (0..20).for_each(|_| drop(page.sees_a_picture()));
    lab.run(&["suite", "cancel", "latest"]).exits(0);

    let steps = "[input_text: {target: {id: pin}, text: '${secret.PIN}'}, wait: 500, open_url: 'ORIGIN/hit?name=a', wait: 280000]";
    lab.write("type.yaml", &format!("{{platform: web, steps: {}}}", steps.replace("ORIGIN", &site.origin())));
    Running::start(lab.command(&["run", "type.yaml", "--detach"]).env("TAPPROOF_SECRET_PIN", "Zq7Wk9Xv"))
        .finish()
        .exits(0);
    let mut largest = 0;
    eventually("the task has gone on", || {
        page.watch();
        largest = largest.max(page.hear("frame", |_| true)["jpeg"].as_str().map_or(0, str::len));
        site.hits().pop()
    });
    assert!((1..40_000).contains(&largest), "{largest}");
}

#[test]
fn a_password_is_one_secret_and_takes_no_name_that_the_plan_has_for_another() {
    let lab = Lab::new();
    let console = Console::open(&lab, &[]);
    let mut page = Page::open(&lab, &console, "url", "local/mock-device-1");
    let kept = "app_id: dev.tapproof.demo\nsteps: [input_text: '${secret.PASSWORD}']";
    page.obeys(json!({"take": {"device": page.device, "plan": kept}}));
    page.step("[launch_app, tap: Log in, tap: {role: secure_text_field}]");
    page.type_keys("correct horse");
    let shown = page.obeys(json!({"flush": {}}));
    assert_eq!(shown["secrets"], json!(["PASSWORD", "PASSWORD_2"]));
    assert!(lab.files("home/evidence").values().all(|bytes| !String::from_utf8_lossy(bytes).contains("horse")));
    assert_eq!(lab.acts("mock-device-1").iter().filter(|act| act.starts_with("input_text")).count(), 1);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_that_record_opens_takes_clicks_and_saves_a_plan() {
    let (_turn, lab) = (browser_turn(), Lab::new().with("mock.devices", json!(1)));
    let mut process = lab.start(&["record", "dev.tapproof.demo", "-p", "mock", "--json"]);
    let console = Console { ready: process.await_json(), process };
    let mut page = Page::open(&lab, &console, "url", "local/mock-device-1");
    page.take();
    page.step("launch_app: dev.tapproof.demo");
    let settings = page.point_of("Settings");
    page.click("Settings");
    let dark_mode = page.point_of("Dark mode");
    page.obeys(json!({"release": {}}));

    let shows = |text: &str| json!({"expect": [{"text_present": text}]});
    let click = |point| json!({"tap": {"point": point, "within": {"contains": "Keys go to it"}}});
    let plan = json!({
        "app_id": console.ready["url"], "timeout_ms": 60_000, "viewport": {"width": 1280, "height": 1000, "mouse": true},
        "steps": [
            "launch_app", shows("clear_state"), {"expect": [{"element_present": {"contains": "The screen of"}}]},
            click(settings), shows("home.settings"), click(dark_mode),
            {"tap": {"role": "button", "contains": "Dark mode is On"}}, shows("expect"), {"tap": "Save"},
        ],
        "success_criteria": [{"text_present": "Its replay: verified"}, {"url_matches": format!("{}*", text(&console.ready["read_only_url"]))}],
    });
    crate::evidence::ran(&Lab::new().with("web.devices", json!(1)), &plan.to_string(), 0);
    lab.run(&["run", "recording.yaml"]).exits(0);
}
