//! A request that is under the limit on bytes is answered or refused in 256 MiB, whatever its shape.

use serde_json::{Value, json};

use super::{assistant::Assistant, http::Served};
use crate::{harness::Lab, limits::capped};

/// Each is a tool, the JSON of its arguments, and what the answer says. They are written as text, since values would
/// take this process the gigabytes that they must not take the server.
fn requests() -> Vec<(&'static str, String, &'static str)> {
    let list = |item: &str, count: usize| format!("[{}{item}]", format!("{item},").repeat(count - 1));
    let steps = |steps: String| format!(r#"{{"steps":{steps}}}"#);
    let as_text = |json: String| format!("\"{}\"", json.replace('"', "\\\""));
    let keys = String::from_iter((0..60_000).map(|n| format!(r#""{n}":0,"#)));
    // Of all values, an object with one key takes the most memory for its size.
    let nests = list(&format!("{}0{}", r#"{"":"#.repeat(24), "}".repeat(24)), 1950);
    let (long, too_many) = ("x".repeat(14 << 20), "mcp.max_request_values");
    let lanes = list(r#"{"platform":"mock"}"#, 100);
    vec![
        ("run_task", steps(list(r#"{"tap":"OK"}"#, 1_000_000)), too_many),
        ("run_task", steps(as_text(list("{}", 1_000_000))), too_many),
        ("run_task", steps(list(&as_text(list("{}", 1000)), 1000)), too_many),
        ("run_task", format!(r#"{{{keys}"goal":0}}"#), too_many),
        ("run_task", steps(format!("{}{}", "[".repeat(100_000), "]".repeat(100_000))), "nested deeper"),
        ("run_task", steps(as_text("[".repeat(100_000))), "nested deeper"),
        ("run_task", format!(r#"{{"steps":{nests},"dismiss":{}}}"#, as_text(nests.clone())), too_many),
        ("run_task", format!(r#"{{"steps":{nests},"goal":"{long}"}}"#), "limits.plan_bytes"),
        ("extract_cases", format!(r#"{{"candidates":{nests},"case_text":"{long}"}}"#), "limits.plan_bytes"),
        ("run_task", format!(r#"{{"{long}":0}}"#), "has no argument"),
        ("prepare_run", format!(r#"{{"devices":{lanes},"navigation_path":{nests}}}"#), "each of its 100 lanes"),
    ]
}

/// Its id comes last, as the TypeScript SDK writes it.
fn message(tool: &str, arguments: &str, meta: &Value) -> String {
    let params = format!(r#"{{"name":"{tool}","arguments":{arguments},"_meta":{meta}}}"#);
    format!(r#"{{"method":"tools/call","params":{params},"jsonrpc":"2.0","id":77}}"#)
}

/// Each request has a server of its own, since the allocator keeps some of what an earlier one freed.
#[test]
fn over_stdio() {
    let lab = Lab::new();
    for (tool, arguments, says) in requests() {
        let mut assistant =
            Assistant::start(&mut capped(&lab, 256, &["mcp", "--tools", "all"]), "2025-11-25", json!({}));
        assistant.send_line(&message(tool, &arguments, &json!({})));
        let response = assistant.response(77).to_string();
        assert!(response.contains(says), "{arguments:.60}: {response:.300}");
        assistant.result("ping", json!({}));
    }
}

#[test]
fn over_http() {
    let lab = Lab::new();
    for (tool, arguments, says) in requests() {
        let served = Served::by(&lab, capped(&lab, 256, &["mcp", "--tools", "all", "--http", "0", "--json"]));
        let response = served.post_stateless(tool, |meta| message(tool, &arguments, meta));
        assert!(response.contains(says) && response.contains(r#""id":77"#), "{arguments:.60}: {response:.600}");
    }
}
