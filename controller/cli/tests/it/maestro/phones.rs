//! One flow with conditions, a script and hooks, on the Android and iOS rigs of a remote node.

use crate::{
    android::Bench,
    harness::Lab,
    ios::{
        laptop_of,
        mac::{Mac, SIMULATOR},
    },
};

const FLOW: &str = "
appId: dev.tapproof.demo
onFlowStart:
  - launchApp
  - runScript: {file: words.js, env: {WHO: Ada}}
onFlowComplete:
  - stopApp
---
- runFlow:
    when: {visible: Settings}
    commands:
      - tapOn: Settings
- runFlow:
    when: {platform: Web}
    commands:
      - assertTrue: false
- tapOn: {id: settings.search}
- inputText: ${output.greeting}xx
- eraseText: 2
- assertVisible: Hello Ada on ${maestro.platform}
- runFlow:
    when: {platform: Android}
    commands:
      - hideKeyboard
# On iOS the switch is its whole row, and only its knob takes a tap.
- tapOn: {id: settings.dark_mode, point: '85%,50%'}
- assertVisible: dark mode is on
";

fn is_verified(lab: &Lab, device: &str) {
    lab.write("words.js", "output.greeting = `Hello ${WHO} on ${maestro.platform}`;");
    let flow = lab.flow("phone", FLOW, &["--device", device]);
    assert_eq!(flow["verified"], true, "{} {}", flow["failure"], flow["result"]["summary"]);
}

#[test]
#[ignore = "needs the Android rig"]
fn a_flow_is_verified_on_the_android_rig() {
    let bench = Bench::new("helper", &["serve", "plug"]);
    bench.await_status("ready");
    is_verified(&bench.lab, &format!("rack/{}", crate::android::rig::AVD));
}

#[test]
#[ignore = "needs Python 3"]
fn a_flow_is_verified_on_the_ios_rig() {
    let mac = Mac::start();
    let (laptop, _agent, _node) = laptop_of(&mac);
    is_verified(&laptop, SIMULATOR);
}
