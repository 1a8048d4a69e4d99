//! A screen as a few lines of text, for a person or an assistant to choose targets from.

use serde_json::{Value, json};
use tapproof_types::geometry::{Point, Size};

use crate::{
    Read, Role, Screen, Tree, Visibility, short_id,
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
pub fn outline(screen: &Screen, refs: &[String]) -> String {
    let lines = entries(screen).into_iter().map(|entry| entry.line(refs));
    let top = std::iter::once(heading(screen)).chain(doubts(screen));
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
        (screen.partial, "rows far out of view left out"),
        (screen.file_chooser, "file chooser open"),
        (screen.keyboard.is_some(), "keyboard up"),
        (screen.permission_prompt, "permission prompt"),
        (!screen.pending.is_empty(), "loading"),
    ];
    parts.extend(flags.into_iter().filter(|(on, _)| *on).map(|(_, flag)| flag.to_owned()));
    parts.extend(screen.toasts.iter().map(|toast| format!("toast {}", quote(toast))));
    parts.extend(screen.downloads.iter().map(|download| format!("download {download}")));
    parts.extend(screen.crashes.iter().map(|crash| format!("{} crashed", crash.app_id)));
    printable(&parts.join(", "))
}

/// Controls, text, and the lists and dialogs that hold them; not bare containers, nor what is transparent. What is on the
/// screen comes first, then what is covered, then what is out of view.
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
            entries.push(Entry { index, depth, text: describe(&tree, index) });
        }
        depths.push(depth + usize::from(shown));
    }
    entries.sort_by_key(|entry| tree.visibility(entry.index));
    entries
}

/// Adds to an element's JSON its `point` and `covered_by`. Its `bounds` are in the device's units, which no step takes.
pub fn add_reach(element: &mut Value, tree: &Tree<'_>, refs: &[String], index: usize) {
    if let Some(point) = point_of(tree, index) {
        element["point"] = json!(point);
    }
    if let Some(cover) = (tree.visibility(index) == Visibility::Covered).then(|| tree.cover_of(index)).flatten() {
        element["covered_by"] = json!(refs.get(cover));
    }
}

/// Where a tap reaches an element, in the units of a `point`. `None` if it is not in view.
fn point_of(tree: &Tree<'_>, index: usize) -> Option<Point> {
    let (area, Size { width, height }) = (tree.screen.clipped_bounds(index), tree.screen.size);
    let Point { x, y } = tree.get(index).touch.unwrap_or(area.centre());
    let share = |at: i32, whole: i32| ((f64::from(at) + 0.5) * 1000.0 / f64::from(whole)) as i32;
    (tree.is_visible(index) && !area.is_empty()).then(|| Point { x: share(x, width), y: share(y, height) })
}

impl Entry {
    pub fn line(&self, refs: &[String]) -> String {
        let reference = refs.get(self.index).map_or("", String::as_str);
        format!("{}{reference} {}", " ".repeat(self.depth.min(8)), self.text)
    }
}

fn describe(tree: &Tree<'_>, index: usize) -> String {
    let (element, visibility) = (tree.get(index), tree.visibility(index));
    let mut parts = vec![element.role.to_string()];
    parts.extend(element.name().map(quote));
    let label = element.label.as_deref().filter(|&label| Some(label) != element.name());
    let value = element.value.as_deref().filter(|value| !value.is_empty() && element.checked.is_none());
    let hint = element.hint.as_deref().filter(|&hint| Some(hint) != element.name());
    for (key, text) in [("label", label), ("value", value), ("hint", hint), ("caption", element.caption.as_deref())] {
        parts.extend(text.map(|text| format!("{key}={}", quote(text))));
    }
    if !element.options.is_empty() {
        let listed = element.options.iter().take(OPTIONS_SHOWN).map(|option| quote(option));
        let more = (element.options.len() > OPTIONS_SHOWN).then(|| "…".to_owned());
        parts.push(format!("options=[{}]", listed.chain(more).collect::<Vec<_>>().join(", ")));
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
    let cover = (visibility == Visibility::Covered).then(|| tree.describe_cover(index)).flatten();
    parts.extend(cover.map(|cover| format!("(under {cover})")));
    // Only its place tells one nameless control from another.
    let is_nameless = || {
        [element.name(), element.hint.as_deref(), element.identifier.as_deref()].iter().all(Option::is_none)
            && tree.descendants(index).all(|inner| tree.get(inner).name().is_none())
    };
    let point = (element.is_control() && is_nameless()).then(|| point_of(tree, index)).flatten();
    parts.extend(point.map(|Point { x, y }| format!("point={x},{y}")));
    parts.join(" ")
}

const OPTIONS_SHOWN: usize = 20;
