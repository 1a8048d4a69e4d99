use std::{collections::BTreeSet, time::Duration};

use tapproof_protocol::Inventory;
use tapproof_types::{
    device::{DeviceInfo, DeviceKind, DeviceStatus, Platform},
    error::Code,
};

use super::*;

#[derive(Default)]
struct Lab {
    scheduler: Scheduler,
    submitted: u64,
}

impl Lab {
    fn with(devices: &[DeviceInfo]) -> Self {
        let mut lab = Self::default();
        lab.lend("rack", devices);
        lab
    }

    fn lend(&mut self, node: &str, devices: &[DeviceInfo]) {
        let inventory = Inventory { devices: devices.to_vec(), ..Inventory::default() };
        self.scheduler.fleet.update(node, &BTreeSet::from([format!("at={node}")]), inventory);
        self.scheduler.refresh();
    }

    fn ask(&mut self, wants: &[Want]) -> Ticket {
        self.ask_as(None, wants)
    }

    fn ask_as(&mut self, session: Option<&str>, wants: &[Want]) -> Ticket {
        self.submitted += 1;
        let demand = Demand { wants: wants.to_vec(), session: session.map(str::to_owned) };
        let task_id = format!("task-{}", self.submitted).parse().unwrap();
        self.scheduler.enqueue(&demand, self.submitted, task_id, session.is_some())
    }

    fn settle(&self, want: Want, app: Option<&str>) -> Result<Want, tapproof_types::error::Error> {
        self.scheduler.fleet.settle(want, app.map(|app| app.parse().unwrap()).as_ref(), None)
    }
}

impl Ticket {
    fn assigned(&mut self) -> Vec<Assignment> {
        self.assignments.try_recv().unwrap_or_default()
    }

    fn now(&self) -> Outlook {
        self.outlook.borrow().clone()
    }
}

fn phone(id: &str) -> DeviceInfo {
    let json = serde_json::json!({"id": id, "platform": "android", "name": id, "kind": "virtual", "status": "ready"});
    serde_json::from_value(json).unwrap()
}

fn any() -> Want {
    Want { platform: Some(Platform::Android), ..Want::default() }
}

fn names(assignments: &[Assignment]) -> Vec<String> {
    assignments.iter().map(|assignment| assignment.key.to_string()).collect()
}

#[test]
fn tasks_get_a_device_in_the_order_they_came_however_they_asked_for_it() {
    let mut lab = Lab::with(&[phone("a")]);
    let mut tickets = [any(), Want::named("a"), any(), Want::named("rack/a")].map(|want| lab.ask(&[want]));
    for turn in 0..tickets.len() {
        let assignments = tickets[turn].assigned();
        assert_eq!(names(&assignments), ["rack/a"]);
        assert!(tickets.iter_mut().all(|ticket| ticket.assigned().is_empty()));
        lab.scheduler.free(&assignments[0]);
    }
}

#[test]
fn a_task_waiting_for_one_device_holds_up_nobody_who_can_use_another() {
    let mut lab =
        Lab::with(&[DeviceInfo { status: DeviceStatus::Busy, note: Some("ci".into()), ..phone("a") }, phone("b")]);
    let waiting = lab.ask(&[Want::named("a")]);
    assert_eq!(waiting.now(), Outlook::Wait("rack/a, which is busy (ci)".into()));
    assert_eq!(names(&lab.ask(&[any()]).assigned()), ["rack/b"]);
}

#[test]
fn a_task_that_needs_two_devices_is_not_starved_by_those_that_need_one() {
    let mut lab = Lab::with(&[phone("a"), phone("b")]);
    let first = lab.ask(&[any()]).assigned();
    let (mut pair, mut later) = (lab.ask(&[any(), Want::named("a")]), lab.ask(&[any()]));
    assert!(pair.assigned().is_empty() && later.assigned().is_empty());
    lab.scheduler.free(&first[0]);
    assert_eq!(names(&pair.assigned()), ["rack/b", "rack/a"]);
}

#[test]
fn a_task_that_waits_for_more_nodes_keeps_no_device_from_others() {
    let mut lab = Lab::with(&[phone("a")]);
    let mut pair = lab.ask(&[any(), any()]);
    assert!(matches!(pair.now(), Outlook::Never(error) if error.message.contains("needs 2 devices")));
    let single = lab.ask(&[any()]).assigned();
    lab.scheduler.free(&single[0]);
    lab.lend("runner", &[phone("a")]);
    assert_eq!(names(&pair.assigned()), ["rack/a", "runner/a"]);
}

#[test]
fn a_task_that_waits_for_a_lost_node_keeps_no_other_device_idle() {
    let mut lab = Lab::with(&[phone("a")]);
    lab.lend("dead", &[phone("b")]);
    lab.scheduler.fleet.lose("dead", Duration::ZERO);
    let pair = lab.ask(&[any(), any()]);
    assert!(matches!(pair.now(), Outlook::Wait(_)));
    assert_eq!(names(&lab.ask(&[any()]).assigned()), ["rack/a"]);
}

#[test]
fn a_lost_node_is_waited_for_until_its_time_is_up_and_a_stopping_one_not_at_all() {
    let (mut lab, minute) = (Lab::with(&[phone("a")]), Duration::from_secs(60));
    lab.scheduler.fleet.lose("rack", minute);
    let mut ticket = lab.ask(&[any()]);
    assert!(ticket.assigned().is_empty() && matches!(ticket.now(), Outlook::Wait(_)));
    lab.scheduler.tick(4 * minute, 2 * minute);
    assert!(matches!(ticket.now(), Outlook::Never(error) if error.code == Code::DeviceUnavailable));

    let stopping = Inventory { devices: vec![phone("a")], draining: true, ..Inventory::default() };
    lab.scheduler.fleet.update("rack", &BTreeSet::new(), stopping);
    lab.scheduler.refresh();
    assert!(ticket.assigned().is_empty());
    assert!(matches!(ticket.now(), Outlook::Never(error) if error.message.contains("its node is stopping")));
}

#[test]
fn a_held_device_serves_its_session_alone_until_the_hold_runs_out() {
    let (mut lab, minute) = (Lab::with(&[phone("a"), phone("b")]), Duration::from_secs(60));
    let first = lab.ask_as(Some("ann"), &[Want::named("b")]).assigned();
    let (mut other, mut second) = (lab.ask(&[Want::named("b")]), lab.ask_as(Some("ann"), &[any()]));
    assert!(second.assigned().is_empty(), "it waits for its own device, though another is free");
    assert!(lab.scheduler.pass_to_hold(&first[0], minute));
    assert_eq!(second.assigned(), first);
    assert!(lab.scheduler.tick(2 * minute, Duration::ZERO).is_empty(), "a hold outlasts its running task");
    assert!(lab.scheduler.pass_to_hold(&first[0], 3 * minute));
    assert_eq!(other.now(), Outlook::Wait("rack/b, which is held by \"ann\"".into()));

    assert_eq!(lab.scheduler.tick(3 * minute, Duration::ZERO), first);
    assert!(other.assigned().is_empty(), "the node has not been told yet");
    lab.scheduler.free(&first[0]);
    assert_ne!(other.assigned()[0].lease, first[0].lease);
}

#[test]
fn only_a_named_device_is_booted_and_a_physical_one_is_the_last_resort() {
    let stopped = DeviceInfo { status: DeviceStatus::Stopped, ..phone("avd") };
    let mut lab = Lab::with(&[stopped, DeviceInfo { kind: DeviceKind::Physical, ..phone("pixel") }]);
    assert!(matches!(lab.ask(&[Want::named("avd")]).now(), Outlook::Boot(key) if key.id.as_str() == "avd"));
    assert_eq!(lab.ask(&[Want { virtual_only: true, ..any() }]).now(), Outlook::OnlyPhysical);
}

#[test]
fn the_labels_of_an_invite_select_its_devices() {
    let mut lab = Lab::with(&[phone("a")]);
    lab.lend("runner", &[phone("a")]);
    assert_eq!(names(&lab.ask(&[Want { labels: ["at=runner".into()].into(), ..any() }]).assigned()), ["runner/a"]);
    assert!(lab.settle(Want::named("a"), None).unwrap_err().message.ends_with("rack/a, runner/a"));
}

#[test]
fn a_platform_is_inferred_only_when_there_can_be_no_doubt_and_is_never_the_mock() {
    let on = |platform, id| DeviceInfo { platform, ..phone(id) };
    let mut lab = Lab::with(&[on(Platform::Mock, "m"), on(Platform::Web, "w")]);
    let inferred = |lab: &Lab, app| lab.settle(Want::default(), app).map(|want| want.platform.unwrap());
    assert!(inferred(&lab, Some("com.example")).unwrap_err().message.ends_with("mock, web"));
    assert_eq!(inferred(&lab, Some("https://example.com")), Ok(Platform::Web));
    lab.lend("one", &[phone("a")]);
    assert_eq!(inferred(&lab, None), Ok(Platform::Android));
    lab.lend("two", &[on(Platform::Ios, "i")]);
    assert_eq!(inferred(&lab, None).unwrap_err().code, Code::InvalidRequest);
}

#[test]
fn ten_thousand_tasks_pass_over_five_hundred_devices_and_none_shares_one() {
    let mut lab = Lab::with(&(0..500).map(|number| phone(&format!("p{number}"))).collect::<Vec<_>>());
    let tickets: Vec<_> = (0..10_000).map(|_| lab.ask(&[any()])).collect();
    let mut running = std::collections::VecDeque::<Assignment>::new();
    for mut ticket in tickets {
        if running.len() == 500 {
            lab.scheduler.free(&running.pop_front().unwrap());
        }
        let assignment = ticket.assigned().remove(0);
        assert!(running.iter().all(|other| other.key != assignment.key));
        running.push_back(assignment);
    }
    assert!(lab.scheduler.lines.is_empty());
}
