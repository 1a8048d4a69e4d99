//! The plan's `dismiss`: tapping away a banner or prompt that holds a step up.

use tapproof_model::{
    act::{self, Use},
    error::Error,
    event::Purpose,
    policy::Risk,
    screen::Read,
    selector::Selector,
};
use tokio::time::Instant;

use super::{
    Run,
    look::Sight,
    motion::{Motion, STILL_FOR},
    touch::Deed,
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
    pub(super) async fn dismiss(&mut self, sight: &Sight, state: &mut Dismisser) -> Result<bool, Error> {
        state.is_near = false;
        let front = sight.real.app.as_ref().map(|app| &app.app_id);
        if self.segment.plan.dismiss.is_empty() || state.taps >= MOST_DISMISSALS || self.guard.check_app(front).is_err()
        {
            return Ok(false);
        }
        let selectors: Vec<Selector> =
            self.filled(&self.segment.secrets.with_url_passwords(&self.segment.plan.dismiss))?;
        let (deed, reference) = {
            let tree = sight.tree();
            let aims = selectors
                .into_iter()
                .filter_map(|selector| Some((act::aim_at(&tree, &selector, Use::Tap).ok()?, selector)));
            let aims: Vec<_> =
                aims.filter_map(|(aim, selector)| Some((aim, selector, &tree.refs()[aim.element?]))).collect();
            if sight.real.read == Read::Available {
                self.dismissed.retain(|gone| aims.iter().any(|(.., reference)| *reference == gone));
            }
            let found = aims.into_iter().find(|(.., reference)| !self.dismissed.contains(reference));
            let Some((aim, selector, reference)) = found else { return Ok(false) };
            state.is_near = !state.motion.is_still(sight, Some(aim));
            if state.is_near {
                return Ok(false);
            }
            (Deed { purpose: Purpose::Dismiss, ..Deed::tap(sight, aim, &selector.into(), 1, None) }, reference.clone())
        };
        self.guard.check_risk(Risk::UiMutation)?;
        (state.taps, state.motion) = (state.taps + 1, Motion::default());
        if self.perform(&deed, Some(sight)).await?.is_ok() {
            self.dismissed.push(reference);
        }
        Ok(true)
    }

    /// Dismisses whatever the plan's `dismiss` names, for a step that has no target to find covered.
    pub(super) async fn clear_the_way(&mut self) -> Result<bool, Error> {
        let (mut state, mut any, deadline) = (Dismisser::default(), false, Instant::now() + self.patience);
        while !self.segment.plan.dismiss.is_empty() {
            let sight = self.await_reaction().await?;
            if self.dismiss(&sight, &mut state).await? {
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
