//! `export` and `verify`: a task as one signed zip, and checking such a zip with no home, daemon or network.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tapproof_evidence::bundle::{self, Audit, PublicKey};
use tapproof_model::{error::Error, text::printable};

use super::tasks::TaskChoice;
use crate::{
    answer::{Answer, count, indented},
    context::Context,
};

#[derive(Args)]
pub(crate) struct Export {
    #[command(flatten)]
    task: TaskChoice,
    /// The zip to write, making its folders
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
}

#[derive(Args)]
#[command(
    after_help = "Exit codes: 0 sound and verified, 3 sound but its task is not verified, 1 not sound, 2 unreadable."
)]
pub(crate) struct Verify {
    /// A zip that `export` wrote
    #[arg(value_name = "FILE")]
    bundle: PathBuf,
    /// A public key in hex. With any, the controller's and every node's must be among them (repeatable)
    #[arg(long = "trust", value_name = "KEY", value_delimiter = ',')]
    trusted: Vec<PublicKey>,
}

impl Export {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let audit = context.any_client().export(self.task.name(), &self.output).await?;
        let output = self.output.display().to_string();
        let text = format!("wrote {}\n{}", printable(&output), describe(&audit));
        let mut json = json!(audit);
        json["output"] = json!(output);
        Ok(Answer::new(json, text))
    }
}

impl Verify {
    pub(crate) fn run(self) -> Result<Answer, Error> {
        let audit = bundle::verify(&self.bundle, &self.trusted)?;
        let verified = audit.result.verified;
        let verdict = if verified { "and its task is verified" } else { "but its task is NOT verified" };
        let trust = if audit.trusted {
            "Every signer is trusted."
        } else {
            "Anyone can make keys: give --trust the ones that you know."
        };
        let text = format!("The bundle is sound, {verdict}.\n{}\n{trust}", describe(&audit));
        let mut json = json!(audit);
        json["verified"] = json!(verified);
        Ok(Answer::new(json, text).exit_code(if verified { 0 } else { NOT_VERIFIED }))
    }
}

fn describe(audit: &Audit) -> String {
    let Audit { task_id, result, signed_by, .. } = audit;
    let mut lines = vec![
        format!("  task       {task_id}: {}", printable(&result.goal)),
        format!("  judged     {}", indented(&result.summary, 13)),
        format!("  signed by  {signed_by} (the controller)"),
    ];
    lines.extend(audit.sealed_by.iter().map(|own| format!("  sealed by  {} (node {})", own.key, printable(&own.node))));
    if audit.unsealed_events > 0 {
        lines.push(format!("  unsealed   its last {}", count(audit.unsealed_events, "event")));
    }
    let untold = result.limitations.iter().filter(|own| !result.summary.contains(own.as_str()));
    lines.extend(untold.map(|own| format!("  limitation {}", indented(own, 13))));
    lines.join("\n")
}

/// Not 0, so that `verify && ship` cannot ship a failure; not 1, so that it is told apart from a forgery.
const NOT_VERIFIED: u8 = 3;
