//! Being the home's only daemon.
//!
//! Two file locks do it, and the kernel frees both however their holder ends. `daemon.lock` is held for the daemon's
//! whole life. `start.lock` is held only from looking for a daemon to binding the socket, so whoever holds it and
//! finds nobody listening knows that `daemon.lock` is free or about to be, and can wait for it without polling.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use tapproof_config::Home;
use tapproof_model::error::{Code, Error};
use tokio::{net::UnixListener, sync::oneshot, time::timeout};

use super::cannot;

/// The right to start a daemon, which one process has at a time.
pub(super) struct Turn<'a> {
    home: &'a Home,
    patience: Duration,
    _start_lock: File,
}

pub(super) struct Claim {
    lock: File,
    lock_path: PathBuf,
    socket: PathBuf,
}

impl<'a> Turn<'a> {
    pub(super) async fn wait(home: &'a Home, patience: Duration) -> Result<Self, Error> {
        Ok(Self { home, patience, _start_lock: lock(home, "start.lock", patience).await? })
    }

    /// For when no daemon answers. Callers can connect from here on, and are greeted once the engine has started.
    pub(super) async fn claim(self) -> Result<(Claim, UnixListener), Error> {
        let mut lock = lock(self.home, DAEMON_LOCK, self.patience).await?;
        let (lock_path, socket) = (self.home.path().join(DAEMON_LOCK), self.home.socket()?);
        let written = lock.set_len(0).and_then(|()| lock.write_all(format!("{}\n", std::process::id()).as_bytes()));
        written.map_err(cannot(format!("write {}", lock_path.display())))?;
        let listener = listen(&socket).map_err(cannot(format!("listen at {}", socket.display())))?;
        Ok((Claim { lock, lock_path, socket }, listener))
    }
}

impl Claim {
    /// False once the home has been deleted, even if another has been made in its place.
    pub(super) fn stands(&self) -> bool {
        match (self.lock.metadata(), self.lock_path.metadata()) {
            (Ok(held), Ok(named)) => (held.dev(), held.ino()) == (named.dev(), named.ino()),
            _ => false,
        }
    }

    /// Removes the socket. The lock stays until the process ends, so the next daemon finds sled and the ports free.
    pub(super) fn give_up(self) {
        let belongs_to_a_new_home = !self.stands() && self.lock_path.exists();
        if !belongs_to_a_new_home {
            let _ = fs::remove_file(&self.socket);
        }
        std::mem::forget(self.lock);
    }
}

/// The error for a daemon that neither answers nor leaves.
pub(super) fn stuck(home: &Home, patience: Duration) -> Error {
    let pid = fs::read_to_string(home.path().join(DAEMON_LOCK)).ok().and_then(|pid| pid.trim().parse::<u32>().ok());
    let which = pid.map(|pid| format!(" (process {pid})")).unwrap_or_default();
    Error::new(Code::Internal, format!("the daemon{which} has not answered in {patience:?}"))
        .hint(format!("see its log in {}; if it is only slow, raise `daemon.start_timeout`", home.logs().display()))
}

async fn lock(home: &Home, name: &str, patience: Duration) -> Result<File, Error> {
    let path = home.path().join(name);
    let failed = cannot(format!("lock {}", path.display()));
    let (locked, wait) = oneshot::channel();
    // A plain thread, since the runtime would wait at exit for a blocking task that cannot be called off.
    std::thread::spawn(move || {
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path);
        locked.send(file.and_then(|file| file.lock().map(|()| file)))
    });
    match timeout(patience, wait).await {
        Ok(Ok(file)) => file.map_err(failed),
        _ => Err(stuck(home, patience)),
    }
}

fn listen(socket: &Path) -> io::Result<UnixListener> {
    // One that is there was left by a daemon that was killed.
    let _ = fs::remove_file(socket);
    let listener = UnixListener::bind(socket)?;
    fs::set_permissions(socket, Permissions::from_mode(0o600))?;
    Ok(listener)
}

const DAEMON_LOCK: &str = "daemon.lock";
