//! Being the home's only daemon.
//!
//! Two file locks do it, and the kernel frees both however their holder ends. `daemon.lock` is held for the daemon's
//! whole life. `start.lock` is held only from looking for a daemon to binding the socket, so whoever holds it and
//! finds nobody listening knows that `daemon.lock` is free or about to be, and can wait for it without polling.

use std::{fs, fs::File, io::Write, path::PathBuf, time::Duration};

use tapproof_config::Home;
use tapproof_os::{
    files::is_at,
    socket::{LocalListener, listen},
};
use tapproof_types::error::{Code, Error};
use tokio::{sync::oneshot, time::timeout};

use super::cannot;

/// The right to start a daemon, which one process has at a time.
pub(super) struct Turn<'a> {
    home: &'a Home,
    time_limit: Duration,
    _start_lock: File,
}

pub(super) struct Claim {
    lock: File,
    lock_path: PathBuf,
    socket: PathBuf,
}

impl<'a> Turn<'a> {
    pub(super) async fn wait(home: &'a Home, time_limit: Duration) -> Result<Self, Error> {
        Ok(Self { home, time_limit, _start_lock: lock(home, "start.lock", time_limit).await? })
    }

    /// Called when no daemon answers. Callers can connect from here on, and are greeted once the engine has started.
    pub(super) async fn claim(self) -> Result<(Claim, LocalListener), Error> {
        let mut lock = lock(self.home, DAEMON_LOCK, self.time_limit).await?;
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
        is_at(&self.lock, &self.lock_path)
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
pub(super) fn stuck(home: &Home, time_limit: Duration) -> Error {
    let pid = fs::read_to_string(home.path().join(DAEMON_LOCK)).ok().and_then(|pid| pid.trim().parse::<u32>().ok());
    let which = pid.map(|pid| format!(" (process {pid})")).unwrap_or_default();
    Error::new(Code::Internal, format!("the daemon{which} has not answered in {time_limit:?}"))
        .hint(format!("see its log in {}; if it is only slow, raise `daemon.start_timeout`", home.logs().display()))
}

async fn lock(home: &Home, name: &str, time_limit: Duration) -> Result<File, Error> {
    let path = home.path().join(name);
    let failed = cannot(format!("lock {}", path.display()));
    let (locked, wait) = oneshot::channel();
    // A plain thread, since the runtime would wait at exit for a blocking task that cannot be called off.
    std::thread::spawn(move || locked.send(tapproof_os::lock::wait_for(&path)));
    match timeout(time_limit, wait).await {
        Ok(Ok(file)) => file.map_err(failed),
        _ => Err(stuck(home, time_limit)),
    }
}

const DAEMON_LOCK: &str = "daemon.lock";
