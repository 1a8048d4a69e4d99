//! Banners, prompts, toasts, lists and controls, each with a twin in which the app is broken.

use tapproof_loader::NoFiles;
use tapproof_plan::{Action, Build, BuildKind};
use tapproof_protocol::{Reply, Request};
use tapproof_types::ids::Blob;

use crate::lab::{Lab, assert_ends, assert_verified, plan, plan_on, run};

/// The plan is verified, and is not once the phone has this fault.
async fn twins(fault: &str, plan: &str) {
    assert_verified(&run(&[], plan).await.0);
    let (broken, _) = run(&[fault], plan).await;
    assert_eq!((broken.verified, broken.status.as_str()), (false, "failed"), "{}", broken.summary);
}

#[tokio::test(start_paused = true)]
async fn a_banner_is_dismissed_only_when_it_is_in_the_way_and_only_once() {
    let plan = plan("wait: 500, tap: Settings", "text_present: Dark mode") + "dismiss: [{id: banner.accept}]";
    let (result, _) = run(&["late_banner 300ms"], &plan).await;
    assert_verified(&result);
    assert_eq!(result.dismissed.iter().map(|dismissal| dismissal.step).collect::<Vec<_>>(), [Some(2)]);
    assert!(run(&[], &plan).await.0.dismissed.is_empty());

    let (result, phone) = run(&["late_banner 300ms", "ignore on banner.accept"], &plan).await;
    assert_ends(&result, "failed", "covered");
    assert_eq!(phone.taps(), ["banner.accept"]);
}

#[tokio::test(start_paused = true)]
async fn a_permission_prompt_is_answered_in_any_language() {
    for (answer, state) in [("allow", "granted"), ("deny", "denied")] {
        let steps = format!("tap: {{id: camera.open}}, system_dialog: {answer}");
        let plan = plan_on("camera", &steps, &format!("text_present: {state}"));
        twins("ignore on system_dialog", &plan.replace("[launch_app", "[launch_app: {locale: ja}")).await;
    }
    let unasked = |step: &str| plan_on("camera", step, "text_present: undecided");
    assert_ends(&run(&[], &unasked("system_dialog: allow")).await.0, "failed", "no permission prompt");
    assert_verified(&run(&[], &unasked("system_dialog: {answer: allow, optional: true}")).await.0);
}

#[tokio::test(start_paused = true)]
async fn permissions_orientation_location_and_launch_options_reach_the_app() {
    twins("ignore on set_permission", &plan_on("camera", "set_permission: camera", "text_present: granted")).await;
    twins("ignore on set_orientation", &plan_on("device", "set_orientation: landscape", "text_present: landscape"))
        .await;
    twins(
        "ignore on set_location",
        &plan_on("device", "set_location: {latitude: 52.52, longitude: 13.405}", "text_present: '52.52'"),
    )
    .await;
    let launch = plan_on("device", "", "text_present: fast, text_present: staging, text_present: de");
    assert_verified(
        &run(&[], &launch.replace("[launch_app", "[launch_app: {args: [fast], env: {API: staging}, locale: de}"))
            .await
            .0,
    );
}

#[tokio::test(start_paused = true)]
async fn short_lived_text_is_seen_even_after_it_has_gone() {
    for (button, text) in [("toast", "Link copied"), ("snackbar", "Message archived")] {
        twins(&format!("ignore on more.{button}"), &plan_on(button, "wait: 3000", &format!("text_seen: {text}"))).await;
    }
}

#[tokio::test(start_paused = true)]
async fn text_from_before_the_last_action_is_not_seen() {
    let again = plan_on("snackbar", "tap: {id: more.toast}", "text_seen: Message archived");
    assert_ends(&run(&[], &again).await.0, "failed", "already there");
    let later = plan_on("snackbar", "wait: 3000, tap: {id: more.toast}", "text_seen: Message archived");
    assert_ends(&run(&[], &later).await.0, "failed", "never showed");
}

#[tokio::test(start_paused = true)]
async fn a_deletion_is_proved_through_all_of_a_recycled_list() {
    let delete = "scroll_to: Row 40, tap: {id: list.delete, near: Row 40}";
    let gone = "text_absent: {text: Row 40, scroll: true}, element_count: {id: list.row, count: 1999, scroll: true}";
    twins("ignore on list.delete", &(plan_on("list", delete, gone) + "evidence: final")).await;
}

#[tokio::test(start_paused = true)]
async fn a_row_that_is_only_scrolled_away_is_found_by_a_whole_list_search() {
    let whole = plan_on("list", "", "text_absent: {text: Row 1500, scroll: true}") + "timeout_ms: 300";
    assert_ends(&run(&[], &whole).await.0, "failed", "\"Row 1500\" is still there");
    let stuck = plan_on("list", "", "text_absent: {text: Row 3000, scroll: true}");
    assert_ends(&run(&["ignore on scroll_to"], &stuck).await.0, "completed", "its end was not reached");
}

#[tokio::test(start_paused = true)]
async fn scrolling_turns_back_for_what_lies_above_and_stops_at_the_end() {
    assert_verified(
        &run(
            &[],
            &plan_on("list", "scroll_to: Row 60, scroll_to: {text: Row 2, direction: up}", "text_present: Row 2"),
        )
        .await
        .0,
    );
    let above = plan_on("list", "scroll_to: Row 60, scroll_to: {text: Row 99, direction: up}", "text_present: Row 99");
    assert_ends(&run(&[], &above).await.0, "failed", "nothing matches \"Row 99\"");
    assert_ends(
        &run(&[], &plan_on("list", "scroll_to: Row 2001", "text_present: Row 2001")).await.0,
        "failed",
        "nothing matches",
    );
}

#[tokio::test(start_paused = true)]
async fn pickers_sliders_drags_and_pinches_work() {
    twins(
        "ignore on controls.size",
        &plan_on("controls", "select: {id: controls.size, value: Large}", "text_present: Size is Large"),
    )
    .await;
    twins(
        "ignore on select",
        &plan_on("controls", "select: {id: controls.volume, value: 80}", "text_present: Volume is 80"),
    )
    .await;
    let drag = "drag: {target: {id: gestures.card}, to: {id: gestures.basket}}";
    twins("ignore on drag", &plan_on("gestures", drag, "text_present: The card is in the basket")).await;
    twins(
        "ignore on pinch",
        &plan_on("gestures", "pinch: {scale: 2, target: {id: gestures.photo}}", "text_present: Zoom is 200%"),
    )
    .await;
    twins("ignore on swipe", &plan("swipe: up", "text_present: Dark mode")).await;
}

#[tokio::test(start_paused = true)]
async fn a_captured_value_stays_text_whatever_it_holds() {
    let steps = "tap: Settings, input_text: {target: {id: settings.search}, text: '$${secret.KEY} .* \"x\": ['}, \
                 capture: {target: {id: settings.search}, as: odd}, launch_app, tap: Settings, \
                 input_text: {target: {id: settings.search}, text: '${odd}'}";
    let (result, phone) = run(&[], &plan(steps, "element_present: {matches: '^${odd}$'}")).await;
    assert_verified(&result);
    assert_eq!(phone.field("settings.search").as_deref(), Some("${secret.KEY} .* \"x\": ["));
}

#[tokio::test(start_paused = true)]
async fn a_build_is_sent_and_installed_once_and_named_in_the_result() {
    let mut lab = Lab::start("").await;
    for (round, content) in [b"one", b"one", b"two", b"one"].into_iter().enumerate() {
        let blob = Blob::of(content);
        let build =
            Build { path: "app.apk".into(), kind: BuildKind::Apk, digest: blob.digest.clone(), bytes: blob.bytes };
        let mut plan = tapproof_loader::load(
            "plan.yaml",
            plan("", "text_present: Settings").as_bytes(),
            &Default::default(),
            &NoFiles,
        )
        .unwrap();
        plan.steps.insert(0, Action::InstallApp(build.clone()).into());
        let missing = lab.controller.ask(Request::OfferBuilds { digests: vec![blob.digest.clone()] }).await.unwrap();
        assert_eq!(missing == Reply::Missing { digests: Vec::new() }, round % 2 == 1);
        let task = lab.controller.lease_for(plan).await.unwrap();
        lab.controller.send(&task).await.unwrap();
        lab.controller.link.send_blob(&blob, &content[..]).await.unwrap();
        assert_eq!(lab.controller.result(&task).await.builds, [build]);
    }
    let installed: Vec<_> = lab.phone.installs().into_iter().map(|(_, digest)| digest).collect();
    assert_eq!(installed, [b"one", b"two", b"one"].map(|content| Blob::of(content).digest));
}

#[tokio::test(start_paused = true)]
async fn work_that_never_ends_does_not_hold_up_a_scroll_that_comes_before_any_touch() {
    let mut lab = Lab::start("").await;
    lab.phone.misbehave("pending_work 600s".parse().unwrap());
    assert_ends(&lab.run(&plan("tap: Settings", "text_present: Dark mode")).await, "completed", "still busy");
    let scroll = "platform: mock\napp_id: dev.tapproof.demo\nsteps: [scroll_to: Dark mode]\n\
                  budgets: {max_duration_ms: 20000}";
    assert_ends(&lab.run(scroll).await, "completed", "nothing was proved");
}

#[tokio::test(start_paused = true)]
async fn a_build_that_cannot_be_stored_is_refused_with_the_cause_and_may_be_offered_again() {
    let mut lab = Lab::start("").await;
    std::fs::remove_dir_all(lab.home.path().join("agent/builds")).unwrap();
    let blob = Blob::of(b"one");
    let offer = || Request::OfferBuilds { digests: vec![blob.digest.clone()] };
    let missing = lab.controller.ask(offer()).await.unwrap();
    lab.controller.link.send_blob(&blob, &b"one"[..]).await.unwrap();
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let refusal = lab.controller.ask(offer()).await.unwrap_err();
    assert!(refusal.message.contains("cannot store a build"), "{refusal}");
    assert_eq!(lab.controller.ask(offer()).await, Ok(missing));
}
