//! The folder that Maestro leaves for each flow, filled from the task's evidence.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Component, Path, PathBuf},
};

use clap::Args;
use jiff::ZonedDateTime;
use serde_json::{Value, json};
use tapproof_client::Client;
use tapproof_plan::flow::FlowAction;
use tapproof_protocol::task::{EvidenceKind, StepResult, StepStatus};
use tapproof_types::error::Error;

use super::{hierarchy, shards::Shard, test::Ran};
use crate::answer::{bad_input, save};

#[derive(Args)]
pub(super) struct Artifacts {
    /// Put the artifacts in a dated folder in here [default: ~/.maestro/tests]
    #[arg(long, value_name = "DIR")]
    test_output_dir: Option<PathBuf>,
    /// Put them in a dated folder in DIR/.maestro/tests
    #[arg(long, value_name = "DIR")]
    debug_output: Option<PathBuf>,
    /// Put them straight into --debug-output
    #[arg(long)]
    flatten_debug_output: bool,
}

impl Artifacts {
    /// `configured` is the workspace's `testOutputDir`.
    pub(super) fn folder(&self, configured: Option<&Path>) -> Result<PathBuf, Error> {
        let home =
            || std::env::home_dir().ok_or_else(|| bad_input("there is no home folder").hint("pass --test-output-dir"));
        let state = std::env::var_os("XDG_STATE_HOME").filter(|own| !own.is_empty()).map(PathBuf::from);
        let top = match (self.test_output_dir.as_deref().or(configured), &self.debug_output, state) {
            (_, Some(debug), _) if self.flatten_debug_output => return Ok(debug.clone()),
            (None, None, _) if self.flatten_debug_output => return home(),
            (Some(named), ..) => named.to_owned(),
            (None, Some(debug), _) => debug.join(".maestro/tests"),
            (None, None, Some(state)) => state.join("maestro/tests"),
            (None, None, None) => home()?.join(".maestro/tests"),
        };
        Ok(top.join(ZonedDateTime::now().strftime("%Y-%m-%d_%H%M%S").to_string()))
    }
}

/// Gives the screenshots of the steps that failed or are in doubt.
pub(super) async fn write(
    top: &Path,
    shard: &Shard,
    ran: &Ran<'_>,
    client: &Client,
) -> Result<BTreeMap<usize, PathBuf>, Error> {
    let (Some(result), mut pictures) = (ran.result(), BTreeMap::new()) else { return Ok(BTreeMap::new()) };
    let folder = new_folder(top, shard, &ran.job.about.name)?;
    let content = async |id: &str| client.evidence(&result.task_id, id).await.map(|content| content.bytes);
    let mut files = vec![("COMMAND_METADATA", "JSON", "commands.json".to_owned(), Vec::new())];
    let doubted: BTreeSet<usize> = result.doubts.iter().filter_map(|doubt| doubt.step).collect();
    for step in &result.steps {
        let name = format!("step-{:03}-{}", step.index + 1, step.action.action.name());
        let is_taken = matches!(step.action.action.of_flow(), Some(FlowAction::Screenshot { .. }))
            && step.status == StepStatus::Executed;
        match &step.screenshot {
            Some(id) if is_taken && stays_inside(&step.message) => {
                files.push(("TAKE_SCREENSHOT", "PNG", format!("takeScreenshot/{}", step.message), content(id).await?));
            }
            Some(id) if step.went_wrong() || doubted.contains(&step.index) => {
                let bytes = content(id).await?;
                let (format, ending) = if bytes.starts_with(b"\x89PNG") { ("PNG", "png") } else { ("JPEG", "jpg") };
                pictures.insert(step.index, folder.join(format!("screenshots/{name}.{ending}")));
                files.push(("SCREENSHOT", format, format!("screenshots/{name}.{ending}"), bytes));
            }
            _ => {}
        }
        if let Some(id) = step.observation.as_ref().filter(|_| step.went_wrong()) {
            let tree = format!("{:#}", hierarchy::json(&hierarchy::parse(&content(id).await?)?));
            files.push(("SCREEN_HIERARCHY", "JSON", format!("screen-hierarchy/{name}.json"), tree.into()));
        }
    }
    for video in result.evidence.iter().filter(|own| own.kind == EvidenceKind::Video) {
        let commands = result.steps.iter().filter_map(|step| step.action.command.as_deref());
        let path = commands.filter_map(|own| own.strip_prefix("Start recording ")).find(|path| stays_inside(path));
        files.push((
            "START_SCREEN_RECORDING",
            "MP4",
            format!("startRecording/{}.mp4", path.unwrap_or("video")),
            content(&video.id).await?,
        ));
    }
    let reached = || result.steps.iter().filter(|step| step.was_reached());
    let lines = reached()
        .flat_map(|step| std::iter::once(format!("{}: {}", step.action, step.message)).chain(step.log.clone()));
    let log: Vec<String> =
        lines.chain(result.limitations.clone()).chain([result.summary.clone(), String::new()]).collect();
    files.push(("MAESTRO_LOG", "TXT", "logs/maestro.log".to_owned(), log.join("\n").into()));
    let began_ms = ran.began.timestamp().as_millisecond();
    files[0].3 = format!("{:#}", Value::from_iter(reached().map(|step| command(step, began_ms)))).into();

    let entries = files.iter().map(|(kind, format, path, bytes)| json!({"kind": kind, "format": format, "relativePath": path, "sizeBytes": bytes.len()}));
    let manifest = json!({"entries": entries.collect::<Vec<_>>(), "tapproof": {"task_id": result.task_id, "verified": result.verified}});
    save(&folder.join("manifest.json"), format!("{manifest:#}").as_bytes())?;
    files.iter().try_for_each(|(_, _, path, bytes)| save(&folder.join(path), bytes))?;
    Ok(pictures)
}

fn command(step: &StepResult, began_ms: i64) -> Value {
    let status = match step.status {
        StepStatus::Executed => "COMPLETED",
        StepStatus::Skipped => "WARNED",
        _ => "FAILED",
    };
    let mut metadata = json!({
        "status": status, "timestamp": began_ms.saturating_add_unsigned(step.started_ms), "duration": step.duration_ms,
        "sequenceNumber": step.index, "depth": step.path().depth(),
    });
    if step.status != StepStatus::Executed {
        metadata["error"] = json!({"message": step.message});
    }
    json!({"command": {"description": step.action.to_string()}, "metadata": metadata})
}

/// It is named after the flow, with a number if that is taken.
fn new_folder(top: &Path, shard: &Shard, name: &str) -> Result<PathBuf, Error> {
    let name: String =
        name.replace(|c: char| c == '/' || c.is_control(), "_").trim_start_matches('.').chars().take(60).collect();
    let name = if shard.number == 0 { name } else { format!("{name}-shard-{}", shard.number) };
    let names = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}-{number}")));
    std::fs::create_dir_all(top).map_err(|error| bad_input(format!("cannot write {}: {error}", top.display())))?;
    Ok(names.map(|name| top.join(name)).find(|folder| !folder.exists()).unwrap_or_default())
}

fn stays_inside(path: &str) -> bool {
    Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
