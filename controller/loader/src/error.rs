//! What is wrong with a plan and where, for whoever must fix it.

use std::{fmt, ops::Deref};

use serde::Serialize;
use tapproof_screen::text::{nearest, printable};
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
};

/// A boxed [`Fault`], whose fields it shows.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlanError(pub Box<Fault>);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Fault {
    #[serde(flatten)]
    pub kind: FaultKind,
    /// The file's name, or the flag that gave the value.
    pub file: Option<String>,
    /// From 1.
    pub line: Option<usize>,
    /// From 1, in characters.
    pub column: Option<usize>,
    /// Such as `steps[2].tap.times`, with lists counted from 0. Empty for the document as a whole.
    pub path: String,
    pub cause: String,
    pub hint: Option<String>,
    /// The line as it was written, made printable, and cut around the column if it is long.
    pub source_line: Option<String>,
    /// How many characters of `source_line` come before the fault.
    #[serde(skip)]
    pub(super) caret: usize,
    /// `file:line` of each `include` that led here, the innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub included_from: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", content = "platforms", rename_all = "snake_case")]
pub enum FaultKind {
    #[default]
    Invalid,
    /// The plan differs by platform and none is known. It names these; load it again with `Options::platform`.
    NeedsPlatform(Vec<Platform>),
    /// The file is a list of steps, for other plans to include. A search of a folder passes it over.
    Fragment,
}

impl PlanError {
    pub(super) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Hints at the known word that `word` is a slip for, else lists them all.
    pub(super) fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        match nearest(word, known.iter().copied()) {
            Some(meant) => self.hint(format!("did you mean `{meant}`?")),
            None if known.is_empty() => self,
            None => self.hint(format!("use one of: {}", known.join(", "))),
        }
    }

    pub(super) fn in_row(mut self, label: &str) -> Self {
        self.0.cause += &format!(" (for the row `{label}` of `data`)");
        self
    }

    pub(super) fn of_kind(mut self, kind: FaultKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Where and why, on one line.
    pub fn headline(&self) -> String {
        let parts = [self.position(), self.path.clone(), self.cause.clone()];
        printable(&parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "))
    }

    pub(super) fn position(&self) -> String {
        let numbers = [self.line, self.column].into_iter().flatten().map(|number| number.to_string());
        self.file.iter().cloned().chain(numbers).collect::<Vec<_>>().join(":")
    }
}

impl Deref for PlanError {
    type Target = Fault;

    fn deref(&self) -> &Fault {
        &self.0
    }
}

impl fmt::Display for PlanError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        if let (Some(line), Some(text)) = (self.line, &self.source_line) {
            let gutter = " ".repeat(line.to_string().len());
            write!(f, "\n  {line} | {text}\n  {gutter} | {}^", " ".repeat(self.caret))?;
        }
        self.included_from.iter().try_for_each(|place| write!(f, "\n  included from {}", printable(place)))?;
        self.0.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {}", printable(hint)))
    }
}

impl std::error::Error for PlanError {}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        let details = serde_json::to_value(&error).unwrap_or_default();
        let hint = error.0.hint.as_deref().map(printable);
        Self { hint, ..Self::new(Code::InvalidRequest, error.headline()).details(details) }
    }
}
