//! The harness: plans go in as text, with their includes in memory, and come out as canonical JSON.

mod errors;
mod files;
mod flows;
mod forms;
mod omnipilot;
mod placement;
mod policy;
mod programs;
mod reference;
mod url_passwords;
mod values;

use serde_json::{Value, json};
use tapproof_plan::BuildKind;
use tapproof_types::ids::Digest;

use super::*;

/// Files by name. Every path that ends in `.apk` is a build, and every one in `.png` is there too.
struct Folder<'a>(&'a [(&'a str, &'a str)]);

impl Files for Folder<'_> {
    fn read(&self, from: Option<&str>, path: &str) -> Result<File, String> {
        let name = Path::new(from.unwrap_or_default()).with_file_name(path).display().to_string();
        let (_, text) = self.0.iter().find(|(known, _)| *known == name).ok_or("no such file")?;
        Ok(File { name, bytes: text.as_bytes().to_vec() })
    }

    fn build(&self, _: Option<&str>, paths: &[String]) -> Result<Build, String> {
        if !paths.iter().all(|path| path.ends_with(".apk")) {
            return Err("no such file".to_owned());
        }
        let kind = if paths.len() == 1 { BuildKind::Apk } else { BuildKind::Splits };
        Ok(Build { path: String::new(), kind, digest: Digest::of(paths.concat().as_bytes()), bytes: 7 })
    }

    fn file(&self, _: Option<&str>, path: &str) -> Result<PlanFile, String> {
        let file = PlanFile { path: path.to_owned(), digest: Digest::of(path.as_bytes()), bytes: 7 };
        path.rsplit('.').next().filter(|ending| *ending == "png").map(|_| file).ok_or("no such file".to_owned())
    }
}

fn read_with(text: &str, options: &Options, files: &[(&str, &str)]) -> Result<Plan, PlanError> {
    load("plan.yaml", text.as_bytes(), options, &Folder(files))
}

#[track_caller]
fn plan(text: &str) -> Plan {
    read_with(text, &Options::default(), &[]).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn step(text: &str) -> Value {
    json!(plan(&format!("steps:\n  - {text}")).steps[0])
}

#[track_caller]
fn criterion(text: &str) -> Value {
    json!(plan(&format!("success_criteria:\n  - {text}")).success_criteria[0])
}

#[track_caller]
fn refusal(text: &str) -> PlanError {
    read_with(text, &Options::default(), &[]).expect_err(text)
}

/// Each step, alone in a plan, is refused for a cause that has these words.
#[track_caller]
fn assert_steps_refused(cases: &[(&str, &str)]) {
    for (step, cause) in cases {
        let error = refusal(&format!("steps:\n  - {step}"));
        assert!(error.cause.contains(cause) && error.line == Some(2), "{step}\n{error}");
    }
}

fn on(platform: Platform) -> Options {
    Options { platform: Some(platform), ..Options::default() }
}

fn lines(plan: &Plan) -> Vec<String> {
    plan.steps.iter().map(ToString::to_string).chain(plan.success_criteria.iter().map(ToString::to_string)).collect()
}

fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases: 200, rng_seed, failure_persistence: None, ..Default::default() }
}
