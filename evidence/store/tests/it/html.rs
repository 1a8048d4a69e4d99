//! The HTML report: what is embedded in it, and what real Chromium makes of it.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tapproof_store::report::{self, Entry, view};

use crate::{
    lab::{DECLINED, Lab, PASS, RENAMED, Run, entries},
    report::{doubted, nasty, suite},
};

fn html(lab: &Lab, entries: &[Entry]) -> String {
    report::html(&lab.store, &Vec::from_iter(entries.iter().map(|entry| entry.line.clone())))
}

fn embedded(page: &str, id: &str) -> Value {
    let rest = page.split_once(&format!("id=\"{id}\">")).unwrap().1;
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

/// The viewer's markup once it has drawn the page at this address.
fn drawn(lab: &Lab, entries: &[Entry], address: &str) -> String {
    let file = lab.home.path().join("report.html");
    fs::write(&file, html(lab, entries)).unwrap();
    let output = Command::new("chromium")
        .args([
            "--headless",
            "--no-sandbox",
            "--disable-background-networking",
            "--virtual-time-budget=60000",
            "--dump-dom",
        ])
        .arg(format!("--user-data-dir={}", lab.home.path().join("profile").display()))
        .arg(format!("file://{}#{address}", file.display()))
        .output()
        .unwrap();
    let page = String::from_utf8(output.stdout).unwrap();
    assert!(!page.contains("<title>pwned"));
    page.split_once("id=\"viewer\"").unwrap().1.split_once("<noscript>").unwrap().0.to_owned()
}

#[test]
fn a_step_has_its_screens_its_target_and_a_selector_for_each_element() {
    let lab = Lab::new();
    let page = html(&lab, &entries([&lab.run(PASS)]));
    let stops = embedded(&page, "task-task-1")["stops"].take();
    let evidence = |id: &Value| embedded(&page, &format!("evidence-{}", id.as_str().unwrap()));
    let (tap, criterion) = (&stops[1], &stops[2]);

    assert_eq!(tap["before"]["picture"], stops[0]["after"]["picture"]);
    assert_eq!((&tap["element"], &tap["point"]), (&json!(2), &json!({"x": 200, "y": 730})));
    assert_eq!(evidence(&tap["before"]["screen"])["selectors"][2], "{id: \"checkout.pay\"}");
    assert_eq!(evidence(&tap["after"]["screen"])["elements"][1]["text"], "Order placed");
    assert!(evidence(&tap["after"]["picture"]).as_str().unwrap().starts_with("data:image/png;base64,"));
    assert_eq!((&criterion["state"], &criterion["checks"][0]["elements"]), (&json!("met"), &json!([1])));
}

#[test]
fn a_picture_is_paired_only_with_its_own_tree() {
    let lab = Lab::new();
    let stops =
        |change: &dyn Fn(&mut Vec<Value>)| view::task(&lab.store, &lab.run_with(PASS, change)).unwrap()["stops"].take();
    let usual = stops(&|_| {});
    assert_eq!(usual[2]["judged"]["picture"], usual[1]["after"]["picture"]);

    // The list was scrolled between the first picture and the look from which the tap was made.
    let scrolled = stops(&|facts| {
        let search = [json!({"type": "intent", "purpose": "search", "action": "scroll"}), facts[3].clone()];
        facts.splice(8..8, search);
    });
    assert_eq!((&scrolled[1]["before"]["picture"], &scrolled[0]["after"]), (&Value::Null, &usual[0]["after"]));
    assert_eq!(scrolled[1]["before"]["screen"], usual[1]["before"]["screen"]);

    // An older node does not say: the first picture lies between two like looks, and the second near none.
    let older = stops(&|facts| {
        facts.iter_mut().filter(|fact| fact["kind"] == "screenshot").for_each(|fact| fact["screen"] = Value::Null);
    });
    assert_eq!(older[1]["before"], usual[1]["before"]);
    assert_eq!((&older[1]["after"]["screen"], &older[2]["judged"]["picture"]), (&Value::Null, &Value::Null));
    assert_eq!(older[2]["after"]["picture"], usual[2]["after"]["picture"]);
}

#[test]
fn a_suite_leads_with_what_needs_attention() {
    let lab = Lab::new();
    let cards = embedded(&html(&lab, &suite(&lab)), "suite")["cards"].take();
    let outcomes: Vec<_> = cards.as_array().unwrap().iter().map(|card| &card["outcome"]).collect();
    assert_eq!(outcomes, ["failed", "blocked", "unverified", "flaky", "verified"]);
}

#[test]
fn a_tasks_text_is_never_markup_and_a_lost_picture_is_said_to_be() {
    let lab = Lab::new();
    let entries = nasty(&lab);
    let picture = &entries[0].attempts[0].result.as_ref().unwrap().evidence[1];
    fs::remove_file(lab.store.blob_path(&picture.sha256)).unwrap();
    let page = html(&lab, &entries);
    assert!(!page.contains("<img") && !page.contains("<!--"));
    assert_eq!(embedded(&page, "task-task-1")["goal"], entries[0].attempts[0].spec.goal);
    assert!(embedded(&page, &format!("evidence-{}", picture.id))["absent"].as_str().unwrap().contains("missing"));
}

#[test]
fn a_running_task_is_drawn_as_far_as_it_has_got_and_is_not_called_verified() {
    let lab = Lab::new();
    let (record, lines) = lab.start(PASS);
    lab.store.append_events(&record.task_id, &lines[..7]).unwrap();
    let task = view::task(&lab.store, &record).unwrap();
    assert_eq!((&task["outcome"], &task["summary"]), (&json!("unfinished"), &json!("running")));
    assert_eq!([&task["stops"][0]["ran"], &task["stops"][1]["ran"]], [true, false]);
    assert_eq!([&task["stops"][0]["state"], &task["stops"][2]["state"]], ["executed", "pending"]);
}

#[test]
#[ignore = "needs chromium"]
fn chromium_draws_the_verdict_the_marks_and_text_as_text() {
    let lab = Lab::new();
    let cases = [
        (entries([&lab.run(PASS)]), "", vec!["Verified", "class=\"mark met\""]),
        (
            entries([&lab.run(PASS)]),
            "at=step-2",
            vec!["Before", "After", "class=\"mark target\"", "cx=\"200\" cy=\"730\""],
        ),
        (entries([&lab.run(DECLINED)]), "", vec!["Failed", "class=\"mark miss\""]),
        (entries([&lab.run(RENAMED)]), "", vec!["At step 2 of 2", "Last seen", "class=\"mark miss\""]),
        (suite(&lab).split_off(4), "", vec!["Blocked", "com.shop is not an allowed app", "This step did not run"]),
        (suite(&lab), "", vec!["2 of 5 tasks verified", "Needs attention", "Verified on attempt 2"]),
        (doubted(&lab), "", vec!["Not verified", "Doubt: ", "POST /pay was answered 500", "Try: fix the app"]),
        (nasty(&lab), "", vec!["&lt;/script&gt;&lt;img src=x", "\\u{202e}gpj.exe שלום"]),
    ];
    let unpictured = lab.run(Run { answer: "Order placed again", ..PASS });
    fs::remove_file(lab.store.blob_path(&unpictured.result.as_ref().unwrap().evidence[2].sha256)).unwrap();
    let from_tree =
        (entries([&unpictured]), "", vec!["class=\"wire\"", ">Order placed again</text>", "is missing from the store"]);
    for (entries, address, wanted) in cases.into_iter().chain([from_tree]) {
        let page = drawn(&lab, &entries, address);
        wanted.iter().for_each(|wanted| assert!(page.contains(wanted), "{wanted} is not in {page}"));
    }
}
