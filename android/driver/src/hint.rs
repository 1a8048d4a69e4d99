//! Telling a cleared field from one that kept its text, where the dump cannot. Up to Android 14 `uiautomator` gives an
//! empty field's hint as its text, and nothing else about it.

use tapproof_screen::{Screen, act::read_back::focused_field};
use tapproof_types::error::Error;

use crate::shell::Shell;

#[derive(Default)]
pub(crate) enum Cleared {
    /// The last action was another, or the field kept some text.
    #[default]
    No,
    Unchecked,
    /// The field was empty while it showed these words.
    Shows(String),
}

impl Cleared {
    /// Empties the focused field's value, if it is only the hint of a field that the last action cleared.
    pub(crate) async fn correct(&mut self, shell: &Shell, screen: &mut Screen) -> Result<(), Error> {
        let Some(field) = focused_field(screen).map(|index| &mut screen.elements[index]) else { return Ok(()) };
        let Some(words) = field.value.clone().filter(|_| field.value == field.hint) else { return Ok(()) };
        if matches!(self, Self::Unchecked) {
            let is_empty = !words.starts_with('\n') && cursor(&shell.query(LINE_END).await?.text()) == Some(0);
            *self = if is_empty { Self::Shows(words.clone()) } else { Self::No };
        }
        if matches!(self, Self::Shows(hint) if *hint == words) {
            field.value = Some(String::new());
        }
        Ok(())
    }
}

/// Older versions say -1 until the cursor has moved from where it began.
fn cursor(input_method: &str) -> Option<u32> {
    let first = |name: &str| input_method.lines().find_map(|line| line.strip_prefix(name));
    let began = first("initialSelEnd=")?;
    first("mCursorSelEnd=")?.parse().or_else(|_| began.parse()).ok()
}

/// Moves the cursor to the end of its line, and prints where that is. The app reports it at its next frame.
const LINE_END: &str = "input keyevent KEYCODE_MOVE_END && sleep 0.1 && \
                        dumpsys input_method | grep -oE '(mCursor|initial)SelEnd=-?[0-9]+'";
