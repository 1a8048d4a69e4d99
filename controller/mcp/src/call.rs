//! One call of a tool: who made it, and the forms that its answer takes.

use std::time::Duration;

use rmcp::{
    RoleServer,
    model::{CallToolResponse, CallToolResult, ContentBlock, ProgressNotificationParam},
    service::RequestContext,
};
use serde_json::{Value, json};
use tapproof_types::error::{Code, Error};
use tokio::time::Instant;

use crate::{connection::Connection, server::Server};

pub(crate) struct Call<'a> {
    pub(crate) server: &'a Server,
    pub(crate) connection: &'a Connection,
    pub(crate) context: RequestContext<RoleServer>,
    /// The client's name for itself.
    pub(crate) caller: String,
    /// The session whose reservation and last screen read this call uses.
    pub(crate) session: String,
    /// It came over HTTP with no session, where hanging up is the only way to cancel.
    pub(crate) is_stateless: bool,
    pub(crate) began: Instant,
}

pub(crate) type Answer = Result<CallToolResponse, Error>;

impl Call<'_> {
    /// Waits until the client calls this request off. One that goes away has not: its task outlives it. Where the two
    /// look alike, an idempotency key is taken to mean that the client will come back.
    pub(crate) async fn cancelled(&self, has_key: bool) {
        self.context.ct.cancelled().await;
        if !self.is_stateless || has_key {
            self.connection.withdrawn(&self.context.id).await;
        }
    }

    /// When a wait that starts now must end. The client's own timeout has been running since the call began.
    pub(crate) fn deadline(&self, wait: Duration) -> Instant {
        (Instant::now() + wait).min(self.began + self.server.settings.max_wait)
    }

    /// `number` must rise from one to the next.
    pub(crate) async fn tell_progress(&self, number: u32, message: String) {
        if let Some(token) = self.context.meta.get_progress_token() {
            let progress = ProgressNotificationParam::new(token, number.into()).with_message(message);
            // A client that has stopped listening can still fetch the verdict.
            let _ = self.context.peer.notify_progress(progress).await;
        }
    }
}

/// A text block, and perhaps a picture. It is not repeated as structured content, which would double its cost.
pub(crate) fn reply(text: impl ToString, picture: Option<ContentBlock>) -> CallToolResult {
    CallToolResult::success(std::iter::once(ContentBlock::text(text.to_string())).chain(picture).collect())
}

/// A tool's error, which the model reads, rather than the protocol's, which it may never see.
pub(crate) fn refusal(error: Error) -> CallToolResponse {
    CallToolResult::error(vec![ContentBlock::text(json!({ "error": Error { details: None, ..error } }).to_string())])
        .into()
}

pub(crate) fn bad_argument(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidRequest, message)
}

/// An object without the keys that say nothing.
pub(crate) fn terse(mut object: Value) -> Value {
    if let Some(keys) = object.as_object_mut() {
        keys.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    }
    object
}

/// For file reads and picture work, which must not hold up other calls.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::new(Code::Internal, error.to_string()))?
}
