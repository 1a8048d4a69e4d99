//! A repair as an edit of the file that the person wrote, which keeps its comments, variables and encoding.
//!
//! Edits are guessed from the text, and the loader decides: an edit counts only if the edited files give exactly
//! the old plan with the new step. So no edit can reach the criteria.

use std::{cell::RefCell, collections::BTreeMap};
use tapproof_plan::PlanFile;

use serde_json::{Value, json};
use tapproof_loader::{File, Files, Options, to_yaml};
use tapproof_plan::{Build, Plan, StepPath};
use tapproof_protocol::task::TaskRecord;
use tapproof_types::saved;

use super::Repair;

pub struct Patch {
    /// In the unified format.
    pub diff: String,
    /// The file to write and its new content; or why no file can be edited, and the diff is of the plan as it ran.
    pub edit: Result<(String, Vec<u8>), String>,
}

/// The plan's files, noted as they are read, with one of them perhaps changed.
struct Overlay<'a> {
    files: &'a dyn Files,
    read: RefCell<BTreeMap<String, Vec<u8>>>,
    changed: Option<(&'a str, &'a str)>,
}

impl Repair {
    /// `options` has the variables with which the plan was run.
    pub fn patch(&self, record: &TaskRecord, options: &Options, files: &dyn Files) -> Patch {
        match self.edit(record, options, files) {
            Ok(patch) => patch,
            Err(why) => {
                let [before, after] = [&record.spec, &self.applied(&record.spec, &self.path)].map(to_yaml);
                Patch { diff: diff(&format!("task {:.8}", record.task_id), &before, &after), edit: Err(why) }
            }
        }
    }

    fn edit(&self, record: &TaskRecord, options: &Options, files: &dyn Files) -> Result<Patch, String> {
        let source = record.source.as_deref().ok_or("the task did not come from a file")?;
        let options = Options { platform: record.spec.platform, ..options.clone() };
        let load = |changed| {
            let overlay = Overlay { files, read: RefCell::default(), changed };
            let file = overlay.read(None, source)?;
            let plan = tapproof_loader::load(&file.name, &file.bytes, &options, &overlay)
                .map_err(|error| error.cause.clone())?;
            Ok::<_, String>((plan, overlay.read.into_inner()))
        };
        let (plan, read) = load(None)?;
        // `--install` puts steps before the file's own.
        let mut places = plan.outline().into_iter().filter(|(path, step)| *path <= self.path && **step == self.before);
        let (at, _) = places.next_back().ok_or_else(|| format!("{source} has changed since, or needs its --var"))?;
        let wanted = self.applied(&plan, &at);
        let texts: Vec<_> =
            read.iter().filter_map(|(name, bytes)| Some((name, bytes, saved::text(bytes).ok()?))).collect();
        let guesses = |guess: fn(&Self, &str) -> Vec<String>| {
            texts.iter().flat_map(move |file| guess(self, &file.2).into_iter().map(move |edited| (file, edited)))
        };
        let guesses: Vec<_> = guesses(Self::with_word_replaced).chain(guesses(Self::with_step_rewritten)).collect();
        let is_right = |name, edited| load(Some((name, edited))).is_ok_and(|(plan, _)| plan == wanted);
        let found = guesses.iter().find(|((name, ..), edited)| is_right(name.as_str(), edited.as_str()));
        let ((name, bytes, text), edited) = found.ok_or("no edit of one place changes that step alone")?;
        Ok(Patch { diff: diff(name, text, edited), edit: Ok(((*name).clone(), saved_like(bytes, text, edited))) })
    }

    fn applied(&self, plan: &Plan, at: &StepPath) -> Plan {
        let mut paths = Vec::from_iter(plan.outline().into_iter().map(|(path, _)| path)).into_iter();
        let mut plan = plan.clone();
        plan.change_each_step(&mut |step| {
            if paths.next().as_ref() == Some(at) {
                step.clone_from(&self.after);
            }
        });
        plan
    }

    /// For a repair that changes one string: the text with each occurrence of it replaced in turn.
    fn with_word_replaced(&self, text: &str) -> Vec<String> {
        let Some((old, new)) = changed_string(&json!(self.before), &json!(self.after)) else { return Vec::new() };
        let spellings = [new.clone(), json!(new).to_string()];
        let edits =
            |(at, _): (usize, &str)| spellings.clone().map(|new| [&text[..at], &new, &text[at + old.len()..]].concat());
        text.match_indices(&old).take(MOST_GUESSES).flat_map(edits).collect()
    }

    /// The text with each item of a block list replaced in turn by the new step.
    fn with_step_rewritten(&self, text: &str) -> Vec<String> {
        let yaml = to_yaml(&Plan { steps: vec![self.after.clone()], ..Plan::default() });
        let step = yaml.lines().last().unwrap_or_default().trim_start();
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let indent = |line: &str| line.len() - line.trim_start().len();
        let rewrite = |(at, line): (usize, &&str)| {
            let depth = line.trim_start().starts_with("- ").then(|| indent(line))?;
            let rest =
                lines[at + 1..].iter().take_while(|next| indent(next) > depth && !next.trim().is_empty()).count();
            let comment = line.trim_end().rfind(" # ").map_or("", |start| &line.trim_end()[start..]);
            let last = lines[at + rest];
            let ending = &last[last.trim_end_matches(['\r', '\n']).len()..];
            Some(
                [&lines[..at].concat(), &line[..depth], step, comment, ending, &lines[at + rest + 1..].concat()]
                    .concat(),
            )
        };
        lines.iter().enumerate().filter_map(rewrite).take(MOST_GUESSES).collect()
    }
}

impl Files for Overlay<'_> {
    fn read(&self, from: Option<&str>, path: &str) -> Result<File, String> {
        let mut file = self.files.read(from, path)?;
        self.read.borrow_mut().insert(file.name.clone(), file.bytes.clone());
        if let Some((_, text)) = self.changed.filter(|(name, _)| *name == file.name) {
            file.bytes = text.into();
        }
        Ok(file)
    }

    fn build(&self, from: Option<&str>, paths: &[String]) -> Result<Build, String> {
        self.files.build(from, paths)
    }

    fn file(&self, from: Option<&str>, path: &str) -> Result<PlanFile, String> {
        self.files.file(from, path)
    }

    fn list(&self, from: Option<&str>, folder: &str) -> Vec<String> {
        self.files.list(from, folder)
    }
}

fn changed_string(before: &Value, after: &Value) -> Option<(String, String)> {
    match (before, after) {
        (Value::String(old), Value::String(new)) if old != new => Some((old.clone(), new.clone())),
        (Value::Object(old), Value::Object(new)) => {
            old.iter().find_map(|(key, old)| changed_string(old, new.get(key)?))
        }
        _ => None,
    }
}

/// `edited`, in the encoding in which `text` was saved as `bytes`.
fn saved_like(bytes: &[u8], text: &str, edited: &str) -> Vec<u8> {
    let encodings: [fn(String) -> Vec<u8>; 3] = [
        String::into_bytes,
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    let mut ways = encodings.into_iter().flat_map(|encode| ["", "\u{feff}"].map(|mark| (encode, mark)));
    let (encode, mark) =
        ways.find(|(encode, mark)| encode(format!("{mark}{text}")) == bytes).unwrap_or((encodings[0], ""));
    encode(format!("{mark}{edited}"))
}

/// The diff of two texts that differ in one place.
fn diff(name: &str, before: &str, after: &str) -> String {
    let [old, new] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (start, (old_end, new_end), below) =
        (head.saturating_sub(CONTEXT), (old.len() - tail, new.len() - tail), tail.min(CONTEXT));
    let span = |end: usize| format!("{},{}", start + 1, end + below - start);
    let mut diff = format!("--- {name}\n+++ {name}\n@@ -{} +{} @@\n", span(old_end), span(new_end));
    let parts = [
        (' ', &old[start..head]),
        ('-', &old[head..old_end]),
        ('+', &new[head..new_end]),
        (' ', &old[old_end..old_end + below]),
    ];
    for (mark, line) in parts.into_iter().flat_map(|(mark, lines)| lines.iter().map(move |line| (mark, line))) {
        diff += &format!("{mark}{line}{}", if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" });
    }
    diff
}

const CONTEXT: usize = 3;
const MOST_GUESSES: usize = 500;
