//! Screens, pictures, logs and videos, each stored once under its SHA-256 and shared between tasks.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    time::SystemTime,
};

use tapproof_types::ids::{Blob, Digest, Hasher};
use tempfile::NamedTempFile;

use super::Store;
use crate::{
    error::{At, StoreError},
    files,
};

/// Takes a blob that is too large for memory. Dropped unfinished, it leaves nothing behind.
pub struct BlobWriter {
    store: Store,
    draft: NamedTempFile,
    hasher: Hasher,
    bytes: u64,
}

impl Store {
    /// A `true` is also a promise: `gc` leaves the blob alone until the tasks that are now running have finished.
    pub fn has_blob(&self, digest: &Digest) -> bool {
        let _no_removals = self.0.renewals.read();
        File::open(self.blob_path(digest)).and_then(|file| file.set_modified(SystemTime::now())).is_ok()
    }

    /// Stores a blob durably. A damaged copy of it is replaced.
    pub fn put_blob(&self, content: &[u8]) -> Result<Blob, StoreError> {
        let blob = Blob::of(content);
        if self.has_blob(&blob.digest) && fs::read(self.blob_path(&blob.digest)).is_ok_and(|own| own == content) {
            return Ok(blob);
        }
        let mut writer = self.blob_writer()?;
        writer.write_all(content).at(&self.blob_path(&blob.digest))?;
        writer.finish()
    }

    pub fn blob_writer(&self) -> Result<BlobWriter, StoreError> {
        let draft = NamedTempFile::new_in(self.scratch()).at(&self.scratch())?;
        Ok(BlobWriter { store: self.clone(), draft, hasher: Hasher::default(), bytes: 0 })
    }

    /// A blob's content, refused unless it still has its digest.
    pub fn blob(&self, digest: &Digest) -> Result<Vec<u8>, StoreError> {
        let path = self.blob_path(digest);
        let content = files::found(fs::read(&path)).at(&path)?.ok_or_else(|| StoreError::NoSuchBlob(digest.clone()))?;
        if Digest::of(&content) != *digest {
            return Err(StoreError::damaged(&path, "its content does not have its digest"));
        }
        Ok(content)
    }

    /// Where a blob is or would be, for streaming it. Checking its digest is then up to the reader.
    pub fn blob_path(&self, digest: &Digest) -> PathBuf {
        self.0.dir.join("blobs").join(&digest.as_str()[..2]).join(digest.as_str())
    }

    pub(super) fn blob_digests(&self) -> Result<Vec<Digest>, StoreError> {
        let (root, mut digests) = (self.0.dir.join("blobs"), Vec::new());
        for shard in files::names::<String>(&root)?.iter().filter(|name| root.join(name).is_dir()) {
            let names = files::names::<Digest>(&root.join(shard))?;
            digests.extend(names.into_iter().filter(|digest| digest.as_str()[..2] == **shard));
        }
        Ok(digests)
    }
}

impl BlobWriter {
    /// Stores what was written under the digest that it really has, which the caller compares with what it expected.
    pub fn finish(self) -> Result<Blob, StoreError> {
        let blob = Blob { digest: self.hasher.finish(), bytes: self.bytes };
        let path = self.store.blob_path(&blob.digest);
        path.parent().map_or(Ok(()), files::make_synced_dir)?;
        let _no_removals = self.store.0.renewals.read();
        self.draft.as_file().set_modified(SystemTime::now()).at(&path)?;
        files::publish(self.draft, &path)?;
        Ok(blob)
    }
}

impl Write for BlobWriter {
    fn write(&mut self, content: &[u8]) -> io::Result<usize> {
        let written = self.draft.write(content)?;
        self.hasher.update(&content[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.draft.flush()
    }
}
