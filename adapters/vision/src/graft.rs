//! Puts what was found in pixels into a screen. Where the tree already tells what is drawn, the tree wins.

use image::RgbImage;
use tapproof_screen::{Element, Read, Role, Screen, TextSource, Visibility, text::fold_case};
use tapproof_types::geometry::{Rect, Size};

use crate::{Content, Found};

pub(crate) fn element(found: &Found, frame: &RgbImage, screen: Size) -> Element {
    let scale = |at: i32, to: i32, from: u32| (f64::from(at) * f64::from(to) / f64::from(from)).round() as i32;
    let (across, down) = (|x| scale(x, screen.width, frame.width()), |y| scale(y, screen.height, frame.height()));
    let at = found.bounds;
    let bounds = Rect::from_edges(across(at.x), down(at.y), across(at.right()), down(at.bottom()));
    let (text, label, caption) = match &found.content {
        Content::Text(text) => (Some(text.clone()), None, None),
        Content::Pieces(pieces) => (None, Some(pieces.clone()), None),
        Content::Caption(caption) => (None, None, Some(caption.clone())),
    };
    let role = if found.is_control { Role::Button } else { Role::Text };
    Element {
        text,
        label,
        caption,
        text_source: TextSource::Pixels,
        clickable: found.is_control,
        ..Element::new(role, bounds)
    }
}

/// Each element goes inside the smallest one of the tree that it lies on, and is covered if that one is.
pub(crate) fn graft(mut screen: Screen, drawn: Vec<Element>, parser: &str) -> Screen {
    let tree = screen.elements.len();
    if !matches!(screen.read, Read::Available | Read::Empty) {
        screen.cut_short("it could not be read at all, and only pixels were");
    }
    for mut element in drawn {
        let centre = element.bounds.centre();
        let lies_under = |(_, own): &(usize, &Element)| {
            own.bounds.contains(centre) && matches!(own.visibility, Visibility::Visible | Visibility::Covered)
        };
        let under = || screen.elements[..tree].iter().enumerate().filter(lies_under);
        if screen.keyboard.is_some_and(|keys| keys.contains(centre)) || under().any(|(_, own)| tells(own, &element)) {
            continue;
        }
        // Text that another element covers is not what shows there.
        let hosts = under().filter(|(_, own)| own.visibility == Visibility::Visible || own.text.is_none());
        if let Some((index, host)) =
            hosts.rev().min_by_key(|(_, own)| (std::cmp::Reverse(own.window), own.bounds.area()))
        {
            (element.parent, element.window, element.visibility) = (Some(index), host.window, host.visibility);
        }
        screen.elements.push(element);
    }
    // A driver knows when its tree is at rest, and nothing of what is drawn.
    Screen { read: Read::Available, read_note: None, settled: false, parser: Some(parser.to_owned()), ..screen }
        .sanitized()
}

/// Whether this element of the tree accounts for what was found on it.
fn tells(own: &Element, found: &Element) -> bool {
    let is_drawn_text = own.text.is_some() && own.text_source == TextSource::Tree;
    let is_visible = own.visibility == Visibility::Visible;
    let repeats = || {
        let (Some(name), Some(text)) = (own.name().map(fold_case), found.text.as_deref().map(fold_case)) else {
            return false;
        };
        own.text.is_some() && (name.contains(&text) || strsim::normalized_levenshtein(&name, &text) >= 0.6)
    };
    own.role.is_field()
        || (is_visible && (is_drawn_text || (found.text.is_none() && own.role.is_control())))
        || repeats()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(words: &str, x: i32, y: i32) -> Element {
        Element { text: Some(words.to_owned()), ..Element::new(Role::Text, Rect::new(x, y, 80, 20)) }
    }

    #[test]
    fn pixels_add_only_what_the_tree_does_not_tell() {
        let covered = |element| Element { visibility: Visibility::Covered, ..element };
        let elements = vec![
            Element::new(Role::Image, Rect::new(0, 0, 400, 200)),
            covered(Element::new(Role::Image, Rect::new(0, 200, 400, 100))),
            text("Total 38", 0, 400),
            Element::new(Role::TextField, Rect::new(0, 500, 400, 40)),
            covered(text("Order placed", 0, 600)),
            covered(text("Loading", 100, 100)),
        ];
        let size = Size { width: 400, height: 800 };
        let screen = Screen { size, elements, keyboard: Some(Rect::new(0, 700, 400, 100)), ..Screen::default() };
        let drawn = [("Play", 100, 100), ("Won", 0, 220), ("Total 88", 0, 400), ("typed", 0, 510)];
        let drawn = drawn.into_iter().chain([("0rder placed", 0, 600), ("qwerty", 0, 720)]);
        let screen = graft(screen, drawn.map(|(words, x, y)| text(words, x, y)).collect(), "tesseract");
        let added: Vec<_> = screen.elements[6..].iter().map(|it| (it.name(), it.parent, it.visibility)).collect();
        assert!(screen.truncated && screen.doubts[0].message.contains("only pixels"));
        assert_eq!(added, [(Some("Play"), Some(0), Visibility::Visible), (Some("Won"), Some(1), Visibility::Covered)]);
    }
}
