//! What a node did and saw, as one hash chain per segment.
//!
//! An event is a line of JSON that is stored byte for byte. Screens and screenshots are blobs, named by digest.
//! Terminal output, results and reports are all drawn from these events.

mod steer;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tapproof_plan::{HttpAnswer, Step, StepPath, cursor::Evaluation, traffic::Exchange};
use tapproof_screen::{doubt::Doubt, selector::Selector};
use tapproof_types::{
    defaults::is_default,
    device::DeviceInfo,
    error::Error,
    geometry::Point,
    ids::{Blob, Digest, Epoch, TaskId},
    words,
};

use crate::task::{EvidenceKind, StepStatus};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub task_id: TaskId,
    /// From 0.
    pub segment: u32,
    /// From 1 in each segment.
    pub seq: u64,
    /// On the node's monotonic clock.
    pub at_ms: u64,
    /// The digest of the line before, without its line end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prev: Option<Digest>,
    #[serde(rename = "event")]
    pub fact: Fact,
}

/// Something that the controller did itself, between two segments. It is kept in the task's record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ControllerEvent {
    /// How many of the nodes' events came before it.
    pub after: usize,
    /// From the task's start.
    pub at_ms: u64,
    #[serde(rename = "event")]
    pub fact: Fact,
}

/// Screen reads, intents and evidence belong to the step that is under way, if there is one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Fact {
    SegmentStarted {
        plan_digest: Digest,
        span: Span,
        device: Box<DeviceInfo>,
        epoch: Epoch,
    },
    StepStarted {
        /// Its place among the task's step runs.
        index: usize,
        /// See [`StepPath::or_index`].
        #[serde(default, skip_serializing_if = "Option::is_none")]
        path: Option<StepPath>,
    },
    /// The code of the step under way has been run, or that of the success criteria.
    Evaluated(Box<Evaluation>),
    /// The condition of the step under way, on the last read.
    Decided {
        holds: bool,
    },
    /// From the controller, for an `http` step.
    Answered(Box<HttpAnswer>),
    /// From the controller: a flow waits for its caller's model, whose answer is the turn of this segment.
    Asked {
        segment: u32,
        inquiry: tapproof_plan::flow::Inquiry,
    },
    /// From the controller: a planner's move. With no step, the criteria come next.
    Chosen {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        step: Option<Box<Step>>,
    },
    /// From the controller: it gave up the steps, or one step of the teardown.
    Stopped {
        error: Error,
        /// A node may have a segment, of which no more is heard.
        #[serde(default, skip_serializing_if = "is_default")]
        is_unheard: bool,
    },
    /// A read of the screen. A node keeps only the reads that matter, so gaps in their numbers are reads it dropped.
    Observed {
        #[serde(rename = "look")]
        number: u64,
        requested_ms: u64,
        screen: Blob,
    },
    /// Written to disk before the device is touched.
    Intent(Intent),
    /// What became of the last intent. An intent with no receipt may have landed.
    Receipt {
        delivery: Delivery,
    },
    /// These elements of the last read hold what the task typed.
    Typed {
        fields: Vec<usize>,
    },
    Captured {
        name: String,
        value: String,
    },
    /// A request went through the proxy. It is recorded before the first read that was requested after it ended.
    Exchange(Box<Exchange>),
    /// The reads from here on are the pages of a whole-list search, starting from the list's beginning.
    ScanStarted {},
    ScanFinished {},
    /// A picture of the screen of the last read, for a `screenshot_matches`. Other events have it and its baseline.
    Compared {
        /// Its place among the plan's leaf criteria.
        criterion: usize,
        picture: Digest,
    },
    Evidence {
        kind: EvidenceKind,
        mime: String,
        blob: Blob,
        #[serde(default, skip_serializing_if = "is_default")]
        redacted: bool,
        /// For a screenshot, the steps whose outcome it shows. It is taken just before the next one acts.
        #[serde(default, skip_serializing_if = "is_default")]
        after: Vec<usize>,
        /// For a screenshot, the screen that was read just before it. Another event has that blob.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        screen: Option<Digest>,
    },
    /// Something that keeps the task from being verified, whatever its screens show.
    Doubt(Doubt),
    /// A note that cannot change the verdict.
    Limitation {
        message: String,
    },
    /// The task found a browser that had opened no page since it was started or wiped.
    Blank {},
    /// The device's driver is taking a while to start. The time until it has is not charged to the task.
    DriverStarting {},
    DriverStarted {},
    /// News of something slow, such as a boot or an install.
    Progress {
        message: String,
    },
    StepFinished {
        index: usize,
        status: StepStatus,
        message: String,
        attempts: u32,
    },
    /// The steps are over; what follows is the wait for the success criteria.
    Verifying {},
    /// `stop` says why the task cannot go on. Criteria that do not hold are for the judge to find, not a stop.
    SegmentFinished {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stop: Option<Error>,
    },
    /// The last event: the node's Ed25519 key and its signature over [`seal_message`], both in hex.
    Sealed {
        key: String,
        signature: String,
    },
    /// From a newer node. It is kept, and plays no part in a verdict.
    #[serde(other)]
    Unknown,
}

/// What a segment is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The device's name in the plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// Only in what version 0.1.0 stored, whose segments were fixed beforehand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<Range<usize>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub purpose: Purpose,
    /// For people: `tap button "Save"`.
    pub action: String,
    /// Its place in the last read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub element: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point: Option<Point>,
    /// Where a swipe or drag ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Point>,
    /// For a step that named a ref: a selector that finds the same element without one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Box<Selector>>,
    /// It must not be done twice, so no `retry` follows it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub side_effect: bool,
}

words! {
    Purpose {
        /// The step's own action, or a part of it.
        Step = "step",
        /// A tap on something that the plan's `dismiss` names.
        Dismiss = "dismiss",
        /// Scrolling to find something.
        Search = "search",
    }
}

words! {
    Delivery {
        Sent = "sent",
        /// The device was not touched, so another attempt is safe.
        NotSent = "not_sent",
        /// It may have landed, and is never tried again.
        Unknown = "unknown",
    }
}

impl Fact {
    /// The blob that must be stored for this event to be whole.
    pub fn blob(&self) -> Option<&Blob> {
        match self {
            Self::Observed { screen: blob, .. } | Self::Evidence { blob, .. } => Some(blob),
            Self::Exchange(exchange) => exchange.body.as_ref(),
            _ => None,
        }
    }
}

/// What a node signs to seal a segment. `head` is the `prev` of the `sealed` event.
pub fn seal_message(head: &Digest) -> Vec<u8> {
    format!("tapproof segment seal 1\n{head}").into_bytes()
}

/// The growing end of one segment's chain. A node writes lines with it; everyone else reads them with it.
#[derive(Clone, Debug)]
pub struct Chain {
    task_id: TaskId,
    segment: u32,
    seq: u64,
    head: Option<Digest>,
    sealed: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ChainError {
    #[error("event {seq} cannot be read: {source}")]
    Unreadable { seq: u64, source: serde_json::Error },
    #[error("event {seq} of segment {segment} {fault}")]
    Broken { segment: u32, seq: u64, fault: &'static str },
}

impl Chain {
    pub fn new(task_id: TaskId, segment: u32) -> Self {
        Self { task_id, segment, seq: 0, head: None, sealed: false }
    }

    /// The number of events so far.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    pub fn head(&self) -> Option<&Digest> {
        self.head.as_ref()
    }

    pub fn is_sealed(&self) -> bool {
        self.sealed
    }

    /// The next event, and its line.
    pub fn append(&mut self, at_ms: u64, fact: Fact) -> (Event, String) {
        let (task_id, prev) = (self.task_id.clone(), self.head.clone());
        let event = Event { task_id, segment: self.segment, seq: self.seq + 1, at_ms, prev, fact };
        let line = serde_json::to_string(&event).expect("an event has only string keys");
        self.advance(&event, &line);
        (event, line)
    }

    /// Takes a line only if it is this chain's next one.
    pub fn accept(&mut self, line: &str) -> Result<Event, ChainError> {
        let seq = self.seq + 1;
        let event: Event = serde_json::from_str(line).map_err(|source| ChainError::Unreadable { seq, source })?;
        let faults = [
            (line.contains(['\n', '\r']), "is more than one line"),
            (self.sealed, "comes after the seal"),
            (event.task_id != self.task_id || event.segment != self.segment, "belongs to another task or segment"),
            (event.seq != seq, "is missing or out of order"),
            (event.prev != self.head, "does not follow from the event before it"),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(found, _)| *found) {
            return Err(ChainError::Broken { segment: self.segment, seq, fault });
        }
        self.advance(&event, line);
        Ok(event)
    }

    fn advance(&mut self, event: &Event, line: &str) {
        self.seq = event.seq;
        self.head = Some(Digest::of(line.as_bytes()));
        self.sealed = matches!(event.fact, Fact::Sealed { .. });
    }
}

/// Reads a task's lines: its segments in order, each sealed before the next begins.
pub fn read_chains<'a>(task_id: &TaskId, lines: impl IntoIterator<Item = &'a str>) -> Result<Vec<Event>, ChainError> {
    let mut chain = Chain::new(task_id.clone(), 0);
    let read = |line| {
        if chain.sealed {
            chain = Chain::new(task_id.clone(), chain.segment + 1);
        }
        chain.accept(line)
    };
    lines.into_iter().map(read).collect()
}
