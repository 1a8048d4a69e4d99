//! The daemon's side of the socket: reads calls, answers each in its own time, and knows which part answers which.

mod certify;
mod devices;
mod nodes;
mod proxy;
mod store;
mod suites;
mod tasks;

use std::{sync::Arc, time::Duration};

use futures_util::{SinkExt, StreamExt};
use serde_json::value::RawValue;
use tapproof_client::socket::{Answer, Call, MAX_LINE_BYTES, Numbered, lines};
use tapproof_types::error::{Code, Error};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::mpsc,
};
use tokio_util::codec::Framed;

use crate::engine::Core;

impl Core {
    pub(crate) async fn serve(self: &Arc<Self>, stream: impl AsyncRead + AsyncWrite) {
        let (mut sink, mut calls) = Framed::new(stream, lines()).split::<String>();
        let (answers, mut to_write) = mpsc::channel::<(String, bool)>(64);
        let read = async {
            let room = Arc::new(tokio::sync::Semaphore::new(self.settings.max_tasks.min(1 << 20) + SPARE_CALLS));
            while let (Ok(place), Some(Ok(line))) = (room.clone().acquire_owned().await, calls.next().await) {
                let Ok(Numbered { id, body }) = serde_json::from_str::<Numbered<&RawValue>>(&line) else { return };
                let call = serde_json::from_str::<Call>(body.get()).map_err(unreadable);
                let (core, answers) = (self.clone(), answers.clone());
                // A call that changes something runs to its end even if its caller hangs up; a wait does not.
                self.spawn(async move {
                    let (is_wait, is_stop) =
                        (call.as_ref().is_ok_and(Call::is_wait), matches!(call, Ok(Call::Stop { .. })));
                    let answer = tokio::select! {
                        answer = async { core.answer(call?).await } => answer,
                        () = answers.closed(), if is_wait => return,
                    };
                    let _ = answers.send((to_line(id, answer), is_stop)).await;
                    drop(place);
                });
            }
        };
        let write = async {
            while let Some((line, is_stop)) = to_write.recv().await {
                let written = sink.send(line).await;
                if is_stop {
                    self.stop_requested.cancel();
                }
                if written.is_err() {
                    return;
                }
            }
        };
        tokio::select! {
            () = read => {}
            () = write => {}
        }
    }

    /// The larger futures are boxed, since thousands of watches may be waiting here.
    async fn answer(self: &Arc<Self>, call: Call) -> Answer {
        match call {
            Call::Submit { task_id, submission, reply } => {
                reply.with(Box::pin(self.submit(task_id, *submission)).await?)
            }
            Call::Watch { task_id, seen, reply } => reply.with(self.watch(&task_id, &seen).await?),
            Call::Wait { task_id, timeout_ms, reply } => {
                reply.with(self.wait(&task_id, Duration::from_millis(timeout_ms)).await?)
            }
            Call::Task { task, reply } => reply.with(self.find_task(task).await?),
            Call::Tasks { filter, reply } => reply.with(self.list_tasks(filter).await?),
            Call::Store(call) => self.answer_from_store(call).await,
            Call::Suite(call) => Box::pin(self.answer_about_suite(call)).await,
            Call::Events { task_id, from, reply } => reply.with(self.events(&task_id, from).await?),
            Call::Evidence { task_id, id, offset, reply } => reply.with(self.evidence(&task_id, &id, offset).await?),
            Call::Cancel { task_id, reply } => reply.with(self.cancel(&task_id).await?),
            Call::Steer { task_id, turn, reply } => {
                self.steer(&task_id, turn);
                reply.with(())
            }
            Call::Decide { task_id, approve, by, reply } => {
                reply.with(Box::pin(self.answer_approval(&task_id, approve, &by)).await?)
            }
            Call::HoldTasks { task_id, reply } => reply.with(self.hold_tasks(&task_id).await?),
            Call::Hold { device, session, reply } => reply.with(Box::pin(self.hold_named(device, &session)).await?),
            Call::Frame { device, is_large, seen, reply } => reply.with(self.frame(&device, is_large, seen).await?),
            Call::Release { session, device, reply } => {
                self.await_whole_fleet().await;
                reply.with(self.release(session.as_deref(), device.as_deref()).await)
            }
            Call::Devices { reply } => {
                self.await_whole_fleet().await;
                reply.with(self.devices())
            }
            Call::Matching { request, takes_spare, reply } => reply.with(self.matching(&request, takes_spare).await?),
            Call::Resolve { request, session, reply } => {
                reply.with(self.resolve(&request, session.as_deref(), false).await?)
            }
            Call::Capabilities { request, reply } => reply.with(self.capabilities(&request).await?),
            Call::Observe { request, extras, session, reply } => {
                reply.with(Box::pin(self.observe(&request, extras, session)).await?)
            }
            Call::Logs { request, limit, session, reply } => {
                reply.with(self.logs(&request, limit, session.as_deref()).await?)
            }
            Call::Power { device, on, reply } => reply.with(Box::pin(self.power_named(&device, on)).await?),
            Call::Certify { request, is_demo, transcript, reply } => {
                reply.with(Box::pin(self.certify(&request, is_demo, transcript)).await?)
            }
            Call::Doctor { reply } => reply.with(self.doctor().await),
            Call::Proxy { node, order, reply } => reply.with(Box::pin(self.order_proxy(node.as_deref(), order)).await?),
            Call::CheckProxy { request, reply } => reply.with(self.check_proxy(&request).await?),
            Call::Nodes { reply } => {
                self.await_whole_fleet().await;
                reply.with(self.nodes())
            }
            Call::Invite { request, reply } => reply.with(Box::pin(self.invite(request)).await?),
            Call::Join { token, name, reply } => reply.with(Box::pin(self.join(&token, name.as_deref())).await?),
            Call::Revoke { name, reply } => reply.with(self.revoke(name).await?),
            Call::Listen { address, reply } => reply.with(self.listen(&address).await?.to_string()),
            Call::RotateKey { reply } => reply.with(self.rotate_key().await?),
            Call::Status { reply } | Call::Stop { reply } => reply.with(self.status()),
            Call::Metrics { reply } => {
                let (status, nodes, devices) = (self.status(), self.nodes(), self.devices());
                reply.with(self.metrics.lock().render(&status, &nodes, &devices))
            }
        }
    }
}

fn to_line(id: u64, body: Answer) -> String {
    let line = serde_json::to_string(&Numbered { id, body }).expect("an answer is JSON already");
    if line.len() <= MAX_LINE_BYTES {
        return line;
    }
    to_line(
        id,
        Err(Error::new(Code::Internal, format!("the answer is over the limit of {} MiB", MAX_LINE_BYTES >> 20))),
    )
}

/// The error for a call that cannot be parsed. It leaves out serde's message, which may quote a secret.
fn unreadable(error: serde_json::Error) -> Error {
    Error::new(Code::InvalidRequest, format!("the daemon cannot read the call, at column {}", error.column()))
        .hint("run `tapproof stop`, so that the next command starts a daemon of this version")
}

/// How many calls are allowed on top of one waiting call for each task that the queue can hold.
const SPARE_CALLS: usize = 1024;
