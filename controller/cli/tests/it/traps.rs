//! Real Chromium, on pages that tempt a wrong verdict or a wrong tap, and on their honest twins.

use figment::{
    Figment,
    providers::{Format, Toml},
};
use serde_json::{Value, json};

use crate::harness::{Lab, Site, browser_turn, eventually, items, text};

/// What is wrong with each case of one kind.
fn faults(pages: &str, kind: &str) -> Vec<String> {
    let (_turn, lab, honest) = (browser_turn(), Lab::new().with("web.devices", json!(1)), kind == "honest");
    let cases: Value = Figment::from(Toml::string(pages)).extract().unwrap();
    let fault = |(name, case): (&String, &Value)| {
        let site = Site::serve(None);
        for (path, key) in [("/", "html"), ("/second", "second")] {
            site.put(path, format!("{}{}", include_str!("pages/shell.html"), case[key].as_str().unwrap_or_default()));
        }
        let steps = [&[json!("launch_app")], items(&case["steps"])].concat();
        // Most lying cases wait out their whole timeout. One that ends by itself can be given time.
        let has_time = honest || case["patient"] == true;
        let mut plan = json!({
            "platform": "web", "app_id": site.origin(), "timeout_ms": if has_time { 30_000 } else { 1_200 },
            "steps": steps, "success_criteria": case["criteria"],
        });
        plan.as_object_mut().unwrap().extend(case["plan"].as_object().cloned().unwrap_or_default());
        lab.write("plan.json", &plan.to_string());
        let result = lab.run(&["run", "plan.json", "--json"]).json();
        let is_right = result["verified"] == honest
            && ["completed", "failed"].contains(&text(&result["status"]))
            && text(&result["summary"]).contains(case["says"].as_str().unwrap_or_default());
        let hits = case.get("hits");
        if let Some(hits) = hits.filter(|_| is_right) {
            eventually(&format!("the beacons of {name} arrive: {}", result["summary"]), || {
                (site.hits().len() >= items(hits).len()).then_some(())
            });
        }
        (!is_right || hits.is_some_and(|hits| json!(site.hits()) != *hits))
            .then(|| format!("{name}: {} with hits {:?}", result["summary"], site.hits()))
    };
    cases[kind].as_object().unwrap().iter().filter_map(fault).collect()
}

#[test]
#[ignore = "needs Chromium"]
fn no_lying_page_is_verified_or_wrongly_tapped() {
    assert_eq!(faults(include_str!("pages/traps.toml"), "lying"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn every_honest_page_is_verified_with_the_right_taps() {
    assert_eq!(faults(include_str!("pages/traps.toml"), "honest"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn no_app_that_fails_quietly_is_verified() {
    assert_eq!(faults(include_str!("pages/verdicts.toml"), "lying"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_honest_twins_of_those_apps_raise_no_doubt() {
    assert_eq!(faults(include_str!("pages/verdicts.toml"), "honest"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn ordinary_controls_work_as_a_person_would_name_them() {
    assert_eq!(faults(include_str!("pages/controls.toml"), "honest"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn scrolling_and_ending_waits_early_let_no_lie_through() {
    assert_eq!(faults(include_str!("pages/controls.toml"), "lying"), [""; 0]);
}
