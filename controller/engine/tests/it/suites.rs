//! Suites through a controller that is killed at any moment.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::json;
use tapproof_client::suite::{Generate, Job, JobResult, NewSuite, SuiteKind, SuiteOrder};
use tapproof_plan::secret::Secrets;
use tapproof_store::{Filter, Page, report::Outcome};
use tapproof_types::ids::SuiteId;
use tokio::time::{sleep, timeout};

use crate::{
    lab::{Lab, emulator},
    node::Node,
};

/// Runs its input's plan three times, each after the one before, and gives their tasks.
pub(crate) fn generate() -> Generate {
    Arc::new(|suite| {
        Box::pin(async move {
            let mut task_ids = Vec::new();
            for key in 0..3 {
                task_ids.push(suite.run(key.to_string(), suite.input()?).await?.0.task_id);
            }
            Ok(json!(task_ids))
        })
    })
}

async fn start(lab: &Lab, suite: NewSuite) -> SuiteId {
    let suite_id = suite.suite_id.clone();
    lab.client.start_suite(&lab.home.suites(), suite).await.unwrap();
    suite_id
}

fn of_plans(lab: &Lab, count: usize) -> NewSuite {
    NewSuite { jobs: vec![Job::new(lab.any().plan, None); count], ..NewSuite::new(SuiteOrder::default()) }
}

async fn ended(lab: &Lab, suite_id: &SuiteId, secret: Option<&'static str>) -> Vec<JobResult> {
    let mut watch = lab.client.watch_suite(suite_id, move |_| secret.map(Into::into)).await.unwrap();
    timeout(Duration::from_secs(3600), watch.end()).await.unwrap().unwrap();
    lab.client.suite_results(suite_id, |own| own).await.unwrap()
}

/// A real node forgets a lease that was granted and never saved, once its controller asks for another.
async fn restart(lab: &mut Lab, node: &Node) {
    lab.kill().await;
    sleep(Duration::from_secs(1)).await;
    let unfinished = lab.store.list(&Filter { only_unfinished: true, ..Filter::default() }, &Page::default()).unwrap();
    let placements = unfinished.tasks.iter().flat_map(|row| lab.store.load(&row.task_id).unwrap().placements);
    let saved = Vec::from_iter(placements.map(|placement| placement.device.id));
    node.state().leases.retain(|_, device| saved.contains(device));
    lab.start().await;
}

fn outcomes(results: &[JobResult]) -> Vec<Outcome> {
    results.iter().map(|own| own.entry.line.outcome).collect()
}

#[tokio::test(start_paused = true)]
async fn whenever_the_controller_is_killed_each_plan_runs_and_ends_once() {
    for kind in [SuiteKind::Plans, SuiteKind::Sweep] {
        for after_ms in (0..1400).step_by(70) {
            let (mut lab, node) = Lab::with(&[emulator("a"), emulator("b")]).await;
            let input = json!(Job::new(lab.any().plan, None));
            let generated = NewSuite::new(SuiteOrder { kind, input, ..SuiteOrder::default() });
            let suite_id = start(&lab, if kind == SuiteKind::Plans { of_plans(&lab, 3) } else { generated }).await;
            sleep(Duration::from_millis(after_ms)).await;
            restart(&mut lab, &node).await;
            let results = ended(&lab, &suite_id, None).await;
            assert_eq!(outcomes(&results), [Outcome::Verified; 3], "{kind} after {after_ms} ms: {results:?}");
            assert_eq!(node.state().ran.len(), 3, "{kind} after {after_ms} ms");
            if kind == SuiteKind::Sweep {
                let task_ids = Vec::from_iter(results.iter().map(|own| own.entry.line.task_ids[0].clone()));
                assert_eq!(lab.client.suite_conclusion::<Vec<_>>(&suite_id).await, Ok(task_ids));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_survives_a_restart_and_plans_that_never_ran_are_reported() {
    let (mut lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    let suite_id = start(&lab, of_plans(&lab, 4)).await;
    sleep(Duration::from_secs(2)).await;
    lab.client.cancel_suite(&suite_id).await.unwrap();
    lab.restart().await;
    let results = ended(&lab, &suite_id, None).await;
    assert_eq!(outcomes(&results), [Outcome::Cancelled, Outcome::NotRun, Outcome::NotRun, Outcome::NotRun]);
    assert_eq!(lab.store.list(&Filter::default(), &Page { limit: 10, before: None }).unwrap().tasks.len(), 1);
    lab.restart().await;
    assert_eq!(outcomes(&ended(&lab, &suite_id, None).await), outcomes(&results));
}

#[tokio::test(start_paused = true)]
async fn secrets_are_never_stored_and_a_follower_brings_them_again() {
    for (brought, last) in [(Some("4711"), Outcome::Verified), (None, Outcome::NotRun)] {
        let (mut lab, node) = Lab::with(&[emulator("a")]).await;
        let plan = lab.plan(json!({"platform": "android", "success_criteria": [{"text_present": "Welcome"}, {"text_absent": "${secret.PIN}"}]})).plan;
        let secrets = Secrets::from_iter([("PIN".into(), "4711".into())]);
        let suite = NewSuite { jobs: vec![Job::new(plan, None); 3], secrets, ..NewSuite::new(SuiteOrder::default()) };
        let suite_id = start(&lab, suite).await;
        restart(&mut lab, &node).await;
        let stored = std::fs::read_to_string(lab.home.suites().join(format!("running/{suite_id}.jsonl"))).unwrap();
        assert!(stored.contains("secret.PIN") && !stored.contains("\"4711\""));
        sleep(Duration::from_secs(5)).await;
        assert_eq!(lab.client.suite("latest").await.unwrap().lacks_secrets, BTreeSet::from(["PIN".into()]));
        assert_eq!(outcomes(&ended(&lab, &suite_id, brought).await)[2], last);
    }
}
