//! Tasks and their evidence as resources, under the `tapproof://` addresses that results already give them.

use data_encoding::BASE64;
use rmcp::{
    ErrorData,
    model::{ReadResourceResult, Resource, ResourceContents, ResourceTemplate},
};
use serde_json::json;
use tapproof_client::api::TaskFilter;
use tapproof_protocol::task::{EvidenceRef, TaskRecord};
use tapproof_screen::text::quote;
use tapproof_types::error::{Code, Error};

use crate::{call::bad_argument, server::Server};

pub(crate) fn templates() -> Vec<ResourceTemplate> {
    vec![
        ResourceTemplate::new(format!("{TASKS}{{task_id}}"), "task")
            .with_description("A task's whole record")
            .with_mime_type(JSON),
        ResourceTemplate::new(format!("{TASKS}{{task_id}}{EVIDENCE}{{evidence_id}}"), "evidence")
            .with_description("A screenshot, screen or log of a task that has ended"),
    ]
}

/// Only the latest, because some clients fetch every page when they start. The templates reach the rest.
pub(crate) async fn list(server: &Server) -> Result<Vec<Resource>, Error> {
    let latest = server.client.tasks(TaskFilter { limit: Some(TASKS_LISTED), ..TaskFilter::default() }).await?;
    let mut resources = Vec::new();
    for task in latest.tasks {
        let about = format!("{}: {}", task.status, quote(&task.goal));
        let own = Resource::new(format!("{TASKS}{}", task.task_id), format!("task {}", task.task_id));
        resources.push(own.with_description(&about).with_mime_type(JSON));
        // A damaged task says so when it is read.
        let result = server.client.task(task.task_id.as_str()).await.ok().and_then(|record| record.result);
        let evidence = result.into_iter().flat_map(|result| result.evidence).rev().take(EVIDENCE_LISTED);
        resources.extend(evidence.map(|EvidenceRef { id, kind, mime, uri, bytes, .. }| {
            Resource::new(uri, format!("{kind} {id}")).with_description(&about).with_mime_type(mime).with_size(bytes)
        }));
    }
    Ok(resources)
}

pub(crate) async fn read(server: &Server, uri: &str) -> Result<ReadResourceResult, Error> {
    let path = uri.strip_prefix(TASKS).filter(|path| !path.is_empty());
    let path = path.ok_or_else(|| bad_argument(format!("{} does not name a task under {TASKS}", quote(uri))))?;
    let (task, id) = path.split_once(EVIDENCE).map_or((path, None), |(task, id)| (task, Some(id)));
    let record = server.client.task(task).await?;
    let contents = match id.map(|id| find_evidence(&record, id)).transpose()? {
        None => ResourceContents::text(json!(record).to_string(), uri).with_mime_type(JSON),
        Some(evidence) => {
            let bytes = content_of(server, &record, evidence).await?;
            let is_text = evidence.mime == JSON || evidence.mime.starts_with("text/");
            let contents = match str::from_utf8(&bytes) {
                Ok(text) if is_text => ResourceContents::text(text, uri),
                _ => ResourceContents::blob(BASE64.encode(&bytes), uri),
            };
            contents.with_mime_type(&evidence.mime)
        }
    };
    Ok(ReadResourceResult::new(vec![contents]))
}

pub(crate) fn protocol_error(error: Error) -> ErrorData {
    let (message, data) = (error.message.clone(), Some(json!(error)));
    if error.code == Code::InvalidRequest {
        ErrorData::resource_not_found(message, data)
    } else {
        ErrorData::internal_error(message, data)
    }
}

pub(crate) fn evidence_of(record: &TaskRecord) -> Result<&[EvidenceRef], Error> {
    record.result.as_ref().map(|result| &*result.evidence).ok_or_else(|| {
        Error::new(Code::EvidenceUnavailable, format!("task {} is still {}", record.task_id, record.status))
            .hint("get_task with `wait_ms` waits for it to end")
    })
}

pub(crate) fn find_evidence<'r>(record: &'r TaskRecord, id: &str) -> Result<&'r EvidenceRef, Error> {
    evidence_of(record)?.iter().find(|evidence| [&*evidence.id, evidence.sha256.as_str()].contains(&id)).ok_or_else(
        || {
            bad_argument(format!("evidence_id: task {} has no evidence {}", record.task_id, quote(id)))
                .hint("get_evidence without `evidence_id` lists what it has")
        },
    )
}

pub(crate) async fn content_of(server: &Server, record: &TaskRecord, evidence: &EvidenceRef) -> Result<Vec<u8>, Error> {
    let (EvidenceRef { id, bytes, .. }, limit) = (evidence, server.settings.max_evidence_bytes);
    if *bytes > limit {
        let message = format!("evidence {id} has {bytes} bytes, and a reply takes {limit} (mcp.max_evidence_bytes)");
        return Err(Error::new(Code::EvidenceUnavailable, message).hint("`tapproof export` writes it to a file"));
    }
    Ok(server.client.evidence(&record.task_id, evidence.sha256.as_str()).await?.bytes)
}

const TASKS: &str = "tapproof://tasks/";
const EVIDENCE: &str = "/evidence/";
const JSON: &str = "application/json";
const TASKS_LISTED: usize = 10;
const EVIDENCE_LISTED: usize = 10;
