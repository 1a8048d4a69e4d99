//! Where in a line its title, its condition and its expectation stand. [`condition`] then reads the condition.

use super::{
    condition,
    condition::{Condition, Unread},
    token::{Lexer, Token, span},
    vocabulary::Kind,
};

/// A condition, and what the line says around it.
#[derive(Debug)]
pub(super) struct Statement {
    /// Its title, else the condition's own words.
    pub(super) name: String,
    pub(super) condition: Condition,
    pub(super) expected: String,
}

/// The statements of a line: one, unless a later sentence is a whole condition too.
pub(super) fn read(text: &str, lexer: &Lexer) -> Result<Vec<Statement>, Unread> {
    let tokens = lexer.tokens(text);
    let (mut starts, mut at, mut last) = (vec![0], 0, None::<Statement>);
    for sentence in tokens.split_inclusive(|token| token.kind == Kind::Stop) {
        if let Ok(own) = statement(text, sentence, lexer) {
            // After "Expected:", "`total` is 0" says what should be seen.
            let is_new = |last: &Statement| last.expected.is_empty() || !own.expected.is_empty();
            starts.extend(last.as_ref().filter(|last| is_new(last)).map(|_| at));
            last = Some(own).filter(|_| starts.last() == Some(&at) || last.is_none()).or(last);
        }
        at += sentence.len();
    }
    let ends = starts.iter().skip(1).copied().chain([tokens.len()]);
    starts.iter().zip(ends).map(|(&start, end)| statement(text, &tokens[start..end], lexer)).collect()
}

fn statement(text: &str, tokens: &[Token<'_>], lexer: &Lexer) -> Result<Statement, Unread> {
    if let Some((title, rest)) = titled(tokens)
        && let Ok(statement) = statement(text, rest, lexer)
    {
        return Ok(Statement { name: span(text, title).to_owned(), ..statement });
    }
    let first = (0..tokens.len()).find(|&at| is_change(tokens, at)).ok_or(Unread::NoChange)?;
    let (condition, expected) = match tokens[..first].iter().position(starts_expectation) {
        // "The page shows a dash when `price` is null"
        Some(outcome) => {
            let when = tokens[outcome..first].iter().position(|token| token.kind == Kind::When);
            let (expected, condition) = tokens.split_at(outcome + when.ok_or(Unread::NoChange)?);
            (condition, expected)
        }
        None => tokens.split_at(end_of_condition(tokens, first)?),
    };
    let is_edge = |token: &Token<'_>| {
        use Kind::{And, Arrow, Colon, Comma, Dash, Meanwhile, Stop, Then};
        matches!(token.kind, Stop | Comma | Colon | Dash | Arrow | Then | Meanwhile | And)
    };
    let (condition, expected) = (trimmed(condition, is_edge), trimmed(expected, is_edge));
    Ok(Statement {
        name: span(text, condition).to_owned(),
        condition: condition::read(text, condition, !expected.is_empty(), lexer)?,
        expected: span(text, expected).to_owned(),
    })
}

/// "No price: `price` is missing". What names a field, a request or an API is no title.
fn titled<'a, 't>(tokens: &'a [Token<'t>]) -> Option<(&'a [Token<'t>], &'a [Token<'t>])> {
    let colon = tokens.iter().position(|token| matches!(token.kind, Kind::Colon | Kind::Dash))?;
    let (title, rest) = (&tokens[..colon], &tokens[colon + 1..]);
    let is_specific = |token: &Token<'_>| token.is_marked() || token.kind == Kind::Request;
    let is_plain = title.last().is_some_and(|last| last.kind != Kind::Api) && !title.iter().any(is_specific);
    let says_nothing = || !(0..colon).any(|at| is_change(tokens, at));
    (is_plain && (rest.iter().any(is_specific) || says_nothing())).then_some((title, rest))
}

/// Whether the token is an effect, or a value in a place where one is given.
pub(super) fn is_change(tokens: &[Token<'_>], at: usize) -> bool {
    use Kind::{Arrow, Article, Code, Comma, Constant, Duration, Grouped, Is, Number, Or, Quoted, Returns, Set};
    let before = tokens[..at].iter().rfind(|token| token.kind != Article).map(|token| token.kind);
    let kind = tokens[at].kind;
    match kind {
        // The later ones of "0, 1 or 2" count because the first does.
        Number | Grouped | Constant(_) => {
            let is_listed =
                |token: &&Token<'_>| matches!(token.kind, Number | Grouped | Constant(_) | Comma | Or | Article);
            let before = tokens[..at].iter().rfind(|token| !is_listed(token)).map(|token| token.kind);
            before.is_some_and(|kind| matches!(kind, Is | Set | Returns | Arrow) || kind.is_effect())
        }
        Code | Quoted => matches!(before, Some(Is | Set | Returns)),
        Duration => tokens.iter().any(|token| token.kind == Returns),
        _ => kind.is_effect(),
    }
}

fn starts_expectation(token: &Token<'_>) -> bool {
    matches!(token.kind, Kind::Outcome | Kind::Then)
}

/// The place of the first token that is no longer part of the condition, whose first change is at `first`.
fn end_of_condition(tokens: &[Token<'_>], first: usize) -> Result<usize, Unread> {
    use Kind::{And, Api, Arrow, Colon, Comma, Dash, Field, Meanwhile, Or, Outcome, Request, Stop, Then, When};
    let is_marker = |token: &Token<'_>| matches!(token.kind, Then | Arrow | Meanwhile);
    let has_when = tokens[..first].iter().any(|token| token.kind == When);
    let has_marked = tokens[..first].iter().any(Token::is_marked);
    let mut last = first;
    for at in first + 1..tokens.len() {
        match tokens[at].kind {
            Then | Arrow | Meanwhile | Dash | Stop => return Ok(at),
            Outcome => {
                // The words before the verb are its subject, unless they are a field that the change still lacks.
                let rest = &tokens[last + 1..at];
                let owed = rest.iter().rposition(Token::is_marked).filter(|_| !has_marked);
                return Ok(last + 1 + owed.map_or(0, |owed| owed + 1));
            }
            Comma | Colon => {
                let rest = &tokens[at + 1..];
                let ends =
                    |token: &Token<'_>| is_marker(token) || matches!(token.kind, Comma | Colon | Dash | Stop | Outcome);
                let (clause, after) = rest.split_at(rest.iter().position(ends).unwrap_or(rest.len()));
                let has_change = (at + 1..=at + clause.len()).any(|at| is_change(tokens, at));
                let has_outcome = after.first().is_some_and(|token| token.kind == Outcome);
                let is_bare = |token: &Token<'_>| matches!(token.kind, Kind::Word | Kind::Letter | Kind::Subject);
                let goes_on = match clause.iter().any(is_bare) && !clause.iter().any(Token::is_marked) {
                    true if has_change && !has_outcome && !has_when && !has_marked => {
                        return Err(Unread::unclear(
                            "it is not clear where the change ends and the expectation begins",
                        ));
                    }
                    true => false,
                    false if has_outcome => has_change && clause.iter().any(|token| token.kind == Or),
                    // "When `price` is null, `total` is 0"
                    false if has_when && clause.iter().any(Token::is_marked) => {
                        matches!(clause[0].kind, And | Or) || rest.iter().any(is_marker)
                    }
                    false => has_change || clause.iter().any(|token| token.is_marked() || token.kind == Request),
                };
                if !goes_on {
                    return Ok(at);
                }
            }
            Request | Api | Field | Kind::Close | Kind::Number | Kind::Grouped | Kind::Duration => last = at,
            _ if is_change(tokens, at) => last = at,
            _ => {}
        }
    }
    Ok(tokens.len())
}

fn trimmed<'a, 't>(tokens: &'a [Token<'t>], is_edge: impl Fn(&Token<'t>) -> bool) -> &'a [Token<'t>] {
    let start = tokens.iter().position(|token| !is_edge(token)).unwrap_or(tokens.len());
    let end = tokens.iter().rposition(|token| !is_edge(token)).map_or(start, |last| last + 1);
    &tokens[start..end]
}
