//! `export` and `verify`: a task as one signed zip, and checking such a zip with no daemon or network.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tapproof_config::Home;
use tapproof_link::{Keyring, Role};
use tapproof_screen::text::printable;
use tapproof_store::bundle::{self, Audit, KnownKeys, PublicKey};
use tapproof_types::error::Error;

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
    after_help = "Exit codes: 0 sound, verified and from known signers, 3 the same but its task is not verified, \
                  1 not sound or from an unknown signer, 2 unreadable."
)]
pub(crate) struct Verify {
    /// A zip that `export` wrote
    #[arg(value_name = "FILE")]
    bundle: PathBuf,
    /// A public key in hex, in place of those that this home knows: the controller's and every node's (repeatable)
    #[arg(long = "trust", value_name = "KEY", value_delimiter = ',')]
    trusted: Vec<PublicKey>,
    /// Accept a bundle whoever signed it, though anyone can make keys and a bundle
    #[arg(long, conflicts_with = "trusted")]
    any_signer: bool,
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
        let known = match self.trusted.is_empty() {
            true => keys_of_home()?,
            false => KnownKeys { controllers: self.trusted.clone(), nodes: self.trusted },
        };
        let audit = bundle::verify(&self.bundle, &known)?;
        let (verified, is_accepted) = (audit.result.verified, audit.trusted || self.any_signer);
        let verdict = match (is_accepted, verified) {
            (true, true) => "and its task is verified",
            (true, false) => "but its task is NOT verified",
            (false, _) => "but it is NOT from known signers, so it proves nothing",
        };
        let mut lines = vec![format!("The bundle is sound, {verdict}."), describe(&audit)];
        lines.extend(audit.unknown_signers.iter().map(|key| format!("  unknown    {key} is not a trusted key")));
        lines.push(match (audit.trusted, self.any_signer) {
            (true, _) => "Every signer is trusted.".to_owned(),
            (false, true) => "Anyone can make keys: give --trust the ones that you know.".to_owned(),
            (false, false) => {
                "Give --trust each signer's key, if you got it another way, or pass --any-signer.".to_owned()
            }
        });
        let mut json = json!(audit);
        json["verified"] = json!(verified);
        let exit_code = match (is_accepted, verified) {
            (true, true) => 0,
            (true, false) => NOT_VERIFIED,
            (false, _) => UNKNOWN_SIGNER,
        };
        Ok(Answer::new(json, lines.join("\n")).exit_code(exit_code))
    }
}

/// The home's own keys and those of the peers that it is paired with, each in its role. There may be no home.
fn keys_of_home() -> Result<KnownKeys, Error> {
    let mut known = KnownKeys::default();
    let Some(home) = Home::existing() else { return Ok(known) };
    for (dir, role) in
        [(home.controller(), Role::Controller), (home.local_node(), Role::Node), (home.agent(), Role::Node)]
    {
        let Some(keyring) = Keyring::existing(dir, role)? else { continue };
        let peers = keyring.peers()?.into_iter().map(|peer| (peer.role, [vec![peer.key], peer.former_keys].concat()));
        for (role, keys) in peers.chain([(role, keyring.own_keys())]) {
            let list = match role {
                Role::Controller => &mut known.controllers,
                Role::Node => &mut known.nodes,
            };
            list.extend(keys.iter().filter_map(|key| key.parse::<PublicKey>().ok()));
        }
    }
    Ok(known)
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
    lines.extend(result.doubts.iter().map(|doubt| format!("  doubt      {}", indented(&doubt.to_string(), 13))));
    let untold = result.limitations.iter().filter(|own| !result.summary.contains(own.as_str()));
    lines.extend(untold.map(|own| format!("  limitation {}", indented(own, 13))));
    lines.join("\n")
}

/// This is not 0, so that `verify && ship` cannot ship a failure, and not 1, so that it differs from a forgery.
const NOT_VERIFIED: u8 = 3;
/// This is the same code as for a forgery, since the bundle may be one.
const UNKNOWN_SIGNER: u8 = 1;
