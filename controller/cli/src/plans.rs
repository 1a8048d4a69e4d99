//! From a command line to plans. Everything here happens before a daemon is started or a device touched.

mod find;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use clap::Args;
use serde_json::{Value, json};
use tapproof_loader::{FaultKind, File, Files, Options, PlanError, files::LocalFiles};
use tapproof_plan::{Build, Plan, PlanFile};
use tapproof_types::{device::Platform, error::Error, ids::Digest};

use self::find::{Found, find, identity};
use crate::{
    answer::{bad_input, count},
    context::Context,
    device_choice::DeviceChoice,
};

/// The flags that `run` and `check` share.
#[derive(Args, Default)]
pub(crate) struct PlanFlags {
    /// A value for ${NAME}, in place of the plan's own (repeatable)
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    vars: Vec<(String, String)>,
    /// Only plans with this tag (repeatable: any of them)
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    #[command(flatten)]
    device: DeviceChoice,
}

/// One plan file, one row of its `data`, or the plan that flags alone make.
pub(crate) struct Loaded {
    /// The file as the caller named it.
    pub(crate) source: Option<String>,
    /// Whether the plan's file gives other plans too.
    pub(crate) is_row: bool,
    pub(crate) reading: Reading,
}

pub(crate) enum Reading {
    One(Box<Plan>),
    /// The plan differs by platform and none was chosen, so it has been read for each.
    ByPlatform {
        plans: Vec<Plan>,
        named: Vec<Platform>,
        undecided: Error,
    },
}

pub(crate) struct Loader {
    options: Options,
    tags: Vec<String>,
    files: LocalFiles,
    /// What the file that is being read has included so far.
    included: RefCell<BTreeSet<PathBuf>>,
}

impl PlanFlags {
    pub(crate) fn new(vars: Vec<(String, String)>, device: DeviceChoice) -> Self {
        Self { vars, device, ..Self::default() }
    }
}

impl Loader {
    /// `options` holds whatever else the command lays over its plans.
    pub(crate) fn new(flags: PlanFlags, options: Options, context: &Context) -> Result<Self, Error> {
        let PlanFlags { vars, tags, device: DeviceChoice { device, platform, labels } } = flags;
        let (vars, limits) = (vars.into_iter().collect(), context.settings.section("limits")?);
        let options = for_flows(Options { vars, limits, platform, device, labels, ..options });
        let files = LocalFiles::new(&limits).max_build_bytes(context.settings.section("link.max_blob_bytes")?);
        Ok(Self { options, tags, files, included: RefCell::default() })
    }

    pub(crate) fn load_value(&self, plan: &Value) -> Result<Loaded, Error> {
        let load = |options: &Options| tapproof_loader::load_value(plan, options, self).map(|plan| vec![plan]);
        Ok(Loaded { source: None, is_row: false, reading: self.read(load).map_err(explained)?.swap_remove(0) })
    }

    /// Every plan that these files and folders hold, or an error with every one that is bad.
    pub(crate) fn load_paths(&self, paths: &[PathBuf]) -> Result<Vec<Loaded>, Error> {
        let load = |found: Found| (self.load_file(&found), self.included.take(), found);
        let files: Vec<_> = find(paths)?.into_iter().map(load).collect();
        // Only a file that nothing includes can excuse another, so that a cycle of includes is still an error.
        let included: BTreeSet<&PathBuf> = files.iter().flat_map(|(_, included, _)| included).collect();
        let roots = files.iter().filter(|(_, _, found)| !included.contains(&found.identity));
        let parts: BTreeSet<PathBuf> = roots.flat_map(|(_, included, _)| included).cloned().collect();

        let (mut plans, mut errors) = (Vec::new(), Vec::new());
        for (loaded, _, _) in files.into_iter().filter(|(_, _, found)| found.named || !parts.contains(&found.identity))
        {
            match loaded {
                Ok(loaded) => plans.extend(loaded),
                Err(error) => errors.push(error),
            }
        }
        if !errors.is_empty() {
            return Err(together(errors));
        }
        if plans.is_empty() {
            let places = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
            return Err(bad_input(format!("there is no plan in {places}")).hint("plans end in .yaml, .yml or .json"));
        }
        self.tagged(plans)
    }

    /// Where the builds of these plans are. Those that had to be packed last only as long as this loader.
    pub(crate) fn builds_of(&self, plans: &[Loaded]) -> BTreeMap<Digest, PathBuf> {
        plans.iter().flat_map(Loaded::plans).flat_map(|plan| self.files.builds_of(plan)).collect()
    }

    /// The list is empty for a file that a folder search found and that is only a list of steps.
    fn load_file(&self, found: &Found) -> Result<Vec<Loaded>, Error> {
        let name = found.path.display().to_string();
        // UTF-16 takes twice the room, and one byte more lets the loader see that the limit is passed.
        let enough = (self.options.limits.plan_bytes as u64).saturating_mul(2).saturating_add(3);
        let mut bytes = Vec::new();
        fs::File::open(&found.path)
            .and_then(|file| file.take(enough).read_to_end(&mut bytes))
            .map_err(|error| bad_input(format!("{name}: cannot read it: {error}")))?;
        match self.read(|options| tapproof_loader::load_all(&name, &bytes, options, self)) {
            Ok(rows) => {
                let is_row = rows.len() > 1;
                Ok(rows.into_iter().map(|reading| Loaded { source: Some(name.clone()), is_row, reading }).collect())
            }
            Err(error) if error.kind == FaultKind::Fragment && !found.named => Ok(Vec::new()),
            Err(error) => Err(explained(error)),
        }
    }

    /// Loads the plan once for each row of its data, and at least once.
    fn read(&self, load: impl Fn(&Options) -> Result<Vec<Plan>, PlanError>) -> Result<Vec<Reading>, PlanError> {
        let undecided = match load(&self.options) {
            Ok(plans) => return Ok(plans.into_iter().map(|plan| Reading::One(Box::new(plan))).collect()),
            Err(error) => error,
        };
        let FaultKind::NeedsPlatform(named) = undecided.kind.clone() else { return Err(undecided) };
        let mut rows = vec![Vec::new()];
        for &platform in Platform::ALL {
            match load(&Options { platform: Some(platform), ..self.options.clone() }) {
                Ok(plans) => {
                    rows.resize_with(rows.len().max(plans.len()), Vec::new);
                    rows.iter_mut().zip(plans).for_each(|(row, plan)| row.push(plan));
                }
                Err(error) if named.contains(&platform) => return Err(error),
                Err(_) => {}
            }
        }
        let undecided = explained(undecided);
        let reading = |plans| Reading::ByPlatform { plans, named: named.clone(), undecided: undecided.clone() };
        Ok(rows.into_iter().map(reading).collect())
    }

    fn tagged(&self, mut plans: Vec<Loaded>) -> Result<Vec<Loaded>, Error> {
        let tags_of = |loaded: &Loaded| Vec::from_iter(loaded.plans().iter().flat_map(|plan| plan.tags.clone()));
        let known: BTreeSet<String> = plans.iter().flat_map(tags_of).collect();
        plans.retain(|loaded| self.tags.is_empty() || tags_of(loaded).iter().any(|tag| self.tags.contains(tag)));
        if plans.is_empty() {
            let known = if known.is_empty() { "none".to_owned() } else { Vec::from_iter(known).join(", ") };
            let error = bad_input(format!("no plan has the tag {}", self.tags.join(" or ")));
            return Err(error.hint(format!("their tags are: {known}")));
        }
        Ok(plans)
    }
}

impl Files for Loader {
    fn read(&self, from: Option<&str>, path: &str) -> Result<File, String> {
        let file = self.files.read(from, path)?;
        self.included.borrow_mut().insert(identity(Path::new(&file.name)));
        Ok(file)
    }

    fn build(&self, from: Option<&str>, paths: &[String]) -> Result<Build, String> {
        self.files.build(from, paths)
    }

    fn file(&self, from: Option<&str>, path: &str) -> Result<PlanFile, String> {
        // A JSON file to upload is no plan, though it lies among them.
        let beside = from.and_then(|from| Path::new(from).parent()).unwrap_or(Path::new(""));
        self.included.borrow_mut().insert(identity(&beside.join(path)));
        self.files.file(from, path)
    }

    fn list(&self, from: Option<&str>, folder: &str) -> Vec<String> {
        self.files.list(from, folder)
    }
}

impl Loaded {
    pub(crate) fn plans(&self) -> &[Plan] {
        match &self.reading {
            Reading::One(plan) => std::slice::from_ref(plan),
            Reading::ByPlatform { plans, .. } => plans,
        }
    }
}

/// Adds what flows take from the caller's environment: its secrets, and each variable that starts with `MAESTRO_`.
pub(crate) fn for_flows(mut options: Options) -> Options {
    let text =
        |(name, value): (std::ffi::OsString, std::ffi::OsString)| name.into_string().ok().zip(value.into_string().ok());
    for (name, value) in std::env::vars_os().filter_map(text).filter(|(_, value)| !value.is_empty()) {
        options.secrets.extend(name.strip_prefix("TAPPROOF_SECRET_").map(str::to_owned));
        if name.starts_with("MAESTRO_") && !name.starts_with("MAESTRO_SHARD_") {
            options.flow_vars.insert(name, value);
        }
    }
    options
}

/// The error with the plan's own line in its message.
pub(crate) fn explained(error: PlanError) -> Error {
    let mut without_hint = error.clone();
    without_hint.0.hint = None;
    Error { message: without_hint.to_string(), ..error.into() }
}

fn together(mut errors: Vec<Error>) -> Error {
    if errors.len() == 1 {
        return errors.remove(0);
    }
    let each: Vec<String> = errors.iter().map(crate::answer::explain).collect();
    bad_input(format!("{} are bad\n\n{}", count(errors.len(), "plan"), each.join("\n\n")))
        .details(json!({ "errors": errors }))
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
