//! The demo app: what it remembers while it runs, and how it reacts. Points here are in the upright layout.

mod layout;
mod pages;

use std::collections::BTreeMap;

use tapproof_plan::{Answer, Key, Launch};
use tapproof_types::{geometry::Point, ids::AppId};
use tokio::time::Instant;

use self::pages::{LIST, OPTIONS, ROW_HEIGHT, SIZES, VOLUME};
pub(crate) use self::{
    layout::Layout,
    pages::{Page, lay_out},
};
use crate::PASSWORD;

#[derive(Clone)]
pub(crate) struct App {
    pub(crate) id: AppId,
    pub(crate) started: Instant,
    pub(crate) page: Page,
    pub(crate) dark_mode: bool,
    /// By id.
    pub(crate) fields: BTreeMap<String, String>,
    pub(crate) focus: Option<String>,
    pub(crate) keyboard: bool,
    /// The camera prompt is up.
    pub(crate) asking: bool,
    pub(crate) volume: i32,
    pub(crate) data: Data,
    launch: Launch,
    /// The id and text of the line that tells what the last button on this page did.
    outcome: Option<(&'static str, String)>,
    archived: Option<Instant>,
    banner_accepted: bool,
    rows: Vec<u16>,
    /// A row that is deleted goes to the end instead.
    pub(crate) keeps_rows: bool,
    scrolled: i32,
    picking: bool,
    size: &'static str,
    zoom: f64,
    paid: u32,
}

/// What the Data page has fetched.
#[derive(Clone, Default)]
pub(crate) struct Data {
    pub(crate) url: String,
    /// None while it is loading.
    pub(crate) lines: Option<Vec<String>>,
    /// The request has yet to be sent.
    pub(crate) is_due: bool,
}

/// What the app needs the system for.
pub(crate) enum Request {
    Camera,
    Answer(Answer),
    Toast(&'static str),
    Payment,
}

impl App {
    pub(crate) fn new(id: AppId, launch: Launch) -> Self {
        Self {
            id,
            started: Instant::now(),
            page: Page::Home,
            dark_mode: false,
            fields: BTreeMap::new(),
            focus: None,
            keyboard: false,
            asking: false,
            volume: 50,
            data: Data::default(),
            launch,
            outcome: None,
            archived: None,
            banner_accepted: false,
            rows: (1..=2000).collect(),
            keeps_rows: false,
            scrolled: 0,
            picking: false,
            size: SIZES[0],
            zoom: 1.0,
            paid: 0,
        }
    }

    pub(crate) fn go(&mut self, page: Page) {
        self.page = page;
        (self.focus, self.outcome) = (None, None);
        (self.keyboard, self.asking, self.picking) = (false, false, false);
    }

    pub(crate) fn load(&mut self, url: String) {
        self.go(Page::Data);
        self.data = Data { url, lines: None, is_due: true };
    }

    pub(crate) fn tap(&mut self, id: &str, point: Point) -> Option<Request> {
        match id {
            "settings.dark_mode" => self.dark_mode = !self.dark_mode,
            "login.submit" => self.sign_in(),
            "data.reload" => self.load(self.data.url.clone()),
            "form.save" => self.tell("form.result", "Draft saved"),
            "form.send" => self.tell("form.result", "Note sent"),
            "map.place" => self.tell("map.result", "Directions are ready"),
            "more.snackbar" => self.archived = Some(Instant::now()),
            "banner.accept" => self.banner_accepted = true,
            "controls.size" => self.picking = true,
            "controls.volume" => self.slide_to(point),
            "picker.scrim" => self.picking = false,
            "picker.option" => {
                self.size = SIZES.get(((point.y - OPTIONS.y) / ROW_HEIGHT) as usize).unwrap_or(&self.size);
                self.picking = false;
            }
            "list.delete" => {
                let place = ((point.y - LIST.y + self.scrolled) / ROW_HEIGHT) as usize;
                let row = self.rows.get(place).copied();
                self.rows.retain(|&kept| Some(kept) != row);
                self.rows.extend(row.filter(|_| self.keeps_rows));
                self.scroll(id, 0);
            }
            "pay.button" => {
                self.paid += 1;
                return Some(Request::Payment);
            }
            "more.toast" => return Some(Request::Toast("Link copied")),
            "camera.open" => return Some(Request::Camera),
            "prompt.allow" => return Some(Request::Answer(Answer::Allow)),
            "prompt.deny" => return Some(Request::Answer(Answer::Deny)),
            _ if self.page.fields().contains(&id) => (self.focus, self.keyboard) = (Some(id.to_owned()), true),
            _ => match id.split_once('.')? {
                (_, "back") => self.go(self.page.parent()),
                ("home" | "more", name) => self.go(Page::named(name)?),
                _ => {}
            },
        }
        None
    }

    pub(crate) fn type_key(&mut self, key: char) {
        let Some(focus) = &self.focus else { return };
        let field = self.fields.entry(focus.clone()).or_default();
        if self.page != Page::Code {
            return field.push(key);
        }
        // A box takes one character, and passes the focus on.
        if field.is_empty() {
            field.push(key);
        }
        self.focus_next();
    }

    /// Whether there was anything to delete.
    pub(crate) fn delete_key(&mut self) -> bool {
        self.focus.as_ref().and_then(|focus| self.fields.get_mut(focus)?.pop()).is_some()
    }

    pub(crate) fn press(&mut self, key: Key) {
        match key {
            Key::Back | Key::Escape if self.asking || self.picking => (self.asking, self.picking) = (false, false),
            Key::Back => self.go(self.page.parent()),
            Key::Enter if self.page == Page::Login && self.focus.is_some() => self.sign_in(),
            Key::Enter | Key::Escape => self.keyboard = false,
            Key::Delete => drop(self.delete_key()),
            Key::Space => self.type_key(' '),
            Key::Tab => self.focus_next(),
            _ => {}
        }
    }

    pub(crate) fn swipe(&mut self, id: &str, from: Point, to: Point) {
        let (rise, is_vertical) = (from.y - to.y, from.y.abs_diff(to.y) > from.x.abs_diff(to.x));
        match self.page {
            Page::Home if is_vertical && rise > 0 => self.go(Page::Settings),
            Page::Settings if is_vertical && rise < 0 => self.go(Page::Home),
            _ => self.scroll(id, rise * FLING),
        }
    }

    pub(crate) fn scroll(&mut self, id: &str, rise: i32) {
        if matches!(id, "list.rows" | "list.row" | "list.name" | "list.delete") {
            self.scrolled = (self.scrolled + rise).clamp(0, self.furthest_scroll());
        }
    }

    pub(crate) fn drag(&mut self, id: &str, onto: &str, from: Point, to: Point) {
        match (id, onto) {
            ("gestures.card", "gestures.basket") => self.tell("gestures.result", "The card is in the basket"),
            ("controls.volume", _) => self.slide_to(to),
            _ => self.scroll(id, from.y - to.y),
        }
    }

    pub(crate) fn pinch(&mut self, id: &str, scale: f64) {
        if id == "gestures.photo" {
            self.zoom = (self.zoom * scale).clamp(0.1, 10.0);
        }
    }

    fn sign_in(&mut self) {
        match (self.field("login.user"), self.field("login.password")) {
            ("", _) => self.tell("login.error", "Enter a user name"),
            (user, PASSWORD) => self.tell("login.welcome", format!("Welcome, {user}")),
            _ => self.tell("login.error", "Wrong password"),
        }
    }

    fn tell(&mut self, id: &'static str, text: impl Into<String>) {
        (self.outcome, self.keyboard) = (Some((id, text.into())), false);
    }

    fn focus_next(&mut self) {
        let mut later = self.page.fields().iter().skip_while(|id| Some(**id) != self.focus.as_deref());
        if let Some(next) = later.nth(1) {
            self.focus = Some((*next).to_owned());
        }
    }

    fn slide_to(&mut self, point: Point) {
        self.volume = (((point.x - VOLUME.x) * 100 + VOLUME.width / 2) / VOLUME.width).clamp(0, 100);
    }

    fn field(&self, id: &str) -> &str {
        self.fields.get(id).map_or("", String::as_str)
    }

    fn furthest_scroll(&self) -> i32 {
        (self.rows.len() as i32 * ROW_HEIGHT - LIST.height).max(0)
    }
}

/// A swipe carries a list this many times as far as the finger went.
const FLING: i32 = 2;
