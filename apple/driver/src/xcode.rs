//! Finds Xcode and runs its tools.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    time::Duration,
};

use tapproof_driver::{Progress, Undelivered};
use tapproof_os::{
    child,
    child::{Output, RunError, find_program},
};
use tapproof_screen::text::shorten;
use tapproof_types::error::{Code, Error};
use tokio::{process::Command, time::Instant};

use crate::settings::{IosSettings, or_variable};

#[derive(Clone, Debug)]
pub(crate) struct Xcode {
    pub xcrun: PathBuf,
    /// Given to every tool, unless the system's own choice is an Xcode already.
    pub developer_dir: Option<PathBuf>,
}

impl Xcode {
    /// Never runs `xcrun`, which on a Mac without developer tools opens a dialog that offers to install them.
    pub(crate) async fn find(settings: &IosSettings) -> Result<Self, Error> {
        let missing = |why: String| Error::new(Code::DeviceUnavailable, why).hint(INSTALL);
        let xcrun = find_program([&settings.xcrun]);
        let xcrun = xcrun.ok_or_else(|| missing(format!("{} was not found", settings.xcrun.display())))?;
        let developer_dir = or_variable(&settings.developer_dir, "DEVELOPER_DIR").map(PathBuf::from);
        let xcode = Self { xcrun, developer_dir };
        let Some(select) = xcode.program("xcode-select").filter(|_| xcode.developer_dir.is_none()) else {
            return Ok(xcode);
        };
        let mut ask = child::command(select);
        ask.arg("-p");
        let selected = child::run(ask, QUICK).await.ok().filter(|output| output.status.success());
        if selected.is_some_and(|output| !text(&output).contains("CommandLineTools")) {
            return Ok(xcode);
        }
        let applications = &settings.applications_dir;
        let installed = installed_in(applications)
            .ok_or_else(|| missing(format!("no Xcode is selected, and there is none in {}", applications.display())))?;
        Ok(Self { developer_dir: Some(installed), ..xcode })
    }

    /// A program that lies beside `xcrun`, or on `PATH`.
    pub(crate) fn program(&self, name: &str) -> Option<PathBuf> {
        find_program([self.xcrun.with_file_name(name), name.into()])
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = child::command(program);
        command.envs(self.developer_dir.iter().map(|folder| ("DEVELOPER_DIR", folder)));
        command
    }

    pub(crate) fn xcrun(&self, tool: &str) -> Command {
        let mut command = self.command(&self.xcrun);
        command.arg(tool);
        command
    }

    /// Its two streams are joined into stderr, of which a [`Child`](child::Child) keeps the end.
    pub(crate) fn xcodebuild(&self) -> Command {
        let mut command = self.command("/bin/sh");
        command.args(["-c", r#"exec "$0" "$@" >&2"#]).arg(self.program("xcodebuild").unwrap_or("xcodebuild".into()));
        command
    }

    /// `Xcode 26.5 Build version 17F42`
    pub(crate) async fn version(&self) -> Result<String, Error> {
        let mut command = self.xcodebuild();
        command.arg("-version");
        let output = run(command, QUICK).await.map_err(Undelivered::into_error)?;
        if !output.status.success() {
            return Err(Error::new(Code::DeviceUnavailable, format!("xcodebuild failed: {}", gist(&output.stderr)))
                .hint(FIRST_LAUNCH));
        }
        let is_version = |line: &&str| line.starts_with("Xcode") || line.starts_with("Build version");
        Ok(output.stderr.lines().filter(is_version).collect::<Vec<_>>().join(", "))
    }
}

/// Runs a tool to its end, whatever its exit status.
pub(crate) async fn run(command: Command, deadline: Duration) -> Result<Output, Undelivered> {
    run_with_input(command, &[], deadline).await
}

pub(crate) async fn run_with_input(command: Command, input: &[u8], deadline: Duration) -> Result<Output, Undelivered> {
    child::run_with_input(command, input, deadline).await.map_err(|error| {
        let said = Error::new(Code::DeviceUnavailable, error.to_string());
        if matches!(error, RunError::NotStarted(_)) { Undelivered::NotSent(said) } else { Undelivered::Unknown(said) }
    })
}

/// Tells the person who waits for `work` that it is still going.
pub(crate) async fn announced<T>(what: &str, progress: &Progress, work: impl Future<Output = T>) -> T {
    progress(what.to_owned());
    let started = Instant::now();
    tokio::pin!(work);
    loop {
        match tokio::time::timeout(NEWS_INTERVAL, &mut work).await {
            Ok(outcome) => return outcome,
            Err(_) => progress(format!("still {what} ({} s)", started.elapsed().as_secs())),
        }
    }
}

pub(crate) fn text(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// What a person needs of a tool's output, on one line: its errors, else its end.
pub(crate) fn gist(log: &str) -> String {
    let mut lines: Vec<&str> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    if lines.iter().any(|line| line.contains("error:")) {
        lines.retain(|line| line.contains("error:"));
    }
    lines.dedup();
    let last = lines[lines.len().saturating_sub(8)..].iter().map(|line| shorten(line, 400));
    Some(last.collect::<Vec<_>>().join(" | ")).filter(|gist| !gist.is_empty()).unwrap_or("it printed nothing".into())
}

pub(crate) fn file_error(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::new(Code::Internal, format!("{}: {error}", path.display()))
}

/// `Xcode.app`, else the last by name of `Xcode_26.5.app` and the like.
fn installed_in(applications: &Path) -> Option<PathBuf> {
    let names = std::fs::read_dir(applications).ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let developer_dir = |name: &String| applications.join(name).join("Contents/Developer");
    let xcodes = names.filter(|name| name.starts_with("Xcode") && developer_dir(name).is_dir());
    xcodes.max_by_key(|name| (name == "Xcode.app", name.clone())).as_ref().map(developer_dir)
}

/// Enough for a listing, also while CoreSimulator's service starts.
pub(crate) const QUICK: Duration = Duration::from_secs(25);
pub(crate) const ACTION: Duration = Duration::from_secs(100);
pub(crate) const INSTALLING: Duration = Duration::from_secs(600);
pub(crate) const FIRST_LAUNCH: &str = "run `sudo xcodebuild -license accept` and `xcodebuild -runFirstLaunch`";
const INSTALL: &str = "iOS needs a Mac with Xcode; if Xcode is in an unusual place, set `ios.developer_dir`";
const NEWS_INTERVAL: Duration = Duration::from_secs(10);

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_wait_of_ninety_seconds_is_never_silent() {
        let (sender, news) = std::sync::mpsc::channel();
        let progress = move |line| sender.send(line).unwrap();
        announced("starting", &progress, tokio::time::sleep(Duration::from_secs(91))).await;
        let news: Vec<String> = news.try_iter().collect();
        assert_eq!((news.len(), &*news[0], &*news[9]), (10, "starting", "still starting (90 s)"));
    }

    #[test]
    fn a_long_log_is_cut_down_to_its_errors() {
        assert_eq!(gist("CompileC a.m\na.m:3: error: no team\n\n** FAILED **"), "a.m:3: error: no team");
        assert_eq!(gist("one\none\n two\n"), "one | two");
        assert_eq!(gist(&format!("{} cannot type", "x".repeat(390))), format!("{} cannot …(cut)", "x".repeat(390)));
    }
}
