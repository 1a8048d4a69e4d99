//! `index.html`: a row for each case and a column for each lane, under a row for the unmodified run.
//! It has no script and asks for nothing but its screenshots. All text reaches it through [`tag`] or [`text`].

use std::collections::BTreeSet;

use tapproof_plan::traffic::redact::bounded;
use tapproof_screen::text::printable;
use tapproof_store::report::{VIEWER_CSS, content_policy};

use crate::ledger::{Entry, Folder, Lane, Ledger, Picture, Record};

pub(super) fn page(ledger: &Ledger, folder: &Folder) -> String {
    let style = format!("{VIEWER_CSS}{}", super::LANES_CSS);
    let status = ledger.status().to_string();
    let evidence = ledger.records.iter().flat_map(|record| &record.evidence);
    let limitations: BTreeSet<String> = evidence.flat_map(|own| own.limitations.clone()).collect();
    let notices = (ledger.not_ready().map(ToString::to_string).into_iter())
        .chain(ledger.reminder())
        .chain(ledger.issues.iter().map(|issue| format!("{}: {}", issue.code, issue.message)))
        .chain(ledger.warnings.iter().cloned());
    let integrity = if ledger.issues.is_empty() { "integrity gate passed" } else { "integrity gate not passed" };
    let facts = [
        format!("run {}", ledger.session_id),
        format!("workspace {}", ledger.workspace),
        ledger.created_at.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        integrity.to_owned(),
    ];
    let limitations = match limitations.len() {
        0 => String::new(),
        count => format!(
            "<details class=\"limits\"><summary>Limitations ({count})</summary>{}</details>",
            list("", limitations)
        ),
    };
    let heads = ledger.lanes.iter().map(|lane| {
        let place = format!("{} · {}", lane.device.as_deref().unwrap_or("no device"), lane.app_id);
        format!("<th scope=\"col\">{}{}</th>", tag("b", "", &lane.lane_id), tag("p", "note", &place))
    });
    let rows = ledger.cases.iter().enumerate().map(|(case, entry)| {
        let cells = ledger.lanes.iter().filter_map(|lane| ledger.record(case, lane)).map(|own| cell(own, folder));
        let about = about(case, entry, &ledger.status_of(case).to_string());
        format!("<tr><th scope=\"row\">{about}</th>{}</tr>\n", cells.collect::<String>())
    });
    format!(
        include_str!("page.html"),
        policy = content_policy("", &style) + "; img-src 'self' file:",
        status = status,
        style = style,
        state = state(&status),
        tally = text(&ledger.tally()),
        facts = list("meta", facts),
        notices = list("notices", notices),
        limitations = limitations,
        heads = heads.collect::<String>(),
        baselines = ledger.lanes.iter().map(baseline).collect::<String>(),
        rows = rows.collect::<String>(),
    )
}

fn about(case: usize, entry: &Entry, status: &str) -> String {
    let facts = [
        ("Request", tag("code", "", &entry.request.to_string())),
        ("Change", tag("code", "", &entry.change)),
        ("Expected", tag("span", "", &entry.expected)),
        ("Criteria", entry.criteria.iter().map(|own| format!("<p>{}</p>", tag("code", "", own))).collect()),
        ("Source", text(&format!("{}:{}", entry.source.file, entry.source.line))),
    ];
    let facts = facts.iter().filter(|(_, value)| !value.is_empty());
    let facts: String = facts.map(|(name, value)| format!("<dt>{name}</dt><dd>{value}</dd>")).collect();
    let name = tag("h3", "", &format!("{}. {}", case + 1, entry.name));
    format!("{name}{}<dl class=\"facts\">{facts}</dl>", state(status))
}

fn baseline(lane: &Lane) -> String {
    let picture = picture(lane.baseline.as_ref().and_then(|own| own.screenshot.as_ref()));
    format!("<td>{picture}{}</td>", tag("p", "", lane.halted.as_ref().map_or("", |error| &error.message)))
}

fn cell(record: &Record, folder: &Folder) -> String {
    let responses = record.hits().take(MOST_RESPONSES).map(|hit| {
        let changes = hit.changes.iter().map(|change| {
            let shown =
                |value: &Option<serde_json::Value>| value.as_ref().map_or("(none)".to_owned(), ToString::to_string);
            format!("{}: {} → {}", change.path, shown(&change.before), shown(&change.after))
        });
        let body = super::body(hit, folder).map(|body| format!("{:#}", bounded(body, LONGEST_BODY)));
        let lines =
            [hit.to_string()].into_iter().chain(changes).chain(body.iter().flat_map(|own| own.lines()).map(Into::into));
        let lines: Vec<String> = lines.map(|line| text(&line)).collect();
        format!("<details><summary>Changed response</summary><pre>{}</pre></details>", lines.join("\n"))
    });
    let task = record
        .evidence
        .as_ref()
        .map(|own| format!("task {}", own.task_id.as_str().split('-').next().unwrap_or_default()));
    let doubts = record.evidence.iter().flat_map(|own| &own.doubts).map(|doubt| format!("Doubt: {doubt}"));
    format!(
        "<td><p>{} {}</p>{}{}{}{}</td>",
        state(&record.status.to_string()),
        tag("span", "note", &record.id),
        picture(record.screenshot()),
        tag("p", "", &record.said()),
        list("note", doubts.chain(record.precheck.iter().map(ToString::to_string)).chain(task)),
        responses.collect::<String>(),
    )
}

/// A click opens it at its full size.
fn picture(picture: Option<&Picture>) -> String {
    let link =
        |file: String| format!("<a href=\"{file}\"><img src=\"{file}\" alt=\"Screenshot\" loading=\"lazy\"></a>");
    picture.map(|own| link(text(&own.file))).unwrap_or_default()
}

fn state(word: &str) -> String {
    tag("span", &format!("state {word}"), &word.replace('_', " "))
}

fn list(class: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: String = items.into_iter().map(|item| tag("li", "", &item)).collect();
    if items.is_empty() { items } else { format!("<ul class=\"{class}\">{items}</ul>") }
}

/// Returns an empty string if there is no text.
fn tag(name: &str, class: &str, content: &str) -> String {
    match (content, class) {
        ("", _) => String::new(),
        (_, "") => format!("<{name}>{}</{name}>", text(content)),
        _ => format!("<{name} class=\"{class}\">{}</{name}>", text(content)),
    }
}

fn text(raw: &str) -> String {
    tapproof_screen::text::escape_markup(&printable(raw))
}

/// The page shows this much; `modified_responses.json` has all.
const MOST_RESPONSES: usize = 3;
const LONGEST_BODY: usize = 32 << 10;
