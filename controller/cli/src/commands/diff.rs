//! `diff`: two finished tasks, and where they came out differently.

use clap::Args;
use tapproof_types::error::Error;

use crate::{answer::Answer, context::Context};

#[derive(Args)]
pub(crate) struct Diff {
    /// A task's id, or the start of one. It is the baseline, unless only the other passed
    #[arg(value_name = "TASK")]
    first: String,
    /// The task to compare it with
    #[arg(value_name = "TASK")]
    second: String,
}

impl Diff {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let diff = context.any_client().diff(&self.first, &self.second).await?;
        Ok(Answer::new(&diff, diff.to_string()))
    }
}
