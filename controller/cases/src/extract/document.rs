//! The layout of plain text and Markdown: headings, lists, labels, fences, and where a table or Gherkin stands.
//! It goes by lines rather than by CommonMark, for which a text file's lines would all be one paragraph.

use std::sync::LazyLock;

use regex::Regex;
use tapproof_types::error::Error;

use super::{
    gherkin::Gherkin,
    line::{Line, Role, label},
    pattern, table,
    token::Lexer,
};

/// A label whose part the lines after it take: the items under `Steps:`.
struct Lead {
    role: Role,
    line: Line,
    /// Whether it stood alone on its line.
    is_bare: bool,
    has_items: bool,
}

pub(super) fn read(text: &str, extension: &str, lexer: &Lexer) -> Result<Vec<Line>, Error> {
    let text = without_comments(text);
    let all: Vec<Line> = text.lines().zip(1..).map(|(raw, number)| Line::new(number, raw)).collect();
    let (mut gherkin, mut lines, mut lead) = (Gherkin::new(lexer), Vec::new(), None::<Lead>);
    if Gherkin::is_whole_file(&all, extension) {
        gherkin.read(&all, true, &mut lines)?;
        return Ok(lines);
    }
    let mut rest = &all[..];
    while let Some((line, after)) = rest.split_first() {
        let used = if line.quote.is_empty() || RULE.is_match(&line.quote) {
            lead = lead.filter(|lead| !lead.has_items);
            1
        } else if let Some(fence) = ["```", "~~~"].into_iter().find(|fence| line.text.starts_with(fence)) {
            let inside = &after[..after.iter().position(|own| own.text.starts_with(fence)).unwrap_or(after.len())];
            let language = line.text.trim_start_matches(['`', '~']).trim().to_lowercase();
            if Gherkin::is_whole_file(inside, &language) || Gherkin::starts(inside) {
                gherkin.read(inside, true, &mut lines)?;
            } else {
                lines.extend(inside.first().map(|first| code(first, lexer)));
            }
            inside.len() + 2
        } else if let Some(used) = table::piped(rest, lexer, &mut lines) {
            used
        } else if let Some(heading) = heading(line, after.first()) {
            lead = None;
            labelled(&heading, true, &mut lead, &mut lines);
            1
        } else if Gherkin::starts(rest) {
            lead = None;
            gherkin.read(rest, false, &mut lines)?.max(1)
        } else {
            labelled(line, false, &mut lead, &mut lines);
            1
        };
        rest = rest.get(used..).unwrap_or_default();
    }
    Ok(lines)
}

fn heading(line: &Line, next: Option<&Line>) -> Option<Line> {
    static NUMBERING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:[0-9]+(?:\.[0-9]+)*[.、)]\s*|[0-9]+(?:\.[0-9]+)+\s+|[一二三四五六七八九十]+、\s*)")
    });
    let words = line.text.trim_start_matches('#');
    let underline = next.map(|next| &*next.quote).filter(|next| next.len() > 2 && RULE.is_match(next));
    let level = match (line.text.len() - words.len(), underline.and_then(|rule| rule.chars().next())) {
        _ if line.role != Role::Prose => return None,
        (level @ 1..=6, _) if !words.starts_with(|c: char| c.is_ascii_digit()) => level,
        // A case before a rule is no heading.
        _ if line.text.contains(['`', ':', '：', '"']) => return None,
        (_, Some('=')) => 1,
        (_, Some('-')) => 2,
        _ => return None,
    };
    Some(line.part(Role::Heading(level), &NUMBERING.replace(words.trim().trim_end_matches('#'), "")))
}

/// Adds a line in the part that its own label, or the one that it stands under, gives it.
fn labelled(line: &Line, is_heading: bool, lead: &mut Option<Lead>, lines: &mut Vec<Line>) {
    if line.text.starts_with("~~") {
        return lines.push(line.part(Role::Aside("it is struck out"), &line.text));
    }
    match label(&line.text, is_heading) {
        Some((Role::Title, title)) => {
            *lead = None;
            lines.push(line.part(Role::Title, title));
        }
        Some((role @ Role::Aside(_), _)) => lines.push(line.part(role, &line.text)),
        Some((Role::Request, _)) if is_heading => lines.push(line.clone()),
        Some((role, rest)) => {
            lines.extend(line.parts(role, rest));
            let is_bare = rest.is_empty() || Line::new(0, rest).role == Role::Numbered;
            *lead = Some(Lead { role, line: line.clone(), is_bare, has_items: !rest.is_empty() });
        }
        None => {
            let is_under = |lead: &Lead| {
                let is_sibling = lead.line.role == line.role && line.role != Role::Prose;
                line.indent > lead.line.indent || (lead.is_bare && !is_sibling && line.indent == lead.line.indent)
            };
            *lead = lead.take().filter(is_under).map(|lead| Lead { has_items: true, ..lead });
            // They are all one label's, whatever their own depth.
            lines.push(lead.as_ref().map_or_else(
                || line.clone(),
                |lead| Line { indent: lead.line.indent, ..line.part(lead.role, &line.text) },
            ));
        }
    }
}

/// A block of code says nothing to a case, unless it starts by naming a request.
fn code(first: &Line, lexer: &Lexer) -> Line {
    let request = first.text.trim_end_matches(" HTTP/1.1");
    match lexer.only(request) {
        Some(super::vocabulary::Kind::Request) => first.part(Role::Request, request),
        _ => first.part(Role::Aside("it is a block of code"), &first.text),
    }
}

/// The same lines, with HTML comments and front matter left empty.
fn without_comments(text: &str) -> std::borrow::Cow<'_, str> {
    static HIDDEN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?s:<!--.*?-->)|\A---\n(?:[a-z_]+:.*\n(?:[ -].*\n)*?)+?---\n"));
    HIDDEN.replace_all(text, |hidden: &regex::Captures<'_>| "\n".repeat(hidden[0].matches('\n').count()))
}

static RULE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:={3,}|(?:[-*_] ?){3,})$"));
