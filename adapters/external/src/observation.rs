//! An adapter's observation as a screen.

use std::collections::HashMap;

use tapproof_driver::output::excerpt;
use tapproof_model::{
    cover,
    geometry::{Point, Rect, Size},
    screen::{Crash, Element, Foreground, MAX_ELEMENTS, Read, Role, Screen, Scroll, TextSource},
    text::quote,
};

use crate::{
    connection::Breach,
    message::{self, Observation},
};

pub(crate) fn screen(seen: Observation) -> Result<Screen, Breach> {
    let front = seen.app.filter(|app| app.foreground);
    let crash = |crash: message::Crash| match crash.app_id.parse() {
        Ok(app_id) => Ok(Crash { app_id, hang: false, detail: excerpt(&crash.detail) }),
        Err(_) => Err(Breach(format!("reported a crash of {}, which is no app id", quote(&crash.app_id)))),
    };
    let mut screen = Screen {
        read: Read::Available,
        truncated: seen.hierarchy_truncated || seen.elements.len() > MAX_ELEMENTS,
        app: front.and_then(|app| Some(Foreground { app_id: app.app_id.parse().ok()?, activity: app.activity })),
        size: seen.screen.into(),
        keyboard: seen.keyboard.map(Rect::from),
        permission_prompt: seen.permission_prompt,
        pending: seen
            .pending
            .iter()
            .take(MOST_NOTES)
            .map(|work| tapproof_model::screen::Work::named(excerpt(work)))
            .collect(),
        crashes: seen.crashes.into_iter().take(MOST_NOTES).map(crash).collect::<Result<_, _>>()?,
        ..Screen::default()
    };
    if screen.size.rect().is_empty() && !seen.elements.is_empty() {
        return Err(Breach("sent elements on a screen that has no size".to_owned()));
    }
    // Ids may repeat, so a parent is the latest element before this one to have that id.
    let mut places = HashMap::<String, (usize, usize)>::new();
    let mut has_orphans = false;
    for mut sent in seen.elements.into_iter().take(MAX_ELEMENTS) {
        let parent = sent.parent_id.as_ref().and_then(|id| places.get(id).copied());
        has_orphans |= sent.parent_id.is_some() && parent.is_none();
        let depth = parent.map_or(0, |(_, depth)| depth + 1);
        if depth > DEEPEST {
            return Err(Breach(format!("sent a tree more than {DEEPEST} elements deep")));
        }
        places.insert(std::mem::take(&mut sent.id), (screen.elements.len(), depth));
        screen
            .elements
            .push(Element { parent: parent.map(|(place, _)| place), ..element(sent, seen.platform == "ios") });
    }
    if has_orphans && !screen.truncated {
        screen.truncated = true;
        screen.limitations.push("the adapter's tree is cut though it does not say so: parents are missing".to_owned());
    }
    cover::mark(&mut screen);
    Ok(screen.sanitized())
}

fn element(sent: message::Element, is_ios: bool) -> Element {
    let role = sent.role.parse().unwrap_or(Role::Group);
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let (mut text, mut label, mut text_source) = (given(sent.text), given(sent.label), TextSource::Tree);
    if role.is_field() {
        // A field's "text" is its caption, its placeholder or its content, and none of those proves a text present.
        let caption = text.take().filter(|text| Some(text) != sent.value.as_ref());
        label = label.or(caption);
    } else if is_ios && text.is_none() && label.is_some() && (sent.clickable || shows_its_label(role)) {
        (text, text_source) = (label.clone(), TextSource::Label);
    }
    let is_toggle = matches!(role, Role::Switch | Role::Checkbox | Role::Radio);
    let scrolls = matches!(role, Role::Scroll | Role::List | Role::Table | Role::Collection);
    let bounds = Rect::from(sent.bounds);
    // An iOS switch spans its row, and takes touches only on the toggle at the row's end.
    let is_row = is_ios && role == Role::Switch && bounds.width > TOGGLE_INSET * 3;
    Element {
        touch: is_row.then(|| Point { x: bounds.right() - TOGGLE_INSET, y: bounds.centre().y }),
        text,
        text_source,
        label,
        checked: sent.checked.or_else(|| is_on(sent.value.as_deref().filter(|_| is_toggle)?)),
        value: sent.value,
        hint: given(sent.hint),
        identifier: given(sent.identifier),
        visibility: sent.visibility.unwrap_or_default(),
        enabled: sent.enabled,
        clickable: sent.clickable,
        focused: sent.focused,
        selected: sent.selected,
        scroll: scrolls.then(Scroll::default),
        window: sent.window,
        ..Element::new(role, bounds)
    }
}

/// The label of a picture or a container is only spoken.
fn shows_its_label(role: Role) -> bool {
    role.is_control() || matches!(role, Role::Text | Role::Heading | Role::Cell)
}

fn is_on(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "1" | "on" | "true" => Some(true),
        "0" | "off" | "false" => Some(false),
        _ => None,
    }
}

impl From<message::Size> for Size {
    fn from(size: message::Size) -> Self {
        Self { width: size.width.round() as i32, height: size.height.round() as i32 }
    }
}

impl From<message::Bounds> for Rect {
    fn from(message::Bounds { x, y, width, height }: message::Bounds) -> Self {
        let [left, top, right, bottom] = [x, y, x + width, y + height].map(|edge| edge.round() as i32);
        Self::from_edges(left, top, right, bottom)
    }
}

const TOGGLE_INSET: i32 = 36;
const DEEPEST: usize = 256;
const MOST_NOTES: usize = 32;
