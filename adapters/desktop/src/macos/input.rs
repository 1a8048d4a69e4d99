//! The mouse and the keyboard, as `CGEvent`s. A gesture's events are all made before the first is posted, so it is sent
//! whole or not at all. Every call blocks.

use std::{thread::sleep, time::Duration};

use core_graphics::{
    event::{
        CGEvent, CGEventFlags, CGEventTapLocation, CGEventType, CGKeyCode, CGMouseButton, EventField, KeyCode,
        ScrollEventUnit,
    },
    event_source::{CGEventSource, CGEventSourceStateID},
    geometry::CGPoint,
};
use tapproof_driver::{Undelivered, unsupported};
use tapproof_plan::{Button, Chord, Key, KeyboardKey, Keycap, Modifier};
use tapproof_types::{
    error::{Code, Error},
    geometry::{Direction, Point},
};

use super::ffi::{self, Accessible};
use crate::{apps::group_of, desk::Input, unavailable};

/// `process` is the app's.
pub(super) fn send(input: Input, process: Option<u32>) -> Result<(), Undelivered> {
    let points = match &input {
        Input::Click { point, .. } | Input::Wheel { point, .. } => vec![*point],
        Input::Drag { path, .. } => path.first().into_iter().chain(path.last()).copied().collect(),
        Input::Move(_) | Input::Text(_) | Input::Chord(_) => Vec::new(),
    };
    // The list of windows does not say where the Dock is; a hit test does.
    let group = process.and_then(group_of);
    let is_anothers =
        |point| Accessible::at(point).and_then(|hit| hit.process()).is_some_and(|hit| group_of(hit) != group);
    if points.into_iter().any(is_anothers) {
        return Err(Undelivered::NotSent(Error::new(Code::WrongApp, "another app lies there, so nothing was sent")));
    }
    for (event, pause) in script(input).map_err(Undelivered::NotSent)? {
        event.post(CGEventTapLocation::HID);
        sleep(pause.max(BETWEEN_EVENTS));
    }
    Ok(())
}

/// Each event, with the pause after it.
fn script(input: Input) -> Result<Vec<(CGEvent, Duration)>, Error> {
    let source = CGEventSource::new(CGEventSourceStateID::Private).map_err(unmade)?;
    let mut script = Script { source, events: Vec::new() };
    match input {
        Input::Move(point) => script.go(point)?,
        Input::Click { point, button, times, hold } => {
            let (button, down, up) = match button {
                Button::Left => (CGMouseButton::Left, CGEventType::LeftMouseDown, CGEventType::LeftMouseUp),
                Button::Right => (CGMouseButton::Right, CGEventType::RightMouseDown, CGEventType::RightMouseUp),
                Button::Middle => (CGMouseButton::Center, CGEventType::OtherMouseDown, CGEventType::OtherMouseUp),
            };
            script.go(point)?;
            for count in 1..=times {
                script.mouse(down, point, (button, count), hold)?;
                script.mouse(up, point, (button, count), Duration::ZERO)?;
            }
        }
        Input::Wheel { point, direction, notches } => {
            let lines = if matches!(direction, Direction::Up | Direction::Left) { LINES } else { -LINES };
            let (upright, sideways) = if direction.is_vertical() { (lines, 0) } else { (0, lines) };
            script.go(point)?;
            for _ in 0..notches {
                let event =
                    CGEvent::new_scroll_event(script.source.clone(), ScrollEventUnit::LINE, 2, upright, sideways, 0);
                script.events.push((event.map_err(unmade)?, Duration::ZERO));
            }
        }
        Input::Drag { path, pause } => {
            let ([first, ..], [.., last], left) = (&path[..], &path[..], (CGMouseButton::Left, 1)) else {
                return Ok(Vec::new());
            };
            script.go(*first)?;
            script.mouse(CGEventType::LeftMouseDown, *first, left, pause)?;
            path[1..].iter().try_for_each(|&point| script.mouse(CGEventType::LeftMouseDragged, point, left, pause))?;
            script.mouse(CGEventType::LeftMouseUp, *last, left, Duration::ZERO)?;
        }
        Input::Text(text) => text.chars().try_for_each(|character| script.character(character))?,
        Input::Chord(chord) => script.chord(&chord)?,
    }
    Ok(script.events)
}

struct Script {
    source: CGEventSource,
    events: Vec<(CGEvent, Duration)>,
}

impl Script {
    fn go(&mut self, point: Point) -> Result<(), Error> {
        self.mouse(CGEventType::MouseMoved, point, (CGMouseButton::Left, 0), Duration::ZERO)
    }

    fn mouse(
        &mut self,
        kind: CGEventType,
        at: Point,
        (button, count): (CGMouseButton, u32),
        pause: Duration,
    ) -> Result<(), Error> {
        let event = CGEvent::new_mouse_event(self.source.clone(), kind, CGPoint::new(at.x.into(), at.y.into()), button);
        let event = event.map_err(unmade)?;
        event.set_integer_value_field(EventField::MOUSE_EVENT_CLICK_STATE, count.into());
        self.events.push((event, pause));
        Ok(())
    }

    fn character(&mut self, character: char) -> Result<(), Error> {
        for is_down in [true, false] {
            let event = match character {
                '\n' => self.key(KeyCode::RETURN, is_down, CGEventFlags::empty())?,
                '\t' => self.key(KeyCode::TAB, is_down, CGEventFlags::empty())?,
                _ => self
                    .key(0, is_down, CGEventFlags::empty())
                    .inspect(|event| event.set_string(&character.to_string()))?,
            };
            self.events.push((event, Duration::ZERO));
        }
        Ok(())
    }

    fn chord(&mut self, chord: &Chord) -> Result<(), Error> {
        let held = chord.modifiers().map(|modifier| match modifier {
            Modifier::Ctrl => (KeyCode::CONTROL, CGEventFlags::CGEventFlagControl),
            Modifier::Alt => (KeyCode::OPTION, CGEventFlags::CGEventFlagAlternate),
            Modifier::Shift => (KeyCode::SHIFT, CGEventFlags::CGEventFlagShift),
            Modifier::Meta => (KeyCode::COMMAND, CGEventFlags::CGEventFlagCommand),
        });
        let lacking = || unsupported(format!("this Mac's keyboard has no {chord} key"));
        let key = chord.key().map(|key| self.find(key).ok_or_else(lacking)).transpose()?;
        let (mut flags, mut releases) = (CGEventFlags::empty(), Vec::new());
        for (code, flag) in held.chain(key) {
            // A modifier's own flag is gone when it comes up.
            releases.push((self.key(code, false, flags)?, Duration::ZERO));
            flags |= flag;
            self.events.push((self.key(code, true, flags)?, Duration::ZERO));
        }
        self.events.extend(releases.into_iter().rev());
        Ok(())
    }

    /// A key's code, and the flag that it needs.
    fn find(&self, key: Keycap) -> Option<(CGKeyCode, CGEventFlags)> {
        let code = match key {
            Keycap::Common(Key::Enter) => KeyCode::RETURN,
            Keycap::Common(Key::Tab) => KeyCode::TAB,
            Keycap::Common(Key::Space) => KeyCode::SPACE,
            Keycap::Common(Key::Delete) => KeyCode::DELETE,
            Keycap::Common(Key::Escape) => KeyCode::ESCAPE,
            Keycap::Common(Key::Home) => KeyCode::HOME,
            Keycap::Common(Key::Left) => KeyCode::LEFT_ARROW,
            Keycap::Common(Key::Up) => KeyCode::UP_ARROW,
            Keycap::Common(Key::Right) => KeyCode::RIGHT_ARROW,
            Keycap::Common(Key::Down) => KeyCode::DOWN_ARROW,
            Keycap::Keyboard(KeyboardKey::ForwardDelete) => KeyCode::FORWARD_DELETE,
            Keycap::Keyboard(KeyboardKey::End) => KeyCode::END,
            Keycap::Keyboard(KeyboardKey::PageUp) => KeyCode::PAGE_UP,
            Keycap::Keyboard(KeyboardKey::PageDown) => KeyCode::PAGE_DOWN,
            Keycap::Function(number) => *FUNCTION_KEYS.get(usize::from(number).checked_sub(1)?)?,
            Keycap::Common(_) | Keycap::Keyboard(_) => return None,
            // Codes are places on the keyboard, and where A is in America, Q is in France.
            Keycap::Character(character) => {
                let levels = [CGEventFlags::empty(), CGEventFlags::CGEventFlagShift];
                let mut keys =
                    levels.into_iter().flat_map(|flag| (0..=KeyCode::ANSI_GRAVE).map(move |code| (code, flag)));
                let types_it = |event: CGEvent| ffi::typed_by(&event).chars().eq([character]);
                return keys.find(|&(code, flag)| self.key(code, true, flag).is_ok_and(types_it));
            }
        };
        Some((code, CGEventFlags::empty()))
    }

    fn key(&self, code: CGKeyCode, is_down: bool, flags: CGEventFlags) -> Result<CGEvent, Error> {
        CGEvent::new_keyboard_event(self.source.clone(), code, is_down)
            .map_err(unmade)
            .inspect(|event| event.set_flags(flags))
    }
}

fn unmade((): ()) -> Error {
    unavailable("macOS would not make an input event")
}

const FUNCTION_KEYS: [CGKeyCode; 20] = {
    use KeyCode as K;
    [
        K::F1,
        K::F2,
        K::F3,
        K::F4,
        K::F5,
        K::F6,
        K::F7,
        K::F8,
        K::F9,
        K::F10,
        K::F11,
        K::F12,
        K::F13,
        K::F14,
        K::F15,
        K::F16,
        K::F17,
        K::F18,
        K::F19,
        K::F20,
    ]
};
const LINES: i32 = 3;
const BETWEEN_EVENTS: Duration = Duration::from_millis(4);
