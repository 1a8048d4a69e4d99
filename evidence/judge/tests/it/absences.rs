//! An absence needs a whole, healthy screen, and a presence a tree that knows what is shown.

use tapproof_protocol::task::StepStatus;
use tapproof_screen::{
    Read, Screen,
    doubt::DoubtKind::{self, ErrorPage, HiddenTree, UnknownVisibility, UnreadArea},
};
use tapproof_types::geometry::Rect;

use crate::{
    screens::{Changes, show},
    story::{Story, Verdict, judged},
};

const ABSENCES: [&str; 3] = ["text_absent: Tea", "element_absent: Tea", "element_count: {text: Tea, count: 0}"];
const IN_CART: [&str; 2] =
    ["text_absent: {text: Tea, within: {id: cart}}", "element_absent: {text: Tea, within: {id: cart}}"];
const CART: &str = "group #cart *100:; in: Tea";
const EMPTY_CART: &str = "group #cart *100:; in: Empty";

fn rows(top: i32, height: i32) -> Option<Rect> {
    Some(Rect::new(0, top, 400, height))
}

#[test]
fn nothing_is_absent_from_a_screen_that_is_not_all_there() {
    for absence in ABSENCES {
        judged("Tea", absence, "Shop").is_verified();
        for kind in [HiddenTree, ErrorPage, UnreadArea] {
            let result = judged("Tea", absence, "Shop".doubting(kind, None));
            assert!(!result.has_doubt(kind.as_str(), &format!("but it has {kind}")).assertions[0].passed);
            judged("Tea", absence, "Tea".doubting(kind, None)).fails("");
        }
        judged("Tea", absence, "Shop".cut()).has_doubt("cut_short", "over 9 elements");
        judged("Tea", absence, "Shop".with(|old| old.truncated = true)).has_doubt("cut_short", "cut short");
        judged("Tea", absence, "Shop".with(|old| old.error_page = true)).has_doubt("error_page", "error page");
        judged("Tea", absence, "".read(Read::Empty)).fails("empty");
        judged("Tea", absence, "".read(Read::Timeout)).ends("inconclusive", "timed out");
    }
    judged("Tea", "element_count: {text: Tea, count: 2}", "Tea".cut()).fails("there are 1, but");
    judged("Save", "text_present: Saved", "Saved".doubting(ErrorPage, None).cut()).is_verified();
    judged("Save", "text_present: Saved", "Save".cut()).fails("over 9 elements");
}

#[test]
fn a_doubt_does_not_hide_a_criterion_that_fails_or_spoil_an_alternative_that_holds() {
    let hidden = || "Shop".doubting(HiddenTree, None);
    judged("Tea", "text_absent: Tea, text_present: Gone", hidden()).fails("not on the screen");
    judged("Tea", "any_of: [text_present: Gone, text_absent: Tea]", hidden()).has_doubt("hidden_tree", "");
    judged("Tea", "any_of: [text_absent: Tea, text_present: Shop]", hidden()).is_verified();
}

#[test]
fn what_is_drawn_and_not_read_matters_once_it_fills_over_a_quarter_of_the_view() {
    let canvases = |areas: &[Option<Rect>]| {
        judged("Tea", ABSENCES[0], areas.iter().fold(show("Shop"), |screen, &area| screen.doubting(UnreadArea, area)))
    };
    canvases(&[rows(0, 200)]).is_verified();
    canvases(&[rows(0, 200), rows(0, 200), rows(800, 800)]).is_verified();
    canvases(&[rows(600, 200), Some(Rect::new(390, 0, 10, 100))]).has_doubt("unread_area", "within");
    canvases(&[rows(0, 220)]).has_doubt("unread_area", "within");

    judged("Tea", ABSENCES[0], "Shop; web_view *400:").has_doubt("unread_area", "web view");
    for read in ["web_view *400:; in: Jam", "web_view *100:", "web_view covered *400:", "image *400:"] {
        judged("Tea", ABSENCES[0], &*format!("Shop; {read}")).is_verified();
    }
}

#[test]
fn within_narrows_an_absence_to_a_part_of_the_screen() {
    for absence in IN_CART {
        let with = |kind: DoubtKind, area| judged(CART, absence, EMPTY_CART.doubting(kind, area));
        for kind in [HiddenTree, ErrorPage, UnreadArea] {
            with(kind, rows(300, 500)).is_verified();
            with(kind, rows(40, 60)).has_doubt(kind.as_str(), "");
        }
        with(UnreadArea, rows(0, 800)).is_verified();
        with(UnreadArea, rows(50, 100)).is_verified();
        with(HiddenTree, None).has_doubt("hidden_tree", "");
        judged(CART, absence, &*format!("{EMPTY_CART}; Tea")).is_verified();
        judged(CART, absence, "group #cart *100:; Shop".doubting(UnreadArea, rows(0, 800)))
            .has_doubt("unread_area", "");
        judged(CART, absence, "Shop").is_verified();
        judged("Tea", absence, "Tea").has_doubt("no_effect", "matches nothing");
        judged(CART, absence, CART).fails("is still there");
    }
}

#[test]
fn a_page_that_is_always_served_with_404_is_accepted_by_name() {
    let named = |page: &str, area| {
        judged("Tea", &format!("text_absent: Tea\nignore_requests: [{page}]"), "Shop".doubting(ErrorPage, area))
    };
    named("shop.test/cart", None).is_verified();
    named("shop.test/other", None).has_doubt("error_page", "");
    named("shop.test/cart", rows(0, 100)).has_doubt("error_page", "");
}

#[test]
fn a_checkpoint_in_doubt_lets_the_plan_go_on_and_an_optional_one_is_skipped() {
    let checked = |optional: bool, status| {
        let steps = format!("expect: {{criteria: [text_absent: Tea], optional: {optional}}}, tap: Save");
        let story = Story::of(&format!("steps: [{steps}]\nsuccess_criteria: [text_present: Saved]")).begin();
        story.rest("Save".doubting(HiddenTree, None)).end_as(status).act("Save").settle("Saved")
    };
    checked(false, StepStatus::Executed).has_doubt("hidden_tree", "text_absent");
    checked(true, StepStatus::Skipped).is_verified();
}

#[test]
fn where_hidden_things_may_be_in_the_tree_only_what_an_input_added_is_present() {
    let unsure = |text: &str, area| -> Screen { text.doubting(UnknownVisibility, area) };
    let both = "text_present: Saved, text_present: Shop";
    judged("Shop", "text_present: Saved", unsure("Shop; Saved", None)).is_verified();
    judged("Shop", both, unsure("Shop; Saved", None)).has_doubt("unknown_visibility", "\"Shop\"");
    judged("Shop", both, unsure("Shop; Saved", rows(400, 100))).is_verified();
    judged("covered: Saved", "text_present: Saved", unsure("Saved", rows(0, 100))).has_doubt("unknown_visibility", "");
    judged("Shop", both, unsure("pixels: Shop; Saved", None).by_pixels()).is_verified();
    judged("Shop; Tea", ABSENCES[0], unsure("Shop", None)).is_verified();
}

#[test]
fn words_that_may_be_a_fields_hint_or_its_content_are_neither_absent_nor_its_value() {
    let field = || "text_field #city =Tea:".with(|screen| screen.elements[0].hint = Some("Tea".to_owned()));
    judged("Tea", "text_absent: Tea", field()).has_doubt("unchecked_value", "only its hint");
    judged("Milk", "text_absent: Milk", field()).is_verified();
    let value = "element_value_equals: {id: city, value: Tea}";
    judged("Save", value, field()).fails("only its hint");
    judged("Save", value, "text_field #city =Tea:").is_verified();
}

#[test]
fn only_the_share_of_a_canvas_that_lies_in_a_scope_counts_against_it() {
    let strip = |width| Some(Rect::new(0, 0, width, 800));
    judged("Tea", ABSENCES[0], "Shop".doubting(UnreadArea, strip(120))).has_doubt("unread_area", "");
    judged(CART, IN_CART[0], EMPTY_CART.doubting(UnreadArea, rows(40, 90))).has_doubt("unread_area", "");
    judged("Tea", ABSENCES[0], "Shop; image =Tea:").is_verified();
    judged("".read(Read::Empty), "element_count: {text: Tea, count: 1}", "Tea").has_doubt("no_effect", "");
}
