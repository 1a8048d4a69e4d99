//! The output of `uitest dumpLayout` as a screen.
//!
//! The root only has the screen's bounds. Its children are the windows: the active one, then the rest from the top
//! down. uitest has already cut each node to what higher windows leave of it, and left out those with nothing left.

mod node;
pub(crate) mod prompt;

use serde_json::value::RawValue;
use tapproof_model::{
    cover,
    error::{Code, Error},
    geometry::{Rect, Size},
    screen::{Element, Foreground, MAX_ELEMENTS, Read, Screen, Visibility},
};

use self::node::Node;

/// Reads a dump, after whatever a terminal put before it. The list of windows that `-i` writes will do too.
pub fn parse_tree(bytes: &[u8]) -> Result<Screen, Error> {
    let text = tapproof_model::saved::lossy_text(bytes);
    let start = text.find('{').ok_or_else(|| malformed("there is no JSON in it"))?;
    let list = text[..start].trim_end().strip_suffix('[').map(str::len);
    let mut json = serde_json::Deserializer::from_str(&text[list.unwrap_or(start)..]);
    let top: &RawValue = serde::Deserialize::deserialize(&mut json).map_err(malformed)?;
    let (bounds, windows) = match list {
        Some(_) => (Rect::default(), serde_json::from_str(top.get()).map_err(malformed)?),
        None => match Node::parse(top).map_err(malformed)? {
            root if root.is_placeholder() => (root.bounds(), root.children),
            _ => (Rect::default(), vec![top]),
        },
    };
    let windows: Vec<Node> = windows.into_iter().map(Node::parse).collect::<Result<_, _>>().map_err(malformed)?;
    let whole = windows.iter().map(Node::bounds).fold(bounds, union);
    let size = Size { width: whole.right(), height: whole.bottom() };
    let mut screen = Screen { read: Read::Available, size, ..Screen::default() };

    // The keyboard's keys are a window of the input method, whoever made that, inside a panel of the system's.
    let panel = windows.iter().find(|window| window.id().starts_with("keyboardPanel")).map(Node::uncut_bounds);
    let (keyboard, mut windows): (Vec<Node>, Vec<Node>) = windows.into_iter().partition(|window| {
        let is_in_panel = panel.is_some_and(|panel| panel.intersect(window.bounds()) == window.bounds());
        window.bundle().contains("inputmethod") || (is_in_panel && window.ability().is_empty())
    });
    screen.keyboard = keyboard.iter().map(Node::bounds).filter(|bounds| !bounds.is_empty()).reduce(union);
    // The clock and the battery's level are not the app's text.
    windows.retain(|window| !is_status_bar(window, size));
    screen.app = windows.iter().filter(|window| !prompt::is_asker(window.bundle())).find_map(|window| {
        let activity = Some(window.ability().to_owned()).filter(|ability| !ability.is_empty());
        Some(Foreground { app_id: window.bundle().parse().ok()?, activity })
    });
    if screen.keyboard.is_some() || windows.iter().filter(|window| window.bundle() != SYSTEM_UI).count() > 1 {
        screen.limitations.push("uitest leaves out what lies wholly under the keyboard or another window".to_owned());
    }
    let mut is_system_dialog = windows.first().is_some_and(|window| prompt::is_asker(window.bundle()));
    for window in windows.into_iter().rev() {
        is_system_dialog |= add_window(&mut screen, window).map_err(malformed)?;
    }
    cover::mark(&mut screen);
    screen.permission_prompt = is_system_dialog && prompt::is_shown(&screen);
    Ok(screen.sanitized())
}

/// Says whether the system shows a page of its own inside the window.
fn add_window(screen: &mut Screen, root: Node) -> serde_json::Result<bool> {
    let mut window = screen.elements.last().map_or(0, |last| last.window.saturating_add(1));
    let (mut has_overlay, mut has_guest) = (false, false);
    let mut stack = vec![(root, None, 0)];
    while let Some((node, mut parent, depth)) = stack.pop() {
        if screen.elements.len() >= MAX_ELEMENTS || depth > DEEPEST {
            screen.truncated = true;
            continue;
        }
        // ArkUI hangs a dialog, sheet or menu after the page in the same window, where it acts as a window itself.
        has_overlay |= depth == 1 && node.is_overlay();
        if depth == 1 && has_overlay {
            (window, parent) = (window.saturating_add(1), None);
        }
        has_guest |= has_overlay && node.kind() == "UIExtensionComponent";
        let mut element = Element { parent, window, ..node.element() };
        if parent.is_some_and(|parent: usize| screen.elements[parent].visibility == Visibility::Transparent) {
            element.visibility = Visibility::Transparent;
        }
        for child in node.children.iter().rev() {
            stack.push((Node::parse(child)?, Some(screen.elements.len()), depth + 1));
        }
        screen.elements.push(element);
    }
    Ok(has_guest)
}

fn is_status_bar(window: &Node, screen: Size) -> bool {
    let is_system = [SYSTEM_UI, "com.ohos.systemui"].contains(&window.bundle());
    is_system && window.bounds().y == 0 && window.bounds().height <= screen.height / 8
}

fn union(a: Rect, b: Rect) -> Rect {
    Rect::from_edges(a.x.min(b.x), a.y.min(b.y), a.right().max(b.right()), a.bottom().max(b.bottom()))
}

fn malformed(why: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidRequest, format!("not a layout from `uitest dumpLayout`: {why}"))
}

const SYSTEM_UI: &str = "com.ohos.sceneboard";
/// Each level reads the text below it once more, so the depth bounds the work.
const DEEPEST: usize = 256;

#[cfg(test)]
mod tests;
