//! `setup ios`: fetches one pinned WebDriverAgent and builds it. Nothing else in tapproof builds or signs.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tapproof_driver::{Progress, Undelivered};
use tapproof_os::child;
use tapproof_types::{
    device::{DeviceStatus, Diagnosis},
    error::{Code, Error},
    ids::{DeviceId, Digest},
};
use tokio::process::Command;

use super::{fetch::download, patch};
use crate::{
    IosProvider,
    inventory::{Device, Kind},
    runner,
    settings::Backend,
    xcode::{self, INSTALLING, Xcode, announced, file_error, gist},
};

#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// An Apple development team. With one, WebDriverAgent is also signed for the phones that are plugged in.
    pub team: Option<String>,
    /// Build even what is up to date, as when a signature has expired.
    pub force: bool,
}

/// What a build leaves for the runs that follow.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Built {
    pub xcode: String,
    pub xctestrun: PathBuf,
    bundle_id: String,
    phones: Vec<DeviceId>,
    /// A build with less of the patch may stream the screen, and is never run.
    #[serde(default)]
    deleted_lines: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sdk {
    Simulator,
    Phone,
}

/// Builds what is missing or out of date, and says what there now is.
pub async fn setup(provider: &IosProvider, options: &Setup, progress: &Progress) -> Result<Vec<Diagnosis>, Error> {
    let xcode = provider.inventory.xcode().await?;
    let builder = Builder { provider, version: xcode.version().await?, xcode, force: options.force, progress };
    let phones = match &options.team {
        Some(team) => Some((team, phones_to_sign_for(provider, team).await?)),
        None => None,
    };
    let mut done = vec![match provider.inventory.settings.backend {
        Backend::Wda => builder.build(Sdk::Simulator, None, Vec::new()).await?,
        Backend::Runner => {
            runner::build::build(&builder.xcode, &builder.version, &provider.state_dir, options.force, progress).await?
        }
    }];
    if let Some((team, phones)) = phones {
        done.push(builder.build(Sdk::Phone, Some(team), phones).await?);
    }
    Ok(done)
}

/// Fails, with the remedy, unless [`setup`] has built what drives simulators. It runs no program.
pub fn require_build(provider: &IosProvider) -> Result<(), Error> {
    match provider.inventory.settings.backend {
        Backend::Wda => Built::load(&provider.state_dir, Sdk::Simulator).map(drop),
        Backend::Runner => runner::build::Built::load(&provider.state_dir).map(drop),
    }
}

async fn phones_to_sign_for(provider: &IosProvider, team: &str) -> Result<Vec<DeviceId>, Error> {
    if team.len() != 10 || !team.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit()) {
        return Err(Error::new(Code::InvalidRequest, format!("{team:?} is not a team id"))
            .hint("it has ten capitals and digits, and is under Membership in your Apple developer account"));
    }
    let phones = provider.inventory.refresh().await.into_iter().filter(|it| matches!(it.kind, Kind::Phone { .. }));
    let (ready, others): (Vec<_>, Vec<_>) = phones.map(|it| it.info).partition(|it| it.status == DeviceStatus::Ready);
    if ready.is_empty() {
        let hint = others.into_iter().find_map(|phone| phone.note).unwrap_or("plug one in and unlock it".to_owned());
        return Err(Error::new(Code::DeviceUnavailable, "there is no phone to sign for").hint(hint));
    }
    Ok(ready.into_iter().map(|phone| phone.id).collect())
}

struct Builder<'a> {
    provider: &'a IosProvider,
    xcode: Xcode,
    version: String,
    force: bool,
    progress: &'a Progress,
}

impl Builder<'_> {
    async fn build(&self, sdk: Sdk, team: Option<&str>, phones: Vec<DeviceId>) -> Result<Diagnosis, Error> {
        let (name, folder) = (format!("webdriveragent for {}", sdk.name()), sdk.folder(&self.provider.state_dir));
        // A bundle id belongs to the first team that signs it.
        let bundle_id =
            team.map_or(UNSIGNED_ID.to_owned(), |team| format!("dev.tapproof.wda.t{}", team.to_lowercase()));
        let is_current = |built: Built| {
            built.xcode == self.version
                && built.bundle_id == bundle_id
                && phones.iter().all(|phone| built.phones.contains(phone))
        };
        if !self.force && Built::load(&self.provider.state_dir, sdk).is_ok_and(is_current) {
            return Ok(Diagnosis::ok(&name, format!("{VERSION} was already built")));
        }
        let project = self.source().await?.join("WebDriverAgent.xcodeproj");
        let _ = fs::remove_dir_all(&folder);
        // Naming a phone is what adds it to the team's provisioning profile.
        let mut destinations: Vec<String> = phones.iter().map(|phone| format!("id={phone}")).collect();
        destinations.extend(phones.is_empty().then(|| "generic/platform=iOS Simulator".to_owned()));
        for destination in destinations {
            let mut command = self.xcode.xcodebuild();
            command.args(["build-for-testing", "-quiet", "-scheme", "WebDriverAgentRunner", "-project"]).arg(&project);
            command.args(["-destination", &destination, "-derivedDataPath"]).arg(&folder);
            match team {
                Some(team) => command
                    .args(["-allowProvisioningUpdates", "-allowProvisioningDeviceRegistration"])
                    .args(["CODE_SIGN_STYLE=Automatic", "CODE_SIGN_IDENTITY=Apple Development"])
                    .args([format!("DEVELOPMENT_TEAM={team}"), format!("PRODUCT_BUNDLE_IDENTIFIER={bundle_id}")]),
                None => command.arg("CODE_SIGNING_ALLOWED=NO"),
            };
            // Each new Xcode warns of something new.
            command.args(["GCC_TREAT_WARNINGS_AS_ERRORS=0", "COMPILER_INDEX_STORE_ENABLE=NO"]);
            self.run(&format!("building WebDriverAgent {VERSION} for {}", sdk.name()), command, BUILDING).await?;
        }
        let xctestrun = xctestrun_in(&folder)?;
        let built =
            Built { xcode: self.version.clone(), xctestrun, bundle_id, phones, deleted_lines: patch::DELETED.len() };
        let record = folder.join(RECORD);
        let json = serde_json::to_vec_pretty(&built).map_err(|error| file_error(&record, error))?;
        fs::write(&record, json).map_err(|error| file_error(&record, error))?;
        Ok(Diagnosis::ok(&name, format!("{VERSION} is built")))
    }

    /// The folder that holds the Xcode project: a patched copy, so that a checkout of the owner's stays as it is.
    async fn source(&self) -> Result<PathBuf, Error> {
        let (original, copy) = (self.original().await?, version_folder(&self.provider.state_dir).join("patched"));
        let _ = fs::remove_dir_all(&copy);
        fs::create_dir_all(&copy).map_err(|error| file_error(&copy, error))?;
        let mut cp = child::command("/bin/cp");
        cp.arg("-RLp").arg(original.join(".")).arg(&copy);
        self.run("copying WebDriverAgent", cp, INSTALLING).await?;
        patch::apply(&copy)?;
        Ok(copy)
    }

    async fn original(&self) -> Result<PathBuf, Error> {
        let origin = &self.provider.inventory.settings.wda_source;
        let home = version_folder(&self.provider.state_dir);
        let unpacked = home.join("source");
        if let Some(folder) = [Path::new(origin), &unpacked].into_iter().find(|folder| folder.is_dir()) {
            return Ok(folder.to_owned());
        }
        let scratch = fs::create_dir_all(&home).and_then(|()| tempfile::tempdir_in(&home));
        let scratch = scratch.map_err(|error| file_error(&home, error))?;
        let mut archive = PathBuf::from(origin);
        if origin.is_empty() || origin.contains("://") {
            archive = scratch.path().join(format!("{PACKAGE}-{VERSION}.tgz"));
            let download = download(origin, child::find_program(["npm"]).as_deref(), &archive);
            let fetched = self.run(&format!("downloading WebDriverAgent {VERSION}"), download, INSTALLING).await;
            fetched.map_err(|error| error.hint(OFFLINE))?;
        }
        let origin = if origin.is_empty() { PACKAGE } else { origin };
        let unusable = |why: String| Error::new(Code::InvalidRequest, format!("{origin}: {why}")).hint(OFFLINE);
        let digest = Digest::of(&fs::read(&archive).map_err(|error| unusable(error.to_string()))?);
        if digest.as_str() != SHA256 {
            return Err(unusable(format!("its SHA-256 is {digest}, and that of WebDriverAgent {VERSION} is {SHA256}")));
        }
        let mut tar = child::command("tar");
        tar.arg("-xzf").arg(&archive).arg("-C").arg(scratch.path());
        self.run("unpacking it", tar, INSTALLING).await?;
        fs::rename(scratch.path().join("package"), &unpacked).map_err(|error| file_error(&unpacked, error))?;
        Ok(unpacked)
    }

    async fn run(&self, what: &str, command: Command, deadline: Duration) -> Result<(), Error> {
        run_step(what, command, deadline, self.progress).await
    }
}

/// Runs one step of a build. A failure comes with its remedy, where one is known.
pub(crate) async fn run_step(
    what: &str,
    command: Command,
    deadline: Duration,
    progress: &Progress,
) -> Result<(), Error> {
    let output = announced(what, progress, xcode::run(command, deadline)).await.map_err(Undelivered::into_error)?;
    if output.status.success() {
        return Ok(());
    }
    let hint = REMEDIES.iter().find(|(sign, _)| output.stderr.contains(sign)).map(|(_, remedy)| (*remedy).into());
    Err(Error { hint, ..Error::new(Code::ActionFailed, format!("{what} failed: {}", gist(&output.stderr))) })
}

/// The description of the tests that were built in this derived data folder.
pub(crate) fn xctestrun_in(folder: &Path) -> Result<PathBuf, Error> {
    let products = folder.join("Build/Products");
    let mut files = fs::read_dir(&products).into_iter().flatten().flatten().map(|entry| entry.path());
    let xctestrun = files.find(|path| path.extension().is_some_and(|ending| ending == "xctestrun"));
    xctestrun.ok_or_else(|| file_error(&products, "the build left no .xctestrun file"))
}

impl Built {
    pub(crate) fn load(state_dir: &Path, sdk: Sdk) -> Result<Self, Error> {
        let record = fs::read(sdk.folder(state_dir).join(RECORD)).ok();
        let built = record.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        built.filter(|built| built.deleted_lines == patch::DELETED.len() && built.xctestrun.is_file()).ok_or_else(
            || {
                let message = format!("WebDriverAgent {VERSION} is not built for {}", sdk.name());
                Error { retryable: false, ..Error::new(Code::AdapterUnavailable, message).hint(sdk.remedy()) }
            },
        )
    }

    /// The app that Xcode wraps around the test bundle.
    pub(crate) fn runner_id(&self) -> String {
        format!("{}.xctrunner", self.bundle_id)
    }
}

impl Sdk {
    pub(crate) fn of(device: &Device) -> Self {
        if device.kind == Kind::Simulator { Self::Simulator } else { Self::Phone }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Simulator => "simulators",
            Self::Phone => "phones",
        }
    }

    pub(crate) fn remedy(self) -> &'static str {
        match self {
            Self::Simulator => "on the Mac, run `tapproof setup ios`",
            Self::Phone => "on the Mac, run `tapproof setup ios --team TEAM_ID` with the phone plugged in",
        }
    }

    fn folder(self, state_dir: &Path) -> PathBuf {
        version_folder(state_dir).join(self.name())
    }
}

fn version_folder(state_dir: &Path) -> PathBuf {
    state_dir.join(format!("wda-{VERSION}"))
}

pub(super) const PACKAGE: &str = "appium-webdriveragent";
pub(crate) const VERSION: &str = "16.12.7";
const SHA256: &str = "595ad35b5da42799f0ccf8cc62240c1015cb8bb8074b90a23eefda58c627967e";
const UNSIGNED_ID: &str = "com.facebook.WebDriverAgentRunner";
const RECORD: &str = "built.json";
pub(crate) const BUILDING: Duration = Duration::from_secs(30 * 60);
const OFFLINE: &str = "`ios.wda_source` may be the path of a copy of the archive, or of a WebDriverAgent checkout";
/// By words in xcodebuild's output.
const REMEDIES: &[(&str, &str)] = &[
    ("No Account", "add the team's Apple account in Xcode > Settings > Accounts"),
    ("errSecInternalComponent", "the keychain is locked, as it is over SSH: run `security unlock-keychain`"),
    ("No profiles for", "check the team id, and that its account is in Xcode > Settings > Accounts"),
    ("is not installed", "run `xcodebuild -downloadPlatform iOS`"),
    ("license", xcode::FIRST_LAUNCH),
];
