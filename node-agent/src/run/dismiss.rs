//! The plan's `dismiss`: tapping away a banner or prompt that holds a step up.

use tapproof_plan::policy::Risk;
use tapproof_protocol::event::Purpose;
use tapproof_screen::{
    Read,
    act::{self, Use},
    selector::Selector,
};
use tapproof_types::error::Error;
use tokio::time::Instant;

use super::{
    Run,
    motion::{Motion, STILL_FOR},
    read::LiveScreen,
    touch::Touch,
};

/// What one wait knows of the plan's `dismiss`.
#[derive(Default)]
pub(super) struct Dismisser {
    motion: Motion,
    taps: u32,
    /// Something to dismiss is on screen, and not yet seen at rest.
    pub is_near: bool,
}

impl Run<'_> {
    /// Taps the first thing in the plan's `dismiss` that is on screen and still, and says whether it did.
    pub(super) async fn dismiss(&mut self, live: &LiveScreen, state: &mut Dismisser) -> Result<bool, Error> {
        state.is_near = false;
        let front = live.real.app.as_ref().map(|app| &app.app_id);
        if self.segment.plan.dismiss.is_empty() || state.taps >= MOST_DISMISSALS || self.guard.check_app(front).is_err()
        {
            return Ok(false);
        }
        let selectors: Vec<Selector> =
            self.filled(&self.segment.secrets.with_url_passwords(&self.segment.plan.dismiss))?;
        let (touch, reference) = {
            let tree = live.tree();
            let aims = selectors
                .into_iter()
                .filter_map(|selector| Some((act::aim_at(&tree, &selector, Use::Tap).ok()?, selector)));
            let aims: Vec<_> =
                aims.filter_map(|(aim, selector)| Some((aim, selector, &tree.refs()[aim.element?]))).collect();
            if live.real.read == Read::Available {
                self.screen.dismissed.retain(|gone| aims.iter().any(|(.., reference)| *reference == gone));
            }
            let found = aims.into_iter().find(|(.., reference)| !self.screen.dismissed.contains(reference));
            let Some((aim, selector, reference)) = found else { return Ok(false) };
            state.is_near = !state.motion.is_still(live, Some(aim));
            if state.is_near {
                return Ok(false);
            }
            (Touch { purpose: Purpose::Dismiss, ..Touch::tap(live, aim, &selector.into(), 1, None) }, reference.clone())
        };
        self.guard.check_risk(Risk::UiMutation)?;
        (state.taps, state.motion) = (state.taps + 1, Motion::default());
        if self.perform(&touch, Some(live)).await?.is_ok() {
            self.screen.dismissed.push(reference);
        }
        Ok(true)
    }

    /// Dismisses whatever the plan's `dismiss` names, for a step that has no target to find covered.
    pub(super) async fn clear_the_way(&mut self) -> Result<bool, Error> {
        let (mut state, mut any, deadline) = (Dismisser::default(), false, Instant::now() + self.step.timeout);
        while !self.segment.plan.dismiss.is_empty() {
            let live = self.await_reaction().await?;
            if self.dismiss(&live, &mut state).await? {
                any = true;
            } else if state.is_near && Instant::now() < deadline {
                self.await_change(Instant::now() + STILL_FOR).await?;
            } else {
                break;
            }
        }
        Ok(any)
    }
}

const MOST_DISMISSALS: u32 = 10;
