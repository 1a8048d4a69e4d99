//! Policy, and the operator's say.

use serde_json::json;
use tapproof_client::api::Submission;
use tapproof_plan::{DeviceRequest, policy::Risk};
use tapproof_protocol::task::Ruling;
use tapproof_types::{
    device::{DeviceInfo, DeviceKind},
    error::Code,
    status::Status,
};

use crate::lab::{Lab, assert_ended, assert_verified, emulator};

fn phone() -> DeviceInfo {
    DeviceInfo { kind: DeviceKind::Physical, ..emulator("a-phone") }
}

fn privileged(lab: &Lab) -> Submission {
    lab.plan(json!({"steps": ["screenshot", {"type": "screenshot", "risk": "privileged"}]}))
}

#[tokio::test(start_paused = true)]
async fn a_risky_last_step_blocks_the_task_before_any_lease_and_names_the_flag() {
    let (lab, node) = Lab::with(&[phone()]).await;
    let mut asking = privileged(&lab);
    asking.plan.approved_risks.insert(Risk::Privileged);
    assert_ended(&lab.run(asking).await, Status::Blocked, Code::PolicyDenied, "--approve privileged");
    assert!(node.state().requests.is_empty());

    assert_verified(&lab.run(Submission { approved: [Risk::Privileged].into(), ..privileged(&lab) }).await);
    assert_eq!(lab.audit()[2..], ["denied", "approved"]);
}

#[tokio::test(start_paused = true)]
async fn a_task_waits_for_a_busy_emulator_rather_than_take_a_phone_without_approval() {
    let (lab, node) = Lab::with(&[phone(), emulator("avd")]).await;
    let (first, second) = (lab.submit(privileged(&lab)).await, lab.submit(privileged(&lab)).await);
    for task_id in [first, second] {
        assert_eq!(assert_verified(&lab.end_of(&task_id).await), "rack/avd");
    }

    node.state().stalls = true;
    lab.started(&lab.submit(privileged(&lab)).await).await;
    let waiting = lab.submit(privileged(&lab)).await;
    node.state().inventory.devices.pop();
    assert_ended(&lab.end_of(&waiting).await, Status::Blocked, Code::PolicyDenied, "--approve privileged");
}

#[tokio::test(start_paused = true)]
async fn an_approval_serves_its_own_task_and_no_other() {
    let (mut lab, node) = Lab::with(&[phone()]).await;
    let asking = Submission { wait_for_approval: true, ..privileged(&lab) };
    let [approved, denied, ignored] =
        [lab.submit(asking.clone()).await, lab.submit(asking.clone()).await, lab.submit(asking).await];
    assert!(lab.waiting_for(&approved).await.contains("`privileged`: step 2"));
    lab.restart().await;

    for nobody in ["", "policy"] {
        assert!(lab.client.approve(&approved, nobody).await.unwrap_err().message.contains("who gave it"));
    }
    lab.client.approve(&approved, "operator").await.unwrap();
    let record = lab.end_of(&approved).await;
    assert_verified(&record);
    let rulings: Vec<_> = record.decisions.iter().map(|decision| decision.ruling).collect();
    assert_eq!(rulings, [Ruling::NeedsApproval, Ruling::Approved, Ruling::Allowed]);

    assert_ended(
        &lab.client.deny(&denied, "elicitation").await.unwrap(),
        Status::Blocked,
        Code::PolicyDenied,
        "denied",
    );
    assert_ended(&lab.end_of(&ignored).await, Status::Blocked, Code::PolicyDenied, "not approved within");
    assert!(lab.client.approve(&ignored, "operator").await.unwrap_err().message.contains("not awaiting approval"));
    assert_eq!(node.state().ran.len(), 1);
    assert_eq!(lab.audit()[2..], ["approved", "denied", "denied"]);
}

#[tokio::test(start_paused = true)]
async fn an_app_outside_the_list_can_be_neither_approved_nor_looked_at() {
    let (lab, node) = Lab::configured("[policy]\nallowed_apps = [\"dev.other\"]", &[emulator("a")]).await;
    let approved = Submission { approved: Risk::ALL.iter().copied().collect(), wait_for_approval: true, ..lab.any() };
    assert_ended(&lab.run(approved).await, Status::Blocked, Code::PolicyDenied, "dev.shop");
    assert!(node.state().requests.is_empty());
    assert_eq!(lab.client.observe(DeviceRequest::default(), false, None).await.unwrap_err().code, Code::PolicyDenied);
}
