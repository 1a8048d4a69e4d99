//! Responses changed on purpose, over HTTPS: on the mock phone, which makes real requests, and in Chromium.

use serde_json::{Value, json};

use crate::harness::{Dialer, Finished, Lab, Site, items, one_browser_at_a_time, text};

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
        (format!("{open}, {loaded}, tap: Reload, {seen}"), "nothing shows that this step had an effect"),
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
    let result = fetch_cart(&laptop, &site, json!([]), criteria).exits(0).json();
    assert_eq!(result["exchanges"][0]["fault"]["kind"], "origin_denied");
}

#[test]
#[ignore = "needs Chromium"]
fn the_refusal_of_a_lent_proxy_is_not_taken_for_the_app() {
    let (_turn, site) = (one_browser_at_a_time(), Site::serve(None));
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
    run(json!([])).exits(1);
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
    let (_turn, site) = (one_browser_at_a_time(), cart_site());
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

    // Without the proxy, the browser meets the site's own CA, which it was never told to trust.
    let direct = lab.run(&["run", "--platform", "web", "--app", &site.origin(), "--step", "launch_app", "--json"]);
    assert!(text(&direct.json()["summary"]).contains("ERR_CERT_AUTHORITY_INVALID"));
}

#[test]
#[ignore = "needs Chromium and Swagger UI"]
fn swagger_ui_shows_the_specification_as_it_was_changed() {
    let (_turn, site) = (one_browser_at_a_time(), Site::serve_https(Some(Site::tool("swagger-ui"))));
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
