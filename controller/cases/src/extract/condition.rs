//! Reads a condition, such as "`price` is null or missing in GET /api/cart", into fields and effects. Every word must
//! have its place. [`combine`] then says which of them go together.

mod combine;

use serde_json::Value;
use tapproof_plan::ChangeAction;
use tapproof_screen::text::quote;

pub(super) use self::combine::merge;
use self::combine::{Item, Joint, Part};
use super::{
    token::{Lexer, Token, span},
    vocabulary::Kind,
};
use crate::case::{Effects, Request};

#[derive(Debug)]
pub(super) struct Condition {
    pub(super) request: Request,
    /// The word by which it names a request that it does not spell out: `cart`, of "the cart API".
    pub(super) called: Option<String>,
    /// One for each case.
    pub(super) alternatives: Vec<Effects>,
}

/// Why a line is no case.
#[derive(Debug, PartialEq)]
pub(super) enum Unread {
    /// It does not look like one.
    NoChange,
    NoField,
    /// It looks like one, and reading it would take a guess.
    Unclear(String),
}

struct Reader<'a, 't> {
    text: &'t str,
    lexer: &'a Lexer,
    request: Request,
    called: Option<String>,
    parts: Vec<Part>,
    joint: Joint,
    /// Words that have not found their place yet.
    loose: Vec<Token<'t>>,
    /// The last of `is`, `set to` and `returns` since a field.
    verb: Option<Kind>,
    after_article: bool,
    after_field_word: bool,
}

pub(super) fn read(
    text: &str,
    tokens: &[Token<'_>],
    has_expectation: bool,
    lexer: &Lexer,
) -> Result<Condition, Unread> {
    let mut reader = Reader {
        text,
        lexer,
        request: Request::default(),
        called: None,
        parts: Vec::new(),
        joint: Joint::None,
        loose: Vec::new(),
        verb: None,
        after_article: false,
        after_field_word: false,
    };
    let tokens = without_glosses(tokens);
    (0..tokens.len()).try_for_each(|at| reader.take(&tokens, at))?;
    reader.place_loose()?;
    let has = |kind| tokens.iter().any(|token| token.kind == kind);
    let is_a_test = has_expectation || has(Kind::Request) || has(Kind::Api);
    let alternatives = combine::combine(&reader.parts, has(Kind::Each), has(Kind::Together), is_a_test)?;
    Ok(Condition { request: reader.request, called: reader.called, alternatives })
}

impl<'t> Reader<'_, 't> {
    fn take(&mut self, tokens: &[Token<'t>], at: usize) -> Result<(), Unread> {
        use Kind::*;
        let (token, rest) = (tokens[at], &tokens[at + 1..]);
        let has = |kind| tokens.iter().any(|token| token.kind == kind);
        let whole = |effects| Item::Whole(effects);
        match token.kind {
            Hazard => return Err(Unread::unclear(format!("a case cannot say {}", quote(token.text)))),
            Grouped => return Err(one_or_several(token)),
            Length if token.text.contains(',') => return Err(one_or_several(token)),
            Code | Quoted if self.expects_value(rest) => self.written_value(token)?,
            Code | Name => self.marked_field(token.inner())?,
            Quoted if self.after_field_word || self.lexer.only(token.inner()) == Some(Name) => {
                self.marked_field(token.inner())?;
            }
            Quoted | Word | Letter | Subject | Meanwhile | Outcome | Then => self.loose.push(token),
            Article => self.after_article = true,
            Filler | Each | Together | Open | Close => {}
            Field => {
                // "the price field", or else "the product's field price"
                let names_the_last = !rest.first().is_some_and(|next| matches!(next.kind, Word | Quoted | Code | Name));
                self.after_field_word = true;
                if names_the_last { self.place_loose()? } else { self.loose.clear() }
            }
            Api if self.is_after_effect() || self.has_open_field() || self.loose.is_empty() => self.place_loose()?,
            Api => self.api_name(tokens[at - 1])?,
            Request => {
                self.drop_context();
                self.place_loose()?;
                self.request(token.inner())?;
            }
            When => self.loose.clear(),
            And | Or | Comma | Colon | Dash | Stop => {
                if token.kind != And && token.kind != Or {
                    self.drop_context();
                }
                self.place_loose()?;
                self.joint = self.joint.max(Joint::of(token.kind));
            }
            Is | Set | Returns | Arrow => {
                self.place_loose()?;
                self.verb = Some(token.kind);
            }
            Act(action) => self.effect(Item::Change { action, value: None, is_loose: false })?,
            Verb(action) => self.effect(Item::Change { action, value: None, is_loose: true })?,
            Length => {
                let value = Some(Value::from(digits(token.text).round() as u64));
                self.effect(Item::Change { action: ChangeAction::LongText, value, is_loose: false })?;
            }
            Constant(json) => self.value(json, token)?,
            Number => self.value(token.inner().trim(), token)?,
            Status => self.status(token.text.contains(|c: char| c.is_ascii_digit()).then(|| digits(token.text)))?,
            Duration if has(Delay) || has(Timeout) || has(Returns) => {
                self.effect(whole(Effects { delay_ms: Some(millis(token.text)), ..Effects::default() }))?;
            }
            Duration => return Err(self.not_understood(&[token])),
            Delay if has(Duration) => self.place_loose()?,
            Delay => return Err(Unread::unclear("it does not say how long the delay is, as in \"delayed by 5 s\"")),
            Timeout => {
                let delay_ms = (!has(Duration)).then_some(TIMEOUT_MS);
                self.effect(whole(Effects { delay_ms, drop: true, ..Effects::default() }))?;
            }
            Drop => self.effect(whole(Effects { drop: true, ..Effects::default() }))?,
            Body(body) => self.effect(whole(Effects { body: Some(body.to_owned()), ..Effects::default() }))?,
        }
        Ok(())
    }

    fn push(&mut self, item: Item) {
        self.parts.push(Part { joint: std::mem::take(&mut self.joint), item });
        (self.after_article, self.after_field_word) = (false, false);
    }

    fn effect(&mut self, item: Item) -> Result<(), Unread> {
        self.place_loose()?;
        self.push(item);
        Ok(())
    }

    fn has_open_field(&self) -> bool {
        matches!(self.parts.last(), Some(Part { item: Item::Field { .. }, .. }))
    }

    fn is_after_effect(&self) -> bool {
        !self.parts.is_empty() && !self.has_open_field() && self.joint == Joint::None
    }

    /// Whether something in quotes or backticks is a value here, rather than a field.
    fn expects_value(&self, rest: &[Token<'_>]) -> bool {
        let says_more = rest.iter().any(|token| token.kind.is_effect() || matches!(token.kind, Kind::Is | Kind::Set));
        let follows = match self.parts.last().map(|part| &part.item) {
            Some(Item::Field { .. }) => self.joint == Joint::None,
            Some(Item::Change { .. }) => matches!(self.joint, Joint::Or | Joint::Comma) && !says_more,
            Some(Item::Whole(_)) | None => !says_more && self.verb == Some(Kind::Returns),
        };
        follows && self.verb.is_some() && self.loose.is_empty()
    }

    fn written_value(&mut self, token: Token<'t>) -> Result<(), Unread> {
        let (text, is_set) = (token.inner(), self.verb == Some(Kind::Set));
        let json = serde_json::from_str::<Value>(text).ok();
        if !self.parts.iter().any(|part| matches!(part.item, Item::Field { .. })) {
            let is_document = json.is_some_and(|json| json.is_object() || json.is_array());
            let body = Some(text.to_owned()).filter(|_| is_document).ok_or_else(|| self.not_understood(&[token]))?;
            return self.effect(Item::Whole(Effects { body: Some(body), ..Effects::default() }));
        }
        match (self.lexer.only(text), token.kind) {
            (Some(Kind::Act(action)), Kind::Code) if !is_set => {
                self.effect(Item::Change { action, value: None, is_loose: false })
            }
            (Some(Kind::Act(_)), _) if !is_set => Err(Unread::unclear(format!(
                "{} could be a change or a text; unquote it, or write \"set to\"",
                token.text
            ))),
            (_, Kind::Code) => self.set(json.unwrap_or_else(|| text.into())),
            _ => self.set(text.into()),
        }
    }

    /// A number or a constant: a field's value where there is a field, and otherwise a status.
    fn value(&mut self, json: &str, token: Token<'t>) -> Result<(), Unread> {
        self.place_loose()?;
        let is_of_a_field = match self.parts.last().map(|part| &part.item) {
            Some(Item::Field { .. }) => true,
            Some(Item::Change { .. }) => self.verb != Some(Kind::Returns) || self.joint != Joint::And,
            Some(Item::Whole(_)) | None => false,
        };
        let is_exact = |value: &Value| !value.is_f64() || json.contains('.');
        match serde_json::from_str(json).ok().filter(is_exact) {
            Some(value) if is_of_a_field && self.verb.is_some() => self.set(value),
            Some(Value::Number(code)) if !is_of_a_field && json.len() == 3 => self.status(code.as_f64()),
            _ => Err(self.not_understood(&[token])),
        }
    }

    fn set(&mut self, value: Value) -> Result<(), Unread> {
        // "checkout returns 500", and "user is 'ada'", are no more likely to be about a field than not.
        let is_loose = self.verb == Some(Kind::Returns) || (value.is_string() && self.verb == Some(Kind::Is));
        self.effect(Item::Change { action: ChangeAction::Set, value: Some(value), is_loose })
    }

    fn status(&mut self, code: Option<f64>) -> Result<(), Unread> {
        self.effect(Item::Whole(Effects { status: Some(code.map_or(500, |code| code as u16)), ..Effects::default() }))
    }

    /// The words just before a marked field describe it: "the product's `price`".
    fn marked_field(&mut self, name: &str) -> Result<(), Unread> {
        let is_lone_word = matches!(self.loose[..], [Token { kind: Kind::Word, .. }]);
        if self.loose.iter().any(|token| token.kind == Kind::Quoted) || (self.has_open_field() && is_lone_word) {
            return Err(self.not_understood(&self.loose));
        }
        self.loose.clear();
        self.field(name, true, false);
        Ok(())
    }

    fn field(&mut self, name: &str, is_marked: bool, after_article: bool) {
        self.push(Item::Field { name: name.trim().to_owned(), is_marked, after_article });
        self.verb = None;
    }

    /// Loose words are a field if they are one Latin or quoted word, which Chinese words may describe.
    fn place_loose(&mut self) -> Result<(), Unread> {
        let loose = std::mem::take(&mut self.loose);
        let Some((last, before)) = loose.split_last() else { return Ok(()) };
        let is_named =
            matches!(last.kind, Kind::Word | Kind::Quoted) || (last.kind == Kind::Subject && self.after_field_word);
        if !is_named || before.iter().any(|token| token.text.is_ascii() || token.kind == Kind::Quoted) {
            return Err(self.not_understood(&loose));
        }
        self.field(last.inner(), self.after_field_word, self.after_article);
        Ok(())
    }

    /// Several words before anything else only set the scene: "On a new phone, ...".
    fn drop_context(&mut self) {
        let is_scene = self.loose.len() > 1 && self.loose.last().is_some_and(|last| last.kind != Kind::Quoted);
        let ends_with_field = self.loose.last().is_some_and(|last| last.kind == Kind::Word)
            && self.loose.iter().filter(|token| token.text.is_ascii()).count() == 1;
        if self.parts.is_empty() && is_scene && !ends_with_field {
            self.loose.clear();
        }
    }

    /// "the cart API", or else "price in the response".
    fn api_name(&mut self, before: Token<'t>) -> Result<(), Unread> {
        if self.loose.last().is_none_or(|last| last.start != before.start) {
            return self.place_loose();
        }
        let touches = |pair: &[Token<'_>]| self.text[pair[0].end()..pair[1].start].trim().is_empty();
        let start = self.loose.windows(2).rposition(|pair| !touches(pair)).map_or(0, |gap| gap + 1);
        self.called = Some(span(self.text, &self.loose.split_off(start)).to_owned());
        self.place_loose()
    }

    fn request(&mut self, text: &str) -> Result<(), Unread> {
        let named = Request::parse(text).map_err(Unread::Unclear)?;
        if named.or(&self.request) != self.request.or(&named) {
            return Err(Unread::unclear("it names more than one request"));
        }
        self.request = self.request.or(&named);
        Ok(())
    }

    fn not_understood(&self, tokens: &[Token<'_>]) -> Unread {
        let words = quote(span(self.text, tokens));
        Unread::unclear(format!("{words} is not understood; put a field in backticks, and a text in quotes"))
    }
}

impl Unread {
    pub(super) fn unclear(why: impl Into<String>) -> Self {
        Self::Unclear(why.into())
    }
}

fn one_or_several(number: Token<'_>) -> Unread {
    Unread::unclear(format!("{} could be one number or several; write 1500, or 1 or 500", quote(number.text)))
}

/// Leaves out plain words in brackets after a field: "`price` (the unit price)".
fn without_glosses<'t>(tokens: &[Token<'t>]) -> Vec<Token<'t>> {
    use Kind::{Article, Close, Filler, Letter, Open, Word};
    let (mut kept, mut rest) = (Vec::<Token<'t>>::new(), tokens);
    while let Some((token, after)) = rest.split_first() {
        let words = after.iter().take_while(|token| matches!(token.kind, Word | Letter | Article | Filler)).count();
        let is_gloss = token.kind == Open
            && kept.last().is_some_and(|last| last.is_marked() || last.kind == Word)
            && after.get(words).is_some_and(|token| token.kind == Close);
        kept.extend((!is_gloss).then_some(*token));
        rest = if is_gloss { &after[words + 1..] } else { after };
    }
    kept
}

/// The first number in the text.
fn digits(text: &str) -> f64 {
    let number = text.split(|c: char| !c.is_ascii_digit() && c != '.').find(|part| !part.is_empty());
    number.and_then(|number| number.parse().ok()).unwrap_or_default()
}

fn millis(duration: &str) -> u64 {
    let unit = duration.trim_start_matches(|c: char| !c.is_alphabetic()).to_lowercase();
    let is = |names: &[&str]| names.iter().any(|name| unit.starts_with(name));
    let each = if is(&["ms", "milli", "毫"]) {
        1.0
    } else if is(&["min", "分"]) {
        60_000.0
    } else {
        1000.0
    };
    (digits(duration) * each).round() as u64
}

/// How long a request that "times out" is held before its connection is broken.
const TIMEOUT_MS: u64 = 30_000;
