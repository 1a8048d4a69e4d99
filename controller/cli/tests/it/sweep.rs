//! Sweeps over HTTPS: of the manual's shop in Chromium, and on the mock phone, which shows a response's every field.

use serde_json::{Value, json};

use crate::harness::{Lab, Site, browser_turn, example, items, text};

/// `verdict path action` for each entry of a list in the report.
fn listed(list: &Value) -> Vec<String> {
    items(list).iter().map(|own| ["verdict", "path", "action"].map(|key| text(&own[key])).join(" ")).collect()
}

#[test]
#[ignore = "needs Chromium"]
fn a_sweep_finds_every_planted_fault_and_flags_no_sound_field() {
    let (_turn, site) = (browser_turn(), Site::serve_https(Some(example("sweep").into())));
    let lab = Lab::new().with("web.devices", json!(2)).with("web.hang_timeout", json!("5s")).trusting(&site);
    let address = format!("site={}/index.html", site.origin());
    let sweep = ["cases", "sweep", &example("sweep/product.yaml"), "--var", &address, "--json"];
    let report = lab.run(&sweep).exits(1).json();
    let planted = [
        "crashed $.rating huge_number",
        "blank $.reviews missing",
        "blank $.reviews null",
        "garbled $.price missing",
        "garbled $.price wrong_type",
        "garbled $.days missing",
        "garbled $.days null",
    ];
    assert_eq!(listed(&report["faults"]), planted, "{report:#}");
    assert_eq!(report["counts"]["sound"], 18, "{report:#}");

    // Its plan fails while the fault is there, and is verified once the page is mended.
    let again = ["run", text(&report["faults"][3]["plan"])];
    lab.run(&again).exits(1).says("£NaN");
    let page = std::fs::read_to_string(example("sweep/index.html")).unwrap();
    site.put("/index.html", page.replace("product.price / 100", "(product.price ?? 0) / 100"));
    lab.run(&again).exits(0);
}

fn mock_lab(site: &Site) -> Lab {
    let lab = Lab::new().with("mock.devices", json!(2)).trusting(site);
    site.put("/api/cart", r#"{"count": 2, "note": "may be null", "title": "Cart"}"#.to_owned());
    let plan = json!({
        "platform": "mock", "app_id": "dev.tapproof.demo", "stable_ms": 0, "timeout_ms": 60_000,
        "steps": ["launch_app", {"open_url": format!("{}/api/cart", site.origin())}],
        "success_criteria": [{"text_present": "title"}],
    });
    lab.write("cart.json", &plan.to_string());
    lab
}

#[test]
fn one_approval_covers_a_sweep_and_a_word_that_was_there_before_is_no_fault() {
    let site = Site::serve_https(None);
    let lab = mock_lab(&site).with("policy.privileged", json!("approve"));
    let sweep = ["cases", "sweep", "cart.json", "--field", "count", "--change", "null,wrong_type", "--json"];
    lab.run(&sweep).exits(4).says("privileged");
    let waiting = lab.start(&[&sweep[..], &["--wait-for-approval"]].concat());
    lab.json(&["approve", &lab.await_task("awaiting_approval")]);
    let report = waiting.finish().exits(1).json();
    assert_eq!(listed(&report["faults"]), ["garbled $.count null"]);
    assert_eq!(listed(&report["others"]), ["sound $.count wrong_type"]);
    assert!(lab.read(text(&report["faults"][0]["plan"])).contains(r#"text_absent: "count: null""#));
}

#[test]
fn a_change_that_never_reached_the_app_is_not_sound() {
    let site = Site::serve_https(None);
    let lab = mock_lab(&site);
    // A later rule for the same request takes the place of the sweep's.
    let mut plan: Value = serde_json::from_str(&lab.read("cart.json")).unwrap();
    let own = json!({"watch_traffic": {"url": format!("{}/api/cart", site.origin()), "method": "GET"}});
    plan["steps"].as_array_mut().unwrap().insert(0, own);
    plan["timeout_ms"] = json!(3000);
    lab.write("cart.json", &plan.to_string());
    let report =
        lab.run(&["cases", "sweep", "cart.json", "--field", "count", "--change", "null", "--json"]).exits(3).json();
    assert_eq!(listed(&report["others"]), ["not_applied $.count null"]);
}

#[test]
fn a_sweep_past_its_limit_is_refused_after_one_run_and_can_be_listed() {
    let site = Site::serve_https(None);
    let lab = mock_lab(&site).with("sweep.max_trials", json!(5));
    lab.run(&["cases", "sweep", "cart.json"]).exits(2).says("needs 18 runs, and the limit is 5");
    lab.run(&["cases", "sweep", "cart.json", "--list", "--skip", "note"]).exits(0).says("$.title").says("11 trials");
    assert_eq!(lab.tasks().len(), 2);
}

#[test]
fn a_sweep_changes_what_a_setup_loads_and_cleans_up_after_each_trial() {
    let (site, api) = (Site::serve_https(None), Site::serve(None));
    let lab = mock_lab(&site);
    let mut plan: Value = serde_json::from_str(&lab.read("cart.json")).unwrap();
    plan["setup"] = plan["steps"].take();
    plan["steps"] = json!([{"repeat": {"times": 2, "steps": [{"expect": [{"text_present": "title"}]}]}}]);
    plan["teardown"] = json!([{"http": format!("{}/hit?name=clean", api.origin())}, "launch_app"]);
    lab.write("cart.json", &plan.to_string());
    let report = lab.run(&["cases", "sweep", "cart.json", "--field", "count", "--change", "null", "--json"]).json();
    assert_eq!(listed(&report["faults"]), ["garbled $.count null"], "{report:#}");
    assert_eq!(api.hits(), ["clean"; 2]);
    lab.run(&["check", text(&report["faults"][0]["plan"])]).exits(0);
}
