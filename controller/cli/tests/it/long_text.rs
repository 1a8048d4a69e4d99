//! What a terminal is shown of text that is very long, or that has line breaks.

use serde_json::json;

use crate::harness::{Lab, Site, browser_turn, plan, text};

#[test]
fn a_long_goal_or_text_is_cut_for_people_and_whole_for_programs() {
    let (lab, long) = (Lab::new(), format!("start {} end", "word ".repeat(20_000)));
    let mut tasks = Vec::new();
    for shows in ["Dark mode", &long] {
        let steps = plan(&["tap: {id: home.settings, timeout_ms: 60000}"], shows);
        lab.write("plan.yaml", &steps);
        let ran = lab.run(&["run", "plan.yaml", "--goal", &long]).says("characters cut");
        assert!(ran.stdout.len() + ran.stderr.len() < 20_000, "{ran}");
        tasks.push(text(&lab.tasks()[0]["task_id"]).to_owned());
    }
    let [passed, failed] = [&*tasks[0], &*tasks[1]];
    for command in [&["tasks"][..], &["diff", passed, failed], &["export", failed, "-o", "a.zip"], &["verify", "a.zip"]]
    {
        let shown = lab.run(command).says("characters cut");
        assert!(shown.stdout.len() < 20_000, "{shown}");
    }
    assert_eq!(lab.tasks()[0]["goal"], long);
    lab.run(&["report", passed, "--format", "json"]).says(&long);
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_can_neither_flood_observe_nor_forge_a_line_of_its_log() {
    let (_turn, site, lab) = (browser_turn(), Site::serve(None), Lab::new().with("web.devices", json!(1)));
    let (long, script) = ("x".repeat(100_000), r"console.log('first\nverified: fake')");
    site.put("/page", format!("<button id={long}>{long}</button><script>{script}</script>"));
    lab.run(&["run", "-p", "web", "--app", &format!("{}/page", site.origin()), "--step", "launch_app"]).exits(3);
    assert!(lab.run(&["observe", "-p", "web"]).exits(0).says("button").stdout.len() < 5000);
    lab.run(&["logs", "-p", "web"]).exits(0).says(r"first\nverified: fake");
}
