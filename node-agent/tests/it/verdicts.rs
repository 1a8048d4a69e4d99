//! A task is verified only when fresh evidence shows the outcome.

use tapproof_protocol::{
    event::{Event, Fact},
    task::{EvidenceKind, StepStatus},
};
use tapproof_types::ids::Epoch;

use crate::lab::{Lab, assert_ends, assert_verified, plan, run};

const DARK: &str = "tap: Settings, tap: Dark mode";
const IS_ON: &str = "text_present: Dark mode is On";

#[tokio::test(start_paused = true)]
async fn an_honest_plan_is_verified_with_a_picture_for_each_step_and_says_that_it_was_a_mock() {
    let (result, phone) = run(&[], &plan(DARK, IS_ON)).await;
    assert_verified(&result);
    assert_eq!(phone.taps(), ["home.settings", "settings.dark_mode"]);
    assert_eq!(result.assertions[0].observed.as_deref(), Some("Dark mode is On"));
    let pictures: std::collections::BTreeSet<_> =
        result.steps.iter().map(|step| step.screenshot.clone().unwrap()).collect();
    assert_eq!(pictures.len(), 3);
    assert!(result.evidence.iter().any(|evidence| evidence.kind == EvidenceKind::Logs));
    assert!(result.limitations.iter().any(|limitation| limitation.contains("mock")));
}

#[tokio::test(start_paused = true)]
async fn the_same_plan_passes_twice_on_one_phone() {
    let mut lab = Lab::start("").await;
    assert_verified(&lab.run(&plan(DARK, IS_ON)).await);
    assert_verified(&lab.run(&plan(DARK, IS_ON)).await);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_absent_from_a_screen_that_is_empty_unread_or_cut_short() {
    for absence in ["text_absent: Dark mode is Off", "element_absent: {text: Dark mode is Off}"] {
        for (fault, status, says) in [
            ("no_windows", "failed", "empty"),
            ("cut_tree 2", "completed", "cut short"),
            ("unavailable_reads", "inconclusive", "could not be read"),
            ("hanging_reads", "inconclusive", "timed out"),
        ] {
            let (result, _) = run(&[&format!("{fault} after settings.dark_mode")], &plan(DARK, absence)).await;
            assert_ends(&result, status, says);
        }
        assert_ends(&run(&[], &plan("terminate_app", absence)).await.0, "failed", "empty");
        assert_verified(&run(&[], &plan(DARK, absence)).await.0);
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_criterion_or_only_skipped_ones_nothing_is_proved() {
    for (steps, criteria) in [
        (DARK, ""),
        (DARK, "screen_changed"),
        (DARK, "any_of: [screen_changed, text_present: Nope]"),
        ("tap: Settings, expect: {criteria: [text_present: Nope], optional: true}", ""),
        ("tap: Settings, expect: [text_present: Dark mode], tap: Dark mode", ""),
    ] {
        assert_ends(&run(&[], &plan(steps, criteria)).await.0, "completed", "nothing was proved");
    }
    assert_verified(&run(&[], &plan(&format!("{DARK}, expect: [{IS_ON}]"), "")).await.0);
}

#[tokio::test(start_paused = true)]
async fn a_criterion_that_held_before_the_last_input_proves_nothing_about_it() {
    let unchanged = plan(DARK, "text_present: Dark mode");
    assert_ends(&run(&[], &unchanged).await.0, "completed", "allow_unchanged");
    assert_verified(&run(&[], &format!("{unchanged}allow_unchanged: true")).await.0);
    let with_a_clock = plan(DARK, "text_present: Dark mode, screen_changed");
    assert_ends(
        &run(&["clock", "ignore on settings.dark_mode"], &with_a_clock).await.0,
        "completed",
        "allow_unchanged",
    );
}

#[tokio::test(start_paused = true)]
async fn screen_changed_fails_when_it_did_not() {
    let changed = plan(DARK, "screen_changed");
    assert_ends(&run(&["ignore on settings.dark_mode"], &changed).await.0, "failed", "as it was");
}

#[tokio::test(start_paused = true)]
async fn ids_parts_of_words_far_nodes_and_typed_text_are_not_present() {
    for text in ["dark_mode", "ark mod", "Far away", "quokka"] {
        let steps = "tap: Settings, input_text: {target: {id: settings.search}, text: quokka}";
        assert_ends(&run(&["far_node"], &plan(steps, &format!("text_present: {text}"))).await.0, "failed", text);
    }
    assert_ends(&run(&["far_node"], &plan("wait: 1", "text_absent: Far away")).await.0, "failed", "out of view");
}

#[tokio::test(start_paused = true)]
async fn the_right_words_in_another_app_do_not_count() {
    assert_ends(
        &run(&["other_app after settings.dark_mode"], &plan(DARK, IS_ON)).await.0,
        "failed",
        "com.example.other is in front",
    );
    let expected = plan(DARK, &format!("{IS_ON}, app_foreground: com.example.other"));
    assert_verified(&run(&["other_app after settings.dark_mode"], &expected).await.0);
}

#[tokio::test(start_paused = true)]
async fn a_crash_fails_the_task_even_if_the_app_is_launched_again() {
    let (result, _) = run(&["crash on home.about"], &plan("tap: About, launch_app", "text_present: Settings")).await;
    assert_ends(&result, "failed", "crashed");
}

#[tokio::test(start_paused = true)]
async fn the_last_criteria_wait_for_pending_work_until_the_timeout() {
    for criterion in [IS_ON, "text_absent: Dark mode is Off"] {
        assert_ends(&run(&["pending_work 60s"], &plan(DARK, criterion)).await.0, "completed", "still busy");
        assert_verified(&run(&["pending_work 8s"], &plan(DARK, criterion)).await.0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_banner_is_not_dismissed_to_make_something_absent() {
    for absence in
        ["element_count: {id: banner.text, count: 0}", "text_absent: We use cookies, app_foreground: dev.tapproof.demo"]
    {
        let plan = plan("wait: 500, tap: {id: home.about}", absence) + "dismiss: [{id: banner.accept}]";
        let (result, phone) = run(&["late_banner 300ms"], &plan).await;
        assert!(!result.verified && phone.taps() == ["home.about"], "{}", result.summary);
    }
}

#[tokio::test(start_paused = true)]
async fn criteria_must_keep_holding() {
    let snackbar = plan("tap: {id: home.more}, tap: {id: more.snackbar}", "text_present: Message archived");
    assert_verified(&run(&[], &snackbar).await.0);
    assert_ends(&run(&[], &format!("{snackbar}stable_ms: 1500")).await.0, "failed", "Message archived");
}

#[tokio::test(start_paused = true)]
async fn a_failed_step_keeps_its_screen_and_names_the_closest_candidates() {
    let (result, phone) = run(&[], &plan("tap: Setings, tap: About", IS_ON)).await;
    assert_ends(&result, "failed", "closest: button \"Settings\"");
    assert!(result.steps[1].screenshot.is_some() && result.steps[1].observation.is_some());
    assert_eq!((result.steps[2].status, phone.taps().len()), (StepStatus::Skipped, 0));
}

#[tokio::test(start_paused = true)]
async fn the_judge_does_not_take_the_word_of_the_node() {
    let mut lab = Lab::start("").await;
    let task = lab.controller.lease(&plan(&format!("{DARK}, expect: [{IS_ON}]"), IS_ON)).await.unwrap();
    lab.controller.send(&task).await.unwrap();
    let events = lab.controller.events(&task).await;
    assert_verified(&lab.controller.judge(&task.record, &events));

    let first_screen =
        events.iter().find(|event| matches!(event.fact, Fact::Observed { .. })).unwrap().fact.blob().unwrap().clone();
    type Lie<'a> = &'a dyn Fn(&mut Event) -> bool;
    let lies: [(&str, Lie); 6] = [
        ("old screens", &|event| {
            if let Fact::Observed { screen, .. } = &mut event.fact {
                *screen = first_screen.clone();
            }
            true
        }),
        ("looks requested before the tap", &|event| {
            if let Fact::Observed { requested_ms, .. } = &mut event.fact {
                *requested_ms = 0;
            }
            true
        }),
        ("looks dropped between those kept", &|event| {
            if let Fact::Observed { number: look, .. } = &mut event.fact {
                *look *= 2;
            }
            true
        }),
        ("another lease", &|event| {
            if let Fact::SegmentStarted { epoch, .. } = &mut event.fact {
                *epoch = Epoch(0);
            }
            true
        }),
        ("no taps", &|event| !matches!(event.fact, Fact::Intent(_) | Fact::Receipt { .. })),
        ("no end", &|event| !matches!(event.fact, Fact::SegmentFinished { .. })),
    ];
    for (lie, tell) in lies {
        let mut told = events.clone();
        told.retain_mut(tell);
        assert!(!lab.controller.judge(&task.record, &told).verified, "{lie}");
    }
    let mut edited = task.record.clone();
    edited.spec.success_criteria.clear();
    assert_ends(&lab.controller.judge(&edited, &events), "inconclusive", "another task or plan");
}

#[tokio::test(start_paused = true)]
async fn a_plan_that_names_no_app_and_touches_nothing_is_about_the_app_in_front() {
    let mut lab = Lab::start("").await;
    assert_verified(&lab.run(&plan(DARK, IS_ON)).await);
    assert_verified(&lab.run(&format!("platform: mock\nsuccess_criteria: [{IS_ON}]")).await);
    assert_verified(&lab.run(&format!("platform: mock\nsteps: [expect: [{IS_ON}]]")).await);
}

#[tokio::test(start_paused = true)]
async fn a_regex_that_a_captured_value_breaks_proves_no_absence() {
    let steps = "tap: Settings, input_text: {target: {id: settings.search}, text: 'z'}, \
                 capture: {target: {id: settings.search}, as: low}";
    let absent = plan(steps, "element_absent: {matches: 'Dark mode|[${low}-y]'}") + "allow_unchanged: true";
    assert_ends(&run(&[], &absent).await.0, "failed", "the regex cannot be used");
}
