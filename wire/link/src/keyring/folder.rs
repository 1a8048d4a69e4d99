//! A private folder of small JSON files. Each is replaced whole under a lock, so a reader needs none.

use std::{
    fs,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Serialize, de::DeserializeOwned};
use tapproof_os::{
    files::{Durability, create_private_folder, make_folder_private, replace_file, sync_folder},
    lock,
};

use crate::LinkError;

pub(super) struct Folder(PathBuf);

/// The right to write, among all processes.
pub(super) struct Held<'a> {
    folder: &'a Folder,
    _lock: File,
}

/// What a file last parsed to.
pub(super) struct Cached<T> {
    bytes: Option<Vec<u8>>,
    value: Arc<T>,
}

impl Folder {
    pub(super) fn create(dir: &Path) -> Result<Self, LinkError> {
        create_private_folder(dir).and_then(|()| make_folder_private(dir)).map_err(failed("create", dir))?;
        Ok(Self(dir.to_owned()))
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<Vec<u8>>, LinkError> {
        let path = self.path(name);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(failed("read", &path)),
        }
    }

    pub(super) fn parse<T: DeserializeOwned>(&self, name: &str, bytes: &[u8]) -> Result<T, LinkError> {
        // The parser's own message could quote the private key.
        serde_json::from_str(&tapproof_types::saved::lossy_text(bytes)).map_err(|error| {
            LinkError::io(format!("read {}", self.path(name).display()), format!("line {} is damaged", error.line()))
        })
    }

    pub(super) fn lock(&self) -> Result<Held<'_>, LinkError> {
        let path = self.path("lock");
        Ok(Held { folder: self, _lock: lock::wait_for(&path).map_err(failed("lock", &path))? })
    }
}

impl Held<'_> {
    /// After a crash the file is whole, old or new. Only [`Self::sync`] makes sure that it is the new one.
    pub(super) fn replace(&self, name: &str, value: &impl Serialize) -> Result<(), LinkError> {
        let path = self.folder.path(name);
        let write = || replace_file(&path, &serde_json::to_vec_pretty(value)?, Durability::Content);
        write().map_err(failed("write", &path))
    }

    pub(super) fn sync(&self) -> Result<(), LinkError> {
        sync_folder(&self.folder.0).map_err(failed("sync", &self.folder.0))
    }
}

impl<T> Cached<T> {
    pub(super) fn load(
        folder: &Folder,
        name: &str,
        parse: impl FnOnce(Option<&[u8]>) -> Result<T, LinkError>,
    ) -> Result<Self, LinkError> {
        let bytes = folder.read(name)?;
        Ok(Self { value: Arc::new(parse(bytes.as_deref())?), bytes })
    }

    /// Compares content, because two writes within one tick of the file system's clock have the same time.
    pub(super) fn refresh(
        &mut self,
        folder: &Folder,
        name: &str,
        parse: impl FnOnce(Option<&[u8]>) -> Result<T, LinkError>,
    ) -> Result<Arc<T>, LinkError> {
        if folder.read(name)? != self.bytes {
            *self = Self::load(folder, name, parse)?;
        }
        Ok(self.last())
    }

    pub(super) fn last(&self) -> Arc<T> {
        Arc::clone(&self.value)
    }
}

fn failed(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> LinkError {
    move |error| LinkError::io(format!("{verb} {}", path.display()), error)
}
