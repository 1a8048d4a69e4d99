//! The node checks the grant and its owner's policy against what is really on screen. The stricter side wins.

use tapproof_plan::policy::Risk;
use tapproof_protocol::{Reply, Request, task::StepStatus};
use tapproof_types::error::Code;

use crate::lab::{Lab, assert_ends, assert_verified, plan, plan_on};

#[tokio::test(start_paused = true)]
async fn the_owner_refuses_a_plan_before_its_first_step() {
    for (config, says) in
        [("allowed_apps = ['com.shop.*']", "does not allow the app"), ("privileged = 'deny'", "denies `privileged`")]
    {
        let mut lab = Lab::start(&format!("[policy]\n{config}")).await;
        assert_ends(
            &lab.run(&plan("tap: About, set_permission: camera", "text_present: About")).await,
            "blocked",
            says,
        );
        assert!(lab.phone.record().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn an_app_that_is_not_allowed_is_neither_tapped_nor_shown() {
    let mut lab = Lab::start("[policy]\nallowed_apps = ['dev.tapproof.*']").await;
    lab.phone.misbehave("other_app after home.settings".parse().unwrap());
    let result =
        lab.run(&(plan("tap: Settings, tap: Dark mode", "text_present: On") + "also_apps: [com.example.other]")).await;
    assert_ends(&result, "blocked", "com.example.other");
    assert_eq!((result.steps[2].status, lab.phone.taps().len()), (StepStatus::Denied, 1));
    assert!(lab.controller.blobs.values().all(|blob| !String::from_utf8_lossy(blob).contains("Dark mode")));
    assert_eq!(lab.controller.observe().await.unwrap_err().code, Code::PolicyDenied);
}

#[tokio::test(start_paused = true)]
async fn steps_act_in_another_app_only_if_the_plan_names_it() {
    for (also, taps) in [("", 1), ("also_apps: [com.example.other]", 2)] {
        let mut lab = Lab::start("").await;
        lab.phone.misbehave("other_app after home.settings".parse().unwrap());
        let result = lab.run(&(plan("tap: Settings, tap: Dark mode", "text_present: Dark mode is On") + also)).await;
        assert_ends(&result, "failed", "com.example.other is in front");
        assert_eq!(lab.phone.taps().len(), taps);
    }
}

#[tokio::test(start_paused = true)]
async fn a_risky_label_blocks_before_the_tap_and_names_the_flag() {
    let mut lab = Lab::start("[policy]\nrisky_labels = ['pay', 'checkout']").await;
    lab.run(&plan("tap: {id: home.more}", "")).await;
    let seen = lab.controller.observe().await.unwrap().screen;
    let button = seen.elements.iter().find(|element| element.identifier.as_deref() == Some("more.pay")).unwrap();
    let (x, y) = (button.bounds.centre().x * 1000 / 390, button.bounds.centre().y * 1000 / 844);
    for target in ["{id: more.pay}".to_owned(), format!("{{point: {{x: {x}, y: {y}}}}}")] {
        let result = lab.run(&plan(&format!("tap: {{id: home.more}}, tap: {target}"), "text_present: Payments")).await;
        assert_ends(&result, "blocked", "risky label");
        assert!(result.error.unwrap().hint.unwrap().contains("--approve external_side_effect"));
    }
    assert_eq!(lab.phone.taps_on("more.pay"), 0);
    lab.controller.approved.insert(Risk::ExternalSideEffect);
    assert_verified(&lab.run(&plan_on("pay", "tap: {id: pay.button}", "text_present: 'Payments: 1'")).await);
}

#[tokio::test(start_paused = true)]
async fn a_captured_url_is_checked_after_it_is_filled_in() {
    let steps = "tap: Settings, input_text: {target: {id: settings.search}, text: 'tel:911'}, \
                 capture: {target: {id: settings.search}, as: link}, open_url: '${link}'";
    let mut lab = Lab::start("").await;
    assert_ends(&lab.run(&plan(steps, "text_present: Calling")).await, "blocked", "`tel:`");
    assert!(lab.phone.record().iter().all(|act| act.step() != "open_url"));
}

#[tokio::test(start_paused = true)]
async fn a_grant_is_for_one_plan() {
    let mut lab = Lab::start("").await;
    let mut task = lab.controller.lease(&plan("tap: About", "text_present: About")).await.unwrap();
    task.segment.plan.goal = "another".into();
    assert_eq!(lab.controller.send(&task).await.unwrap_err().code, Code::PolicyDenied);
}

#[tokio::test(start_paused = true)]
async fn the_owner_limits_each_controller_to_its_devices_and_apps() {
    let config = "[node.controllers]\nlaptop = { allowed_apps = ['com.shop'] }\nguest = { devices = ['emulator-*'] }";
    let mut lab = Lab::start(config).await;
    assert_ends(&lab.run(&plan("", "text_present: About")).await, "blocked", "does not allow the app");
    let mut guest = lab.second_controller("guest").await;
    assert_eq!(guest.observe().await.unwrap_err().code, Code::DeviceUnavailable);
    assert!(guest.inventory.devices.is_empty() && !lab.controller.inventory.devices.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_second_joiner_has_its_invites_limits_and_an_unlisted_controller_gets_nothing() {
    let lab = Lab::start("[node.controllers]\nlaptop = { allowed_apps = ['com.shop'] }").await;
    let mut second = lab.second_controller("laptop").await;
    assert_ends(&second.run(&plan("", "text_present: About")).await, "blocked", "does not allow the app");

    let mut unlisted = Lab::start("[node.controllers]\nci = {}").await;
    assert_eq!(unlisted.controller.observe().await.unwrap_err().code, Code::DeviceUnavailable);
    let Ok(Reply::Diagnoses { checks }) = unlisted.controller.ask(Request::Doctor {}).await else { panic!() };
    assert!(checks.iter().any(|check| !check.ok && check.detail.contains("lends nothing to laptop")));
    assert_verified(
        &unlisted.second_controller("ci").await.run(&plan("tap: Settings", "text_present: Dark mode")).await,
    );
}

#[tokio::test(start_paused = true)]
async fn a_screen_over_the_owners_limit_names_the_setting() {
    let mut lab = Lab::start("node.max_elements = 2").await;
    lab.run(&plan("", "text_present: Demo")).await;
    let screen = lab.controller.observe().await.unwrap().screen;
    assert!(screen.truncated && screen.doubts[0].message.contains("over 2 elements (node.max_elements)"), "{screen:?}");
}

#[tokio::test(start_paused = true)]
async fn a_segment_runs_only_from_a_place_that_its_plan_leads_to() {
    let mut lab = Lab::start("").await;
    let mut task = lab.controller.lease(&plan("tap: About", "text_present: About")).await.unwrap();
    task.segment.journal = vec![tapproof_protocol::event::Fact::StepStarted { index: 1, path: None }];
    lab.controller.send(&task).await.unwrap();
    assert_eq!(lab.controller.result(&task).await.error.unwrap().code, Code::InvalidRequest);
    assert!(lab.phone.record().is_empty());
}
