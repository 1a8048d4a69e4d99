use super::*;

struct Story(Pending, Instant);

impl Story {
    fn new() -> Self {
        Self(Pending::default(), Instant::now())
    }

    fn wait(&mut self, millis: u64) -> &mut Self {
        self.1 += Duration::from_millis(millis);
        self
    }

    fn act(&mut self, cause: Cause) -> &mut Self {
        self.0.action_began(cause);
        self.0.action_ended(true, self.1);
        self
    }

    fn tap(&mut self) -> &mut Self {
        self.act(Cause::Input)
    }

    fn send(&mut self, method: &str, name: &str, source: u64, caller: Caller) -> &mut Self {
        let request = Request { method: method.to_owned(), url: format!("http://shop/{source}"), query: String::new() };
        let shown = tapproof_screen::Work { request: Some(request), ..tapproof_screen::Work::named(name) };
        let source = Some(Source { address: source, exact: source, loose: source, habit: source });
        self.0.begin(
            name,
            Work { shown, source, caller, own_site: true, owner: "tab".to_owned(), ..Work::default() },
            self.1,
        );
        self
    }

    fn ask(&mut self, name: &str, source: u64) -> &mut Self {
        self.send("GET", name, source, Caller::Unknown)
    }

    fn answer(&mut self, name: &str) -> &mut Self {
        self.0.end(name, self.1);
        self
    }

    fn timer(&mut self, id: u64, millis: u64) -> &mut Self {
        self.0.timer_set(
            Timer { id, parent: None, delay: Duration::from_millis(millis), source: millis },
            "tab",
            self.1,
        );
        self
    }

    fn fire(&mut self, id: u64) -> &mut Self {
        self.0.timer_ended(id, true, self.1);
        self
    }

    fn pending(&mut self) -> Vec<String> {
        let spell = |work: tapproof_screen::Work| {
            let marks = [(work.background, " (background)"), (work.lingering, " (lingering)")];
            marks.into_iter().filter(|(is, _)| *is).fold(work.name, |name, (_, mark)| name + mark)
        };
        self.0.going(self.1).into_iter().map(spell).collect()
    }

    fn failures(&mut self) -> Vec<RequestFailure> {
        self.0.take_failed_writes().into_iter().map(|write| write.failure).collect()
    }
}

#[test]
fn only_what_begins_soon_after_an_action_is_its_work() {
    assert_eq!(Story::new().tap().wait(400).ask("soon", 2).wait(200).ask("late", 3).pending(), ["soon"]);
}

#[test]
fn the_next_action_forgets_the_work_of_a_launch_and_not_that_of_an_input() {
    let mut story = Story::new();
    assert_eq!(story.act(Cause::Launch).ask("feed", 1).pending(), ["feed (background)"]);
    assert_eq!(story.tap().ask("save", 2).tap().wait(9000).pending(), ["save (lingering)"]);
}

#[test]
fn work_that_follows_work_is_pending_too() {
    let mut story = Story::new();
    assert_eq!(story.tap().ask("save", 1).wait(3000).answer("save").wait(100).ask("list", 2).pending(), ["list"]);
}

#[test]
fn a_debounced_request_is_waited_for_from_its_timer_on() {
    let mut story = Story::new();
    assert_eq!(story.tap().timer(1, 1500).wait(1400).pending(), ["a timer (lingering)"]);
    assert_eq!(story.wait(100).fire(1).send("POST", "save", 1, Caller::Timer(1)).pending(), ["save"]);
}

#[test]
fn a_timer_that_is_cleared_late_or_set_again_and_again_is_no_work() {
    let mut story = Story::new();
    story.tap().timer(1, 100).0.timer_ended(1, false, Instant::now());
    assert!(story.pending().is_empty());
    assert!(story.wait(300).timer(2, 100).pending().is_empty());
    story.tap();
    let mut is_awaited = |id| {
        let is_awaited = !story.timer(id, 1000).pending().is_empty();
        story.wait(1000).fire(id);
        is_awaited
    };
    assert_eq!((3..9).filter(|&id| is_awaited(id)).count(), 3);
    assert!(story.send("GET", "poll", 1, Caller::Timer(8)).pending().is_empty());
}

#[test]
fn retries_are_not_polling_until_they_go_on_for_ever() {
    let mut story = Story::new();
    story.tap();
    let mut is_awaited = || {
        let pending = story.wait(100).ask("save", 1).pending();
        story.0.fail("save", RequestFailure::Status(503), false);
        story.answer("save");
        !pending.is_empty()
    };
    assert_eq!((0..20).filter(|_| is_awaited()).count(), 7);
}

#[test]
fn a_third_repeat_is_polling() {
    let mut story = Story::new();
    assert_eq!(story.tap().ask("poll", 1).wait(100).answer("poll").ask("poll", 1).pending(), ["poll"]);
    assert!(story.wait(100).answer("poll").ask("poll", 1).pending().is_empty());
}

#[test]
fn what_was_already_repeating_is_polling_until_it_stops() {
    let mut story = Story::new();
    assert!(story.ask("poll", 1).wait(300).ask("poll", 1).tap().wait(300).ask("poll", 1).pending().is_empty());
    assert_eq!(story.wait(5000).tap().ask("poll", 1).pending(), ["poll"]);
}

#[test]
fn the_same_request_after_each_of_several_taps_is_not_polling() {
    let mut story = Story::new();
    for _ in 0..4 {
        assert_eq!(story.tap().wait(50).ask("add", 1).pending(), ["add"]);
    }
}

#[test]
fn a_long_poll_that_an_input_wakes_is_no_work_and_its_twin_is_in_the_background() {
    let mut story = Story::new();
    assert_eq!(story.ask("held", 1).wait(2000).tap().ask("twin", 1).pending(), ["twin (background)"]);
    assert_eq!(story.answer("held").pending(), ["twin"]);
    assert!(story.answer("twin").ask("next", 1).pending().is_empty());
}

#[test]
fn a_write_from_a_loop_is_the_inputs_unless_the_page_sends_it_anyway() {
    let mut story = Story::new();
    story.send("POST", "beat", 1, Caller::Loop).answer("beat").wait(5000).tap().wait(5000);
    assert_eq!(
        story.send("POST", "beat", 1, Caller::Loop).send("POST", "outbox", 2, Caller::Loop).pending(),
        ["outbox"]
    );
}

#[test]
fn only_an_inputs_write_is_reported_as_failed_and_only_once() {
    let mut story = Story::new();
    story.act(Cause::Launch).send("POST", "hello", 1, Caller::Unknown).0.answered("hello", 500, false, Instant::now());
    story.tap().ask("list", 2).send("POST", "save", 3, Caller::Unknown).0.fail(
        "save",
        RequestFailure::Status(409),
        false,
    );
    ["list", "save"].into_iter().for_each(|name| story.0.answered(name, 409, false, story.1));
    assert_eq!(story.failures(), [RequestFailure::Status(409)]);
    assert_eq!(story.failures(), []);
}

#[test]
fn a_write_that_is_cut_off_has_failed_unless_it_is_sent_anew() {
    let mut story = Story::new();
    story.tap().send("POST", "draft", 1, Caller::Unknown).0.fail("draft", RequestFailure::Aborted, false);
    assert!(story.send("POST", "save", 1, Caller::Unknown).0.is_writing("other"));
    assert_eq!(story.failures(), []);
    story.0.abandon("tab", None);
    assert_eq!(story.failures(), [RequestFailure::Aborted]);
}

#[test]
fn a_request_that_came_and_went_between_two_reads_is_listed_once() {
    let mut story = Story::new();
    story.tap().ask("quick", 1).answer("quick");
    let mut read = || {
        let before = story.0.read_began(story.1);
        story.0.read_ended(before, story.1).into_iter().map(|work| work.kind).collect::<Vec<_>>()
    };
    assert_eq!((read(), read()), (vec![WorkKind::Answer], vec![]));
}

#[test]
fn a_read_that_an_input_made_and_that_failed_is_reported_once() {
    let mut story = Story::new();
    story.tap().ask("list", 1).ask("fine", 2).answer("fine").0.answered("list", 503, false, Instant::now());
    let mut failures = || Vec::from_iter(story.0.take_failed_reads().into_iter().map(|read| read.failure));
    assert_eq!((failures(), failures()), (vec![RequestFailure::Status(503)], vec![]));
}
