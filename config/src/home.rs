//! The private folder that holds one installation's settings, keys, logs and evidence, and where each lies in it.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use tapproof_os::files::{Durability, create_file, create_private_folder, make_folder_private};
use tapproof_screen::text::quote;
use tapproof_types::ids::Digest;

use crate::{ConfigError, Settings};

/// A home that exists, is private, and has a format that this version reads. Each folder in it is made by its user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    /// The home at `TAPPROOF_HOME`, else `tapproof` in the platform's data folder.
    pub fn locate() -> Result<Self, ConfigError> {
        Self::at(
            Self::usual_path()
                .ok_or_else(|| ConfigError::at("the home", "this user has no data folder").hint(ELSEWHERE))?,
        )
    }

    /// That home, for a command that only reads it: nothing is made or changed.
    pub fn existing() -> Option<Self> {
        Some(Self { root: Self::usual_path()?.canonicalize().ok()? })
    }

    fn usual_path() -> Option<PathBuf> {
        let chosen = std::env::var_os("TAPPROOF_HOME").filter(|path| !path.is_empty());
        chosen.map(|path| expand_tilde(path.as_ref())).or_else(|| Some(dirs::data_dir()?.join("tapproof")))
    }

    /// Makes the home if it is not there. Any number of processes may do so at once.
    pub fn at(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let cannot = |doing: &'static str| move |cause| ConfigError::io(path, doing, cause).hint(ELSEWHERE);
        create_private_folder(path).map_err(cannot("make the home"))?;
        // Resolved, so that every spelling of one folder meets at the same socket.
        let home = Self { root: path.canonicalize().map_err(cannot("open the home"))? };
        let has_format = home.check_format()?;
        let mode = fs::metadata(&home.root).map_err(cannot("open the home"))?.mode();
        if mode & STICKY != 0 {
            return Err(
                ConfigError::at(path.display(), "a folder shared by all users cannot be the home").hint(ELSEWHERE)
            );
        }
        make_folder_private(&home.root).map_err(cannot("make the home private"))?;
        if !has_format {
            home.write_format().map_err(cannot("write to the home"))?;
            home.check_format()?;
        }
        Ok(home)
    }

    /// Absolute, with no symbolic links.
    pub fn path(&self) -> &Path {
        &self.root
    }

    pub fn config_file(&self) -> PathBuf {
        self.root.join("config.toml")
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    /// The controller's key, and the nodes that it trusts.
    pub fn controller(&self) -> PathBuf {
        self.root.join("controller")
    }

    /// The state of a stand-alone `tapproof-agent`.
    pub fn agent(&self) -> PathBuf {
        self.root.join("agent")
    }

    /// The state of the agent inside the daemon.
    pub fn local_node(&self) -> PathBuf {
        self.root.join("local-node")
    }

    /// sled's folder.
    pub fn index(&self) -> PathBuf {
        self.root.join("index")
    }

    pub fn suites(&self) -> PathBuf {
        self.root.join("suites")
    }

    pub fn evidence(&self, settings: &Settings) -> PathBuf {
        self.resolve(settings.evidence_dir().unwrap_or("evidence"))
    }

    /// A path from a setting: `~` is the user's own folder, and a relative path starts at the home.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(expand_tilde(path.as_ref()))
    }

    /// Where the daemon listens, in a folder that only this user can enter.
    pub fn socket(&self) -> Result<PathBuf, ConfigError> {
        let inside = self.root.join("daemon.sock");
        if inside.as_os_str().len() <= LONGEST_SOCKET_PATH {
            return Ok(inside);
        }
        // Not `TMPDIR`: a shell and an MCP client of the same user may not agree on it.
        self.socket_under(Path::new("/tmp"))
    }

    fn socket_under(&self, shared: &Path) -> Result<PathBuf, ConfigError> {
        let user = rustix::process::geteuid().as_raw();
        let folder = shared.join(format!("tapproof-{user}"));
        let found = create_private_folder(&folder).and_then(|()| fs::symlink_metadata(&folder));
        let found = found.map_err(|cause| ConfigError::io(&folder, "make a folder for the socket", cause))?;
        if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
            return Err(ConfigError::at(folder.display(), "the folder for the socket is not private to this user")
                .hint("remove it, or set TAPPROOF_HOME to a shorter path"));
        }
        let digest = Digest::of(self.root.as_os_str().as_encoded_bytes());
        Ok(folder.join(format!("{}.sock", &digest.as_str()[..32])))
    }

    /// Whether the home says what its format is; an error unless it is ours.
    fn check_format(&self) -> Result<bool, ConfigError> {
        let file = self.root.join(FORMAT_FILE);
        let text = match fs::read_to_string(&file) {
            Ok(text) => text,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(false),
            Err(cause) => return Err(ConfigError::io(&file, "read the home's format", cause).hint(ELSEWHERE)),
        };
        let refuse = |problem: String| ConfigError::at(file.display(), problem);
        match text.trim().parse::<u64>() {
            Ok(FORMAT) => Ok(true),
            Ok(newer) if newer > FORMAT => {
                Err(refuse(format!("this home has format {newer}, and this tapproof reads only format {FORMAT}"))
                    .hint("upgrade tapproof, or set TAPPROOF_HOME to another folder"))
            }
            _ => Err(refuse(format!("{} is not a format version", quote(text.trim()))).hint(ELSEWHERE)),
        }
    }

    /// The file appears whole or not at all, and the first to be written stays.
    fn write_format(&self) -> io::Result<()> {
        match create_file(&self.root.join(FORMAT_FILE), format!("{FORMAT}\n").as_bytes(), Durability::Content) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }
}

fn expand_tilde(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(own)) => own.join(rest),
        _ => path.to_owned(),
    }
}

const FORMAT: u64 = 1;
const FORMAT_FILE: &str = "format-version";
const STICKY: u32 = 0o1000;
/// macOS allows 103 bytes, and Linux 107.
const LONGEST_SOCKET_PATH: usize = 103;
const ELSEWHERE: &str = "set TAPPROOF_HOME to a folder of your own";

#[cfg(test)]
mod tests {
    use std::{
        fs::Permissions,
        os::unix::{fs::PermissionsExt, net::UnixListener},
    };

    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o7777
    }

    #[test]
    fn eight_at_once_make_one_private_home() {
        let scratch = tempfile::tempdir().unwrap();
        let (path, start) = (scratch.path().join("a/home"), std::sync::Barrier::new(8));
        std::thread::scope(|threads| {
            for _ in 0..8 {
                threads.spawn(|| {
                    start.wait();
                    Home::at(&path).unwrap()
                });
            }
        });
        assert_eq!(fs::read_to_string(path.join(FORMAT_FILE)).unwrap(), "1\n");
        assert_eq!(fs::read_dir(&path).unwrap().count(), 1);
        assert_eq!((mode(&path), mode(&path.join(FORMAT_FILE))), (0o700, 0o600));
    }

    #[test]
    fn an_open_folder_is_made_private_but_a_newer_or_shared_one_is_left_alone() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path();
        fs::set_permissions(path, Permissions::from_mode(0o1777)).unwrap();
        assert!(Home::at(path).unwrap_err().message.contains("shared by all users"));
        assert_eq!(mode(path), 0o1777);

        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
        fs::write(path.join(FORMAT_FILE), "2\n").unwrap();
        assert!(Home::at(path).unwrap_err().message.contains("has format 2"));
        assert_eq!((mode(path), fs::read_dir(path).unwrap().count()), (0o755, 1));

        fs::remove_file(path.join(FORMAT_FILE)).unwrap();
        Home::at(path).unwrap();
        assert_eq!(mode(path), 0o700);
    }

    #[test]
    fn a_home_with_a_long_path_has_a_socket_of_its_own() {
        let scratch = tempfile::tempdir().unwrap();
        let socket = |name: &str| Home::at(scratch.path().join(name.repeat(150))).unwrap().socket().unwrap();
        assert_eq!(socket("a"), socket("a"));
        assert_ne!(socket("a"), socket("b"));
        UnixListener::bind(socket("a")).unwrap();
        fs::remove_file(socket("a")).unwrap();
    }

    #[test]
    fn a_socket_folder_that_others_can_enter_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::at(scratch.path().join("home")).unwrap();
        let socket = home.socket_under(scratch.path()).unwrap();
        fs::set_permissions(socket.parent().unwrap(), Permissions::from_mode(0o777)).unwrap();
        assert!(home.socket_under(scratch.path()).unwrap_err().message.contains("not private"));
    }
}
