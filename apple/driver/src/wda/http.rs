//! One exchange with WebDriverAgent. Each has a connection of its own: then a failure to connect proves that nothing
//! was sent, and a call that is dropped leaves no reply behind for the next.

use std::{fmt, io, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Request, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tapproof_driver::output::excerpt;
use tapproof_types::{
    error::{Code, Error},
    ids::DeviceId,
};
use tokio::{net::TcpStream, time::timeout};
use url::{Position, Url};

use crate::{
    IosSettings,
    inventory::{Device, Kind},
    usbmux::{Stream, Usbmux},
};

#[derive(Clone, Debug)]
pub(crate) enum Endpoint {
    Tcp { address: String, prefix: String },
    Usb { usbmux: Usbmux, udid: DeviceId, port: u16 },
}

#[derive(Debug)]
pub(crate) enum Failure {
    /// Nothing was sent.
    Unreachable(String),
    /// No reply came in time.
    Silent(Duration),
    /// The connection broke, or what came was no reply of WebDriverAgent's.
    Broken(String),
    /// It answered with an error, such as `invalid session id`.
    Refused { error: String, message: String },
}

impl Endpoint {
    /// A port of the device itself. A simulator's ports are this host's.
    pub(crate) fn on(settings: &IosSettings, device: &Device, port: u16) -> Self {
        match device.kind {
            Kind::Simulator => Self::Tcp { address: format!("127.0.0.1:{port}"), prefix: String::new() },
            Kind::Phone { .. } | Kind::Remote => {
                Self::Usb { usbmux: Usbmux::new(settings), udid: device.info.id.clone(), port }
            }
        }
    }

    pub(crate) fn parse(settings: &IosSettings, device: &Device, text: &str) -> Result<Self, Error> {
        if let Some(Ok(port)) = text.strip_prefix("usbmux:").map(str::parse) {
            return Ok(Self::on(settings, device, port));
        }
        let url = Url::parse(text).ok().filter(|url| url.scheme() == "http" && url.authority().find('@').is_none());
        let url = url.ok_or_else(|| {
            Error::new(Code::AdapterUnavailable, format!("the WebDriverAgent URL of {} is not valid", device.info.id))
                .hint(r#"write it like "http://127.0.0.1:8100", or "usbmux:8100" for a phone that is plugged in here"#)
        })?;
        let address = format!("{}:{}", &url[Position::BeforeHost..Position::AfterHost], url.port().unwrap_or(80));
        Ok(Self::Tcp { address, prefix: url.path().trim_end_matches('/').to_owned() })
    }

    pub(crate) async fn get(&self, path: &str, deadline: Duration) -> Result<Value, Failure> {
        self.send("GET", path, None, deadline).await
    }

    /// Gives the reply's `value`.
    pub(crate) async fn send(
        &self,
        method: &str,
        path: &str,
        body: Option<&Value>,
        deadline: Duration,
    ) -> Result<Value, Failure> {
        let connected = timeout(CONNECTING, self.connect()).await.unwrap_or_else(|late| Err(late.into()));
        let stream = connected.map_err(|error| Failure::Unreachable(format!("{self}: {error}")))?;
        let (host, prefix) = match self {
            Self::Tcp { address, prefix } => (address.as_str(), prefix.as_str()),
            Self::Usb { .. } => ("localhost", ""),
        };
        // A body of known size, since WebDriverAgent does not read chunks.
        let body = Full::new(Bytes::from(body.map(Value::to_string).unwrap_or_default()));
        let request = Request::builder().method(method).uri(format!("{prefix}{path}")).header(header::HOST, host);
        let request = request.header(header::CONTENT_TYPE, "application/json; charset=utf-8").body(body);
        let request = request.map_err(|error| Failure::Unreachable(error.to_string()))?;
        let reply = timeout(deadline, exchange(stream, request)).await.map_err(|_| Failure::Silent(deadline))?;
        let (is_success, bytes) = reply.map_err(|error| Failure::Broken(error.to_string()))?;
        let mut reply: Value = serde_json::from_slice(&bytes)
            .map_err(|error| Failure::Broken(format!("the reply is not JSON: {error}")))?;
        let value = reply.get_mut("value").map(Value::take);
        match value.ok_or_else(|| Failure::Broken("the reply has no `value`".to_owned()))? {
            value if is_success && value.get("error").is_none() => Ok(value),
            value => {
                let text = |key: &str| excerpt(value[key].as_str().unwrap_or_default());
                Err(Failure::Refused { error: text("error"), message: text("message") })
            }
        }
    }

    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        match self {
            Self::Tcp { address, .. } => {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
            Self::Usb { usbmux, udid, port } => usbmux.connect(udid.as_str(), *port).await,
        }
    }
}

type AnyError = Box<dyn std::error::Error + Send + Sync>;

async fn exchange(stream: Box<dyn Stream>, request: Request<Full<Bytes>>) -> Result<(bool, Bytes), AnyError> {
    let (mut sender, connection) =
        http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream)).await?;
    let talk = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((head.status.is_success(), Limited::new(body, MAX_REPLY).collect().await?.to_bytes()))
    };
    tokio::pin!(talk);
    tokio::select! {
        reply = &mut talk => reply,
        _ = connection => talk.await,
    }
}

impl Failure {
    pub(crate) fn is(&self, name: &str) -> bool {
        matches!(self, Self::Refused { error, .. } if error == name)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(why) => write!(f, "WebDriverAgent cannot be reached: {why}"),
            Self::Silent(deadline) => write!(f, "WebDriverAgent did not answer within {deadline:?}"),
            Self::Broken(why) => write!(f, "WebDriverAgent's reply was lost: {why}"),
            Self::Refused { error, message } => write!(f, "WebDriverAgent said {error}: {message}"),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::new(Code::AdapterUnavailable, failure.to_string())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { address, .. } => f.write_str(address),
            Self::Usb { port, .. } => write!(f, "port {port} over USB"),
        }
    }
}

const CONNECTING: Duration = Duration::from_secs(5);
const MAX_REPLY: usize = 64 << 20;
