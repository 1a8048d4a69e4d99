//! A driver that passes every call on to another, and writes down its answer.

use std::time::Duration;

use async_trait::async_trait;
use tapproof_screen::Screen;
use tapproof_types::{
    device::{Capability, DeviceInfo, LogEntry},
    error::Error,
    geometry::Size,
};
use tokio::time::Instant;

use super::{
    Check, Subject, Transcript,
    transcript::{Answer, Exchange, FORMAT, Recorded, describe},
};
use crate::{Driver, Primitive, Undelivered, picture};

pub(super) struct Recorder<'a> {
    driver: &'a mut dyn Driver,
    /// Not scrubbed yet.
    pub transcript: Transcript,
    calls: Vec<Exchange>,
    pictures: Vec<Vec<u8>>,
    asked: Instant,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(driver: &'a mut dyn Driver, subject: &Subject, device: &DeviceInfo) -> Self {
        let transcript = Transcript {
            format: FORMAT,
            tapproof_version: env!("CARGO_PKG_VERSION").to_owned(),
            platform: device.platform,
            kind: device.kind,
            model: device.model.clone(),
            os_version: device.os_version.clone(),
            app: subject.app.clone(),
            is_demo: subject.is_demo,
            capabilities: driver.capabilities(),
            checks: Vec::new(),
            screens: Vec::new(),
        };
        Self { driver, transcript, calls: Vec::new(), pictures: Vec::new(), asked: Instant::now() }
    }

    /// The calls since the last check were this one's.
    pub(super) fn close(&mut self, check: Check) {
        self.transcript.checks.push(Recorded { check, calls: std::mem::take(&mut self.calls) });
    }

    /// A call stands as dropped until it is answered.
    fn ask(&mut self, call: &str) {
        self.calls.push(Exchange { call: call.to_owned(), ms: 0, answer: Answer::Dropped });
        self.asked = Instant::now();
    }

    fn note<T>(&mut self, result: Result<T, Error>, answer: impl FnOnce(&mut Self, &T) -> Answer) -> Result<T, Error> {
        let ms = self.asked.elapsed().as_millis() as u64;
        let answer = result.as_ref().map_or_else(|error| Answer::Error(error.clone()), |value| answer(self, value));
        if let Some(call) = self.calls.last_mut() {
            (call.ms, call.answer) = (ms, answer);
        }
        result
    }
}

#[async_trait]
impl Driver for Recorder<'_> {
    fn capabilities(&self) -> Vec<Capability> {
        self.driver.capabilities()
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.ask("begin");
        let result = self.driver.begin().await;
        self.note(result, |_, ()| Answer::Done)
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        self.ask("observe");
        let result = self.driver.observe().await;
        self.note(result, |this, screen| Answer::Screen(place_in(&mut this.transcript.screens, screen)))
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.ask("screenshot");
        let result = self.driver.screenshot().await;
        self.note(result, |this, bytes| match picture::prepare(bytes, Size::default(), &[], 256) {
            Ok(small) => {
                let size = Size { width: small.width as i32, height: small.height as i32 };
                Answer::Picture { number: place_in(&mut this.pictures, &small.jpeg), size }
            }
            Err(_) => Answer::UnreadablePicture,
        })
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        self.ask(&describe(primitive));
        let result = self.driver.perform(primitive).await;
        let answer = match result.clone() {
            Ok(()) => Answer::Done,
            Err(Undelivered::NotSent(error)) => Answer::Error(error),
            Err(Undelivered::Unknown(error)) => Answer::Unknown(error),
        };
        self.note(Ok(()), |_, ()| answer).ok();
        result
    }

    async fn changed(&mut self, at_most: Duration) {
        self.driver.changed(at_most).await;
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        self.ask("logs");
        let result = self.driver.logs(limit).await;
        self.note(result, |_, entries| Answer::Logs(entries.len()))
    }

    async fn start_video(&mut self) -> Result<(), Error> {
        self.ask("start_video");
        let result = self.driver.start_video().await;
        self.note(result, |_, ()| Answer::Done)
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.ask("tidy");
        let result = self.driver.tidy().await;
        self.note(result, |_, ()| Answer::Done)
    }
}

fn place_in<T: Clone + PartialEq>(known: &mut Vec<T>, item: &T) -> usize {
    known.iter().rposition(|other| other == item).unwrap_or_else(|| {
        known.push(item.clone());
        known.len() - 1
    })
}
