//! A case: one thing to do to one request's response, what the app should then do, and where that was written.
//! It knows nothing of devices, or of how the app is brought to make the request.

mod assets;
mod request;

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tapproof_plan::{
    Change, ChangeAction, Criterion, Intercept,
    template::{self, Piece},
    traffic::FieldPath,
};
use tapproof_screen::text::quote;
use tapproof_types::error::Error;

pub(crate) use self::request::PUNCTUATION;
pub use self::{assets::Assets, request::Request};
use crate::bad_input;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// It stays the same while the name, request and effects do, wherever the case moves to.
    pub id: String,
    pub name: String,
    /// The heading that it stands under. Empty for none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub feature: String,
    pub request: Request,
    #[serde(flatten)]
    pub effects: Effects,
    /// What the app should do, in the author's words. Empty if they did not say.
    #[serde(default)]
    pub expected: String,
    /// They cover all of `expected`. With none, the outcome is for a reviewer to decide.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub criteria: Vec<Criterion>,
    #[serde(default, skip_serializing_if = "Assets::is_empty")]
    pub assets: Assets,
    pub source: Source,
}

/// What is done to the response. Its strings are plain text, not templates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Effects {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Sent as it is, in place of the server's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_ms: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drop: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// As the caller named it.
    pub file: String,
    /// From 1.
    pub line: usize,
    /// What stands on that line.
    pub quote: String,
    /// A model offered the case, for a line that was not understood.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_model: bool,
}

/// What one file gave.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Extraction {
    /// What tells the file from any other: its whole path, where it has one.
    #[serde(skip)]
    pub origin: String,
    pub cases: Vec<Case>,
    pub skipped: Vec<Skipped>,
}

/// Text that is part of no case.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Skipped {
    pub line: usize,
    pub text: String,
    pub reason: String,
}

impl Case {
    /// The step that makes this case happen to `request`, which is the case's own with its gaps settled.
    /// Assets come before the case's changes.
    pub fn intercept(&self, request: &Request) -> Intercept {
        let Effects { changes, status, body, delay_ms, drop } = self.effects.clone();
        // A dropped request has no response for an asset to be laid over.
        let (mocked, of_assets) = if drop { Default::default() } else { self.assets.compile() };
        let templated =
            |Change { path, action, value }| Change { path: literal(&path), action, value: value.map(literal_json) };
        Intercept {
            url: literal(&request.pattern()),
            method: request.method.clone(),
            request_body: None,
            changes: of_assets.into_iter().chain(changes).map(templated).collect(),
            status,
            body: body.map(Value::String).or(mocked).map(literal_json),
            delay_ms,
            drop,
            forward: false,
        }
    }

    /// Every field that its changes and assets name.
    pub(crate) fn fields_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.effects.changes.iter_mut().map(|change| &mut change.path).chain(self.assets.fields_mut())
    }
}

impl Effects {
    /// Why no `intercept` could do this, if none could.
    pub(crate) fn check(&self) -> Result<(), String> {
        self.changes.iter().try_for_each(|change| check_field(&change.path))?;
        let answers = !self.changes.is_empty() || self.status.is_some() || self.body.is_some();
        let changes_again = |(at, own): &(usize, &Change)| self.changes[..*at].iter().any(|old| old.path == own.path);
        let is_length = |value: &Value| value.as_u64().is_some_and(|n| (1..=Change::LONGEST_TEXT).contains(&n));
        let has_unfit_length =
            |own: &Change| own.action == ChangeAction::LongText && !own.value.as_ref().is_none_or(is_length);
        match self.changes.iter().enumerate().find(changes_again) {
            Some((_, change)) => Err(format!("it changes {} twice", quote(&change.path))),
            None if self.changes.iter().any(has_unfit_length) => {
                Err(format!("a text's length is from 1 to {}, in ASCII digits", Change::LONGEST_TEXT))
            }
            None if self.drop && answers => Err("a dropped request has no response to change".to_owned()),
            None if self.status.is_some_and(|status| !(200..600).contains(&status)) => {
                Err("a status is from 200 to 599".to_owned())
            }
            None if self.delay_ms.is_some_and(|ms| !(1..=LONGEST_DELAY_MS).contains(&ms)) => {
                Err("a delay is from 1 ms to an hour".to_owned())
            }
            None if *self == Self::default() => Err("it does nothing to the response".to_owned()),
            None => Ok(()),
        }
    }
}

impl Extraction {
    pub fn check_not_empty(&self) -> Result<(), Error> {
        if !self.cases.is_empty() {
            return Ok(());
        }
        let first = self.skipped.first().map(|line| format!("; line {}: {}", line.line, line.reason));
        Err(bad_input(format!("{} has no cases{}", self.origin, first.unwrap_or_default()))
            .hint("`tapproof cases extract FILE` says why each line was skipped"))
    }
}

/// `price null, status 500`
impl fmt::Display for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let change = |change: &Change| match &change.value {
            Some(value) => format!("{change} {value}"),
            None => change.to_string(),
        };
        let parts = (self.changes.iter().map(change))
            .chain(self.status.map(|status| format!("status {status}")))
            .chain(self.body.as_ref().map(|body| format!("body {}", quote(body))))
            .chain(self.delay_ms.map(|ms| format!("{ms} ms late")))
            .chain(self.drop.then(|| "dropped".to_owned()));
        f.write_str(&parts.collect::<Vec<_>>().join(", "))
    }
}

pub(crate) fn check_field(path: &str) -> Result<(), String> {
    path.parse::<FieldPath>().map(drop).map_err(|why| format!("{} is not a field path: {why}", quote(path)))
}

/// Text as a plan must hold it, for nothing in it to be taken for a variable.
pub fn literal(text: &str) -> String {
    template::join(&[Piece::Text(text)])
}

fn literal_json(value: Value) -> Value {
    match value {
        Value::String(text) => literal(&text).into(),
        Value::Array(items) => items.into_iter().map(literal_json).collect(),
        Value::Object(map) => map.into_iter().map(|(key, item)| (key, literal_json(item))).collect(),
        other => other,
    }
}

const LONGEST_DELAY_MS: u64 = 3_600_000;
