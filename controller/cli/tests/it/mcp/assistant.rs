//! A client that speaks raw JSON-RPC to `tapproof mcp`, so that tests see every byte. Any line on the server's stdout
//! that is not a protocol message fails the test.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

use serde_json::{Value, json};

use super::{STATELESS, with};
use crate::harness::{Lab, eventually, items, text};

pub(crate) struct Assistant {
    server: Child,
    lines: Receiver<String>,
    /// What each request carries, on the revision that has no `initialize`.
    meta: Value,
    requests: u64,
    pub(super) progress: Vec<Value>,
}

pub(super) const MAX_WAIT: &str = "TAPPROOF_MCP__MAX_WAIT";

/// A tool's result.
pub(super) struct Reply(pub(super) Value);

impl Assistant {
    pub(super) fn of(lab: &Lab) -> Self {
        Self::start(&mut lab.command(&["mcp"]), "2025-11-25", json!({}))
    }

    pub(crate) fn start(command: &mut Command, revision: &str, capabilities: Value) -> Self {
        // However loaded the machine is, a task ends within the call unless a test says otherwise.
        command.env("TAPPROOF_MCP__WAIT", "2m");
        if command.get_envs().all(|(name, _)| name != MAX_WAIT) {
            command.env(MAX_WAIT, "2m");
        }
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(server.stdout.take().unwrap()), channel());
        std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut assistant = Self { server, lines, meta: json!({}), requests: 0, progress: Vec::new() };
        if revision == STATELESS {
            assistant.meta = stateless_meta(capabilities);
            assert!(
                items(&assistant.result("server/discover", json!({}))["supportedVersions"]).contains(&revision.into())
            );
        } else {
            assert_eq!(assistant.result("initialize", greeting(revision, capabilities))["protocolVersion"], revision);
            assistant.send(json!({"method": "notifications/initialized"}));
        }
        assistant
    }

    pub(super) fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        Reply(self.result("tools/call", json!({"name": tool, "arguments": arguments})))
    }

    /// The document of a call that is no error.
    #[track_caller]
    pub(crate) fn ok(&mut self, tool: &str, arguments: Value) -> Value {
        serde_json::from_str(self.call(tool, arguments).succeeds().text()).unwrap()
    }

    #[track_caller]
    pub(super) fn observe(&mut self, arguments: Value) -> String {
        self.call("observe", arguments).succeeds().text().to_owned()
    }

    /// The result of a task, once it has one.
    #[track_caller]
    pub(super) fn outcome(&mut self, task_id: &Value) -> Value {
        self.ok("get_task", json!({"task_id": task_id, "wait_ms": 120_000}))["result"].take()
    }

    #[track_caller]
    pub(super) fn result(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.request(method, params);
        assert!(response["result"].is_object(), "{response}");
        response["result"].take()
    }

    pub(super) fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.response(id)
    }

    /// Sends a request, and returns its id.
    pub(super) fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        let (id, meta) = (self.requests, with(self.meta.clone(), json!({"progressToken": self.requests})));
        self.send(json!({"id": id, "method": method, "params": with(params, json!({"_meta": meta}))}));
        id
    }

    pub(super) fn response(&mut self, id: u64) -> Value {
        self.receive(|message| message["id"] == id && message["method"].is_null())
    }

    pub(super) fn send(&mut self, message: Value) {
        self.send_line(&with(json!({"jsonrpc": "2.0"}), message).to_string());
    }

    pub(super) fn send_line(&mut self, line: &str) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// The next message that is wanted. Only notifications and late responses may come before it.
    pub(super) fn receive(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = self.lines.recv_timeout(Duration::from_secs(150)).expect("the server answers");
            let message: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("not a message: {line}"));
            assert_eq!(message["jsonrpc"], "2.0");
            if is_wanted(&message) {
                return message;
            }
            assert!(message["id"].is_null() || message["method"].is_null(), "the server asked: {message}");
            self.progress.extend((message["method"] == "notifications/progress").then(|| message["params"].clone()));
        }
    }

    pub(super) fn await_progress(&mut self, wanted: &str) {
        self.receive(|message| message["params"]["message"].as_str().is_some_and(|own| own.contains(wanted)));
    }

    /// Closes the server's stdin, as a client does when it quits.
    pub(super) fn leave(mut self) {
        drop(self.server.stdin.take());
        assert!(eventually("the server exits", || self.server.try_wait().unwrap()).success());
    }
}

impl Drop for Assistant {
    fn drop(&mut self) {
        let _ = (self.server.kill(), self.server.wait());
    }
}

impl Reply {
    #[track_caller]
    pub(super) fn succeeds(self) -> Self {
        assert_eq!(self.0["isError"], false, "{}", self.0);
        self
    }

    /// The document of a tool error.
    #[track_caller]
    pub(super) fn fails(self) -> Value {
        assert_eq!(self.0["isError"], true, "{}", self.0);
        serde_json::from_str(self.text()).unwrap()
    }

    /// The message and hint of a refusal.
    #[track_caller]
    pub(super) fn refusal(self) -> String {
        let error = &self.fails()["error"];
        format!("{} | {}", text(&error["message"]), error["hint"].as_str().unwrap_or_default())
    }

    pub(super) fn text(&self) -> &str {
        text(&self.0["content"][0]["text"])
    }
}

pub(super) fn greeting(revision: &str, capabilities: Value) -> Value {
    json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": {"name": "tester", "version": "1"}})
}

pub(super) fn stateless_meta(capabilities: Value) -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": capabilities,
        "io.modelcontextprotocol/clientInfo": {"name": "tester", "version": "1"},
    })
}

/// The ref on the first line of a screen that has this text.
#[track_caller]
pub(super) fn ref_of(screen: &str, wanted: &str) -> String {
    let line = screen.lines().find(|line| line.contains(wanted)).unwrap_or_else(|| panic!("no {wanted} in\n{screen}"));
    line.split_whitespace().find(|word| word.len() > 1).unwrap().to_owned()
}

/// The id of a verdict's evidence of this kind.
#[track_caller]
pub(super) fn evidence_of<'v>(verdict: &'v Value, kind: &str) -> &'v str {
    let found = items(&verdict["evidence"]).iter().find(|piece| piece["kind"] == kind);
    text(&found.unwrap_or_else(|| panic!("no {kind} in {verdict}"))["id"])
}

/// The screen that came with a verdict.
pub(super) fn screen_of(verdict: &Value) -> String {
    Vec::from_iter(items(&verdict["screen"]).iter().map(text)).join("\n")
}
