//! Flows in real Chromium: the same passes as Maestro, and none of its false ones verified.

use figment::{
    Figment,
    providers::{Format, Toml},
};
use serde_json::{Value, json};

use super::{data, recorded};
use crate::harness::{Lab, Site, browser_turn, items, text};

/// The flows that pass in Maestro and not here, or the reverse. `docs/maestro.md` gives the reasons.
const DIFFERENT: [&str; 3] =
    ["field-texts", "env-of-a-block-is-set-once-for-each-command", "hook-of-a-sub-flow-that-only-checks"];

fn lab() -> Lab {
    Lab::new().with("web.devices", json!(1)).with_flow_files()
}

fn has_the_answers_of_maestro(half: usize) {
    let (_turn, lab, site) = (browser_turn(), lab(), Site::serve(Some(data("pages"))));
    let base = format!("BASE={}", site.origin());
    let fault = |(name, flow, answer): (String, String, Vec<String>)| {
        let ours = lab.flow(&name, &flow, &["-e", &base]);
        let is_same = ours["passed"] == (answer[0] == "passed");
        // A flow must fail at the same assertion.
        let is_same_failure = !(is_same && answer[1].starts_with("Assertion is false: \"") && !flow.contains("${M"))
            || text(&ours["failure"]).split(',').next() == answer[1].split(',').next();
        (is_same == DIFFERENT.contains(&name.as_str()) || !is_same_failure)
            .then(|| format!("{name}: {} for {answer:?}", ours["failure"]))
    };
    let faults: Vec<String> = recorded("web").into_iter().skip(half).step_by(2).filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs Chromium"]
fn half_of_the_recorded_flows_pass_and_fail_as_in_maestro() {
    has_the_answers_of_maestro(0);
}

#[test]
#[ignore = "needs Chromium"]
fn the_other_half_does_too() {
    has_the_answers_of_maestro(1);
}

/// Each trap page of this kind on which Maestro passes, with our answer.
fn traps(kind: &str) -> Vec<(String, Value)> {
    let (_turn, lab) = (browser_turn(), lab());
    let run = |(name, flow, _): (String, String, Vec<String>)| {
        let [file, _, case] = name.split('.').collect::<Vec<_>>()[..] else { panic!("{name}") };
        let cases: Value = Figment::from(Toml::file(data(&format!("../pages/{file}.toml")))).extract().unwrap();
        let site = Site::serve(None);
        for (path, key) in [("/", "html"), ("/second", "second")] {
            let page = cases[kind][case][key].as_str().unwrap_or_default();
            site.put(path, format!("{}{page}", include_str!("../pages/shell.html")));
        }
        let ours = lab.flow(&name, &flow, &["-e", &format!("BASE={}", site.origin())]);
        (name, ours)
    };
    // Those that fail in Maestro only because it is slow must not be verified either.
    let races = ["taken-back", "while-loading", "debounced", "shown-late", "by-a-timer"];
    let is_run = |(name, _, answers): &(String, String, Vec<String>)| {
        name.contains(&format!(".{kind}.")) && (answers[0] == "passed" || races.iter().any(|race| name.contains(race)))
    };
    recorded("traps").into_iter().filter(is_run).map(run).collect()
}

#[test]
#[ignore = "needs Chromium"]
fn no_false_pass_is_verified_and_each_says_why() {
    let is_wrong = |(_, ours): &(String, Value)| {
        ours["verified"] != false || (ours["passed"] == true && items(&ours["result"]["doubts"]).is_empty())
    };
    let wrong: Vec<String> = traps("lying").into_iter().filter(is_wrong).map(|(name, _)| name).collect();
    assert_eq!(wrong, [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn every_honest_page_that_passes_in_maestro_is_verified() {
    let unverified = traps("honest").into_iter().filter(|(_, ours)| ours["verified"] != true);
    assert_eq!(
        unverified.map(|(name, ours)| format!("{name}: {}", ours["result"]["summary"])).collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
#[ignore = "needs Chromium"]
fn flows_of_one_run_share_a_browser_and_the_next_run_starts_clean() {
    let (_turn, lab, site) = (browser_turn(), lab(), Site::serve(Some(data("pages"))));
    let flow = |commands: &str| format!("url: {}/state.html\n---\n- launchApp\n{commands}", site.origin());
    lab.write("suite/a.yaml", &flow("- assertVisible: Note none.*\n- tapOn: Remember\n- assertVisible: Note kept.*\n"));
    lab.write("suite/b.yaml", &flow("- assertVisible: Note kept.*\n- takeScreenshot: shots/end\n"));
    for _ in 0..2 {
        lab.maestro_test(&["suite", "--strict"]).exits(0).says("2/2 Flows Passed").says("2/2 Flows Verified");
    }
    assert!(
        lab.files("out")
            .iter()
            .any(|(name, png)| name.contains("/takeScreenshot/shots/end.png") && png.starts_with(b"\x89PNG"))
    );
    lab.run(&["maestro", "--platform", "web", "hierarchy", "--compact"]).exits(0).says("text=Remember; bounds=[");
}

#[test]
#[ignore = "needs Chromium"]
fn a_secret_stays_out_of_the_second_tree_and_reaches_a_scripts_request() {
    let (_turn, lab, site) = (browser_turn(), lab(), Site::serve(Some(data("pages"))));
    let commands = "- launchApp\n- tapOn: Your name\n- inputText: ${WHO}\n- pressKey: Enter\n- assertVisible: Sent ${NAME}\n\
                    - evalScript: '${http.get(BASE + \"/private\", {headers: {Authorization: WHO}})}'\n";
    lab.write("a.yaml", &format!("url: ${{BASE}}/form.html\nenv:\n  WHO: ${{NAME || 'nobody'}}\n---\n{commands}"));
    let mut command = lab.command(&[
        "maestro",
        "test",
        "a.yaml",
        "--strict",
        "--test-output-dir",
        "out",
        "-e",
        &format!("BASE={}", site.origin()),
    ]);
    let finished =
        crate::harness::Running::start(command.env("TAPPROOF_SECRET_NAME", "zebra-quartz")).finish().exits(0);
    let stored = lab.files("home").into_iter().chain(lab.files("out"));
    let leaks: Vec<String> = stored
        .filter(|(_, bytes)| String::from_utf8_lossy(bytes).contains("zebra-quartz"))
        .map(|(name, _)| name)
        .collect();
    assert!(leaks.is_empty() && !finished.mentions("zebra-quartz"), "{leaks:?}");
}

#[test]
#[ignore = "needs Chromium"]
fn text_that_is_not_drawn_is_masked_like_any_other() {
    let (_turn, lab, site) = (browser_turn(), lab(), Site::serve(None));
    let parts =
        ["zebra", "-quar", "tz-91"].map(|part| format!("<span style='visibility:hidden'>{part}</span>")).concat();
    let card = "<p id=card>Card <span style='visibility:hidden'>CVC654</span></p>";
    site.put("/", format!("<!doctype html><input placeholder=Name><p>{parts}</p>"));
    site.put("/card", format!("<!doctype html><p>Shop</p>{card}"));
    lab.write(
        "suite/a.yaml",
        &format!("url: {}/\n---\n- launchApp\n- tapOn: Name\n- inputText: ${{PW}}\n", site.origin()),
    );
    let redacting = "tapproof: {redact: [{id: card}]}\n---\n- launchApp\n- assertVisible: Shop\n";
    lab.write("suite/b.yaml", &format!("url: {}/card\n{redacting}", site.origin()));
    let mut command = lab.command(&["maestro", "test", "suite", "--test-output-dir", "out"]);
    crate::harness::Running::start(command.env("TAPPROOF_SECRET_PW", "zebra-quartz-91")).finish().exits(0);
    let stored = lab.files("home").into_iter().filter(|(name, _)| name.contains("evidence"));
    let stored: String = stored.map(|(_, bytes)| String::from_utf8_lossy(&bytes).into_owned()).collect();
    assert!(stored.contains("\"dom\"") && stored.contains("Shop"));
    assert_eq!(["zebra", "tz-91", "CVC654"].map(|leak| stored.contains(leak)), [false; 3]);
}

#[test]
#[ignore = "needs Chromium"]
fn typed_text_that_ends_in_enter_is_not_the_apps_answer() {
    let (_turn, lab, site) = (browser_turn(), lab(), Site::serve(None));
    site.put("/", "<!doctype html><form onsubmit='return false'><input placeholder=Todo></form>".to_owned());
    let commands = "- launchApp\n- tapOn: Todo\n- inputText: \"Buy milk\\n\"\n- assertVisible: Buy milk\n";
    let flow = lab.flow("enter", &format!("url: {}/\n---\n{commands}", site.origin()), &[]);
    assert!(flow["passed"] == true && text(&flow["result"]["summary"]).contains("only what the flow typed"), "{flow}");
}
