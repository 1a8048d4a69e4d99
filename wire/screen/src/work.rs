//! What an app is doing behind its screen, and what went wrong there: work under way, writes that failed, and errors
//! that its scripts threw. Drivers report these; the judge decides what they mean.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use tapproof_types::{defaults::is_default, words};

/// Something that an action started, and that may yet change the screen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// For people: `GET /api/cart`, `page load`.
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: WorkKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
    /// No input is waiting for it: a launch started it, or it is a picture, or it may be a stream.
    #[serde(skip_serializing_if = "is_default")]
    pub background: bool,
    /// The next step need not wait for it: it is a long timer, or an action before the last one started it.
    #[serde(skip_serializing_if = "is_default")]
    pub lingering: bool,
}

words! {
    #[derive(Default)]
    WorkKind {
        #[default]
        Request = "request",
        /// A request that has only just ended, so that this read may or may not show its outcome.
        Answer = "answer",
        Timer = "timer",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    /// With no more of its query than the plan's own patterns spell out.
    pub url: String,
    /// The whole query, which may hold tokens and so never leaves the node.
    #[serde(skip)]
    pub query: String,
}

/// A request that an action caused, and that did not succeed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedRequest {
    pub request: Request,
    pub failure: RequestFailure,
    /// It went to the site of the page that was in front.
    pub own_site: bool,
    /// The page that sent it had moved on by then, so no later screen can be its answer to this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub page_left: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestFailure {
    /// 400 or more.
    Status(u16),
    /// The platform's name for what went wrong.
    Network(String),
    /// It was ended before any answer had come.
    Aborted,
}

/// An uncaught error or rejection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScriptError {
    pub message: String,
    pub source: ErrorSource,
}

words! {
    ErrorSource {
        /// The app's own script, as it handled an input.
        Input = "input",
        /// The app's own script, on a page that an input had just loaded.
        PageLoad = "page_load",
        /// Another site's script, or one that no input had set going.
        Other = "other",
    }
}

impl Work {
    /// For a driver that knows no more of it than a name.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn is_write(&self) -> bool {
        self.kind == WorkKind::Request && self.request.as_ref().is_some_and(|request| is_write(&request.method))
    }
}

/// Whether a request with this method may change something on its server.
pub fn is_write(method: &str) -> bool {
    !["GET", "HEAD", "OPTIONS"].contains(&method)
}

/// Screens of the first format give each piece of work by its name alone.
pub(super) fn stored_work<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Work>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Name(String),
        Whole(Work),
    }
    let migrate = |stored| match stored {
        Stored::Name(name) => Work::named(name),
        Stored::Whole(work) => work,
    };
    Ok(Vec::deserialize(deserializer)?.into_iter().map(migrate).collect())
}

/// `POST https://shop.test/cart was answered 500`
impl fmt::Display for FailedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ", self.request.method, self.request.url)?;
        match &self.failure {
            RequestFailure::Status(status) => write!(f, "was answered {status}"),
            RequestFailure::Network(why) => write!(f, "failed ({why})"),
            RequestFailure::Aborted => f.write_str("was cut off before it was answered"),
        }
    }
}
