//! The screenshots that show each step's outcome: when they are taken, and what goes on record with them.

use std::time::Duration;

use tapproof_plan::EvidenceLevel;
use tapproof_protocol::{event::Fact, task::EvidenceKind};
use tapproof_types::{
    error::{Code, Error},
    ids::Blob,
};
use tokio::time::timeout;

use super::{Run, read::LiveScreen};
use crate::capture;

impl Run<'_> {
    /// Whether the next read should have a screenshot beside it. Those of a long wait would only be thrown away.
    pub(super) fn wants_picture(&self) -> bool {
        let is_due = self.screen.pending_screenshot.is_some()
            || (self.step.is_ending && self.segment.plan.evidence != EvidenceLevel::Final);
        is_due && self.may_overlap() && self.step.pictured_reads < MOST_PICTURED_READS
    }

    /// Where something must be masked, only a read after the screenshot can tell what is in it.
    fn may_overlap(&self) -> bool {
        !self.masker.is_watchful() && !self.segment.plan.vision
    }

    /// Takes the screenshot that earlier steps still lack, and returns whether the latest read is too old now.
    /// Waiting until the next step is about to act gives their "after" time to appear at no cost, and makes it that
    /// step's "before".
    pub(super) async fn take_pending_screenshot(&mut self) -> Result<bool, Error> {
        let Some(after) = self.screen.pending_screenshot.take() else { return Ok(false) };
        if self.require(["screenshot".to_owned()]).is_err() {
            self.limitation("this device cannot take screenshots");
            return Ok(false);
        }
        match self.take_screenshot(after).await {
            Err(error) if error.code == Code::EvidenceUnavailable => self.limitation(&error.message),
            taken => taken?,
        }
        Ok(self.screen.live.as_ref().is_none_or(|live| live.picture.is_none() || live.received.elapsed() > OLDEST_AIM))
    }

    pub(super) async fn take_screenshot(&mut self, after: Vec<usize>) -> Result<(), Error> {
        let settings = &self.node.lab.settings;
        let missing =
            |why: &str| Error::new(Code::EvidenceUnavailable, format!("a screenshot could not be taken: {why}"));
        for _ in 0..3 {
            let beside = |live: &LiveScreen| live.picture.is_some() && live.received.elapsed() <= OLDEST_AIM;
            let pictured = match self.screen.live.clone().filter(beside) {
                Some(live) => live,
                None => self.current().await?,
            };
            let before = pictured.read.screen.clone();
            let shot = match pictured.picture.as_deref().filter(|_| self.may_overlap()) {
                Some(shot) => shot.clone(),
                None => {
                    let shot =
                        self.stop_signal.unless(timeout(settings.read_timeout, self.driver.screenshot())).await?;
                    self.screen.live = None;
                    shot.map_err(|_| missing("the device did not answer"))?.map_err(|error| missing(&error.message))?
                }
            };
            // What appeared while the screenshot was taken is in it, and only another read can tell.
            let later = if self.masker.is_watchful() { self.read_screen().await?.read.screen } else { before.clone() };
            if !capture::is_safe_to_show(self.masker, &before, &later) {
                continue;
            }
            let developed = capture::develop(shot, &later, settings.screenshot_side).await;
            let (picture, redacted) = developed.map_err(|error| missing(&error.message))?;
            self.keep_tree_of_screenshot(&pictured)?;
            if self.device.is_watched() {
                self.device.sight.send_modify(|sight| sight.screenshot = Some(picture.jpeg[..].into()));
            }
            let blob = Blob::of(&picture.jpeg);
            self.spool.store(&blob, &picture.jpeg[..])?;
            self.record(Fact::Evidence {
                kind: EvidenceKind::Screenshot,
                mime: capture::JPEG.to_owned(),
                blob,
                redacted,
                after,
                screen: Some(pictured.read.digest),
            });
            return Ok(());
        }
        Err(Error::new(Code::EvidenceUnavailable, capture::UNSAFE_SCREENSHOT))
    }

    /// The tree is recorded as evidence and not as a read, so that taking screenshots has no bearing on a verdict.
    fn keep_tree_of_screenshot(&mut self, live: &LiveScreen) -> Result<(), Error> {
        let Some(json) = &live.unkept else { return Ok(()) };
        let blob = Blob { digest: live.read.digest.clone(), bytes: json.len() as u64 };
        self.spool.store(&blob, &json[..])?;
        self.record(Fact::Evidence {
            kind: EvidenceKind::Hierarchy,
            mime: "application/json".to_owned(),
            blob,
            redacted: live.read.screen.elements.iter().any(|element| element.masked),
            after: Vec::new(),
            screen: None,
        });
        Ok(())
    }
}

const MOST_PICTURED_READS: u32 = 4;
/// Storing a screenshot takes a moment. If it took longer than this, no touch is aimed from the read beside it.
const OLDEST_AIM: Duration = Duration::from_secs(1);
