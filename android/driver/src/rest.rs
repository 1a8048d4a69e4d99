//! When the helper's word that no events came means that the screen is at rest, and how long to trust that silence.

use std::time::Duration;

use tapproof_screen::Element;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Rest {
    acted: Option<Instant>,
    /// No read has been made since then.
    is_unread: bool,
    /// What the last read showed.
    seen: Vec<Element>,
    /// Each read since the last action has shown what the one before it did.
    is_unanswered: bool,
    /// The last read had a toolkit that changes without events.
    is_silent: bool,
}

impl Rest {
    pub(crate) fn note_action(&mut self, now: Instant) {
        (self.acted, self.is_unread, self.is_unanswered) = (Some(now), true, true);
    }

    /// Whether a short wait for quiet may spare a second read.
    pub(crate) fn is_worth_waiting(&self) -> bool {
        self.is_unread && !self.is_silent
    }

    /// Takes a read that began at `asked`, and returns whether a lack of events would prove it still.
    pub(crate) fn trusts_quiet(&mut self, elements: &[Element], is_silent: bool, asked: Instant) -> bool {
        if self.seen != elements {
            (self.seen, self.is_unanswered) = (elements.to_vec(), false);
        }
        (self.is_unread, self.is_silent) = (false, is_silent);
        !(is_silent || (self.is_unanswered && self.has_just_acted(asked)))
    }

    /// How long to wait for an event before reading anyway.
    pub(crate) fn longest_quiet(&self, now: Instant) -> Duration {
        Duration::from_millis(if self.is_silent || self.has_just_acted(now) { 100 } else { 500 })
    }

    fn has_just_acted(&self, now: Instant) -> bool {
        self.acted.is_some_and(|acted| now < acted + REACTION)
    }
}

/// How long an app may take to answer an action.
const REACTION: Duration = Duration::from_secs(1);

#[cfg(test)]
mod tests {
    use tapproof_screen::Role;

    use super::*;

    #[test]
    fn quiet_proves_nothing_until_the_app_has_answered_or_had_its_time() {
        let (mut rest, now) = (Rest::default(), Instant::now());
        let [first, second] = [Role::Text, Role::Button].map(|role| [Element::new(role, Default::default())]);
        assert!(rest.trusts_quiet(&first, false, now));
        rest.note_action(now);
        assert!(!rest.trusts_quiet(&first, false, now));
        assert!(rest.trusts_quiet(&first, false, now + REACTION));
        assert!(rest.trusts_quiet(&second, false, now));
    }

    #[test]
    fn a_screen_is_polled_often_after_an_action_and_where_changes_make_no_events() {
        let (mut rest, now) = (Rest::default(), Instant::now());
        rest.note_action(now);
        assert_eq!([now, now + REACTION].map(|at| rest.longest_quiet(at).as_millis()), [100, 500]);
        assert!(!rest.trusts_quiet(&[], true, now + REACTION));
        assert_eq!(rest.longest_quiet(now + REACTION).as_millis(), 100);
    }
}
