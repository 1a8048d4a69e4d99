use std::collections::BTreeSet;

use tapproof_plan::policy::{Denial, Policy, Risk, Rule, matches_pattern};
use tapproof_types::device::DeviceKind::{self, Physical, Virtual};

use crate::NoFiles;

fn ruling(policy: &Policy, plan: &str, kind: DeviceKind, approved: &[Risk]) -> &'static str {
    let plan = crate::load("plan.yaml", plan.as_bytes(), &Default::default(), &NoFiles).unwrap();
    match policy.authorize(&plan, |_| kind, &BTreeSet::from_iter(approved.iter().copied())) {
        Ok(_) => "allowed",
        Err(Denial::NeedsApproval { .. }) => "needs approval",
        Err(Denial::Forbidden(_)) => "forbidden",
    }
}

#[test]
fn privileged_steps_are_free_only_on_throw_away_devices() {
    let (policy, plan) = (Policy::default(), "steps: [launch_app: {app_id: shop, clear_state: true}]");
    assert_eq!(ruling(&policy, plan, Virtual, &[]), "allowed");
    assert_eq!(ruling(&policy, plan, Physical, &[]), "needs approval");
    assert_eq!(ruling(&policy, plan, Physical, &[Risk::Privileged]), "allowed");
    let lowered = "steps: [launch_app: {app_id: shop, clear_state: true, risk: read_only}]";
    assert_eq!(ruling(&policy, lowered, Physical, &[]), "needs approval");
}

#[test]
fn a_plan_cannot_approve_itself_and_no_setting_frees_a_side_effect() {
    let plan = "{approved_risks: [external_side_effect], steps: [tap: {text: Pay, risk: external_side_effect}]}";
    let loose = Policy { external_side_effect: Rule::Allow, ..Policy::default() };
    assert_eq!(ruling(&loose, plan, Virtual, &[]), "needs approval");
    assert_eq!(ruling(&loose, plan, Virtual, &[Risk::ExternalSideEffect]), "allowed");
}

#[test]
fn no_approval_opens_an_app_or_scheme_that_is_not_listed() {
    let policy = Policy { allowed_apps: vec!["com.shop.*".into(), "https://shop.example".into()], ..Policy::default() };
    for (step, wanted) in [
        ("launch_app: com.shop.beta", "allowed"),
        ("launch_app: com.bank", "forbidden"),
        ("open_url: 'https://shop.example/cart'", "allowed"),
        ("open_url: 'https://shop.example@bank.example/'", "forbidden"),
        ("open_url: 'tel:911'", "forbidden"),
        ("launch_app: 'file:///etc/passwd'", "forbidden"),
    ] {
        assert_eq!(ruling(&policy, &format!("steps: [tap: OK, {step}]"), Virtual, Risk::ALL), wanted, "{step}");
    }
}

#[test]
fn a_port_wildcard_fits_only_its_own_host() {
    let fits = ["http://127.0.0.1:8080", "http://127.0.0.1", "http://127.0.0.10:80"]
        .map(|origin| matches_pattern("http://127.0.0.1:*", origin));
    assert_eq!(fits, [true, true, false]);
}

#[test]
fn whatever_puts_a_physical_device_behind_the_proxy_needs_approval() {
    for plan in [
        "steps: [intercept: {url: /a, drop: true}]",
        "steps: [watch_traffic: /a]",
        "steps: [expect: [request_seen: /a]]",
        "success_criteria: [any_of: [response_changed: /a]]",
    ] {
        assert_eq!(ruling(&Policy::default(), plan, Physical, &[]), "needs approval", "{plan}");
        assert_eq!(ruling(&Policy::default(), plan, Virtual, &[]), "allowed", "{plan}");
    }
}
