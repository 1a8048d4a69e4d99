//! A node that lies about a branch, a round or a result is found out, since the judge runs the program itself.

use tapproof_plan::HttpAnswer;
use tapproof_protocol::{
    event::{Delivery, Fact, Purpose},
    task::StepStatus,
};

use crate::{
    screens::{Changes, fetch},
    story::{Story, Verdict},
};

fn program(steps: &str) -> Story {
    Story::of(&format!("steps: [{steps}]\nsuccess_criteria: [text_present: Saved]"))
}

fn decided(screen: impl Changes, holds: bool) -> Story {
    let story = program("if: {when: [text_present: Log in], then: [tap: Log in], else: [tap: Skip]}, tap: Save");
    story.begin().evaluate().rest(screen).say(Fact::Decided { holds }).end()
}

#[test]
fn a_branch_is_the_one_that_its_screen_shows() {
    let ends = |story: Story| story.act("Log in; Skip").act("Save").settle("Saved");
    for (screen, holds, branch) in [("Log in", true, "1.1"), ("Skip", false, "1.2")] {
        let result = ends(decided(screen, holds));
        assert_eq!(result.is_verified().steps[1].path().to_string(), branch);
        assert!(result.steps[0].observation.is_some(), "it names the screen that decided it");
        ends(decided(screen, !holds)).ends("inconclusive", "which its screen does not show");
    }
    let astray = decided("Log in", true).begin_at("1.2").read("Skip").touch(Purpose::Step).end();
    astray.act("Save").settle("Saved").ends("inconclusive", "not the plan's next");
}

#[test]
fn a_condition_is_not_decided_unseen_or_on_a_screen_that_is_loading() {
    let story = || program("if: {when: [text_present: Log in], then: [tap: Log in]}, tap: Save").begin().evaluate();
    let ends = |story: Story| story.end().act("Save").settle("Saved");
    ends(story().say(Fact::Decided { holds: false })).ends("inconclusive", "its screen does not show");
    ends(story().rest("Shop")).ends("inconclusive", "nothing bears out");
    let loading = || "Shop".doing(fetch("GET", "/me"));
    ends(story().rest(loading()).say(Fact::Decided { holds: false })).has_doubt("busy", "a condition was decided");
    ends(story().read(loading()).rest("Shop").say(Fact::Decided { holds: false })).is_verified();
    let long_poll = story().read(loading()).wait(10_000).read(loading());
    ends(long_poll.say(Fact::Decided { holds: false })).is_verified();
}

#[test]
fn a_loop_has_neither_fewer_rounds_nor_more() {
    let rounds = |count| {
        let round = |story: Story, _| story.begin_at("1").evaluate().end().act("Add");
        let story = (0..count).fold(program("repeat: {times: 2, steps: [tap: Add]}, tap: Save"), round);
        story.begin_at("2").read("Save").touch(Purpose::Step).end().settle("Saved")
    };
    let result = rounds(2);
    assert_eq!((result.is_verified().steps[2].message.as_str(), result.steps[3].run), ("round 2 of 2", 1));
    rounds(1).ends("inconclusive", "not the plan's next");
    rounds(3).ends("inconclusive", "not the plan's next");
}

#[test]
fn a_scripts_result_is_worked_out_again() {
    let story = || program("script: {code: 'output.sum = 2 + 2'}, tap: Save").begin();
    let ends = |story: Story| story.end().act("Save").settle("Saved");
    ends(story().evaluate()).is_verified();
    ends(story().evaluate_as(|said| said.values = vec![r#"{"sum":5}"#.into()]))
        .ends("inconclusive", "not give the result");
    ends(story()).ends("inconclusive", "nothing bears out");
}

#[test]
fn a_false_assert_cannot_be_passed_over() {
    let story = || program("assert: 1 + 1 == 3, tap: Save").begin();
    let ends = |story: Story| story.end().act("Save").settle("Saved");
    ends(story().evaluate()).ends("inconclusive", "nothing bears out");
    ends(story().evaluate_as(|said| said.error = None)).ends("inconclusive", "does not give the result");
}

#[test]
fn a_captured_value_that_steers_a_branch_is_the_one_on_the_screen() {
    let captured = |value: &str| {
        let story = program("capture: {id: count, as: count}, if: {when: count == '0', then: [tap: Add]}, tap: Save");
        let story = story.begin().read("#count: 3").say(Fact::Captured { name: "count".into(), value: value.into() });
        story.end().compute().act("Save").settle("Saved")
    };
    captured("3").is_verified();
    captured("4").ends("inconclusive", "is not what its screen shows");
    let dropped = program("capture: {id: count, as: count}, tap: Save").begin().read("#count: 3").end();
    dropped.act("Save").settle("Saved").ends("inconclusive", "nothing bears out");
}

#[test]
fn an_input_gets_no_credit_for_what_a_later_write_may_have_done() {
    let after = |method: &str, handed_over: &str| {
        let story = program(&format!("tap: Save, http: {{url: 'http://shop.test/', method: {method}}}"));
        story.act("Save").read(handed_over).seal(None).http("").open_segment().settle("Saved")
    };
    after("POST", "Save").has_doubt("interference", "came true only after");
    after("POST", "Saved").is_verified();
    after("GET", "Save").is_verified();
}

#[test]
fn a_token_that_may_have_been_on_the_screen_unmasked_shows_no_effect() {
    let plan = "steps: [tap: Show, http: {url: 'http://shop.test/', as: key}]\n\
                success_criteria: [text_present: '${key.json.token}']";
    let story = Story::of(plan).act("tok123").read("tok123").seal(None).http(r#"{"token": "⟦secret.HTTP_2_1⟧"}"#);
    story.open_segment().evaluate().settle("⟦secret.HTTP_2_1⟧").has_doubt("no_effect", "all along");
}

#[test]
fn a_node_can_neither_answer_a_request_nor_make_one() {
    let story = || program("tap: Save, http: http://shop.test/reset").act("Save");
    story().begin().finish().ends("inconclusive", "in the wrong place");
    story()
        .say(Fact::Answered(Box::<HttpAnswer>::default()))
        .finish()
        .ends("inconclusive", "speaks for its controller");
}

#[test]
fn a_retry_follows_only_a_failure_that_is_known() {
    let again = |delivery, status| {
        let story = program("retry: {times: 1, steps: [tap: Save]}").compute().begin().read("Save");
        let story = story.intend(Purpose::Step).say(Fact::Receipt { delivery }).end_as(status);
        story.begin_at("1").evaluate().end().act("Save").settle("Saved")
    };
    assert!(again(Delivery::NotSent, StepStatus::Failed).is_verified().retried);
    assert!(!again(Delivery::Unknown, StepStatus::Unknown).verified);
    assert!(!again(Delivery::Unknown, StepStatus::Failed).verified);
}

#[test]
fn an_assert_alone_verifies_nothing() {
    let story = Story::of("steps: [tap: Save]\nsuccess_criteria: [assert: 1 < 2]").act("Save");
    story.evaluate().settle("Saved").ends("completed", "");
}
