//! The Chromium process: finding it, its flags, and its throw-away profile. It knows nothing of pages.

use std::{
    fs::{self, File},
    io,
    net::SocketAddr,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use data_encoding::BASE64;
use rustls::{
    pki_types::{CertificateDer, pem::PemObject},
    server::ParsedCertificate,
};
use sha2::{Digest, Sha256};
use tapproof_driver::child::{self, Child};
use tapproof_model::error::{Code, Error};
use tempfile::TempDir;
use tokio::net::unix::pipe;

/// Dropping it ends the browser, then removes its profile.
pub(crate) struct Browser {
    child: Child,
    _profile: Profile,
}

impl Browser {
    /// Gives the two ends of its debugging pipe as well. With a `proxy`, nothing leaves by another way.
    /// `trusted_key` is the [digest](key_digest) of one CA that this process alone is to accept.
    pub(crate) fn start(
        program: &Path,
        scratch_dir: &Path,
        proxy: Option<SocketAddr>,
        trusted_key: Option<&str>,
    ) -> io::Result<(Self, pipe::Sender, pipe::Receiver)> {
        let profile = Profile::new(scratch_dir).map_err(|error| {
            io::Error::other(format!("cannot make a profile in {}: {error}", scratch_dir.display()))
        })?;
        let mut command = child::command(program);
        command.args(FLAGS).arg(format!("--user-data-dir={}", profile.folder.path().display()));
        // Otherwise its crash database and caches land in the user's own folders.
        command.env("CHROME_CONFIG_HOME", profile.folder.path()).env("XDG_CACHE_HOME", profile.folder.path());
        if rustix::process::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        if let Some(proxy) = proxy {
            command.arg(format!("--proxy-server=socks5://{proxy}")).args(FENCED_FLAGS);
        }
        command.args(trusted_key.map(|key| format!("--ignore-certificate-errors-spki-list={key}")));
        let ((commands, their_input), (their_output, replies)) = (pipe::pipe()?, pipe::pipe()?);
        let fds = vec![(3, their_input.into_blocking_fd()?), (4, their_output.into_blocking_fd()?)];
        Ok((Self { child: Child::spawn_with_fds(command, fds)?, _profile: profile }, commands, replies))
    }

    /// Why it did not answer, in its own words.
    pub(crate) async fn failure(&mut self) -> Error {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.child.wait()).await;
        let said = self.child.stderr_tail();
        let lines: Vec<&str> = said.lines().collect();
        let fatal = lines.iter().find(|line| line.contains("FATAL")).or(lines.last());
        let error = Error::new(
            Code::DeviceUnavailable,
            format!("the browser did not start: {}", fatal.unwrap_or(&"it said nothing")),
        );
        error.hint(if said.contains("sandbox") { SANDBOX_REMEDY } else { REMEDY })
    }
}

/// How Chromium names the key of a certificate, which is given as PEM.
pub(crate) fn key_digest(certificate: &str) -> Option<String> {
    let certificate = CertificateDer::from_pem_slice(certificate.as_bytes()).ok()?;
    let key = ParsedCertificate::try_from(&certificate).ok()?.subject_public_key_info();
    Some(BASE64.encode(&Sha256::digest(&key)))
}

/// The browser that the setting names, or the first in the usual places.
pub(crate) fn find(setting: &Path) -> Result<PathBuf, Error> {
    let missing = |message| Error::new(Code::DeviceUnavailable, message).hint(REMEDY);
    if !setting.as_os_str().is_empty() {
        let found = child::find_program([setting]);
        return found.ok_or_else(|| missing(format!("`web.browser` is {}, which cannot be run", setting.display())));
    }
    let folders = [Some(PathBuf::from("/")), std::env::home_dir()].into_iter().flatten();
    let apps = folders.flat_map(|folder| {
        ["Chromium", "Google Chrome"].map(|app| folder.join(format!("Applications/{app}.app/Contents/MacOS/{app}")))
    });
    let names = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"];
    child::find_program(names.map(PathBuf::from).into_iter().chain(apps))
        .ok_or_else(|| missing("neither Chromium nor Chrome was found".to_owned()))
}

/// A private folder, locked for as long as its owner lives.
struct Profile {
    folder: TempDir,
    _lock: File,
}

impl Profile {
    /// Also removes the profiles of owners that were killed.
    fn new(scratch_dir: &Path) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(scratch_dir)?;
        // Held until the new profile is locked, so that another sweep cannot take it for a stale one.
        let turn = File::open(scratch_dir)?;
        turn.lock()?;
        for entry in fs::read_dir(scratch_dir)?.flatten() {
            let is_profile = entry.file_name().as_encoded_bytes().starts_with(PROFILE_PREFIX.as_bytes());
            if is_profile && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = tempfile::Builder::new().prefix(PROFILE_PREFIX).tempdir_in(std::path::absolute(scratch_dir)?)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        Ok(Self { folder, _lock: lock })
    }
}

pub(crate) const REMEDY: &str =
    "install Chromium or Chrome (`apt install chromium`, `brew install --cask google-chrome`), or set `web.browser`";
const SANDBOX_REMEDY: &str =
    "its sandbox needs user namespaces or the setuid helper (`apt install chromium-sandbox`), or use Google Chrome";
const PROFILE_PREFIX: &str = "web-profile-";

const FLAGS: &[&str] = &[
    "--headless=new",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    // Nothing but the page talks to the network.
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-client-side-phishing-detection",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-field-trial-config",
    "--disable-sync",
    "--metrics-recording-only",
    "--no-pings",
    // No flag stops these two services, so they are given a port that Chromium refuses to dial.
    "--component-updater=url-source=https://127.0.0.1:1",
    "--gaia-url=https://127.0.0.1:1",
    "--disable-features=AutofillServerCommunication,BackForwardCache,HttpsUpgrades,MediaRouter,\
     NetworkTimeServiceQuerying,OptimizationHints,OverscrollHistoryNavigation,PaintHolding,Prerender2,Translate,\
     IsolateSandboxedIframes,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
    // Nothing of the host's: no key chain, camera, microphone or speaker.
    "--password-store=basic",
    "--use-mock-keychain",
    "--use-fake-device-for-media-stream",
    "--mute-audio",
    // Every tab runs at full speed, and takes input from its first moment.
    "--allow-pre-commit-input",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-hang-monitor",
    "--disable-ipc-flooding-protection",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    // A screenshot is of the next frame, and need not wait for an earlier one to be shown.
    "--enable-features=CDPScreenshotNewSurface",
    "--disable-smooth-scrolling",
    "--force-color-profile=srgb",
    "--hide-scrollbars",
];

const FENCED_FLAGS: &[&str] = &[
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stale_profiles_are_swept_and_live_ones_kept() {
        let scratch = tempfile::tempdir().unwrap();
        let (stale, other) = (scratch.path().join("web-profile-stale"), scratch.path().join("other"));
        fs::create_dir_all(stale.join("Default")).unwrap();
        fs::create_dir(&other).unwrap();
        let live = Profile::new(scratch.path()).unwrap();
        let _second = Profile::new(scratch.path()).unwrap();
        assert!(!stale.exists());
        assert!(live.folder.path().exists() && other.exists());
    }
}
