//! A socket at a path, for processes of one user on one machine.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::PermissionsExt,
    path::Path,
};

pub type LocalListener = tokio::net::UnixListener;
pub type LocalStream = tokio::net::UnixStream;

/// The caller must know that nobody listens there: a socket that a killed process left behind is replaced.
pub fn listen(path: &Path) -> io::Result<LocalListener> {
    let _ = fs::remove_file(path);
    let listener = LocalListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

/// Returns `None` if nobody listens there.
pub async fn connect(path: &Path) -> io::Result<Option<LocalStream>> {
    use ErrorKind::{ConnectionRefused, ConnectionReset, NotFound};
    match LocalStream::connect(path).await {
        Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset) => Ok(None),
        connected => connected.map(Some),
    }
}
