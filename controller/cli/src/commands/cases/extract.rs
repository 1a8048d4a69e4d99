//! `cases extract`: reads a file's cases, with no daemon and no device.

use std::path::PathBuf;

use clap::Args;
use tapproof_cases::{
    case::Skipped,
    extract::{self, Options},
};
use tapproof_screen::text::quote;
use tapproof_types::error::Error;

use super::{WorkspaceChoice, stored::case_table};
use crate::{
    answer::{Answer, bad_input, count, indented, load},
    context::Context,
};

#[derive(Args)]
pub(crate) struct Extract {
    /// Plain text, Markdown, CSV, .xlsx or Gherkin, in English or Chinese
    file: PathBuf,
    /// Keep the cases in the workspace, in place of those that this file gave before
    #[arg(long)]
    save: bool,
    /// A JSON list of cases that a model offers for skipped lines
    #[arg(long, value_name = "FILE")]
    candidates: Option<PathBuf>,
    #[command(flatten)]
    workspace: WorkspaceChoice,
}

impl Extract {
    pub(super) fn run(self, context: &Context) -> Result<Answer, Error> {
        let workspace = self.workspace.open(context)?;
        let read = |path: &PathBuf| {
            serde_json::from_str(&load(path)?)
                .map_err(|error| bad_input(format!("{} is not a JSON list: {error}", path.display())))
        };
        let options = Options {
            limits: context.settings.section("limits")?,
            aliases: workspace.knowledge()?.alias_names(),
            candidates: self.candidates.as_ref().map(read).transpose()?.unwrap_or_default(),
        };
        let mut found = extract::from_file(&self.file, &options)?;
        let mut total = format!("{}, {} skipped", count(found.cases.len(), "case"), count(found.skipped.len(), "line"));
        if self.save && !found.cases.is_empty() {
            found.cases = workspace.import(&found)?;
            total += &format!("; saved in the workspace {}", workspace.name());
        }
        let skipped = |Skipped { line, text, reason }: &Skipped| {
            format!("line {line} skipped: {}\n  {}", quote(text), indented(reason, 2))
        };
        let lines = (!found.cases.is_empty()).then(|| case_table(&found.cases)).into_iter();
        let text = lines.chain(found.skipped.iter().map(skipped)).chain([total]).collect::<Vec<_>>().join("\n");
        let exit_code = found.check_not_empty().map_or_else(|error| error.exit_code(), |()| 0);
        Ok(Answer::new(found, text).exit_code(exit_code))
    }
}
