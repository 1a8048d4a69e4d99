//! `report`: finished tasks as HTML, Markdown, JUnit, JSON or a plan, once their verdicts have been checked against
//! their evidence.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use tapproof_mcp::transcribe;
use tapproof_screen::text::printable;
use tapproof_store::{
    StoreError,
    report::{Entry, junit, markdown},
};
use tapproof_types::error::Error;

use crate::{
    answer::{Answer, bad_input, save},
    context::Context,
};

#[derive(Args)]
pub(crate) struct Report {
    /// Task ids, or the start of each
    #[arg(value_name = "TASK", required_unless_present = "tasks")]
    ids: Vec<String>,
    /// The same, as a flag (repeatable)
    #[arg(long = "task", short, value_name = "TASK")]
    tasks: Vec<String>,
    /// What to write [default: html for an --output that ends in .html; else markdown, or json under --json]
    #[arg(long, short, ignore_case = true)]
    format: Option<Format>,
    /// Write to this file, making its folders, rather than to stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(alias = "md")]
    Markdown,
    Junit,
    /// One page with every screen, which opens offline
    Html,
    Json,
    /// All that ran while the task's device was held, as one plan without refs
    Plan,
}

impl Report {
    pub(crate) async fn run(self, context: &Context, json: bool) -> Result<Answer, Error> {
        let client = context.any_client();
        let mut entries = Vec::new();
        for task in self.ids.iter().chain(&self.tasks) {
            // The daemon judges a stored task again before it hands it over.
            let record = client.task(task).await?;
            if !record.status.is_final() {
                return Err(StoreError::Unfinished { task_id: record.task_id, status: record.status }.into());
            }
            entries.push(Entry::from(record));
        }
        let mut data = records(&entries);
        let ending = self.output.as_ref().and_then(|path| path.extension());
        let implied = ending.is_some_and(|ending| ending.eq_ignore_ascii_case("html")).then_some(Format::Html);
        let document = match self.format.or(implied).unwrap_or(if json { Format::Json } else { Format::Markdown }) {
            Format::Markdown => markdown(&entries),
            Format::Junit => junit(&entries),
            Format::Html => client.html_report(entries.iter().map(|entry| entry.line.clone()).collect()).await?,
            Format::Json => format!("{data:#}\n"),
            Format::Plan => {
                let ([_], Some(record)) = (&entries[..], entries.first().and_then(Entry::record)) else {
                    return Err(bad_input("a plan is made from one hold").hint("name just one of its tasks"));
                };
                let transcript = transcribe(&client, &record.task_id).await?;
                data = json!(transcript);
                transcript.to_yaml()
            }
        };
        let Some(path) = self.output else { return Ok(Answer::new(data, document).whole()) };
        save(&path, document.as_bytes())?;
        Ok(Answer::new(data, format!("wrote {}", printable(&path.display().to_string()))))
    }
}

fn records(entries: &[Entry]) -> Value {
    match entries {
        [only] => json!(only.record()),
        _ => json!({ "tasks": entries.iter().map(Entry::record).collect::<Vec<_>>() }),
    }
}
