//! One HTML file that opens offline: the viewer, and beside it everything that the viewer will ask for.
//!
//! No task's text is ever written as markup. It travels as JSON in which `<` is escaped, the viewer sets it as text,
//! and the page's policy allows no script but the viewer and no request at all.

use std::{collections::HashSet, fmt::Write, fs, io::Write as _};

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE64;
use flate2::{Compression, write::DeflateEncoder};
use serde_json::{Value, json};
use tapproof_protocol::task::{EvidenceKind, EvidenceRef};

use super::{Line, view};
use crate::Store;

/// The viewer's style sheet.
pub const VIEWER_CSS: &str = include_str!("../../viewer/viewer.css");
/// The viewer's script. It is meant for a strict block, in which it defines `mount(element, source)`; `viewer/app.js` says what a source is.
pub const VIEWER_JS: &str = concat!(
    include_str!("../../viewer/dom.js"),
    include_str!("../../viewer/stage.js"),
    include_str!("../../viewer/elements.js"),
    include_str!("../../viewer/panels.js"),
    include_str!("../../viewer/task.js"),
    include_str!("../../viewer/suite.js"),
    include_str!("../../viewer/app.js"),
);
const EMBEDDED_SOURCE_JS: &str = include_str!("../../viewer/embedded.js");

/// Tasks that need attention are served first.
const EVIDENCE_BYTES: u64 = 96 << 20;
/// A report of more lines has its tasks and screens deflated. A smaller one stays a text that can be searched.
const MOST_PLAIN_LINES: usize = 50;
const DATA: &str = r#"<script type="application/json" id=""#;
/// The only types under which a browser is given a blob, whatever a node called it.
pub const MEDIA: [&str; 5] = ["image/jpeg", "image/png", "video/mp4", "video/webm", "video/quicktime"];

/// A task's report, or for several lines a suite's, with each task's inside it.
pub fn html(store: &Store, lines: &[Line]) -> String {
    let (mut data, deflates) = (String::new(), lines.len() > MOST_PLAIN_LINES);
    let (mut cards, mut tasks, mut evidence) = (Vec::new(), HashSet::new(), Vec::new());
    for line in lines {
        let (card, attempts) = view::stored_card(store, line);
        for record in attempts.iter().filter(|record| tasks.insert(record.task_id.clone())) {
            let task = view::task(store, record).unwrap_or_else(|why| json!({"absent": why.to_string()}));
            embed(&mut data, &format!("task-{}", record.task_id), &task, deflates);
            // One long video must not cost the other tasks their pictures.
            let rank =
                |own: &EvidenceRef| (own.kind == EvidenceKind::Video, card["picture"] != own.id.as_str(), line.outcome);
            evidence
                .extend(record.result.iter().flat_map(|result| &result.evidence).map(|own| (rank(own), own.clone())));
        }
        cards.push((line, card));
    }

    evidence.sort_by_key(|((is_video, is_inside, outcome), _)| (*is_video, outcome.passed(), *is_inside, *outcome));
    let (mut embedded, mut room) = (HashSet::new(), EVIDENCE_BYTES);
    for (_, own) in evidence.iter().filter(|(_, own)| embedded.insert(&own.sha256)) {
        let bytes = fs::metadata(store.blob_path(&own.sha256)).map_or(0, |file| file.len());
        let content = match room.checked_sub(bytes) {
            Some(left) => {
                room = left;
                content(store, own)
            }
            None => Err("was left out to keep this file small; `tapproof export` has it".to_owned()),
        };
        let content = content.unwrap_or_else(|why| json!({"absent": format!("Evidence {} {why}.", own.id)}));
        embed(
            &mut data,
            &format!("evidence-{}", own.sha256.short()),
            &content,
            deflates && !MEDIA.contains(&own.mime.as_str()),
        );
    }
    page(&view::suite(cards, &[]), data, "")
}

/// A suite's page alone, whose pictures are files beside it.
pub fn html_without_tasks(lines: &[Line], notes: &[String]) -> String {
    let cards = lines.iter().map(|line| (line, view::card(line, &[], None)));
    page(&view::suite(cards.collect(), notes), String::new(), " 'self' file:")
}

/// One report of these lines, with whatever the `reports` that [`html`] wrote have of their tasks.
pub fn merged_html(lines: &[Line], reports: impl Iterator<Item = String>) -> String {
    let (mut data, mut ids, mut drawn) = (String::new(), HashSet::new(), std::collections::HashMap::new());
    for report in reports {
        let blocks =
            report.lines().filter_map(|line| line.strip_prefix(DATA)?.strip_suffix("</script>")?.split_once("\">"));
        let is_id = |id: &str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        for (id, json) in blocks.filter(|(id, _)| is_id(id)) {
            let Ok(mut value) = serde_json::from_str::<Value>(json) else { continue };
            if id == "suite" {
                let cards =
                    value.get_mut("cards").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
                drawn.extend(cards.into_iter().filter_map(|card| Some((card["task_id"].as_str()?.to_owned(), card))));
            } else if value.get("absent").is_none() && ids.insert(id.to_owned()) {
                embed(&mut data, id, &value, false);
            }
        }
    }
    let card = |line: &Line| {
        let drawn = line.task_ids.last().and_then(|id| drawn.get(id.as_str()));
        drawn.cloned().unwrap_or_else(|| view::card(line, &[], None))
    };
    page(&view::suite(lines.iter().map(|line| (line, card(line))).collect(), &[]), data, "")
}

/// The viewer comes before the `data`, so that it draws the overview while the browser is still reading the rest.
fn page(suite: &Value, mut data: String, picture_sources: &str) -> String {
    let script = format!("'use strict';{{\n{VIEWER_JS}{EMBEDDED_SOURCE_JS}}}");
    let policy = format!("{}; img-src data:{picture_sources}", content_policy(&script, VIEWER_CSS));
    let mut head = format!(include_str!("../../viewer/page.html"), policy = policy, style = VIEWER_CSS);
    embed(&mut head, "suite", suite, false);
    data.insert_str(0, &format!("{head}<script>{script}</script>\n"));
    data + "</body>\n</html>\n"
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
fn embed(page: &mut String, id: &str, value: &Value, deflates: bool) {
    let mut json = value.to_string();
    if deflates {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
        let deflated = encoder.write_all(json.as_bytes()).and_then(|()| encoder.finish());
        json = json!({"deflated": BASE64.encode(&deflated.expect("writing to memory cannot fail"))}).to_string();
    }
    writeln!(page, r#"{DATA}{id}">{}</script>"#, json.replace('<', "\\u003c")).expect("writing to memory cannot fail");
}
