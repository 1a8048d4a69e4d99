//! The daemon's own side: it starts the engine and the local node, admits callers, and decides when to leave.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tapproof_config::{Home, LogOptions, Settings, init_logging};
use tapproof_engine::Engine;
use tapproof_engine::http::RealHttp;
use tapproof_link::{Keyring, Network, Role, host_name};
use tapproof_os::socket::{LocalListener, LocalStream};
use tapproof_store::Store;
use tapproof_types::error::Error;
use tokio::{
    task::JoinSet,
    time::{Instant, timeout},
};

use super::{
    DaemonSettings,
    caller::Connection,
    cannot,
    claim::{Claim, Turn},
    detach,
    greeting::{self, Greeting, Request, StopReply},
    metrics,
};
use crate::{
    answer::{Answer, bad_input},
    context::Context,
    signals::Interrupts,
};

/// What `serve` adds to a daemon.
pub(crate) struct Foreground {
    /// The caller's settings with the flags of `serve`.
    pub(crate) settings: Settings,
    pub(crate) listen: Option<String>,
    pub(crate) metrics: Option<String>,
    pub(crate) json: bool,
}

struct Daemon {
    claim: Claim,
    listener: LocalListener,
    engine: Engine,
    node: tapproof_agent::Node,
    greeting: Arc<Greeting>,
    /// One task for each caller. It ends with its connection, or hands that back with a request to stop the daemon.
    callers: JoinSet<Option<(Request, LocalStream)>>,
    interrupts: Interrupts,
}

/// The daemon that a caller started. It returns at once if another got there first.
pub(crate) async fn run_on_demand(context: &Context) -> Result<(), Error> {
    let DaemonSettings { idle_timeout, start_timeout, .. } = DaemonSettings::of(context)?;
    let turn = Turn::wait(&context.home, start_timeout).await?;
    if Connection::find(&context.home, start_timeout).await?.is_some() {
        return Ok(());
    }
    let daemon = Daemon::start(turn, context, &context.settings, false).await?;
    daemon.engine.resume_listening().await;
    detach::ready().map_err(cannot("let go of the caller's pipe"))?;
    daemon.run(Some(idle_timeout)).await;
    Ok(())
}

/// The daemon of `serve`. It prints its one answer as soon as it is ready.
pub(crate) async fn run_in_foreground(context: &Context, serve: Foreground) -> Result<(), Error> {
    let time_limit = DaemonSettings::of(context)?.start_timeout;
    let turn = Turn::wait(&context.home, time_limit).await?;
    if let Some(connection) = Connection::find(&context.home, time_limit).await? {
        let running = format!("a daemon is already running for this home, as process {}", connection.greeting.pid);
        if connection.greeting.foreground {
            return Err(bad_input(running).hint("`tapproof stop` ends it"));
        }
        connection.displace(&running, time_limit).await?;
    }
    let daemon = Daemon::start(turn, context, &serve.settings, true).await?;
    match daemon.open_to_others(&serve).await {
        Ok(_metrics) => daemon.run(None).await,
        Err(error) => {
            daemon.leave("it could not listen").await;
            return Err(error);
        }
    }
    Ok(())
}

impl Daemon {
    async fn start(turn: Turn<'_>, context: &Context, settings: &Settings, foreground: bool) -> Result<Self, Error> {
        let home = &context.home;
        let interrupts = Interrupts::catch()?;
        let greeting = Arc::new(Greeting::new(&context.settings, foreground));
        let (claim, listener) = turn.claim().await?;
        init_logging(home, "daemon", settings.section::<LogOptions>("log")?.with_stderr(foreground))?;
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        tracing::info!(pid = greeting.pid, version = env!("CARGO_PKG_VERSION"), "the daemon is starting");
        let (engine, node) = start_engine(home, settings).await?;
        Ok(Self { claim, listener, engine, node, greeting, callers: JoinSet::new(), interrupts })
    }

    async fn open_to_others(&self, serve: &Foreground) -> Result<Option<metrics::Endpoint>, Error> {
        let client = self.engine.client();
        let listening = match &serve.listen {
            Some(address) => Some(client.listen(address).await?),
            None => {
                self.engine.resume_listening().await;
                self.engine.status().listening
            }
        };
        let endpoint = match &serve.metrics {
            Some(address) => Some(metrics::Endpoint::open(address, client).await?),
            None => None,
        };
        let url = endpoint.as_ref().map(|endpoint| format!("http://{}/metrics", endpoint.address));
        let mut lines = vec![format!("serving as process {}", self.greeting.pid)];
        lines.extend(listening.iter().map(|address| format!("nodes can dial {address}")));
        lines.extend(url.iter().map(|url| format!("metrics are at {url}")));
        let json = json!({ "pid": self.greeting.pid, "listening": listening, "metrics": url });
        Answer::new(json, lines.join("\n")).print(serve.json);
        Ok(endpoint)
    }

    async fn run(mut self, idle_timeout: Option<Duration>) {
        let period = idle_timeout.map_or(LONGEST_TICK, |idle| idle.clamp(SHORTEST_TICK, LONGEST_TICK));
        let mut ticks = tokio::time::interval(period);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        // However short the idle timeout, the caller that started it has time to arrive.
        let mut needed_at = Instant::now() + FIRST_CALLER;
        let why = loop {
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((stream, _)) => self.admit(stream),
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a caller");
                        ticks.tick().await;
                    }
                },
                Some(ended) = self.callers.join_next() => {
                    needed_at = Instant::now();
                    if let Ok(Some((request, stream))) = ended && self.agrees_to(request, stream).await {
                        break "it was asked to";
                    }
                }
                _ = ticks.tick() => {
                    if !self.claim.stands() {
                        break "its home was deleted";
                    }
                    let Some(idle_timeout) = idle_timeout else { continue };
                    if self.is_needed() {
                        needed_at = Instant::now();
                    } else if Instant::now().checked_duration_since(needed_at).is_some_and(|idle| idle >= idle_timeout) {
                        break "it is idle";
                    }
                }
                () = self.interrupts.next() => break "it got a signal",
                () = self.engine.stop_requested() => break "it was asked to",
            }
        };
        self.leave(why).await;
    }

    fn admit(&mut self, mut stream: LocalStream) {
        let (engine, greeting) = (self.engine.clone(), self.greeting.clone());
        self.callers.spawn(async move {
            let greet = async {
                greeting::send(&mut stream, &greeting).await?;
                Request::receive(&mut stream).await
            };
            let request = timeout(REQUEST_TIMEOUT, greet).await.ok()?.ok()?;
            if request != Request::Use {
                return Some((request, stream));
            }
            engine.serve(stream).await;
            None
        });
    }

    fn is_needed(&self) -> bool {
        let status = self.engine.status();
        !self.callers.is_empty() || !status.is_idle() || status.listening.is_some()
    }

    async fn agrees_to(&mut self, request: Request, mut stream: LocalStream) -> bool {
        let mut status = self.engine.status();
        if request == Request::StopIfIdle && status.is_idle() {
            // A task could arrive just after that check. Disconnect all callers, who will reconnect, and check again.
            self.callers.shutdown().await;
            status = self.engine.status();
        }
        let leaving = request == Request::Stop || status.is_idle();
        // A suite may be between two of its tasks.
        let tasks = (status.queued + status.awaiting_approval + status.running).max(status.suites);
        let _ = greeting::send(&mut stream, &StopReply { leaving, tasks, leases: status.leases.len() }).await;
        if leaving {
            // The end of this process closes it, which is what the caller waits for.
            std::mem::forget(stream.into_std());
        }
        leaving
    }

    /// Whoever connects from here on finds nobody, and starts a daemon that waits for this one's claim.
    async fn leave(self, why: &str) {
        tracing::info!("the daemon is leaving: {why}");
        let Self { claim, listener, engine, node, mut callers, .. } = self;
        drop(listener);
        callers.shutdown().await;
        // The engine goes first, or it would hand queued tasks to a node that is stopping, or fail them for want of one.
        if timeout(LEAVE_TIMEOUT, engine.stop()).await.is_err() {
            tracing::warn!("the engine did not stop in {LEAVE_TIMEOUT:?}");
        }
        // The node may have to start a driver, to stop an app that was given a secret.
        let time_limit = LEAVE_TIMEOUT + tapproof_protocol::LONGEST_START;
        if timeout(time_limit, node.stop()).await.is_err() {
            tracing::warn!("the local node did not stop in {time_limit:?}");
        }
        claim.give_up();
    }
}

async fn start_engine(home: &Home, settings: &Settings) -> Result<(Engine, tapproof_agent::Node), Error> {
    let store = Store::open(&home.evidence(settings), &home.index())?;
    let keyring = Keyring::open(home.controller(), Role::Controller)?;
    let (network, links) = Network::start(keyring, host_name(), settings.section("link")?);
    let generators = tapproof_cases::generators(home.clone());
    let engine = Engine::start(home, settings, network.clone(), links, store, Arc::new(RealHttp), generators).await?;
    Ok((engine, tapproof_agent::start_colocated(home, settings, &network).await?))
}

const SHORTEST_TICK: Duration = Duration::from_millis(50);
const LONGEST_TICK: Duration = Duration::from_secs(1);
const FIRST_CALLER: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(20);
