//! `observe`, refs and pictures.

use std::collections::BTreeSet;

use data_encoding::BASE64;
use serde_json::{Value, json};

use super::{
    assistant::{Assistant, evidence_of, ref_of, screen_of},
    task,
};
use crate::harness::{Lab, items, text};

fn launched(lab: &Lab) -> Assistant {
    let mut assistant = Assistant::of(lab);
    assistant.ok("run_task", task(json!([]), json!({})));
    assistant
}

#[test]
fn a_ref_taps_its_element_and_is_refused_once_the_screen_has_moved_on() {
    let lab = Lab::new();
    let mut assistant = launched(&lab);
    let tap = |reference: String| json!({"platform": "mock", "target": {"ref": reference}, "timeout_ms": 1000});
    let settings = ref_of(&assistant.observe(json!({})), "#home.settings");
    let verdict = assistant.ok("click_and_assert", tap(settings));
    let dark_mode = ref_of(&screen_of(&verdict), "switch");
    assert_eq!(dark_mode, ref_of(&assistant.observe(json!({})), "switch"), "a verdict's refs are observe's");

    assistant.ok("run_task", json!({"platform": "mock", "steps": [{"press_key": "back"}]}));
    assert_eq!(assistant.call("click_and_assert", tap(dark_mode)).fails()["error"]["code"], "stale_observation");
    assert_eq!(lab.acts("mock-device-1"), ["launch_app", "tap home.settings", "press_key"]);
}

#[test]
fn a_tree_of_5000_nodes_is_capped_says_so_and_can_be_paged_or_narrowed() {
    let lab = Lab::new().with("mock.faults", json!(["huge_tree 5000"]));
    let mut assistant = Assistant::of(&lab);
    let verdict = assistant.ok("run_task", task(json!([]), json!({})));
    assert!(verdict.to_string().len() < 2048 && screen_of(&verdict).ends_with("observe shows the rest"), "{verdict}");

    let first = assistant.observe(json!({}));
    let shown = first.lines().count() - 2;
    assert!(first.len() < 8300 && first.contains(&format!("pass offset={shown}, or narrow")), "{first}");
    let second = assistant.observe(json!({"offset": shown - 1, "limit": 3}));
    let common = &first.lines().skip(1).collect::<BTreeSet<_>>() & &second.lines().skip(1).collect();
    assert_eq!((second.lines().count(), common.len()), (5, 1), "{second}");

    for narrowing in [json!({"find": "HOME.about"}), json!({"within": ref_of(&first, "#home.about")})] {
        let narrowed = assistant.observe(narrowing);
        assert!(narrowed.lines().count() == 2 && narrowed.contains("; 1 of "), "{narrowed}");
    }
    let page = assistant.ok("observe", json!({"format": "json"}));
    assert_eq!((&page["total"], &page["next_offset"]), (&json!(5000), &json!(items(&page["elements"]).len())));
}

#[test]
fn a_list_can_be_looked_at_alone() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    assistant.ok("run_task", task(json!([{"tap": {"id": "home.more"}}, {"tap": {"id": "more.list"}}]), json!({})));
    let rows = assistant.observe(json!({"within": "#list.rows"}));
    assert!(rows.contains("Row 2") && !rows.contains("list.back"), "{rows}");
    assert!(assistant.call("observe", json!({"within": "#gone"})).refusal().contains("not on the screen"));
}

#[test]
fn changes_are_counted_from_each_assistants_own_last_look() {
    let lab = Lab::new();
    let (mut actor, mut watcher) = (Assistant::of(&lab), Assistant::of(&lab));
    let changes = json!({"device_id": "mock-device-1", "changes": true});
    actor.ok("run_task", task(json!([{"tap": "Settings"}]), json!({})));
    assert!(watcher.observe(changes.clone()).contains("settings.back"), "a first look is whole");
    actor.ok("click_and_assert", json!({"platform": "mock", "target": {"id": "settings.dark_mode"}}));
    assert!(actor.observe(changes.clone()).ends_with("read available; no change"));
    let seen = watcher.observe(changes);
    assert!(seen.contains("changes only") && seen.contains("is On") && !seen.contains("settings.back"), "{seen}");
}

#[test]
fn a_read_that_fails_is_not_an_empty_screen() {
    let lab =
        Lab::new().with("mock.devices", json!(2)).with("mock.faults", json!(["mock-device-2: unavailable_reads"]));
    let mut assistant = Assistant::of(&lab);
    assert!(assistant.observe(json!({"device_id": "mock-device-1"})).contains("read empty"));
    let failed = assistant.call("observe", json!({"device_id": "mock-device-2"}));
    assert!(failed.0["isError"] == true && failed.text().contains("read unavailable"), "{}", failed.0);
}

#[test]
fn a_large_screenshot_comes_small_and_a_point_read_from_it_lands() {
    let lab = Lab::new().with("mock.faults", json!(["big_screenshots"])).with("node.screenshot_side", json!(4000));
    let mut assistant = Assistant::of(&lab);
    assistant.ok("run_task", task(json!([]), json!({"evidence": "final"})));
    assert_eq!(items(&assistant.call("observe", json!({})).0["content"]).len(), 1, "pictures are only on request");
    let reply = assistant.call("observe", json!({"include_screenshot": true, "format": "json", "find": "home.about"}));
    assert_eq!(size_of(&reply.0["content"][1]), (460, 1000));

    // Where About is in that picture, as thousandths of it.
    let screen: Value = serde_json::from_str(reply.text()).unwrap();
    let across = |start: &str, length: &str| {
        let [start, own] = [start, length].map(|key| screen["elements"][0]["bounds"][key].as_i64().unwrap());
        (start + own / 2) * 1000 / screen["screen"][length].as_i64().unwrap()
    };
    let point = json!({"x": across("x", "width"), "y": across("y", "height")});
    let verdict = assistant.ok("click_and_assert", json!({"platform": "mock", "target": {"point": point}}));
    assert_eq!(lab.acts("mock-device-1"), ["launch_app", "tap home.about"]);

    let id = evidence_of(&verdict, "screenshot");
    let kept = assistant.call("get_evidence", json!({"task_id": verdict["task_id"], "evidence_id": id}));
    assert_eq!(size_of(&kept.0["content"][1]), (460, 1000));
}

#[test]
fn evidence_is_listed_shown_as_lines_and_refused_past_its_limit() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    let verdict = assistant.call("run_task", task(json!([{"tap": "About"}]), json!({"include_screenshot": true})));
    assert_eq!(size_of(&verdict.0["content"][1]), (390, 844));
    let task_id = &lab.tasks()[0]["task_id"];
    let listed = assistant.ok("get_evidence", json!({"task_id": task_id}));
    let last = items(&listed["evidence"]).iter().rfind(|piece| piece["kind"] == "hierarchy").unwrap();
    let wanted = json!({"task_id": task_id, "evidence_id": last["id"]});
    assert!(screen_of(&assistant.ok("get_evidence", wanted.clone())).contains("#about.body"));
    lab.set("mcp.max_evidence_bytes", json!(10));
    assert!(Assistant::of(&lab).call("get_evidence", wanted).refusal().contains("mcp.max_evidence_bytes"));
}

/// The width and height in a JPEG's frame header.
fn size_of(block: &Value) -> (u16, u16) {
    assert_eq!((&block["type"], &block["mimeType"]), (&json!("image"), &json!("image/jpeg")), "{block}");
    let jpeg = BASE64.decode(text(&block["data"]).as_bytes()).unwrap();
    let header = jpeg.windows(9).find(|header| header[..2] == [0xff, 0xc0]).unwrap();
    (u16::from_be_bytes([header[7], header[8]]), u16::from_be_bytes([header[5], header[6]]))
}
