//! Real Chromium: jobs in third-party apps, and the manual's recipes.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::harness::{Dialer, Lab, Running, Site, browser_turn, eventually, example, items, text};

const LEND_BROWSER: [&str; 4] = ["--platform", "web", "--allow-app", "http://127.0.0.1:*"];

fn with_browser() -> Lab {
    Lab::new().with("web.devices", json!(1))
}

#[test]
#[ignore = "needs Chromium and TodoMVC"]
fn the_todomvc_job_is_verified_through_a_remote_agent_in_each_dial_direction() {
    let (_turn, site) = (browser_turn(), Site::fetched("todomvc"));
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
                stored.iter().any(|file| tapproof_types::ids::Digest::of(file).as_str() == evidence["sha256"])
            };
            assert!(evidence.filter(is_stored).count() >= 5, "{kind}");
        }
    }
}

#[test]
#[ignore = "needs Chromium and TiddlyWiki"]
fn the_tiddlywiki_job_is_verified_unless_the_deletion_is_called_off() {
    let (_turn, site, lab, node) = (browser_turn(), Site::fetched("tiddlywiki"), Lab::new(), with_browser());
    let _agent = lab.pair(&node, "rack", Dialer::Node, &LEND_BROWSER);
    let (plan, address) = (example("tiddlywiki.yaml"), format!("site={}", site.origin()));
    assert_eq!(lab.json(&["run", &plan, "--var", &address])["verified"], true);

    let called_off = fs::read_to_string(&plan).unwrap().replace("tap: OK", "tap: Cancel");
    let (steps, _) = called_off.split_once("success_criteria:").unwrap();
    lab.write("kept.yaml", &format!("{steps}  - expect: {{criteria: [text_absent: Tea shops], timeout_ms: 1s}}\n"));
    let kept = lab.run(&["run", "kept.yaml", "--var", &address, "--json"]).json();
    assert!(kept["status"] == "failed" && text(&kept["summary"]).contains("is still there"), "{}", kept["summary"]);
}

#[test]
#[ignore = "needs Chromium, Node.js and TiddlyWiki"]
fn a_note_that_tiddlywiki_shows_and_its_server_refuses_is_not_verified() {
    let (_turn, lab, node) = (browser_turn(), Lab::new(), with_browser());
    let _agent = lab.pair(&node, "rack", Dialer::Node, &LEND_BROWSER);

    let plan = "{platform: web, app_id: '${site}', timeout_ms: 60s, steps: [launch_app, scroll_to: new tiddler,
        tap: new tiddler, expect: [text_present: Draft of 'New Tiddler'], input_text: {text: Tea, clear_existing: true},
        tap: Confirm changes to this tiddler], success_criteria: [element_present: {role: heading, text: Tea}]}";
    lab.write("note.yaml", plan);
    let refuse = r#"/*\
title: $:/refuse.js
type: application/javascript
module-type: route
\*/
Object.assign(exports, {methods: ["PUT"], path: /\/Tea$/, info: {priority: 200}, handler: (_, reply) => reply.writeHead(500).end()});"#;
    let run = |wiki: &str| {
        lab.write(
            &format!("{wiki}/tiddlywiki.info"),
            r#"{"plugins": ["tiddlywiki/tiddlyweb", "tiddlywiki/filesystem"], "themes": ["tiddlywiki/vanilla"]}"#,
        );
        let mut command = Command::new("node");
        command.arg(Site::tool("tiddlywiki").join("package/tiddlywiki.js")).arg(lab.path(wiki));
        let mut server = Running::start(command.args(["--listen", "port=0"]));
        let site = server.await_word("http://127.0.0.1:");
        lab.run(&["run", "note.yaml", "--var", &format!("site={site}"), "--json"]).json()
    };
    let saved = run("sound");
    assert_eq!(saved["verified"], true, "{}", saved["summary"]);
    assert!(lab.read("sound/tiddlers/Tea.tid").contains("title: Tea"));

    lab.write("broken/tiddlers/refuse.js", refuse);
    let lost = run("broken");
    assert_eq!((&lost["verified"], &lost["doubts"][0]["kind"]), (&json!(false), &json!("write_refused")), "{lost}");
    assert!(text(&lost["summary"]).contains("/recipes/default/tiddlers/Tea was answered 500"), "{}", lost["summary"]);
}

#[test]
#[ignore = "needs Chromium and Swagger UI"]
fn a_call_from_swagger_ui_is_verified_unless_its_server_fails_it() {
    let (_turn, site, lab, node) = (browser_turn(), Site::fetched("swagger-ui"), Lab::new(), with_browser());
    let _agent = lab.pair(&node, "rack", Dialer::Node, &LEND_BROWSER);
    let run = |status: u16| {
        let post = json!({"post": {"summary": "Place an order", "responses": {}}});
        let spec = json!({"openapi": "3.0.0", "info": {"title": "Tea"}, "paths": {format!("/api?ms=0&status={status}"): post}});
        site.put(
            "/",
            format!(
                "<meta name=viewport content='width=device-width'><link rel=stylesheet href=swagger-ui.css>
            <div id=ui></div><script src=swagger-ui-bundle.js></script>
            <script>SwaggerUIBundle({{spec: {spec}, dom_id: '#ui', validatorUrl: null}})</script>"
            ),
        );
        let steps =
            ["launch_app", "tap: Place an order", "tap: Try it out", "tap: Execute", "scroll_to: Server response"];
        let plan = json!({
            "platform": "web", "app_id": site.origin(), "timeout_ms": "60s", "success_criteria": [{"text_present": "Server response"}],
        });
        lab.write("call.json", &plan.to_string());
        let steps = steps.into_iter().flat_map(|step| ["--step", step]);
        lab.run(&["run", "call.json", "--json"].into_iter().chain(steps).collect::<Vec<_>>()).json()
    };
    let (placed, failed) = (run(201), run(503));
    assert_eq!(placed["verified"], true, "{}", placed["summary"]);
    assert!(failed["status"] == "completed" && text(&failed["summary"]).contains("/api was answered 503"), "{failed}");
}

#[test]
#[ignore = "needs Chromium"]
#[cfg(target_os = "linux")]
fn a_killed_agent_leaves_no_browser_behind() {
    let (_turn, site, laptop, node) = (browser_turn(), Site::serve(None), Lab::new(), with_browser());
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
        (browser_turn(), Site::serve(Some(example("shop").into())), Lab::new(), with_browser());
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

#[test]
#[ignore = "needs Chromium"]
fn a_browser_whose_sandbox_fails_gives_way_to_the_next_that_is_installed() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (_turn, lab, path) = (browser_turn(), with_browser(), std::env::var("PATH").unwrap());
    let mut folders = std::env::split_paths(&path);
    let real = folders.find_map(|folder| {
        ["chromium", "google-chrome"].map(|name| folder.join(name)).into_iter().find(|own| own.exists())
    });
    lab.write("bin/chromium", "#!/bin/sh\necho '[1:1:FATAL:zygote_host_impl_linux.cc] No usable sandbox!' >&2\nexit 1");
    fs::set_permissions(lab.path("bin/chromium"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink(real.unwrap(), lab.path("bin/chromium-browser")).unwrap();
    let mut doctor = lab.command(&["doctor"]);
    doctor.env("PATH", format!("{}:{path}", lab.path("bin").display()));
    let report = Running::start(&mut doctor).finish().says("bin/chromium-browser");
    assert!(!report.mentions("sandbox"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_that_is_not_lent_uses_the_proxy_that_the_environment_names() {
    // The site stands in for the proxy: it is asked for the whole URL.
    let (_turn, lab, proxy) = (browser_turn(), with_browser(), Site::serve(None));
    proxy.put("http://shop.invalid:80/", "<p>Through the proxy".to_owned());
    let launch = ["run", "--platform", "web", "--app", "http://shop.invalid/", "--step", "launch_app"];
    let mut command = lab.command(&[&launch[..], &["--assert-text", "Through the proxy"]].concat());
    command.env("HTTP_PROXY", proxy.origin()).env("NO_PROXY", "");
    Running::start(&mut command).finish().exits(0);
}
