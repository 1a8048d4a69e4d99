//! Whom this controller trusts: `invite`, `join`, `nodes`, `revoke` and `rotate-key`.

use std::time::Duration;

use clap::Args;
use humantime_serde::re::humantime::parse_duration;
use serde_json::json;
use tapproof_client::api::{InviteRequest, Node};
use tapproof_screen::text::printable;
use tapproof_types::error::Error;

use crate::{
    answer::{Answer, count, table, tell},
    context::Context,
    daemon,
};

#[derive(Args)]
pub(crate) struct Invite {
    /// What to call the node that joins
    #[arg(long)]
    name: String,
    /// Where the node should dial, as HOST or HOST:PORT (repeatable) [default: this machine's addresses]
    #[arg(long = "addr", value_name = "ADDR")]
    addresses: Vec<String>,
    /// A label for the node's devices, a word or KEY=VALUE (repeatable)
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    /// How many nodes may join with it
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    uses: u32,
    /// Let any number of nodes join with it, until it expires
    #[arg(long, conflicts_with = "uses")]
    reusable: bool,
    /// How long it can be used, such as 10m or 30d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ttl: Option<Duration>,
    /// Forget its nodes when they leave, as suits CI runners
    #[arg(long)]
    ephemeral: bool,
}

#[derive(Args)]
pub(crate) struct Join {
    /// What `tapproof-agent invite` printed; `-` reads it from stdin
    #[arg(env = "TAPPROOF_JOIN_TOKEN", hide_env_values = true)]
    token: String,
    /// What to call the node, in place of the name that it gives itself
    #[arg(long)]
    name: Option<String>,
}

#[derive(Args)]
pub(crate) struct Revoke {
    /// The node, as `tapproof nodes` names it
    name: String,
}

impl Invite {
    pub(crate) async fn run(mut self, context: &Context) -> Result<Answer, Error> {
        let client = context.client();
        daemon::listen_for_invite(context, &client, &mut self.addresses).await?;
        let request = InviteRequest {
            name: self.name,
            addresses: self.addresses,
            labels: self.labels.into_iter().collect(),
            uses: Some(if self.reusable { u32::MAX } else { self.uses }),
            ttl_ms: self.ttl.map(|ttl| u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX)),
            ephemeral: self.ephemeral,
        };
        let invitation = client.invite(request).await?;
        tell(&format!(
            "On the node, run `tapproof-agent join TOKEN` before {:.0}. It will dial {}.",
            invitation.expires_at,
            printable(&invitation.addresses.join(" or ")),
        ));
        Ok(Answer::new(&invitation, &invitation.token).whole())
    }
}

impl Join {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let token = tapproof_link::Token::from_argument(&self.token)?;
        let node = context.client().join(&token.to_string(), self.name.as_deref()).await?;
        let text = format!("joined {}, which lends {}", printable(&node.name), count(node.devices, "device"));
        Ok(Answer::new(json!({ "node": node }), text))
    }
}

impl Revoke {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let node = context.any_client().revoke(&self.name).await?;
        Ok(Answer::new(json!({ "revoked": node }), format!("revoked {}", printable(&node.name))))
    }
}

pub(crate) async fn list(context: &Context) -> Result<Answer, Error> {
    let nodes = context.any_client().nodes().await?;
    let row = |node: &Node| {
        let state = match (node.connected, node.draining) {
            (false, _) => "offline",
            (true, true) => "draining",
            (true, false) => "connected",
        };
        [
            node.name.clone(),
            state.to_owned(),
            node.devices.to_string(),
            node.address.clone().unwrap_or_default(),
            Vec::from_iter(node.labels.iter().cloned()).join(","),
            node.fingerprint.chars().take(16).collect(),
            node.note.clone().unwrap_or_default(),
        ]
    };
    let text = table(["NODE", "STATE", "DEVICES", "ADDRESS", "LABELS", "KEY", "NOTE"], nodes.iter().map(row));
    Ok(Answer::new(json!({ "nodes": nodes }), text))
}

pub(crate) async fn rotate_key(context: &Context) -> Result<Answer, Error> {
    let fingerprint = context.any_client().rotate_key().await?;
    Ok(Answer::new(json!({ "fingerprint": fingerprint }), format!("this controller's key is now {fingerprint}")))
}
