//! `cases run` and `cases review`, on mock phones whose requests really go through the proxy, and on Chromium.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Dialer, Lab, Running, Site, browser_turn, eventually, items, signal, text};

/// Mock phones, and an API for their Data page to load.
pub(crate) struct Shop {
    pub(crate) lab: Lab,
    site: Site,
}

impl Shop {
    pub(crate) fn new(phones: usize, cases: &[&str]) -> Self {
        let (lab, site) = (Lab::new().with("mock.devices", json!(phones)), Site::serve(None));
        site.put(
            "/cart.json",
            json!({"title": "Basket", "total": 12, "note": "", "owner": {"apiKey": "hush-1"}}).to_string(),
        );
        lab.set("lanes.stable", json!("0s"));
        lab.write("cases.md", &String::from_iter(cases.iter().map(|case| format!("- {case}\n"))));
        let shop = Self { lab, site };
        shop.lab.write(
            "way.yaml",
            &format!("app_id: dev.tapproof.demo\nstable_ms: 0\nsteps: [open_url: '{}']", shop.url()),
        );
        shop
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/cart.json?token=hush-2", self.site.origin())
    }

    /// With the way to the Data page, unless these flags give another.
    pub(crate) fn start(&self, flags: &str) -> Running {
        let way =
            if flags.contains("--app ") { "" } else { "--plan way.yaml --page Basket --trigger {\"tap\":\"Reload\"}" };
        self.lab.start(&Vec::from_iter(format!("cases run {way} {flags} --json").split_whitespace()))
    }

    #[track_caller]
    fn run(&self, flags: &str, exit_code: i32) -> Value {
        self.start(flags).finish().exits(exit_code).json()
    }

    #[track_caller]
    fn review(&self, flags: &str, exit_code: i32) -> Value {
        self.lab.run(&Vec::from_iter(format!("cases review {flags} --json").split_whitespace())).exits(exit_code).json()
    }

    fn was_navigated(&self, phone: usize) -> bool {
        self.lab.acts(&format!("mock-device-{phone}")).iter().any(|act| act.starts_with("open_url"))
    }
}

pub(crate) const HOLDS: &str = r#"GET /cart.json `total` is null, expected: shows "total: null""#;
pub(crate) const FOR_REVIEW: &str = "/cart.json `total` is missing, expected: the <u>rest</u> looks tidy";
const TWO: &str = "cases.md -p mock,mock";

/// `1-mock verified`, with the failure's code if there is one.
pub(crate) fn records(run: &Value) -> Vec<String> {
    let line =
        |own: &Value| Vec::from_iter(["id", "status", "failure"].iter().filter_map(|key| own[key].as_str())).join(" ");
    items(&run["cases"]).iter().flat_map(|case| items(&case["runs"])).map(line).collect()
}

fn issues(run: &Value) -> Vec<&str> {
    items(&run["summary"]["integrity"]["issues"]).iter().map(|issue| text(&issue["code"])).collect()
}

#[test]
fn lanes_on_two_nodes_are_judged_or_reviewed_and_leave_a_redacted_bundle() {
    let (shop, node) =
        (Shop::new(1, &[HOLDS, FOR_REVIEW]), Lab::new().with("proxy.private_origins", json!(["http://127.0.0.1:*"])));
    let _agent = shop.lab.pair(&node, "far", Dialer::Node, &["--platform", "mock"]);
    let run = shop.run("cases.md -d local/mock-device-1 -d far/mock-device-1 --junit ci/junit.xml", 3);
    let junit = shop.lab.read("ci/junit.xml");
    assert_eq!((junit.matches("<testcase ").count(), junit.matches("<failure ").count()), (4, 2), "{junit}");
    assert_eq!(
        records(&run),
        ["1-mock verified", "1-mock_2 verified", "2-mock pending_review", "2-mock_2 pending_review"]
    );
    assert_eq!((text(&run["status"]), issues(&run)), ("awaiting_review", vec!["final_review_incomplete"]));
    let settled = &run["cases"][1]["runs"][1];
    assert_eq!(settled["request"], format!("GET 127.0.0.1:{}/cart.json", shop.site.port));
    assert!(text(&settled["visual_precheck"][0]).contains("the unmodified run ("), "{settled}");
    assert_eq!(settled["visual_precheck"][1], "the same as mock");
    assert_eq!(node.acts("mock-device-1").iter().filter(|act| *act == "tap data.reload").count(), 3);

    assert!(text(&shop.review("--pass 2-mock --fail 1-mock", 2)["error"]["message"]).contains("no review can change"));
    assert_eq!(shop.review("--pass 2-mock_2", 3)["summary"]["pending_review"], 1, "a refused review applies nothing");
    assert_eq!(shop.review("--fail 2-mock", 1)["status"], "failed");
    let run = shop.review("--pass 2-mock --reviewer ada --output out", 0);
    assert_eq!((text(&run["status"]), &run["verified"], issues(&run)), ("reviewed", &json!(false), vec![]));

    let files = shop.lab.files("out");
    assert_eq!(files.len(), 9 + 6, "{:?}", files.keys());
    assert!(files.values().all(|bytes| !String::from_utf8_lossy(bytes).contains("hush-")));
    let json = |name: &str| serde_json::from_str::<Value>(&shop.lab.read(&format!("out/{name}"))).unwrap();
    let response = json("modified_responses.json")[0].take();
    assert_eq!(
        response["modified_response"],
        json!({"title": "Basket", "total": null, "note": "", "owner": {"apiKey": "***REDACTED***"}})
    );
    assert_eq!(response["activation_id"], json("runs.json")[0]["traceability"]["activation_id"]);
    for (name, digest) in json("manifest.json")["sha256"].as_object().unwrap() {
        assert_eq!(*digest, json!(tapproof_types::ids::Digest::of(&files[&format!("out/{name}")])), "{name}");
    }
    assert!(shop.lab.read("out/index.html").contains(r"the \u003cu>rest\u003c/u> looks"));

    let bodies = format!("home/runs/{}/bodies", text(&run["session_id"]));
    shop.lab.files(&bodies).keys().for_each(|body| shop.lab.write(body, "{}"));
    assert_eq!(issues(&shop.review("", 4)), ["modified_response_missing"]);
}

#[test]
fn gc_removes_a_run_only_when_asked_and_when_it_is_old_and_has_no_task_left() {
    let shop = Shop::new(1, &[HOLDS]);
    let gc = |flags: &str| {
        let said = shop.lab.json(&Vec::from_iter(format!("gc {flags}").split_whitespace()));
        json!([said["removed_runs"], said["kept_runs"]])
    };
    shop.run("cases.md -p mock", 0);
    shop.lab.write("home/runs/0-damaged/run.json", "{");
    assert_eq!(gc("--runs --max-age 0s --dry-run"), json!([1, 1]), "its tasks would go too");
    shop.lab.run(&["gc", "--runs", "--max-size", "0"]).exits(2).says("--max-age");

    let tasks = shop.lab.tasks();
    let task = text(&tasks[0]["task_id"]);
    shop.lab.json(&["pin", task]);
    assert_eq!(gc("--runs --max-age 0s --dry-run"), json!([0, 2]));
    assert_eq!(gc("--runs --max-age 0s"), json!([0, 2]));
    shop.lab.json(&["unpin", task]);

    assert_eq!(gc("--max-age 0s"), json!([0, 2]), "nobody asked");
    assert!(shop.lab.tasks().is_empty());
    assert_eq!(gc("--runs"), json!([0, 2]), "it is too young");
    assert_eq!(shop.review("", 0)["status"], "verified");

    assert_eq!(gc("--runs --max-age 0s"), json!([1, 1]));
    assert_eq!(Vec::from_iter(shop.lab.files("home/runs").into_keys()), ["home/runs/0-damaged/run.json"]);
}

#[test]
fn what_was_not_proved_is_invalid_and_cannot_be_reviewed() {
    let wrong = r#"GET /cart.json `total` is null, expected: shows "Sorry""#;
    let shop = Shop::new(1, &[wrong, "/cart.json `note` is empty", "/other.json `total` is null"]);
    shop.lab.write("quick.json", r#"{"stage_budgets": {"await_hit": 2, "target_api_probe": 2}}"#);
    let run = shop.run("cases.md -p mock --lanes quick.json", 1);
    let invalid = ["2-mock invalid_execution response_change_unproven", "3-mock invalid_execution request_not_seen"];
    assert_eq!(records(&run), [&["1-mock failed verification_failed"][..], &invalid].concat());
    for record in ["1-mock", "2-mock", "3-mock"] {
        shop.review(&format!("--pass {record}"), 2);
    }
}

#[test]
fn no_response_is_changed_on_the_wrong_page_and_its_path_is_not_remembered() {
    let shop = Shop::new(1, &[HOLDS]);
    shop.lab.write("quick.json", r#"{"stage_budgets": {"verify_page": 0.2}}"#);
    let run = shop.run("cases.md -p mock --assert-text Checkout --lanes quick.json", 4);
    assert!(text(&run["cases"][0]["runs"][0]["said"]).contains("the page was not reached"), "{run}");
    assert_eq!(shop.lab.tasks().len(), 2, "one prepared the lane, and one changed nothing");
    assert!(!shop.lab.read("home/workspaces/default/workspace.json").contains("open_url"));

    shop.run("cases.md -p mock", 0);
    assert_eq!(records(&shop.run("-p mock --app dev.tapproof.demo --page Basket", 0)), ["1-mock verified"]);
    shop.lab.write("cases.md", "Nothing here is a case.");
    assert!(text(&shop.run("cases.md -p mock", 2)["error"]["message"]).contains("has no cases"));
}

#[test]
fn one_lane_that_cannot_be_prepared_stops_all_before_navigation() {
    let shop = Shop::new(2, &[HOLDS]);
    assert_eq!(
        shop.run(&format!("{TWO} --dry-run"), 0)["case_analysis"],
        json!({"cases": 1, "pending_capture": 1, "for_review": 0})
    );
    assert!(shop.lab.tasks().is_empty() && !shop.lab.path("home/workspaces").exists(), "a dry run changes nothing");
    assert_eq!(shop.run(&format!("{TWO},mock"), 5)["status"], "readiness_failed");
    shop.lab.write("lanes.json", r#"{"devices": [{"target": "mock"}, {"target": "mock", "app_id": "not.installed"}]}"#);
    let run = shop.run("cases.md --lanes lanes.json", 1);
    assert_eq!((text(&run["status"]), text(&run["error"]["code"])), ("readiness_failed", "app_not_found"));
    assert!(!shop.was_navigated(1) && !shop.was_navigated(2));
}

#[test]
fn the_operator_is_asked_once_and_meanwhile_only_another_workspace_can_run() {
    let shop = Shop::new(3, &[HOLDS, HOLDS]);
    shop.lab.set("policy.privileged", json!("approve"));
    assert_eq!(shop.run(TWO, 4)["error"]["code"], "policy_denied");
    let (waiting, task) = (shop.start(&format!("{TWO} --wait-for-approval")), shop.lab.await_task("awaiting_approval"));
    assert_eq!(shop.start("-d mock-device-3").finish().json()["error"]["code"], "workspace_busy");
    shop.run("cases.md -d mock-device-3 -w other --approve privileged", 0);
    assert!(!shop.was_navigated(1) && !shop.was_navigated(2));
    shop.lab.json(&["approve", &task]);
    assert_eq!(waiting.finish().exits(0).json()["summary"]["verified"], 4);
}

#[test]
fn a_run_that_is_interrupted_twice_still_prints_its_document() {
    let shop = Shop::new(1, &[HOLDS]);
    let run = shop.start("cases.md -p mock --step {\"wait\":280000}");
    eventually("the lane is on its way", || shop.was_navigated(1).then_some(()));
    shop.lab.interrupt_twice(run);
}

#[test]
fn a_run_that_is_interrupted_or_cancelled_says_so_and_frees_its_workspace() {
    let shop = Shop::new(1, &[HOLDS]);
    for (round, how) in [Signal::INT, Signal::KILL].into_iter().enumerate() {
        let run = shop.start("cases.md -p mock --step {\"wait\":280000}");
        let opened = || shop.lab.acts("mock-device-1").iter().filter(|act| act.starts_with("open_url")).count();
        eventually("the lane is on its way", || (opened() > round).then_some(()));
        assert_eq!(shop.review("", 5)["status"], "running");
        signal(run.pid(), how);
        run.finish();
        if how == Signal::KILL {
            assert_eq!(shop.review("", 5)["status"], "running", "it outlives its caller");
            shop.lab.json(&["suite", "cancel", "latest"]);
        }
        let run = shop.review("", 5);
        assert_eq!(
            (text(&run["status"]), records(&run)),
            ("interrupted", vec!["1-mock invalid_execution lane_halted".into()])
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_in_chromium_is_judged_and_then_reviewed_in_the_console() {
    let sound = r#"/cart.json returns 500, expected: shows "Try again""#;
    let faulty = r#"/cart.json `total` is missing, expected: does not show "NaN""#;
    let (_turn, shop) = (browser_turn(), Shop::new(1, &[sound, faulty, FOR_REVIEW]));
    let script = "fetch('/cart.json').then(r => r.json()).then(c => sum.append('Sum ' + c.total * 2), () => sum.append('Try again'))";
    let script = script.replace("r.json()", "r.ok ? r.json() : Promise.reject()");
    shop.site.put("/", format!("<h1>Basket</h1><p id=sum></p><script>{script}</script>"));
    shop.lab.set("web.devices", json!(1));
    shop.lab.set("lanes.stable", json!("250ms"));
    shop.lab.write(
        "quick.json",
        r#"{"stage_budgets": {"await_hit": 4, "navigation": 60, "verify_page": 60, "trigger": 60}}"#,
    );
    let run = shop.run(&format!("cases.md --app {}/ --page Basket --lanes quick.json", shop.site.origin()), 1);
    assert_eq!(records(&run), ["1-web verified", "2-web failed verification_failed", "3-web pending_review"]);

    let mut console = shop.lab.start(&["console", "--json"]);
    let steps = json!([
        "launch_app", {"tap": "Response tests"}, {"tap": run["session_id"]},
        {"scroll_to": {"label": "Fail 3-web"}},
        {"input_text": {"target": {"label": "Note on 3-web"}, "text": "It shows NaN"}}, {"tap": {"label": "Fail 3-web"}},
    ]);
    let criteria = json!([{"element_count": {"selector": {"text": "failed by console: It shows NaN"}, "count": 1}}]);
    let plan = json!({"app_id": console.await_json()["url"], "timeout_ms": 60_000, "steps": steps, "success_criteria": criteria});
    let operator = Lab::new().with("web.devices", json!(1)).with("web.viewport.width", json!(1100));
    crate::evidence::ran(&operator, &plan.to_string(), 0);
    assert_eq!(shop.review("", 1)["summary"]["failed"], 2);
}

#[test]
fn a_lane_with_logic_in_its_path_is_unsupported() {
    let shop = Shop::new(1, &[HOLDS]);
    shop.lab.write("way.yaml", &(shop.lab.read("way.yaml") + "\nteardown: [terminate_app]"));
    shop.start("cases.md -p mock").finish().says("a lane's path is a plain list of steps");
    assert_eq!(shop.lab.acts("mock-device-1"), [""; 0]);
}
