//! Streamable HTTP, against a server that the test started on loopback.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    process::Command,
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    REVISIONS, STATELESS,
    assistant::{MAX_WAIT, Reply, greeting, stateless_meta},
    endless, payment, task, with,
};
use crate::harness::{Lab, Running, text};

pub(super) struct Served {
    _process: Running,
    pub(super) url: String,
    pub(super) token: String,
}

impl Served {
    pub(super) fn start(lab: &Lab) -> Self {
        Self::by(lab, lab.command(&["mcp", "--http", "0", "--json"]))
    }

    pub(super) fn by(lab: &Lab, mut command: Command) -> Self {
        let mut process = Running::start(command.env("TAPPROOF_MCP__WAIT", "2m").env(MAX_WAIT, "2m"));
        let url = text(&process.await_json()["url"]).to_owned();
        Self { _process: process, url, token: lab.read("home/mcp.token").trim().to_owned() }
    }

    fn send(&self, query: &str, headers: &[(&str, &str)], message: Value) -> TcpStream {
        self.post(query, headers, &with(json!({"jsonrpc": "2.0"}), message).to_string())
    }

    /// The whole response to a call, whose text `message` makes from its `_meta`.
    pub(super) fn post_stateless(&self, tool: &str, message: impl Fn(&Value) -> String) -> String {
        let headers = [("MCP-Protocol-Version", STATELESS), ("Mcp-Method", "tools/call"), ("Mcp-Name", tool)];
        whole(self.post("", &headers, &message(&stateless_meta(json!({})))))
    }

    /// An empty value leaves a header out. HTTP/1.0 keeps the answer free of chunks.
    fn post(&self, query: &str, headers: &[(&str, &str)], body: &str) -> TcpStream {
        let address = self.url.trim_start_matches("http://").trim_end_matches("/mcp");
        let bearer = format!("Bearer {}", self.token);
        let mut all =
            BTreeMap::from([("Host", address), ("Authorization", &bearer), ("Content-Type", "application/json")]);
        all.extend(headers.iter().copied().chain([("Accept", "application/json, text/event-stream")]));
        all.retain(|_, value| !value.is_empty());
        let head = String::from_iter(all.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(150))).unwrap();
        let request = format!("POST /mcp{query} HTTP/1.0\r\n{head}Content-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn initialize(&self, revision: &str, headers: &[(&str, &str)]) -> String {
        whole(self.send("", headers, json!({"id": 1, "method": "initialize", "params": greeting(revision, json!({}))})))
    }

    fn call_stateless(&self, query: &str, tool: &str, arguments: Value) -> TcpStream {
        let meta = with(stateless_meta(json!({})), json!({"progressToken": 1}));
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let headers = [("MCP-Protocol-Version", STATELESS), ("Mcp-Method", "tools/call"), ("Mcp-Name", tool)];
        self.send(query, &headers, json!({"id": 1, "method": "tools/call", "params": params}))
    }
}

fn whole(mut stream: TcpStream) -> String {
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn document(stream: TcpStream) -> Value {
    let response = whole(stream);
    let last = response.lines().rfind(|line| line.contains("\"result\"")).unwrap_or_else(|| panic!("{response}"));
    let mut message: Value = serde_json::from_str(last.trim_start_matches("data: ")).unwrap();
    serde_json::from_str(Reply(message["result"].take()).text()).unwrap()
}

#[test]
fn every_request_needs_the_token_a_known_host_and_no_foreign_origin() {
    let lab = Lab::new()
        .with("mcp.allowed_hosts", json!(["lab.test"]))
        .with("mcp.allowed_origins", json!(["https://ide.test:443"]));
    let served = Served::start(&lab);
    assert!(served.url.starts_with("http://127.0.0.1:"));
    assert_eq!(lab.path("home/mcp.token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (longer, basic) = (format!("Bearer {}x", served.token), format!("Basic {}", served.token));
    for (header, status) in [
        (("Authorization", ""), "401"),
        (("Authorization", "Bearer "), "401"),
        (("Authorization", &longer), "401"),
        (("Authorization", &basic), "401"),
        (("Host", "other.test"), "403"),
        (("Origin", "https://other.test"), "403"),
        (("Origin", "http://localhost:1"), "403"),
        (("Origin", "null"), "403"),
        (("Origin", ""), "200"),
        (("Host", "lab.test"), "200"),
        (("Origin", "https://ide.test"), "200"),
    ] {
        assert_eq!(served.initialize("2025-11-25", &[header]).split(' ').nth(1), Some(status), "{header:?}");
    }
    assert_eq!(Served::start(&lab).token, served.token, "it lasts, so that clients need no new set-up");
}

#[test]
fn a_weak_token_or_a_bad_address_stops_the_server_from_starting() {
    let lab = Lab::new();
    lab.run(&["mcp", "--http", "nowhere"]).exits(2).says("give a port");
    lab.write("home/mcp.token", "\n");
    lab.run(&["mcp", "--http", "0"]).exits(2).says("at least 16");
}

#[test]
fn every_revision_runs_a_task_over_http() {
    let lab = Lab::new();
    let (served, arguments) = (Served::start(&lab), payment(json!({"release": true})));
    for revision in REVISIONS {
        let response = if revision == STATELESS {
            served.call_stateless("", "run_task", arguments.clone())
        } else {
            let opened = served.initialize(revision, &[]);
            assert!(opened.contains(revision), "{opened}");
            let session = opened.lines().find_map(|line| line.strip_prefix("mcp-session-id: ")).unwrap();
            let headers = [("Mcp-Session-Id", session), ("MCP-Protocol-Version", revision)];
            whole(served.send("", &headers, json!({"method": "notifications/initialized"})));
            let params = json!({"name": "run_task", "arguments": arguments});
            served.send("", &headers, json!({"id": 2, "method": "tools/call", "params": params}))
        };
        assert_eq!(document(response)["verified"], true, "{revision}");
    }
}

#[test]
fn stateless_calls_share_a_hold_by_their_clients_name_or_their_session() {
    let lab = Lab::new().with("mcp.hold", json!("1h"));
    let served = Served::start(&lab);
    let launch = |query: &str, wait_ms: u64| {
        document(served.call_stateless(query, "run_task", task(json!([]), json!({"wait_ms": wait_ms}))))["status"]
            .take()
    };
    assert_eq!(
        [launch("", 100_000), launch("", 100_000), launch("?session=b", 200)],
        ["completed", "completed", "queued"]
    );
}

#[test]
fn hanging_up_cancels_a_stateless_call_unless_its_key_lets_it_come_back() {
    let lab = Lab::new();
    let served = Served::start(&lab);
    let hang_up_on = |arguments: Value| {
        let mut lines = BufReader::new(served.call_stateless("", "run_task", arguments)).lines();
        assert!(lines.any(|line| line.unwrap().contains("step 2")));
    };
    hang_up_on(endless(json!({})));
    lab.await_task("cancelled");

    let keyed = task(json!([{"wait": 2000}, {"tap": "About"}]), json!({"idempotency_key": "k"}));
    hang_up_on(keyed.clone());
    assert_eq!(document(served.call_stateless("", "run_task", keyed))["status"], "completed");
    assert_eq!(lab.acts("mock-device-1"), ["launch_app", "launch_app", "tap home.about"]);
}
