//! The caller's side of the socket: finding a daemon that fits, starting one, and asking one to leave.

use std::time::Duration;

use tapproof_config::Home;
use tapproof_os::socket::{self, LocalStream};
use tapproof_types::error::{Code, Error};
use tokio::{io::AsyncReadExt, time::timeout};

use super::{
    DaemonSettings, cannot, claim, detach,
    greeting::{self, Greeting, Request, StopReply},
};
use crate::{
    answer::{bad_input, count, explain, tell},
    context::Context,
};

/// Which daemon will do.
#[derive(Clone, Copy)]
pub(crate) enum Fit {
    /// A daemon with the caller's binary and settings.
    Exact,
    Any,
}

/// What `stop` found.
pub(crate) struct Stopped {
    pub(crate) pid: u32,
    pub(crate) unfinished_tasks: usize,
}

/// A daemon that has greeted us, and so will not leave for being idle.
pub(super) struct Connection {
    stream: LocalStream,
    pub(super) greeting: Greeting,
}

/// A connection that is ready for the engine's calls.
pub(crate) async fn connect(context: Context, fit: Fit) -> Result<LocalStream, Error> {
    let time_limit = DaemonSettings::of(&context)?.start_timeout;
    // Each further round means that a daemon left, or was killed, just as we reached it.
    for _ in 0..ROUNDS {
        let Some(mut connection) = Connection::find(&context.home, time_limit).await? else {
            let started = timeout(time_limit, detach::start(&context.home)).await;
            started.map_err(|_| claim::stuck(&context.home, time_limit))??;
            continue;
        };
        let differences = match fit {
            Fit::Exact => connection.greeting.differences(&context.settings),
            Fit::Any => Vec::new(),
        };
        if !differences.is_empty() {
            let why = format!("the running daemon differs from this command:\n  {}", differences.join("\n  "));
            if !connection.greeting.foreground {
                connection.displace(&why, time_limit).await?;
                continue;
            }
            let differs = bad_input(why).hint("it was started by `tapproof serve`; restart that to change it");
            if !connection.greeting.is_same_version() {
                return Err(differs);
            }
            tell(&format!("warning: {}", explain(&differs)));
        }
        if Request::Use.send(&mut connection.stream).await.is_ok() {
            return Ok(connection.stream);
        }
    }
    let logs = context.home.logs();
    Err(Error::new(Code::Internal, "the daemon keeps ending as soon as it has started")
        .hint(format!("its log in {} may say why", logs.display())))
}

/// Ends the home's daemon, if there is one, and returns once it has gone. It reads no settings, which may be broken.
pub(crate) async fn stop(home: &Home) -> Result<Option<Stopped>, Error> {
    let Some(connection) = Connection::find(home, STOP_TIMEOUT).await? else { return Ok(None) };
    let pid = connection.greeting.pid;
    let reply = connection.ask_to_leave(Request::Stop, STOP_TIMEOUT).await?;
    Ok(Some(Stopped { pid, unfinished_tasks: reply.map_or(0, |reply| reply.tasks) }))
}

impl Connection {
    /// `None` if there is no daemon, or it is shutting down.
    pub(super) async fn find(home: &Home, time_limit: Duration) -> Result<Option<Self>, Error> {
        let path = home.socket()?;
        let reached =
            socket::connect(&path).await.map_err(cannot(format!("reach the daemon at {}", path.display())))?;
        let Some(mut stream) = reached else { return Ok(None) };
        let greeting = timeout(time_limit, greeting::receive(&mut stream)).await;
        let greeting = greeting.map_err(|_| claim::stuck(home, time_limit))?;
        Ok(greeting.ok().map(|greeting| Self { stream, greeting }))
    }

    /// Asks the daemon to stop if it is idle. If it is busy, the error says `why` it was asked and what it still has.
    pub(super) async fn displace(self, why: &str, time_limit: Duration) -> Result<(), Error> {
        match self.ask_to_leave(Request::StopIfIdle, time_limit).await? {
            Some(StopReply { leaving: false, tasks, leases }) => {
                let (tasks, leases) = (count(tasks, "task"), count(leases, "lease"));
                Err(Error::new(
                    Code::DeviceBusy,
                    format!("{why}\ncannot replace the running daemon: it still has {tasks} and {leases}"),
                )
                .hint("wait for those, end them with `tapproof cancel` and `tapproof release`, or run `tapproof stop`"))
            }
            _ => Ok(()),
        }
    }

    /// `None` if the daemon exited without replying.
    async fn ask_to_leave(mut self, request: Request, time_limit: Duration) -> Result<Option<StopReply>, Error> {
        let ask = async {
            request.send(&mut self.stream).await.ok()?;
            let reply: StopReply = greeting::receive(&mut self.stream).await.ok()?;
            if reply.leaving {
                let _end_of_its_process = self.stream.read_u8().await;
            }
            Some(reply)
        };
        let pid = self.greeting.pid;
        timeout(time_limit, ask).await.map_err(|_| {
            Error::new(Code::Internal, format!("the daemon has not exited after {time_limit:?}")).hint(format!(
                "it may be starting a driver to stop an app that was given a secret, which can take minutes; \
                 `kill -9 {pid}` ends it and loses no finished task, but leaves such an app open"
            ))
        })
    }
}

const ROUNDS: usize = 12;
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
