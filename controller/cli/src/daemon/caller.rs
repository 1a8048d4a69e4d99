//! The caller's side of the socket: finding a daemon that fits, starting one, and asking one to leave.

use std::{io, time::Duration};

use tapproof_config::Home;
use tapproof_model::error::{Code, Error};
use tokio::{io::AsyncReadExt, net::UnixStream, time::timeout};

use super::{
    DaemonSettings, cannot, claim, detach,
    greeting::{self, Greeting, Parting, Wish},
};
use crate::{
    answer::{bad_input, count, explain, tell},
    context::Context,
};

/// Which daemon will do.
#[derive(Clone, Copy)]
pub(crate) enum Fit {
    /// One with the caller's binary and settings.
    Exact,
    Any,
}

/// What `stop` found.
pub(crate) struct Stopped {
    pub(crate) pid: u32,
    pub(crate) unfinished_tasks: usize,
}

/// A daemon that has greeted us, and so will not leave for being idle.
pub(super) struct Met {
    stream: UnixStream,
    pub(super) greeting: Greeting,
}

/// A connection that is ready for the engine's calls.
pub(crate) async fn connect(context: Context, fit: Fit) -> Result<UnixStream, Error> {
    let patience = DaemonSettings::of(&context)?.start_timeout;
    // Each further round means that a daemon left, or was killed, just as we reached it.
    for _ in 0..ROUNDS {
        let Some(mut met) = Met::find(&context.home, patience).await? else {
            let started = timeout(patience, detach::start(&context.home)).await;
            started.map_err(|_| claim::stuck(&context.home, patience))??;
            continue;
        };
        let differences = match fit {
            Fit::Exact => met.greeting.differences(&context.settings),
            Fit::Any => Vec::new(),
        };
        if !differences.is_empty() {
            let why = format!("the running daemon differs from this command:\n  {}", differences.join("\n  "));
            if !met.greeting.foreground {
                met.displace(&why, patience).await?;
                continue;
            }
            let differs = bad_input(why).hint("it was started by `tapproof serve`; restart that to change it");
            if !met.greeting.is_same_version() {
                return Err(differs);
            }
            tell(&format!("warning: {}", explain(&differs)));
        }
        if Wish::Use.send(&mut met.stream).await.is_ok() {
            return Ok(met.stream);
        }
    }
    let logs = context.home.logs();
    Err(Error::new(Code::Internal, "the daemon keeps ending as soon as it has started")
        .hint(format!("its log in {} may say why", logs.display())))
}

/// Ends the home's daemon, if there is one, and returns once it has gone. It reads no settings, which may be broken.
pub(crate) async fn stop(home: &Home) -> Result<Option<Stopped>, Error> {
    let Some(met) = Met::find(home, STOP_PATIENCE).await? else { return Ok(None) };
    let pid = met.greeting.pid;
    let parting = met.ask_to_leave(Wish::Stop, STOP_PATIENCE).await?;
    Ok(Some(Stopped { pid, unfinished_tasks: parting.map_or(0, |parting| parting.tasks) }))
}

impl Met {
    /// Nothing, if there is no daemon or it is on its way out.
    pub(super) async fn find(home: &Home, patience: Duration) -> Result<Option<Self>, Error> {
        use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound};
        let socket = home.socket()?;
        let mut stream = match UnixStream::connect(&socket).await {
            Ok(stream) => stream,
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset) => return Ok(None),
            Err(error) => return Err(cannot(format!("reach the daemon at {}", socket.display()))(error)),
        };
        let greeting = timeout(patience, greeting::receive(&mut stream)).await;
        let greeting = greeting.map_err(|_| claim::stuck(home, patience))?;
        Ok(greeting.ok().map(|greeting| Self { stream, greeting }))
    }

    /// Has the daemon give way, or else says `why` it was asked to and what keeps it.
    pub(super) async fn displace(self, why: &str, patience: Duration) -> Result<(), Error> {
        match self.ask_to_leave(Wish::GiveWay, patience).await? {
            Some(Parting { leaving: false, tasks, leases }) => {
                let (tasks, leases) = (count(tasks, "task"), count(leases, "lease"));
                Err(Error::new(
                    Code::DeviceBusy,
                    format!("{why}\nit cannot give way while it has {tasks} and {leases}"),
                )
                .hint("wait for those, end them with `tapproof cancel` and `tapproof release`, or run `tapproof stop`"))
            }
            _ => Ok(()),
        }
    }

    /// Nothing, if it left without a word.
    async fn ask_to_leave(mut self, wish: Wish, patience: Duration) -> Result<Option<Parting>, Error> {
        let ask = async {
            wish.send(&mut self.stream).await.ok()?;
            let parting: Parting = greeting::receive(&mut self.stream).await.ok()?;
            if parting.leaving {
                let _end_of_its_process = self.stream.read_u8().await;
            }
            Some(parting)
        };
        let pid = self.greeting.pid;
        timeout(patience, ask).await.map_err(|_| {
            Error::new(Code::Internal, format!("the daemon has not left after {patience:?}")).hint(format!(
                "it may be starting a driver to stop an app that was given a secret, which can take minutes; \
                 `kill -9 {pid}` ends it and loses no finished task, but leaves such an app open"
            ))
        })
    }
}

const ROUNDS: usize = 12;
const STOP_PATIENCE: Duration = Duration::from_secs(60);
