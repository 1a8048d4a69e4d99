//! An adapter's observation as a screen.

use std::collections::HashMap;

use tapproof_driver::{
    gaps::{self, DEEPEST},
    output::excerpt,
};
use tapproof_screen::{
    Crash, Element, Foreground, MAX_ELEMENTS, Read, Role, Screen, Scroll, TextSource, cover,
    doubt::{Doubt, DoubtKind},
    text::quote,
};
use tapproof_types::geometry::{Point, Rect, Size};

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
        app: front.and_then(|app| Some(Foreground { app_id: app.app_id.parse().ok()?, activity: app.activity })),
        size: seen.screen.into(),
        keyboard: seen.keyboard.map(Rect::from),
        permission_prompt: seen.permission_prompt,
        pending: seen.pending.iter().take(MOST_NOTES).map(|work| tapproof_screen::Work::named(excerpt(work))).collect(),
        crashes: seen.crashes.into_iter().take(MOST_NOTES).map(crash).collect::<Result<_, _>>()?,
        ..Screen::default()
    };
    if screen.size.rect().is_empty() && !seen.elements.is_empty() {
        return Err(Breach("sent elements on a screen that has no size".to_owned()));
    }
    add_doubts(&mut screen, seen.doubts)?;
    if seen.hierarchy_truncated {
        screen.cut_short("the adapter says so");
    }
    if seen.elements.len() > MAX_ELEMENTS {
        screen.cut_short(format_args!("it has over {MAX_ELEMENTS} elements"));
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
        screen.cut_short("parents are missing from it, though the adapter does not say so");
    }
    if seen.platform == "ios" {
        read_leaves_as_text(&mut screen);
    }
    cover::mark(&mut screen);
    gaps::note_lone_dialog(&mut screen);
    Ok(screen.sanitized())
}

fn add_doubts(screen: &mut Screen, sent: Vec<message::Doubt>) -> Result<(), Breach> {
    if sent.len() > MOST_DOUBTS {
        return Err(Breach(format!("sent more than {MOST_DOUBTS} doubts")));
    }
    for message::Doubt { kind, message, area } in sent {
        if !message::Doubt::KINDS.contains(&kind) {
            return Err(Breach(format!("sent a doubt of the kind {kind}, which is not one about a screen")));
        }
        let whole = (kind == DoubtKind::UnreadArea).then(|| screen.size.rect());
        if kind == DoubtKind::CutShort {
            screen.cut_short(excerpt(&message));
        } else {
            screen.doubts.push(Doubt { area: area.map(Rect::from).or(whole), ..Doubt::new(kind, excerpt(&message)) });
        }
    }
    Ok(())
}

/// React Native and Flutter give their texts to iOS as plain views that have only a label.
fn read_leaves_as_text(screen: &mut Screen) {
    let holds_content = cover::holds_content(screen);
    for (element, holds_content) in screen.elements.iter_mut().zip(holds_content) {
        if element.role == Role::Group && element.text.is_none() && element.label.is_some() && !holds_content {
            (element.text, element.text_source) = (element.label.clone(), TextSource::Label);
        }
    }
}

fn element(mut sent: message::Element, is_ios: bool) -> Element {
    let mut role = sent.role.parse().unwrap_or(Role::Group);
    // XCTest gives a spinner a value, which says only whether it turns.
    if role == Role::Activity && sent.value.take().is_some_and(|value| is_on(&value) == Some(false)) {
        role = Role::Image;
    }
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
    let recycled = sent.recycled.unwrap_or(is_ios || role != Role::Scroll);
    let bounds = Rect::from(sent.bounds);
    // An iOS switch spans its row, and takes touches only on the toggle at the row's end.
    let is_row = is_ios && role == Role::Switch && bounds.width > TOGGLE_INSET * 3;
    Element {
        touch: is_row.then(|| Point { x: bounds.right() - TOGGLE_INSET, y: bounds.centre().y }),
        text,
        text_source,
        label,
        checked: sent.checked.or_else(|| is_on(sent.value.as_deref().filter(|_| is_toggle)?)),
        value: sent.value.filter(|value| role != Role::Progress || !value.is_empty()),
        hint: given(sent.hint),
        identifier: given(sent.identifier),
        visibility: sent.visibility.unwrap_or_default(),
        enabled: sent.enabled,
        clickable: sent.clickable,
        focused: sent.focused,
        selected: sent.selected,
        busy: sent.busy,
        scroll: (scrolls || sent.recycled == Some(true)).then(|| Scroll { recycled, ..Scroll::default() }),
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
const MOST_DOUBTS: usize = 256;
const MOST_NOTES: usize = 32;
