//! The daemon as a front end sees it: one typed method per call, over one shared connection.
//!
//! It knows nothing of where the socket is or how a daemon starts; its connector does. A lost connection is made
//! again, and the calls that were under way are repeated where that is safe.

pub mod api;
mod connection;
mod proxy;
pub mod secrets;
pub mod socket;
mod store;
pub mod suite;

use std::{collections::VecDeque, marker::PhantomData, sync::Arc, time::Duration};

use data_encoding::BASE64;
use futures_util::{FutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use tapproof_plan::DeviceRequest;
use tapproof_protocol::{event::Event, task::TaskRecord};
use tapproof_types::{
    error::{Code, Error},
    ids::{Digest, TaskId},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Mutex,
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use self::connection::Connection;
use crate::{
    api::{
        Capabilities, Certified, Content, Device, EngineStatus, Extras, Frame, Invitation, InviteRequest, Logs, Node,
        NodeChecks, Observed, Powered, Session, Submission, TaskFilter, TaskPage, Turn, Update,
    },
    socket::{Call, LONGEST_WAIT, Reply, Seen, SuiteCall},
};

/// Cheap to clone. Any number of calls may be under way at once.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    connect: Box<dyn Fn() -> BoxFuture<'static, Result<Connection, Error>> + Send + Sync>,
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Client {
    /// `connect` is called for the first call, and again whenever the connection is lost.
    pub fn new<F, S>(connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<S, Error>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Send + 'static,
    {
        let connect = Box::new(move || connect().map(|stream| stream.map(Connection::new)).boxed());
        Self(Arc::new(Shared { connect, connection: Mutex::new(None) }))
    }

    /// Answers once the task is on disk. It may have ended already, as `blocked` for one.
    /// An error that leaves open whether it was stored names the task, also as `task_id` in its details.
    pub async fn submit(&self, submission: Submission) -> Result<TaskRecord, Error> {
        let task_id = uuid::Uuid::new_v4().to_string().parse().expect("a UUID is a task id");
        self.call(|reply| Call::Submit { task_id, submission: Box::new(submission), reply }).await
    }

    /// Follows a task from its start, however long ago that was.
    pub fn watch(&self, task_id: &TaskId) -> Watch {
        Watch { client: self.clone(), task_id: task_id.clone(), seen: Seen::default(), ready: VecDeque::new() }
    }

    /// Follows a task to its end, and gives its record. `cancel` is passed on to the task, which is still waited for.
    pub async fn follow(
        &self,
        task_id: &TaskId,
        cancel: &CancellationToken,
        mut on_update: impl FnMut(Update),
    ) -> Result<TaskRecord, Error> {
        let (mut watch, mut is_cancel_sent) = (self.watch(task_id), false);
        loop {
            tokio::select! {
                update = watch.next() => match update? {
                    Update::Finished(record) => return Ok(*record),
                    update => on_update(update),
                },
                () = cancel.cancelled(), if !is_cancel_sent => {
                    is_cancel_sent = true;
                    // It may have ended just now. Either way, the watch says how.
                    let _ = self.cancel(task_id).await;
                }
            }
        }
    }

    /// The record once the task has ended, or as it stands when the time is up.
    pub async fn wait(&self, task_id: &TaskId, timeout: Option<Duration>) -> Result<TaskRecord, Error> {
        let started = Instant::now();
        loop {
            let left = timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(started.elapsed()));
            let timeout_ms = left.min(LONGEST_WAIT).as_millis() as u64;
            let record = self.call(|reply| Call::Wait { task_id: task_id.clone(), timeout_ms, reply }).await?;
            if record.status.is_final() || left <= LONGEST_WAIT {
                return Ok(record);
            }
        }
    }

    /// `task` is an id, or an unambiguous start of one.
    pub async fn task(&self, task: &str) -> Result<TaskRecord, Error> {
        self.call(|reply| Call::Task { task: task.to_owned(), reply }).await
    }

    pub async fn tasks(&self, filter: TaskFilter) -> Result<TaskPage, Error> {
        self.call(|reply| Call::Tasks { filter, reply }).await
    }

    /// The task's events so far.
    pub async fn events(&self, task_id: &TaskId) -> Result<Vec<Event>, Error> {
        let mut events = Vec::new();
        loop {
            let more = self.call(|reply| Call::Events { task_id: task_id.clone(), from: events.len(), reply }).await?;
            if more.is_empty() {
                return Ok(events);
            }
            events.extend(more);
        }
    }

    /// `id` is an evidence id or a whole digest. A task that is still running has evidence too.
    pub async fn evidence(&self, task_id: &TaskId, id: &str) -> Result<Content, Error> {
        let mut bytes = Vec::new();
        loop {
            let call = |reply| Call::Evidence {
                task_id: task_id.clone(),
                id: id.to_owned(),
                offset: bytes.len() as u64,
                reply,
            };
            let chunk = self.call(call).await?;
            bytes.extend(BASE64.decode(chunk.base64.as_bytes()).map_err(unreadable)?);
            if (bytes.len() as u64) < chunk.total && !chunk.base64.is_empty() {
                continue;
            }
            if Digest::of(&bytes) != chunk.digest {
                return Err(Error::new(Code::EvidenceUnavailable, format!("evidence {id} does not have its digest"))
                    .hint("`tapproof store check` lists what is damaged"));
            }
            return Ok(Content { mime: chunk.mime, bytes });
        }
    }

    /// A task that had not started comes back `cancelled`. One that is running ends when its node has answered.
    pub async fn cancel(&self, task_id: &TaskId) -> Result<TaskRecord, Error> {
        self.call(|reply| Call::Cancel { task_id: task_id.clone(), reply }).await
    }

    /// Gives a task whose plan grows its next move, or with nothing says that the planner is still there.
    /// A turn that comes twice, or too late, changes nothing.
    pub async fn steer(&self, task_id: &TaskId, turn: Option<Turn>) -> Result<(), Error> {
        self.call(|reply| Call::Steer { task_id: task_id.clone(), turn, reply }).await
    }

    /// `by` is `operator` or `elicitation`.
    pub async fn approve(&self, task_id: &TaskId, by: &str) -> Result<TaskRecord, Error> {
        self.call(|reply| Call::Decide { task_id: task_id.clone(), approve: true, by: by.to_owned(), reply }).await
    }

    pub async fn deny(&self, task_id: &TaskId, by: &str) -> Result<TaskRecord, Error> {
        self.call(|reply| Call::Decide { task_id: task_id.clone(), approve: false, by: by.to_owned(), reply }).await
    }

    /// The tasks that ran during the same hold as this one, in order; itself alone if there was no hold.
    pub async fn hold_tasks(&self, task_id: &TaskId) -> Result<Vec<TaskId>, Error> {
        self.call(|reply| Call::HoldTasks { task_id: task_id.clone(), reply }).await
    }

    /// Reserves a device for a session, or renews that. One that anyone else has is `device_busy`.
    pub async fn hold(&self, device: &str, session: Session) -> Result<Device, Error> {
        self.call(|reply| Call::Hold { device: device.to_owned(), session, reply }).await
    }

    /// The latest live frame of `NODE/ID` once it is not the one `seen`, or nothing after a second. The device is filmed
    /// for only as long as someone goes on asking.
    pub async fn frame(&self, device: &str, is_large: bool, seen: Option<u64>) -> Result<Option<Frame>, Error> {
        self.call(|reply| Call::Frame { device: device.to_owned(), is_large, seen, reply }).await
    }

    /// Gives back the held devices of this session and with this name, and lists them. Nothing means any.
    pub async fn release(&self, session: Option<&str>, device: Option<&str>) -> Result<Vec<Device>, Error> {
        self.call(|reply| Call::Release {
            session: session.map(str::to_owned),
            device: device.map(str::to_owned),
            reply,
        })
        .await
    }

    pub async fn devices(&self) -> Result<Vec<Device>, Error> {
        self.call(|reply| Call::Devices { reply }).await
    }

    /// Every device on which a task with this request could run. None at all is an error that says why.
    pub async fn matching(&self, request: DeviceRequest) -> Result<Vec<Device>, Error> {
        self.call(|reply| Call::Matching { request, takes_spare: false, reply }).await
    }

    /// The devices that `matching` leaves out, since they are only for suites of independent plans.
    pub async fn spares(&self, request: DeviceRequest) -> Result<Vec<Device>, Error> {
        let devices = self.call(|reply| Call::Matching { request, takes_spare: true, reply }).await?;
        Ok(devices.into_iter().filter(|device| device.info.is_spare).collect())
    }

    /// The one device that a request means: the session's own, else the only one that fits or is ready.
    pub async fn resolve(&self, request: DeviceRequest, session: Option<&str>) -> Result<Device, Error> {
        self.call(|reply| Call::Resolve { request, session: session.map(str::to_owned), reply }).await
    }

    pub async fn capabilities(&self, request: DeviceRequest) -> Result<Capabilities, Error> {
        self.call(|reply| Call::Capabilities { request, reply }).await
    }

    pub async fn observe(
        &self,
        request: DeviceRequest,
        screenshot: bool,
        session: Option<Session>,
    ) -> Result<Observed, Error> {
        self.observe_with(request, Extras { screenshot, vision: false }, session).await
    }

    pub async fn observe_with(
        &self,
        request: DeviceRequest,
        extras: Extras,
        session: Option<Session>,
    ) -> Result<Observed, Error> {
        self.call(|reply| Call::Observe { request, extras, session, reply }).await
    }

    pub async fn logs(&self, request: DeviceRequest, limit: usize, session: Option<&str>) -> Result<Logs, Error> {
        self.call(|reply| Call::Logs { request, limit, session: session.map(str::to_owned), reply }).await
    }

    pub async fn boot(&self, device: &str) -> Result<Powered, Error> {
        self.call(|reply| Call::Power { device: device.to_owned(), on: true, reply }).await
    }

    pub async fn shutdown(&self, device: &str) -> Result<Powered, Error> {
        self.call(|reply| Call::Power { device: device.to_owned(), on: false, reply }).await
    }

    /// Runs the drivers' suite on a free device, with the request's app.
    pub async fn certify(&self, request: DeviceRequest, is_demo: bool, transcript: bool) -> Result<Certified, Error> {
        self.call(|reply| Call::Certify { request, is_demo, transcript, reply }).await
    }

    /// The checks of every trusted node. One that is out of reach has a single failed check.
    pub async fn doctor(&self) -> Result<Vec<NodeChecks>, Error> {
        self.call(|reply| Call::Doctor { reply }).await
    }

    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        self.call(|reply| Call::Nodes { reply }).await
    }

    /// A daemon that is not listening starts to, where this home last did.
    pub async fn invite(&self, request: InviteRequest) -> Result<Invitation, Error> {
        self.call(|reply| Call::Invite { request, reply }).await
    }

    /// Takes up a node's invite. `name` replaces the one that the node gives itself.
    pub async fn join(&self, token: &str, name: Option<&str>) -> Result<Node, Error> {
        self.call(|reply| Call::Join { token: token.to_owned(), name: name.map(str::to_owned), reply }).await
    }

    pub async fn revoke(&self, name: &str) -> Result<Node, Error> {
        self.call(|reply| Call::Revoke { name: name.to_owned(), reply }).await
    }

    /// Accepts nodes at this address, and returns it with its real port.
    pub async fn listen(&self, address: &str) -> Result<String, Error> {
        self.call(|reply| Call::Listen { address: address.to_owned(), reply }).await
    }

    /// Returns the new key's fingerprint.
    pub async fn rotate_key(&self) -> Result<String, Error> {
        self.call(|reply| Call::RotateKey { reply }).await
    }

    pub async fn status(&self) -> Result<EngineStatus, Error> {
        self.call(|reply| Call::Status { reply }).await
    }

    /// In Prometheus's text format.
    pub async fn metrics(&self) -> Result<String, Error> {
        self.call(|reply| Call::Metrics { reply }).await
    }

    /// Asks the daemon to leave, and returns what it had in hand. Its next start takes up unfinished tasks.
    pub async fn stop(&self) -> Result<EngineStatus, Error> {
        self.call(|reply| Call::Stop { reply }).await
    }

    async fn call<T: DeserializeOwned>(&self, make: impl FnOnce(Reply<T>) -> Call) -> Result<T, Error> {
        let call = make(Reply(PhantomData));
        for attempt in 0..ATTEMPTS {
            let failed = |error: Error| if attempt == 0 { error } else { unanswered(&call, error) };
            if let Some(answer) = self.connection().await.map_err(failed)?.ask(&call).await {
                let answer = answer.map_err(failed)?;
                return serde_json::from_str(answer.get()).map_err(|error| unanswered(&call, unreadable(error)));
            }
            if !call.is_repeatable() {
                break;
            }
        }
        let error = Error::new(Code::Internal, "the daemon closed the connection before it answered");
        Err(unanswered(&call, error.hint("its log, in the home's `logs` folder, may say why")))
    }

    async fn connection(&self) -> Result<Arc<Connection>, Error> {
        let mut slot = self.0.connection.lock().await;
        match slot.as_ref().filter(|connection| connection.is_open()) {
            Some(connection) => Ok(connection.clone()),
            None => Ok(slot.insert(Arc::new((self.0.connect)().await?)).clone()),
        }
    }
}

/// The updates of one task. It carries on through a restart of the daemon, and repeats nothing.
pub struct Watch {
    client: Client,
    task_id: TaskId,
    seen: Seen,
    ready: VecDeque<Update>,
}

impl Watch {
    /// After [`Update::Finished`] it gives that again. It is safe to drop in a `select!`.
    pub async fn next(&mut self) -> Result<Update, Error> {
        loop {
            if let Some(update) = self.ready.pop_front() {
                self.seen.note(&update);
                return Ok(update);
            }
            let call = |reply| Call::Watch { task_id: self.task_id.clone(), seen: self.seen.clone(), reply };
            self.ready = self.client.call(call).await?.into();
        }
    }
}

/// The error of a call that may have reached the daemon.
fn unanswered(call: &Call, error: Error) -> Error {
    if let Call::Suite(SuiteCall::Start { suite_id, .. }) = call {
        let message = format!("suite {suite_id} may have been stored, and may run: {error}");
        return Error { message, retryable: false, ..error }
            .hint("look in `tapproof suite list` before you send it again");
    }
    let Call::Submit { task_id, .. } = call else { return error };
    in_doubt(task_id, "may have been stored, and may run", "look for that task before you send the plan again", error)
        .details(serde_json::json!({ "task_id": task_id }))
}

/// An error that leaves a task's `fate` open. A bare one would pass for a refusal, and the plan would be sent again.
pub fn in_doubt(task_id: &TaskId, fate: &str, advice: &str, error: Error) -> Error {
    let message = format!("task {task_id} {fate}: {error}");
    let remedy = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    Error { message, retryable: false, ..error }.hint(format!("{advice}{remedy}"))
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::new(Code::Internal, format!("the daemon's answer cannot be read: {error}"))
}

const ATTEMPTS: usize = 5;
