//! The driver on top of a session: it checks each answer, and decides what a refusal proves.

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use tapproof_driver::{Driver, Primitive, Progress, Undelivered, output::excerpt};
use tapproof_plan::Orientation;
use tapproof_screen::{
    Read, Screen,
    doubt::{Doubt, DoubtKind},
    text::quote,
};
use tapproof_types::{
    device::{Capability, LogEntry},
    error::{Code, Error},
    geometry::Size,
    ids::AppId,
};
use uuid::Uuid;

use crate::{
    Adapter,
    action::Action,
    capabilities::Capabilities,
    connection::Breach,
    freshness::Freshness,
    message::{ActParams, ActResult, ActStatus, Device, LogsParams, LogsResult, Observation, ObserveParams, Refusal},
    observation,
    session::Session,
};

pub struct AdapterDriver {
    adapter: Adapter,
    session: Session,
    capabilities: Capabilities,
    freshness: Freshness,
    /// As the handshake described it.
    pub(crate) device: Device,
    /// The screen size of the last read, which points refer to.
    size: Size,
    /// What has been launched, the latest first.
    apps: Vec<AppId>,
    /// The launched apps that the last read found without a process.
    not_running: Vec<String>,
    is_turned: bool,
    began: Option<Timestamp>,
}

impl AdapterDriver {
    /// Starts the adapter, and checks in the handshake that it drives the right device.
    pub async fn start(adapter: Adapter, progress: &Progress) -> Result<Self, Error> {
        let (session, hello) = Session::start(&adapter, progress).await?;
        Ok(Self {
            session,
            capabilities: Capabilities::new(&hello, &adapter.identity),
            freshness: Freshness::new(adapter.limits.clock_skew),
            size: hello.device.screen.into(),
            device: hello.device,
            apps: Vec::new(),
            not_running: Vec::new(),
            is_turned: false,
            began: None,
            adapter,
        })
    }

    /// Notes an app that is about to come to the front, for an adapter that can only ask after apps by name.
    pub fn expect_app(&mut self, app: &AppId) {
        self.apps.retain(|known| known != app);
        self.apps.insert(0, app.clone());
        self.apps.truncate(MOST_APPS);
    }

    /// Whether the last read said that this app, an expected one, has no process.
    pub fn has_ended(&self, app: &AppId) -> bool {
        self.not_running.iter().any(|id| id == app.as_str())
    }

    /// The inner error is the adapter's own, about a device that is still there.
    async fn read(&mut self, is_picture: bool) -> Result<Result<Observation, String>, Error> {
        self.session.settle().await?;
        let app_ids = self.capabilities.has("observe.app_ids").then(|| self.apps.iter().map(AppId::as_str).collect());
        let params = ObserveParams { include_screenshot: is_picture, include_hierarchy: !is_picture, app_ids };
        let asked = Timestamp::now();
        let seen: Observation = match self.session.call("observe", params, self.adapter.limits.read_timeout).await? {
            Ok(seen) => seen,
            Err(refusal) => {
                let error = self.explain(&refusal);
                return if error.code == Code::DeviceUnavailable { Err(error) } else { Ok(Err(error.message)) };
            }
        };
        let checked = self.freshness.check(&seen, &self.device, (asked, Timestamp::now()));
        self.session.unless(checked).await?;
        Ok(Ok(seen))
    }

    async fn act(&mut self, action: Action<'_>) -> Result<(), Undelivered> {
        self.session.settle().await.map_err(Undelivered::NotSent)?;
        self.session.has_typed |= matches!(action, Action::InputText { .. });
        let action_id = &Uuid::new_v4().to_string();
        let answer = self.session.call("act", ActParams { action, action_id }, self.adapter.limits.action_timeout);
        let result: ActResult = match answer.await.map_err(Undelivered::Unknown)? {
            Ok(result) => result,
            Err(refusal) => {
                let error = self.explain(&refusal);
                let is_untouched = !matches!(error.code, Code::ActionFailed | Code::DeviceUnavailable);
                return Err(if is_untouched { Undelivered::NotSent(error) } else { Undelivered::Unknown(error) });
            }
        };
        // Swift writes a UUID in capitals.
        let is_ours = result.action_id.eq_ignore_ascii_case(action_id).then_some(());
        let checked =
            is_ours.ok_or_else(|| Breach(format!("answered for another action, {}", quote(&result.action_id))));
        self.session.unless(checked).await.map_err(Undelivered::Unknown)?;
        let said = |code| self.says(code, &result.message);
        match result.status {
            ActStatus::Executed => Ok(()),
            ActStatus::Failed => Err(Undelivered::Unknown(said(Code::ActionFailed))),
            ActStatus::Unsupported => Err(Undelivered::NotSent(said(Code::UnsupportedAction))),
            ActStatus::Denied => Err(Undelivered::NotSent(said(Code::PermissionDenied))),
        }
    }

    /// None of these codes is retryable, whatever the adapter says: one that is wrong about having done nothing must
    /// not get the action a second time.
    fn explain(&self, refusal: &Refusal) -> Error {
        let code = match (refusal.code, refusal.kind()) {
            (_, Some("app_not_found")) => Code::AppNotFound,
            (_, Some("element_not_found")) => Code::ElementNotFound,
            (_, Some("device_unavailable" | "adapter_unavailable")) => Code::DeviceUnavailable,
            (-32002 | -32601, _) | (_, Some("unsupported_action")) => Code::UnsupportedAction,
            (-32001, _) | (_, Some("permission_denied" | "policy_denied")) => Code::PermissionDenied,
            (-32700 | -32600 | -32602, _) => Code::InvalidRequest,
            _ => Code::ActionFailed,
        };
        self.says(code, &refusal.message)
    }

    fn says(&self, code: Code, message: &str) -> Error {
        Error::new(code, format!("{} says: {}", self.adapter.name, excerpt(message)))
    }
}

#[async_trait]
impl Driver for AdapterDriver {
    fn capabilities(&self) -> Vec<Capability> {
        self.capabilities.list()
    }

    /// An adapter that was lost between tasks is started again, since no action is in doubt then.
    async fn begin(&mut self) -> Result<(), Error> {
        if self.session.settle().await.is_err() {
            let fresh = Self::start(self.adapter.clone(), &|_| {}).await?;
            *self = Self { apps: std::mem::take(&mut self.apps), is_turned: self.is_turned, ..fresh };
        }
        self.began = Some(Timestamp::now());
        Ok(())
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        self.capabilities.require("observe")?;
        self.not_running.clear();
        let mut seen = match self.read(false).await? {
            Ok(seen) => seen,
            Err(why) => return Ok(Screen::unread(Read::Unavailable, why)),
        };
        self.not_running = std::mem::take(&mut seen.not_running);
        // The largest tree that an adapter could send would hold up the runtime.
        let screen = tokio::task::spawn_blocking(|| observation::screen(seen)).await;
        let screen =
            screen.map_err(|error| Error::new(Code::Internal, format!("a tree could not be read: {error}")))?;
        let mut screen = self.session.unless(screen).await?;
        if !screen.size.rect().is_empty() {
            self.size = screen.size;
        }
        if !self.capabilities.has("observe.visibility") {
            let message = format!("{} does not tell hidden elements from shown ones", self.adapter.name);
            screen.doubts.push(Doubt::new(DoubtKind::UnknownVisibility, message));
        }
        Ok(screen)
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.capabilities.require("screenshot")?;
        let seen = self.read(true).await?.map_err(|why| Error::new(Code::EvidenceUnavailable, why))?;
        let bytes =
            seen.screenshot.and_then(|shot| data_encoding::BASE64_MIME_PERMISSIVE.decode(shot.base64.as_bytes()).ok());
        bytes.ok_or_else(|| {
            Error::new(Code::EvidenceUnavailable, format!("{} sent no screenshot in base64", self.adapter.name))
        })
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        let action = Action::of(primitive, self.size, &self.capabilities).map_err(Undelivered::NotSent)?;
        if let Primitive::SetOrientation { orientation } = primitive {
            self.is_turned |= *orientation != Orientation::Portrait;
        }
        let outcome = self.act(action).await;
        if let (Primitive::Launch { app, .. }, Ok(()) | Err(Undelivered::Unknown(_))) = (primitive, &outcome) {
            self.expect_app(app);
        }
        outcome
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        self.capabilities.require("logs")?;
        let answer = self.session.call("logs", LogsParams { limit }, self.adapter.limits.read_timeout).await?;
        let LogsResult { mut entries } = answer.map_err(|no| self.says(Code::EvidenceUnavailable, &no.message))?;
        // Some adapters give whole seconds.
        let is_earlier = |at| self.began.is_some_and(|began| began.duration_since(at) >= SignedDuration::from_secs(1));
        entries.retain(|entry| !is_earlier(entry.timestamp));
        let newest = entries.drain(entries.len().saturating_sub(limit)..);
        Ok(newest
            .map(|entry| LogEntry {
                timestamp: entry.timestamp,
                level: entry.level,
                tag: entry.tag,
                message: entry.message,
            })
            .collect())
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.begin().await?;
        let upright = self.is_turned.then_some(Primitive::SetOrientation { orientation: Orientation::Portrait });
        let stops = self.apps.iter().map(|app| Primitive::Terminate { app: app.clone() });
        for chore in upright.into_iter().chain(stops).collect::<Vec<_>>() {
            // What the adapter turns down cannot be helped.
            if let Err(Undelivered::Unknown(error)) = self.perform(&chore).await {
                return Err(Error { code: Code::AdapterUnavailable, ..error });
            }
        }
        (self.apps, self.is_turned) = (Vec::new(), false);
        Ok(())
    }
}

const MOST_APPS: usize = 16;
