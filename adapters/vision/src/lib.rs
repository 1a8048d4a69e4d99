//! Elements from pixels, for screens whose tree is missing or thin: a canvas, a game, a bare WebView.
//!
//! It stands above the drivers and knows none of them: it takes a screenshot and the screen that was read with it, and
//! adds what the pixels show. What may be concluded from those elements is for the judge to say.

pub mod cloud;
mod eye;
mod graft;
mod http;
mod omniparser;
mod tesseract;
mod track;

use std::time::Duration;

use serde::Deserialize;
use tapproof_types::{
    device::Diagnosis,
    error::{Code, Error},
    geometry::Rect,
};

pub use self::eye::Eye;
use self::{omniparser::Server, tesseract::Tesseract};

/// The parsers that a node's owner has set up.
pub struct Vision {
    tesseract: Tesseract,
    server: Option<Server>,
}

/// The `[vision]` section of the settings.
#[derive(Clone, Debug, Deserialize)]
pub struct VisionSettings {
    pub tesseract: String,
    pub languages: Vec<String>,
    pub min_confidence: u8,
    pub url: String,
    pub fingerprint: String,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

/// One thing that a parser found, with its bounds in the picture's pixels.
#[derive(Clone, Debug, PartialEq)]
struct Found {
    bounds: Rect,
    content: Content,
    /// The parser took it for something to press.
    is_control: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Content {
    /// Characters that are drawn there.
    Text(String),
    /// Pieces of text that are drawn there, strung together. A word between two of them may have been missed, so a
    /// step may aim by it and no criterion sees it.
    Pieces(String),
    /// A model's description of what is drawn there.
    Caption(String),
}

impl Vision {
    /// It starts nothing and asks nobody.
    pub fn new(settings: &VisionSettings) -> Result<Self, Error> {
        let server = (!settings.url.trim().is_empty()).then(|| Server::new(settings)).transpose()?;
        Ok(Self { tesseract: Tesseract::new(settings), server })
    }

    /// Refuses where there is no parser at all, so that a task is blocked before it touches its device.
    pub fn require(&self) -> Result<(), Error> {
        if self.server.is_some() { Ok(()) } else { self.tesseract.program().map(drop) }
    }

    pub async fn doctor(&self) -> Vec<Diagnosis> {
        let mut checks = vec![self.tesseract.doctor().await];
        if let Some(server) = &self.server {
            checks.push(server.doctor().await);
        }
        checks
    }
}

/// Runs what takes milliseconds of processor time.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| failed(format!("the picture was not worked on: {error}")))
}

fn failed(message: impl Into<String>) -> Error {
    Error::new(Code::EvidenceUnavailable, message)
}
