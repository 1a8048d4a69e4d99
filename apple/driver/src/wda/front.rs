//! Whose screen it is: the app in front, a system alert over it, or a sheet that another process draws for it.

use serde_json::{Value, json};
use tapproof_types::ids::AppId;

use super::{Wda, http::Failure};
use crate::ui::{AppState, SPRINGBOARD};

impl Wda {
    /// The process whose tree WebDriverAgent gives now.
    pub(super) async fn tree_owner(&mut self) -> Result<AppId, Failure> {
        if let Some(guest) = self.guest.clone() {
            if self.state_of(&guest).await == Some(AppState::InFront) {
                return Ok(guest);
            }
            self.read_through(None).await?;
        }
        // The list takes no snapshot. Only where it has several must WebDriverAgent say which it would pick.
        if let [only] = &self.active_apps().await?[..] {
            return Ok(only.clone());
        }
        let info = self.session.get("/wda/activeAppInfo").await?;
        bundle_id(&info).ok_or_else(|| Failure::Broken("it names no app in front".to_owned()))
    }

    /// Turns to a sheet that is up although WebDriverAgent does not count it as active, and says whether it did. The
    /// sheet's process is never activated, which would cancel a login.
    pub(super) async fn find_guest(&mut self) -> Result<bool, Failure> {
        for guest in GUESTS.iter().filter_map(|id| id.parse().ok()) {
            if self.state_of(&guest).await == Some(AppState::InFront) {
                return self.read_through(Some(guest)).await.map(|()| true);
            }
        }
        Ok(false)
    }

    pub(super) async fn read_through(&mut self, guest: Option<AppId>) -> Result<(), Failure> {
        self.session.set("defaultActiveApplication", guest.as_ref().map_or("auto", AppId::as_str).into()).await?;
        self.guest = guest;
        Ok(())
    }

    /// The app that an alert or a sheet lies over.
    pub(super) async fn app_behind(&mut self) -> Option<AppId> {
        let active = self.active_apps().await.unwrap_or_default();
        let candidates: Vec<AppId> = self.in_front.clone().into_iter().chain(active).collect();
        for app in candidates.into_iter().filter(|app| app.as_str() != SPRINGBOARD && !is_guest(app)) {
            if self.state_of(&app).await == Some(AppState::InFront) {
                return Some(app);
            }
        }
        None
    }

    pub(super) async fn state_of(&mut self, app: &AppId) -> Option<AppState> {
        // An `XCUIApplication.State`.
        match self.session.post("/wda/apps/state", json!({ "bundleId": app })).await.ok()?.as_u64()? {
            1 => Some(AppState::Ended),
            2 | 3 => Some(AppState::Behind),
            4 => Some(AppState::InFront),
            _ => None,
        }
    }

    async fn active_apps(&mut self) -> Result<Vec<AppId>, Failure> {
        let listed = self.session.get("/wda/apps/list").await?;
        Ok(listed.as_array().into_iter().flatten().filter_map(bundle_id).collect())
    }
}

pub(super) fn is_guest(app: &AppId) -> bool {
    GUESTS.contains(&app.as_str())
}

fn bundle_id(app: &Value) -> Option<AppId> {
    app["bundleId"].as_str()?.parse().ok()
}

/// Web sign-in, Apple Pay, and the second page of iOS 18's contacts prompt.
const GUESTS: [&str; 3] =
    ["com.apple.SafariViewService", "com.apple.PassbookUIService", "com.apple.ContactsUI.LimitedAccessPromptView"];
