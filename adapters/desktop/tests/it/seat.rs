//! A [`Seat`] is one desktop with real apps, and the few words that the tests say to it.

use std::time::Duration;

use tapproof_desktop::{DesktopProvider, DesktopSettings};
use tapproof_driver::{Driver, Primitive, Provider, Undelivered};
use tapproof_plan::Launch;
use tapproof_screen::{
    Element, Screen, Tree, Visibility,
    act::{Use, aim_at},
    selector::Selector,
};
use tapproof_types::{error::Code, geometry::Point};
use tokio::time::Instant;

pub(crate) struct Seat {
    pub driver: Box<dyn Driver>,
}

/// Each app is a line for the shell.
pub(crate) fn settings(apps: &[(&str, &str)]) -> DesktopSettings {
    let app = |(name, line): &(&str, &str)| (name.parse().unwrap(), ["sh", "-c", line].map(str::to_owned).into());
    DesktopSettings {
        enabled: true,
        apps: apps.iter().map(app).collect(),
        seed_home: concat!(env!("CARGO_MANIFEST_DIR"), "/tests/home").into(),
        start_timeout: TIMEOUT,
        hang_timeout: TIMEOUT,
        ..DesktopSettings::default()
    }
}

impl Seat {
    pub(crate) async fn open(settings: DesktopSettings) -> Self {
        Self { driver: DesktopProvider::new(settings).open(&"desktop-1".parse().unwrap(), &|_| ()).await.unwrap() }
    }

    /// A private desktop on which this program has been launched, as `app`.
    pub(crate) async fn with(program: &str) -> Self {
        let mut seat = Self::open(settings(&[("app", &format!("exec {program}"))])).await;
        seat.act(launch("app")).await;
        seat
    }

    pub(crate) async fn act(&mut self, primitive: Primitive) {
        self.driver.perform(&primitive).await.unwrap();
    }

    pub(crate) async fn refusal(&mut self, primitive: Primitive) -> Code {
        match self.driver.perform(&primitive).await {
            Err(Undelivered::NotSent(error)) => error.code,
            other => panic!("{} was not refused: {other:?}", primitive.step()),
        }
    }

    pub(crate) async fn until<T>(&mut self, what: &str, find: impl Fn(&Screen) -> Option<T>) -> T {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let screen = self.driver.observe().await.unwrap();
            if let Some(found) = find(&screen) {
                return found;
            }
            assert!(Instant::now() < deadline, "gave up waiting for {what}:\n{}", dump(&screen));
            self.driver.changed(TIMEOUT).await;
        }
    }

    /// A visible element that has this text or value.
    pub(crate) async fn sees(&mut self, text: &str) -> Element {
        let has_it = |element: &&Element| {
            element.visibility == Visibility::Visible
                && [element.name(), element.value.as_deref()].contains(&Some(text))
        };
        self.until(text, |screen| screen.elements.iter().find(has_it).cloned()).await
    }

    /// Where the node would tap what has this name, and its key.
    pub(crate) async fn aim(&mut self, name: &str) -> (Point, Option<String>) {
        self.until(name, |screen| {
            let aim = aim_at(&Tree::new(screen), &Selector::text(name), Use::Tap).ok()?;
            Some((aim.point, screen.elements[aim.element?].key.clone()))
        })
        .await
    }

    pub(crate) async fn tap(&mut self, names: &[&str]) {
        for name in names {
            let deadline = Instant::now() + TIMEOUT;
            loop {
                let (point, key) = self.aim(name).await;
                match self.driver.perform(&Primitive::Tap { point, times: 1, hold: None, key }).await {
                    Err(Undelivered::NotSent(error))
                        if error.code == Code::StaleObservation && Instant::now() < deadline => {}
                    outcome => break outcome.unwrap(),
                }
            }
        }
    }

    pub(crate) async fn press(&mut self, chords: &[&str]) {
        for chord in chords {
            self.act(Primitive::Chord { chord: chord.parse().unwrap() }).await;
        }
    }

    pub(crate) async fn picture(&mut self) -> image::RgbImage {
        image::load_from_memory(&self.driver.screenshot().await.unwrap()).unwrap().into_rgb8()
    }
}

pub(crate) fn launch(app: &str) -> Primitive {
    Primitive::Launch { app: app.parse().unwrap(), options: Launch::default() }
}

pub(crate) fn click(point: Point, times: u32) -> Primitive {
    Primitive::Tap { point, times, hold: None, key: None }
}

pub(crate) fn dump(screen: &Screen) -> String {
    let line = |it: &Element| {
        format!(
            "{} {} {:?} {:?} {:?} {} {:?} {:?}\n",
            it.window, it.role, it.text, it.label, it.value, it.visibility, it.bounds, it.scroll
        )
    };
    let head = format!(
        "{} {:?} {:?} {:?} cut: {}\n",
        screen.read, screen.read_note, screen.app, screen.crashes, screen.truncated
    );
    head + &String::from_iter(screen.elements.iter().map(line))
}

pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);
