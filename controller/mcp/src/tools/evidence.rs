//! `get_evidence`: what a task kept, in the form that a model can take in.

use data_encoding::BASE64;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tapproof_protocol::task::{EvidenceKind, EvidenceRef};

use crate::{
    arguments::Arguments,
    call::{Answer, Call, reply, terse},
    common_arguments::WhichTask,
    listing::{Listing, Page},
    picture,
    resources::{content_of, evidence_of, find_evidence},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct GetEvidence {
    /// Leave it out for the list
    evidence_id: Option<String>,
    /// Lines of a screen to skip
    offset: usize,
    /// Also the raw bytes in base64, for programs
    include_content: bool,
}

pub(crate) async fn get(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let server = call.server;
    let GetEvidence { evidence_id, offset, include_content } = arguments.read()?;
    let record = server.client.task(&arguments.read::<WhichTask>()?.task_id).await?;
    let Some(id) = &evidence_id else {
        let row = |EvidenceRef { id, kind, step, bytes, .. }: &EvidenceRef| {
            terse(json!({ "id": id, "kind": kind, "step": step, "bytes": bytes }))
        };
        let rows: Vec<Value> = evidence_of(&record)?.iter().map(row).collect();
        return Ok(reply(json!({ "task_id": record.task_id, "evidence": rows }), None).into());
    };
    let evidence = find_evidence(&record, id)?;
    let mut answer = json!({ "evidence": evidence, "content_base64": null });
    let can_be_shown = matches!(
        evidence.kind,
        EvidenceKind::Screenshot
            | EvidenceKind::Picture
            | EvidenceKind::Hierarchy
            | EvidenceKind::Logs
            | EvidenceKind::Response
    );
    if !include_content && !can_be_shown {
        return Ok(reply(answer, None).into());
    }
    let bytes = content_of(server, &record, evidence).await?;
    if include_content {
        answer["content_base64"] = BASE64.encode(&bytes).into();
    }
    let room = server.settings.observe_bytes;
    match evidence.kind {
        EvidenceKind::Screenshot | EvidenceKind::Picture => {
            return Ok(reply(answer, Some(picture::block(server, Some(bytes)).await)).into());
        }
        EvidenceKind::Hierarchy => {
            let page = Page { offset, limit: usize::MAX, bytes: room };
            answer["screen"] =
                Listing::of_stored(&bytes)?.view(None).page(page, |next| format!("pass offset={next}")).into();
        }
        EvidenceKind::Logs => {
            answer["tail"] = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(room)..]).into();
        }
        EvidenceKind::Response => answer["head"] = String::from_utf8_lossy(&bytes[..bytes.len().min(room)]).into(),
        EvidenceKind::Video | EvidenceKind::Trace | EvidenceKind::Other => {}
    }
    Ok(reply(answer, None).into())
}
