//! `tapproof maestro`, `run` and `check` on the mock phone: what they print and write, and what is verified.

use serde_json::json;

use super::on_the_demo;
use crate::harness::{Lab, Running, Site, items, text};

const PROVED: &str = "- tapOn: Settings\n- tapOn: {id: settings.dark_mode}\n- assertVisible: Dark mode is On\n";
const TO_PAY: &str = "- tapOn: {id: home.more}\n- tapOn: {id: more.pay}\n";
const MOCK: [&str; 2] = ["--platform", "mock"];

fn suite() -> Lab {
    let lab = Lab::new();
    lab.write("flows/proved.yaml", &format!("name: Dark <mode>\ntags: [smoke, look]\n{}", on_the_demo(PROVED)));
    lab.write("flows/unchecked.yaml", &on_the_demo("- tapOn: Settings\n"));
    lab.write(
        "flows/wrong.yaml",
        &format!("tags: [broken]\n{}", on_the_demo("- extendedWaitUntil: {visible: Nowhere, timeout: 1}\n")),
    );
    lab
}

#[test]
fn a_suite_has_maestros_summary_report_and_exit_code_and_says_what_is_verified() {
    let lab = suite();
    let ran = lab.maestro_test(&["flows", "-p", "MOCK", "--format=junit", "--no-ansi", "--no-color"]).exits(1);
    ran.says("[Passed] Dark <mode> (")
        .says("(Assertion is false: \"Nowhere\" is visible)")
        .says("1/3 Flow Failed")
        .says("1/3 Flow Verified");
    let report = lab.read("report.xml");
    for part in [
        r#"tests="3" failures="1""#,
        r#"name="Dark &lt;mode&gt;""#,
        r#"name="tags" value="smoke, look""#,
        r#"status="ERROR""#,
    ] {
        assert!(report.contains(part), "{report}");
    }
    let artifacts = lab.files("out").into_keys().collect::<Vec<_>>().join("\n");
    for part in [
        "wrong/screenshots/step-002",
        "wrong/screen-hierarchy/step-002",
        "unchecked/commands.json",
        "unchecked/logs/maestro.log",
    ] {
        assert!(artifacts.contains(part), "{artifacts}");
    }
    lab.maestro_test(&["flows", "-p", "mock", "--exclude-tags", "broken"])
        .exits(0)
        .says("2/2 Flows Passed in")
        .says("nothing was proved");
    lab.maestro_test(&["flows", "-p", "mock", "--exclude-tags", "broken", "--strict"]).exits(3);
    lab.maestro_test(&["flows", "-p", "mock", "--include-tags", "none"]).exits(1).says("did not match any Flows");
    lab.maestro_test(&["flows", "--device", "absent"])
        .exits(1)
        .says("Device absent was requested, but it is not connected.");
    lab.maestro_test(&["flows", "--no-such-option"]).exits(2);
}

#[test]
fn a_binary_called_maestro_takes_its_command_line_and_lists_each_command() {
    let lab = suite();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_tapproof"), lab.path("maestro")).unwrap();
    let maestro = |arguments: &[&str]| {
        Running::start(lab.command_of(&lab.path("maestro"), arguments).env("HOME", lab.path("me"))).finish()
    };
    maestro(&["--version"]).exits(0).says("2.10.0");
    let calls = "- runFlow: flows/proved.yaml\n- runFlow: {when: {platform: iOS}, file: flows/wrong.yaml}\n\
                 - assertTrue: {condition: false, optional: true}\n- assertVisible: Dark mode is On\n- back\n";
    lab.write("all.yaml", &on_the_demo(calls));
    maestro(&["--platform", "mock", "test", "all.yaml"]).exits(0).says(
        " > Flow all\nLaunch app \"dev.tapproof.demo\"... COMPLETED\nRun flows/proved.yaml...\n  Launch app \"dev.tapproof.demo\"... COMPLETED\n",
    ).says("is visible... COMPLETED\nRun flows/proved.yaml... COMPLETED\nRun flows/wrong.yaml when Platform is IOS... SKIPPED\n")
    .says("false is true... WARNED").says("no check follows these inputs: Press back").says("0/1 Flows Verified");
    assert!(lab.path("me/.maestro/tests").is_dir());
    maestro(&["check-syntax", "all.yaml"]).exits(0).says("OK");
    lab.write("bad.yaml", &on_the_demo("- tapOnn: Save\n"));
    maestro(&["check-syntax", "bad.yaml"]).exits(1).says("bad.yaml:4:3").says("did you mean `tapOn`?");
    maestro(&["hierarchy", "-p", "mock"]).exits(0).says("\"resource-id\": \"home.settings\"");
}

#[test]
fn shards_take_a_device_each() {
    let lab = suite().with("mock.devices", json!(2));
    lab.write(
        "flows/wrong.yaml",
        &on_the_demo("- assertTrue: ${MAESTRO_SHARD_ID == 1 && MAESTRO_DEVICE_UDID.length > 0}\n"),
    );
    let split = lab.maestro_test(&["flows", "-p", "mock", "--shard-split", "2", "--json"]).exits(0).json();
    let devices: Vec<&str> = items(&split["flows"]).iter().map(|flow| text(&flow["result"]["device_id"])).collect();
    assert!(devices.len() == 3 && devices[0] == devices[1] && devices[0] != devices[2], "{devices:?}");
    lab.maestro_test(&["flows", "-p", "mock", "--shard-all", "2"])
        .exits(1)
        .says("[shard 2] [Failed] wrong")
        .says("1/6 Flow Failed");
    lab.maestro_test(&["flows", "-p", "mock", "--shard-all", "3"]).exits(1).says("Not enough devices connected (2)");
}

#[test]
fn a_failure_drops_the_rest_of_an_order_that_says_so() {
    let lab = suite();
    lab.write("flows/config.yaml", "executionOrder: {continueOnFailure: false, flowsOrder: [wrong, unchecked]}\n");
    lab.maestro_test(&["flows", "-p", "mock"])
        .exits(1)
        .says("aborting running sequential Flows")
        .says("1/2 Flow Failed");
}

#[test]
fn run_and_check_take_flows_as_plans_with_our_steps_in_them() {
    let lab = suite();
    lab.write("flows/config.yaml", "flows: ['*']\n");
    lab.run(&["check", "flows"]).exits(0).says("ok flows/proved.yaml: Dark <mode>");
    for (flow, code) in [("proved", 0), ("wrong", 1), ("unchecked", 3)] {
        lab.run(&["run", &format!("flows/{flow}.yaml"), "--platform", "mock"]).exits(code);
    }
    let mixed = "- tap: ${WHERE}\n- tapOn: {id: settings.dark_mode}\n- expect: {element_value_equals: {selector: {id: settings.dark_mode}, value: 'On'}}\n";
    lab.write("mixed.yaml", &format!("env: {{WHERE: Settings}}\n{}", on_the_demo(mixed)));
    lab.run(&["run", "mixed.yaml", "--platform", "mock"]).exits(0);

    let lab = lab.with("mock.devices", json!(2));
    lab.run(&["stop"]);
    let second = "- launch_app: {app_id: dev.tapproof.demo, device: other}\n- expect: {criteria: [text_present: Settings], device: other}\n";
    lab.write(
        "two.yaml",
        &format!("tapproof: {{devices: {{other: {{platform: mock}}}}}}\n{}", on_the_demo(&format!("{second}{PROVED}"))),
    );
    lab.maestro_test(&["two.yaml", "-p", "mock", "--strict"]).exits(0);
}

#[test]
fn a_pass_that_retry_or_optional_hides_a_failure_in_is_not_verified() {
    let lab = Lab::new();
    let retried = format!(
        "{TO_PAY}- retry:\n    commands:\n      - tapOn: {{id: pay.button}}\n      - extendedWaitUntil: {{visible: 'Payments: 2', timeout: 1}}\n"
    );
    let optional = format!("{PROVED}- extendedWaitUntil: {{visible: Saved, timeout: 1, optional: true}}\n");
    let unchanged = "- tapOn: Settings\n- tapOn: {id: settings.dark_mode}\n- assertVisible: {id: settings.dark_mode}\n";
    let midway = format!("- extendedWaitUntil: {{visible: Saved, timeout: 1, optional: true}}\n{PROVED}");
    let search = format!("{PROVED}- scrollUntilVisible: {{element: Saved, timeout: 1, optional: true}}\n");
    let block = format!(
        "{PROVED}- runFlow: {{optional: true, commands: [tapOn: {{point: '200%,1%'}}, assertVisible: Saved]}}\n"
    );
    let hidden = [&optional, &midway, &search, &block].map(|commands| (commands.as_str(), "`optional` hid that"));
    let others = [(retried.as_str(), "`retry` hid that"), (unchanged, "held before it too")];
    for (commands, why) in hidden.into_iter().chain(others) {
        let flow = lab.flow("weak", &on_the_demo(commands), &MOCK);
        let doubt = &flow["result"]["doubts"][0];
        assert!(flow["passed"] == true && flow["verified"] == false && text(&doubt["message"]).contains(why), "{flow}");
        let step = &flow["result"]["steps"][doubt["step"].as_u64().unwrap() as usize];
        assert!(step["screenshot"].is_string() || commands == block, "{step}");
    }
}

#[test]
fn an_input_that_only_a_wait_for_the_next_button_follows_is_listed_as_unchecked() {
    let ending = "- assertVisible: 'Payments: 0'\n- tapOn: {id: pay.button}\n- assertVisible: {id: pay.back}\n- tapOn: {id: pay.back}\n";
    let flow = Lab::new().flow("wait", &on_the_demo(&format!("{TO_PAY}{ending}")), &MOCK);
    assert!(flow["result"]["limitations"].to_string().contains("these inputs: Tap on id: pay.button"), "{flow}");
}

#[test]
fn a_script_sends_a_secret_as_its_json_or_its_url_needs_and_cannot_change_it() {
    let (lab, server) = (Lab::new(), crate::harness::Model::serve(crate::harness::Provider::OpenAi, []));
    let run = |commands: &str| {
        lab.write("a.yaml", &on_the_demo(commands));
        let mut command = lab.command(&["maestro", "test", "a.yaml", "-p", "mock", "--test-output-dir", "out"]);
        Running::start(command.env("TAPPROOF_SECRET_PW", "pa\"ss w&rd=1")).finish()
    };
    let url = server.url();
    lab.write(
        "send.js",
        &format!("http.post('{url}?p=' + encodeURIComponent(PW), {{body: JSON.stringify({{p: PW}})}})"),
    );
    run("- runScript: send.js\n").exits(0);
    let (head, body) = &server.requests()[0];
    assert!(head.contains("?p=pa%22ss%20w%26rd%3D1 ") && body["p"] == "pa\"ss w&rd=1", "{head} {body}");
    run("- inputText: ${PW.toLowerCase()}\n").exits(1).says("a.yaml:4").says("cannot compute with a secret");
}

#[test]
fn nothing_repeats_a_tap_that_policy_calls_a_side_effect() {
    let lab = Lab::new().with("policy.risky_labels", json!(["Pay"]));
    let retried = "- retry:\n    commands:\n      - tapOn: {id: pay.button}\n      - extendedWaitUntil: {visible: Never, timeout: 1}\n";
    let flow = on_the_demo(&format!("{TO_PAY}{retried}"));
    assert_eq!(lab.flow("pay", &flow, &MOCK)["result"]["status"], "blocked");
    let approved = lab.flow("pay", &flow, &["-p", "mock", "--approve", "external_side_effect"]);
    assert_eq!(approved["passed"], false);
    let payments =
        lab.acts(text(&approved["result"]["device_id"])).into_iter().filter(|act| act.contains("pay.button"));
    assert_eq!(payments.count(), 1);
}

#[test]
fn a_scripts_requests_are_sent_once_and_its_bundle_verifies_without_them() {
    let (lab, site) = (Lab::new(), Site::serve(None));
    site.put("/name", r#"{"screen": "Settings"}"#.to_owned());
    let script = "output.fetch = (path) => http.get(BASE + path);\nhttp.post(BASE + '/hit?name=seed', {body: ''});\n\
                  try { http.get('http://127.0.0.1:1/') } catch { output.isDown = true }\n";
    lab.write("api.js", script);
    let commands = "- runScript: api.js\n- assertTrue: ${output.isDown}\n- tapOn: ${json(output.fetch('/name').body).screen}\n\
                    - assertVisible: {id: settings.dark_mode}\n";
    let flow = lab.flow("api", &on_the_demo(commands), &["-p", "mock", "-e", &format!("BASE={}", site.origin())]);
    assert_eq!(flow["verified"], true, "{flow}");
    lab.run(&["export", text(&flow["result"]["task_id"]), "-o", "bundle.zip"]).exits(0);
    lab.run(&["verify", "bundle.zip"]).exits(0);
    assert_eq!(site.hits().len(), 1);
}

#[test]
fn a_sub_flows_closing_hook_runs_after_its_failure_which_still_counts() {
    let lab = Lab::new();
    lab.write(
        "part.yaml",
        "appId: dev.tapproof.demo\nonFlowComplete:\n  - tapOn: Settings\n---\n- assertTrue: ${1 > 2}\n",
    );
    let flow = lab.flow("whole", &on_the_demo("- runFlow: part.yaml\n- back\n"), &MOCK);
    assert_eq!(flow["passed"], false);
    assert_eq!(lab.acts(text(&flow["result"]["device_id"])).last().unwrap(), "tap home.settings");
}
