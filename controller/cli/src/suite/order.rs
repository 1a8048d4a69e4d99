//! Longest first, so that no device is left running one long plan after the others have finished.

use std::cmp::Reverse;

use tapproof_engine::{
    api::{TaskFilter, TaskSummary},
    client::Client,
};
use tapproof_model::{
    error::Error,
    plan::{Action, Plan},
    task::Status,
};

use super::job::Job;

pub(super) async fn longest_first(jobs: &mut [Job], client: &Client) -> Result<(), Error> {
    let statuses = [Status::Completed, Status::Failed].into();
    let history = client.tasks(TaskFilter { statuses, limit: Some(HISTORY), ..TaskFilter::default() }).await?.tasks;
    jobs.sort_by_cached_key(|job| Reverse(last_duration_ms(job, &history).unwrap_or_else(|| guess_ms(&job.plan))));
    Ok(())
}

/// Of this very plan, else of its file, which a new build or variable leaves much as long as it was.
fn last_duration_ms(job: &Job, history: &[TaskSummary]) -> Option<u64> {
    let digest = job.plan.digest();
    let same_file = || history.iter().find(|task| task.source.is_some() && task.source == job.source);
    history.iter().find(|task| task.plan_digest == digest).or_else(same_file)?.duration_ms
}

fn guess_ms(plan: &Plan) -> u64 {
    let each = plan.steps.iter().map(|step| match step.action {
        Action::Wait { duration_ms } => duration_ms,
        _ => USUAL_STEP_MS,
    });
    each.fold(0, u64::saturating_add)
}

const HISTORY: usize = 1000;
const USUAL_STEP_MS: u64 = 500;
