//! A screen as the model is shown it: numbered lines of text. No picture goes to a model.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value;
use tapproof_screen::{
    Screen, Tree, Visibility,
    outline::{Entry, entries, heading},
    text::quote,
};

#[derive(Clone)]
pub(crate) struct NumberedScreen {
    pub screen: Arc<Screen>,
    /// The evidence id of a screen that a task kept.
    pub observation: Option<String>,
    heading: String,
    entries: Vec<Entry>,
}

impl NumberedScreen {
    pub(crate) fn new(screen: Arc<Screen>, observation: Option<String>) -> Self {
        Self { heading: heading(&screen), entries: entries(&screen), screen, observation }
    }

    /// Within `room` bytes. What is in view comes before what is not, and each line keeps its number.
    pub(crate) fn listing(&self, room: usize) -> String {
        let tree = Tree::new(&self.screen);
        let mut lines: Vec<(usize, &Entry)> = (1..).zip(&self.entries).collect();
        lines.sort_by_key(|(_, entry)| tree.visibility(entry.index) != Visibility::Visible);
        let mut used = 0;
        lines.retain(|(_, entry)| {
            used += entry.text.len() + LINE_OVERHEAD;
            used <= room
        });
        lines.sort_by_key(|(number, _)| *number);
        let left_out = self.entries.len() - lines.len();
        let shown =
            lines.iter().map(|(number, entry)| format!("{}[{number}] {}", " ".repeat(entry.depth.min(4)), entry.text));
        let rest = (left_out > 0).then(|| format!("({left_out} more are not listed)"));
        [self.heading.clone()].into_iter().chain(shown).chain(rest).collect::<Vec<_>>().join("\n")
    }

    /// The place in the screen of the element that a reply names. Models write none as null, 0 or "".
    pub(crate) fn element(&self, named: &Value) -> Result<Option<usize>, String> {
        let written = named.as_str().map_or_else(|| named.to_string(), str::to_owned);
        match written.trim_matches(['[', ']', ' ']) {
            "" | "null" | "0" => Ok(None),
            number => {
                let entry = number.parse::<usize>().ok().and_then(|number| self.entries.get(number.checked_sub(1)?));
                let unknown = || format!("the screen has no element {}", quote(number));
                entry.map(|entry| Some(entry.index)).ok_or_else(unknown)
            }
        }
    }

    /// Whether the model could not tell the two apart.
    pub(crate) fn looks_like(&self, other: &Self) -> bool {
        self.heading == other.heading && self.lines().eq(other.lines())
    }

    pub(crate) fn looks_like_but_for_focus(&self, other: &Self) -> bool {
        let unfocused = |numbered: &Self| {
            let mut screen = (*numbered.screen).clone();
            screen.elements.iter_mut().for_each(|element| element.focused = false);
            Self::new(Arc::new(screen), None)
        };
        unfocused(self).looks_like(&unfocused(other))
    }

    /// What a step did, as far as the screen shows.
    pub(crate) fn change_from(&self, before: &Self) -> String {
        if self.looks_like(before) {
            return "the screen did not change".to_owned();
        }
        let only_in = |one: &Self, other: &Self, word: &str| {
            let known: HashSet<&str> = other.lines().collect();
            let lines: Vec<&str> = one.lines().filter(|line| !known.contains(line)).collect();
            let more = if lines.len() > NAMED { format!(" and {} more", lines.len() - NAMED) } else { String::new() };
            (!lines.is_empty()).then(|| format!("{word} {}{more}", lines[..lines.len().min(NAMED)].join(", ")))
        };
        only_in(self, before, "now shows")
            .or_else(|| only_in(before, self, "no longer shows"))
            .unwrap_or("the screen changed".to_owned())
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.text.as_str())
    }
}

const LINE_OVERHEAD: usize = 10;
/// How many lines an account of a change quotes.
const NAMED: usize = 2;
