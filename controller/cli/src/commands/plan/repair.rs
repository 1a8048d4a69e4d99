//! `plan --repair`: a diff on stdout, and a changed file only with `--apply`.

use std::{path::Path, sync::Arc};

use serde_json::json;
use tapproof_loader::{Options, files::LocalFiles};
use tapproof_plan::secret::Secrets;
use tapproof_planner::{Operator, Patch, Planner, PlannerSettings};
use tapproof_screen::{selector::Selector, text::printable};
use tapproof_types::error::Error;

use super::terminal::Terminal;
use crate::{
    answer::{Answer, bad_input, save},
    context::Context,
};

pub(super) async fn run(
    task: &str,
    redact: &[Selector],
    vars: Vec<(String, String)>,
    apply: bool,
    settings: PlannerSettings,
    context: &Context,
) -> Result<Answer, Error> {
    let (client, terminal) = (context.any_client(), Arc::new(Terminal { confirms: false }));
    let record = client.task(task).await?;
    // Secrets were masked when the screen was kept.
    let repair = Planner::new(client, settings, Secrets::default(), terminal.clone())?.repair(&record, redact).await?;
    terminal.tell(&format!("{}: {} becomes {}: {}", repair.path.name(), repair.before, repair.after, repair.reason));

    let options =
        Options { vars: vars.into_iter().collect(), limits: context.settings.section("limits")?, ..Options::default() };
    let Patch { diff, edit } = repair.patch(&record, &options, &LocalFiles::new(&options.limits));
    match (&edit, apply) {
        (Ok((file, content)), true) => {
            save(Path::new(file), content)?;
            terminal.tell(&format!("changed {file}; only running it shows that the repair is right"));
        }
        (Ok(_), false) => terminal.tell("nothing was changed; apply it with `patch -p0`, or repeat with --apply"),
        (Err(why), true) => {
            return Err(
                bad_input(format!("the repair was not applied: {why}")).hint("without --apply it is shown as a diff")
            );
        }
        (Err(why), false) => terminal.tell(&format!("this is a diff of the plan as it ran, since {why}")),
    }
    // A line's own tabs and ending stay, or the diff would not apply.
    let shown = diff.split_inclusive(['\n', '\t']).map(|piece| {
        let text = piece.strip_suffix("\r\n").or(piece.strip_suffix(['\n', '\t'])).unwrap_or(piece);
        printable(text) + &piece[text.len()..]
    });
    let mut json = json!(repair);
    (json["file"], json["diff"], json["applied"]) = (json!(edit.ok().map(|(file, _)| file)), json!(diff), json!(apply));
    Ok(Answer::new(json, shown.collect::<String>()).whole())
}
