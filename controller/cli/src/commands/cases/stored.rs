//! `cases list`, `cases override` and `cases remove`: the cases that a workspace keeps.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tapproof_cases::{
    case::{Assets, Case, Request},
    workspace::{Overrides, Selection},
};
use tapproof_types::error::Error;

use super::{CaseChoice, WorkspaceChoice, knowledge};
use crate::{
    answer::{Answer, bad_input, count, load, table},
    context::Context,
};

#[derive(Args)]
pub(crate) struct List {
    #[command(flatten)]
    workspace: WorkspaceChoice,
}

#[derive(Args)]
pub(crate) struct Override {
    #[command(flatten)]
    choice: CaseChoice,
    /// The request, or the parts of it to replace: 'GET https://host/path', a method, a host or a path
    #[arg(long, value_parser = Request::parse, required_unless_present_any = ["assets", "reset"])]
    request: Option<Request>,
    /// A JSON file with `patches`, `fixtures` and `mock_sources` to add
    #[arg(long, value_name = "FILE")]
    assets: Option<PathBuf>,
    /// First drop the overrides that they have
    #[arg(long)]
    reset: bool,
    #[command(flatten)]
    workspace: WorkspaceChoice,
}

#[derive(Args)]
pub(crate) struct Remove {
    #[command(flatten)]
    choice: CaseChoice,
    /// Every case
    #[arg(long, required_unless_present_any = ["ids", "keyword"], conflicts_with_all = ["ids", "keyword"])]
    all: bool,
    #[command(flatten)]
    workspace: WorkspaceChoice,
}

impl List {
    pub(super) fn run(self, context: &Context) -> Result<Answer, Error> {
        let workspace = self.workspace.open(context)?;
        let (cases, known) = (workspace.cases()?, workspace.knowledge()?);
        let total = format!("{} in the workspace {}", count(cases.len(), "case"), workspace.name());
        let parts = (!cases.is_empty()).then(|| case_table(&cases)).into_iter().chain(knowledge::tables(&known));
        let text = parts.chain([total]).collect::<Vec<_>>().join("\n\n");
        let json =
            json!({"workspace": workspace.name(), "cases": cases, "paths": known.paths, "aliases": known.aliases});
        Ok(Answer::new(json, text))
    }
}

impl Override {
    pub(super) fn run(self, context: &Context) -> Result<Answer, Error> {
        let read = |path: &PathBuf| {
            let json = serde_json::from_str(&load(path)?);
            Assets::from_json(json.map_err(|error| bad_input(format!("{} is not JSON: {error}", path.display())))?)
        };
        let assets = self.assets.as_ref().map(read).transpose()?.unwrap_or_default();
        let overrides = Overrides { request: self.request.unwrap_or_default(), assets };
        let workspace = self.workspace.open(context)?;
        let cases = workspace.apply_overrides(&self.choice.into(), self.reset, |_| Ok(overrides.clone()))?;
        Ok(Answer::new(json!({ "cases": cases }), case_table(&cases)))
    }
}

impl Remove {
    pub(super) fn run(self, context: &Context) -> Result<Answer, Error> {
        // As a script's unset variable gives it.
        if self.choice.keyword.as_deref().is_some_and(|keyword| keyword.trim().is_empty()) && self.choice.ids.is_empty()
        {
            return Err(bad_input("--keyword is empty, which every case would fit").hint("--all removes every case"));
        }
        let selection = if self.all { Selection::default() } else { self.choice.into() };
        let removed = self.workspace.open(context)?.remove(&selection)?;
        Ok(Answer::new(json!({ "removed": removed }), format!("removed {}", count(removed.len(), "case"))))
    }
}

pub(super) fn case_table(cases: &[Case]) -> String {
    let row = |case: &Case| {
        let pending = if case.request.is_pending() { " (pending_capture)" } else { "" };
        let assets = if case.assets.is_empty() { "" } else { ", with assets" };
        let criteria: Vec<String> = case.criteria.iter().map(ToString::to_string).collect();
        [
            case.id.clone(),
            case.source.line.to_string(),
            format!("{}{pending}", case.request),
            format!("{}{assets}", case.effects),
            if criteria.is_empty() { "review".to_owned() } else { criteria.join(", ") },
        ]
    };
    table(["ID", "LINE", "REQUEST", "CHANGE", "DECIDED BY"], cases.iter().map(row))
}
