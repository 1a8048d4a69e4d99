//! Waiting for criteria. The node runs the judge's own [`Watch`], only to know when to stop looking.

use std::time::Duration;

use tapproof_model::{
    error::Error,
    event::Fact,
    plan::{Check, Criterion},
    verdict::{PENDING_GRACE_MS, Standing, Watch},
};
use tokio::time::Instant;

use super::{Run, act::Failure, dismiss::Dismisser, motion::STILL_FOR};

impl Run<'_> {
    pub(super) async fn checkpoint(&mut self, criteria: Vec<Criterion>) -> Result<String, Failure> {
        self.await_criteria(criteria, true).await?;
        let Some(watch) = &self.watch else { return Ok(String::new()) };
        match watch.failure(&self.witness) {
            Some(error) => Err(Failure { error, is_absence: watch.saw_the_app(&self.witness) }),
            None => Ok("the criteria hold".to_owned()),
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
        // Nothing to wait for; but whoever is exploring wants to see what the last step led to.
        self.await_reaction().await?;
        self.look().await?;
        self.keep()
    }

    async fn await_criteria(&mut self, criteria: Vec<Criterion>, is_checkpoint: bool) -> Result<(), Error> {
        // Dismissing a banner must not be what makes something absent.
        let is_absence = |check: &Check| matches!(check, Check::TextAbsent { .. } | Check::ElementAbsent { .. });
        let may_dismiss = !criteria.iter().flat_map(|criterion| criterion.check.leaves()).all(is_absence);
        self.watch = Some(Watch::new(criteria, is_checkpoint));
        let stable_ms = self.segment.plan.stable_ms;
        let mut deadline = Instant::now() + self.patience;
        // Criteria that came to hold in time are given the rest of what they need.
        let overtime =
            Duration::from_millis(PENDING_GRACE_MS.saturating_add(stable_ms)).min(super::LONGEST_BUDGET) + SLACK;
        let mut dismisser = Dismisser::default();
        loop {
            let sight = self.look().await?;
            let mut standing =
                self.watch.as_ref().map_or(Standing::Met, |watch| watch.appraise(&self.witness, &sight.look));
            let is_late = sight.requested
                >= deadline + if standing == Standing::Unmet && !dismisser.is_near { Duration::ZERO } else { overtime };
            if is_late || !matches!(standing, Standing::Unmet | Standing::AwaitingWork) {
                self.keep()?;
                standing = self.standing();
            }
            if standing == Standing::AwaitingScan {
                standing = self.search_lists(is_checkpoint).await?;
            }
            let until = match standing {
                Standing::Met => return Ok(()),
                _ if is_late || (Instant::now() >= deadline && self.scans_failed()) => {
                    return Ok(());
                }
                Standing::Unmet
                    if may_dismiss && self.sight.is_some() && self.dismiss(&sight, &mut dismisser).await? =>
                {
                    deadline = deadline.max(Instant::now() + self.patience.min(SLACK));
                    continue;
                }
                Standing::Holding { until_ms } => {
                    Instant::now() + Duration::from_millis(until_ms.saturating_sub(self.node.now_ms()) + 1)
                }
                Standing::Unmet if !dismisser.is_near => deadline,
                Standing::Unmet | Standing::AwaitingWork | Standing::AwaitingScan => Instant::now() + STILL_FOR,
            };
            self.await_change(until).await?;
        }
    }

    async fn search_lists(&mut self, come_back: bool) -> Result<Standing, Error> {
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
