//! A store in a temporary folder, and a scripted node that runs a small shop's checkout into it.

use std::{
    cell::Cell,
    fs,
    path::{Path, PathBuf},
};

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use data_encoding::{BASE64, HEXLOWER};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tapproof_protocol::{
    event::{Chain, seal_message},
    task::TaskRecord,
};
use tapproof_store::{Filter, Page, Store, bundle::PublicKey, report::Entry};
use tapproof_types::{
    ids::{Blob, TaskId},
    status::Status,
};
use tempfile::TempDir;

pub(crate) struct Lab {
    pub(crate) store: Store,
    pub(crate) home: TempDir,
    count: Cell<u32>,
}

/// How one run goes. By default it taps Pay, sees "Order placed" and is verified.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub(crate) goal: &'a str,
    pub(crate) device: &'a str,
    pub(crate) pay_id: &'a str,
    /// What the app shows, and logs, after the tap.
    pub(crate) answer: &'a str,
    pub(crate) criteria: bool,
}

pub(crate) const PASS: Run<'_> = Run {
    goal: "Paying places the order",
    device: "pixel-7",
    pay_id: "checkout.pay",
    answer: "Order placed",
    criteria: true,
};
pub(crate) const DECLINED: Run<'_> = Run { goal: "A saved card pays", answer: "Order declined", ..PASS };
pub(crate) const RENAMED: Run<'_> = Run { pay_id: "checkout.submit", ..PASS };

/// Markup of every format, control characters, a direction override, and Hebrew.
pub(crate) const NASTY: &str = "</script><img src=x onerror=\"document.title='pwned'\"> <!-- ]]> & `a` | **b** [c](d) @e \
    [[ATTACHMENT|f]] \u{1b}[31m\0\u{ffff}\u{202e}gpj.exe שלום";

pub(crate) struct Key(Ed25519KeyPair);

impl Key {
    pub(crate) fn node() -> Self {
        Self::seeded(1)
    }

    pub(crate) fn seeded(seed: u8) -> Self {
        Self(Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap())
    }

    pub(crate) fn public(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().try_into().unwrap())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> String {
        HEXLOWER.encode(self.0.sign(message).as_ref())
    }
}

pub(crate) fn open(home: &Path) -> Store {
    Store::open(&home.join("evidence"), &home.join("index")).unwrap()
}

pub(crate) fn from<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub(crate) fn id(text: &str) -> TaskId {
    text.parse().unwrap()
}

pub(crate) fn entries<const N: usize>(records: [&TaskRecord; N]) -> Vec<Entry> {
    records.into_iter().cloned().map(Entry::from).collect()
}

/// Replaces text in a file, which must hold it.
pub(crate) fn edit(path: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(old), "{} lacks {old}", path.display());
    fs::write(path, text.replace(old, new)).unwrap();
}

impl Lab {
    pub(crate) fn new() -> Self {
        Self::within(TempDir::new().unwrap())
    }

    pub(crate) fn within(home: TempDir) -> Self {
        Self { store: open(home.path()), home, count: Cell::new(0) }
    }

    /// Closes the store, lets `meanwhile` at the home, and opens it again.
    pub(crate) fn reopened(self, meanwhile: impl FnOnce(&Path)) -> Self {
        let Self { store, home, count } = self;
        drop(store);
        meanwhile(home.path());
        Self { store: open(home.path()), home, count }
    }

    pub(crate) fn file(&self, record: &TaskRecord, name: &str) -> PathBuf {
        self.store.task_dir(&record.task_id).join(name)
    }

    pub(crate) fn listed(&self, filter: &Filter) -> Vec<String> {
        let listing = self.store.list(filter, &Page { limit: usize::MAX, before: None }).unwrap();
        listing.tasks.iter().map(|row| row.task_id.to_string()).collect()
    }

    /// Saves a queued task. They are `task-1`, `task-2`, ..., a minute apart in January 2020.
    pub(crate) fn submit(&self, run: Run<'_>) -> TaskRecord {
        self.count.set(self.count.get() + 1);
        let record = queued(self.count.get(), run);
        self.store.save(&record).unwrap();
        record
    }

    pub(crate) fn run(&self, run: Run<'_>) -> TaskRecord {
        let (record, lines) = self.start(run);
        self.store.append_events(&record.task_id, &lines).unwrap();
        self.finish(record)
    }

    /// A finished task whose node's facts were changed before they were sealed.
    pub(crate) fn run_with(&self, run: Run<'_>, change: impl FnOnce(&mut Vec<Value>)) -> TaskRecord {
        let (record, lines) = self.start(run);
        let fact = |line: &String| serde_json::from_str::<Value>(line).unwrap()["event"].take();
        let mut facts = lines[..lines.len() - 1].iter().map(fact).collect();
        change(&mut facts);
        self.store.append_events(&record.task_id, &sealed(&record.task_id, facts, &Key::node())).unwrap();
        self.finish(record)
    }

    /// A running task whose blobs are stored, and the lines that its node will send.
    pub(crate) fn start(&self, run: Run<'_>) -> (TaskRecord, Vec<String>) {
        start(&self.store, self.submit(run), run)
    }

    pub(crate) fn finish(&self, record: TaskRecord) -> TaskRecord {
        finish(&self.store, record)
    }
}

pub(crate) fn queued(number: u32, run: Run<'_>) -> TaskRecord {
    let criteria = if run.criteria { json!([{"type": "text_present", "text": "Order placed"}]) } else { json!([]) };
    let plan = from(json!({
        "goal": run.goal, "platform": "android", "app_id": "com.shop", "tags": ["checkout"], "success_criteria": criteria,
        "steps": [{"type": "launch_app"}, {"type": "tap", "target": {"id": "checkout.pay"}}],
    }));
    let at = "2020-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(number.into());
    TaskRecord { source: Some("plans/pay.yaml".into()), ..TaskRecord::new(id(&format!("task-{number}")), plan, at) }
}

pub(crate) fn start(store: &Store, mut record: TaskRecord, run: Run<'_>) -> (TaskRecord, Vec<String>) {
    let device =
        json!({"id": run.device, "platform": "android", "name": "Pixel", "kind": "virtual", "status": "ready"});
    record.placements = from(json!([{"node": "rack", "device": device, "lease": "lease", "epoch": 7}]));
    record.decisions = from(
        json!([{"at": record.created_at, "ruling": "allowed", "by": "policy", "risks": [], "message": "within policy"}]),
    );
    (record.status, record.started_at) = (Status::Running, Some(record.created_at));
    store.save(&record).unwrap();

    let cart = store.put_blob(&screen("Your cart", run.pay_id)).unwrap();
    let look = |look: u64, screen: &Blob| json!({"type": "observed", "look": look, "screen": screen});
    let kept = |kind: &str, mime: &str, content: &[u8]| json!({"type": "evidence", "kind": kind, "mime": mime, "blob": store.put_blob(content).unwrap()});
    let picture = |of: &str, step: usize, tree: &Blob| {
        let mut fact = kept("screenshot", "image/png", &[&BASE64.decode(PIXEL).unwrap(), of.as_bytes()].concat());
        (fact["after"], fact["screen"]) = (json!([step]), json!(tree.digest));
        fact
    };
    let ended = |index: usize, status: &str, message: &str| json!({"type": "step_finished", "index": index, "status": status, "message": message, "attempts": 1});
    let sent = json!({"type": "receipt", "delivery": "sent"});
    let mut facts = vec![
        json!({"type": "segment_started", "plan_digest": record.plan_digest, "span": {}, "device": device, "epoch": 7}),
        json!({"type": "step_started", "index": 0}),
        json!({"type": "intent", "purpose": "step", "action": "launch com.shop"}),
        sent.clone(),
        look(1, &cart),
        picture("cart", 0, &cart),
        ended(0, "executed", ""),
        json!({"type": "step_started", "index": 1}),
        look(2, &cart),
    ];
    if run.pay_id == PASS.pay_id {
        let after = store.put_blob(&screen(run.answer, "checkout.done")).unwrap();
        let log = json!([{"timestamp": record.created_at, "level": "info", "tag": "shop", "message": run.answer}]);
        facts.extend([
            json!({"type": "intent", "purpose": "step", "action": "tap button \"Pay\"", "element": 2, "point": {"x": 200, "y": 730}}),
            sent,
            picture(run.answer, 1, &after),
            ended(1, "executed", ""),
            json!({"type": "verifying"}),
            look(3, &after),
            look(4, &after),
            kept("logs", "application/json", log.to_string().as_bytes()),
            json!({"type": "segment_finished"}),
        ]);
    } else {
        let stop = json!({"code": "element_not_found", "message": "no match after 10 s", "hint": "did you mean checkout.submit?"});
        facts.extend([
            picture("cart", 1, &cart),
            ended(1, "failed", "no match after 10 s"),
            json!({"type": "segment_finished", "stop": stop}),
        ]);
    }
    let lines = sealed(&record.task_id, facts, &Key::node());
    (record, lines)
}

/// Chains facts 300 ms apart, and seals them.
pub(crate) fn sealed(task_id: &TaskId, facts: Vec<Value>, key: &Key) -> Vec<String> {
    let (mut chain, mut lines) = (Chain::new(task_id.clone(), 0), Vec::new());
    for (at_ms, mut fact) in (1000..).step_by(300).zip(facts) {
        fact["requested_ms"] = json!(at_ms - 10);
        lines.push(chain.append(at_ms, from(fact)).1);
    }
    let signature = key.sign(&seal_message(chain.head().unwrap()));
    lines.push(chain.append(9000, from(json!({"type": "sealed", "key": key.public(), "signature": signature}))).1);
    lines
}

pub(crate) fn finish(store: &Store, mut record: TaskRecord) -> TaskRecord {
    record.updated_at = record.created_at + SignedDuration::from_millis(5400);
    let result = store.judge(&record, record.updated_at).unwrap();
    (record.status, record.result) = (result.status, Some(result));
    store.save(&record).unwrap();
    record
}

fn screen(heading: &str, button_id: &str) -> Vec<u8> {
    let at = |y: i32, height: i32| json!({"x": 0, "y": y, "width": 400, "height": height});
    let elements = json!([
        {"role": "window", "bounds": at(0, 800)},
        {"parent": 0, "role": "heading", "text": heading, "bounds": at(40, 40)},
        {"parent": 0, "role": "button", "text": "Pay", "identifier": button_id, "clickable": true, "bounds": at(700, 60)},
    ]);
    let screen = json!({"read": "available", "app": {"app_id": "com.shop"}, "screen": {"width": 400, "height": 800}, "elements": elements});
    screen.to_string().into_bytes()
}

/// A PNG of one pixel. Bytes after its end make pictures differ.
const PIXEL: &[u8] =
    b"iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// Makes a finished task's record give another verdict, as an earlier judge or an editor might have.
pub(crate) fn restated(record: &TaskRecord, status: Status, judge_version: u32) -> TaskRecord {
    let mut record = TaskRecord { status, ..record.clone() };
    let result = record.result.as_mut().unwrap();
    (result.status, result.verified, result.judge_version) = (status, status == Status::Completed, judge_version);
    record
}
