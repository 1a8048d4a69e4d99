//! The output of `uitest dumpLayout` as a screen.
//!
//! The root only has the screen's bounds. Its children are the windows: the active one, however low it lies, and then
//! the rest from the top down. uitest has already cut each node to what higher windows leave of it, and left out those
//! with nothing left, so no window covers another.

mod node;
pub(crate) mod prompt;

use serde_json::value::RawValue;
use tapproof_driver::gaps::{self, DEEPEST};
use tapproof_screen::{
    Element, Foreground, MAX_ELEMENTS, Read, Screen, Visibility, cover,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::{
    error::{Code, Error},
    geometry::{Rect, Size},
};

use self::node::{Children, Node};

/// Reads a dump, after whatever a terminal put before it. The list of windows that `-i` writes will do too.
pub fn parse_tree(bytes: &[u8]) -> Result<Screen, Error> {
    let text = tapproof_types::saved::lossy_text(bytes);
    let start = text.find('{').ok_or_else(|| malformed("there is no JSON in it"))?;
    let list = text[..start].trim_end().strip_suffix('[').map(str::len);
    let mut json = serde_json::Deserializer::from_str(&text[list.unwrap_or(start)..]);
    let top: &RawValue = serde::Deserialize::deserialize(&mut json).map_err(malformed)?;
    let (bounds, Children(listed)) = match list {
        Some(_) => (Rect::default(), serde_json::from_str(top.get()).map_err(malformed)?),
        None => match Node::parse(top).map_err(malformed)? {
            root if root.is_placeholder() => (root.bounds(), root.children),
            _ => (Rect::default(), Children(vec![top])),
        },
    };
    let windows = listed.iter().copied().take(MOST_WINDOWS).map(Node::parse);
    let windows: Vec<Node> = windows.collect::<Result<_, _>>().map_err(malformed)?;
    let whole = windows.iter().map(Node::bounds).fold(bounds, Rect::union);
    let size = Size { width: whole.right(), height: whole.bottom() };
    let mut screen = Screen { read: Read::Available, size, ..Screen::default() };
    if listed.len() > MOST_WINDOWS {
        screen.cut_short(format_args!("it has over {MOST_WINDOWS} windows"));
    }

    // The keyboard's keys are a window of the input method, whoever made that, inside a panel of the system's.
    let panel = windows.iter().find(|window| window.id().starts_with("keyboardPanel")).map(Node::uncut_bounds);
    let (keyboard, mut windows): (Vec<Node>, Vec<Node>) = windows.into_iter().partition(|window| {
        let is_in_panel = panel.is_some_and(|panel| panel.intersect(window.bounds()) == window.bounds());
        window.bundle().contains("inputmethod") || (is_in_panel && window.ability().is_empty())
    });
    screen.keyboard = keyboard.iter().map(Node::bounds).filter(|bounds| !bounds.is_empty()).reduce(Rect::union);
    // The clock and the battery's level are not the app's text.
    windows.retain(|window| !is_status_bar(window, size));
    screen.app = windows.iter().filter(|window| !prompt::is_asker(window.bundle())).find_map(|window| {
        let activity = Some(window.ability().to_owned()).filter(|ability| !ability.is_empty());
        Some(Foreground { app_id: window.bundle().parse().ok()?, activity })
    });
    let app = screen.app.as_ref().map(|app| app.app_id.to_string()).unwrap_or_default();
    note_hidden(&mut screen, &windows, &app);

    let mut is_system_dialog = windows.first().is_some_and(|window| prompt::is_asker(window.bundle()));
    let mut canvases = Vec::new();
    for mut window in windows.into_iter().rev() {
        // Another app's toast or floating window is no text of this one's.
        if !["", app.as_str()].contains(&window.bundle()) && !prompt::is_asker(window.bundle()) {
            window.keep_only_its_place();
        }
        let first = screen.elements.len();
        is_system_dialog |= add_window(&mut screen, window, &mut canvases).map_err(malformed)?;
        mark_covered(&mut screen, first);
    }
    gaps::note_canvases(&mut screen, canvases);
    gaps::note_lone_dialog(&mut screen);
    screen.permission_prompt = is_system_dialog && prompt::is_shown(&screen);
    Ok(screen.sanitized())
}

/// Says where uitest may have left out something of the app's. What is left of a window is what lies on top.
fn note_hidden(screen: &mut Screen, windows: &[Node], app: &str) {
    let hidden = |what: &str, area| {
        Doubt::new(DoubtKind::HiddenTree, format!("uitest leaves out what lies under {what}")).at(area)
    };
    screen
        .doubts
        .extend(screen.keyboard.map(|keys| hidden("the keyboard", keys).hint("add a `hide_keyboard` step first")));
    for (place, upper) in windows.iter().enumerate().filter(|(_, window)| !is_navigation_bar(window, screen.size)) {
        let own = windows.iter().enumerate().filter(|(other, window)| *other != place && window.bundle() == app);
        let overlaps = own.map(|(_, lower)| upper.bounds().intersect(lower.uncut_bounds()));
        let area = overlaps.filter(|area| !area.is_empty()).reduce(Rect::union);
        screen.doubts.extend(area.map(|area| hidden("another window", area)));
    }
}

/// Says whether the system shows a page of its own inside the window.
fn add_window(screen: &mut Screen, root: Node, canvases: &mut Vec<usize>) -> serde_json::Result<bool> {
    let mut window = screen.elements.last().map_or(0, |last| last.window.saturating_add(1));
    let (mut has_overlay, mut has_guest) = (false, false);
    // For each element that is open, its place and its children that have yet to be read.
    let mut open = Vec::<(usize, std::vec::IntoIter<&RawValue>)>::new();
    let mut next = Some(root);
    while let Some(node) = next.take() {
        if screen.elements.len() >= MAX_ELEMENTS {
            screen.cut_short(format_args!("it has over {MAX_ELEMENTS} elements"));
            break;
        }
        let (place, mut parent) = (screen.elements.len(), open.last().map(|(parent, _)| *parent));
        // ArkUI hangs a dialog, sheet or menu after the page in the same window, where it acts as a window itself.
        has_overlay |= open.len() == 1 && node.is_overlay();
        if open.len() == 1 && has_overlay {
            (window, parent) = (window.saturating_add(1), None);
        }
        has_guest |= has_overlay && node.kind() == "UIExtensionComponent";
        let mut element = Element { parent, window, ..node.element() };
        if parent.is_some_and(|parent: usize| screen.elements[parent].visibility == Visibility::Transparent) {
            element.visibility = Visibility::Transparent;
        }
        screen.elements.push(element);
        canvases.extend(node.is_canvas().then_some(place));
        if open.len() + 1 < DEEPEST {
            open.push((place, node.children.0.into_iter()));
        } else if !node.children.0.is_empty() {
            // Each level reads the text below it once more, so the depth also bounds the work.
            screen.cut_short(format_args!("it is over {DEEPEST} levels deep"));
        }
        while let Some((_, children)) = open.last_mut().filter(|_| next.is_none()) {
            match children.next() {
                Some(child) => next = Some(Node::parse(child)?),
                None => drop(open.pop()),
            }
        }
    }
    Ok(has_guest)
}

/// Marks what the elements from `first` on, which are one window's, cover of each other.
fn mark_covered(screen: &mut Screen, first: usize) {
    let elements = screen.elements.drain(first..).map(|it| Element { parent: it.parent.map(|at| at - first), ..it });
    let mut alone =
        Screen { elements: elements.collect(), size: screen.size, keyboard: screen.keyboard, ..Screen::default() };
    cover::mark(&mut alone);
    screen
        .elements
        .extend(alone.elements.into_iter().map(|it| Element { parent: it.parent.map(|at| at + first), ..it }));
}

fn is_status_bar(window: &Node, screen: Size) -> bool {
    is_system_strip(window, screen) && window.bounds().y == 0
}

fn is_navigation_bar(window: &Node, screen: Size) -> bool {
    is_system_strip(window, screen) && window.bounds().y >= screen.height / 8 * 7
}

fn is_system_strip(window: &Node, screen: Size) -> bool {
    SYSTEM_UI.contains(&window.bundle()) && window.bounds().height <= screen.height / 8
}

fn malformed(why: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidRequest, format!("not a layout from `uitest dumpLayout`: {why}"))
}

pub(crate) const SYSTEM_UI: &[&str] = tapproof_types::device::Platform::Harmony.shade_apps();
const MOST_WINDOWS: usize = 64;

#[cfg(test)]
mod tests;
