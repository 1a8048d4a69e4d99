//! One run of an adapter, from its handshake to its end. After one breach every call gives the same error.

use std::{sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tapproof_driver::{Progress, output::excerpt};
use tapproof_plan::policy::matches_pattern;
use tapproof_screen::text::quote;
use tapproof_types::{
    device::{DeviceKind, Platform},
    error::{Code, Error},
};
use tokio::{process::Command, runtime::Handle, time::timeout};
use uuid::Uuid;

use crate::{
    Limits, PROTOCOL_VERSION,
    connection::{Breach, Connection},
    message::{Client, InitializeParams, InitializeResult, Refusal},
    process::{Process, Ready},
};

/// All that it takes to start an adapter.
#[derive(Clone)]
pub struct Adapter {
    /// The subject of its messages: "the adapter kiosk".
    pub name: String,
    /// Made with [`tapproof_os::child::command`].
    pub command: Arc<dyn Fn() -> Command + Send + Sync>,
    pub identity: Identity,
    pub limits: Limits,
    /// What to try when it does not start.
    pub remedy: String,
}

/// The device that an adapter is meant to drive.
#[derive(Clone)]
pub struct Identity {
    /// With `*` as a wildcard.
    pub device_id: String,
    pub platform: Platform,
    pub kind: DeviceKind,
}

pub(crate) struct Session {
    name: String,
    shutdown_timeout: Duration,
    state: Result<Live, Error>,
    /// What an adapter prints may quote what it typed, cut short so that no mask would know it for a secret.
    pub has_typed: bool,
}

struct Live {
    connection: Connection,
    process: Process,
    token: String,
}

impl Session {
    pub(crate) async fn start(adapter: &Adapter, progress: &Progress) -> Result<(Self, InitializeResult), Error> {
        let Adapter { name, command, identity, limits, remedy } = adapter;
        let remedied = |error: Error| error.hint(remedy);
        progress(format!("starting {name}"));
        let mut process =
            Process::spawn(command()).map_err(|error| remedied(unavailable(format!("{name}: {error}"))))?;
        let reach = async {
            let Ready { port, token } = process.ready(name, limits.start_timeout, progress).await?;
            Ok((Connection::open(port, limits).await?, token))
        };
        let (connection, token) = match reach.await {
            Ok(reached) => reached,
            Err(breach) => return Err(remedied(unavailable(account(name, breach, &mut process, true).await))),
        };
        let params = InitializeParams {
            protocol_version: PROTOCOL_VERSION,
            session_id: Uuid::new_v4().to_string(),
            token: &token,
            client: Client { name: "tapproof", version: env!("CARGO_PKG_VERSION") },
        };
        let live = Live { connection, process, token: token.clone() };
        let mut session =
            Self { name: name.clone(), shutdown_timeout: limits.shutdown_timeout, state: Ok(live), has_typed: false };
        let hello = session.call("initialize", params, limits.read_timeout).await.map_err(remedied)?;
        let hello = hello.map_err(|no| Breach(format!("refused the handshake: {}", excerpt(&no.message))));
        match hello.and_then(|hello| identity.check(&hello).map(|()| hello)) {
            Ok(hello) => Ok((session, hello)),
            Err(breach) => Err(remedied(session.end(breach).await)),
        }
    }

    /// Succeeds when a request could be sent now.
    pub(crate) async fn settle(&mut self) -> Result<(), Error> {
        let live = self.live()?;
        let settled = match live.process.has_ended() {
            true => Err(Breach("is no longer running".to_owned())),
            false => live.connection.settle().await,
        };
        self.unless(settled).await
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &mut self,
        method: &'static str,
        params: impl Serialize,
        time_limit: Duration,
    ) -> Result<Result<T, Refusal>, Error> {
        let answer = self.live()?.connection.call(method, params, time_limit).await;
        self.unless(answer).await
    }

    /// Passes a value on, or ends the session for the breach.
    pub(crate) async fn unless<T>(&mut self, checked: Result<T, Breach>) -> Result<T, Error> {
        match checked {
            Ok(value) => Ok(value),
            Err(breach) => Err(self.end(breach).await),
        }
    }

    async fn end(&mut self, breach: Breach) -> Error {
        // Set first, so that the session stays ended even if this call is dropped.
        let brief = unavailable(format!("{} {}", self.name, breach.0));
        let mut live = match std::mem::replace(&mut self.state, Err(brief)) {
            Ok(live) => live,
            Err(earlier) => return earlier,
        };
        let message = account(&self.name, breach, &mut live.process, !self.has_typed).await;
        let error = unavailable(message.replace(&live.token, "[token]"));
        self.state = Err(error.clone());
        error
    }

    fn live(&mut self) -> Result<&mut Live, Error> {
        self.state.as_mut().map_err(|error| error.clone())
    }
}

/// A sound adapter is asked to leave, and has a moment for that before it is killed.
impl Drop for Session {
    fn drop(&mut self) {
        let state = std::mem::replace(&mut self.state, Err(unavailable(String::new())));
        let (Ok(mut live), Ok(runtime)) = (state, Handle::try_current()) else { return };
        let grace = self.shutdown_timeout;
        if grace.is_zero() {
            return;
        }
        runtime.spawn(timeout(grace, async move {
            let _ = live.connection.call::<Value>("shutdown", json!({}), grace).await;
            drop(live.connection);
            live.process.end(grace).await
        }));
    }
}

impl Identity {
    fn check(&self, hello: &InitializeResult) -> Result<(), Breach> {
        let (version, device) = (&hello.protocol_version, &hello.device);
        // A platform that tapproof has no word for goes by whichever the owner chose.
        let is_foreign = device.platform.parse().is_ok_and(|platform: Platform| platform != self.platform);
        Err(Breach(if version != PROTOCOL_VERSION {
            format!("speaks {}, not {PROTOCOL_VERSION}", quote(version))
        } else if !matches_pattern(&self.device_id, &device.id) {
            format!("drives the device {}, not {}", quote(&device.id), quote(&self.device_id))
        } else if is_foreign {
            format!("drives a device of the platform {}, not {}", quote(&device.platform), self.platform)
        } else if device.status == "unavailable" {
            "says that its device is unavailable".to_owned()
        } else {
            return Ok(());
        }))
    }
}

/// The breach, with how the process ended if it is on its way out, and what it printed last.
async fn account(name: &str, Breach(what): Breach, process: &mut Process, with_output: bool) -> String {
    let ended = process.end(LAST_BREATH).await.map(|status| format!(" ({status})")).unwrap_or_default();
    let words = if with_output { process.last_words() } else { Vec::new() };
    let printed =
        if words.is_empty() { String::new() } else { format!("\nit last printed:\n  {}", words.join("\n  ")) };
    format!("{name} {what}{ended}{printed}")
}

/// Never retryable: the same session would only say it again.
fn unavailable(message: String) -> Error {
    Error { retryable: false, ..Error::new(Code::AdapterUnavailable, message) }
}

const LAST_BREATH: Duration = Duration::from_millis(500);
