//! `run` and `join`: the agent in the foreground, until a signal drains it or it has been idle for long enough.

use std::{net::SocketAddr, time::Duration};

use clap::Args;
use serde_json::json;
use tapproof_config::{Home, LogOptions, Settings, init_logging};
use tapproof_link::{Keyring, Network, Role, Token, host_name};
use tapproof_model::{
    device::Platform,
    error::{Code, Error},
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
    if let Some(token) = token {
        tracing::info!("joined {}", node.network().join(&token, None).await?.name);
    }

    let idle = async {
        match lend.exit_when_idle {
            Some(period) => node.idle_for(period).await,
            None => std::future::pending().await,
        }
    };
    let reason = tokio::select! {
        () = idle => "idle",
        () = signalled() => "signal",
    };
    tracing::info!("stopping ({reason}): running tasks finish first; a second signal stops them");
    tokio::select! {
        _ = tokio::time::timeout(lend.drain_timeout.unwrap_or(Duration::MAX), node.drain()) => {}
        () = signalled() => {}
    }
    node.stop().await;
    Ok(Said { text: String::new(), json: json!({ "stopped": reason }) })
}
