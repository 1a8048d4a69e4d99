//! A driver that gives the answers in a transcript.
//!
//! Actions must come in their recorded order. How often the screen is read between two of them depends on time, so
//! reads get the recorded answers in turn, and then the last one again.

use std::{io::Cursor, time::Duration};

use async_trait::async_trait;
use image::{GrayImage, ImageFormat, Luma};
use tapproof_screen::Screen;
use tapproof_types::{
    device::{Capability, LogEntry},
    error::{Code, Error},
};

use super::{
    Transcript,
    transcript::{Answer, Exchange, describe},
};
use crate::{Driver, Primitive, Undelivered};

/// The device as it was during one check.
pub struct Replay<'a> {
    transcript: &'a Transcript,
    /// The reads since the last action, and whether each has been given.
    reads: Vec<(&'a Exchange, bool)>,
    /// From the next action on.
    later: &'a [Exchange],
}

impl<'a> Replay<'a> {
    /// `None` if the transcript has no check of this name.
    pub fn new(transcript: &'a Transcript, check: &str) -> Option<Self> {
        let recorded = transcript.checks.iter().find(|recorded| recorded.check.name == check)?;
        let mut replay = Self { transcript, reads: Vec::new(), later: &[] };
        replay.go_on_with(&recorded.calls);
        Some(replay)
    }

    fn go_on_with(&mut self, calls: &'a [Exchange]) {
        let is_read = |exchange: &&Exchange| matches!(exchange.call.as_str(), "observe" | "screenshot" | "logs");
        self.reads = calls.iter().take_while(is_read).map(|read| (read, false)).collect();
        self.later = &calls[self.reads.len()..];
    }

    async fn read(&mut self, call: &str) -> Result<&'a Answer, Error> {
        let fresh = self.reads.iter().position(|(read, is_given)| read.call == call && !is_given);
        let place = fresh.or_else(|| self.reads.iter().rposition(|(read, _)| read.call == call));
        let (read, is_given) = &mut self.reads[place.ok_or_else(|| strayed(call, "none"))?];
        *is_given = true;
        give(read).await
    }

    async fn act(&mut self, call: &str) -> Result<&'a Answer, Error> {
        match self.later.split_first() {
            Some((action, rest)) if action.call == call => {
                self.go_on_with(rest);
                give(action).await
            }
            next => Err(strayed(call, &next.map_or("none".to_owned(), |(action, _)| format!("`{}`", action.call)))),
        }
    }
}

#[async_trait]
impl Driver for Replay<'_> {
    fn capabilities(&self) -> Vec<Capability> {
        self.transcript.capabilities.clone()
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.act("begin").await.map(drop)
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        let Answer::Screen(place) = self.read("observe").await? else { return Err(damaged()) };
        self.transcript.screens.get(*place).cloned().ok_or_else(damaged)
    }

    /// A flat picture of the recorded shape, in a shade of its own.
    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        let Answer::Picture { number, size } = self.read("screenshot").await? else { return Ok(Vec::new()) };
        let [width, height] = [size.width, size.height].map(|side| side.clamp(1, 256).unsigned_abs());
        let mut png = Cursor::new(Vec::new());
        let picture = GrayImage::from_pixel(width, height, Luma([(*number as u8).wrapping_mul(37)]));
        picture.write_to(&mut png, ImageFormat::Png).map_err(|_| damaged())?;
        Ok(png.into_inner())
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        match self.act(&describe(primitive)).await.map_err(Undelivered::NotSent)? {
            Answer::Unknown(error) => Err(Undelivered::Unknown(error.clone())),
            _ => Ok(()),
        }
    }

    async fn changed(&mut self, at_most: Duration) {
        if !self.reads.iter().any(|(read, is_given)| read.call == "observe" && !is_given) {
            tokio::time::sleep(at_most).await;
        }
    }

    /// As many entries as there were, all blank.
    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        let Answer::Logs(count) = self.read("logs").await? else { return Err(damaged()) };
        let (tag, message) = Default::default();
        let blank = LogEntry { timestamp: Default::default(), level: "info".to_owned(), tag, message };
        Ok(vec![blank; limit.saturating_add(1).min(*count).min(10_000)])
    }

    async fn start_video(&mut self) -> Result<(), Error> {
        self.act("start_video").await.map(drop)
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.act("tidy").await.map(drop)
    }
}

async fn give(exchange: &Exchange) -> Result<&Answer, Error> {
    match &exchange.answer {
        Answer::Error(error) => Err(error.clone()),
        // Long enough for a caller that meant to drop it to do so again.
        Answer::Dropped => {
            tokio::time::sleep(Duration::from_secs(2)).await;
            Err(Error::new(Code::AdapterUnavailable, format!("the driver never answered `{}`", exchange.call)))
        }
        answer => Ok(answer),
    }
}

fn strayed(call: &str, recorded: &str) -> Error {
    Error::new(Code::Internal, format!("the check called `{call}`, where the transcript has {recorded}"))
}

fn damaged() -> Error {
    Error::new(Code::InvalidRequest, "the transcript has an answer that does not fit its call")
}
