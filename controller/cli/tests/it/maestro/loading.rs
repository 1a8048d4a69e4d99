//! Which flows load, and which a command line chooses, beside Maestro's own answers.

use std::{fs, path::Path};

use serde_json::Value;
use tapproof_loader::{
    File, Files, Limits, Options,
    files::LocalFiles,
    maestro::{self, workspace::Choice},
};
use tapproof_plan::{Build, PlanFile};
use tapproof_types::{device::Platform, ids::Digest};

use super::{data, recorded};
use crate::harness::{Lab, items, text};

/// Maestro refuses these, for its YAML library's sake or ours to extend, and they mean something here.
const LENIENT: [&str; 6] = [
    "merge-key",
    "env-with-no-value",
    "number-in-the-map-of-input-text",
    "boolean-in-the-map-of-assert-true",
    "number-as-a-path",
    // Maestro accepts it, and then fails the flow.
    "unknown-header-keys",
];

fn on(platform: Platform) -> Options {
    Options { platform: Some(platform), ..Options::default() }
}

#[test]
fn a_flow_is_refused_with_its_line_where_maestro_refuses_it() {
    let (lab, files) = (Lab::new().with_flow_files(), LocalFiles::new(&Limits::default()));
    let fault = |(name, flow, answer): (String, String, Vec<String>)| {
        lab.write(&format!("{name}.yaml"), &flow);
        let path = lab.path(&format!("{name}.yaml"));
        let error = maestro::load(&path.to_string_lossy(), flow.as_bytes(), &on(Platform::Android), &files).err();
        let is_same = error.is_none() == (answer[0] == "accepted");
        let is_placed =
            error.as_ref().is_none_or(|error| error.file.is_some() && (error.line.is_some() || flow.trim().is_empty()));
        (is_same == LENIENT.contains(&name.as_str()) || !is_placed).then(|| format!("{name}: {error:?}"))
    };
    assert_eq!(recorded("syntax").into_iter().filter_map(fault).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_baseline_that_is_named_after_the_platform_is_found() {
    let (lab, flow) = (Lab::new(), "appId: a.b\n---\n- assertScreenshot: ${maestro.platform}/home\n");
    lab.write("ios/home.png", "a picture");
    let (name, files) = (lab.path("a.yaml").display().to_string(), LocalFiles::new(&Limits::default()));
    let plan = maestro::load(&name, flow.as_bytes(), &on(Platform::Ios), &files).unwrap();
    assert!(serde_json::to_string(&plan).unwrap().contains(&Digest::of(b"a picture").to_string()));
}

#[test]
fn a_command_is_optional_wherever_its_selector_says_so() {
    let commands = "- scrollUntilVisible: {element: {text: A, optional: true}}\n\
                    - swipe: {direction: UP, from: {text: A, optional: true}}\n";
    let (flow, files) = (format!("appId: a.b\n---\n{commands}"), LocalFiles::new(&Limits::default()));
    let plan = maestro::load("a.yaml", flow.as_bytes(), &on(Platform::Android), &files).unwrap();
    assert_eq!(plan.steps.iter().map(|step| step.optional).collect::<Vec<_>>(), [true, true]);
}

#[test]
fn a_command_line_chooses_the_flows_that_maestro_does() {
    let cases: Value = serde_json::from_slice(&fs::read(data("workspaces.json")).unwrap()).unwrap();
    let fault = |case: &Value| {
        let lab = Lab::new();
        case["files"].as_object().unwrap().iter().for_each(|(name, content)| lab.write(name, text(content)));
        let texts = |key: &str| case[key].as_array().into_iter().flatten().map(|own| text(own).to_owned());
        let choice = Choice {
            paths: texts("paths").map(|path| lab.path(&path)).collect(),
            include_tags: texts("include_tags").collect(),
            exclude_tags: texts("exclude_tags").collect(),
            config: case["config"].as_str().map(|path| lab.path(path)),
        };
        let (options, files) = (on(Platform::Android), LocalFiles::new(&Limits::default()));
        let chosen = choice.workspace(&options).ok().and_then(|workspace| {
            let mut all = workspace.flows.iter().chain(&workspace.left_out);
            all.try_for_each(|flow| {
                maestro::load(&flow.path.to_string_lossy(), &flow.bytes, &options, &files).map(drop)
            })
            .ok()?;
            let mut paths: Vec<_> = workspace.flows.into_iter().map(|flow| flow.path.display().to_string()).collect();
            paths[workspace.ordered..].sort();
            Some((paths, workspace.ordered))
        });
        let paths = texts("chosen").map(|path| lab.path(&path).display().to_string()).collect();
        let wanted = case["chosen"].is_array().then(|| (paths, case["ordered"].as_u64().unwrap() as usize));
        // Media may lie anywhere.
        (chosen != wanted && !text(&case["name"]).contains("media")).then(|| format!("{}: {chosen:?}", case["name"]))
    };
    assert_eq!(items(&cases).iter().filter_map(fault).collect::<Vec<_>>(), [""; 0]);
}

/// The corpus has no scripts and no media.
struct WithStandIns(LocalFiles);

impl Files for WithStandIns {
    fn read(&self, from: Option<&str>, path: &str) -> Result<File, String> {
        if path.ends_with("js") {
            Ok(File { name: path.to_owned(), bytes: Vec::new() })
        } else {
            self.0.read(from, path)
        }
    }

    fn build(&self, from: Option<&str>, paths: &[String]) -> Result<Build, String> {
        self.0.build(from, paths)
    }

    fn file(&self, _: Option<&str>, path: &str) -> Result<PlanFile, String> {
        Ok(PlanFile { path: path.to_owned(), digest: Digest::of(b""), bytes: 0 })
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_flow_of_the_corpus_loads_but_those_that_call_a_missing_file() {
    let mut folders = vec![Path::new(&std::env::var_os("TAPPROOF_CORPUS").unwrap()).join("maestro")];
    let (files, mut loaded, mut refused) = (WithStandIns(LocalFiles::new(&Limits::default())), 0, Vec::new());
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let (name, bytes) = (path.display().to_string(), fs::read(&path).unwrap_or_default());
            folders.extend(path.is_dir().then_some(path));
            if !(name.ends_with(".yaml") || name.ends_with(".yml"))
                || !String::from_utf8_lossy(&bytes).contains("\n---")
            {
                continue;
            }
            let load = |platform| tapproof_loader::load(&name, &bytes, &on(platform), &files);
            match load(Platform::Android).and_then(|_| load(Platform::Ios)) {
                Ok(_) => loaded += 1,
                Err(error) => refused.push(error.headline()),
            }
        }
    }
    assert!(
        loaded > 580 && refused.len() <= 2 && refused.iter().all(|why| why.contains("there is no")),
        "{loaded}: {refused:#?}"
    );
}
