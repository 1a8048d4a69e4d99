//! What a primitive does to a phone: the system's part of it, and handing the rest to the app.

use tapproof_driver::{Primitive, unsupported};
use tapproof_plan::{Answer, Key, Launch};
use tapproof_screen::{Crash, Element, Role, text::quote};
use tapproof_types::{
    error::{Code, Error},
    geometry::Point,
    ids::{AppId, Digest},
};
use tokio::time::Instant;

use super::State;
use crate::{
    APP_ID, Act, Fault, OMNIPILOT_APP_ID,
    app::{App, Page, Request},
    fault::find_fault,
};

impl State {
    /// Does and records a primitive. After an error, nothing has happened.
    pub(crate) fn take(&mut self, primitive: &Primitive, digest: Option<Digest>) -> Result<Act, Error> {
        let mut act = Act { primitive: primitive.clone(), hits: Vec::from_iter(self.aim(primitive)), digest };
        self.refuse(&act)?;
        let (before, had_keyboard) = (self.drawn().clone(), self.system.has_keyboard());
        let page_before = self.system.in_front().map(|app| app.page);
        let effects = find_fault!(self.faults, Fault::Ignore(on) | Fault::Crash(on) if on.matches(&act) => 0)
            .or(find_fault!(self.faults, Fault::Repeat(on) if on.matches(&act) => 2))
            .unwrap_or(1);
        let touches = if let Primitive::Tap { times, .. } = primitive { *times } else { 1 };
        let mut hits = Vec::new();
        for _ in 0..touches {
            hits.extend(self.aim(primitive));
            (0..effects).try_for_each(|_| self.apply(&act))?;
        }
        act.hits = hits;

        if had_keyboard && !self.system.has_keyboard() {
            self.system.keyboard_left = Some(Instant::now());
        }
        if let Some(page) = self.system.in_front().map(|app| app.page).filter(|&page| Some(page) != page_before) {
            self.log("info", format!("showing {}", page.activity()));
        }
        if find_fault!(self.faults, Fault::Crash(on) if on.matches(&act) => ()).is_some() {
            self.crash();
        }
        for fault in &mut self.faults {
            if let Fault::After(on, waiting) = fault
                && on.matches(&act)
            {
                *fault = (**waiting).clone();
            }
        }
        self.last_action = Some((Instant::now(), before));
        self.record.add(act.clone());
        Ok(act)
    }

    /// The id of the element that a primitive would reach now.
    fn aim(&self, primitive: &Primitive) -> Option<String> {
        match primitive {
            Primitive::Tap { point: from, .. }
            | Primitive::Swipe { from, .. }
            | Primitive::Drag { from, .. }
            | Primitive::Scroll { from, .. } => self.hit(*from),
            Primitive::Pinch { area, .. } => self.hit(area.centre()),
            Primitive::Type { .. } | Primitive::Clear { .. } => self.system.in_front()?.focus.clone(),
            Primitive::Select { element, .. } => element.identifier.clone(),
            _ => None,
        }
    }

    fn refuse(&mut self, act: &Act) -> Result<(), Error> {
        for fault in &mut self.faults {
            if let Fault::Refuse(left @ 1.., on) = fault
                && on.matches(act)
            {
                *left -= 1;
                return Err(Error::new(Code::DeviceBusy, "the mock phone was not ready for the action"));
            }
        }
        Ok(())
    }

    fn apply(&mut self, act: &Act) -> Result<(), Error> {
        let hit = self.aim(&act.primitive).unwrap_or_default();
        match &act.primitive {
            Primitive::Launch { app, .. } if self.system.controls.is_uninstalled => {
                return Err(Error::new(Code::AppNotFound, format!("{app} is not installed")));
            }
            Primitive::Launch { app, options } => {
                options.permissions.keys().filter(|name| *name != "all").try_for_each(|name| known_permission(name))?;
                self.launch(known(app)?, options);
                let wanted = |name: &str| options.permissions.get(name).or(options.permissions.get("all")).copied();
                let set = PERMISSIONS.iter().filter_map(|&name| Some((name.to_owned(), wanted(name)?)));
                self.system.permissions.extend(set);
            }
            Primitive::Control(control) => self.control(control)?,
            Primitive::Terminate { app } => {
                let app = known(app)?;
                self.system.app.take_if(|running| running.id == *app);
            }
            Primitive::Install { .. } => {
                (self.system.build, self.system.controls.is_uninstalled) = (act.digest.clone(), false)
            }
            Primitive::OpenUrl { url } => self.open(url)?,
            Primitive::Tap { point, .. } => self.tap(&hit, *point),
            Primitive::Type { text } => {
                let every = find_fault!(self.faults, Fault::DropKeys(every) => *every).unwrap_or(0);
                let app = self.typing_app()?;
                let kept = text.chars().zip(1usize..).filter(|(_, place)| !place.is_multiple_of(every));
                kept.for_each(|(key, _)| app.type_key(key));
            }
            Primitive::Clear { length } => {
                let app = self.typing_app()?;
                // As on a real phone, clearing is so many deletes: a length that is too short leaves text behind.
                (0..*length).take_while(|_| app.delete_key()).for_each(drop);
            }
            Primitive::Press { key: Key::Home } => {
                (self.system.at_launcher, self.system.controls.is_shade_open) = (true, false)
            }
            Primitive::Press { key: Key::Action } => self.with_app(|app| app.press(Key::Enter)),
            Primitive::Press { key: Key::Paste } => {
                let text = self.clipboard();
                let app = self.typing_app()?;
                text.chars().for_each(|key| app.type_key(key));
            }
            Primitive::Press { key } => self.with_app(|app| app.press(*key)),
            Primitive::Swipe { from, to, .. } => self.stroke(*from, *to, |app, from, to| app.swipe(&hit, from, to)),
            Primitive::Scroll { from, to } => self.stroke(*from, *to, |app, from, to| app.scroll(&hit, from.y - to.y)),
            Primitive::Drag { from, to, .. } => {
                let onto = self.hit(*to).unwrap_or_default();
                self.stroke(*from, *to, |app, from, to| app.drag(&hit, &onto, from, to));
            }
            Primitive::Pinch { scale, .. } => self.with_app(|app| app.pinch(&hit, *scale)),
            Primitive::ScrollIntoView { .. }
            | Primitive::ScrollThrough { .. }
            | Primitive::ChooseFiles { .. }
            | Primitive::Click { .. }
            | Primitive::Hover { .. }
            | Primitive::Wheel { .. }
            | Primitive::Chord { .. } => {
                return Err(act.primitive.unsupported());
            }
            Primitive::HideKeyboard => self.with_app(|app| app.keyboard = false),
            Primitive::Select { element, value } => self.select(element, value)?,
            Primitive::AnswerPrompt { answer } => {
                if !self.system.in_front().is_some_and(|app| app.asking) {
                    return Err(Error::new(Code::StaleObservation, "no permission prompt is showing"));
                }
                self.answer(*answer);
            }
            Primitive::SetPermission { app, permission, granted } => {
                known(app)?;
                known_permission(permission)?;
                self.system.permissions.insert(permission.clone(), *granted);
            }
            Primitive::SetOrientation { orientation } => self.system.orientation = Some(*orientation),
            Primitive::SetLocation { latitude, longitude } => self.system.location = Some((*latitude, *longitude)),
        }
        Ok(())
    }

    fn launch(&mut self, id: &AppId, options: &Launch) {
        (self.system.at_launcher, self.system.controls.is_shade_open) = (false, false);
        if options.clear_state {
            self.system.permissions.clear();
        } else if options.resume && self.system.app.as_ref().is_some_and(|app| app.id == *id) {
            return;
        }
        let mut app = App::new(id.clone(), options.clone());
        app.dark_mode = self.system.controls.is_dark;
        if let Some(length) = find_fault!(self.faults, Fault::Prefill(length) => *length) {
            app.fields.insert("settings.search".to_owned(), ('a'..='z').cycle().take(length).collect());
        }
        self.system.app = Some(app);
        self.log("info", format!("started {id}"));
    }

    fn open(&mut self, url: &str) -> Result<(), Error> {
        let page = url.strip_prefix("tapproof-demo://").and_then(|name| Page::named(name.trim_end_matches('/')));
        let is_fetched = self.network.is_some() && ["http://", "https://"].iter().any(|scheme| url.starts_with(scheme));
        let page = page.or(is_fetched.then_some(Page::Data)).ok_or_else(|| {
            Error::new(Code::ActionFailed, format!("no app on the mock phone opens {}", quote(url)))
                .hint("the demo app opens links such as tapproof-demo://settings, and http ones behind the proxy")
        })?;
        if let Some(id) = self.system.app.as_ref().map(|app| app.id.clone()).or_else(|| APP_ID.parse().ok()) {
            self.launch(&id, &Launch { resume: true, ..Launch::default() });
        }
        self.with_app(|app| if is_fetched { app.load(url.to_owned()) } else { app.go(page) });
        Ok(())
    }

    fn tap(&mut self, id: &str, point: Point) {
        if let Some(app) = self.system.controls.take_notification(id) {
            return self.launch(&app, &Launch { resume: true, ..Launch::default() });
        }
        let (point, keeps_rows) = (self.system.upright(point), self.has(&Fault::KeepRows));
        self.with_app(|app| app.keeps_rows = keeps_rows);
        match self.with_app(|app| app.tap(id, point)) {
            Some(Request::Camera) if self.system.permissions.contains_key("camera") => {}
            Some(Request::Camera) => self.with_app(|app| app.asking = true),
            Some(Request::Answer(answer)) => self.answer(answer),
            Some(Request::Toast(text)) => self.toasts.push(text.to_owned()),
            Some(Request::Payment) => {
                self.system.payments += 1;
                self.log("info", format!("payment {} taken", self.system.payments));
            }
            None => {}
        }
    }

    fn stroke(&mut self, from: Point, to: Point, react: impl FnOnce(&mut App, Point, Point)) {
        let (from, to) = (self.system.upright(from), self.system.upright(to));
        self.with_app(|app| react(app, from, to));
    }

    fn select(&mut self, element: &Element, value: &str) -> Result<(), Error> {
        if element.role != Role::Slider {
            return Err(unsupported("the mock phone sets only sliders directly"));
        }
        if self.hit(element.bounds.centre()).as_deref() != Some("controls.volume") {
            return Err(Error::new(Code::StaleObservation, "the slider is no longer there"));
        }
        let volume = value.trim().trim_end_matches('%').parse().ok().filter(|volume| (0..=100).contains(volume));
        let out_of_range = || format!("the slider goes from 0 to 100, and cannot be {}", quote(value));
        let volume = volume.ok_or_else(|| Error::new(Code::ActionFailed, out_of_range()))?;
        self.with_app(|app| app.volume = volume);
        Ok(())
    }

    fn answer(&mut self, answer: Answer) {
        self.system.permissions.insert("camera".to_owned(), answer == Answer::Allow);
        self.with_app(|app| app.asking = false);
    }

    fn crash(&mut self) {
        let Some(app) = self.system.app.take() else { return };
        let detail = format!("the demo app was told to crash\n  at {}", app.page.activity());
        self.log("error", detail.clone());
        self.crashes.push(Crash { app_id: app.id, hang: false, detail });
        self.system.at_launcher = true;
    }

    /// Input that no app is in front to take is lost, as on any phone.
    fn with_app<T: Default>(&mut self, react: impl FnOnce(&mut App) -> T) -> T {
        self.system.app.as_mut().filter(|_| !self.system.at_launcher).map(react).unwrap_or_default()
    }

    fn typing_app(&mut self) -> Result<&mut App, Error> {
        let app = self.system.app.as_mut().filter(|app| !self.system.at_launcher && app.focus.is_some());
        app.ok_or_else(|| Error::new(Code::ElementNotReady, "no field has the focus").hint("give the step a target"))
    }
}

fn known_permission(name: &str) -> Result<(), Error> {
    if PERMISSIONS.contains(&name) {
        return Ok(());
    }
    let error = Error::new(Code::ActionFailed, format!("there is no permission {}", quote(name)));
    Err(error.hint(format!("the mock has {}", PERMISSIONS.join(", "))))
}

pub(super) fn known(app: &AppId) -> Result<&AppId, Error> {
    if [APP_ID, OMNIPILOT_APP_ID].contains(&app.as_str()) {
        return Ok(app);
    }
    Err(Error::new(Code::AppNotFound, format!("the mock phone has no app {app}")).hint(format!("its app is {APP_ID}")))
}

const PERMISSIONS: &[&str] = &["camera", "microphone", "location", "notifications", "contacts", "photos"];
