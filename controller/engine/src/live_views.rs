//! Live frames, from the nodes to whoever asks for them. A node films a device once however many watch it, at the
//! largest size that any of them wants, and stops soon after the last has asked.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use data_encoding::BASE64;
use parking_lot::Mutex;
use tapproof_client::api::Frame;
use tapproof_link::LiveFrame;
use tapproof_protocol::{Request, View};
use tapproof_screen::text::{printable, quote};
use tapproof_types::error::{Code, Error};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout},
};

use crate::{channel::Channel, engine::Core, want::DeviceKey};

#[derive(Default)]
pub(crate) struct LiveViews {
    watched: Mutex<HashMap<DeviceKey, Arc<Watched>>>,
    frames: AtomicU64,
}

#[derive(Default)]
struct Watched {
    /// When a small frame was last asked for, and a large one.
    asked_at: Mutex<[Option<Instant>; 2]>,
    wants_more: Notify,
    latest: watch::Sender<Option<Frame>>,
}

impl Watched {
    /// Its place in [`SIZES`].
    fn wanted_size(&self) -> Option<usize> {
        self.asked_at.lock().iter().rposition(|at| at.is_some_and(|at| at.elapsed() < 2 * LONGEST_WAIT))
    }
}

impl Core {
    pub(crate) async fn frame(
        self: &Arc<Self>,
        device: &str,
        is_large: bool,
        seen: Option<u64>,
    ) -> Result<Option<Frame>, Error> {
        let key = DeviceKey::named(device).filter(|key| self.scheduler().fleet.slot(key).is_some());
        let key =
            key.ok_or_else(|| Error::new(Code::DeviceUnavailable, format!("there is no device {}", quote(device))))?;
        let mut latest = {
            let mut all = self.live_views.watched.lock();
            let watched = all.entry(key.clone()).or_insert_with(|| {
                let watched = Arc::<Watched>::default();
                self.spawn(self.clone().keep_filming(key, watched.clone()));
                watched
            });
            let before = watched.wanted_size();
            watched.asked_at.lock()[usize::from(is_large)] = Some(Instant::now());
            if watched.wanted_size() != before {
                watched.wants_more.notify_one();
            }
            watched.latest.subscribe()
        };
        let is_news = |frame: &Option<Frame>| frame.as_ref().is_some_and(|frame| Some(frame.number) != seen);
        Ok(timeout(LONGEST_WAIT, latest.wait_for(is_news)).await.ok().and_then(|frame| frame.ok()?.clone()))
    }

    /// Keeps the node told of what is wanted, over whichever link it has.
    async fn keep_filming(self: Arc<Self>, key: DeviceKey, watched: Arc<Watched>) {
        let mut told: Option<(Arc<Channel>, Option<usize>)> = None;
        loop {
            let size = watched.wanted_size();
            let is_told = |(channel, own): &(Arc<Channel>, _)| *own == size && !channel.ended.is_cancelled();
            if !told.as_ref().is_some_and(is_told) {
                let allowed_apps = self.policy.allowed_apps.clone();
                let view =
                    size.map(|size| View { longest_side: SIZES[size].0, interval_ms: SIZES[size].1, allowed_apps });
                let tell = async {
                    let (channel, request) =
                        (self.connected(&key.node)?, Request::Watch { device: key.id.clone(), view });
                    channel.ask(&request, self.settings.request_timeout).await.map(|_| (channel, size))
                };
                told = tell.await.map_err(|failure| self.show(&watched, Err(Error::from(failure).message))).ok();
            }
            if size.is_none() {
                let mut all = self.live_views.watched.lock();
                if watched.wanted_size().is_none() {
                    all.remove(&key);
                    return;
                }
            }
            let ended = told.as_ref().map(|(channel, _)| channel.ended.clone()).unwrap_or_default();
            let _ = timeout(LONGEST_WAIT / 2, ended.run_until_cancelled(watched.wants_more.notified())).await;
        }
    }

    pub(crate) async fn take_frames(&self, channel: &Channel) {
        let mut newest = HashMap::new();
        while let Ok(LiveFrame { device, number, picture }) = channel.link.recv_frame().await {
            let key = DeviceKey { node: channel.node().to_owned(), id: device };
            let Some(watched) = self.live_views.watched.lock().get(&key).cloned() else { continue };
            if newest.get(&key.id).is_none_or(|&newest| newest < number) && !channel.link.is_closed() {
                newest.insert(key.id, number);
                self.show(&watched, picture.map(|jpeg| BASE64.encode(&jpeg)).map_err(|why| printable(&why)));
            }
        }
    }

    fn show(&self, watched: &Watched, picture: Result<String, String>) {
        let number = self.live_views.frames.fetch_add(1, Ordering::Relaxed);
        watched.latest.send_replace(Some(Frame { number, picture }));
    }
}

/// The longest side and the milliseconds between frames: for a wall of devices, and for one alone.
const SIZES: [(u32, u32); 2] = [(480, 500), (1280, 30)];
const LONGEST_WAIT: Duration = Duration::from_secs(1);
