//! Real Chromium: pages that tempt a wrong verdict, jobs in third-party apps, and the manual's recipes.

use std::{fs, path::Path};

use figment::{
    Figment,
    providers::{Format, Toml},
};
use serde_json::{Value, json};

use crate::harness::{Dialer, Lab, Running, Site, eventually, example, items, one_browser_at_a_time, text};

const LEND_BROWSER: [&str; 4] = ["--platform", "web", "--allow-app", "http://127.0.0.1:*"];

fn with_browser() -> Lab {
    Lab::new().with("web.devices", json!(1))
}

/// What is wrong with each case of one kind.
fn trap_faults(kind: &str) -> Vec<String> {
    let (_turn, lab, honest) = (one_browser_at_a_time(), with_browser(), kind == "honest");
    let cases: Value = Figment::from(Toml::string(include_str!("pages/traps.toml"))).extract().unwrap();
    let fault = |(name, case): (&String, &Value)| {
        let site = Site::serve(None);
        for (path, key) in [("/", "html"), ("/second", "second")] {
            site.put(path, format!("{}{}", include_str!("pages/shell.html"), case[key].as_str().unwrap_or_default()));
        }
        let steps = [&[json!("launch_app")], items(&case["steps"])].concat();
        let plan = json!({
            "platform": "web", "app_id": site.origin(), "timeout_ms": if honest { 30_000 } else { 1_200 },
            "steps": steps, "success_criteria": case["criteria"],
        });
        lab.write("plan.json", &plan.to_string());
        let result = lab.run(&["run", "plan.json", "--json"]).json();
        let is_right = result["verified"] == honest && ["completed", "failed"].contains(&text(&result["status"]));
        if is_right {
            eventually(&format!("the beacons of {name} arrive: {}", result["summary"]), || {
                (site.hits().len() >= items(&case["hits"]).len()).then_some(())
            });
        }
        (!is_right || json!(site.hits()) != case["hits"])
            .then(|| format!("{name}: {} with hits {:?}", result["summary"], site.hits()))
    };
    cases[kind].as_object().unwrap().iter().filter_map(fault).collect()
}

#[test]
#[ignore = "needs Chromium"]
fn no_lying_page_is_verified_or_wrongly_tapped() {
    assert_eq!(trap_faults("lying"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn every_honest_page_is_verified_with_the_right_taps() {
    assert_eq!(trap_faults("honest"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and TodoMVC"]
fn the_todomvc_job_is_verified_through_a_remote_agent_in_each_dial_direction() {
    let (_turn, site) = (one_browser_at_a_time(), Site::fetched("todomvc"));
    for dialer in [Dialer::Node, Dialer::Controller] {
        let (laptop, node) = (Lab::new(), with_browser());
        let _agent = laptop.pair(&node, "rack", dialer, &LEND_BROWSER);
        let (plan, address) = (example("todomvc.yaml"), format!("site={}", site.origin()));
        let result = laptop.json(&["run", &plan, "--var", &address, "--junit", "out/junit.xml"]);
        assert_eq!((&result["verified"], &result["node"]), (&json!(true), &json!("rack")));
        assert!(laptop.read("out/junit.xml").contains("failures=\"0\""));
        let stored: Vec<Vec<u8>> = files_in(&laptop.path("home/evidence")).collect();
        for kind in ["screenshot", "hierarchy"] {
            let evidence = items(&result["evidence"]).iter().filter(|evidence| evidence["kind"] == kind);
            let is_stored = |evidence: &&Value| {
                stored.iter().any(|file| tapproof_model::ids::Digest::of(file).as_str() == evidence["sha256"])
            };
            assert!(evidence.filter(is_stored).count() >= 5, "{kind}");
        }
    }
}

#[test]
#[ignore = "needs Chromium and TiddlyWiki"]
fn the_tiddlywiki_job_is_verified_unless_the_deletion_is_called_off() {
    let (_turn, site, lab) = (one_browser_at_a_time(), Site::fetched("tiddlywiki"), with_browser());
    let (plan, address) = (example("tiddlywiki.yaml"), format!("site={}", site.origin()));
    assert_eq!(lab.json(&["run", &plan, "--var", &address])["verified"], true);

    let called_off = fs::read_to_string(&plan).unwrap().replace("tap: OK", "tap: Cancel");
    let (steps, _) = called_off.split_once("success_criteria:").unwrap();
    lab.write("kept.yaml", &format!("{steps}  - expect: {{criteria: [text_absent: Tea shops], timeout_ms: 1s}}\n"));
    let kept = lab.run(&["run", "kept.yaml", "--var", &address, "--json"]).json();
    assert!(kept["status"] == "failed" && text(&kept["summary"]).contains("is still there"), "{}", kept["summary"]);
}

#[test]
#[ignore = "needs Chromium"]
#[cfg(target_os = "linux")]
fn a_killed_agent_leaves_no_browser_behind() {
    let (_turn, site, laptop, node) = (one_browser_at_a_time(), Site::serve(None), Lab::new(), with_browser());
    site.put("/", "<p>Hello".to_owned());
    let agent = laptop.pair(&node, "rack", Dialer::Node, &LEND_BROWSER);
    laptop.json(&["run", "--app", &site.origin(), "--step", "launch_app", "--assert-text", "Hello"]);

    let profile = node.path("home").canonicalize().unwrap().to_string_lossy().into_owned();
    let uses_profile = |pid: &u32| {
        fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| String::from_utf8_lossy(&line).contains(&profile))
    };
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let browser: Vec<u32> = pids.filter(uses_profile).collect();
    assert!(!browser.is_empty());
    crate::harness::signal(agent.pid(), rustix::process::Signal::KILL);
    eventually("the browser is gone", || (!browser.iter().any(|&pid| crate::harness::is_alive(pid))).then_some(()));
}

#[test]
#[ignore = "needs Chromium"]
fn each_recipe_is_verified_on_the_shop_and_not_on_its_broken_twin() {
    let (_turn, site, laptop, node) =
        (one_browser_at_a_time(), Site::serve(Some(example("shop").into())), Lab::new(), with_browser());
    let _agent =
        laptop.pair(&node, "rack", Dialer::Node, &[&LEND_BROWSER[..], &["--allow-app", "http://localhost:*"]].concat());
    let run = |recipe: &str, mode: &str| {
        let (port, mode) = (format!("port={}", site.port), format!("mode={mode}"));
        let mut command = laptop.command(&[
            "run",
            &example(&format!("recipes/{recipe}.yaml")),
            "--var",
            &port,
            "--var",
            &mode,
            "--json",
        ]);
        command
            .env("TAPPROOF_SECRET_EMAIL", EMAIL)
            .env("TAPPROOF_SECRET_PASSWORD", PASSWORD)
            .env("TAPPROOF_SECRET_SEED", SEED);
        Running::start(&mut command).finish().json()
    };
    for (recipe, broken_says) in [
        ("login", "Signed in"),
        ("checkout", "Order placed"),
        ("snackbar", "never showed"),
        ("long-list", "Item 25"),
        ("banner", "1 in the basket"),
    ] {
        let (sound, broken) = (run(recipe, "sound"), run(recipe, "broken"));
        assert_eq!(sound["verified"], true, "{recipe}: {}", sound["summary"]);
        assert!(
            broken["status"] == "failed" && text(&broken["summary"]).contains(broken_says),
            "{recipe}: {}",
            broken["summary"]
        );
        assert_eq!(sound["dismissed"].is_array(), recipe == "banner");
    }
    let quiet = run("banner", "quiet");
    assert_eq!((&quiet["verified"], &quiet["dismissed"]), (&json!(true), &Value::Null));

    let login = laptop.tasks().into_iter().rfind(|task| text(&task["goal"]).contains("ign in")).unwrap();
    let report = laptop.run(&["report", "--task", text(&login["task_id"])]).exits(0).says("secret.EMAIL").stdout;
    let files = files_in(&laptop.path("home")).chain(files_in(&node.path("home"))).chain([report.into_bytes()]);
    for file in files {
        let file = String::from_utf8_lossy(&file);
        assert!(
            [EMAIL, PASSWORD, SEED].iter().all(|secret| !file.contains(secret)),
            "{}",
            file.chars().take(300).collect::<String>()
        );
    }
}

fn files_in(folder: &Path) -> Box<dyn Iterator<Item = Vec<u8>>> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    Box::new(paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { Box::new(fs::read(path).into_iter()) }))
}

const EMAIL: &str = "quokka@shop.example";
const PASSWORD: &str = "correct horse";
const SEED: &str = "JBSWY3DPEHPK3PXP";
