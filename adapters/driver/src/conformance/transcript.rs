//! The file that `tapproof conformance --transcript` writes: each check, with the driver's calls and answers.

use serde::{Deserialize, Serialize};
use tapproof_screen::Screen;
use tapproof_types::{
    device::{Capability, DeviceKind, Platform},
    error::{Code, Error},
    geometry::Size,
    ids::AppId,
};

use super::Check;
use crate::Primitive;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transcript {
    pub(super) format: u32,
    pub(super) tapproof_version: String,
    pub(super) platform: Platform,
    pub(super) kind: DeviceKind,
    pub(super) model: Option<String>,
    pub(super) os_version: Option<String>,
    pub(super) app: AppId,
    pub(super) is_demo: bool,
    pub(super) capabilities: Vec<Capability>,
    pub(super) checks: Vec<Recorded>,
    /// Each distinct screen, once.
    pub(super) screens: Vec<Screen>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Recorded {
    #[serde(flatten)]
    pub check: Check,
    pub calls: Vec<Exchange>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Exchange {
    /// The method's name; for `perform`, what [`describe`] gives.
    pub call: String,
    pub ms: u64,
    pub answer: Answer,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Answer {
    Done,
    /// Its place in `screens`.
    Screen(usize),
    /// No pixels are kept. Pictures that were alike have the same number.
    Picture {
        number: usize,
        size: Size,
    },
    UnreadablePicture,
    /// How many entries there were.
    Logs(usize),
    Error(Error),
    /// An action that may have landed.
    Unknown(Error),
    /// The caller did not wait for the answer.
    Dropped,
}

impl Transcript {
    pub fn parse(json: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let bad = |why: String| Error::new(Code::InvalidRequest, format!("not a conformance transcript: {why}"));
        match serde_json::from_str(json).map_err(|error| bad(error.to_string()))? {
            Header { format: FORMAT } => serde_json::from_str(json).map_err(|error| bad(error.to_string())),
            Header { format } => Err(bad(format!("it has format {format}, and this version reads {FORMAT}"))),
        }
    }

    /// How each check ended on the device.
    pub fn outcomes(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().map(|recorded| &recorded.check)
    }
}

/// Enough to tell the suite's primitives apart. The only text that it types is its own.
pub(super) fn describe(primitive: &Primitive) -> String {
    let detail = match primitive {
        Primitive::Launch { app, .. } | Primitive::Terminate { app } => format!(" {}", app.identity()),
        Primitive::Tap { point, .. } => format!(" {},{}", point.x, point.y),
        Primitive::Type { text } => return format!("{TYPE}{text}"),
        Primitive::Clear { .. } => " clear".to_owned(),
        Primitive::SetOrientation { orientation } => format!(" {orientation}"),
        _ => String::new(),
    };
    primitive.needs().pop().unwrap_or_default() + &detail
}

pub(super) const TYPE: &str = "input_text add ";
pub(super) const FORMAT: u32 = 1;

#[cfg(test)]
mod tests {
    use super::Transcript;
    use crate::conformance::{Outcome, replay};

    /// What version 0.1.0 recorded of the mock phone, cut down to seven checks and their screens.
    #[tokio::test]
    async fn a_transcript_of_the_first_format_replays_as_it_was_recorded() {
        let transcript = Transcript::parse(include_str!("../../tests/format-1/transcript.json")).unwrap();
        assert_eq!(transcript.outcomes().filter(|check| check.outcome == Outcome::Passed).count(), 7);
        let replayed = replay(&transcript).await;
        for recorded in transcript.outcomes() {
            assert_eq!(replayed.iter().find(|check| check.name == recorded.name), Some(recorded));
        }
    }
}
