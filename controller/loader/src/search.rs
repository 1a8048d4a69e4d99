//! From files and folders to plans: each file once for each row of its data, and for each platform if it differs by that.

mod find;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tapproof_plan::{Build, BuildKind, Plan, PlanFile};
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    ids::Digest,
};

use self::find::{Found, find, identity};
use crate::{FaultKind, File, Files, Options, PlanError, files::LocalFiles};

/// One plan file, one row of its `data`, or the plan that flags alone make.
pub struct Loaded {
    /// The file as the caller named it.
    pub source: Option<String>,
    /// Whether the plan's file gives other plans too.
    pub is_row: bool,
    pub reading: Reading,
}

pub enum Reading {
    One(Box<Plan>),
    /// The plan differs by platform and none was chosen, so it has been read for each.
    ByPlatform {
        plans: Vec<Plan>,
        named: Vec<Platform>,
        undecided: Error,
    },
}

pub struct Loader {
    options: Options,
    tags: Vec<String>,
    files: LocalFiles,
    /// What the file that is being read has included so far.
    included: RefCell<BTreeSet<PathBuf>>,
    is_for_running: bool,
}

impl Loader {
    /// With `tags`, only plans that have one of them are kept.
    pub fn new(options: Options, tags: Vec<String>, files: LocalFiles) -> Self {
        Self { options, tags, files, included: RefCell::default(), is_for_running: true }
    }

    /// For plans that will not run. Their builds, scripts and other files need not exist, and `.maestro` is searched.
    pub fn for_reading(self) -> Self {
        Self { is_for_running: false, ..self }
    }

    pub fn load_value(&self, plan: &Value) -> Result<Loaded, Error> {
        let load = |options: &Options| crate::load_value(plan, options, self).map(|plan| vec![plan]);
        Ok(Loaded { source: None, is_row: false, reading: self.read(load).map_err(explained)?.swap_remove(0) })
    }

    /// Every plan that these files and folders hold, or an error with every one that is bad.
    pub fn load_paths(&self, paths: &[PathBuf]) -> Result<Vec<Loaded>, Error> {
        let (plans, errors) = self.load_each(paths)?;
        if errors.is_empty() { Ok(plans) } else { Err(together(errors)) }
    }

    /// The plans that are good, and an error for each that is bad.
    pub fn load_each(&self, paths: &[PathBuf]) -> Result<(Vec<Loaded>, Vec<Error>), Error> {
        let load = |found: Found| (self.load_file(&found), self.included.take(), found);
        let files: Vec<_> = find(paths, &self.files, !self.is_for_running)?.into_iter().map(load).collect();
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
            return Ok((self.tagged(plans).unwrap_or_default(), errors));
        }
        if plans.is_empty() {
            let places = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
            return Err(bad_input(format!("there is no plan in {places}")).hint("plans end in .yaml, .yml or .json"));
        }
        Ok((self.tagged(plans)?, errors))
    }

    /// Where the builds of these plans are. Those that had to be packed last only as long as this loader.
    pub fn builds_of(&self, plans: &[Loaded]) -> BTreeMap<Digest, PathBuf> {
        plans.iter().flat_map(Loaded::plans).flat_map(|plan| self.files.builds_of(plan)).collect()
    }

    /// The list is empty for a file that a folder search found and that is only a list of steps.
    fn load_file(&self, found: &Found) -> Result<Vec<Loaded>, Error> {
        let name = found.path.display().to_string();
        let bytes =
            self.files.read_plan(&found.path).map_err(|cause| bad_input(format!("{name}: cannot read it: {cause}")))?;
        match self.read(|options| crate::load_all(&name, &bytes, options, self)) {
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
        let is_script = [".js", ".mjs"].iter().any(|ending| path.ends_with(ending));
        let file = match self.files.read(from, path) {
            Err(_) if is_script && !self.is_for_running => File { name: path.to_owned(), bytes: Vec::new() },
            file => file?,
        };
        self.included.borrow_mut().insert(identity(Path::new(&file.name), &self.files));
        Ok(file)
    }

    fn build(&self, from: Option<&str>, paths: &[String]) -> Result<Build, String> {
        match self.is_for_running {
            true => self.files.build(from, paths),
            false => Ok(Build { path: paths.join(", "), kind: BuildKind::Apk, digest: Digest::of(b""), bytes: 0 }),
        }
    }

    fn file(&self, from: Option<&str>, path: &str) -> Result<PlanFile, String> {
        // A JSON file to upload is no plan, though it lies among them.
        let beside = from.and_then(|from| Path::new(from).parent()).unwrap_or(Path::new(""));
        self.included.borrow_mut().insert(identity(&beside.join(path), &self.files));
        match self.is_for_running {
            true => self.files.file(from, path),
            false => Ok(PlanFile { path: path.to_owned(), digest: Digest::of(b""), bytes: 0 }),
        }
    }

    fn list(&self, from: Option<&str>, folder: &str) -> Vec<String> {
        self.files.list(from, folder)
    }
}

impl Loaded {
    pub fn plans(&self) -> &[Plan] {
        match &self.reading {
            Reading::One(plan) => std::slice::from_ref(plan),
            Reading::ByPlatform { plans, .. } => plans,
        }
    }

    /// The plan, or its readings for the platforms that it names.
    pub fn meant(&self) -> impl Iterator<Item = &Plan> {
        self.plans().iter().filter(|plan| match &self.reading {
            Reading::One(_) => true,
            Reading::ByPlatform { named, .. } => plan.platform.is_some_and(|platform| named.contains(&platform)),
        })
    }
}

/// What a suite is called in lists: its paths, or with none its plan's goal.
pub fn title_of(paths: &[PathBuf], first: Option<&Loaded>) -> String {
    let goal = first.filter(|_| paths.is_empty()).and_then(|loaded| Some(loaded.plans().first()?.goal.clone()));
    let named = || Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(" ");
    tapproof_screen::text::shorten(&goal.unwrap_or_else(named), 200)
}

/// The error with the plan's own line in its message.
pub fn explained(error: PlanError) -> Error {
    let mut without_hint = error.clone();
    without_hint.0.hint = None;
    Error { message: without_hint.to_string(), ..error.into() }
}

fn together(mut errors: Vec<Error>) -> Error {
    if errors.len() == 1 {
        return errors.remove(0);
    }
    let with_hint = |Error { message, hint, .. }: &Error| {
        hint.iter().fold(message.clone(), |said, hint| format!("{said}\n  hint: {hint}"))
    };
    let each: Vec<String> = errors.iter().map(with_hint).collect();
    bad_input(format!("{} plans are bad\n\n{}", errors.len(), each.join("\n\n"))).details(json!({ "errors": errors }))
}

fn bad_input(message: String) -> Error {
    Error::new(Code::InvalidRequest, message)
}
