//! Which flows Maestro would run for a command line, and in which order: its folders, their `config.yaml`, and tags.

use std::{
    collections::BTreeSet,
    fs,
    io::Read as _,
    path::{Path, PathBuf},
};

use regex::Regex;
use tapproof_types::error::{Code, Error};

use super::{About, args};
use crate::{
    Options, files, parse,
    tree::{Node, Read, same_word, short},
};

#[derive(Default)]
pub struct Choice {
    pub paths: Vec<PathBuf>,
    pub include_tags: Vec<String>,
    pub exclude_tags: Vec<String>,
    pub config: Option<PathBuf>,
}

#[derive(Default)]
pub struct Workspace {
    pub flows: Vec<FlowSource>,
    /// Those that tags leave out. They must be sound all the same.
    pub left_out: Vec<FlowSource>,
    /// How many of the first flows are in `flowsOrder`.
    pub ordered: usize,
    /// The rest of those is dropped once one has failed.
    pub stops_on_failure: bool,
    pub output_folder: Option<PathBuf>,
}

#[derive(Clone)]
pub struct FlowSource {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub about: About,
}

#[derive(Default)]
struct Config {
    globs: Option<Vec<String>>,
    include_tags: Vec<String>,
    exclude_tags: Vec<String>,
    order: Vec<String>,
    stops_on_failure: bool,
    output_folder: Option<PathBuf>,
}

impl Choice {
    pub fn workspace(&self, options: &Options) -> Result<Workspace, Error> {
        if let Some(missing) = self.paths.iter().find(|path| !path.exists()) {
            return Err(refused(format!("Flow path does not exist: {}", missing.display())));
        }
        let (folders, named): (Vec<&PathBuf>, Vec<&PathBuf>) = self.paths.iter().partition(|path| path.is_dir());
        let own_config = || {
            folders
                .iter()
                .flat_map(|own| ["config.yaml", "config.yml"].map(|name| own.join(name)))
                .find(|own| own.exists())
        };
        let config_path = self.config.clone().or_else(own_config);
        let config = config_path.as_deref().map(|path| Ok::<_, Error>(Config::of(&documents(path, options)?[0])?));
        let config = config.transpose()?.unwrap_or_default();
        let source = |path: PathBuf| {
            let bytes = content(&path, options)?;
            Ok::<_, Error>(FlowSource { about: super::about(&path.to_string_lossy(), &bytes, options)?, path, bytes })
        };
        let workspace = Workspace { output_folder: config.output_folder.clone(), ..Workspace::default() };
        if let ([], [only]) = (&folders[..], &named[..]) {
            return Ok(Workspace { flows: vec![source((*only).clone())?], ..workspace });
        }

        let mut paths: Vec<PathBuf> = named.into_iter().cloned().collect();
        for folder in folders {
            paths.extend(config.search(folder)?);
        }
        let is_config =
            |path: &Path| config_path.as_ref().is_some_and(|own| own.canonicalize().ok() == path.canonicalize().ok());
        paths.retain(|path| is_yaml(path) && !is_config(path) && !has_only_settings(path, options));
        if paths.is_empty() {
            return Err(refused("no flow was found")
                .hint("only a folder's top level is searched, unless `flows` in its config.yaml says more"));
        }
        let [wanted, unwanted] =
            [(&self.include_tags, &config.include_tags), (&self.exclude_tags, &config.exclude_tags)]
                .map(|(given, own)| [&given[..], own].concat());
        let has_one = |flow: &FlowSource, tags: &[String]| flow.about.tags.iter().any(|tag| tags.contains(tag));
        let all = paths.into_iter().map(source).collect::<Result<Vec<_>, _>>()?;
        let (mut flows, left_out): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|flow| (wanted.is_empty() || has_one(flow, &wanted)) && !has_one(flow, &unwanted));
        if flows.is_empty() {
            let (wanted, unwanted) = (wanted.join(", "), unwanted.join(", "));
            return Err(refused(format!(
                "Include / Exclude tags did not match any Flows: included [{wanted}], excluded [{unwanted}]"
            )));
        }
        let ordered = config.put_in_order(&mut flows)?;
        Ok(Workspace { flows, left_out, ordered, stops_on_failure: config.stops_on_failure, ..workspace })
    }
}

impl Config {
    fn of(root: &Node) -> Read<Self> {
        let texts = |map: &Node, key| {
            args::field(map, key).map(|list| list.items().iter().map(args::text).collect::<Read<Vec<_>>>()).transpose()
        };
        if !root.is_null() && root.pairs().is_none() {
            return Err(root.not("the settings of a workspace"));
        }
        let order = args::field(root, "executionOrder").cloned().unwrap_or_else(|| root.with_pairs([]));
        check_spelling(root, SETTINGS)?;
        check_spelling(&order, "flowsOrder continueOnFailure")?;
        Ok(Self {
            globs: texts(root, "flows")?,
            include_tags: texts(root, "includeTags")?.unwrap_or_default(),
            exclude_tags: texts(root, "excludeTags")?.unwrap_or_default(),
            order: texts(&order, "flowsOrder")?.unwrap_or_default(),
            stops_on_failure: !args::field(&order, "continueOnFailure").map_or(Ok(true), args::flag)?,
            output_folder: args::field(root, "testOutputDir").map(args::text).transpose()?.map(PathBuf::from),
        })
    }

    /// The files that its globs choose, by name.
    fn search(&self, top: &Path) -> Result<BTreeSet<PathBuf>, Error> {
        let globs = self.globs.clone().unwrap_or_else(|| vec!["*".to_owned()]);
        let compile = |glob: &String| Ok((glob.starts_with('!'), regex_of(glob.trim_start_matches('!'))?));
        let patterns = globs.iter().map(compile).collect::<Result<Vec<_>, Error>>()?;
        let goes_deep = globs.iter().any(|glob| glob.contains('/') || glob.contains("**"));
        let (mut open, mut found) = (vec![top.to_owned()], BTreeSet::new());
        while let Some(folder) = open.pop() {
            let unlisted = |error: std::io::Error| refused(format!("{}: cannot list it: {error}", folder.display()));
            for entry in fs::read_dir(&folder).map_err(unlisted)? {
                let entry = entry.map_err(unlisted)?;
                let path = entry.path();
                let name = path.strip_prefix(top).unwrap_or(&path).to_string_lossy().into_owned();
                let fits =
                    |excludes: bool| patterns.iter().any(|(own, pattern)| *own == excludes && pattern.is_match(&name));
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    open.extend(goes_deep.then_some(path));
                } else if fits(false) && !fits(true) {
                    found.insert(path);
                }
            }
        }
        Ok(found)
    }

    /// Moves the flows of `flowsOrder` to the front, up to its first name that none has, and says how many they are.
    fn put_in_order(&self, flows: &mut Vec<FlowSource>) -> Result<usize, Error> {
        let has = |name: &&String| flows.iter().any(|flow| flow.about.name == **name);
        let names: Vec<&String> = self.order.iter().take_while(has).collect();
        if let Some(first) = self.order.first().filter(|_| names.is_empty() && self.order.iter().any(|name| has(&name)))
        {
            return Err(refused(format!("Could not find flows needed for execution in order: {first}")));
        }
        let distinct: Vec<&String> =
            (0..names.len()).filter(|&at| !names[..at].contains(&names[at])).map(|at| names[at]).collect();
        if !names.starts_with(&distinct) {
            return Ok(0);
        }
        for (place, name) in distinct.iter().enumerate() {
            let flow = flows.iter().rposition(|flow| flow.about.name == **name).map(|at| flows.remove(at));
            flows.splice(place..place, flow);
        }
        Ok(distinct.len())
    }
}

/// Maestro passes over `exclude_tags` as over any unknown key, and so runs the flows that were to be left out.
fn check_spelling(map: &Node, known: &str) -> Read<()> {
    if map.is_null() {
        return Ok(());
    }
    for pair in map.pairs().ok_or_else(|| map.not(&format!("a map with {}", known.replace(' ', ", "))))? {
        if let Some(meant) = known.split(' ').find(|key| *key != &*pair.key && same_word(&pair.key, key)) {
            let error = pair.place.error(format!("`{}` would be ignored", short(&pair.key)));
            return Err(error.hint(format!("write it as `{meant}`")));
        }
    }
    Ok(())
}

/// A glob as Java reads it.
fn regex_of(glob: &str) -> Result<Regex, Error> {
    let (mut source, mut letters, mut is_in_group, mut is_in_class) =
        (String::new(), glob.chars().peekable(), false, false);
    while let Some(letter) = letters.next() {
        is_in_group = (is_in_group || letter == '{') && letter != '}';
        is_in_class = (is_in_class || letter == '[') && letter != ']';
        match letter {
            '*' if letters.next_if_eq(&'*').is_some() => source += ".*",
            '*' => source += "[^/]*",
            '?' => source += "[^/]",
            '{' => source += "(?:",
            ',' if is_in_group => source += "|",
            '}' => source += ")",
            '[' if letters.next_if_eq(&'!').is_some() => source += "[^",
            '[' | ']' => source.push(letter),
            '-' if is_in_class => source.push(letter),
            '\\' => source.extend(letters.next().map(|next| regex::escape(&next.to_string()))),
            _ => source += &regex::escape(&letter.to_string()),
        }
    }
    Regex::new(&format!("^(?:{source})$")).map_err(|_| refused(format!("`{glob}` under `flows` is not a pattern")))
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml")
        && path.file_stem().is_some_and(|stem| stem != "config")
}

fn has_only_settings(path: &Path, options: &Options) -> bool {
    documents(path, options).is_ok_and(|documents| documents.len() == 1 && is_config(&documents[0]))
}

/// Whether a document has nothing but the settings of a workspace.
pub(crate) fn is_config(root: &Node) -> bool {
    args::check_keys(root, SETTINGS).is_ok()
}

fn documents(path: &Path, options: &Options) -> Result<Vec<Node>, Error> {
    Ok(parse::documents(&path.to_string_lossy(), &content(path, options)?, &parse::Room::new(options.limits))?)
}

/// Enough of a file to see that it is over the limit.
fn content(path: &Path, options: &Options) -> Result<Vec<u8>, Error> {
    let (mut bytes, enough) = (Vec::new(), 2 * options.limits.plan_bytes as u64 + 3);
    let read = files::open(path).and_then(|file| file.take(enough).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| refused(format!("{}: cannot read it: {error}", path.display())))
}

fn refused(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidRequest, message)
}

const SETTINGS: &str =
    "flows includeTags excludeTags executionOrder baselineBranch notifications disableRetries platform testOutputDir";
