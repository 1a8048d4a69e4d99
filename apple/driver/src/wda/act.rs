//! Each primitive as a request to WebDriverAgent, and what a failure of that request proves.

use serde_json::{Value, json};
use tapproof_driver::{Control, Primitive, Undelivered};
use tapproof_plan::{Key, Launch};
use tapproof_screen::{Element, Role};
use tapproof_types::{
    error::{Code, Error},
    geometry::Point,
    ids::AppId,
};

use super::{Wda, element::Found, gesture, http::Failure, keyboard::BACKSPACE};
use crate::{
    alert::Alert,
    apps::{launch_arguments, not_installed},
    xcode::ACTION,
};

impl Wda {
    pub(super) async fn act(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        let (path, body) = match primitive {
            Primitive::Launch { app, options } => return self.launch(app, options).await,
            Primitive::Terminate { app } => ("/wda/apps/terminate", json!({ "bundleId": app })),
            Primitive::OpenUrl { url } => ("/url", json!({ "url": url })),
            Primitive::Tap { point, times: 1, hold: None, .. } => return self.tap(*point).await,
            Primitive::Tap { point, times, hold, .. } => ("/actions", gesture::taps(*point, *times, *hold)),
            Primitive::Swipe { from, to, duration } => ("/actions", gesture::swipe(*from, *to, *duration)),
            Primitive::Drag { from, to, duration } => ("/actions", gesture::drag(*from, *to, *duration)),
            Primitive::Scroll { from, to } => ("/actions", gesture::scroll(*from, *to)),
            Primitive::Pinch { area, scale, duration } => ("/actions", gesture::pinch(*area, *scale, *duration)),
            Primitive::Type { text } => return self.type_text(text).await,
            Primitive::Clear { length } => return self.clear(*length).await,
            Primitive::Press { key } => return self.press(*key).await,
            Primitive::HideKeyboard => return self.hide_keyboard().await,
            Primitive::Select { element, value } => return self.select(element, value).await,
            Primitive::AnswerPrompt { answer } => {
                let point = Alert::answer(self.seen.alert.take(), *answer)?;
                return self.tap(point).await;
            }
            Primitive::SetOrientation { orientation } => return self.turn(*orientation).await,
            Primitive::SetLocation { latitude, longitude } => {
                let place = json!({ "latitude": latitude, "longitude": longitude });
                self.send("/wda/simulatedLocation", place).await.map_err(undelivered)?;
                self.has_set_location = true;
                return Ok(());
            }
            Primitive::ScrollIntoView { .. }
            | Primitive::ScrollThrough { .. }
            | Primitive::ChooseFiles { .. }
            | Primitive::Click { .. }
            | Primitive::Hover { .. }
            | Primitive::Wheel { .. }
            | Primitive::Chord { .. } => {
                return Err(Undelivered::NotSent(primitive.unsupported()));
            }
            Primitive::Control(Control::SetDarkMode { enabled }) => return self.set_dark_mode(*enabled).await,
            Primitive::Control(Control::OpenNotifications) => return self.open_notifications().await,
            Primitive::Install { .. } | Primitive::SetPermission { .. } | Primitive::Control(_) => {
                return Err(lacks(primitive.step()));
            }
        };
        self.send(path, body).await.map_err(undelivered)
    }

    /// `/wda/tap` takes one snapshot more, by which it finds its way in an iPhone app that an iPad has enlarged.
    pub(super) async fn tap(&mut self, point: Point) -> Result<(), Undelivered> {
        let tapped = match self.session.is_ipad && self.guest.is_none() {
            true => self.send("/wda/tap", json!({ "x": point.x, "y": point.y })).await,
            false => self.send("/actions", gesture::taps(point, 1, None)).await,
        };
        tapped.map_err(undelivered)
    }

    pub(super) async fn send(&mut self, path: &str, body: Value) -> Result<(), Failure> {
        self.session.call("POST", path, Some(&body), ACTION).await.map(drop)
    }

    async fn launch(&mut self, app: &AppId, options: &Launch) -> Result<(), Undelivered> {
        let body = json!({ "bundleId": app, "arguments": launch_arguments(options), "environment": options.env });
        let launched = async {
            // Launching an app that runs only brings it forward.
            if !options.resume {
                self.send("/wda/apps/terminate", json!({ "bundleId": app })).await?;
            }
            self.send("/wda/apps/launch", body).await
        };
        let explain =
            |failure: Failure| if failure.is("invalid argument") { not_installed(app) } else { undelivered(failure) };
        launched.await.map_err(explain)
    }

    async fn press(&mut self, key: Key) -> Result<(), Undelivered> {
        let pressed = match key {
            Key::Enter => return self.type_text("\n").await,
            Key::Delete => return self.type_text(BACKSPACE).await,
            Key::Tab => return self.type_text("\t").await,
            Key::Space => return self.type_text(" ").await,
            Key::Paste => return self.paste().await,
            Key::Home => self.session.post_outside("/wda/homescreen", json!({}), ACTION).await.map(drop),
            Key::VolumeUp => self.send("/wda/pressButton", json!({ "name": "volumeUp" })).await,
            Key::VolumeDown => self.send("/wda/pressButton", json!({ "name": "volumeDown" })).await,
            other => return Err(lacks(other.as_str())),
        };
        pressed.map_err(undelivered)
    }

    async fn select(&mut self, element: &Element, value: &str) -> Result<(), Undelivered> {
        let (class, value) = match element.role {
            Role::Slider => ("XCUIElementTypeSlider", slider_position(value).map_err(Undelivered::NotSent)?),
            _ => ("XCUIElementTypePickerWheel", value.to_owned()),
        };
        let unread = |failure| Undelivered::NotSent(undelivered(failure).into_error());
        let all = self.session.post("/elements", json!({ "using": "class name", "value": class })).await;
        let all = all.map_err(unread)?;
        let found = all.as_array().into_iter().flatten().filter_map(Found::read);
        let inside =
            Vec::from_iter(found.filter(|it| element.bounds.contains(it.node.frame.centre())).map(|it| it.handle));
        match &inside[..] {
            [only] => {
                self.send(&format!("/element/{only}/value"), json!({ "value": value })).await.map_err(undelivered)
            }
            // A menu or a segmented control, which the node taps through.
            [] => Err(lacks("wheel or slider there")),
            several => Err(Undelivered::NotSent(
                Error::new(Code::ElementAmbiguous, format!("the picker has {} wheels", several.len()))
                    .hint("name one, as in `{role: picker_wheel, nth: 0}`"),
            )),
        }
    }
}

/// iOS does not tell a slider's range, only how far along it is.
fn slider_position(value: &str) -> Result<String, Error> {
    let percent = value.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let position = percent.map(|percent| percent / 100.0).or_else(|| value.trim().parse().ok());
    position.filter(|position| (0.0..=1.0).contains(position)).map(|position| position.to_string()).ok_or_else(|| {
        Error::new(Code::ActionFailed, format!("{value:?} is no position of a slider")).hint("give one like 40% or 0.4")
    })
}

pub(super) fn undelivered(failure: Failure) -> Undelivered {
    let error = |code| Error::new(code, failure.to_string());
    match &failure {
        Failure::Unreachable(_) => Undelivered::NotSent(error(Code::AdapterUnavailable)),
        // These are raised before anything is done.
        _ if failure.is("invalid session id") => Undelivered::NotSent(error(Code::AdapterUnavailable)),
        _ if failure.is("unknown command") => Undelivered::NotSent(error(Code::UnsupportedAction)),
        _ if failure.is("invalid argument") => Undelivered::NotSent(error(Code::ActionFailed)),
        Failure::Refused { .. } | Failure::Silent(_) | Failure::Broken(_) => {
            Undelivered::Unknown(error(Code::OutcomeUnknown))
        }
    }
}

fn lacks(what: &str) -> Undelivered {
    Undelivered::unsupported(format!("WebDriverAgent has no {what}"))
}

pub(super) const OFFERS: &[&str] = &[
    "observe",
    "screenshot",
    "launch_app",
    "launch_app.resume",
    "launch_app.args",
    "launch_app.env",
    "launch_app.locale",
    "launch_app.extras",
    "terminate_app",
    "open_url",
    "tap",
    "long_press",
    "input_text",
    "press_key",
    "press_key.home",
    "press_key.enter",
    "press_key.delete",
    "press_key.tab",
    "press_key.space",
    "swipe",
    "drag",
    "pinch",
    "scroll_to",
    "hide_keyboard",
    "select",
    "system_dialog",
    "set_orientation",
    "set_location",
    "set_dark_mode",
    "open_notifications",
];
