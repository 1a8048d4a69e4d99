//! What is shipped for those who write adapters: the example, and the schema.

use std::time::Duration;

use serde_json::json;
use tapproof_driver::{
    conformance,
    conformance::{Outcome, Subject},
};
use tapproof_os::child;

use crate::stand_in::{APP, open, settings};

#[tokio::test]
#[ignore = "needs python3"]
async fn the_example_adapter_conforms() {
    let mut settings = settings(&["python3", concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/examples/adapter.py")]);
    settings["adapters"]["phone-1"]["device_id"] = json!("example-1");
    let checks = conformance::run(&mut *open(&settings).await.unwrap(), &Subject::demo(APP.parse().unwrap())).await;
    // The toy has no keyboard to hide and does not turn.
    let may_be_skipped = |why: &str| why.contains("hide_keyboard") || why.contains("set_orientation");
    for check in checks {
        assert!(
            check.outcome == Outcome::Passed || matches!(&check.outcome, Outcome::Skipped(why) if may_be_skipped(why)),
            "{check}"
        );
    }
}

#[tokio::test]
#[ignore = "needs python3 with jsonschema"]
async fn the_golden_messages_fit_the_schema() {
    let mut python = child::command("python3");
    python.args(["-c", VALIDATE, concat!(env!("CARGO_MANIFEST_DIR"), "/golden/session.jsonl")]);
    let schema = tapproof_external::schema().to_string();
    let output = child::run_with_input(python, schema.as_bytes(), Duration::from_secs(120)).await.unwrap();
    assert!(output.status.success(), "{}", output.stderr);
}

const VALIDATE: &str = r#"
import json, sys, jsonschema
protocol = json.load(sys.stdin)
schemas, methods = protocol["schemas"], {method["name"]: method for method in protocol["methods"]}
messages = [json.loads(line) for line in open(sys.argv[1], encoding="utf-8")]
for request, reply in zip(messages[::2], messages[1::2]):
    method = methods[request["method"]]
    jsonschema.validate(request["params"], schemas[method["params"]])
    jsonschema.validate(reply.get("result") or reply["error"], schemas[method["result"] if "result" in reply else "error"])
assert not jsonschema.Draft202012Validator(schemas["observation"]).is_valid({"id": "bare"})
"#;
