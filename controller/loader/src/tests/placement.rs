//! One plan for several platforms, and one plan across several devices.

use super::*;

const PORTABLE: &str = "
app_id: {android: a.b, iOS: c.d}
vars:
  save: {android: SAVE, default: Save}
  ios: {done: Done}
steps:
  - tap: ${save}
  - {press_key: back, only: android}
  - tap: {text: '${done}', only: [ios, web]}
  - expect: {any_of: [{text_present: Toast, only: android}]}
";

const PAIR: &str = "
app_id: {android: a.b, web: 'http://a/'}
vars: {send: {android: SEND, web: Send}}
devices: {alice: android, bob: {platform: web, labels: eu}}
";

#[test]
fn a_platform_picks_its_own_values_and_steps() {
    let [android, ios] =
        [Platform::Android, Platform::Ios].map(|platform| read_with(PORTABLE, &on(platform), &[]).unwrap());
    assert_eq!(lines(&android), ["tap \"SAVE\"", "press_key back", "expect any_of [text_present \"Toast\"]"]);
    assert_eq!(lines(&ios), ["tap \"Save\"", "tap \"Done\""]);
    assert_eq!(json!([android.app_id, ios.app_id]), json!(["a.b", "c.d"]));
    assert_eq!(read_with(PORTABLE, &on(Platform::Harmony), &[]).unwrap_err().cause, "the app has no value for harmony");
}

#[test]
fn without_a_platform_the_error_lists_all_that_the_plan_names() {
    assert_eq!(refusal(PORTABLE).kind, FaultKind::NeedsPlatform(vec![Platform::Android, Platform::Ios, Platform::Web]));
}

#[test]
fn each_device_resolves_by_its_own_platform() {
    let text = format!(
        "{PAIR}steps:
  - {{include: send, device: alice}}
  - {{include: send, device: bob}}
  - expect: [{{text_present: A, device: bob}}, {{text_present: B, device: alice}}, {{text_present: C, device: bob}}]
success_criteria:
  - any_of: [{{text_present: D, device: bob}}]"
    );
    let plan = read_with(&text, &Options::default(), &[("send", "- tap: ${send}\n- {press_key: back, only: android}")])
        .unwrap();
    assert_eq!(
        lines(&plan),
        [
            "alice: tap \"SEND\"",
            "alice: press_key back",
            "bob: tap \"Send\"",
            "bob: expect text_present \"A\", text_present \"C\"",
            "alice: expect text_present \"B\"",
            "bob: any_of [text_present \"D\"]",
        ]
    );
    assert_eq!(
        json!([plan.app_on(Some("alice")), plan.app_on(Some("bob")), &plan.app_id]),
        json!(["a.b", "http://a/", null])
    );
}

#[test]
fn with_devices_everything_names_one_of_them() {
    for (rest, cause) in [
        ("steps: [launch_app]", "needs `device`"),
        ("steps: [expect: screen_changed]", "needs `device`"),
        ("success_criteria: [text_present: A]", "needs `device`"),
        ("steps: [launch_app: {device: carol}]", "unknown device"),
        ("device_id: pixel", "one device cannot be chosen"),
        (
            "success_criteria: {any_of: [screen_changed: {device: alice}, screen_changed: {device: bob}]}",
            "on one device",
        ),
    ] {
        let error = refusal(&format!("{PAIR}{rest}"));
        assert!(error.cause.contains(cause), "{error}");
    }
    assert!(refusal("devices: {a: {device_id: x}, b: {device_id: x}}").cause.contains("already this device"));
    assert_steps_refused(&[("launch_app: {device: alice}", "this plan has none")]);
}
