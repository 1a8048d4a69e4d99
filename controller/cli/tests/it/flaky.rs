//! Repeats, histories, and flakes that were planted in a page or in one browser.

use serde_json::json;

use crate::harness::{Dialer, Lab, Site, browser_turn, failing, items, passing, text};

#[test]
fn repeats_explain_a_device_that_always_fails_and_a_mended_plan_starts_a_new_history() {
    let lab = Lab::new().with("mock.devices", json!(2)).with("mock.faults", json!(["mock-device-2: dialog"]));
    lab.write("plan.yaml", &format!("timeout_ms: 300\n{}", passing()));
    let run = lab.run(&["run", "plan.yaml", "--each-device", "--repeat", "4"]).exits(1);
    run.says("it failed 4 of 8 runs").says("points at the lab").says("on local/mock-device-2").says("the runs part at");
    lab.run(&["flaky"]).exits(0).says("4 of 8");
    lab.write("plan.yaml", &passing());
    lab.json(&["run", "plan.yaml", "-d", "mock-device-1"]);
    lab.run(&["flaky"]).exits(0).says("No plan");
    lab.run(&["flaky", "plan.yaml"]).exits(0).says("0 of 1");
}

#[test]
fn until_failure_stops_at_the_first_and_reports_no_repeat_that_was_not_needed() {
    let lab = Lab::new();
    lab.write("good.yaml", &passing());
    lab.write("bad.yaml", &failing());
    lab.run(&["run", "good.yaml", "--until-failure", "--repeat", "3"]).exits(0).says("3 verified");
    let failed = lab.run(&["run", "bad.yaml", "--until-failure", "--json"]).exits(1).json();
    assert_eq!((text(&failed["status"]), lab.tasks().len()), ("failed", 4));
}

const SAVE: &str =
    "<button onclick=\"fetch('/api?ms=0&status=200').then(r => out.append(r.ok ? 'Saved' : 'Sorry'))\">Save</button>";

fn page(body: &str) -> String {
    format!("<meta name=viewport content='width=device-width'><h1>Notes</h1>{body}<p id=out></p>")
}

fn saving(site: &Site, name: &str) -> String {
    format!(
        "platform: web\napp_id: {}/{name}\nsteps:\n- launch_app\n- tap: {{text: Save, timeout_ms: 2500}}\n- expect: {{criteria: [text_present: Saved], timeout_ms: 2500}}",
        site.origin()
    )
}

#[test]
#[ignore = "needs Chromium"]
fn planted_flakes_of_each_kind_get_the_right_cause() {
    let (_turn, site, lab) = (browser_turn(), Site::serve(None), Lab::new().with("web.devices", json!(1)));
    // A CSS animation stands still whenever a busy machine draws no frame.
    let jumping = "<script>setInterval(() => document.querySelector('button').style.margin = \
        `${Math.random() * 600}px 0 0 ${Math.random() * 300}px`, 4)</script>";
    let flakes = [
        ("refused", SAVE.replace("status=200", "status=503"), "app", "503"),
        ("slow", SAVE.replace("ms=0", "ms=20000"), "app", "had not been answered"),
        ("throws", SAVE.replace("fetch(", "null.fetch("), "app", "threw"),
        ("twice", SAVE.repeat(2), "plan", "more than one element"),
        ("moving", format!("{SAVE}{jumping}"), "plan", "keeps moving"),
        ("silent", SAVE.replace("'Saved'", "'Later'"), "unknown", "is not met"),
    ];
    for is_broken in [false, true, false, true] {
        for (name, broken, ..) in &flakes {
            site.put(&format!("/{name}"), page(if is_broken { broken } else { SAVE }));
            lab.write(&format!("plans/{name}.yaml"), &saving(&site, name));
        }
        lab.run(&["run", "plans"]).exits(is_broken.into());
    }
    let ranked = lab.json(&["flaky"]);
    for (name, _, blame, seen) in flakes {
        let history = items(&ranked["plans"]).iter().find(|own| own["goal"] == name).unwrap();
        let explanation = &history["explanation"];
        assert_eq!((text(&explanation["points_at"]), &history["failures"]), (blame, &json!(2)), "{history:#}");
        assert!(text(&explanation["evidence"][0]).contains(seen) && !explanation["parted"].is_null(), "{history:#}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_plan_that_fails_only_in_one_nodes_browser_points_at_the_lab() {
    let (_turn, site, lab) = (browser_turn(), Site::serve(None), Lab::new().with("web.devices", json!(1)));
    let node = Lab::new().with("web.devices", json!(1)).with("web.viewport.width", json!(280));
    node.set("web.private_origins", json!([site.origin()]));
    let _agent = lab.pair(&node, "narrow", Dialer::Node, &["--platform", "web"]);
    site.put(
        "/notes",
        page(&format!("<style>@media (max-width: 300px) {{ button {{ display: none }} }}</style>{SAVE}")),
    );
    lab.write("plan.yaml", &saving(&site, "notes"));
    lab.run(&["run", "plan.yaml", "--each-device", "--repeat", "4"])
        .exits(1)
        .says("points at the lab")
        .says("4 of 4 runs on narrow/");
}
