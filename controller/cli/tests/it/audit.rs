//! `audit`, and `audit --run` against a page with planted faults and against TodoMVC.

use serde_json::{Value, json};

use crate::harness::{Lab, Site, browser_turn, items, passing, plan, text};

/// `FILE:LINE KIND` of each finding.
fn findings(lab: &Lab, flags: &[&str]) -> Vec<String> {
    let run = lab.run(&[&["audit", "suite", "--json"], flags].concat());
    let line = |own: &Value| format!("{}:{} {}", &text(&own["file"])[6..], own["line"], text(&own["kind"]));
    let found = Vec::from_iter(items(&run.json()["findings"]).iter().map(line));
    run.exits(if found.is_empty() { 0 } else { 3 });
    found
}

fn flow(commands: &[&str]) -> String {
    format!("appId: com.shop\n---\n- launchApp\n{}", String::from_iter(commands.iter().map(|own| format!("- {own}\n"))))
}

#[test]
fn what_proves_nothing_is_named_with_its_line_and_no_daemon_is_started() {
    let lab = Lab::new();
    let seen = "assertVisible: Cart";
    for (name, text) in [
        ("a", flow(&["tapOn: Buy"])),
        ("b", flow(&["tapOn: Tea", seen, "tapOn: Pay now", "tapOn: OK"])),
        ("c", flow(&[seen, "tapOn: Pay", "extendedWaitUntil: {visible: Paid, timeout: 9000, optional: true}"])),
        ("d", flow(&["assertWithAI: {assertion: It looks right}", seen])),
        ("e", flow(&["assertTrue: output.total == 3", "assertTrue: ${1} == ${2}"])),
        ("f", flow(&["inputText: {text: Tea, id: search}", seen]).replace("---", "onFlowEnd: [stopApp]\n---")),
        ("g", flow(&["runFlow: {when: {platform: iOS}, commands: [back]}", seen])),
        (
            "h",
            flow(&["assertNotVisible: {text: Done, checked: true}"])
                .replace("appId: com.shop", "url: https://shop.test"),
        ),
        ("i", flow(&["assertNotVisible: ${PRODCUT}"])),
        ("j", flow(&[seen, "tapOn: Add", seen])),
        ("k", "app_id: a.b\nsteps:\n- expect: {text_present: Cart}\n- tap: Pay\n".to_owned()),
        ("l", "app_id: a.b\nsteps: [tap: Pay]\nsuccess_criteria: [screen_changed]\n".to_owned()),
    ] {
        lab.write(&format!("suite/{name}.yaml"), &text);
    }
    let wanted = [
        "a.yaml:1 nothing_checked",
        "b.yaml:6 unchecked_action",
        "c.yaml:6 optional_check",
        "d.yaml:4 optional_check",
        "e.yaml:4 constant_condition",
        "e.yaml:5 constant_condition",
        "f.yaml:2 ignored_key",
        "f.yaml:5 ignored_key",
        "g.yaml:4 no_effect",
        "h.yaml:4 always_absent",
        "i.yaml:4 always_absent",
        "j.yaml:5 repeated_check",
        "k.yaml:4 unchecked_action",
        "l.yaml:1 nothing_checked",
    ];
    assert_eq!(findings(&lab, &[]), wanted);
    lab.write("suite/m.yaml", "steps: [tpa]");
    lab.run(&["audit", "suite"]).exits(2).says("14 findings").says("  fix: ").says("m.yaml:1");
    assert!(lab.daemon().is_none());
}

#[test]
fn closing_taps_waits_and_parts_of_other_flows_are_passed_over() {
    let lab = Lab::new();
    let seen = "assertVisible: Cart";
    for (name, text) in [
        ("closes", flow(&[seen, "tapOn: OK", "tapOn: {id: closeButton}", "back", "swipe: {direction: UP}"])),
        ("tidies", flow(&[seen, "longPressOn: Tea", "tapOn: Delete", "tapOn: 'Yes'"])),
        (
            "waits",
            flow(&[
                "assertVisible: {text: Buy, optional: true}",
                "tapOn: Buy",
                "extendedWaitUntil: {notVisible: Loading, timeout: 9000, optional: true}",
                seen,
            ]),
        ),
        (
            "calls",
            flow(&["runFlow: login.yaml", "back", "addMedia: [missing.png]", "assertTrue: ${output.total == 3}"]),
        ),
        ("goes", flow(&["tapOn: Tea", seen, "tapOn: Retourner au profil"])),
        ("given", flow(&["inputText: ${USER}", "assertNotVisible: ${USER}"])),
        ("login", flow(&["tapOn: Log in"])),
        ("plan", passing()),
    ] {
        lab.write(&format!("suite/{name}.yaml"), &text);
    }
    assert_eq!(findings(&lab, &[]), [""; 0]);
    assert_eq!(findings(&lab, &["-p", "ios"]), ["calls.yaml:5 no_effect", "closes.yaml:7 no_effect"]);
}

#[test]
fn one_approval_covers_a_plans_audit_and_without_it_no_side_effect_is_made() {
    let lab = Lab::new();
    let steps = ["tap: {id: home.settings}", "tap: {id: settings.dark_mode, risk: external_side_effect}"];
    lab.write(
        "plan.yaml",
        &format!(
            "timeout_ms: 500\n{}",
            plan(&steps, "Dark mode is On").replace("- launch_app", "- launch_app: {clear_state: true}")
        ),
    );
    lab.run(&["audit", "--run", "plan.yaml"]).exits(4).says("untold plan.yaml");
    assert!(lab.acts("mock-device-1").is_empty());
    let waiting = lab.start(&["audit", "--run", "plan.yaml", "--wait-for-approval"]);
    lab.json(&["approve", &lab.await_task("awaiting_approval")]);
    waiting.finish().exits(0).says("sound plan.yaml: 2 of 2 changes turned it red");
    lab.run(&["flaky"]).says("No plan");
}

/// For each plan its goal, and each change under which it stayed green with the check that would catch it.
fn weaknesses(lab: &Lab, report: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for plan in items(&report["plans"]) {
        assert!(plan["error"].is_null(), "{plan:#}");
        lines.extend(items(&plan["weaknesses"]).is_empty().then(|| format!("{} is sound", text(&plan["name"]))));
        for own in items(&plan["weaknesses"]) {
            assert!(["usual", "changed"].iter().all(|key| lab.path(text(&own[key]["file"])).exists()), "{own:#}");
            let change = own["place"]
                .as_str()
                .map_or_else(|| format!("{} {}", text(&plan["name"]), text(&own["method"])), str::to_owned);
            lines.push(format!("{change}: {} {}", text(&own["suggestion"]["add"]), text(&own["suggestion"]["place"])));
        }
    }
    lines
}

const PROFILE: &str = r#"<meta name=viewport content="width=device-width"><h1>Profile</h1>
<label>Name <input id=who></label> <label><input id=news type=checkbox> Newsletter</label>
<button id=save>Save</button> <button id=quick>Quick save</button> <p id=out></p><p id=hello></p>
<script>
const send = () => fetch('/hit?name=' + (who.value || 'nobody'), {method: 'POST'});
const saved = () => { out.textContent = 'Saved'; hello.textContent = who.value && 'Hello ' + who.value; };
save.onclick = () => send().then((answer) => answer.ok ? saved() : out.append('Sorry'));
quick.onclick = () => { send(); saved(); };
</script>"#;

#[test]
#[ignore = "needs Chromium"]
fn each_weak_plan_is_named_and_its_suggestion_catches_the_planted_fault() {
    let (_turn, site, lab) = (browser_turn(), Site::serve(None), Lab::new().with("web.devices", json!(2)));
    site.put("/", PROFILE.to_owned());
    let plan = |steps: &[&str], shows: &str| {
        let steps = String::from_iter(steps.iter().map(|step| format!("- {step}\n")));
        format!(
            "app_id: {}/\ntimeout_ms: 3000\nsteps:\n- launch_app: {{timeout_ms: 30000}}\n{steps}success_criteria:\n- text_present: {shows}\n",
            site.origin()
        )
    };
    let name = "input_text: {target: Name, text: Ann}";
    lab.write("p/a.yaml", &plan(&["tap: Name", "input_text: Ann", "tap: Save"], "Hello Ann"));
    lab.write("p/b.yaml", &plan(&[name, "tap: Save"], "Saved"));
    lab.write("p/c.yaml", &plan(&["tap: Newsletter", "tap: Save"], "Saved"));
    lab.write("p/d.yaml", &plan(&["tap: Quick save"], "Saved"));
    let report = lab.run(&["audit", "--run", "p", "--json"]).exits(3).json();
    let wanted = [
        "p/a.yaml is sound".to_owned(),
        "p/b.yaml:5: - text_present: Hello Ann to success_criteria".to_owned(),
        "p/c.yaml:5: - element_present: {id: news, checked: true} to success_criteria".to_owned(),
        format!(
            "p/d.yaml POST: - request_seen: {{url: {}/hit, method: POST, status: 200}} to success_criteria",
            site.origin()
        ),
    ];
    assert_eq!(weaknesses(&lab, &report), wanted);

    let refused = lab.tasks().into_iter().filter(|task| text(&task["goal"]).contains("refused")).count();
    let saves = lab.tasks().into_iter().filter(|task| !text(&task["goal"]).contains("ave\")")).count();
    assert_eq!((refused > 3, site.hits().len()), (true, saves - refused), "a refused write never reaches the server");

    let faults = [
        ("b", "'Hello ' + who.value", "''"),
        ("c", "type=checkbox", "type=checkbox onchange='this.checked = false'"),
        ("d", "{ send(); ", "{ "),
    ];
    for ((name, sound, faulty), verdict) in faults.into_iter().zip(&items(&report["plans"])[1..]) {
        let file = format!("p/{name}.yaml");
        lab.write("stricter.yaml", &(lab.read(&file) + text(&verdict["weaknesses"][0]["suggestion"]["add"])));
        site.put("/", PROFILE.to_owned());
        lab.run(&["run", "stricter.yaml"]).exits(0);
        site.put("/", PROFILE.replace(sound, faulty));
        lab.run(&["run", &file]).exits(0);
        lab.run(&["run", "stricter.yaml"]).exits(1);
    }
}

#[test]
#[ignore = "needs Chromium and TodoMVC"]
fn on_todomvc_a_weak_plan_and_a_weak_flow_are_named_and_a_sound_plan_is_not() {
    let (_turn, site, lab) = (browser_turn(), Site::fetched("todomvc"), Lab::new().with("web.devices", json!(2)));
    let app = format!("{}/react/index.html", site.origin());
    let steps = "- launch_app: {clear_state: true, timeout_ms: 30000}\n- input_text: {target: {role: text_field}, text: Buy milk}\n- press_key: enter\n- tap: {role: checkbox, near: Buy milk}\n- tap: Completed";
    let plan = |criteria: &str| {
        format!(
            "app_id: {app}\ntimeout_ms: 3000\nsteps:\n{steps}\nsuccess_criteria: [url_matches: '#/completed', {criteria}]"
        )
    };
    lab.write("p/sound.yaml", &plan("text_present: 0 items left, text_present: Buy milk"));
    lab.write("p/weak.yaml", &plan("text_present: left"));
    let commands = "- launchApp: {clearState: true}\n- tapOn: What needs to be done?\n- inputText: Buy milk\n- pressKey: Enter\n- assertVisible: todos";
    lab.write("p/flow.yaml", &format!("url: {app}\n---\n{commands}"));
    let report = lab.run(&["audit", "--run", "p", "--json"]).exits(3).json();
    let wanted = [
        r#"p/flow.yaml:5: - assertVisible: "Buy milk" at the end"#,
        r#"p/flow.yaml:6: - expect: {element_value_equals: {selector: {id: new-todo}, value: ""}} at the end"#,
        "p/sound.yaml is sound",
        "p/weak.yaml:7: - text_present: Buy milk to success_criteria",
    ];
    assert_eq!(weaknesses(&lab, &report), wanted);
    let added =
        items(&report["plans"][0]["weaknesses"]).iter().map(|own| format!("\n{}", text(&own["suggestion"]["add"])));
    lab.write("p/flow.yaml", &(lab.read("p/flow.yaml") + &String::from_iter(added)));
    lab.run(&["audit", "--run", "p/flow.yaml"]).exits(0).says("2 of 2 changes turned it red");
}

#[test]
fn a_plan_is_not_sound_if_it_passes_only_once_or_no_change_could_be_tried() {
    let lab = Lab::new().with("mock.devices", json!(1));
    // Only its first run finds the app on its home screen.
    let steps = ["tap: {id: home.settings}", "tap: {id: settings.dark_mode}"];
    lab.write(
        "once.yaml",
        &format!(
            "timeout_ms: 300\ntags: [audit]\n{}",
            plan(&steps, "Dark mode is On").replace("- launch_app", "- launch_app: {resume: true}")
        ),
    );
    lab.run(&["audit", "--run", "once.yaml"]).exits(1).says("untold once.yaml").says("does not pass a second time");
    lab.run(&["run", "once.yaml"]).exits(1);
    lab.run(&["flaky", "once.yaml"]).says("once.yaml");
    lab.write("flow.yaml", "appId: dev.tapproof.demo\n---\n- launchApp");
    lab.run(&["audit", "--run", "-p", "mock", "flow.yaml"]).exits(3).says("nothing shows that it can fail");
}
