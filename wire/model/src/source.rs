//! Plans as people write them, read into the canonical [`Plan`] and written back.
//!
//! Text becomes a tree that knows where each value stood (`parse`, `tree`). One table lists the language
//! (`vocabulary`), and one walk over the tree follows it (`walk`). Files are reached only through [`Files`].

mod assemble;
mod error;
mod form;
mod omnipilot;
mod parse;
mod reference;
mod regexes;
mod scalar;
mod shape;
mod steps;
#[cfg(test)]
mod tests;
mod traffic;
mod tree;
mod vars;
mod vocabulary;
mod walk;
mod write;

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;
use serde_json::Value;

pub use self::{
    error::{Fault, FaultKind, PlanError},
    reference::{cheat_sheet, criteria_in_brief, fields_of, schema, steps_in_brief},
    shape::Shape,
    write::to_yaml,
};
use self::{tree::Origin, walk::Reader};
use crate::{
    device::Platform,
    plan::{Build, Plan},
    policy::Risk,
    selector::{ALL_PATTERNS_BYTES, Selector},
};

/// Reads a plan file, in YAML or JSON. `name` is shown in errors, handed to [`Files`], and is the default goal.
pub fn load(name: &str, bytes: &[u8], options: &Options, files: &dyn Files) -> Result<Plan, PlanError> {
    let reader = Reader::new(options, files);
    let root = parse::file(name, bytes, &reader.room)?;
    reader.plan(&root, Path::new(name).file_stem().and_then(|stem| stem.to_str()))
}

/// Reads a plan that is already JSON. With `{}`, the plan is made of the options alone.
pub fn load_value(value: &Value, options: &Options, files: &dyn Files) -> Result<Plan, PlanError> {
    let reader = Reader::new(options, files);
    let root = parse::value(Origin::Value, value, &reader.room)?;
    reader.plan(&root, None)
}

/// Reads one selector, as a plan would have it, from the value of `flag`.
pub fn load_selector(flag: &'static str, text: &str) -> Result<Selector, PlanError> {
    let options = Options::default();
    let reader = Reader::new(&options, &NoFiles);
    let node = parse::text(Origin::Flag(flag), text, &reader.room)?;
    let selector = reader.read(vocabulary::Kind::Selector, &node, &walk::Context::default())?;
    reader.regexes.check(ALL_PATTERNS_BYTES).map(|()| selector)
}

/// What the caller adds to a plan, or puts in place of the plan's own. Errors name each by its flag.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// They win over the plan's `vars`.
    pub vars: BTreeMap<String, String>,
    pub limits: Limits,
    pub platform: Option<Platform>,
    pub device: Option<String>,
    pub goal: Option<String>,
    pub app: Option<String>,
    /// Added to the plan's.
    pub labels: Vec<String>,
    /// Paths of builds, installed before the first step.
    pub install: Vec<String>,
    /// YAML or JSON, each a step or a list of them, run after the plan's.
    pub steps: Vec<String>,
    /// YAML or JSON, each a criterion or a list of them, added to the plan's.
    pub criteria: Vec<String>,
    /// Each becomes a `text_present`.
    pub assert_text: Vec<String>,
    pub max_steps: Option<usize>,
    pub max_duration_ms: Option<u64>,
    pub max_retries: Option<u32>,
    /// Added to what the plan asks for. It approves nothing.
    pub approved_risks: Vec<Risk>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// Of a plan with its aliases, includes and variables expanded.
    pub plan_bytes: usize,
    pub plan_nesting: usize,
    pub include_depth: usize,
}

/// The files that a plan names. A relative path starts at the folder of `from`, the name of the file in which the
/// path stands; `from` is `None` for a path from a flag or from [`load_value`]. An error is the cause, for people.
pub trait Files {
    /// An included file. Reading more than twice [`Limits::plan_bytes`] of it is of no use.
    fn read(&self, from: Option<&str>, path: &str) -> Result<File, String>;

    /// The build at one path, or the set of split APKs at several. Its `path` is replaced by the plan's spelling.
    fn build(&self, from: Option<&str>, paths: &[String]) -> Result<Build, String>;
}

pub struct File {
    /// Shown in errors, and the `from` of the paths inside. A cycle is told by a name that comes round again.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// For a caller whose plans may name no files.
pub struct NoFiles;

impl Files for NoFiles {
    fn read(&self, _: Option<&str>, _: &str) -> Result<File, String> {
        Err(NO_FILES.to_owned())
    }

    fn build(&self, _: Option<&str>, _: &[String]) -> Result<Build, String> {
        Err(NO_FILES.to_owned())
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { plan_bytes: 1 << 20, plan_nesting: 32, include_depth: 8 }
    }
}

const NO_FILES: &str = "a plan given this way cannot name files";
