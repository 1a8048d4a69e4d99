//! An open driver on the rig: the real adb server, adbd and mksh, and the helper's dex on the JVM.
#![expect(clippy::unwrap_used, reason = "a harness for tests")]

mod apps;
mod controls;
mod faults;
mod input;
mod relay;
mod requests;
mod state;
mod timing;

use std::time::{Duration, Instant};

use serde_json::Value;
use tapproof_driver::{Driver, Primitive, Provider, Undelivered};
use tapproof_plan::Launch;
use tapproof_screen::{Element, Screen, short_id};
use tapproof_types::error::Error;

use crate::rig::{APP, AVD, Rig};

const BOTH_PATHS: [&str; 2] = ["helper", "stock"];

struct Phone {
    driver: Box<dyn Driver>,
    rig: Rig,
}

async fn open(rig: &Rig, keys: &[(&'static str, &str)]) -> Result<Box<dyn Driver>, Error> {
    let own = rig.settings().into_iter().filter(|(name, _)| keys.iter().all(|(key, _)| key != name));
    let keys = own.chain(keys.iter().map(|&(key, value)| (key, value.to_owned())));
    crate::provider(keys).open(&AVD.parse().unwrap(), &|_| ()).await
}

impl Phone {
    /// With the demo app on its Home screen.
    async fn on(path: &str) -> Self {
        Self::with(&[], &[("path", path), ("reconnect_timeout", "60s")]).await
    }

    async fn with(commands: &[&str], keys: &[(&'static str, &str)]) -> Self {
        let mut phone = Self::begin(Rig::start(&[commands, &["serve", "plug"]].concat()), keys).await;
        phone.act(launch(APP, Launch::default())).await;
        phone
    }

    async fn begin(rig: Rig, keys: &[(&'static str, &str)]) -> Self {
        let mut driver = open(&rig, keys).await.unwrap();
        driver.begin().await.unwrap();
        Self { driver, rig }
    }

    async fn act(&mut self, primitive: Primitive) {
        self.driver.perform(&primitive).await.unwrap();
    }

    async fn refusal(&mut self, primitive: Primitive) -> Error {
        match self.driver.perform(&primitive).await {
            Err(Undelivered::NotSent(error)) => error,
            other => panic!("not refused: {other:?}"),
        }
    }

    async fn doubtful(&mut self, primitive: Primitive) -> Error {
        match self.driver.perform(&primitive).await {
            Err(Undelivered::Unknown(error)) => error,
            other => panic!("not unknown: {other:?}"),
        }
    }

    async fn screen(&mut self) -> Screen {
        self.driver.observe().await.unwrap()
    }

    async fn until(&mut self, holds: impl Fn(&Screen) -> bool) -> Screen {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let screen = self.screen().await;
            if holds(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "{screen:?}");
            self.driver.changed(Duration::from_secs(1)).await;
        }
    }

    async fn element(&mut self, id: &str) -> Element {
        self.screen()
            .await
            .elements
            .into_iter()
            .find(|it| it.identifier.as_deref().map(short_id) == Some(id))
            .expect(id)
    }

    async fn aim(&mut self, id: &str) -> Primitive {
        let element = self.element(id).await;
        Primitive::Tap { point: element.bounds.centre(), times: 1, hold: None, key: element.key }
    }

    async fn tap(&mut self, id: &str) {
        let tap = self.aim(id).await;
        self.act(tap).await;
    }

    fn state(&mut self, name: &str) -> Value {
        self.rig.tell("state")[name].take()
    }

    /// The arguments of every run of a program on the phone.
    fn calls(&mut self, program: &str) -> Vec<Vec<String>> {
        let calls: Vec<Vec<String>> = serde_json::from_value(self.state("calls")).unwrap();
        calls.into_iter().filter(|call| call[0] == program).map(|call| call[1..].to_vec()).collect()
    }
}

fn launch(app: &str, options: Launch) -> Primitive {
    Primitive::Launch { app: app.parse().unwrap(), options }
}
