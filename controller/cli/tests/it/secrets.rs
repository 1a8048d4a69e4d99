//! No secret reaches a home, a report or a terminal, whatever an app makes of it.

use std::{
    collections::{BTreeMap, HashMap},
    io::{Cursor, Read},
};

use serde_json::json;
use zip::ZipArchive;

use crate::{
    adapters::with_adapter,
    harness::{Dialer, Lab, Running, Site, browser_turn, items, passing, plan, text},
    pairing::{LEND_MOCK, controller},
};

const ECHO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/adapters/echo.py");
const RUN: usize = 12;
/// The length of the lines into which `echo.py` splits a secret.
const LINE: usize = 8;

/// From 26 to 57 characters, some of which need escaping.
fn random_secret(seed: u64) -> String {
    let alphabet: Vec<char> =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHJKLMNP0123456789 -_+/=&%\"'<>\\@:?öé密😀".chars().collect();
    let next =
        |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407));
    let mut numbers = std::iter::successors(Some(seed), next).skip(2).map(|state| (state >> 33) as usize);
    let length = 24 + numbers.next().unwrap() % 32;
    format!("q{}z", String::from_iter(numbers.take(length).map(|number| alphabet[number % alphabet.len()])))
}

/// Every file of the home, and every report and bundle of every task.
fn everything_kept(lab: &Lab) -> BTreeMap<String, String> {
    let mut kept = BTreeMap::new();
    for task in lab.tasks() {
        let id = text(&task["task_id"]);
        for format in ["json", "html", "markdown", "junit", "plan"] {
            let report = lab.run(&["report", id, "--format", format]);
            assert!(format == "plan" || !report.stdout.is_empty(), "{report}");
            kept.insert(format!("the {format} report of {id}"), report.stdout.into_bytes());
        }
        lab.run(&["export", id, "--output", &format!("{id}.zip")]).exits(0);
        let mut bundle = ZipArchive::new(Cursor::new(std::fs::read(lab.path(&format!("{id}.zip"))).unwrap())).unwrap();
        for index in 0..bundle.len() {
            let (mut file, mut content) = (bundle.by_index(index).unwrap(), Vec::new());
            file.read_to_end(&mut content).unwrap();
            kept.insert(format!("{} in the bundle of {id}", file.name().unwrap()), content);
        }
    }
    let all = kept.into_iter().chain(lab.files("home"));
    all.map(|(name, content)| (name, String::from_utf8_lossy(&content).into_owned())).collect()
}

#[test]
#[ignore = "needs python3"]
fn no_run_of_a_random_secret_is_left_in_either_home_or_any_report() {
    let (lab, node) = (controller(), with_adapter(json!(["python3", "-B", ECHO])));
    let _agent = lab.pair(&node, "rack", Dialer::Node, LEND_MOCK);
    let mut said = String::new();
    let mut run = |arguments: &[&str], secret: &str| {
        let mut command = lab.command(arguments);
        let finished = Running::start(command.env("TAPPROOF_SECRET_TOKEN", secret)).finish().exits(0);
        said += &finished.to_string();
        finished.stdout
    };
    let task = ["run", "--device", "example-1", "--app", "dev.tapproof.demo", "--step", "launch_app", "--json"];
    let typing = "input_text: {target: {id: settings.search}, text: '${secret.TOKEN}'}";
    for seed in 1..=3 {
        let steps = ["--step", "tap: Settings", "--step", typing, "--step", "tap: Dark mode"];
        run(&[&task[..], &steps, &["--assert-text", "Dark mode is On"]].concat(), &random_secret(seed));
    }
    run(&[&task[..], &["--step", "tap: Settings", "--assert-text", "Dark mode is Off"]].concat(), "");
    for look in ["observe", "logs"] {
        assert!(run(&[look, "--device", "example-1", "--json"], "").matches("⟦secret⟧").count() >= 45, "{look}");
    }

    let echoes: Vec<String> = serde_json::from_str(&node.read("echoes")).unwrap();
    assert!(echoes.contains(&random_secret(3)));
    // Most files are JSON. The lines of a secret that was split are shorter than a run, and must be gone all the same.
    let spellings = echoes.iter().flat_map(|echo| [echo.clone(), json!(echo).to_string().trim_matches('"').to_owned()]);
    let spellings: Vec<Vec<char>> = spellings.map(|spelling| spelling.chars().collect()).collect();
    let runs = spellings.iter().flat_map(|own| own.windows(RUN)).map(String::from_iter);
    let lines = echoes.iter().filter(|echo| echo.chars().count() == LINE).cloned();
    let mut by_start = HashMap::<Vec<u8>, Vec<String>>::new();
    runs.chain(lines).for_each(|run| by_start.entry(run.as_bytes()[..LINE].to_vec()).or_default().push(run));
    let of_node = node.files("home").into_iter().map(|(name, bytes)| (name, String::from_utf8_lossy(&bytes).into()));
    for (name, content) in everything_kept(&lab).into_iter().chain(of_node).chain([("the output".into(), said)]) {
        // Most of the index is zeros.
        let left = content.split('\0').map(str::as_bytes).find_map(|part| {
            let mut starts = part.windows(LINE).enumerate().filter_map(|(at, start)| Some((at, by_start.get(start)?)));
            starts.find_map(|(at, runs)| runs.iter().find(|run| part[at..].starts_with(run.as_bytes())))
        });
        assert_eq!(left, None, "in {name}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_password_in_a_url_opens_its_page_and_is_kept_nowhere() {
    let (_turn, lab, site) = (browser_turn(), Lab::new().with("web.devices", json!(1)), Site::serve(None));
    let script = "console.log(location.href, document.URL, btoa('ann:' + ['k9', 'Vat!x'].join('')))";
    let page = format!("<p>Hello, admin</p><p>Mirror: ftp://bob:0ther-w0rd@files.test/</p><script>{script}</script>");
    site.put("/private", page);
    let url = |login: &str| format!("http://{login}@127.0.0.1:{}/private", site.port);
    let mut said = String::new();
    for (login, step) in
        [("ann:k9Vat!x", json!("launch_app")), ("admin:admin", json!({"open_url": url("admin:admin")}))]
    {
        let plan = json!({
            "platform": "web", "app_id": url(login), "also_apps": ["http://cy:th1rd-w0rd@127.0.0.1:9"],
            "steps": [{"launch_app": {"clear_state": true}}, step], "success_criteria": [{"text_present": "Hello, admin"}],
        });
        lab.write("plan.json", &plan.to_string());
        for arguments in [["run", "plan.json"], ["check", "plan.json"], ["observe", "--platform=web"]] {
            said += &lab.run(&[&arguments[..], &["--json"]].concat()).exits(0).to_string();
        }
    }
    let basic = ["YW5uOms5VmF0IXg=", "YWRtaW46YWRtaW4="];
    assert!(basic.iter().all(|login| site.hits().contains(&format!("Basic {login}"))), "{:?}", site.hits());
    for (name, content) in everything_kept(&lab).into_iter().chain([("the output".into(), said)]) {
        let passwords = ["k9Vat", ":admin@", "0ther-w0rd", "th1rd-w0rd", basic[0]];
        assert_eq!(passwords.iter().find(|password| content.contains(**password)), None, "in {name}");
    }

    // The plan that is written from the record runs again once it is given the password.
    let first = lab.tasks().pop().unwrap();
    lab.write("again.yaml", &lab.run(&["report", text(&first["task_id"]), "--format", "plan"]).exits(0).stdout);
    lab.run(&["run", "again.yaml"]).exits(2).says("TAPPROOF_SECRET_URL_PASSWORD");
    let needed = lab.json(&["check", "again.yaml"])["plans"][0]["secrets"].take();
    let variables = items(&needed).iter().map(|name| (format!("TAPPROOF_SECRET_{}", text(name)), "k9Vat!x"));
    Running::start(lab.command(&["run", "again.yaml"]).envs(variables)).finish().exits(0);
}

#[test]
fn a_remote_log_is_refused_where_the_controllers_policy_refuses_the_screen() {
    let (lab, node) = (controller(), Lab::new());
    let _agent = lab.pair(&node, "rack", Dialer::Node, LEND_MOCK);
    lab.run(&["run", "plan.yaml"]).exits(0);
    for (allowed, exit_code) in [("dev.tapproof.*", 0), ("com.example.*", 4)] {
        lab.run(&["stop"]).exits(0);
        lab.set("policy.allowed_apps", json!([allowed]));
        lab.await_devices_of("rack");
        lab.run(&["logs", "--device", "rack/mock-device-1"]).exits(exit_code);
    }
}

#[test]
fn a_video_moves_to_a_device_that_was_given_no_secret_and_is_blocked_only_without_one() {
    let lab = Lab::new().with("mock.video_bytes", json!(64)).with("mock.devices", json!(2));
    let typing = ["tap: {id: home.login}", "input_text: {target: {id: login.user}, text: '${secret.USER}'}"];
    lab.write("typing.yaml", &plan(&[typing[0], typing[1], "tap: {id: login.back}"], "Settings"));
    lab.write("video.yaml", &format!("{}evidence: video\n", passing()));
    let type_on = |device: &str| {
        let typing = ["run", "typing.yaml", "--device", device];
        Running::start(lab.command(&typing).env("TAPPROOF_SECRET_USER", "quokka")).finish().exits(0);
    };
    type_on("mock-device-1");
    assert_eq!(lab.json(&["run", "video.yaml"])["device_id"], "mock-device-2");
    type_on("mock-device-2");
    let before = lab.tasks().len();
    lab.run(&["run", "video.yaml"]).exits(4).says("an earlier task's secret");
    assert_eq!(lab.tasks().len(), before + 2, "each device is asked once");
}

#[test]
fn no_video_is_recorded_while_an_earlier_tasks_secret_may_show() {
    let lab = Lab::new().with("mock.video_bytes", json!(64));
    let typing = ["tap: {id: home.login}", "input_text: {target: {id: login.user}, text: '${secret.USER}'}"];
    lab.write("typing.yaml", &plan(&[typing[0], typing[1], "tap: {id: login.back}"], "Settings"));
    lab.write("video.yaml", &format!("{}evidence: video\n", passing()));
    lab.run(&["run", "video.yaml"]).exits(0);
    Running::start(lab.command(&["run", "typing.yaml"]).env("TAPPROOF_SECRET_USER", "quokka")).finish().exits(0);
    lab.run(&["run", "video.yaml"]).exits(4).says("an earlier task's secret");
    lab.run(&["stop"]).exits(0);
    assert_eq!(lab.acts("mock-device-1").last().unwrap(), "terminate_app");
    lab.run(&["run", "video.yaml"]).exits(0);
}
