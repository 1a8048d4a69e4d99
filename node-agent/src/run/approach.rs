//! Bringing a step's one match into view, as a person would before touching it.

use tapproof_plan::policy::Risk;
use tapproof_screen::{Tree, act::Miss};
use tapproof_types::{error::Error, geometry::Rect};
use tokio::time::Instant;

use super::{
    Run,
    act::Obstacle,
    motion::STILL_FOR,
    read::LiveScreen,
    scroll::{Move, Repeats, towards},
};

/// What one wait knows of its scrolling.
#[derive(Default)]
pub(super) struct Approach {
    /// Where the target was last seen, and since when.
    rest: Option<(Rect, Instant)>,
    /// Where it was when it was last scrolled to.
    scrolled_from: Option<Rect>,
    repeats: Repeats,
    scrolls: u32,
    /// It will be scrolled to once it is seen at rest.
    pub is_due: bool,
}

impl Run<'_> {
    /// Scrolls once towards a target that is out of view or under a bar, and says whether to read the screen again.
    pub(super) async fn approach(
        &mut self,
        live: &LiveScreen,
        obstacle: &Obstacle,
        state: &mut Approach,
    ) -> Result<bool, Error> {
        state.is_due = false;
        let Obstacle::Miss(Miss::OffScreen(index) | Miss::Covered(index), _) = *obstacle else { return Ok(false) };
        let bounds = live.real.elements[index].bounds;
        let may_scroll =
            self.require(["scroll_to".to_owned()]).and_then(|()| self.guard.check_risk(Risk::UiMutation)).is_ok();
        let next = way_to(&live.tree(), index).filter(|_| may_scroll && state.scrolls < MOST_SCROLLS);
        let Some(next) = next else { return Ok(false) };
        // What is sliding in needs no help.
        let (_, since) =
            *state.rest.insert(state.rest.filter(|(old, _)| *old == bounds).unwrap_or((bounds, live.received)));
        state.is_due = !live.real.settled && live.requested < since + STILL_FOR;
        if state.is_due {
            return Ok(false);
        }
        if state.scrolled_from == Some(bounds) {
            // The pause makes this read too old to scroll from.
            let may_repeat = self.pause_before_repeat(live, next, &mut state.repeats).await?;
            state.scrolled_from.take_if(|_| may_repeat);
            return Ok(may_repeat);
        }
        // The judge tells by this read what was in view before.
        if state.scrolls == 0 {
            self.keep()?;
        }
        self.take_pending_screenshot().await?;
        (state.scrolled_from, state.scrolls) = (Some(bounds), state.scrolls + 1);
        self.scroll(live, next).await.map(|_| true)
    }
}

/// Scrolling frees nothing from a dialog, or from whatever else covers the whole of its list.
pub(super) fn way_to(tree: &Tree<'_>, index: usize) -> Option<Move> {
    let has_room = |next: &Move| next.list.and_then(|list| tree.get(list).scroll?.more(next.direction)) != Some(false);
    let is_in_use = |next: &Move| {
        let shows = |inner: usize| tree.get(inner).is_content() && tree.is_visible(inner);
        let is_covered = |inner: usize| tree.visibility(inner) == tapproof_screen::Visibility::Covered;
        next.list.is_some_and(|list| tree.descendants(list).any(shows) || !tree.descendants(list).any(is_covered))
    };
    let is_free = !tree.get(index).unreachable && tree.dialog_over(index).is_none();
    towards(tree, index).into_iter().filter(|_| is_free).filter(has_room).find(is_in_use)
}

const MOST_SCROLLS: u32 = 200;
