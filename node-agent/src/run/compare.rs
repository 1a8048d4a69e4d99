//! Taking the pictures that `screenshot_matches` is judged by.

use tapproof_driver::picture;
use tapproof_plan::Check;
use tapproof_protocol::{event::Fact, task::EvidenceKind};
use tapproof_screen::mask;
use tapproof_types::{
    error::{Code, Error},
    ids::Blob,
};
use tokio::time::{Instant, timeout};

use super::Run;
use crate::{capture, disk_error};

impl Run<'_> {
    /// Takes pictures until one matches or it is `until`, and records the last. One that is to be a baseline need only be
    /// the same twice. Says whether there was one to take.
    pub(super) async fn compare(&mut self, check: &Check, until: Instant) -> Result<bool, Error> {
        let mut earlier = None;
        loop {
            let Some(picture) = self.take_picture(check).await? else {
                if Instant::now() >= until {
                    return Ok(false);
                }
                self.await_change(until).await?;
                continue;
            };
            let history = &self.task.history;
            let baseline = history.baseline_of(check).map(|file| self.node.attachments.named(file)).transpose()?;
            let baseline = baseline.map(|copy| std::fs::read(&copy.path)).transpose();
            let baseline = baseline.map_err(|error| disk_error("read a baseline", error))?;
            let is_it = |own: &Check| history.fill(own).is_ok_and(|own| own == *check);
            let found = history.compare(check, &picture, baseline.as_deref()).zip(history.checks().position(is_it));
            let Some((comparison, criterion)) = found else { return Ok(false) };
            let is_new = baseline.is_none() || check.baseline().is_some_and(|own| own.update);
            if !(comparison.is_match() || Instant::now() >= until || (is_new && earlier.as_ref() == Some(&picture))) {
                earlier = Some(picture);
                self.await_change(until).await?;
                continue;
            }
            for content in baseline.iter().chain([&picture]) {
                let (blob, mime) = (Blob::of(content), "image/png".to_owned());
                self.spool.store(&blob, &content[..])?;
                let redacted = self.masker.is_watchful();
                self.record(Fact::Evidence {
                    kind: EvidenceKind::Picture,
                    mime,
                    blob,
                    redacted,
                    after: Vec::new(),
                    screen: None,
                });
            }
            self.record(Fact::Compared { criterion, picture: Blob::of(&picture).digest });
            self.task.history.note_comparison(&comparison);
            self.step.watch.iter_mut().for_each(|watch| watch.note_comparison(&self.task.history, &comparison));
            return Ok(true);
        }
    }

    /// Only a picture from before an input can show that the input made the screen match. Says whether it took any.
    pub(super) async fn compare_before_input(&mut self) -> Result<bool, Error> {
        let (plan, index) = (&self.segment.plan, self.cursor.current().map_or(0, |(index, _)| index));
        let has_later_input = || plan.steps.iter().skip(index + 1).any(|step| step.action.is_input() && !step.optional);
        let own = plan.checks_on(self.segment.device.as_deref());
        let own = own.filter(|check| check.baseline().is_some_and(|baseline| !baseline.pictures.is_empty()));
        let checks: Vec<Check> = own.filter_map(|check| self.task.history.fill(check).ok()).collect();
        let is_due = self.step.input_is_due && !self.step.has_compared && !checks.is_empty();
        if !is_due || plan.allow_unchanged || (plan.is_flat() && has_later_input()) {
            return Ok(false);
        }
        self.step.has_compared = true;
        for check in checks {
            self.compare(&check, Instant::now()).await?;
        }
        Ok(true)
    }

    /// A picture for the criterion, of the screen that is then the last read on record.
    async fn take_picture(&mut self, check: &Check) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.masked_picture().await?.and_then(|whole| self.task.history.picture_for(check, &whole)))
    }

    /// The whole screen without loss, unless it changed meanwhile so that it could not be masked.
    pub(super) async fn masked_picture(&mut self) -> Result<Option<picture::RgbImage>, Error> {
        let missing = |why: &str| Error::new(Code::EvidenceUnavailable, format!("no picture could be compared: {why}"));
        let before = self.current().await?.read.screen;
        let taking = timeout(self.node.lab.settings.read_timeout, self.driver.lossless_screenshot());
        let shot = self.stop_signal.unless(taking).await?.map_err(|_| missing("the device did not answer"))??;
        if !shot.starts_with(b"\x89PNG") && !self.step.is_of_flow {
            return Err(Error::new(
                Code::UnsupportedAction,
                "`screenshot_matches` is unsupported on this device, whose pictures are lossy",
            ));
        }
        let after = self.read_screen().await?.read.screen;
        self.keep()?;
        if !capture::is_safe_to_show(self.masker, &before, &after) {
            return Ok(None);
        }
        let painting = tokio::task::spawn_blocking(move || picture::painted(&shot, after.size, &mask::areas(&after)));
        painting.await.map_err(|error| missing(&error.to_string()))?.map(Some)
    }
}
