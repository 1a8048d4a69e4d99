//! `cases review`, and how a run is shown.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tapproof_cases::ledger::{self, Ledger, Outcome, Runs, Status};
use tapproof_screen::text::printable;
use tapproof_types::error::Error;

use crate::{
    answer::{Answer, explain, indented, table},
    context::Context,
};

#[derive(Args)]
pub(crate) struct Review {
    /// A run's id, or its start or end. With no decision, the run is only shown
    #[arg(default_value = "latest")]
    run: String,
    /// The app did what was expected in this record, such as 2-android (repeatable)
    #[arg(long, value_name = "RECORD", value_delimiter = ',')]
    pass: Vec<String>,
    /// It did not (repeatable)
    #[arg(long, value_name = "RECORD", value_delimiter = ',')]
    fail: Vec<String>,
    /// The screenshot does not tell (repeatable)
    #[arg(long, value_name = "RECORD", value_delimiter = ',')]
    needs_check: Vec<String>,
    /// What you saw
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    note: String,
    /// Who decided
    #[arg(long, value_name = "NAME")]
    reviewer: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub(crate) struct Output {
    /// Also copy the bundle into this folder
    #[arg(long, short, value_name = "DIR")]
    pub(crate) output: Option<PathBuf>,
}

impl Review {
    pub(super) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let Self { run, pass, fail, needs_check, note, reviewer, output } = self;
        let decided = [(pass, Outcome::Passed), (fail, Outcome::Failed), (needs_check, Outcome::NeedsCheck)];
        let review = |id, status| ledger::Review { id, status, review_note: note.clone(), reviewer: reviewer.clone() };
        let reviews: Vec<_> =
            decided.into_iter().flat_map(|(ids, status)| ids.into_iter().map(move |id| review(id, status))).collect();
        let runs = Runs::of(&context.home);
        let ledger = runs.read(&run)?;
        if !ledger.is_over() {
            // Its daemon may have been killed, and the next one goes on with it.
            context.any_client().status().await?;
        }
        if !ledger.is_over() && reviews.is_empty() && output.output.is_none() {
            return output.answer(&runs, &ledger);
        }
        // Even with no decision the gate is gone through again, and a run that was given up gets its bundle.
        output.answer(&runs, &runs.review(&ledger.session_id, &reviews, "cli")?)
    }
}

impl Output {
    pub(crate) fn answer(self, runs: &Runs, ledger: &Ledger) -> Result<Answer, Error> {
        self.output.iter().try_for_each(|folder| runs.export(ledger, folder))?;
        let folder = self.output.unwrap_or_else(|| runs.report_dir(ledger));
        let mut json = ledger.view();
        json["report"] = json!(folder.to_string_lossy());

        let (status, id) = (ledger.status(), &ledger.session_id);
        let rows = ledger
            .records
            .iter()
            .map(|own| [own.id.clone(), own.status.to_string(), ledger.cases[own.case].name.clone()]);
        let troubled =
            ledger.records.iter().filter(|own| matches!(own.status, Outcome::Failed | Outcome::InvalidExecution));
        let mut lines = match ledger.not_ready() {
            Some(error) => vec![explain(error)],
            None => [table(["RECORD", "STATUS", "CASE"], rows)]
                .into_iter()
                .chain(troubled.map(|own| format!("{}: {}", own.id, indented(&own.said(), 2))))
                .chain(
                    ledger
                        .issues
                        .iter()
                        .filter(|own| own.blocks())
                        .map(|own| printable(&format!("integrity: {}", own.message))),
                )
                .collect(),
        };
        lines.extend(
            ledger.warnings.iter().cloned().chain(ledger.reminder()).map(|own| format!("warning: {}", printable(&own))),
        );
        lines.push(format!("{status}: {} (run {id})", ledger.tally()));
        lines.extend(
            ledger.is_over().then(|| format!("report: {}", printable(&folder.join("index.html").to_string_lossy()))),
        );
        lines.extend((status == Status::AwaitingReview).then(|| {
            format!("decide with `tapproof cases review {id} --pass RECORD --fail RECORD`, or in `tapproof console`")
        }));
        Ok(Answer::new(json, lines.join("\n")).exit_code(ledger.exit_code()))
    }
}
