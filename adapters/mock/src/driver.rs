//! The cable between a node and a mock phone: where calls are refused, delayed and lost.

use std::{
    fs,
    io::{self, BufRead, Write},
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use jiff::Timestamp;
use tapproof_driver::{Driver, Primitive, Undelivered, route::Listener, unsupported};
use tapproof_screen::Screen;
use tapproof_types::{
    device::{Capability, LogEntry},
    error::{Code, Error},
    ids::{Digest, Hasher},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{Fault, Phone, capabilities::offered, draw::Camera, fault::find_fault, network};

pub(crate) struct MockDriver {
    phone: Phone,
    camera: Camera,
    video_bytes: u32,
    /// The app's latest. An earlier one is given up.
    request: Option<AbortOnDropHandle<()>>,
}

impl MockDriver {
    pub(crate) fn new(phone: Phone, video_bytes: u32) -> Self {
        Self { phone, camera: Camera::default(), video_bytes, request: None }
    }

    fn require(&self, name: &str) -> Result<(), Error> {
        let is_listed = self.capabilities().iter().any(|capability| capability.name == name);
        if is_listed { Ok(()) } else { Err(unsupported(format!("this mock phone does not support `{name}`"))) }
    }
}

#[async_trait]
impl Driver for MockDriver {
    fn capabilities(&self) -> Vec<Capability> {
        let state = self.phone.state();
        let kept = offered().into_iter().filter(|name| !state.has(&Fault::Withhold(name.clone())));
        let video = (self.video_bytes > 0).then(|| "video".to_owned());
        kept.chain(video).map(|name| Capability::supported(&name)).collect()
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.phone.reach()?.forget_news();
        Ok(())
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        self.require("observe")?;
        self.phone.hang_while(|fault| *fault == Fault::HangingReads).await;
        Ok(self.phone.reach()?.read())
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.require("screenshot")?;
        let scene = self.phone.reach()?.scene()?;
        self.camera.shoot(scene).map_err(|error| Error::new(Code::EvidenceUnavailable, error.to_string()))
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        primitive.needs().iter().try_for_each(|name| self.require(name)).map_err(Undelivered::NotSent)?;
        let digest = match primitive {
            Primitive::Install { path, .. } => Some(digest_of(path.clone()).await.map_err(Undelivered::NotSent)?),
            _ => None,
        };
        let (act, faults) = {
            let mut state = self.phone.reach().map_err(Undelivered::NotSent)?;
            let faults = state.faults.clone();
            (state.take(primitive, digest).map_err(Undelivered::NotSent)?, faults)
        };
        if let Some(request) = self.phone.request() {
            self.request = Some(AbortOnDropHandle::new(tokio::spawn(request)));
        }
        if let Some(delay) = find_fault!(faults, Fault::SlowAction(delay, on) if on.matches(&act) => *delay) {
            tokio::time::sleep(delay).await;
        }
        let hangs = |fault: &Fault| matches!(fault, Fault::HangAction(on) if on.matches(&act));
        if faults.iter().any(hangs) {
            self.phone.hang_while(hangs).await;
            drop(self.phone.reach().map_err(Undelivered::Unknown)?);
        }
        if find_fault!(faults, Fault::LoseReply(on) if on.matches(&act) => ()).is_some() {
            return Err(Undelivered::Unknown(Error::new(Code::OutcomeUnknown, "the mock phone's reply was lost")));
        }
        Ok(())
    }

    async fn clipboard(&mut self) -> Result<String, Error> {
        self.require("clipboard")?;
        Ok(self.phone.reach()?.clipboard())
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        self.require("logs")?;
        let state = self.phone.reach()?;
        Ok(state.logs.iter().skip(state.logs.len().saturating_sub(limit)).cloned().collect())
    }

    async fn start_video(&mut self) -> Result<(), Error> {
        self.require("video")?;
        self.phone.reach().map(drop)
    }

    async fn finish_video(&mut self, file: &Path) -> Result<(), Error> {
        self.require("video")?;
        drop(self.phone.reach()?);
        write_video(file, self.video_bytes)
            .map_err(|error| Error::new(Code::EvidenceUnavailable, format!("cannot write the video: {error}")))
    }

    async fn use_proxy(&mut self, listener: Option<&Listener>) -> Result<(), Error> {
        let mut state = self.phone.state();
        let client = listener.map(|listener| network::client(listener, state.has(&Fault::DistrustProxy))).transpose();
        state.network = client.map_err(|error| Error::new(Code::Internal, format!("cannot use the proxy: {error}")))?;
        Ok(())
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.phone.reach()?.tidy();
        Ok(())
    }
}

/// An MP4's first box, and padding up to this size. The date in it keeps two recordings from having one digest.
fn write_video(path: &Path, bytes: u32) -> io::Result<()> {
    const FILE_TYPE: &[u8; 16] = b"\0\0\0\x10ftypisom\0\0\0\0";
    let date = Timestamp::now().as_nanosecond().to_be_bytes();
    let padding = bytes.saturating_sub(FILE_TYPE.len() as u32).max(8 + date.len() as u32);
    let mut file = fs::File::create(path)?;
    file.write_all(&[&FILE_TYPE[..], &padding.to_be_bytes(), b"free", &date].concat())?;
    file.set_len(FILE_TYPE.len() as u64 + u64::from(padding))
}

/// A file's SHA-256. For a folder, that of its entries' names and contents, in order of name.
async fn digest_of(build: PathBuf) -> Result<Digest, Error> {
    let digest = tokio::task::spawn_blocking(move || {
        let mut hasher = Hasher::default();
        hash(&build, &mut hasher).map(|()| hasher.finish())
    });
    let digest = digest.await.unwrap_or_else(|stopped| Err(stopped.into()));
    digest.map_err(|error| Error::new(Code::ActionFailed, format!("cannot read the build: {error}")))
}

fn hash(path: &Path, hasher: &mut Hasher) -> io::Result<()> {
    if !path.is_dir() {
        let mut file = io::BufReader::new(fs::File::open(path)?);
        while let chunk @ [_, ..] = file.fill_buf()? {
            hasher.update(chunk);
            let length = chunk.len();
            file.consume(length);
        }
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        hasher.update(entry.file_name().as_encoded_bytes());
        if !entry.file_type()?.is_symlink() {
            hash(&entry.path(), hasher)?;
        }
    }
    Ok(())
}
