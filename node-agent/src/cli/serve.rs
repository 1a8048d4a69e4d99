//! `run` and `join`: the agent in the foreground, until a signal drains it or it has been idle for long enough.

use std::{collections::BTreeSet, future::pending, net::SocketAddr, time::Duration};

use clap::Args;
use serde_json::json;
use tapproof_config::{Home, LogOptions, Settings, init_logging};
use tapproof_link::{Keyring, LinkSettings, Network, Role, Token, host_name};
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    ids::TaskId,
};
use tokio::signal::unix::{SignalKind, signal};

use super::Said;
use crate::{Lending, Node, NodeOptions};

/// What to lend.
#[derive(Args)]
pub(super) struct Choice {
    /// Lend this platform's devices; may be repeated [default: android, ios and harmony]
    #[arg(long, value_name = "PLATFORM")]
    platform: Vec<Platform>,
    /// Allow only apps or origins like this, such as 'http://127.0.0.1:*'; may be repeated
    #[arg(long, value_name = "PATTERN")]
    allow_app: Vec<String>,
    /// Give every device this label; may be repeated
    #[arg(long)]
    label: Vec<String>,
}

#[derive(Args)]
pub(super) struct Lend {
    /// Accept controllers on this address, such as 0.0.0.0:7443
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Leave once no device has been leased for this long, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = humantime_serde::re::humantime::parse_duration)]
    exit_when_idle: Option<Duration>,
    /// After a signal, stop the tasks that are still running once this long has passed
    #[arg(long, value_name = "DURATION", value_parser = humantime_serde::re::humantime::parse_duration)]
    drain_timeout: Option<Duration>,
    #[command(flatten)]
    choice: Choice,
}

impl Choice {
    pub(super) fn settings(&self, home: &Home) -> Result<Settings, Error> {
        let flags = [
            ("node.platforms", json!(self.platform)),
            ("policy.allowed_apps", json!(self.allow_app)),
            ("node.labels", json!(self.label)),
        ];
        let given: Vec<_> = flags.into_iter().filter(|(_, value)| *value != json!([])).collect();
        Ok(Settings::load(home, &given)?)
    }
}

pub(super) async fn serve(home: &Home, lend: Lend, token: Option<Token>) -> Result<Said, Error> {
    let settings = lend.choice.settings(home)?;
    init_logging(home, "agent", settings.section::<LogOptions>("log")?.with_stderr(true))?;
    let listen_for =
        |kind| signal(kind).map_err(|error| Error::new(Code::Internal, format!("cannot handle signals: {error}")));
    let (mut interrupt, mut terminate) = (listen_for(SignalKind::interrupt())?, listen_for(SignalKind::terminate())?);
    let mut signalled = async || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };

    let keyring = Keyring::open(home.agent(), Role::Node)?;
    if token.is_none() && lend.listen.is_none() && keyring.peers()?.iter().all(|peer| peer.addresses.is_empty()) {
        return Err(Error::new(Code::InvalidRequest, "this agent has no controller to dial, and is not listening")
            .hint("pair with `tapproof-agent join TOKEN`, or accept controllers with --listen 0.0.0.0:7443"));
    }
    let options = NodeOptions::from_settings(&settings, home.agent(), Lending::ToOthers)?;
    // Before the network: a second agent with this key would take the first one's links from it.
    Node::check_alone(&options.dir)?;
    let (network, links) = Network::start(keyring, host_name(), settings.section("link")?);
    let node = Node::start(options, network, links).await?;
    if let Some(address) = lend.listen {
        tracing::info!("listening on {}", node.network().listen(address).await?);
    }
    let peers = node.network().keyring().peers()?;
    let is_paired = |token: &Token| {
        let key = token.listener_key();
        peers.iter().any(|peer| peer.key == key || peer.former_keys.contains(&key))
    };
    let rejoin_with = match token {
        Some(token) if !is_paired(&token) => {
            tracing::info!("joined {}", node.network().join(&token, None).await?.name);
            None
        }
        token => token,
    };

    let pause = settings.section::<LinkSettings>("link")?.backoff_max;
    let refused = async {
        if let Some(token) = &rejoin_with {
            rejoin(node.network(), token, pause).await?;
        }
        pending().await
    };
    let idle = async {
        match lend.exit_when_idle {
            Some(period) => node.await_idle(period).await,
            None => pending().await,
        }
    };
    let reason: Result<&str, Error> = tokio::select! {
        () = idle => Ok(IDLE),
        () = signalled() => Ok("signal"),
        refusal = refused => refusal,
    };
    let why = reason.as_ref().map_or("refused", |reason| *reason);
    tracing::info!("stopping ({why}): running tasks finish first; a second signal stops them");
    tokio::select! {
        _ = tokio::time::timeout(lend.drain_timeout.unwrap_or(Duration::MAX), node.drain()) => {}
        () = signalled() => {}
    }
    let (undelivered, reason) = (node.stop().await, reason?);
    if !undelivered.is_empty() {
        let error = left_behind(&undelivered, home);
        if reason == IDLE {
            return Err(error);
        }
        tracing::warn!("{error}");
    }
    Ok(Said { text: String::new(), json: json!({ "stopped": reason }) })
}

/// Joins again as an agent that is already paired. It lends its devices meanwhile, so an unreachable controller is not
/// an error. The token is still presented, since it may have new addresses, and lets a runner that was forgotten come
/// back.
async fn rejoin(network: &Network, token: &Token, pause: Duration) -> Result<(), Error> {
    loop {
        match network.join(token, None).await.map_err(Error::from) {
            Ok(controller) => {
                tracing::info!("joined {}", controller.name);
                return Ok(());
            }
            // The network logs why it has no link.
            Err(error) if error.code == Code::NodeUnreachable => tokio::time::sleep(pause).await,
            Err(refusal) => return Err(refusal),
        }
    }
}

fn left_behind(tasks: &BTreeSet<TaskId>, home: &Home) -> Error {
    let names = tasks.iter().map(TaskId::as_str).collect::<Vec<_>>().join(", ");
    Error::new(Code::NodeUnreachable, format!("no controller has collected the evidence of these tasks: {names}"))
        .hint(format!("keep {}, and start the agent again when the controller is back", home.agent().display()))
        .details(json!({ "undelivered": tasks }))
}

const IDLE: &str = "idle";
