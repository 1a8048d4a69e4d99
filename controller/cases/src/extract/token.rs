//! A line's words as tokens. It knows which phrase each is, and nothing of what they mean together.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};
use tapproof_plan::ChangeAction;

use super::{
    pattern,
    vocabulary::{Kind, PHRASES},
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'t> {
    pub(super) kind: Kind,
    /// As it was written, quotes included.
    pub(super) text: &'t str,
    pub(super) start: usize,
}

pub(super) struct Lexer {
    aliases: Option<Regex>,
}

impl Lexer {
    pub(super) fn new(aliases: &[String]) -> Self {
        if aliases.is_empty() {
            return Self { aliases: None };
        }
        let mut aliases: Vec<String> = aliases.iter().map(|alias| regex::escape(alias.trim())).collect();
        aliases.sort_by_key(|alias| std::cmp::Reverse(alias.len()));
        // Thousands of aliases could pass the size that a regex may have; their fields then need backticks.
        Self { aliases: Regex::new(&anchored(&aliases.join("|"))).ok() }
    }

    pub(super) fn tokens<'t>(&self, text: &'t str) -> Vec<Token<'t>> {
        let (mut tokens, mut start) = (Vec::<Token<'t>>::new(), 0);
        while let Some(first) = text[start..].chars().next() {
            // Otherwise each quote that is never closed would be followed to the end of a huge line.
            let rest = &text[start..text.floor_char_boundary(start + LONGEST_TOKEN)];
            let before = tokens.last().filter(|last| last.end() == start).map(|last| last.kind);
            let found = if first.is_whitespace() { None } else { self.longest(rest, before) };
            let (kind, length) = found.unwrap_or((Kind::Letter, first.len_utf8()));
            if found.is_some() || first.is_alphanumeric() {
                tokens.push(Token { kind, text: &rest[..length], start }.refined());
            }
            start += length;
        }
        tokens
    }

    /// The kind of the one token that this text is, if it is one.
    pub(super) fn only(&self, text: &str) -> Option<Kind> {
        match self.tokens(text).as_slice() {
            [token] if token.text == text.trim() => Some(token.kind),
            _ => None,
        }
    }

    /// `before` is the token that touches this one.
    fn longest(&self, rest: &str, before: Option<Kind>) -> Option<(Kind, usize)> {
        use Kind::{Act, Code, Constant, Name, Number, Quoted, Request, Status, Verb, Word};
        // In `null/missing` a slash starts no path, and in `it's` an apostrophe no quotation.
        let is_glued =
            matches!(before, Some(Act(_) | Verb(_) | Constant(_) | Number | Status | Code | Quoted | Name | Word));
        let (set, patterns) = &*PATTERNS;
        let fitting = set.matches(rest).into_iter().map(|index| (patterns[index].0, &patterns[index].1));
        let found = self.aliases.iter().map(|aliases| (Name, aliases)).chain(fitting).filter_map(|(kind, pattern)| {
            let length = pattern.find(rest)?.end();
            let is_stray = is_glued && matches!(kind, Request | Quoted) && rest.starts_with(['/', '\'']);
            (length > 0 && !is_stray).then_some((kind, length))
        });
        found.reduce(|best, next| if next.1 > best.1 { next } else { best })
    }
}

impl<'t> Token<'t> {
    pub(super) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Without its quotes or backticks.
    pub(super) fn inner(&self) -> &'t str {
        let mut inner = self.text.chars();
        match inner.next().filter(|&first| "`\"'“‘「『".contains(first)) {
            Some(_) => inner.next_back().map_or("", |_| inner.as_str()),
            None => self.text,
        }
    }

    /// It can only be a field.
    pub(super) fn is_marked(&self) -> bool {
        matches!(self.kind, Kind::Code | Kind::Name)
    }

    /// Tells by its content what a word, or something in quotes, really is.
    fn refined(self) -> Self {
        static STRUCTURED: LazyLock<Regex> = LazyLock::new(|| pattern(r"[._\[$]|^[a-z]+[a-z0-9][A-Z]"));
        static WHOLE_REQUEST: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^(?:{})$", request())));
        let inner = self.inner().trim();
        let kind = match (self.kind, inner) {
            (Kind::Code | Kind::Quoted, _) if inner.contains('/') && WHOLE_REQUEST.is_match(inner) => Kind::Request,
            (Kind::Code, "null") => Kind::Act(ChangeAction::Null),
            (Kind::Code, "\"\"" | "''") => Kind::Act(ChangeAction::Empty),
            (Kind::Code, "[]") => Kind::Act(ChangeAction::EmptyArray),
            (Kind::Code, "{}") => Kind::Act(ChangeAction::EmptyObject),
            (Kind::Code, _) if inner.parse::<f64>().is_ok_and(f64::is_finite) => Kind::Number,
            (Kind::Word, _) if STRUCTURED.is_match(inner) => Kind::Name,
            (kind, _) => kind,
        };
        Self { kind, ..self }
    }
}

/// The text that these tokens cover.
pub(super) fn span<'t>(text: &'t str, tokens: &[Token<'_>]) -> &'t str {
    tokens.first().zip(tokens.last()).map_or("", |(first, last)| &text[first.start..last.end()])
}

/// The set says which patterns fit, and each of those then says how far.
static PATTERNS: LazyLock<(RegexSet, Vec<(Kind, Regex)>)> = LazyLock::new(|| {
    let phrases = PHRASES.iter().map(|(kind, phrase)| (*kind, anchored(phrase)));
    let shapes = [
        (Kind::Request, format!("^(?:{}|(?:{METHOD})(?-u:\\b))", request())),
        (Kind::Code, "^`[^`]+`".to_owned()),
        (Kind::Quoted, r#"^(?:"[^"]+"|'[^']+'|“[^”]+”|‘[^’]+’|「[^」]+」|『[^』]+』)"#.to_owned()),
        (Kind::Word, format!(r"^{NAME}(?:\.\.?(?:{NAME}|[0-9]+|\*)|\.{{0,2}}\[[^\]]*\])*(?:['’]s)?")),
    ];
    let sources: Vec<_> = phrases.chain(shapes).collect();
    let set = RegexSet::new(sources.iter().map(|(_, source)| source)).expect("valid regexes");
    (set, sources.iter().map(|(kind, source)| (*kind, pattern(source))).collect())
});

/// A phrase at the start of the text, which does not end in the middle of a Latin word.
fn anchored(phrase: &str) -> String {
    format!(r"^(?i:{})(?-u:\b|\b{{end-half}})", phrase.replace("[ _]", r"[\s_]").replace(' ', r"\s+"))
}

fn request() -> String {
    const PART: &str =
        r#"(?:[A-Za-z0-9_~%@*$=&?+/:.-]|\{[^{}\s]*\}+|<[A-Za-z_]+>)*(?:[A-Za-z0-9_*=/]|\{[^{}\s]*\}+|<[A-Za-z_]+>)"#;
    const HOST: &str = r"(?:[a-z0-9-]+\.)+(?:com|cn|net|org|io|dev|test|example|local)(?::[0-9]+)?|(?:localhost|[0-9]+(?:\.[0-9]+){3})(?::[0-9]+)?";
    format!(
        r"(?:(?i:{METHOD})\s+)?(?:(?i:https?)://{PART}|(?:{HOST})/(?:{PART})?|/{PART})|(?:{METHOD})\s+[a-z0-9.:-]+/{PART}"
    )
}

/// In bytes.
const LONGEST_TOKEN: usize = 2000;
const METHOD: &str = "GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS";
const NAME: &str = r"[\p{Latin}_$][\p{Latin}0-9_$]*(?:-[\p{Latin}0-9_]+)*";
