//! The mock phone through its driver, as a node meets it.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod app;
mod conformance;
mod faults;

use std::time::Duration;

use tapproof_driver::{Driver, Primitive, Provider};
use tapproof_mock::{APP_ID, Fault, MockProvider, MockSettings, Phone};
use tapproof_plan::Launch;
use tapproof_screen::{Element, Screen};
use tapproof_types::geometry::Point;

struct Bench {
    provider: MockProvider,
    phone: Phone,
    driver: Box<dyn Driver>,
}

impl Bench {
    async fn with(settings: MockSettings) -> Self {
        let provider = MockProvider::new(settings);
        let driver = provider.open(&"mock-device-1".parse().unwrap(), &drop::<String>).await.unwrap();
        Self { phone: provider.phone("mock-device-1"), provider, driver }
    }

    /// The demo app, open at a page.
    async fn at(page: &str) -> Self {
        let mut bench = Self::with(MockSettings::default()).await;
        bench.open(page, Launch::default()).await;
        bench
    }

    async fn faulty(page: &str, fault: Fault) -> Self {
        let bench = Self::at(page).await;
        bench.phone.misbehave(fault);
        bench
    }

    async fn open(&mut self, page: &str, options: Launch) {
        self.perform(Primitive::Launch { app: APP_ID.parse().unwrap(), options }).await;
        self.perform(Primitive::OpenUrl { url: format!("tapproof-demo://{page}") }).await;
    }

    async fn perform(&mut self, primitive: Primitive) {
        self.driver.perform(&primitive).await.unwrap();
    }

    async fn read(&mut self) -> Screen {
        self.driver.observe().await.unwrap()
    }

    fn find(&self, id: &str) -> Option<Element> {
        self.phone.screen().elements.into_iter().find(|element| element.identifier.as_deref() == Some(id))
    }

    fn text(&self, id: &str) -> String {
        self.find(id).and_then(|element| element.text).unwrap_or_default()
    }

    fn centre(&self, id: &str) -> Point {
        self.find(id).unwrap().bounds.centre()
    }

    async fn tap(&mut self, id: &str) {
        self.perform(tap_at(self.centre(id))).await;
    }

    async fn fill(&mut self, id: &str, text: &str) {
        self.tap(id).await;
        self.perform(Primitive::Type { text: text.to_owned() }).await;
    }
}

fn tap_at(point: Point) -> Primitive {
    Primitive::Tap { point, times: 1, hold: None, key: None }
}

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}
