//! An adapter that a test plays. Its port is served here, and a shell stands in for its process.
//!
//! Left alone it answers as OmniPilot's mock does, with none of the extensions.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tapproof_driver::{Driver, Primitive, Provider};
use tapproof_external::{ExternalSettings, providers};
use tapproof_plan::Launch;
use tapproof_types::{error::Error, geometry::Point};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    task::JoinHandle,
};
use uuid::Uuid;

pub(crate) struct StandIn {
    /// The `[external]` section, with this adapter as `phone-1`.
    pub settings: Value,
    requests: Arc<Mutex<Vec<Value>>>,
    server: JoinHandle<()>,
}

pub(crate) enum Say {
    Line(Value),
    Bytes(Vec<u8>),
    /// These bytes, over and over.
    Flood(Vec<u8>),
    Nothing,
    HangUp,
}

impl StandIn {
    pub(crate) async fn honest() -> Self {
        Self::new(|_, reply| Say::Line(reply)).await
    }

    /// It changes its replies to one method.
    pub(crate) async fn editing(method: &'static str, mut edit: impl FnMut(&mut Value) + Send + 'static) -> Self {
        Self::saying(method, move |mut reply| {
            edit(&mut reply);
            Say::Line(reply)
        })
        .await
    }

    pub(crate) async fn saying(method: &'static str, mut say: impl FnMut(Value) -> Say + Send + 'static) -> Self {
        Self::new(move |request, reply| if request["method"] == method { say(reply) } else { Say::Line(reply) }).await
    }

    /// `say` is given each request and the honest reply to it.
    pub(crate) async fn new(mut say: impl FnMut(&Value, Value) -> Say + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let heard = Arc::clone(&requests);
        let server = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (reader, mut writer) = stream.into_split();
                let mut lines = BufReader::new(reader).lines();
                while let Ok(Some(line)) = lines.next_line().await {
                    let request: Value = serde_json::from_str(&line).unwrap();
                    heard.lock().push(request.clone());
                    let reply = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result(&request) });
                    match say(&request, reply) {
                        Say::Line(reply) => drop(writer.write_all(format!("\r\n{reply}\r\n").as_bytes()).await),
                        Say::Bytes(bytes) => drop(writer.write_all(&bytes).await),
                        Say::Flood(bytes) => while writer.write_all(&bytes).await.is_ok() {},
                        Say::Nothing => {}
                        Say::HangUp => break,
                    }
                }
            }
        });
        let script =
            format!("echo warming up; echo '0.1s OMNIPILOT_ADAPTER_READY port={port} token={TOKEN}'; exec sleep 600");
        Self { settings: settings(&["sh", "-c", &script]), requests, server }
    }

    pub(crate) fn on_ios(mut self) -> Self {
        self.settings["adapters"]["phone-1"]["platform"] = json!("ios");
        self
    }

    pub(crate) async fn driver(&self) -> Box<dyn Driver> {
        open(&self.settings).await.unwrap()
    }

    /// The parameters of each call of this method so far.
    pub(crate) fn calls(&self, method: &str) -> Vec<Value> {
        let requests = self.requests.lock();
        requests.iter().filter(|request| request["method"] == method).map(|request| request["params"].clone()).collect()
    }

    pub(crate) fn actions(&self) -> Vec<Value> {
        self.calls("act").iter().map(|params| params["action"].clone()).collect()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn result(request: &Value) -> Value {
    let screen = json!({ "width": 390, "height": 844 });
    match request["method"].as_str().unwrap() {
        "initialize" => json!({
            "protocol_version": "omnipilot.adapter/1",
            "adapter": { "name": "omnipilot-mock", "version": "0.1.0", "platform": "mock" },
            "device": { "id": "phone-1", "platform": "mock", "name": "Mock Phone", "model": "MockPhone1",
                "os_version": "1.0", "screen": screen, "status": "ready" },
            "capabilities": NAMES.map(|name| json!({ "name": name, "support": "supported", "note": null })),
            "limits": { "max_observation_bytes": 4194304, "max_log_entries": 500, "supports_cancellation": true,
                "supports_screenshot": true, "supports_hierarchy": true },
        }),
        "observe" => json!({
            "id": Uuid::new_v4(), "captured_at": Timestamp::now(), "platform": "mock", "screen": screen,
            "app": { "app_id": APP, "activity": ".SettingsActivity", "foreground": true },
            "elements": [
                element("settings.title", "heading", 120, json!({ "text": "Settings" })),
                element("settings.dark_mode", "switch", 220, json!({ "text": "Dark mode", "value": "On" })),
                element("settings.search", "text_field", 330, json!({ "text": "Search settings", "value": "abc" })),
            ],
            "screenshot": { "mime": "image/png", "base64": "iVBORw==", "width": 1, "height": 1, "redacted": false },
            "hierarchy_truncated": false,
        }),
        "act" => json!({ "action_id": request["params"]["action_id"], "status": "executed", "message": "done" }),
        "logs" => json!({ "entries": (["2020-01-01T00:00:00Z".parse().unwrap(), Timestamp::now(), Timestamp::now()]
            .map(|at| json!({ "timestamp": at, "level": "info", "tag": "mock", "message": "hello" }))) }),
        _ => json!({ "ok": true, "message": "" }),
    }
}

pub(crate) fn element(id: &str, role: &str, y: i32, mut fields: Value) -> Value {
    let usual = json!({ "id": id, "parent_id": null, "role": role, "identifier": id, "enabled": true, "focused": false,
        "clickable": role != "heading", "bounds": { "x": 40.0, "y": y, "width": 310.0, "height": 64.0 } });
    for (key, value) in usual.as_object().unwrap() {
        fields.as_object_mut().unwrap().entry(key).or_insert(value.clone());
    }
    fields
}

pub(crate) fn settings(command: &[&str]) -> Value {
    json!({ "start_timeout": "2m", "read_timeout": "2m", "action_timeout": "2m", "shutdown_timeout": "5s",
        "clock_skew": "100ms",
        "max_line_bytes": 1 << 24, "adapters": { "phone-1": { "command": command, "platform": "mock" } } })
}

pub(crate) fn provider(settings: &Value) -> Result<Arc<dyn Provider>, Error> {
    let platform = settings["adapters"]["phone-1"]["platform"].as_str().unwrap().parse().unwrap();
    Ok(providers(&serde_json::from_value::<ExternalSettings>(settings.clone()).unwrap(), platform)?.remove(0))
}

pub(crate) async fn open(settings: &Value) -> Result<Box<dyn Driver>, Error> {
    provider(settings)?.open(&"phone-1".parse().unwrap(), &|_| {}).await
}

pub(crate) fn tap(x: i32, y: i32) -> Primitive {
    Primitive::Tap { point: Point { x, y }, times: 1, hold: None, key: None }
}

pub(crate) fn launch(app: &str) -> Primitive {
    Primitive::Launch { app: app.parse().unwrap(), options: Launch::default() }
}

#[track_caller]
pub(crate) fn assert_says(error: &Error, words: &str) {
    assert!(error.message.contains(words), "{words:?} is not in {:?}", error.message);
}

pub(crate) const APP: &str = "dev.tapproof.demo";
pub(crate) const TOKEN: &str = "golden-token";
const NAMES: [&str; 11] = [
    "launch_app",
    "terminate_app",
    "tap",
    "long_press",
    "swipe",
    "input_text",
    "press_key",
    "wait",
    "screenshot",
    "observe",
    "logs",
];
