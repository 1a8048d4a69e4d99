//! One read of the screen: which app is in front, its tree, and which field has the keyboard.

use serde_json::{Value, json};
use tapproof_model::{
    geometry::{Rect, Size},
    ids::AppId,
    screen::{Foreground, Read, Role, Screen, Visibility},
};

use super::{Wda, http::Failure, prompt::Prompt, session::MAX_DEPTH};
use crate::tree;

impl Wda {
    pub(super) async fn read(&mut self) -> Result<Screen, Failure> {
        let app = self.active_app().await?;
        let source = self.session.get(SOURCE).await?;
        let Rect { width, height, .. } = rect(&self.session.get("/window/size").await?);
        // The tree does not say whose it is.
        if self.active_app().await? != app {
            return Ok(Screen::unread(Read::Unavailable, "another app came to the front during the read"));
        }
        let nodes = tree::from_json(&source).map_err(|error| Failure::Broken(error.message))?;
        let mut screen = tree::screen(&nodes, Size { width, height });
        if tree::depth(&nodes) >= MAX_DEPTH {
            screen.cut_short(format_args!("it reaches XCTest's limit of {MAX_DEPTH} levels"));
        }
        self.mark_focus(&mut screen).await;

        let is_alert = |role: Role, visibility| role == Role::Alert && visibility == Visibility::Visible;
        let alert = screen.elements.iter().rposition(|element| is_alert(element.role, element.visibility));
        let mut app_id = app;
        if let Some(alert) = alert.filter(|_| app_id.as_str() == SPRINGBOARD)
            && let Some(behind) = self.app_behind_alert().await
        {
            // The tree is SpringBoard's, so nothing can be said to be absent from the app.
            app_id = behind;
            screen.cut_short("a system alert is up, and only that can be read");
            self.prompt = Prompt::of(&screen, alert);
            screen.permission_prompt = self.prompt.is_some();
        }
        self.in_front = Some(app_id.clone()).filter(|app| app.as_str() != SPRINGBOARD);
        screen.app = Some(Foreground { app_id, activity: None });
        Ok(screen)
    }

    async fn active_app(&mut self) -> Result<AppId, Failure> {
        let info = self.session.get("/wda/activeAppInfo").await?;
        bundle_id(&info).ok_or_else(|| Failure::Broken("it names no app in front".to_owned()))
    }

    async fn app_behind_alert(&mut self) -> Option<AppId> {
        let active = self.session.get("/wda/apps/list").await.unwrap_or_default();
        let active = active.as_array().into_iter().flatten().filter_map(bundle_id);
        let candidates: Vec<AppId> = self.in_front.clone().into_iter().chain(active).collect();
        for app in candidates.into_iter().filter(|app| app.as_str() != SPRINGBOARD) {
            if self.state_of(&app).await == Some(FOREGROUND) {
                return Some(app);
            }
        }
        None
    }

    /// An `XCUIApplication.State`.
    pub(super) async fn state_of(&mut self, app: &AppId) -> Option<u64> {
        self.session.post("/wda/apps/state", json!({ "bundleId": app })).await.ok()?.as_u64()
    }

    /// The tree's own `isFocused` is the focus of a TV remote, and stays false in a field that is being typed into.
    async fn mark_focus(&mut self, screen: &mut Screen) -> Option<()> {
        screen.elements.iter().find(|element| element.role.is_field())?;
        let active = self.active_element().await?;
        let frame = rect(&self.session.get(&format!("/element/{active}/rect")).await.ok()?);
        let mut fields = screen.elements.iter_mut().filter(|field| {
            field.role.is_field() && field.visibility != Visibility::OffScreen && frame.contains(field.bounds.centre())
        });
        fields.next().filter(|_| fields.next().is_none()).map(|field| field.focused = true)
    }

    /// WebDriverAgent's handle for the element that has the keyboard.
    pub(super) async fn active_element(&mut self) -> Option<String> {
        handle(&self.session.get("/element/active").await.ok()?)
    }
}

pub(super) fn handle(element: &Value) -> Option<String> {
    ["ELEMENT", "element-6066-11e4-a52e-4f735466cecf"].iter().find_map(|key| element[key].as_str()).map(str::to_owned)
}

pub(super) fn rect(json: &Value) -> Rect {
    let [x, y, width, height] = ["x", "y", "width", "height"].map(|key| json[key].as_f64().unwrap_or_default() as i32);
    Rect::new(x, y, width, height)
}

fn bundle_id(app: &Value) -> Option<AppId> {
    app["bundleId"].as_str()?.parse().ok()
}

pub(super) const NOT_RUNNING: u64 = 1;
const FOREGROUND: u64 = 4;
const SPRINGBOARD: &str = "com.apple.springboard";
/// Each of the attributes left out costs a call into the app for every element.
const SOURCE: &str = "/source?format=json&excluded_attributes=accessible,nativeAccessibilityElement,frame,nativeFrame";
