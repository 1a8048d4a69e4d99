//! A session with the right WebDriverAgent. It sends a request again only if the first provably did nothing.

use std::time::Duration;

use serde_json::{Value, json};
use tapproof_types::device::DeviceInfo;
use tokio::time::{Instant, sleep};

use super::{
    element::ATTRIBUTES,
    http::{Endpoint, Failure},
    runner::has_token,
};
use crate::IosSettings;

pub(super) struct Session {
    endpoint: Endpoint,
    identity: Identity,
    id: Option<String>,
    /// WebDriverAgent forgets them with each session.
    settings: Value,
    pub is_ipad: bool,
    pub reply_timeout: Duration,
    reconnect_timeout: Duration,
}

/// How the device's own WebDriverAgent is told from another that has its port. It is checked before each new session;
/// after that the session's id does the same, since no other runner accepts it.
pub(super) enum Identity {
    /// We started it with this token.
    Token(String),
    /// Someone else started it. It must fit what is known of the device, and stay the one that first answered.
    Fits { device: Box<DeviceInfo>, is_simulator: Option<bool>, first_uuid: Option<Value> },
}

impl Session {
    pub(super) fn new(settings: &IosSettings, endpoint: Endpoint, identity: Identity) -> Self {
        let IosSettings { reply_timeout, reconnect_timeout, .. } = *settings;
        let settings = json!({
            // The step loop does the waiting; WebDriverAgent's own would add up to 12 s a call on a screen that moves.
            "waitForIdleTimeout": 0,
            // But a gesture returns only once the transition that it started is over, during which no touch lands.
            "animationCoolOffTimeout": 0.5,
            "snapshotMaxDepth": MAX_DEPTH,
            // PNG at once, rather than HEIC that it then turns into PNG.
            "screenshotQuality": 0,
            "shouldUseCompactResponses": false,
            "elementResponseAttributes": ATTRIBUTES,
        });
        Self { endpoint, identity, id: None, settings, is_ipad: false, reply_timeout, reconnect_timeout }
    }

    pub(super) async fn get(&mut self, path: &str) -> Result<Value, Failure> {
        self.call("GET", path, None, self.reply_timeout).await
    }

    pub(super) async fn post(&mut self, path: &str, body: Value) -> Result<Value, Failure> {
        self.call("POST", path, Some(&body), self.reply_timeout).await
    }

    pub(super) async fn set(&mut self, setting: &str, value: Value) -> Result<(), Failure> {
        self.post("/appium/settings", json!({ "settings": { setting: value } })).await?;
        self.settings[setting] = value;
        Ok(())
    }

    /// A request that can run while others do. It is made once, in the session that is open, if one is.
    pub(super) fn get_beside(&self, path: &str) -> Option<impl Future<Output = Result<Value, Failure>> + use<>> {
        let (endpoint, deadline) = (self.endpoint.clone(), self.reply_timeout);
        let path = format!("/session/{}{path}", self.id.as_ref()?);
        Some(async move { endpoint.get(&path, deadline).await })
    }

    pub(super) async fn call(
        &mut self,
        method: &str,
        path: &str,
        body: Option<&Value>,
        deadline: Duration,
    ) -> Result<Value, Failure> {
        let (give_up, mut may_renew) = (Instant::now() + self.reconnect_timeout, true);
        loop {
            let outcome = match self.open().await {
                Ok(id) => self.endpoint.send(method, &format!("/session/{id}{path}"), body, deadline).await,
                // Whatever went wrong there, the request itself was not sent.
                Err(Failure::Unreachable(why)) => Err(Failure::Unreachable(why)),
                Err(other) => return Err(Failure::Unreachable(other.to_string())),
            };
            match outcome {
                Err(Failure::Unreachable(_)) if Instant::now() < give_up => sleep(Duration::from_millis(200)).await,
                // Raised before the request is looked at: another client has opened a session since.
                Err(failure) if failure.is("invalid session id") && may_renew => (self.id, may_renew) = (None, false),
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn check_identity(&mut self) -> Result<(), Failure> {
        let status = self.endpoint.get("/status", self.reply_timeout).await?;
        self.is_ipad = status["device"] == "ipad";
        let is_right = match &mut self.identity {
            Identity::Token(token) => has_token(&status, token),
            Identity::Fits { device, is_simulator, first_uuid } => {
                let info = self.endpoint.get("/wda/device/info", self.reply_timeout).await?;
                let major = |version: &str| version.split('.').next().map(str::to_owned);
                let versions = device.os_version.as_deref().zip(status["os"]["version"].as_str());
                // A phone tells apps only its model's name; a simulator tells its own.
                versions.is_none_or(|(known, told)| major(known) == major(told))
                    && is_simulator.is_none_or(|is| info["isSimulator"] == is && (!is || info["name"] == device.name))
                    && *first_uuid.get_or_insert_with(|| info["uuid"].clone()) == info["uuid"]
            }
        };
        let message = format!("the one at {} belongs to another device", self.endpoint);
        if is_right { Ok(()) } else { Err(Failure::Refused { error: "it is the wrong one".to_owned(), message }) }
    }

    async fn open(&mut self) -> Result<String, Failure> {
        if let Some(id) = &self.id {
            return Ok(id.clone());
        }
        self.check_identity().await?;
        // With a `bundleId`, a session would restart that app, end it when it ends, and not see system alerts.
        let capabilities = json!({ "capabilities": { "alwaysMatch": {} } });
        let opened = self.endpoint.send("POST", "/session", Some(&capabilities), self.reply_timeout).await?;
        let id = opened["sessionId"].as_str().ok_or_else(|| Failure::Broken("it has no `sessionId`".to_owned()))?;
        let settings = json!({ "settings": self.settings });
        let path = format!("/session/{id}/appium/settings");
        self.endpoint.send("POST", &path, Some(&settings), self.reply_timeout).await?;
        Ok(self.id.insert(id.to_owned()).clone())
    }

    /// For the few routes that exist only outside a session.
    pub(super) async fn post_outside(&mut self, path: &str, body: Value, deadline: Duration) -> Result<Value, Failure> {
        self.check_identity().await.map_err(|failure| Failure::Unreachable(failure.to_string()))?;
        self.endpoint.send("POST", path, Some(&body), deadline).await
    }
}

/// XCTest fails on a snapshot of more than 62 levels.
pub(super) const MAX_DEPTH: usize = 60;
