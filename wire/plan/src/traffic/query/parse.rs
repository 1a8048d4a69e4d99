//! From a query's text to its parts. `serde_json_path` says whether the text follows the RFC, and why not, but keeps
//! what it parsed to itself. So this reads only text that has passed, and checks nothing again.

use serde_json_path::JsonPath;

use super::{
    Query, Segment, Selector,
    filter::{self, Operand, Test, Wanted},
};
use crate::traffic::json::Json;

/// What is left to read.
struct Parser<'t>(&'t str);

impl Query {
    /// `describe` words the library's refusal.
    pub(in crate::traffic) fn parse(
        text: &str,
        describe: impl Fn(serde_json_path::ParseError) -> String,
    ) -> Result<Self, String> {
        JsonPath::parse(text).map_err(describe)?;
        let mut parser = Parser(text.strip_prefix('$').unwrap_or(text));
        let query = parser.query().filter(|_| parser.0.trim_start().is_empty());
        query.ok_or_else(|| format!("it has over {} parts, or a form that is not supported", Json::DEEPEST))
    }
}

impl<'t> Parser<'t> {
    fn query(&mut self) -> Option<Query> {
        let mut segments = Vec::new();
        loop {
            let descends = self.takes("..");
            let selectors = if self.takes("[") {
                let selectors = self.several(",", Self::selector)?;
                self.takes("]").then_some(selectors)?
            } else if !descends && !self.takes(".") {
                return (segments.len() <= Json::DEEPEST).then_some(Query { segments });
            } else if self.takes("*") {
                vec![Selector::All]
            } else {
                vec![Selector::Name(self.run(|c| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()).to_owned())]
            };
            segments.push(Segment { descends, selectors });
        }
    }

    fn selector(&mut self) -> Option<Selector> {
        if self.takes("*") {
            return Some(Selector::All);
        }
        if self.takes("?") {
            return self.test().map(Selector::Filter);
        }
        if let Some(quoted) = self.string() {
            return serde_json::from_str(&quoted).ok().map(Selector::Name);
        }
        let start = self.integer();
        if !self.takes(":") {
            return start.map(Selector::Index);
        }
        let end = self.integer();
        let step = self.takes(":").then(|| self.integer()).flatten();
        Some(Selector::Slice { start, end, step: step.unwrap_or(1) })
    }

    fn test(&mut self) -> Option<Test> {
        self.several("||", |parser| parser.several("&&", Self::simple_test).map(Test::All)).map(Test::Any)
    }

    fn simple_test(&mut self) -> Option<Test> {
        let not = |test| Test::Not(Box::new(test));
        if self.takes("!") {
            return self.simple_test().map(not);
        }
        if self.takes("(") {
            return self.test().filter(|_| self.takes(")"));
        }
        if let Some(function) = ["match", "search"].into_iter().find(|function| self.calls(function)) {
            let [text, pattern] = self.several(",", Self::operand)?.try_into().ok()?;
            return self.takes(")").then_some(Test::Matches { text, pattern, whole: function == "match" });
        }
        let left = self.operand()?;
        let Some(operator) = ["==", "!=", "<=", ">=", "<", ">"].into_iter().find(|operator| self.takes(operator))
        else {
            return Some(Test::Less(Operand::Literal("0".to_owned()), left.wanting(Wanted::Count)?));
        };
        let right = self.operand()?;
        let (lower, upper) = if operator.starts_with('>') { (right, left) } else { (left, right) };
        Some(match operator {
            "==" => Test::Equal(lower, upper),
            "!=" => not(Test::Equal(lower, upper)),
            "<" | ">" => Test::Less(lower, upper),
            _ => Test::Any(vec![Test::Less(lower.clone(), upper.clone()), Test::Equal(lower, upper)]),
        })
    }

    fn operand(&mut self) -> Option<Operand> {
        let functions = [("length", Wanted::Length), ("count", Wanted::Count), ("value", Wanted::OnlyValue)];
        if let Some((_, wanted)) = functions.into_iter().find(|(function, _)| self.calls(function)) {
            return self.operand()?.wanting(wanted).filter(|_| self.takes(")"));
        }
        if let Some(start) = ["$", "@"].into_iter().find(|start| self.takes(start)) {
            return Some(Operand::Places { from_root: start == "$", query: self.query()?, wanted: Wanted::Value });
        }
        let is_bare = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
        Some(Operand::Literal(self.string().unwrap_or_else(|| self.run(is_bare).to_owned())))
    }

    /// A string in either kind of quotes, as JSON.
    fn string(&mut self) -> Option<String> {
        let quote = ["'", "\""].into_iter().find(|quote| self.takes(quote))?;
        let (mut json, mut rest) = (String::from('"'), self.0.chars());
        loop {
            match rest.next()? {
                '\\' => match rest.next()? {
                    '\'' => json.push('\''),
                    escaped => json.extend(['\\', escaped]),
                },
                end if quote.starts_with(end) => break,
                '"' => json.push_str("\\\""),
                other => json.push(other),
            }
        }
        self.0 = rest.as_str();
        Some(json + "\"")
    }

    fn integer(&mut self) -> Option<i64> {
        self.run(|c| c.is_ascii_digit() || c == '-').parse().ok()
    }

    fn several<T>(&mut self, between: &str, mut one: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut all = vec![one(self)?];
        while self.takes(between) {
            all.push(one(self)?);
        }
        Some(all)
    }

    fn calls(&mut self, function: &str) -> bool {
        self.takes(function) && self.takes("(")
    }

    /// Passes over any spaces, and then over the token if that is next.
    fn takes(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn run(&mut self, belongs: impl Fn(char) -> bool) -> &'t str {
        let start = self.0.trim_ascii_start();
        self.0 = start.trim_start_matches(belongs);
        &start[..start.len() - self.0.len()]
    }
}

impl Operand {
    /// What a function makes of it.
    fn wanting(self, wanted: Wanted) -> Option<Self> {
        match self {
            Self::Places { from_root, query, wanted: Wanted::Value | Wanted::OnlyValue } => {
                Some(Self::Places { from_root, query, wanted })
            }
            Self::Literal(text) if wanted == Wanted::Length => {
                let length = Json::parse(&text).and_then(filter::length);
                Some(Self::Literal(length.map(|length| length.to_string()).unwrap_or_default()))
            }
            Self::Places { .. } | Self::Literal(_) => None,
        }
    }
}
