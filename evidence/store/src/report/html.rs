//! One HTML file that opens offline: the viewer, and beside it everything that the viewer will ask for.
//!
//! No task's text is ever written as markup. It travels as JSON in which `<` is escaped, the viewer sets it as text,
//! and the page's policy allows no script but the viewer and no request at all.

use std::{collections::HashSet, fmt::Write, fs};

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE64;
use serde_json::Value;
use tapproof_protocol::task::{EvidenceKind, EvidenceRef};

use super::{Entry, attention_first, view};
use crate::{Store, StoreError};

/// The viewer's style sheet.
pub const VIEWER_CSS: &str = include_str!("../../viewer/viewer.css");
/// The viewer's script. It defines `tapproof.mount(element, source)`; `viewer/app.js` says what a source is.
pub const VIEWER_JS: &str = concat!(
    "const tapproof = (() => {\n'use strict';\n",
    include_str!("../../viewer/dom.js"),
    include_str!("../../viewer/stage.js"),
    include_str!("../../viewer/elements.js"),
    include_str!("../../viewer/panels.js"),
    include_str!("../../viewer/task.js"),
    include_str!("../../viewer/suite.js"),
    include_str!("../../viewer/app.js"),
    "return { mount, h, fill, badge, count, date, note, phrase, quoted, time, words };\n})();\n",
);
const EMBEDDED_SOURCE_JS: &str = include_str!("../../viewer/embedded.js");

/// Browsers open a file of this size at once. Tasks that need attention are served first.
const EVIDENCE_BYTES: u64 = 96 << 20;
/// The only types under which a browser is given a blob, whatever a node called it.
pub const MEDIA: [&str; 5] = ["image/jpeg", "image/png", "video/mp4", "video/webm", "video/quicktime"];

/// A task's report, or for several a suite's, with each task's inside it.
pub fn html(store: &Store, entries: &[Entry]) -> Result<String, StoreError> {
    let script = format!("{VIEWER_JS}{EMBEDDED_SOURCE_JS}");
    let policy = content_policy(&script, VIEWER_CSS);
    let mut page = format!(include_str!("../../viewer/page.html"), policy = policy, style = VIEWER_CSS);
    embed(&mut page, "suite", &view::suite(store, entries));

    let (mut tasks, mut evidence, mut room) = (HashSet::new(), Vec::new(), EVIDENCE_BYTES);
    let attempts = attention_first(entries).into_iter().flat_map(|entry| entry.earlier.iter().chain([&entry.record]));
    for record in attempts.filter(|record| tasks.insert(&record.task_id)) {
        embed(&mut page, &format!("task-{}", record.task_id), &view::task(store, record)?);
        evidence.extend(record.result.iter().flat_map(|result| &result.evidence));
    }
    // One long video must not cost the other tasks their pictures.
    evidence.sort_by_key(|own| own.kind == EvidenceKind::Video);
    let mut embedded = HashSet::new();
    for own in evidence.into_iter().filter(|own| embedded.insert(&own.sha256)) {
        let bytes = fs::metadata(store.blob_path(&own.sha256)).map_or(0, |file| file.len());
        let content = match room.checked_sub(bytes) {
            Some(left) => {
                room = left;
                content(store, own)
            }
            None => Err("was left out to keep this file small; `tapproof export` has it".to_owned()),
        };
        let content =
            content.unwrap_or_else(|why| serde_json::json!({"absent": format!("Evidence {} {why}.", own.id)}));
        embed(&mut page, &format!("evidence-{}", own.sha256.short()), &content);
    }
    Ok(page + "<script>" + &script + "</script>\n</body>\n</html>\n")
}

/// A content security policy that allows this inline script, this inline style sheet, and nothing else.
pub fn content_policy(script: &str, style: &str) -> String {
    let [script, style] = [script, style].map(|own| BASE64.encode(digest(&SHA256, own.as_bytes()).as_ref()));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; base-uri 'none'; form-action 'none'"
    )
}

fn content(store: &Store, evidence: &EvidenceRef) -> Result<Value, String> {
    let blob = store.blob(&evidence.sha256).map_err(|_| "is missing from the store, or damaged")?;
    match (evidence.kind, MEDIA.iter().find(|&&known| known == evidence.mime)) {
        (EvidenceKind::Hierarchy, _) => view::screen(&blob),
        (_, Some(mime)) => Some(format!("data:{mime};base64,{}", BASE64.encode(&blob)).into()),
        (EvidenceKind::Logs | EvidenceKind::Response, None) => Some(String::from_utf8_lossy(&blob).into()),
        (_, None) => None,
    }
    .ok_or_else(|| "is of a type that the viewer cannot show".to_owned())
}

/// Each value has an element of its own, so that the browser parses only what is looked at.
fn embed(page: &mut String, id: &str, value: &Value) {
    let json = value.to_string().replace('<', "\\u003c");
    writeln!(page, r#"<script type="application/json" id="{id}">{json}</script>"#)
        .expect("writing to memory cannot fail");
}
