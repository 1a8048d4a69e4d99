//! The builds and other files that controllers have sent, kept by digest, and their unpacking for a driver.

use std::{
    fs::{self, File},
    io,
    path::{Component, Path, PathBuf},
};

use tapproof_link::{Cause, IncomingBlob};
use tapproof_plan::{Build, BuildKind, PlanFile};
use tapproof_types::{
    error::{Code, Error},
    ids::Digest,
};
use tempfile::TempDir;
use tokio::sync::watch;

use crate::disk_error;

pub(crate) struct Builds {
    dir: PathBuf,
    keep: usize,
    keep_bytes: u64,
    arrivals: watch::Sender<()>,
}

/// A build in the form that a driver installs. It is removed when dropped.
pub(crate) struct Unpacked {
    pub path: PathBuf,
    _folder: TempDir,
}

impl Builds {
    /// The oldest are removed once there are more than `keep`, or than `keep_bytes` hold.
    pub(crate) fn open(dir: PathBuf, keep: usize, keep_bytes: u64) -> io::Result<Self> {
        tapproof_os::files::create_private_folder(&dir)?;
        // What is not named by a digest was being received or unpacked when the node last stopped.
        for entry in fs::read_dir(&dir)?.flatten().filter(|entry| digest_of(entry).is_none()) {
            fs::remove_dir_all(entry.path()).or_else(|_| fs::remove_file(entry.path()))?;
        }
        Ok(Self { dir, keep, keep_bytes, arrivals: watch::Sender::new(()) })
    }

    /// Whether it is here. Asking makes it the last to be evicted.
    pub(crate) fn has(&self, digest: &Digest) -> bool {
        File::open(self.path(digest)).and_then(|file| file.set_modified(std::time::SystemTime::now())).is_ok()
    }

    /// An error is this node's own. A transfer that broke off is none, since its sender knows and can make it again.
    pub(crate) async fn receive(&self, incoming: IncomingBlob) -> Result<(), Error> {
        let failed = |error: io::Error| disk_error("store a build", error);
        let (file, partial) = tempfile::NamedTempFile::new_in(&self.dir).map_err(failed)?.into_parts();
        let (mut file, path) = (tokio::fs::File::from_std(file), self.path(&incoming.blob().digest));
        match incoming.write_to(&mut file).await {
            Ok(()) => {}
            Err(error) if error.cause == Cause::Io => return Err(disk_error("store a build", error)),
            Err(error) => {
                tracing::warn!("a build did not arrive: {error}");
                return Ok(());
            }
        }
        file.sync_data().await.map_err(failed)?;
        partial.persist(path).map_err(|error| failed(error.error))?;
        self.arrivals.send_replace(());
        self.evict().map_err(failed)
    }

    /// Waits for the build to have arrived, for as long as it is polled.
    pub(crate) async fn unpack(&self, build: &Build) -> Result<Unpacked, Error> {
        let mut arrivals = self.arrivals.subscribe();
        while !self.has(&build.digest) && arrivals.changed().await.is_ok() {}
        let (dir, source, kind) = (self.dir.clone(), self.path(&build.digest), build.kind);
        let unpacked = tokio::task::spawn_blocking(move || unpack(&dir, &source, kind)).await;
        let unpacked = unpacked.unwrap_or_else(|error| Err(io::Error::other(error)));
        unpacked.map_err(|error| Error::new(Code::ActionFailed, format!("{} cannot be unpacked: {error}", build.path)))
    }

    /// The file under its own name. The controller sent it before the task began.
    pub(crate) fn named(&self, file: &PlanFile) -> Result<Unpacked, Error> {
        let link = || {
            let folder = TempDir::new_in(&self.dir)?;
            let (source, path) =
                (self.path(&file.digest), folder.path().join(file.name().ok_or(io::ErrorKind::InvalidFilename)?));
            fs::hard_link(&source, &path).or_else(|_| fs::copy(&source, &path).map(drop))?;
            Ok(Unpacked { path, _folder: folder })
        };
        link().map_err(|error: io::Error| {
            Error::new(Code::EvidenceUnavailable, format!("the node cannot read {}: {error}", file.path))
                .hint("run the plan again")
        })
    }

    /// A folder on the same disk, which is removed when dropped or at the node's next start.
    pub(crate) fn scratch(&self) -> io::Result<TempDir> {
        TempDir::new_in(&self.dir)
    }

    fn path(&self, digest: &Digest) -> PathBuf {
        self.dir.join(digest.as_str())
    }

    fn evict(&self) -> io::Result<()> {
        let builds = fs::read_dir(&self.dir)?.flatten().filter(|entry| digest_of(entry).is_some());
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let (mut builds, mut total) = (builds.filter_map(describe).collect::<Vec<_>>(), 0_u64);
        builds.sort();
        for (place, (_, bytes, path)) in builds.iter().rev().enumerate() {
            total = total.saturating_add(*bytes);
            if place > 0 && (place >= self.keep || total > self.keep_bytes) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn digest_of(entry: &fs::DirEntry) -> Option<Digest> {
    entry.file_name().to_str()?.parse().ok()
}

fn unpack(dir: &Path, source: &Path, kind: BuildKind) -> io::Result<Unpacked> {
    let folder = TempDir::new_in(dir)?;
    let path = match kind {
        BuildKind::Apk | BuildKind::Hap | BuildKind::Ipa => {
            let path = folder.path().join(format!("build.{kind}"));
            fs::hard_link(source, &path).or_else(|_| fs::copy(source, &path).map(drop))?;
            path
        }
        BuildKind::Splits => untar(source, folder.path()).map(|()| folder.path().to_owned())?,
        BuildKind::App => {
            untar(source, folder.path())?;
            let mut inside = fs::read_dir(folder.path())?.flatten().map(|entry| entry.path());
            let is_app = |path: &PathBuf| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("app"));
            inside.find(is_app).ok_or_else(|| io::Error::other("it holds no .app folder"))?
        }
    };
    Ok(Unpacked { path, _folder: folder })
}

/// Unpacks only files, folders and links that point down the tree, so that no build can name a path on this host.
fn untar(source: &Path, into: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(File::open(source)?).entries()? {
        let mut entry = entry?;
        let (kind, name) = (entry.header().entry_type(), entry.path()?.into_owned());
        let points_down = |link: std::borrow::Cow<'_, Path>| {
            link.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        let is_safe =
            kind.is_file() || kind.is_dir() || (kind.is_symlink() && entry.link_name()?.is_some_and(points_down));
        if !is_safe || !entry.unpack_in(into)? {
            return Err(io::Error::other(format!("{name:?} is not a plain file, or points out of its folder")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tar::{Builder, EntryType, Header};

    use super::*;

    fn untar_link(kind: EntryType, target: &str) -> io::Result<()> {
        let (mut header, mut archive) = (Header::new_gnu(), Builder::new(Vec::<u8>::new()));
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_mode(0o777);
        archive.append_link(&mut header, "link", target).unwrap();
        let dir = TempDir::new().unwrap();
        let (source, into) = (dir.path().join("build"), dir.path().join("unpacked"));
        fs::write(&source, archive.into_inner().unwrap()).unwrap();
        fs::create_dir(&into).unwrap();
        untar(&source, &into)
    }

    #[test]
    fn a_build_may_link_only_down_its_own_tree() {
        untar_link(EntryType::Symlink, "Versions/A").unwrap();
        for (kind, target) in [(EntryType::Symlink, "../build"), (EntryType::Link, "Versions/A")] {
            let refusal = untar_link(kind, target).unwrap_err();
            assert!(refusal.to_string().contains("points out of its folder"), "{refusal}");
        }
    }
}
