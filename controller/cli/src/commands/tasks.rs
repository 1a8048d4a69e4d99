//! Tasks that have been submitted: `tasks`, `cancel`, `approve` and `deny`.

use std::time::Duration;

use clap::Args;
use humantime_serde::re::humantime::parse_duration;
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use tapproof_client::{
    Client,
    api::{TaskFilter, TaskSummary},
};
use tapproof_plan::listing::Line;
use tapproof_protocol::task::TaskRecord;
use tapproof_screen::text::printable;
use tapproof_types::{error::Error, status::Status};

use crate::{
    answer::{Answer, duration, indented, table, tell},
    context::Context,
    words::one_of,
};

#[derive(Args)]
pub(crate) struct Tasks {
    /// How many to show, newest first
    #[arg(long, short = 'n', default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
    /// Only those with this status (repeatable)
    #[arg(long = "status", value_name = "STATUS", value_parser = one_of::<Status>(Status::WORDS))]
    statuses: Vec<Status>,
    /// Only those with each of these words in their goal, file, id, device, tags or reason for failing
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only those that are verified
    #[arg(long, conflicts_with = "not_verified")]
    verified: bool,
    /// Only those that are not
    #[arg(long)]
    not_verified: bool,
    /// Only those whose plan has this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only those that ran on this device, as NODE/ID or ID
    #[arg(long, short)]
    device: Option<String>,
    /// Only those submitted in the last 2h or 7days, or since 2026-01-31 or "2026-01-31 14:00"
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Only those that are pinned
    #[arg(long)]
    pinned: bool,
    /// Go on from this task, the last one of the page before
    #[arg(long, value_name = "TASK")]
    after: Option<String>,
}

/// One task, named by position or by flag.
#[derive(Args)]
pub(crate) struct TaskChoice {
    /// A task's id, or the start of one
    #[arg(value_name = "TASK", required_unless_present = "task", conflicts_with = "task")]
    id: Option<String>,
    /// The same, as a flag
    #[arg(long, short)]
    task: Option<String>,
}

impl Tasks {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let client = context.any_client();
        let after = match &self.after {
            Some(task) => Some(client.task(task).await?.task_id),
            None => None,
        };
        let (statuses, limit) = (self.statuses.into_iter().collect(), Some(self.limit.into()));
        let verified = (self.verified || self.not_verified).then_some(self.verified);
        let Self { search: text, tag, device, since, pinned: only_pinned, .. } = self;
        let filter = TaskFilter { statuses, text, verified, tag, device, since, only_pinned, after, limit };
        let page = client.tasks(filter).await?;
        let text = if page.tasks.is_empty() {
            "No tasks.".to_owned()
        } else {
            table(["TASK", "STATUS", "SUBMITTED", "TOOK", "DEVICE", "GOAL"], page.tasks.iter().map(row))
        };
        let more = page.next.as_ref().map(|last| format!("\nThere are more: add --after {last:.8}"));
        Ok(Answer::new(page, text + &more.unwrap_or_default()))
    }
}

impl TaskChoice {
    pub(super) fn name(&self) -> &str {
        self.id.as_deref().or(self.task.as_deref()).unwrap_or_default()
    }

    async fn find(&self, client: &Client) -> Result<TaskRecord, Error> {
        client.task(self.name()).await
    }

    pub(crate) async fn cancel(self, context: &Context) -> Result<Answer, Error> {
        let client = context.any_client();
        let task_id = self.find(&client).await?.task_id;
        client.cancel(&task_id).await?;
        Ok(state(&client.wait(&task_id, Some(CONFIRMATION)).await?))
    }

    pub(crate) async fn approve(self, context: &Context) -> Result<Answer, Error> {
        let client = context.any_client();
        let record = self.find(&client).await?;
        let approved = client.approve(&record.task_id, "operator").await?;
        tell(&format!("approved: {}", printable(&record.spec.goal)));
        for Line { path, step, text } in record.spec.listing() {
            let risk = step.risks().max().map(|risk| format!("  [{risk}]")).unwrap_or_default();
            tell(&format!("  {path} {}{risk}", printable(&text)));
        }
        Ok(state(&approved))
    }

    pub(crate) async fn deny(self, context: &Context) -> Result<Answer, Error> {
        let client = context.any_client();
        let task_id = self.find(&client).await?.task_id;
        Ok(state(&client.deny(&task_id, "operator").await?))
    }
}

/// A time without an offset is local, as `tasks` prints them.
pub(super) fn parse_since(text: &str) -> Result<Timestamp, String> {
    let ago = || Some(Timestamp::now().checked_sub(parse_duration(text).ok()?).unwrap_or(Timestamp::MIN));
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let since = text.parse().ok().or_else(local).or_else(ago);
    since.ok_or_else(|| "it is neither a duration such as 2h nor a date such as 2026-01-31".to_owned())
}

pub(super) fn local_time(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}

/// `verified`, `unverified`, or else the status.
fn verdict_word(status: Status, verified: bool) -> &'static str {
    match status {
        Status::Completed if verified => "verified",
        Status::Completed => "unverified",
        other => other.as_str(),
    }
}

fn state(record: &TaskRecord) -> Answer {
    let task = TaskSummary::from(record);
    let why = task.summary.as_ref().or(task.waiting_for.as_ref()).map(|why| format!(": {}", indented(why, 2)));
    let text = format!("task {} is {}{}", task.task_id, task.status, why.unwrap_or_default());
    Answer::new(task, text)
}

fn row(task: &TaskSummary) -> [String; 6] {
    let device = task.node.as_ref().zip(task.device_id.as_ref()).map(|(node, id)| format!("{node}/{id}"));
    let waiting = task.waiting_for.as_ref().map(|what| format!(" (waiting for {what})"));
    [
        format!("{:.8}", task.task_id),
        verdict_word(task.status, task.verified).to_owned(),
        local_time(task.created_at),
        task.duration_ms.map(duration).unwrap_or_default(),
        device.unwrap_or_default(),
        format!("{}{}{}", task.goal, waiting.unwrap_or_default(), if task.pinned { " (pinned)" } else { "" }),
    ]
}

/// How long `cancel` waits for the node to confirm, before it shows the task as it stands.
pub(super) const CONFIRMATION: Duration = Duration::from_secs(30);
