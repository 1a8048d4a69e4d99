//! Running a UI test that never ends, which is what both WebDriverAgent and our own runner are: one on a device at a
//! time, and none left behind.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use plist::Value as Plist;
use tapproof_types::{
    error::{Code, Error},
    ids::DeviceId,
};
use tokio::{
    process::Command,
    time::{Instant, sleep},
};

use crate::{
    inventory::{Device, Kind},
    xcode::{QUICK, Xcode, file_error},
};

/// Has an `xcodebuild` run the test on this device, with no time limit and no diagnostics.
pub(crate) fn add_arguments(xcodebuild: &mut Command, xctestrun: &Path, results: &Path, udid: &DeviceId) {
    xcodebuild.args(["test-without-building", "-xctestrun"]).arg(xctestrun).arg("-derivedDataPath").arg(results);
    xcodebuild.args(["-destination", &format!("id={udid}"), "-parallel-testing-enabled", "NO"]);
    xcodebuild.args(["-test-timeouts-enabled", "NO", "-collect-test-diagnostics", "never"]);
}

pub(crate) fn record_path(state_dir: &Path, udid: &DeviceId) -> PathBuf {
    state_dir.join("runners").join(format!("{udid}.json"))
}

/// Waits for the last runner to be swept away.
pub(crate) async fn lock(path: &Path) -> Result<File, Error> {
    let opened = fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| File::options().create(true).append(true).open(path));
    let (file, deadline) = (opened.map_err(|error| file_error(path, error))?, Instant::now() + QUICK);
    while file.try_lock().is_err() {
        if Instant::now() >= deadline {
            return Err(Error::new(Code::DeviceBusy, "another process still has a WebDriverAgent on this device"));
        }
        sleep(POLL).await;
    }
    Ok(file)
}

/// A simulator's runner is no child of `xcodebuild`, and can outlive it. This ends it, and deletes the test's logs.
pub(crate) fn sweeper(
    xcode: &Xcode,
    device: &Device,
    lock: File,
    results: &Path,
    runner_id: &str,
) -> Result<tokio::process::Child, Error> {
    let terminate = ["terminate", device.udid.as_str(), runner_id];
    Sweep { simctl: if device.kind == Kind::Simulator { &terminate } else { &[] }, folder: results }.arm(xcode, lock)
}

/// What is done when a driver has gone: a simctl command and a folder's removal, of which either may be empty.
pub(crate) struct Sweep<'a> {
    pub simctl: &'a [&'a str],
    pub folder: &'a Path,
}

impl Sweep<'_> {
    /// Starts a shell that waits for its input to close, which happens however this process ends. It holds the lock
    /// until it has finished, so it cannot undo the next driver's work instead.
    pub(crate) fn arm(self, xcode: &Xcode, lock: File) -> Result<tokio::process::Child, Error> {
        let mut shell = xcode.command("/bin/sh");
        let script = r#"trap '' HUP INT TERM; read -r _; "$@" >/dev/null 2>&1; [ -z "$0" ] || rm -rf "$0""#;
        shell.args(["-c", script]).arg(self.folder);
        if !self.simctl.is_empty() {
            shell.arg(&xcode.xcrun).arg("simctl").args(self.simctl);
        }
        let spawned = tapproof_os::child::spawn_alone(shell.stdin(Stdio::piped()).stdout(lock).process_group(0));
        spawned.map_err(|error| file_error(Path::new("/bin/sh"), error))
    }
}

/// Copies a test's description, with these variables for its runner and no recording of the screen.
pub(crate) fn write_xctestrun(original: &Path, copy: &Path, variables: &[(&str, String)]) -> Result<(), Error> {
    let mut root = Plist::from_file(original).map_err(|error| file_error(original, error))?;
    // Format 1 has the targets at the top, and format 2 under `TestConfigurations`.
    let (mut waiting, mut targets) = (vec![&mut root], 0);
    while let Some(value) = waiting.pop() {
        match value {
            Plist::Dictionary(target) => {
                if !target.contains_key("TestBundlePath") {
                    waiting.extend(target.values_mut());
                    continue;
                }
                let mut all =
                    target.remove("EnvironmentVariables").and_then(Plist::into_dictionary).unwrap_or_default();
                all.extend(variables.iter().map(|(name, value)| ((*name).to_owned(), value.as_str().into())));
                target.insert("EnvironmentVariables".to_owned(), all.into());
                target.insert("PreferredScreenCaptureFormat".to_owned(), "screenshots".into());
                target.insert("SystemAttachmentLifetime".to_owned(), "keepNever".into());
                targets += 1;
            }
            Plist::Array(items) => waiting.extend(items),
            _ => {}
        }
    }
    if targets == 0 {
        return Err(file_error(original, "it names no test").hint(REBUILD));
    }
    root.to_file_xml(copy).map_err(|error| file_error(copy, error))
}

pub(crate) const REBUILD: &str = "run `tapproof setup ios --force` on the Mac, for a phone with `--team TEAM_ID`";
const POLL: Duration = Duration::from_millis(200);

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{corpus, wda::runner::has_token};

    fn edited(original: &str) -> Result<String, Error> {
        let folder = tempfile::tempdir().unwrap();
        let [from, to] = ["a", "b"].map(|name| folder.path().join(name));
        fs::write(&from, original).unwrap();
        write_xctestrun(&from, &to, &[("USE_PORT", "4711".to_owned())])?;
        Ok(fs::read_to_string(to).unwrap().split_whitespace().collect())
    }

    #[test]
    fn a_nested_target_gets_its_variables_and_a_file_without_one_is_refused() {
        let nested = "<plist><dict><key>TestConfigurations</key><array><dict><key>TestTargets</key><array><dict>\
            <key>TestBundlePath</key><string>x</string></dict></array></dict></array></dict></plist>";
        assert!(edited(nested).unwrap().contains("<key>USE_PORT</key><string>4711</string>"));
        assert!(edited("<plist><dict/></plist>").is_err());
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn the_xctestrun_of_the_corpus_is_edited_and_its_status_is_a_strangers() {
        let copy = edited(&corpus("xctestrun-").pop_first().unwrap().1).unwrap();
        assert!(copy.contains("<key>TERM</key><string>dumb</string><key>USE_PORT</key><string>4711</string>"));
        assert!(!copy.contains("screenRecording"));
        let status: Value = serde_json::from_str(&corpus("wda-status-").pop_first().unwrap().1).unwrap();
        assert!(!has_token(&status["value"], "ours"));
    }
}
