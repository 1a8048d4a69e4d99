//! Looking after the evidence: `gc`, `pin`, `unpin` and `store check`.

use std::time::Duration;

use clap::{Args, Subcommand};
use humantime_serde::re::humantime::parse_duration;
use serde_json::json;
use tapproof_cases::ledger::Runs;
use tapproof_screen::text::printable;
use tapproof_store::{ByteSize, Damage, EvidenceSettings, Retention};
use tapproof_types::error::{Code, Error};

use super::tasks::TaskChoice;
use crate::{
    answer::{Answer, count},
    context::Context,
};

#[derive(Args)]
#[command(after_help = "With neither limit, `evidence.gc_max_age` and `evidence.gc_max_size` both apply.")]
pub(crate) struct Gc {
    /// Remove tasks that finished this long ago, such as 7days
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_age: Option<Duration>,
    /// Remove the oldest tasks until the evidence fits in this, such as 500MB
    #[arg(long, value_name = "SIZE")]
    max_size: Option<ByteSize>,
    /// Also remove response tests' runs that are as old and have no task left, with their reviews and bundles
    #[arg(long)]
    runs: bool,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
}

#[derive(Subcommand)]
pub(crate) enum Store {
    /// Read every task and blob, list what is damaged, and rebuild the index
    Check,
}

impl Gc {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let Self { max_age, max_size, runs, dry_run } = self;
        let mut retention = Retention { max_age, max_size, dry_run };
        if max_age.is_none() && max_size.is_none() {
            let settings: EvidenceSettings = context.settings.section("evidence")?;
            retention = Retention { dry_run, ..Retention::from(&settings) };
        }
        if runs && retention.max_age.is_none() {
            return Err(
                Error::new(Code::InvalidRequest, "--runs goes by age, and only a size was given").hint("add --max-age")
            );
        }
        let (client, stored) = (context.any_client(), Runs::of(&context.home));
        let collected = client.gc(retention).await?;
        let all_runs = stored.count();
        let removed_runs = match retention.max_age {
            Some(max_age) if runs => stored.gc(&client, max_age, dry_run).await?,
            _ => 0,
        };
        let kept_runs = all_runs.saturating_sub(removed_runs);

        let (removed, kept) = if dry_run { ("would remove", "keep") } else { ("removed", "kept") };
        let (tasks, blobs) = (count(collected.removed_tasks, "task"), count(collected.removed_blobs, "blob"));
        let rest = count(collected.kept_tasks, "task");
        let mut text =
            format!("{removed} {tasks} and {blobs} ({}), and {kept} {rest} ({})", collected.freed, collected.kept);
        if runs {
            text = format!("{text}\n{removed} {}, and {kept} {kept_runs}", count(removed_runs, "response-test run"));
        } else if kept_runs > 0 {
            text =
                format!("{text}\nthe home also has {}; --runs removes old ones", count(kept_runs, "response-test run"));
        }
        let mut json = json!(collected);
        json["removed_runs"] = json!(removed_runs);
        json["kept_runs"] = json!(kept_runs);
        json["dry_run"] = json!(dry_run);
        Ok(Answer::new(json, text))
    }
}

pub(crate) async fn pin(task: &TaskChoice, pinned: bool, context: &Context) -> Result<Answer, Error> {
    let task = context.any_client().pin(task.name(), pinned).await?;
    let text = format!("task {} is {}pinned", task.task_id, if pinned { "" } else { "not " });
    Ok(Answer::new(task, text))
}

impl Store {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let Self::Check = self;
        let checkup = context.any_client().check_store().await?;
        let line = |Damage { task_id, message }: &Damage| {
            let task = task_id.as_ref().map(|id| format!("task {id}: "));
            format!("{}{}\n", task.unwrap_or_default(), printable(message))
        };
        let faults: String = checkup.damage.iter().map(line).collect();
        let found = if faults.is_empty() { "no damage".to_owned() } else { count(checkup.damage.len(), "fault") };
        let (tasks, blobs) = (count(checkup.tasks, "task"), count(checkup.blobs, "blob"));
        let text = format!("{faults}found {found} in {tasks} and {blobs}, and rebuilt the index");
        Ok(Answer::new(&checkup, text).exit_code(u8::from(!faults.is_empty())))
    }
}
