//! An action lands on the one right element, at most once.

use tapproof_protocol::{Request, task::StepStatus};

use crate::lab::{Lab, assert_ends, assert_verified, plan, plan_on, run};

fn pay() -> String {
    plan_on("pay", "tap: {id: pay.button}, tap: {id: pay.back}", "text_absent: Payments")
}

#[tokio::test(start_paused = true)]
async fn a_swallowed_tap_fails_the_criterion_and_is_not_repeated() {
    let (result, phone) =
        run(&["ignore on pay.button"], &plan_on("pay", "tap: {id: pay.button}", "text_present: 'Payments: 1'")).await;
    assert_ends(&result, "failed", "Payments: 1");
    assert_eq!(phone.taps_on("pay.button"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_toggle_that_redraws_late_is_tapped_once() {
    let (result, phone) =
        run(&["slow_redraw 2s"], &plan("tap: Settings, tap: Dark mode", "text_present: Dark mode is On")).await;
    assert_verified(&result);
    assert_eq!(phone.taps(), ["home.settings", "settings.dark_mode"]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_or_missing_reply_does_not_pay_twice() {
    for fault in ["lose_reply on pay.button", "hang_action on pay.button"] {
        let (result, phone) = run(&[fault], &pay()).await;
        assert_ends(&result, "inconclusive", "not repeated");
        assert_eq!((result.steps[3].status, result.steps[4].status), (StepStatus::Unknown, StepStatus::Skipped));
        assert_eq!(phone.payments(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn only_what_was_provably_not_sent_is_tried_again_and_only_within_the_budget() {
    let (result, phone) = run(&["refuse 1 on pay.button"], &pay()).await;
    assert_verified(&result);
    assert_eq!((phone.payments(), result.steps[3].attempts, result.metrics.retries), (1, 2, 1));
    let (result, phone) = run(&["refuse 2 on pay.button"], &pay()).await;
    assert_eq!((result.verified, phone.payments()), (false, 0));
}

#[tokio::test(start_paused = true)]
async fn times_is_honoured() {
    let (result, _) = run(&[], &plan_on("pay", "tap: {id: pay.button, times: 2}", "text_present: 'Payments: 2'")).await;
    assert_verified(&result);
}

#[tokio::test(start_paused = true)]
async fn an_inert_pin_is_not_tapped_and_the_button_is_offered() {
    let (result, phone) = run(&[], &plan_on("map", "tap: HQ", "text_present: Directions are ready")).await;
    assert_ends(&result, "failed", "HQ, 548 Market St");
    assert_eq!(phone.taps().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn several_matches_are_an_error_that_lists_them() {
    let (result, phone) =
        run(&[], &plan_on("list", "tap: {id: list.delete, optional: true}", "text_present: 1999 left")).await;
    assert_ends(&result, "failed", "elements match");
    assert!(result.error.unwrap().hint.unwrap().contains("near: \"Row 1\""));
    assert_eq!(phone.taps_on("list.delete"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_target_under_the_keyboard_is_tapped_at_a_free_point_or_refused() {
    let note = "input_text: {target: {id: form.note}, text: hi}";
    assert_verified(
        &run(&[], &plan_on("form", &format!("{note}, tap: {{id: form.save}}"), "text_present: Draft saved")).await.0,
    );
    let (result, phone) =
        run(&[], &plan_on("form", &format!("{note}, tap: {{id: form.send}}"), "text_present: Note sent")).await;
    assert_ends(&result, "failed", "covered");
    assert_eq!(phone.taps().last().unwrap(), "form.note");
}

#[tokio::test(start_paused = true)]
async fn the_tap_after_a_slow_keyboard_lands() {
    let steps = "input_text: {target: {id: form.note}, text: hi}, hide_keyboard, tap: {id: form.send}";
    assert_verified(&run(&["slow_keyboard 400ms"], &plan_on("form", steps, "text_present: Note sent")).await.0);
}

#[tokio::test(start_paused = true)]
async fn hiding_a_keyboard_that_is_not_up_does_nothing() {
    let (result, phone) = run(&[], &plan("tap: Settings, hide_keyboard", "text_present: Dark mode")).await;
    assert_verified(&result);
    assert_eq!(phone.record().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_key_fails_the_step_and_a_long_field_is_cleared() {
    let typing = |more: &str| format!("tap: Settings, input_text: {{target: Search settings, text: abcdefghij{more}}}");
    let holds = "element_value_equals: {id: settings.search, value: abcdefghij}";
    assert_ends(&run(&["drop_keys 7"], &plan(&typing(""), holds)).await.0, "failed", "it holds \"abcdefhij\"");
    assert_verified(&run(&["prefill 120"], &plan(&typing(", clear_existing: true"), holds)).await.0);
}

#[tokio::test(start_paused = true)]
async fn text_goes_only_into_the_field_that_was_named() {
    let steps = "tap: {id: home.login}, input_text: {target: {id: login.user}, text: ann}, input_text: {target: {id: login.password}, text: pw}";
    let (result, phone) = run(&["ignore on login.password"], &plan(steps, "text_present: Welcome")).await;
    assert_ends(&result, "failed", "did not take the focus");
    assert_eq!(phone.field("login.user").as_deref(), Some("ann"));
}

#[tokio::test(start_paused = true)]
async fn an_option_that_the_driver_cannot_honour_blocks_the_plan_before_its_first_step() {
    let (result, phone) =
        run(&["withhold launch_app.locale"], &plan("tap: About, launch_app: {locale: de}", "text_present: Settings"))
            .await;
    assert_ends(&result, "blocked", "`launch_app.locale` is unsupported");
    assert_eq!((result.steps[2].status, phone.record().len()), (StepStatus::Unsupported, 0));
}

#[tokio::test(start_paused = true)]
async fn a_screen_that_never_rests_does_not_block_a_step() {
    assert_verified(&run(&["clock"], &plan("tap: Settings, tap: Dark mode", "text_present: Dark mode is On")).await.0);
}

#[tokio::test(start_paused = true)]
async fn a_ref_holds_only_on_its_own_screen_and_leaves_a_lasting_selector() {
    let mut lab = Lab::start("").await;
    lab.run(&plan("tap: Settings", "")).await;
    let seen = lab.controller.observe().await.unwrap();
    let back = seen.screen.elements.iter().position(|element| element.text.as_deref() == Some("Back")).unwrap();
    let tap = |then: &str| format!("{{platform: mock, steps: [tap: {{ref: {}}}, {then}]}}", seen.refs[back]);

    let result = lab.run(&tap("tap: About")).await;
    assert_eq!(result.steps[0].selector.as_ref().unwrap().id.as_deref(), Some("settings.back"));
    assert_ends(&lab.run(&tap("")).await, "failed", "stale");
    assert_eq!(lab.phone.taps_on("about.back"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_stops_a_wait_and_a_spent_budget_does_too() {
    let mut lab = Lab::start("").await;
    let slow = plan("wait: 60000, tap: About", "text_present: About");
    let task = lab.controller.lease(&slow).await.unwrap();
    lab.controller.send(&task).await.unwrap();
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    lab.controller.ask(Request::Cancel { task_id: task.record.task_id.clone() }).await.unwrap();
    assert_ends(&lab.controller.result(&task).await, "cancelled", "cancelled");
    assert_ends(&lab.run(&format!("{slow}budgets: {{max_duration_ms: 900}}")).await, "timed_out", "used up");
    assert!(lab.phone.taps().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_unplugged_phone_is_inconclusive() {
    assert_eq!(run(&["unplugged after pay.button"], &pay()).await.0.status.as_str(), "inconclusive");
}
