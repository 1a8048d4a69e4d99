//! `tapproof mcp` as a client meets it.

mod approvals;
mod arguments;
pub(crate) mod assistant;
mod case_files;
mod holds;
mod http;
mod json_text;
mod lanes;
mod memory;
mod planner;
mod programs;
mod protocol;
mod real_clients;
mod screens;
mod suites;
mod tasks;

use serde_json::{Value, json};

/// Arguments for `run_task`: the mock's demo app is launched, and these steps follow.
fn task(steps: Value, more: Value) -> Value {
    let steps = [&[json!("launch_app")], steps.as_array().unwrap().as_slice()].concat();
    with(json!({"platform": "mock", "app_id": "dev.tapproof.demo", "steps": steps, "stable_ms": 0}), more)
}

/// It is verified, after one tap on `pay.button`.
fn payment(more: Value) -> Value {
    let steps = json!([{"tap": {"id": "home.more"}}, {"tap": {"id": "more.pay"}}, {"tap": {"id": "pay.button"}}]);
    task(steps, with(json!({"success_criteria": [{"text_present": "Payments: 1"}]}), more))
}

/// It runs until it is cancelled.
fn endless(more: Value) -> Value {
    task(json!([{"wait": 280_000}, {"tap": "Settings"}]), more)
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", STATELESS];
const STATELESS: &str = "2026-07-28";
