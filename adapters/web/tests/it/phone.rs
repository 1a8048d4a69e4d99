//! A browser and a loopback site that serves it whatever page a test writes.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{Path, Query, State},
    response::{Html, Redirect},
    routing::{any, get},
};
use parking_lot::Mutex;
use tapproof_driver::{Driver, Primitive, Provider, Undelivered};
use tapproof_plan::Launch;
use tapproof_screen::{Element, Screen, Visibility};
use tapproof_types::error::Code;
use tapproof_web::{WebProvider, WebSettings};
use tempfile::TempDir;
use tokio::{net::TcpListener, sync::Semaphore, time::Instant};
use tokio_util::task::AbortOnDropHandle;

pub(crate) struct Site {
    pub(crate) port: u16,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

struct Shared {
    pages: Mutex<Vec<String>>,
    hits: Mutex<Vec<String>>,
    gate: Semaphore,
}

impl Site {
    /// `/hit/NAME` is recorded. `/held` answers, and `/stream` ends, only after [`release`](Self::release).
    pub(crate) async fn start() -> Self {
        type Site = State<Arc<Shared>>;
        let shared = Arc::new(Shared { pages: Mutex::default(), hits: Mutex::default(), gate: Semaphore::new(0) });
        let no_store = [("cache-control", "no-store")];
        let held = async |site: Arc<Shared>| site.gate.acquire().await.unwrap().forget();
        let stream = move |State(site): Site| async move {
            let rest = async move {
                held(site).await;
                Ok::<_, Infallible>("{}")
            };
            (no_store, Body::from_stream(futures_util::stream::once(rest)))
        };
        let page = async |State(site): Site, Path(page): Path<usize>| Html(site.pages.lock()[page].clone());
        let hit = move |State(site): Site, Path(name): Path<String>| async move {
            site.hits.lock().push(name);
            (no_store, "{}")
        };
        let router = Router::new()
            .route("/page/{page}", get(page))
            .route("/hit/{name}", any(hit))
            .route(
                "/held",
                any(move |State(site): Site| async move { (held(site).await, (no_store, Html("Arrived"))).1 }),
            )
            .route("/stream", get(stream))
            .route("/go", get(async |Query(query): Query<HashMap<String, String>>| Redirect::to(&query["to"])))
            .with_state(Arc::clone(&shared));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { port, shared, _server: AbortOnDropHandle::new(server) }
    }

    pub(crate) fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub(crate) fn raw(&self, html: &str) -> String {
        let mut pages = self.shared.pages.lock();
        pages.push(html.to_owned());
        format!("{}/page/{}", self.origin(), pages.len() - 1)
    }

    /// The URL of a phone-sized page with this body. Its `say` appends a line to the page.
    pub(crate) fn page(&self, body: &str) -> String {
        self.raw(&format!("{HEAD}<meta name=viewport content='width=device-width'><body>{body}"))
    }

    /// The same under another site's name, which Chromium gives another process.
    pub(crate) fn foreign_page(&self, body: &str) -> String {
        self.page(body).replace("127.0.0.1", "localhost")
    }

    pub(crate) fn hits(&self) -> Vec<String> {
        self.shared.hits.lock().clone()
    }

    pub(crate) fn release(&self) {
        self.shared.gate.add_permits(1);
    }
}

pub(crate) struct Phone {
    pub(crate) driver: Box<dyn Driver>,
    pub(crate) site: Site,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only kept, for the browser's profile"))]
    pub(crate) scratch: TempDir,
}

impl Phone {
    pub(crate) async fn start() -> Self {
        Self::with(Site::start().await, patient(), false).await
    }

    pub(crate) async fn with(site: Site, settings: WebSettings, lent: bool) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let provider = WebProvider::new(settings, scratch.path().to_owned(), lent);
        let driver = provider.open(&"web-1".parse().unwrap(), &|_| {}).await.unwrap();
        Self { driver, site, scratch }
    }

    pub(crate) async fn launch(&mut self, url: &str, options: Launch) -> Result<(), Undelivered> {
        self.driver.perform(&Primitive::Launch { app: url.parse().unwrap(), options }).await
    }

    /// Loads a page with this body, and reads it once it has loaded.
    pub(crate) async fn show(&mut self, body: &str) -> Screen {
        self.visit(self.site.page(body)).await
    }

    pub(crate) async fn visit(&mut self, url: String) -> Screen {
        self.act(Primitive::OpenUrl { url }).await;
        self.until(|screen| screen.pending.is_empty() && !screen.truncated && !screen.elements.is_empty()).await
    }

    pub(crate) async fn act(&mut self, primitive: Primitive) {
        self.driver.perform(&primitive).await.unwrap();
    }

    pub(crate) async fn read(&mut self) -> Screen {
        self.driver.observe().await.unwrap()
    }

    pub(crate) async fn until(&mut self, holds: impl Fn(&Screen) -> bool) -> Screen {
        let deadline = Instant::now() + Duration::from_secs(20);
        loop {
            let screen = self.read().await;
            if holds(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "gave up on {}", dump(&screen));
            self.driver.changed(Duration::from_secs(1)).await;
        }
    }

    pub(crate) async fn sees(&mut self, text: &str) -> Screen {
        self.until(|screen| shows(screen, text)).await
    }

    pub(crate) async fn tap(&mut self, name: &str) {
        let screen =
            self.until(|screen| screen.settled && screen.elements.iter().any(|element| is_called(element, name))).await;
        self.act(tap_on(named(&screen, name))).await;
    }

    pub(crate) async fn type_text(&mut self, text: &str) {
        self.act(Primitive::Type { text: text.to_owned() }).await;
    }
}

pub(crate) fn patient() -> WebSettings {
    WebSettings { hang_timeout: Duration::from_secs(60), ..WebSettings::default() }
}

pub(crate) fn tap_on(element: &Element) -> Primitive {
    let point = element.touch.unwrap_or(element.bounds.centre());
    Primitive::Tap { point, times: 1, hold: None, key: element.key.clone() }
}

/// By its id, text or label.
pub(crate) fn named<'a>(screen: &'a Screen, name: &str) -> &'a Element {
    let found = screen.elements.iter().find(|element| is_called(element, name));
    found.unwrap_or_else(|| panic!("no {name:?} in {}", dump(screen)))
}

fn is_called(element: &Element, name: &str) -> bool {
    [&element.identifier, &element.text, &element.label].iter().any(|own| own.as_deref() == Some(name))
}

pub(crate) fn shows(screen: &Screen, text: &str) -> bool {
    screen
        .elements
        .iter()
        .any(|element| element.visibility == Visibility::Visible && element.text.as_deref() == Some(text))
}

pub(crate) fn refused(outcome: Result<(), Undelivered>) -> (Code, String) {
    match outcome {
        Err(Undelivered::NotSent(error)) => (error.code, error.message),
        other => panic!("wanted a refusal, not {other:?}"),
    }
}

pub(crate) fn dump(screen: &Screen) -> String {
    serde_json::to_string(screen).unwrap()
}

pub(crate) const HEAD: &str = "<!doctype html><meta charset=utf-8><style>body{font:18px sans-serif}\
    button,input,select{font:inherit;min-height:44px}.cover{position:fixed;inset:0;background:#222}</style>\
    <script>const say = text => document.body.appendChild(document.createElement('p')).append(text)</script>";
