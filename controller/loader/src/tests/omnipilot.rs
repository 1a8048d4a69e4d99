//! OmniPilot's plans load as they are.

use super::*;

#[test]
fn an_omnipilot_plan_is_the_same_as_ours() {
    let element = |selector: Value| json!({"kind": "element", "selector": selector});
    let theirs = json!({
        "goal": "Dark", "platform": "mock", "device_id": null, "app_id": null, "approved_risks": [],
        "budgets": {"max_steps": 20, "max_duration_ms": 120000, "max_retries": 1},
        "steps": [
            {"type": "tap", "target": element(json!({"kind": "identifier", "value": "a"})), "times": null, "duration_ms": null},
            {"type": "tap", "target": element(json!({"kind": "role_and_text", "role": "Button", "text": "B"}))},
            {"type": "tap", "target": element(json!({"kind": "index", "value": 3}))},
            {"type": "long_press", "target": {"kind": "point", "point": {"x": 1, "y": 2, "description": "corner"}}},
            {"type": "input_text", "text": "c", "target": null, "clear_existing": false},
            {"type": "press_key", "key": {"custom": "Tab"}},
            {"type": "press_key", "key": {"custom": "q"}},
        ],
        "success_criteria": [
            {"type": "element_present", "selector": {"kind": "text", "value": "D"}},
            {"type": "element_absent", "selector": {"kind": "text_contains", "value": "E"}},
            {"type": "element_enabled", "selector": {"kind": "label", "value": "F"}, "enabled": true},
            {"type": "screen_changed", "from": "snapshot-1"},
        ],
    });
    let ours = plan(
        "goal: Dark\nplatform: mock\nbudgets: {max_steps: 20, max_duration_ms: 2m}\n\
         steps: [tap: {id: a}, tap: {role: button, text: B}, tap: {nth: 3}, long_press: {point: [1, 2]}, \
           input_text: c, press_key: tab, input_text: q]\n\
         success_criteria: [element_present: D, element_absent: {contains: E}, element_enabled: {label: F}, screen_changed]",
    );
    assert_eq!(load_value(&theirs, &Options::default(), &NoFiles).unwrap(), ours);
    assert_eq!(plan(&theirs.to_string()), ours);
}

#[test]
fn its_selectors_follow_our_rules() {
    assert_steps_refused(&[
        ("tap: {kind: text, value: ''}", "empty"),
        ("tap: {kind: text}", "needs `value`"),
        ("tap: {kind: text, value: A, role: button}", "unknown key `role`"),
        ("tap: {kind: xpath, value: A}", "unknown kind"),
    ]);
}
