//! What each new tab, frame process and worker is told before it runs: to be a phone or a desktop, and to report.

use serde_json::json;
use tapproof_types::geometry::Size;

use super::State;
use crate::cdp::Cdp;

#[derive(Clone, Default)]
pub(crate) struct Emulation {
    /// As it is now turned.
    pub(crate) size: Size,
    pub(crate) has_mouse: bool,
    pub(crate) is_dark: bool,
    /// Some origin has a login, so requests must be stopped where their challenge can be answered.
    pub(crate) has_logins: bool,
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
            "deviceScaleFactor": 1, "mobile": !self.has_mouse, "screenOrientation": {"type": kind, "angle": angle},
        })
    }

    /// Makes a page or a frame one of this kind of device. One that shares its process with another may be refused
    /// what that one has been given already.
    pub(crate) fn dress(&self, cdp: &Cdp, session: &str) {
        let post = |method, params| cdp.post(session, method, params);
        post("Emulation.setTouchEmulationEnabled", json!({"enabled": !self.has_mouse, "maxTouchPoints": 5}));
        let scheme = json!({"name": "prefers-color-scheme", "value": if self.is_dark { "dark" } else { "light" }});
        post("Emulation.setEmulatedMedia", json!({"features": [scheme]}));
        let (system, mobile, [platform, release, model]) = match self.has_mouse {
            true => ("X11; Linux x86_64", "", ["Linux", "", ""]),
            false => ("Linux; Android 10; K", "Mobile ", ["Android", "10", "K"]),
        };
        let version = &self.version;
        let mut agent = json!({
            "userAgent": format!(
                "Mozilla/5.0 ({system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{version}.0.0.0 {mobile}Safari/537.36"
            ),
            "userAgentMetadata": {
                "platform": platform, "platformVersion": release, "architecture": "", "model": model, "mobile": !self.has_mouse,
            },
        });
        if let Some(locale) = &self.locale {
            agent["acceptLanguage"] = locale.as_str().into();
            post("Emulation.setLocaleOverride", json!({"locale": locale}));
        }
        post("Emulation.setUserAgentOverride", agent);
    }

    /// The parameters of `Fetch.enable`.
    pub(crate) fn held_requests(&self) -> serde_json::Value {
        let stages = std::iter::once("Response").chain(self.has_logins.then_some("Request"));
        let of_stage =
            |stage| ["Document", "XHR", "Fetch"].map(|kind| json!({"resourceType": kind, "requestStage": stage}));
        json!({"patterns": stages.flat_map(of_stage).collect::<Vec<_>>(), "handleAuthRequests": self.has_logins})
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
        post("Fetch.enable", emulation.held_requests());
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
    let shadows = json!({"source": include_str!("../shadows.js"), "runImmediately": true});
    post("Page.addScriptToEvaluateOnNewDocument", shadows);
    let post = |method, params| cdp.post(session, method, params);
    post("Page.setInterceptFileChooserDialog", json!({"enabled": true}));
    post("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
    emulation.dress(cdp, session);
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
    include_str!("../world/rows.js"),
    include_str!("../world/walk.js"),
    include_str!("../world/scroll.js"),
    include_str!("../world/unread.js"),
    include_str!("../world/read.js"),
    include_str!("../world/watch.js"),
    include_str!("../world/fields.js"),
    include_str!("../world/flow.js"),
    include_str!("../world/act.js"),
    "})();",
);
