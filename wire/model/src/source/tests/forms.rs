//! Every way of writing a thing gives the same canonical plan.

use super::*;

#[test]
fn short_and_long_forms_are_one_step() {
    let long = json!({"type": "tap", "target": {"text": "OK"}, "optional": true});
    for form in [
        "{type: tap, target: {text: OK}, optional: true}",
        "{type: tap, text: OK, optional: true}",
        "tap: {target: OK, optional: true}",
        "tap: {selector: OK, optional: yes}",
        "tap: {text: OK, optional: true}",
        "tap: OK\n    optional: true",
        "Tap: {Text: OK, Optional: On}",
    ] {
        assert_eq!(step(form), long, "{form}");
    }
}

#[test]
fn each_step_has_its_short_forms() {
    let name = json!({"id": "name"});
    for (form, canonical) in [
        ("launch_app", json!({"type": "launch_app"})),
        ("launchApp: a.b", json!({"type": "launch_app", "app_id": "a.b"})),
        (
            "launch_app: {args: -v, env: {N: 01}, locale: pt_BR}",
            json!({"type": "launch_app", "args": ["-v"], "env": {"N": "01"}, "locale": "pt-BR"}),
        ),
        ("hide-keyboard:", json!({"type": "hide_keyboard"})),
        ("tap: {point: {x: 0, y: 1000}}", json!({"type": "tap", "target": {"point": {"x": 0, "y": 1000}}})),
        ("tap: {point: [1, 2]}", json!({"type": "tap", "target": {"point": {"x": 1, "y": 2}}})),
        ("tap: {x: 1, y: 2}", json!({"type": "tap", "target": {"point": {"x": 1, "y": 2}}})),
        ("input_text: {text: Al, id: name}", json!({"type": "input_text", "text": "Al", "target": name})),
        ("input_text: {text: '', clear: true}", json!({"type": "input_text", "text": "", "clear_existing": true})),
        ("press_key: Return", json!({"type": "press_key", "key": "enter"})),
        ("wait: 1.5s", json!({"type": "wait", "duration_ms": 1500})),
        (
            "scroll_to: {id: name, within: List}",
            json!({"type": "scroll_to", "target": name, "within": {"text": "List"}}),
        ),
        (
            "expect: {text_present: Hi, timeout_ms: 9}",
            json!({"type": "expect", "criteria": [{"type": "text_present", "text": "Hi"}], "timeout_ms": 9}),
        ),
        ("system_dialog: ALLOW", json!({"type": "system_dialog", "answer": "allow"})),
        ("set_orientation: landscape", json!({"type": "set_orientation", "orientation": "landscape"})),
        ("set_permission: camera", json!({"type": "set_permission", "permission": "camera"})),
        ("set_location: [52.5, -13]", json!({"type": "set_location", "latitude": 52.5, "longitude": -13.0})),
        ("pinch: 2", json!({"type": "pinch", "scale": 2.0})),
        ("select: {id: name, value: 3}", json!({"type": "select", "target": name, "value": "3"})),
        ("drag: {from: {id: name}, to: Bin}", json!({"type": "drag", "target": name, "to": {"text": "Bin"}})),
        ("capture: {id: name, as: who}", json!({"type": "capture", "target": name, "as": "who"})),
    ] {
        assert_eq!(step(form), canonical, "{form}");
    }
}

#[test]
fn a_criterions_own_key_wins_over_the_selectors() {
    let disabled = json!({"type": "element_enabled", "selector": {"id": "pay"}, "enabled": false});
    assert_eq!(criterion("element_enabled: {id: pay, enabled: false}"), disabled);
}
