//! What the earlier attempts at a plan did to the device. A retry starts over, so it may have done those things again.

use std::fmt;

use serde::Serialize;
use tapproof_protocol::task::{StepStatus, TaskRecord};
use tapproof_types::ids::TaskId;

use super::Entry;

/// The inputs of one earlier attempt.
#[derive(Debug, Serialize)]
pub struct EarlierInputs {
    /// From 1.
    attempt: usize,
    task_id: TaskId,
    inputs: Vec<Input>,
}

#[derive(Debug, Serialize)]
struct Input {
    /// Its place among the steps, from 0.
    index: usize,
    #[serde(skip)]
    name: String,
    action: String,
    status: StepStatus,
}

impl Entry {
    pub fn earlier_inputs(&self) -> Vec<EarlierInputs> {
        let of = |(attempt, record): (usize, &TaskRecord)| {
            let steps = record.result.iter().flat_map(|result| result.inputs());
            let inputs = steps.map(|step| Input {
                index: step.index,
                name: step.name(),
                action: step.action.to_string(),
                status: step.status,
            });
            EarlierInputs { attempt, task_id: record.task_id.clone(), inputs: inputs.collect() }
        };
        (1..).zip(self.earlier()).map(of).collect()
    }
}

impl fmt::Display for EarlierInputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |Input { name, action, status, .. }: &Input| match status {
            StepStatus::Executed => action.clone(),
            status => format!("{action} ({name}, {status})"),
        };
        match self.inputs.iter().map(describe).collect::<Vec<_>>().as_slice() {
            [] => write!(f, "attempt {} made no input", self.attempt),
            inputs => write!(f, "attempt {} made these inputs: {}", self.attempt, inputs.join("; ")),
        }
    }
}
