//! Real Chromium: files, saved logins, viewports, certificates, baselines, and what an assistant is shown.

use std::{collections::BTreeSet, fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};

use crate::harness::{
    BrowserTurn, Dialer, Finished, Lab, Running, Site, browser_turn, eventually, free_address, items, text,
};

/// A lab with a browser, and a site whose first page is the test's.
struct Bench {
    lab: Lab,
    site: Site,
    _turn: BrowserTurn,
}

impl Bench {
    fn new(html: &str) -> Self {
        let bench =
            Self { _turn: browser_turn(), lab: Lab::new().with("web.devices", json!(1)), site: Site::serve(None) };
        bench.show(html);
        bench
    }

    /// Its browser is another machine's.
    fn remote(html: &str) -> (Self, Running, Lab) {
        let mut bench = Self::new(html);
        let node = std::mem::replace(&mut bench.lab, Lab::new());
        let agent =
            bench.lab.pair(&node, "rack", Dialer::Node, &["--platform", "web", "--allow-app", "http://127.0.0.1:*"]);
        (bench, agent, node)
    }

    fn show(&self, html: &str) {
        self.site.put("/", format!("{}{html}", include_str!("pages/shell.html")));
    }

    fn run_with(&self, keys: &str, flags: &[&str]) -> Finished {
        let app = if keys.contains("app_id") { String::new() } else { format!("app_id: '{}', ", self.site.origin()) };
        self.lab.write("plan.yaml", &format!("{{platform: web, {app}{keys}}}"));
        self.lab.run(&[&["run", "plan.yaml", "--json"], flags].concat())
    }

    fn run(&self, keys: &str) -> Value {
        self.run_with(keys, &[]).json()
    }

    #[track_caller]
    fn verifies(&self, keys: &str) -> Value {
        let result = self.run(keys);
        assert_eq!(result["verified"], true, "{result}");
        result
    }

    /// The result's bundle must give the same verdict with no daemon's help.
    #[track_caller]
    fn verify_offline(&self, result: &Value) {
        let bundle = format!("{}.zip", text(&result["task_id"]));
        self.lab.run(&["export", text(&result["task_id"]), "--output", &bundle]).exits(0);
        Lab::new().run(&["verify", self.lab.path(&bundle).to_str().unwrap(), "--any-signer"]).exits(0);
    }
}

fn has(files: impl IntoIterator<Item = (String, Vec<u8>)>, word: &str) -> Vec<String> {
    files
        .into_iter()
        .filter(|(_, content)| String::from_utf8_lossy(content).contains(word))
        .map(|(name, _)| name)
        .collect()
}

#[test]
#[ignore = "needs Chromium"]
fn files_are_uploaded_to_a_remote_browser_and_a_download_is_judged_offline() {
    let (bench, _agent, _node) = Bench::remote(
        r#"<label><input type=file multiple hidden onchange="Promise.all([...files].map(file => file.text())).then(all => {
        say([...files].map(file => file.name)); copy.href = window.URL.createObjectURL(new Blob(all)) })">Attach</label>
        <p><a id=copy download=all.txt>Export</a>"#,
    );
    bench.lab.write("data/første.txt", "tea ");
    bench.lab.write("data/empty.txt", "");
    bench.lab.write("data/b.txt", "cake");
    let result = bench.verifies(
        "steps: [launch_app, upload_file: {target: Attach, path: [data/første.txt, data/empty.txt, data/b.txt]},
         expect: [text_present: 'første.txt,empty.txt,b.txt'], tap: Export],
         success_criteria: [file_downloaded: {name: all.txt, bytes: 8, contains: tea cake}]",
    );
    bench.verify_offline(&result);
    let missing = bench.run_with("steps: [upload_file: {target: Attach, path: gone.txt}]", &[]).exits(2).json();
    assert!(missing.to_string().contains("gone.txt"), "{missing}");
}

#[test]
#[ignore = "needs Chromium"]
fn a_login_is_saved_once_and_its_tokens_are_only_in_one_private_file() {
    let (bench, _agent, node) = Bench::remote(
        r#"<button onclick="document.cookie = 'sid=' + 'c00k1e'.repeat(4); localStorage.token = 'st0red'.repeat(4); say('Hello')">Log in</button>
        <script>if (document.cookie && localStorage.token) say(`Welcome back ${document.cookie} ${localStorage.token}`)</script>"#,
    );
    let again = "steps: [launch_app: {state: ann}], success_criteria: [text_present: Welcome back]";
    assert!(text(&bench.run(again)["summary"]).contains("no state has been saved as ann"));
    bench.verifies("steps: [launch_app, tap: Log in, expect: [text_present: Hello], save_state: ann]");
    bench.verifies(
        "steps: [launch_app: {clear_state: true}], success_criteria: [text_present: Log in, text_absent: Welcome back]",
    );
    let result = bench.verifies(again);
    bench.verify_offline(&result);
    for token in ["c00k1e".repeat(4), "st0red".repeat(4)] {
        assert_eq!(has(bench.lab.files(""), &token), ["home/states/ann.json"]);
        assert_eq!(has(node.files("home/agent"), &token), [""; 0]);
    }
    assert_eq!(fs::metadata(bench.lab.path("home/states/ann.json")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
#[ignore = "needs Chromium"]
fn a_plan_sets_the_viewport_the_pointer_and_dark_mode_for_itself_alone() {
    let bench = Bench::new(
        "<button onpointerdown=\"const is = query => matchMedia(`(${query})`).matches;
        say(`${innerWidth}x${innerHeight} ${event.pointerType} hover ${is('hover: hover')} dark ${is('prefers-color-scheme: dark')}`)\">Tell</button>",
    );
    for (keys, shows) in [
        ("viewport: desktop, dark_mode: true,", "1280x800 mouse hover true dark true"),
        ("", "390x844 touch hover false dark false"),
        ("viewport: 600x500,", "600x500 touch hover false dark false"),
        ("viewport: {width: 600, height: 500, mouse: true},", "600x500 mouse hover true dark false"),
    ] {
        bench.verifies(&format!("{keys} steps: [launch_app, tap: Tell], success_criteria: [text_present: {shows}]"));
    }
}

#[test]
#[ignore = "needs Chromium and Xvfb"]
fn a_browser_is_shown_on_request() {
    let bench = Bench::new(
        "<button onclick=\"say(navigator.userAgent.includes('Headless') ? 'Hidden' : 'Shown')\">Tell</button>",
    );
    let mut screen = Running::start(Command::new("Xvfb").args(["-displayfd", "1", "-nolisten", "tcp"]));
    let display = format!(":{}", screen.await_word(""));
    bench.lab.write(
        "shown.yaml",
        &format!(
            "{{platform: web, app_id: '{}', steps: [launch_app, tap: Tell], success_criteria: [text_present: Shown]}}",
            bench.site.origin()
        ),
    );
    Running::start(bench.lab.command(&["run", "shown.yaml", "--show-browser"]).env("DISPLAY", display))
        .finish()
        .exits(0);
}

#[test]
#[ignore = "needs Chromium"]
fn each_load_error_has_its_own_hint_and_a_listed_certificate_is_trusted() {
    let (mut bench, secure) = (Bench::new(""), Site::serve_https(None));
    secure.put("/", "<p>Dev shelf".to_owned());
    let open = |url: &str| format!("app_id: '{url}', steps: [launch_app], success_criteria: [text_present: Dev shelf]");
    for (url, hint) in [
        (secure.origin(), "proxy.extra_roots"),
        (format!("{}/private", bench.site.origin()), "${secret.PASSWORD}"),
        (format!("http://{}", free_address()), "server"),
        (bench.site.origin().replace("http:", "https:"), "http://"),
    ] {
        let result = bench.run(&open(&url));
        assert!(text(&result["error"]["hint"]).contains(hint), "{url}: {}", result["error"]);
    }
    bench.lab = Lab::new().with("web.devices", json!(1)).trusting(&secure);
    bench.verifies(&open(&secure.origin()));
    let stranger = Site::serve_https(None);
    stranger.put("/", "<p>Dev shelf".to_owned());
    assert_eq!(bench.run(&open(&stranger.origin()))["status"], "failed");
}

#[test]
#[ignore = "needs Chromium"]
fn a_picture_is_compared_with_its_baseline_and_a_missing_one_is_no_pass() {
    let page = |colour: &str| {
        format!(
            "<button onclick=\"card.hidden = false; clock.textContent = Math.random()\">Open</button>
            <div id=card hidden style='background:{colour};height:200px'>Tea <i id=clock style='display:block'></i>
            <b style='display:block;width:10px;height:10px;background:DOT'></b></div>"
        )
    };
    let (bench, _agent, _node) = Bench::remote(&page("#cde").replace("DOT", "red"));
    let plan = |more: &str| {
        format!(
            "timeout_ms: 2s, steps: [launch_app, tap: Open],
             success_criteria: [screenshot_matches: {{name: card, selector: {{id: card}}, mask: [id: clock], {more}}}]"
        )
    };
    let missing = bench.run(&plan(""));
    assert!(missing["verified"] == false && text(&missing["summary"]).contains("--update-baselines"), "{missing}");
    assert_eq!(bench.run_with(&plan(""), &["--update-baselines"]).exits(3).json()["verified"], false);
    assert_eq!(Vec::from_iter(bench.lab.files("baselines").into_keys()), ["baselines/plan/card.web-390x844.png"]);
    bench.verify_offline(&bench.verifies(&plan("")));

    bench.show(&page("#cde").replace("DOT", "blue"));
    let unlike = bench.run(&plan(""));
    assert!(unlike["status"] == "failed" && text(&unlike["summary"]).contains("differ from its baseline"), "{unlike}");
    bench.lab.run(&["report", text(&unlike["task_id"]), "--output", "report.html"]).exits(0);
    assert!(bench.lab.read("report.html").matches("data:image/png").count() >= 3);
    bench.verifies(&plan("tolerance: 0.01"));
    bench.show(&page("#dce").replace("DOT", "red"));
    assert_eq!(bench.run(&plan("tolerance: 0.01"))["status"], "failed");
}

#[test]
#[ignore = "needs Chromium"]
fn a_screen_that_matched_its_baseline_before_the_tap_proves_nothing_of_it() {
    let bench = Bench::new("<p onclick=\"hit('go')\">Open</p>");
    let plan = "timeout_ms: 2s, steps: [launch_app, tap: Open], success_criteria: [screenshot_matches: home]";
    bench.run_with(plan, &["--update-baselines"]).exits(3);
    let result = bench.run_with(plan, &[]).exits(3).json();
    assert!(text(&result["summary"]).contains("before"), "{}", result["summary"]);
}

#[test]
#[ignore = "needs Chromium"]
fn one_operation_of_an_api_that_is_down_is_stubbed_across_origins() {
    let api = free_address();
    let bench = Bench::new(&format!(
        "<script>const ask = name => fetch('http://{api}/graphql', {{method: 'POST', credentials: 'include',
           headers: {{'Content-Type': 'application/json', Authorization: 'x'}}, body: JSON.stringify({{operationName: name, variables: {{id: 7, card: 'n0tkept'}}}})}})
           .then(reply => reply.json()).then(reply => reply.data, () => 'down');</script>
         <button onclick=\"Promise.all([ask('Basket'), ask('Viewer')]).then(all => say(all.join(' and ')))\">Load</button>"
    ));
    let plan = |id: u8| {
        format!(
            "timeout_ms: 3s, ignore_requests: [/graphql], also_apps: ['http://{api}'], steps: [launch_app,
               intercept: {{url: /graphql, method: POST, request_body: {{operationName: Basket}}, status: 200, body: {{data: tea}}}}, tap: Load],
             success_criteria: [text_present: tea and down, request_seen: {{url: /graphql, request_body: {{operationName: Basket, variables: {{id: {id}}}}}}}]"
        )
    };
    bench.verify_offline(&bench.verifies(&plan(7)));
    assert_eq!(bench.run(&plan(8))["status"], "failed");
    assert_eq!(has(bench.lab.files("home/evidence"), "n0tkept"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn observe_names_covers_options_and_icons_and_its_points_can_be_tapped() {
    let bench = Bench::new(
        "<p style='position:absolute;top:2000px'>Far away</p>
         <select aria-label=Size><option>Small<option>Large</select>
         <button onclick=\"say('Binned')\"><svg width=20 height=20><title>Delete</title></svg></button>
         <p><button>Pay</button></p><div style='position:relative;top:-80px;height:90px;background:#ccc'>We use cookies</div>",
    );
    bench.run("steps: [launch_app]");
    let outline = bench.lab.run(&["observe", "--platform", "web"]).exits(0).stdout;
    let line = |words: &str| outline.lines().find(|line| line.contains(words)).unwrap_or_else(|| panic!("{outline}"));
    assert!(line("Size").contains("Large") && line("\"Pay\"").contains("We use cookies"), "{outline}");
    assert!(outline.find("Pay") < outline.find("Far away"), "{outline}");
    let screen = bench.lab.json(&["observe", "--platform", "web"]);
    let elements = items(&screen["elements"]);
    let point = &elements.iter().find(|own| own["label"] == "Delete" && own["role"] == "button").unwrap()["point"];
    bench.verifies(&format!("steps: [launch_app, tap: {{point: {point}}}], success_criteria: [text_present: Binned]"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_suite_gets_more_browsers_only_if_its_plans_are_independent() {
    let bench = Bench::new("<button onclick=\"say('Visit ' + (localStorage.n = -~localStorage.n))\">Count</button>");
    let (lab, site) = (&bench.lab, bench.site.origin());
    lab.set("web.devices", Value::Null);
    let browsers =
        |results: &[Value]| BTreeSet::from_iter(results.iter().map(|own| text(&own["device_id"]).to_owned()));
    let suite = |flags: &[&str]| browsers(items(&lab.json(&[&["run", "plans"], flags].concat())["tasks"]));
    let flows = || {
        let ran = lab.json(&["maestro", "test", "flows", "--strict"]);
        browsers(&Vec::from_iter(items(&ran["flows"]).iter().map(|flow| flow["result"].clone())))
    };
    let write = |name: &str, launch: &str, shows: &str| {
        let plan = format!(
            "steps: [launch_app: {{clear_state: {launch}}}, tap: Count], success_criteria: [text_present: {shows}]"
        );
        lab.write(&format!("plans/{name}.yaml"), &format!("{{app_id: '{site}', {plan}}}"));
        let flow = format!("- launchApp: {{clearState: {launch}}}\n- tapOn: Count\n- assertVisible: {shows}");
        lab.write(&format!("flows/{name}.yaml"), &format!("url: {site}\n---\n{flow}"));
    };
    let (one, two) = (BTreeSet::from(["web-1".to_owned()]), BTreeSet::from(["web-1", "web-2"].map(str::to_owned)));

    write("a", "true", "Visit 1");
    write("b", "true", "Visit 1");
    assert_eq!((suite(&[]), flows()), (two.clone(), two));
    assert_eq!((suite(&["--repeat", "2"]), suite(&["--each-device"])), (one.clone(), one.clone()));
    let listed = lab.json(&["devices", "--platform", "web"]);
    assert_eq!(items(&listed["devices"]).len(), 1, "{listed}");

    // One that is held keeps no flow waiting.
    lab.run(&["run", "plans/a.yaml", "--device", "web-2", "--hold=30m", "--session", "other"]).exits(0);
    assert_eq!(flows(), one);
    lab.run(&["release", "--all"]).exits(0);
    let profiles = || fs::read_dir(lab.path("home/local-node/web")).unwrap().count();
    eventually("the spare browser is closed", || (profiles() == 1).then_some(()));

    // The second goes on from the first.
    write("b", "false", "Visit 2");
    assert_eq!(flows(), one);
    write("b", "false", "Visit");
    assert_eq!(suite(&[]), one);

    write("b", "true", "Visit 1");
    lab.run(&["stop"]).exits(0);
    lab.set("web.devices", json!(1));
    assert_eq!((suite(&[]), flows()), (one.clone(), one));
}
