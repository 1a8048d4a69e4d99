//! Reading the screen during a segment, and choosing which reads go on record.

use std::{sync::Arc, time::Duration};

use tapproof_driver::Rows;
use tapproof_judge::{ScreenRead, crashed};
use tapproof_protocol::event::Fact;
use tapproof_screen::{
    Read, Screen, Tree,
    act::read_back::{same_field, touched_fields},
    mask::hides_url_password,
};
use tapproof_types::{error::Error, ids::Blob};
use tokio::time::{Instant, timeout};

use super::Run;
use crate::capture::{self, PixelReader};

/// One read: the screen as it is, which never leaves the node, and its masked copy.
#[derive(Clone)]
pub(super) struct LiveScreen {
    pub real: Arc<Screen>,
    pub read: ScreenRead,
    rows: Arc<Rows>,
    pub requested: Instant,
    pub received: Instant,
    /// The masked screen's JSON, until it is on record.
    pub unkept: Option<Arc<Vec<u8>>>,
    /// A screenshot that was taken during the read.
    pub picture: Option<Arc<Vec<u8>>>,
}

impl LiveScreen {
    pub(super) fn cost(&self) -> Duration {
        self.received - self.requested
    }

    pub(super) fn tree(&self) -> Tree<'_> {
        Tree::unmasked(&self.real, &self.read.screen)
    }

    /// Use this tree for anything that ends up in a message.
    pub(super) fn masked_tree(&self) -> Tree<'_> {
        Tree::new(&self.read.screen)
    }
}

impl Run<'_> {
    /// Reads the screen afresh. An app that has crashed ends the task here.
    pub(super) async fn read_screen(&mut self) -> Result<LiveScreen, Error> {
        self.record_traffic()?;
        self.ask_for_dom();
        let (requested, requested_ms) = (Instant::now(), self.node.now_ms());
        let rows = Arc::new(self.rows());
        let wants_picture = self.wants_picture();
        let (settings, allows) = (&self.node.lab.settings, |app: &_| self.guard.check_app(Some(app)).is_ok());
        let reading = async {
            if wants_picture
                && let Some(both) = capture::read_with_screenshot(self.driver, settings, allows, &rows).await
            {
                return both;
            }
            let mut pixels =
                self.segment.plan.vision.then_some(PixelReader { vision: &self.node.vision, eye: self.eye });
            Ok((capture::read(self.driver, settings, allows, self.masker, Some(&rows), pixels.as_mut()).await?, None))
        };
        let (mut real, picture) = self.stop_signal.unless(reading).await??;
        self.step.pictured_reads += u32::from(wants_picture);
        self.screen.has_seen_rest |= real.settled;
        self.read_clipboard(&mut real).await?;
        self.task.history.keep_what_is_named(&mut real);
        let (received, at_ms) = (Instant::now(), self.node.now_ms());

        let masked = self.mask(&real);
        let json = serde_json::to_vec(&masked).expect("a screen has only string keys");
        self.task.reads += 1;
        let read = ScreenRead {
            number: self.task.reads,
            requested_ms,
            at_ms,
            digest: Blob::of(&json).digest,
            screen: Arc::new(masked),
        };
        let (real, unkept, picture) = (Arc::new(real), Some(Arc::new(json)), picture.map(Arc::new));
        let live = LiveScreen { real, read, rows, requested, received, unkept, picture };
        self.screen.live = Some(live.clone());
        if self.task.history.wants(&live.read.screen) {
            self.keep()?;
        }
        self.task.history.crash().filter(|_| !self.screen.is_gathering).map_or(Ok(live), |crash| Err(crashed(crash)))
    }

    fn mask(&mut self, real: &Screen) -> Screen {
        if real.read == Read::Available {
            self.masker.forget_fields(|field| same_field(field, real).is_none());
        }
        if let Some((before, field, name)) = &self.screen.typing {
            touched_fields(before, *field, real)
                .into_iter()
                .for_each(|index| self.masker.learn_field(&real.elements[index], name));
        }
        let mut masked = self.masker.mask(real);
        if self.masker.is_watchful() || hides_url_password(&masked) {
            let secret = |name: &str| match name.strip_prefix("secret.") {
                Some(name) => self.segment.secrets.get(name).map(str::to_owned),
                None => Some(self.reveal(&self.cursor.values().text(name)?).0),
            };
            masked.obscured = self.task.history.obscured(real, &masked, secret);
        }
        masked
    }

    /// The latest read if it has only just been taken, else a new one.
    pub(super) async fn current(&mut self) -> Result<LiveScreen, Error> {
        let serves = |live: &LiveScreen| !live.real.partial || *live.rows == self.rows();
        // A new one from a slow device would be older than this by the time it came.
        let is_young = |live: &LiveScreen| live.received.elapsed() < JUST_NOW.max(live.cost() / 2);
        match self.screen.live.clone().filter(is_young).filter(serves) {
            Some(live) => Ok(live),
            None => self.read_screen().await,
        }
    }

    /// Puts the latest read on record.
    pub(super) fn keep(&mut self) -> Result<(), Error> {
        let Some((read, json)) =
            self.screen.live.as_mut().and_then(|live| Some((live.read.clone(), live.unkept.take()?)))
        else {
            return Ok(());
        };
        let screen = Blob { digest: read.digest.clone(), bytes: json.len() as u64 };
        self.spool.store(&screen, &json[..])?;
        self.task.history.see(&read);
        self.step.watch.iter_mut().for_each(|watch| watch.see(&self.task.history, &read));
        self.step.condition.iter_mut().for_each(|condition| condition.see(&self.task.history, &read));
        self.spool.append(read.at_ms, Fact::Observed { number: read.number, requested_ms: read.requested_ms, screen });
        Ok(())
    }

    /// Waits until the screen may have changed, or until `until`. A screen that never rests is read at a bounded rate,
    /// but for the second read after a touch, since the first is often just too early for the app's answer.
    pub(super) async fn await_change(&mut self, until: Instant) -> Result<(), Error> {
        let now = Instant::now();
        let cost = self.screen.live.take().map_or(Duration::ZERO, |live| now - live.requested);
        let at_most = until.saturating_duration_since(now).min(LONGEST_UNREAD);
        self.stop_signal.unless(timeout(at_most + LONGEST_UNREAD, self.driver.changed(at_most))).await?.ok();
        if std::mem::take(&mut self.screen.last_touch.is_fresh) {
            return Ok(());
        }
        self.stop_signal.unless(tokio::time::sleep_until((now + cost.clamp(QUICKEST, QUICKEST * 5)).min(until))).await
    }

    /// Gives the screen a moment to be readable and stay the same for `stable_ms`, since a planner chooses from it.
    pub(super) async fn await_rest(&mut self) -> Result<(), Error> {
        let deadline = Instant::now() + self.step.timeout.min(LONGEST_UNREST);
        let quiet = Duration::from_millis(self.segment.plan.stable_ms()).min(LONGEST_UNREST);
        let mut live = self.current().await?;
        let mut since = live.requested;
        loop {
            let until = if live.real.read == Read::Available { deadline.min(since + quiet) } else { deadline };
            if live.requested >= until || (live.real.read == Read::Available && self.task.history.is_idle(&live.read)) {
                return Ok(());
            }
            self.await_change(until).await?;
            let earlier = std::mem::replace(&mut live, self.read_screen().await?);
            if earlier.read.digest != live.read.digest {
                since = live.requested;
            }
        }
    }
}

/// A screen that never rests is shown to a planner as it is.
const LONGEST_UNREST: Duration = Duration::from_secs(2);
/// A read this young is still the screen as it is now.
const JUST_NOW: Duration = Duration::from_millis(20);
/// The least time between two reads that found nothing new to do.
const QUICKEST: Duration = Duration::from_millis(10);
/// A driver may miss a change, so the screen is read at least this often during a wait.
const LONGEST_UNREAD: Duration = Duration::from_millis(200);
