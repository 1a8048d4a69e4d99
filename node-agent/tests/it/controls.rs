//! Device controls, on the mock phone.

use crate::lab::{Lab, assert_ends, assert_verified, plan, plan_on, run};

#[tokio::test(start_paused = true)]
async fn each_control_reaches_the_phone_and_is_undone_for_the_next_controller() {
    let mut lab = Lab::start("").await;
    let steps = "set_airplane_mode: on, set_dark_mode: on, set_clipboard: Tea, clear_keychain,
        launch_app: {permissions: {all: allow, camera: deny}, extras: {n: 7, on: true, s: '7'}},
        tap: Settings, expect: {text_present: Dark mode is On}, tap: Back, tap: More, tap: {id: more.camera},
        expect: {text_present: Access is denied}, tap: Back, tap: {id: more.device}, biometric: no_match";
    let shows = r#"text_present: 'Airplane: on', text_present: 'Biometric: unknown', clipboard_equals: Tea,
        element_value_equals: {id: device.extras, value: 'Extras: {"n":7,"on":true,"s":"7"}'}"#;
    assert_verified(&lab.run(&plan(steps, shows)).await);
    let after = plan_on("device", "", "text_present: 'Airplane: off', clipboard_equals: ''");
    assert_verified(&lab.second_controller("ci").await.run(&after).await);
}

#[tokio::test(start_paused = true)]
async fn a_killed_app_resumes_and_an_uninstalled_one_does_not_start() {
    let steps = "tap: Settings, kill_app, launch_app: {resume: true}, tap: {role: switch}";
    assert_verified(&run(&[], &plan(steps, "text_present: Dark mode is On")).await.0);
    assert_ends(
        &run(&[], &plan("uninstall_app, launch_app", "text_present: Settings")).await.0,
        "failed",
        "not installed",
    );
}

#[tokio::test(start_paused = true)]
async fn a_notification_is_judged_in_the_shade_until_it_is_tapped() {
    let steps = "tap: About, push_notification: {title: Shipped, body: Order 7}, open_notifications";
    assert_verified(&run(&[], &plan(steps, "text_present: Order 7")).await.0);
    let (lost, _) = run(&["ignore on push_notification"], &plan(steps, "text_present: Order 7")).await;
    assert_ends(&lost, "failed", "not on the screen");

    let steps = format!("{steps}, expect: {{text_present: Order 7}}, tap: Shipped");
    assert_verified(&run(&[], &plan(&steps, "element_present: {id: about.title}")).await.0);
    let (stuck, _) = run(&["ignore on notification.0"], &plan(&steps, "text_present: Order 7")).await;
    assert_ends(&stuck, "failed", "is in front");
}

#[tokio::test(start_paused = true)]
async fn what_the_clipboard_held_before_a_task_is_not_recorded_and_proves_no_tap() {
    let mut lab = Lab::start("").await;
    lab.run(&plan("set_clipboard: hunter2", "")).await;
    assert_ends(&lab.run(&plan("tap: About", "clipboard_equals: Tea")).await, "failed", "from before this task");
    assert!(lab.controller.blobs.values().all(|blob| !String::from_utf8_lossy(blob).contains("hunter2")));
    assert_ends(&lab.run(&plan("tap: About", "clipboard_equals: hunter2")).await, "completed", "before");
}

#[tokio::test(start_paused = true)]
async fn pasted_text_counts_as_typed() {
    let steps = "set_clipboard: Oolong, tap: Settings, tap: {id: settings.search}, press_key: paste";
    assert_verified(&run(&[], &plan(steps, "element_value_equals: {id: settings.search, value: Oolong}")).await.0);
    assert_ends(&run(&[], &plan(steps, "text_present: Oolong")).await.0, "failed", "typed into");
}

#[tokio::test(start_paused = true)]
async fn what_a_control_brings_about_proves_no_tap() {
    let (hidden, _) =
        run(&["ignore on home.settings"], &plan("tap: Settings, open_notifications", "text_absent: More")).await;
    assert_ends(&hidden, "completed", "only because of `open_notifications`");
    let (set, _) = run(&[], &plan("tap: About, set_clipboard: Tea", "clipboard_equals: Tea")).await;
    assert_ends(&set, "completed", "only because of `set_clipboard`");
}

#[tokio::test(start_paused = true)]
async fn a_clipboard_that_held_its_text_all_along_proves_no_tap_in_another_app() {
    let steps = "set_clipboard: '4071', push_notification: Copy code, open_notifications, tap: Copy code";
    assert_ends(&run(&[], &plan(steps, "clipboard_equals: '4071'")).await.0, "completed", "before");
}

#[tokio::test(start_paused = true)]
async fn a_push_gets_no_credit_for_what_a_later_launch_shows() {
    let steps = "kill_app, push_notification: {title: Shipped}, launch_app";
    let (result, _) = run(&[], &plan(steps, "element_present: {id: home.settings}")).await;
    assert_ends(&result, "completed", "could not show that the last input changed anything");
}
