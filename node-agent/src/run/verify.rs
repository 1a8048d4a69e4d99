//! Waiting for criteria. The node runs the judge's own [`Watch`], only to know when to stop looking.

use std::time::Duration;

use tapproof_judge::{Dismiss, PENDING_GRACE_MS, Standing, Watch};
use tapproof_model::{
    error::Error,
    event::Fact,
    plan::Criterion,
    policy::Risk,
    screen::{Read, Work},
};
use tokio::time::Instant;

use super::{Run, act::Failure, dismiss::Dismisser, motion::STILL_FOR};

impl Run<'_> {
    pub(super) async fn checkpoint(&mut self, criteria: Vec<Criterion>) -> Result<String, Failure> {
        self.await_criteria(criteria, true).await?;
        let Some(watch) = &self.watch else { return Ok(String::new()) };
        match watch.failure(&self.witness) {
            Some(error) => Err(Failure { error, is_absence: watch.saw_the_app(&self.witness) }),
            None => Ok(watch
                .why_unmet(&self.witness)
                .map_or("the criteria hold".to_owned(), |why| format!("in doubt: {why}"))),
        }
    }

    /// Whether they are met is for the controller's judge to say, so unmet criteria are no error here.
    pub(super) async fn await_success(&mut self) -> Result<(), Error> {
        let own =
            self.segment.plan.success_criteria.iter().filter(|criterion| criterion.device == self.segment.span.device);
        let criteria: Vec<Criterion> = self.filled(&own.cloned().collect())?;
        if !self.segment.plan.success_criteria.is_empty() {
            self.await_traffic().await?;
        }
        self.record(Fact::Verifying {});
        self.picture_owed.get_or_insert_default();
        if !criteria.is_empty() {
            return self.await_criteria(criteria, false).await;
        }
        // There is nothing to look for; but a write may yet be refused, and whoever is exploring wants to see what the
        // last step led to.
        let (watch, deadline) = (Watch::new(criteria, &self.witness), Instant::now() + self.patience);
        self.await_reaction().await?;
        loop {
            let sight = self.look().await?;
            if sight.requested >= deadline || !watch.is_busy(&self.witness, &sight.look) {
                return self.keep();
            }
            self.await_change(deadline).await?;
        }
    }

    async fn await_criteria(&mut self, criteria: Vec<Criterion>, is_checkpoint: bool) -> Result<(), Error> {
        self.watch = Some(Watch::new(criteria, &self.witness));
        let mut deadline = Instant::now() + self.patience;
        let grace = self.touched_at() + Duration::from_millis(PENDING_GRACE_MS) + SLACK / 4;
        // Criteria that came to hold in time are given the rest of what they need.
        let overtime = Duration::from_millis(self.segment.plan.stable_ms).min(super::LONGEST_BUDGET) + SLACK;
        let mut dismisser = Dismisser::default();
        loop {
            let sight = self.look().await?;
            let Some(watch) = &self.watch else { return Ok(()) };
            let mut standing = watch.appraise(&self.witness, &sight.look);
            let may_dismiss = standing == Standing::Unmet
                && !self.segment.plan.dismiss.is_empty()
                && match watch.may_dismiss(&self.witness, &sight.look) {
                    Dismiss::Now => true,
                    Dismiss::AtTimeout => sight.requested >= deadline,
                    Dismiss::Never => false,
                };
            dismisser.is_near &= may_dismiss;
            if may_dismiss && self.dismiss(&sight, &mut dismisser).await? {
                deadline = deadline.max(Instant::now() + self.patience.min(SLACK));
                continue;
            }
            // The browser itself holds the next page back for a write, which is no reason to give up on that page.
            let is_held = sight.real.read == Read::Unavailable && sight.real.pending.iter().any(Work::is_write);
            let limit = match standing {
                Standing::Unmet if !dismisser.is_near && !is_held => deadline,
                Standing::AwaitingWork => deadline.max(grace),
                _ => deadline.max(grace) + overtime,
            };
            let is_late = sight.requested >= limit;
            if is_late || standing != Standing::Unmet {
                self.keep()?;
                standing = self.standing();
            }
            if standing == Standing::AwaitingScan {
                standing = self.search_lists(is_checkpoint).await?;
            }
            let until = match standing {
                Standing::Met | Standing::AwaitingScan => return Ok(()),
                _ if is_late || (Instant::now() >= deadline && self.scans_failed()) => return Ok(()),
                Standing::Holding { until_ms } => {
                    Instant::now() + Duration::from_millis(until_ms.saturating_sub(self.node.now_ms()) + 1)
                }
                Standing::Unmet if !dismisser.is_near && !is_held => deadline,
                Standing::Unmet | Standing::AwaitingWork => Instant::now() + STILL_FOR,
            };
            self.await_change(until).await?;
        }
    }

    async fn search_lists(&mut self, come_back: bool) -> Result<Standing, Error> {
        // A search that the plan did not ask for is left undone where it cannot be done, and the judge says so.
        if self.require(["scroll_to".to_owned()]).and_then(|()| self.guard.check_risk(Risk::UiMutation)).is_err() {
            return Ok(self.standing());
        }
        // The picture should show the screen on which the other criteria held, not the end of the list.
        self.take_owed_picture().await?;
        while self.standing() == Standing::AwaitingScan {
            let Some(check) = self.watch.as_ref().and_then(|watch| watch.next_scan(&self.witness)) else { break };
            self.scan(&check, come_back).await?;
        }
        self.sight = None;
        Ok(self.standing())
    }

    fn standing(&self) -> Standing {
        self.watch.as_ref().map_or(Standing::Unmet, Watch::standing)
    }

    fn scans_failed(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::has_scanned)
    }
}

const SLACK: Duration = Duration::from_secs(1);
