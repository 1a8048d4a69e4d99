//! Deciding a condition on the screen. The node runs the judge's own [`Condition`], and keeps the reads that it rests on.

use std::time::Duration;

use tapproof_judge::Condition;
use tapproof_plan::Criterion;
use tapproof_protocol::event::Fact;
use tapproof_types::error::{Code, Error};
use tokio::time::Instant;

use super::{LONGEST_BUDGET, Run, dismiss::Dismisser, motion::STILL_FOR};

impl Run<'_> {
    pub(super) async fn decide(&mut self, criteria: Vec<Criterion>) -> Result<(), Error> {
        let plan = &self.segment.plan;
        let own_wait_ms = self.cursor.current().and_then(|(_, run)| run.step.timeout_ms).unwrap_or(0);
        let longest_ms = own_wait_ms.max(plan.timeout_ms).saturating_add(plan.stable_ms().saturating_mul(2));
        let deadline = Instant::now() + Duration::from_millis(longest_ms).min(LONGEST_BUDGET) + STILL_FOR;
        let lost = || Error::new(Code::Internal, "the condition was lost");
        self.step.condition = Some(Condition::new(criteria, &self.task.history));
        self.await_reaction().await?;
        let mut dismisser = Dismisser::default();
        loop {
            let live = self.read_screen().await?;
            let (condition, history) = (self.step.condition.as_ref().ok_or_else(lost)?, &self.task.history);
            let (is_ready, is_late) = (condition.is_ready(history, &live.read), live.requested >= deadline);
            let may_dismiss = !is_late && !plan.dismiss.is_empty() && condition.may_dismiss(history, &live.read);
            dismisser.is_near &= may_dismiss;
            if may_dismiss && self.dismiss(&live, &mut dismisser).await? {
                continue;
            }
            if is_late || (is_ready && !dismisser.is_near) {
                self.keep()?;
            }
            let (condition, history) = (self.step.condition.as_ref().ok_or_else(lost)?, &self.task.history);
            if is_late || condition.is_decided(history) {
                let holds = condition.decision(history)?.holds;
                self.record(Fact::Decided { holds });
                return Ok(());
            }
            let due_ms = condition.decided_at_ms(history).filter(|_| is_ready && !dismisser.is_near);
            let wait = due_ms.map_or(STILL_FOR, |at| Duration::from_millis(at.saturating_sub(self.node.now_ms()) + 1));
            self.await_change(deadline.min(Instant::now() + wait.min(STILL_FOR))).await?;
        }
    }
}
