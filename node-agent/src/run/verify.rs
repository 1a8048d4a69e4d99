//! Waiting for criteria. The node runs the judge's own [`Watch`], only to know when to stop looking.

use std::time::Duration;

use tapproof_judge::{Dismiss, PENDING_GRACE_MS, Standing, Watch, passes};
use tapproof_plan::{Criterion, policy::Risk};
use tapproof_protocol::event::Fact;
use tapproof_screen::{Read, Work};
use tapproof_types::error::Error;
use tokio::time::Instant;

use super::{Run, act::Failure, dismiss::Dismisser, motion::STILL_FOR, read::LiveScreen};

impl Run<'_> {
    pub(super) async fn checkpoint(&mut self, criteria: Vec<Criterion>) -> Result<String, Failure> {
        self.await_criteria(criteria, true).await?;
        let Some(watch) = &self.step.watch else { return Ok(String::new()) };
        match watch.failure(&self.task.history) {
            Some(error) => Err(Failure { error, is_absence: watch.saw_the_app(&self.task.history) }),
            None => Ok(watch
                .why_unmet(&self.task.history)
                .map_or("the criteria hold".to_owned(), |why| format!("in doubt: {why}"))),
        }
    }

    /// Whether they are met is for the controller's judge to say, so unmet criteria are no error here.
    pub(super) async fn await_success(&mut self) -> Result<(), Error> {
        let own = self.segment.plan.success_criteria.iter().filter(|criterion| criterion.device == self.segment.device);
        let own: Vec<Criterion> = own.cloned().collect();
        self.evaluate().await?;
        self.learn_credentials(&own)?;
        let criteria = self.filled(&own)?;
        if !self.segment.plan.success_criteria.is_empty() {
            self.await_traffic().await?;
        }
        self.record(Fact::Verifying {});
        self.screen.pending_screenshot.get_or_insert_default();
        if !criteria.is_empty() {
            return self.await_criteria(criteria, false).await;
        }
        // There is nothing to look for; but a write may yet be refused, and whoever is exploring wants to see what the
        // last step led to.
        let (watch, deadline) = (Watch::new(criteria, &self.task.history), Instant::now() + self.step.timeout);
        self.await_reaction().await?;
        loop {
            let live = self.read_screen().await?;
            if live.requested >= deadline || !watch.is_busy(&self.task.history, &live.read) {
                return self.keep();
            }
            self.await_change(deadline).await?;
        }
    }

    async fn await_criteria(&mut self, criteria: Vec<Criterion>, is_checkpoint: bool) -> Result<(), Error> {
        let watch = self.step.watch.insert(Watch::new(criteria.clone(), &self.task.history));
        if watch.is_hopeless(&self.task.history) {
            self.step.timeout = self.step.timeout.min(SLACK);
        }
        let mut deadline = Instant::now() + self.step.timeout;
        let grace = self.touched_at() + Duration::from_millis(PENDING_GRACE_MS) + SLACK / 4;
        // Criteria that came to hold in time are given the rest of what they need.
        let overtime = Duration::from_millis(self.segment.plan.stable_ms()).min(super::LONGEST_BUDGET) + SLACK;
        let mut dismisser = Dismisser::default();
        loop {
            let live = self.read_screen().await?;
            let Some(watch) = &self.step.watch else { return Ok(()) };
            let mut standing = watch.appraise(&self.task.history, &live.read);
            let may_dismiss = standing == Standing::Unmet
                && !self.segment.plan.dismiss.is_empty()
                && match watch.may_dismiss(&self.task.history, &live.read) {
                    Dismiss::Now => true,
                    Dismiss::AtTimeout => live.requested >= deadline,
                    Dismiss::Never => false,
                };
            dismisser.is_near &= may_dismiss;
            if may_dismiss && self.dismiss(&live, &mut dismisser).await? {
                deadline = deadline.max(Instant::now() + self.step.timeout.min(SLACK));
                continue;
            }
            // The browser itself holds the next page back for a write, which is no reason to give up on that page.
            let is_held = live.real.read == Read::Unavailable && live.real.pending.iter().any(Work::is_write);
            let limit = match standing {
                Standing::Unmet if !dismisser.is_near && !is_held => deadline,
                Standing::AwaitingWork => deadline.max(grace),
                _ => deadline.max(grace) + overtime,
            };
            let passes = self.step.is_of_flow && passes(&criteria, &live.read.screen);
            let limit = if self.step.is_of_flow { self.limit_of_check(limit, standing, passes, &live) } else { limit };
            let is_late = live.requested >= limit;
            if is_late || passes || standing != Standing::Unmet {
                self.keep()?;
                standing = self.standing();
            }
            if standing == Standing::AwaitingScan {
                standing = self.search_lists(is_checkpoint, deadline).await?;
            }
            let until = match standing {
                Standing::Met | Standing::AwaitingScan => return Ok(()),
                _ if is_late || ((Instant::now() >= deadline || self.step.has_compared) && self.scans_failed()) => {
                    return Ok(());
                }
                Standing::Holding { until_ms } => {
                    Instant::now() + Duration::from_millis(until_ms.saturating_sub(self.node.now_ms()) + 1)
                }
                Standing::Unmet if !dismisser.is_near && !is_held && !self.step.is_of_flow => deadline,
                Standing::Unmet | Standing::AwaitingWork => Instant::now() + STILL_FOR,
            };
            // On a slow device, a read that began sooner would only hold up the one that can end the wait.
            if matches!(standing, Standing::Holding { .. }) && until < Instant::now() + live.cost() {
                self.stop_signal.unless(tokio::time::sleep_until(until)).await?;
            } else {
                self.await_change(until).await?;
            }
        }
    }

    /// How long a flow's check goes on. Once it has passed by Maestro's rules, it waits only to hold by ours.
    fn limit_of_check(&self, usual: Instant, standing: Standing, passes: bool, live: &LiveScreen) -> Instant {
        let watch = self.step.watch.as_ref();
        let since = |at_ms: u64| Duration::from_millis(live.read.at_ms.saturating_sub(at_ms));
        let passed = watch.and_then(Watch::passed_at_ms).and_then(|at_ms| live.received.checked_sub(since(at_ms)));
        let is_absence = watch.is_some_and(Watch::needs_every_row);
        match (standing, passed) {
            (Standing::Unmet, _) if live.real.is_asleep() && (passes || self.step.gives_up_asleep) => live.requested,
            (Standing::Unmet, Some(passed)) if passes || !is_absence => {
                passed + Duration::from_millis(PENDING_GRACE_MS)
            }
            // Maestro's own slowness gives an app about this much more than the timeout.
            (Standing::Unmet, _) => usual + if live.real.is_asleep() { Duration::ZERO } else { SLACK },
            (_, None) => usual + SLACK,
            (_, Some(passed)) => usual.max(passed + Duration::from_millis(self.segment.plan.timeout_ms)),
        }
    }

    async fn search_lists(&mut self, come_back: bool, deadline: Instant) -> Result<Standing, Error> {
        // The screenshot should show the screen on which the other criteria held, not the end of the list.
        self.take_pending_screenshot().await?;
        while self.standing() == Standing::AwaitingScan {
            let Some(check) = self.step.watch.as_ref().and_then(|watch| watch.next_scan(&self.task.history)) else {
                break;
            };
            // A search that the plan did not ask for is left undone where it cannot be done, and the judge says so.
            let may_scroll =
                self.require(["scroll_to".to_owned()]).and_then(|()| self.guard.check_risk(Risk::UiMutation));
            match check.baseline() {
                Some(_) if self.compare(&check, deadline).await? => self.step.has_compared = true,
                None if may_scroll.is_ok() => self.scan(&check, come_back).await?,
                Some(_) | None => break,
            }
        }
        self.screen.live = None;
        Ok(self.standing())
    }

    fn standing(&self) -> Standing {
        self.step.watch.as_ref().map_or(Standing::Unmet, Watch::standing)
    }

    fn scans_failed(&self) -> bool {
        self.step.watch.as_ref().is_some_and(Watch::has_scanned)
    }
}

const SLACK: Duration = Duration::from_secs(1);
