//! What a tree cannot tell about the screen that it came from.

use tapproof_driver::gaps;
use tapproof_screen::{
    Element, Role, Screen, TextSource, Visibility,
    cover::holds_content,
    doubt::{Doubt, DoubtKind},
};

use super::{Dump, xml::Node};

impl Dump {
    /// `front` is the window in front, and `sources` has each element's node.
    pub(super) fn note_doubts(&self, screen: &mut Screen, front: usize, sources: &[Option<usize>]) {
        let nodes = || sources.iter().enumerate().filter_map(|(index, node)| Some((index, &self.nodes[(*node)?])));
        let is_barrier = |(index, node)| screen.elements.get(index).is_some_and(|it| is_barrier(it, node, screen));
        if screen.permission_prompt || self.is_dialog(screen, front) || nodes().any(is_barrier) {
            screen.doubts.push(gaps::under_dialog());
        }
        gaps::note_canvases(screen, nodes().filter(|(_, node)| node.is_canvas()).map(|(index, _)| index));
        screen.doubts.extend([backdrop(screen), error_page(screen)].into_iter().flatten());
    }

    /// Android leaves out the windows under a modal one. Beside a small window that is not modal, there are others.
    fn is_dialog(&self, screen: &Screen, front: usize) -> bool {
        let (own, whole) = (self.bounds(&self.windows[front]), screen.size.rect());
        let is_inset = (own.x > 0 && own.y > 0) || own.x > whole.width / 8 || own.y > whole.height / 8;
        let is_small = own.area().saturating_add(screen.keyboard.unwrap_or_default().area()) < whole.area() / 2;
        let mut others = self.windows.iter().enumerate().filter(|(number, window)| *number != front && window.is_app());
        (is_inset || is_small)
            && !others.any(|(_, window)| !window.roots.is_empty() && self.bounds(window).area() > whole.area() / 4)
    }
}

impl Node {
    fn is_canvas(&self) -> bool {
        ["SurfaceView", "TextureView", "VideoView"].iter().any(|end| self.class().ends_with(end))
    }
}

/// Flutter draws its sheets and dialogs in the app's one window, over a barrier that keeps the page out of the tree.
fn is_barrier(element: &Element, node: &Node, screen: &Screen) -> bool {
    let (bounds, whole) = (element.bounds, screen.size.rect());
    let starts_at_top = (bounds.x, bounds.y, bounds.width) == (0, 0, whole.width) && bounds.height > whole.height / 8;
    element.text_source == TextSource::Label
        && element.clickable
        && starts_at_top
        && (node.children.is_empty() || node.about.is("dismissable"))
}

/// The scrim of a sheet looks just like a layer that lets every touch through.
fn backdrop(screen: &Screen) -> Option<Doubt> {
    let is_seen = |element: &Element| element.is_content() && element.visibility == Visibility::Visible;
    let (first_seen, holds_content) = (screen.elements.iter().position(is_seen)?, holds_content(screen));
    let (_, backdrop) = screen.elements.iter().enumerate().skip(first_seen).find(|&(index, element)| {
        let is_large = element.bounds.area() > screen.size.rect().area() / 4 * 3;
        let is_empty = !element.is_content() && !holds_content[index] && element.role != Role::WebView;
        element.clickable && element.visibility == Visibility::Visible && is_large && is_empty
    })?;
    let message = "an empty clickable view lies over other elements, and the tree cannot tell whether it hides them";
    Some(Doubt::new(DoubtKind::UnknownVisibility, message).at(backdrop.bounds))
}

/// A WebView's own error page has the code in every language.
fn error_page(screen: &Screen) -> Option<Doubt> {
    let code = screen.elements.iter().enumerate().find_map(|(index, element)| {
        let code = element.text.as_deref().filter(|text| text.starts_with("net::ERR_"))?;
        let is_in_page = screen.ancestors(index).any(|above| screen.elements[above].role == Role::WebView);
        code.split_whitespace().next().filter(|_| is_in_page && element.visibility == Visibility::Visible)
    })?;
    Some(Doubt::new(DoubtKind::ErrorPage, format!("a WebView shows its error page, for {code}")))
}
