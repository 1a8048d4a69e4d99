//! Which X keys make a symbol, and the spare keys that are lent to symbols which the layout lacks.

use tapproof_plan::{Chord, Key, KeyboardKey, Keycap, Modifier};
use x11rb::{connection::Connection, errors::ReplyError, protocol::xproto::ConnectionExt};

pub(super) type Keysym = u32;

pub(super) struct Keymap {
    /// Each key with its plain and its shifted symbol.
    keys: Vec<(u8, [Keysym; 2])>,
    spare: Vec<u8>,
    lent: Vec<(u8, Keysym)>,
}

impl Keymap {
    /// While another layout than the first is on, only the keys that type nothing are where the map says.
    pub(super) fn read(x: &impl Connection, is_other_layout: bool) -> Result<Self, ReplyError> {
        let (first, last) = (x.setup().min_keycode, x.setup().max_keycode);
        let map = x.get_keyboard_mapping(first, last.saturating_sub(first).saturating_add(1))?.reply()?;
        let (mut keys, mut spare) = (Vec::new(), Vec::new());
        for (key, symbols) in (first..=last).zip(map.keysyms.chunks(map.keysyms_per_keycode.max(1).into())) {
            match *symbols {
                _ if symbols.iter().all(|&symbol| symbol == 0) => spare.push(key),
                [plain, shifted, ..] if !is_other_layout || plain >> 8 == 0xff => keys.push((key, [plain, shifted])),
                _ => {}
            }
        }
        Ok(Self { keys, spare, lent: Vec::new() })
    }

    /// The keys to hold for a symbol that the layout has.
    pub(super) fn find(&self, symbol: Keysym) -> Option<Vec<u8>> {
        let at =
            |level: usize, symbol| self.keys.iter().find(|(_, symbols)| symbols[level] == symbol).map(|(key, _)| *key);
        at(0, symbol).map(|key| vec![key]).or_else(|| Some(vec![at(0, SHIFT)?, at(1, symbol)?]))
    }

    /// `None` once the spare keys have run out.
    pub(super) fn keys_for(&mut self, symbols: &[Keysym]) -> Option<Vec<u8>> {
        let mut keys = Vec::new();
        for &symbol in symbols {
            for key in self.find(symbol).or_else(|| Some(vec![self.reserve(symbol)?]))? {
                if !keys.contains(&key) {
                    keys.push(key);
                }
            }
        }
        Some(keys)
    }

    fn reserve(&mut self, symbol: Keysym) -> Option<u8> {
        if let Some(&(key, _)) = self.lent.iter().find(|(_, lent)| *lent == symbol) {
            return Some(key);
        }
        self.spare.pop().inspect(|&key| self.lent.push((key, symbol)))
    }

    /// Gives the reserved keys their symbols, and says whether there are any.
    pub(super) fn lend(&self, x: &impl Connection) -> Result<bool, ReplyError> {
        // On both levels, or X would take a capital for the shifted half of a pair.
        for &(key, symbol) in &self.lent {
            x.change_keyboard_mapping(1, key, 2, &[symbol; 2])?;
        }
        Ok(!self.lent.is_empty())
    }

    pub(super) fn take_back(&mut self, x: &impl Connection) -> Result<(), ReplyError> {
        for (key, _) in self.lent.drain(..) {
            x.change_keyboard_mapping(1, key, 2, &[0; 2])?;
            self.spare.push(key);
        }
        Ok(())
    }
}

pub(super) fn of_character(character: char) -> Keysym {
    match character {
        '\n' => RETURN,
        '\t' => TAB,
        ' '..='ÿ' => character.into(),
        _ => 0x0100_0000 | u32::from(character),
    }
}

/// The numbers are those of X11's `keysymdef.h`.
pub(super) fn of_chord(chord: &Chord) -> Vec<Keysym> {
    let modifiers = chord.modifiers().map(|modifier| match modifier {
        Modifier::Ctrl => 0xffe3,
        Modifier::Alt => 0xffe9,
        Modifier::Shift => SHIFT,
        Modifier::Meta => 0xffeb,
    });
    let key = chord.key().and_then(|key| {
        Some(match key {
            Keycap::Common(Key::Enter) => RETURN,
            Keycap::Common(Key::Tab) => TAB,
            Keycap::Common(Key::Space) => of_character(' '),
            Keycap::Common(Key::Delete) => 0xff08,
            Keycap::Common(Key::Escape) => 0xff1b,
            Keycap::Common(Key::Home) => 0xff50,
            Keycap::Common(Key::Left) => 0xff51,
            Keycap::Common(Key::Up) => 0xff52,
            Keycap::Common(Key::Right) => 0xff53,
            Keycap::Common(Key::Down) => 0xff54,
            Keycap::Common(
                Key::Back
                | Key::AppSwitch
                | Key::VolumeUp
                | Key::VolumeDown
                | Key::Power
                | Key::Action
                | Key::Center
                | Key::Paste,
            ) => return None,
            Keycap::Keyboard(KeyboardKey::Pause) => 0xff13,
            Keycap::Keyboard(KeyboardKey::ScrollLock) => 0xff14,
            Keycap::Keyboard(KeyboardKey::PageUp) => 0xff55,
            Keycap::Keyboard(KeyboardKey::PageDown) => 0xff56,
            Keycap::Keyboard(KeyboardKey::End) => 0xff57,
            Keycap::Keyboard(KeyboardKey::PrintScreen) => 0xff61,
            Keycap::Keyboard(KeyboardKey::Insert) => 0xff63,
            Keycap::Keyboard(KeyboardKey::Menu) => 0xff67,
            Keycap::Keyboard(KeyboardKey::NumLock) => 0xff7f,
            Keycap::Keyboard(KeyboardKey::ForwardDelete) => 0xffff,
            Keycap::Function(number) => 0xffbd + u32::from(number),
            Keycap::Character(character) => of_character(character),
        })
    });
    modifiers.chain(key).collect()
}

pub(super) const CAPS_LOCK: Keysym = 0xffe5;
const SHIFT: Keysym = 0xffe1;
const RETURN: Keysym = 0xff0d;
const TAB: Keysym = 0xff09;
