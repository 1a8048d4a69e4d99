//! A device's screen, live, for one controller. It shows only what `observe` could, and never holds up a task.
//!
//! A platform's own stream cannot be masked, so it serves only while there is nothing to mask or withhold. Otherwise an
//! idle device is observed again and again, and a busy one shows the screenshots that its task takes anyway.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tapproof_driver::{Frames, Mirror};
use tapproof_link::{Link, LiveFrame};
use tapproof_plan::policy::Policy;
use tapproof_protocol::{LONGEST_START, View};
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    ids::DeviceId,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{
    NodeSettings, capture,
    device::{Device, DeviceSession, not_ready},
    lease::Controller,
    node::Shared,
};

/// What a viewer must know of a device's session, which a task keeps locked.
#[derive(Clone, Default)]
pub(crate) struct Sight {
    pub last_user: Option<Controller>,
    /// A segment has the session, or is waiting for it.
    pub is_running: bool,
    /// It is set before a secret reaches the device.
    pub is_watchful: bool,
    pub mirror: Option<Mirror>,
    /// The running segment's latest, masked.
    pub screenshot: Option<Arc<[u8]>>,
}

/// A JPEG, or why none can be shown.
type Picture = Result<Arc<[u8]>, String>;

struct Viewer {
    node: Arc<Shared>,
    link: Link,
    id: DeviceId,
    /// The node's, with the viewer's size of picture.
    settings: NodeSettings,
    policies: Vec<Policy>,
    interval: Duration,
    latest: watch::Sender<Option<Picture>>,
}

/// It goes on until it is dropped. `numbers` counts the link's frames.
pub(crate) async fn serve(node: Arc<Shared>, link: Link, id: DeviceId, view: View, numbers: Arc<AtomicU64>) {
    let own = &node.lab.settings;
    let settings = NodeSettings { screenshot_side: view.longest_side.min(own.screenshot_side), ..own.clone() };
    let mut policies = own.policies(&node.policy, link.peer());
    policies.push(Policy { allowed_apps: view.allowed_apps, ..Policy::default() });
    let interval = Duration::from_millis(view.interval_ms.into()).max(QUICKEST);
    let viewer = Viewer { node, link, id, settings, policies, interval, latest: watch::Sender::default() };
    tokio::join!(viewer.send(&numbers), viewer.capture());
}

impl Viewer {
    /// Only the latest picture is ever sent, and only a few are on their way, so a slow link never falls behind.
    async fn send(&self, numbers: &AtomicU64) {
        let (mut latest, mut on_the_way, mut is_slow) = (self.latest.subscribe(), FuturesUnordered::new(), false);
        loop {
            let (most, patience) = if is_slow { (1, STALE * 30) } else { (MOST_ON_THE_WAY, STALE) };
            tokio::select! {
                Some(sent) = on_the_way.next() => {
                    let (has_arrived, took): (bool, Duration) = sent;
                    is_slow = !has_arrived || took > STALE / 2;
                    if !has_arrived {
                        latest.mark_changed();
                        sleep(QUICKEST).await;
                    }
                }
                _ = latest.changed(), if on_the_way.len() < most => {
                    let Some(picture) = latest.borrow_and_update().clone() else { continue };
                    let (number, sent) = (numbers.fetch_add(1, Ordering::Relaxed), Instant::now());
                    let sending = self.link.send_frame(LiveFrame { device: self.id.clone(), number, picture }, patience);
                    on_the_way.push(async move { (sending.await, sent.elapsed()) });
                }
            }
        }
    }

    async fn capture(&self) {
        // It is kept between rounds, since it is how the device knows that it is watched.
        let (mut _watching, mut pause) = (None, Duration::ZERO);
        loop {
            let device = match self.node.lab.get(&self.id, self.link.peer()) {
                Ok(device) => device,
                Err(error) => {
                    self.show(Err(error.message));
                    sleep(RECHECK).await;
                    continue;
                }
            };
            let sights = _watching.insert(device.sight.subscribe());
            let started = Instant::now();
            pause = match self.round(&device).await {
                Some(Err(why)) => {
                    self.show(Err(why));
                    RECHECK.max(started.elapsed())
                }
                Some(jpeg) if self.show(jpeg.clone()) => self.interval.max(QUICKEST_OBSERVED),
                // A screen that holds still is looked at less and less often.
                _ => (pause * 2).clamp(QUICKEST_OBSERVED, RECHECK).max(self.interval),
            };
            timeout(pause, sights.changed()).await.ok();
            sleep_until(started + self.interval).await;
        }
    }

    /// Streams for as long as that is allowed, and then gives the one picture that there is, if any.
    async fn round(&self, device: &Device) -> Option<Picture> {
        while let Some(mirror) = self.mirror(device)
            && self.stream(device, mirror(self.settings.screenshot_side)).await
        {}
        let Sight { is_running, screenshot, .. } = device.sight.borrow().clone();
        if let Some(why) = self.why_hidden(device) {
            return Some(Err(why));
        }
        if !is_running && let Ok(mut session) = device.session.try_lock() {
            // Between two segments, a read would take from the task what a driver tells only once.
            if session.task.is_none() {
                return self.observe(device, &mut session).await;
            }
        }
        let has_none = !matches!(*self.latest.borrow(), Some(Ok(_)));
        screenshot
            .map(Ok)
            .or((has_none && is_running).then(|| Err("waiting for the task's next screenshot".to_owned())))
    }

    /// Says whether it gave a frame.
    async fn stream(&self, device: &Device, mut frames: Box<dyn Frames>) -> bool {
        let mut has_shown = false;
        let show = async {
            while let Some(jpeg) = frames.next().await.filter(|_| self.mirror(device).is_some()) {
                has_shown = true;
                if self.show(Ok(jpeg.into())) {
                    sleep(self.interval).await;
                }
            }
        };
        let barred = async {
            let (mut sights, mut changes) = (device.sight.subscribe(), self.node.lab.changes.subscribe());
            while self.mirror(device).is_some() {
                tokio::select! {
                    _ = sights.changed() => {}
                    _ = changes.changed() => {}
                }
            }
        };
        tokio::select! {
            biased;
            () = barred => {}
            () = show => {}
        }
        has_shown
    }

    /// Nothing if a task comes first.
    async fn observe(&self, device: &Device, session: &mut DeviceSession) -> Option<Picture> {
        if let Some(why) = self.why_hidden(device) {
            return Some(Err(why));
        }
        if session.driver.is_none() && device.info().platform == Platform::Web {
            return Some(Err("no page is open".to_owned()));
        }
        let observe = async {
            device.state.lock().claim(&self.settings)?;
            let driver = device.open(&mut session.driver, &|_| {}).await?;
            capture::observation(driver, &session.masker, &self.policies, &self.settings, true, None).await
        };
        let mut sights = device.sight.subscribe();
        let seen = tokio::select! {
            biased;
            _ = async { sights.wait_for(|sight| sight.is_running).await.map(drop) } => return None,
            seen = timeout(LONGEST_START, observe) => seen.ok()?,
        };
        let withheld = || "policy does not allow the app in front".to_owned();
        Some(match seen {
            Ok(seen) if seen.screen.app.is_none() && self.is_restricted() => Err(withheld()),
            Ok(seen) => match seen.screenshot {
                Some(picture) => Ok(data_encoding::BASE64.decode(picture.base64.as_bytes()).ok()?.into()),
                None => Err("a picture could show what must be masked".to_owned()),
            },
            Err(Error { code: Code::PolicyDenied, .. }) => Err(withheld()),
            Err(error) => {
                if matches!(error.code, Code::DeviceUnavailable | Code::AdapterUnavailable) {
                    (session.driver, session.installed) = (None, None);
                }
                Err(session.masker.scrub(&error.message))
            }
        })
    }

    /// The platform's stream, if it may be shown as it is.
    fn mirror(&self, device: &Device) -> Option<Mirror> {
        let is_clear = !self.is_restricted() && self.why_hidden(device).is_none();
        let sight = device.sight.borrow();
        sight.mirror.clone().filter(|_| is_clear && !sight.is_watchful)
    }

    /// `observe` would tidy away another controller's work, which merely looking must not do.
    fn why_hidden(&self, device: &Device) -> Option<String> {
        let peer = self.link.peer();
        let refusal = not_ready(&device.state.lock().shown_to(peer, &self.settings));
        let is_anothers = device.sight.borrow().last_user.as_ref().is_some_and(|user| !user.is(peer));
        let left_behind = || "another controller used it last; it shows once you have used it".to_owned();
        refusal.map(|error| error.message).or(is_anothers.then(left_behind))
    }

    fn is_restricted(&self) -> bool {
        self.policies.iter().any(|policy| !policy.allowed_apps.is_empty())
    }

    /// Says whether it is news.
    fn show(&self, picture: Picture) -> bool {
        self.latest.send_if_modified(|latest| latest.replace(picture).as_ref() != latest.as_ref())
    }
}

/// Several frames travel at once, so that a long round trip or a lost packet does not hold up the next.
const MOST_ON_THE_WAY: usize = 8;
const STALE: Duration = Duration::from_secs(1);
const QUICKEST: Duration = Duration::from_millis(15);
const QUICKEST_OBSERVED: Duration = Duration::from_millis(60);
const RECHECK: Duration = Duration::from_secs(1);
