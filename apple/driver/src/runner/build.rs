//! The runner's part of `setup ios`: its sources are in this binary, and XcodeGen and Xcode build them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tapproof_driver::Progress;
use tapproof_types::{
    device::Diagnosis,
    error::{Code, Error},
    ids::{Digest, Hasher},
};

use crate::{
    wda::build::{BUILDING, Sdk, run_step, xctestrun_in},
    xcode::{QUICK, Xcode, file_error},
};

/// What a build leaves for the runs that follow.
#[derive(Serialize, Deserialize)]
pub(crate) struct Built {
    pub xcode: String,
    pub xctestrun: PathBuf,
    sources: Digest,
}

/// Builds it unless these sources have been built by this `version` of Xcode.
pub(crate) async fn build(
    xcode: &Xcode,
    version: &str,
    state_dir: &Path,
    force: bool,
    progress: &Progress,
) -> Result<Diagnosis, Error> {
    if !force && Built::load(state_dir).is_ok_and(|built| built.xcode == version) {
        return Ok(Diagnosis::ok(NAME, "it was already built"));
    }
    let xcodegen = xcode.program("xcodegen").ok_or_else(|| {
        Error::new(Code::AdapterUnavailable, "building the runner needs XcodeGen").hint("run `brew install xcodegen`")
    })?;
    let folder = state_dir.join(FOLDER);
    let _ = fs::remove_dir_all(&folder);
    for (name, content) in SOURCES {
        let path = folder.join("source").join(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(&folder)).and_then(|()| fs::write(&path, content));
        written.map_err(|error| file_error(&path, error))?;
    }
    let mut generate = xcode.command(xcodegen);
    generate.args(["generate", "--quiet", "--spec"]).arg(folder.join("source/project.yml"));
    run_step("generating the runner's project", generate, QUICK, progress).await?;

    let mut command = xcode.xcodebuild();
    command.args(["build-for-testing", "-quiet", "-scheme", "Runner", "-project"]);
    command.arg(folder.join("source/Tapproof.xcodeproj")).arg("-derivedDataPath").arg(&folder);
    command.args(["-destination", "generic/platform=iOS Simulator", "CODE_SIGNING_ALLOWED=NO"]);
    run_step("building the runner", command, BUILDING, progress).await?;

    let built = Built { xcode: version.to_owned(), xctestrun: xctestrun_in(&folder)?, sources: sources_digest() };
    let record = folder.join(RECORD);
    let json = serde_json::to_vec_pretty(&built).map_err(|error| file_error(&record, error))?;
    fs::write(&record, json).map_err(|error| file_error(&record, error))?;
    Ok(Diagnosis::ok(NAME, "it is built"))
}

/// For `doctor`.
pub(crate) fn examine(state_dir: &Path, version: &str) -> Diagnosis {
    let remedy = Sdk::Simulator.remedy();
    match Built::load(state_dir) {
        Ok(built) if built.xcode == version => Diagnosis::ok(NAME, "it is built"),
        Ok(built) => Diagnosis::problem(NAME, format!("it was built by {}", built.xcode), remedy),
        Err(error) => Diagnosis::problem(NAME, error.message, remedy),
    }
}

impl Built {
    /// One that another version of tapproof built does not count.
    pub(crate) fn load(state_dir: &Path) -> Result<Self, Error> {
        let record = fs::read(state_dir.join(FOLDER).join(RECORD)).ok();
        let built = record.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        built.filter(|built| built.sources == sources_digest() && built.xctestrun.is_file()).ok_or_else(|| {
            let error = Error::new(Code::AdapterUnavailable, "this version's XCUITest runner is not built");
            Error { retryable: false, ..error.hint(Sdk::Simulator.remedy()) }
        })
    }
}

fn sources_digest() -> Digest {
    let mut hasher = Hasher::default();
    SOURCES.iter().for_each(|(_, content)| hasher.update(content.as_bytes()));
    hasher.finish()
}

macro_rules! embed {
    ($($name:literal,)+) => {
        &[$(($name, include_str!(concat!("../../../", $name)))),+]
    };
}

/// By their paths under `apple`.
const SOURCES: &[(&str, &str)] = embed![
    "project.yml",
    "demo/DemoApp.swift",
    "runner/Sources/RunnerCore/Action.swift",
    "runner/Sources/RunnerCore/Device.swift",
    "runner/Sources/RunnerCore/Server.swift",
    "runner/Sources/RunnerCore/Session.swift",
    "runner/Sources/RunnerCore/Tree.swift",
    "runner/UITests/RunnerTests.swift",
    "runner/UITests/UIDriver.swift",
];
const NAME: &str = "runner for simulators";
const FOLDER: &str = "xcuitest";
const RECORD: &str = "built.json";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_source_that_the_spec_names_is_embedded() {
        let apple = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let lists = SOURCES[0].1.lines().filter_map(|line| line.trim().strip_prefix("sources: [")?.strip_suffix(']'));
        let mut count = 1;
        for folder in lists.flat_map(|list| list.split(", ")) {
            for file in fs::read_dir(apple.join(folder)).unwrap() {
                let name = format!("{folder}/{}", file.unwrap().file_name().display());
                assert!(SOURCES.iter().any(|(embedded, _)| *embedded == name), "{name} is not embedded");
                count += 1;
            }
        }
        assert_eq!(count, SOURCES.len());
    }
}
