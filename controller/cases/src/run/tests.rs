//! From a caller's arguments to each lane's plans, and from a task's result to a record.

use std::time::Duration;

use serde_json::{Value, json};
use tapproof_loader::{Limits, files::LocalFiles, to_yaml};
use tapproof_plan::Plan;
use tapproof_protocol::task::TaskResult;
use tapproof_types::geometry::Size;

use super::{
    LaneSettings, Order,
    lane_plan::{LanePlan, Sources},
    outcome::weigh,
};
use crate::{case::Case, workspace::Knowledge};

fn order(arguments: &Value) -> Result<Order, String> {
    let mut order = Order::read(arguments.as_object().unwrap().clone()).map_err(|error| error.message)?;
    order.list_lanes()?;
    order.complete().map(|()| order)
}

fn lane_plans(arguments: Value) -> Result<Vec<LanePlan>, String> {
    lane_plans_on(Size { width: 1000, height: 2000 }, arguments)
}

fn lane_plans_on(screen: Size, mut arguments: Value) -> Result<Vec<LanePlan>, String> {
    for (key, usual) in [("app_id", "com.shop"), ("target", "android"), ("target_page", "Cart")] {
        arguments.as_object_mut().unwrap().entry(key).or_insert(usual.into());
    }
    let (order, files) = (order(&arguments)?, LocalFiles::new(&Limits::default()));
    let settings = LaneSettings { stable: Duration::ZERO, hold: Duration::ZERO, max_lanes: 3 };
    let from = Sources { order: &order, knowledge: &Knowledge::default(), files: &files, settings: &settings };
    let read = |lane| {
        let stored = json!(LanePlan::read(lane, &from).map_err(|error| error.message)?);
        let mut lane_plan: LanePlan = serde_json::from_value(stored).unwrap();
        lane_plan.fit_to(screen).map(|()| lane_plan).map_err(|error| error.message)
    };
    order.lanes.iter().map(read).collect()
}

fn case(criteria: Value) -> Case {
    let source = json!({"file": "cases.md", "line": 1, "quote": ""});
    let changes = json!([{"path": "total", "action": "null"}]);
    let case = json!({"id": "1", "name": "n", "request": {"path": "/cart"}, "changes": changes, "criteria": criteria, "source": source});
    serde_json::from_value(case).unwrap()
}

fn plan_of(lane_plan: &LanePlan, criteria: Value) -> Plan {
    let case = case(criteria);
    lane_plan.case(&case, case.intercept(&case.request))
}

fn lines<T: ToString>(items: &[T]) -> Vec<String> {
    items.iter().map(T::to_string).collect()
}

#[test]
fn our_spellings_of_lanes_and_autodevices_give_the_same_lanes() {
    let ours =
        json!([{"platform": "android", "device_id": "A1"}, {"platform": "ios", "device_id": "U1", "app_id": "c.d"}]);
    let theirs = json!([{"target": "android", "serial": "A1", "udid": "", "app_package": "a.b"}, {"target": "ios", "udid": "U1", "bundle_id": "c.d"}]);
    for arguments in [
        json!({"devices": ours, "app_id": "a.b"}),
        json!({"devices": ours, "targets": ["ios", "android"], "target_app_packages": {"android": "a.b"}}),
        json!({"devices": theirs, "harmony_serial": "", "navigation_path": null}),
        json!({"target": "both", "device_serial": "A1", "ios_udid": "U1", "target_app_package": "android=a.b, ios=c.d"}),
        json!({"device_serial": "A1", "ios_udid": "U1", "target_app_package": "a.b", "target_app_packages": {"ios": "c.d"}, "app_id": "shop"}),
    ] {
        let shown = |lane: &super::LaneOrder| format!("{} {:?} {}", lane.id, lane.device_id, lane.app);
        let lanes = Vec::from_iter(order(&arguments).unwrap().lanes.iter().map(shown));
        assert_eq!(lanes, [r#"android Some("A1") a.b"#, r#"ios Some("U1") c.d"#], "{arguments}");
    }
    assert_eq!(
        order(&json!({"target": "all", "harmony_serial": "H1"})).unwrap().lanes[2].device_id.as_deref(),
        Some("H1")
    );
}

#[test]
fn what_conflicts_or_is_unknown_is_refused() {
    let android =
        json!([{"target": "android", "serial": "A1", "app_package": "a.b", "navigation_path": ["screenshot"]}]);
    for (arguments, why) in [
        (json!({"target": "ios", "targets": ["android"]}), "`target` and the lanes conflict"),
        (json!({"devices": android, "targets": ["ios"]}), "`devices` and `targets` conflict"),
        (json!({"devices": android, "device_serial": "A2"}), "`device_serial` and the lane's other device conflict"),
        (json!({"devices": android, "ios_udid": "U1"}), "`ios_udid` must name the device of one lane"),
        (json!({"devices": android, "target_app_packages": {"android": "x.y"}}), "`target_app_packages` conflict"),
        (json!({"devices": android, "target_app_package": "x.y"}), "`target_app_package` and what each lane"),
        (json!({"devices": android, "navigation_path": ["hide_keyboard"]}), "`navigation_path` and what each lane"),
        (json!({"devices": [{"serial": "A1", "udid": "U1"}]}), "devices[0]: `udid` and its other `device_id` conflict"),
        (json!({"devices": [android[0], android[0]]}), "have the same id or device"),
        (json!({"devices": [{"lane_id": "../x"}]}), "`lane_id` is up to"),
        (json!({"wda_start_command": "xcodebuild"}), "unknown field `wda_start_command`"),
        (json!({"devices": [{"target": "ios", "wda_url": "http://127.0.0.1:8100"}]}), "unknown field `wda_url`"),
        (json!({"data_home": "elsewhere"}), "unknown field `data_home`"),
        (json!({"stage_budgets": {"rul": 3}}), "unknown field `rul`"),
        (json!({"stage_budgets": {"rule": 0}}), "stage_budgets.rule: a budget must be more than 0"),
    ] {
        let error = order(&arguments).err().unwrap_or_default();
        assert!(error.contains(why), "{arguments}: {error}");
    }
}

#[test]
fn pixels_are_refused_on_a_screen_of_unknown_size() {
    let path = json!({"navigation_path": [{"x": 5, "y": 5, "resolve": false}]});
    let error = lane_plans_on(Size { width: 0, height: 0 }, path).err().unwrap_or_default();
    assert!(error.contains("the screen's size is unknown"), "{error}");
}

#[test]
fn autodevice_steps_become_plan_steps_on_their_own_lanes() {
    let path = json!([
        {"action": "launch_app", "package": "com.shop"},
        {"locator": {"resource_id": "tab", "content_desc": "Shop"}, "before": ["Home"], "wait_after": 0.5},
        {"action": "click", "locator": {"any_text": ["Cart", "购物车 (1)"]}, "limit": 120},
        {"action": "click", "x": 250, "y": 500, "resolve": false},
        {"action": "back", "target": "ios"},
        {"action": "swipe", "x1_percent": 0.5, "y1_percent": 0.8, "x2_percent": 0.5, "y2_percent": 0.2, "lane_id": "android"},
        {"action": "ensure_selected", "locator": {"text": "All"}},
        {"tap": "Ours"},
    ]);
    let lane_plans = lane_plans(
        json!({"target": "both", "navigation_path": path, "request_trigger_path": [{"action": "tap_refresh"}]}),
    )
    .unwrap();
    assert_eq!(
        lines(&lane_plans[0].navigation),
        [
            "launch_app com.shop",
            r#"expect element_present {contains: "Home"}"#,
            r#"tap {id: "tab", label: "Shop"}"#,
            "wait 500 ms",
            r#"tap {matches: "^(?:Cart|购物车 \\(1\\))$"}"#,
            "tap point (250, 250)",
            "swipe up on point (500, 800)",
            r#"expect element_present "All""#,
            r#"tap {text: "All", selected: false}"#,
            r#"expect element_present {text: "All", selected: true}"#,
            r#"tap "Ours""#,
        ]
    );
    assert_eq!(lane_plans[1].navigation[6].to_string(), "press_key back");
    assert_eq!(lines(&lane_plans[1].trigger), ["swipe down on point (500, 250)"]);
}

#[test]
fn a_path_that_cannot_be_taken_as_written_is_refused() {
    let path = |step: Value| json!({"navigation_path": ["screenshot", step]});
    for (arguments, why) in [
        (
            path(json!({"action": "clik", "locator": "A"})),
            "navigation_path[1]: unknown action \"clik\"; did you mean `click`?",
        ),
        (path(json!({"action": "shell", "target": "ios"})), "unknown action \"shell\""),
        (path(json!({"action": "click", "locator": "A", "vision_command": "x"})), "unknown key \"vision_command\""),
        (path(json!({"action": "click", "x": 5, "y": 5})), "`resolve: false`"),
        (path(json!({"x": 5, "y": 2000, "resolve": false})), "off the screen"),
        (path(json!({"action": "back", "lane_id": "andriod"})), "there is no lane"),
        (path(json!({"tpa": "A"})), "navigation_path[1]: unknown step `tpa`"),
        (path(json!({"intercept": {"url": "/cart", "status": 500}})), "a path cannot change responses"),
        (
            json!({"navigation_path": ["screenshot"], "request_trigger_path": ["tpa", "screenshot"]}),
            "request_trigger_path[0]: ",
        ),
        (
            json!({"navigation_path": ["screenshot"], "target_page_assertions": [{"txt_present": "A"}]}),
            "the page's anchor: ",
        ),
        (json!({"target_page": ""}), "page_anchor_required"),
        (json!({"target_page_assertions": [{"text_absent": "Error"}]}), "page_anchor_required"),
        (json!({"app_id": ""}), "app_required"),
    ] {
        let error = lane_plans(arguments.clone()).err().unwrap_or_default();
        assert!(error.contains(why), "{arguments}: {error}");
    }
}

#[test]
fn a_case_checks_the_page_before_its_change_and_again_if_its_criteria_are_all_absences() {
    let lane_plan = lane_plans(
        json!({"navigation_path": [{"tap": "Cart"}], "target_page_assertions": [{"text_present": "Total"}]}),
    )
    .unwrap()
    .remove(0);
    let plan = plan_of(&lane_plan, json!([{"type": "text_absent", "text": "NaN"}]));
    let steps = [
        "launch_app",
        "tap \"Cart\"",
        "expect text_present \"Total\"",
        "intercept /cart (total null)",
        "launch_app",
        "tap \"Cart\"",
    ];
    assert_eq!(lines(&plan.steps), steps);
    assert_eq!(
        lines(&plan.success_criteria),
        ["response_changed /cart", "text_absent \"NaN\"", "text_present \"Total\""]
    );
    assert_eq!(plan_of(&lane_plan, json!([{"type": "text_present", "text": "Sorry"}])).success_criteria.len(), 2);
    let again = tapproof_loader::load("p", to_yaml(&plan).as_bytes(), &Default::default(), &tapproof_loader::NoFiles);
    assert_eq!(again.unwrap(), plan, "it is an ordinary plan");
}

#[test]
fn only_a_proved_page_and_change_can_be_judged_and_a_crash_always_fails() {
    let plan = plan_of(&lane_plans(json!({"request_trigger_path": [{"tap": "Reload"}]})).unwrap()[0], json!([]));
    let weighed = |ran: usize, applied: bool, code: Option<&str>, has_criteria: bool| {
        let step = |(index, action)| {
            let status = if index < ran {
                "executed"
            } else if index == ran {
                "failed"
            } else {
                "skipped"
            };
            json!({"index": index, "action": action, "status": status, "message": "", "attempts": 1, "started_ms": 0, "duration_ms": 0})
        };
        let changes = json!([{"change": 0, "path": "$.total", "action": "null", "applied": applied}]);
        let exchange = json!({"method": "GET", "url": "https://a.test/cart", "step": 2, "status": 200, "server_status": 200, "changes": changes});
        let status = code
            .map_or(json!("completed"), |code| json!(code.parse::<tapproof_types::error::Code>().unwrap().status()));
        let result: TaskResult = serde_json::from_value(json!({
            "task_id": "t", "status": status, "verified": code.is_none(), "goal": "", "summary": "", "assertions": [],
            "steps": plan.steps.iter().enumerate().map(step).collect::<Value>(), "evidence": [], "limitations": [],
            "exchanges": [exchange], "error": code.map(|code| json!({"code": code, "message": ""})),
            "started_at": "2026-01-01T00:00:00Z", "finished_at": "2026-01-01T00:00:00Z", "judge_version": 1,
            "metrics": {"steps": 0, "retries": 0, "model_calls": 0, "duration_ms": 0},
        }))
        .unwrap();
        weigh(&result, 1, has_criteria).0.to_string()
    };
    assert_eq!(weighed(4, true, None, true), "verified");
    assert_eq!(weighed(4, true, None, false), "pending_review", "the task is verified, and the case is not");
    assert_eq!(weighed(4, true, Some("verification_failed"), true), "failed");
    assert_eq!(weighed(4, true, Some("verification_failed"), false), "failed", "a blank screen needs no reviewer");
    assert_eq!(weighed(4, true, Some("app_crashed"), false), "failed");
    assert_eq!(weighed(0, false, Some("app_crashed"), true), "failed");
    assert_eq!(weighed(3, true, Some("element_not_found"), false), "pending_review");
    assert_eq!(weighed(4, false, Some("verification_failed"), true), "invalid_execution");
    assert_eq!(weighed(1, true, Some("verification_failed"), true), "invalid_execution");
    assert_eq!(weighed(4, true, Some("node_unreachable"), true), "invalid_execution");
}
