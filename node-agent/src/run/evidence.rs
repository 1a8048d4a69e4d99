//! What is gathered as a task ends on a device.

use std::{fs::File, time::Duration};

use tapproof_plan::{EvidenceLevel, traffic::redact::HIDDEN};
use tapproof_protocol::{event::Fact, task::EvidenceKind};
use tapproof_types::{
    error::{Code, Error},
    ids::{Blob, Hasher},
    status::Status,
    url_password,
};
use tokio::time::Instant;

use super::{Run, StopSignal};
use crate::{capture, disk_error};

impl Run<'_> {
    /// The last screen, screenshot, logs and video. A task that was stopped gets them too, but briefly.
    pub(super) async fn gather_evidence(&mut self, stop: Option<&Error>) {
        if stop.is_some_and(|stop| matches!(stop.code, Code::DeviceUnavailable | Code::AdapterUnavailable)) {
            return;
        }
        let is_urgent = stop.is_some_and(|stop| stop.code.status() != Status::Failed);
        let deadline = Instant::now() + if is_urgent { Duration::from_secs(2) } else { Duration::from_secs(60) };
        let usual = std::mem::replace(&mut self.stop_signal, StopSignal::at(deadline));
        self.screen.is_gathering = true;
        if stop.is_some() {
            self.screen.pending_screenshot.get_or_insert_default();
            if self.screen.live.is_none() && self.read_screen().await.is_ok() {
                self.keep().ok();
            }
        }
        let mut outcomes = vec![self.take_pending_screenshot().await.map(drop)];
        if !self.task.is_closed {
            outcomes.extend([self.gather_logs().await, self.gather_video().await]);
        }
        for error in outcomes.into_iter().filter_map(Result::err) {
            self.limitation(&format!("some evidence is missing: {error}"));
        }
        (self.stop_signal, self.screen.is_gathering) = (usual, false);
    }

    async fn gather_logs(&mut self) -> Result<(), Error> {
        if self.require(["logs".to_owned()]).is_err() {
            return Ok(());
        }
        let keys = &self.node.proxy.settings().redact_keys;
        let entries =
            self.stop_signal.unless(capture::logs(self.driver, self.masker, keys, capture::MOST_LOG_ENTRIES)).await??;
        if entries.is_empty() {
            return Ok(());
        }
        let json = serde_json::to_vec(&entries).expect("log entries have only string keys");
        let is_hidden = |text: &str| text.contains(HIDDEN) || text.contains(url_password::MARKER);
        let redacted = self.masker.is_watchful() || entries.iter().any(|entry| is_hidden(&entry.message));
        let blob = Blob::of(&json);
        self.spool.store(&blob, &json[..])?;
        self.record(Fact::Evidence {
            kind: EvidenceKind::Logs,
            mime: "application/json".to_owned(),
            blob,
            redacted,
            after: Vec::new(),
            screen: None,
        });
        Ok(())
    }

    async fn gather_video(&mut self) -> Result<(), Error> {
        if self.segment.plan.evidence != EvidenceLevel::Video {
            return Ok(());
        }
        let failed = |error: std::io::Error| disk_error("store the video", error);
        let folder = self.node.builds.scratch().map_err(failed)?;
        let (path, spool) = (folder.path().join("video.mp4"), self.spool.clone());
        // Even a stopped task's recording must be ended, so this has only the driver's own deadline.
        self.driver.finish_video(&path).await?;
        let store = move || {
            let mut hasher = Hasher::default();
            let bytes = File::open(&path).and_then(|mut file| std::io::copy(&mut file, &mut hasher)).map_err(failed)?;
            let blob = Blob { digest: hasher.finish(), bytes };
            spool.store(&blob, File::open(&path).map_err(failed)?).map(|()| blob)
        };
        let blob = tokio::task::spawn_blocking(store).await.map_err(|error| disk_error("store the video", error))??;
        self.record(Fact::Evidence {
            kind: EvidenceKind::Video,
            mime: "video/mp4".to_owned(),
            blob,
            redacted: false,
            after: Vec::new(),
            screen: None,
        });
        Ok(())
    }
}
