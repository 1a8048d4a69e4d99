//! The gaps that the trees of several platforms have in common, as doubts. Call these once visibility has been marked.

use tapproof_screen::{
    Role, Screen, Visibility,
    cover::holds_content,
    doubt::{Doubt, DoubtKind},
};

/// A tree that is nested deeper is cut short.
pub const DEEPEST: usize = 256;

/// `canvases` are the places of elements that draw for themselves. Each that shows, and holds no content, is unread.
pub fn note_canvases(screen: &mut Screen, canvases: impl IntoIterator<Item = usize>) {
    let holds_content = holds_content(screen);
    for index in canvases {
        if screen.elements.get(index).is_some_and(|it| it.visibility == Visibility::Visible) && !holds_content[index] {
            let message = "a canvas, a video, a map or another process draws what is not in the tree";
            screen.doubts.push(Doubt::new(DoubtKind::UnreadArea, message).at(screen.clipped_bounds(index)));
        }
    }
}

/// A dialog or sheet lies over something. Where the tree has nothing beside it, that has been left out.
pub fn note_lone_dialog(screen: &mut Screen) {
    let (mut is_in_dialog, mut has_dialog, mut has_page) = (Vec::<bool>::new(), false, false);
    for element in &screen.elements {
        let is_dialog = matches!(element.role, Role::Alert | Role::Sheet);
        let is_inside = is_dialog || element.parent.is_some_and(|parent| is_in_dialog.get(parent) == Some(&true));
        has_dialog |= is_dialog && element.visibility == Visibility::Visible;
        has_page |= !is_inside && element.is_content();
        is_in_dialog.push(is_inside);
    }
    if has_dialog && !has_page {
        screen.doubts.push(under_dialog());
    }
}

pub fn under_dialog() -> Doubt {
    Doubt::new(DoubtKind::HiddenTree, "a dialog is in front, and what lies under it is not in the tree")
}
