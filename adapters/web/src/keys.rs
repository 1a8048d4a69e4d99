//! The keyboard: key events for each character, sent to wherever the focus is by then.

use serde::Deserialize;
use serde_json::{Value, json};
use tapproof_driver::Undelivered;
use tapproof_plan::{Chord, Key, KeyboardKey, Keycap, Modifier};
use tapproof_types::error::Code;

use crate::{
    cdp::Fault,
    page::Pages,
    state::{Tab, World},
};

/// What `focus` in `world/fields.js` gives.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Focus {
    frame: Option<String>,
    field: bool,
    selected: bool,
    empty: bool,
    short: bool,
}

/// A key as the page sees it.
pub(crate) struct Stroke {
    key: String,
    code: String,
    number: u32,
    text: Option<char>,
}

pub(crate) async fn type_text(pages: &Pages, text: &str) -> Result<(), Undelivered> {
    let tab = pages.front()?;
    let (world, focus) = focus(pages, &tab, "type").await?;
    let focus = focus.ok_or_else(nothing_focused)?;
    let strokes: Vec<Stroke> = text.replace("\r\n", "\n").chars().map(Stroke::of_char).collect();
    // Key events outrank a page's timers, so a box that hands the focus on gets a frame after each character.
    for (done, batch) in strokes.chunks(if focus.short { 1 } else { BATCH }).enumerate() {
        if done > 0 && !pages.state().answers(&tab.id) {
            return Err(Fault::Refused("the page stopped taking keys before the text's end".to_owned()).unknown());
        }
        pages.input(&tab, KEY, batch.iter().flat_map(Stroke::events).collect()).await?;
        if focus.short {
            // If the document has gone, the next round or the flush deals with it.
            let _ = pages.run(&world, "nextFrame", json!([])).await;
        }
    }
    pages.flush(&tab, &world).await
}

pub(crate) async fn clear(pages: &Pages) -> Result<(), Undelivered> {
    let tab = pages.front()?;
    let (world, focus) = focus(pages, &tab, "clear").await?;
    let focus = focus.filter(|focus| focus.field).ok_or_else(nothing_focused)?;
    if focus.empty {
        return Ok(());
    }
    if !focus.selected {
        let mut select_all = Stroke { text: None, ..Stroke::of_char('a') }.events();
        select_all.iter_mut().for_each(|event| event["modifiers"] = Stroke::of_modifier(Modifier::Ctrl).1.into());
        select_all[0]["commands"] = json!(["selectAll"]);
        pages.input(&tab, KEY, select_all.into()).await?;
        // An editor hears of the selection with its next frame. If the document has gone, the flush deals with it.
        let _ = pages.run(&world, "nextFrame", json!([])).await;
    }
    pages.input(&tab, KEY, Stroke::named("Backspace", 8, None).events().into()).await?;
    pages.flush(&tab, &world).await
}

pub(crate) async fn press(pages: &Pages, chord: &Chord) -> Result<(), Undelivered> {
    let lacking = || Undelivered::refused(Code::UnsupportedAction, format!("a browser has no {chord} key"));
    let stroke = chord.key().map(|key| Stroke::of_keycap(key, chord).ok_or_else(lacking)).transpose()?;
    let (mut events, mut releases, mut held) = (Vec::new(), Vec::new(), 0);
    for (stroke, bit) in chord.modifiers().map(Stroke::of_modifier).chain(stroke.map(|stroke| (stroke, 0))) {
        let [mut down, mut up] = stroke.events();
        (down["modifiers"], up["modifiers"]) = ((held | bit).into(), held.into());
        held |= bit;
        events.push(down);
        releases.push(up);
    }
    events.extend(releases.into_iter().rev());
    let tab = pages.front()?;
    let (world, _) = focus(pages, &tab, "press").await?;
    pages.input(&tab, KEY, events).await?;
    pages.flush(&tab, &world).await
}

/// The document that has the focus. Its field is readied to `type` into or to `clear`.
async fn focus(pages: &Pages, tab: &Tab, purpose: &str) -> Result<(World, Option<Focus>), Undelivered> {
    let mut frame = tab.id.clone();
    loop {
        let world = pages.world(&frame).await.map_err(Fault::not_sent)?;
        let found = pages.run(&world, "focus", json!([purpose])).await.map_err(Fault::not_sent)?;
        match serde_json::from_value(found).ok() {
            Some(Focus { frame: Some(inner), .. }) => frame = inner,
            focus => return Ok((world, focus)),
        }
    }
}

fn nothing_focused() -> Undelivered {
    Undelivered::refused(Code::ElementNotReady, "no field has the focus")
}

impl Stroke {
    pub(crate) fn of_key(key: Key) -> Option<Self> {
        Some(match key {
            Key::Enter | Key::Action => Self::of_char('\n'),
            Key::Tab => Self::of_char('\t'),
            Key::Space => Self::of_char(' '),
            Key::Delete => Self::named("Backspace", 8, None),
            Key::Escape => Self::named("Escape", 27, None),
            Key::Left => Self::named("ArrowLeft", 37, None),
            Key::Up => Self::named("ArrowUp", 38, None),
            Key::Right => Self::named("ArrowRight", 39, None),
            Key::Down => Self::named("ArrowDown", 40, None),
            Key::Home => Self::named("Home", 36, None),
            Key::Back | Key::AppSwitch | Key::VolumeUp | Key::VolumeDown | Key::Power | Key::Center | Key::Paste => {
                return None;
            }
        })
    }

    fn of_keycap(key: Keycap, chord: &Chord) -> Option<Self> {
        let named = |name, number| Self::named(name, number, None);
        let stroke = match key {
            Keycap::Common(key) => Self::of_key(key)?,
            Keycap::Keyboard(KeyboardKey::ForwardDelete) => named("Delete", 46),
            Keycap::Keyboard(KeyboardKey::End) => named("End", 35),
            Keycap::Keyboard(KeyboardKey::PageUp) => named("PageUp", 33),
            Keycap::Keyboard(KeyboardKey::PageDown) => named("PageDown", 34),
            Keycap::Keyboard(KeyboardKey::Insert) => named("Insert", 45),
            Keycap::Keyboard(KeyboardKey::Menu) => named("ContextMenu", 93),
            Keycap::Keyboard(KeyboardKey::NumLock) => named("NumLock", 144),
            Keycap::Keyboard(KeyboardKey::ScrollLock) => named("ScrollLock", 145),
            Keycap::Keyboard(KeyboardKey::Pause) => named("Pause", 19),
            Keycap::Keyboard(KeyboardKey::PrintScreen) => named("PrintScreen", 44),
            Keycap::Function(number) => Self::named(&format!("F{number}"), 111 + u32::from(number), None),
            Keycap::Character(letter) if chord.holds(Modifier::Shift) => Self::of_char(letter.to_ascii_uppercase()),
            Keycap::Character(character) => Self::of_char(character),
        };
        // A shortcut types nothing.
        let types = chord.modifiers().all(|held| held == Modifier::Shift);
        Some(Self { text: stroke.text.filter(|_| types), ..stroke })
    }

    /// With its bit in an event's `modifiers`.
    fn of_modifier(modifier: Modifier) -> (Self, u8) {
        let (name, number, bit) = match modifier {
            Modifier::Alt => ("Alt", 18, 1),
            Modifier::Ctrl => ("Control", 17, 2),
            Modifier::Meta => ("Meta", 91, 4),
            Modifier::Shift => ("Shift", 16, 8),
        };
        (Self { code: format!("{name}Left"), ..Self::named(name, number, None) }, bit)
    }

    fn of_char(character: char) -> Self {
        let upper = character.to_ascii_uppercase();
        let (code, number) = match character {
            '\n' | '\r' => return Self::named("Enter", 13, Some('\r')),
            '\t' => return Self::named("Tab", 9, None),
            ' ' => ("Space".to_owned(), 32),
            '0'..='9' => (format!("Digit{upper}"), upper.into()),
            'a'..='z' | 'A'..='Z' => (format!("Key{upper}"), upper.into()),
            _ => (String::new(), 0),
        };
        Self { key: character.to_string(), code, number, text: Some(character) }
    }

    fn named(name: &str, number: u32, text: Option<char>) -> Self {
        Self { key: name.to_owned(), code: name.to_owned(), number, text }
    }

    fn events(&self) -> [Value; 2] {
        let event =
            |kind| json!({"type": kind, "key": self.key, "code": self.code, "windowsVirtualKeyCode": self.number});
        let mut down = event("keyDown");
        if let Some(text) = self.text {
            (down["text"], down["unmodifiedText"]) = (json!(text), json!(text));
        }
        [down, event("keyUp")]
    }
}

const KEY: &str = "Input.dispatchKeyEvent";
const BATCH: usize = 64;
