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
        ("press_key: Shift-Control-Z", json!({"type": "press_key", "key": "ctrl+shift+z"})),
        ("press_key: cmd + page-down", json!({"type": "press_key", "key": "meta+page_down"})),
        ("press_key: ctrl++", json!({"type": "press_key", "key": "ctrl++"})),
        ("press_key: ctrl--", json!({"type": "press_key", "key": "ctrl+-"})),
        ("press_key: '-'", json!({"type": "press_key", "key": "-"})),
        ("press_key: 5", json!({"type": "press_key", "key": "5"})),
        ("press_key: F20", json!({"type": "press_key", "key": "f20"})),
        ("press_key: win", json!({"type": "press_key", "key": "meta"})),
        ("tap: {id: name, button: right}", json!({"type": "tap", "target": name, "button": "right"})),
        ("scroll: {direction: up, id: name}", json!({"type": "scroll", "direction": "up", "target": name})),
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

#[test]
fn one_value_stands_for_a_list_and_labels_may_be_a_map() {
    let plan = plan("labels: {os: 17}\ntags: smoke\ndismiss: Later\nsuccess_criteria: {text_present: Hi}");
    assert_eq!(json!([plan.labels, plan.tags, plan.dismiss]), json!([["os=17"], ["smoke"], [{"text": "Later"}]]));
    assert_eq!((plan.goal.as_str(), lines(&plan)), ("plan", vec!["text_present \"Hi\"".to_owned()]));
}

#[test]
fn flags_alone_make_the_same_plan_as_a_file() {
    let options = Options {
        goal: Some("Pay ${5}".to_owned()),
        platform: Some(Platform::Android),
        device: Some("lab/pixel".to_owned()),
        app: Some("a.b".to_owned()),
        labels: vec!["fast".to_owned()],
        install: vec!["a.apk".to_owned()],
        steps: vec!["launch_app".to_owned(), r#"{"type":"tap","target":"Pay"}"#.to_owned(), "[wait: 1]".to_owned()],
        criteria: vec!["text_absent: Cart".to_owned()],
        assert_text: vec!["Paid: 5".to_owned()],
        max_steps: Some(9),
        max_duration_ms: Some(1000),
        approved_risks: vec![Risk::Privileged],
        ..Options::default()
    };
    let file = plan(
        "goal: Pay $${5}\nplatform: android\ndevice_id: lab/pixel\napp_id: a.b\nlabels: [fast]\n\
         budgets: {max_steps: 9, max_duration_ms: 1s}\napproved_risks: privileged\n\
         steps: [install_app: a.apk, launch_app, tap: Pay, wait: 1]\n\
         success_criteria: [text_absent: Cart, text_present: 'Paid: 5']",
    );
    assert_eq!(load_value(&json!({}), &options, &Folder(&[])).unwrap(), file);
}

#[test]
fn flags_replace_or_add_to_what_the_file_says() {
    let options = Options {
        app: Some("c.d".to_owned()),
        install: vec!["a.apk".to_owned()],
        steps: vec!["tap: Last".to_owned()],
        max_retries: Some(0),
        ..on(Platform::Ios)
    };
    let text = "platform: web\napp_id: http://a/\nbudgets: {max_steps: 5, max_retries: 3}\nsteps: [tap: First]";
    let plan = read_with(text, &options, &[]).unwrap();
    assert_eq!(lines(&plan), ["install_app a.apk", "tap \"First\"", "tap \"Last\""]);
    assert_eq!(json!([plan.platform, plan.app_id]), json!(["ios", "c.d"]));
    assert_eq!((plan.budgets.max_steps, plan.budgets.max_retries), (5, 0));
}

#[test]
fn values_that_make_no_sense_are_refused() {
    assert_steps_refused(&[
        ("tap", "needs `target`"),
        ("tap: ' '", "empty"),
        ("tap: {target: {}}", "selector is empty"),
        ("tap: {role: button, text: }", "a value for `text`"),
        ("tap: {text: A, times: 0}", "from 1 to 100"),
        ("tap: {target: A, selector: B}", "twice"),
        ("tap: {point: {x: 1001, y: 0}}", "from 0 to 1000"),
        ("tap: {point: {x: 1, y: 1}, text: A}", "unknown key `text`"),
        ("tap: {matches: '('}", "unclosed group"),
        (r"tap: {matches: '\w{999}'}", "size limit"),
        ("scroll_to: {point: [1, 1]}", "unknown key `point`"),
        ("input_text: ''", "no text"),
        ("input_text: {text: a, clear_exisiting: true}", "unknown key"),
        ("wait: 0", "from 1 ms"),
        ("wait: 1.5", "from 1 ms"),
        ("wait: 25h", "24 h"),
        ("swipe: {direction: up, distance: 2}", "to 1"),
        ("press_key: ctrl+", "a key such as"),
        ("press_key: a+b", "unknown key"),
        ("press_key: ctrl+f21", "unknown key"),
        ("pinch: 1", "moves nothing"),
        ("pinch: NaN", "a number"),
        ("set_location: {lat: 91, lon: 0}", "from -90 to 90"),
        ("launch_app: {locale: German}", "language tag"),
        ("launch_app: {clear_state: true, resume: true}", "cannot be resumed"),
        ("launch_app: {env: {A=B: c}}", "environment variable"),
        ("launch_app: -rf", "an app id"),
        ("open_url: example.com", "scheme"),
        ("install_app: gone.ipa", "no such file"),
        ("capture: {id: a, as: secret.A}", "a name"),
        ("screenshot: now", "takes no value"),
        ("expect: []", "at least one"),
        ("expect: {any_of: []}", "at least one"),
        (r#"expect: {text_present: "\u200b\ue000"}"#, "empty"),
        ("expect: {text_present: A, text_absent: B}", "in one criterion"),
    ]);
}

#[test]
fn a_plan_as_a_whole_must_make_sense() {
    for (text, cause) in [
        ("", "nothing to do"),
        ("goal: Nothing\nsteps: []", "nothing to do"),
        ("budgets: {max_steps: 1}\nsteps: [screenshot, screenshot]", "more than 1 steps"),
        ("platform: web\napp_id: localhost:8080\nsteps: launch_app", "http or https"),
        ("evidence: video\nredact: [Card]\nsteps: launch_app", "uses `redact`"),
        ("evidence: video\nsteps:\n- input_text: ${totp.A}", "uses secrets"),
    ] {
        assert!(refusal(text).cause.contains(cause), "{}", refusal(text));
    }
    assert_eq!(refusal("- launch_app").kind, FaultKind::Fragment);
}
