//! Markdown for a pull request or a CI summary: which tasks need attention, where they stopped, and why.

use tapproof_protocol::task::TaskRecord;
use tapproof_screen::text::printable;

use super::{
    Entry, Line, Outcome, assertions, detail, duration, hint, limitations, shared_causes, standing, step_number,
    step_standing, steps, summary, untold_doubts, wall_ms,
};
use crate::ByteSize;

/// A comment on GitHub holds 65,536 characters. Each of a suite's two parts stops short of half of that.
const PART_BYTES: usize = 28_000;
/// Longer text is cut, so that one huge label cannot crowd out the rest.
const TEXT_CHARS: usize = 600;
const MOST_CAUSES: usize = 10;

/// One task in full, or a summary of several.
pub fn markdown(entries: &[Entry]) -> String {
    let blocks = match entries {
        [entry] => task(entry),
        _ => suite(entries),
    };
    blocks.join("\n\n") + "\n"
}

fn task(entry: &Entry) -> Vec<String> {
    let mut blocks = vec![format!("# {}", title(&entry.line)), trouble(entry)];
    let Some(record) = entry.record() else { return blocks };
    let steps = steps(record).iter().map(|step| {
        let (action, mut note) = (code_cell(&step.action.to_string()), text(&step.message));
        note.extend(step.log.iter().map(|logged| format!("<br>log: {}", text(logged))));
        [step.path().to_string(), action, step_standing(step), duration(step.duration_ms), note]
    });
    let criteria = assertions(record).iter().map(|own| {
        let met = if own.passed { standing(own).to_owned() } else { format!("**{}**", standing(own)) };
        let when = own.step.map_or("at the end".to_owned(), |index| format!("step {}", step_number(record, index)));
        [code_cell(&own.assertion.to_string()), when, met, text(&own.message)]
    });
    let decisions = record.decisions.iter().map(|own| format!("{} by {}: {}", own.ruling, own.by, own.message));
    let evidence = record.result.iter().flat_map(|result| &result.evidence).map(|own| {
        let step = own.step.map(|index| step_number(record, index)).unwrap_or_default();
        let kind = format!("{}{}", own.kind, if own.redacted { ", masked" } else { "" });
        [code_cell(&own.id), kind, step, ByteSize(own.bytes).to_string()]
    });
    let thoughts = record.planning.iter().flat_map(|planning| &planning.thoughts).map(|own| {
        let step = own.step.map(|index| step_number(record, index)).unwrap_or_default();
        let refused = own.refused.as_ref().map(|why| format!(" **Not followed:** {}", text(why))).unwrap_or_default();
        let choice = if own.choice.is_empty() { String::new() } else { code_cell(&own.choice) };
        [step, choice, text(&own.reason) + &refused, duration(own.duration_ms), own.tokens().to_string()]
    });
    let exchanges = record.result.iter().flat_map(|result| &result.exchanges).map(|own| {
        let step = own.step.map(|index| step_number(record, index)).unwrap_or_default();
        let body = own.body.as_ref().map(|body| code_cell(body.digest.short())).unwrap_or_default();
        [text(&own.to_string()), step, if own.is_changed() { "yes" } else { "no" }.to_owned(), body]
    });
    let (exchanges, left) = fitting(exchanges, |row| row.iter().map(|cell| cell.len() + 3).sum());
    let unlisted = if left > 0 { format!("\n\n{left} more are not listed.") } else { String::new() };
    let sections = [
        ("Steps", table(["#", "Step", "Status", "Time", "Note"], steps)),
        ("Criteria", table(["Criterion", "When", "Result", "Seen"], criteria)),
        ("Requests", table(["Exchange", "Rule of step", "Changed", "Body"], exchanges.into_iter()) + &unlisted),
        ("The model's choices", table(["Step", "Choice", "Reason", "Time", "Tokens"], thoughts)),
        ("Limitations", list(limitations(record).iter().map(|limitation| text(limitation)))),
        ("Policy", list(decisions.map(|decision| text(&decision)))),
        ("Evidence", table(["Id", "Kind", "Step", "Size"], evidence)),
    ];
    let filled = sections.into_iter().filter(|(_, body)| !body.is_empty());
    blocks.extend(filled.map(|(name, body)| format!("## {name}\n\n{body}")));
    blocks
}

fn suite(entries: &[Entry]) -> Vec<String> {
    let lines = || entries.iter().map(|entry| &entry.line);
    let mut sorted: Vec<&Entry> = entries.iter().collect();
    sorted.sort_by_key(|entry| entry.line.outcome);
    let passed = lines().filter(|line| line.outcome.passed()).count();
    let worst = sorted.first().map_or(Outcome::Unverified, |entry| entry.line.outcome);
    let groups = sorted.chunk_by(|a, b| a.line.outcome == b.line.outcome);
    let counts = groups.map(|group| format!("{} {}", group.len(), group[0].line.outcome.label().to_lowercase()));
    let mut blocks = vec![
        format!("# {} {passed} of {} tasks verified", icon(worst), sorted.len()),
        counts.chain([duration(wall_ms(lines()))]).collect::<Vec<_>>().join(" · "),
    ];

    let causes = shared_causes(lines()).into_iter().take(MOST_CAUSES).map(|(cause, lines)| {
        let goals = lines.iter().map(|line| line.goal.as_str()).collect::<Vec<_>>().join("; ");
        format!("**{} tasks:** {}<br>{}", lines.len(), text(&cause.to_string()), text(&goals))
    });
    let causes = Some(list(causes)).filter(|list| !list.is_empty());
    let causes = causes.map(|list| format!("## Failures with one cause\n\n{list}"));
    let troubled = sorted.iter().filter(|entry| entry.line.outcome != Outcome::Verified);
    let troubled = troubled.map(|entry| format!("## {}\n\n{}", title(&entry.line), trouble(entry)));
    let (shown, left) = fitting(causes.into_iter().chain(troubled), String::len);
    blocks.extend(shown);
    blocks.extend((left > 0).then(|| format!("{left} more need attention; the HTML report has them all.")));

    let rows = sorted.iter().map(|Entry { line, .. }| {
        let id = line.task_ids.last().map(|id| code_cell(&format!("{id:.8}"))).unwrap_or_default();
        let verdict = format!("{} {}", icon(line.outcome), line.outcome.label());
        [verdict, text(&line.goal), text(&line.devices), duration(line.duration_ms), id]
    });
    let (rows, left) = fitting(rows, |row| row.iter().map(|cell| cell.len() + 3).sum());
    if !rows.is_empty() {
        blocks.push(format!(
            "## All tasks\n\n{}",
            table(["Verdict", "Goal", "Device", "Time", "Task"], rows.into_iter())
        ));
    }
    blocks.extend((left > 0).then(|| format!("{left} more are not listed.")));
    blocks
}

fn title(line: &Line) -> String {
    format!("{} {}: {}", icon(line.outcome), line.outcome.label(), text(&line.goal))
}

/// The reason for the verdict, then where it came about and what to try.
fn trouble(entry: &Entry) -> String {
    let line = &entry.line;
    let mut facts: Vec<(&str, String)> = line.facts.iter().map(|(name, value)| (name.as_str(), text(value))).collect();
    facts.extend(line.pictures.iter().map(|(caption, file)| (caption.as_str(), format!("[{}]({file})", text(file)))));
    match entry.record() {
        Some(record) => facts.extend(facts_of(record, entry.earlier())),
        None => facts.extend(line.source.as_deref().map(|source| ("Plan", code(source)))),
    }
    let facts = list(facts.into_iter().map(|(name, value)| format!("**{name}:** {value}")));
    format!("{}\n\n{facts}", text(&line.summary)).trim_end().to_owned()
}

fn facts_of(record: &TaskRecord, earlier: &[TaskRecord]) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    let unmet = assertions(record).iter().filter(|own| !own.passed);
    facts.extend(
        unmet.map(|own| (if own.checked { "Not met" } else { "Not checked" }, code(&own.assertion.to_string()))),
    );
    facts.extend(detail(record).map(|detail| ("Why", text(detail))));
    facts.extend(hint(record).map(|hint| ("Try", text(hint))));
    facts.extend(
        untold_doubts(record).map(|doubt| ("Doubt", format!("{}; {}", text(&doubt.message), text(&doubt.hint)))),
    );
    facts.extend((1..).zip(earlier).map(|(number, attempt)| {
        ("Earlier", format!("attempt {number} ({}) {}", code(attempt.task_id.as_str()), text(summary(attempt))))
    }));
    facts.extend(record.source.as_deref().map(|source| ("Plan", code(source))));
    facts.extend(record.planning.iter().map(|own| {
        ("Model", format!("{}, {} tokens, with {} criteria", code(&own.model), own.tokens(), own.criteria))
    }));
    facts.extend(record.placements.iter().map(|own| {
        ("Device", text(&format!("{}/{} ({}, {})", own.node, own.device.id, own.device.name, own.device.platform)))
    }));
    let task_id = code(record.task_id.as_str());
    facts.push(("Task", format!("{task_id}, {:.0}, {}", record.created_at, duration(super::duration_ms(record)))));
    facts
}

fn icon(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Verified => "✅",
        Outcome::Failed | Outcome::TimedOut => "❌",
        Outcome::Blocked | Outcome::Cancelled | Outcome::NotRun => "⛔",
        Outcome::Flaky | Outcome::Unverified | Outcome::Inconclusive | Outcome::Unfinished => "⚠️",
    }
}

/// As many items as fit in one part, and how many are left over.
fn fitting<T>(items: impl Iterator<Item = T>, size: impl Fn(&T) -> usize) -> (Vec<T>, usize) {
    let mut used = 0;
    let (kept, left): (Vec<T>, Vec<T>) = items.partition(|item| {
        used += size(item);
        used <= PART_BYTES
    });
    (kept, left.len())
}

fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let body: String = rows.map(|row| format!("\n| {} |", row.join(" | "))).collect();
    if body.is_empty() { body } else { format!("| {} |\n|{}{body}", head.join(" | "), "---|".repeat(N)) }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
}

/// Anyone's text, on one line, so that it starts no markup, link, mention or table cell.
pub fn text(raw: &str) -> String {
    let shown = one_line(raw);
    let chars: Vec<char> = shown.chars().collect();
    let leading_digits = chars.iter().take_while(|c| c.is_ascii_digit()).count();
    let is_in_word =
        |at: usize| at > 0 && [at - 1, at + 1].iter().all(|&side| chars.get(side).is_some_and(|c| c.is_alphanumeric()));
    let mut escaped = String::new();
    for (at, &c) in chars.iter().enumerate() {
        match c {
            '_' if is_in_word(at) => escaped.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => escaped.extend(['\\', c]),
            '-' | '+' | '.' | ')' if at == leading_digits => escaped.extend(['\\', c]),
            // GitHub finds mentions and issue numbers after it has undone escapes; a word joiner hides them.
            '@' | '#' => escaped.push_str(&format!("\\{c}&#8288;")),
            _ => escaped.push(c),
        }
    }
    isolated(escaped)
}

fn code(raw: &str) -> String {
    let shown = one_line(raw);
    let longest_run = shown.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest_run + 1), if longest_run > 0 || shown.is_empty() { " " } else { "" });
    isolated(format!("{fence}{pad}{shown}{pad}{fence}"))
}

/// In a table, a bar ends the cell even inside code. Parsers differ on a backslash before an escaped bar.
fn code_cell(raw: &str) -> String {
    if raw.contains("\\|") { text(raw) } else { code(raw).replace('|', "\\|") }
}

fn one_line(raw: &str) -> String {
    let joined = printable(&raw.lines().map(str::trim).collect::<Vec<_>>().join(" "));
    match joined.trim().char_indices().nth(TEXT_CHARS) {
        Some((end, _)) => format!("{}…", &joined.trim()[..end]),
        None => joined.trim().to_owned(),
    }
}

/// Keeps right-to-left text from reordering the words and numbers around it.
fn isolated(shown: String) -> String {
    let is_right_to_left = |c| matches!(c, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}');
    if shown.contains(is_right_to_left) { format!("\u{2068}{shown}\u{2069}") } else { shown }
}
