//! Reading cases, and telling a workspace about them, by tool.

use serde_json::json;

use super::assistant::Assistant;
use crate::harness::{Lab, text};

#[test]
fn an_assistant_reads_cases_from_allowed_folders_and_completes_them() {
    let lab = Lab::new();
    lab.write("open/cases.md", "/api/cart\n- `total` is null\n- the backend forgets data.tax\n");
    lab.write("private.md", "- `secret` is null\n");
    let mut command = lab.command(&["mcp", "--tools", "all", "--allow-dir", "open"]);
    let mut assistant = Assistant::start(&mut command, "2025-11-25", json!({}));
    assert_eq!(assistant.call("extract_cases", json!({"case_file": "../private.md"})).0["isError"], true);
    assert_eq!(assistant.ok("extract_cases", json!({"case_file": "cases.md"}))["skipped"][0]["line"], 3);

    let candidate =
        json!({"line": 3, "quote": "forgets data.tax", "changes": [{"path": "data.tax", "action": "missing"}]});
    let saved =
        assistant.ok("extract_cases", json!({"case_file": "cases.md", "candidates": [candidate], "save": true}));
    assert_eq!((&saved["total"], &saved["skipped"]), (&json!(2), &json!([])));
    let id = text(&saved["cases"][0]["id"]);
    let mut overrides = json!({
        "rule_ids": [id], "method_override": "shop.test", "host_overrides": {id: "shop.test"},
        "api_overrides": {"/api/cart": "/v2/cart"}, "patches": [{"field": "total", "value": 1}],
    });
    assert_eq!(assistant.call("apply_case_asset_overrides", overrides.clone()).0["isError"], true);
    overrides["method_override"] = json!("post");
    assistant.ok("apply_case_asset_overrides", overrides);
    assistant.ok("record_field_alias", json!({"app_id": "com.shop", "alias": "sum", "field": "total"}));
    let path = json!({"app_id": "com.shop", "platform": "ios", "target_page": "Cart", "path": [{"tap": "Cart"}]});
    assistant.ok("record_navigation_path", path);

    let kept = assistant.ok("extract_cases", json!({}));
    assert_eq!(kept["cases"][0]["request"], json!({"method": "POST", "host": "shop.test", "path": "/v2/cart"}));
    assert_eq!(
        json!([kept["cases"][0]["assets"], kept["aliases"][0]["alias"], kept["paths"][0]["page"]]),
        json!([true, "sum", "Cart"])
    );
}
