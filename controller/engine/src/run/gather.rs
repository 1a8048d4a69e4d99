//! After a plan across devices has stopped on one of them: the last picture, logs and video of the others.
//!
//! A device gives those in its closing segment, and segments come in the plan's order. So the rest are sent, marked
//! with the stop, and run no step. Nothing that goes wrong here changes the verdict.

use tapproof_model::{
    error::Error,
    event::Fact,
    plan::Span,
    protocol::{Request, Segment},
    task::TaskRecord,
};
use tokio::time::timeout;

use super::Run;
use crate::clock::millis;

impl Run {
    /// `stopped` is the controller's reason, if it was not a node that stopped the task.
    pub(super) async fn gather_from_other_devices(&mut self, stopped: Option<&Error>) {
        let TaskRecord { spec: plan, placements, grant, .. } = self.live.record();
        let (spans, sent, node_stop) = (plan.spans(), self.segments_sent as usize, self.node_stop());
        let failed_on = node_stop.as_ref().and_then(|(segment, _)| spans.get(*segment as usize));
        let has_evidence = |span: &Span| {
            let has_begun = spans.iter().take(sent).any(|earlier| earlier.device == span.device);
            span.closing && has_begun && failed_on.is_none_or(|failed| failed.device != span.device)
        };
        let last = spans.iter().rposition(has_evidence).filter(|_| placements.len() > 1 && !self.is_unsettled);
        let stop = node_stop.map(|(_, stop)| stop).or(stopped.cloned());
        let (Some(last), Some(stop), Some(grant)) = (last, stop, grant) else { return };
        for (number, span) in (0..).zip(&spans).take(last + 1).skip(sent) {
            let Some(placement) = placements.iter().find(|placement| placement.name == span.device) else { return };
            let segment = Segment {
                task_id: self.task_id.clone(),
                number,
                lease: placement.lease.clone(),
                epoch: placement.epoch,
                plan: plan.clone(),
                span: span.clone(),
                grant: grant.clone(),
                budget_ms: millis(self.core.settings.node_timeout),
                captured: self.captured(),
                // The node has them from the device's earlier segments.
                secrets: Default::default(),
                release: false,
                stop: Some(stop.clone()),
            };
            if self.gather(&placement.node, segment).await.is_none() {
                self.is_unsettled = true;
                return;
            }
        }
    }

    /// The first segment that its node stopped, and why.
    fn node_stop(&self) -> Option<(u32, Error)> {
        self.live.view.borrow().events.iter().find_map(|event| match &event.fact {
            Fact::SegmentFinished { stop } => Some((event.segment, stop.clone()?)),
            _ => None,
        })
    }

    /// Nothing, unless the segment comes to be stored. A node that is away is not waited for.
    async fn gather(&self, node: &str, segment: Segment) -> Option<()> {
        let (number, limit) = (segment.number, self.core.settings.node_timeout);
        let is_stored = || self.live.view.borrow().segments_stored > number;
        if !is_stored() {
            let channel = self.core.channel(node)?;
            channel.ask(&Request::Run(Box::new(segment)), limit).await.ok()?;
            let stored = self.live.until(|view| view.segments_stored > number || view.fault.is_some());
            let _ = timeout(limit, channel.ended.run_until_cancelled(stored)).await;
        }
        is_stored().then_some(())
    }
}
