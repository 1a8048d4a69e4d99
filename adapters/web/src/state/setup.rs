//! What each new tab, frame process and worker is told before it runs: to be a phone, and to report.

use serde_json::json;
use tapproof_model::geometry::Size;

use super::State;
use crate::cdp::Cdp;

#[derive(Clone, Default)]
pub(crate) struct Emulation {
    /// As it is now turned.
    pub(crate) size: Size,
    /// The browser's major version.
    pub(crate) version: String,
    pub(crate) locale: Option<String>,
    /// Latitude and longitude.
    pub(crate) location: Option<(f64, f64)>,
    /// While the proxy is in use, since a response from the cache would never pass through it.
    pub(crate) uncached: bool,
}

impl Emulation {
    pub(crate) fn metrics(&self) -> serde_json::Value {
        let Size { width, height } = self.size;
        let (kind, angle) = if width > height { ("landscapePrimary", 90) } else { ("portraitPrimary", 0) };
        json!({
            "width": width, "height": height, "screenWidth": width, "screenHeight": height,
            "deviceScaleFactor": 1, "mobile": true, "screenOrientation": {"type": kind, "angle": angle},
        })
    }

    pub(crate) fn set_cache(&self, cdp: &Cdp, session: &str) {
        cdp.post(session, "Network.setCacheDisabled", json!({"cacheDisabled": self.uncached}));
    }

    /// With no location set the position is unavailable, so the host's own is never looked up.
    pub(crate) fn position(&self) -> serde_json::Value {
        let place = |(latitude, longitude)| json!({"latitude": latitude, "longitude": longitude, "accuracy": 10});
        self.location.map_or(json!({}), place)
    }
}

impl State {
    pub(super) fn setup_refused(&mut self, session: &str, why: &str) {
        let tab = self.tabs.iter_mut().find(|tab| self.sessions.get(session) == Some(&tab.id));
        if let Some(tab) = tab {
            tab.refusal.get_or_insert_with(|| why.to_owned());
        }
    }
}

pub(super) fn prepare(cdp: &Cdp, session: &str, kind: &str, emulation: &Emulation) {
    // A document that missed any of this would be read or waited for wrongly. Not every kind of worker takes it all.
    let is_document = kind == "page" || kind == "iframe";
    let post = |method, params| match is_document {
        true => cdp.require(session, method, params),
        false => cdp.post(session, method, params),
    };
    post("Runtime.enable", json!({}));
    post("Network.enable", json!({"maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 0}));
    if emulation.uncached {
        emulation.set_cache(cdp, session);
    }
    post("Target.setAutoAttach", json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true}));
    if ["page", "iframe", "service_worker"].contains(&kind) {
        let answers =
            ["Document", "XHR", "Fetch"].map(|kind| json!({"resourceType": kind, "requestStage": "Response"}));
        post("Fetch.enable", json!({"patterns": answers}));
    }
    if !is_document {
        return;
    }
    post("Page.enable", json!({}));
    post("Log.enable", json!({}));
    post("Inspector.enable", json!({}));
    post("Runtime.addBinding", json!({"name": "tapproofSignal", "executionContextName": WORLD_NAME}));
    let world = json!({"source": WORLD_SCRIPT, "worldName": WORLD_NAME, "runImmediately": true});
    post("Page.addScriptToEvaluateOnNewDocument", world);
    post("Page.addScriptToEvaluateOnNewDocument", json!({"source": include_str!("../permission.js")}));
    post("Page.addScriptToEvaluateOnNewDocument", json!({"source": include_str!("../timers.js")}));
    // A frame or a new tab that shares its process with another may be refused what that one has been given already.
    let post = |method, params| cdp.post(session, method, params);
    post("Page.setInterceptFileChooserDialog", json!({"enabled": true, "cancel": true}));
    post("Emulation.setTouchEmulationEnabled", json!({"enabled": true, "maxTouchPoints": 5}));
    post("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
    let version = &emulation.version;
    let mut agent = json!({
        "userAgent": format!(
            "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) \
             Chrome/{version}.0.0.0 Mobile Safari/537.36"
        ),
        "userAgentMetadata": {
            "platform": "Android", "platformVersion": "10", "architecture": "", "model": "K", "mobile": true,
        },
    });
    if let Some(locale) = &emulation.locale {
        agent["acceptLanguage"] = locale.as_str().into();
        post("Emulation.setLocaleOverride", json!({"locale": locale}));
    }
    post("Emulation.setUserAgentOverride", agent);
    if kind == "page" {
        post("Emulation.setDeviceMetricsOverride", emulation.metrics());
        post("Emulation.setGeolocationOverride", emulation.position());
    }
}

pub(crate) const WORLD_NAME: &str = "tapproof";

/// Runs in an isolated world of every document, where the page can neither see nor change it.
pub(crate) const WORLD_SCRIPT: &str = concat!(
    "typeof globalThis.tapproof?.read === 'function' || (() => { 'use strict';\n",
    include_str!("../world/geometry.js"),
    include_str!("../world/dom.js"),
    include_str!("../world/meaning.js"),
    include_str!("../world/paint.js"),
    include_str!("../world/text.js"),
    include_str!("../world/walk.js"),
    include_str!("../world/scroll.js"),
    include_str!("../world/unread.js"),
    include_str!("../world/read.js"),
    include_str!("../world/watch.js"),
    include_str!("../world/act.js"),
    "})();",
);
