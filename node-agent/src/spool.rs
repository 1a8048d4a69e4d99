//! A segment's events and blobs, on the node's disk until its controller has acknowledged them all.
//!
//! Each segment has one file: a line of JSON that says whose it is, then records. `E` and an event's line; or `B`, a
//! blob's digest and length as a line of JSON, and its bytes. One file means that one sync covers everything.

use std::{
    collections::HashSet,
    fs,
    fs::File,
    io,
    io::{BufRead, BufReader, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tapproof_link::Keyring;
use tapproof_os::files::{private_file, sync_folder};
use tapproof_protocol::event::{Chain, Fact, seal_message};
use tapproof_types::{
    error::{Code, Error},
    ids::{Blob, Digest, TaskId},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncSeekExt},
    sync::watch,
};

use crate::{disk_error, lease::Controller};

pub(crate) struct Spool {
    pub header: Header,
    path: PathBuf,
    writer: Mutex<Writer>,
    /// What there is to send.
    pub contents: watch::Sender<Contents>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Header {
    format: u32,
    pub controller: Controller,
    pub task_id: TaskId,
    pub segment: u32,
}

#[derive(Default)]
pub(crate) struct Contents {
    /// The event numbered `n` is at `n - 1`.
    pub lines: Vec<String>,
    /// The blobs, each with the offset of its bytes in the file.
    pub blobs: Vec<(Blob, u64)>,
    pub acknowledged: u64,
    pub sealed: bool,
}

struct Writer {
    file: Arc<File>,
    length: u64,
    chain: Chain,
    stored: HashSet<Digest>,
    /// After a write has failed, events are kept only in memory and the device is not touched again.
    fault: Option<String>,
}

impl Spool {
    pub(crate) fn create(dir: &Path, controller: Controller, task_id: TaskId, segment: u32) -> Result<Self, Error> {
        let path = dir.join(format!("{task_id}.{segment}.spool"));
        let header = Header { format: FORMAT, controller, task_id, segment };
        let line = serde_json::to_string(&header).expect("a header has only string keys") + "\n";
        let file = private_file().append(true).create_new(true).open(&path);
        let mut file = file.map_err(|error| disk_error("spool the segment", error))?;
        if let Err(error) = file.write_all(line.as_bytes()) {
            fs::remove_file(&path).ok();
            return Err(disk_error("spool the segment", error));
        }
        let chain = Chain::new(header.task_id.clone(), segment);
        Ok(Self::new(header, path, file, line.len() as u64, chain, Contents::default()))
    }

    /// What an earlier run of the node left. Each segment is ended where it was cut off, and never resumed.
    /// One is dropped only if it is older than `keep` and its controller is no longer paired.
    pub(crate) fn recover(dir: &Path, keep: Duration, keyring: &Keyring) -> io::Result<Vec<Self>> {
        let mut spools = Vec::new();
        let paths = fs::read_dir(dir)?.flatten().map(|entry| entry.path());
        for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "spool")) {
            let metadata = fs::metadata(&path).ok();
            let age = metadata.as_ref().and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
            match Self::reopen(&path) {
                Ok(spool) if age.is_some_and(|age| age > keep) && !spool.header.controller.is_paired(keyring) => {
                    let Header { task_id, controller, .. } = &spool.header;
                    tracing::warn!(%task_id, "dropped the evidence for {}, which is no longer paired", controller.name);
                    spool.discard();
                }
                Ok(spool) => spools.push(spool),
                // Nothing runs until its first line is synced.
                Err(_) if metadata.is_some_and(|metadata| metadata.len() == 0) => drop(fs::remove_file(&path)),
                Err(error) => tracing::warn!("{} is left as it is: {error}", path.display()),
            }
        }
        for spool in spools.iter().filter(|spool| !spool.contents.borrow().sealed) {
            spool.seal(
                0,
                Some(Error::new(Code::NodeUnreachable, "the node restarted while the task was running")),
                keyring,
            );
        }
        Ok(spools)
    }

    fn reopen(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).append(true).open(path)?;
        let (mut reader, mut line) = (BufReader::new(&file), Vec::new());
        let mut length = reader.read_until(b'\n', &mut line)? as u64;
        let header: Header = serde_json::from_slice(&line)?;
        if header.format != FORMAT {
            return Err(io::Error::other(format!("its format is {}, and this version reads {FORMAT}", header.format)));
        }
        let (mut chain, mut contents) = (Chain::new(header.task_id.clone(), header.segment), Contents::default());
        let size = file.metadata()?.len();
        loop {
            line.clear();
            let mut end = length + reader.read_until(b'\n', &mut line)? as u64;
            match str::from_utf8(&line).ok().and_then(|line| line.strip_suffix('\n')?.split_at_checked(1)) {
                Some(("E", event)) if chain.accept(event).is_ok() => contents.lines.push(event.to_owned()),
                Some(("B", blob)) => {
                    let whole = serde_json::from_str::<Blob>(blob).ok().filter(|blob| blob.bytes <= size - end);
                    let Some(blob) = whole else { break };
                    contents.blobs.push((blob.clone(), end));
                    end = reader.seek(SeekFrom::Start(end + blob.bytes))?;
                }
                _ => break,
            }
            length = end;
        }
        file.set_len(length)?;
        contents.sealed = chain.is_sealed();
        Ok(Self::new(header, path.to_owned(), file, length, chain, contents))
    }

    fn new(header: Header, path: PathBuf, file: File, length: u64, chain: Chain, contents: Contents) -> Self {
        let writer = Writer { file: Arc::new(file), length, chain, stored: HashSet::new(), fault: None };
        Self { header, path, writer: Mutex::new(writer), contents: watch::Sender::new(contents) }
    }

    pub(crate) fn append(&self, at_ms: u64, fact: Fact) {
        let mut writer = self.writer.lock();
        let (_, line) = writer.chain.append(at_ms, fact);
        writer.write(format!("E{line}\n").as_bytes());
        self.contents.send_modify(|contents| contents.lines.push(line));
    }

    /// Stores a blob, before the event that names it.
    pub(crate) fn store(&self, blob: &Blob, content: impl Read) -> Result<(), Error> {
        let mut writer = self.writer.lock();
        if !writer.stored.contains(&blob.digest) {
            let line = format!("B{}\n", serde_json::to_string(blob).expect("a blob has only string keys"));
            let start = writer.length + line.len() as u64;
            writer.write(Read::chain(line.as_bytes(), content));
            writer.check()?;
            writer.stored.insert(blob.digest.clone());
            self.contents.send_modify(|contents| contents.blobs.push((blob.clone(), start)));
        }
        Ok(())
    }

    /// Returns once everything so far would survive a loss of power. `with_name` covers the file's own existence.
    pub(crate) async fn sync(&self, with_name: bool) -> Result<(), Error> {
        let file = {
            let writer = self.writer.lock();
            writer.check()?;
            writer.file.clone()
        };
        let folder = self.path.parent().filter(|_| with_name).map(Path::to_owned);
        let sync = move || folder.iter().try_for_each(|folder| sync_folder(folder)).and_then(|()| file.sync_data());
        let synced = tokio::task::spawn_blocking(sync).await.unwrap_or_else(|error| Err(io::Error::other(error)));
        synced.map_err(|error| {
            self.writer.lock().fault.get_or_insert_with(|| error.to_string());
            disk_error("sync its spool", error)
        })
    }

    /// Whether a write or a sync has failed.
    pub(crate) fn has_failed(&self) -> bool {
        self.writer.lock().fault.is_some()
    }

    /// Ends the segment and signs its chain.
    pub(crate) fn seal(&self, at_ms: u64, stop: Option<Error>, keyring: &Keyring) {
        let mut writer = self.writer.lock();
        let (_, finished) = writer.chain.append(at_ms, Fact::SegmentFinished { stop });
        let signature = keyring.sign(&seal_message(&Digest::of(finished.as_bytes())));
        let (_, sealed) = writer.chain.append(at_ms, Fact::Sealed { key: keyring.public_key(), signature });
        writer.write(format!("E{finished}\nE{sealed}\n").as_bytes());
        self.contents.send_modify(|contents| {
            contents.lines.extend([finished, sealed]);
            contents.sealed = true;
        });
    }

    /// Says whether the controller now has everything, in which case the file is gone.
    pub(crate) fn acknowledge(&self, seq: u64) -> bool {
        self.contents.send_modify(|contents| {
            contents.acknowledged = contents.acknowledged.max(seq.min(contents.lines.len() as u64))
        });
        let delivered = self.contents.borrow().is_delivered();
        if delivered {
            self.discard();
        }
        delivered
    }

    pub(crate) fn discard(&self) {
        if let Err(error) = fs::remove_file(&self.path) {
            tracing::warn!("cannot remove {}: {error}", self.path.display());
        }
    }

    pub(crate) async fn read_blob(&self, blob: &Blob, start: u64) -> io::Result<impl AsyncRead + use<>> {
        let mut file = tokio::fs::File::open(&self.path).await?;
        file.seek(SeekFrom::Start(start)).await?;
        Ok(file.take(blob.bytes))
    }
}

impl Contents {
    pub(crate) fn is_delivered(&self) -> bool {
        self.sealed && self.acknowledged == self.lines.len() as u64
    }
}

impl Writer {
    fn write(&mut self, mut record: impl Read) {
        if self.fault.is_none() {
            match io::copy(&mut record, &mut &*self.file) {
                Ok(written) => self.length += written,
                Err(error) => self.fault = Some(error.to_string()),
            }
        }
    }

    fn check(&self) -> Result<(), Error> {
        self.fault.as_ref().map_or(Ok(()), |fault| Err(disk_error("write to its spool", fault)))
    }
}

const FORMAT: u32 = 1;

#[cfg(test)]
mod tests {
    use tapproof_link::Role;
    use tapproof_protocol::event::read_chains;

    use super::*;

    /// As version 0.1.0 left it when it was killed during a tap, but for the controller's name.
    #[tokio::test]
    async fn a_spool_of_the_first_format_is_recovered_whole() {
        let (dir, keys) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let stored = include_str!("../tests/format-1/tap.spool");
        fs::write(dir.path().join("83ecea6a-adf7-4736-9949-9e5fa329fa7f.0.spool"), stored).unwrap();
        let keyring = Keyring::open(keys.path(), Role::Node).unwrap();
        let spool = Spool::recover(dir.path(), Duration::MAX, &keyring).unwrap().remove(0);
        assert_eq!((spool.header.controller.name.as_str(), spool.header.segment), ("laptop", 0));

        let lines = spool.contents.borrow().lines.clone();
        let events = read_chains(&spool.header.task_id, lines.iter().map(String::as_str)).unwrap();
        assert_eq!(events.len(), 9 + 2, "its own, and the two that end it");
        assert!(events.iter().all(|event| event.fact != Fact::Unknown));
        assert!(matches!(&events[8].fact, Fact::Intent(intent) if intent.action.ends_with("#home.settings")));

        let (blob, start) = spool.contents.borrow().blobs[0].clone();
        let mut screen = Vec::new();
        spool.read_blob(&blob, start).await.unwrap().read_to_end(&mut screen).await.unwrap();
        assert_eq!(Digest::of(&screen), blob.digest);
    }
}
