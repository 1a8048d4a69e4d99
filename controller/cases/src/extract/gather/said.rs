//! What each line of one section says. A line's neighbours matter here: they tell steps from a list of cases, and a
//! heading that is a case from one that only names it.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    case::Request,
    extract::{
        condition::Unread,
        line::{Line, Role},
        pattern,
        scope::{declaration, method_fault},
        sentence,
        sentence::Statement,
        token::{Lexer, Token},
        vocabulary::Kind,
    },
};

pub(super) enum Said {
    Statements {
        statements: Vec<Statement>,
        is_step: bool,
    },
    Request(Request),
    /// A request whose method cannot be read. The cases under it are still about its path.
    Misspelt {
        request: Request,
        reason: String,
    },

    Expectation,
    Criteria,
    Nothing,
    /// If it `spoils`, it may be one of the changes of the steps around it.
    Unread {
        reason: String,
        spoils: bool,
    },
}

/// Lines that only name the field for those under them are left out, and so is a head that is no case.
pub(super) fn interpret<'a>(
    head: Option<&'a Line>,
    body: &'a [Line],
    is_one_test: bool,
    lexer: &Lexer,
) -> Vec<(&'a Line, Said)> {
    let of_the_head = head.and_then(|head| lone_field(&head.text, lexer));
    let (mut lines, mut parent) = (Vec::new(), None::<(usize, String)>);
    for (at, line) in body.iter().enumerate() {
        parent =
            parent.filter(|(indent, _)| line.indent > *indent || (line.role == Role::Bullet && *indent == usize::MAX));
        let has_items = body
            .get(at + 1)
            .is_some_and(|next| next.indent > line.indent || (line.role == Role::Prose && next.role == Role::Bullet));
        match lone_field(&line.text, lexer)
            .filter(|_| has_items && matches!(line.role, Role::Prose | Role::Bullet | Role::Numbered))
        {
            Some(field) => parent = Some((if line.role == Role::Prose { usize::MAX } else { line.indent }, field)),
            None => {
                let field = parent.as_ref().map(|(_, field)| field).or(of_the_head.as_ref());
                lines.push((line, said(line, field.map(String::as_str), lexer)));
            }
        }
    }
    list_outcomes(&mut lines);
    find_numbered_steps(&mut lines, head.is_some_and(|head| head.role == Role::Title), lexer);
    let head = head.filter(|head| !matches!(head.role, Role::Feature | Role::End));
    lines.splice(
        ..0,
        head.and_then(|head| Some((head, of_head(head, &lines, is_one_test, lexer)?))).into_iter().collect::<Vec<_>>(),
    );
    lines
}

/// The items under a step such as "Check these:" are what is expected, unless they are cases themselves.
fn list_outcomes(lines: &mut [(&Line, Said)]) {
    let mut depth = None;
    for (line, said) in
        lines.iter_mut().filter(|(line, _)| matches!(line.role, Role::Step | Role::Numbered | Role::Bullet))
    {
        depth = depth.filter(|&above| line.depth > above);
        match said {
            Said::Nothing | Said::Unread { .. } if depth.is_some() => *said = Said::Expectation,
            Said::Expectation if line.text.ends_with([':', '：']) => depth = depth.or(Some(line.depth)),
            _ => {}
        }
    }
}

pub(super) fn reason(unread: Unread) -> String {
    match unread {
        Unread::NoChange => super::NO_CHANGE.to_owned(),
        Unread::NoField => "it names a change and no field; put the field in backticks".to_owned(),
        Unread::Unclear(why) => why,
    }
}

/// `field` is the one that the line stands under.
fn said(line: &Line, field: Option<&str>, lexer: &Lexer) -> Said {
    static VERIFIES: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:(?i:verify|check|ensure|confirm|observe|expect|then)\s|验证|检查|确认|观察|那么|[-=]+>|→)")
    });
    let is_step = matches!(line.role, Role::Step | Role::Condition);
    let unread = |reason: &str, spoils| Said::Unread { reason: reason.to_owned(), spoils };
    match line.role {
        Role::Expectation => return Said::Expectation,
        Role::Criteria => return Said::Criteria,
        Role::Aside(reason) => return unread(reason, false),
        Role::Spoiler(reason) => return unread(reason, true),
        _ if line.text.len() > LONGEST_LINE => return unread("it is too long to be one case", is_step),
        _ => {}
    }
    let read = match (sentence::read(&line.text, lexer), field) {
        (Err(Unread::NoField | Unread::NoChange), Some(field)) if line.role != Role::Request => {
            sentence::read(&format!("`{field}` is {}", line.text), lexer)
        }
        (read, _) => read,
    };
    let has_outcome = read.as_ref().is_ok_and(|statements| statements.iter().all(|own| !own.expected.is_empty()));
    let tokens = lexer.tokens(&line.text);
    if VERIFIES.is_match(&line.text) && !has_outcome && line.role != Role::Condition {
        let has = |is: fn(&Token<'_>) -> bool| tokens.iter().any(is);
        let is_doubtful = !is_step && has(|token| token.is_marked()) && has(|token| token.kind.is_effect());
        return if is_doubtful { unread("it could be a change or an outcome", false) } else { Said::Expectation };
    }
    let is_telling = |token: &Token<'_>| {
        token.is_marked()
            || token.kind == Kind::Field
            || (token.kind.is_effect() && !matches!(token.kind, Kind::Verb(_)))
    };
    let spoils = line.role == Role::Condition || tokens.iter().any(is_telling) || gives_unread_number(&tokens);
    let is_labelled = line.role == Role::Request;
    let may_declare = read.is_err() && (!spoils || is_labelled);
    if may_declare && let Some(fault) = method_fault(&line.text, is_labelled) {
        let rest = line.text.split_once(char::is_whitespace).filter(|_| !is_labelled);
        return match rest.and_then(|(_, url)| declaration(url.trim(), true, lexer)) {
            Some(request) => Said::Misspelt { request, reason: fault },
            None => unread(&fault, is_labelled),
        };
    }
    let declared = if may_declare { declaration(&line.text, is_labelled, lexer) } else { None };
    match (read, declared) {
        (Ok(statements), _) => Said::Statements { statements, is_step },
        (Err(_), Some(request)) => Said::Request(request),
        (Err(_), None) if is_labelled => unread("it is not one request, such as GET https://host/path", true),
        (Err(Unread::NoChange), None) if !(is_step && spoils) => Said::Nothing,
        (Err(Unread::NoChange), None) => unread("it is not clear what is done to the response", true),
        // "... an empty list", on the line after the one that it belongs to.
        (Err(Unread::NoField), None) if line.role == Role::Prose && line.indent > 0 => Said::Nothing,
        (Err(why), None) => unread(&reason(why), is_step && (spoils || is_of_an_api(&tokens))),
    }
}

fn is_of_an_api(tokens: &[Token<'_>]) -> bool {
    tokens.iter().any(|token| matches!(token.kind, Kind::Api | Kind::Request))
}

/// Whether `1,500` or `１５００`, neither of which is read, stands where a value or a delay would.
fn gives_unread_number(tokens: &[Token<'_>]) -> bool {
    let is_unread =
        |token: &Token<'_>| token.kind == Kind::Grouped || token.text.starts_with(|c: char| matches!(c, '０'..='９'));
    let has = |kind| tokens.iter().any(|token| token.kind == kind);
    let is_answer = is_of_an_api(tokens) && has(Kind::Returns);
    // "My balance is 1,500" sets the scene.
    let is_scene = has(Kind::Article) && !is_of_an_api(tokens);
    let gives = |kind: Kind| matches!(kind, Kind::Set | Kind::Returns) || (kind == Kind::Is && !is_scene);
    tokens.windows(2).any(|pair| is_unread(&pair[1]) && (is_answer || gives(pair[0].kind)))
}

/// A numbered list is one case's steps if it ends in one expectation for all, and something in it is not a change.
fn find_numbered_steps(lines: &mut [(&Line, Said)], is_titled: bool, lexer: &Lexer) {
    let is_numbered = |(line, _): &(&Line, Said)| line.role == Role::Numbered;
    let mut at = 0;
    while at < lines.len() {
        let end =
            at + lines[at..].iter().take_while(|own| is_numbered(own) && own.0.indent == lines[at].0.indent).count();
        let is_followed = lines.get(end).is_some_and(|(next, said)| {
            matches!(said, Said::Expectation | Said::Criteria) && next.indent <= lines[at].0.indent
        });
        let run = &mut lines[at..end];
        at = end.max(at + 1);
        let has_own_outcome = |(_, said): &(&Line, Said)| matches!(said, Said::Statements { statements, .. } if statements.iter().any(|own| !own.expected.is_empty()));
        if run.iter().any(has_own_outcome) {
            continue;
        }
        for (line, said) in run.iter_mut().rev() {
            match said {
                Said::Nothing if lexer.tokens(&line.text).iter().any(|token| token.kind == Kind::Outcome) => {
                    *said = Said::Expectation
                }
                Said::Expectation => {}
                _ => break,
            }
        }
        let is_closed = is_followed || matches!(run.last(), Some((_, Said::Expectation)));
        if is_closed && (is_titled || run.iter().any(|(_, said)| matches!(said, Said::Nothing))) {
            for (line, own) in run.iter_mut().filter(|(_, said)| !matches!(said, Said::Expectation)) {
                *own = said(&line.part(Role::Step, &line.text), None, lexer);
            }
        }
    }
}

/// A head is a case if it reads as one and the lines under it do not say the same in more words.
fn of_head(head: &Line, body: &[(&Line, Said)], is_one_test: bool, lexer: &Lexer) -> Option<Said> {
    let own = said(&head.part(Role::Bullet, &head.text), None, lexer);
    let is_marked = lexer.tokens(&head.text).iter().any(|token| token.is_marked() || token.kind == Kind::Request);
    let is_expected = body.iter().any(|(_, said)| matches!(said, Said::Expectation));
    let is_told = body.iter().any(|(line, said)| match (said, &own) {
        (Said::Statements { statements, is_step: false }, Said::Statements { statements: heads, .. }) if is_marked => {
            line.role == Role::Numbered || statements[0].condition.alternatives == heads[0].condition.alternatives
        }
        (said, _) => matches!(said, Said::Statements { .. } | Said::Unread { spoils: true, .. }),
    });
    match own {
        Said::Statements { .. } | Said::Unread { .. } if !is_told && (is_one_test || is_marked || is_expected) => {
            Some(own)
        }
        Said::Request(_) => Some(own),
        // "## Cart (/api/cart)", or a heading whose change is told again below.
        _ => {
            let request = lexer.tokens(&head.text).into_iter().find(|token| token.kind == Kind::Request)?;
            declaration(request.inner(), true, lexer).map(Said::Request)
        }
    }
}

/// The field of a line that names one and says nothing of it: "`price`:", "价格字段 `price`".
fn lone_field(text: &str, lexer: &Lexer) -> Option<String> {
    use Kind::{Article, Close, Colon, Field, Filler, Letter, Open};
    let mut tokens = lexer.tokens(text.get(..LONGEST_LINE).unwrap_or(text));
    tokens.retain(|token| !matches!(token.kind, Article | Close | Colon | Field | Filler | Letter | Open));
    matches!(tokens[..], [only] if only.is_marked()).then(|| tokens[0].inner().to_owned())
}

/// In bytes.
const LONGEST_LINE: usize = 2000;
