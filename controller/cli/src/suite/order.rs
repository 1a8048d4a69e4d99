//! Longest first, so that no device is left running one long plan after the others have finished.

use std::{cmp::Reverse, collections::HashMap};

use tapproof_client::{Client, api::TaskFilter};
use tapproof_plan::{Action, Plan};
use tapproof_types::{error::Error, status::Status};

use super::job::Job;

pub(super) async fn longest_first(jobs: &mut [Job], client: &Client) -> Result<(), Error> {
    let statuses = [Status::Completed, Status::Failed].into();
    let history = client.tasks(TaskFilter { statuses, limit: Some(HISTORY), ..TaskFilter::default() }).await?.tasks;
    // Oldest first, so that the latest run of each is the one that stays.
    let runs = || history.iter().rev().filter_map(|task| Some((task, task.duration_ms?)));
    let by_plan: HashMap<_, _> = runs().map(|(task, took)| (&task.plan_digest, took)).collect();
    let by_file: HashMap<_, _> = runs().filter_map(|(task, took)| Some((task.source.as_ref()?, took))).collect();
    jobs.sort_by_cached_key(|job| {
        // A new build or variable leaves a file's plan much as long as it was.
        let last = by_plan.get(&job.plan.digest()).or_else(|| by_file.get(job.source.as_ref()?));
        Reverse(last.copied().unwrap_or_else(|| guess_ms(&job.plan)))
    });
    Ok(())
}

fn guess_ms(plan: &Plan) -> u64 {
    let each = plan.all_steps().map(|step| match step.action {
        Action::Wait { duration_ms } => duration_ms,
        _ => USUAL_STEP_MS,
    });
    each.fold(0, u64::saturating_add)
}

const HISTORY: usize = 1000;
const USUAL_STEP_MS: u64 = 500;
