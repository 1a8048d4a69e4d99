//! A screen as a few lines of text, for a person or an assistant to choose targets from.

use crate::{
    protocol::Observation,
    screen::{Element, Read, Role, Screen, Tree, Visibility, short_id},
    text::{printable, quote},
};

/// One element worth showing.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Its place in the screen's elements.
    pub index: usize,
    /// How many dialogs, lists and rows it is in.
    pub depth: usize,
    /// Everything but the ref: `switch "Dark mode" #dark checked`.
    pub text: String,
}

/// The heading and any doubts, then a line for each entry with its ref in front.
pub fn outline(observation: &Observation) -> String {
    let lines = entries(&observation.screen).into_iter().map(|entry| entry.line(&observation.refs));
    let top = std::iter::once(heading(&observation.screen)).chain(doubts(&observation.screen));
    top.chain(lines).collect::<Vec<_>>().join("\n")
}

/// A line for each thing that this read cannot tell.
pub fn doubts(screen: &Screen) -> impl Iterator<Item = String> {
    screen.doubts.iter().map(|doubt| printable(&format!("doubt: {doubt}")))
}

/// The app in front, the state of the read, and whatever else concerns the whole screen.
pub fn heading(screen: &Screen) -> String {
    let app = screen
        .app
        .as_ref()
        .map_or("no app".to_owned(), |app| format!("{} {}", app.app_id, app.activity.as_deref().unwrap_or_default()));
    let mut parts = vec![app.trim_end().to_owned(), format!("read {}", screen.read)];
    parts.extend(screen.read_note.clone().filter(|_| screen.read != Read::Available));
    parts.extend(screen.parser.iter().map(|parser| format!("pixels read by {parser}")));
    let flags = [
        (screen.truncated, "cut short"),
        (screen.keyboard.is_some(), "keyboard up"),
        (screen.permission_prompt, "permission prompt"),
        (!screen.pending.is_empty(), "loading"),
    ];
    parts.extend(flags.into_iter().filter(|(on, _)| *on).map(|(_, flag)| flag.to_owned()));
    parts.extend(screen.toasts.iter().map(|toast| format!("toast {}", quote(toast))));
    parts.extend(screen.crashes.iter().map(|crash| format!("{} crashed", crash.app_id)));
    printable(&parts.join(", "))
}

/// Controls, text, and the lists and dialogs that hold them; not bare containers, nor what is transparent.
pub fn entries(screen: &Screen) -> Vec<Entry> {
    let tree = Tree::new(screen);
    let (mut entries, mut depths) = (Vec::new(), Vec::with_capacity(screen.elements.len()));
    for (index, element) in screen.elements.iter().enumerate() {
        let depth = element.parent.map_or(0, |parent| depths[parent]);
        let more = element.scroll.is_some_and(|scroll| scroll.may_move());
        let holds_others = more
            || matches!(element.role, Role::Alert | Role::Sheet)
            || (element.clickable && element.name().is_none());
        let repeats = !element.is_control()
            && (tree.is_echo(index)
                || element.label_for.is_some_and(|control| tree.get(control).name() == element.name()));
        let shown =
            (element.is_content() || holds_others) && !repeats && tree.visibility(index) != Visibility::Transparent;
        if shown {
            entries.push(Entry { index, depth, text: describe(element, tree.visibility(index)) });
        }
        depths.push(depth + usize::from(shown));
    }
    entries
}

impl Entry {
    pub fn line(&self, refs: &[String]) -> String {
        let reference = refs.get(self.index).map_or("", String::as_str);
        format!("{}{reference} {}", " ".repeat(self.depth.min(8)), self.text)
    }
}

fn describe(element: &Element, visibility: Visibility) -> String {
    let mut parts = vec![element.role.to_string()];
    parts.extend(element.name().map(quote));
    let label = element.label.as_deref().filter(|&label| Some(label) != element.name());
    let value = element.value.as_deref().filter(|value| !value.is_empty() && element.checked.is_none());
    let hint = element.hint.as_deref().filter(|&hint| Some(hint) != element.name());
    for (key, text) in [("label", label), ("value", value), ("hint", hint), ("caption", element.caption.as_deref())] {
        parts.extend(text.map(|text| format!("{key}={}", quote(text))));
    }
    parts.extend(element.identifier.as_deref().map(|id| format!("#{}", printable(short_id(id)))));
    let scroll = element.scroll.unwrap_or_default();
    let flags = [
        (element.clickable && !element.role.is_control(), "clickable"),
        (element.checked == Some(true), "checked"),
        (element.selected, "selected"),
        (element.focused, "focused"),
        (!element.enabled, "disabled"),
        (visibility != Visibility::Visible, visibility.as_str()),
        (element.is_from_pixels(), "from_pixels"),
        (scroll.up == Some(true), "more_above"),
        (scroll.down == Some(true), "more_below"),
        (scroll.left == Some(true), "more_left"),
        (scroll.right == Some(true), "more_right"),
    ];
    parts.extend(flags.into_iter().filter(|(on, _)| *on).map(|(_, flag)| flag.to_owned()));
    parts.join(" ")
}
