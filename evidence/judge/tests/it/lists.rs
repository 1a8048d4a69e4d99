//! A recycled list that held a match is searched from end to end.

use tapproof_judge::Standing;
use tapproof_protocol::{
    event::{Fact, Purpose},
    task::TaskResult,
};
use tapproof_screen::{Read, Screen, Tree, Visibility, Work, doubt::DoubtKind};

use crate::{
    screens::{Changes, fetch},
    story::{Story, Verdict, judged, tap},
};

const ROWS: [&str; 9] = ["Ann", "Bob", "Cy", "Dee", "Eve", "Flo", "Gus", "Hal", "Ida"];
const MOVED: [&str; 9] = ["Bob", "Cy", "Dee", "Eve", "Flo", "Gus", "Hal", "Ida", "Ann"];
const LEFT: &[&str] = ROWS.split_first().unwrap().1;
const GONE: &str = "text_absent: Ann";

fn page(rows: &[&str], first: usize) -> Screen {
    "Shop".list("people", rows, first)
}

fn pages(rows: &[&str], firsts: &[usize]) -> Vec<Screen> {
    firsts.iter().map(|&first| page(rows, first)).collect()
}

fn searched(criteria: &str, pages: Vec<Screen>) -> TaskResult {
    let story = tap(page(&ROWS, 0), criteria).verifying().rest(page(LEFT, 0)).say(Fact::ScanStarted {});
    let story = pages.into_iter().fold(story, |story, page| story.touch(Purpose::Search).read(page));
    story.say(Fact::ScanFinished {}).finish()
}

#[test]
fn a_row_that_left_a_recycled_list_is_looked_for_in_all_of_it() {
    for absence in [GONE, "element_absent: Ann", "element_count: {text: Ann, count: 0}"] {
        let unsearched = judged(page(&ROWS, 0), absence, page(LEFT, 0));
        let assertion = &unsearched.has_doubt("unsearched_list", "not searched").assertions[0];
        assert!(!assertion.checked && !assertion.passed && assertion.observed.is_none());
        assert!(searched(absence, pages(LEFT, &[0, 2, 4])).is_verified().assertions[0].checked);
        assert!(unsearched.limitations.is_empty());
        searched(absence, pages(&MOVED, &[0, 3, 5])).fails("Ann");
    }
    searched(GONE, pages(&MOVED, &[0, 3, 5])).fails("on page 3 of the list");
    let plan = "steps: [tap: Delete, tap: OK]\nsuccess_criteria: [text_absent: Ann, text_absent: Sure]";
    Story::of(plan).act(page(&ROWS, 0)).act("Sure").settle(page(LEFT, 0)).has_doubt("unsearched_list", "");
}

#[test]
fn no_list_is_searched_that_is_whole_never_held_a_match_or_is_excused() {
    let whole = |mut screen: Screen| {
        screen.elements[1].scroll.iter_mut().for_each(|scroll| scroll.recycled = false);
        screen
    };
    assert!(judged(whole(page(&ROWS, 0)), GONE, whole(page(LEFT, 0))).is_verified().limitations.is_empty());
    judged(page(&ROWS, 0), "text_absent: {text: Ann, scroll: false}", page(LEFT, 0)).is_verified();
    judged("Ann".list("people", LEFT, 0), GONE, page(LEFT, 0)).is_verified().notes("`scroll: true` adds those");
    judged(page(&ROWS, 0), GONE, "Shop".list("orders", LEFT, 0)).is_verified();
    judged(page(&ROWS, 0), GONE, "*300: Shop".list("people", LEFT, 0)).is_verified();
    judged(page(&ROWS[..5], 0), GONE, page(&LEFT[..4], 0)).is_verified();
    judged(page(LEFT, 0), "text_present: Ann", page(&ROWS, 0)).is_verified();
}

#[test]
fn a_search_that_may_have_missed_a_row_leaves_a_doubt() {
    let unsearched = |pages, why| {
        searched(GONE, pages).has_doubt("unsearched_list", why);
    };
    unsearched(pages(LEFT, &[1, 3, 4]), "start was not reached");
    unsearched(pages(LEFT, &[0, 2]), "end was not reached");
    unsearched(pages(LEFT, &[0, 4]), "gone by unseen");
    unsearched(Vec::new(), "not read in full");
    unsearched(vec![page(LEFT, 0), "Shop".with(|_| {})], "it went away");
    let ending = |last: Screen| vec![page(LEFT, 0), page(LEFT, 2), last];
    unsearched(ending(page(LEFT, 4).doing(fetch("GET", "/more"))), "still loading");
    let spinning = page(LEFT, 4).with(|screen| screen.elements[5].role = "progress".parse().unwrap());
    unsearched(ending(spinning), "more of it was loading");
    searched(GONE, ending(page(LEFT, 4).doing(Work { lingering: true, ..Work::named("old") }))).is_verified();
    searched(GONE, ending(page(LEFT, 4).of_app("http://bank.test"))).fails("bank.test is in front");

    let count = "element_count: {role: cell, count: 8}, text_absent: Ann";
    for spoilt in
        [page(LEFT, 4).cut(), page(LEFT, 4).doubting(DoubtKind::ErrorPage, None), page(LEFT, 4).read(Read::Timeout)]
    {
        let result = searched(count, ending(spoilt));
        assert!(!result.verified && result.assertions[0].message.contains("not read in full"), "{}", result.summary);
    }
}

#[test]
fn a_list_that_does_not_say_where_it_ends_is_searched_until_it_stops_moving() {
    let unsure = |firsts: &[usize]| {
        let blind = |mut page: Screen| {
            page.elements[1].scroll.iter_mut().for_each(|scroll| (scroll.up, scroll.down) = (None, None));
            page
        };
        searched(GONE, pages(LEFT, firsts).into_iter().map(blind).collect())
    };
    unsure(&[0, 2, 4, 4]).is_verified();
    unsure(&[0, 2, 4]).has_doubt("unsearched_list", "end was not reached");
    unsure(&[0]).has_doubt("unsearched_list", "end was not reached");
}

#[test]
fn a_whole_list_is_counted_with_each_row_once() {
    let count = |count: usize| format!("element_count: {{role: cell, count: {count}}}, {GONE}");
    let result = searched(&count(8), pages(LEFT, &[0, 1, 3, 4]));
    assert_eq!(result.is_verified().assertions[0].observed.as_deref(), Some("8"));
    searched(&count(9), pages(LEFT, &[0, 2, 4])).fails("the whole list has 8");
    judged(page(&ROWS, 0), &count(3), page(LEFT, 0)).fails("there are 4");
    for (hidden_on, row) in [(0, 2), (2, 5)] {
        let mut hidden = pages(LEFT, &[0, 2, 4]);
        hidden[hidden_on].elements[row].visibility = Visibility::Covered;
        searched(&count(8), hidden).fails("7 came into view, and 1 more never did");
    }
    let mut glimpsed = pages(LEFT, &[0, 2, 4]);
    glimpsed[1].elements[2].visibility = Visibility::Covered;
    searched(&count(8), glimpsed).is_verified();
    searched("element_count: {role: cell, count: 8}", pages(LEFT, &[0, 2, 4])).has_doubt("no_effect", "");
}

#[test]
fn of_two_lists_the_one_that_is_named_or_held_the_match_is_searched() {
    let two = |rows, first| "Shop".list("orders", &["Tea", "Jam", "Oat", "Rye", "Egg"], 0).list("people", rows, first);
    let search = |criteria: &str| {
        let story = tap(two(&ROWS, 0), criteria).verifying().rest(two(LEFT, 0));
        let check = story.record.spec.success_criteria[0].check.clone();
        (story.history.list_to_search(&check, &Tree::new(&two(LEFT, 0))), story)
    };
    assert_eq!(search(GONE).0, Some(6));
    assert_eq!(search("text_absent: {text: Zed, within: {id: people}, scroll: true}").0, Some(6));

    let orders = |first| "Shop".list("orders", &["Tea", "Jam", "Oat", "Rye", "Egg"], first).list("people", LEFT, 0);
    let anywhere = |criteria: &str| {
        let story = search(&format!("{criteria}\nallow_unchanged: true")).1.say(Fact::ScanStarted {});
        story.read(orders(0)).read(orders(1)).say(Fact::ScanFinished {}).finish()
    };
    anywhere("text_absent: {text: Zed, scroll: true}").has_doubt("unsearched_list", "another list");
    anywhere("text_absent: {text: Zed, within: {id: orders}, scroll: true}").is_verified();
}

#[test]
fn the_node_is_told_what_to_search_for_and_when_it_has_found_it() {
    let mut story = tap(page(&ROWS, 0), GONE).verifying();
    let mut watch = story.watch();
    let mut see = |story: Story, screen, fact: Option<Fact>| {
        let story = story.wait(300).read(screen);
        watch.see(&story.history, story.last.as_ref().unwrap());
        fact.iter().for_each(|fact| watch.hear(&story.history, fact));
        let check = &story.record.spec.success_criteria[0].check;
        let told =
            (watch.next_scan(&story.history).is_some(), watch.has_found(&story.history, check), watch.has_scanned());
        (story, watch.standing(), told)
    };
    let mut told = Vec::new();
    for (first, fact) in
        [(0, None), (0, Some(Fact::ScanStarted {})), (0, None), (5, None), (5, Some(Fact::ScanFinished {}))]
    {
        let (next, standing, said) = see(story, page(&MOVED, first), fact);
        told.push((standing == Standing::AwaitingScan, said));
        story = next;
    }
    let searching = (true, (true, false, false));
    assert_eq!(told[1..], [searching, searching, (true, (true, true, false)), (false, (false, false, true))]);
}

/// Whether an absence is verified once the first list has been searched, with a second one that `change` has altered.
fn is_alone(change: fn(&mut Screen)) -> bool {
    let orders =
        |first| "Shop".list("orders", &ROWS[1..6], first).list("other", &["A", "B", "C", "D", "E"], 0).with(change);
    let story =
        tap(orders(0), "text_absent: {text: Zed, scroll: true}\nallow_unchanged: true").verifying().rest(orders(0));
    story.say(Fact::ScanStarted {}).read(orders(0)).read(orders(1)).say(Fact::ScanFinished {}).finish().verified
}

#[test]
fn only_a_recycled_list_beside_the_one_searched_and_on_its_axis_is_a_rival() {
    assert!(!is_alone(|_| {}));
    assert!(is_alone(|screen| screen.elements[6].scroll.as_mut().unwrap().recycled = false));
    assert!(is_alone(|screen| screen.elements[6].parent = Some(1)));
    assert!(is_alone(|screen| {
        let scroll = screen.elements[6].scroll.as_mut().unwrap();
        (scroll.down, scroll.right) = (Some(false), Some(true));
    }));
    assert!(is_alone(|screen| {
        screen.elements[0].scroll = screen.elements[6].scroll.take();
        screen.elements[1].parent = Some(0);
    }));
}

#[test]
fn a_list_is_the_same_one_while_over_half_of_it_is_in_the_same_place() {
    let moved =
        |top: i32| judged(page(&ROWS, 0), GONE, page(LEFT, 0).with(|screen| screen.elements[1].bounds.y += top));
    moved(60).has_doubt("unsearched_list", "");
    moved(100).is_verified();
}

#[test]
fn a_count_in_a_list_that_is_not_searched_shows_a_difference_and_rows_are_told_apart_by_place() {
    let ticks =
        |rows: &[&str]| page(rows, 0).with(|screen| screen.elements[1].scroll.as_mut().unwrap().recycled = false);
    judged(ticks(LEFT), "element_count: {text: Ann, count: 1}", ticks(&ROWS)).is_verified();
    assert!(searched(GONE, pages(&MOVED, &[0, 3, 5])).assertions[0].elements.is_empty());
    let nudged = |down: i32| {
        let mut pages = pages(LEFT, &[0, 2, 4]);
        pages[1].elements[2].bounds.y -= down;
        searched(&format!("element_count: {{role: cell, count: 8}}, {GONE}"), pages).assertions.remove(0).observed
    };
    assert_eq!([nudged(20), nudged(25)], [Some("8".to_owned()), Some("9".to_owned())]);
    let last = |change: fn(&mut Screen)| searched(GONE, vec![page(LEFT, 0), page(LEFT, 2), page(LEFT, 4).with(change)]);
    fn spin(screen: &mut Screen) {
        (screen.elements[5].role, screen.elements[5].text) = ("progress".parse().unwrap(), None);
    }
    last(spin).has_doubt("unsearched_list", "more of it was loading");
    last(|screen| {
        spin(screen);
        screen.elements[5].visibility = Visibility::Transparent;
    })
    .is_verified();
}

#[test]
fn a_search_counts_only_once_the_screen_has_held_and_may_scroll_back_to_the_start_first() {
    let search = |story: Story| {
        let story =
            [0, 2, 4].into_iter().fold(story.say(Fact::ScanStarted {}), |story, first| story.read(page(LEFT, first)));
        story.say(Fact::ScanFinished {}).finish()
    };
    let deleted = || tap(page(&ROWS, 0), GONE).verifying();
    search(deleted().rest(page(LEFT, 2)).touch(Purpose::Search)).is_verified();
    search(deleted().read(page(LEFT, 0))).fails("never for 250 ms");
}
