//! Reading the screen during a segment, and choosing what becomes evidence.

use std::{fs::File, io::Read as _, sync::Arc, time::Duration};

use tapproof_judge::{Look, crashed};
use tapproof_model::{
    act::read_back::{same_field, touched_fields},
    error::{Code, Error},
    event::{Blob, Fact},
    ids::Hasher,
    mask::hides_url_password,
    plan::EvidenceLevel,
    screen::{Read, Screen, Tree},
    secret::url,
    task::{EvidenceKind, Status},
    traffic::redact::HIDDEN,
};
use tokio::time::{Instant, timeout};

use super::{Halt, Run};
use crate::{
    disk_error,
    sight::{self, Lens},
};

/// One look: the screen as it is, which never leaves the node, and its masked twin.
#[derive(Clone)]
pub(super) struct Sight {
    pub real: Arc<Screen>,
    pub look: Look,
    pub requested: Instant,
    pub received: Instant,
    /// The masked screen's JSON, until it is on record.
    unkept: Option<Arc<Vec<u8>>>,
}

impl Sight {
    pub(super) fn tree(&self) -> Tree<'_> {
        Tree::unmasked(&self.real, &self.look.screen)
    }

    /// For anything that ends up in a message.
    pub(super) fn masked_tree(&self) -> Tree<'_> {
        Tree::new(&self.look.screen)
    }
}

impl Run<'_> {
    /// Reads the screen afresh. An app that has crashed ends the task here.
    pub(super) async fn look(&mut self) -> Result<Sight, Error> {
        self.record_traffic()?;
        let (requested, requested_ms) = (Instant::now(), self.node.now_ms());
        let allows = |app: &_| self.guard.check_app(Some(app)).is_ok();
        let mut lens = self.segment.plan.vision.then_some(Lens { vision: &self.node.vision, eye: self.eye });
        let reading = sight::read(self.driver, &self.node.lab.settings, allows, self.masker, lens.as_mut());
        let mut real = self.halt.unless(reading).await??;
        self.witness.spell_queries(&mut real);
        let (received, at_ms) = (Instant::now(), self.node.now_ms());

        let masked = self.mask(&real);
        let json = serde_json::to_vec(&masked).expect("a screen has only string keys");
        self.looks += 1;
        let look =
            Look { number: self.looks, requested_ms, at_ms, digest: Blob::of(&json).digest, screen: Arc::new(masked) };
        let sight = Sight { real: Arc::new(real), look, requested, received, unkept: Some(Arc::new(json)) };
        self.sight = Some(sight.clone());
        if self.witness.wants(&sight.look.screen) {
            self.keep()?;
        }
        self.witness.crash().filter(|_| !self.is_over).map_or(Ok(sight), |crash| Err(crashed(crash)))
    }

    fn mask(&mut self, real: &Screen) -> Screen {
        if real.read == Read::Available {
            self.masker.forget_fields(|field| same_field(field, real).is_none());
        }
        if let Some((before, field, name)) = &self.typing {
            touched_fields(before, *field, real)
                .into_iter()
                .for_each(|index| self.masker.learn_field(&real.elements[index], name));
        }
        let mut masked = self.masker.mask(real);
        if self.masker.is_watchful() || hides_url_password(&masked) {
            let secret = |name: &str| Some(self.segment.secrets.get(name.strip_prefix("secret.")?)?.to_owned());
            masked.obscured = self.witness.obscured(real, &masked, secret);
        }
        masked
    }

    /// The latest look if it has only just been taken, else a new one.
    pub(super) async fn current(&mut self) -> Result<Sight, Error> {
        match self.sight.clone().filter(|sight| sight.received.elapsed() < JUST_NOW) {
            Some(sight) => Ok(sight),
            None => self.look().await,
        }
    }

    /// Puts the latest look on record.
    pub(super) fn keep(&mut self) -> Result<(), Error> {
        let Some((look, json)) = self.sight.as_mut().and_then(|sight| Some((sight.look.clone(), sight.unkept.take()?)))
        else {
            return Ok(());
        };
        let screen = Blob { digest: look.digest.clone(), bytes: json.len() as u64 };
        self.spool.store(&screen, &json[..])?;
        self.witness.see(&look);
        self.watch.iter_mut().for_each(|watch| watch.see(&self.witness, &look));
        self.spool.append(look.at_ms, Fact::Observed { look: look.number, requested_ms: look.requested_ms, screen });
        Ok(())
    }

    /// Waits until the screen may have changed, or until `until`. A screen that never rests is read at a bounded rate,
    /// but for the second look after a touch, since the first is often just too early for the app's answer.
    pub(super) async fn await_change(&mut self, until: Instant) -> Result<(), Error> {
        let now = Instant::now();
        let cost = self.sight.take().map_or(Duration::ZERO, |sight| now - sight.requested);
        let at_most = until.saturating_duration_since(now).min(LONGEST_UNREAD);
        self.halt.unless(timeout(at_most + LONGEST_UNREAD, self.driver.changed(at_most))).await?.ok();
        if std::mem::take(&mut self.last_touch.is_fresh) {
            return Ok(());
        }
        self.halt.unless(tokio::time::sleep_until((now + cost.clamp(QUICKEST, QUICKEST * 5)).min(until))).await
    }

    /// Gives the screen a moment to be readable and stay the same for `stable_ms`, since a planner chooses from it.
    pub(super) async fn await_rest(&mut self) -> Result<(), Error> {
        let deadline = Instant::now() + self.patience.min(LONGEST_UNREST);
        let quiet = Duration::from_millis(self.segment.plan.stable_ms).min(LONGEST_UNREST);
        let mut sight = self.current().await?;
        let mut since = sight.requested;
        loop {
            let until = if sight.real.read == Read::Available { deadline.min(since + quiet) } else { deadline };
            if sight.requested >= until {
                return Ok(());
            }
            self.await_change(until).await?;
            let earlier = std::mem::replace(&mut sight, self.look().await?);
            if earlier.look.digest != sight.look.digest {
                since = sight.requested;
            }
        }
    }

    /// Takes the picture that earlier steps are owed, and says whether it did. Waiting until the next step is about
    /// to act gives their "after" time to appear at no cost, and makes it that step's "before".
    pub(super) async fn take_owed_picture(&mut self) -> Result<bool, Error> {
        let Some(after) = self.picture_owed.take() else { return Ok(false) };
        if self.require(["screenshot".to_owned()]).is_err() {
            self.limitation("this device cannot take screenshots");
            return Ok(false);
        }
        match self.take_picture(after).await {
            Err(error) if error.code == Code::EvidenceUnavailable => self.limitation(&error.message),
            taken => taken?,
        }
        Ok(true)
    }

    pub(super) async fn take_picture(&mut self, after: Vec<usize>) -> Result<(), Error> {
        let settings = &self.node.lab.settings;
        let missing =
            |why: &str| Error::new(Code::EvidenceUnavailable, format!("a screenshot could not be taken: {why}"));
        for _ in 0..3 {
            let pictured = self.current().await?;
            let before = pictured.look.screen.clone();
            let shot = self.halt.unless(timeout(settings.read_timeout, self.driver.screenshot())).await?;
            let shot =
                shot.map_err(|_| missing("the device did not answer"))?.map_err(|error| missing(&error.message))?;
            self.sight = None;
            // What appeared while the picture was taken is in it, and only another look can tell.
            let later = if self.masker.is_watchful() { self.look().await?.look.screen } else { before.clone() };
            if !sight::is_safe_to_show(self.masker, &before, &later) {
                continue;
            }
            let developed = sight::develop(shot, &later, settings.screenshot_side).await;
            let (picture, redacted) = developed.map_err(|error| missing(&error.message))?;
            self.keep_tree_of_picture(&pictured)?;
            let blob = Blob::of(&picture.jpeg);
            self.spool.store(&blob, &picture.jpeg[..])?;
            self.record(Fact::Evidence {
                kind: EvidenceKind::Screenshot,
                mime: sight::JPEG.to_owned(),
                blob,
                redacted,
                after,
                screen: Some(pictured.look.digest),
            });
            return Ok(());
        }
        Err(Error::new(Code::EvidenceUnavailable, sight::UNSAFE_PICTURE))
    }

    /// It goes on record as evidence and not as a look, so that taking pictures has no bearing on a verdict.
    fn keep_tree_of_picture(&mut self, sight: &Sight) -> Result<(), Error> {
        let Some(json) = &sight.unkept else { return Ok(()) };
        let blob = Blob { digest: sight.look.digest.clone(), bytes: json.len() as u64 };
        self.spool.store(&blob, &json[..])?;
        self.record(Fact::Evidence {
            kind: EvidenceKind::Hierarchy,
            mime: "application/json".to_owned(),
            blob,
            redacted: sight.look.screen.elements.iter().any(|element| element.masked),
            after: Vec::new(),
            screen: None,
        });
        Ok(())
    }

    /// The last screen, picture, logs and video. A task that was halted gets them too, but briefly.
    pub(super) async fn gather_evidence(&mut self, stop: Option<&Error>) {
        if stop.is_some_and(|stop| matches!(stop.code, Code::DeviceUnavailable | Code::AdapterUnavailable)) {
            return;
        }
        let is_urgent = stop.is_some_and(|stop| stop.code.status() != Status::Failed);
        let deadline = Instant::now() + if is_urgent { Duration::from_secs(2) } else { Duration::from_secs(60) };
        (self.halt, self.is_over) = (Halt::at(deadline), true);
        if stop.is_some() {
            self.picture_owed.get_or_insert_default();
            if self.sight.is_none() && self.look().await.is_ok() {
                self.keep().ok();
            }
        }
        let outcomes = [self.take_owed_picture().await.map(drop), self.gather_logs().await, self.gather_video().await];
        for error in outcomes.into_iter().filter_map(Result::err) {
            self.limitation(&format!("some evidence is missing: {error}"));
        }
    }

    async fn gather_logs(&mut self) -> Result<(), Error> {
        if self.require(["logs".to_owned()]).is_err() {
            return Ok(());
        }
        let keys = &self.node.proxy.settings().redact_keys;
        let entries = self.halt.unless(sight::logs(self.driver, self.masker, keys, sight::MOST_LOG_ENTRIES)).await??;
        if entries.is_empty() {
            return Ok(());
        }
        let json = serde_json::to_vec(&entries).expect("log entries have only string keys");
        let is_hidden = |text: &str| text.contains(HIDDEN) || text.contains(url::MARKER);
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
        // Even a halted task's recording must be ended, so this has only the driver's own deadline.
        self.driver.finish_video(&path).await?;
        let store = move || {
            let (mut file, mut hasher, mut buffer) =
                (File::open(&path).map_err(failed)?, Hasher::default(), vec![0; 1 << 16]);
            while let read @ 1.. = file.read(&mut buffer).map_err(failed)? {
                hasher.update(&buffer[..read]);
            }
            let blob = Blob { digest: hasher.finish(), bytes: file.metadata().map_err(failed)?.len() };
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

/// A screen that never rests is shown to a planner as it is.
const LONGEST_UNREST: Duration = Duration::from_secs(2);
/// A look this young is still the screen as it is now.
const JUST_NOW: Duration = Duration::from_millis(20);
/// The least time between two looks that found nothing new to do.
const QUICKEST: Duration = Duration::from_millis(10);
/// A driver may miss a change, so the screen is read at least this often during a wait.
const LONGEST_UNREAD: Duration = Duration::from_millis(200);
