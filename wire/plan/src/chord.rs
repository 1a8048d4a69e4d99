//! What `press_key` presses: one key, with the modifiers that are held for it.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use tapproof_types::words;

use super::Key;

/// Written as `enter`, `ctrl+shift+z` or `ctrl++`. It has a key, a modifier, or both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Chord {
    modifiers: BTreeSet<Modifier>,
    key: Option<Keycap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keycap {
    Common(Key),
    Keyboard(KeyboardKey),
    /// A function key, from 1 to 20.
    Function(u8),
    Character(char),
}

words! {
    Modifier {
        Ctrl = "ctrl",
        Alt = "alt",
        Shift = "shift",
        /// Command on a Mac, else the Windows key.
        Meta = "meta",
    }
}

words! {
    /// A key that only a full keyboard has.
    KeyboardKey {
        /// Deletes the character after the cursor.
        ForwardDelete = "forward_delete",
        End = "end",
        PageUp = "page_up",
        PageDown = "page_down",
        Insert = "insert",
        Menu = "menu",
        NumLock = "num_lock",
        ScrollLock = "scroll_lock",
        Pause = "pause",
        PrintScreen = "print_screen",
    }
}

impl Chord {
    /// The modifiers, in the order in which they are pressed.
    pub fn modifiers(&self) -> impl DoubleEndedIterator<Item = Modifier> + '_ {
        self.modifiers.iter().copied()
    }

    pub fn holds(&self, modifier: Modifier) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub fn key(&self) -> Option<Keycap> {
        self.key
    }

    /// The key, if this is one that a phone may have, with nothing held.
    pub fn plain(&self) -> Option<Key> {
        match self.key {
            Some(Keycap::Common(key)) if self.modifiers.is_empty() => Some(key),
            _ => None,
        }
    }

    /// Every word that may stand in a chord, but for the function keys.
    pub fn words() -> Vec<&'static str> {
        [Key::WORDS, KeyboardKey::WORDS, Modifier::WORDS].concat()
    }

    /// `spelt` gives the word that a part stands for. The error is the part that is no key.
    pub fn read(text: &str, spelt: impl Fn(&str) -> Option<&'static str>) -> Result<Self, &str> {
        let modifier = |part: &str| spelt(part)?.parse::<Modifier>().ok();
        let (mut modifiers, mut rest) = (BTreeSet::new(), text.trim());
        while let Some((held, after)) = rest.split_once(['+', '-']).and_then(|(a, b)| Some((modifier(a)?, b))) {
            modifiers.insert(held);
            rest = after.trim();
        }
        let word = spelt(rest).unwrap_or_default();
        let function = rest.strip_prefix(['f', 'F']).filter(|number| !number.starts_with('+'));
        let function = function.and_then(|number| number.parse().ok()).filter(|number| (1..=20).contains(number));
        let key = match rest.parse::<char>().ok().filter(|character| !character.is_control()) {
            // `Ctrl+A` is how menus print ctrl+a.
            Some(character) if !modifiers.is_empty() => Some(Keycap::Character(character.to_ascii_lowercase())),
            Some(character) => Some(Keycap::Character(character)),
            None => word
                .parse()
                .map(Keycap::Common)
                .or(word.parse().map(Keycap::Keyboard))
                .ok()
                .or(function.map(Keycap::Function)),
        };
        if key.is_none() {
            modifiers.insert(modifier(rest).ok_or(rest)?);
        }
        Ok(Self { modifiers, key })
    }
}

impl From<Key> for Chord {
    fn from(key: Key) -> Self {
        Self { modifiers: BTreeSet::new(), key: Some(Keycap::Common(key)) }
    }
}

impl fmt::Display for Chord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.key.map(|key| match key {
            Keycap::Common(key) => key.to_string(),
            Keycap::Keyboard(key) => key.to_string(),
            Keycap::Function(number) => format!("f{number}"),
            Keycap::Character(character) => character.to_string(),
        });
        f.write_str(&self.modifiers().map(|held| held.to_string()).chain(key).collect::<Vec<_>>().join("+"))
    }
}

/// Takes the form that `Display` writes; plans may use other spellings too.
impl FromStr for Chord {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::read(text, |part| Self::words().into_iter().find(|word| *word == part))
            .map_err(|part| format!("`{part}` is not a key"))
    }
}

impl TryFrom<String> for Chord {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Chord> for String {
    fn from(chord: Chord) -> Self {
        chord.to_string()
    }
}
