//! What is let in, what is refused, and what a caller then sees.

use serde_json::json;
use tapproof_client::{
    Client,
    api::{Submission, TaskFilter, Update},
};
use tapproof_plan::secret::Secrets;
use tapproof_protocol::Request;
use tapproof_types::{
    error::{Code, Error},
    status::Status,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    time::Instant,
};

use crate::lab::{Lab, assert_verified, emulator, socket_to, until};

#[tokio::test(start_paused = true)]
async fn a_plain_task_takes_one_lease_and_one_run_and_leaves_nothing_behind() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    let (start, task_id) = (Instant::now(), lab.submit(lab.any()).await);
    assert!(lab.store.load(&task_id).is_ok(), "it is saved before submit answers");
    assert_eq!(assert_verified(&lab.end_of(&task_id).await), "rack/a");
    assert!(start.elapsed().as_millis() < 500, "two round trips and the script's own pace, in paused time");
    assert!(matches!(&node.state().requests[..], [Request::Lease { .. }, Request::Run(segment)] if segment.release));
    assert!(lab.engine().status().is_idle());
    until(|| node.state().spool.is_empty()).await;
    assert!(lab.client.metrics().await.unwrap().contains("\ntapproof_tasks_verified_total 1\n"));
}

#[tokio::test(start_paused = true)]
async fn a_watch_gives_every_event_once_whether_it_starts_early_or_late() {
    let (lab, _node) = Lab::with(&[emulator("a")]).await;
    let task_id = lab.submit(lab.any()).await;
    for is_early in [true, false] {
        let (mut watch, mut events, mut states) = (lab.client.watch(&task_id), Vec::new(), Vec::new());
        let record = loop {
            match watch.next().await.unwrap() {
                Update::Event(event) => events.push(*event),
                Update::State(state) => states.push(state.status),
                Update::Upload(_) | Update::ControllerEvent(_) => {}
                Update::Finished(record) => break record,
            }
        };
        assert_verified(&record);
        assert_eq!(events, lab.client.events(&task_id).await.unwrap());
        assert_eq!((events.len(), states.contains(&Status::Running)), (7, is_early));
    }
}

#[tokio::test(start_paused = true)]
async fn one_idempotency_key_runs_once_and_only_for_its_own_plan() {
    let (mut lab, node) = Lab::with(&[emulator("a"), emulator("b")]).await;
    let keyed = |submission| Submission { idempotency_key: Some("order-1".into()), ..submission };
    let (first, twin) = tokio::join!(lab.submit(keyed(lab.any())), lab.submit(keyed(lab.any())));
    lab.end_of(&first).await;
    lab.restart().await;
    assert_eq!([twin, lab.submit(keyed(lab.any())).await], [first.clone(), first]);
    let other = lab.client.submit(keyed(lab.plan(json!({"goal": "Another"})))).await.unwrap_err();
    assert!(other.message.contains("another plan"), "{other}");
    assert_eq!(node.state().ran.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_repeated_key_does_not_bring_back_a_verdict_that_was_edited() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    let failing = lab.plan(json!({"success_criteria": [{"text_present": "Paid"}]}));
    let keyed = Submission { idempotency_key: Some("order-1".into()), ..failing };
    let mut record = lab.run(keyed.clone()).await;
    record.result.as_mut().unwrap().verified = true;
    lab.store.save(&record).unwrap();
    let result = lab.client.submit(keyed).await.unwrap().result.unwrap();
    assert!(!result.verified && result.verdicts.unwrap().stored.verified);
    assert_eq!(node.state().ran.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_submission_that_is_repeated_on_the_socket_runs_once_and_garbage_is_answered() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    let call = json!({"id": 1, "body": {"submit": {"task_id": "same", "submission": lab.any(), "reply": null}}});
    let unknown = json!({"id": 2, "body": {"dance": {}}});
    for (line, wanted) in
        [(&call, "\"task_id\":\"same\""), (&call, "\"task_id\":\"same\""), (&unknown, "invalid_request")]
    {
        let mut socket = BufReader::new(socket_to(lab.engine()));
        socket.write_all(format!("{line}\n").as_bytes()).await.unwrap();
        let answer = socket.lines().next_line().await.unwrap().unwrap();
        assert!(answer.contains(wanted), "{answer}");
    }
    let engine = lab.engine();
    let client = Client::new(move || std::future::ready(Ok(socket_to(engine.clone()))));
    assert_verified(&client.wait(&"same".parse().unwrap(), None).await.unwrap());
    assert_eq!(node.state().ran.len(), 1);
    client.stop().await.unwrap();
    lab.engine().stop_requested().await;
}

#[tokio::test(start_paused = true)]
async fn a_step_on_no_device_of_the_plan_and_a_planned_task_with_moves_in_its_plan_are_refused() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    let (mut astray, mut moved) = (lab.any(), lab.any());
    astray.plan.steps[0].device = Some("bob".into());
    moved.plan.given_steps = Some(0);
    for (submission, words) in [(astray, "step 1 names none"), (moved, "starts from its given steps")] {
        let refusal = lab.client.submit(submission).await.unwrap_err();
        assert!(refusal.message.contains(words), "{refusal}");
    }
    assert!(node.state().requests.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_refuses_by_the_name_of_its_limit() {
    let (lab, node) = Lab::configured("[queue]\nmax_tasks = 2", &[emulator("a")]).await;
    node.state().stalls = true;
    let (_, last) = (lab.submit(lab.any()).await, lab.submit(lab.any()).await);
    assert!(lab.client.submit(lab.any()).await.unwrap_err().message.contains("queue.max_tasks"));
    node.state().stalls = false;
    lab.end_of(&last).await;
    assert_verified(&lab.run(lab.any()).await);
}

#[tokio::test(start_paused = true)]
async fn a_node_gets_only_the_secrets_that_the_plan_uses_and_the_disk_gets_none() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    let plan = lab.plan(json!({"success_criteria": [{"text_absent": "${secret.PIN}"}]}));
    assert_eq!(lab.client.submit(plan.clone()).await.unwrap_err().code, Code::InvalidRequest);
    let secrets = Secrets::from_iter([("PIN".into(), "hunter2".into()), ("OTHER".into(), "hunter3".into())]);
    node.state().stalls = true;
    lab.started(&lab.submit(Submission { secrets, no_wait: true, ..plan }).await).await;
    assert_eq!(node.state().ran[0].secrets.iter().collect::<Vec<_>>(), [("PIN", "hunter2")]);

    let mut paths = vec![lab.home.path().to_owned()];
    while let Some(path) = paths.pop() {
        paths.extend(std::fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
        assert!(!String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).contains("hunter"), "{path:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn tasks_are_listed_newest_first_a_page_at_a_time() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    for goal in ["Pay once", "Log in", "Pay twice"] {
        lab.run(lab.plan(json!({"goal": goal}))).await;
    }
    node.state().stalls = true;
    lab.started(&lab.submit(lab.plan(json!({"goal": "Pay later"}))).await).await;
    let goals = async |filter| {
        let page = lab.client.tasks(filter).await.unwrap();
        (page.tasks.into_iter().map(|task| task.goal).collect::<Vec<_>>(), page.next)
    };
    let paying = TaskFilter { text: Some("PAY".into()), limit: Some(2), ..TaskFilter::default() };
    let (first, after) = goals(paying.clone()).await;
    assert_eq!(first, ["Pay later", "Pay twice"]);
    assert_eq!(goals(TaskFilter { after, ..paying }).await, (vec!["Pay once".into()], None));
    assert_eq!(
        goals(TaskFilter { statuses: [Status::Running].into(), ..TaskFilter::default() }).await.0,
        ["Pay later"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_submission_names_its_task_only_if_it_may_have_reached_the_daemon() {
    let (lab, _node) = Lab::with(&[emulator("a")]).await;
    let hung_up = parking_lot::Mutex::new(Some(tokio::io::duplex(64).0));
    let client = Client::new(move || {
        std::future::ready(hung_up.lock().take().ok_or_else(|| Error::new(Code::Internal, "no daemon")))
    });
    let doubt = client.submit(lab.any()).await.unwrap_err();
    let task_id = doubt.details.as_ref().unwrap()["task_id"].as_str().unwrap();
    assert_eq!(doubt.message, format!("task {task_id} may have been stored, and may run: no daemon"));
    assert_eq!(client.submit(lab.any()).await.unwrap_err().message, "no daemon");
}
