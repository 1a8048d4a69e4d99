//! The engine with the real node agent, held against the mock phones' own records.

use std::time::Duration;

use serde_json::json;
use tapproof_client::api::Submission;
use tapproof_mock::{Fault, MockProvider, MockSettings};
use tapproof_plan::DeviceRequest;
use tapproof_protocol::{
    event::Fact,
    task::{EvidenceKind, StepStatus},
};
use tapproof_types::{error::Code, status::Status};
use tokio::time::sleep;

use crate::lab::{Lab, assert_ended, assert_verified, session, step_statuses, until};

async fn lab_with_agent() -> (Lab, MockProvider, tapproof_agent::Node) {
    let (mut lab, _) = Lab::with(&[]).await;
    let phones = MockProvider::new(MockSettings::default());
    let agent = lab.add_agent("mac", &phones).await;
    (lab, phones, agent)
}

/// One tap, after `first`.
fn open_settings(lab: &Lab, first: serde_json::Value) -> Submission {
    lab.plan(json!({
        "platform": "mock",
        "app_id": "dev.tapproof.demo",
        "evidence": "final",
        "steps": ["launch_app", first, {"tap": "Settings"}],
        "success_criteria": [{"text_present": "Dark mode"}],
    }))
}

#[tokio::test(start_paused = true)]
async fn a_device_is_free_again_the_moment_a_task_has_ended_or_been_cancelled() {
    let (lab, phones, _agent) = lab_with_agent().await;
    let impatient = |wait_ms: u64| Submission { no_wait: true, ..open_settings(&lab, json!({"wait": wait_ms})) };
    assert_verified(&lab.run(impatient(1)).await);
    let slow = lab.submit(impatient(60_000)).await;
    lab.started(&slow).await;
    sleep(Duration::from_secs(5)).await;
    lab.client.cancel(&slow).await.unwrap();
    assert_ended(&lab.end_of(&slow).await, Status::Cancelled, Code::Cancelled, "");
    assert_verified(&lab.run(impatient(1)).await);
    assert_eq!(phones.phone(PHONE).taps().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_plan_is_finished_without_the_controller_and_judged_when_it_is_back() {
    let (mut lab, phones, _agent) = lab_with_agent().await;
    let task_id = lab.submit(open_settings(&lab, json!({"wait": 30_000}))).await;
    lab.started(&task_id).await;
    lab.kill().await;
    until(|| !phones.phone(PHONE).taps().is_empty()).await;
    lab.start().await;
    assert_verified(&lab.end_of(&task_id).await);
    assert_eq!(phones.phone(PHONE).taps().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_node_ends_a_task_that_outruns_its_budget() {
    let (lab, phones, _agent) = lab_with_agent().await;
    let mut slow = open_settings(&lab, json!({"wait": 30_000}));
    slow.plan.budgets.max_duration_ms = 5_000;
    assert_ended(&lab.run(slow).await, Status::TimedOut, Code::Timeout, "");
    assert!(phones.phone(PHONE).taps().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_build_is_installed_once_and_a_held_screen_can_be_looked_at() {
    let (lab, phones, _agent) = lab_with_agent().await;
    std::fs::create_dir(lab.path("Demo.app")).unwrap();
    std::fs::write(lab.path("Demo.app/Demo"), "code").unwrap();
    let mut install = open_settings(&lab, json!({"install_app": "Demo.app"}));
    install.plan.steps.swap(0, 1);
    for _ in 0..2 {
        assert_verified(&lab.run(Submission { session: session("ann", 60), ..install.clone() }).await);
    }
    assert_eq!(phones.phone(PHONE).installs().len(), 1);
    let look = lab.client.observe(DeviceRequest::default(), false, session("ann", 60)).await.unwrap();
    assert!(json!(look.value.screen).to_string().contains("Dark mode"));
}

#[tokio::test(start_paused = true)]
async fn a_task_whose_agent_is_stopped_is_inconclusive_and_the_next_runs_when_it_is_back() {
    let (mut lab, phones, agent) = lab_with_agent().await;
    let running = lab.submit(open_settings(&lab, json!({"wait": 60_000}))).await;
    let next = lab.submit(Submission { wait_for_nodes: true, ..open_settings(&lab, json!({"wait": 1})) }).await;
    lab.started(&running).await;
    sleep(Duration::from_secs(5)).await;
    agent.stop().await;
    assert_eq!(lab.end_of(&running).await.status, Status::Inconclusive);
    let _agent = lab.add_agent("mac", &phones).await;
    assert_verified(&lab.end_of(&next).await);
    assert_eq!(phones.phone(PHONE).taps().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_device_whose_install_hangs_is_free_again_though_its_caller_has_gone() {
    let (lab, phones, _agent) = lab_with_agent().await;
    phones.phone(PHONE).misbehave(Fault::HangAction("install_app".into()));
    std::fs::write(lab.path("demo.apk"), "code").unwrap();
    let caller = lab.engine().client();
    let hung = caller.submit(open_settings(&lab, json!({"install_app": "demo.apk"}))).await.unwrap().task_id;
    until(|| !phones.phone(PHONE).installs().is_empty()).await;
    drop(caller);
    assert_verified(&lab.run(open_settings(&lab, json!({"wait": 1}))).await);
    assert!(!lab.end_of(&hung).await.result.unwrap().verified);
    assert_eq!(phones.phone(PHONE).taps().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_tap_that_the_controller_could_not_store_is_unknown() {
    let (lab, phones, _agent) = lab_with_agent().await;
    let task_id = lab.submit(open_settings(&lab, json!({"wait": 1}))).await;
    until(|| lab.store.load(&task_id).unwrap().status == Status::Running).await;
    let _never_mended = lab.break_store();
    let told = lab.client.wait(&task_id, None).await.unwrap();
    assert_eq!((step_statuses(&told)[2], phones.phone(PHONE).taps().len()), (StepStatus::Unknown, 1));
}

#[tokio::test(start_paused = true)]
async fn a_plan_that_stops_on_one_device_keeps_the_logs_and_video_of_the_other() {
    let (mut lab, _) = Lab::with(&[]).await;
    let phones = MockProvider::new(MockSettings { devices: 2, video_bytes: 1000, ..MockSettings::default() });
    let _agent = lab.add_agent("mac", &phones).await;
    let on = |id: &str| json!({"device_id": id, "app_id": "dev.tapproof.demo"});
    let plan = |trouble: serde_json::Value| {
        lab.plan(json!({
            "app_id": null,
            "evidence": "video",
            "devices": {"alice": on(PHONE), "bob": on("mock-device-2")},
            "steps": [
                {"type": "launch_app", "device": "bob"},
                {"type": "launch_app", "device": "alice"},
                trouble,
                {"type": "tap", "target": "Settings", "device": "bob"},
            ],
            "success_criteria": [{"type": "text_present", "text": "Dark mode", "device": "bob"}],
        }))
    };
    let failed = lab.run(plan(json!({"type": "tap", "target": "Setings", "device": "alice"}))).await;
    assert_ended(&failed, Status::Failed, Code::ElementNotFound, "Setings");
    let slow = lab.submit(plan(json!({"type": "wait", "duration_ms": 60_000, "device": "alice"}))).await;
    sleep(Duration::from_secs(20)).await;
    lab.client.cancel(&slow).await.unwrap();
    let cancelled = lab.end_of(&slow).await;
    assert_ended(&cancelled, Status::Cancelled, Code::Cancelled, "was cancelled");

    for record in [failed, cancelled] {
        let kinds = |event: tapproof_protocol::event::Event| match event.fact {
            Fact::Evidence { kind, .. } if event.segment > 1 => Some(kind),
            _ => None,
        };
        let of_bob: Vec<_> = lab.store.events(&record.task_id).unwrap().into_iter().filter_map(kinds).collect();
        assert_eq!(
            of_bob,
            [EvidenceKind::Hierarchy, EvidenceKind::Screenshot, EvidenceKind::Logs, EvidenceKind::Video]
        );
        assert_eq!(step_statuses(&record)[3], StepStatus::Skipped);
    }
    assert!(phones.phone("mock-device-2").taps().is_empty());
}

const PHONE: &str = "mock-device-1";
