//! What a tree cannot tell about the screen that it came from. Each doubt becomes a limitation of the result.

use tapproof_model::{
    geometry::Rect,
    screen::{Element, Role, Screen, Visibility},
};

use super::xml::Node;

/// `front` is where the window in front lies.
pub(super) fn about(screen: &Screen, front: Rect, nodes: &[Node]) -> Vec<String> {
    let is_dialog = (front.x > 0 && front.y > 0) || front.area() < screen.size.rect().area() / 2;
    let may_show_hint =
        |node: &Node| node.is_field() && node.about.text("text").is_some() && node.shows_hint().is_none();
    let doubts = [
        (is_dialog, "a dialog is in front, and Android leaves what is under it out of the tree"),
        (nodes.iter().any(may_show_hint), "this tree cannot tell a field's hint from its content"),
        (
            has_backdrop(screen),
            "an empty clickable view lies over other elements, and the tree cannot tell if it hides them",
        ),
        (has_mute_page(screen), "a WebView exposes none of its content"),
    ];
    doubts.into_iter().filter(|(holds, _)| *holds).map(|(_, doubt)| doubt.to_owned()).collect()
}

/// The scrim of a sheet looks just like a layer that lets every touch through.
fn has_backdrop(screen: &Screen) -> bool {
    let is_large = |element: &Element| element.bounds.area() > screen.size.rect().area() / 4 * 3;
    let is_seen = |element: &Element| element.is_content() && element.visibility == Visibility::Visible;
    screen.elements.iter().enumerate().any(|(index, backdrop)| {
        let is_empty = || !backdrop.is_content() && !descendants(screen, index).any(Element::is_content);
        backdrop.clickable && is_large(backdrop) && is_empty() && screen.elements[..index].iter().any(is_seen)
    })
}

fn has_mute_page(screen: &Screen) -> bool {
    let mut pages = screen.elements.iter().enumerate().filter(|(_, element)| element.role == Role::WebView);
    pages.any(|(index, _)| !descendants(screen, index).any(|it| it.is_content() && it.role != Role::WebView))
}

fn descendants(screen: &Screen, index: usize) -> impl Iterator<Item = &Element> {
    screen.elements[index + 1..].iter().take_while(move |element| element.parent >= Some(index))
}
