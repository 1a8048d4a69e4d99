//! `cases`: response tests. Each subcommand is a module of its own; this file lists them and has the flags they share.

mod extract;
mod knowledge;
mod review;
mod run;
mod stored;
mod sweep;

use clap::{Args, Subcommand};
use tapproof_cases::workspace::{self, Selection, Workspace};
use tapproof_types::error::Error;

pub(super) use self::{review::Output, sweep::swept};
use crate::{answer::Answer, context::Context};

#[derive(Subcommand)]
pub(crate) enum Cases {
    /// Read cases from text, Markdown, a table or Gherkin, and list what was not understood
    Extract(extract::Extract),
    /// Run cases on one or more devices side by side, and write their bundle
    Run(Box<run::Run>),
    /// Show a run, and decide the records that have no criteria
    Review(review::Review),
    /// Try each field of a plan's responses with each change, and report what breaks the app
    Sweep(Box<sweep::Sweep>),
    /// Show a workspace's cases, paths and aliases
    List(stored::List),
    /// Give stored cases their request, or data to lay over the response
    Override(stored::Override),
    /// Take cases out of a workspace
    Remove(stored::Remove),
    /// Remember the steps that reach a page, or make it send its request again
    Path(knowledge::Path),
    /// Remember the word that cases use for a field
    Alias(knowledge::Alias),
}

#[derive(Args)]
struct WorkspaceChoice {
    /// The named set of cases and knowledge to use
    #[arg(long, short, value_name = "NAME", default_value = workspace::DEFAULT)]
    workspace: String,
}

#[derive(Args)]
struct CaseChoice {
    /// Only the case with this id, or start of one (repeatable)
    #[arg(long = "case", value_name = "ID", value_delimiter = ',')]
    ids: Vec<String>,
    /// Only cases with this in their name, heading, request or source line
    #[arg(long, value_name = "TEXT")]
    keyword: Option<String>,
}

impl Cases {
    /// This comes before anything that can fail, the settings included.
    pub(crate) fn remove_old_reports(&self) -> Result<(), Error> {
        if let Self::Run(run) = self { run.remove_old_report() } else { Ok(()) }
    }

    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        match self {
            Self::Extract(extract) => extract.run(context),
            Self::Run(run) => run.run(context).await,
            Self::Review(review) => review.run(context).await,
            Self::Sweep(sweep) => sweep.run(context).await,
            Self::List(list) => list.run(context),
            Self::Override(overrides) => overrides.run(context),
            Self::Remove(remove) => remove.run(context),
            Self::Path(path) => path.run(context),
            Self::Alias(alias) => alias.run(context),
        }
    }
}

impl WorkspaceChoice {
    fn open(&self, context: &Context) -> Result<Workspace, Error> {
        Workspace::open(&context.home, &self.workspace)
    }
}

impl From<CaseChoice> for Selection {
    fn from(CaseChoice { ids, keyword }: CaseChoice) -> Self {
        Self { ids, keyword }
    }
}
