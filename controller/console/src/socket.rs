//! One page's WebSocket: news and live frames go to it, and the orders of whoever takes over a device come from it.
//! When it ends, so do its frames and its hold.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{
        State,
        ws::{Message, WebSocket, WebSocketUpgrade},
    },
    response::Response,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tapproof_client::Client;
use tapproof_screen::Tree;
use tapproof_types::geometry::Point;
use tokio::{
    sync::{Semaphore, mpsc, watch},
    time::{Instant, interval, sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    api,
    guard::Access,
    recording::target_at,
    takeover::{Folders, Order, Shown, Takeover},
};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum FromPage {
    /// These in place of any before.
    Watch {
        devices: Vec<String>,
        is_large: bool,
    },
    /// A frame of this device has been drawn.
    Seen(String),
    /// In thousandths of the screen.
    Hover(Point),
    Order(Order),
}

struct Film {
    /// One for each frame that may yet be sent before the page has drawn another.
    room: Arc<Semaphore>,
    _task: AbortOnDropHandle<()>,
}

pub(crate) async fn open(
    State((client, folders)): State<(Client, Arc<Folders>)>,
    Extension(access): Extension<Access>,
    upgrade: WebSocketUpgrade,
) -> Response {
    upgrade.max_message_size(LONGEST_MESSAGE).on_upgrade(move |socket| serve(socket, client, folders, access))
}

async fn serve(mut socket: WebSocket, client: Client, folders: Arc<Folders>, access: Access) {
    let ((to_page, mut waiting), (orders, ordered)) = (mpsc::channel(16), mpsc::channel(MOST_ORDERS));
    let ((show, mut shown), closed) = (watch::channel(Shown::default()), CancellationToken::new());
    let (mut ends_hold, _closes) = (closed.child_token(), closed.clone().drop_guard());
    tokio::spawn(Takeover::new(client.clone(), folders, show).serve(ordered));
    let _news = AbortOnDropHandle::new(tokio::spawn(tell_news(client.clone(), to_page.clone())));
    let (mut films, mut heard_at, mut pings) = (HashMap::<String, Film>::new(), Instant::now(), interval(SILENCE / 3));
    while heard_at.elapsed() < SILENCE {
        let text = |value: Value| Message::text(value.to_string());
        let message = tokio::select! {
            Some(value) = waiting.recv() => text(value),
            Ok(()) = shown.changed() => text(json!({ "takeover": shown.borrow_and_update().page })),
            _ = pings.tick() => Message::Ping(Default::default()),
            heard = socket.recv() => {
                let Some(Ok(heard)) = heard else { return };
                heard_at = Instant::now();
                let Message::Text(heard) = heard else { continue };
                match serde_json::from_str(&heard) {
                    Ok(FromPage::Watch { devices, is_large }) => {
                        let start = |device: String| (device.clone(), Film::start(&client, device, is_large, &to_page));
                        films = devices.into_iter().take(MOST_WATCHED).map(start).collect();
                        continue;
                    }
                    Ok(FromPage::Seen(device)) => {
                        let film = films.get(&device).filter(|film| film.room.available_permits() < MOST_UNDRAWN);
                        film.into_iter().for_each(|film| film.room.add_permits(1));
                        continue;
                    }
                    Ok(FromPage::Hover(point)) => text(json!({ "hover": hover(&shown, point) })),
                    Ok(FromPage::Order(_)) if access == Access::Reader => text(json!({ "refusal": "This link can only look." })),
                    Ok(FromPage::Order(order)) => {
                        // Letting go does not wait behind a move, but cancels it.
                        if matches!(order, Order::Take { .. } | Order::Release {}) {
                            std::mem::replace(&mut ends_hold, closed.child_token()).cancel();
                        }
                        match orders.try_send((order, ends_hold.clone())) {
                            Ok(()) => continue,
                            Err(_) => text(json!({ "refusal": "The device is too far behind, so that move was not made." })),
                        }
                    }
                    Err(_) => text(json!({ "refusal": "The console cannot read that." })),
                }
            }
        };
        if !matches!(timeout(SILENCE, socket.send(message)).await, Ok(Ok(()))) {
            return;
        }
    }
}

/// The target that a tap there would be recorded with, and its element's place as shares of the screen.
fn hover(shown: &watch::Receiver<Shown>, point: Point) -> Option<Value> {
    let screen = shown.borrow().screen.clone();
    let (index, target) = target_at(&Tree::new(&screen), point)?;
    let (bounds, share) =
        (screen.clipped_bounds(index), |part: i32, whole: i32| f64::from(part) / f64::from(whole.max(1)));
    let (width, height) = (screen.size.rect().width, screen.size.rect().height);
    let place =
        [share(bounds.x, width), share(bounds.y, height), share(bounds.width, width), share(bounds.height, height)];
    Some(json!({ "target": target.to_string(), "place": place }))
}

/// A page is told when something has changed or is running, and now and then that nothing has.
async fn tell_news(client: Client, to_page: mpsc::Sender<Value>) {
    let (mut told, mut told_at) = (Value::Null, Instant::now());
    loop {
        let news = match timeout(LONGEST_ANSWER, api::now(&client)).await {
            Ok(Ok(now)) => json!({ "now": now }),
            Ok(Err(error)) => json!({ "trouble": error.message }),
            Err(_) => json!({ "trouble": "The daemon does not answer, so this page may be out of date." }),
        };
        let is_running = news["now"]["status"]["running"].as_u64() > Some(0);
        if is_running || news != told || told_at.elapsed() >= LONGEST_ANSWER {
            let _ = to_page.send(news.clone()).await;
            (told, told_at) = (news, Instant::now());
        }
        sleep(LOOK_FOR_NEWS).await;
    }
}

impl Film {
    fn start(client: &Client, device: String, is_large: bool, to_page: &mpsc::Sender<Value>) -> Self {
        let (client, to_page, room) = (client.clone(), to_page.clone(), Arc::new(Semaphore::new(MOST_UNDRAWN)));
        let (own_room, mut seen) = (room.clone(), None);
        let film = async move {
            while let Ok(place) = own_room.acquire().await {
                let (picture, pause) = match client.frame(&device, is_large, seen).await {
                    Ok(None) => continue,
                    Ok(Some(frame)) => {
                        seen = Some(frame.number);
                        (frame.picture, if is_large { Duration::ZERO } else { LOOK_FOR_NEWS })
                    }
                    Err(error) => {
                        seen = None;
                        (Err(error.message), LOOK_FOR_NEWS * 4)
                    }
                };
                place.forget();
                let frame = json!({ "device": device, "jpeg": picture.as_ref().ok(), "why": picture.as_ref().err() });
                let _ = to_page.send(json!({ "frame": frame })).await;
                sleep(pause).await;
            }
        };
        Self { room, _task: AbortOnDropHandle::new(tokio::spawn(film)) }
    }
}

const LOOK_FOR_NEWS: Duration = Duration::from_millis(400);
const LONGEST_ANSWER: Duration = Duration::from_secs(5);
/// A page that has answered no ping for this long has gone.
const SILENCE: Duration = Duration::from_secs(30);
const LONGEST_MESSAGE: usize = 2 << 20;
const MOST_ORDERS: usize = 512;
const MOST_WATCHED: usize = 200;
const MOST_UNDRAWN: usize = 3;
