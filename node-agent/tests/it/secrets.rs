//! What is secret or redacted never leaves the node, and masking never passes a criterion.

use std::time::Duration;

use tapproof_protocol::task::EvidenceKind;
use tokio::time::sleep;

use crate::lab::{Lab, assert_ends, assert_verified, plan, plan_on};

const USER: &str = "zoë.quokka";
const LOGIN: &str = "tap: {id: home.login}, input_text: {target: {id: login.user}, text: '${secret.USER}'}, \
                     input_text: {target: {id: login.password}, text: '${secret.PASSWORD}'}, press_key: enter";

async fn lab() -> Lab {
    let mut lab = Lab::start("").await;
    let secrets = [("USER", USER), ("PASSWORD", tapproof_mock::PASSWORD), ("SEED", "GEZDGNBVGY3TQOJQ")];
    lab.controller.secrets = secrets.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    lab
}

/// Everything that the node has sent.
fn sent(lab: &Lab) -> String {
    let blobs = lab.controller.blobs.values().map(|blob| String::from_utf8_lossy(blob).into_owned());
    blobs.chain(lab.controller.lines.clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_the_app_echoes_is_masked_and_can_still_be_asserted() {
    let mut lab = lab().await;
    let result = lab.run(&plan(LOGIN, "text_present: 'Welcome, ${secret.USER}', text_absent: Wrong password")).await;
    assert_verified(&result);
    assert_eq!(result.assertions[0].observed.as_deref(), Some("Welcome, ⟦secret.USER⟧"));
    assert!(result.evidence.iter().rfind(|evidence| evidence.kind == EvidenceKind::Screenshot).unwrap().redacted);
    assert!(!sent(&lab).contains("quokka") && !sent(&lab).contains("sesame"));

    // The app goes on showing it to whoever looks next.
    lab.controller.secrets = Default::default();
    lab.run("{platform: mock, steps: [screenshot]}").await;
    let seen = serde_json::to_string(&lab.controller.observe().await.unwrap()).unwrap();
    assert!(seen.contains("Welcome, ⟦secret⟧") && !sent(&lab).contains("quokka"));
}

#[tokio::test(start_paused = true)]
async fn a_later_plan_that_spells_a_secret_does_not_uncover_it() {
    let mut lab = lab().await;
    lab.controller.secrets = [("USER", "2000"), ("PASSWORD", tapproof_mock::PASSWORD)]
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    assert_verified(&lab.run(&plan(LOGIN, "text_present: Welcome")).await);
    lab.controller.secrets = Default::default();
    lab.run("{platform: mock, steps: [wait: 2s, screenshot]}").await;
    assert_ends(&lab.run("{platform: mock, success_criteria: [text_absent: '2000']}").await, "failed", "masking");
    let seen = serde_json::to_string(&lab.controller.observe().await.unwrap().screen).unwrap();
    assert!(seen.contains("Welcome, ⟦secret⟧") && !sent(&lab).contains("Welcome, 2000"), "{seen}");
}

#[tokio::test(start_paused = true)]
async fn an_app_that_was_given_a_secret_is_stopped_before_the_node_forgets_it() {
    let (secrets, mut lab) = (lab().await.controller.secrets, Lab::start("node.keep_warm = '1s'").await);
    lab.controller.secrets = secrets;
    assert_verified(&lab.run(&plan(LOGIN, "text_present: Welcome")).await);
    let is_shown = |lab: &Lab| format!("{:?}", lab.phone.screen()).contains(USER);
    // By now the driver has been closed.
    sleep(Duration::from_secs(15)).await;
    assert!(is_shown(&lab));
    lab.stop().await;
    assert!(!is_shown(&lab));
}

#[tokio::test(start_paused = true)]
async fn what_masking_could_change_is_never_passed() {
    for criterion in
        ["text_absent: zoë.quokka", "element_absent: {contains: quokka}", "element_present: {contains: secret}"]
    {
        assert_ends(&lab().await.run(&plan(LOGIN, criterion)).await, "failed", "masking");
    }
}

#[tokio::test(start_paused = true)]
async fn part_of_a_secret_in_a_field_that_dropped_keys_is_masked_too() {
    let mut lab = lab().await;
    lab.phone.misbehave("drop_keys 3".parse().unwrap());
    assert_ends(&lab.run(&plan(LOGIN, "text_present: Welcome")).await, "failed", "lost some");
    assert!(!sent(&lab).contains(&lab.phone.field("login.user").unwrap()));
}

#[tokio::test(start_paused = true)]
async fn a_one_time_code_goes_into_six_boxes_and_none_shows_its_digit() {
    let mut lab = lab().await;
    let result = lab
        .run(&plan_on("code", "input_text: {target: {id: code.box1}, text: '${totp.SEED}'}", "text_present: entered"))
        .await;
    assert_verified(&result);
    assert_eq!(result.assertions[0].observed.as_deref(), Some("Code ⟦totp.SEED⟧ entered"));
    assert!((0..10).all(|digit| !sent(&lab).contains(&format!("\"value\":\"{digit}\""))));
}

#[tokio::test(start_paused = true)]
async fn a_redacted_element_can_be_tapped_and_is_in_no_evidence() {
    let mut lab = Lab::start("").await;
    let redact = "redact: [{id: map.place}]";
    let result =
        lab.run(&(plan_on("map", "tap: {contains: '548'}", "text_present: Directions are ready") + redact)).await;
    assert_verified(&result);
    assert!(!sent(&lab).contains("Market"));
    assert_ends(&lab.run(&(plan_on("map", "", "text_absent: Market") + redact)).await, "failed", "masking");
}

#[tokio::test(start_paused = true)]
async fn an_error_outside_any_task_does_not_quote_an_earlier_secret() {
    let mut lab = Lab::start("").await;
    lab.controller.secrets = [("WORDS".to_owned(), "gave no".to_owned())].into_iter().collect();
    lab.run(&plan("tap: About", "text_present: About")).await;
    lab.phone.misbehave("no_screenshots".parse().unwrap());
    assert_eq!(lab.controller.observe().await.unwrap_err().message, "the mock phone ⟦secret.WORDS⟧ screenshot");
}

#[tokio::test(start_paused = true)]
async fn a_phone_that_was_unplugged_is_still_masked_and_is_tidied_for_another_controller() {
    let mut lab = lab().await;
    assert_verified(&lab.run(&plan(LOGIN, "text_present: Welcome")).await);
    lab.phone.unplug();
    sleep(Duration::from_secs(3)).await;
    lab.phone.behave();
    sleep(Duration::from_secs(3)).await;
    let seen = serde_json::to_string(&lab.controller.observe().await.unwrap().screen).unwrap();
    assert!(seen.contains("Welcome, ⟦secret.USER⟧"), "{seen}");

    lab.phone.unplug();
    sleep(Duration::from_secs(3)).await;
    lab.phone.behave();
    sleep(Duration::from_secs(3)).await;
    assert!(lab.second_controller("other").await.observe().await.unwrap().screen.elements.is_empty());
}
