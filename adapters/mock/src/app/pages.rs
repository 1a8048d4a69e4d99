//! The demo app's pages. Home, Settings and About keep OmniPilot's ids, text, bounds and order, so that its plans run
//! unchanged; whatever is added to them comes last.

use std::time::Duration;

use tapproof_plan::Orientation;
use tapproof_screen::{Role, Scroll};
use tapproof_types::geometry::Rect;

use super::{
    App,
    layout::{Layout, wide},
};
use crate::phone::{PORTRAIT, System};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Page {
    Home,
    Settings,
    About,
    Login,
    More,
    Form,
    Code,
    Camera,
    List,
    Controls,
    Gestures,
    Device,
    Map,
    Pay,
    /// Only an http or https link leads here.
    Data,
}

impl Page {
    const BEHIND_HOME: [Self; 4] = [Self::Settings, Self::About, Self::Login, Self::More];
    const BEHIND_MORE: [Self; 9] = [
        Self::Form,
        Self::Code,
        Self::Camera,
        Self::List,
        Self::Controls,
        Self::Gestures,
        Self::Device,
        Self::Map,
        Self::Pay,
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Home].into_iter().chain(Self::BEHIND_HOME).chain(Self::BEHIND_MORE).find(|page| page.name() == name)
    }

    pub(crate) fn activity(self) -> String {
        format!(".{self:?}Activity")
    }

    pub(super) fn parent(self) -> Self {
        if Self::BEHIND_MORE.contains(&self) { Self::More } else { Self::Home }
    }

    /// In the order that the focus moves.
    pub(super) fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Settings => &["settings.search"],
            Self::Login => &["login.user", "login.password"],
            Self::Form => &["form.note"],
            Self::Code => &["code.box1", "code.box2", "code.box3", "code.box4", "code.box5", "code.box6"],
            _ => &[],
        }
    }

    /// What its ids begin with, and its deep link ends with.
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The text of the button that leads to it.
    fn link(self) -> String {
        match self {
            Self::Login => "Log in".to_owned(),
            Self::Pay => "Checkout".to_owned(),
            _ => format!("{self:?}"),
        }
    }

    fn title(self) -> String {
        match self {
            Self::Home => "OmniPilot Demo".to_owned(),
            Self::About => "About OmniPilot".to_owned(),
            Self::Login => "Your account".to_owned(),
            _ => self.link(),
        }
    }
}

pub(crate) fn lay_out(app: &App, system: &System, banner_is_due: bool) -> Layout {
    let (mut layout, name) = (Layout::default(), app.page.name());
    let page = &mut layout;
    if app.page != Page::Home {
        page.add(Role::Button, &format!("{name}.back"), "Back", Rect::new(20, 48, 96, 48));
    }
    let title_top = if app.page == Page::Home { 90 } else { 120 };
    page.add(Role::Heading, &format!("{name}.title"), app.page.title(), wide(title_top, 48));
    match app.page {
        Page::Home => home(page),
        Page::Settings => settings(page, app),
        Page::About => {
            page.add(Role::Text, "about.body", "Runs a plan on a phone and proves what happened.", wide(200, 96));
        }
        Page::Login => login(page, app),
        Page::More => more(page, app),
        Page::Form => form(page, app),
        Page::Code => code(page, app),
        Page::Camera => camera(page, system),
        Page::List => list(page, app),
        Page::Controls => controls(page, app),
        Page::Gestures => gestures(page, app),
        Page::Device => device(page, app, system),
        Page::Map => {
            page.add(Role::Text, "map.pin", "HQ", Rect::new(170, 220, 50, 40));
            page.button("map.place", "HQ, 548 Market St", 300);
        }
        Page::Data => data(page, app),
        Page::Pay => {
            page.button("pay.button", "Pay", 220);
            page.line("pay.count", format!("Payments: {}", app.paid), 300);
        }
    }
    if let Some((id, text)) = &app.outcome {
        page.line(id, text, 470);
    }
    if banner_is_due && !app.banner_accepted {
        page.overlay("banner", Rect::new(0, 196, PORTRAIT.width, 112));
        page.add(Role::Text, "banner.text", "We use cookies", Rect::new(20, 228, 200, 48));
        page.add(Role::Button, "banner.accept", "Accept", Rect::new(260, 228, 110, 48));
    }
    if app.picking {
        picker(page, app);
    }
    if app.asking {
        prompt(page, app);
    }
    layout.parent = None;
    layout
}

fn home(page: &mut Layout) {
    for (target, y) in Page::BEHIND_HOME.into_iter().zip((220..).step_by(100)) {
        page.button(&format!("home.{}", target.name()), &target.link(), y);
    }
}

fn settings(page: &mut Layout, app: &App) {
    let state = if app.dark_mode { "On" } else { "Off" };
    let switch = page.add(Role::Switch, "settings.dark_mode", "Dark mode", wide(220, 64));
    (switch.value, switch.checked) = (Some(state.to_owned()), Some(app.dark_mode));
    field(page, app, Role::TextField, "settings.search", "Search settings", wide(330, 56));
    page.line("settings.dark_mode.state", format!("Dark mode is {state}"), 420);
}

fn login(page: &mut Layout, app: &App) {
    field(page, app, Role::TextField, "login.user", "User name", wide(220, 56));
    field(page, app, Role::SecureTextField, "login.password", "Password", wide(310, 56));
    page.button("login.submit", "Sign in", 390);
}

fn more(page: &mut Layout, app: &App) {
    let links = Page::BEHIND_MORE.into_iter().map(|target| (target.name(), target.link()));
    let notices = [("toast", "Copy link"), ("snackbar", "Archive")].map(|(name, text)| (name.into(), text.into()));
    for ((name, text), y) in links.chain(notices).zip((180..).step_by(54)) {
        page.add(Role::Button, &format!("more.{name}"), text, wide(y, 46));
    }
    if app.archived.is_some_and(|at| at.elapsed() < SNACKBAR_STAYS) {
        page.line("more.notice", "Message archived", 786);
    }
}

/// The keyboard's top is at 544: it hides the centre of Save, and all of Send.
fn form(page: &mut Layout, app: &App) {
    field(page, app, Role::TextField, "form.note", "Note", wide(220, 56));
    page.button("form.save", "Save", 520);
    page.button("form.send", "Send", 700);
}

fn code(page: &mut Layout, app: &App) {
    for (id, place) in app.page.fields().iter().zip(0..) {
        field(page, app, Role::TextField, id, &format!("Digit {}", place + 1), Rect::new(40 + place * 53, 220, 45, 56));
    }
    let entered: String = app.page.fields().iter().map(|id| app.field(id)).collect();
    if entered.chars().count() == app.page.fields().len() {
        page.line("code.result", format!("Code {entered} entered"), 320);
    }
}

fn camera(page: &mut Layout, system: &System) {
    page.button("camera.open", "Take photo", 220);
    let state = match system.permissions.get("camera") {
        Some(true) => "granted",
        Some(false) => "denied",
        None => "undecided",
    };
    page.line("camera.state", format!("Access is {state}"), 300);
}

/// As on Android, rows share their ids, exist only while in view, and are cut at the list's edge.
fn list(page: &mut Layout, app: &App) {
    page.add(Role::Text, "list.count", format!("{} left", app.rows.len()), Rect::new(230, 48, 140, 48));
    let (up, down) = (Some(app.scrolled > 0), Some(app.scrolled < app.furthest_scroll()));
    page.open(Role::List, "list.rows", LIST).scroll = Some(Scroll { up, down, recycled: true, ..Scroll::default() });
    let rows = page.parent;
    let tops = (LIST.y - app.scrolled % ROW_HEIGHT..LIST.bottom()).step_by(ROW_HEIGHT as usize);
    for (number, y) in app.rows.iter().skip((app.scrolled / ROW_HEIGHT) as usize).zip(tops) {
        let part = |x, width| Rect::new(x, y, width, ROW_HEIGHT).intersect(LIST);
        page.open(Role::Cell, "list.row", part(0, LIST.width));
        page.add(Role::Text, "list.name", format!("Row {number}"), part(20, 220));
        page.add(Role::Button, "list.delete", "Delete", part(270, 100));
        page.parent = rows;
    }
    page.parent = None;
}

fn controls(page: &mut Layout, app: &App) {
    for (role, id, label, value, bounds) in [
        (Role::Picker, "controls.size", "Size", app.size.to_owned(), wide(220, 56)),
        (Role::Slider, "controls.volume", "Volume", app.volume.to_string(), VOLUME),
    ] {
        let state = format!("{label} is {value}");
        let control = page.add(role, id, "", bounds);
        (control.label, control.value) = (Some(label.to_owned()), Some(value));
        page.line(&format!("{id}.state"), state, bounds.bottom() + 16);
    }
}

fn gestures(page: &mut Layout, app: &App) {
    page.add(Role::Cell, "gestures.card", "Card", Rect::new(40, 200, 120, 90));
    page.add(Role::Cell, "gestures.basket", "Basket", Rect::new(230, 340, 120, 110));
    page.add(Role::Image, "gestures.photo", "", wide(530, 220)).label = Some("Photo".to_owned());
    page.line("gestures.zoom", format!("Zoom is {:.0}%", app.zoom * 100.0), 760);
}

fn device(page: &mut Layout, app: &App, system: &System) {
    let env: Vec<String> = app.launch.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let facts = [
        ("Orientation", system.orientation.unwrap_or(Orientation::Portrait).to_string()),
        ("Location", system.location.map(|(north, east)| format!("{north}, {east}")).unwrap_or_default()),
        ("Locale", app.launch.locale.clone().unwrap_or_else(|| "en-US".to_owned())),
        ("Args", app.launch.args.join(" ")),
        ("Env", env.join(" ")),
        ("Build", system.build.as_ref().map(|digest| digest.short().to_owned()).unwrap_or_default()),
        (
            "Extras",
            if app.launch.extras.is_empty() { String::new() } else { serde_json::json!(app.launch.extras).to_string() },
        ),
        ("Airplane", if system.controls.is_in_airplane_mode { "on" } else { "off" }.to_owned()),
        ("Media", system.controls.media.join(" ")),
        (
            "Biometric",
            system
                .controls
                .biometric
                .map(|is_known| if is_known { "known" } else { "unknown" })
                .unwrap_or_default()
                .to_owned(),
        ),
    ];
    for ((name, value), y) in facts.into_iter().zip((200..).step_by(56)) {
        let value = if value.is_empty() { "none" } else { &value };
        page.line(&format!("device.{}", name.to_lowercase()), format!("{name}: {value}"), y);
    }
}

/// It has room for the first lines only.
fn data(page: &mut Layout, app: &App) {
    page.add(Role::Button, "data.reload", "Reload", Rect::new(250, 48, 120, 48));
    let loading = ["Loading".to_owned()];
    for (line, y) in app.data.lines.as_deref().unwrap_or(&loading).iter().zip((180..PORTRAIT.height - 24).step_by(24)) {
        page.add(Role::Text, "data.line", line, wide(y, 24));
    }
}

fn picker(page: &mut Layout, app: &App) {
    page.overlay("picker.scrim", PORTRAIT.rect());
    page.open(Role::Menu, "picker.options", OPTIONS);
    for (size, y) in SIZES.into_iter().zip((OPTIONS.y..).step_by(ROW_HEIGHT as usize)) {
        page.add(Role::MenuItem, "picker.option", size, wide(y, ROW_HEIGHT)).selected = size == app.size;
    }
}

fn prompt(page: &mut Layout, app: &App) {
    let language = app.launch.locale.as_deref().and_then(|tag| tag.split(['-', '_']).next()).unwrap_or_default();
    let [question, allow, deny] = match language.to_ascii_lowercase().as_str() {
        "de" => ["Darf Demo die Kamera verwenden?", "Zulassen", "Nicht zulassen"],
        "es" => ["¿Permitir que Demo use la cámara?", "Permitir", "No permitir"],
        "fr" => ["Autoriser Demo à utiliser la caméra ?", "Autoriser", "Refuser"],
        "ja" => ["Demo にカメラの使用を許可しますか？", "許可", "許可しない"],
        "zh" => ["允许 Demo 使用相机吗？", "允许", "不允许"],
        _ => ["Let Demo use the camera?", "Allow", "Don't allow"],
    };
    page.overlay("prompt.scrim", PORTRAIT.rect());
    page.open(Role::Alert, "prompt.dialog", Rect::new(24, 360, 342, 260));
    page.add(Role::Text, "prompt.question", question, wide(376, 64));
    page.button("prompt.allow", allow, 456);
    page.button("prompt.deny", deny, 536);
}

fn field(page: &mut Layout, app: &App, role: Role, id: &str, caption: &str, bounds: Rect) {
    let content = app.field(id);
    let field = page.add(role, id, "", bounds);
    (field.label, field.hint) = (Some(caption.to_owned()), Some(caption.to_owned()));
    field.value = Some(content.chars().map(|key| if role == Role::SecureTextField { '•' } else { key }).collect());
    field.focused = app.focus.as_deref() == Some(id);
}

pub(super) const LIST: Rect = Rect::new(0, 180, PORTRAIT.width, 640);
pub(super) const ROW_HEIGHT: i32 = 48;
pub(super) const SIZES: [&str; 3] = ["Small", "Medium", "Large"];
pub(super) const OPTIONS: Rect = wide(560, SIZES.len() as i32 * ROW_HEIGHT);
pub(super) const VOLUME: Rect = wide(380, 48);
const SNACKBAR_STAYS: Duration = Duration::from_secs(1);
