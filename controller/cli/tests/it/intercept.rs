//! Responses changed on purpose, over HTTPS: on the mock phone, which makes real requests, and in Chromium.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use crate::harness::{Dialer, Finished, Lab, Site, browser_turn, eventually, items, text};

const CART: &str = r#"{"items": [{"title": "Tea", "price": 3.10}], "total": 3.10, "note": "",
    "user": {"name": "Ada Byron", "apiKey": "k-12345"}, "help": "mail ada@example.com"}"#;

fn cart_site() -> Site {
    let site = Site::serve_https(None);
    site.put("/api/cart", CART.to_owned());
    site
}

/// Runs a plan for the mock phone that ends by fetching the cart.
fn fetch_cart(lab: &Lab, site: &Site, rules: Value, criteria: Value) -> Finished {
    let open = json!({"open_url": format!("{}/api/cart?page=2&token=hush-hush", site.origin())});
    let loaded = json!({"expect": {"text_absent": "Loading"}, "timeout_ms": 60_000});
    let plan = json!({
        "platform": "mock", "app_id": "dev.tapproof.demo", "stable_ms": 0, "timeout_ms": 1000,
        "steps": ([&[json!("launch_app")], items(&rules), &[open, loaded]].concat()), "success_criteria": criteria,
    });
    lab.write("plan.json", &plan.to_string());
    lab.run(&["run", "plan.json", "--json"])
}

#[test]
fn a_changed_response_is_proved_from_redacted_evidence_that_verifies_offline() {
    let site = cart_site();
    let lab = Lab::new().trusting(&site);
    let changes = json!([{"path": "price", "action": "null"}, {"path": "user.apiKey", "action": "empty"}]);
    let rules = json!([{"intercept": {"url": "/api/cart", "changes": changes}}]);
    let criteria = json!([{"text_present": "price: null"}, {"response_changed": "/api/cart?page=2"}]);
    let result = fetch_cart(&lab, &site, rules, criteria).exits(0).json();

    let exchange = &result["exchanges"][0];
    assert_eq!(exchange["url"], format!("{}/api/cart?page=2&token=***REDACTED***", site.origin()));
    let change = json!({"change": 0, "path": "$.items[0].price", "action": "null", "applied": true,
        "before": 3.1, "after": null, "reason": "resolved_by_unique_suffix"});
    assert_eq!((&exchange["step"], &exchange["changes"][0]), (&json!(1), &change));
    let digest = text(&exchange["body"]["digest"]);
    let body = lab.read(&format!("home/evidence/blobs/{}/{digest}", &digest[..2]));
    assert_eq!(
        body,
        r#"{"items":[{"title":"Tea","price":null}],"total":3.1,"note":"","user":{"name":"***REDACTED***","apiKey":""},"help":"mail ***REDACTED***"}"#
    );
    assert!(!result["exchanges"].to_string().contains("k-12345"));

    let task = text(&result["task_id"]);
    lab.run(&["export", "--task", task, "--output", "bundle.zip"]).exits(0);
    lab.run(&["verify", "bundle.zip"]).exits(0);
    lab.run(&["report", "--task", task, "--format", "markdown", "--output", "report.md"]).exits(0);
    assert!(lab.read("report.md").contains("## Requests"));

    // The rule ended with its task, and the listener serves the next one.
    let criteria = json!([{"text_present": "price: 3.1"}, {"request_seen": {"url": "/api/cart", "status": 200}}]);
    fetch_cart(&lab, &site, json!([]), criteria).exits(0);
}

#[test]
fn an_intercept_that_matched_or_altered_nothing_prevents_verified() {
    let site = cart_site();
    let lab = Lab::new().trusting(&site);
    let (nulled, empty) = (|path| json!({"path": path, "action": "null"}), json!({"path": "note", "action": "empty"}));
    for (url, changes, why) in [
        ("/api/cart", json!([empty]), "$.note empty not applied (unchanged)"),
        ("/api/cart", json!([nulled("total"), nulled("totl")]), "totl null not applied (path_not_found)"),
        ("/api/basket", json!([nulled("total")]), "no such request was seen"),
    ] {
        let rules = json!([{"intercept": {"url": url, "changes": changes}}]);
        let result = fetch_cart(&lab, &site, rules, json!([{"text_present": "Tea"}])).exits(3).json();
        assert!(text(&result["summary"]).contains(why), "{result}");
    }
}

#[test]
fn what_held_before_a_response_says_nothing_of_it_and_an_earlier_request_nothing_of_a_tap() {
    let site = cart_site();
    let lab = Lab::new().trusting(&site);
    let (open, loaded) =
        (format!("open_url: {}/api/cart", site.origin()), "expect: {text_present: Tea, timeout_ms: 60s}");
    let seen = "expect: {request_seen: /api/cart}";
    for (steps, why) in [
        (format!("intercept: {{url: /api/cart, status: 500}}, expect: {{text_present: Settings}}, {open}"), "applied"),
        (format!("{open}, {loaded}, tap: Reload, {seen}"), "could not show that the last input changed anything"),
    ] {
        lab.write("plan.yaml", &format!("platform: mock\napp_id: dev.tapproof.demo\nsteps: [launch_app, {steps}]"));
        let result = lab.run(&["run", "plan.yaml", "--json"]).exits(3).json();
        assert!(text(&result["summary"]).contains(why), "{result}");
    }
}

#[test]
fn a_criterion_about_traffic_does_not_vouch_for_a_screen_that_was_judged_too_early() {
    let site = cart_site();
    let lab = Lab::new().trusting(&site);
    let steps = json!([
        "launch_app", {"intercept": {"url": "/api/cart", "changes": [{"path": "total", "action": "null"}]}},
        {"expect": {"text_absent": "null"}}, {"open_url": format!("{}/api/cart", site.origin())},
    ]);
    let criteria = json!([{"response_changed": "/api/cart"}]);
    let plan = json!({"platform": "mock", "app_id": "dev.tapproof.demo", "steps": steps, "success_criteria": criteria});
    lab.write("plan.json", &plan.to_string());
    assert_eq!(lab.run(&["run", "plan.json", "--json"]).exits(3).json()["verified"], false);
}

#[test]
fn a_device_that_distrusts_the_ca_is_told_so_by_name() {
    let site = cart_site();
    let lab = Lab::new().trusting(&site).with("mock.faults", json!(["distrust_proxy"]));
    let result = fetch_cart(&lab, &site, json!([]), json!([{"request_seen": "/api/cart"}])).exits(1).json();
    assert!(text(&result["summary"]).contains("ca_distrusted: the device refused"), "{result}");
}

#[test]
fn a_lent_proxy_reaches_no_private_origin_that_its_owner_did_not_list() {
    let site = cart_site();
    let (laptop, node) = (Lab::new().with("mock.devices", json!(0)), Lab::new().trusting(&site));
    let _agent = laptop.pair(&node, "rack", Dialer::Controller, &["--platform", "mock"]);
    let criteria = json!([{"text_present": "Request failed: 403"}, {"request_seen": "/api/cart"}]);
    let result = fetch_cart(&laptop, &site, json!([]), criteria).exits(3).json();
    assert_eq!(result["exchanges"][0]["fault"]["kind"], "origin_denied");
    assert_eq!(result["doubts"][0]["kind"], "traffic", "the refusal on the screen is the proxy's");

    let mut plan: Value = serde_json::from_str(&laptop.read("plan.json")).unwrap();
    plan["ignore_requests"] = json!([site.origin()]);
    laptop.write("plan.json", &plan.to_string());
    laptop.run(&["run", "plan.json"]).exits(0);
}

#[test]
#[ignore = "needs Chromium"]
fn the_refusal_of_a_lent_proxy_is_not_taken_for_the_app() {
    let (_turn, site) = (browser_turn(), Site::serve(None));
    site.put("/", "<p>Total NaN".to_owned());
    let (laptop, node) = (Lab::new(), Lab::new().with("web.devices", json!(1)));
    let _agent = laptop.pair(&node, "rack", Dialer::Controller, &["--platform", "web"]);
    let run = |steps: Value| {
        let plan = json!({
            "device_id": "rack/web-1", "app_id": site.origin(), "timeout_ms": 1000, "steps": steps,
            "success_criteria": [{"text_absent": "NaN"}],
        });
        laptop.write("plan.json", &plan.to_string());
        laptop.run(&["run", "plan.json", "--json"])
    };
    let launched = run(json!([{"watch_traffic": format!("{}/*", site.origin())}, "launch_app"])).exits(4).json();
    assert!(text(&launched["error"]["hint"]).contains("proxy.private_origins"), "{launched}");
    // The refusal is still on the screen.
    run(json!([])).exits(3).says("does not lend");
}

#[test]
fn a_response_that_is_too_large_to_change_ends_the_task_without_a_wait() {
    let site = cart_site();
    let lab = Lab::new().trusting(&site).with("proxy.response_bytes", json!(16));
    let intercept = "intercept: {url: /api/cart, changes: [{path: total, action: null}]}";
    let steps = format!("[launch_app, {intercept}, open_url: {}/api/cart]", site.origin());
    let rest = "timeout_ms: 1h\nsuccess_criteria: [text_present: 'total: null']";
    lab.write("plan.yaml", &format!("platform: mock\napp_id: dev.tapproof.demo\nsteps: {steps}\n{rest}"));
    lab.run(&["run", "plan.yaml"]).exits(5).says("could not be changed").says("proxy.response_bytes");
}

#[test]
fn requests_that_did_not_fit_in_the_record_are_a_doubt() {
    let site = cart_site();
    let lab = Lab::new().trusting(&site).with("proxy.recorded_exchanges", json!(0));
    let result = fetch_cart(&lab, &site, json!([{"watch_traffic": "*"}]), json!([{"text_present": "Tea"}]));
    assert!(text(&result.exits(3).json()["doubts"][0]["message"]).contains("proxy.recorded_exchanges"));
}

fn in_browser(lab: &Lab, site: &Site, steps: Value, criteria: Value) -> Value {
    let plan = json!({
        "platform": "web", "app_id": site.origin(), "timeout_ms": 60_000, "steps": steps, "success_criteria": criteria,
    });
    lab.write("plan.json", &plan.to_string());
    lab.json(&["run", "plan.json"])
}

#[test]
#[ignore = "needs Chromium"]
fn one_endpoint_returns_500_and_the_error_screen_and_the_hit_are_both_proven() {
    let (_turn, site) = (browser_turn(), cart_site());
    let page = "<button onclick='load()'>Refresh</button><p id=out></p><script>
        const load = () => fetch('/api/cart').then(r => r.ok ? r.json() : Promise.reject(r.status))
            .then(cart => `Total ${cart.total}`, why => why > 0 ? `Sorry, error ${why}` : 'You are offline')
            .then(text => out.textContent = text);
        load()</script>";
    site.put("/", page.to_owned());
    let (lab, url) = (Lab::new().with("web.devices", json!(1)).trusting(&site), format!("{}/api/cart", site.origin()));
    let steps = json!([
        "launch_app", {"expect": {"text_present": "Total 3.1"}},
        {"intercept": {"url": url, "drop": true}}, {"tap": "Refresh"}, {"expect": {"text_present": "You are offline"}},
        {"intercept": {"url": url, "status": 500}}, {"tap": "Refresh"},
    ]);
    let criteria = json!([{"text_present": "Sorry, error 500"}, {"request_seen": {"url": url, "status": 500}}]);
    let result = in_browser(&lab, &site, steps, criteria);
    let last = items(&result["exchanges"]).last().unwrap();
    assert_eq!(json!([last["step"], last["status"], last["server_status"]]), json!([5, 500, 200]));

    // The rules end with their task.
    let again = in_browser(&lab, &site, json!(["launch_app"]), json!([{"text_present": "Total 3.1"}]));
    assert_eq!(again["verified"], true, "{again}");
}

#[test]
#[ignore = "needs Chromium and Swagger UI"]
fn swagger_ui_shows_the_specification_as_it_was_changed() {
    let (_turn, site) = (browser_turn(), Site::serve_https(Some(Site::tool("swagger-ui"))));
    let page = "<meta name=viewport content='width=device-width'><link rel=stylesheet href=swagger-ui.css>
        <div id=ui></div><script src=swagger-ui-bundle.js></script>
        <script>SwaggerUIBundle({url: '/openapi.json', dom_id: '#ui', validatorUrl: null})</script>";
    site.put("/", page.to_owned());
    let paths = json!({"/pets": {"get": {"summary": "List", "responses": {"200": {"description": "Pets"}}}}});
    let specification = json!({"openapi": "3.0.3", "info": {"title": "Pet shop", "version": "1"}, "paths": paths});
    site.put("/openapi.json", specification.to_string());
    let lab = Lab::new().with("web.devices", json!(1)).trusting(&site);
    let changes = json!([{"path": "info.title", "value": "Zoo"}, {"path": "$.paths['/pets']", "action": "missing"}]);
    let steps = json!([{"intercept": {"url": "127.0.0.1/openapi.json", "changes": changes}}, "launch_app"]);
    let criteria = json!([
        {"text_present": "Zoo"}, {"text_present": "No operations defined"}, {"response_changed": "/openapi.json"},
    ]);
    assert_eq!(in_browser(&lab, &site, steps, criteria)["verified"], true);
}

#[test]
#[ignore = "needs Chromium"]
fn the_proxy_costs_a_browser_neither_its_storage_nor_its_checks_of_certificates() {
    let (_turn, site, lab) = (browser_turn(), Site::serve(None), Lab::new().with("web.devices", json!(1)));
    let count =
        "<body><script>document.body.append(`Visit ${localStorage.n = Number(localStorage.n ?? 0) + 1}`)</script>";
    site.put("/", count.to_owned());
    in_browser(&lab, &site, json!(["launch_app"]), json!([{"text_present": "Visit 1"}]));
    in_browser(&lab, &site, json!([{"watch_traffic": "/api"}, "launch_app"]), json!([{"text_present": "Visit 2"}]));

    let impostor = Site::serve_https_sending(None, &lab.run(&["proxy", "certificate"]).exits(0).stdout);
    impostor.put("/", "<p>Bank".to_owned());
    let launch = ["run", "--platform", "web", "--app", &impostor.origin(), "--step", "launch_app"];
    lab.run(&launch).exits(1).says("ERR_CERT_AUTHORITY_INVALID");
}

#[test]
#[ignore = "needs Chromium"]
#[cfg(target_os = "linux")]
fn another_programs_request_satisfies_no_criterion() {
    let (_turn, site, lab) = (browser_turn(), Site::serve(None), Lab::new().with("web.devices", json!(1)));
    let page = "<p>Waiting<script>fetch('/hit?name=page');
        setInterval(async () => (await fetch('/go')).ok && (document.body.textContent = 'Over'), 200)</script>";
    site.put("/", page.to_owned());
    let plan = json!({
        "platform": "web", "app_id": site.origin(), "timeout_ms": 1000,
        "steps": [{"launch_app": {}, "timeout_ms": 60_000}, {"expect": {"text_present": "Over"}, "timeout_ms": 60_000}],
        "success_criteria": [{"request_seen": {"url": "/hit?name=pay", "method": "POST"}}],
    });
    lab.write("plan.json", &plan.to_string());
    let run = lab.start(&["run", "plan.json", "--json"]);
    eventually("the page is open", || site.hits().pop());

    let listener = text(&lab.json(&["proxy", "status"])["nodes"][0]["listeners"][0]["address"]).to_owned();
    let home = lab.path("home").canonicalize().unwrap().display().to_string();
    let fence = std::fs::read_dir("/proc").unwrap().flatten().find_map(|process| {
        let line = std::fs::read_to_string(process.path().join("cmdline")).ok().filter(|line| line.contains(&home))?;
        Some(line.split_once("--proxy-server=socks5://")?.1.split(['\0', ' ']).next()?.to_owned())
    });
    let socks = [&[5, 1, 0, 5, 1, 0, 3, 9], &b"127.0.0.1"[..], &site.port.to_be_bytes()].concat();
    for (port, opening, origin) in [(listener, Vec::new(), site.origin()), (fence.unwrap(), socks, String::new())] {
        let request = format!("POST {origin}/hit?name=pay HTTP/1.1\r\nconnection: close\r\n\r\n");
        let mut stream = TcpStream::connect(port).unwrap();
        stream.write_all(&[&opening, request.as_bytes()].concat()).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    assert_eq!(site.hits(), ["page", "pay", "pay"]);
    site.put("/go", String::new());
    run.finish().exits(1).says("no such request was seen").says("from other programs");
}
