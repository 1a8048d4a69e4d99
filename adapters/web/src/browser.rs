//! The Chromium process: finding it, its flags, and its throw-away profile. It knows nothing of pages.

use std::{
    fs,
    fs::File,
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use data_encoding::BASE64;
use rcgen::{KeyPair, PublicKeyData};
use sha2::{Digest, Sha256};
use tapproof_os::{child, child::Child, files::create_private_folder};
use tapproof_types::error::{Code, Error};
use tempfile::TempDir;
use tokio::net::unix::pipe;

/// Dropping it ends the browser, then removes its profile.
pub(crate) struct Browser {
    pub(crate) program: PathBuf,
    /// The one key for which it skips every check of a certificate. It does that for any chain that holds the key,
    /// whoever made the chain, so not even the public half may leave this process but for the browser itself.
    pub(crate) trusted_key: KeyPair,
    child: Child,
    profile: Profile,
}

/// Why a browser did not start.
pub(crate) struct Failure {
    pub(crate) error: Error,
    /// Another that is installed may have a sandbox that works.
    pub(crate) is_of_sandbox: bool,
}

impl Browser {
    /// Gives the two ends of its debugging pipe as well. Its requests go to the SOCKS proxy at `fence`, and nothing
    /// leaves one that is `lent` by another way.
    pub(crate) fn start(
        program: &Path,
        scratch_dir: &Path,
        fence: SocketAddr,
        lent: bool,
        is_shown: bool,
    ) -> io::Result<(Self, pipe::Sender, pipe::Receiver)> {
        let profile = Profile::new(scratch_dir).map_err(|error| {
            io::Error::other(format!("cannot make a profile in {}: {error}", scratch_dir.display()))
        })?;
        let mut command = child::command(program);
        command
            .args((!is_shown).then_some("--headless=new"))
            .args(FLAGS)
            .arg(format!("--user-data-dir={}", profile.folder.path().display()));
        // Otherwise its crash database and caches land in the user's own folders.
        command.env("CHROME_CONFIG_HOME", profile.folder.path()).env("XDG_CACHE_HOME", profile.folder.path());
        if rustix::process::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        command.arg(format!("--proxy-server=socks5://{fence}")).args(LENT_FLAGS.iter().filter(|_| lent));
        let trusted_key = KeyPair::generate().map_err(io::Error::other)?;
        let digest = BASE64.encode(&Sha256::digest(trusted_key.subject_public_key_info()));
        command.arg(format!("--ignore-certificate-errors-spki-list={digest}"));
        let ((commands, their_input), (their_output, replies)) = (pipe::pipe()?, pipe::pipe()?);
        let fds = vec![(3, their_input.into_blocking_fd()?), (4, their_output.into_blocking_fd()?)];
        let child = Child::spawn_with_fds(command, fds)?;
        Ok((Self { program: program.to_owned(), trusted_key, child, profile }, commands, replies))
    }

    /// Where the files that pages get and give are kept.
    pub(crate) fn files(&self) -> PathBuf {
        self.profile.folder.path().join("tapproof-files")
    }

    pub(crate) fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// It has answered. What it leaves outside its profile goes now, so that no way of ending can leave it behind.
    pub(crate) fn note_started(&self) {
        remove_socket_folder(self.profile.folder.path());
    }

    /// Why it did not answer, in its own words.
    pub(crate) async fn failure(&mut self) -> Failure {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.child.wait()).await;
        let said = self.child.stderr_tail();
        let lines: Vec<&str> = said.lines().collect();
        let fatal = lines.iter().find(|line| line.contains("FATAL")).or(lines.last());
        let error = Error::new(
            Code::DeviceUnavailable,
            format!("the browser did not start: {}", fatal.unwrap_or(&"it said nothing")),
        );
        let is_of_sandbox = said.contains("sandbox");
        let remedy = if said.contains("Missing X server") { DISPLAY_REMEDY } else { REMEDY };
        Failure { error: error.hint(if is_of_sandbox { SANDBOX_REMEDY } else { remedy }), is_of_sandbox }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, is_of_sandbox: false }
    }
}

/// The major version in a product's name, such as `Chrome/156.0.8078.159`, if the driver works with that one.
pub(crate) fn version_of(product: &str) -> Result<u32, Error> {
    let version = product.split(['/', '.']).nth(1).and_then(|major| major.parse().ok());
    version.filter(|&version| version >= OLDEST).ok_or_else(|| {
        Error::new(Code::DeviceUnavailable, format!("the browser is {product:?}, and tapproof needs {OLDEST} or later"))
            .hint("update it, or set `web.browser` to a newer one")
    })
}

/// The browser that the setting names, or all that are in the usual places, which is at least one.
pub(crate) fn find(setting: &Path) -> Result<Vec<PathBuf>, Error> {
    let missing = |message| Error::new(Code::DeviceUnavailable, message).hint(REMEDY);
    if !setting.as_os_str().is_empty() {
        let found = child::find_program([setting]).map(|program| vec![program]);
        return found.ok_or_else(|| missing(format!("`web.browser` is {}, which cannot be run", setting.display())));
    }
    let folders = [Some(PathBuf::from("/")), std::env::home_dir()].into_iter().flatten();
    let apps = folders.flat_map(|folder| {
        ["Chromium", "Google Chrome"].map(|app| folder.join(format!("Applications/{app}.app/Contents/MacOS/{app}")))
    });
    let names = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"];
    let candidates = names.map(PathBuf::from).into_iter().chain(apps);
    let found: Vec<PathBuf> = candidates.filter_map(|candidate| child::find_program([candidate])).collect();
    if found.is_empty() { Err(missing("neither Chromium nor Chrome was found".to_owned())) } else { Ok(found) }
}

/// A private folder, locked for as long as its owner lives.
struct Profile {
    folder: TempDir,
    _lock: File,
}

impl Profile {
    /// Also removes the profiles of owners that were killed.
    fn new(scratch_dir: &Path) -> io::Result<Self> {
        create_private_folder(scratch_dir)?;
        // Held until the new profile is locked, so that another sweep cannot take it for a stale one.
        let turn = File::open(scratch_dir)?;
        turn.lock()?;
        for entry in fs::read_dir(scratch_dir)?.flatten() {
            let is_profile = entry.file_name().as_encoded_bytes().starts_with(PROFILE_PREFIX.as_bytes());
            if is_profile && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
                remove_socket_folder(&entry.path());
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = tempfile::Builder::new().prefix(PROFILE_PREFIX).tempdir_in(std::path::absolute(scratch_dir)?)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        Ok(Self { folder, _lock: lock })
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        remove_socket_folder(self.folder.path());
    }
}

/// Chromium makes a folder in the temporary directory for the socket by which a second start would find the first,
/// which never happens here. It cannot be told to use the profile instead, whose path may be too long for a socket.
fn remove_socket_folder(profile: &Path) {
    let Ok(socket) = fs::read_link(profile.join(SOCKET)) else { return };
    let Some(folder) = socket.parent() else { return };
    for name in [SOCKET, "SingletonCookie"] {
        let _ = fs::remove_file(folder.join(name));
    }
    let _ = fs::remove_dir(folder);
}

pub(crate) const REMEDY: &str =
    "install Chromium or Chrome (`apt install chromium`, `brew install --cask google-chrome`), or set `web.browser`";
const DISPLAY_REMEDY: &str = "a window needs a display: run `tapproof stop`, and try again from a desktop's terminal";
const SANDBOX_REMEDY: &str =
    "its sandbox needs user namespaces or the setuid helper (`apt install chromium-sandbox`), or use Google Chrome";
/// Before it, `DOM.getOuterHTML` ignores `includeShadowDOM`, so that closed shadow roots would go unread without a
/// word. That came later than everything else that the driver uses, such as `Page.frameStartedNavigating`.
const OLDEST: u32 = 140;
const SOCKET: &str = "SingletonSocket";
const PROFILE_PREFIX: &str = "web-profile-";

const FLAGS: &[&str] = &[
    "--lang=en-US",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    // A hidden browser would say that it has no mouse. A touch screen's emulation overrides this.
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
    // Every request goes through the fence.
    "--proxy-bypass-list=<-loopback>",
    "--disable-quic",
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

const LENT_FLAGS: &[&str] = &[
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_browser_that_is_too_old_or_gives_no_version_is_refused() {
        assert_eq!(version_of("HeadlessChrome/140.0.7339.80"), Ok(140));
        for product in ["Chrome/139.0.7258.154", "Chrome/99.0.4844.84", ""] {
            assert!(version_of(product).unwrap_err().message.contains("140 or later"), "{product}");
        }
    }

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
