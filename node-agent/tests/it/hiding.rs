//! The ways in which a phone's screen can hide that an input failed, on the mock.

use tapproof_protocol::task::TaskResult;
use tapproof_screen::doubt::DoubtKind;

use crate::lab::{Lab, assert_ends, assert_verified, plan, plan_on, run};

async fn delete_a_row(faults: &[&str]) -> TaskResult {
    let plan = plan_on("list", "tap: {id: list.delete, near: Row 3}", "text_absent: Row 3");
    run(faults, &plan).await.0
}

#[tokio::test(start_paused = true)]
async fn a_spinner_is_waited_out_before_a_row_counts_as_gone() {
    let spinner = "spinner 2s after list.delete";
    assert_ends(&delete_a_row(&[spinner, "ignore on list.delete"]).await, "failed", "still there");
    assert_verified(&delete_a_row(&[spinner]).await);
}

#[tokio::test(start_paused = true)]
async fn no_row_is_gone_under_a_dialog_an_empty_web_view_or_an_endless_spinner() {
    let faults =
        [("dialog", DoubtKind::HiddenTree), ("blank_web_view", DoubtKind::UnreadArea), ("spinner 1h", DoubtKind::Busy)];
    for (fault, kind) in faults {
        let result = delete_a_row(&[&format!("{fault} after list.delete"), "ignore on list.delete"]).await;
        assert_eq!((result.verified, result.status.as_str()), (false, "completed"), "{}", result.summary);
        assert_eq!(result.doubts[0].kind, kind);
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_that_only_moved_out_of_a_recycled_lists_view_is_found() {
    assert_ends(&delete_a_row(&["keep_rows"]).await, "failed", "still there");
    assert_verified(&delete_a_row(&[]).await);
}

#[tokio::test(start_paused = true)]
async fn another_apps_toast_is_not_seen() {
    let plan = plan("tap: {id: home.more}, tap: Copy link", "text_seen: Link copied");
    assert_verified(&run(&[], &plan).await.0);
    assert!(!run(&["other_app after more.toast"], &plan).await.0.verified);
}

#[tokio::test(start_paused = true)]
async fn a_secret_behind_a_dialog_that_hides_the_tree_is_not_pictured() {
    let mut lab = Lab::start("").await;
    lab.controller.secrets = serde_json::from_str(r#"{"WORD": "correct-horse"}"#).unwrap();
    lab.run(&plan("tap: Settings, input_text: {target: {id: settings.search}, text: '${secret.WORD}'}", "")).await;
    assert!(lab.controller.observe().await.unwrap().screenshot.is_some());
    lab.phone.misbehave("dialog".parse().unwrap());
    assert!(lab.controller.observe().await.unwrap().screenshot.is_none());
}
