//! Plans as people write them, read into the canonical [`Plan`] and written back.
//!
//! Text becomes a tree that knows where each value stood (`parse`, `tree`). One table lists the language
//! (`vocabulary`), and one walk over the tree follows it (`walk`). Files are reached only through [`Files`].

mod assemble;
pub mod audit;
mod browser;
mod code;
mod error;
pub mod files;
mod form;
mod logic;
pub mod maestro;
mod omnipilot;
mod parse;
mod reference;
mod regexes;
mod rows;
mod scalar;
pub mod search;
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
use tapproof_plan::{Build, Plan, PlanFile, policy::Risk};
use tapproof_screen::selector::{ALL_PATTERNS_BYTES, Selector};
use tapproof_types::device::Platform;

use self::{
    code::Checker,
    tree::{Node, Origin, Read},
    walk::Reader,
};
pub use self::{
    error::{Fault, FaultKind, PlanError},
    reference::{cheat_sheet, criteria_in_brief, fields_of, schema, steps_in_brief},
    shape::Shape,
    write::to_yaml,
};

/// Reads a plan file, in YAML or JSON, or a Maestro flow: one plan, or one for each row of its `data`. `name` is shown in errors, handed to
/// [`Files`], and is the default goal.
pub fn load_all(name: &str, bytes: &[u8], options: &Options, files: &dyn Files) -> Result<Vec<Plan>, PlanError> {
    if parse::is_flow(bytes, options.limits) {
        return maestro::load(name, bytes, options, files).map(|plan| vec![plan]);
    }
    read(Some((name, bytes)), &Value::Null, options, files).map(|(plans, _)| plans)
}

/// The same for a plan that is already JSON. With `{}`, the plan is made of the options alone.
pub fn load_all_from_value(value: &Value, options: &Options, files: &dyn Files) -> Result<Vec<Plan>, PlanError> {
    read(None, value, options, files).map(|(plans, _)| plans)
}

/// [`load_all`] for a caller that can take only one plan.
pub fn load(name: &str, bytes: &[u8], options: &Options, files: &dyn Files) -> Result<Plan, PlanError> {
    if parse::is_flow(bytes, options.limits) {
        return maestro::load(name, bytes, options, files);
    }
    read(Some((name, bytes)), &Value::Null, options, files).and_then(only_one)
}

pub fn load_value(value: &Value, options: &Options, files: &dyn Files) -> Result<Plan, PlanError> {
    read(None, value, options, files).and_then(only_one)
}

/// Reads the file if there is one, else the value.
fn read(file: Option<(&str, &[u8])>, value: &Value, options: &Options, files: &dyn Files) -> Read<(Vec<Plan>, Node)> {
    let checker = Checker::default();
    let reader = Reader::new(options, files, &checker);
    let root = match file {
        Some((name, bytes)) => parse::file(name, bytes, &reader.room)?,
        None => parse::value(Origin::Value, value, &reader.room)?,
    };
    let is_config = file.is_some_and(|(name, _)| Path::new(name).file_stem().is_some_and(|stem| stem == "config"));
    if root.get("steps").or(root.get("success_criteria")).is_none()
        && (is_config || (root.get("flows").is_some() && maestro::workspace::is_config(&root)))
    {
        return Err(root
            .error("these are the settings of a Maestro workspace, and no plan")
            .of_kind(FaultKind::Fragment));
    }
    let default_goal = file.and_then(|(name, _)| Path::new(name).file_stem()?.to_str());
    Ok((reader.plans(&root, default_goal)?, root))
}

fn only_one((plans, root): (Vec<Plan>, Node)) -> Read<Plan> {
    let several =
        |_| root.get("data").unwrap_or(&root).error("`data` makes several tasks, and only one can be run this way");
    <[Plan; 1]>::try_from(plans).map(|[plan]| plan).map_err(several)
}

/// Reads one selector, as a plan would have it, from the value of `flag`.
pub fn load_selector(flag: &'static str, text: &str) -> Result<Selector, PlanError> {
    let (options, checker) = (Options::default(), Checker::default());
    let reader = Reader::new(&options, &NoFiles, &checker);
    let node = parse::text(Origin::Flag(flag), text, &reader.room)?;
    let selector = reader.read(vocabulary::Kind::Selector, &node, &walk::Context::default())?;
    reader.regexes.check(ALL_PATTERNS_BYTES).map(|()| selector)
}

/// What the caller adds to a plan, or puts in place of the plan's own. Errors name each by its flag.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// They win over the plan's `vars`.
    pub vars: BTreeMap<String, String>,
    /// Further variables for a flow, which `vars` win over.
    pub flow_vars: BTreeMap<String, String>,
    /// The secrets that the caller has. In a flow, each is a variable of its own name.
    pub secrets: Vec<String>,
    /// For a web flow, in place of Maestro's own.
    pub viewport: Option<String>,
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
    pub show_browser: bool,
    /// The caller will put a flow's AI commands to a model.
    pub has_model: bool,
    /// A picture that does not match is to become its baseline.
    pub update_baselines: bool,
    /// For what a language model wrote after reading a screen: it may have no expression, logic or request.
    pub refuses_code: bool,
    /// For an audit: it gets what shows only in the text, and each step gets its place.
    pub remarks: Option<audit::Remarks>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// The size limit for a plan with its aliases, includes and variables expanded.
    pub plan_bytes: usize,
    pub plan_nesting: usize,
    pub include_depth: usize,
}

/// The files that a plan names. A relative path starts at the folder of `from`, the name of the file in which the
/// path stands; `from` is `None` for a path from a flag or from [`load_value`]. An error is the cause, for people.
pub trait Files {
    /// An included file, a script or a table. Reading more than twice [`Limits::plan_bytes`] of it is of no use.
    fn read(&self, from: Option<&str>, path: &str) -> Result<File, String>;

    /// The build at one path, or the set of split APKs at several. Its `path` is replaced by the plan's spelling.
    fn build(&self, from: Option<&str>, paths: &[String]) -> Result<Build, String>;

    /// A file that is to travel with the plan as it is. Its `path` is replaced likewise.
    fn file(&self, _from: Option<&str>, _path: &str) -> Result<PlanFile, String> {
        Err(NO_FILES.to_owned())
    }

    /// The names in a folder, if there is one.
    fn list(&self, _from: Option<&str>, _folder: &str) -> Vec<String> {
        Vec::new()
    }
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
