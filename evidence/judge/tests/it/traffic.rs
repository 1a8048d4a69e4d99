//! What the proxy's record of requests proves, and what it leaves in doubt.

use serde_json::{Value, json};
use tapproof_plan::{
    Action,
    traffic::{Exchange, Fault, FaultKind, TUNNEL},
};
use tapproof_protocol::event::{Delivery, Fact, Purpose};

use crate::story::{Story, Verdict};

fn exchange(method: &str, status: u16) -> Exchange {
    let (method, url, status) = (method.to_owned(), "http://shop.test/save".to_owned(), Some(status));
    Exchange { method, url, status, server_status: status, ..Exchange::default() }
}

fn faulty(method: &str, kind: FaultKind) -> Exchange {
    let fault = Some(Fault { kind, message: "it broke".to_owned() });
    Exchange {
        status: None,
        server_status: None,
        fault,
        url: "https://shop.test/save".to_owned(),
        ..exchange(method, 0)
    }
}

impl Story {
    fn request(self, exchange: Exchange) -> Self {
        let requested_ms = self.now_ms;
        self.say(Fact::Exchange(Box::new(Exchange { requested_ms, ..exchange })))
    }
}

#[test]
fn a_request_counts_if_it_fits_and_the_last_input_made_it() {
    let plan = |seen: &str| Story::of(&format!("steps: [tap: Save]\nsuccess_criteria: [request_seen: {{{seen}}}]"));
    let seen = |seen: &str, made| plan(seen).act("Save").request(made).settle("Save");
    seen("url: /save, method: POST, status: 201", exchange("POST", 201)).is_verified();
    seen("url: /save, status: 201", exchange("POST", 200)).fails("the status differs");
    seen("url: /save, method: POST", exchange("GET", 200)).fails("no such request was seen");
    seen("url: shop.test/save", faulty(TUNNEL, FaultKind::CertificatePinned)).fails("was seen (").notes("it broke");
    assert!(!seen("url: bank.test/save", faulty(TUNNEL, FaultKind::CertificatePinned)).summary.contains("it broke"));
    plan("url: /save").request(exchange("GET", 200)).act("Save").settle("Save").has_doubt("no_effect", "");
}

#[test]
fn an_intercept_must_have_changed_a_response_before_the_criteria_held() {
    let plan = "steps: [intercept: {url: /save, status: 404}, tap: Save]\nsuccess_criteria: [text_present: Gone]";
    let ruled = || Story::of(plan).begin().end().act("Save");
    let met = |status| Exchange { step: Some(0), status: Some(status), ..exchange("GET", 200) };
    assert!(ruled().history.awaits_traffic() && !ruled().request(met(404)).history.awaits_traffic());
    ruled().request(met(404)).settle("Gone").is_verified();
    ruled().settle("Gone").has_doubt("traffic", "step 1 (intercept");
    ruled().request(met(200)).settle("Gone").has_doubt("traffic", "it altered nothing");
    let late = ruled().verifying().read("Gone").request(met(404)).wait(300).read("Gone").finish();
    ruled().verifying().read("Gone").request(met(404)).blink().rest("Gone").finish().is_verified();
    ruled().verifying().read("Save").request(met(404)).rest("Gone").finish().is_verified();
    late.has_doubt("traffic", "only after the criteria had come to hold");
    ruled().request(Exchange { step: Some(1), ..met(404) }).settle("Gone").ends("inconclusive", "not in force");
    Story::of(plan).request(met(404)).finish().ends("inconclusive", "not in force");
}

fn phone(steps: &str, criteria: &str) -> Story {
    let plan =
        format!("platform: android\napp_id: {}\nsteps: [{steps}]\nsuccess_criteria: [{criteria}]", crate::screens::APP);
    Story::of(&plan).begin().end()
}

#[test]
fn a_phone_is_given_a_second_to_draw_a_changed_response() {
    let changed = || Exchange { step: Some(0), status: Some(404), ..exchange("GET", 200) };
    let ruled = || {
        phone("intercept: {url: /save, status: 404}, tap: Save", "text_present: Gone").act("Save").request(changed())
    };
    ruled().settle("Gone").fails("only just got a changed response");
    ruled().wait(1_000).settle("Gone").is_verified();
    ruled().wait(1_000).request(changed()).settle("Gone").is_verified();
}

#[test]
fn on_a_phone_a_write_that_the_proxy_saw_fail_is_weighed_as_on_the_web() {
    let watching = || phone("watch_traffic: /save, tap: Save", "text_present: Saved");
    let saving = |made| watching().act("Save").request(made).settle("Saved");
    saving(exchange("POST", 500)).has_doubt("write_refused", "was answered 500");
    saving(exchange("POST", 409)).has_doubt("write_refused", "was answered 409");
    saving(faulty("PUT", FaultKind::ServerUnreachable)).has_doubt("write_refused", "server_unreachable");
    for harmless in [
        exchange("POST", 302),
        exchange("GET", 500),
        faulty("PUT", FaultKind::Abandoned),
        faulty(TUNNEL, FaultKind::CaDistrusted),
    ] {
        saving(harmless).is_verified();
    }
    watching().request(exchange("POST", 500)).act("Save").settle("Saved").is_verified();
    watching().act("Save").verifying().read("Save").request(exchange("POST", 409)).rest("Saved").finish().is_verified();
    watching()
        .act("Save")
        .verifying()
        .rest("Saved")
        .request(exchange("POST", 409))
        .finish()
        .has_doubt("write_refused", "");
    let on_web = Story::of("steps: [tap: Save]\nsuccess_criteria: [text_present: Saved]").act("Save");
    on_web.request(exchange("POST", 500)).settle("Saved").is_verified();
}

#[test]
fn a_request_is_quoted_with_its_device_and_a_response_must_have_been_changed() {
    let seen = |criterion: &str| Story::of(&format!("steps: [tap: Save]\nsuccess_criteria: [{criterion}]"));
    let result = seen("request_seen: /save").act("Save").request(exchange("GET", 200)).settle("Save");
    assert!(
        result.assertions[0].observed.as_ref().unwrap().contains("/save") && result.exchanges[0].device_id.is_some()
    );
    seen("response_changed: /save").act("Save").request(exchange("GET", 200)).settle("Save").fails("was not changed");
    // It was sent in the very millisecond in which the input began.
    let begun = seen("request_seen: /save").begin().read("Save").intend(Purpose::Step).request(exchange("GET", 200));
    begun.say(Fact::Receipt { delivery: Delivery::Sent }).end().settle("Save").is_verified();
}

#[test]
fn each_change_of_an_intercept_must_have_altered_its_field_or_found_its_value_there() {
    let plan = crate::story::plan(
        "steps: [intercept: {url: /save, changes: [{path: a, action: 'null'}, {path: b, action: 'null'}]}]",
    );
    let Action::Intercept(rule) = &plan.steps[0].action else { panic!() };
    let is_applied = |step, method: &str, second: Value| {
        let mut changes = json!([{"change": 0, "path": "a", "action": "null", "applied": true}, {"change": 1, "path": "b", "action": "set", "applied": false}]);
        changes[1].as_object_mut().unwrap().extend(second.as_object().unwrap().clone());
        let made =
            Exchange { step: Some(step), changes: serde_json::from_value(changes).unwrap(), ..exchange(method, 200) };
        let why = tapproof_judge::unapplied(0, rule, &[made]);
        assert!(why.as_ref().is_none_or(|why| why.starts_with("b ") || why.contains("no such request")), "{why:?}");
        why.is_none()
    };
    assert!(is_applied(0, "GET", json!({"applied": true})) && is_applied(0, "GET", json!({"reason": "unchanged"})));
    assert!(!is_applied(1, "GET", json!({"applied": true})) && !is_applied(0, TUNNEL, json!({"applied": true})));
    assert!(!is_applied(0, "GET", json!({"reason": "path_not_found"})));
    assert!(!is_applied(0, "GET", json!({"reason": "unchanged", "action": "missing"})));
}

#[test]
fn it_is_the_criteria_about_the_screen_that_must_follow_a_changed_response() {
    let plan = "steps: [intercept: {url: /save, status: 404}, tap: Save, expect: [text_present: Gone]]\nsuccess_criteria: [request_seen: /save]";
    let met = || Exchange { step: Some(0), status: Some(404), ..exchange("GET", 200) };
    let tapped = || Story::of(plan).begin().end().act("Save");
    tapped().request(met()).expect("Gone").settle("Gone").is_verified();
    tapped().expect("Gone").request(met()).settle("Gone").has_doubt("traffic", "only after");
}

#[test]
fn each_rule_and_each_input_gives_a_phone_its_own_second() {
    let changed = |step| Exchange { step: Some(step), status: Some(404), ..exchange("GET", 200) };
    let rule = "intercept: {url: /save, status: 404}";
    let ruled = || phone(&format!("{rule}, {rule}, tap: Save"), "text_present: Gone").begin().end();
    let both = |story: Story| story.request(changed(0)).wait(1_000).request(changed(1));
    both(ruled().act("Save")).settle("Gone").fails("only just got");
    both(ruled()).wait(1_000).act("Save").request(changed(0)).settle("Gone").fails("only just got");
    both(ruled().act("Save")).verifying().wait(999).read("Gone").wait(250).read("Gone").finish().is_verified();
}

#[test]
fn only_a_devices_own_rules_are_waited_for_and_a_dismissal_gets_no_credit_for_a_request() {
    let plan = "platform: web\napp_id: http://shop.test\ndevices: {a: web, b: web}\n\
                steps: [{intercept: {url: /save, status: 404}, device: b}]";
    assert!(!Story::of(plan).history.awaits_traffic());
    let story = Story::of("steps: [tap: Save]\nsuccess_criteria: [request_seen: /save]").act("Save").verifying();
    let dismissed = story.read("OK").touch(Purpose::Dismiss).request(exchange("POST", 200));
    dismissed.rest("Shop").finish().has_doubt("interference", "");
}
