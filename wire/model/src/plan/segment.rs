//! Cuts a plan into the segments in which it is sent: runs of steps, each for one device.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Plan;

/// The part of a plan that one segment covers. With no steps and not `closing`, it is just a look at the screen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Span {
    /// The device's name in the plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    pub steps: Range<usize>,
    /// The last segment on this device, which goes on to wait for its success criteria.
    pub closing: bool,
}

impl Plan {
    /// The segments, to be run one after another until one stops the task.
    pub fn spans(&self) -> Vec<Span> {
        if let Some(given) = self.given_steps {
            return self.growing_spans(given);
        }
        let end = self.steps.len();
        if self.devices.is_empty() {
            return vec![Span { device: None, steps: 0..end, closing: true }];
        }
        let look = |name: &String, at: usize, closing| Span { device: Some(name.clone()), steps: at..at, closing };
        let last_input = self.steps.iter().rposition(|step| step.action.is_input() && !step.optional);
        let mut spans = Vec::<Span>::new();
        for (index, step) in self.steps.iter().enumerate() {
            // The last input may make its difference on another device, so the judge needs each one's screen before it.
            if Some(index) == last_input {
                let others = self.devices.keys().filter(|&name| Some(name) != step.device.as_ref());
                spans.extend(others.map(|name| look(name, index, false)));
            }
            match spans.last_mut() {
                Some(span) if span.device == step.device => span.steps.end = index + 1,
                _ => spans.push(Span { device: step.device.clone(), steps: index..index + 1, closing: false }),
            }
        }
        spans.extend(self.devices.keys().map(|name| look(name, end, true)));
        spans
    }
}
