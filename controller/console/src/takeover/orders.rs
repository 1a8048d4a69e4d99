//! What a page asks for, and the queue in which that waits. It knows nothing of how an order is carried out.

use serde::Deserialize;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    /// `plan` is a recording that the page has kept.
    Take {
        device: String,
        plan: Option<String>,
    },
    Release {},
    /// A step, in YAML or JSON. `is_risky` marks it as a side effect, which asks for approval.
    Do {
        step: String,
        is_risky: bool,
    },
    Type {
        text: String,
    },
    /// The field of a password has been left.
    Flush {},
    /// An empty text removes the step.
    Edit {
        index: usize,
        text: String,
    },
    Clear {},
    Replay {
        count: usize,
    },
    Save {
        name: String,
        goal: String,
    },
}

/// Each order comes with what ends the hold that it was given under.
pub(super) struct Queue {
    waiting: mpsc::Receiver<(Order, CancellationToken)>,
    /// One that was taken from `waiting` only to be looked at.
    first: Option<(Order, CancellationToken)>,
}

impl Queue {
    pub(super) fn new(waiting: mpsc::Receiver<(Order, CancellationToken)>) -> Self {
        Self { waiting, first: None }
    }

    /// `None` once the page has gone. Dropping the future loses no order.
    pub(super) async fn next(&mut self) -> Option<(Order, CancellationToken)> {
        if self.first.is_some() { self.first.take() } else { self.waiting.recv().await }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none() && self.waiting.is_empty()
    }

    /// Adds the typing that comes next to this text, and returns how many orders that took.
    pub(super) fn join_typing(&mut self, text: &mut String) -> usize {
        self.remove_while(|order| {
            let Order::Type { text: more } = order else { return false };
            text.push_str(more);
            true
        })
    }

    /// Drops the moves that come next, and returns how many there were.
    pub(super) fn drop_moves(&mut self) -> usize {
        self.remove_while(|order| matches!(order, Order::Do { .. } | Order::Type { .. }))
    }

    fn remove_while(&mut self, mut removes: impl FnMut(&Order) -> bool) -> usize {
        let mut count = 0;
        loop {
            self.first = self.first.take().or_else(|| self.waiting.try_recv().ok());
            if self.first.take_if(|(order, _)| removes(order)).is_none() {
                return count;
            }
            count += 1;
        }
    }
}
